//! Who said what to whom, and whether their talk gets anywhere.

use std::collections::{BTreeMap, VecDeque};

use serde::{Deserialize, Serialize};

use super::Millis;

const MESSAGES_KEPT: usize = 500;
/// A message is kept up to this many characters. The addressee's transcript has all of it.
const LONGEST_TEXT: usize = 2_000;
/// A call that repeats one of an agent's last so many, with the same result, is no new work.
const CALLS_KEPT: usize = 16;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Talk {
    messages: VecDeque<PeerMessage>,
    /// How many messages there have been, with those that are no longer kept.
    count: usize,
    /// The agents that have sent or got a message, by index.
    speakers: BTreeMap<usize, Speaker>,
}

/// A message between two agents, each given by its index.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PeerMessage {
    pub at: Millis,
    pub from: usize,
    pub to: usize,
    pub text: String,
    /// Whether these are the words that a teammate ended its turn with, and not a SendMessage call.
    pub is_report: bool,
    pub is_unread: bool,
}

/// How an agent has taken part in the talk since anybody in it last did any work.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Speaker {
    /// How many times in a row it has answered a message with nothing but a message.
    pub replies: usize,
    /// The agent that it last answered.
    pub partner: usize,
    /// Whether a message has come since it last spoke or worked.
    pub is_addressed: bool,
    recent_calls: VecDeque<u64>,
}

impl Talk {
    /// The latest messages, oldest first.
    pub fn messages(&self) -> &VecDeque<PeerMessage> {
        &self.messages
    }

    pub fn count(&self) -> usize {
        self.count
    }

    pub fn speaker(&self, index: usize) -> Option<&Speaker> {
        self.speakers.get(&index)
    }

    /// `is_from_parent` makes the addressee's count start again, so that a lead can get a teammate out of a circle.
    pub(super) fn add(&mut self, mut message: PeerMessage, is_from_parent: bool) {
        let sender = self.speakers.entry(message.from).or_default();
        if std::mem::take(&mut sender.is_addressed) {
            sender.replies += 1;
            sender.partner = message.to;
        }
        let is_news = sender.replies == 0 || is_from_parent;
        let addressee = self.speakers.entry(message.to).or_default();
        addressee.is_addressed = true;
        if is_news {
            addressee.replies = 0;
        }
        if let Some((end, _)) = message.text.char_indices().nth(LONGEST_TEXT) {
            message.text = format!("{}…", &message.text[..end]);
        }
        if self.messages.len() == MESSAGES_KEPT {
            self.messages.pop_front();
        }
        self.messages.push_back(message);
        self.count += 1;
    }

    pub(super) fn mark_read(&mut self, index: usize) {
        for message in self.messages.iter_mut().filter(|message| message.to == index) {
            message.is_unread = false;
        }
    }

    /// Notes a finished call other than SendMessage, by the fingerprint of its input and result.
    pub(super) fn note_call(&mut self, index: usize, fingerprint: u64) {
        let Some(speaker) = self.speakers.get_mut(&index) else { return };
        if !speaker.recent_calls.contains(&fingerprint) {
            speaker.recent_calls.truncate(CALLS_KEPT - 1);
            speaker.recent_calls.push_front(fingerprint);
            self.start_afresh(index);
        }
    }

    pub(super) fn start_afresh(&mut self, index: usize) {
        if let Some(speaker) = self.speakers.get_mut(&index) {
            speaker.replies = 0;
            speaker.is_addressed = false;
        }
    }
}
