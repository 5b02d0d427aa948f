//! What `-p` prints, in Claude Code's shapes: text, one JSON result, or a stream of JSON lines.

use std::{
    collections::HashMap,
    io::{self, IsTerminal},
    process::ExitCode,
    sync::Arc,
    time::Instant,
};

use serde_json::{Value, json};

use super::totals::SessionTotals;
use crate::{
    cli::{arguments::OutputFormat, say, warn},
    protocol::{Catalog, Change, ServerState, Update},
    session::{
        AgentId, Cause, Content, Entry, Event, JoinedReply, Level, Message, Millis, Reason, Record, Role, Session,
        Status, format,
    },
};

pub struct HeadlessOutput {
    format: OutputFormat,
    began: Instant,
    session: Session,
    catalog: Arc<Catalog>,
    has_introduced: bool,
    /// What a resumed session had spent before this run, whose figures leave that out.
    earlier: SessionTotals,
    answer: JoinedReply,
    stop_reason: Option<String>,
    last_error: Option<String>,
    /// The inputs of the calls that have no result yet.
    inputs: HashMap<String, Value>,
    denials: Vec<Value>,
    /// A subagent's report, from its being written until its end is announced.
    reports: HashMap<AgentId, Arc<str>>,
    /// How often each agent's current request has failed.
    retries: HashMap<AgentId, u32>,
    requested: HashMap<AgentId, Millis>,
    api_time: Millis,
    has_prompt: bool,
}

impl HeadlessOutput {
    pub fn new(format: OutputFormat) -> Self {
        Self {
            format,
            began: Instant::now(),
            session: Session::default(),
            catalog: Arc::default(),
            has_introduced: false,
            earlier: SessionTotals::default(),
            answer: JoinedReply::default(),
            stop_reason: None,
            last_error: None,
            inputs: HashMap::new(),
            denials: Vec::new(),
            reports: HashMap::new(),
            retries: HashMap::new(),
            requested: HashMap::new(),
            api_time: 0,
            has_prompt: false,
        }
    }

    pub fn hear(&mut self, update: Update) {
        match update {
            Update::Session { change, .. } => self.follow(change),
            Update::Toast { text, .. } => warn(&text),
            _ => {}
        }
    }

    fn follow(&mut self, change: Change) {
        match change {
            Change::Opened { state, .. } => {
                self.earlier = SessionTotals::of(&state);
                self.session = *state;
            }
            Change::Catalog(catalog) => self.catalog = catalog,
            Change::Record(record) => {
                self.session.apply(&record);
                self.record(&record);
            }
            Change::Entry { agent, entry: Entry::Message(message) } => self.message(&agent, &message),
            Change::Entry { agent, entry: Entry::Report { text, .. } } => drop(self.reports.insert(agent, text)),
            Change::Entry { agent, entry: Entry::Note { level, text } } if agent.is_main() && level != Level::Info => {
                warn(&text);
                self.last_error = (level == Level::Error).then_some(text).or(self.last_error.take());
            }
            Change::Entry { agent, entry: Entry::Begin(beginning) } if beginning.cause == Cause::Compaction => {
                let metadata = json!({"trigger": "auto", "pre_tokens": self.session.agent(&agent).map(|agent| agent.window_tokens)});
                self.stream(|| json!({"type": "system", "subtype": "compact_boundary", "compact_metadata": metadata}));
            }
            _ => {}
        }
    }

