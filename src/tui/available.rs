//! The capability that each key and command needs. The rest work in any session.

use super::{keys::KeyAction, slash::SlashAction};
use crate::{
    protocol::{Capabilities, Capability},
    session::{Agent, Status},
};

pub fn allow_key(action: KeyAction, capabilities: &Capabilities) -> bool {
    needed_by_key(action).is_none_or(|needed| capabilities.has(needed))
}

pub fn allow_command(action: SlashAction, capabilities: &Capabilities) -> bool {
    needed_by_command(action).is_none_or(|needed| capabilities.has(needed))
}

/// Whether an agent has ended for good, because it was stopped in a session where a subagent's stop is final.
pub fn is_stop_final(agent: &Agent, capabilities: &Capabilities) -> bool {
    agent.parent.is_some() && agent.status == Status::Stopped && !capabilities.has(Capability::ResumeStopped)
}

pub fn needed_by_key(action: KeyAction) -> Option<Capability> {
    use KeyAction::*;
    Some(match action {
        Stop | StopAll => Capability::Stop,
        Pause | PauseAll => Capability::Pause,
        Budget => Capability::Budget,
        Comment => Capability::Steer,
        Background => Capability::Background,
        Resume => Capability::Resume,
        ResumeAll => Capability::ResumeInterrupted,
        TurnLimit => Capability::TurnLimit,
        Revoke => Capability::Drive,
        Answer | Allow | AllowAlways | AllowSame | Deny | DenySame | Tick => Capability::Answer,
        HandBack => Capability::HandBack,
        RewindBoth | RewindConversation | RewindSparing | RewindFiles => Capability::Rewind,
        CycleMode | Merge | Discard | SaveAgent | RunAgent | NewAgent | EditAgent => Capability::Drive,
        _ => return None,
    })
}

pub fn needed_by_command(action: SlashAction) -> Option<Capability> {
    use SlashAction::*;
    Some(match action {
        Key(action) => return needed_by_key(action),
        Budget => Capability::Budget,
        Pause | Unpause => Capability::Pause,
        Terminate => Capability::Terminate,
        Rewind => Capability::Rewind,
        Subtask => Capability::Fork,
        AddFolder | Effort | Init | Memory | Permissions | Plan => Capability::Drive,
        TurnLimit => Capability::TurnLimit,
        Clear | Compact | Definitions | Interrupt | Mode | Model | Sandbox | Servers | StatusLine => Capability::Drive,
        Close | Detach | Exit | Export | Filter | Mouse | New | Pin | Rename | Theme | Usage => return None,
    })
}
