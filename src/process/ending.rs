//! Which processes are meant, and the signals that end them. The session and the reaper both drive this.

use std::{
    collections::{HashMap, HashSet},
    time::{Duration, Instant},
};

use rustix::{
    io::Errno,
    process::{Pid, Signal, kill_process_group},
};

use super::table::{Identity, ProcessRow};

/// How long a process has between SIGTERM and SIGKILL.
const GRACE: Duration = Duration::from_millis(500);
/// A process stuck in the kernel dies when it wakes; waiting longer would only hold up the stop.
const MAX_WAIT: Duration = Duration::from_secs(5);

#[derive(Clone, Default)]
pub(super) struct ProcessSet {
    pub owners: HashSet<String>,
    pub any_owner: bool,
    pub leaders: HashSet<i32>,
    pub known: HashSet<Identity>,
    /// If set, processes that have left these sessions are spared.
    pub within: Option<Vec<i32>>,
}

impl ProcessSet {
    /// The live processes. No process can join a session from outside, so one member vouches for all of it.
    pub fn members<'a>(&self, table: &'a [ProcessRow]) -> Vec<&'a ProcessRow> {
        let is_tagged =
            |row: &ProcessRow| row.owner.as_ref().is_some_and(|owner| self.any_owner || self.owners.contains(owner));
        let vouching = table.iter().filter(|row| is_tagged(row) || self.known.contains(&row.id));
        let mut sessions: HashSet<i32> = vouching.map(|row| row.session).chain(self.leaders.iter().copied()).collect();
        loop {
            let members = table.iter().filter(|row| sessions.contains(&row.session));
            let pids: HashSet<i32> = members.map(|row| row.id.pid).collect();
            let before = sessions.len();
            sessions.extend(table.iter().filter(|row| pids.contains(&row.parent)).map(|row| row.session));
            if sessions.len() == before {
                break;
            }
        }
        sessions.retain(|session| self.within.as_ref().is_none_or(|within| within.contains(session)));
        table.iter().filter(|row| row.is_live && sessions.contains(&row.session)).collect()
    }
}

/// When each group got its SIGTERM. Endings overlap, and many programs take a second one as an order to skip
/// their clean-up.
pub(super) type Warned = HashMap<i32, Instant>;

#[derive(Default)]
pub(super) struct Ending {
    began: Option<Instant>,
    pub seen: HashSet<Identity>,
    asked: HashSet<i32>,
    /// Groups that run as another user, under `sudo` for one.
    out_of_reach: HashSet<i32>,
}

impl Ending {
    /// Signals what is left of the target. Returns how long to wait before looking again, or `None` when it is gone.
    pub fn round(&mut self, mut target: ProcessSet, table: &[ProcessRow], warned: &mut Warned) -> Option<Duration> {
        warned.retain(|_, at| at.elapsed() < GRACE);
        let elapsed = self.began.get_or_insert_with(Instant::now).elapsed();
        target.known.extend(&self.seen);
        let mut members = target.members(table);
        self.seen.extend(members.iter().map(|row| row.id));
        // Parents first and a group at a time, so that a shell cannot go on to its next command.
        members.sort_by_key(|row| (!target.leaders.contains(&row.id.pid), row.id.start));
        let started_since_the_scan =
            target.leaders.iter().filter(|leader| table.iter().all(|row| row.id.pid != **leader));
        let mut is_gone = true;
        for group in members.iter().map(|row| row.group).chain(started_since_the_scan.copied()) {
            is_gone &= !self.signal(group, elapsed, warned);
        }
        let pause = (elapsed / 2).clamp(Duration::from_millis(1), Duration::from_millis(50));
        if is_gone || elapsed >= MAX_WAIT { None } else { Some(pause) }
    }

    /// Returns whether the group is worth another look.
    fn signal(&mut self, group: i32, elapsed: Duration, warned: &mut Warned) -> bool {
        if group <= 1 || self.out_of_reach.contains(&group) {
            return false;
        }
        let Some(id) = Pid::from_raw(group) else { return false };
        let is_new = self.asked.insert(group);
        let sent = if elapsed >= GRACE {
            kill_process_group(id, Signal::KILL)
        } else if is_new && warned.insert(group, Instant::now()).is_none() {
            // A suspended process acts on SIGTERM only once it runs again.
            kill_process_group(id, Signal::TERM).and_then(|()| kill_process_group(id, Signal::CONT))
        } else {
            Ok(())
        };
        if sent == Err(Errno::PERM) || (sent == Err(Errno::SRCH) && !is_new) {
            self.out_of_reach.insert(group);
        }
        true
    }
}
