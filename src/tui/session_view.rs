//! The state of one open session's panes, beside its replica.

use std::collections::HashSet;

use super::{
    attention::Attention,
    latest_output::LatestOutput,
    pane::View,
    question::Questions,
    transcript::Transcript,
    tree::{Tree, TreeKind},
    views,
};
use crate::{
    protocol::{Action, Change, SessionReplica},
    session::{Agent, AgentId, Delta, Entry, Event, Millis, Mode, Record, Session, SessionId, guard::Thresholds},
};

/// The conversation pane: `main`, or an agent that is open over it.
pub struct ConversationPane {
    main: Transcript,
    pub opened: Option<Opened>,
    /// The latest output of one more subagent, which shows under the tree.
    pub latest: LatestOutput,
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
    /// The session's draft while another session is in front. In front, the prompt holds the draft.
    pub draft: String,
    /// Whether the main conversation has nothing to show yet.
    pub is_blank: bool,
    /// A mode that was asked for and is not confirmed yet. Quick presses of the mode key cycle on from this one.
    pub asked_mode: Option<Mode>,
    /// The mode cycle offers bypassPermissions only to a session that has been in it.
    pub has_bypassed: bool,
    /// The second in which `attention` was worked out, or `None` if an event has come since.
    assessed: Option<Millis>,
}

impl Default for SessionView {
    fn default() -> Self {
        Self {
            replica: SessionReplica::default(),
            conversation: ConversationPane {
                main: Transcript::new(AgentId::main()),
                opened: None,
                latest: LatestOutput::default(),
            },
            tree: Tree::new(TreeKind::Agents),
            forks: Tree::new(TreeKind::Forks),
            questions: Questions::default(),
            attention: Attention::default(),

            draft: String::new(),
            is_blank: true,
            asked_mode: None,
            has_bypassed: false,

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
        if let Change::Opened { state, .. } = change {
            self.carry_over(state);
        }
        self.replica.apply(change);
        // A transcript may name another session than its file does, and commands must use the hub's name for it.
        self.replica.session.info.id.clone_from(id);
        match change {
            Change::Record(record) => self.record(record),
            Change::Transcript { agent, entries } if self.replica.entries.contains_key(agent) => {
                self.is_blank &= !(agent.is_main() && entries.iter().any(is_visible));
                self.fill_transcript(agent);
            }
            Change::Entry { agent, entry } => {
                self.is_blank &= !(agent.is_main() && is_visible(entry));
                if let Some(transcript) = self.conversation.transcript(agent) {
                    transcript.push(entry);
                }
            }
            Change::Delta { agent, delta } => self.delta(agent, delta),
            _ => {}
        }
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
        if !is_subagent {
            self.conversation.opened = None;
            return;
        }
        self.conversation.latest = LatestOutput::default();
        self.conversation.opened = Some(Opened {
            agent: agent.clone(),
            transcript: Transcript::new(agent.clone()),
            others: [views::brief, views::files, views::tools].map(|tab| tab(agent.clone())),
            tab: 0,
        });
        self.fill_transcript(agent);
    }

    /// Loads the transcript for the latest output once that is due, and returns whether it was.
    pub fn load_latest_output(&mut self, uptime: Millis) -> bool {
        let Some(agent) = self.conversation.latest.begin_if_due(uptime) else { return false };
        self.fill_transcript(&agent);
        true
    }

    /// Keeps the transcripts on show and these alone, and returns the actions that load them.
    pub fn keep_transcripts(&mut self, mut wanted: HashSet<AgentId>) -> Vec<Action> {
        wanted.extend([AgentId::main(), self.shown().id.clone()]);
        wanted.extend(self.conversation.latest.loaded_agent().cloned());
        self.replica.keep_transcripts(wanted)
    }

    /// The actions that load as much of each transcript's past as the panes need.
    pub fn load_earlier(&mut self, overlays: &[Box<dyn View>]) -> Vec<Action> {
        let mut actions = Vec::new();
        for view in overlays.iter().map(AsRef::as_ref).chain([self.conversation.pane()]) {
            if let Some(agent) = view.agent()
                && self.replica.entries.get(agent).is_some_and(|loaded| view.needs_earlier(loaded))
            {
                actions.extend(self.replica.load_earlier(agent));
            }
        }
        actions
    }

    /// Lets go of the past of a transcript that has grown, unless the conversation's pane is reading that past.
    pub fn drop_earlier(&mut self, agent: &AgentId) {
        let shows_tab =
            self.conversation.opened.as_ref().is_some_and(|opened| opened.agent == *agent && opened.tab != 0);
        let is_following = self.conversation.transcript(agent).is_none_or(|transcript| transcript.is_following());
        if !shows_tab && is_following && self.replica.drop_earlier(agent) {
            self.fill_transcript(agent);
        }
    }

    /// Fits the panes to a fresh copy of their session. What they show stays until the transcripts have come again.
    fn carry_over(&mut self, fresh: &Session) {
        self.tree.carry_over(&self.replica.session, fresh);
        self.forks.carry_over(&self.replica.session, fresh);
        self.conversation.opened.take_if(|opened| fresh.agent(&opened.agent).is_none());
        self.conversation.latest = LatestOutput::default();
        // The reply so far follows the fresh copy from its start, and must not be added to itself.
        for agent in [AgentId::main(), self.shown().id.clone()] {
            self.delta(&agent, &Delta::Discard);
        }
        self.has_bypassed |= fresh.mode == Mode::BypassPermissions;
        self.asked_mode = None;
        self.attention = Attention::default();
        self.assessed = None;
    }

    fn record(&mut self, record: &Record) {
        self.assessed = None;
        let changes_rows = matches!(
            record.event,
            Event::Spawned(_) | Event::CommandStarted { .. } | Event::CommandEnded { .. } | Event::Closed
        );
        self.tree.note(changes_rows);
        self.forks.note(changes_rows);
        match &record.event {
            event if event.ends_run() => self.delta(&record.agent, &Delta::Discard),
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
    }

    fn fill_transcript(&mut self, agent: &AgentId) {
        if let Some(transcript) = self.conversation.transcript(agent) {
            transcript.load(self.replica.entries.get(agent).map_or(&[], Vec::as_slice));
            for delta in self.replica.in_flight(agent) {
                transcript.delta(delta);
            }
        }
    }
}

impl ConversationPane {
    pub fn transcript(&mut self, agent: &AgentId) -> Option<&mut Transcript> {
        match &mut self.opened {
            _ if agent.is_main() => Some(&mut self.main),
            Some(opened) if opened.agent == *agent => Some(&mut opened.transcript),
            _ => self.latest.transcript(agent),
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
