//! The app's state. Taking in an update or a key does no I/O: what must be done outside is left as an [`AppRequest`].

mod actions;
mod agents;
mod agents_pane;
mod bell;
mod burst;
mod dialogs;
mod draw;
mod focus_grab;
mod foot;
mod input;
mod layout;
mod leaving;
mod other_sessions;
mod prompt_help;
mod session_tabs;
mod submit;
#[cfg(test)]
mod tests;
mod timers;
mod toasts;
mod undertext;
mod updates;
mod view_stack;

pub use input::wheel;
pub use timers::Moment;

use ratatui::layout::Position;

use super::{
    FirstScreen, ScreenOptions,
    board_rows::BoardRows,
    keys::{KeyAction, KeyContext, Keymap, Stroke},
    pane::{View, ViewContext, ViewInput},
    prompt::PromptBox,
    session_view::SessionView,
    theme::{TerminalSupport, Theme},
    views,
};
use crate::{
    protocol::{Action, Capability, Command, Problem, SessionReplica, TerminalRequest},
    session::{AgentId, Level, Millis, format},
};
use bell::Bell;
use dialogs::{Confirmation, Field};
use focus_grab::FocusGrab;
use session_tabs::SessionTabs;
use toasts::Toast;

#[derive(Debug, PartialEq)]
pub enum AppRequest {
    Send(Command),
    Terminal(TerminalRequest),
    Copy(String),
    Notify(String),
    Mouse(bool),
    Redraw,
    Suspend,
    Quit,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum Focus {
    #[default]
    Prompt,
    Agents,
    Forks,
    Transcript,
    Question,
}

impl Focus {
    fn is_in_tree(self) -> bool {
        matches!(self, Self::Agents | Self::Forks)
    }
}

/// What every pane may read, whichever session is in front.
struct SharedUi {
    options: ScreenOptions,
    theme: Theme,
    keys: Keymap,
    tabs: SessionTabs,
    board: BoardRows,
    /// The time of day.
    now: Millis,
}

pub struct App {
    shared: SharedUi,
    /// The session in front; an empty one until the first is shown.
    front: SessionView,
    prompt: PromptBox,
    /// What was submitted before there was a session to take it.
    kept: Vec<String>,
    /// Until the first session has opened, the keys that need it, and all input after them.
    early_bursts: Option<Vec<Vec<crossterm::event::Event>>>,
    /// Keys go to the confirmation, else the field, else the top view, else the focus.
    confirmation: Option<Confirmation>,
    field: Option<Field>,
    views: Vec<Box<dyn View>>,
    focus: Focus,
    /// The first key of a chord.
    prefix: Option<Stroke>,
    /// An action that takes effect if it is repeated before this time.
    armed: Option<(KeyAction, Millis)>,
    toast: Option<Toast>,
    /// What to say once the user is back from their editor.
    editor_note: Option<&'static str>,
    problems: Vec<Problem>,
    /// The agent whose report is copied once its transcript has loaded.
    copying: Option<AgentId>,
    /// The time since the app started. Every other time in this struct is on that clock.
    uptime: Millis,
    /// Until this time Esc does nothing at the prompt, because it has just closed something.
    escape_rests_until: Millis,
    /// Until this time letters and Enter do not act on a view, because the user seems to be typing a sentence.
    typing_until: Millis,
    /// Until this time the keys that pick a choice do nothing, because the question that they were meant for has gone.
    choice_keys_rest_until: Millis,
    /// Whether the user has asked for another session, so that what they type from now on is meant for that one.
    is_draft_for_next: bool,
    grab: FocusGrab,
    bell: Bell,
    has_mouse: bool,
    shows_todos: bool,
    /// Whether the pane with the focus has the room of the others too.
    is_zoomed: bool,
    /// Where the mouse button last went down, to tell a drag from a click.
    pressed_at: Position,
    areas: draw::Areas,
    is_dirty: bool,
    has_minor_change: bool,
    /// Until this time a frame waits for the agent of a delegation, so that no task is shown before it can be selected.
    frame_waits_until: Option<Millis>,
    last_frame: Millis,
    requests: Vec<AppRequest>,
}

impl SharedUi {
    fn view_context<'a>(&'a self, replica: &'a SessionReplica, focused: bool) -> ViewContext<'a> {
        ViewContext {
            session: &replica.session,
            capabilities: &replica.capabilities,
            catalog: &replica.catalog,
            entries: &replica.entries,
            open: self.tabs.ids(),
            board: &self.board,
            theme: &self.theme,
            keys: &self.keys,
            options: &self.options,
            // A session's times never go back, so after the clock is set back they are ahead of it.
            now: self.now.max(replica.session.updated),
            focused,
        }
    }
}

impl App {
    pub fn new(options: ScreenOptions, now: Millis) -> Self {
        let early_bursts = if options.start == FirstScreen::Session { Some(Vec::new()) } else { None };
        let preferences = &options.preferences;
        let support = TerminalSupport::detect(|name| options.vars.get(name).cloned(), preferences.ascii);
        let theme = options.theme.as_deref().or(preferences.theme.as_deref());
        let (theme, mut problems) = Theme::load(theme, &preferences.themes, support);
        let (keys, mistakes) = Keymap::new(&preferences.bindings, &preferences.path);
        problems.extend(mistakes);
        let mut app = Self {
            has_mouse: preferences.mouse,
            shared: SharedUi { options, theme, keys, tabs: SessionTabs::default(), board: BoardRows::default(), now },
            front: SessionView::default(),
            prompt: PromptBox::default(),
            kept: Vec::new(),
            early_bursts,
            confirmation: None,
            field: None,
            views: Vec::new(),
            focus: Focus::Prompt,
            prefix: None,
            armed: None,
            toast: None,
            editor_note: None,
            problems: problems.clone(),
            copying: None,
            uptime: 0,
            escape_rests_until: 0,
            typing_until: 0,
            choice_keys_rest_until: 0,
            is_draft_for_next: false,
            grab: FocusGrab::default(),
            bell: Bell::default(),
            shows_todos: true,
            is_zoomed: false,
            pressed_at: Position::ORIGIN,
            areas: draw::Areas::default(),
            is_dirty: true,
            has_minor_change: false,
            frame_waits_until: None,
            last_frame: 0,
            requests: Vec::new(),
        };
        app.report(&problems);
        match app.shared.options.start {
            FirstScreen::List => app.show_view(views::sessions()),
            FirstScreen::Board => app.show_view(views::board()),
            FirstScreen::Session | FirstScreen::Watching => {}
        }
        app
    }

