//! How a run ends: its processes first, then its one end state, then word to its parent.

use super::worker::{Mail, Phase, RunState};
use crate::{
    common::worktree,
    files,
    process::Survivor,
    protocol::Change,
    runtime::{
        MAIN,
        context::report,
        supervisor::{Supervisor, jobs::SupervisorMessage},
    },
    secrets,
    session::{
        Agent, Block, Entry, Event, Level, Origin, Reason, ResultContent, Spend, Status, ToolResult, Worktree, format,
    },
};

/// The message that the processes of some agents are gone, so that their runs can be concluded.
pub struct Cleaned {
    /// The agents, with parents before their children.
    pub agents: Vec<usize>,
    /// The teammates that the same stop found idle, which have their end state already.
    pub idle: Vec<usize>,
    pub worktrees: Vec<(usize, Worktree)>,
    pub survivors: Vec<Survivor>,
    /// How many processes were ended, if this was the user's stop and so is to be reported.
    pub stopped_processes: Option<usize>,
}

impl Supervisor {
    /// Ends a run that cannot go on. A subagent first waits for its children, so that their reports are not lost.
    pub fn end(&mut self, index: usize, status: Status, reason: Option<Reason>) {
        let is_out_of_turns = reason == Some(Reason::TurnLimit);
        let run = &mut self.workers[index].run;
        run.ending = Some((status, reason));
        run.stop_hook.due = false;
        if index != MAIN {
            return self.enter(index, Phase::Awaiting);
        }
        self.conclude(MAIN, &[]);
        // The subagents stop too, or their next report would start a new run of main with a new turn limit.
        if is_out_of_turns && !self.config.is_attended() {
            let subagents: Vec<_> = (1..self.workers.len()).collect();
            self.stop(&subagents, Reason::TurnLimit);
        }
    }

    /// Starts to end a finished agent's process groups, and to list the processes that detached from them.
    pub fn clean_up(&mut self, index: usize) {
        if index == MAIN {
            return self.conclude(MAIN, &[]);
        }
        let owner = self.owner(index, false);
        let processes = self.services.processes.clone();
        let hooks = self.hooks(index);
        let release_resources = self.release_resources(&[index]);
        self.enter(index, Phase::Ending);
        let run = &self.workers[index].run;
        // The stop hook has already run for an agent that is done. For any other end it runs now, and cannot block.
        let needs_hook = run.ending.as_ref().is_some_and(|ending| ending.0 != Status::Done);
        let said = run.last_text.clone();
        self.spawn_session_task(async move {
            if needs_hook {
                hooks.at_stop(false, &said).await;
            }
            let survivors = processes.finish(&owner).await;
            SupervisorMessage::Cleaned(Cleaned {
                agents: vec![index],
                idle: Vec::new(),
                worktrees: release_resources.await,
                survivors,
                stopped_processes: None,
            })
        });
    }

    /// Closes subagents' own servers, and removes their worktrees if they are unchanged and no child works in them.
    /// `agents` is sorted.
    pub fn release_resources(&mut self, agents: &[usize]) -> impl Future<Output = Vec<(usize, Worktree)>> + use<> {
        let mut servers = Vec::new();
        let mut worktrees = Vec::new();
        for &index in agents.iter().filter(|index| **index != MAIN) {
            let worker = &mut self.workers[index];
            worker.shells.clear();
            servers.extend(worker.run.servers.take());
            let is_deserted = self.waits.awaited_by(index).all(|child| agents.binary_search(&child).is_ok());
            let worktree = self.log.agent(index).worktree.clone().filter(|worktree| is_deserted && !worktree.removed);
            worktrees.extend(worktree.map(|worktree| (index, worktree)));
        }
        let scope = self.session_scope();
        async move {
            futures::future::join_all(servers.iter().map(|servers| servers.close())).await;
            let finish = async |(index, kept)| (index, worktree::finish(&scope, kept).await);
            futures::future::join_all(worktrees.into_iter().map(finish)).await
        }
    }

