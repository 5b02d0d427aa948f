//! The task that owns a session on this engine, and the way from each of Claude Code's lines to what handles it.

use std::{path::PathBuf, sync::Arc};

use serde_json::Value;
use tokio::{
    sync::mpsc::{UnboundedReceiver, UnboundedSender},
    task::JoinHandle,
};

use super::{
    approvals::OpenApprovals,
    catalog::Offers,
    connection::{ClaudeConnection, Heard},
    gates::Gates,
    installation::Installation,
    lifecycle::ClaudeProcess,
    plugin::{self, PluginReport},
    shell::Shells,
    tree::TaskState,
    turn::MainTurn,
    wire::{ControlRequest, ControlResponse, Incoming, SystemLine},
};
use crate::{
    common::{LoadedConfig, MAIN},
    config::{self, SessionOptions},
    process::Processes,
    protocol::{Action, Change, socket::SessionSummary},
    session::{AgentId, Conversation, Delta, Event, Level, Mode, ModelTable, guard::Thresholds},
    store::{SessionLog, Store},
};

/// Lines taken before statuses are worked out and the journal is written.
const BATCH: usize = 256;

pub struct Driver {
    pub log: SessionLog,
    pub services: DriverServices,
    pub loaded: Arc<LoadedConfig>,
    /// The watch on the configuration's files, with their paths.
    pub config_watch: Option<(Vec<PathBuf>, config::Watch)>,
    pub mailbox: UnboundedSender<DriverMessage>,
    /// `None` until it is needed, and after it has ended.
    pub claude: Option<ClaudeProcess>,
    /// The end of the process before this one.
    pub predecessor: Option<JoinHandle<()>>,
    /// One for each of the session's agents, in the same order.
    pub tasks: Vec<TaskState>,
    /// brood's copy of the main conversation, for forks and rewinds.
    pub conversation: Option<Conversation>,
    pub turn: MainTurn,
    pub gates: Gates,
    pub approvals: OpenApprovals,
    pub offers: Offers,
    pub shells: Shells,
    /// While a rewind is under way, what the user has asked for since.
    pub postponed: Option<Vec<Action>>,
    /// What `--sandbox` or `/sandbox` said, if either did.
    pub sandbox_choice: Option<bool>,
    /// Whether a settings file has become unreadable since `loaded` was read.
    pub has_broken_settings: bool,
}

/// What a session is given when it is opened.
pub struct DriverServices {
    pub installation: Installation,
    pub options: SessionOptions,
    pub models: Arc<ModelTable>,
    pub thresholds: Thresholds,
    pub processes: Processes,
    pub store: Store,
}

/// Every cause of work but Claude Code's own lines.
pub enum DriverMessage {
    Action(Action),
    /// What a job that ran beside the driver has left to do in it.
    Finish(Box<dyn FnOnce(&mut Driver) + Send>),
    Shutdown,
}

/// What brood has asked Claude Code, kept until the answer comes.
pub enum RequestPurpose {
    Handshake,
    Window,
    Servers,
    Model(String),
    Mode(Mode),
    Stop(usize),
    /// Only a refusal matters. The text completes "Claude Code did not ...".
    To(&'static str),
}

impl Driver {
    pub async fn run(mut self, mut messages: UnboundedReceiver<DriverMessage>) -> Option<SessionSummary> {
        loop {
            self.review_gates();
            self.update_statuses();
            self.log.save();
            self.report_settled();
            let claude = self.claude.as_mut().map(|claude| &mut claude.connection);
            tokio::select! {
                biased;
                message = messages.recv() => match message {
                    Some(DriverMessage::Action(action)) => self.act(action),
                    Some(DriverMessage::Finish(finish)) => finish(&mut self),
                    Some(DriverMessage::Shutdown) | None => return self.close().await,
                },
                action = self.log.serve() => {
                    if let Some(action) = action {
                        self.act(action);
                    }
                }
                heard = hear(claude) => self.hear_batch(heard),
            }
        }
    }

    fn hear_batch(&mut self, first: Heard) {
        self.hear(first);
        for _ in 1..BATCH {
            let Some(heard) = self.connection().and_then(ClaudeConnection::try_hear) else { return };
            self.hear(heard);
        }
    }

