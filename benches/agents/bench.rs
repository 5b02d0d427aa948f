//! A scratch home and a mock for one run, and the means to measure the program in it.

use std::{
    fs,
    path::PathBuf,
    thread,
    time::{Duration, Instant},
};

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use serde_json::json;

use crate::support::{
    home::{API_KEY, Home},
    mock::{Answer, Mock, call},
    processes::sessions_of,
    terminal::Terminal,
};

pub const PAGE_UP: &str = "\x1b[5~";
pub const PAGE_DOWN: &str = "\x1b[6~";
const FRAMES: usize = 1_000;

/// Labels, each ending in its unit, and their values.
pub type Figures = Vec<(String, f64)>;

pub struct Bench {
    pub home: Home,
    pub mock: Mock,
}

impl Bench {
    pub fn new(peer: Option<&PathBuf>) -> Self {
        let mock = if peer.is_some() { Mock::lenient() } else { Mock::start() };
        let mut home = Home::new(&mock);
        let line = |number| format!("This is line {number}, which is about as long as one of code.\n");
        home.write("notes.txt", (0..1_000).map(line).collect::<String>());
        if let Some(peer) = peer {
            home.program = peer.clone();
            home = home.with_var("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1");
            let answers = json!({"hasCompletedOnboarding": true,
                "customApiKeyResponses": {"approved": [API_KEY[API_KEY.len() - 20..]], "rejected": []},
                "projects": {home.project.to_string_lossy(): {"hasTrustDialogAccepted": true}}});
            home.write("~/.claude.json", answers.to_string());
        }
        Self { home, mock }
    }

    pub fn allow_at_once(&mut self, agents: usize) {
        self.home.env.insert("CLAUDE_CODE_MAX_CONCURRENT_SUBAGENTS".into(), agents.to_string());
    }

    /// The program at its prompt, and the milliseconds until it first showed a typed key.
    pub fn launch(&self, arguments: &[&str]) -> (Terminal, f64) {
        let began = Instant::now();
        let flags = ["--permission-mode", "default", "--allowedTools", "Bash"];
        let mut terminal = self.home.terminal(&[arguments, &flags].concat());
        // Before its first output the terminal itself would echo. After it, a key may still be dropped.
        spin("a first frame", || terminal.text().trim() != "");
        let mut retype = began;
        spin("an echo", || {
            if Instant::now() >= retype {
                terminal.send("zqj ");
                retype = Instant::now() + began.elapsed() / 4;
            }
            terminal.text().contains("zqj")
        });
        let waited = millis(began);
        (terminal, waited)
    }
}

/// Reads a few lines that differ from turn to turn, so that no loop is seen.
pub fn read(turn: usize, lines: usize) -> Answer {
    call("Read", json!({"file_path": "notes.txt", "offset": 1 + turn % 900, "limit": lines}))
}

/// Waits for a condition, to about a fifth of a millisecond or a hundredth of the wait.
pub fn spin(what: &str, mut condition: impl FnMut() -> bool) {
    let began = Instant::now();
    while !condition() {
        assert!(began.elapsed() < Duration::from_secs(180), "gave up waiting for {what}");
        thread::sleep(Duration::from_micros(200).max(began.elapsed() / 100));
    }
}

pub fn millis(since: Instant) -> f64 {
    since.elapsed().as_secs_f64() * 1e3
}

pub fn percentile(mut values: Vec<f64>, percent: usize) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() * percent / 100]
}

/// A screen and the processes of the sessions that it started.
fn with_sessions(screen: u32) -> impl Iterator<Item = u32> {
    sessions_of(screen).into_iter().chain([screen])
}

/// The CPU time of a screen, its sessions and the children that they have reaped, to the nearest 10.
pub fn cpu_ms(screen: u32) -> f64 {
    let of_one = |pid| {
        let stat = fs::read_to_string(format!("/proc/{pid}/stat")).expect("a live process");
        let fields = stat.rsplit(')').next().unwrap_or_default().split_whitespace();
        fields.skip(11).take(4).map(|ticks| ticks.parse::<f64>().expect("clock ticks") * 10.0).sum::<f64>()
    };
    with_sessions(screen).map(of_one).sum()
}

/// The sum over a screen and its sessions, in which the code that they share counts once. `VmRSS` is the resident size
/// now, and `VmHWM` its peak.
pub fn memory_mb(screen: u32, field: &str) -> f64 {
    let (mut own, mut code) = (0.0, 0.0_f64);
    for status in with_sessions(screen).map(|pid| format!("/proc/{pid}/status")) {
        let mapped = status_number(&status, "RssFile");
        own += status_number(&status, field) - mapped;
        code = code.max(mapped);
    }
    (own + code) / 1024.0
}

/// One field of a process's or a thread's status file.
pub fn status_number(path: &str, field: &str) -> f64 {
    let status = fs::read_to_string(path).expect("a live process");
    let number = status.lines().find(|line| line.starts_with(field)).and_then(|line| line.split_whitespace().nth(1));
    number.and_then(|number| number.parse().ok()).expect("a number")
}

/// The mock holds a connection for each of 2,000 agents.
pub fn allow_many_files() {
    let maximum = getrlimit(Resource::Nofile).maximum;
    setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum }).expect("a higher limit");
}

/// The CPU time of a frame, drawn for each of `keys` in turn once the program has settled.
pub fn frame_cpu_ms(terminal: &mut Terminal, keys: &[&str]) -> f64 {
    thread::sleep(Duration::from_secs(1));
    let before = cpu_ms(terminal.pid());
    for key in keys.iter().cycle().take(FRAMES) {
        let written = terminal.written();
        terminal.send(key);
        spin("a frame", || terminal.written() > written);
        thread::sleep(Duration::from_millis(2));
    }
    (cpu_ms(terminal.pid()) - before) / FRAMES as f64
}
