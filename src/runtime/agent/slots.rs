//! The limit on how many subagents work at once.

use std::collections::{HashSet, VecDeque};

use crate::runtime::MAIN;

/// A slot that is given up goes to the next agent in the queue or stays free, so none is ever lost.
pub struct Slots {
    limit: usize,
    holders: HashSet<usize>,
    /// The agents that wait for a slot. `queue` orders them, and may still list some that have given up.
    waiting: HashSet<usize>,
    queue: VecDeque<usize>,
}

impl Slots {
    pub fn new(limit: usize) -> Self {
        Self { limit, holders: HashSet::new(), waiting: HashSet::new(), queue: VecDeque::new() }
    }

    /// Whether the agent may work. The main conversation needs no slot.
    pub fn has(&self, index: usize) -> bool {
        index == MAIN || self.holders.contains(&index)
    }

    /// Gives the agent a slot or a place in the queue, and returns whether it may work now.
    ///
    /// An agent that has begun goes to the front, since finishing work is what frees memory and wakes parents.
    pub fn take(&mut self, index: usize, has_begun: bool) -> bool {
        if self.has(index) {
            return true;
        }
        if self.holders.len() < self.limit {
            return self.holders.insert(index);
        }
        if self.waiting.insert(index) {
            if has_begun {
                self.queue.push_front(index);
            } else {
                self.queue.push_back(index);
            }
        }
        false
    }

    /// Takes away the agent's slot or its place in the queue. Returns the agent that now has that slot, if any.
    #[must_use]
    pub fn give_up(&mut self, index: usize) -> Option<usize> {
        self.waiting.remove(&index);
        if !self.holders.remove(&index) {
            return None;
        }
        while let Some(next) = self.queue.pop_front() {
            if self.waiting.remove(&next) {
                self.holders.insert(next);
                return Some(next);
            }
        }
        None
    }
}
