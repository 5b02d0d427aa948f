//! How brood's costs grow with agents and turns.

use std::{
    fs,
    thread::sleep,
    time::{Duration, Instant},
};

use serde_json::json;

use crate::{
    bench::{Bench, Figures, PAGE_DOWN, PAGE_UP, cpu_ms, frame_cpu_ms, memory_mb, millis, percentile, read, spin},
    support::{
        mock::{call, delegate, say, together},
        terminal::{DOWN, TAB, UP},
    },
};

const SIZES: [usize; 3] = [20, 200, 2_000];

/// A home with one ended session, in which each agent has read twice and reported; and that session's id.
fn with_agents(agents: usize) -> (Bench, String) {
    let mut bench = Bench::new(None);
    bench.allow_at_once(agents);
    bench.mock.script("main", [together((0..agents).map(|_| delegate("child", "general-purpose")))]);
    bench.mock.script("child", [read(0, 3), read(1, 3), say("A report.")]);
    let id = bench.home.ask("main", &[])["session_id"].as_str().expect("an id").to_owned();
    (bench, id)
}

/// `show` reads a journal, folds it and prints its tree.
pub fn fold() -> Figures {
    let figure = |agents| {
        let (Bench { home, .. }, id) = with_agents(agents);
        let journal = fs::read_to_string(home.data_dir().join(format!("sessions/{id}/events.jsonl")));
        let show = |_| {
            let began = Instant::now();
            let shown = home.command(&["show", &id]).output().expect("its output");
            assert!(shown.status.success(), "{shown:?}");
            millis(began)
        };
        let events = journal.expect("a journal").lines().count();
        (format!("{agents} agents, {events} events, ms"), percentile((0..9).map(show).collect(), 50))
    };
    SIZES.map(figure).into()
}

/// The CPU time of a key that makes the screen draw, in the tree and in the transcript.
pub fn frame() -> Figures {
    let per_frame = |bench: &Bench, first: &str, keys: [&str; 2]| {
        let (mut terminal, _) = bench.launch(&["--continue"]);
        terminal.send(first);
        frame_cpu_ms(&mut terminal, &keys)
    };
    let tree = SIZES
        .map(|agents| (format!("a tree of {agents} agents, ms"), per_frame(&with_agents(agents).0, TAB, [DOWN, UP])));
    let transcript = [100, 10_000].map(|paragraphs| {
        let bench = Bench::new(None);
        let text: String =
            (0..50).map(|number| format!("Paragraph {number} has **bold** words and `code`.\n\n")).collect();
        bench.mock.script("main", (0..paragraphs / 50).map(|turn| say(&text).and(read(turn, 3))));
        bench.home.ask("main", &[]);
        (format!("a page of {paragraphs} paragraphs, ms"), per_frame(&bench, PAGE_UP, [PAGE_UP, PAGE_DOWN]))
    });
    tree.into_iter().chain(transcript).collect()
}

/// Each request repeats the whole conversation, so the bytes sent grow with the square of the turns.
pub fn turns() -> Figures {
    let figures = |turns: usize| {
        let bench = Bench::new(None);
        bench.mock.script("main", (0..turns).map(|turn| read(turn, 3)).chain([say("THE END")]));
        let (mut terminal, _) = bench.launch(&[]);
        terminal.submit("Play [[main]]");
        let mut sent = 0;
        spin("the last turn", || {
            let has_ended = terminal.text().contains("THE END");
            sent += bench.mock.take_requests().iter().map(|request| request.body.to_string().len()).sum::<usize>();
            has_ended
        });
        [
            (format!("{turns} turns, CPU, ms"), cpu_ms(terminal.pid())),
            (format!("{turns} turns, sent, MB"), sent as f64 / 1e6),
        ]
    };
    [50, 500].into_iter().flat_map(figures).collect()
}

/// Agents that all run one command at once. The CPU time includes that of the commands.
pub fn commands() -> Figures {
    let figure = |agents: usize| {
        let mut bench = Bench::new(None);
        bench.allow_at_once(agents);
        let wave = together((0..agents).map(|_| delegate("child", "general-purpose")));
        bench.mock.script("main", [wave, say("THE END")]);
        bench.mock.script("child", [call("Bash", json!({"command": "touch /dev/null"})), say("A report.")]);
        let (mut terminal, _) = bench.launch(&[]);
        terminal.submit("Play [[main]]");
        spin("the last report", || terminal.text().contains("THE END"));
        (format!("{agents} agents, CPU, ms"), cpu_ms(terminal.pid()))
    };
    [200, 2_000].map(figure).into()
}

/// Twenty forks of a conversation of a megabyte, all in mid-reply.
pub fn forks() -> Figures {
    let bench = Bench::new(None);
    let long = || say(&"Some ordinary words, over and over.\n\n".repeat(2_800));
    bench.mock.script("main", (0..10).map(|turn| long().and(read(turn, 3))).chain([say("THE END")]));
    bench.mock.script("fork", [say("Working").endless()]);
    let (mut terminal, _) = bench.launch(&[]);
    terminal.submit("Play [[main]]");
    terminal.see("THE END");
    let before = memory_mb(terminal.pid(), "VmRSS");
    for _ in 0..20 {
        terminal.send("/subtask Play [[fork]]\r");
        spin("a fork", || bench.mock.take_requests().iter().any(|request| request.script == "fork"));
    }
    sleep(Duration::from_secs(1));
    vec![("memory for each fork of 1 MB, MB".into(), (memory_mb(terminal.pid(), "VmRSS") - before) / 20.0)]
}
