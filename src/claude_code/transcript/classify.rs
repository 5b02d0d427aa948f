//! Turns the lines of one file into steps, and says which agent each step concerns.

use std::{
    borrow::Cow,
    collections::{HashMap, HashSet},
    hash::{DefaultHasher, Hasher},
    path::Path,
};

use serde::Deserialize;
use serde_json::{Map, Value};

use super::{
    line::{RawBlock, RawBlocks, Text, TranscriptLine, part},
    markup::{self, UserText},
    step::{
        AgentCallResult, Delegation, LineSpan, RecordedCall, RecordedResult, RecordedUsage, ReplyLine, RunEnd,
        StepKind, TaskNotice, TranscriptStep, TurnEnd,
    },
    team::{self, TeamCall},
};
use crate::{
    claude_code::hook::{message_in, stop_reason},
    claude_code::patch::touched_file,
    session::{
        AgentId, ApiUsage, Call, LEAD_NAME, Millis, Reason, Status, ToolUse, estimate_tokens, fingerprint, format,
    },
};

const EXCERPT_LENGTH: usize = 200;

/// How much of a session is wanted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Detail {
    /// Only the tree of agents, their end states and what each request cost. Tool inputs and results are skipped.
    Totals,
    /// Everything, including tool calls and transcripts.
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

/// Classifies the lines of one file in order, remembering what later lines refer to.
pub struct LineClassifier {
    /// The agent whose file this is.
    owner: AgentId,
    detail: Detail,
    info: TranscriptInfo,
    /// The latest timestamp so far, which is also used for lines that have none.
    last_at: Millis,
    /// The fingerprints of the uuids so far. Claude Code can write earlier lines again, such as after a compaction.
    seen: HashSet<u64>,
    /// The name that the user last gave the session, and the one that Claude Code last made up for it.
    custom_title: Option<String>,
    ai_title: Option<String>,
    /// Whether the file has had a prompt.
    has_prompt: bool,
    /// The open calls whose results say something about an agent.
    purposes: HashMap<String, CallPurpose>,
    /// The agent that each subagent's line in the main file belongs to, by the line's uuid. See [`Self::agent_of`].
    sidechains: HashMap<String, AgentId>,
    latest_sidechain: Option<AgentId>,
    /// The agent and the model of each side request, by the uuid of the request's latest line.
    asides: HashMap<String, (AgentId, String)>,
}

/// The kinds of tool call whose result says something about an agent.
enum CallPurpose {
    Delegate,
    Workflow,
    /// `TaskOutput`, whose result may say that a task has ended.
    Check,
    /// `TaskStop` of the task with this id.
    Stop(String),
    /// A call by which a subagent gives its final answer, and so ends its turn.
    HandBack,
    Team(Box<TeamCall>),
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
    usage: Option<ApiUsage>,
    #[serde(rename = "team_name")]
    team_name: Text<'a>,
    #[serde(rename = "tmux_pane_id")]
    pane: Text<'a>,
}

impl LineClassifier {
    pub fn new(owner: AgentId, detail: Detail) -> Self {
        Self {
            owner,
            detail,
            info: TranscriptInfo::default(),
            last_at: 0,
            seen: HashSet::new(),
            custom_title: None,
            ai_title: None,
            has_prompt: false,
            purposes: HashMap::new(),
            sidechains: HashMap::new(),
            latest_sidechain: None,
            asides: HashMap::new(),
        }
    }

    /// Whether the next tool result can be skipped. That holds if only totals are wanted, no open call concerns an
    /// agent, and the file has no subagents' lines, which are linked through their results.
    pub fn needs_no_result(&self) -> bool {
        self.detail == Detail::Totals && self.purposes.is_empty() && self.sidechains.is_empty()
    }

    /// What the first line with a working folder said about the session.
    pub fn info(&self) -> &TranscriptInfo {
        &self.info
    }

    /// The session's name in Claude Code, as far as the lines so far give one.
    pub fn name(&self) -> Option<&str> {
        self.custom_title.as_deref().or(self.ai_title.as_deref())
    }

