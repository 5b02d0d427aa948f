//! What a TaskUpdate call changes, or why it may not: a task has one owner, and its dependencies hold.

use std::collections::{BTreeMap, HashSet};

use serde_json::{Map, Value};

use super::members::check_name;
use crate::{
    runtime::calls::agent_tool_specs::TASK_STATUSES,
    session::{Agent, LEAD_NAME, Session, Task, TaskList, TodoStatus, format},
    tools::Input,
};

/// The most bytes that a task's words and metadata may take together. Every change saves the whole task.
const LARGEST_TASK: usize = 32_000;

/// The outcome of a call that the rules allow.
#[derive(Debug, PartialEq)]
#[allow(clippy::large_enum_variant, reason = "it is returned once for a call, and never stored")]
pub enum TaskUpdate {
    /// The task as it is to be, and the other tasks that it now blocks.
    Set(Task, Vec<Task>),
    Delete(String),
}

/// Works out what `actor`'s call does. A call is refused whole, so an error changes nothing.
pub fn plan(session: &Session, actor: &Agent, input: Input) -> Result<TaskUpdate, String> {
    let list = &session.tasks;
    let before = find(list, &input.0["taskId"])?;
    let status = input.choice("status", &TASK_STATUSES)?;
    let owner = new_owner(session, input)?;
    let mut task = before.clone();
    write_text(&mut task, input)?;
    if status.is_some() || owner.is_some() || task != *before {
        check_owner(actor, before)?;
    }
    task.status = match status {
        Some("deleted") => return Ok(TaskUpdate::Delete(task.id)),
        Some("in_progress") => TodoStatus::InProgress,
        Some("completed") => TodoStatus::Completed,
        Some(_) => TodoStatus::Pending,
        None => task.status,
    };
    let blocked = add_dependencies(list, &mut task, input)?;

    let starts = status == Some("in_progress");
    match owner {
        Some(owner) => task.owner = owner,
        None if starts && !before.is_owned_by(actor.address()) && before.owner.is_some() => return Err(taken(before)),
        None if status == Some("pending") && before.status == TodoStatus::InProgress => task.owner = None,
        None => {}
    }
    if starts {
        task.owner.get_or_insert_with(|| actor.address().into());
    }
    if task.owner != before.owner {
        check_handover(session, actor, before)?;
        // A task that changes hands is in progress again only once its new owner has claimed it.
        if task.status == TodoStatus::InProgress && !starts {
            task.status = TodoStatus::Pending;
        }
    }
    let blockers = list.blockers(&task);
    if task.status != before.status && task.status != TodoStatus::Pending && !blockers.is_empty() {
        return Err(format!(
            "Task #{} is blocked by #{}, which must be completed first.",
            task.id,
            blockers.join(", #")
        ));
    }
    Ok(TaskUpdate::Set(task, blocked))
}

/// The task with an id that a model wrote as `"3"`, `"#3"` or `3`.
pub fn find<'a>(list: &'a TaskList, id: &Value) -> Result<&'a Task, String> {
    let id = match id {
        Value::String(text) => text.trim().trim_start_matches('#').to_owned(),
        Value::Number(number) => number.to_string(),
        _ => return Err("Give a task's id as a string, such as \"1\".".into()),
    };
    list.get(&id).ok_or_else(|| format!("There is no task #{}. TaskList shows the tasks.", format::excerpt(&id, 40)))
}

/// Takes the subject, description, active form and metadata that a call gives. A `null` removes a key of the metadata.
pub fn write_text(task: &mut Task, input: Input) -> Result<(), String> {
    if let Some(subject) = input.optional("subject")? {
        task.subject = subject.trim().into();
    }
    if let Some(description) = input.optional("description")? {
        task.description = description.into();
    }
    if let Some(active_form) = input.optional("activeForm")? {
        task.active_form = Some(active_form.into());
    }
    match &input.0["metadata"] {
        Value::Null => {}
        Value::Object(given) => merge(&mut task.metadata, given),
        _ => return Err("`metadata` must be an object.".into()),
    }
    if task.subject.is_empty() {
        return Err("A task needs a `subject`.".into());
    }
    if serde_json::to_vec(task).is_ok_and(|bytes| bytes.len() > LARGEST_TASK) {
        return Err(format!("A task may take {LARGEST_TASK} bytes at most. Put the details in a file, and name that."));
    }
    Ok(())
}

fn merge(metadata: &mut Map<String, Value>, given: &Map<String, Value>) {
    metadata.extend(given.clone());
    metadata.retain(|_, value| !value.is_null());
}

