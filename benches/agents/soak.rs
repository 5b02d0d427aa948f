//! How brood's memory moves over twenty minutes, with twenty agents at work.

use std::{
    ops::RangeBounds,
    thread::sleep,
    time::{Duration, Instant},
};

use crate::{
    bench::{Bench, Figures, memory_mb, read},
    support::{
        mock::{Answer, launch, say, together},
        terminal::Terminal,
    },
};

const MINUTES: u32 = 20;
const AGENTS: usize = 20;
/// This many turns take most of a minute.
const TURNS: usize = 22;

/// The agents never end. Their windows fill about once a minute, and are compacted.
pub fn same_agents() -> Figures {
    let mut bench = Bench::new(None);
    bench.home.env.insert("CLAUDE_CODE_AUTO_COMPACT_WINDOW".into(), "100000".into());
    let (filling, summary) = (turn(TURNS - 1).input_tokens(90_000), say("Go on with [[child]]."));
    let mut terminal = launch_with(&bench, (0..TURNS - 1).map(turn).chain([filling, summary]));
    terminal.send("Play [[wave]]\r");
    each_minute(&bench, &mut terminal, AGENTS.., |_| {})
}

/// Each minute a prompt starts new agents, which end within it.
pub fn new_agents() -> Figures {
    let bench = Bench::new(None);
    let mut terminal = launch_with(&bench, (0..TURNS).map(turn).chain([say("A report.")]));
    each_minute(&bench, &mut terminal, AGENTS..=AGENTS, |terminal| terminal.send("Play [[wave]]\r"))
}

fn turn(turn: usize) -> Answer {
    say(&"Sixteen letters ".repeat(32)).and(read(turn * 33, 33)).paced(Duration::from_millis(50))
}

fn launch_with(bench: &Bench, child: impl Iterator<Item = Answer>) -> Terminal {
    bench.mock.script("wave", [together((0..AGENTS).map(|_| launch("child", "general-purpose")))]);
    bench.mock.script("child", child);
    bench.launch(&[]).0
}

fn each_minute(
    bench: &Bench,
    terminal: &mut Terminal,
    expected: impl RangeBounds<usize>,
    begin: impl Fn(&mut Terminal),
) -> Figures {
    let (began, mut figures) = (Instant::now(), Figures::new());
    for minute in 1..=MINUTES {
        begin(terminal);
        sleep((Duration::from_secs(60) * minute).saturating_sub(began.elapsed()));
        let last_steps = bench.mock.take_requests().iter().filter(|request| request.step == TURNS).count();
        assert!(expected.contains(&last_steps), "agents got through their turns {last_steps} times in a minute");
        if minute == 1 || minute % 5 == 0 {
            figures.push((format!("memory after minute {minute}, MB"), memory_mb(terminal.pid(), "VmRSS")));
        }
    }
    figures
}
