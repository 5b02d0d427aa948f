//! Starting Claude Code, starting it again when its configuration has changed, and going on when it has ended.

use std::{collections::HashMap, sync::Arc};

use anyhow::Context;
use serde_json::Value;
use tempfile::TempDir;

use super::{
    billing::Accounts,
    connection::ClaudeConnection,
    driver::{Driver, RequestPurpose},
    installation::{self, SIGN_IN},
    launch::CommandLine,
    plugin::{self, BroodPlugin},
    sandbox,
    untrusted::HarmlessParts,
    wire::Handshake,
};
use crate::{
    common::MAIN,
    process::ProcessScope,
    protocol::{Capabilities, Capability, socket::SessionSummary},
    session::{AgentId, Event, Level, Payer, Reason, Status},
};

/// The owner of Claude Code and of everything that it starts.
const OWNER: &str = "claude";

pub const WITHOUT_PLUGIN: &str = "That takes brood's plugin, which Claude Code did not load";
pub const STOP_IS_FINAL: &str = "Claude Code cannot resume an agent that was stopped";

/// One run of Claude Code, with all that ends when it does.
pub struct ClaudeProcess {
    pub connection: ClaudeConnection<RequestPurpose>,
    pub plugin: BroodPlugin,
    /// Assumed until the handshake tells.
    pub has_plugin: bool,
    /// Whether Claude Code says that it has work, which includes a report that it has yet to deliver.
    pub is_busy: bool,
    /// The shell commands and workflows that run, each with the agent that started it.
    pub commands: HashMap<AgentId, usize>,
    pub accounts: Accounts,
    /// What it was handed in place of the project's settings, if it may not read those.
    pub harmless_parts: Option<HarmlessParts>,
    /// What it was told about the sandbox.
    pub sandbox: Option<Value>,
    /// Whether a new process would have a sign-in or a configuration that this one lacks.
    pub is_outdated: bool,
    _folder: TempDir,
}

impl Driver {
    /// Makes sure that Claude Code runs. An outdated one is replaced if that cuts nothing short.
    pub fn ensure_claude(&mut self) -> Result<&mut ClaudeProcess, String> {
        if self.claude.as_ref().is_some_and(|claude| claude.is_outdated) && self.is_idle() {
            self.end_claude();
        }
        let claude = match self.claude.take() {
            Some(claude) => claude,
            None => self.start_claude().map_err(|error| format!("Cannot start Claude Code: {error:#}"))?,
        };
        Ok(self.claude.insert(claude))
    }

    /// Starts Claude Code before it is needed, so that the first prompt does not wait for it.
    pub fn start_early(&mut self) {
        if let Err(why) = self.ensure_claude() {
            self.log.add_note(MAIN, Level::Error, why);
        }
    }

    pub fn is_idle(&self) -> bool {
        let has_work = |claude: &ClaudeProcess| {
            claude.is_busy || !claude.commands.is_empty() || claude.plugin.open_orders().next().is_some()
        };
        self.log.session().at_work().len() == 0 && !self.claude.as_ref().is_some_and(has_work)
    }

    fn start_claude(&mut self) -> anyhow::Result<ClaudeProcess> {
        let folder = tempfile::Builder::new().prefix("brood-").tempdir().context("cannot make a temporary folder")?;
        std::fs::set_permissions(folder.path(), std::os::unix::fs::PermissionsExt::from_mode(0o700))?;
        let scope = self.scope(OWNER);
        scope.remove_if_killed(folder.path());
        let plugin = BroodPlugin::install(folder.path()).context("cannot write brood's plugin")?;
        if self.predecessor.is_some() || self.has_broken_settings {
            self.reload_now();
        }
        anyhow::ensure!(
            !self.has_broken_settings,
            "a settings file cannot be read, and its restrictions would be lost; `brood doctor` names the fault"
        );
        let harmless_parts = HarmlessParts::of(&self.loaded);
        let resumes = self.transcript_folder().is_some();
        if !resumes && self.has_replies() {
            let text = "Claude Code no longer has this conversation's transcript, so the model starts without it.";
            self.log.add_note(MAIN, Level::Warning, text);
            self.conversation_cleared();
        }
        let resume_point = self.resume_point();
        let sandbox = sandbox::overrides(&self.loaded, self.sandbox_choice);
        self.record_sandbox();
        let command_line = CommandLine {
            session: self.log.session(),
            options: &self.services.options,
            loaded: &self.loaded,
            harmless_parts: harmless_parts.as_ref(),
            sandbox: sandbox.as_ref(),
            grants: self.approvals.grants(),
            conversation: self.conversation_id(),
            resumes,
            resume_point: resume_point.as_deref(),
            folder: folder.path(),
            plugin: &plugin.root(),
        };
        let spec = command_line.spec(&self.services.installation)?;
        Ok(ClaudeProcess {
            connection: ClaudeConnection::start(scope, spec, self.predecessor.take(), RequestPurpose::Handshake),
            plugin,
            has_plugin: true,
            is_busy: false,
            commands: HashMap::new(),
            accounts: Accounts::starting_from(self.log.session()),
            harmless_parts,
            sandbox,
            is_outdated: false,
            _folder: folder,
        })
    }

    /// Claude Code applies the settings' variables itself, so it is given only brood's own.
    fn scope(&self, owner: &str) -> ProcessScope {
        self.services.processes.scope(owner, Arc::new(self.loaded.process_environment().vars.clone()))
    }

