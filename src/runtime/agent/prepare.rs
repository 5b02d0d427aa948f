//! What has to be fetched or run before a request: a worktree, servers, instructions, hooks, the user's prompts.

use std::{path::PathBuf, sync::Arc, time::Duration};

use futures::{
    FutureExt,
    future::{BoxFuture, Shared},
};

use super::worker::Phase;
use crate::{
    config::{self, Memory},
    runtime::{
        context::{
            initial::{WorkspaceInfo, read_workspace},
            report::notice,
            user_prompt::ExpandedPrompt,
        },
        hooks::{HookEvent, HookOutcome},
        loaded_config::inline_servers,
        supervisor::{
            Supervisor,
            jobs::{JobEvent, SupervisorMessage},
        },
        worktree,
    },
    session::{Block, Event, Level, Origin, Reason, Status},
    tools::mcp::Servers,
};

/// How long a conversation's first request waits for MCP servers. Its tools are frozen from then on.
const SERVER_WAIT: Duration = Duration::from_secs(5);

/// The SessionStart hook, which runs once and which the first request waits for.
pub type SessionStartHook = Shared<BoxFuture<'static, Vec<String>>>;

#[derive(Default)]
pub struct Prepared {
    worktree: Option<(worktree::Unclaimed, PathBuf)>,
    pub workspace: Option<Arc<WorkspaceInfo>>,
    pub memory: Option<Memory>,
    /// Preloaded skills.
    pub skills: Vec<Block>,
    session_start: Vec<String>,
    hook: HookOutcome,
    expanded_prompts: Vec<ExpandedPrompt>,
}

impl Supervisor {
    pub fn start_session_once(&mut self) {
        if self.session_start.is_none() {
            self.run_session_start_hook(if self.workers[0].conversation.is_some() { "resume" } else { "startup" });
        }
    }

    pub fn run_session_start_hook(&mut self, source: &'static str) {
        let (hooks, mailbox, model) =
            (self.hooks(0), self.mailbox.clone(), self.session.main().equipment.model.clone());
        let task = tokio::spawn(async move {
            let outcome = hooks.run(HookEvent::SessionStart { source, model: &model }).await;
            for text in outcome.user_messages {
                let _ = mailbox.send(SupervisorMessage::Note(Level::Warning, text));
            }
            outcome.context
        });
        self.session_start = Some(task.map(Result::unwrap_or_default).boxed().shared());
    }

    pub async fn run_session_end_hook(&mut self) {
        let reason = if self.options.attended { "prompt_input_exit" } else { "other" };
        self.hooks(0).run(HookEvent::SessionEnd { reason }).await;
        if let Some(servers) = self.session_services.servers.take() {
            servers.close().await;
        }
    }

