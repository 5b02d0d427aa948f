//! The views that cover the session: opening and closing them, and carrying out what they ask for.

use super::{
    App, Focus,
    dialogs::{Confirmation, FieldPurpose},
};
use crate::{
    protocol::Command,
    session::{AgentId, Level},
    tui::{
        FirstScreen,
        keys::KeyAction,
        pane::{View, ViewEffect, ViewInput},
    },
};

impl App {
    /// The top view, or else the conversation pane.
    pub(super) fn top_pane(&self) -> &dyn View {
        self.views.last().map_or_else(|| self.front.conversation.pane(), |view| view.as_ref())
    }

    pub(super) fn tell_pane(&mut self, input: ViewInput) {
        let ctx =
            self.shared.view_context(&self.front.replica, !self.views.is_empty() || self.focus == Focus::Transcript);
        let effects = match self.views.last_mut() {
            Some(view) => view.handle(input, &ctx),
            None => self.front.conversation.pane_mut().handle(input, &ctx),
        };
        self.carry_out(effects);
    }

    pub(super) fn carry_out(&mut self, effects: Vec<ViewEffect>) {
        for effect in effects {
            match effect {
                ViewEffect::Send(Command::Resume(id)) if self.is_attached_to(&id) => self.show_session(&id),
                ViewEffect::Send(Command::End(id)) if self.is_attached_to(&id) => self.end_under_view(id),
                ViewEffect::Send(Command::Watch(id)) if self.shared.tabs.ids().contains(&id) => self.show_session(&id),
                ViewEffect::Send(command) => self.send(command),
                ViewEffect::Terminal(request) => self.request(request),
                ViewEffect::Close => self.close_view(),
                ViewEffect::OpenAgent(agent) => self.open_agent(&agent),
                ViewEffect::Copy(text) => self.copy(text),
                ViewEffect::Toast(level, text) => self.say(level, text),
                ViewEffect::Ask { label, text } => self.ask(label, &text, FieldPurpose::Pane),
                ViewEffect::Confirm { question, then } => self.confirmation = Some(Confirmation::of(question, then)),
                ViewEffect::Theme(name) => {
                    self.use_theme(&name);
                }
            }
        }
    }

    /// Puts a view on top. A view with the same title closes instead if it is on top, or is uncovered if it is lower.
    pub(super) fn show_view(&mut self, view: Box<dyn View>) {
        let title = view.title(&self.view_context());
        match self.views.iter().rev().position(|open| open.title(&self.view_context()) == title) {
            Some(0) => self.leave_view(),
            Some(above) => {
                for _ in 0..above {
                    self.close_view();
                }
            }
            None => {
                self.views.push(view);
                self.tell_pane(ViewInput::Opened);
            }
        }
    }

    /// Closes the top view at the user's wish. Behind the first screen's list there may be nothing to go back to.
    pub(super) fn leave_view(&mut self) {
        let options = &self.shared.options;
        if self.views.len() == 1
            && !self.has_session()
            && matches!(options.start, FirstScreen::List | FirstScreen::Board)
        {
            if self.has_no_way_back() {
                return self
                    .say(Level::Info, format!("Press {} twice to quit", self.shared.keys.label(KeyAction::Quit)));
            }
            self.shared.options.start = FirstScreen::Session;
            self.send(Command::New { folder: None, prompt: None });
        }
        self.close_view();
    }

    /// Whether the top view is the first screen's, and closing it would not lead to a new session either.
    pub(super) fn has_no_way_back(&self) -> bool {
        let options = &self.shared.options;
        self.views.len() == 1 && !self.has_session() && (!options.can_run || options.start == FirstScreen::Board)
    }

    fn close_view(&mut self) {
        if let Some(mut view) = self.views.pop() {
            self.field = None;
            self.confirmation = None;
            self.rest_escape();
            let effects = view.handle(ViewInput::Closed, &self.view_context());
            self.carry_out(effects);
        }
    }

    pub(super) fn close_views(&mut self) {
        while !self.views.is_empty() {
            self.close_view();
        }
    }

    pub(super) fn open_agent(&mut self, agent: &AgentId) {
        self.close_views();
        self.set_focus(Focus::Prompt);
        self.front.open(agent);
    }
}
