//! `brood stop`.

use std::{
    process::ExitCode,
    thread,
    time::{Duration, Instant},
};

use anyhow::{anyhow, ensure};

use crate::{claude_code::Detail, cli::say, monitor::SessionDirectory, protocol::Action, session::format};

/// How long to wait for the session's journal to confirm the stop.
const PATIENCE: Duration = Duration::from_secs(5);
const POLL_PAUSE: Duration = Duration::from_millis(25);

/// Stops an agent's subtree, or every subagent.
pub fn run(directory: &SessionDirectory, session: &str, agent: Option<&str>) -> anyhow::Result<ExitCode> {
    let mut follower = directory.open(session, Detail::Totals)?;
    let action = match agent.map(|agent| follower.session().find(agent)) {
        Some(Ok(agent)) => Action::Stop(agent.id.clone()),
        Some(Err(problem)) => return Err(anyhow!("{}", format::printable(&problem))),
        None => Action::StopSubagents,
    };
    let targets: Vec<_> = action.stop_targets(follower.session()).map(|agent| agent.index).collect();
    let outcome = follower.reader().act(&action)?;
    if !follower.reader().controls_itself() || targets.is_empty() {
        return say(outcome.as_deref().unwrap_or("No agent is at work there."));
    }
    let agents = format::count(targets.len(), "agent");
    let (began, processes) = (Instant::now(), directory.processes());
    while targets.iter().any(|&index| !follower.session().agents[index].status.is_end()) {
        ensure!(
            began.elapsed() < PATIENCE,
            "the stop of {agents} was sent but is not confirmed yet; see `brood show {}`",
            follower.id()
        );
        thread::sleep(POLL_PAUSE);
        follower.poll(&processes)?;
    }
    say(&format!("Stopped {agents}."))
}
