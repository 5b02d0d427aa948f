//! Opening and scrolling one session whose main conversation is the whole of it, which is the worst case.

use std::{fs, time::Instant};

use crate::{
    bench::{Bench, Figures, PAGE_DOWN, PAGE_UP, cpu_ms, frame_cpu_ms, memory_mb, millis, read, spin},
    generator::{Generator, LAST_WORDS},
    support::{home::Home, mock::say},
};

pub const SIZES: [(&str, usize); 2] = [("100 MB", 100_000_000), ("1 MB", 1_000_000)];
/// The pages scrolled up and then down again. The short session has more than these.
const PAGES: usize = 5;

/// Returns its id.
pub fn of_claude_code(bench: &Bench, bytes: usize) -> String {
    Generator::new(bytes as u64).session(&bench.home.path("~/.claude"), bytes, 0)
}

/// Runs one turn of twelve reads, and repeats its saved lines under new ids. Returns the session's id.
pub fn of_brood(Bench { home, mock }: &Bench, bytes: usize) -> String {
    let reads = (0..12).map(|turn| say("Let me look at the next part.").and(read(turn, 80)));
    mock.script("main", reads.chain([say(&format!("I changed `total` so that it **rounds once**.\n\n{LAST_WORDS}"))]));
    let id = home.ask("main", &[])["session_id"].as_str().expect("an id").to_owned();
    let paths = ["events.jsonl", "main.jsonl"].map(|name| home.data_dir().join("sessions").join(&id).join(name));
    let texts = paths.each_ref().map(|path| fs::read_to_string(path).expect("a saved session"));
    // The first line of each file opens the session or its conversation.
    let parts = texts.each_ref().map(|text| text.split_at(text.find('\n').expect("a first line") + 1));
    let turns = bytes / parts.iter().map(|(_, turn)| turn.len()).sum::<usize>();
    for (path, (opening, turn)) in paths.iter().zip(parts) {
        let copy = |number| {
            turn.replace("toolu_", &format!("toolu_{number}_"))
                .replace("\"request\":\"", &format!("\"request\":\"{number}"))
        };
        fs::write(path, opening.to_owned() + &(0..turns).map(copy).collect::<String>()).expect("a written file");
    }
    id
}

/// From the start of the process to the conversation's last words on screen; then the CPU time of a page key.
pub fn open_and_scroll(home: &Home, command: &str, ids: &[String]) -> Figures {
    let figures = |(id, (size, _)): (&String, (&str, usize))| {
        let (began, mut terminal) = (Instant::now(), home.terminal(&[command, id]));
        spin("the last words", || terminal.text().contains(LAST_WORDS));
        let (opened, opening_cpu) = (millis(began), cpu_ms(terminal.pid()));
        let page = frame_cpu_ms(&mut terminal, &[[PAGE_UP; PAGES], [PAGE_DOWN; PAGES]].concat());
        [
            (format!("{size}, open, ms"), opened),
            (format!("{size}, open, CPU, ms"), opening_cpu),
            (format!("{size}, a page scrolled, CPU, ms"), page),
            (format!("{size}, peak memory, MB"), memory_mb(terminal.pid(), "VmHWM")),
        ]
    };
    ids.iter().zip(SIZES).flat_map(figures).collect()
}
