//! Which keys and commands a session's capabilities allow. Only those are offered.

use super::{keys::KeyAction, slash::SlashAction};
use crate::protocol::{Capabilities, Capability};

pub fn allow_key(action: KeyAction, capabilities: &Capabilities) -> bool {
    match action {
        KeyAction::Stop | KeyAction::StopAll => capabilities.has(Capability::Stop),
        KeyAction::Pause | KeyAction::PauseAll => capabilities.has(Capability::Pause),
        KeyAction::Budget => capabilities.has(Capability::Budget),
        KeyAction::Background
        | KeyAction::Answer
        | KeyAction::CycleMode
        | KeyAction::Resume
        | KeyAction::Diff
        | KeyAction::TurnLimit
        | KeyAction::SaveAgent
        | KeyAction::Allow
        | KeyAction::AllowAlways
        | KeyAction::AllowSame
        | KeyAction::Deny
        | KeyAction::DenySame
        | KeyAction::Tick
        | KeyAction::RunAgent
        | KeyAction::NewAgent
        | KeyAction::EditAgent
        | KeyAction::RewindBoth
        | KeyAction::RewindConversation
        | KeyAction::RewindSparing
        | KeyAction::RewindFiles => capabilities.has(Capability::Drive),
        _ => true,
    }
}

pub fn allow_command(action: SlashAction, capabilities: &Capabilities) -> bool {
    match action {
        SlashAction::Key(action) => allow_key(action, capabilities),
        SlashAction::Budget => capabilities.has(Capability::Budget),
        SlashAction::Pause | SlashAction::Unpause => capabilities.has(Capability::Pause),
        SlashAction::Terminate => capabilities.has(Capability::Terminate),
        SlashAction::Exit
        | SlashAction::Export
        | SlashAction::Filter
        | SlashAction::Mouse
        | SlashAction::Pin
        | SlashAction::Rename
        | SlashAction::Theme => true,
        SlashAction::Clear
        | SlashAction::Compact
        | SlashAction::Definitions
        | SlashAction::Interrupt
        | SlashAction::Mode
        | SlashAction::Model
        | SlashAction::Rewind
        | SlashAction::Servers
        | SlashAction::StatusLine
        | SlashAction::Subtask
        | SlashAction::TurnLimit => capabilities.has(Capability::Drive),
    }
}
