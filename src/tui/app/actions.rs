//! Which acts are on offer now, and what each does. Those on one agent are in `agents`.

use super::{App, AppRequest, Focus, dialogs::Confirmation};
use crate::{
    protocol::{Action, Capability, EditTarget, TerminalRequest},
    session::{AgentId, Level, Millis, Mode, Reason, TodoStatus, format},
    tui::{
        available,
        help::Help,
        keys::{KeyAction, KeyContext},
        pane::ViewInput,
        session_view::Opened,
        views,
    },
};

/// How long Esc does nothing after closing something.
const ESCAPE_SPAN: Millis = 500;
/// How quick a double Esc must be. Older tmux delivers two quick presses as one, so there is time to read the hint.
const DOUBLE_ESCAPE: Millis = 2_000;
/// A request that has just come into sight ignores answers this long, so that a double press does not answer it unread.
const UNREAD: Millis = 300;
const QUIT_SPAN: Millis = 2_000;

impl App {
    /// Whether an act would do something now. Only these are hinted and dispatched.
    pub(super) fn offers(&self, action: KeyAction) -> bool {
        let (context, home) = (self.context(), action.row().context);
        if !available::allow_key(action, &self.front.replica.capabilities) {
            return false;
        }
        match action {
            KeyAction::Back | KeyAction::Quit | KeyAction::Suspend | KeyAction::Redraw => true,
            KeyAction::StopAll | KeyAction::PauseAll => self.obstacle(action).is_none(),
            _ if matches!(context, KeyContext::Field | KeyContext::Confirm) => home == context,
            KeyAction::ListHelp => context != KeyContext::Question,
            KeyAction::Help => true,
            KeyAction::Sessions | KeyAction::NextSession | KeyAction::Answer | KeyAction::Background => {
                self.obstacle(action).is_none()
            }
            KeyAction::Close => !self.views.is_empty() || self.focus == Focus::Transcript,
            KeyAction::PageUp | KeyAction::PageDown => true,
            _ if home == KeyContext::Anywhere => self.views.is_empty() && self.obstacle(action).is_none(),
            _ => match context {
                KeyContext::Prompt | KeyContext::Completion => {
                    action != KeyAction::Leave || self.prompt.editor.is_empty()
                }
                KeyContext::Question => self.front.questions.offers(action, &self.front.replica.session),
                KeyContext::Agents => self.obstacle(action).is_none(),
                _ => self.top_pane().offers(action, &self.view_context()),
            },
        }
    }