    fn hear(&mut self, heard: Heard) {
        match heard {
            Heard::Line(line) => self.read_line(*line),
            Heard::Unreadable(start) => self.skip_unreadable(&start),
            Heard::Gone(how) => self.claude_gone(&how),
        }
    }

    fn read_line(&mut self, line: Incoming) {
        match line {
            Incoming::System(line) => self.read_system_line(line),
            Incoming::Assistant(line) => self.read_reply_block(line),
            Incoming::User(line) => self.read_results(line),
            Incoming::StreamEvent { event } => self.read_api_event(event),
            Incoming::Result(result) => self.turn_ended(result),
            Incoming::CommandLifecycle { command_uuid, state } => self.prompt_moved(&command_uuid, &state),
            Incoming::ConversationReset => self.conversation_cleared(),
            Incoming::RateLimitEvent { rate_limit_info } => self.limits_reported(&rate_limit_info),
            Incoming::ControlRequest { request_id, request } => self.read_request(request_id, request),
            Incoming::ControlResponse { response } => self.read_response(response),
            Incoming::ControlCancelRequest { request_id } => {
                self.gates.cancel(&request_id);
                self.withdraw_question(&request_id);
            }
            Incoming::Unknown => {}
        }
    }

    fn read_system_line(&mut self, line: SystemLine) {
        match line {
            SystemLine::Init { session_id, model, tools } => self.turn_introduced(session_id, &model, tools),
            SystemLine::Status { mode: Some(mode), .. } => {
                if let Ok(mode) = mode.parse() {
                    self.mode_accepted(mode);
                }
            }
            SystemLine::Status { status, .. } => self.turn_progressed(status.as_deref()),
            SystemLine::SessionStateChanged { state } => self.state_changed(state != "idle"),
            SystemLine::ApiRetry { retry_delay_ms, error_status, error } => {
                self.request_retried(retry_delay_ms as u64, error_status, &error);
            }
            SystemLine::TaskStarted(start) => self.task_started(start),
            SystemLine::TaskUpdated { task_id, patch } => {
                if patch.is_backgrounded
                    && let Some(index) = self.index_of(Some(&task_id))
                {
                    self.log.record_event(index, Event::Backgrounded);
                }
            }
            SystemLine::TaskNotification(end) => self.task_ended(end),
            SystemLine::CompactBoundary { agent_id, compact_metadata } => {
                if let Some(index) = self.index_of(agent_id.as_ref()) {
                    self.compacted(index, compact_metadata.post_tokens);
                }
            }
            SystemLine::Informational { content } => self.pass_on_information(content),
            SystemLine::UiLog { plugin, text } if plugin == plugin::NAME => match PluginReport::parse_line(&text) {
                Ok(reports) => {
                    for report in reports {
                        self.read_plugin_report(report);
                    }
                }
                Err(_) => tracing::warn!("the plugin says: {text}"),
            },
            SystemLine::UiLog { .. } | SystemLine::Unknown => {}
        }
    }

    fn read_plugin_report(&mut self, report: PluginReport) {
        let (agent, delta) = match report {
            PluginReport::Request { agent, model, effort } => return self.subagent_requested(&agent, &model, effort),
            PluginReport::Stop { agent, reason, usage } => {
                if let Some(index) = self.index_of(Some(&agent)) {
                    self.finish_reply(index, reason, usage);
                }
                return;
            }
            PluginReport::Done { id, agent } => return self.order_carried_out(id, &agent),
            PluginReport::Failed { id, error } => return self.order_failed(id, &error),
            PluginReport::Text { agent, text } => (agent, Delta::Text(text)),
            PluginReport::Thinking { agent, text } => (agent, Delta::Thinking(text)),
            PluginReport::Tool { agent, name } => (agent, Delta::Calling(name)),
        };
        if let Some(index) = self.index_of(Some(&agent)) {
            self.stream(index, delta);
        }
    }

    fn read_request(&mut self, id: String, request: Value) {
        let subtype = request["subtype"].as_str().unwrap_or_default().to_owned();
        match serde_json::from_value(request) {
            Ok(ControlRequest::HookCallback { input }) => self.hook_called(id, input),
            Ok(ControlRequest::CanUseTool(request)) => self.permission_asked(id, request),
            Err(error) => {
                if let Some(connection) = self.connection() {
                    connection.refuse(&id, &format!("brood cannot answer this request: {error}"));
                }
                let text =
                    format!("Claude Code asked something that brood cannot answer ({subtype}), and was told so.");
                self.log.add_note(MAIN, Level::Warning, text);
            }
        }
    }

