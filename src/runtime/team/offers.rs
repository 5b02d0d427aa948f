//! How a task that has become ready finds a teammate.

use crate::{
    runtime::{MAIN, agent::worker::Phase, context::report::notice, supervisor::Supervisor},
    session::{Agent, Event, Status, Task, TodoStatus, format},
};

pub(super) struct Unoffered {
    id: String,
    /// The agent that created the task. It may still add an owner or blockers, so the offer waits for its turn to end.
    author: Option<usize>,
    /// The agent that gave the task up, and so does not want it.
    released_by: Option<usize>,
}

impl Supervisor {
    /// Returns an agent's open tasks to the list, because it will not go on with them.
    pub(super) fn free_tasks_of(&mut self, index: usize) {
        let name = self.log.agent(index).address();
        let own: Vec<_> = self.log.session().tasks.open().filter(|task| task.is_owned_by(name)).cloned().collect();
        for task in own {
            self.set_task(index, Task { status: TodoStatus::Pending, owner: None, ..task });
        }
    }

    /// Records a new or changed task, and notes the tasks that are to be offered because of it.
    pub(super) fn set_task(&mut self, index: usize, task: Task) {
        let before = self.log.session().tasks.get(&task.id).cloned();
        if before.as_ref() == Some(&task) {
            return;
        }
        self.record_event(index, Event::TaskSet(task.clone()));
        match before {
            // The briefs say who takes the tasks that were there before the team was.
            None if self.log.session().teammates().len() == 0 => {}
            None => self.plan_offer(Unoffered { id: task.id, author: Some(index), released_by: None }),
            Some(before) if before.is_open() && !task.is_open() => self.plan_offers_after(&task.id),
            Some(before) if task.owner.is_none() && (before.owner.is_some() || !before.is_open()) => {
                self.plan_offer(Unoffered { id: task.id, author: None, released_by: Some(index) });
            }
            // The owner of a task that somebody else has reopened may be idle, and would never hear of it.
            Some(before)
                if !before.is_open() && task.is_open() && !task.is_owned_by(self.log.agent(index).address()) =>
            {
                self.plan_offer(Unoffered { id: task.id, author: Some(index), released_by: None });
            }
            Some(_) => {}
        }
    }

    pub(super) fn delete_task(&mut self, index: usize, id: &str) {
        if self.log.session().tasks.get(id).is_some_and(Task::is_open) {
            self.plan_offers_after(id);
        }
        self.record_event(index, Event::TaskDeleted { id: id.into() });
    }

    /// Plans to offer the tasks that waited for this one.
    fn plan_offers_after(&mut self, id: &str) {
        let waiting = self.log.session().tasks.open().filter(|task| task.blocked_by.iter().any(|other| other == id));
        for id in waiting.map(|task| task.id.clone()).collect::<Vec<_>>() {
            self.plan_offer(Unoffered { id, author: None, released_by: None });
        }
    }

    fn plan_offer(&mut self, offer: Unoffered) {
        self.team.unoffered.retain(|earlier| earlier.id != offer.id);
        self.team.unoffered.push(offer);
        self.due.insert(MAIN);
    }

    /// Drops an offer that is still to be made, because the task's new owner has been told of it.
    pub(super) fn cancel_offer(&mut self, id: &str) {
        self.team.unoffered.retain(|offer| offer.id != id);
    }

    /// Drops the offers of the tasks that these agents have created in a turn that is being cut short.
    pub fn cancel_offers_by(&mut self, agents: &[usize]) {
        let is_cut_short = |author: usize| agents.contains(&author) && self.workers[author].run.is_in_turn();
        self.team.unoffered.retain(|offer| !offer.author.is_some_and(is_cut_short));
    }

    /// Offers each task that has become ready, once: to its owner, or else to the teammate that has been idle longest.
    pub fn offer_tasks(&mut self) {
        for offer in std::mem::take(&mut self.team.unoffered) {
            let tasks = &self.log.session().tasks;
            let is_ready = |task: &&Task| task.status == TodoStatus::Pending && tasks.blockers(task).is_empty();
            let Some(task) = tasks.get(&offer.id).filter(is_ready) else { continue };
            let is_being_written = offer.author.is_some_and(|author| self.workers[author].run.is_in_turn());
            match self.taker(task, &offer) {
                Some(taker) if !is_being_written => self.offer(&task.clone(), taker),
                None if task.owner.is_some() => {}
                _ => self.team.unoffered.push(offer),
            }
        }
    }

    fn taker(&self, task: &Task, offer: &Unoffered) -> Option<usize> {
        let teammates = self.log.session().teammates();
        let taker = match &task.owner {
            Some(_) => {
                teammates.filter(|agent| task.is_owned_by(agent.address())).find(|agent| self.is_available(agent))
            }
            None => teammates
                .filter(|agent| agent.is_idle() && offer.released_by != Some(agent.index))
                .min_by_key(|agent| agent.runs.last().and_then(|run| run.ended)),
        };
        taker.map(|agent| agent.index)
    }

    /// Whether a teammate is idle or working, and not on its way to an end state.
    fn is_available(&self, agent: &Agent) -> bool {
        let ending = self.workers[agent.index].run.ending.as_ref();
        !agent.status.is_end() && ending.is_none_or(|(status, _)| *status == Status::Done)
    }

    fn offer(&mut self, task: &Task, taker: usize) {
        if matches!(self.workers[taker].run.phase(), Phase::Idle) && self.resume(taker, Some(MAIN)).is_err() {
            return;
        }
        let name = format!("Task #{} ({:?})", task.id, format::excerpt(&task.subject, 100));
        let text = match task.owner {
            Some(_) => format!("{name} is yours, and is ready to be worked on."),
            None => format!("{name} is free. Claim it if it suits your brief."),
        };
        self.workers[taker].run.is_among_peers = false;
        self.queue_mail(taker, notice(&text), true);
    }
}
