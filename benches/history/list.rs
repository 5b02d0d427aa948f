//! Listing and totalling a long history. "Cold" is without brood's index; the files are in the page cache throughout.

use std::{fs, path::Path, process::Command, time::Instant};

use serde_json::Value;

use crate::{
    bench::{Figures, cpu_ms, memory_mb, millis, spin},
    generator::Generator,
    support::home::Home,
};

const SESSIONS: usize = 2_000;
const BYTES: usize = 1_000_000_000;

/// Returns how many tokens the history holds.
pub fn generate(home: &Home) -> u64 {
    let mut generator = Generator::new(1);
    generator.history(&home.path("~/.claude"), SESSIONS, BYTES);
    // Without this, the disk would still be writing during the first runs.
    rustix::fs::sync();
    generator.tokens
}

/// From the start of `brood --resume` to the first rows, and to the last total.
pub fn screen(home: &Home) -> Figures {
    forget_index(home);
    let figures = |index: &str| {
        let (began, terminal) = (Instant::now(), home.terminal(&["--resume"]));
        spin("the first rows", || terminal.text().contains("Find out why"));
        let painted = millis(began);
        spin("the totals", || terminal.text().contains(&format!("{SESSIONS} sessions")));
        let totalled = millis(began);
        spin("the index", || home.data_dir().join("index.json").exists());
        [
            (format!("list, {index}, first paint, ms"), painted),
            (format!("list, {index}, all totals, ms"), totalled),
            (format!("list, {index}, peak memory, MB"), memory_mb(terminal.pid(), "VmHWM")),
        ]
    };
    ["cold", "warm"].into_iter().flat_map(figures).collect()
}

/// Each program must arrive at the number of tokens that was written.
pub fn totals(home: &Home, tokens: u64, ccusage: Option<&Path>) -> Figures {
    forget_index(home);
    let mut figures = Figures::new();
    for index in ["cold", "warm"] {
        let rows = timed(&format!("totals, {index}"), home.command(&["sessions", "--json"]), &mut figures);
        let usages = rows.as_array().into_iter().flatten().filter_map(|row| row["totals"]["usage"].as_object());
        assert_eq!(usages.flat_map(|usage| usage.values()).filter_map(Value::as_u64).sum::<u64>(), tokens);
    }
    let _ = fs::remove_file(home.data_dir().join("usage.json"));
    for ledger in ["cold", "warm"] {
        let command = home.command(&["usage", "--json", "--since", "2000-01-01"]);
        let report = timed(&format!("usage, {ledger}"), command, &mut figures);
        let counts = report["totals"]["usage"].as_object().expect("four counts").values();
        assert_eq!(counts.filter_map(Value::as_u64).sum::<u64>(), tokens);
    }
    if let Some(ccusage) = ccusage {
        let mut command = Command::new(ccusage);
        command.args(["claude", "session", "--offline", "--json"]).current_dir(&home.project);
        command.env_clear().envs(&home.env);
        assert_eq!(timed("totals, ccusage", command, &mut figures)["totals"]["totalTokens"], tokens);
    }
    figures
}

fn timed(label: &str, mut command: Command, figures: &mut Figures) -> Value {
    let (began, cpu_before) = (Instant::now(), cpu_ms(std::process::id()));
    let output = command.output().expect("its output");
    figures.push((format!("{label}, ms"), millis(began)));
    figures.push((format!("{label}, CPU, ms"), cpu_ms(std::process::id()) - cpu_before));
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    serde_json::from_slice(&output.stdout).expect("JSON")
}

fn forget_index(home: &Home) {
    let _ = fs::remove_file(home.data_dir().join("index.json"));
}
