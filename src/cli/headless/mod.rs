//! `brood -p`: one prompt, run until nothing is at work.

mod output;
mod signals;
mod target;
mod totals;

use std::{
    io::{self, IsTerminal, Read},
    process::ExitCode,
    sync::mpsc,
    thread,
    time::Duration,
};

use anyhow::{Context, ensure};
use output::HeadlessOutput;
use signals::EndingSignals;
use tokio::sync::{mpsc::unbounded_channel, oneshot};

use super::{Start, agent_runtime, arguments::OutputFormat, exit_by, warn};
use crate::{
    protocol::{Action, Change, Update},
    server::RunningSession,
    session::AgentId,
};

const LARGEST_INPUT: u64 = 10 << 20;
/// Beside a prompt, how long an open pipe may stay silent before it is taken for one that nobody writes to.
const SILENT_PIPE: Duration = Duration::from_secs(3);
/// How long the result may take to print once a signal has asked the run to end.
const PRINTING_AFTER_SIGNAL: Duration = Duration::from_secs(2);

pub fn run(start: &Start) -> anyhow::Result<ExitCode> {
    let text = prompt(start.arguments.prompt.as_deref(), "-p")?;
    let runtime = agent_runtime()?;
    let code = runtime.block_on(run_to_end(start, text));
    runtime.shutdown_background();
    code
}

async fn run_to_end(start: &Start, text: String) -> anyhow::Result<ExitCode> {
    let mut signals = EndingSignals::listen()?;
    let (sender, mut updates) = unbounded_channel();
    let target = target::choose(start)?;
    let session = RunningSession::open(start.launch(), target, sender)?;
    session.send(Action::Say { agent: AgentId::main(), text });

    let (printer, mut printed) = start_printer(start.arguments.output_format);
    let mut signalled = None;
    let mut is_settled = false;
    let mut is_announced = false;
    while !is_settled && signalled.is_none() {
        if !is_announced && session.is_saved() {
            is_announced = true;
            session.announce(None);
        }
        let mut batch = Vec::new();
        tokio::select! {
            biased;
            signal = signals.next() => signalled = Some(signal),
            count = updates.recv_many(&mut batch, usize::MAX) => {
                is_settled = count == 0 || batch.iter().any(|it| matches!(it, Update::Session { change: Change::Settled, .. }));
                let _ = printer.send(batch);
            }
        }
    }
    session.shutdown().await;
    let _ = printer.send(std::iter::from_fn(|| updates.try_recv().ok()).collect());
    drop(printer);

    let signal = match signalled {
        Some(signal) => signal,
        None => tokio::select! {
            code = &mut printed => return code?,
            signal = signals.next() => signal,
        },
    };
    let _ = tokio::time::timeout(PRINTING_AFTER_SIGNAL, printed).await;
    Ok(exit_by(signal))
}

/// Starts the thread that prints. A reader that stalls blocks that thread alone, and neither an agent nor a stop.
fn start_printer(format: OutputFormat) -> (mpsc::Sender<Vec<Update>>, oneshot::Receiver<anyhow::Result<ExitCode>>) {
    let (sender, batches) = mpsc::channel::<Vec<Update>>();
    let (done, printed) = oneshot::channel();
    thread::spawn(move || {
        let mut output = HeadlessOutput::new(format);
        for update in batches.into_iter().flatten() {
            output.hear(update);
        }
        let _ = done.send(output.finish());
    });
    (sender, printed)
}

/// The prompt for `flag`: the argument, and whatever is piped in.
pub fn prompt(argument: Option<&str>, flag: &str) -> anyhow::Result<String> {
    let (mut piped, stdin) = (Vec::new(), io::stdin());
    if !stdin.is_terminal() && (argument.is_none() || has_input(&stdin)?) {
        stdin.take(LARGEST_INPUT + 1).read_to_end(&mut piped).context("cannot read the piped input")?;
    }
    ensure!(
        piped.len() as u64 <= LARGEST_INPUT,
        "the piped input is over 10 MB; save it to a file and name that in the prompt"
    );
    let piped = String::from_utf8_lossy(&piped);
    let parts = [argument.unwrap_or_default(), piped.trim_start_matches('\u{feff}')];
    let parts: Vec<_> = parts.into_iter().filter(|part| !part.trim().is_empty()).collect();
    ensure!(!parts.is_empty(), "{flag} needs a prompt, as an argument before any list of tools or on standard input");
    Ok(parts.join("\n\n"))
}

fn has_input(stdin: &io::Stdin) -> io::Result<bool> {
    use rustix::event::{PollFd, PollFlags, Timespec, poll};
    let ready = poll(&mut [PollFd::new(stdin, PollFlags::IN)], Timespec::try_from(SILENT_PIPE).ok().as_ref())? > 0;
    if !ready {
        warn("nothing came on standard input in 3 s, so it is left out; add `< /dev/null` to skip the wait");
    }
    Ok(ready)
}