    pub fn prepare(&mut self, index: usize) {
        let (agent, worker) = (&self.session.agents[index], &self.workers[index]);
        let (is_first, is_new) = (!worker.run.prepared, worker.conversation.is_none());
        let starts_subagent = is_first && index != 0;
        let definition = worker.definition.clone();
        let own_definition = definition.clone().filter(|_| !agent.is_fork());
        let entering = if starts_subagent { Some(self.enter_worktree(index)) } else { None };
        let reads_nothing = own_definition.as_ref().is_some_and(|agent| index != 0 && agent.omit_git_status);
        let wants_workspace = (is_new || index == 0 && !worker.prompts.is_empty()) && !reads_nothing;
        let (cwd, prompts) = (self.home_folder(index), worker.prompts.clone());

        let shared_reading = (wants_workspace && (!worker.isolated || agent.worktree.is_some()))
            .then(|| self.openings.workspace(self.setup.clone(), self.session_scope(), cwd.clone(), is_new));
        self.start_session_once();
        let session_start = self.session_start.clone().filter(|_| index == 0);
        let own_servers =
            own_definition.iter().filter(|_| starts_subagent).flat_map(|agent| inline_servers(&agent.mcp_servers));
        let own_servers: Vec<_> = own_servers.collect();
        let own_servers = (!own_servers.is_empty())
            .then(|| Servers::start(own_servers, self.scope(&self.owner(index, false)), cwd.clone(), || {}));
        let session_servers = self.session_services.servers.clone().filter(|_| is_new && self.openings.is_first());
        let awaited: Vec<_> = own_servers.iter().cloned().chain(session_servers).collect();
        let (setup, scope, hooks) = (self.setup.clone(), self.session_scope(), self.hooks(index));
        let (expander, prompt_expander) = (self.expander(index), self.prompt_expander(index));
        let run = &mut self.workers[index].run;
        run.phase = Phase::Busy;
        run.servers = own_servers.or(run.servers.take());

        self.start_job(index, async move {
            let mut prepared = Prepared::default();
            let entered = match entering {
                Some(entering) => entering.await,
                None => Ok(None),
            };
            let created = match entered {
                Ok(created) => created,
                Err(error) => return JobEvent::Prepared(Err(error)),
            };
            if let Some(created) = created {
                let folder = worktree::folder(&created.worktree, &setup.environment.cwd);
                if wants_workspace {
                    prepared.workspace = Some(read_workspace(setup.clone(), scope, folder.clone(), true).await);
                }
                prepared.worktree = Some((created, folder));
            }
            if let Some(reading) = shared_reading
                && prepared.worktree.is_none()
            {
                prepared.workspace = Some(reading.await);
            }
            if let Some(session_start) = session_start {
                prepared.session_start = session_start.await;
            }
            prepared.memory = match &definition {
                _ if !is_first => None,
                Some(agent) if agent.memory.is_some() => config::agent_memory(&setup.environment, agent),
                _ if index == 0 => config::auto_memory(&setup.environment, &setup.config),
                _ => None,
            };
            let listed = own_definition.iter().filter(|_| is_new).flat_map(|agent| &agent.skills);
            for skill in listed
                .filter_map(|name| setup.config.skill(name))
                .filter(|skill| skill.model_invocable)
                .collect::<Vec<_>>()
            {
                let text = format!("Skill {}:\n{}", skill.name, expander.expand(skill, "").await);
                prepared.skills.push(Block::text(Origin::Skill { name: Some(skill.name.clone()) }, text));
            }
            if starts_subagent {
                prepared.hook = hooks.run(HookEvent::SubagentStart).await;
            }
            for prompt in prompts {
                prepared.expanded_prompts.push(prompt_expander.read(prompt).await);
            }
            futures::future::join_all(awaited.iter().map(|servers| servers.ready(SERVER_WAIT))).await;
            JobEvent::Prepared(Ok(Box::new(prepared)))
        });
    }

    pub fn prepared(&mut self, index: usize, prepared: Result<Box<Prepared>, String>) {
        self.enter(index, Phase::Ready);
        let mut prepared = match prepared {
            Ok(prepared) => *prepared,
            Err(error) => return self.end(index, Status::Failed, Some(Reason::Error(error))),
        };
        let worker = &mut self.workers[index];
        if !std::mem::replace(&mut worker.run.prepared, true) {
            // Claude Code's own memory of the project is only read.
            let is_own = worker.definition.as_ref().is_some_and(|agent| agent.memory.is_some());
            worker.run.memory_folder = prepared.memory.as_ref().filter(|_| is_own).map(|memory| memory.folder.clone());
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
            // A crash can have cut that record off.
            self.record_tools(index);
            self.add_changed_context(index, &prepared);
        } else if let Err(error) = self.begin_afresh(index, &prepared) {
            return self.end(index, Status::Failed, Some(Reason::Error(error)));
        }
        if !prepared.session_start.is_empty() {
            self.session_start = Some(futures::future::ready(Vec::new()).boxed().shared());
        }
        self.apply_hook_outcome(index, HookOutcome { context: prepared.session_start, ..HookOutcome::default() });
        self.apply_hook_outcome(index, prepared.hook);
        self.accept_prompts(index, prepared.expanded_prompts);
        if index == 0 {
            std::mem::take(&mut self.deferred).into_iter().for_each(|action| self.act(action));
        }
    }
}
