//! Whether a session's commands run in the sandbox.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct SandboxStatus {
    pub state: SandboxState,
    /// Whether `--sandbox` or `/sandbox` turned it on. Such a choice outlasts the session's process.
    pub is_chosen: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum SandboxState {
    #[default]
    Off,
    On,
    /// The sandbox is wanted, but does not work on this machine.
    Unavailable,
}
