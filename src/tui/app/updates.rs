//! Updates from the hub, and which of them are worth a frame or a bell.

use super::{
    App, AppRequest, Focus,
    timers::{AGENT_PATIENCE, MINOR_FRAME},
};
use crate::{
    protocol::{Change, Update},
    session::{Delta, Entry, Event, Level, Reason, SessionId, Status, ToolUse, format},
    tui::{editor, session_view::SessionView},
};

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
            Update::Edited(Some(draft)) => self.prompt.set(draft.trim_end()),
            Update::Toast { level, text } => {
                // A toast is also how the hub says that the session asked for will not come.
                self.is_draft_for_next &= *level == Level::Info;
                // News that the user did not ask for must not push a warning off the screen before it is read.
                match self.toast.take_if(|shown| *level == Level::Info && shown.level != Level::Info) {
                    Some(shown) => self.say(shown.level, format!("{}\n{text}", shown.text)),
                    None => self.say(*level, text),
                }
            }
            Update::Board(change) => return self.board_changed(&update, change),
            Update::Edited(None) if let Some(note) = self.editor_note.take() => {
                if self.toast.as_ref().is_none_or(|toast| toast.level != Level::Error) {
                    self.say(Level::Info, note);
                }
            }
            Update::Edited(None) | Update::Sessions(_) | Update::Preview(_) => {}
            Update::Found { .. } | Update::SpendingProgress { .. } | Update::Spending(_) => {}
        }
        self.is_dirty |= !matches!(update, Update::Session { .. }) || !self.views.is_empty();
        self.update_views(&update);
        if matches!(update, Update::Show(_) | Update::Toast { level: Level::Warning | Level::Error, .. }) {
            self.take_early_bursts();
        }
    }

    pub(super) fn update_views(&mut self, update: &Update) {
        let ctx = self.shared.view_context(&self.front.replica, true);
        let effects = self.views.iter_mut().flat_map(|view| view.update(update, &ctx)).collect();
        self.carry_out(effects);
    }

    pub(super) fn show_session(&mut self, id: &SessionId) {
        self.close_views();
        self.bring_to_front(id);
    }

    /// Brings an open session to the front. The draft stays with the session that it was written for.
    pub(super) fn bring_to_front(&mut self, id: &SessionId) {
        let is_draft_for_next = std::mem::take(&mut self.is_draft_for_next);
        let Some(next) = self.shared.tabs.take(id) else { return };
        self.set_focus(Focus::Prompt);
        self.prompt.dismiss();
        self.field = None;
        self.confirmation = None;
        self.armed = None;
        self.copying = None;
        let had_session = self.has_session();
        let left = std::mem::replace(&mut self.front, next);
        if had_session {
            self.put_away(left, is_draft_for_next);
        }
        let draft = std::mem::take(&mut self.front.draft);
        self.prompt.set(&joined(&draft, &self.prompt.editor.text()));
        for text in std::mem::take(&mut self.kept) {
            if let Err(why) = self.run(&text) {
                self.say(Level::Warning, why);
            }
        }
    }

    pub(super) fn next_session(&mut self) {
        if let Some(id) = self.shared.tabs.next().cloned() {
            self.show_session(&id);
        }
    }

    fn change(&mut self, id: &SessionId, change: &Change) {
        let is_front = self.has_session() && self.front.id() == id;
        if matches!(change, Change::Opened { .. }) {
            self.shared.tabs.open(id);
        }
        let tab = if is_front { Some(&mut self.front) } else { self.shared.tabs.behind_mut(id) };
        let Some(tab) = tab else { return };
        tab.apply(id, change);
        if let Change::Entry { agent, .. } = change
            && !(is_front && self.views.iter().any(|view| view.agent() == Some(agent)))
        {
            tab.drop_earlier(agent);
        }
        if !is_front && let Change::Draft(text) = change {
            tab.draft = joined(text, &tab.draft);
        }
        let is_shown = is_front && is_visible(tab, change, !self.views.is_empty());
        let news = news(tab, change);
        let may_change_header = matches!(change, Change::Record(record) if matches!(record.event,
            Event::Asked { .. } | Event::Resolved { .. } | Event::Paused(_) | Event::Unpaused | Event::Status { .. }));
        if is_shown && (self.focus.is_in_tree() || !is_minor(tab, change)) {
            self.is_dirty = true;
        } else if is_shown || may_change_header {
            self.has_minor_change = true;
            self.is_dirty |= self.uptime >= self.last_frame + MINOR_FRAME;
        }
        if let Some(news) = news {
            self.ring(news);
        }
        match change {
            Change::Draft(text) if is_front => {
                self.prompt.dismiss();
                self.prompt.set(&joined(text, &self.prompt.editor.text()));
            }
            Change::AgentFile(path) => {
                self.say(Level::Info, format!("Saved {}", format::path(path, &self.front.replica.session.info.cwd)));
            }
            Change::Transcript { .. } if is_front => self.finish_copying(),
            Change::Entry { entry: Entry::Message(message), .. }
                if is_shown && message.tool_uses().any(ToolUse::is_delegation) =>
            {
                self.frame_waits_until.get_or_insert(self.uptime + AGENT_PATIENCE);
            }
            Change::Record(record) if matches!(record.event, Event::Spawned(_)) => self.frame_waits_until = None,
            _ => {}
        }
    }

    pub(super) fn ring(&mut self, news: String) {
        if let Some(news) = self.bell.announce(news, self.uptime)
            && self.shared.options.preferences.notifications
        {
            self.requests.push(AppRequest::Notify(news));
        }
    }

    /// Rings for a question that came just before the user left, if one still waits.
    pub(super) fn ring_if_unheard(&mut self) {
        if let Some(news) = self.bell.take_unheard(self.uptime)
            && self.count_waiting() > 0
        {
            self.ring(news);
        }
    }
}

