//! The app's state. Taking in an update or a key does no I/O: what must be done outside is left as a [`AppRequest`].

mod actions;
mod agents;
mod bars;
mod dialogs;
mod draw;
mod input;
mod submit;
#[cfg(test)]
mod tests;
mod updates;

pub use input::wheel;

use super::{
    FirstScreen, ScreenOptions,
    keys::{KeyAction, KeyContext, Keymap, Stroke},
    pane::{View, ViewContext, ViewEffect, ViewInput},
    prompt::PromptBox,
    session_view::SessionView,
    theme::{TerminalSupport, Theme},
    views,
};
use crate::{
    protocol::{Action, Capability, Command, Problem, SessionReplica, TerminalRequest},
    session::{AgentId, Level, Millis, SessionId, format},
};
use dialogs::{Confirmation, Field, FieldPurpose};

/// A request takes the focus only after this long without a key, and only once it has been in sight for a moment.
const QUIET_KEYS: Millis = 1_000;
const IN_SIGHT: Millis = 500;
/// How soon a pane that waits for work of its own is drawn again.
const SETTLING: Millis = 40;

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

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Focus {
    Prompt,
    Agents,
    Forks,
    Transcript,
    Question,
}

/// What every scene shares, whichever session is in front.
struct SharedUi {
    options: ScreenOptions,
    theme: Theme,
    keys: Keymap,
    open: Vec<SessionId>,
    now: Millis,
}

struct Toast {
    level: Level,
    text: String,
    until: Millis,
}

pub struct App {
    shared: SharedUi,
    /// The session in front; an empty one until the first is shown.
    front: SessionView,
    others: Vec<SessionView>,
    prompt: PromptBox,
    /// What was submitted before there was a session to take it.
    kept: Vec<String>,
    /// Keys go to the confirmation, else the field, else the top view, else the focus.
    confirmation: Option<Confirmation>,
    field: Option<Field>,
    views: Vec<Box<dyn View>>,
    focus: Focus,
    /// The first key of a chord.
    prefix: Option<Stroke>,
    /// An act that takes effect if it is repeated before this time.
    armed: Option<(KeyAction, Millis)>,
    notice: Option<Toast>,
    problems: Vec<Problem>,
    /// The agent whose report is copied once its transcript has loaded.
    copying: Option<AgentId>,
    last_key: Millis,
    last_close: Millis,
    /// When a request last took the focus by itself. A key of that same moment was meant for something else.
    last_grab: Millis,
    /// Where the focus returns when no request is left.
    grabbed_from: Focus,
    last_bell: Millis,
    /// The latest news that rang no bell, because the user may still have been looking.
    unheard: Option<String>,
    /// Whether the terminal has the desktop's focus, if it tells.
    is_in_front: Option<bool>,
    has_mouse: bool,
    shows_todos: bool,
    areas: draw::Areas,
    is_dirty: bool,
    requests: Vec<AppRequest>,
}

impl SharedUi {
    fn view_context<'a>(&'a self, replica: &'a SessionReplica, focused: bool) -> ViewContext<'a> {
        ViewContext {
            session: &replica.session,
            capabilities: &replica.capabilities,
            catalog: &replica.catalog,
            entries: &replica.entries,
            open: &self.open,
            theme: &self.theme,
            keys: &self.keys,
            options: &self.options,
            now: self.now,
            focused,
        }
    }
}

impl App {
    pub fn new(options: ScreenOptions, now: Millis) -> Self {
        let preferences = &options.preferences;
        let support = TerminalSupport::detect(|name| options.vars.get(name).cloned(), preferences.ascii);
        let theme = options.theme.as_deref().or(preferences.theme.as_deref());
        let (theme, mut problems) = Theme::load(theme, &preferences.themes, support);
        let (keys, mistakes) = Keymap::new(&preferences.bindings, &preferences.path);
        problems.extend(mistakes);
        let mut app = Self {
            has_mouse: preferences.mouse,
            shared: SharedUi { options, theme, keys, open: Vec::new(), now },
            front: SessionView::default(),
            others: Vec::new(),
            prompt: PromptBox::default(),
            kept: Vec::new(),
            confirmation: None,
            field: None,
            views: Vec::new(),
            focus: Focus::Prompt,
            prefix: None,
            armed: None,
            notice: None,
            problems: problems.clone(),
            copying: None,
            last_key: now,
            last_close: 0,
            last_grab: 0,
            grabbed_from: Focus::Prompt,
            last_bell: 0,
            unheard: None,
            is_in_front: None,
            shows_todos: true,
            areas: draw::Areas::default(),
            is_dirty: true,
            requests: Vec::new(),
        };
        app.report(&problems);
        if app.shared.options.start == FirstScreen::List {
            app.show_view(views::sessions());
        }
        app
    }

