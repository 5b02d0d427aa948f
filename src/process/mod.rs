//! The only place that starts a process, and what makes sure that each one ends.
//!
//! Every child leads a session of its own and carries a tag in its environment that names its owner. A process
//! belongs to an owner if it has the tag, shares a session with one that belongs, or descends from one.

mod blocking;
mod child;
mod ending;
mod lineage;
mod own;
mod programs;
mod reaper;
mod sandbox;
mod setsid;
mod table;
#[cfg(test)]
mod tests;
mod timeout;

use std::{
    collections::{BTreeMap, HashMap},
    io,
    path::{Path, PathBuf},
    process::ExitStatus,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::{Duration, Instant},
};

pub use blocking::output_blocking;
pub use child::{Captured, Child, OutputChunk, ProcessScope, Spec};
use ending::{Ending, ProcessSet, Warned};
pub use lineage::{ancestry, is_started_by, is_started_by_agent};
pub use own::{SERVER_ARGUMENT, own_program, own_start_time, start_server};
pub use programs::programs_named;
use reaper::Reaper;
pub use reaper::{REAPER_ARGUMENT, reap};
pub use rustix::process::Signal;
pub use sandbox::{Confinement, Launcher, SandboxPolicy};
use table::{Identity, ProcessRow, ProcessTable};
pub use table::{find_by_argument, is_suspended};
pub use timeout::with_timeout;

use crate::secrets::CREDENTIALS;

/// How the name of every tag begins.
const TAG_PREFIX: &str = "BROOD_OWNER_";

/// A stop drops an agent's running calls first. What that ended this recently counts as ended by the stop.
const PART_OF_A_STOP: Duration = Duration::from_secs(2);

/// All the processes of one session.
#[derive(Clone)]
pub struct Processes(Arc<Inner>);

struct Inner {
    /// The variable that holds a child's owner. Its name is unique, so the tags of nested broods add up.
    tag: String,
    registry: Mutex<Registry>,
    latest_table: tokio::sync::Mutex<Option<(Instant, Arc<ProcessTable>)>>,
}

struct Registry {
    /// The owners that may still have a process.
    owners: HashMap<String, Owned>,
    reaper: Reaper,
    warned: Warned,
    has_started_any: bool,
}

#[derive(Default)]
struct Owned {
    /// Children not yet waited for, whose ids therefore cannot have been reused.
    leaders: Vec<i32>,
    /// Sessions that outlived their leader.
    sessions: Vec<i32>,
    /// Processes seen to belong, which may have no tag.
    known: Vec<Identity>,
    dropped: Vec<(Instant, Identity)>,
}

/// A process that left its agent's session and still runs after the agent finished.
#[derive(Clone, Debug, PartialEq)]
pub struct Survivor {
    pub pid: u32,
    pub command: String,
}

impl Processes {
    /// `reaper` is our own executable. It is started as `brood __reaper` just before the first child.
    pub fn new(reaper: Option<PathBuf>) -> Self {
        let tag = format!("{TAG_PREFIX}{:016X}", fastrand::u64(..) ^ u64::from(std::process::id()));
        let registry = Registry {
            owners: HashMap::new(),
            reaper: Reaper::new(reaper),
            warned: Warned::new(),
            has_started_any: false,
        };
        Self(Arc::new(Inner { tag, registry: Mutex::new(registry), latest_table: Default::default() }))
    }

    /// Where `owner` starts processes. They get `env` without the credentials. An owner's name has no spaces, and
    /// is unique in the session.
    pub fn scope(&self, owner: &str, env: Arc<BTreeMap<String, String>>) -> ProcessScope {
        ProcessScope { processes: self.clone(), owner: owner.into(), env }
    }

    /// Ends everything that these owners started, and returns how many processes that was, once they are gone.
    pub async fn stop(&self, owners: &[String]) -> usize {
        if !owners.iter().any(|owner| self.registry().owners.contains_key(owner)) {
            return 0;
        }
        let mut ended = self.end(Ending::default(), |registry| registry.target(owners)).await;
        let mut registry = self.registry();
        for owned in owners.iter().filter_map(|owner| registry.forget(owner)) {
            let recent = owned.dropped.into_iter().filter(|(at, _)| at.elapsed() < PART_OF_A_STOP);
            ended.seen.extend(recent.map(|(_, process)| process));
        }
        ended.seen.len()
    }

    /// Ends what is left in the sessions that `owner` started, and lists the processes that detached from them.
    /// A later stop or shutdown ends those too.
    pub async fn finish(&self, owner: &str) -> Vec<Survivor> {
        let owners = [owner.to_owned()];
        let attached = |owned: &Owned| [&owned.leaders[..], &owned.sessions].concat();
        let Some(sessions) = self.registry().owners.get(owner).map(attached) else { return Vec::new() };
        let table = self.table().await;
        let members = self.registry().target(&owners).members(&table);
        let (attached, detached): (Vec<&ProcessRow>, Vec<&ProcessRow>) =
            members.into_iter().partition(|row| sessions.contains(&row.session));
        self.registry().remember(owner, &detached);
        if !attached.is_empty() {
            self.end(Ending::default(), |registry| ProcessSet {
                within: Some(sessions.clone()),
                ..registry.target(&owners)
            })
            .await;
        }
        if detached.is_empty() {
            self.registry().forget(owner);
        }
        detached.iter().map(|row| Survivor { pid: row.id.pid.unsigned_abs(), command: row.command() }).collect()
    }

