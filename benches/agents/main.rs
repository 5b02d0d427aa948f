//! What many agents cost, measured on the real binary from outside. `docs/performance.md` gives the method.

mod bench;
mod board;
mod detached;
mod growth;
mod sandbox;
mod soak;
mod workloads;

#[allow(dead_code, reason = "the tests use other parts of it")]
#[path = "../../tests/support/mod.rs"]
mod support;

use std::path::PathBuf;

use bench::{Bench, Figures};
use clap::{Parser, ValueEnum};

#[derive(Parser)]
struct Arguments {
    /// By default all but soak and waves, which take 20 minutes each
    workloads: Vec<Workload>,
    /// Also run the workloads that it can on this Claude Code binary
    #[arg(long, value_name = "PATH")]
    peer: Option<PathBuf>,
    /// Each figure is the median of this many runs
    #[arg(long, default_value = "3")]
    runs: std::num::NonZeroUsize,
    /// Cargo passes this
    #[arg(long, hide = true)]
    bench: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
enum Workload {
    Start,
    Tokens,
    Stop,
    Agents20,
    Agents200,
    Agents2000,
    Attach,
    Waiting,
    Board,
    Fold,
    Frame,
    Turns,
    Commands,
    Forks,
    Sandbox,
    Soak,
    Waves,
}

impl Workload {
    fn run(self, peer: Option<&PathBuf>) -> Figures {
        let new = || Bench::new(peer);
        match self {
            Self::Start => workloads::start(&new()),
            Self::Tokens => workloads::tokens(&new()),
            Self::Stop => workloads::stop(&new()),
            Self::Agents20 => workloads::fan_out(new(), 20),
            Self::Agents200 => workloads::fan_out(new(), 200),
            Self::Agents2000 => workloads::fan_out(new(), 2_000),
            Self::Attach => detached::attach(new()),
            Self::Waiting => detached::waiting(&new()),
            Self::Board => board::echo(),
            Self::Fold => growth::fold(),
            Self::Frame => growth::frame(),
            Self::Turns => growth::turns(),
            Self::Commands => growth::commands(),
            Self::Forks => growth::forks(),
            Self::Sandbox => sandbox::added_time(&new()),
            Self::Soak => soak::same_agents(),
            Self::Waves => soak::new_agents(),
        }
    }

    fn is_long(self) -> bool {
        matches!(self, Self::Soak | Self::Waves)
    }

    fn suits_the_peer(self) -> bool {
        matches!(self, Self::Start | Self::Tokens | Self::Stop | Self::Agents20 | Self::Agents200)
    }
}

fn main() {
    let Arguments { mut workloads, peer, runs, .. } = Arguments::parse();
    if !cfg!(target_os = "linux") {
        return eprintln!("The benchmark reads /proc, so it needs Linux.");
    }
    bench::allow_many_files();
    if workloads.is_empty() {
        workloads.extend(Workload::value_variants().iter().filter(|workload| !workload.is_long()));
    }
    println!("{:<52}{:>10}{}", "", "brood", if peer.is_some() { "      peer     ratio" } else { "" });
    for workload in workloads {
        let peer = peer.as_ref().filter(|_| workload.suits_the_peer());
        let (mut ours, mut theirs) = (Vec::new(), Vec::new());
        for _ in 0..if workload.is_long() { 1 } else { runs.get() } {
            ours.push(workload.run(None));
            theirs.extend(peer.map(|peer| workload.run(Some(peer))));
        }
        for (index, (label, _)) in ours[0].iter().enumerate() {
            let median = |runs: &[Figures]| bench::percentile(runs.iter().map(|run| run[index].1).collect(), 50);
            print!("{:<52}{:>10.2}", format!("{workload:?}: {label}"), median(&ours));
            if peer.is_some() {
                print!("{:>10.2}{:>10.3}", median(&theirs), median(&ours) / median(&theirs));
            }
            println!();
        }
    }
}
