//! Acts on one agent, from the tree's keys or from a slash command, and on all of them at once.

use super::{App, Focus, dialogs::FieldPurpose};
use crate::{
    protocol::{Action, Capability},
    session::{Agent, AgentId, Entry, Level, Millis, Role, Source, Status, format},
    tui::{
        keys::{KeyAction, KeyContext},
        tree::Tree,
        views,
    },
};

const STOP_ALL_SPAN: Millis = 3_000;

const HOOK_ADVICE: &str = "Run `brood hook install` once to stop or cap Claude Code's subagents from here. \
    A stop then takes effect at that agent's next tool call; a command already running is not interrupted.";

impl App {
    /// The fork panel if it has the focus, or else the tree.
    pub(super) fn tree_mut(&mut self) -> &mut Tree {
        if self.focus == Focus::Forks { &mut self.front.forks } else { &mut self.front.tree }
    }

    pub(super) fn selected(&self) -> Option<&Agent> {
        let tree = if self.focus == Focus::Forks { &self.front.forks } else { &self.front.tree };
        self.front.replica.session.agents.get(tree.selected()?)
    }

    /// Why one of the tree's acts would do nothing to this agent.
    pub(super) fn obstacle_for(&self, action: KeyAction, agent: &Agent) -> Option<&'static str> {
        let session = &self.front.replica.session;
        let is_main = agent.parent.is_none();
        let is_idle =
            || if is_main { session.at_work().len() == 0 } else { !session.subtree(agent).any(Agent::is_at_work) };
        match action {
            KeyAction::Stop if is_idle() => Some("Nothing is at work there"),
            KeyAction::Pause if agent.held.is_none() && is_idle() => Some("Nothing is at work there"),
            KeyAction::Pause if agent.held.is_none() && session.hold_on(agent).is_some() => {
                Some("It is held from higher up the tree; release it there")
            }
            KeyAction::Resume if agent.is_at_work() => Some("It is still at work"),
            KeyAction::Resume if is_main && agent.status == Status::Done => {
                Some("The main conversation is ready for a prompt")
            }
            KeyAction::Resume | KeyAction::Budget | KeyAction::TurnLimit
                if agent.spawn.one_shot && !agent.is_at_work() =>
            {
                Some("It answers once and cannot be resumed")
            }
            KeyAction::CopyReport if agent.runs.iter().all(|run| run.ended.is_none()) => {
                Some("It has not reported yet")
            }
            KeyAction::Diff if agent.worktree.as_ref().is_none_or(|it| it.removed) => Some("It has no worktree"),
            KeyAction::SaveAgent if is_main || agent.is_fork() => Some("Only a subagent can be saved as an agent file"),
            _ => None,
        }
    }

    pub(super) fn act_in_tree(&mut self, action: KeyAction) {
        if action.row().context != KeyContext::Agents {
            let tree = if self.focus == Focus::Forks { &mut self.front.forks } else { &mut self.front.tree };
            tree.navigate(action, &self.front.replica.session);
        } else if let Some(id) = self.selected().map(|agent| agent.id.clone()) {
            self.act_on(action, &id);
        }
    }

    pub(super) fn act_on(&mut self, action: KeyAction, id: &AgentId) {
        let Some(agent) = self.front.replica.session.agent(id) else { return };
        let (id, label) = (id.clone(), format::excerpt(&agent.label(), 40));
        match action {
            KeyAction::Open => self.open_agent(&id),
            KeyAction::Stop if id.is_main() => {
                let (question, action) = match self.front.replica.session.info.source {
                    Source::Brood => ("Stop the main conversation and every agent?", Action::Stop(id)),
                    Source::ClaudeCode => ("Stop every subagent at its next tool call?", Action::StopSubagents),
                };
                self.confirm_action(question, action);
            }
            KeyAction::Stop => self.send_action(Action::Stop(id)),
            KeyAction::Pause if self.is_held(agent) => self.send_action(Action::Release(id)),
            KeyAction::Pause => self.send_action(Action::Pause(id)),
            KeyAction::Resume => self.send_action(Action::Resume(id)),
            KeyAction::Context => self.show_view(views::context(id)),
            KeyAction::Diff => self.show_view(views::worktree(id)),
            KeyAction::Budget => {
                let used = match agent.budget.used(&agent.subtree) {
                    Some(_) => format::budget(&agent.budget, &agent.subtree),
                    None => format!("{} so far", format::spend(&agent.subtree)),
                };
                self.ask(format!("Budget for {label} ({used})"), "", FieldPurpose::Budget(id));
            }
            KeyAction::TurnLimit => {
                let limit = agent.turn_limit.map(|limit| format!(" of {limit}")).unwrap_or_default();
                self.ask(
                    format!("Turn limit for {label} (at {}{limit})", agent.turns()),
                    "",
                    FieldPurpose::TurnLimit(id),
                );
            }
            KeyAction::SaveAgent => self.ask(format!("Save {label} as"), "", FieldPurpose::AgentName(id)),
            KeyAction::CopyReport => {
                self.copying = Some(id);
                self.finish_copying();
            }
            _ => {}
        }
    }

    /// Whether the pause key would release it. The spawn limit holds a whole session, so `main` stands for it.
    pub(super) fn is_held(&self, agent: &Agent) -> bool {
        agent.held.is_some()
            || agent.status == Status::Paused
            || agent.parent.is_none() && self.front.attention.is_at_spawn_limit
    }

    pub(super) fn finish_copying(&mut self) {
        let Some(entries) = self.copying.as_ref().and_then(|agent| self.front.replica.entries.get(agent)) else {
            return;
        };
        let report = entries.iter().rev().find_map(|entry| match entry {
            Entry::Report { text, .. } => Some(text.to_string()),
            _ => None,
        });
        let last_reply = || {
            entries.iter().rev().find_map(|entry| match entry {
                Entry::Message(message) if message.role == Role::Assistant => {
                    Some(message.text()).filter(|it| !it.is_empty())
                }
                _ => None,
            })
        };
        match report.or_else(last_reply) {
            Some(text) => self.copy(text),
            None => self.say(Level::Info, "It left no report"),
        }
        self.copying = None;
    }

    /// The agents that the stop chord would end. Esc cannot reach Claude Code's foreground ones, so there it ends all.
    pub(super) fn stoppable(&self) -> impl Iterator<Item = &Agent> {
        let session = &self.front.replica.session;
        let is_behind = |agent: &&Agent| {
            session.info.source == Source::ClaudeCode || session.lineage(agent).any(|it| it.spawn.background)
        };
        session.at_work().filter(|agent| agent.parent.is_some()).filter(is_behind)
    }

    pub(super) fn stop_all_if_repeated(&mut self) {
        if self.is_repeat(KeyAction::StopAll, STOP_ALL_SPAN) {
            return self.stop_all();
        }
        let noun =
            if self.front.replica.session.info.source == Source::Brood { "background agent" } else { "subagent" };
        let (key, agents) = (self.shared.keys.label(KeyAction::StopAll), format::count(self.stoppable().count(), noun));
        self.say_until_disarmed(Level::Warning, format!("Press {key} again to stop {agents}"));
    }

    pub(super) fn stop_all(&mut self) {
        self.send_action(match self.front.replica.session.info.source {
            Source::Brood => Action::StopBackground,
            Source::ClaudeCode => Action::StopSubagents,
        });
    }

    pub(super) fn next_alarm(&mut self) {
        let from =
            self.selected().filter(|_| self.context() == KeyContext::Agents).map_or(usize::MAX, |agent| agent.index);
        let tab = &mut self.front;
        let session = &tab.replica.session;
        let Some(agent) = tab.attention.next_after(from).map(|index| &session.agents[index]) else { return };
        if let Some(pending) = session.questions.iter().find(|pending| pending.agent == agent.id) {
            tab.questions.turn_to(pending.id);
            tab.questions.put_off(false);
        }
        let is_in_tree = tab.tree.reveal(session, &tab.attention, agent);
        let focus =
            if !is_in_tree && tab.forks.reveal(session, &tab.attention, agent) { Focus::Forks } else { Focus::Agents };
        self.set_focus(focus);
    }

    /// Says why the session in front cannot do something, and what can be done instead.
    pub(super) fn explain_watching(&mut self, hook_would_help: bool) {
        let (session, capabilities) = (&self.front.replica.session, &self.front.replica.capabilities);
        let sessions = self.shared.keys.label(KeyAction::Sessions);
        let why = match session.info.source {
            _ if !self.has_session() => format!("No session is open yet; {sessions} lists them"),
            Source::Brood if !session.open => format!("This session has ended; resume it from the list ({sessions})"),
            _ if !session.open => "This session has ended".into(),
            Source::ClaudeCode if hook_would_help && capabilities.has(Capability::Terminate) => {
                return self.confirm_termination(&format!("{HOOK_ADVICE}\n\n"));
            }
            Source::ClaudeCode if hook_would_help => HOOK_ADVICE.into(),
            _ => "This session is only watched here; do that in the terminal where it runs".into(),
        };
        self.say(Level::Warning, why);
    }

    pub(super) fn confirm_termination(&mut self, preface: &str) {
        let question = format!("{preface}End this whole Claude Code session now, by signal, with all its agents?");
        self.confirm_action(&question, Action::Terminate);
    }
}
