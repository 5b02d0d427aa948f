//! The questions that wait for the user.

use std::collections::BTreeMap;

use crate::session::{Answer, Millis, Question};

/// Each question is settled once, and only by an answer of its own kind.
pub struct Approvals {
    last_id: u64,
    open: BTreeMap<u64, OpenQuestion>,
}

pub struct OpenQuestion {
    pub question: Question,
    pub asker: usize,
    /// The call that waits for the answer. The question of trust has none.
    pub call: Option<String>,
}

#[derive(Debug, PartialEq)]
pub enum AnswerError {
    /// The question has been answered or withdrawn.
    Closed,
    WrongKind,
}

impl Approvals {
    /// Ids count on from the time, so that a late answer to an earlier process's question fits none of this one's.
    pub fn new(now: Millis) -> Self {
        Self { last_id: now, open: BTreeMap::new() }
    }

    /// Returns the id that an answer must give.
    pub fn open(&mut self, question: OpenQuestion) -> u64 {
        self.last_id += 1;
        self.open.insert(self.last_id, question);
        self.last_id
    }

    /// Closes the question if the answer fits it.
    pub fn settle(&mut self, id: u64, answer: &Answer) -> Result<OpenQuestion, AnswerError> {
        let offers_choices =
            matches!(self.open.get(&id).ok_or(AnswerError::Closed)?.question, Question::Choices { .. });
        let fits = match answer {
            Answer::Deny { .. } => true,
            Answer::Chosen(_) => offers_choices,
            Answer::Allow | Answer::Always => !offers_choices,
        };
        if !fits {
            return Err(AnswerError::WrongKind);
        }
        self.open.remove(&id).ok_or(AnswerError::Closed)
    }

    /// The id, asker and call of each approval that a rule could settle.
    ///
    /// One that offers no "always" was asked for by a hook or an ask rule.
    pub fn open_to_rules(&self) -> impl Iterator<Item = (u64, usize, &str)> {
        self.open.iter().filter_map(|(id, open)| match &open.question {
            Question::Approval(approval) if !approval.always.is_empty() => {
                Some((*id, open.asker, open.call.as_deref()?))
            }
            _ => None,
        })
    }

    /// Closes the questions that match, and returns their ids.
    pub fn withdraw(&mut self, matches: impl Fn(&OpenQuestion) -> bool) -> Vec<u64> {
        self.open.extract_if(.., |_, open| matches(open)).map(|(id, _)| id).collect()
    }
}