    pub fn is_dirty(&self) -> bool {
        self.is_dirty
    }

    /// What must be done outside, in order. It includes loading the transcripts that have come to be wanted.
    pub fn take_requests(&mut self) -> Vec<AppRequest> {
        if self.has_session() {
            let wanted = self.views.iter().filter_map(|view| view.agent()).chain(&self.copying).cloned().collect();
            for action in self.front.keep_transcripts(wanted) {
                self.send_action(action);
            }
        }
        std::mem::take(&mut self.requests)
    }

    /// When the passing of time alone would next change the screen. An idle app has no such time.
    pub fn deadline(&self) -> Option<Millis> {
        let now = self.shared.now;
        let tick = (self.front.replica.session.at_work().len() > 0).then_some((now / 1000 + 1) * 1000);
        let settled = self.top_pane().is_settling().then_some(now + SETTLING);
        let expiry = self.notice.as_ref().map(|notice| notice.until);
        [tick, settled, expiry, self.question_due()].into_iter().flatten().min()
    }

    pub fn advance(&mut self, now: Millis) {
        self.is_dirty |= self.deadline().is_some_and(|deadline| deadline <= now) || self.top_pane().is_settling();
        self.shared.now = now;
        self.notice.take_if(|notice| notice.until <= now);
        self.ring_if_unheard();
        if self.question_due().is_some_and(|due| due <= now) {
            self.set_focus(Focus::Question);
            self.last_grab = now;
        }
    }

    /// When the request on show takes the focus, if nothing else happens.
    fn question_due(&self) -> Option<Millis> {
        let is_free = matches!(self.context(), KeyContext::Prompt | KeyContext::Agents)
            && self.prompt.editor.is_empty()
            && self.prefix.is_none()
            && !self.front.questions.is_put_off();
        let shown = self.front.questions.shown().filter(|_| is_free && self.has_question())?;
        Some((shown + IN_SIGHT).max(self.last_key + QUIET_KEYS))
    }

    fn has_session(&self) -> bool {
        self.shared.open.contains(self.front.id())
    }

    fn has_question(&self) -> bool {
        self.front.replica.can(Capability::Drive) && self.front.questions.pending(&self.front.replica.session).is_some()
    }

