//! Sessions that this screen may not have open: calling the user to them, and answering them from the board.

use super::App;
use crate::{
    protocol::{BoardChange, BoardRow, Capability, RowState, Update},
    session::{Millis, Status, format},
    tui::{attention::waits_for_user, keys::KeyContext, session_view::SessionView},
};

const MINUTE: Millis = 60_000;

impl App {
    /// Takes in a change to the board. With no board on show, only a change to the header costs a frame.
    pub(super) fn board_changed(&mut self, update: &Update, change: &BoardChange) {
        let waiting = self.shared.board.count_waiting(self.shared.tabs.ids());
        if let BoardChange::Row(row) = change
            && let Some(news) = self.news_of(row)
        {
            self.ring(format!("{}: {news}", format::excerpt(self.shared.board.title(row), 40)));
        }
        self.shared.board.apply(change);
        self.is_dirty |= self.shows_board() || waiting != self.shared.board.count_waiting(self.shared.tabs.ids());
        self.update_views(update);
    }

    /// What a user who is away would want to hear of a row that has changed.
    fn news_of(&self, row: &BoardRow) -> Option<String> {
        let unknown = BoardRow::default();
        let earlier = self.shared.board.get(&row.id).unwrap_or(&unknown);
        if row.alarms > 0 && earlier.alarms == 0 && !row.needs_you() {
            return Some(row.news.clone());
        }
        // A session that is open here rings from its own events.
        if self.shared.tabs.ids().contains(&row.id) {
            return None;
        }
        if row.has_new_need(earlier) {
            return Some(row.news.clone());
        }
        let is_run_elsewhere = row.is_live() && !row.capabilities.has(Capability::Drive);
        // A session that has a terminal of its own tells of its end there.
        let has_terminal = row.screens > 0 || is_run_elsewhere && row.job.is_none();
        match row.state {
            _ if !earlier.has_work() || has_terminal && !self.shows_board() => None,
            RowState::Ended(Status::Interrupted) => Some("interrupted".into()),
            RowState::Idle | RowState::Ended(_) => Some("finished".into()),
            _ => None,
        }
    }

    pub(super) fn shows_board(&self) -> bool {
        self.views.last().is_some_and(|view| matches!(view.context(), KeyContext::Board | KeyContext::Question))
    }

    /// When the passing of time next changes the board: its tree counts seconds, and its rows count minutes.
    pub(super) fn board_deadline(&self) -> Option<Millis> {
        if !self.shows_board() {
            return None;
        }
        let step = if self.asking().replica.session.has_work() { 1000 } else { MINUTE };
        Some(self.uptime + step - self.shared.now % step)
    }

    /// The session whose question the user can answer: the one that the board has selected, or else the one in front.
    pub(super) fn asking(&self) -> &SessionView {
        self.views.last().and_then(|view| view.session_view()).unwrap_or(&self.front)
    }

    pub(super) fn asking_mut(&mut self) -> &mut SessionView {
        self.views.last_mut().and_then(|view| view.session_view_mut()).unwrap_or(&mut self.front)
    }

    /// Brings the board's selected session up to date.
    pub(super) fn refresh_board(&mut self) {
        // An answer that is half written must not go to the session that has taken the place of the one that asked.
        if self.top_pane().context() == KeyContext::Board
            && self.field.take_if(|field| field.answers_a_question()).is_some()
        {
            self.note_withdrawn_question();
        }
        let is_answering = self.context() == KeyContext::Question;
        let Some(selected) = self.views.last_mut().and_then(|view| view.session_view_mut()) else { return };
        let is_withdrawn = selected.questions.is_withdrawn(&selected.replica.session, self.uptime);
        selected.refresh(&self.shared.options.preferences.guards, self.shared.now);
        if is_withdrawn && is_answering {
            self.note_withdrawn_question();
        } else if is_answering {
            self.keep_question();
        }
    }

    /// How many sessions need the user, open here or not.
    pub(super) fn count_waiting(&self) -> usize {
        let open = self.session_views().filter(|tab| waits_for_user(&tab.replica.session)).count();
        open + self.shared.board.count_waiting(self.shared.tabs.ids())
    }

    /// The terminal's title, which a tab bar shows while the terminal is out of sight.
    pub fn terminal_title(&self) -> String {
        let session = &self.front.replica.session;
        let name = match session.title.as_str() {
            _ if self.shows_board() => "board - ".into(),
            "" => String::new(),
            title => format!("{} - ", format::excerpt(title, 40)),
        };
        match self.count_waiting() {
            0 if session.has_work() && !self.shows_board() => format!("[working] {name}brood"),
            0 => format!("{name}brood"),
            1 => format!("[needs you] {name}brood"),
            count => format!("[{count} need you] {name}brood"),
        }
    }
}