    fn read_response(&mut self, ControlResponse { request_id, response, error }: ControlResponse) {
        let Some(asked) = self.connection().and_then(|connection| connection.take_purpose(&request_id)) else { return };
        let refused = match (asked, error) {
            (RequestPurpose::Handshake, None) => return self.handshake_answered(response),
            (RequestPurpose::Window, None) => return self.window_measured(response),
            (RequestPurpose::Servers, None) => return self.servers_listed(response),
            (RequestPurpose::Model(choice), None) => return self.model_accepted(choice, &response),
            (RequestPurpose::Mode(mode), None) => return self.mode_accepted(mode),
            (RequestPurpose::Stop(index), error) => return self.stop_answered(index, error),
            (RequestPurpose::To(_), None) | (RequestPurpose::Window | RequestPurpose::Servers, Some(_)) => return,
            (RequestPurpose::Handshake, Some(error)) => return self.claude_gone(&format!("refused to start: {error}")),
            (RequestPurpose::Model(_), Some(error)) => format!("change the model: {error}"),
            (RequestPurpose::Mode(_), Some(error)) => format!("change the mode: {error}"),
            (RequestPurpose::To(what), Some(error)) => format!("{what}: {error}"),
        };
        self.log.show_toast(Level::Warning, format!("Claude Code did not {refused}"));
    }

    /// The first such line gets a note, and the header counts them all.
    fn skip_unreadable(&mut self, start: &str) {
        if self.log.session().damaged_lines == 0 {
            let text = format!(
                "Claude Code wrote a line that brood does not understand, so it was skipped and the session goes on. \
                 If this repeats, update brood. The line began: {start}"
            );
            self.log.add_note(MAIN, Level::Warning, text);
        }
        self.log.record_event(MAIN, Event::Damaged { lines: 1 });
    }

    pub fn connection(&mut self) -> Option<&mut ClaudeConnection<RequestPurpose>> {
        self.claude.as_mut().map(|claude| &mut claude.connection)
    }

    /// Does nothing if Claude Code is not running.
    pub fn ask(&mut self, request: Value, asked: RequestPurpose) {
        if let Some(connection) = self.connection() {
            connection.request(request, asked);
        }
    }

    pub fn answer(&mut self, request_id: &str, answer: Value) {
        if let Some(connection) = self.connection() {
            connection.answer(request_id, answer);
        }
    }

    /// Claude Code names no agent for the main conversation.
    pub fn index_of(&self, id: Option<&AgentId>) -> Option<usize> {
        match id {
            Some(id) => self.log.session().agent(id).map(|agent| agent.index),
            None => Some(MAIN),
        }
    }

    /// Runs blocking work off the agents' thread, and then `finish` in the driver.
    pub fn in_background<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> T + Send + 'static,
        finish: impl FnOnce(&mut Self, T) + Send + 'static,
    ) {
        let mailbox = self.mailbox.clone();
        tokio::task::spawn_blocking(move || {
            let outcome = work();
            let _ = mailbox.send(DriverMessage::Finish(Box::new(move |driver| finish(driver, outcome))));
        });
    }

    /// Runs `work` beside the driver, and then `finish` in it.
    pub fn after<T: Send + 'static>(
        &self,
        work: impl Future<Output = T> + Send + 'static,
        finish: impl FnOnce(&mut Self, T) + Send + 'static,
    ) -> JoinHandle<()> {
        let mailbox = self.mailbox.clone();
        tokio::spawn(async move {
            let outcome = work.await;
            let _ = mailbox.send(DriverMessage::Finish(Box::new(move |driver| finish(driver, outcome))));
        })
    }

    /// Puts words that no agent has read back in the user's prompt.
    pub fn give_back(&mut self, texts: &[String]) {
        if !texts.is_empty() {
            self.log.send_change(Change::Draft(texts.join("\n\n")));
        }
    }
}

async fn hear(connection: Option<&mut ClaudeConnection<RequestPurpose>>) -> Heard {
    match connection {
        Some(connection) => connection.hear().await,
        None => std::future::pending().await,
    }
}