    fn view_context(&self) -> ViewContext<'_> {
        self.shared.view_context(&self.front.replica, true)
    }

    /// Brings what is derived up to date, and moves the focus off anything that has gone.
    fn refresh(&mut self) {
        self.front.refresh(&self.shared.options.preferences.guards, self.shared.now);
        self.focus = match self.focus {
            Focus::Question if !self.has_question() => self.grabbed_from,
            Focus::Forks if self.front.forks.len() == 0 && self.front.forks.filter().is_empty() => Focus::Prompt,
            focus => focus,
        };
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

    /// The top view, or else the conversation pane.
    fn top_pane(&self) -> &dyn View {
        self.views.last().map_or_else(|| self.front.conversation.pane(), |view| view.as_ref())
    }

    fn tell_pane(&mut self, input: ViewInput) {
        let ctx =
            self.shared.view_context(&self.front.replica, !self.views.is_empty() || self.focus == Focus::Transcript);
        let effects = match self.views.last_mut() {
            Some(view) => view.handle(input, &ctx),
            None => self.front.conversation.pane_mut().handle(input, &ctx),
        };
        self.carry_out(effects);
    }

    fn carry_out(&mut self, effects: Vec<ViewEffect>) {
        for effect in effects {
            match effect {
                ViewEffect::Send(Command::Resume(id))
                    if self.desks().any(|it| *it.id() == id && it.replica.can(Capability::Drive)) =>
                {
                    self.show_session(&id);
                }
                ViewEffect::Send(Command::Watch(id)) if self.shared.open.contains(&id) => self.show_session(&id),
                ViewEffect::Send(command) => self.send(command),
                ViewEffect::Terminal(request) => self.request(request),
                ViewEffect::Close => self.close_view(),
                ViewEffect::OpenAgent(agent) => self.open_agent(&agent),
                ViewEffect::Copy(text) => self.copy(text),
                ViewEffect::Notice(level, text) => self.say(level, text),
                ViewEffect::Ask { label, text } => self.ask(label, &text, FieldPurpose::Pane),
                ViewEffect::Confirm { question, then } => self.confirmation = Some(Confirmation::of(question, then)),
                ViewEffect::Theme(name) => drop(self.use_theme(&name)),
            }
        }
    }

    fn request(&mut self, request: TerminalRequest) {
        self.requests.push(AppRequest::Terminal(request));
    }

    fn desks(&self) -> impl Iterator<Item = &SessionView> {
        std::iter::once(&self.front).chain(&self.others)
    }

    fn set_focus(&mut self, focus: Focus) {
        let before = std::mem::replace(&mut self.focus, focus);
        if before == focus {
            return;
        }
        self.prompt.dismiss();
        if before == Focus::Question {
            self.front.questions.put_off(true);
        } else if focus == Focus::Question {
            self.grabbed_from = before;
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

    /// Puts a view on top. If its like is on top already that closes, and if it is lower down it is uncovered.
    fn show_view(&mut self, view: Box<dyn View>) {
        let title = view.title(&self.view_context());
        match self.views.iter().rev().position(|open| open.title(&self.view_context()) == title) {
            Some(0) => self.leave_view(),
            Some(above) => (0..above).for_each(|_| self.close_view()),
            None => {
                self.views.push(view);
                self.tell_pane(ViewInput::Opened);
            }
        }
    }

    /// Closes the top view at the user's wish. Behind the first screen's list there may be nothing to go back to.
    fn leave_view(&mut self) {
        let options = &self.shared.options;
        if self.views.len() == 1 && !self.has_session() && options.start == FirstScreen::List {
            if !options.can_run {
                return self
                    .say(Level::Info, format!("Press {} twice to quit", self.shared.keys.label(KeyAction::Quit)));
            }
            self.shared.options.start = FirstScreen::Session;
            self.send(Command::New);
        }
        self.close_view();
    }

    fn close_view(&mut self) {
        if let Some(mut view) = self.views.pop() {
            (self.field, self.confirmation, self.last_close) = (None, None, self.shared.now);
            let effects = view.handle(ViewInput::Closed, &self.view_context());
            self.carry_out(effects);
        }
    }

    fn close_views(&mut self) {
        while !self.views.is_empty() {
            self.close_view();
        }
    }

    fn open_agent(&mut self, agent: &AgentId) {
        self.close_views();
        self.set_focus(Focus::Prompt);
        self.front.open(agent);
    }

    /// Tells whether there is such a theme.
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
        self.requests.push(AppRequest::Send(command));
    }

    fn send_action(&mut self, action: Action) {
        self.send(Command::Session { session: self.front.id().clone(), action });
    }

    /// Shows a passing notice, for longer the more there is to read. An error joins one that is still on show.
    fn say(&mut self, level: Level, text: impl Into<String>) {
        let text = text.into();
        let text = match self.notice.take().filter(|shown| level == Level::Error && shown.level == level) {
            Some(shown) if shown.text.contains(&text) => shown.text,
            Some(shown) => format!("{text}\n{}", shown.text),
            None => text,
        };
        let base = if level == Level::Error { 8_000 } else { 2_500 };
        let until = self.shared.now + base + 40 * text.len().min(300) as Millis;
        (self.notice, self.is_dirty) = (Some(Toast { level, text, until }), true);
    }

    fn report(&mut self, problems: &[Problem]) {
        if !problems.is_empty() {
            self.say(Level::Error, problems.iter().map(Problem::to_string).collect::<Vec<_>>().join("\n"));
        }
    }
}
