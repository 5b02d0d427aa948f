//! A copy of a session, kept up to date from its changes alone.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use super::{Action, Capabilities, Capability, Catalog, Change};
use crate::session::{AgentId, BackgroundCommand, Delta, Entry, Event, FEWEST_RECENT, Outcome, Record, Session};

/// How many bytes of a running command's latest output are kept.
const OUTPUT_KEPT: usize = 4096;
/// How much of a transcript's end a screen is given until the user looks further back.
pub const RECENT_BYTES: u64 = 1 << 20;
/// A transcript that nobody reads back is cut to its end whenever about this many bytes have been added.
const GROWTH_BETWEEN_CUTS: u64 = 256 << 10;

/// What the receiver of a session's changes knows of that session. None of it is state of a view.
#[derive(Default)]
pub struct SessionReplica {
    pub session: Session,
    pub capabilities: Capabilities,
    pub catalog: Arc<Catalog>,
    /// The transcripts that [`Self::keep_transcripts`] asked for and that have arrived.
    pub entries: HashMap<AgentId, Vec<Entry>>,
    /// What the user has sent to each agent that the agent has not read yet.
    pub queued: HashMap<AgentId, Vec<String>>,
    /// The output of the `statusLine` command, escape sequences included.
    pub status_line: String,
    in_flight: HashMap<AgentId, Vec<Delta>>,
    /// The transcripts that are loaded or on their way.
    requested: HashMap<AgentId, TranscriptExtent>,
}

/// How much of one transcript a replica holds.
struct TranscriptExtent {
    asked_bytes: u64,
    /// About how many bytes of entries have been added since.
    added_bytes: u64,
    is_loading: bool,
}

impl TranscriptExtent {
    fn loading(asked_bytes: u64) -> Self {
        Self { asked_bytes, added_bytes: 0, is_loading: true }
    }
}

impl SessionReplica {
    pub fn apply(&mut self, change: &Change) {
        match change {
            Change::Opened { state, capabilities } => {
                *self = Self {
                    session: (**state).clone(),
                    capabilities: capabilities.clone(),
                    catalog: self.catalog.clone(),
                    ..Self::default()
                };
            }
            Change::Capabilities(capabilities) => self.capabilities = capabilities.clone(),
            Change::Record(record) => self.record(record),
            Change::Transcript { agent, entries } if let Some(extent) = self.requested.get_mut(agent) => {
                extent.is_loading = false;
                self.entries.insert(agent.clone(), entries.clone());
            }
            Change::Entry { agent, entry } => {
                if entry.is_reply() {
                    self.delta(agent, &Delta::Discard);
                }
                if let (Some(entries), Some(extent)) = (self.entries.get_mut(agent), self.requested.get_mut(agent)) {
                    extent.added_bytes += entry.message().map_or(0, |message| message.estimated_tokens() * 4);
                    entries.push(entry.clone());
                }
            }
            Change::Delta { agent, delta } => self.delta(agent, delta),
            Change::Queued { agent, texts } => {
                self.queued.insert(agent.clone(), texts.clone());
            }
            Change::Catalog(catalog) => self.catalog = catalog.clone(),
            Change::StatusLine(line) => self.status_line.clone_from(line),
            _ => {}
        }
    }

    /// The changes that give an empty replica the same state as this one, but for the transcripts.
    pub fn snapshot(&self) -> Vec<Change> {
        let mut changes = vec![
            Change::Opened { state: Box::new(self.session.clone()), capabilities: self.capabilities.clone() },
            Change::Catalog(self.catalog.clone()),
            Change::StatusLine(self.status_line.clone()),
        ];
        for (agent, texts) in self.queued.iter().filter(|(_, texts)| !texts.is_empty()) {
            changes.push(Change::Queued { agent: agent.clone(), texts: texts.clone() });
        }
        for (agent, deltas) in &self.in_flight {
            changes.extend(deltas.iter().map(|delta| Change::Delta { agent: agent.clone(), delta: delta.clone() }));
        }
        changes
    }