    /// Adds the steps of one line to `steps`. `line` is `None` for a damaged line. A step's time is 0 until the file
    /// has had a timestamp.
    pub fn classify(
        &mut self,
        line: Option<&TranscriptLine>,
        span: LineSpan,
        steps: &mut Vec<(AgentId, TranscriptStep)>,
    ) {
        let Some(line) = line else {
            return steps.push((self.owner.clone(), TranscriptStep { at: self.last_at, kind: StepKind::Damaged }));
        };
        if line.uuid.some().is_some_and(|uuid| !self.seen.insert(fingerprint(uuid))) {
            if &*line.kind == "assistant" {
                let kind = StepKind::Repeated(recorded_usage(line, span).into());
                steps.push((self.agent_of(line), TranscriptStep { at: self.last_at, kind }));
            }
            return;
        }
        self.last_at = line.at().unwrap_or(self.last_at);
        if self.info.cwd.is_empty() && !line.cwd.is_empty() {
            self.info = TranscriptInfo {
                cwd: line.cwd.to_string(),
                branch: line.git_branch.owned(),
                headless: line.entrypoint.starts_with("sdk"),
                version: line.version.to_string(),
            };
        }
        let agent = self.agent_of(line);
        let at = self.last_at;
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
                for text in line.attachment.prompt.texts() {
                    if let news @ (UserText::Notices(_) | UserText::Mail(_)) = markup::classify(text, line) {
                        add_user_text(news, &mut add);
                    }
                }
            }
            ("attachment", "hook_stopped_continuation") => {
                add(StepKind::Ended(Status::Stopped, stop_reason(&line.attachment.message)));
            }
            ("attachment", "hook_additional_context") => {
                for words in steering(line) {
                    add(StepKind::Steered(format::excerpt(&words, EXCERPT_LENGTH)));
                }
            }
            ("attachment", "max_turns_reached") => add(StepKind::Ended(Status::Partial, Some(Reason::TurnLimit))),
            ("queue-operation", _) if &*line.operation == "enqueue" => {
                let queued = line.content.texts().filter(|text| text.trim_start().starts_with('<'));
                for notice in queued.flat_map(|text| markup::notices(text, false)) {
                    add(StepKind::Notified(notice.into()));
                }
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
            ("custom-title", _) => self.custom_title = title(&line.custom_title),
            ("ai-title", _) => self.ai_title = title(&line.ai_title),
            ("fork-context-ref", _) => add(StepKind::Forked),
            _ => {}
        }
    }

    /// Classifies a line of the file of side requests, which Claude Code makes outside the conversation. A request and
    /// its reply are separate lines, chained by uuid, and only the reply gives a step.
    pub fn classify_aside(&mut self, line: &TranscriptLine) -> Option<(AgentId, TranscriptStep)> {
        self.last_at = line.at().unwrap_or(self.last_at);
        let sent = line.attachment.sent.as_ref().map(|sent| {
            let from = part::<Value>(sent.from);
            // The request is billed to the last other agent whose messages it carried. A fork's messages follow those
            // that it inherited, and the side request's own messages come last.
            let mut authors = from["runs"].as_array().into_iter().flatten().map(|run| run["agentId"].as_str());
            let carried = authors.rfind(|author| *author != Some(&line.agent_id)).flatten();
            (carried.map_or_else(|| self.owner.clone(), AgentId::new), sent.model.to_string())
        });
        let request = sent.or_else(|| self.asides.remove(&*line.parent_uuid));
        let (agent, model) = request.unwrap_or_else(|| (self.owner.clone(), String::new()));
        self.asides.insert(line.uuid.to_string(), (agent.clone(), model.clone()));
        let counts = line.attachment.came.as_ref()?.usage.as_ref()?;
        let recorded = RecordedUsage::new(line.uuid.to_string(), model, counts, false);
        Some((agent, TranscriptStep { at: self.last_at, kind: StepKind::Aside(recorded.into()) }))
    }

    /// The agent that a line belongs to. Version 1.0 writes the lines of all subagents into the main file, interleaved.
    /// The lines of each subagent form a chain of uuids, which starts at a line without a parent.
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
        let recorded = recorded_usage(line, span);
        let calls = message.content.0.iter().filter(|block| &*block.kind == "tool_use");
        let calls_made: Vec<_> = calls.map(|block| self.call(&recorded.request, block, line)).collect();
        let has_text = message.content.0.iter().any(|block| &*block.kind == "text");
        let turn_end = match &*message.stop_reason {
            _ if !calls_made.is_empty() => TurnEnd::No,
            "end_turn" | "stop_sequence" | "refusal" if has_text || message.content.0.is_empty() => TurnEnd::Sure,
            "" if has_text => TurnEnd::Maybe,
            _ => TurnEnd::No,
        };
        add(StepKind::Replied(ReplyLine { recorded, turn_end, calls_made }.into()));
        if message.content.0.iter().any(team::is_farewell) {
            add(StepKind::Leaving);
        }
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
            _ => TeamCall::of(block).map(|call| CallPurpose::Team(call.into())),
        };
        let delegation = match purpose {
            Some(CallPurpose::Delegate) => Some(delegation(block)),
            _ => None,
        };
        self.purposes.extend(purpose.map(|purpose| (id.clone(), purpose)));
        if self.detail == Detail::Totals {
            return RecordedCall { id, call: None, file: None, todos: None, delegation };
        }
        let call = tool_use(block);
        let file = touched_file(&call.name, &call.input, Path::new(&*line.cwd));
        let todos = if call.name == "TodoWrite" { Vec::deserialize(&call.input["todos"]).ok() } else { None };
        RecordedCall { id, call: Some(Call::new(request, &call)), file, todos, delegation }
    }

    fn input(&mut self, line: &TranscriptLine, content: &RawBlocks, add: &mut impl FnMut(StepKind)) {
        let mut words = Vec::new();
        for block in &content.0 {
            match &*block.kind {
                "tool_result" => self.answer(line, block, add),
                "text" => match markup::classify(&block.text, line) {
                    UserText::Words(text) => words.push(text.into()),
                    UserText::Mail(mut mail) if !self.has_prompt && mail[0].from == LEAD_NAME => {
                        add(StepKind::JoinedTeam);
                        words.push(Cow::Owned(mail.remove(0).text));
                        add(StepKind::Mailed(mail));
                    }
                    said => add_user_text(said, add),
                },
                _ => {}
            }
        }
        if !words.is_empty() {
            self.has_prompt = true;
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
        if self.detail == Detail::Full
            && let Some(content) = block.content
        {
            hasher.write(content.get().as_bytes());
        }
        let outcome = match purpose {
            Some(CallPurpose::Delegate) => Some(outcome(line, block)),
            _ => None,
        };
        let call = block.tool_use_id.to_string();
        add(StepKind::Answered(RecordedResult { call, is_error, fingerprint: hasher.finish(), outcome }.into()));
        if is_error {
            return;
        }
        let result = || part::<Value>(line.tool_use_result);
        match purpose {
            Some(CallPurpose::Workflow) => {
                let [task, run] = ["taskId", "runId"].map(|key| result()[key].as_str().unwrap_or_default().into());
                add(StepKind::WorkflowLaunched { task, run });
            }
            Some(CallPurpose::Check) => {
                let task = &result()["task"];
                let [id, status] = ["task_id", "status"].map(|key| task[key].as_str().unwrap_or_default());
                if let Some((status, reason)) = markup::ending(status, "") {
                    add(task_ended(id, status, reason));
                }
            }
            Some(CallPurpose::Stop(task)) => add(task_ended(&task, Status::Stopped, Some(Reason::Agent))),
            Some(CallPurpose::HandBack) => add(StepKind::TurnOver),
            Some(CallPurpose::Team(call)) => {
                if let Some(call) = call.settle(line, block) {
                    add(StepKind::TeamCalled(call.into()));
                }
            }
            Some(CallPurpose::Delegate) | None => {}
        }
    }
}

