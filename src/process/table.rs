//! The system's process table: `/proc` on Linux, `ps` elsewhere.

use std::{
    collections::HashSet,
    fs,
    hash::{DefaultHasher, Hash, Hasher},
    io::Read,
    process::{Command, Stdio},
    time::Duration,
};

use nix::unistd::{Pid, getsid};

const RETRIES: usize = 4;

pub(super) type ProcessTable = Vec<ProcessRow>;

/// One process for all time: an id can be reused, but not with the same start.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Identity {
    pub pid: i32,
    pub start: u64,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) struct ProcessRow {
    pub id: Identity,
    pub parent: i32,
    pub group: i32,
    pub session: i32,
    /// False for a zombie.
    pub is_live: bool,
    /// The value of our tag in its environment.
    pub owner: Option<String>,
}

impl ProcessRow {
    pub fn command(&self) -> String {
        let pid = self.id.pid;
        let bytes = if cfg!(target_os = "linux") {
            fs::read(format!("/proc/{pid}/cmdline")).unwrap_or_default()
        } else {
            ps(&["-o", "command=", "-p", &pid.to_string()])
        };
        String::from_utf8_lossy(&bytes).replace('\0', " ").trim().to_owned()
    }
}

/// A running process that has `argument` among the words of its command line.
pub fn find_by_argument(argument: &str) -> Option<u32> {
    if !cfg!(target_os = "linux") {
        let listing = ps(&["axww", "-o", "pid=,command="]);
        let listing = String::from_utf8_lossy(&listing);
        let line = listing.lines().find(|line| line.split_ascii_whitespace().any(|word| word == argument))?;
        return line.split_ascii_whitespace().next()?.parse().ok();
    }
    let mut pids = fs::read_dir("/proc").ok()?.flatten().filter_map(|entry| entry.file_name().to_str()?.parse().ok());
    pids.find(|pid: &u32| {
        let line = fs::read(format!("/proc/{pid}/cmdline")).unwrap_or_default();
        line.split(|byte| *byte == 0).any(|word| word == argument.as_bytes())
    })
}

/// Whether a signal has suspended a process, as Ctrl+Z does.
pub fn is_suspended(pid: u32) -> bool {
    if !cfg!(target_os = "linux") {
        return ps(&["-o", "stat=", "-p", &pid.to_string()]).trim_ascii_start().starts_with(b"T");
    }
    let stat = fs::read(format!("/proc/{pid}/stat")).unwrap_or_default();
    // The state follows the name, which is in parentheses and may hold some.
    stat.rsplit(|byte| *byte == b')').next().is_some_and(|fields| fields.starts_with(b" T"))
}

/// When this process started, where the system gives a figure.
pub(super) fn own_start() -> u64 {
    from_proc(std::process::id().cast_signed()).map_or(0, |own| own.id.start)
}

/// The processes that could be those of a brood that started at `since`, which leaves out our own session.
pub(super) fn scan(tag: &str, since: u64) -> ProcessTable {
    let mut table = if cfg!(target_os = "linux") { scan_proc(tag, since) } else { scan_ps(tag) };
    let own_session = getsid(None).map_or(0, Pid::as_raw);
    table.retain(|row| row.session > 1 && row.session != own_session);
    table
}

fn scan_proc(tag: &str, since: u64) -> ProcessTable {
    let mut table = ProcessTable::new();
    let mut listed = HashSet::new();
    // A process can fork and end between the listing and the look at it, so list again until nothing is new.
    for _ in 0..RETRIES {
        let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
        let pids = entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok());
        let new: Vec<i32> = pids.filter(|pid| listed.insert(*pid)).collect();
        if new.is_empty() {
            break;
        }
        // Most processes are the kernel's threads, whose session is 0, and `getsid` costs far less than reading a file.
        let may_be_ours = |pid: &i32| !getsid(Some(Pid::from_raw(*pid))).is_ok_and(|session| session.as_raw() <= 1);
        // Nothing older than brood was started by it, so most environments need not be read.
        let rows = new.into_iter().filter(may_be_ours).filter_map(from_proc).filter(|row| row.id.start >= since);
        table.extend(rows.map(|row| ProcessRow { owner: owner_of(&row, tag), ..row }));
    }
    table
}

fn owner_of(row: &ProcessRow, tag: &str) -> Option<String> {
    let read = |file: &str| fs::read(format!("/proc/{}/{file}", row.id.pid)).ok();
    if !row.is_live {
        return None;
    }
    let mut environment = read("environ")?;
    if environment.is_empty() {
        // In the middle of an exec, a process has neither an environment nor a command line.
        for _ in (0..RETRIES).take_while(|_| read("cmdline").is_some_and(|line| line.is_empty())) {
            std::thread::sleep(Duration::from_micros(250));
        }
        environment = read("environ")?;
    }
    owner_in(String::from_utf8_lossy(&environment).split('\0'), tag)
}

pub(super) fn from_proc(pid: i32) -> Option<ProcessRow> {
    let mut buffer = [0; 1024];
    let length = fs::File::open(format!("/proc/{pid}/stat")).ok()?.read(&mut buffer).ok()?;
    let text = String::from_utf8_lossy(&buffer[..length]);
    // The name before this point may hold spaces and parentheses.
    let fields: Vec<&str> = text.rsplit_once(')')?.1.split_ascii_whitespace().take(20).collect();
    let [state, parent, group, session, .., threads, _, start] = fields[..] else { return None };
    Some(ProcessRow {
        id: Identity { pid, start: start.parse().ok()? },
        parent: parent.parse().ok()?,
        group: group.parse().ok()?,
        session: session.parse().ok()?,
        // A process whose first thread has ended reads as a zombie while its other threads go on.
        is_live: !matches!(state, "Z" | "X") || threads.parse::<u32>().is_ok_and(|threads| threads > 1),
        owner: None,
    })
}

fn scan_ps(tag: &str) -> ProcessTable {
    let listing = ps(&["axeww", "-o", "pid=,ppid=,pgid=,stat=,lstart=,command="]);
    String::from_utf8_lossy(&listing).lines().filter_map(|line| from_ps(line, tag)).collect()
}

pub(super) fn from_ps(line: &str, tag: &str) -> Option<ProcessRow> {
    let mut words = line.split_ascii_whitespace();
    let mut number = || words.next()?.parse::<i32>().ok().filter(|number| *number >= 0);
    let pid = number().filter(|pid| *pid > 0)?;
    let parent = number()?;
    let group = number()?;
    let is_live = !words.next()?.starts_with('Z');
    let mut start = DefaultHasher::new();
    for part_of_date in words.by_ref().take(5) {
        part_of_date.hash(&mut start);
    }
    // macOS lists no sessions, and has none for a zombie.
    let session = getsid(Some(Pid::from_raw(pid))).map_or(group, Pid::as_raw);
    let id = Identity { pid, start: start.finish() };
    Some(ProcessRow { id, parent, group, session, is_live, owner: owner_in(words, tag) })
}

fn owner_in<'a>(mut variables: impl Iterator<Item = &'a str>, tag: &str) -> Option<String> {
    variables.find_map(|variable| variable.strip_prefix(tag)?.strip_prefix('=')).map(str::to_owned)
}

pub(super) fn ps(arguments: &[&str]) -> Vec<u8> {
    let output = Command::new("/bin/ps").args(arguments).env_clear().stdin(Stdio::null()).output();
    output.map(|output| output.stdout).unwrap_or_default()
}