/// The owner that a call names, if it names one. An empty name means nobody.
fn new_owner(session: &Session, input: Input) -> Result<Option<Option<String>>, String> {
    if input.0["owner"].is_null() {
        return Ok(None);
    }
    let name = input.text("owner")?.trim();
    if name.is_empty() {
        return Ok(Some(None));
    }
    match session.addressed(name) {
        Some(agent) => Ok(Some(Some(agent.address().into()))),
        // A task may be assigned before its teammate is started.
        None => check_name(name).map(|()| Some(Some(name.into()))),
    }
}

/// Only its owner and the lead may change a task that has an owner.
fn check_owner(actor: &Agent, task: &Task) -> Result<(), String> {
    let is_allowed = task.owner.is_none() || task.is_owned_by(actor.address()) || actor.address() == LEAD_NAME;
    if is_allowed { Ok(()) } else { Err(taken(task)) }
}

/// Not even the lead may take a task from an agent that is working on it, as two would then do the same work.
fn check_handover(session: &Session, actor: &Agent, task: &Task) -> Result<(), String> {
    let owner = task.owner.as_deref().and_then(|name| session.addressed(name));
    match owner {
        Some(owner) if task.status == TodoStatus::InProgress && owner.is_at_work() && owner.index != actor.index => {
            Err(format!("{} is working on task #{}. Ask it to give the task up, or stop it.", owner.address(), task.id))
        }
        _ => Ok(()),
    }
}

fn taken(task: &Task) -> String {
    format!("Task #{} belongs to {}. Take one that has no owner.", task.id, task.owner.as_deref().unwrap_or_default())
}

/// Adds `addBlockedBy` to the task, and returns the tasks that `addBlocks` changes.
fn add_dependencies(list: &TaskList, task: &mut Task, input: Input) -> Result<Vec<Task>, String> {
    for blocker in listed(list, input, "addBlockedBy")? {
        if !task.blocked_by.contains(&blocker.id) {
            task.blocked_by.push(blocker.id.clone());
        }
    }
    let mut blocked = BTreeMap::new();
    for other in listed(list, input, "addBlocks")?.into_iter().filter(|other| !other.blocked_by.contains(&task.id)) {
        let blocked_by = other.blocked_by.iter().chain([&task.id]).cloned().collect();
        blocked.insert(other.id.as_str(), Task { blocked_by, ..other.clone() });
    }
    // Every new dependency begins or ends at this task, so any new cycle passes through it.
    let mut seen = HashSet::new();
    let mut stack: Vec<_> = task.blocked_by.iter().collect();
    let mut is_cycle = blocked.contains_key(task.id.as_str());
    while let Some(id) = stack.pop() {
        is_cycle |= *id == task.id;
        if seen.insert(id) {
            stack.extend(blocked.get(id.as_str()).or(list.get(id)).iter().flat_map(|other| &other.blocked_by));
        }
    }
    if is_cycle {
        return Err(format!("That would make a cycle, in which task #{} waits for itself.", task.id));
    }
    Ok(blocked.into_values().collect())
}

