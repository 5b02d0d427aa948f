//! The workloads that Claude Code can run too.

use std::{
    sync::{Arc, Mutex},
    thread::sleep,
    time::{Duration, Instant},
};

use serde_json::json;

use crate::{
    bench::{Bench, Figures, cpu_ms, memory_mb, millis, percentile, read, spin},
    support::{
        mock::{Request, call, delegate, launch, say, together},
        processes::is_alive,
        terminal::control,
    },
};

const KEY_GAP: Duration = Duration::from_millis(100);

pub fn start(bench: &Bench) -> Figures {
    let (terminal, waited) = bench.launch(&[]);
    sleep(Duration::from_secs(4));
    vec![("to the first echo, ms".into(), waited), ("idle memory, MB".into(), memory_mb(terminal.pid(), "VmRSS"))]
}

/// The sizes of first prompts, and the input bill of five subagents of four turns each.
pub fn tokens(Bench { home, mock }: &Bench) -> Figures {
    let names = ["one", "two", "three", "four", "five"];
    for name in names {
        mock.script(name, (0..3).map(|turn| read(turn * 33, 33)).chain([say("A report.")]));
    }
    mock.script("main", [together(names.map(|name| delegate(name, "general-purpose")))]);
    mock.script("look", [delegate("explore", "Explore")]);
    let weigh = |request: &Request, weights: [f64; 3]| -> f64 {
        let kinds = ["input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens"];
        kinds.iter().zip(weights).map(|(kind, weight)| request.usage[kind].as_f64().unwrap_or(0.0) * weight).sum()
    };
    home.ask("main", &["--permission-mode", "default"]);
    let bill = mock.requests().iter().map(|request| weigh(request, [1.0, 1.25, 0.1])).sum();
    home.ask("look", &["--permission-mode", "default"]);
    let first = |script| weigh(&mock.of(script)[0], [1.0; 3]);
    vec![
        ("main's first prompt".into(), first("main")),
        ("general-purpose's".into(), first("one")),
        ("Explore's".into(), first("explore")),
        ("billed input for 5 x 4 turns".into(), bill),
    ]
}

/// Ten agents stream and ten are in Bash when the stop chord comes.
pub fn stop(bench: &Bench) -> Figures {
    let Bench { home, mock } = bench;
    let kinds = ["talk", "sleep"].repeat(10);
    mock.script("main", [together(kinds.into_iter().map(|kind| launch(kind, "general-purpose")))]);
    mock.script("talk", [say(&"Still at it. ".repeat(4_000)).paced(Duration::from_millis(20))]);
    mock.script("sleep", [call("Bash", json!({"command": "sh -c 'echo $$ >> pids; exec sleep 300'"}))]);
    let (mut terminal, _) = bench.launch(&[]);
    terminal.submit("Play [[main]]");
    spin("twenty at work", || mock.of("talk").len() == 10 && home.read("pids").lines().count() == 10);
    let (streams, pids) = (mock.of("talk"), home.read("pids"));
    for letter in "xkxk".chars() {
        sleep(Duration::from_millis(300));
        terminal.send(&control(letter));
    }
    let began = Instant::now();
    spin("all to end", || streams.iter().all(Request::hung_up) && !pids.lines().any(is_alive));
    vec![("streams closed and processes dead, ms".into(), millis(began))]
}

/// Each agent streams three turns of two seconds at 20 deltas a second, and reads between them, while keys are typed.
pub fn fan_out(mut bench: Bench, agents: usize) -> Figures {
    bench.allow_at_once(agents);
    let heard = Arc::new(Mutex::new(0));
    let reports = heard.clone();
    bench.mock.route("main", move |request| {
        *reports.lock().expect("the count") = request.body.to_string().matches("END OF REPORT").count();
        match request.step {
            0 => together((0..agents).map(|_| launch("child", "general-purpose"))),
            _ => say("Noted."),
        }
    });
    bench.mock.route("child", |request| {
        let ending = if request.step < 2 { read(request.step * 33, 33) } else { say("END OF REPORT") };
        say(&"Sixteen letters ".repeat(32)).and(ending).paced(Duration::from_millis(50))
    });
    let (mut terminal, _) = bench.launch(&[]);
    sleep(Duration::from_secs(1));
    let (pid, began) = (terminal.pid(), Instant::now());
    let before = cpu_ms(pid);
    terminal.submit("Play [[main]]");
    spin("a first subagent", || !bench.mock.of("child").is_empty());

    let (mut typed, mut echoes) = (String::new(), Vec::new());
    let is_over = || *heard.lock().expect("the count") >= agents;
    for key in "qzqz".chars().chain("bcdfghjklmnprstvwx".chars().cycle()).take(80).take_while(|_| !is_over()) {
        sleep(KEY_GAP);
        typed.push(key);
        let sent = Instant::now();
        terminal.send(&key.to_string());
        spin("an echo", || terminal.text().contains(&typed));
        echoes.push(millis(sent));
    }
    spin("every report", is_over);
    vec![
        ("CPU, s".into(), (cpu_ms(pid) - before) / 1e3),
        ("peak memory, MB".into(), memory_mb(pid, "VmHWM")),
        ("echo of a key at the 95th percentile, ms".into(), percentile(echoes, 95)),
        ("until all have reported, s".into(), millis(began) / 1e3),
    ]
}