    /// At shutdown, releases the worktrees of the agents still at work, which would otherwise stay locked.
    pub async fn leave_worktrees(&mut self) {
        if self.log.session().at_work().all(|agent| agent.worktree.is_none()) {
            return;
        }
        let agents: Vec<_> = self.log.session().at_work().map(|agent| agent.index).collect();
        let owners: Vec<_> = agents.iter().flat_map(|&index| self.owners(index)).collect();
        self.services.processes.stop(&owners).await;
        for (index, worktree) in self.release_resources(&agents).await {
            self.record_event(index, Event::WorktreeSet(worktree));
        }
    }

    /// Gives each agent its end state, children first, and tells the user what their stop ended.
    pub fn conclude_all(&mut self, cleaned: Cleaned) {
        for (index, worktree) in cleaned.worktrees {
            self.record_event(index, Event::WorktreeSet(worktree));
        }
        for &index in cleaned.agents.iter().rev() {
            self.conclude(index, &cleaned.survivors);
        }
        let Some(processes) = cleaned.stopped_processes else { return };
        let subagents: Vec<_> = cleaned
            .agents
            .iter()
            .chain(&cleaned.idle)
            .filter(|index| **index != MAIN)
            .map(|&index| self.log.agent(index))
            .collect();
        let mut spend = Spend::default();
        for agent in &subagents {
            spend.add(&agent.spend);
        }
        let agents = format::count(subagents.len(), "agent");
        let ended = format::count(processes, "process");
        let cost = format::spend(&spend);
        match (subagents.len(), processes) {
            (0, 0) if cleaned.agents.is_empty() => self.log.show_toast(Level::Info, "Nothing was at work there."),
            (0, 0) => self.add_note(MAIN, Level::Info, "Interrupted."),
            (0, _) => self.add_note(MAIN, Level::Info, format!("Ended {ended}.")),
            (_, 0) => self.add_note(MAIN, Level::Info, format!("Stopped {agents}, which cost {cost}.")),
            _ => self.add_note(MAIN, Level::Info, format!("Stopped {agents}, which cost {cost}, and ended {ended}.")),
        }
    }

    /// Records the run's one end state, frees what the run held, and delivers its report.
    fn conclude(&mut self, index: usize, survivors: &[Survivor]) {
        let (status, reason) = self.workers[index].run.ending.take().unwrap_or((Status::Done, None));
        self.close_calls(index, "Stopped before this call finished. It may have had part of its effect.");
        self.give_up_slot(index);
        self.waits.ended(index);
        self.enter(index, Phase::Idle);
        let worker = &mut self.workers[index];
        worker.drop_jobs();
        let RunState { last_text: mut said, suppress_wake, is_among_peers, calls_when_lead_was_told, .. } =
            std::mem::take(&mut worker.run);
        let by_user = reason == Some(Reason::User);
        // A prompt or message that arrived while the agent was ending starts a new run, so that it gets an answer.
        let asks = |mail: &Mail| match mail.block.origin {
            Origin::Peer { .. } => mail.wakes && !by_user,
            _ => mail.wakes && status == Status::Done,
        };
        let has_more = !worker.prompts.is_empty() || worker.inbox.iter().any(asks);
        if !has_more {
            if index != MAIN {
                said += &report::unread(&worker.inbox);
            }
            self.read_mail(index);
            self.workers[index].run.needs_reply = false;
        }
        if let Some(text) = report::trouble(status, reason.as_ref()) {
            self.add_note(index, if status == Status::Failed { Level::Error } else { Level::Warning }, text);
        }
        let run = self.log.agent(index).runs.len().saturating_sub(1);
        if index != MAIN {
            self.log.append_entry(index, Entry::Report { run, text: said.as_str().into() });
        }
        self.hand_down_pause(index);
        let goes_idle = status == Status::Done && self.is_teammate(index);
        // A teammate whose last call was a message to its lead has reported already.
        let has_news = !said.trim().is_empty() && calls_when_lead_was_told != Some(self.log.agent(index).call_count);
        if goes_idle {
            self.go_idle(index, &said, has_news && is_among_peers);
        } else {
            self.leave_team(index, status);
            self.record_event(index, Event::status(status, reason));
        }
        if index == MAIN {
            return self.refresh_status_line();
        }
        if let Some(text) = report::survivors(survivors) {
            self.add_note(MAIN, Level::Warning, format!("{}: {text}", self.log.agent(index).label()));
        }
        let text = self.report_text(self.log.agent(index), &said, survivors);
        self.deliver(index, run, text, suppress_wake || by_user || goes_idle && (is_among_peers || !has_news));
        if !has_more || self.resume(index, None).is_err() {
            self.give_back_prompts(index);
            self.read_mail(index);
            self.workers[index].conversation = None;
        }
    }