    pub fn is_dirty(&self) -> bool {
        self.is_dirty && self.frame_waits_until.is_none()
    }

    /// What must be done outside, in order, including the loading of transcripts that a pane now needs.
    pub fn take_requests(&mut self) -> Vec<AppRequest> {
        if self.has_session() {
            let wanted = self.views.iter().filter_map(|view| view.agent()).chain(&self.copying).cloned().collect();
            let mut actions = self.front.keep_transcripts(wanted);
            actions.extend(self.front.load_earlier(&self.views));
            for action in actions {
                self.send_action(action);
            }
        }
        std::mem::take(&mut self.requests)
    }

    fn has_session(&self) -> bool {
        self.shared.tabs.ids().contains(self.front.id())
    }

    fn has_question(&self) -> bool {
        self.front.replica.can(Capability::Answer)
            && self.front.questions.pending(&self.front.replica.session).is_some()
    }

    fn view_context(&self) -> ViewContext<'_> {
        self.shared.view_context(&self.front.replica, true)
    }

    /// Brings what is derived up to date, and moves the focus off anything that has gone.
    fn refresh(&mut self) {
        self.refresh_board();
        let is_withdrawn = self.front.questions.is_withdrawn(&self.front.replica.session, self.uptime);
        if is_withdrawn && self.focus == Focus::Question {
            self.note_withdrawn_question();
        }
        for (tree, focus) in [(&mut self.front.tree, Focus::Agents), (&mut self.front.forks, Focus::Forks)] {
            if self.focus != focus {
                tree.leave_ended_command(&self.front.replica.session);
            }
        }
        self.front.refresh(&self.shared.options.preferences.guards, self.shared.now);
        self.focus = match self.focus {
            Focus::Question if !self.has_question() => self.grab.returns_to(),
            Focus::Forks if self.front.forks.len() == 0 && self.front.forks.filter().is_empty() => Focus::Prompt,
            focus => focus,
        };
    }

    pub fn is_prompting(&self) -> bool {
        self.context() == KeyContext::Prompt
    }

    fn context(&self) -> KeyContext {
        match self.focus {
            _ if self.confirmation.is_some() => KeyContext::Confirm,
            _ if self.field.is_some() => KeyContext::Field,
            _ if !self.views.is_empty() => self.top_pane().context(),
            Focus::Transcript => self.top_pane().context(),
            Focus::Prompt if self.prompt.popup.is_some() => KeyContext::Completion,
            Focus::Prompt => KeyContext::Prompt,
            Focus::Agents | Focus::Forks => KeyContext::Agents,
            Focus::Question => KeyContext::Question,
        }
    }

    fn request(&mut self, request: TerminalRequest) {
        self.requests.push(AppRequest::Terminal(request));
    }

    fn session_views(&self) -> impl Iterator<Item = &SessionView> {
        std::iter::once(&self.front).chain(self.shared.tabs.behind())
    }

    fn set_focus(&mut self, focus: Focus) {
        let before = std::mem::replace(&mut self.focus, focus);
        if before == focus {
            return;
        }
        self.prompt.dismiss();
        self.is_zoomed &= before.is_in_tree() == focus.is_in_tree();
        if before == Focus::Question {
            self.front.questions.put_off(true);
            self.front.questions.reset_selection();
        } else if focus == Focus::Question {
            self.grab.note_taken_from(before);
        }
        if before == Focus::Transcript || focus == Focus::Transcript {
            let ctx = self.shared.view_context(&self.front.replica, focus == Focus::Transcript);
            let effects = self
                .front
                .conversation
                .pane_mut()
                .handle(if ctx.focused { ViewInput::Opened } else { ViewInput::Closed }, &ctx);
            self.carry_out(effects);
        }
    }

    /// Draws in the theme of this name from now on, and returns whether there is one.
    fn use_theme(&mut self, name: &str) -> bool {
        let themes = &self.shared.options.preferences.themes;
        let (theme, problems) = Theme::load(Some(name), themes, self.shared.theme.support);
        let exists = theme.name.eq_ignore_ascii_case(name);
        if exists {
            self.shared.theme = theme;
        }
        self.report(&problems);
        exists
    }

    fn copy(&mut self, text: String) {
        self.say(Level::Info, format!("Copied {}", format::count(text.chars().count(), "character")));
        self.requests.extend([AppRequest::Copy(text.clone()), AppRequest::Terminal(TerminalRequest::Copy(text))]);
    }

    fn send(&mut self, command: Command) {
        if matches!(command, Command::New { .. } | Command::Demo | Command::Resume(_) | Command::Watch(_)) {
            self.is_draft_for_next = self.prompt.editor.is_empty();
        }
        self.requests.push(AppRequest::Send(command));
    }

    fn send_action(&mut self, action: Action) {
        self.send(Command::Session { session: self.front.id().clone(), action });
    }
}
