//! Leaving a session: switching away from it, closing it, and quitting.

use super::{
    App, AppRequest, Focus,
    dialogs::{Confirmation, Consequence},
};
use crate::{
    protocol::{Capability, Command},
    session::{Level, Millis, Session, SessionId, format},
    tui::{FirstScreen, keys::KeyAction, session_view::SessionView, views},
};

const QUIT_SPAN: Millis = 2_000;

impl App {
    pub(super) fn quit_if_repeated(&mut self, action: KeyAction) {
        if self.is_asking_to_quit() {
            return self.settle_confirmation(true);
        }
        if self.is_repeat(action, QUIT_SPAN) {
            return self.quit();
        }
        self.cancel_field();
        self.confirmation = None;
        self.prompt.dismiss();
        self.prompt.retire();
        self.say_until_disarmed(Level::Info, format!("Press {} again to quit", self.shared.keys.label(action)));
    }

    pub(super) fn is_asking_to_quit(&self) -> bool {
        self.confirmation.as_ref().is_some_and(|confirmation| matches!(confirmation.then, Consequence::Quit))
    }

    /// Quits, and first asks what is to become of any work under way.
    pub(super) fn quit(&mut self) {
        let working: Vec<_> = self.sessions_at_work().collect();
        if working.is_empty() {
            return self.requests.push(AppRequest::Quit);
        }
        let question = format!(
            "Quit with {} at work. Stop the work?\n\nLeft running, it goes on without this terminal, and \
             `brood attach` brings it back.",
            describe_work(&working)
        );
        self.confirmation = Some(Confirmation { question, then: Consequence::Quit });
    }

    pub(super) fn end_sessions_at_work(&mut self) {
        let ids: Vec<_> = self.sessions_at_work().map(|session| session.info.id.clone()).collect();
        for id in ids {
            self.send(Command::End(id));
        }
    }

    /// The sessions with work under way that this screen is attached to. The demo's work does not count.
    fn sessions_at_work(&self) -> impl Iterator<Item = &Session> {
        let attached = self.session_views().filter(|tab| tab.replica.can(Capability::Drive));
        attached.map(|tab| &tab.replica.session).filter(|session| session.has_work() && !session.info.scripted)
    }

    /// Closes the session in front, after a confirmation if that would stop work.
    pub(super) fn ask_to_close_session(&mut self) {
        let Some(session) = self.sessions_at_work().find(|session| session.info.id == *self.front.id()) else {
            return self.close_session();
        };
        let work = describe_work(&[session]);
        let question = format!("End this session with {work} at work? The work stops, and can be resumed later.");
        self.confirmation = Some(Confirmation { question, then: Consequence::CloseSession });
    }

    /// Ends the session in front, or stops watching it, and shows another open session or else the list.
    pub(super) fn close_session(&mut self) {
        self.close_views();
        self.set_focus(Focus::Prompt);
        let closed = std::mem::take(&mut self.front);
        let id = closed.id().clone();
        self.shared.tabs.close(&id);
        self.send(if closed.replica.can(Capability::Drive) { Command::End(id) } else { Command::Unwatch(id) });
        if !self.shared.tabs.behind().is_empty() {
            self.next_session();
        } else if self.shared.options.start == FirstScreen::Board {
            self.show_view(views::board());
        } else {
            self.shared.options.start = FirstScreen::List;
            self.show_view(views::sessions());
        }
    }

    pub(super) fn is_attached_to(&self, id: &SessionId) -> bool {
        self.session_views().any(|tab| tab.id() == id && tab.replica.can(Capability::Drive))
    }

    /// Ends and closes an open session, and leaves the view that asked for that on show.
    pub(super) fn end_under_view(&mut self, id: SessionId) {
        self.shared.tabs.close(&id);
        if *self.front.id() == id {
            self.set_focus(Focus::Prompt);
            self.prompt.retire();
            self.front = SessionView::default();
            match self.shared.tabs.next().cloned() {
                Some(next) => self.bring_to_front(&next),
                // As behind the first screen's list, closing the view then starts a new session.
                None if self.shared.options.start != FirstScreen::Board => {
                    self.shared.options.start = FirstScreen::List;
                }
                None => {}
            }
        }
        self.send(Command::End(id));
    }

    /// Keeps the session that has just left the front, with the draft, unless it has ended or was never used.
    pub(super) fn put_away(&mut self, mut left: SessionView, is_draft_for_next: bool) {
        let session = &left.replica.session;
        let is_attached = left.replica.can(Capability::Drive);
        let has_draft = !is_draft_for_next && !self.prompt.editor.is_empty();
        let is_used = has_draft || !left.is_blank || !session.prompts.is_empty() || session.has_work();
        let is_kept = if is_attached { is_used } else { session.open };
        if is_kept {
            if has_draft {
                left.draft = self.prompt.editor.text();
                self.prompt.set("");
            }
            left.questions.hide();
            self.shared.tabs.put_behind(left);
        } else {
            if has_draft {
                self.prompt.retire();
            }
            self.shared.tabs.close(left.id());
            self.send(Command::Unwatch(left.id().clone()));
        }
    }
}

/// What is at work in these sessions, such as `3 agents and 1 command`.
fn describe_work(sessions: &[&Session]) -> String {
    let agents = sessions.iter().map(|session| session.at_work().len()).sum();
    let commands = sessions.iter().map(|session| session.commands.len()).sum();
    let mut parts = Vec::new();
    for (count, noun) in [(agents, "agent"), (commands, "command")] {
        if count > 0 {
            parts.push(format::count(count, noun));
        }
    }
    parts.join(" and ")
}
