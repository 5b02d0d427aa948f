//! The full-screen app: updates in, commands out.

mod app;
mod attention;
mod available;
mod board_rows;
mod completion;
mod diff;
mod dropped;
mod editor;
mod event_loop;
mod header;
mod help;
mod keys;
mod latest_output;
mod markdown;
mod pane;
mod prompt;
mod question;
mod session_view;
mod slash;
mod status_line;
mod terminal;
mod text;
mod theme;
mod transcript;
mod tree;
mod views;

pub use theme::{Colors, TerminalSupport};

use std::{collections::BTreeMap, io};

use tokio::sync::mpsc::{Receiver, UnboundedSender};

use crate::protocol::{Command, Preferences, TerminalRequest, Update};

/// The screen's end of its connection to the hub.
pub struct Handle {
    pub commands: UnboundedSender<Command>,
    pub terminal: UnboundedSender<TerminalRequest>,
    pub updates: Receiver<Update>,
}

#[derive(Clone, Debug, Default)]
pub struct ScreenOptions {
    pub preferences: Preferences,
    /// `--theme`, which wins over the preference.
    pub theme: Option<String>,
    /// The environment as it was at start.
    pub vars: BTreeMap<String, String>,
    pub cwd: String,
    pub home: String,
    pub start: FirstScreen,
    /// Whether a new session has a model: a key or an endpoint is set, or the user has chosen Claude Code.
    pub can_run: bool,
    /// Whether `claude` is installed, so that it can be offered and its sessions resumed.
    pub has_claude_code: bool,
}

/// What the first frame shows.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum FirstScreen {
    /// A session is about to open. The user can type before it has.
    #[default]
    Session,
    /// A session to watch may open at any time.
    Watching,
    List,
    Board,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    Quit,
    Signal(i32),
}

/// Takes the terminal, and gives it back when the user quits or SIGTERM, SIGHUP or SIGINT arrives.
pub fn run(handle: Handle, options: ScreenOptions) -> io::Result<Exit> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    runtime.block_on(event_loop::run(handle, options))
}
