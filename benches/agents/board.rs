//! How soon the board answers a key, with one live session and with many.

use std::{
    thread::sleep,
    time::{Duration, Instant},
};

use crate::{
    bench::{Bench, Figures, cpu_ms, millis, percentile, read, spin},
    support::terminal::{ESCAPE, Terminal},
};

const SESSIONS: usize = 50;
const KEYS: usize = 200;
const BACKSPACE: &str = "\x7f";
/// The time between two pieces of a reply. A request then takes about a second, and each one changes its row.
const PACE: Duration = Duration::from_millis(150);
const QUIET_SPAN: Duration = Duration::from_secs(5);

/// A key is typed into the prompt of one working session, and then into the input of a board that lists many.
pub fn echo() -> Figures {
    let Bench { home, mock } = &Bench::new(None);
    home.write(&home.config_dir().join("config.toml").to_string_lossy(), "[detach]\nmax_usd = 0\n");
    mock.route("work", |request| read(request.step, 1).paced(PACE));
    let start = || home.run(&["--bg", "Play [[work]]"]).stdout.trim().to_owned();
    let mut ids = vec![start()];
    let mut alone = home.terminal(&["attach"]);
    alone.see("Ask for anything");
    let one = median_echo(&mut alone);
    drop(alone);

    ids.extend((1..SESSIONS).map(|_| start()));
    let began = Instant::now();
    let mut board = home.terminal(&["board"]);
    spin("every row", || board.text().contains(&format!("{SESSIONS} working")));
    let listed = millis(began);
    let before = cpu_ms(board.pid());
    sleep(QUIET_SPAN);
    let cpu_percent = (cpu_ms(board.pid()) - before) / QUIET_SPAN.as_secs_f64() / 10.0;
    board.press("n");
    board.see("New session in");
    let many = median_echo(&mut board);
    board.press(ESCAPE);
    for id in ids {
        home.run(&["end", &id]);
    }
    vec![
        ("echo in one session, ms".into(), one),
        (format!("echo with {SESSIONS} sessions, ms"), many),
        ("ratio of the two".into(), many / one),
        (format!("until all {SESSIONS} are listed, ms"), listed),
        ("CPU of the screen, %".into(), cpu_percent),
    ]
}

fn median_echo(terminal: &mut Terminal) -> f64 {
    let mut waits = Vec::new();
    for _ in 0..KEYS {
        let began = Instant::now();
        terminal.send("§");
        spin("an echo", || terminal.text().contains('§'));
        waits.push(millis(began));
        terminal.send(BACKSPACE);
        spin("the deletion", || !terminal.text().contains('§'));
        sleep(Duration::from_millis(10));
    }
    percentile(waits, 50)
}