    fn record(&mut self, record: &Record) {
        let Some(agent) = self.session.agent(&record.agent) else { return };
        let (id, spawn) = (agent.id.clone(), agent.spawn.clone());
        let usage = || json!({"total_tokens": agent.spend.usage.total(), "tool_uses": agent.call_count, "duration_ms": agent.elapsed(record.at)});
        match &record.event {
            Event::Prompted { .. } => self.has_prompt = true,
            Event::Requested { .. } => {
                self.requested.insert(id, record.at);
                // Claude Code names its model and tools only just before its first request.
                self.introduce();
            }
            Event::Billed(bill) if bill.complete => {
                self.retries.remove(&id);
                self.api_time += self.requested.remove(&id).map_or(0, |sent| record.at.saturating_sub(sent));
            }
            Event::Denied { call, tool } => {
                self.denials.push(json!({"tool_name": tool, "tool_use_id": call, "tool_input": self.inputs.get(call)}));
            }
            Event::Answered(outcome) => drop(self.inputs.remove(&outcome.call)),
            Event::Spawned(_) => {
                let (depth, parent) = (agent.depth, Some(&spawn.parent).filter(|parent| !parent.is_main()));
                let prompt = spawn.call.as_ref().and_then(|call| self.inputs.get(call)?.get("prompt").cloned());
                self.stream(|| {
                    json!({"type": "system", "subtype": "task_started", "task_id": id, "tool_use_id": spawn.call,
                        "description": spawn.description, "subagent_type": spawn.agent_type,
                        "is_backgrounded": spawn.background, "spawn_depth": depth, "parent_task_id": parent,
                        "task_type": "local_agent", "prompt": prompt})
                });
            }
            Event::Called(call) if !id.is_main() && self.format == OutputFormat::StreamJson => {
                let usage = usage();
                self.stream(|| {
                    json!({"type": "system", "subtype": "task_progress", "task_id": id, "tool_use_id": spawn.call,
                        "description": spawn.description, "subagent_type": spawn.agent_type, "usage": usage,
                        "last_tool_name": call.tool})
                });
            }
            Event::Status {
                reason: Some(reason @ (Reason::Retry(_) | Reason::RateLimit)), until: Some(until), ..
            } => {
                let delay = until.saturating_sub(record.at);
                if id.is_main() && self.format == OutputFormat::Text {
                    warn(&format!("waiting {} ({reason})", format::duration(delay.max(1_000))));
                }
                let attempt = *self.retries.entry(id.clone()).and_modify(|count| *count += 1).or_insert(1);
                self.stream(|| {
                    json!({"type": "system", "subtype": "api_retry", "agent_id": id, "attempt": attempt,
                        "retry_delay_ms": delay, "error": reason.to_string()})
                });
            }
            Event::Status { status, reason, .. } if record.event.ends_run() && !id.is_main() && self.has_prompt => {
                let (usage, report) = (usage(), self.reports.remove(&id).filter(|text| !text.trim().is_empty()));
                let (in_update, in_notification) = match status {
                    Status::Done | Status::Partial | Status::Waiting => ("completed", "completed"),
                    Status::Failed => ("failed", "failed"),
                    _ => ("killed", "stopped"),
                };
                let patch = json!({"status": in_update, "end_time": record.at});
                self.stream(|| json!({"type": "system", "subtype": "task_updated", "task_id": id, "patch": patch}));
                self.stream(|| {
                    json!({"type": "system", "subtype": "task_notification", "task_id": id, "tool_use_id": spawn.call,
                        "status": in_notification, "end_state": status, "reason": reason.as_ref().map(Reason::to_string),
                        "summary": report.as_deref().unwrap_or(&spawn.description), "usage": usage})
                });
            }
            _ => {}
        }
    }

    fn message(&mut self, id: &AgentId, message: &Message) {
        self.inputs.extend(message.tool_uses().map(|call| (call.id.clone(), call.input.clone())));
        if id.is_main() {
            self.answer.add(message);
            if message.role == Role::Assistant {
                self.stop_reason = message.reply.as_ref().and_then(|reply| reply.stop_reason.clone());
            }
        }
        // As in Claude Code, a subagent's text stays out of the stream, and only its calls and their results appear.
        let is_shown = |content: &&Content| {
            matches!(content, Content::ToolUse(_) | Content::ToolResult(_))
                || id.is_main() && message.role == Role::Assistant
        };
        let content: Vec<_> = message.blocks.iter().map(|block| &block.content).filter(is_shown).collect();
        let Some(agent) = self.session.agent(id).filter(|_| !content.is_empty() && self.has_prompt) else { return };
        let (call, subagent) = (agent.spawn.call.clone(), (!id.is_main()).then(|| agent.spawn.agent_type.clone()));
        self.stream(|| {
            let mut body = json!({"role": message.role, "content": content});
            if let Some(reply) = &message.reply {
                body = json!({"id": reply.id, "type": "message", "role": message.role, "model": reply.model,
                    "content": content, "stop_reason": reply.stop_reason, "usage": reply.usage});
            }
            let mut line = json!({"type": message.role, "message": body, "parent_tool_use_id": call});
            if let Some(agent_type) = subagent {
                (line["agent_id"], line["subagent_type"]) = (json!(id), json!(agent_type));
            }
            line
        });
    }

    fn stream(&mut self, line: impl FnOnce() -> Value) {
        if self.format == OutputFormat::StreamJson {
            let _ = self.print(line());
        }
    }

