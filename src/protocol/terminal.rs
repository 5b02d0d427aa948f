//! Requests that need the user's own terminal or machine. They are served beside the screen, never by a session.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TerminalRequest {
    /// Fuzzy-match paths under `cwd`; answered by `Update::Files`.
    CompleteFiles {
        cwd: String,
        query: String,
    },
    RememberPrompt(String),
    RememberTheme(String),
    /// Under tmux, which by default ignores OSC 52 from programs, put this in its buffer and the clipboard.
    Copy(String),
    /// Under tmux, bring the pane of this process into view.
    ShowPane(u32),
    /// End the background job of Claude Code's that has this id.
    StopJob(String),
    /// Run the user's editor. The screen gives up the terminal first and takes it back on `Update::Edited`.
    Edit(EditTarget),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum EditTarget {
    Draft(String),
    File(String),
}
