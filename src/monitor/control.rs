//! Acting on a session that another process runs, and the hook that makes this possible for Claude Code's.

use anyhow::{Context, bail, ensure};

use super::{ClaudeProcesses, SessionDirectory, followed::SessionFollower};
use crate::{
    claude_code::{AgentNote, hook},
    protocol::{Action, Capabilities, Capability},
    session::{AgentId, Reason, Session, Source, format},
};

impl SessionDirectory {
    pub fn capabilities(
        &self,
        followed: &SessionFollower,
        processes: &ClaudeProcesses,
        has_hook: bool,
    ) -> Capabilities {
        use Capability::{Budget, InstallHook, Pause, Stop, StopMain, Terminate};
        let id = &followed.id;
        match (followed.session().info.source, followed.is_live()) {
            (Source::Brood, false) => Capabilities::none("This session has ended; resume it from the list (/sessions)"),
            (Source::Brood, true) => Capabilities::none("Another brood runs this session; do that in its terminal")
                .with([Stop, StopMain, Pause, Budget]),
            (Source::ClaudeCode, false) => {
                Capabilities::none(&format!("This session has ended; `claude --resume {id}` takes it up"))
            }
            (Source::ClaudeCode, true) => {
                let mut capabilities = Capabilities::none("Claude Code runs this session; do that in its own terminal");
                if processes.contains_key(id) {
                    capabilities = capabilities.with([Terminate]);
                }
                if has_hook {
                    return capabilities.with([Stop, Budget]);
                }
                let reason = "That takes a hook in Claude Code's settings: `brood hook install` adds it";
                capabilities.with([InstallHook]).without([Stop, Budget], reason)
            }
        }
    }

    /// Carries out an action, and returns what to tell the user, if the tree does not say it all.
    pub fn act(&self, followed: &SessionFollower, action: &Action) -> anyhow::Result<Option<String>> {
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
            self.claude.add_note(id, agents, &mark).context("cannot save the request for the hook")
        };
        match action {
            Action::Stop(_) | Action::StopBackground | Action::StopSubagents => {
                let mut targets: Vec<_> = action.stop_targets(session).map(|agent| agent.id.clone()).collect();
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
                mark(&targets, AgentNote::Stop(Reason::User))?;
                Ok(Some(format!(
                    "Stopping {} at the next tool call. A command that is already running is not interrupted, and the \
                     main conversation goes on.",
                    format::count(count, "agent")
                )))
            }
            Action::SetBudget { agent, budget } => {
                mark(std::slice::from_ref(agent), AgentNote::Budget(*budget))?;
                Ok(Some("While brood watches, subagents under a spent budget stop at their next tool call.".into()))
            }
            Action::InstallHook => {
                let program = std::env::current_exe().context("cannot tell where brood is installed")?;
                hook::install(&self.claude, &hook::entry(&program)?)?;
                Ok(Some(format!(
                    "Added the hook to {}. `brood hook uninstall` removes it.",
                    self.claude.settings_file().display()
                )))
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