fn listed<'a>(list: &'a TaskList, input: Input, key: &str) -> Result<Vec<&'a Task>, String> {
    match &input.0[key] {
        Value::Null => Ok(Vec::new()),
        Value::Array(ids) => ids.iter().map(|id| find(list, id)).collect(),
        _ => Err(format!("`{key}` must be a list of ids, such as [\"1\"].")),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::session::{AgentId, Event, Record, Spawn};

    struct TestTeam(Session);

    impl TestTeam {
        /// A lead, two teammates at work, and tasks 1 to `count`.
        fn new(count: usize) -> Self {
            let mut team = Self(Session::default());
            for name in ["ann", "bob"] {
                team.tell(name, Event::Spawned(Spawn { name: Some(name.into()), teammate: true, ..Spawn::default() }));
            }
            for id in (1..=count).map(|id| id.to_string()) {
                team.tell("main", Event::TaskSet(Task { id, subject: "Work".into(), ..Task::default() }));
            }
            team
        }

        fn tell(&mut self, agent: &str, event: Event) {
            self.0.apply(&Record { at: 1, agent: AgentId::new(agent), event });
        }

        fn update(&mut self, actor: &str, input: Value) -> Result<(), String> {
            let events = match plan(&self.0, self.0.addressed(actor).unwrap(), Input(&input))? {
                TaskUpdate::Set(task, others) => others.into_iter().chain([task]).map(Event::TaskSet).collect(),
                TaskUpdate::Delete(id) => vec![Event::TaskDeleted { id }],
            };
            for event in events {
                self.tell(actor, event);
            }
            Ok(())
        }

        fn state(&self, id: &str) -> (TodoStatus, Option<&str>) {
            let task = self.0.tasks.get(id).unwrap();
            (task.status, task.owner.as_deref())
        }
    }

    #[test]
    fn a_claimed_task_is_its_owners_until_it_gives_it_up_or_rests() {
        let mut team = TestTeam::new(1);
        team.update("ann", json!({"taskId": 1, "status": "In_Progress"})).unwrap();
        for grab in [
            json!({"taskId": "#1", "status": "in_progress"}),
            json!({"taskId": "1", "status": "pending"}),
            json!({"taskId": "1", "owner": "bob"}),
            json!({"taskId": "1", "owner": ""}),
        ] {
            assert!(team.update("bob", grab.clone()).unwrap_err().contains("belongs to ann"));
            assert!(team.update("main", grab).unwrap_err().contains("ann"));
        }
        for status in ["completed", "deleted"] {
            assert!(team.update("bob", json!({"taskId": "1", "status": status})).is_err());
        }
        assert_eq!(team.state("1"), (TodoStatus::InProgress, Some("ann")));
        team.tell("ann", Event::idle());
        team.update("main", json!({"taskId": "1", "owner": " @Bob"})).unwrap();
        assert_eq!(team.state("1"), (TodoStatus::Pending, Some("bob")));
        team.update("bob", json!({"taskId": "1", "status": "in_progress"})).unwrap();
        team.update("bob", json!({"taskId": "1", "status": "pending"})).unwrap();
        assert_eq!(team.state("1"), (TodoStatus::Pending, None));
    }

    #[test]
    fn a_blocked_task_can_be_assigned_but_neither_begun_nor_completed() {
        let mut team = TestTeam::new(3);
        team.update("main", json!({"taskId": "3", "addBlockedBy": ["1", 2], "owner": "cat"})).unwrap();
        team.update("main", json!({"taskId": "3", "owner": "bob"})).unwrap();
        for status in ["in_progress", "completed"] {
            assert!(team.update("bob", json!({"taskId": "3", "status": status})).unwrap_err().contains("by #1, #2"));
        }
        team.update("ann", json!({"taskId": "1", "status": "completed"})).unwrap();
        team.update("ann", json!({"taskId": "2", "status": "deleted"})).unwrap();
        team.update("bob", json!({"taskId": "3", "status": "in_progress"})).unwrap();
    }

    #[test]
    fn a_dependency_is_refused_exactly_when_it_would_close_a_cycle() {
        const COUNT: usize = 6;
        let mut random = fastrand::Rng::with_seed(3);
        for _ in 0..40 {
            let mut team = TestTeam::new(COUNT);
            let mut waits_for = [[false; COUNT + 1]; COUNT + 1];
            for _ in 0..12 {
                let [task, blocker, blocked] = [(); 3].map(|()| random.usize(1..=COUNT));
                let mut then = waits_for;
                then[task][blocker] = true;
                then[blocked][task] = true;
                for via in 1..=COUNT {
                    for from in 1..=COUNT {
                        for to in 1..=COUNT {
                            then[from][to] |= then[from][via] && then[via][to];
                        }
                    }
                }
                let input = json!({"taskId": task, "addBlockedBy": [blocker], "addBlocks": [blocked]});
                let is_allowed = team.update("ann", input).is_ok();
                assert_eq!(is_allowed, !then[task][task]);
                if is_allowed {
                    waits_for = then;
                }
            }
        }
    }

    #[test]
    fn wrong_input_is_refused_with_its_cause() {
        let mut team = TestTeam::new(1);
        for (input, cause) in [
            (json!({}), "task's id"),
            (json!({"taskId": "7"}), "no task #7"),
            (json!({"taskId": "1", "status": "done"}), "pending or in_progress"),
            (json!({"taskId": "1", "addBlocks": "1"}), "list of ids"),
            (json!({"taskId": "1", "owner": "a b"}), "cannot be a teammate's name"),
            (json!({"taskId": "1", "subject": " "}), "needs a `subject`"),
            (json!({"taskId": "1", "metadata": []}), "an object"),
            (json!({"taskId": "1", "description": "x".repeat(LARGEST_TASK)}), "at most"),
        ] {
            let error = team.update("ann", input).unwrap_err();
            assert!(error.contains(cause), "{error}");
        }
    }
}