/// The counts in a line of a reply. A reply that has no id is known by the position of its line.
fn recorded_usage(line: &TranscriptLine, span: LineSpan) -> RecordedUsage {
    let message = &line.message;
    let request = message.id.owned().unwrap_or_else(|| format!("line-{}-{}", span.file, span.offset));
    let none = ApiUsage::default();
    let counts = message.usage.as_ref().unwrap_or(&none);
    RecordedUsage::new(request, message.model.to_string(), counts, message.stop_reason.is_empty())
}

fn title(text: &str) -> Option<String> {
    Some(format::excerpt(text, EXCERPT_LENGTH)).filter(|title| !title.is_empty())
}

/// Adds the steps for a text in a user line that is not a prompt.
fn add_user_text(said: UserText, add: &mut impl FnMut(StepKind)) {
    match said {
        UserText::Notices(notices) => {
            for notice in notices {
                add(StepKind::Notified(notice.into()));
            }
            add(StepKind::Woken);
        }
        UserText::Mail(mail) => {
            add(StepKind::Woken);
            add(StepKind::Mailed(mail));
        }
        UserText::Message => add(StepKind::Woken),
        UserText::Interruption => add(StepKind::Ended(Status::Stopped, Some(Reason::User))),
        UserText::Command(command) => add(StepKind::Commanded(format::excerpt(&command, EXCERPT_LENGTH))),
        UserText::Words(_) | UserText::Shell | UserText::Summary | UserText::Context => {}
    }
}

