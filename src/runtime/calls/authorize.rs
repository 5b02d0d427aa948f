//! Whether a call may run: the agent's own limits, its hooks, and the rules.

use std::{path::PathBuf, sync::Arc};

use serde_json::Value;

use super::CallEvent;
use crate::{
    common::worktree,
    permissions::{AskCause, Asker, Decision, Reach},
    runtime::{
        hooks::{HookEvent, HookOutcome, HookPermission, HookSet},
        supervisor::{Supervisor, jobs::JobEvent},
    },
    session::{Approval, Mode, Preview, Tool, ToolUse},
    tools,
};

pub enum Verdict {
    /// A shell command with a reach was allowed only as one that runs in the sandbox.
    Run(Option<Reach>),
    Ask(Approval, Option<Reach>),
    Deny(String),
    /// The call names a tool that this agent was never offered.
    Invalid(String),
}

/// An [`Asker`] that a job can own.
pub struct OwnedCaller {
    mode: Mode,
    cwd: PathBuf,
    read_only: bool,
    worktree: Option<(PathBuf, PathBuf)>,
    free_folders: Vec<PathBuf>,
    write_only_in: Option<PathBuf>,
    narrowed: Vec<String>,
    extra_allow: Vec<String>,
}

impl OwnedCaller {
    pub fn asker(&self) -> Asker<'_> {
        Asker {
            mode: self.mode,
            cwd: &self.cwd,
            read_only: self.read_only,
            worktree: self.worktree.as_ref().map(|(worktree, checkout)| (worktree.as_path(), checkout.as_path())),
            free_folders: &self.free_folders,
            write_only_in: self.write_only_in.as_deref(),
            narrowed: &self.narrowed,
            extra_allow: &self.extra_allow,
        }
    }
}

impl Supervisor {
    pub fn caller(&self, index: usize, tool: &str) -> OwnedCaller {
        let worker = &self.workers[index];
        let (definition, memory) = (worker.definition.as_deref(), worker.run.memory_folder.as_ref());
        let mut narrowed = definition.map(|agent| agent.scoped_rules()).unwrap_or_default();
        // A tool that the agent has only because of its `memory` field works only in the memory folder.
        let is_offered = definition.is_none_or(|agent| agent.offers(tool));
        let for_memory_alone = if is_offered { None } else { memory };
        narrowed.extend(for_memory_alone.map(|folder| format!("Read(/{}/**)", folder.display())));
        let lineage = || self.log.session().lineage(self.log.agent(index));
        let worktree = lineage().find_map(|agent| agent.worktree.as_ref().filter(|worktree| !worktree.removed));
        let temporary = self.sandbox.working().map(|sandbox| sandbox.temporary_folder().to_owned());
        OwnedCaller {
            mode: self.mode(index),
            cwd: worker.cwd.clone(),
            read_only: definition.is_some_and(|agent| agent.read_only),
            worktree: worktree.map(|kept| (PathBuf::from(&kept.path), worktree::checkout(kept).into())),
            free_folders: memory.cloned().into_iter().chain([self.spill_dir()]).chain(temporary).collect(),
            write_only_in: for_memory_alone.cloned(),
            narrowed,
            extra_allow: worker.run.skills.iter().flat_map(|skill| skill.allowed_tools.clone()).collect(),
        }
    }

    pub fn authorize(&mut self, index: usize, call: ToolUse) {
        let folder = self.workers[index].cwd.clone();
        if let Some(verdict) = self.tool_refusal(index, &call.name) {
            let event = CallEvent::Authorized { verdict, input: call.input, folder, hook: HookOutcome::default() };
            return self.call_progressed(index, &call.id, event);
        }
        let authorizing = Authorizing {
            hooks: self.hooks(index),
            caller: self.caller(index, &call.name).into(),
            context: self.tool_context(index, false),
            attended: self.config.is_attended(),
        };
        self.start_job(index, async move {
            let ToolUse { id, name, mut input, .. } = call;
            let mut hook = HookOutcome::default();
            let verdict = authorizing.judge(&id, &name, &mut input, &mut hook).await;
            JobEvent::of_call(id, CallEvent::Authorized { verdict, input, folder, hook })
        });
    }

