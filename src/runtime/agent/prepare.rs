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
            initial::{Surroundings, survey},
            report::notice,
            user_prompt::Intake,
        },
        hooks::{HookEvent, HookOutcome},
        loaded_config::inline_servers,
        supervisor::{
            Supervisor,
            jobs::{News, Signal},
        },
        worktree,
    },
    session::{Block, Event, Level, Origin, Reason, Status},
    tools::mcp::Servers,
};

/// How long a conversation's first request waits for MCP servers. Its tools are frozen from then on.
const SERVER_WAIT: Duration = Duration::from_secs(5);

/// The SessionStart hook, which runs once and which the first request waits for.
pub type Greeting = Shared<BoxFuture<'static, Vec<String>>>;

#[derive(Default)]
pub struct Prepared {
    worktree: Option<(worktree::Unclaimed, PathBuf)>,
    pub surroundings: Option<Arc<Surroundings>>,
    pub memory: Option<Memory>,
    /// Preloaded skills.
    pub skills: Vec<Block>,
    greeting: Vec<String>,
    hook: HookOutcome,
    intakes: Vec<Intake>,
}

impl Supervisor {
    pub fn greet(&mut self) {
        if self.greeting.is_none() {
            self.greet_for(if self.workers[0].conversation.is_some() { "resume" } else { "startup" });
        }
    }

    pub fn greet_for(&mut self, source: &'static str) {
        let (hooks, mailbox, model) =
            (self.hooks(0), self.mailbox.clone(), self.session.main().equipment.model.clone());
        let task = tokio::spawn(async move {
            let outcome = hooks.run(HookEvent::SessionStart { source, model: &model }).await;
            for text in outcome.user_messages {
                let _ = mailbox.send(Signal::Note(Level::Warning, text));
            }
            outcome.context
        });
        self.greeting = Some(task.map(Result::unwrap_or_default).boxed().shared());
    }

    pub async fn say_goodbye(&mut self) {
        let reason = if self.options.attended { "prompt_input_exit" } else { "other" };
        self.hooks(0).run(HookEvent::SessionEnd { reason }).await;
        if let Some(servers) = self.surround.servers.take() {
            servers.close().await;
        }
    }

    pub fn prepare(&mut self, index: usize) {
        let (agent, worker) = (&self.session.agents[index], &self.workers[index]);
        let (is_first, is_new) = (!worker.run.prepared, worker.conversation.is_none());
        let starts_subagent = is_first && index != 0;
        let definition = worker.definition.clone();
        let own_definition = definition.clone().filter(|_| !agent.is_fork());
        let has_worktree =
            agent.worktree.as_ref().is_some_and(|kept| !kept.removed && PathBuf::from(&kept.path).is_dir());
        let new_worktree = (starts_subagent && worker.isolated && !has_worktree).then(|| format!("agent-{}", agent.id));
        let reads_nothing = own_definition.as_ref().is_some_and(|agent| index != 0 && agent.omit_git_status);
        let wants_surroundings = (is_new || index == 0 && !worker.prompts.is_empty()) && !reads_nothing;
        let (cwd, prompts) = (self.home_folder(index), worker.prompts.clone());

        let shared_survey = (wants_surroundings && new_worktree.is_none())
            .then(|| self.preambles.workspace(self.setup.clone(), self.session_scope(), cwd.clone(), is_new));
        self.greet();
        let greeting = self.greeting.clone().filter(|_| index == 0);
        let own_servers =
            own_definition.iter().filter(|_| starts_subagent).flat_map(|agent| inline_servers(&agent.mcp_servers));
        let own_servers: Vec<_> = own_servers.collect();
        let own_servers = (!own_servers.is_empty())
            .then(|| Servers::start(own_servers, self.scope(&self.owner(index, false)), cwd.clone(), || {}));
        let session_servers = self.surround.servers.clone().filter(|_| is_new && self.preambles.is_first());
        let awaited: Vec<_> = own_servers.iter().cloned().chain(session_servers).collect();
        let (setup, scope, hooks) = (self.setup.clone(), self.session_scope(), self.hooks(index));
        let (expander, reader) = (self.expander(index), self.reader(index));
        let run = &mut self.workers[index].run;
        run.phase = Phase::Busy;
        run.servers = own_servers.or(run.servers.take());

        self.start_job(index, async move {
            let mut prepared = Prepared::default();
            if let Some(name) = new_worktree {
                let from_head = setup.config.settings.worktree_from_head;
                let created = match worktree::create(&scope, &setup.environment.cwd, &name, from_head).await {
                    Ok(created) => created,
                    Err(error) => return News::Prepared(Err(error)),
                };
                let folder = worktree::folder(&created.worktree, &setup.environment.cwd);
                if wants_surroundings {
                    prepared.surroundings = Some(survey(setup.clone(), scope, folder.clone(), true).await);
                }
                prepared.worktree = Some((created, folder));
            }
            if let Some(survey) = shared_survey {
                prepared.surroundings = Some(survey.await);
            }
            if let Some(greeting) = greeting {
                prepared.greeting = greeting.await;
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
                prepared.intakes.push(reader.read(prompt).await);
            }
            futures::future::join_all(awaited.iter().map(|servers| servers.ready(SERVER_WAIT))).await;
            News::Prepared(Ok(Box::new(prepared)))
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
                self.post(index, notice(&text), false);
            }
            self.workers[index].cwd = folder;
            self.emit(index, Event::WorktreeSet(worktree.claim()));
        }
        if self.workers[index].conversation.is_some() {
            // A crash can have cut that record off.
            self.record_tools(index);
            self.add_news(index, &prepared);
        } else if let Err(error) = self.begin_afresh(index, &prepared) {
            return self.end(index, Status::Failed, Some(Reason::Error(error)));
        }
        if !prepared.greeting.is_empty() {
            self.greeting = Some(futures::future::ready(Vec::new()).boxed().shared());
        }
        self.heed_hook(index, HookOutcome { context: prepared.greeting, ..HookOutcome::default() });
        self.heed_hook(index, prepared.hook);
        self.take_in(index, prepared.intakes);
        if index == 0 {
            std::mem::take(&mut self.deferred).into_iter().for_each(|action| self.act(action));
        }
    }
}
