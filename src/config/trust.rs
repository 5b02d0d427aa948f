//! What the user has agreed that a project may run or allow.
//!
//! Trust is held item by item, in the words the user was shown. A changed hook is a new item, and is asked about.

use std::collections::BTreeSet;

use crate::session::{Mode, format};

#[derive(Clone, Debug, Default)]
pub struct Trust {
    /// `--trust`.
    everything: bool,
    items: BTreeSet<String>,
}

impl Trust {
    pub fn new(everything: bool, items: BTreeSet<String>) -> Self {
        Self { everything, items }
    }

    pub fn covers(&self, item: &str) -> bool {
        self.everything || self.items.contains(item)
    }
}

/// Quotes a project's own text for an item: whole, on one line, and never alike for two different texts.
pub(super) fn quote(text: &str) -> String {
    let is_plain = !text.contains(['`', '\n', '\r', '\t']) && format::printable(text) == text;
    if is_plain { format!("`{text}`") } else { format!("{text:?}") }
}

/// Whether `mode` lets more happen than `than` does.
pub(super) fn is_looser(mode: Mode, than: Mode) -> bool {
    let rank = |mode| match mode {
        Mode::Plan => 0,
        Mode::DontAsk => 1,
        Mode::Default => 2,
        Mode::AcceptEdits | Mode::Auto => 3,
        Mode::BypassPermissions => 4,
    };
    rank(mode) > rank(than)
}
