//! One open session: what is known of it, and the state of its panes.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use super::{
    attention::Attention,
    pane::View,
    question::Questions,
    transcript::Transcript,
    tree::{Tree, TreeKind},
    views,
};
use crate::{
    protocol::{Action, Capabilities, Catalog, Change},
    session::{Agent, AgentId, Delta, Entry, Event, Millis, Mode, Record, Role, Session, SessionId, guard::Thresholds},
};

/// How much of a running command's output is kept for an agent that is not open.
const OUTPUT_KEPT: usize = 4096;

/// The part that panes read. It is apart from them so that both can be borrowed at once.
#[derive(Default)]
pub struct SessionReplica {
    pub session: Session,
    pub capabilities: Capabilities,
    pub catalog: Arc<Catalog>,
    pub entries: HashMap<AgentId, Vec<Entry>>,
}

/// The conversation pane: `main`, or an agent that is open over it.
pub struct ConversationPane {
    main: Transcript,
    pub opened: Option<Opened>,
}

pub struct Opened {
    pub agent: AgentId,
    transcript: Transcript,
    /// The tabs after the transcript, which is number 0.
    others: [Box<dyn View>; 3],
    pub tab: usize,
}

pub struct SessionView {
    pub replica: SessionReplica,
    pub conversation: ConversationPane,
    pub tree: Tree,
    pub forks: Tree,
    pub questions: Questions,
    pub attention: Attention,
    pub queued: HashMap<AgentId, Vec<String>>,
    pub status_line: String,
    /// Whether the main conversation has nothing to show yet.
    pub is_blank: bool,
    /// A mode that was asked for and is not confirmed yet, so that quick presses go on from it.
    pub asked_mode: Option<Mode>,
    /// The mode cycle offers bypassPermissions only to a session that has been in it.
    pub has_bypassed: bool,
    /// Each agent's reply in flight and running output, so that opening it shows them at once.
    in_flight: HashMap<AgentId, Vec<Delta>>,
    /// The transcripts that are loaded or on their way.
    requested: HashSet<AgentId>,
    /// The second for which `signals` holds, unless an event has come since.
    assessed: Option<Millis>,
}

impl Default for SessionView {
    fn default() -> Self {
        Self {
            replica: SessionReplica::default(),
            conversation: ConversationPane { main: Transcript::new(AgentId::main()), opened: None },
            tree: Tree::new(TreeKind::Agents),
            forks: Tree::new(TreeKind::Forks),
            questions: Questions::default(),
            attention: Attention::default(),
            queued: HashMap::new(),
            status_line: String::new(),
            is_blank: true,
            asked_mode: None,
            has_bypassed: false,
            in_flight: HashMap::new(),
            requested: HashSet::new(),
            assessed: None,
        }
    }
}

impl SessionView {
    pub fn id(&self) -> &SessionId {
        &self.replica.session.info.id
    }

    /// The agent whose conversation is on show, and to whom the prompt speaks.
    pub fn shown(&self) -> &Agent {
        let session = &self.replica.session;
        self.conversation.opened.as_ref().and_then(|opened| session.agent(&opened.agent)).unwrap_or(session.main())
    }

    pub fn apply(&mut self, id: &SessionId, change: &Change) {
        match change {
            Change::Opened { state, capabilities } => {
                let (catalog, opened) = (self.replica.catalog.clone(), self.conversation.opened.take());
                let session = (**state).clone();
                let has_bypassed = session.mode == Mode::BypassPermissions;
                let replica =
                    SessionReplica { session, capabilities: capabilities.clone(), catalog, entries: HashMap::new() };
                *self = Self { replica, has_bypassed, ..Self::default() };
                opened.iter().for_each(|opened| self.open(&opened.agent));
            }
            Change::Capabilities(capabilities) => self.replica.capabilities = capabilities.clone(),
            Change::Record(record) => self.record(record),
            Change::Transcript { agent, entries } if self.requested.contains(agent) => {
                self.is_blank &= !(agent.is_main() && entries.iter().any(is_visible));
                self.replica.entries.insert(agent.clone(), entries.clone());
                self.fill_transcript(agent);
            }
            Change::Entry { agent, entry } => {
                self.is_blank &= !(agent.is_main() && is_visible(entry));
                if matches!(entry, Entry::Message(message) if message.role == Role::Assistant) {
                    self.forget(agent, |delta| !matches!(delta, Delta::Output { .. }));
                }
                self.replica.entries.get_mut(agent).into_iter().for_each(|entries| entries.push(entry.clone()));
                self.conversation.transcript(agent).into_iter().for_each(|transcript| transcript.push(entry));
            }
            Change::Delta { agent, delta } => self.delta(agent, delta),
            Change::Queued { agent, texts } => drop(self.queued.insert(agent.clone(), texts.clone())),
            Change::Catalog(catalog) => self.replica.catalog = catalog.clone(),
            Change::StatusLine(line) => self.status_line = without_colours(line),
            _ => {}
        }
        // A transcript may name another session than its file does, and commands must use the host's name for it.
        self.replica.session.info.id.clone_from(id);
    }

    /// Brings what is derived from the session up to date.
    pub fn refresh(&mut self, thresholds: &Thresholds, now: Millis) {
        let session = &self.replica.session;
        if self.assessed.replace(now / 1000) != Some(now / 1000) {
            self.attention = Attention::new(session, thresholds, now);
        }
        self.tree.refresh(session, &self.attention);
        self.forks.refresh(session, &self.attention);
        self.questions.refresh(session);
    }

