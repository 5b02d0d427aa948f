//! Keys, pastes and the mouse, and where each goes.

use crossterm::event::{Event, KeyCode, KeyEvent, KeyEventKind, KeyModifiers, MouseButton, MouseEvent, MouseEventKind};
use ratatui::layout::Position;

use super::{App, Focus};
use crate::{
    session::{Level, Millis},
    tui::{
        dropped,
        editor::{self, Editor},
        help,
        keys::{KeyAction, KeyContext, Stroke},
        pane::ViewInput,
    },
};

/// After a letter that is no key of a view, this long without another key shows that the typing has ended.
const TYPING_SPAN: Millis = 600;
/// How long a user may take to notice that the question which they were about to answer has gone.
const NOTICING_SPAN: Millis = 1_500;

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
        self.frame_waits_until = None;
        match event {
            Event::Key(key) if key.kind != KeyEventKind::Release => self.key(key),
            Event::Paste(text) => self.paste(&text),
            Event::Mouse(mouse) if mouse.kind == MouseEventKind::Down(MouseButton::Left) || wheel(mouse) != 0 => {
                self.pressed_at = Position::new(mouse.column, mouse.row);
                self.mouse(mouse);
            }
            Event::Mouse(mouse)
                if mouse.kind == MouseEventKind::Up(MouseButton::Left)
                    && mouse.column.abs_diff(self.pressed_at.x) + mouse.row.abs_diff(self.pressed_at.y) > 1 =>
            {
                self.say(Level::Info, help::SELECTING);
            }
            Event::Resize(..) => self.asking_mut().questions.hide(),
            Event::FocusGained | Event::FocusLost => return self.bell.note_terminal_focus(event == Event::FocusGained),
            _ => return,
        }
        self.is_dirty = true;
    }

    fn key(&mut self, key: KeyEvent) {
        self.note_key();
        let stroke = Stroke::from(key);
        if self.uptime < self.choice_keys_rest_until && self.picks_a_choice(stroke) {
            return;
        }
        self.choice_keys_rest_until = 0;
        self.toast.take_if(|toast| toast.level != Level::Error);
        let context = self.context();
        if self.is_escape_and_key(key) {
            self.key(KeyCode::Esc.into());
            return self.key(KeyEvent::new(key.code, key.modifiers - KeyModifiers::ALT));
        }
        if let Some(prefix) = self.prefix.take() {
            let actions = self.shared.keys.actions(context, &[prefix, stroke.on_latin_layout()]);
            self.dispatch(&actions);
            return;
        }
        if !self.shared.keys.after(context, stroke).is_empty() {
            self.prefix = Some(stroke);
            return;
        }
        let is_typing = self.uptime < self.typing_until && !self.views.is_empty() && !context.takes_text();
        if is_typing && (stroke.is_text() || key.code == KeyCode::Enter) {
            return self.stray_letter(stroke);
        }
        let mut actions = self.shared.keys.actions(context, &[stroke]);
        if context == KeyContext::Question && stroke.is_text() {
            // On a question, letters belong to the draft. The exceptions are ticking and the user's own bindings.
            actions.retain(|action| *action == KeyAction::Tick || self.shared.keys.is_rebound(*action));
        }
        if context == KeyContext::Confirm && key.code == KeyCode::Enter && actions.is_empty() {
            actions.push(KeyAction::No);
        }
        if context.takes_text() || context == KeyContext::Question && stroke.is_text() {
            actions.retain(|action| self.offers(*action));
        }
        if self.dispatch(&actions) {
            return;
        }
        if context.takes_text() {
            self.edit(|editor| editor.key(stroke.event()));
        } else if stroke.is_text() {
            self.stray_letter(stroke);
        }
    }

    /// Tells the user that the question with the focus has gone, and keeps their answer from acting on anything else.
    pub(super) fn note_withdrawn_question(&mut self) {
        self.choice_keys_rest_until = self.uptime + NOTICING_SPAN;
        self.say(Level::Info, "That question was answered elsewhere, or withdrawn");
    }

    fn picks_a_choice(&self, stroke: Stroke) -> bool {
        let keys = &self.shared.keys;
        keys.actions(KeyContext::Question, &[stroke]).into_iter().any(|action| match action {
            KeyAction::Up | KeyAction::Down => !stroke.is_text(),
            _ => action.row().context == KeyContext::Question,
        })
    }

    /// Performs the first of these actions that is on offer, or says why none is. Returns false if there are none.
    fn dispatch(&mut self, actions: &[KeyAction]) -> bool {
        self.armed.take_if(|(armed, _)| !actions.contains(armed));
        let Some(&first) = actions.first() else { return false };
        match actions.iter().find(|action| self.offers(**action)) {
            Some(&action) => self.perform(action),
            None => self.explain(first),
        }
        true
    }

    /// Takes a letter that is no key here as the start of a sentence, so that the letters after it do not act as keys.
    fn stray_letter(&mut self, stroke: Stroke) {
        self.confirmation = None;
        if self.views.is_empty() {
            self.edit(|editor| editor.key(stroke.event()));
        } else {
            self.typing_until = self.uptime + TYPING_SPAN;
            let back = self.shared.keys.label(KeyAction::Back);
            self.say(Level::Info, format!("Nothing can be typed here; {back} closes this view"));
        }
    }

    fn note_key(&mut self) {
        self.grab.note_key(self.uptime);
        self.bell.note_key(self.uptime);
    }

    /// A key that closely follows Esc arrives as that key with Alt, and in stock tmux "closely" is half a second.
    fn is_escape_and_key(&self, key: KeyEvent) -> bool {
        let stroke = Stroke::from(key);
        let context = self.context();
        let keys = &self.shared.keys;
        key.modifiers.contains(KeyModifiers::ALT)
            && (!context.takes_text() || key.code == KeyCode::Tab)
            && self.prefix.is_none()
            && keys.actions(context, &[stroke]).is_empty()
            && keys.after(context, stroke).is_empty()
    }

    /// Puts text in the field if there is one, and else in the draft, whatever has the focus.
    fn paste(&mut self, text: &str) {
        self.note_key();
        self.prefix = None;
        self.armed = None;
        self.confirmation = None;
        self.toast.take_if(|toast| toast.level != Level::Error);
        if self.prompt.editor.text().len() + text.len() > editor::LONGEST {
            self.say(Level::Warning, editor::TOO_LONG);
        } else if self.field.is_some() {
            self.edit(|editor| editor.insert(&text.trim_matches(['\r', '\n']).replace(['\r', '\n', '\t'], " ")));
        } else {
            self.edit(|editor| {
                let starts_word = editor.before_cursor().chars().next_back().is_none_or(char::is_whitespace);
                match dropped::mentions(text) {
                    Some(mentions) if starts_word && !editor.first_line().starts_with('!') => editor.insert(&mentions),
                    _ => editor.paste(text),
                }
            });
            if !self.views.is_empty() {
                self.say(Level::Info, "Pasted into the draft, behind this view");
            }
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
        // Typing does not put a question off: the question takes the focus again once the draft is gone.
        let was_put_off = self.front.questions.is_put_off();
        if self.views.is_empty() {
            self.set_focus(Focus::Prompt);
        }
        self.front.questions.put_off(was_put_off);
        change(&mut self.prompt.editor);
        self.complete_afresh();
    }

    pub(super) fn complete_afresh(&mut self) {
        if let Some(request) = self.prompt.refresh(&self.shared.view_context(&self.front.replica, true)) {
            self.request(request);
        }
    }

    fn mouse(&mut self, mouse: MouseEvent) {
        let at = Position::new(mouse.column, mouse.row);
        let by = wheel(mouse);
        let areas = &self.areas;
        if self.confirmation.is_some() || self.field.is_some() {
            return;
        }
        if !self.views.is_empty() {
            if areas.pane.contains(at) {
                self.tell_pane(ViewInput::Mouse(mouse));
            }
            return;
        }
        let trees = [(Focus::Agents, self.front.tree.area()), (Focus::Forks, self.front.forks.area())];
        if areas.question.contains(at) {
            if by == 0 { self.set_focus(Focus::Question) } else { self.front.questions.scroll(by, false) }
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
