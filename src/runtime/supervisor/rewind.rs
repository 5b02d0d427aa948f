//! Going back: to an earlier prompt, or to an empty conversation.

use serde_json::json;

use super::{Supervisor, jobs::SupervisorMessage};
use crate::{
    permissions,
    protocol::{Change, RewindPreview},
    runtime::{agent::worker::Phase, context::report::notice, hooks::HookEvent},
    session::{Beginning, Block, Cause, Content, Conversation, Entry, Event, Level, Origin, Record, Session, format},
    store,
    tools::Seen,
};

pub struct Restored {
    files: store::Restored,
    /// Whether the model still remembers the changes that were undone.
    remembered: bool,
}

impl Supervisor {
    pub fn clear(&mut self) -> Result<(), String> {
        if !matches!(self.workers[0].run.phase, Phase::Idle | Phase::Awaiting) {
            return Err("Interrupt the turn with Esc first.".into());
        }
        self.read_mail(0);
        let main = &mut self.workers[0];
        if main.conversation.take().is_some() {
            (main.seen, main.run.prepared, main.run.announced_plan_mode) = (Seen::default(), false, None);
            self.record_event(0, Event::WindowReset { tokens: 0 });
            self.record_event(0, Event::TodosSet(Vec::new()));
            let hooks = self.hooks(0);
            tokio::spawn(async move { hooks.run(HookEvent::SessionEnd { reason: "clear" }).await });
            self.run_session_start_hook("clear");
            self.start_run(0);
        }
        Ok(())
    }

    /// The records before a prompt, and the rest.
    fn records_around(&self, prompt: usize) -> Result<(Vec<Record>, Vec<Record>), String> {
        let mut records = self.journal.records().map_err(|error| format!("Cannot read the journal: {error}"))?;
        let is_prompt = |record: &Record| record.agent.is_main() && matches!(record.event, Event::Prompted { .. });
        let place = (0..records.len()).filter(|&place| is_prompt(&records[place])).nth(prompt);
        let later = records.split_off(place.unwrap_or(records.len()));
        Ok((records, later))
    }

    pub fn preview_rewind(&mut self, prompt: usize) -> Result<(), String> {
        let (_, later) = self.records_around(prompt)?;
        let calls = later.iter().filter_map(|record| match &record.event {
            Event::Called(call) if call.tool == "Bash" => Some(call.subject.clone()),
            _ => None,
        });
        let commands =
            calls.filter(|command| !permissions::is_read_only("Bash", &json!({"command": command}))).collect();
        let (checkpoints, mailbox) = (self.journal.checkpoints(), self.mailbox.clone());
        tokio::task::spawn_blocking(move || {
            let preview = RewindPreview { prompt, files: checkpoints.preview(prompt), commands };
            let _ = mailbox.send(SupervisorMessage::Change(Change::RewindPreview(preview)));
        });
        Ok(())
    }

    pub fn rewind(&mut self, prompt: usize, conversation: bool, files: bool, overwrite: bool) -> Result<(), String> {
        if self.session.at_work().len() > 0 {
            return Err("Agents are at work; stop them or wait before you rewind.".into());
        }
        let base = self.session.prompts.get(prompt).and_then(|prompt| prompt.before.clone());
        let base = base.ok_or("There is no checkpoint at that prompt.")?;
        if conversation {
            let past = Session::fold(&self.records_around(prompt)?.0);
            let entries =
                self.journal.transcript(&base.agent).map_err(|error| format!("Cannot read the transcript: {error}"))?;
            let mut then =
                Conversation::nth(&entries, base.conversation).ok_or("That part of the transcript is missing.")?;
            let later = then.messages.split_off(base.length.min(then.messages.len()));
            let typed = later.iter().flat_map(|message| &message.blocks).find(|block| block.origin == Origin::User);
            self.begin(
                0,
                Beginning { cause: Cause::Rewind, header: then.header, base: Some(base), inherited: then.messages },
            );
            self.workers[0].seen = Seen::default();
            self.record_event(0, Event::Rewound { prompt });
            self.record_event(0, Event::WindowReset { tokens: self.window_fill(0) });
            self.record_event(0, Event::TodosSet(past.main().todos.clone()));
            awaited_reports(&past, &entries).into_iter().for_each(|report| self.queue_mail(0, report, false));
            self.send_change(Change::Draft(typed.and_then(|block| block.content.as_text()).unwrap_or_default().into()));
        }
        if files {
            let (checkpoints, mailbox) = (self.journal.checkpoints(), self.mailbox.clone());
            tokio::task::spawn_blocking(move || {
                let files = checkpoints.restore(prompt, overwrite);
                let _ = mailbox.send(SupervisorMessage::Restored(Restored { files, remembered: !conversation }));
            });
        }
        Ok(())
    }

    pub fn files_restored(&mut self, Restored { files, remembered }: Restored) {
        let list = |paths: &[String]| {
            paths.iter().map(|path| format::path(path, &self.session.info.cwd)).collect::<Vec<_>>().join(", ")
        };
        let (restored, skipped) = (list(&files.restored), list(&files.skipped));
        self.openings.forget_workspace();
        self.add_note(
            0,
            Level::Info,
            format!("Restored {}. {restored}", format::count(files.restored.len(), "file")).trim_end(),
        );
        if !skipped.is_empty() {
            self.add_note(0, Level::Warning, format!("Left alone, as they were changed outside brood: {skipped}"));
        }
        for (path, why) in files.failed {
            self.add_note(0, Level::Error, format!("Cannot restore {path}: {why}"));
        }
        if remembered && !restored.is_empty() {
            self.queue_mail(
                0,
                notice(&format!("The user put these files back as they were earlier: {restored}")),
                false,
            );
        }
    }
}

/// The reports that were still to come at that time. The model would otherwise wait for them for ever.
fn awaited_reports(past: &Session, entries: &[Entry]) -> Vec<Block> {
    let blocks = entries.iter().filter_map(Entry::message).flat_map(|message| &message.blocks);
    let again = |block: &Block| {
        let (Origin::Report { agent, run }, Content::Text { text, .. }) = (&block.origin, &block.content) else {
            return None;
        };
        let was_awaited = past.agent(agent)?.unreported_runs().any(|open| open == *run);
        was_awaited.then(|| Block::text(Origin::Peer { from: agent.clone() }, text))
    };
    blocks.filter_map(again).collect()
}