    /// Shows an agent's conversation in place of the one on show.
    pub fn open(&mut self, agent: &AgentId) {
        let is_subagent = !agent.is_main() && self.replica.session.agent(agent).is_some();
        self.conversation.opened = is_subagent.then(|| Opened {
            agent: agent.clone(),
            transcript: Transcript::new(agent.clone()),
            others: [views::brief, views::files, views::tools].map(|tab| tab(agent.clone())),
            tab: 0,
        });
        if is_subagent {
            self.fill_transcript(agent);
        }
    }

    /// Keeps the transcripts of `main`, the open agent and these alone, and returns the actions that load them.
    pub fn keep_transcripts(&mut self, mut wanted: HashSet<AgentId>) -> Vec<Action> {
        wanted.extend([AgentId::main(), self.shown().id.clone()]);
        self.replica.entries.retain(|agent, _| wanted.contains(agent));
        let loads = wanted.difference(&self.requested).cloned().map(Action::LoadTranscript).collect();
        self.requested = wanted;
        loads
    }

    fn record(&mut self, record: &Record) {
        self.replica.session.apply(record);
        self.assessed = None;
        let is_spawn = matches!(record.event, Event::Spawned(_));
        self.tree.note(is_spawn);
        self.forks.note(is_spawn);
        match &record.event {
            Event::Status { status, .. } if status.is_end() => {
                self.delta(&record.agent, &Delta::Discard);
                self.in_flight.remove(&record.agent);
            }
            Event::Answered(outcome) => {
                self.forget(
                    &record.agent,
                    |delta| matches!(delta, Delta::Output { call, .. } if *call == outcome.call),
                );
            }
            Event::ModeSet(mode) => {
                self.has_bypassed |= *mode == Mode::BypassPermissions;
                self.asked_mode.take_if(|asked| asked == mode);
            }
            _ => {}
        }
    }

    fn delta(&mut self, agent: &AgentId, delta: &Delta) {
        if let Some(transcript) = self.conversation.transcript(agent) {
            transcript.delta(delta);
        }
        let kept = self.in_flight.entry(agent.clone()).or_default();
        let earlier = match delta {
            Delta::Discard => return kept.retain(|delta| matches!(delta, Delta::Output { .. })),
            Delta::Output { call, .. } => {
                kept.iter_mut().find(|earlier| matches!(earlier, Delta::Output { call: same, .. } if same == call))
            }
            _ => kept.last_mut(),
        };
        match (earlier, delta) {
            (Some(Delta::Text(text)), Delta::Text(more)) | (Some(Delta::Thinking(text)), Delta::Thinking(more)) => {
                text.push_str(more);
            }
            (Some(Delta::Output { text, .. }), Delta::Output { text: more, .. }) => {
                text.push_str(more);
                text.drain(..text.ceil_char_boundary(text.len().saturating_sub(OUTPUT_KEPT)));
            }
            _ => kept.push(delta.clone()),
        }
    }

    fn forget(&mut self, agent: &AgentId, is_over: impl Fn(&Delta) -> bool) {
        if let Some(kept) = self.in_flight.get_mut(agent) {
            kept.retain(|delta| !is_over(delta));
        }
    }

    fn fill_transcript(&mut self, agent: &AgentId) {
        if let Some(transcript) = self.conversation.transcript(agent) {
            transcript.load(self.replica.entries.get(agent).map_or(&[], Vec::as_slice));
            self.in_flight.get(agent).into_iter().flatten().for_each(|delta| transcript.delta(delta));
        }
    }
}

impl ConversationPane {
    pub fn transcript(&mut self, agent: &AgentId) -> Option<&mut Transcript> {
        match &mut self.opened {
            _ if agent.is_main() => Some(&mut self.main),
            Some(opened) if opened.agent == *agent => Some(&mut opened.transcript),
            _ => None,
        }
    }

    /// The transcript or tab on show.
    pub fn pane(&self) -> &dyn View {
        match &self.opened {
            None => &self.main,
            Some(Opened { tab: 0, transcript, .. }) => transcript,
            Some(opened) => opened.others[opened.tab - 1].as_ref(),
        }
    }

    pub fn pane_mut(&mut self) -> &mut dyn View {
        match &mut self.opened {
            None => &mut self.main,
            Some(Opened { tab: 0, transcript, .. }) => transcript,
            Some(opened) => opened.others[opened.tab - 1].as_mut(),
        }
    }
}

impl Opened {
    pub const TABS: [&str; 4] = ["transcript", "brief", "files", "tools"];
}

fn is_visible(entry: &Entry) -> bool {
    !matches!(entry, Entry::Begin(_))
}

/// Status line commands mostly colour their output. Any other escape sequence is left to be shown harmlessly.
fn without_colours(line: &str) -> String {
    let mut parts = line.trim_end().split("\x1b[");
    let mut plain = parts.next().unwrap_or("").to_owned();
    for part in parts {
        match part.trim_start_matches(|it: char| it.is_ascii_digit() || it == ';').strip_prefix('m') {
            Some(rest) => plain.push_str(rest),
            None => plain.extend(["\x1b[", part]),
        }
    }
    plain
}
