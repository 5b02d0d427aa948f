//! TaskCreate, TaskGet, TaskList and TaskUpdate, with the hooks that can refuse a creation or a completion.

use serde_json::Value;

use super::task_update::{self, TaskUpdate};
use crate::{
    runtime::{
        MAIN,
        calls::{CallEvent, agent_tools::Done},
        hooks::{HookEvent, HookOutcome},
        supervisor::{Supervisor, jobs::JobEvent},
    },
    session::{Event, Origin, Task, TaskList, TodoStatus, ToolUse, format},
    tools::Input,
};

const MOST_TASKS: usize = 1_000;

/// A change to the list that waits for its hook.
pub enum TaskChange {
    Create(Task),
    /// The call's input, which is judged again after the hook, since the list may have changed meanwhile.
    Complete(Value),
}

impl Supervisor {
    pub fn list_tasks(&self) -> Done {
        let list = &self.log.session().tasks;
        let lines: Vec<_> = list.all().iter().map(|task| summary(task, list)).collect();
        Ok(Some(if lines.is_empty() { "There are no tasks.".into() } else { lines.join("\n") }))
    }

    pub fn get_task(&self, input: Input) -> Done {
        let list = &self.log.session().tasks;
        let task = task_update::find(list, &input.0["taskId"])?;
        let mut text = format!("{}\n{}", summary(task, list), task.description);
        let waiting = list.open().filter(|other| other.blocked_by.contains(&task.id));
        let waiting: Vec<_> = waiting.map(|other| other.id.as_str()).collect();
        if !waiting.is_empty() {
            text += &format!("\nBlocks: #{}", waiting.join(", #"));
        }
        if !task.metadata.is_empty() {
            text += &format!("\nMetadata: {}", Value::Object(task.metadata.clone()));
        }
        Ok(Some(text))
    }

    pub fn create_task(&mut self, index: usize, call: &ToolUse) -> Done {
        self.check_author(index)?;
        let list = &self.log.session().tasks;
        if list.all().len() >= MOST_TASKS {
            return Err(format!("The list holds {MOST_TASKS} tasks, which is the limit. Delete completed ones."));
        }
        let mut task = Task::default();
        task_update::write_text(&mut task, Input(&call.input))?;
        self.team.highest_id = self.team.highest_id.max(list.highest_id()).saturating_add(1);
        task.id = self.team.highest_id.to_string();
        self.ask_task_hook(index, &call.id, task.clone(), TaskChange::Create(task));
        Ok(None)
    }

    pub fn update_task(&mut self, index: usize, call: &ToolUse) -> Done {
        match self.plan_update(index, Input(&call.input))? {
            TaskUpdate::Set(task, _)
                if !task.is_open() && self.log.session().tasks.get(&task.id).is_some_and(Task::is_open) =>
            {
                self.ask_task_hook(index, &call.id, task, TaskChange::Complete(call.input.clone()));
                Ok(None)
            }
            update => self.apply_update(index, update),
        }
    }

    /// Makes the change that waited for its hook, unless the hook refused it, and answers the call.
    pub fn task_hook_ran(&mut self, index: usize, call: &str, change: TaskChange, mut hook: HookOutcome) {
        let refusal = hook.block.take().or(hook.halt.clone());
        self.apply_hook_outcome(index, hook);
        let done = match (change, refusal) {
            (TaskChange::Create(_), Some(why)) => Err(format!("A hook refused the task: {why}")),
            (TaskChange::Complete(_), Some(why)) => Err(format!("A hook keeps the task open: {why}")),
            (TaskChange::Create(task), None) => {
                let text = format!("Task #{} is created.", task.id);
                self.set_task(index, task);
                Ok(Some(text))
            }
            (TaskChange::Complete(input), None) => {
                self.plan_update(index, Input(&input)).and_then(|update| self.apply_update(index, update))
            }
        };
        self.finish_agent_tool(index, call, Origin::Tool, done);
    }

