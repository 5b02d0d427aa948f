//! The lines of one file into steps, each for the agent it concerns.

use std::{
    collections::HashMap,
    hash::{DefaultHasher, Hasher},
    path::Path,
};

use serde::Deserialize;
use serde_json::{Map, Value};

use super::{
    line::{Counts, RawBlock, RawBlocks, Text, TranscriptLine, part},
    markup::{self, UserText},
    step::{
        AgentCallResult, Delegation, LineSpan, RecordedCall, RecordedResult, RecordedUsage, ReplyLine, RunEnd,
        StepKind, TaskNotice, TranscriptStep, TurnEnd,
    },
};
use crate::{
    claude_code::hook::stop_reason,
    session::{AgentId, Call, FileTouch, Millis, Reason, Status, ToolUse, estimate_tokens, fingerprint, format},
};

const EXCERPT_LENGTH: usize = 200;

/// How much of a session is wanted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Detail {
    /// The tree, its end states and its bills. Tool inputs and results are skipped.
    Totals,
    Full,
}

/// What the lines say about the session as a whole.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct TranscriptInfo {
    pub cwd: String,
    pub branch: Option<String>,
    pub headless: bool,
    pub version: String,
}

pub struct LineClassifier {
    owner: AgentId,
    detail: Detail,
    pub info: TranscriptInfo,
    last_at: Millis,
    /// The open calls whose results say something about an agent.
    purposes: HashMap<String, CallPurpose>,
    /// The agent that each line of an inline sidechain belongs to, by the line's uuid.
    sidechains: HashMap<String, AgentId>,
    latest_sidechain: Option<AgentId>,
    /// The agent and the model of each request beside the conversation, by the uuid of its latest line.
    asides: HashMap<String, (AgentId, String)>,
}

enum CallPurpose {
    Delegate,
    Workflow,
    Check,
    Stop(String),
    HandBack,
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct AgentInput<'a> {
    subagent_type: Text<'a>,
    description: Text<'a>,
    prompt: Text<'a>,
    name: Text<'a>,
    run_in_background: Value,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound(deserialize = "'de: 'a"))]
struct AgentResult<'a> {
    status: Text<'a>,
    agent_id: Text<'a>,
    content: RawBlocks<'a>,
    turn_limit: Value,
    usage: Option<Counts>,
}

impl LineClassifier {
    pub fn new(owner: AgentId, detail: Detail) -> Self {
        Self {
            owner,
            detail,
            info: TranscriptInfo::default(),
            last_at: 0,
            purposes: HashMap::new(),
            sidechains: HashMap::new(),
            latest_sidechain: None,
            asides: HashMap::new(),
        }
    }

    /// Whether only totals are wanted, and no result now can tell of an agent or link the lines of a sidechain.
    pub fn needs_no_result(&self) -> bool {
        self.detail == Detail::Totals && self.purposes.is_empty() && self.sidechains.is_empty()
    }