    pub fn can(&self, capability: Capability) -> bool {
        self.capabilities.has(capability)
    }

    /// An agent's reply so far and the latest output of its running commands, as the fewest deltas that give them.
    pub fn in_flight(&self, agent: &AgentId) -> &[Delta] {
        self.in_flight.get(agent).map_or(&[], Vec::as_slice)
    }

    /// The latest output of a background command or of the user's own.
    pub fn output_of(&self, command: &BackgroundCommand) -> &str {
        let output = self.in_flight(&command.agent).iter().find_map(|delta| match delta {
            Delta::Output { call, text } if *call == command.id => Some(text.as_str()),
            _ => None,
        });
        output.unwrap_or_default()
    }

    /// Drops the transcripts of all other agents, and returns the actions that let go of them and load those missing.
    pub fn keep_transcripts(&mut self, wanted: HashSet<AgentId>) -> Vec<Action> {
        self.entries.retain(|agent, _| wanted.contains(agent));
        let unwanted = self.requested.extract_if(|agent, _| !wanted.contains(agent));
        let unloads: Vec<_> = unwanted.map(|(agent, _)| Action::UnloadTranscript(agent)).collect();
        let mut actions = Vec::new();
        for agent in wanted {
            if !self.requested.contains_key(&agent) {
                self.requested.insert(agent.clone(), TranscriptExtent::loading(RECENT_BYTES));
                actions.push(Action::LoadTranscript(agent));
            }
        }
        actions.extend(unloads);
        actions
    }

    /// The action that loads more of a transcript's past, unless all of it is here or a load is under way.
    pub fn load_earlier(&mut self, agent: &AgentId) -> Option<Action> {
        let extent = self.requested.get_mut(agent)?;
        if extent.is_loading || self.entries.get(agent)?.first() != Some(&Entry::Omitted) {
            return None;
        }
        *extent = TranscriptExtent::loading((extent.asked_bytes + extent.added_bytes).saturating_mul(4));
        Some(Action::LoadEarlier { agent: agent.clone(), bytes: extent.asked_bytes })
    }

    /// Cuts a transcript back to its end if it has grown enough for that to be worth while, and says whether it did.
    pub fn drop_earlier(&mut self, agent: &AgentId) -> bool {
        let (Some(extent), Some(entries)) = (self.requested.get_mut(agent), self.entries.get_mut(agent)) else {
            return false;
        };
        if extent.is_loading || extent.added_bytes < GROWTH_BETWEEN_CUTS {
            return false;
        }
        // A result is shown with its call, so what is kept begins with a reply.
        let dropped = &entries[..entries.len().saturating_sub(FEWEST_RECENT)];
        let Some(start @ 2..) = dropped.iter().rposition(Entry::is_reply) else { return false };
        entries.splice(..start, [Entry::Omitted]);
        (extent.asked_bytes, extent.added_bytes) = (RECENT_BYTES, 0);
        true
    }

    fn record(&mut self, record: &Record) {
        self.session.apply(record);
        match &record.event {
            event if event.ends_run() => {
                let goes_on = |call: &str| self.session.commands.iter().any(|command| command.id == call);
                let mut kept = self.in_flight.remove(&record.agent).unwrap_or_default();
                kept.retain(|delta| matches!(delta, Delta::Output { call, .. } if goes_on(call)));
                if !kept.is_empty() {
                    self.in_flight.insert(record.agent.clone(), kept);
                }
            }
            Event::Answered(Outcome { call: ended, .. }) | Event::CommandEnded { id: ended } => {
                if let Some(kept) = self.in_flight.get_mut(&record.agent) {
                    kept.retain(|delta| !matches!(delta, Delta::Output { call, .. } if call == ended));
                }
            }
            _ => {}
        }
    }

