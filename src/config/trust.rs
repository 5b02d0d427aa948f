//! What the user has agreed that a project may run or allow.
//!
//! Trust is held item by item, in the words the user was shown. A changed hook is a new item, and is asked about.

use std::collections::BTreeSet;

use crate::session::format;

/// The items that the user has agreed to in one project.
#[derive(Clone, Debug, Default)]
pub struct Trust {
    /// `--trust` was given, so every item is agreed to.
    everything: bool,
    items: BTreeSet<String>,
}

impl Trust {
    pub fn new(everything: bool, items: BTreeSet<String>) -> Self {
        Self { everything, items }
    }

    /// Whether the user has agreed to exactly this item.
    pub fn covers(&self, item: &str) -> bool {
        self.everything || self.items.contains(item)
    }
}

/// Quotes a project's text for use in an item. The result is complete and on one line, and two different texts never
/// give the same result.
pub(super) fn quote(text: &str) -> String {
    let is_plain = !text.contains(['`', '\n', '\r', '\t']) && format::printable(text) == text;
    if is_plain { format!("`{text}`") } else { format!("{text:?}") }
}

/// The first few items, one a line, for a run with no screen. A project can hold hundreds, and the run says them each time.
pub fn first_trust_items(items: &[String]) -> String {
    const SHOWN: usize = 5;
    let mut lines: Vec<_> = items.iter().take(SHOWN).map(|item| format::excerpt(item, 200)).collect();
    if items.len() > SHOWN {
        lines.push(format!("and {} more, which `brood doctor` lists", items.len() - SHOWN));
    }
    lines.join("\n")
}
