//! The foot of the screen: a toast, or the keys on offer.

use ratatui::text::{Line, Span};

use super::{App, Focus};
use crate::{
    session::Level,
    tui::{
        keys::{KeyAction, KeyContext, ROWS},
        text,
    },
};

const TOAST_LINES: usize = 4;

impl App {
    /// The foot of the screen: a toast if there is one, or else the keys on offer.
    pub(super) fn foot(&self, width: usize) -> Vec<Line<'static>> {
        let theme = &self.shared.theme;
        let (Some(toast), None) = (&self.toast, self.prefix) else {
            return vec![self.hints(width)];
        };
        let (mark, style) = match toast.level {
            Level::Info => ("● ", theme.accent),
            Level::Warning => ("▲ ", theme.warning),
            Level::Error => ("✗ ", theme.error),
        };
        let mut lines = text::wrap_text(&toast.text, style, width.saturating_sub(2));
        if lines.len() > TOAST_LINES {
            let more = format!("… and {} more lines", lines.len() - TOAST_LINES + 1);
            lines.splice(TOAST_LINES - 1.., [Line::styled(more, theme.dim)]);
        }
        text::hang(Span::styled(mark, style), lines)
    }

    /// As many hints as fit, in the key table's order, with the help always at the end.
    fn hints(&self, width: usize) -> Line<'static> {
        let context = self.context();
        let keys = &self.shared.keys;
        let theme = &self.shared.theme;
        let hint =
            |key: String, word: &str| [Span::styled(key, theme.key), Span::styled(format!(" {word}"), theme.dim)];
        let mut spans = Vec::new();
        let offered: Vec<_> = match self.prefix {
            Some(prefix) => {
                spans.push(Span::styled(format!("{prefix:#} …"), theme.strong));
                let rest = keys.after(context, prefix).into_iter().filter(|(action, _)| self.offers(*action));
                rest.map(|(action, stroke)| (format!("{stroke:#}"), self.word(action).unwrap_or(action.row().name)))
                    .collect()
            }
            None => {
                let rows =
                    context.chain().into_iter().flat_map(|context| ROWS.iter().filter(move |it| it.context == context));
                let mut actions: Vec<_> = rows
                    .map(|row| row.action)
                    .filter(|action| *action != KeyAction::Help && self.is_hinted(*action))
                    .collect();
                // The way out, and at the prompt the way to the agents, matter most.
                actions.sort_by_key(|action| match action {
                    KeyAction::ResumeAll => 0,
                    KeyAction::Back if context != KeyContext::Agents => 0,
                    KeyAction::CycleMode | KeyAction::Sessions => 2,
                    KeyAction::Board => 3,
                    KeyAction::CopyReport | KeyAction::Sort | KeyAction::Filter | KeyAction::Timeline => 2,
                    KeyAction::StopAll | KeyAction::PauseAll if context != KeyContext::Prompt => 3,
                    _ => 1,
                });
                actions.into_iter().filter_map(|action| Some((keys.label(action), self.word(action)?))).collect()
            }
        };
        let mut help = Vec::new();
        if self.prefix.is_none() && self.offers(KeyAction::Help) {
            help.extend(hint(keys.label(KeyAction::Help), "help"));
        }
        let between = if width < 100 { "  " } else { "   " };
        let room = width.saturating_sub(text::spans_width(&help) + 2);
        for (key, word) in offered.into_iter().filter(|(key, _)| !key.is_empty()) {
            let gap = if spans.is_empty() { "" } else { between };
            let hint = hint(key, word);
            if text::spans_width(&spans) + gap.len() + text::spans_width(&hint) > room {
                break;
            }
            spans.push(gap.into());
            spans.extend(hint);
        }
        text::spread(spans, help, width)
    }

    fn is_hinted(&self, action: KeyAction) -> bool {
        let context = self.context();
        let row = action.row();
        let is_beside_the_point = match context {
            KeyContext::Prompt => false,
            KeyContext::Agents | KeyContext::Question => {
                matches!(action, KeyAction::Browse | KeyAction::Sessions | KeyAction::Board)
            }
            KeyContext::Completion => row.context != context && action != KeyAction::Back,
            _ => {
                row.context == KeyContext::Anywhere
                    && !matches!(action, KeyAction::Back | KeyAction::NextTab | KeyAction::Answer)
            }
        };
        !row.hint.is_empty() && !is_beside_the_point && self.offers(action)
    }

    /// The table's word for an action, or a more exact one for what it would do now.
    fn word(&self, action: KeyAction) -> Option<&'static str> {
        let tab = &self.front;
        let context = self.context();
        let main = tab.replica.session.main();
        Some(match action {
            KeyAction::Back
                if context == KeyContext::Prompt
                    && tab.conversation.opened.is_none()
                    && !self.prompt.is_searching() =>
            {
                return if self.is_in_turn() { Some("interrupt") } else { None };
            }
            KeyAction::Yes if self.is_asking_to_quit() => "stop and quit",
            KeyAction::No if self.is_asking_to_quit() => "quit and leave running",
            KeyAction::Back if matches!(context, KeyContext::Field | KeyContext::Confirm) => "cancel",
            KeyAction::Back if context == KeyContext::Question => "later",
            KeyAction::Back if self.has_no_way_back() => return None,
            KeyAction::Allow if self.asking().questions.in_view_since().is_none() => return None,
            KeyAction::Answer if self.focus == Focus::Question => return None,
            KeyAction::FocusNext => match self.focus {
                Focus::Agents if tab.forks.len() > 0 => "forks",
                Focus::Agents | Focus::Forks => "prompt",
                _ => "agents",
            },
            KeyAction::Open if self.selected_command().is_some() => "output",
            KeyAction::Zoom if self.is_zoomed => "unzoom",
            KeyAction::Pause if self.selected().is_some_and(|agent| self.is_paused(agent)) => "unpause",
            KeyAction::PauseAll if self.is_paused(main) => "unpause all",
            _ if let Some(word) = self.top_pane().hint(action, &self.view_context()) => word,
            _ => return Some(action.row().hint).filter(|hint| !hint.is_empty()),
        })
    }
}