    fn delta(&mut self, agent: &AgentId, delta: &Delta) {
        let kept = self.in_flight.entry(agent.clone()).or_default();
        match delta {
            Delta::Discard => kept.retain(|delta| matches!(delta, Delta::Output { .. })),
            Delta::Output { call, text: more } => {
                for earlier in kept.iter_mut() {
                    if let Delta::Output { call: same, text } = earlier
                        && same == call
                    {
                        text.push_str(more);
                        text.drain(..text.ceil_char_boundary(text.len().saturating_sub(OUTPUT_KEPT)));
                        return;
                    }
                }
                kept.push(delta.clone());
            }
            _ => delta.clone().merge_into(kept),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::session::{Block, Content, Message, Origin, ResultContent, Role, ToolResult};

    fn reply() -> Entry {
        Entry::Message(Message { role: Role::Assistant, ..Message::user(0, Vec::new()) }.into())
    }

    #[test]
    fn a_cut_keeps_the_reply_that_made_the_calls_however_many_they_are() {
        let (mut replica, agent) = (SessionReplica::default(), AgentId::main());
        replica.keep_transcripts([agent.clone()].into());
        replica.apply(&Change::Transcript { agent: agent.clone(), entries: vec![reply(); 10] });
        for call in 0..500 {
            let content = ResultContent::Text("word ".repeat(200));
            let result = ToolResult { tool_use_id: call.to_string(), content, is_error: false };
            let block = Block { origin: Origin::Model, content: Content::ToolResult(result) };
            let entry = Entry::Message(Message::user(0, vec![block]).into());
            replica.apply(&Change::Entry { agent: agent.clone(), entry });
            replica.drop_earlier(&agent);
        }
        let entries = &replica.entries[&agent];
        assert_eq!((entries.first(), entries.iter().rev().nth(500)), (Some(&Entry::Omitted), Some(&reply())));
    }

    #[test]
    fn a_transcript_is_extended_on_demand_and_cut_back_once_it_has_grown() {
        let (mut replica, agent) = (SessionReplica::default(), AgentId::main());
        let arrive = |entries| Change::Transcript { agent: agent.clone(), entries };
        assert_eq!(replica.keep_transcripts([agent.clone()].into()), [Action::LoadTranscript(agent.clone())]);
        replica.apply(&arrive(vec![Entry::Omitted]));
        let earlier = Action::LoadEarlier { agent: agent.clone(), bytes: 4 * RECENT_BYTES };
        assert_eq!([replica.load_earlier(&agent), replica.load_earlier(&agent)], [Some(earlier), None]);
        replica.apply(&arrive(vec![reply(); 1_000]));
        assert_eq!((replica.load_earlier(&agent), replica.drop_earlier(&agent)), (None, false));

        let message = Message::user(0, vec![Block::text(Origin::User, "word ".repeat(RECENT_BYTES as usize))]);
        replica.apply(&Change::Entry { agent: agent.clone(), entry: Entry::Message(message.into()) });
        assert_eq!([replica.drop_earlier(&agent), replica.drop_earlier(&agent)], [true, false]);
        assert_eq!(replica.entries[&agent].len(), FEWEST_RECENT + 2);
        assert_eq!(replica.load_earlier(&agent), Some(Action::LoadEarlier { agent, bytes: 4 * RECENT_BYTES }));
    }

    #[test]
    fn the_reply_so_far_is_kept_whole_until_it_is_discarded() {
        let (mut replica, main) = (SessionReplica::default(), AgentId::main());
        let output = |text: &str| Delta::Output { call: "1".into(), text: text.into() };
        for delta in [output("a"), Delta::Text("half ".into()), output("b"), Delta::Text("a reply".into())] {
            replica.apply(&Change::Delta { agent: main.clone(), delta });
        }
        assert_eq!(replica.in_flight(&main), [output("ab"), Delta::Text("half a reply".into())]);
        replica.apply(&Change::Delta { agent: main.clone(), delta: Delta::Discard });
        assert_eq!(replica.in_flight(&main), [output("ab")]);
    }
}