/// Two drafts as one, each on lines of its own.
fn joined(first: &str, second: &str) -> String {
    if first.is_empty() || second.is_empty() { [first, second].concat() } else { format!("{first}\n{second}") }
}

fn is_visible(tab: &SessionView, change: &Change, is_covered: bool) -> bool {
    let is_under_tree = |agent| tab.conversation.latest.agent() == Some(agent);
    match change {
        Change::Delta { .. } if is_covered => false,
        Change::Delta { delta: Delta::Output { call, .. }, .. }
            if let Some(command) = tab.replica.session.commands.iter().find(|command| command.id == *call) =>
        {
            command.is_users() || [&tab.tree, &tab.forks].iter().any(|tree| tree.selected_command() == Some(command))
        }
        Change::Delta { agent, .. } => {
            is_under_tree(agent)
                || tab.shown().id == *agent && tab.conversation.opened.as_ref().is_none_or(|it| it.tab == 0)
        }
        Change::Entry { agent, .. } => tab.shown().id == *agent || is_under_tree(agent),
        Change::Record(record) => !matches!(record.event, Event::Alive | Event::Requested { .. }),
        _ => true,
    }
}

/// Whether a change is the routine progress of an agent whose conversation is not on show.
fn is_minor(tab: &SessionView, change: &Change) -> bool {
    let agent = match change {
        Change::Record(record) if matches!(record.event, Event::Asked { .. } | Event::Resolved { .. }) => return false,
        Change::Record(record) => &record.agent,
        Change::Delta { agent, .. } | Change::Entry { agent, .. } | Change::Queued { agent, .. } => agent,
        _ => return false,
    };
    tab.shown().id != *agent
}

/// What a user who is away would want to hear of.
fn news(tab: &SessionView, change: &Change) -> Option<String> {
    let session = &tab.replica.session;
    match change {
        Change::Settled if !session.main().runs.is_empty() => Some(format!("all done: {}", session.title)),
        Change::Record(record) => {
            let what = match &record.event {
                Event::Asked { .. } | Event::Status { reason: Some(Reason::Approval), .. } => "needs you".into(),
                Event::Paused(reason) | Event::Status { status: Status::Paused, reason: Some(reason), .. }
                    if *reason != Reason::User =>
                {
                    format!("is paused ({reason})")
                }
                _ => return None,
            };
            Some(format!("{} {what}", session.agent(&record.agent)?.label()))
        }
        _ => None,
    }
}
