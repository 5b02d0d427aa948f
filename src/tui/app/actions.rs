//! Which key actions are on offer now, and what each does. Those on one agent are in `agents`.

use super::{App, AppRequest, Focus};
use crate::{
    protocol::{Action, Capability, EditTarget, TerminalRequest},
    session::{AgentId, Level, Millis, Mode, Reason, TodoStatus},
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

impl App {
    /// Whether an action would do something now. Only these are hinted and dispatched.
    pub(super) fn offers(&self, action: KeyAction) -> bool {
        let context = self.context();
        let home = action.row().context;
        // The board opens only questions that can be answered, whatever the session in front allows.
        if home == KeyContext::Question && !self.views.is_empty() {
            let asking = self.asking();
            return asking.questions.offers(action, &asking.replica.session)
                && (action != KeyAction::HandBack || asking.replica.can(Capability::HandBack));
        }
        if !available::allow_key(action, &self.front.replica.capabilities) {
            return false;
        }
        match action {
            KeyAction::Back | KeyAction::Quit | KeyAction::Suspend | KeyAction::Redraw => true,
            KeyAction::StopAll | KeyAction::PauseAll => self.obstacle(action).is_none(),
            _ if matches!(context, KeyContext::Field | KeyContext::Confirm) => home == context,
            KeyAction::Help | KeyAction::ListHelp | KeyAction::Board => true,
            KeyAction::Sessions | KeyAction::NextSession | KeyAction::Answer | KeyAction::Background => {
                self.obstacle(action).is_none()
            }
            KeyAction::Close => !self.views.is_empty() || self.focus == Focus::Transcript,
            KeyAction::PageUp | KeyAction::PageDown => true,
            KeyAction::ListZoom => self.views.is_empty(),
            _ if home == KeyContext::Anywhere => self.views.is_empty() && self.obstacle(action).is_none(),
            _ => match context {
                KeyContext::Prompt | KeyContext::Completion => {
                    action != KeyAction::Leave || self.prompt.editor.is_empty()
                }
                KeyContext::Question => self.asking().questions.offers(action, &self.asking().replica.session),
                KeyContext::Agents => self.obstacle(action).is_none(),
                _ => self.top_pane().offers(action, &self.view_context()),
            },
        }
    }

    /// Why an action that the session allows would do nothing now.
    pub(super) fn obstacle(&self, action: KeyAction) -> Option<&'static str> {
        let session = &self.front.replica.session;
        let in_foreground = || session.at_work().any(|agent| agent.depth == 1 && !agent.spawn.background);
        match action {
            KeyAction::Answer if !self.has_question() => Some("Nothing waits for an answer"),
            KeyAction::Background if !in_foreground() => Some("No agent is working in the foreground"),
            KeyAction::StopAll if self.stop_all_action().stop_targets(session).next().is_none() => {
                Some("No background agent is at work")
            }
            KeyAction::PauseAll if session.at_work().len() == 0 && session.main().pause.is_none() => {
                Some("Nothing is at work")
            }
            KeyAction::ResumeAll if session.interrupted().next().is_none() => Some("Nothing was interrupted"),
            KeyAction::NextTab if self.front.conversation.opened.is_none() => Some("Open an agent first"),
            KeyAction::Browse if self.front.is_blank && self.front.conversation.opened.is_none() => {
                Some("Nothing has been said yet")
            }
            KeyAction::Todos if self.shown_todos().0.iter().all(|todo| todo.status == TodoStatus::Completed) => {
                Some("Nothing is left to do on a todo list")
            }
            KeyAction::NextSession if self.shared.tabs.behind().is_empty() => Some("No other session is open here"),
            KeyAction::NextAlarm if self.front.attention.next_after(0).is_none() => {
                Some("There is no alarm and no question")
            }
            _ if self.context() == KeyContext::Agents => self.obstacle_in_tree(action),
            _ => None,
        }
    }

    /// Says why a key that is bound did nothing.
    pub(super) fn explain(&mut self, action: KeyAction) {
        if action.row().context == KeyContext::Question && !self.views.is_empty() {
            return;
        }
        if let Some(why) = self.top_pane().why_not(action, &self.view_context()) {
            self.say(Level::Info, why);
        } else if let Some(needed) = available::needed_by_key(action)
            && !self.front.replica.can(needed)
        {
            self.explain_missing(needed);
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
                self.keep_question();
            }
            KeyAction::Background => self.send_action(Action::Background),
            KeyAction::StopAll => self.stop_all_if_repeated(),
            KeyAction::PauseAll => self.act_on(KeyAction::Pause, &AgentId::main()),
            KeyAction::ResumeAll => self.send_action(Action::ResumeInterrupted),
            KeyAction::NextTab => {
                self.show_tab(self.front.conversation.opened.as_ref().map_or(0, |opened| opened.tab + 1))
            }
            KeyAction::Browse if self.focus == Focus::Transcript => self.set_focus(Focus::Prompt),
            KeyAction::Browse => self.set_focus(Focus::Transcript),
            KeyAction::Zoom | KeyAction::ListZoom => self.is_zoomed = !self.is_zoomed,
            KeyAction::Todos => self.shows_todos = !self.shows_todos,
            KeyAction::Sessions => self.show_view(views::sessions()),
            KeyAction::Board => self.show_view(views::board()),
            KeyAction::SearchSessions => self.show_view(views::session_search()),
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
            KeyAction::Team => self.show_view(views::team()),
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
            KeyAction::Earlier if self.can_take_back() => self.take_back(),
            KeyAction::Earlier => self.prompt.earlier(),
            KeyAction::Later => self.prompt.later(),
            KeyAction::SearchHistory => self.prompt.search(),
            KeyAction::Editor => self.request(TerminalRequest::Edit(EditTarget::Draft(self.prompt.editor.text()))),
            KeyAction::Stash => self.prompt.swap_stash(),
            KeyAction::Complete => {
                self.prompt.complete();
                self.complete_afresh();
            }
            _ => {
                if let Some(popup) = &mut self.prompt.popup {
                    popup.step(if action == KeyAction::NextCompletion { 1 } else { -1 });
                }
            }
        }
    }

    /// Whether Up would take back what is queued, rather than recall a copy of it from the history.
    pub(super) fn can_take_back(&self) -> bool {
        let queued = self.front.replica.queued.get(&self.front.shown().id);
        let has_queue = queued.is_some_and(|texts| !texts.is_empty()) && self.front.replica.can(Capability::Drive);
        self.prompt.editor.is_empty() && (has_queue || !self.kept.is_empty())
    }

    fn take_back(&mut self) {
        if self.kept.is_empty() {
            self.send_action(Action::TakeBack(self.front.shown().id.clone()));
        } else {
            self.prompt.set(&std::mem::take(&mut self.kept).join("\n\n"));
        }
    }

    /// A key that answers counts only while the question and its choices are in view, and have been for a moment.
    fn answer(&mut self, action: KeyAction) {
        if action.row().context == KeyContext::Question && action != KeyAction::Tick {
            let Some(since) = self.asking().questions.in_view_since() else { return };
            if !self.grab.admits_answer(since, self.uptime) {
                return;
            }
        }
        let asking = self.asking_mut();
        let step = asking.questions.press(action, &asking.replica.session);
        self.conclude(step);
    }

    /// Makes Esc do nothing at the prompt for a moment, so that one press too many does not interrupt the turn.
    pub(super) fn rest_escape(&mut self) {
        self.escape_rests_until = self.uptime + ESCAPE_SPAN;
    }

    fn back(&mut self) {
        let pane_has_keys = !self.views.is_empty() || self.focus == Focus::Transcript;
        if self.confirmation.is_some() {
            self.confirmation = None;
        } else if self.field.is_some() {
            self.cancel_field();
        } else if pane_has_keys && self.top_pane().offers(KeyAction::Back, &self.view_context()) {
            self.tell_pane(ViewInput::Key(KeyAction::Back));
        } else if !self.views.is_empty() {
            self.leave_view();
        } else if self.context() == KeyContext::Agents && !self.tree_mut().filter().is_empty() {
            self.tree_mut().set_filter("");
        } else if self.is_zoomed && self.focus.is_in_tree() {
            self.is_zoomed = false;
        } else if self.focus != Focus::Prompt {
            self.set_focus(Focus::Prompt);
        } else if !self.prompt.dismiss() && self.front.conversation.opened.take().is_none() {
            if self.uptime >= self.escape_rests_until {
                self.escape_at_prompt();
            }
            return;
        }
        self.rest_escape();
    }

    fn escape_at_prompt(&mut self) {
        let replica = &self.front.replica;
        let is_empty = self.prompt.editor.is_empty();
        let can_rewind =
            replica.can(Capability::Rewind) && replica.session.prompts.iter().any(|prompt| !prompt.rewound);
        // The interrupt is sent outside a turn too, because a `!` command may be running.
        if replica.can(Capability::Drive) {
            self.send_action(Action::Interrupt);
        }
        if !self.is_in_turn() && (!is_empty || can_rewind) {
            match (self.is_repeat(KeyAction::Back, DOUBLE_ESCAPE), is_empty) {
                (true, true) => self.show_view(views::rewind()),
                (true, false) => {
                    self.prompt.retire();
                }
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

    /// Whether the same action came just before. If not, the next one within `span` will count as a repeat.
    pub(super) fn is_repeat(&mut self, action: KeyAction, span: Millis) -> bool {
        let is_repeat = self.armed.take().is_some_and(|(armed, until)| armed == action && self.uptime <= until);
        if !is_repeat {
            self.armed = Some((action, self.uptime + span));
        }
        is_repeat
    }

    /// Says what a second press would do, for as long as it would.
    pub(super) fn say_until_disarmed(&mut self, level: Level, text: String) {
        self.say(level, text);
        if let Some((toast, (_, until))) = self.toast.as_mut().zip(self.armed) {
            toast.until = until;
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
        if let Some(opened) = &mut self.front.conversation.opened {
            opened.tab = tab % Opened::TABS.len();
        }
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
}
