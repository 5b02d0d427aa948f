//! `brood stop`.

use std::{process::ExitCode, thread, time::Duration};

use anyhow::{anyhow, ensure};

use crate::{
    claude_code::Detail,
    cli::say,
    monitor::{SessionDirectory, SessionFollower, SessionLocation, now},
    protocol::Action,
    session::format,
};

/// How long `brood stop` waits for another brood to confirm.
const CONFIRMATION_MILLIS: u64 = 5_000;
const CONFIRMATION_STEP: Duration = Duration::from_millis(25);

/// `brood stop`: an agent's subtree, or every subagent.
pub fn run(directory: &SessionDirectory, session: &str, agent: Option<&str>) -> anyhow::Result<ExitCode> {
    let (place, processes) = (directory.find(session)?, directory.processes());
    let mut followed = SessionFollower::open(directory, &place, Detail::Totals, &processes)?;
    let action = match agent.map(|agent| followed.session().find(agent)) {
        Some(Ok(agent)) => Action::Stop(agent.id.clone()),
        Some(Err(problem)) => return Err(anyhow!("{}", format::printable(&problem))),
        None => Action::StopSubagents,
    };
    let targets: Vec<_> = action.stop_targets(followed.session()).map(|agent| agent.index).collect();
    let told = directory.act(&followed, &action)?;
    if matches!(place, SessionLocation::ClaudeCode(_)) || targets.is_empty() {
        return say(told.as_deref().unwrap_or("No agent is at work there."));
    }
    let (agents, patience) = (format::count(targets.len(), "agent"), now() + CONFIRMATION_MILLIS);
    while targets.iter().any(|&index| followed.session().agents[index].is_at_work()) {
        ensure!(
            now() < patience,
            "the stop of {agents} was sent but is not confirmed yet; see `brood show {}`",
            followed.id
        );
        thread::sleep(CONFIRMATION_STEP);
        followed.poll(&processes, now())?;
    }
    say(&format!("Stopped {agents}."))
}
