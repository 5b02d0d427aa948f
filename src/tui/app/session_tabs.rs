//! The sessions that are open on this screen.

use crate::{
    session::SessionId,
    tui::{attention::waits_for_user, session_view::SessionView},
};

/// The app holds the view of the session in front. The others wait here, the longest unseen first.
#[derive(Default)]
pub struct SessionTabs {
    ids: Vec<SessionId>,
    behind: Vec<SessionView>,
}

impl SessionTabs {
    /// Every open session, the one in front among them.
    pub fn ids(&self) -> &[SessionId] {
        &self.ids
    }

    pub fn behind(&self) -> &[SessionView] {
        &self.behind
    }

    pub fn behind_mut(&mut self, id: &SessionId) -> Option<&mut SessionView> {
        self.behind.iter_mut().find(|tab| tab.id() == id)
    }

    /// Adds a session behind the one in front, unless it is open already.
    pub fn open(&mut self, id: &SessionId) {
        if !self.ids.contains(id) {
            let mut tab = SessionView::default();
            tab.replica.session.info.id = id.clone();
            self.ids.push(id.clone());
            self.behind.push(tab);
        }
    }

    /// Hands over a session's view, to be put in front.
    pub fn take(&mut self, id: &SessionId) -> Option<SessionView> {
        let place = self.behind.iter().position(|tab| tab.id() == id)?;
        Some(self.behind.remove(place))
    }

    pub fn put_behind(&mut self, tab: SessionView) {
        self.behind.push(tab);
    }

    pub fn close(&mut self, id: &SessionId) {
        self.ids.retain(|open| open != id);
        self.behind.retain(|tab| tab.id() != id);
    }

    /// The sessions behind the one in front that stand still until the user acts.
    pub fn waiting(&self) -> impl Iterator<Item = &SessionView> {
        self.behind.iter().filter(|tab| waits_for_user(&tab.replica.session))
    }

    /// The session to switch to next: one that waits for the user, or else the longest unseen.
    pub fn next(&self) -> Option<&SessionId> {
        self.waiting().next().or(self.behind.first()).map(SessionView::id)
    }
}
