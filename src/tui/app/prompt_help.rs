//! What tells the user what to type: the welcome, the placeholder and the price of a fork.

use ratatui::text::{Line, Span};

use super::App;
use crate::{
    protocol::Capability,
    session::{Millis, Surcharges, Usage, format},
    tui::{
        FirstScreen, available,
        keys::KeyAction,
        slash::{self, SlashAction},
        text,
    },
};

/// How long the API keeps a prompt in its cache.
const CACHE_LIFE: Millis = 5 * 60_000;

impl App {
    /// While `/subtask` is being typed: what the fork would inherit, and what its first request would cost.
    pub(super) fn fork_estimate(&self) -> Option<String> {
        let (name, _) = slash::split(self.prompt.editor.first_line())?;
        slash::find(name, &self.front.replica.catalog)
            .filter(|command| command.action == SlashAction::Subtask && self.front.replica.can(Capability::Fork))?;
        let main = self.front.replica.session.main();
        let Some(last) = main.bills.latest_turn() else { return Some("↳ no tokens to inherit yet".into()) };
        let reply = if main.window_estimated { 0 } else { last.usage.output_tokens };
        let is_warm = !main.window_estimated
            && last.usage.prompt() > last.usage.input_tokens
            && self.shared.now < main.last_event + CACHE_LIFE;
        let (tokens, cached) = (main.window_tokens + reply, if is_warm { main.window_tokens } else { 0 });
        let usage =
            Usage { cache_read_input_tokens: cached, cache_creation_input_tokens: tokens - cached, ..Usage::default() };
        let price = self.shared.options.preferences.models.cost(&main.profile.model, &usage, Surcharges::default());
        let price = price.map_or("no known price".into(), |usd| format!("about {} to start", format::dollars(usd)));
        Some(format!(
            "↳ inherits ~{} tokens, {} · {price}",
            format::tokens(tokens),
            if is_warm { "cached" } else { "not cached" }
        ))
    }

    pub(super) fn placeholder(&self) -> &'static str {
        let agent = self.front.shown();
        match agent.parent {
            _ if self.prompt.is_searching() => "part of an earlier prompt",
            _ if !self.front.replica.can(if agent.id.is_main() { Capability::Drive } else { Capability::Steer })
                && (self.has_session() || self.shared.options.start != FirstScreen::Session) =>
            {
                "/ for commands"
            }
            None => "Ask for anything; / for commands, @ for files and agents, ! for the shell",
            Some(_) if agent.is_at_work() => "Steer this agent; it alone reads what you send",
            Some(_) if !self.front.replica.can(Capability::Resume) && !agent.is_idle() => "/ for commands",
            Some(_) if agent.spawn.one_shot => "This agent answers once and cannot be resumed",
            Some(_) if available::is_stop_final(agent, &self.front.replica.capabilities) => {
                "This agent was stopped and cannot be resumed"
            }
            Some(_) => "Write to resume this agent",
        }
    }

    /// What stands in for a conversation that has not begun.
    pub(super) fn welcome(&self, width: usize) -> Vec<Line<'static>> {
        let theme = &self.shared.theme;
        let keys = &self.shared.keys;
        let (title, tips) = match (self.shared.options.start, self.front.replica.can(Capability::Drive)) {
            (_, false) if self.has_session() => return Vec::new(),
            (FirstScreen::Watching, false) => (
                "Waiting for a session to watch",
                vec![
                    ("claude".into(), "or brood, in another terminal"),
                    (keys.label(KeyAction::Sessions), "lists earlier sessions"),
                ],
            ),
            _ => (
                "Say what you want done",
                vec![
                    ("@".into(), "mentions a file, or an agent to run"),
                    ("/subtask".into(), "forks the conversation"),
                    (keys.label(KeyAction::FocusNext), "goes to the agents, to open or stop one"),
                    (keys.label(KeyAction::Sessions), "lists your sessions, Claude Code's too"),
                    (keys.label(KeyAction::Help), "shows the keys"),
                ],
            ),
        };
        let tips = tips.iter().map(|(key, does)| {
            text::fit([Span::styled(text::pad(key, 10), theme.key), Span::styled(*does, theme.dim)], width)
        });
        [text::fit([Span::styled(title, theme.strong)], width), Line::default()].into_iter().chain(tips).collect()
    }
}