    /// Ends every process of this session, and the reaper.
    pub async fn shutdown(&self) {
        if self.registry().has_started_any {
            self.end(Ending::default(), Registry::everything).await;
            let reaper = self.registry().reaper.dismiss();
            if let Some(mut reaper) = reaper {
                let _ = Box::into_pin(reaper.kill()).await;
            }
        }
    }

    /// Signals the target until nothing is left of it. It is asked for anew each round, to take in late children.
    async fn end(&self, mut ending: Ending, target: impl Fn(&Registry) -> ProcessSet) -> Ending {
        loop {
            let table = self.table().await;
            let target = target(&self.registry());
            let next = ending.round(target, &table, &mut self.registry().warned);
            match next {
                Some(pause) => tokio::time::sleep(pause).await,
                None => return ending,
            }
        }
    }

    /// The process table as of now or later. Callers that ask together share one scan.
    async fn table(&self) -> Arc<ProcessTable> {
        let asked = Instant::now();
        let mut latest = self.0.latest_table.lock().await;
        if let Some((_, table)) = latest.as_ref().filter(|(began, _)| *began >= asked) {
            return table.clone();
        }
        let tag = self.0.tag.clone();
        let scan =
            tokio::task::spawn_blocking(move || (Instant::now(), Arc::new(table::scan(&tag, table::own_start()))));
        latest.insert(scan.await.unwrap_or((asked, Arc::default()))).1.clone()
    }

    fn registry(&self) -> MutexGuard<'_, Registry> {
        self.0.registry.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Registry {
    fn target(&self, owners: &[String]) -> ProcessSet {
        let owned = || owners.iter().filter_map(|owner| self.owners.get(owner));
        ProcessSet {
            owners: owners.iter().cloned().collect(),
            leaders: owned().flat_map(|owned| &owned.leaders).copied().collect(),
            known: owned().flat_map(|owned| &owned.known).copied().collect(),
            ..ProcessSet::default()
        }
    }

    fn everything(&self) -> ProcessSet {
        ProcessSet { any_owner: true, ..self.target(&self.owners.keys().cloned().collect::<Vec<_>>()) }
    }

    fn remember(&mut self, owner: &str, rows: &[&ProcessRow]) {
        let owned = self.owners.entry(owner.into()).or_default();
        for row in rows {
            if !owned.known.contains(&row.id) {
                owned.known.push(row.id);
                self.reaper.send(reaper::ReaperMessage::Known(row.id));
            }
        }
    }

    fn forget(&mut self, owner: &str) -> Option<Owned> {
        let owned = self.owners.remove(owner)?;
        if !owned.leaders.is_empty() {
            self.owners.insert(owner.into(), Owned { leaders: owned.leaders.clone(), ..Owned::default() });
        }
        Some(owned)
    }
}

fn without_credentials(env: &BTreeMap<String, String>) -> impl Iterator<Item = (&String, &String)> {
    env.iter().filter(|(name, _)| !CREDENTIALS.contains(&name.as_str()))
}

/// Runs a shell command such as `$EDITOR` on `file`, on our own terminal, and waits for it.
pub async fn run_on_terminal(command: &str, file: &Path, env: &BTreeMap<String, String>) -> io::Result<ExitStatus> {
    let mut shell = tokio::process::Command::new("sh");
    shell.arg("-c").arg(format!("{command} \"$1\"")).arg("sh").arg(file);
    shell.env_clear().envs(without_credentials(env)).kill_on_drop(true).status().await
}

/// Whether a process that is not ours runs. On Linux, `start_time` (field 22 of `/proc/PID/stat`) rules out a
/// reused id; macOS has no such figure.
pub fn is_alive(pid: u32, start_time: Option<&str>) -> bool {
    let Ok(pid) = i32::try_from(pid) else { return false };
    if cfg!(target_os = "linux") {
        let started_then = |row: &ProcessRow| start_time.is_none_or(|start| start.trim().parse() == Ok(row.id.start));
        table::from_proc(pid).is_some_and(|row| row.is_live && started_then(&row))
    } else {
        rustix::process::Pid::from_raw(pid).is_some_and(|pid| rustix::process::test_kill_process(pid).is_ok())
    }
}

/// Signals a process that is not ours, if [`is_alive`] vouches for it.
pub fn signal(pid: u32, start_time: Option<&str>, signal: Signal) -> io::Result<()> {
    let verified = if is_alive(pid, start_time) { rustix::process::Pid::from_raw(pid.cast_signed()) } else { None };
    let pid = verified.ok_or_else(|| io::Error::new(io::ErrorKind::NotFound, "the process has already ended"))?;
    Ok(rustix::process::kill_process(pid, signal)?)
}
