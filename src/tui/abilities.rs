//! Which keys and commands a session's capabilities allow. Only those are offered.

use super::{keys::Act, slash::Does};
use crate::session::Capabilities;

pub fn allow_key(act: Act, capabilities: Capabilities) -> bool {
    match act {
        Act::Stop | Act::StopAll => capabilities.stop,
        Act::Pause | Act::PauseAll => capabilities.pause,
        Act::Budget => capabilities.budget,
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
        | Act::RewindFiles => capabilities.drive,
        _ => true,
    }
}

pub fn allow_command(does: Does, capabilities: Capabilities) -> bool {
    match does {
        Does::Key(act) => allow_key(act, capabilities),
        Does::Budget => capabilities.budget,
        Does::Pause | Does::Unpause => capabilities.pause,
        Does::Terminate => capabilities.terminate,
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
        | Does::TurnLimit => capabilities.drive,
    }
}