    /// Puts the list back as it was at an earlier prompt. Nobody is offered anything because of it.
    pub fn restore_tasks(&mut self, earlier: &TaskList) {
        let list = &self.log.session().tasks;
        let later = list.all().iter().filter(|task| earlier.get(&task.id).is_none());
        let mut events: Vec<_> = later.map(|task| Event::TaskDeleted { id: task.id.clone() }).collect();
        events
            .extend(earlier.all().iter().filter(|task| list.get(&task.id) != Some(task)).cloned().map(Event::TaskSet));
        self.team.unoffered.clear();
        for event in events {
            self.record_event(MAIN, event);
        }
    }

    fn ask_task_hook(&mut self, index: usize, call: &str, task: Task, change: TaskChange) {
        let hooks = self.hooks(index);
        let call = call.to_owned();
        let name = self.log.agent(index).address().to_owned();
        self.start_job(index, async move {
            let event = match change {
                TaskChange::Create(_) => HookEvent::TaskCreated { task: &task, teammate: &name },
                TaskChange::Complete(_) => HookEvent::TaskCompleted { task: &task, teammate: &name },
            };
            let hook = hooks.run(event).await;
            JobEvent::of_call(call, CallEvent::TaskHookRan { change, hook })
        });
    }

    fn plan_update(&self, index: usize, input: Input) -> Result<TaskUpdate, String> {
        let agent = self.log.agent(index);
        let update = task_update::plan(self.log.session(), agent, input)?;
        if let TaskUpdate::Set(task, _) = &update
            && let Some(before) = self.log.session().tasks.get(&task.id)
        {
            let assigns = task.owner != before.owner && task.owner.is_some() && !task.is_owned_by(agent.address());
            let words = |task: &Task| (task.subject.clone(), task.description.clone(), task.metadata.clone());
            if assigns || words(task) != words(before) {
                self.check_author(index)?;
            }
        }
        Ok(update)
    }

    /// Any teammate may take a task, so an agent with limits of its own could get round them by writing one.
    fn check_author(&self, index: usize) -> Result<(), String> {
        if index == MAIN {
            return Ok(());
        }
        match self.excess_over(MAIN, index) {
            Some(excess) => Err(format!(
                "You may claim and complete tasks, but not write or assign them: the lead is freer than you ({excess}), \
                 and a teammate could be too. Ask team-lead."
            )),
            None => Ok(()),
        }
    }

    fn apply_update(&mut self, index: usize, update: TaskUpdate) -> Done {
        let (task, blocked) = match update {
            TaskUpdate::Set(task, blocked) => (task, blocked),
            TaskUpdate::Delete(id) => {
                self.delete_task(index, &id);
                return Ok(Some(format!("Task #{id} is deleted.")));
            }
        };
        let is_reassigned = self.log.session().tasks.get(&task.id).is_some_and(|before| before.owner != task.owner);
        for changed in blocked.into_iter().chain([task.clone()]) {
            self.set_task(index, changed);
        }
        let mut text = summary(&task, &self.log.session().tasks);
        if is_reassigned && let Err(why) = self.tell_new_owner(index, &task) {
            text += &format!("\nIts owner was not told: {why}");
        }
        Ok(Some(text))
    }

    /// Sends an assignment to the task's owner. The owner of a blocked task hears of it once it is ready.
    fn tell_new_owner(&mut self, index: usize, task: &Task) -> Result<(), String> {
        let session = self.log.session();
        let Some(name) = &task.owner else { return Ok(()) };
        let owner = session.addressed(name).ok_or("no teammate has that name yet.")?.index;
        if owner == index || !task.is_open() || !session.tasks.blockers(task).is_empty() {
            return Ok(());
        }
        self.cancel_offer(&task.id);
        let text = format!("Task #{} is yours: {}\n{}", task.id, task.subject, task.description);
        self.post_message(index, owner, text.trim_end()).map(drop)
    }
}

/// A task on one line, such as `#2 [pending] Test it (bob) [blocked by #1]`.
fn summary(task: &Task, list: &TaskList) -> String {
    let status = match task.status {
        TodoStatus::Pending => "pending",
        TodoStatus::InProgress => "in_progress",
        TodoStatus::Completed => "completed",
    };
    let mut line = format!("#{} [{status}] {}", task.id, format::excerpt(&task.subject, 200));
    line.extend(task.owner.iter().map(|owner| format!(" ({owner})")));
    let blockers = list.blockers(task);
    if !blockers.is_empty() {
        line += &format!(" [blocked by #{}]", blockers.join(", #"));
    }
    line
}
