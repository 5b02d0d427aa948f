//! Adds what no transcript says about a team: who has gone without a word, and what Claude Code itself did to the tasks.

use std::{
    collections::HashMap,
    fs,
    path::{Path, PathBuf},
};

use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Map, Value};

use super::{
    interpreter::{Interpreter, TeammateLoss},
    panes::PaneTeammate,
    parentage::MAIN,
};
use crate::{
    claude_code::{
        home::{self, Home},
        liveness::Process,
    },
    process,
    session::{Millis, Task, TodoStatus},
};

/// A teammate's last lines can be written after it has left the team, so it is not missed until it has been silent this
/// long.
const GRACE: Millis = 1_000;
/// A killed pane changes no file, so its process is checked this often.
const PANE_CHECK: Millis = 2_000;

#[derive(Default)]
pub struct Roster {
    /// The folders of the team, once there is one.
    folders: Vec<PathBuf>,
    /// The process of each teammate in a pane, by the teammate's index.
    pane_processes: HashMap<usize, u32>,
}

#[derive(Deserialize)]
struct TeamConfig {
    members: Vec<TeamMember>,
}

#[derive(Deserialize)]
struct TeamMember {
    name: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct TaskFile {
    id: String,
    subject: String,
    #[serde(default)]
    description: String,
    active_form: Option<String>,
    status: TodoStatus,
    owner: Option<String>,
    #[serde(default)]
    blocked_by: Vec<String>,
    #[serde(default)]
    metadata: Map<String, Value>,
}

impl Roster {
    /// The folders in which the team's files change.
    pub fn folders(&self) -> &[PathBuf] {
        &self.folders
    }

    /// Brings the tasks up to date with their files. Claude Code frees the tasks of a teammate that has gone, and records
    /// that nowhere else. It deletes the files of a finished list, so a task that has no file stays as it is.
    pub fn read_tasks(&mut self, home: &Home, interpreter: &mut Interpreter) {
        let Some(team) = team_name(interpreter) else { return };
        self.folders = vec![home.team_folder(team), home.tasks_folder(team)];
        for path in home::listing(&home.tasks_folder(team)).map(|entry| entry.path()) {
            if path.extension().is_some_and(|ending| ending == "json")
                && let Some(file) = read_json::<TaskFile>(&path)
            {
                let TaskFile { id, subject, description, active_form, status, owner, blocked_by, metadata } = file;
                let owner = owner.filter(|name| !name.is_empty());
                let task = Task { id, subject, description, active_form, status, owner, blocked_by, metadata };
                interpreter.set_task(MAIN, interpreter.session.updated, task);
            }
        }
    }

    /// Ends the teammates of a running lead that are gone. Returns when to check again.
    pub fn check_members(
        &mut self,
        home: &Home,
        interpreter: &mut Interpreter,
        lead: &Process,
        panes: &[PaneTeammate],
        now: Millis,
    ) -> Option<Millis> {
        let config: Option<TeamConfig> = read_json(&home.team_folder(team_name(interpreter)?).join("config.json"));
        let mut deadlines = Vec::new();
        for index in interpreter.teammates_present() {
            let id = &interpreter.parentage.nodes[index].id;
            let name = interpreter.session.agent(id).map(|teammate| teammate.address());
            let is_missing = |config: &TeamConfig| config.members.iter().all(|member| Some(&*member.name) != name);
            let pane = panes.iter().find(|pane| pane.agent() == *id);
            let last_active = interpreter.last_active(index);
            let loss = if lead.started_at.is_some_and(|started| started > last_active) {
                TeammateLoss::TeamEnded
            } else if config.as_ref().is_some_and(is_missing) {
                TeammateLoss::Removed
            } else if pane.is_some_and(|pane| !self.is_running(index, pane)) {
                TeammateLoss::Died
            } else {
                deadlines.extend(pane.map(|_| now + PANE_CHECK));
                continue;
            };
            if last_active + GRACE <= now {
                interpreter.lose_teammate(index, loss);
            } else {
                deadlines.push(last_active + GRACE);
            }
        }
        deadlines.into_iter().min()
    }

    /// A teammate in a pane keeps no file about its process, but has its address on its command line.
    fn is_running(&mut self, index: usize, pane: &PaneTeammate) -> bool {
        if self.pane_processes.get(&index).is_some_and(|pid| process::is_alive(*pid, None)) {
            return true;
        }
        let Some(pid) = process::find_by_argument(&pane.address()) else { return false };
        self.pane_processes.insert(index, pid);
        true
    }
}

fn team_name(interpreter: &Interpreter) -> Option<&str> {
    interpreter.team.name.as_deref().filter(|name| home::is_name(name))
}

/// `None` if the file is absent or half written.
fn read_json<T: DeserializeOwned>(path: &Path) -> Option<T> {
    if path.is_file() { serde_json::from_slice(&fs::read(path).ok()?).ok() } else { None }
}