    /// A step's time is 0 until the file has had a timestamp.
    pub fn classify(
        &mut self,
        line: Option<&TranscriptLine>,
        span: LineSpan,
        steps: &mut Vec<(AgentId, TranscriptStep)>,
    ) {
        let Some(line) = line else {
            return steps.push((self.owner.clone(), TranscriptStep { at: self.last_at, kind: StepKind::Damaged }));
        };
        self.last_at = line.at().unwrap_or(self.last_at);
        if self.info.cwd.is_empty() && !line.cwd.is_empty() {
            self.info = TranscriptInfo {
                cwd: line.cwd.to_string(),
                branch: line.git_branch.owned(),
                headless: line.entrypoint.starts_with("sdk"),
                version: line.version.to_string(),
            };
        }
        let (agent, at) = (self.agent_of(line), self.last_at);
        let mut add = |kind| steps.push((agent.clone(), TranscriptStep { at, kind }));
        let is_full = self.detail == Detail::Full;
        if is_full && (matches!(&*line.kind, "user" | "assistant" | "attachment") || is_boundary(line)) {
            add(StepKind::Visible(span));
        }
        if let Some(mode) = line.permission_mode.some().and_then(|mode| mode.parse().ok()) {
            add(StepKind::ModeSet(mode));
        }
        match (&*line.kind, &*line.attachment.kind) {
            ("assistant", _) => self.reply(line, span, &mut add),
            ("user", _) => self.input(line, &line.message.content, &mut add),
            ("attachment", "queued_command") => {
                let notices = line.attachment.prompt.texts().map(|text| markup::classify(text, line));
                notices
                    .filter(|said| matches!(said, UserText::Notices(_)))
                    .for_each(|said| add_user_text(said, &mut add));
            }
            ("attachment", "hook_stopped_continuation") => {
                add(StepKind::Ended(Status::Stopped, stop_reason(&line.attachment.message)));
            }
            ("attachment", "max_turns_reached") => add(StepKind::Ended(Status::Partial, Some(Reason::TurnLimit))),
            ("queue-operation", _) if &*line.operation == "enqueue" => {
                let queued = line.content.texts().filter(|text| text.trim_start().starts_with('<'));
                queued
                    .flat_map(|text| markup::notices(text, false))
                    .for_each(|news| add(StepKind::Notified(news.into())));
            }
            ("api-request", _) => {
                let effort = part::<Value>(line.params.output_config)["effort"].as_str().map(String::from);
                add(StepKind::Requested { model: line.params.model.to_string(), effort });
            }
            ("api-request-shape", _) if is_full => {
                #[derive(Default, Deserialize)]
                struct ToolsOnly<'a> {
                    #[serde(borrow)]
                    tools: RawBlocks<'a>,
                }
                let tools = part::<ToolsOnly>(line.shape).tools.0;
                add(StepKind::HeaderRecorded(span, tools.iter().filter_map(|tool| tool.name.owned()).collect()));
            }
            ("progress", _) => match line.data.agent_id.some() {
                Some(id) => {
                    add(StepKind::CallLinked { call: line.parent_tool_use_id.to_string(), agent: AgentId::new(id) })
                }
                None if is_full => add(StepKind::Alive),
                None => {}
            },
            ("system", _) if &*line.subtype == "turn_duration" => add(StepKind::TurnOver),
            ("system", _) if is_boundary(line) => add(StepKind::Compacted),
            ("fork-context-ref", _) => add(StepKind::Forked),
            _ => {}
        }
    }

    /// A line of the file of requests beside the conversation, where a request and its answer are chained by uuid.
    pub fn classify_aside(&mut self, line: &TranscriptLine) -> Option<(AgentId, TranscriptStep)> {
        self.last_at = line.at().unwrap_or(self.last_at);
        let sent = line.attachment.sent.as_ref().map(|sent| {
            let from = part::<Value>(sent.from);
            // A fork's messages follow those it inherited, and the request's own come last.
            let mut authors = from["runs"].as_array().into_iter().flatten().map(|run| run["agentId"].as_str());
            let carried = authors.rfind(|author| *author != Some(&line.agent_id)).flatten();
            (carried.map_or_else(AgentId::main, AgentId::new), sent.model.to_string())
        });
        let request = sent.or_else(|| self.asides.remove(&*line.parent_uuid));
        let (agent, model) = request.unwrap_or_else(|| (AgentId::main(), String::new()));
        self.asides.insert(line.uuid.to_string(), (agent.clone(), model.clone()));
        let counts = line.attachment.came.as_ref()?.usage?;
        let (usage, surcharges) = (counts.usage(), counts.surcharges());
        let recorded = RecordedUsage { request: line.uuid.to_string(), model, usage, surcharges, understated: false };
        Some((agent, TranscriptStep { at: self.last_at, kind: StepKind::Aside(recorded.into()) }))
    }

    /// Version 1.0 writes subagents into the main file, interleaved, each a chain of lines from one without a parent.
    fn agent_of(&mut self, line: &TranscriptLine) -> AgentId {
        if !self.owner.is_main() || line.is_sidechain != Some(true) {
            return self.owner.clone();
        }
        let earlier = line.parent_uuid.some().or(line.logical_parent_uuid.some());
        let chained = earlier.and_then(|uuid| self.sidechains.get(uuid).or(self.latest_sidechain.as_ref()));
        let agent = line.agent_id.some().map(AgentId::new).or(chained.cloned());
        let agent = agent.unwrap_or_else(|| AgentId::new(line.uuid.some().unwrap_or("sidechain")));
        self.sidechains.insert(line.uuid.to_string(), agent.clone());
        self.latest_sidechain.insert(agent).clone()
    }

    fn reply(&mut self, line: &TranscriptLine, span: LineSpan, add: &mut impl FnMut(StepKind)) {
        let message = &line.message;
        if line.is_api_error_message == Some(true) {
            return add(StepKind::Ended(Status::Failed, Some(markup::error(&message.content.text()))));
        }
        if &*message.model == "<synthetic>" {
            return;
        }
        let request = message.id.owned().unwrap_or_else(|| format!("line-{}-{}", span.file, span.offset));
        let calls = message.content.0.iter().filter(|block| &*block.kind == "tool_use");
        let calls_made: Vec<_> = calls.map(|block| self.call(&request, block, line)).collect();
        let has_text = message.content.0.iter().any(|block| &*block.kind == "text");
        let turn_end = match &*message.stop_reason {
            _ if !calls_made.is_empty() => TurnEnd::No,
            "end_turn" | "stop_sequence" | "refusal" if has_text || message.content.0.is_empty() => TurnEnd::Sure,
            "" if has_text => TurnEnd::Maybe,
            _ => TurnEnd::No,
        };
        let counts = message.usage.unwrap_or_default();
        let recorded = RecordedUsage {
            request,
            model: message.model.to_string(),
            usage: counts.usage(),
            surcharges: counts.surcharges(),
            understated: message.stop_reason.is_empty(),
        };
        add(StepKind::Replied(ReplyLine { recorded, turn_end, calls_made }.into()));
    }

    fn call(&mut self, request: &str, block: &RawBlock, line: &TranscriptLine) -> RecordedCall {
        let id = block.id.to_string();
        let purpose = match &*block.name {
            "Agent" | "Task" => Some(CallPurpose::Delegate),
            "Workflow" => Some(CallPurpose::Workflow),
            "TaskOutput" => Some(CallPurpose::Check),
            "TaskStop" => part::<Value>(block.input)["task_id"].as_str().map(|task| CallPurpose::Stop(task.into())),
            name if name == "StructuredOutput" || name.to_lowercase().ends_with("handback") => {
                Some(CallPurpose::HandBack)
            }
            _ => None,
        };
        let delegation = matches!(purpose, Some(CallPurpose::Delegate)).then(|| {
            let input: AgentInput = part(block.input);
            Delegation {
                agent_type: input.subagent_type.owned(),
                description: format::excerpt(&input.description, EXCERPT_LENGTH),
                name: input.name.owned(),
                background: input.run_in_background == true,
                prompt: fingerprint(input.prompt.trim()),
            }
        });
        self.purposes.extend(purpose.map(|purpose| (id.clone(), purpose)));
        if self.detail == Detail::Totals {
            return RecordedCall { id, call: None, file: None, todos: None, delegation };
        }
        let call = tool_use(block);
        let changed = matches!(call.name.as_str(), "Write" | "Edit" | "MultiEdit" | "NotebookEdit");
        let path = call.input["file_path"].as_str().or(call.input["notebook_path"].as_str());
        let file = path
            .filter(|_| changed || call.name == "Read")
            .map(|path| FileTouch { path: Path::new(&*line.cwd).join(path).display().to_string(), changed });
        let todos = (call.name == "TodoWrite").then(|| Vec::deserialize(&call.input["todos"]).ok()).flatten();
        RecordedCall { id, call: Some(Call::new(request, &call)), file, todos, delegation }
    }

    fn input(&mut self, line: &TranscriptLine, content: &RawBlocks, add: &mut impl FnMut(StepKind)) {
        let mut words = Vec::new();
        for block in &content.0 {
            match &*block.kind {
                "tool_result" => self.answer(line, block, add),
                "text" => match markup::classify(&block.text, line) {
                    UserText::Words(text) => words.push(text),
                    said => add_user_text(said, add),
                },
                _ => {}
            }
        }
        if !words.is_empty() {
            let text = words.join("\n");
            add(StepKind::Prompted {
                excerpt: format::excerpt(&text, EXCERPT_LENGTH),
                fingerprint: fingerprint(&text),
            });
        }
    }

    fn answer(&mut self, line: &TranscriptLine, block: &RawBlock, add: &mut impl FnMut(StepKind)) {
        let is_error = block.is_error == Some(true);
        let purpose = self.purposes.remove(&*block.tool_use_id);
        let mut hasher = DefaultHasher::new();
        if let Some(content) = block.content.filter(|_| self.detail == Detail::Full) {
            hasher.write(content.get().as_bytes());
        }
        let outcome = matches!(purpose, Some(CallPurpose::Delegate)).then(|| outcome(line, block));
        let call = block.tool_use_id.to_string();
        add(StepKind::Answered(RecordedResult { call, is_error, fingerprint: hasher.finish(), outcome }.into()));
        let notice = |task: &str, (status, reason)| {
            let run_end = RunEnd { status, reason, report: None, tokens: 0 };
            let (tasks, summary) = (vec![task.into()], String::new());
            StepKind::Notified(TaskNotice { tasks, summary, run_end, fingerprint: 0, delivered: false }.into())
        };
        let result = || part::<Value>(line.tool_use_result);
        match purpose.filter(|_| !is_error) {
            Some(CallPurpose::Workflow) => {
                let [task, run] = ["taskId", "runId"].map(|key| result()[key].as_str().unwrap_or_default().into());
                add(StepKind::WorkflowLaunched { task, run });
            }
            Some(CallPurpose::Check) => {
                let task = &result()["task"];
                let [id, status] = ["task_id", "status"].map(|key| task[key].as_str().unwrap_or_default());
                markup::ending(status, "").into_iter().for_each(|ending| add(notice(id, ending)));
            }
            Some(CallPurpose::Stop(task)) => add(notice(&task, (Status::Stopped, Some(Reason::Agent)))),
            Some(CallPurpose::HandBack) => add(StepKind::TurnOver),
            Some(CallPurpose::Delegate) | None => {}
        }
    }
}

