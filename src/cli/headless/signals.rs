//! The signals that end a headless run.

use std::{
    fs,
    io::{self, IsTerminal},
};

use tokio::signal::unix::{Signal, SignalKind, signal};

pub struct EndingSignals(Vec<(SignalKind, Signal)>);

impl EndingSignals {
    /// Handles SIGTERM and SIGINT, and SIGHUP unless the caller asked for that to be ignored, as `nohup` does.
    pub fn listen() -> io::Result<Self> {
        let mut kinds = vec![SignalKind::terminate(), SignalKind::interrupt()];
        if !ignores_hangup() {
            kinds.push(SignalKind::hangup());
        }
        kinds.into_iter().map(|kind| Ok((kind, signal(kind)?))).collect::<io::Result<_>>().map(Self)
    }

    /// The number of the next signal to arrive.
    pub async fn next(&mut self) -> i32 {
        let arrivals = self.0.iter_mut().map(|(_, signal)| Box::pin(signal.recv()));
        let (_, which, _) = futures::future::select_all(arrivals).await;
        self.0[which].0.as_raw_value()
    }
}

/// Only Linux tells a signal's disposition to safe code. Elsewhere, a run that prints to no terminal ignores a hangup.
fn ignores_hangup() -> bool {
    let status = fs::read_to_string("/proc/self/status").unwrap_or_default();
    let mask = status.lines().find_map(|line| u64::from_str_radix(line.strip_prefix("SigIgn:")?.trim(), 16).ok());
    match mask {
        Some(ignored) => ignored & (1 << (SignalKind::hangup().as_raw_value() - 1)) != 0,
        None => !io::stdout().is_terminal() && !io::stderr().is_terminal(),
    }
}
