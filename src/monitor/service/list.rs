//! What the monitor does for the list of sessions: its rows, their totals, previews and search.

use std::{ops::ControlFlow, sync::Arc, thread};

use super::{MonitorMessage, MonitorThread};
use crate::{
    claude_code::Detail,
    monitor::{list::SessionList, rows::ListRow, search},
    protocol::Update,
};

impl MonitorThread {
    pub(super) fn serve_list(&mut self) {
        if self.list_on_screen.is_none() && !self.awaits_latest {
            self.list = None;
            return;
        }
        let mut list = self.list.take().unwrap_or_else(|| SessionList::new(&self.directory));
        list.scan(&self.directory, &self.processes);
        let frame = list.take_frame();
        if let Some(on_screen) = &self.list_on_screen {
            // The frame is sent before any session is read, so that the first paint waits for none.
            if let Some(listings) = frame {
                self.send(Update::Sessions(listings));
            }
            list.follow(&self.directory, &self.processes);
            self.read_totals(list.take_unread(), on_screen);
        }
        let latest = self.directory.most_active(list.listings()).map(|row| (row.id.clone(), row.live));
        self.list = Some(list);
        if let Some((id, is_live)) = latest
            && self.awaits_latest
            && (is_live || !self.has_open_session())
        {
            let outcome = self.watch(&id);
            self.awaits_latest = !is_live && outcome.is_ok();
            self.report(outcome);
            if self.list_on_screen.is_none() && !self.awaits_latest {
                self.list = None;
            }
        }
    }

    /// Reads sessions through on other threads, for as long as the list stays on screen.
    fn read_totals(&self, unread: Vec<ListRow>, on_screen: &Arc<()>) {
        if unread.is_empty() {
            return;
        }
        let (directory, processes, inbox) = (self.directory.clone(), self.processes.clone(), self.inbox.clone());
        let on_screen = Arc::downgrade(on_screen);
        thread::spawn(move || {
            directory.read_totals(unread, &processes, |row| match inbox.send(MonitorMessage::Totalled(row.into())) {
                Ok(()) if on_screen.strong_count() > 0 => ControlFlow::Continue(()),
                _ => ControlFlow::Break(()),
            });
        });
    }

    /// Sends the previews asked for. The list has every running session at hand; of the ended ones only the last asked
    /// for is read, since the selection has moved on from the others.
    pub(super) fn serve_previews(&mut self) -> anyhow::Result<()> {
        let mut to_read = None;
        for id in std::mem::take(&mut self.previews) {
            match self.list.as_ref().and_then(|list| list.follower(&id)) {
                Some(follower) => self.send(Update::Preview(self.state(follower))),
                None => to_read = Some(id),
            }
        }
        if let Some(id) = to_read {
            let follower = self.open(&id, Detail::Totals)?;
            self.send(Update::Preview(self.state(&follower)));
        }
        Ok(())
    }

    pub(super) fn resend_list(&mut self) {
        if let Some(list) = &mut self.list {
            list.resend(&self.directory);
        }
    }

    pub(super) fn start_search(&mut self, query: String) {
        let (directory, updates) = (self.directory.clone(), self.updates.clone());
        let is_wanted = Arc::downgrade(self.search.insert(Arc::default()));
        thread::spawn(move || search::run(&directory, query, &is_wanted, &updates));
    }
}