    fn introduce(&mut self) {
        if self.format == OutputFormat::StreamJson && !std::mem::replace(&mut self.has_introduced, true) {
            let _ = self.print(self.introduction());
        }
    }

    fn print(&mut self, mut line: Value) -> anyhow::Result<ExitCode> {
        self.introduce();
        (line["session_id"], line["uuid"]) = (json!(self.session.info.id), json!(uuid::Uuid::new_v4().to_string()));
        say(&line.to_string())
    }

    fn introduction(&self) -> Value {
        let (profile, catalog) = (&self.session.main().profile, &self.catalog);
        let servers = catalog.servers.iter().map(|server| {
            let status = match server.state {
                ServerState::Starting => "pending",
                ServerState::Ready { .. } => "connected",
                ServerState::Failed(_) => "failed",
            };
            json!({"name": server.name, "status": status})
        });
        let agents: Vec<_> =
            catalog.agents.iter().filter(|agent| agent.shadowed_by.is_none()).map(|agent| &agent.name).collect();
        let commands: Vec<_> = catalog.commands.iter().map(|command| &command.name).collect();
        json!({"type": "system", "subtype": "init", "cwd": self.session.info.cwd, "model": profile.model,
            "tools": profile.tools, "mcp_servers": servers.collect::<Vec<_>>(), "permissionMode": self.session.mode,
            "agents": agents, "skills": commands, "slash_commands": commands})
    }

    /// Prints the result, and returns the exit status that goes with it.
    pub fn finish(mut self) -> anyhow::Result<ExitCode> {
        let main = self.session.main();
        let failure = match (main.status, &main.reason) {
            (Status::Done, _) if self.has_prompt => None,
            (Status::Done, _) => {
                Some(("error_during_execution", self.last_error.clone().unwrap_or("the prompt did not run".into())))
            }
            (_, Some(Reason::TurnLimit)) => Some(("error_max_turns", "the turn limit was reached".into())),
            (_, Some(Reason::Budget)) => Some((
                "error_max_budget_usd",
                format!("the budget is spent: {}", format::budget(&main.budget, &main.subtree)),
            )),
            (_, Some(Reason::Error(error))) => Some(("error_during_execution", error.clone())),
            (status, reason) => {
                let reason: String = reason.iter().map(|reason| format!(": {reason}")).collect();
                Some(("error_during_execution", format!("{}{reason}", status.name())))
            }
        };
        if main.budget.usd.is_some() && main.subtree.has_unpriced() {
            warn(
                "a model here has no known price, so the dollar budget could not count it; give its price in config.toml",
            );
        }
        let code = if failure.is_some() { ExitCode::FAILURE } else { ExitCode::SUCCESS };
        match self.format {
            OutputFormat::Text if self.answer.text().is_empty() => Ok(code),
            OutputFormat::Text if io::stdout().is_terminal() => say(&format::printable(self.answer.text())),
            OutputFormat::Text => say(self.answer.text()),
            OutputFormat::Json | OutputFormat::StreamJson => self.print(self.result(failure)),
        }
        .map(|_| code)
    }

    fn result(&self, failure: Option<(&str, String)>) -> Value {
        let SessionTotals { total, own, turns, by_model } = SessionTotals::of(&self.session).since(&self.earlier);
        let models = by_model.into_iter().map(|(model, (spend, window))| {
            let usage = json!({"inputTokens": spend.usage.input_tokens, "outputTokens": spend.usage.output_tokens,
                "cacheReadInputTokens": spend.usage.cache_read_input_tokens,
                "cacheCreationInputTokens": spend.usage.cache_creation_input_tokens,
                "costUSD": spend.cost_usd(), "contextWindow": window.limit});
            (model, usage)
        });
        let mut result = json!({"type": "result", "subtype": "success", "is_error": failure.is_some(), "result": self.answer.text(),
            "num_turns": turns,
            "duration_ms": self.began.elapsed().as_millis() as u64, "duration_api_ms": self.api_time,
            "stop_reason": self.stop_reason, "total_cost_usd": total.cost_usd(), "usage": own.usage,
            "modelUsage": models.collect::<serde_json::Map<_, _>>(), "permission_denials": self.denials});
        if let Some((subtype, error)) = failure {
            (result["subtype"], result["errors"]) = (json!(subtype), json!([error]));
            if self.answer.text().is_empty() || subtype == "error_during_execution" {
                result["result"] = json!(error);
            }
        }
        result
    }
}