    /// Passes a subagent's pause on to the children that outlive it, since its own pause ends with its run.
    fn hand_down_pause(&mut self, index: usize) {
        if index != MAIN && self.log.agent(index).pause == Some(Reason::User) {
            let is_own = |child: &usize| self.log.agent(*child).parent == Some(index);
            for child in self.waits.awaited_by(index).filter(is_own).collect::<Vec<_>>() {
                self.record_event(child, Event::Paused(Reason::User));
            }
        }
    }

    /// Returns the prompts that the agent has not read to the user's draft.
    pub fn give_back_prompts(&mut self, index: usize) {
        let prompts = std::mem::take(&mut self.workers[index].prompts);
        if !prompts.is_empty() {
            self.log.send_change(Change::Draft(prompts.join("\n\n")));
            self.send_queue(index);
        }
    }

    /// The report as the parent reads it. One that is too long is cut, and saved whole in a file that it names.
    pub fn report_text(&self, agent: &Agent, said: &str, survivors: &[Survivor]) -> String {
        let mut whole = None;
        if report::is_too_long(said)
            && let Some(folder) = self.log.spill_dir()
        {
            let path = folder.join(format!("report-{}-{}.md", agent.id, agent.runs.len()));
            whole = Some(path.clone());
            let text = secrets::concealed(said).to_string();
            self.log.write_aside(move || {
                if let Err(error) = files::replace_private(&path, text.as_bytes()) {
                    tracing::warn!("cannot save a long report: {error}");
                }
            });
        }
        report::for_parent(agent, said, survivors, whole)
    }

    /// Hands an ended agent's report to its parent: as the result of the call that waits for it, or as mail.
    pub fn deliver(&mut self, index: usize, run: usize, text: String, suppress_wake: bool) {
        let agent = self.log.agent(index);
        let Some(parent) = agent.parent else { return };
        let origin = Origin::Report { agent: agent.id.clone(), run };
        let from = agent.id.clone();
        let wakes = !suppress_wake && !matches!(agent.status, Status::Stopped | Status::Interrupted);
        let is_error = !matches!(agent.status, Status::Done | Status::Partial) && !agent.is_idle();
        let is_open = |call: &String| {
            let conversation = self.workers[parent].conversation.as_ref();
            conversation.is_some_and(|conversation| conversation.is_call_open(call))
        };
        let waiting_call = agent.spawn.call.clone().filter(|call| !agent.spawn.background && is_open(call));
        if let Some(resumer) = self.waits.reported(index, parent) {
            self.queue_mail(resumer, Block::text(Origin::Peer { from }, text.clone()), wakes);
        }
        let waiter = &mut self.workers[parent];

        // If the user's stop also ends a parent that waited for nothing else, the parent's report wakes nobody either.
        waiter.run.suppress_wake |=
            suppress_wake && !self.waits.is_waiting(parent) && matches!(waiter.run.phase(), Phase::Awaiting);
        match waiting_call {
            Some(tool_use_id) => {
                let result = ToolResult { tool_use_id, content: ResultContent::Text(text), is_error };
                self.answer_and_review(parent, origin, result);
            }
            None => self.queue_mail(parent, Block::text(origin, text), wakes),
        }
    }
}
