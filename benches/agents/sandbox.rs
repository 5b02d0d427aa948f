//! The time that the sandbox adds to a command.

use std::{
    sync::{Arc, Mutex},
    time::Instant,
};

use serde_json::json;

use crate::{
    bench::{Bench, Figures, percentile},
    support::mock::{call, say},
};

const COMMANDS: usize = 100;
const FOLDERS: usize = 5_000;

/// The same commands with and without the sandbox, in a small project and in a large one. Two deny rules match at any
/// depth. There are no figures without a working bubblewrap.
pub fn added_time(bench: &Bench) -> Figures {
    let home = &bench.home;
    let doctor = home.run(&["doctor", "--sandbox"]);
    if let Some(error) = doctor.stdout.lines().find(|line| line.contains("does not work")) {
        eprintln!("{error}");
        return Figures::new();
    }
    home.write("~/.claude/settings.json", json!({"permissions": {"deny": ["Read(.env)", "Read(*.pem)"]}}).to_string());
    home.write("api/.env", "");
    let mut figures = Figures::new();
    for folders in [0, FOLDERS] {
        for file in 0..folders * 10 {
            home.write(&format!("src/{}/{}/{file}.rs", file / 500, file / 10), "");
        }
        let without = command_ms(bench, &["--allowedTools", "Bash"]);
        let with = command_ms(bench, &["--sandbox"]);
        figures.push((format!("a command outside, {} files, ms", folders * 10), without));
        figures.push((format!("added to it, {} files, ms", folders * 10), with - without));
    }
    figures
}

/// The median time from one request to the next, when each reply runs one command.
fn command_ms(Bench { home, mock }: &Bench, arguments: &[&str]) -> f64 {
    let arrivals = Arc::new(Mutex::new(Vec::new()));
    let noted = arrivals.clone();
    mock.route("main", move |request| {
        noted.lock().expect("the times").push(Instant::now());
        match request.step {
            COMMANDS => say("Done."),
            step => call("Bash", json!({"command": format!("echo {step} > count")})),
        }
    });
    home.write("count", "");
    home.ask("main", arguments);
    assert_eq!(home.read("count").trim(), (COMMANDS - 1).to_string(), "the commands did not run");
    let arrivals = arrivals.lock().expect("the times");
    percentile(arrivals.windows(2).map(|pair| (pair[1] - pair[0]).as_secs_f64() * 1e3).collect(), 50)
}