    /// Why an act that the session allows would do nothing now.
    pub(super) fn obstacle(&self, action: KeyAction) -> Option<&'static str> {
        let session = &self.front.replica.session;
        let in_foreground = || session.at_work().any(|agent| agent.depth == 1 && !agent.spawn.background);
        match action {
            KeyAction::Answer if !self.has_question() => Some("Nothing waits for an answer"),
            KeyAction::Background if !in_foreground() => Some("No agent is working in the foreground"),
            KeyAction::StopAll if self.stoppable().next().is_none() => Some("No background agent is at work"),
            KeyAction::PauseAll if session.at_work().len() == 0 && session.main().held.is_none() => {
                Some("Nothing is at work")
            }
            KeyAction::NextTab if self.front.conversation.opened.is_none() => Some("Open an agent first"),
            KeyAction::Browse if self.front.is_blank && self.front.conversation.opened.is_none() => {
                Some("Nothing has been said yet")
            }
            KeyAction::Todos if self.front.shown().todos.iter().all(|todo| todo.status == TodoStatus::Completed) => {
                Some("Nothing is left to do on a todo list")
            }
            KeyAction::NextSession if self.others.is_empty() => Some("No other session is open here"),
            KeyAction::NextAlarm if self.front.attention.next_after(0).is_none() => {
                Some("There is no alarm and no request")
            }
            _ if self.context() == KeyContext::Agents => self.obstacle_for(action, self.selected()?),
            _ => None,
        }
    }

    /// Says why a key that is bound did nothing.
    pub(super) fn explain(&mut self, action: KeyAction) {
        if !available::allow_key(action, &self.front.replica.capabilities) {
            self.explain_watching(matches!(action, KeyAction::Stop | KeyAction::StopAll | KeyAction::Budget));
        } else if let Some(why) = self.obstacle(action) {
            self.say(Level::Info, why);
        }
    }

    pub(super) fn perform(&mut self, action: KeyAction) {
        let context = self.context();
        match action {
            KeyAction::Back => self.back(),
            KeyAction::FocusNext | KeyAction::FocusBack => self.move_focus(action == KeyAction::FocusNext),
            KeyAction::Answer => {
                self.close_views();
                self.set_focus(Focus::Question);
            }
            KeyAction::Background => self.send_action(Action::Background),
            KeyAction::StopAll => self.stop_all_if_repeated(),
            KeyAction::PauseAll => self.act_on(KeyAction::Pause, &AgentId::main()),
            KeyAction::NextTab => {
                self.show_tab(self.front.conversation.opened.as_ref().map_or(0, |opened| opened.tab + 1))
            }
            KeyAction::Browse if self.focus == Focus::Transcript => self.set_focus(Focus::Prompt),
            KeyAction::Browse => self.set_focus(Focus::Transcript),
            KeyAction::Todos => self.shows_todos = !self.shows_todos,
            KeyAction::Sessions => self.show_view(views::sessions()),
            KeyAction::NextSession => self.next_session(),
            KeyAction::Help | KeyAction::ListHelp => {
                self.show_view(Box::new(Help::new(context, self.problems.clone())))
            }
            KeyAction::Redraw => self.requests.push(AppRequest::Redraw),
            KeyAction::Suspend => self.requests.push(AppRequest::Suspend),
            KeyAction::Quit | KeyAction::Leave => self.quit_if_repeated(action),
            KeyAction::Close if self.views.is_empty() => self.set_focus(Focus::Prompt),
            KeyAction::Close => self.leave_view(),
            KeyAction::Cost => self.show_view(views::cost()),
            KeyAction::Timeline => self.show_view(views::timeline()),
            KeyAction::NextAlarm => self.next_alarm(),
            KeyAction::Sort => self.tree_mut().next_order(),
            KeyAction::Filter => self.ask_filter(),
            KeyAction::Yes | KeyAction::No => self.settle_confirmation(action == KeyAction::Yes),
            KeyAction::Accept => self.accept_field(),
            KeyAction::FieldUp => self.move_under_field(KeyAction::Up),
            KeyAction::FieldDown => self.move_under_field(KeyAction::Down),
            _ if matches!(action.row().context, KeyContext::Prompt | KeyContext::Completion) => self.write(action),
            _ if context == KeyContext::Question => self.answer(action),
            _ if context == KeyContext::Agents => self.act_in_tree(action),
            _ => self.tell_pane(ViewInput::Key(action)),
        }
    }

    fn write(&mut self, action: KeyAction) {
        match action {
            KeyAction::Submit => self.submit(),
            KeyAction::Newline => self.edit(|editor| editor.insert("\n")),
            KeyAction::CycleMode => self.cycle_mode(),
            KeyAction::Earlier => self.prompt.earlier(),
            KeyAction::Later => self.prompt.later(),
            KeyAction::SearchHistory => self.prompt.search(),
            KeyAction::Editor => self.request(TerminalRequest::Edit(EditTarget::Draft(self.prompt.editor.text()))),
            KeyAction::Stash => self.prompt.swap_stash(),
            KeyAction::Complete => {
                self.prompt.complete();
                self.complete_afresh();
            }
            _ => self
                .prompt
                .popup
                .iter_mut()
                .for_each(|popup| popup.step(if action == KeyAction::NextCompletion { 1 } else { -1 })),
        }
    }

    fn answer(&mut self, action: KeyAction) {
        let now = self.shared.now;
        let is_too_soon =
            now <= self.last_grab || self.front.questions.shown().is_none_or(|shown| now < shown + UNREAD);
        if is_too_soon && action.row().context == KeyContext::Question {
            // The wait starts again, so that a key that is held down does not work through the queue.
            return self.front.questions.hide();
        }
        let outcome = self.front.questions.action(action, &self.front.replica.session);
        self.conclude(outcome);
    }

    fn back(&mut self) {
        let now = self.shared.now;
        let pane_has_keys = !self.views.is_empty() || self.focus == Focus::Transcript;
        if self.confirmation.is_some() {
            self.settle_confirmation(false);
        } else if self.field.is_some() {
            self.cancel_field();
        } else if pane_has_keys && self.top_pane().offers(KeyAction::Back, &self.view_context()) {
            self.tell_pane(ViewInput::Key(KeyAction::Back));
        } else if !self.views.is_empty() {
            self.leave_view();
        } else if self.context() == KeyContext::Agents && !self.tree_mut().filter().is_empty() {
            self.tree_mut().set_filter("");
        } else if self.focus != Focus::Prompt {
            self.set_focus(Focus::Prompt);
        } else if !self.prompt.dismiss() && self.front.conversation.opened.take().is_none() {
            return if now >= self.last_close + ESCAPE_SPAN {
                self.escape_at_prompt()
            };
        }
        self.last_close = now;
    }

    fn escape_at_prompt(&mut self) {
        let (replica, is_empty) = (&self.front.replica, self.prompt.editor.is_empty());
        let can_rewind = replica.can(Capability::Drive) && replica.session.prompts.iter().any(|prompt| !prompt.rewound);
        // Also outside a turn, as a `!` command may be running. With nothing in the foreground it does nothing.
        if replica.can(Capability::Drive) {
            self.send_action(Action::Interrupt);
        }
        if !self.is_in_turn() && (!is_empty || can_rewind) {
            match (self.is_repeat(KeyAction::Back, DOUBLE_ESCAPE), is_empty) {
                (true, true) => self.show_view(views::rewind()),
                (true, false) => drop(self.prompt.retire()),
                (false, _) => {
                    let (key, does) =
                        (self.shared.keys.label(KeyAction::Back), if is_empty { "rewind" } else { "clear the draft" });
                    self.say_until_disarmed(Level::Info, format!("Press {key} again to {does}"));
                }
            }
        }
    }

    /// Whether the main conversation is busy, rather than idle or only waiting for background reports.
    pub(super) fn is_in_turn(&self) -> bool {
        let main = self.front.replica.session.main();
        let only_waits = main.reason == Some(Reason::Children) && main.open_calls.is_empty();
        self.front.replica.can(Capability::Drive) && main.is_at_work() && !only_waits
    }

    /// Whether the same act came just before; if not, the next one within `span` will be a repeat.
    pub(super) fn is_repeat(&mut self, action: KeyAction, span: Millis) -> bool {
        let now = self.shared.now;
        let is_repeat = self.armed.take().is_some_and(|(armed, until)| armed == action && now <= until);
        self.armed = (!is_repeat).then_some((action, now + span));
        is_repeat
    }

    /// Says what a second press would do, for as long as it would.
    pub(super) fn say_until_disarmed(&mut self, level: Level, text: String) {
        self.say(level, text);
        if let Some((notice, (_, until))) = self.notice.as_mut().zip(self.armed) {
            notice.until = until;
        }
    }

    fn move_focus(&mut self, is_onwards: bool) {
        let has_forks = self.front.forks.len() > 0 || !self.front.forks.filter().is_empty();
        let focus = match (self.focus, is_onwards) {
            (Focus::Agents, true) if has_forks => Focus::Forks,
            (Focus::Agents | Focus::Forks, true) | (Focus::Agents | Focus::Question | Focus::Transcript, false) => {
                Focus::Prompt
            }
            (Focus::Prompt, false) if has_forks => Focus::Forks,
            _ => Focus::Agents,
        };
        self.set_focus(focus);
        if focus == Focus::Prompt {
            self.front.questions.put_off(false);
        }
    }

    pub(super) fn show_tab(&mut self, tab: usize) {
        let focus = self.focus;
        if focus == Focus::Transcript {
            self.set_focus(Focus::Prompt);
        }
        self.front.conversation.opened.iter_mut().for_each(|opened| opened.tab = tab % Opened::TABS.len());
        self.set_focus(focus);
    }

    fn cycle_mode(&mut self) {
        let mode = match self.front.asked_mode.unwrap_or(self.front.replica.session.mode) {
            Mode::Default => Mode::AcceptEdits,
            Mode::AcceptEdits | Mode::Auto => Mode::Plan,
            Mode::Plan if self.front.has_bypassed => Mode::BypassPermissions,
            _ => Mode::Default,
        };
        self.front.asked_mode = Some(mode);
        self.send_action(Action::SetMode(mode));
    }

    fn quit_if_repeated(&mut self, action: KeyAction) {
        if self.confirmation.as_ref().is_some_and(|confirmation| confirmation.quits) {
            return self.requests.push(AppRequest::Quit);
        }
        if self.is_repeat(action, QUIT_SPAN) {
            return self.quit();
        }
        self.cancel_field();
        self.confirmation = None;
        self.prompt.dismiss();
        self.prompt.retire();
        self.say_until_disarmed(Level::Info, format!("Press {} again to quit", self.shared.keys.label(action)));
    }

    /// Asks first if that would cut work short. The demo's work is worth nothing.
    pub(super) fn quit(&mut self) {
        let own = self
            .desks()
            .map(|tab| &tab.replica)
            .filter(|it| it.capabilities.has(Capability::Drive) && !it.session.info.scripted);
        match own.map(|replica| replica.session.at_work().len()).sum() {
            0 => self.requests.push(AppRequest::Quit),
            working => {
                let agents = format::count(working, "agent");
                let question = format!("Quit with {agents} at work? The work stops, and can be resumed later.");
                self.confirmation = Some(Confirmation { quits: true, ..Confirmation::of(question, Vec::new()) });
            }
        }
    }
}
