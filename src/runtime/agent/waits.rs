//! Which agents wait for the reports of which others.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

/// A parent waits for each child at work, and an agent waits for one that it resumed with a message.
///
/// The waits never form a circle: a resumer whose wait would close one still gets the report, but does not wait.
#[derive(Default)]
pub struct Waits {
    awaited: HashMap<usize, BTreeSet<usize>>,
    /// For each resumed agent, the agent other than its parent that gets a copy of its report.
    resumers: BTreeMap<usize, usize>,
}

impl Waits {
    pub fn awaited_by(&self, waiter: usize) -> impl Iterator<Item = usize> {
        self.awaited.get(&waiter).into_iter().flatten().copied()
    }

    pub fn is_waiting(&self, waiter: usize) -> bool {
        self.awaited_by(waiter).next().is_some()
    }

    pub fn spawned(&mut self, child: usize, parent: usize) {
        self.awaited.entry(parent).or_default().insert(child);
    }

    /// Returns the agents that no longer wait for something, because their wait would now close a circle.
    #[must_use]
    pub fn resumed(&mut self, child: usize, parent: usize, resumer: Option<usize>) -> Vec<usize> {
        self.spawned(child, parent);
        if let Some(resumer) = resumer {
            self.resumers.insert(child, resumer);
            if !self.leads_to(child, resumer) {
                self.spawned(child, resumer);
            }
        }
        // The parent's wait cannot be refused, so a circle that it closes is opened at a resumer's wait.
        let mut freed = Vec::new();
        for (resumed, resumer) in self.resumers.clone() {
            if self.leads_to(resumed, resumer) && self.remove(resumer, resumed) {
                freed.push(resumer);
            }
        }
        freed
    }

    /// Ends all waits for an agent that has reported. Returns its resumer, which is owed a copy of the report.
    pub fn reported(&mut self, child: usize, parent: usize) -> Option<usize> {
        self.remove(parent, child);
        let resumer = self.resumers.remove(&child)?;
        self.remove(resumer, child);
        Some(resumer)
    }

    /// An agent whose run has ended no longer waits for those that it resumed.
    pub fn ended(&mut self, waiter: usize) {
        if let Some(awaited) = self.awaited.get_mut(&waiter) {
            awaited.retain(|other| self.resumers.get(other) != Some(&waiter));
        }
    }

    fn remove(&mut self, waiter: usize, other: usize) -> bool {
        self.awaited.get_mut(&waiter).is_some_and(|awaited| awaited.remove(&other))
    }

    /// Whether `from` waits for `to`, directly or through others.
    fn leads_to(&self, from: usize, to: usize) -> bool {
        let mut seen = HashSet::new();
        let mut stack = vec![from];
        while let Some(next) = stack.pop() {
            if seen.insert(next) {
                stack.extend(self.awaited_by(next));
            }
        }
        seen.contains(&to)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::runtime::MAIN;

    #[test]
    fn no_order_of_resumes_and_ends_makes_a_circle_or_drops_a_parents_wait() {
        let parents = [0, 0, 0, 1, 1, 2, 3, 5];
        let mut random = fastrand::Rng::with_seed(7);
        let mut waits = Waits::default();
        let mut at_work = BTreeSet::from([MAIN]);
        for _ in 0..5_000 {
            let agent = random.usize(1..parents.len());
            if at_work.remove(&agent) {
                waits.ended(agent);
                waits.reported(agent, parents[agent]);
            } else {
                let resumer = random.choice(at_work.clone()).filter(|resumer| *resumer != parents[agent]);
                let _ = waits.resumed(agent, parents[agent], resumer);
                at_work.insert(agent);
            }
            for (agent, parent) in parents.into_iter().enumerate().skip(1) {
                assert!(waits.awaited_by(agent).all(|other| !waits.leads_to(other, agent)));
                assert_eq!(waits.awaited_by(parent).any(|other| other == agent), at_work.contains(&agent));
            }
        }
    }
}
