//! What a screen and the rest of brood say to each other: commands one way, updates the other. All of it can be
//! serialised, since a screen and its session may be different processes.

mod board;
mod capabilities;
mod catalog;
mod changes;
mod command;
mod listing;
mod preferences;
mod replica;
pub mod socket;
mod spending;
mod terminal;
mod update;
mod wire;

pub use board::{BoardChange, BoardRow, Need, RowState};
pub use capabilities::{Capabilities, Capability};
pub use catalog::{
    AgentListing, Catalog, CommandListing, InstructionListing, Problem, RuleEffect, RuleListing, RuleSource, Scope,
    ServerListing, ServerState, Severity,
};
pub use changes::{Authors, ChangedFile, FileStatus, Hunk, SessionChanges};
pub use command::{Action, AgentSeed, Command};
pub use listing::{SessionListing, Totals};
pub use preferences::{Binding, OnHangup, Preferences, ThemeFile};
pub use replica::{RECENT_BYTES, SessionReplica};
pub use spending::{Grouping, SessionSpend, SpendFilter, SpendHistory, SpendRow, SpendSlice, local_date};
pub use terminal::{EditTarget, TerminalRequest};
pub use update::{Change, FileRewind, RewindPreview, Update};
#[cfg(test)]
pub use wire::through_json;
