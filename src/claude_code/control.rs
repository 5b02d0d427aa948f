//! Carries out the user's actions on a session that Claude Code's own screen runs, by way of the hook.

use anyhow::{Context, bail, ensure};

use super::{
    Home, TranscriptReader,
    hook::{
        self, Installed,
        approval::{self, HoldRequest},
        notes::AgentNote,
    },
};
use crate::{
    protocol::Action,
    session::{Agent, AgentId, Reason, Session, format, guard},
};

/// Claude Code saves a hook's context of more than 10,000 characters to a file, and gives the agent only its start.
const LONGEST_MESSAGE: usize = 9_000;

/// One watched session, as far as it has been read, and the folders through which its hook is reached.
pub struct Control<'a> {
    pub home: &'a Home,
    pub reader: &'a TranscriptReader,
}

impl Control<'_> {
    /// Returns what to tell the user, if the tree does not show it all.
    pub fn act(&self, action: &Action) -> anyhow::Result<Option<String>> {
        match action {
            Action::Stop(_) | Action::StopBackground | Action::StopSubagents => self.stop(action).map(Some),
            Action::SetBudget { agent, budget } => {
                self.note(std::slice::from_ref(agent), &AgentNote::Budget(*budget))?;
                Ok(Some("While brood is open, subagents under a spent budget get no further tool call.".into()))
            }
            Action::Pause(agent) => self.pause(self.agent(agent)?).map(Some),
            Action::Unpause(agent) => self.unpause(self.agent(agent)?).map(|()| None),
            Action::Say { agent, text } if !agent.is_main() => self.steer(self.agent(agent)?, text),
            Action::Answer { id, answer } => {
                let pending = self.session().questions.iter().find(|pending| pending.id == *id);
                let shown = pending.context(approval::GONE)?.question.clone();
                self.send(*id, &HoldRequest::Answer { shown, answer: answer.clone() }).map(|()| None)
            }
            Action::KeepQuestion(id) => self.send(*id, &HoldRequest::Keep).map(|()| None),
            Action::HandBack(id) => {
                self.send(*id, &HoldRequest::HandBack)?;
                Ok(Some("Handed back; answer it in Claude Code's own terminal.".into()))
            }
            _ => bail!("Claude Code runs this session; do that in its own terminal"),
        }
    }

    /// Tells the hook of each teammate in a pane which session leads it. That hook is given only the teammate's own session.
    pub fn link_panes(&self) -> anyhow::Result<()> {
        for pane in self.reader.pane_sessions().filter(|pane| self.home.orders(pane).lead().is_none()) {
            let note = AgentNote::TeammateOf(self.session().info.id.clone());
            self.home.add_note(pane, &[AgentId::main()], &note).context("cannot reach the hook of a teammate")?;
        }
        Ok(())
    }

    fn session(&self) -> &Session {
        self.reader.session()
    }

    fn agent(&self, id: &AgentId) -> anyhow::Result<&Agent> {
        self.session().agent(id).context("this session has no such agent")
    }

    fn note(&self, agents: &[AgentId], note: &AgentNote) -> anyhow::Result<()> {
        ensure!(
            hook::is_installed(self.home),
            "controlling an agent of Claude Code takes a hook in its settings: run `brood hook install`, which also \
             works on sessions that are running. Without it, /terminate in `brood watch` ends the whole session"
        );
        self.link_panes()?;
        self.home.add_note(&self.session().info.id, agents, note).context("cannot save the request for the hook")
    }

    fn ensure_hook_is_current(&self) -> anyhow::Result<()> {
        ensure!(
            hook::installed(self.home) != Installed::StopOnly,
            "the hook that is installed can only stop agents: run `brood hook install` to upgrade it"
        );
        Ok(())
    }

    fn send(&self, question: u64, request: &HoldRequest) -> anyhow::Result<()> {
        self.reader.held_approval(question).context(approval::GONE)?.send(request)
    }

    fn stop(&self, action: &Action) -> anyhow::Result<String> {
        let session = self.session();
        let is_target = |agent: &&Agent| {
            agent.parent.is_some() && (agent.is_at_work() || agent.is_idle()) && action.stops(agent, session)
        };
        let mut targets: Vec<_> = session.agents.iter().filter(is_target).map(|agent| agent.id.clone()).collect();
        let count = targets.len();
        if count == 0 {
            return Ok("No subagent is at work there.".into());
        }
        // A root that has ended would be woken by the reports of its children, so it is stopped too.
        if let Action::Stop(root) = action
            && !root.is_main()
            && !targets.contains(root)
        {
            targets.push(root.clone());
        }
        self.note(&targets, &AgentNote::Stop(Reason::User))?;
        Ok(format!(
            "Stopping {} at the next tool call. A command that is already running is not interrupted, and the main \
             conversation goes on.",
            format::count(count, "agent")
        ))
    }

    fn pause(&self, agent: &Agent) -> anyhow::Result<String> {
        self.ensure_hook_is_current()?;
        ensure!(agent.parent.is_none() || !agent.status.is_end(), "that agent has already ended");
        self.home.announce_screen().context("cannot tell the hook that brood is open")?;
        self.note(std::slice::from_ref(&agent.id), &AgentNote::Pause(Reason::User))?;
        Ok("Pausing at the next tool call. The pause ends when the last brood closes.".into())
    }

    /// Lifts every pause in a subtree. The error tells what still keeps its first agent from going on.
    fn unpause(&self, root: &Agent) -> anyhow::Result<()> {
        let session = self.session();
        let orders = self.home.orders(&session.info.id);
        // An ancestor that has ended no longer shows its pause, so the user could not lift it there.
        let hidden = session.lineage(root).skip(1).filter(|above| above.pause.is_none());
        let is_lifted = |agent: &&Agent| match orders.pause(&agent.id) {
            Some(Reason::Budget) => guard::spent_budget(session, agent).is_none(),
            pause => pause.is_some(),
        };
        let lifted: Vec<_> =
            session.subtree(root).chain(hidden).filter(is_lifted).map(|agent| agent.id.clone()).collect();
        self.note(&lifted, &AgentNote::Unpause)?;
        if let Some(above) = session.lineage(root).skip(1).find(|above| above.pause == Some(Reason::User)) {
            bail!("the agent is paused with {}; unpause that one", above.label());
        }
        if let Some(owner) = guard::spent_budget(session, root) {
            let spent = format::budget(&owner.budget, &owner.subtree);
            bail!("the budget of {} is spent ({spent}); raise it to go on", owner.label());
        }
        Ok(())
    }

    fn steer(&self, agent: &Agent, text: &str) -> anyhow::Result<Option<String>> {
        self.ensure_hook_is_current()?;
        ensure!(!agent.status.is_end(), "that agent has ended, and only Claude Code's own terminal can resume it");
        let unread = self.home.orders(&self.session().info.id);
        let texts = unread.unread(&agent.id).iter().map(|(_, text)| text.as_str()).chain([text]);
        ensure!(
            texts.map(|text| text.encode_utf16().count() + 2).sum::<usize>() <= LONGEST_MESSAGE,
            "a hook passes on at most {LONGEST_MESSAGE} characters at a time; put the text in a file, and name that"
        );
        let addressee = std::slice::from_ref(&agent.id);
        self.note(addressee, &AgentNote::Message { id: fastrand::u64(..), text: text.into() })?;
        // A looping agent waits for a word from the user.
        if agent.pause == Some(Reason::Loop) {
            self.note(addressee, &AgentNote::Unpause)?;
        }
        if agent.is_idle() {
            return Ok(Some("This teammate is idle, and reads that once Claude Code wakes it.".into()));
        }
        Ok(None)
    }
}
