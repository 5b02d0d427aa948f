//! Decides what an agent needs before its next request, and takes in what the job brings back.

use futures::FutureExt;

use super::worker::Phase;
use crate::{
    common::inline_servers,
    runtime::{
        MAIN,
        context::{
            prepare::{MemorySource, Preparation, Prepared},
            report::notice,
        },
        hooks::{HookEvent, HookOutcome},
        supervisor::{
            Supervisor,
            jobs::{JobEvent, SupervisorMessage},
        },
    },
    session::{Event, Level, Reason, Status},
    tools::mcp::Servers,
};

impl Supervisor {
    /// Starts the SessionStart hook, unless this process has already done so.
    pub fn start_session_once(&mut self) {
        if !self.session_start.has_started() {
            self.run_session_start_hook(if self.workers[MAIN].conversation.is_some() { "resume" } else { "startup" });
        }
    }

    /// `source` is what the hook's matcher sees: `startup`, `resume`, `clear` or `compact`.
    pub fn run_session_start_hook(&mut self, source: &'static str) {
        // The job that waits for this hook is what names it.
        let hooks = self.hooks(MAIN).unnamed();
        let mailbox = self.mailbox.clone();
        let model = self.log.session().main().profile.model.clone();
        let folder = self.config.environment().data_dir.clone();
        self.session_start.start(async move {
            let (mut outcome, exported) =
                hooks.at_start(HookEvent::SessionStart { source, model: &model }, &folder).await;
            let exported = exported.unwrap_or_else(|error| {
                outcome.user_messages.push(format!("The variables in CLAUDE_ENV_FILE are not set: {error}"));
                Default::default()
            });
            for text in outcome.user_messages {
                let _ = mailbox.send(SupervisorMessage::Note(Level::Warning, text));
            }
            (outcome.context, exported)
        });
    }

    /// Runs the SessionEnd hook, and closes the session's MCP servers.
    pub async fn run_session_end_hook(&mut self) {
        let reason = if self.config.is_attended() { "prompt_input_exit" } else { "other" };
        self.hooks(MAIN).run(HookEvent::SessionEnd { reason }).await;
        if let Some(servers) = self.session_services.servers.take() {
            servers.close().await;
        }
    }

    /// Starts the job that prepares a run's first request, or that expands prompts which the user has typed.
    pub fn prepare(&mut self, index: usize) {
        let worker = &self.workers[index];
        let is_main = index == MAIN;
        let is_first = !worker.run.prepared;
        let is_new = worker.conversation.is_none();
        let starts_subagent = is_first && !is_main;
        let own_file = self.own_definition(index).cloned();

        let omits_workspace = !is_main && own_file.as_ref().is_some_and(|agent| agent.omit_git_status);
        let cwd = self.home_folder(index);
        let mut job = Preparation {
            cwd: cwd.clone(),
            config: self.config.loaded().clone(),
            session_scope: self.session_scope(),
            namer: self.step_namer(index),
            worktree: if starts_subagent { Some(self.enter_worktree(index).boxed()) } else { None },
            wants_workspace: (is_new || is_main && !worker.prompts.is_empty()) && !omits_workspace,
            workspace: None,
            session_start: None,
            memory: if is_first { self.memory_source(index) } else { None },
            preloaded_skills: Vec::new(),
            skill_expander: self.expander(index),
            start_hooks: if starts_subagent { Some(self.hooks(index)) } else { None },
            prompts: worker.prompts.clone(),
            prompt_expander: self.prompt_expander(index),
            servers: Vec::new(),
            servers_can_join_later: is_main && self.config.is_attended(),
        };

        // An isolated agent's folder may be the worktree that is still to be made, so its job reads the folder.
        if job.wants_workspace && !(starts_subagent && worker.isolated) {
            job.workspace =
                Some(self.openings.workspace(job.config.clone(), self.session_scope(), cwd.clone(), is_new));
        }
        self.start_session_once();
        if is_main {
            job.session_start = self.session_start.context().map(|context| context.boxed());
        }
        if let Some(file) = own_file {
            if is_new {
                let listed = file.skills.iter().filter_map(|name| self.config.files().skill(name));
                job.preloaded_skills = listed.filter(|skill| skill.model_invocable).cloned().collect();
            }
            let configs: Vec<_> = inline_servers(&file.mcp_servers).collect();
            if starts_subagent && !configs.is_empty() {
                let servers =
                    Servers::start(configs, self.scope(&self.owner(index, false)), cwd, self.server_listener());
                job.servers.push(servers.clone());
                self.workers[index].run.servers = Some(servers);
            }
        }
        // A run with no screen has one prompt, and so no later chance to take in a server.
        if is_new && self.openings.is_first() || is_main && !self.config.is_attended() {
            job.servers.extend(self.session_services.servers.clone());
        }
        self.enter(index, Phase::Preparing);
        self.start_job(index, async move { JobEvent::Prepared(job.run().await) });
    }

    /// Where the memory comes from that the agent's conversation begins with, if it has any.
    pub fn memory_source(&self, index: usize) -> Option<MemorySource> {
        match &self.workers[index].definition {
            Some(agent) if agent.memory.is_some() => Some(MemorySource::Own(agent.clone())),
            _ if index == MAIN => Some(MemorySource::Project),
            _ => None,
        }
    }

    /// Ends a run that could not begin. What was said to the agent must not start it again, to fail the same way.
    pub fn fail_to_begin(&mut self, index: usize, status: Status, error: String) {
        self.give_back_prompts(index);
        self.workers[index].silence_mail();
        self.end(index, status, Some(Reason::Error(error)));
    }

    /// Takes the result of `prepare` into the agent's conversation, and begins that conversation if need be.
    pub fn prepared(&mut self, index: usize, prepared: Result<Box<Prepared>, String>) {
        self.enter(index, Phase::Ready);
        let mut prepared = match prepared {
            Ok(prepared) => *prepared,
            Err(error) => return self.fail_to_begin(index, Status::Failed, error),
        };
        let worker = &mut self.workers[index];
        if !std::mem::replace(&mut worker.run.prepared, true) {
            // An agent may write to its own memory folder, but only reads Claude Code's memory of the project.
            let is_own = worker.definition.as_ref().is_some_and(|agent| agent.memory.is_some());
            if is_own {
                worker.run.memory_folder = prepared.memory.as_ref().map(|memory| memory.folder.clone());
            }
        }
        if let Some((worktree, folder)) = prepared.worktree.take() {
            if worker.conversation.is_some() {
                let text =
                    format!("You now work in the git worktree {}. Leave the main checkout alone.", folder.display());
                self.queue_mail(index, notice(&text), false);
            }
            self.workers[index].cwd = folder;
            self.record_event(index, Event::WorktreeSet(worktree.claim()));
        }
        if self.workers[index].conversation.is_some() {
            // A crash may have cut off the record of the agent's tools.
            self.record_tools(index);
            if index == MAIN && !prepared.expanded_prompts.is_empty() {
                self.renew_header();
            }
            self.add_changed_context(index, &prepared);
        } else if let Err(error) = self.begin_afresh(index, &prepared) {
            return self.fail_to_begin(index, Status::Failed, error);
        }
        if index == MAIN {
            self.session_start.mark_taken();
        }
        self.apply_hook_outcome(index, HookOutcome { context: prepared.session_start, ..HookOutcome::default() });
        self.apply_hook_outcome(index, prepared.hook);
        self.accept_prompts(index, prepared.expanded_prompts);
        if index == MAIN {
            for action in std::mem::take(&mut self.deferred) {
                self.act(action);
            }
        }
    }
}
