//! Whether a call may run: the agent's own limits, its hooks, and the rules.

use std::path::PathBuf;

use serde_json::Value;

use super::CallEvent;
use crate::{
    permissions::{Asker, Decision},
    runtime::{
        hooks::{HookEvent, HookOutcome, HookPermission, HookSet},
        supervisor::{Supervisor, jobs::JobEvent},
        worktree,
    },
    session::{Approval, Mode, ToolUse},
    tools,
};

pub enum Verdict {
    Run,
    Ask(Approval),
    Deny(String),
    /// It is no call that this agent could make.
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
        // A tool that only `memory` gave it works only in the memory folder.
        let for_memory_alone = memory.filter(|_| definition.is_some_and(|agent| !agent.offers(tool)));
        narrowed.extend(for_memory_alone.map(|folder| format!("Read(/{}/**)", folder.display())));
        let lineage = || self.log.session().lineage(self.log.agent(index));
        let worktree = lineage().find_map(|agent| agent.worktree.as_ref().filter(|worktree| !worktree.removed));
        OwnedCaller {
            mode: self.mode(index),
            cwd: worker.cwd.clone(),
            read_only: definition.is_some_and(|agent| agent.read_only),
            worktree: worktree.map(|kept| (PathBuf::from(&kept.path), worktree::checkout(kept).into())),
            free_folders: memory.cloned().into_iter().chain([self.spill_dir()]).collect(),
            write_only_in: for_memory_alone.cloned(),
            narrowed,
            extra_allow: worker.run.skills.iter().flat_map(|skill| skill.allowed_tools.clone()).collect(),
        }
    }

    pub fn authorize(&mut self, index: usize, call: ToolUse) {
        let folder = self.workers[index].cwd.clone();
        if let Err(verdict) = self.check_tool(index, &call.name) {
            let event = CallEvent::Authorized { verdict, input: call.input, folder, hook: HookOutcome::default() };
            return self.call_progressed(index, &call.id, event);
        }
        let authorizing = Authorizing {
            hooks: self.hooks(index),
            caller: self.caller(index, &call.name),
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

    /// A tool that was not offered is a wall, whatever the rules allow.
    fn check_tool(&self, index: usize, tool: &str) -> Result<(), Verdict> {
        let (worker, tools) = (&self.workers[index], &self.log.agent(index).profile.tools);
        if !tools.iter().any(|name| name == tool) {
            return Err(Verdict::Invalid(format!(
                "There is no tool named {tool} here. You have: {}.",
                tools.join(", ")
            )));
        }
        let is_withdrawn = worker.run.skills.iter().any(|skill| skill.denies(tool));
        if is_withdrawn || !self.may_have(index, tool) {
            return Err(Verdict::Deny(format!("{tool} is no longer available to you.")));
        }
        Ok(())
    }
}

struct Authorizing {
    hooks: HookSet,
    caller: OwnedCaller,
    context: tools::Context,
    attended: bool,
}

impl Authorizing {
    /// Hooks may rewrite `input`. What else they have to say is left in `said`.
    async fn judge(&self, id: &str, tool: &str, input: &mut Value, said: &mut HookOutcome) -> Verdict {
        let decide = |input: &Value| self.context.policy.decide(&self.caller.asker(), tool, input);
        *said = self.hooks.run(HookEvent::PreToolUse { tool, input, id }).await;
        if let Some(updated) = said.updated_input.take() {
            *input = updated;
        }
        if let Some(why) = said.block.take().or(said.halt.clone()) {
            return Verdict::Deny(format!("A hook blocked this call: {why}"));
        }
        let (why, always) = match (decide(input), said.permission.take()) {
            (Decision::Deny(why), _) => return Verdict::Deny(why),
            (_, Some(HookPermission::Deny(why))) => return Verdict::Deny(format!("A hook denied this call: {why}")),
            (_, Some(HookPermission::Ask)) => ("A hook asks first.".to_owned(), Vec::new()),
            (Decision::Allow, _) | (Decision::Ask { by_rule: false, .. }, Some(HookPermission::Allow)) => {
                return Verdict::Run;
            }
            (Decision::Ask { why, always, .. }, _) => (why, always),
        };
        let request = self.hooks.run(HookEvent::PermissionRequest { tool, input }).await;
        said.user_messages.extend(request.user_messages);
        said.halt = request.halt;
        match request.permission {
            Some(HookPermission::Deny(why)) => Verdict::Deny(format!("A hook denied this call: {why}")),
            Some(HookPermission::Allow) => {
                if let Some(updated) = request.updated_input {
                    *input = updated;
                }
                if let Decision::Deny(why) = decide(input) { Verdict::Deny(why) } else { Verdict::Run }
            }
            _ if self.attended && self.caller.mode != Mode::DontAsk => {
                let preview = tools::preview(&self.context, tool, input);
                Verdict::Ask(Approval { tool: tool.into(), preview, why, always })
            }
            _ => {
                Verdict::Deny(format!("{why} It needs permission, and nobody is there to give it, so it did not run."))
            }
        }
    }
}