fn add_user_text(said: UserText, add: &mut impl FnMut(StepKind)) {
    match said {
        UserText::Notices(notices) => {
            notices.into_iter().for_each(|notice| add(StepKind::Notified(notice.into())));
            add(StepKind::Woken);
        }
        UserText::Message => add(StepKind::Woken),
        UserText::Interruption => add(StepKind::Ended(Status::Stopped, Some(Reason::User))),
        UserText::Command(command) => add(StepKind::Commanded(format::excerpt(&command, EXCERPT_LENGTH))),
        UserText::Words(_) | UserText::Shell | UserText::Summary | UserText::Context => {}
    }
}

/// The result of an Agent call. Inside a subagent's file there may be nothing but its text to go by.
fn outcome(line: &TranscriptLine, block: &RawBlock) -> AgentCallResult {
    let result: AgentResult = part(line.tool_use_result);
    let text = part::<RawBlocks>(block.content).text();
    let goes_on = match result.status.some() {
        Some(status) => status.ends_with("_launched") || status.ends_with("_spawned"),
        None => text.starts_with("Async agent launched"),
    };
    let run_end = (!goes_on).then(|| {
        let (status, reason) = match block.is_error {
            Some(true) => markup::failure(&text),
            _ if !result.turn_limit.is_null() => (Status::Partial, Some(Reason::TurnLimit)),
            _ => (Status::Done, None),
        };
        let report = Some(result.content.text()).filter(|report| !report.is_empty());
        RunEnd {
            status,
            reason,
            report: Some(report.as_ref().unwrap_or(&text).as_str().into()),
            tokens: estimate_tokens(&text),
        }
    });
    let agent = result.agent_id.some().or_else(|| markup::agent_id(&text)).map(AgentId::new);
    AgentCallResult { agent, run_end, last_usage: result.usage.map(|counts| counts.usage()) }
}

pub fn tool_use(block: &RawBlock) -> ToolUse {
    ToolUse { id: block.id.to_string(), name: block.name.to_string(), input: part(block.input), extra: Map::new() }
}

pub fn is_boundary(line: &TranscriptLine) -> bool {
    &*line.subtype == "compact_boundary"
}
