//! Updates from the host, and which of them are worth a frame or a bell.

use super::{App, AppRequest, Focus};
use crate::{
    protocol::{Capability, Change, Command, Update},
    session::{Event, Level, Millis, Reason, SessionId, Status, format},
    tui::{attention::waits_for_user, editor, session_view::SessionView},
};

/// Where the terminal never reports its focus, as in stock tmux, this long without a key counts as away.
const AWAY: Millis = 30_000;
/// Twenty agents that ask at once ring once.
const BELL_GAP: Millis = 5_000;

impl App {
    pub fn update(&mut self, update: Update) {
        match &update {
            Update::Session { session, change } => {
                self.change(session, change);
                if session != self.front.id() || matches!(change, Change::Delta { .. }) {
                    return;
                }
            }
            Update::Show(session) => self.show_session(session),
            Update::Files { query, paths } => {
                self.prompt.learn_files(query, paths.clone(), &self.shared.view_context(&self.front.replica, true));
            }
            Update::History(prompts) => self.prompt.learn_history(prompts.clone()),
            Update::Edited(Some(draft)) if draft.len() > editor::LONGEST => self.say(Level::Warning, editor::TOO_LONG),
            Update::Edited(draft) => draft.iter().for_each(|draft| self.prompt.set(draft.trim_end())),
            Update::Notice { level, text } => self.say(*level, text),
            Update::Sessions(_) | Update::Preview(_) => {}
        }
        self.is_dirty |= !matches!(update, Update::Session { .. }) || !self.views.is_empty();
        let ctx = self.shared.view_context(&self.front.replica, true);
        let effects = self.views.iter_mut().flat_map(|view| view.update(&update, &ctx)).collect();
        self.carry_out(effects);
    }

    pub(super) fn show_session(&mut self, id: &SessionId) {
        self.close_views();
        let Some(place) = self.others.iter().position(|tab| tab.id() == id) else { return };
        self.set_focus(Focus::Prompt);
        (self.field, self.confirmation, self.armed, self.copying) = (None, None, None, None);
        let had_session = self.has_session();
        let mut left = std::mem::replace(&mut self.front, self.others.remove(place));
        if had_session && (left.replica.can(Capability::Drive) || left.replica.session.open) {
            left.questions.hide();
            self.others.push(left);
        } else if had_session {
            self.shared.open.retain(|open| open != left.id());
            self.send(Command::Unwatch(left.id().clone()));
        }
        for text in std::mem::take(&mut self.kept) {
            if let Err(why) = self.run(&text) {
                self.say(Level::Warning, why);
            }
        }
    }

    pub(super) fn next_session(&mut self) {
        let waiting = self.others.iter().find(|tab| waits_for_user(&tab.replica.session));
        if let Some(id) = waiting.or(self.others.first()).map(|tab| tab.id().clone()) {
            self.show_session(&id);
        }
    }

    fn change(&mut self, id: &SessionId, change: &Change) {
        let is_front = self.has_session() && self.front.id() == id;
        if matches!(change, Change::Opened { .. }) && !self.shared.open.contains(id) {
            self.shared.open.push(id.clone());
            self.others.push(SessionView::default());
            self.others.last_mut().into_iter().for_each(|tab| tab.replica.session.info.id = id.clone());
        }
        let tab = if is_front { Some(&mut self.front) } else { self.others.iter_mut().find(|tab| tab.id() == id) };
        let Some(tab) = tab else { return };
        tab.apply(id, change);
        let (is_shown, news) = (is_front && is_visible(tab, change, !self.views.is_empty()), news(tab, change));
        let may_change_header = matches!(change, Change::Record(record) if matches!(record.event,
            Event::Asked { .. } | Event::Resolved { .. } | Event::Held(_) | Event::Released | Event::Status { .. }));
        self.is_dirty |= is_shown || may_change_header;
        if let Some(news) = news {
            self.ring(news);
        }
        match change {
            Change::Draft(text) => {
                let draft = self.prompt.editor.text();
                self.prompt.set(&if draft.is_empty() { text.clone() } else { format!("{text}\n{draft}") });
            }
            Change::AgentFile(path) => {
                self.say(Level::Info, format!("Saved {}", format::path(path, &self.front.replica.session.info.cwd)));
            }
            Change::Transcript { .. } if is_front => self.finish_copying(),
            _ => {}
        }
    }

    fn ring(&mut self, news: String) {
        let now = self.shared.now;
        if !self.is_away() {
            self.unheard = self.is_in_front.is_none().then_some(news);
        } else if self.shared.options.preferences.notifications && now >= self.last_bell + BELL_GAP {
            self.last_bell = now;
            self.requests.push(AppRequest::Notify(news));
        }
    }

    /// Rings for a request that came before the user's silence was long enough to tell that they had gone.
    pub(super) fn ring_if_unheard(&mut self) {
        if self.is_away()
            && let Some(news) = self.unheard.take()
            && self.desks().any(|tab| waits_for_user(&tab.replica.session))
        {
            self.ring(news);
        }
    }

    fn is_away(&self) -> bool {
        self.is_in_front.map_or(self.shared.now >= self.last_key + AWAY, |is_in_front| !is_in_front)
    }
}

fn is_visible(tab: &SessionView, change: &Change, is_covered: bool) -> bool {
    match change {
        Change::Delta { agent, .. } => {
            !is_covered && tab.shown().id == *agent && tab.conversation.opened.as_ref().is_none_or(|it| it.tab == 0)
        }
        Change::Entry { agent, .. } => tab.shown().id == *agent,
        Change::Record(record) => !matches!(record.event, Event::Alive | Event::Requested { .. }),
        _ => true,
    }
}

/// What a user who is away would want to hear of.
fn news(tab: &SessionView, change: &Change) -> Option<String> {
    let session = &tab.replica.session;
    match change {
        Change::Settled if !session.main().runs.is_empty() => Some(format!("all done: {}", session.title)),
        Change::Record(record) => {
            let what = match &record.event {
                Event::Asked { .. } | Event::Status { reason: Some(Reason::Approval), .. } => "needs you".into(),
                Event::Held(reason) | Event::Status { status: Status::Paused, reason: Some(reason), .. }
                    if *reason != Reason::User =>
                {
                    format!("is held ({reason})")
                }
                _ => return None,
            };
            Some(format!("{} {what}", session.agent(&record.agent)?.label()))
        }
        _ => None,
    }
}
