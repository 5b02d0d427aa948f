//! Actions on one agent, from the tree's keys or from a slash command, and on all agents at once.

use super::{App, Focus, dialogs::FieldPurpose, focus_grab::KEY_REPEAT_DELAY};
use crate::{
    protocol::{Action, Capability},
    session::{Agent, AgentId, BackgroundCommand, Entry, Level, Millis, Role, Status, format},
    tui::{
        available,
        keys::{KeyAction, KeyContext},
        tree::Tree,
        views,
    },
};

const STOP_ALL_SPAN: Millis = 3_000;

const HOOK_OFFER: &str = "Controlling an agent of Claude Code takes brood's current hook in Claude Code's settings. \
    A stop, a pause or a message then takes effect at that agent's next tool call.\n\nRun `brood hook install` now?";

impl App {
    /// The fork panel if it has the focus, or else the tree.
    pub(super) fn tree_mut(&mut self) -> &mut Tree {
        if self.focus == Focus::Forks { &mut self.front.forks } else { &mut self.front.tree }
    }

    fn tree(&self) -> &Tree {
        if self.focus == Focus::Forks { &self.front.forks } else { &self.front.tree }
    }

    pub(super) fn selected(&self) -> Option<&Agent> {
        self.front.replica.session.agents.get(self.tree().selected()?)
    }

    pub(super) fn selected_command(&self) -> Option<&BackgroundCommand> {
        self.tree().selected_command()
    }

