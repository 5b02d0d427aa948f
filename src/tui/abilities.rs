//! Which keys and commands a session's capabilities allow. Only those are offered.

use super::{keys::Act, slash::Does};
use crate::protocol::{Capabilities, Capability};

pub fn allow_key(act: Act, capabilities: &Capabilities) -> bool {
    match act {
        Act::Stop | Act::StopAll => capabilities.has(Capability::Stop),
        Act::Pause | Act::PauseAll => capabilities.has(Capability::Pause),
        Act::Budget => capabilities.has(Capability::Budget),
        Act::Background
        | Act::Answer
        | Act::CycleMode
        | Act::Resume
        | Act::Diff
        | Act::TurnLimit
        | Act::SaveAgent
        | Act::Allow
        | Act::AllowAlways
        | Act::AllowSame
        | Act::Deny
        | Act::DenySame
        | Act::Tick
        | Act::RunAgent
        | Act::NewAgent
        | Act::EditAgent
        | Act::RewindBoth
        | Act::RewindConversation
        | Act::RewindSparing
        | Act::RewindFiles => capabilities.has(Capability::Drive),
        _ => true,
    }
}

pub fn allow_command(does: Does, capabilities: &Capabilities) -> bool {
    match does {
        Does::Key(act) => allow_key(act, capabilities),
        Does::Budget => capabilities.has(Capability::Budget),
        Does::Pause | Does::Unpause => capabilities.has(Capability::Pause),
        Does::Terminate => capabilities.has(Capability::Terminate),
        Does::Exit | Does::Export | Does::Filter | Does::Mouse | Does::Pin | Does::Rename | Does::Theme => true,
        Does::Clear
        | Does::Compact
        | Does::Definitions
        | Does::Interrupt
        | Does::Mode
        | Does::Model
        | Does::Rewind
        | Does::Servers
        | Does::StatusLine
        | Does::Subtask
        | Does::TurnLimit => capabilities.has(Capability::Drive),
    }
}
