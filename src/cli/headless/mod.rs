//! `brood -p`: one prompt, run until nothing is at work.

mod output;

use std::{
    io::{self, IsTerminal, Read},
    process::ExitCode,
};

use anyhow::{Context, ensure};
use tokio::{
    signal::unix::{SignalKind, signal},
    sync::mpsc::unbounded_channel,
};

use super::{Start, agent_runtime, exit_by, warn};
use crate::{
    protocol::{Action, Change, Update},
    session::AgentId,
};
use output::Output;

const LARGEST_INPUT: u64 = 10 << 20;
/// Beside a prompt, how long an open pipe may stay silent before it is taken for one that nobody writes to.
const SILENT_PIPE: std::time::Duration = std::time::Duration::from_secs(3);

pub fn run(start: &Start) -> anyhow::Result<ExitCode> {
    let text = prompt(start.arguments.prompt.as_deref())?;
    let runtime = agent_runtime()?;
    let code = runtime.block_on(async {
        let (updates, mut queue) = unbounded_channel();
        let kinds = [SignalKind::terminate(), SignalKind::interrupt(), SignalKind::hangup()];
        let mut signals = kinds.into_iter().map(signal).collect::<io::Result<Vec<_>>>()?;
        let mut signalled = futures::future::select_all(signals.iter_mut().map(|signal| Box::pin(signal.recv())));
        let mut host = start.host(updates)?;
        let id = start.open(&mut host)?;
        host.send(&id, Action::Say { agent: AgentId::main(), text });
        host.sweep();

        let mut output = Output::new(start.arguments.output_format);
        let ending = loop {
            tokio::select! {
                biased;
                (_, which, _) = &mut signalled => break Some(kinds[which].as_raw_value()),
                update = queue.recv() => match update {
                    Some(Update::Session { change: Change::Settled, .. }) | None => break None,
                    Some(update) => output.hear(update),
                },
            }
        };
        host.shutdown().await;
        while let Ok(update) = queue.try_recv() {
            output.hear(update);
        }
        let code = output.finish()?;
        Ok(ending.map_or(code, exit_by))
    });
    runtime.shutdown_background();
    code
}

/// The argument, and whatever is piped in.
fn prompt(argument: Option<&str>) -> anyhow::Result<String> {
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
    ensure!(!parts.is_empty(), "-p needs a prompt, as an argument before any list of tools or on standard input");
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
