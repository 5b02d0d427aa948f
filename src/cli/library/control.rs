//! Acting on a session that another process runs, and the hook that makes this possible for Claude Code's.

use std::{io, process::ExitCode, thread, time::Duration};

use anyhow::{Context, anyhow, bail, ensure};

use super::{Library, Place, Processes, claude_home, followed::Followed, now, say};
use crate::{
    claude_code::{Detail, Mark, hook},
    config::Environment,
    session::{Action, Agent, AgentId, Capabilities, Reason, Session, Source, format},
};

/// How long `brood stop` waits for another brood to confirm.
const CONFIRMATION_MILLIS: u64 = 5_000;
const CONFIRMATION_STEP: Duration = Duration::from_millis(25);

impl Library {
    pub(super) fn capabilities(&self, followed: &Followed, processes: &Processes, has_hook: bool) -> Capabilities {
        let live = followed.is_live();
        match followed.session().info.source {
            Source::Brood => Capabilities { drive: false, stop: live, pause: live, budget: live, terminate: false },
            Source::ClaudeCode => Capabilities {
                stop: live && has_hook,
                budget: live && has_hook,
                terminate: processes.contains_key(&followed.id),
                ..Capabilities::default()
            },
        }
    }

    /// Carries out an action, and returns what to tell the user, if the tree does not say it all.
    pub(super) fn act(&self, followed: &Followed, action: &Action) -> anyhow::Result<Option<String>> {
        let (id, session) = (&followed.id, followed.session());
        match session.info.source {
            Source::Brood if !followed.is_live() => {
                bail!("this session is not running; `brood --resume {id}` takes it up")
            }
            Source::Brood => return Ok(self.store.send(id, action).map(|()| None)?),
            Source::ClaudeCode => {
                ensure!(followed.is_live(), "this session has ended; `claude --resume {id}` takes it up")
            }
        }
        let mark = |agents: &[AgentId], mark| {
            ensure!(
                hook::is_installed(&self.claude),
                "stopping a subagent of Claude Code takes a hook in its settings: run `brood hook install`, which \
                 also works on sessions that are running. Without it, /terminate in `brood watch` ends the whole session"
            );
            self.claude.mark(id, agents, &mark).context("cannot save the request for the hook")
        };
        match action {
            Action::Stop(_) | Action::StopBackground | Action::StopSubagents => {
                let mut targets: Vec<_> = stop_targets(session, action).map(|agent| agent.id.clone()).collect();
                targets.retain(|agent| !agent.is_main());
                let count = targets.len();
                if count == 0 {
                    return Ok(Some("No subagent is at work there.".into()));
                }
                // One that has ended would be woken by the reports of its children.
                if let Action::Stop(root) = action
                    && !root.is_main()
                    && !targets.contains(root)
                {
                    targets.push(root.clone());
                }
                mark(&targets, Mark::Stop(Reason::User))?;
                Ok(Some(format!(
                    "Stopping {} at the next tool call. A command that is already running is not interrupted, and the \
                     main conversation goes on.",
                    format::count(count, "agent")
                )))
            }
            Action::SetBudget { agent, budget } => {
                mark(std::slice::from_ref(agent), Mark::Budget(*budget))?;
                Ok(Some("While brood watches, subagents under a spent budget stop at their next tool call.".into()))
            }
            Action::Terminate => {
                let process = self.processes().remove(id).context("the process of this session is not known")?;
                process.terminate().with_context(|| format!("process {} was not ended", process.pid))?;
                Ok(Some(format!("Sent SIGTERM to Claude Code (process {}).", process.pid)))
            }
            Action::Pause(_) | Action::Release(_) => bail!("Claude Code's agents cannot be paused, only stopped"),
            _ => bail!("Claude Code runs this session; do that in its own terminal"),
        }
    }
}

/// The agents at work that a stop is meant for.
fn stop_targets<'a>(session: &'a Session, action: &'a Action) -> impl Iterator<Item = &'a Agent> {
    session.at_work().filter(move |agent| match action {
        Action::Stop(root) => session.lineage(agent).any(|above| above.id == *root),
        Action::StopBackground => session.lineage(agent).any(|above| above.spawn.background),
        _ => agent.parent.is_some(),
    })
}

/// `brood stop`: an agent's subtree, or every subagent.
pub fn stop(library: &Library, session: &str, agent: Option<&str>) -> anyhow::Result<ExitCode> {
    let (place, processes) = (library.find(session)?, library.processes());
    let mut followed = Followed::open(library, &place, Detail::Totals, &processes)?;
    let action = match agent.map(|agent| followed.session().find(agent)) {
        Some(Ok(agent)) => Action::Stop(agent.id.clone()),
        Some(Err(problem)) => return Err(anyhow!("{}", format::printable(&problem))),
        None => Action::StopSubagents,
    };
    let targets: Vec<_> = stop_targets(followed.session(), &action).map(|agent| agent.index).collect();
    let told = library.act(&followed, &action)?;
    if matches!(place, Place::ClaudeCode(_)) || targets.is_empty() {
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

/// `brood hook install`.
pub fn hook_install(environment: &Environment) -> anyhow::Result<ExitCode> {
    let home = claude_home(environment);
    let entry = hook::entry(&std::env::current_exe().context("cannot tell where brood is installed")?)?;
    let verb = if hook::install(&home, &entry)? { "Added to" } else { "Already in" };
    let effect = match hook::is_installed(&home) {
        true => {
            "brood can now stop a subagent of Claude Code at its next tool call, in running sessions too. A command \
             that is already running is not interrupted."
        }
        false => "It has no effect while `disableAllHooks` is set in that file.",
    };
    let (path, events) = (home.settings_file(), hook::EVENTS.map(|event| format!("hooks.{event}")).join(" and "));
    say(&format::printable(&format!(
        "{verb} {}, under {events}:\n\n{entry:#}\n\n{effect}\n`brood hook uninstall` removes the hook.",
        path.display()
    )))
}

/// `brood hook uninstall`.
pub fn hook_uninstall(environment: &Environment) -> anyhow::Result<ExitCode> {
    let home = claude_home(environment);
    let outcome = if hook::uninstall(&home)? { "Removed brood's hook from" } else { "brood has no hook in" };
    say(&format::printable(&format!("{outcome} {}.", home.settings_file().display())))
}

/// `brood hook answer`, which Claude Code runs with an event on standard input.
pub fn hook_answer(environment: &Environment) -> anyhow::Result<ExitCode> {
    match hook::answer(&claude_home(environment), io::stdin().lock()) {
        Some(answer) => say(&answer.to_string()),
        None => Ok(ExitCode::SUCCESS),
    }
}