    /// Why one of the tree's actions would do nothing to the row that is selected.
    pub(super) fn obstacle_in_tree(&self, action: KeyAction) -> Option<&'static str> {
        let Some(command) = self.selected_command() else { return self.obstacle_for(action, self.selected()?) };
        match action {
            KeyAction::Stop if !self.front.replica.session.commands.contains(command) => Some("That command has ended"),
            KeyAction::Stop | KeyAction::Open | KeyAction::NextAlarm | KeyAction::Sort | KeyAction::Filter => None,
            KeyAction::Timeline | KeyAction::Cost => None,
            _ if action.row().context == KeyContext::Agents => {
                Some("That key is for an agent, and this row is a command")
            }
            _ => None,
        }
    }

    /// Why one of the tree's actions would do nothing to this agent.
    pub(super) fn obstacle_for(&self, action: KeyAction, agent: &Agent) -> Option<&'static str> {
        let session = &self.front.replica.session;
        let is_main = agent.parent.is_none();
        let is_idle =
            || if is_main { session.at_work().len() == 0 } else { !session.subtree(agent).any(Agent::is_at_work) };
        match action {
            KeyAction::Stop if session.commands.iter().any(|command| command.agent == agent.id) => None,
            KeyAction::Stop if is_idle() && !agent.is_idle() => Some("Nothing is at work there"),
            KeyAction::Pause if agent.pause.is_none() && is_idle() => Some("Nothing is at work there"),
            KeyAction::Pause if agent.pause.is_none() && session.pause_on(agent).is_some() => {
                Some("An agent above this one is paused; unpause that one")
            }
            KeyAction::Resume if agent.is_at_work() => Some("This agent is still at work"),
            KeyAction::Resume if is_main && agent.status == Status::Done => {
                Some("The main conversation is idle; send it a prompt")
            }
            KeyAction::Resume | KeyAction::Budget | KeyAction::TurnLimit
                if agent.spawn.one_shot && !agent.is_at_work() =>
            {
                Some("This agent answers once and cannot be resumed")
            }
            KeyAction::Resume if available::is_stop_final(agent, &self.front.replica.capabilities) => {
                Some("In this session a stop is final, so this agent cannot be resumed")
            }
            KeyAction::CopyReport if agent.runs.iter().all(|run| run.ended.is_none()) => {
                Some("This agent has not reported yet")
            }
            KeyAction::SaveAgent if is_main || agent.is_fork() => Some("Only a subagent can be saved as an agent file"),
            _ => None,
        }
    }

    pub(super) fn act_in_tree(&mut self, action: KeyAction) {
        if action == KeyAction::Stop && self.is_stop_held() {
            return;
        }
        if action.row().context != KeyContext::Agents {
            let tree = if self.focus == Focus::Forks { &mut self.front.forks } else { &mut self.front.tree };
            tree.navigate(action, &self.front.replica.session);
        } else if let Some(id) = self.selected().map(|agent| agent.id.clone()) {
            self.act_on(action, &id);
        } else if let Some(id) = self.selected_command().map(|command| command.id.clone()) {
            match action {
                KeyAction::Stop => self.send_action(Action::StopCommand(id)),
                _ => self.is_zoomed = !self.is_zoomed,
            }
        }
    }

    /// Whether the stop key is being held down. Under a filter, each stop would select another agent for the next.
    fn is_stop_held(&mut self) -> bool {
        let is_held = self.is_repeat(KeyAction::Stop, KEY_REPEAT_DELAY);
        self.armed = Some((KeyAction::Stop, self.uptime + KEY_REPEAT_DELAY));
        is_held
    }

    pub(super) fn act_on(&mut self, action: KeyAction, id: &AgentId) {
        let Some(agent) = self.front.replica.session.agent(id) else { return };
        let id = id.clone();
        let label = format::excerpt(&agent.label(), 40);
        match action {
            KeyAction::Open => self.open_agent(&id),
            KeyAction::Stop if id.is_main() && self.front.replica.can(Capability::StopMain) => {
                self.confirm_action("Stop the main conversation and every agent?", Action::Stop(id));
            }
            KeyAction::Stop if id.is_main() => {
                self.confirm_action("Stop every subagent at its next tool call?", Action::StopSubagents);
            }
            KeyAction::Stop => self.send_action(Action::Stop(id)),
            KeyAction::Pause if self.is_paused(agent) => self.send_action(Action::Unpause(id)),
            KeyAction::Pause => self.send_action(Action::Pause(id)),
            KeyAction::Resume => self.send_action(Action::Resume(id)),
            KeyAction::Context => self.show_view(views::context(id)),
            KeyAction::Diff => self.show_view(views::changes(id)),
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

    /// Whether the pause key would unpause an agent. The spawn limit pauses a whole session, for which `main` stands.
    pub(super) fn is_paused(&self, agent: &Agent) -> bool {
        agent.pause.is_some()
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
            None => self.say(Level::Info, "This agent left no report"),
        }
        self.copying = None;
    }

    /// What the stop chord sends. Where the main conversation cannot be stopped, Esc cannot reach the foreground agents
    /// either, so the chord stops those too.
    pub(super) fn stop_all_action(&self) -> Action {
        if self.front.replica.can(Capability::StopMain) { Action::StopBackground } else { Action::StopSubagents }
    }

    pub(super) fn stop_all_if_repeated(&mut self) {
        if self.is_repeat(KeyAction::StopAll, STOP_ALL_SPAN) {
            return self.stop_all();
        }
        let stop = self.stop_all_action();
        let noun = if stop == Action::StopBackground { "background agent" } else { "subagent" };
        let agents = format::count(stop.stop_targets(&self.front.replica.session).count(), noun);
        let key = self.shared.keys.label(KeyAction::StopAll);
        self.say_until_disarmed(Level::Warning, format!("Press {key} again to stop {agents}"));
    }

    pub(super) fn stop_all(&mut self) {
        self.send_action(self.stop_all_action());
    }

    pub(super) fn next_alarm(&mut self) {
        let from = match self.selected() {
            Some(agent) if self.context() == KeyContext::Agents => agent.index,
            _ => usize::MAX,
        };
        let tab = &mut self.front;
        let session = &tab.replica.session;
        let Some(agent) = tab.attention.next_after(from).map(|index| &session.agents[index]) else { return };
        let question = session.questions.iter().find(|pending| pending.agent == agent.id).map(|pending| pending.id);
        if let Some(id) = question {
            tab.questions.turn_to(id);
            tab.questions.put_off(false);
        }
        let is_in_tree = tab.tree.reveal(session, &tab.attention, agent);
        let focus =
            if !is_in_tree && tab.forks.reveal(session, &tab.attention, agent) { Focus::Forks } else { Focus::Agents };
        self.set_focus(focus);
        if question.is_some() {
            self.keep_question();
        }
    }

    /// Says why the session in front lacks a capability, or offers the hook if that would add it.
    pub(super) fn explain_missing(&mut self, needed: Capability) {
        let replica = &self.front.replica;
        if !self.has_session() {
            let sessions = self.shared.keys.label(KeyAction::Sessions);
            self.say(Level::Warning, format!("No session is open yet; {sessions} lists them"));
        } else if matches!(needed, Capability::Stop | Capability::Budget | Capability::Pause)
            && replica.can(Capability::InstallHook)
        {
            self.confirm_action(HOOK_OFFER, Action::InstallHook);
        } else if let Some(why) = replica.capabilities.why_not(needed) {
            self.say(Level::Warning, why.to_owned());
        }
    }
}