    pub fn handshake_answered(&mut self, response: Value) {
        let handshake: Handshake = serde_json::from_value(response).unwrap_or_default();
        if let Err(why) = installation::check_version(&handshake.claude_code_version) {
            return self.fail(why);
        }
        if !handshake.hooks_applied {
            return self.fail("Claude Code did not accept brood's hooks, so its agents could not be guarded.".into());
        }
        let (payer, has_plugin) =
            (handshake.account.payer(), handshake.commands.iter().any(|command| command.name == plugin::COMMAND));
        let Some(claude) = &mut self.claude else { return };
        claude.connection.set_ready();
        claude.has_plugin = has_plugin;
        claude.is_outdated |= payer == Payer::Nobody;
        let orders: Vec<_> = claude.plugin.open_order_ids();
        if payer == Payer::Nobody && !self.log.session().main().is_at_work() {
            self.log.add_note(MAIN, Level::Warning, SIGN_IN);
        }
        if self.log.session().payer.as_ref() != Some(&payer) {
            self.log.record_event(MAIN, Event::PayerSet(payer));
        }
        if !has_plugin {
            let text = "Claude Code did not load brood's plugin, as happens under `disableAllHooks`. /subtask, running \
                        or resuming an agent, and a subagent's text as it is written are missing. The rest works.";
            self.log.add_note(MAIN, Level::Warning, text);
            for id in orders {
                self.order_failed(id, WITHOUT_PLUGIN);
            }
        }
        self.log.set_capabilities(capabilities(has_plugin));
        self.commands_listed(handshake.commands);
        self.measure_window();
    }

    /// `how` ends a sentence about Claude Code.
    pub fn claude_gone(&mut self, how: &str) {
        let has_started = self.connection().is_some_and(|connection| connection.is_ready());
        if !has_started && how.contains("unknown option") {
            return self.fail(installation::too_old(""));
        }
        // Otherwise every later start would fail in the same way.
        if !has_started && how.contains("No message found") && self.log.session().pending_rewind.is_some() {
            self.log.record_event(MAIN, Event::RewindPending(None));
            let why = "Claude Code could not go back to that prompt, so the model still remembers what followed it. \
                       /clear starts afresh.";
            return self.fail(why.into());
        }
        if !has_started {
            return self.fail(format!("Claude Code {how}. `brood doctor` checks the installation."));
        }
        // An interrupted run keeps its half-written reply and is resumed with the rest. `-p` needs the cause instead.
        if self.services.options.attended && self.log.session().main().is_at_work() {
            self.interrupt_subagents();
            self.end_run(MAIN, Status::Interrupted, Some(Reason::ProcessEnded));
        }
        self.fail(format!("Claude Code {how}. The conversation is saved, and your next prompt starts it again."));
    }

    /// Ends the process, and with it every agent at work.
    fn fail(&mut self, why: String) {
        self.note_unread_prompts();
        self.give_back_prompts();
        if let Some(claude) = &self.claude {
            let orders: Vec<_> = claude.plugin.open_orders().map(|order| order.text().to_owned()).collect();
            self.give_back(&orders);
        }
        self.interrupt_subagents();
        if self.log.session().main().is_at_work() {
            self.end_run(MAIN, Status::Failed, Some(Reason::Error(why)));
        } else {
            self.log.add_note(MAIN, Level::Error, why);
        }
        self.end_claude();
    }

    fn interrupt_subagents(&mut self) {
        let subagents = self.log.session().at_work().rev().filter(|agent| agent.parent.is_some());
        for index in subagents.map(|agent| agent.index).collect::<Vec<_>>() {
            self.end_run(index, Status::Interrupted, Some(Reason::ProcessEnded));
        }
    }

    pub fn end_claude(&mut self) {
        self.confirm_bills();
        let is_idle = self.is_idle();
        self.close_connection(is_idle);
    }

    fn close_connection(&mut self, is_idle: bool) {
        let Some(claude) = self.claude.take() else { return };
        self.gates.clear();
        for (id, owner) in &claude.commands {
            self.log.record_event(*owner, Event::CommandEnded { id: id.to_string() });
        }
        self.turn.forget_process();
        let processes = self.services.processes.clone();
        self.predecessor = Some(tokio::spawn(async move {
            let _ = claude.connection.close(is_idle).await;
            // A shell leads a session of its own, so only its tag shows that it belonged to a killed Claude Code.
            processes.stop(&[OWNER.into()]).await;
            drop(claude._folder);
        }));
    }

    pub async fn close(mut self) -> Option<SessionSummary> {
        let is_idle = self.is_idle();
        self.await_confirmed_bills().await;
        self.note_unread_prompts();
        self.interrupt_subagents();
        if self.log.session().main().is_at_work() {
            self.end_run(MAIN, Status::Interrupted, Some(Reason::ProcessEnded));
        }
        self.close_connection(is_idle);
        self.log.record_event(MAIN, Event::Closed);
        if let Some(ending) = self.predecessor.take() {
            let _ = ending.await;
        }
        self.log.finish().await
    }
}

pub fn capabilities(has_plugin: bool) -> Capabilities {
    let capabilities = Capabilities::own()
        .without([Capability::ResumeStopped], STOP_IS_FINAL)
        .without([Capability::CommandOutput], "Claude Code does not pass on a running command's output");
    if has_plugin { capabilities } else { capabilities.without([Capability::Fork, Capability::Resume], WITHOUT_PLUGIN) }
}