/// Reads the result of an Agent call. In a subagent's file the structured copy may be missing, and then the result's
/// text is used.
fn outcome(line: &TranscriptLine, block: &RawBlock) -> AgentCallResult {
    let result: AgentResult = part(line.tool_use_result);
    let text = part::<RawBlocks>(block.content).text();
    let goes_on = match result.status.some() {
        Some(status) => status.ends_with("_launched") || status.ends_with("_spawned"),
        None => text.starts_with("Async agent launched"),
    };
    let run_end = if goes_on {
        None
    } else {
        let (status, reason) = match block.is_error {
            Some(true) => markup::failure(&text),
            _ if !result.turn_limit.is_null() => (Status::Partial, Some(Reason::TurnLimit)),
            _ => (Status::Done, None),
        };
        let report = result.content.text();
        let report = if report.is_empty() { text.as_str() } else { report.as_str() };
        Some(RunEnd { status, reason, report: Some(report.into()), tokens: estimate_tokens(&text) })
    };
    let agent = result.agent_id.some().or_else(|| markup::agent_id(&text)).map(AgentId::new);
    AgentCallResult {
        agent,
        run_end,
        last_usage: result.usage.map(|counts| counts.usage()),
        team: result.team_name.owned(),
        is_in_pane: result.pane.some().is_some_and(|pane| pane != "in-process"),
    }
}

/// The call in a `tool_use` block.
pub fn tool_use(block: &RawBlock) -> ToolUse {
    ToolUse { id: block.id.to_string(), name: block.name.to_string(), input: part(block.input), extra: Map::new() }
}

/// The user's messages that brood's hook added, in the line that records what hooks added.
pub fn steering(line: &TranscriptLine) -> Vec<String> {
    let contexts: Vec<Text> = part(line.attachment.content);
    contexts.iter().filter_map(|context| message_in(context)).map(String::from).collect()
}

/// Whether the line marks a compaction.
pub fn is_boundary(line: &TranscriptLine) -> bool {
    &*line.subtype == "compact_boundary"
}

/// Reads the input of an Agent call.
fn delegation(block: &RawBlock) -> Delegation {
    let input: AgentInput = part(block.input);
    Delegation {
        agent_type: input.subagent_type.owned(),
        description: format::excerpt(&input.description, EXCERPT_LENGTH),
        name: input.name.owned(),
        background: input.run_in_background == true,
        prompt: fingerprint(input.prompt.trim()),
    }
}

/// The step for a task whose end a tool's result shows, in place of a notice.
fn task_ended(task: &str, status: Status, reason: Option<Reason>) -> StepKind {
    let run_end = RunEnd { status, reason, report: None, tokens: 0 };
    let notice =
        TaskNotice { tasks: vec![task.into()], summary: String::new(), run_end, fingerprint: 0, delivered: false };
    StepKind::Notified(notice.into())
}
