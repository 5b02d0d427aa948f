//! How the app and its panes talk: a pane reads a [`ViewContext`], takes a [`ViewInput`] and answers with [`ViewEffect`]s.

use std::collections::HashMap;

use crossterm::event::MouseEvent;
use ratatui::{buffer::Buffer, layout::Rect, text::Line};

use super::{
    ScreenOptions,
    board_rows::BoardRows,
    keys::{KeyAction, KeyContext, Keymap},
    session_view::SessionView,
    theme::Theme,
};
use crate::{
    protocol::{Action, Capabilities, Catalog, Command, TerminalRequest, Update},
    session::{AgentId, Entry, Level, Millis, Session, SessionId},
};

/// Everything a pane may read.
#[derive(Clone, Copy)]
pub struct ViewContext<'a> {
    /// The session in front; an empty one, with no capabilities, before any is open.
    pub session: &'a Session,
    pub capabilities: &'a Capabilities,
    pub catalog: &'a Catalog,
    /// The transcripts that are loaded, kept up to date: `main`'s and those that panes ask for.
    pub entries: &'a HashMap<AgentId, Vec<Entry>>,
    /// The sessions that are open on this screen, including the one in front.
    pub open: &'a [SessionId],
    pub board: &'a BoardRows,
    pub theme: &'a Theme,
    pub keys: &'a Keymap,
    pub options: &'a ScreenOptions,
    pub now: Millis,
    /// Whether keys go to this pane.
    pub focused: bool,
}

impl ViewContext<'_> {
    /// Asks for an action on the session in front.
    pub fn send(&self, action: Action) -> ViewEffect {
        ViewEffect::Send(Command::Session { session: self.session.info.id.clone(), action })
    }
}

#[derive(Clone, Copy, Debug)]
pub enum ViewInput<'a> {
    /// The view has just been put on the screen.
    Opened,
    /// A key of the view's context or of `KeyContext::List`, or `PageUp`, `PageDown` or `Back`, if the view offers it.
    Key(KeyAction),
    /// The one-line input that the view asked for now holds this. `Up` and `Down` still arrive meanwhile.
    Typing(&'a str),
    /// That input was accepted.
    Typed(&'a str),
    /// That input was abandoned.
    Cancelled,
    /// A left click or a turn of the wheel inside the view's area, in screen coordinates.
    Mouse(MouseEvent),
    /// The view is leaving the screen, for whatever reason.
    Closed,
}

/// What a pane wants done.
#[derive(Clone, Debug, PartialEq)]
pub enum ViewEffect {
    /// `Resume` and `Watch` of a session open here bring it to the front.
    Send(Command),
    /// `TerminalRequest::Edit` hands the terminal over.
    Terminal(TerminalRequest),
    /// Close the top view.
    Close,
    /// Close every view and open this agent's transcript.
    OpenAgent(AgentId),
    Copy(String),
    Toast(Level, String),
    /// Open the one-line input below the pane.
    Ask {
        label: String,
        text: String,
    },
    /// Ask for a yes before going on.
    Confirm {
        question: String,
        then: Vec<ViewEffect>,
    },
    /// Draw in this theme from now on. `TerminalRequest::RememberTheme` makes it last.
    Theme(String),
}

/// The transcript, a tab of an open agent, or an overlay. Each draws its own inside; the app draws the frame.
pub trait View {
    /// The title of the view's frame or tab.
    fn title(&self, ctx: &ViewContext) -> String;

    /// The screen's top line, for a view that is about more than the session in front. Such a view draws its own frames.
    fn header(&self, _width: usize, _ctx: &ViewContext) -> Option<Line<'static>> {
        None
    }

    fn draw(&mut self, area: Rect, buffer: &mut Buffer, ctx: &ViewContext);

    fn handle(&mut self, input: ViewInput, ctx: &ViewContext) -> Vec<ViewEffect>;

    fn context(&self) -> KeyContext {
        KeyContext::View
    }

    /// Whether an action would do anything now; only those are hinted and delivered. A view that offers `Back` gets Esc
    /// instead of being closed by it.
    fn offers(&self, action: KeyAction, _ctx: &ViewContext) -> bool {
        action.row().context == KeyContext::List || matches!(action, KeyAction::PageUp | KeyAction::PageDown)
    }

    /// What to tell a user who has pressed the key of an action that the view does not offer.
    fn why_not(&self, _action: KeyAction, _ctx: &ViewContext) -> Option<String> {
        None
    }

    /// A more exact word than the key table's for what an action would do now.
    fn hint(&self, _action: KeyAction, _ctx: &ViewContext) -> Option<&'static str> {
        None
    }

    /// Another session that the view shows. The app keeps it fresh and, while the view's context is
    /// `KeyContext::Question`, draws its question below the view and takes the answer.
    fn session_view(&self) -> Option<&SessionView> {
        None
    }

    fn session_view_mut(&mut self) -> Option<&mut SessionView> {
        None
    }

    /// Sees every update but deltas and other sessions' changes, after the replica has taken it in.
    fn update(&mut self, _update: &Update, _ctx: &ViewContext) -> Vec<ViewEffect> {
        Vec::new()
    }

    /// The agent whose transcript the view needs in `ViewContext::entries`.
    fn agent(&self) -> Option<&AgentId> {
        None
    }

    /// Whether the view needs more of that transcript's past than is loaded. A long one is loaded from its end.
    fn needs_earlier(&self, _loaded: &[Entry]) -> bool {
        false
    }

    /// Whether the view waits for work of its own, such as highlighting, and wants another frame soon. While any agent is at
    /// work there is a frame each second anyway.
    fn is_settling(&self) -> bool {
        false
    }
}
