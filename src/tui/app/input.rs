//! Keys, pastes and the mouse, and where each goes.

use crossterm::event::{Event, KeyCode, KeyEvent, KeyEventKind, KeyModifiers, MouseButton, MouseEvent, MouseEventKind};
use ratatui::layout::Position;

use super::{App, Focus};
use crate::{
    session::Level,
    tui::{
        editor::{self, Editor},
        keys::{KeyAction, KeyContext, Stroke},
        pane::ViewInput,
    },
};

/// The rows that a mouse event scrolls by.
pub fn wheel(mouse: MouseEvent) -> isize {
    match mouse.kind {
        MouseEventKind::ScrollUp => -3,
        MouseEventKind::ScrollDown => 3,
        _ => 0,
    }
}

impl App {
    pub fn input(&mut self, event: Event) {
        self.refresh();
        match event {
            Event::Key(key) if key.kind != KeyEventKind::Release => self.key(key),
            Event::Paste(text) => self.paste(&text),
            Event::Mouse(mouse) if mouse.kind == MouseEventKind::Down(MouseButton::Left) || wheel(mouse) != 0 => {
                self.mouse(mouse);
            }
            Event::Resize(..) => {}
            Event::FocusGained | Event::FocusLost => return self.is_in_front = Some(event == Event::FocusGained),
            _ => return,
        }
        self.is_dirty = true;
    }

    fn key(&mut self, key: KeyEvent) {
        (self.last_key, self.last_bell) = (self.shared.now, 0);
        self.notice.take_if(|notice| notice.level != Level::Error);
        let (stroke, context) = (Stroke::from(key), self.context());
        if self.is_escape_and_key(key) {
            self.key(KeyCode::Esc.into());
            return self.key(KeyEvent::new(key.code, key.modifiers - KeyModifiers::ALT));
        }
        let strokes: Vec<_> = self.prefix.take().into_iter().chain([stroke]).collect();
        if strokes.len() == 1 && !self.shared.keys.after(context, stroke).is_empty() {
            self.prefix = Some(stroke);
            return;
        }
        let actions = self.shared.keys.actions(context, &strokes);
        self.armed.take_if(|(armed, _)| !actions.contains(armed));
        let types = context.takes_text() || context == KeyContext::Question && stroke.is_text();
        match (actions.iter().find(|action| self.offers(**action)), actions.first()) {
            (Some(&action), _) => self.perform(action),
            (None, _) if strokes.len() == 1 && types => self.edit(|editor| editor.key(stroke.event())),
            (None, Some(&action)) => self.explain(action),
            (None, None) => {}
        }
    }

    /// A key that closely follows Esc arrives as that key with Alt, and in stock tmux "closely" is half a second.
    fn is_escape_and_key(&self, key: KeyEvent) -> bool {
        let (stroke, context, keys) = (Stroke::from(key), self.context(), &self.shared.keys);
        key.modifiers.contains(KeyModifiers::ALT)
            && (!context.takes_text() || key.code == KeyCode::Tab)
            && self.prefix.is_none()
            && keys.actions(context, &[stroke]).is_empty()
            && keys.after(context, stroke).is_empty()
    }

    fn paste(&mut self, text: &str) {
        self.last_key = self.shared.now;
        if self.prompt.editor.bytes() + text.len() > editor::LONGEST {
            self.say(Level::Warning, editor::TOO_LONG);
        } else if self.field.is_some() {
            self.edit(|editor| editor.insert(&text.trim().replace(['\r', '\n'], " ")));
        } else if self.views.is_empty() && self.confirmation.is_none() {
            self.edit(|editor| editor.insert(text));
        }
    }

    /// Changes the field if there is one, and else the draft, which then has the focus.
    pub(super) fn edit(&mut self, change: impl FnOnce(&mut Editor)) {
        if let Some(field) = &mut self.field {
            let before = field.editor.text();
            change(&mut field.editor);
            if field.editor.text() != before {
                self.field_changed();
            }
            return;
        }
        self.set_focus(Focus::Prompt);
        change(&mut self.prompt.editor);
        self.complete_afresh();
    }

    pub(super) fn complete_afresh(&mut self) {
        if let Some(request) = self.prompt.refresh(&self.shared.view_context(&self.front.replica, true)) {
            self.request(request);
        }
    }

    fn mouse(&mut self, mouse: MouseEvent) {
        let (at, by, areas) = (Position::new(mouse.column, mouse.row), wheel(mouse), &self.areas);
        if self.confirmation.is_some() || self.field.is_some() {
            return;
        }
        if !self.views.is_empty() {
            return if areas.pane.contains(at) {
                self.tell_pane(ViewInput::Mouse(mouse))
            };
        }
        let trees = [(Focus::Agents, self.front.tree.area()), (Focus::Forks, self.front.forks.area())];
        if areas.question.contains(at) {
            if by == 0 { self.set_focus(Focus::Question) } else { self.front.questions.scroll(by) }
        } else if let Some((focus, _)) = trees.into_iter().find(|(_, area)| area.contains(at)) {
            let had_focus = self.focus == focus;
            let tree = if focus == Focus::Agents { &mut self.front.tree } else { &mut self.front.forks };
            match by {
                0 if tree.click(at.y) && had_focus => self.perform(KeyAction::Open),
                0 => self.set_focus(focus),
                _ => tree.scroll(by),
            }
        } else if areas.pane.contains(at) {
            if by == 0 && !self.front.is_blank {
                self.set_focus(Focus::Transcript);
            }
            self.tell_pane(ViewInput::Mouse(mouse));
        } else if let Some(tab) = areas.tabs.iter().position(|tab| by == 0 && tab.contains(at)) {
            self.show_tab(tab);
        } else if by == 0 && areas.prompt.contains(at) {
            self.set_focus(Focus::Prompt);
        }
    }
}
