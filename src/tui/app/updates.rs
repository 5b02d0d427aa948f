//! Updates from the host, and which of them are worth a frame or a bell.

use super::{App, Focus, Request};
use crate::{
    protocol::{Capability, Change, Command, Update},
    session::{Event, Level, Millis, Reason, SessionId, Status, format},
    tui::{desk::Desk, editor, signals::waits_for_user},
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
                if session != self.desk.id() || matches!(change, Change::Delta { .. }) {
                    return;
                }
            }
            Update::Show(session) => self.show_session(session),
            Update::Files { query, paths } => {
                self.prompt.learn_files(query, paths.clone(), &self.setting.scene(&self.desk.facts, true));
            }
            Update::History(prompts) => self.prompt.learn_history(prompts.clone()),
            Update::Edited(Some(draft)) if draft.len() > editor::LONGEST => self.say(Level::Warning, editor::TOO_LONG),
            Update::Edited(draft) => draft.iter().for_each(|draft| self.prompt.set(draft.trim_end())),
            Update::Notice { level, text } => self.say(*level, text),
            Update::Sessions(_) | Update::Preview(_) => {}
        }
        self.is_dirty |= !matches!(update, Update::Session { .. }) || !self.views.is_empty();
        let scene = self.setting.scene(&self.desk.facts, true);
        let effects = self.views.iter_mut().flat_map(|view| view.update(&update, &scene)).collect();
        self.carry_out(effects);
    }

    pub(super) fn show_session(&mut self, id: &SessionId) {
        self.close_views();
        let Some(place) = self.others.iter().position(|desk| desk.id() == id) else { return };
        self.set_focus(Focus::Prompt);
        (self.field, self.confirmation, self.armed, self.copying) = (None, None, None, None);
        let had_session = self.has_session();
        let mut left = std::mem::replace(&mut self.desk, self.others.remove(place));
        if had_session && (left.facts.capabilities.has(Capability::Drive) || left.facts.session.open) {
            left.questions.hide();
            self.others.push(left);
        } else if had_session {
            self.setting.open.retain(|open| open != left.id());
            self.send(Command::Unwatch(left.id().clone()));
        }
        for text in std::mem::take(&mut self.kept) {
            if let Err(why) = self.run(&text) {
                self.say(Level::Warning, why);
            }
        }
    }

    pub(super) fn next_session(&mut self) {
        let waiting = self.others.iter().find(|desk| waits_for_user(&desk.facts.session));
        if let Some(id) = waiting.or(self.others.first()).map(|desk| desk.id().clone()) {
            self.show_session(&id);
        }
    }

    fn change(&mut self, id: &SessionId, change: &Change) {
        let is_front = self.has_session() && self.desk.id() == id;
        if matches!(change, Change::Opened { .. }) && !self.setting.open.contains(id) {
            self.setting.open.push(id.clone());
            self.others.push(Desk::default());
            self.others.last_mut().into_iter().for_each(|desk| desk.facts.session.info.id = id.clone());
        }
        let desk = if is_front { Some(&mut self.desk) } else { self.others.iter_mut().find(|desk| desk.id() == id) };
        let Some(desk) = desk else { return };
        desk.apply(id, change);
        let (is_shown, news) = (is_front && is_visible(desk, change, !self.views.is_empty()), news(desk, change));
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
                self.say(Level::Info, format!("Saved {}", format::path(path, &self.desk.facts.session.info.cwd)));
            }
            Change::Transcript { .. } if is_front => self.finish_copying(),
            _ => {}
        }
    }

    fn ring(&mut self, news: String) {
        let now = self.setting.now;
        if !self.is_away() {
            self.unheard = self.is_in_front.is_none().then_some(news);
        } else if self.setting.options.preferences.notifications && now >= self.last_bell + BELL_GAP {
            self.last_bell = now;
            self.requests.push(Request::Notify(news));
        }
    }

    /// Rings for a request that came before the user's silence was long enough to tell that they had gone.
    pub(super) fn ring_if_unheard(&mut self) {
        if self.is_away()
            && let Some(news) = self.unheard.take()
            && self.desks().any(|desk| waits_for_user(&desk.facts.session))
        {
            self.ring(news);
        }
    }

    fn is_away(&self) -> bool {
        self.is_in_front.map_or(self.setting.now >= self.last_key + AWAY, |is_in_front| !is_in_front)
    }
}

fn is_visible(desk: &Desk, change: &Change, is_covered: bool) -> bool {
    match change {
        Change::Delta { agent, .. } => {
            !is_covered && desk.shown().id == *agent && desk.reader.opened.as_ref().is_none_or(|it| it.tab == 0)
        }
        Change::Entry { agent, .. } => desk.shown().id == *agent,
        Change::Record(record) => !matches!(record.event, Event::Alive | Event::Requested { .. }),
        _ => true,
    }
}

/// What a user who is away would want to hear of.
fn news(desk: &Desk, change: &Change) -> Option<String> {
    let session = &desk.facts.session;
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
