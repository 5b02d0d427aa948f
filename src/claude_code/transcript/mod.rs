//! Reads Claude Code's transcript files and turns them into our events.
//!
//! Each file imports only those above it:
//!
//! 1. `line` is one line of a transcript as Claude Code writes it, and `tail` reads a file's new lines.
//! 2. `team` reads a team's mail and calls, and `step` is what a line says happened, without the message's body.
//! 3. `markup` recognises what Claude Code itself puts in user messages, and `classify` turns lines into steps.
//!    `said` picks out the words of the user and the model.
//! 4. `fetch` reads one line again by its position. `totals_filter` skips the lines that add nothing to the totals.
//! 5. `parentage` works out which agent spawned which.
//! 6. `interpreter/` plays the steps of all agents in order of time, and emits events.
//! 7. `entries` builds one agent's transcript. Message bodies stay on disk until then.
//! 8. `panes` finds the teammates that are sessions of their own, and `layout` the files of each session. `notes` follows
//!    brood's own notes about a session, and `roster` the files of its team.
//! 9. `reader` runs all of the above for one session, each time that its files change.

pub mod classify;
mod entries;
mod fetch;
mod interpreter;
pub mod layout;
pub mod line;
pub mod markup;
mod notes;
mod panes;
mod parentage;
pub mod reader;
mod roster;
pub mod said;
pub mod step;
mod tail;
mod team;
mod totals_filter;
