//! The one list of tasks that a team shares.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{Todo, TodoStatus};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Task {
    pub id: String,
    pub subject: String,
    pub description: String,
    /// The subject as it reads while the task is in progress, such as "Running the tests".
    #[serde(skip_serializing_if = "Option::is_none")]
    pub active_form: Option<String>,
    pub status: TodoStatus,
    /// A teammate's name, or `team-lead`. A task can be assigned to a teammate that has not been started yet.
    pub owner: Option<String>,
    /// The tasks that must be completed first, with those that already are. See [`TaskList::blockers`].
    pub blocked_by: Vec<String>,
    #[serde(skip_serializing_if = "Map::is_empty")]
    pub metadata: Map<String, Value>,
}

impl Task {
    pub fn is_open(&self) -> bool {
        self.status != TodoStatus::Completed
    }

    /// Letter case does not count, since a task can be assigned to "Bob" before a teammate is started as "bob".
    pub fn is_owned_by(&self, name: &str) -> bool {
        self.owner.as_deref().is_some_and(|owner| owner.eq_ignore_ascii_case(name))
    }
}

impl From<&Task> for Todo {
    fn from(task: &Task) -> Self {
        let owner = task.owner.as_ref().map(|owner| format!(" ({owner})")).unwrap_or_default();
        Self { content: format!("#{} {}{owner}", task.id, task.subject), status: task.status }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct TaskList {
    /// The tasks in the order of their ids.
    tasks: Vec<Task>,
    /// The highest number that has been an id, so that a deleted task's id is not given out again.
    highest: u64,
}

impl TaskList {
    pub fn all(&self) -> &[Task] {
        &self.tasks
    }

    pub fn get(&self, id: &str) -> Option<&Task> {
        self.place(id).ok().map(|place| &self.tasks[place])
    }

    pub fn open(&self) -> impl Iterator<Item = &Task> {
        self.tasks.iter().filter(|task| task.is_open())
    }

    pub fn highest_id(&self) -> u64 {
        self.highest
    }

    /// The ids of the open tasks that this one still waits for.
    pub fn blockers<'a>(&self, task: &'a Task) -> Vec<&'a str> {
        task.blocked_by.iter().map(String::as_str).filter(|id| self.get(id).is_some_and(Task::is_open)).collect()
    }

    pub(super) fn set(&mut self, task: &Task) {
        self.highest = self.highest.max(task.id.parse().unwrap_or(0));
        match self.place(&task.id) {
            Ok(place) => self.tasks[place] = task.clone(),
            Err(place) => self.tasks.insert(place, task.clone()),
        }
    }

    pub(super) fn delete(&mut self, id: &str) {
        let Ok(place) = self.place(id) else { return };
        self.tasks.remove(place);
        for task in &mut self.tasks {
            task.blocked_by.retain(|blocker| blocker != id);
        }
    }

    /// Shorter ids come first, which puts numbers in their natural order.
    fn place(&self, id: &str) -> Result<usize, usize> {
        self.tasks.binary_search_by_key(&(id.len(), id), |task| (task.id.len(), &task.id))
    }
}
