//! What a long history and a long session cost, measured on the real binary from outside. `docs/performance.md` gives
//! the method.

#[allow(dead_code, reason = "the other benchmark uses other parts of it")]
#[path = "../agents/bench.rs"]
mod bench;
mod generator;
mod list;
mod session;

#[allow(dead_code, reason = "the tests use other parts of it")]
#[path = "../../tests/support/mod.rs"]
mod support;

use std::{num::NonZeroUsize, path::PathBuf};

use bench::{Bench, Figures};
use clap::{Parser, ValueEnum};

#[derive(Parser)]
struct Arguments {
    /// By default all
    workloads: Vec<Workload>,
    /// The brood to measure
    #[arg(long, value_name = "PATH", default_value = support::home::BINARY)]
    program: PathBuf,
    /// Also total the history with this ccusage
    #[arg(long, value_name = "PATH")]
    ccusage: Option<PathBuf>,
    /// Each figure is the median of this many runs
    #[arg(long, default_value = "5")]
    runs: NonZeroUsize,
    /// Cargo passes this
    #[arg(long, hide = true)]
    bench: bool,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
enum Workload {
    /// 2,000 sessions of Claude Code, 1 GB in all
    History,
    /// A session of Claude Code of 100 MB, and a short one
    Watched,
    /// A session of brood of 100 MB, and a short one
    Resumed,
}

fn main() {
    let Arguments { mut workloads, program, ccusage, runs, .. } = Arguments::parse();
    if !cfg!(target_os = "linux") {
        return eprintln!("The benchmark reads /proc, so it needs Linux.");
    }
    if workloads.is_empty() {
        workloads.extend(Workload::value_variants());
    }
    let absolute = |path| std::path::absolute(path).expect("a path");
    let (program, ccusage) = (absolute(program), ccusage.map(absolute));
    for workload in workloads {
        let mut bench = Bench::new(None);
        bench.home.program = program.clone();
        let report = |measure: &dyn Fn() -> Figures| {
            let runs: Vec<_> = (0..runs.get()).map(|_| measure()).collect();
            for (index, (label, _)) in runs[0].iter().enumerate() {
                let median = bench::percentile(runs.iter().map(|run| run[index].1).collect(), 50);
                println!("{:<56}{median:>10.2}", format!("{workload:?}: {label}"));
            }
        };
        match workload {
            Workload::History => {
                let tokens = list::generate(&bench.home);
                report(&|| [list::screen(&bench.home), list::totals(&bench.home, tokens, ccusage.as_deref())].concat());
            }
            Workload::Watched => {
                let ids = session::SIZES.map(|(_, bytes)| session::of_claude_code(&bench, bytes));
                report(&|| session::open_and_scroll(&bench.home, "watch", &ids));
            }
            Workload::Resumed => {
                let ids = session::SIZES.map(|(_, bytes)| session::of_brood(&bench, bytes));
                report(&|| session::open_and_scroll(&bench.home, "--resume", &ids));
            }
        }
    }
}