    /// Refuses a tool that the agent was not offered or no longer has, whatever the rules allow.
    fn tool_refusal(&self, index: usize, tool: &str) -> Option<Verdict> {
        let (worker, tools) = (&self.workers[index], &self.log.agent(index).profile.tools);
        if !tools.iter().any(|name| name == tool) {
            return Some(Verdict::Invalid(format!(
                "There is no tool named {tool} here. You have: {}.",
                tools.join(", ")
            )));
        }
        let is_withdrawn = worker.run.skills.iter().any(|skill| skill.denies(tool));
        if is_withdrawn || !self.may_have(index, tool) {
            return Some(Verdict::Deny(format!("{tool} is no longer available to you.")));
        }
        None
    }
}

struct Authorizing {
    hooks: HookSet,
    caller: Arc<OwnedCaller>,
    context: tools::Context,
    attended: bool,
}

impl Authorizing {
    /// Hooks may rewrite `input`. What else they have to say is left in `said`.
    async fn judge(&self, id: &str, tool: &str, input: &mut Value, said: &mut HookOutcome) -> Verdict {
        *said = self.hooks.run(HookEvent::PreToolUse { tool, input, id }).await;
        if let Some(updated) = said.updated_input.take() {
            *input = updated;
        }
        if let Some(why) = said.block.take().or(said.halt.clone()) {
            return Verdict::Deny(format!("A hook blocked this call: {why}"));
        }
        let (decision, mut reach) = self.decide(tool, input).await;
        let (mut why, mut always) = match (decision, said.permission.take()) {
            (Decision::Deny(why), _) => return Verdict::Deny(why),
            (_, Some(HookPermission::Deny(why))) => return Verdict::Deny(format!("A hook denied this call: {why}")),
            // The user must still learn that the command would get more than the sandbox gives.
            (Decision::Ask { why, .. }, Some(HookPermission::Ask)) if self.context.policy.has_sandbox() => {
                (format!("A hook asks first. {why}"), Vec::new())
            }
            (_, Some(HookPermission::Ask)) => ("A hook asks first.".to_owned(), Vec::new()),
            (Decision::Allow, _) | (Decision::Ask { cause: AskCause::NoRule, .. }, Some(HookPermission::Allow)) => {
                return Verdict::Run(reach);
            }
            (Decision::Ask { why, always, .. }, _) => (why, always),
        };
        let request = self.hooks.run(HookEvent::PermissionRequest { tool, input }).await;
        said.user_messages.extend(request.user_messages);
        said.halt = request.halt;
        match request.permission {
            Some(HookPermission::Deny(why)) => return Verdict::Deny(format!("A hook denied this call: {why}")),
            Some(HookPermission::Allow) => {
                if let Some(updated) = request.updated_input {
                    *input = updated;
                }
                let decision;
                (decision, reach) = self.decide(tool, input).await;
                match decision {
                    Decision::Deny(why) => return Verdict::Deny(why),
                    Decision::Allow | Decision::Ask { cause: AskCause::NoRule, .. } => return Verdict::Run(reach),
                    // Only the user can lift an ask rule, plan mode, a protected path or the sandbox.
                    Decision::Ask { why: reason, always: rules, .. } => (why, always) = (reason, rules),
                }
            }
            Some(HookPermission::Ask) | None => {}
        }
        if !self.attended || self.caller.mode == Mode::DontAsk {
            return Verdict::Deny(format!(
                "{why} It needs permission, and nobody is there to give it, so it did not run."
            ));
        }
        let preview = self.preview(tool, input).await;
        let description = Approval::description_in(tool, input);
        Verdict::Ask(Approval { tool: tool.into(), description, preview, why, always }, reach)
    }

    /// A shell command is decided on another thread, because its globs and searches are checked by walking folders.
    /// A stop drops this future and does not wait for that thread.
    async fn decide(&self, tool: &str, input: &Value) -> (Decision, Option<Reach>) {
        if Tool::named(tool) != Some(Tool::Bash) {
            return (self.context.policy.decide(&self.caller.asker(), tool, input), None);
        }
        let policy = self.context.policy.clone();
        let caller = self.caller.clone();
        let input = input.clone();
        let decided = tokio::task::spawn_blocking(move || policy.decide_shell(&caller.asker(), &input));
        decided
            .await
            .unwrap_or_else(|error| (Decision::Deny(format!("The command could not be checked: {error}.")), None))
    }

    /// Builds the preview on another thread, because it may read and compare large files.
    async fn preview(&self, tool: &str, input: &Value) -> Preview {
        let context = self.context.clone();
        let tool = tool.to_owned();
        let owned_input = input.clone();
        let preview = tokio::task::spawn_blocking(move || tools::preview(&context, &tool, &owned_input));
        preview.await.unwrap_or_else(|_| Preview::Text(input.to_string()))
    }
}
