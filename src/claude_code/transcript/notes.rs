//! Follows brood's own notes about a session: the steps that they stand for, the user's unread messages, and the
//! approvals that the hook holds.

use std::{collections::HashMap, path::Path};

use super::{
    interpreter::Interpreter,
    step::{StepKind, TranscriptStep},
    tail::{FileTail, NeedsReread},
};
use crate::{
    claude_code::{
        home::Home,
        hook::{
            approval::HeldApproval,
            notes::{AgentNote, NoteLine, Orders},
        },
    },
    protocol::Change,
    session::{AgentId, Millis, SessionId, fingerprint},
};

pub struct NotesFollower {
    home: Home,
    tail: FileTail,
    orders: Orders,
    /// The unread messages of each agent that has had any, as they were last reported.
    reported: HashMap<AgentId, Vec<String>>,
    approvals: Vec<OpenApproval>,
}

struct OpenApproval {
    /// The id of its question, which is the same for every reader of the session.
    id: u64,
    agent: AgentId,
    at: Millis,
    held: HeldApproval,
}

impl NotesFollower {
    pub fn new(home: &Home, session: &SessionId) -> Self {
        Self {
            home: home.clone(),
            tail: FileTail::new(home.notes_file(session)),
            orders: Orders::default(),
            reported: HashMap::new(),
            approvals: Vec::new(),
        }
    }

    pub fn path(&self) -> &Path {
        self.tail.path()
    }

    /// Reads the new notes, and adds their steps to `steps`, each with the agent that it concerns.
    pub fn read(&mut self, steps: &mut Vec<(AgentId, TranscriptStep)>) -> Result<(), NeedsReread> {
        self.tail.read(|bytes, _| {
            let Some(line) = NoteLine::parse(bytes) else { return };
            self.orders.apply(&line);
            let NoteLine { at, agent, note } = line;
            let kind = match note {
                AgentNote::Stop(reason) => StepKind::StopRequested(reason),
                AgentNote::Asking(tool) => StepKind::ApprovalAsked(tool),
                AgentNote::Budget(budget) => StepKind::BudgetSet(budget),
                AgentNote::Pause(reason) => StepKind::PauseSet(Some(reason)),
                AgentNote::Unpause => StepKind::PauseSet(None),
                AgentNote::AtPause => StepKind::ReachedPause,
                AgentNote::Granted(grant) => StepKind::Granted(grant),
                AgentNote::Message { .. } => {
                    self.reported.entry(agent).or_default();
                    return;
                }
                AgentNote::Holding(name) => {
                    if let Some(held) = HeldApproval::named(&self.home, &name) {
                        self.approvals.push(OpenApproval { id: fingerprint(&name), agent, at, held });
                    }
                    return;
                }
                AgentNote::MessageRead(_) | AgentNote::HoldOver | AgentNote::TeammateOf(_) => return,
            };
            steps.push((agent, TranscriptStep { at, kind }));
        })
    }

    /// Makes the session's questions those that the hook holds now.
    pub fn update_questions(&mut self, interpreter: &mut Interpreter, now: Millis) {
        self.approvals.retain(|OpenApproval { id, agent, at, held }| {
            let is_held = held.is_held();
            let is_open = is_held && interpreter.may_be_asking(agent, *at);
            let is_shown = interpreter.session.questions.iter().any(|pending| pending.id == *id);
            if is_shown && !is_open {
                interpreter.set_question(agent, now, *id, None);
            } else if is_open
                && !is_shown
                && let Some(question) = held.question()
            {
                interpreter.set_question(agent, *at, *id, Some(question));
            }
            is_held
        });
    }

    pub fn held_approval(&self, id: u64) -> Option<&HeldApproval> {
        self.approvals.iter().find(|approval| approval.id == id).map(|approval| &approval.held)
    }

    /// Adds a change for each agent whose unread messages are not as last reported.
    pub fn report_queues(&mut self, changes: &mut Vec<Change>) {
        for (agent, reported) in &mut self.reported {
            let unread = self.orders.unread(agent).iter().map(|(_, text)| text);
            if !unread.clone().eq(reported.iter()) {
                *reported = unread.cloned().collect();
                changes.push(Change::Queued { agent: agent.clone(), texts: reported.clone() });
            }
        }
    }

    /// Has an agent's unread messages reported again, for a screen that has only now opened its transcript.
    pub fn forget_reported(&mut self, agent: &AgentId) {
        if let Some(reported) = self.reported.get_mut(agent) {
            reported.clear();
        }
    }
}
