//! Which acts are on offer now, and what each does. Those on one agent are in `agents`.

use super::{App, Focus, Request, dialogs::Confirmation};
use crate::{
    protocol::{Action, Capability, EditTarget, TerminalRequest},
    session::{AgentId, Level, Millis, Mode, Reason, TodoStatus, format},
    tui::{
        abilities,
        desk::Opened,
        help::Help,
        keys::{Act, Context},
        pane::Input,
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
    pub(super) fn offers(&self, act: Act) -> bool {
        let (context, home) = (self.context(), act.row().context);
        if !abilities::allow_key(act, &self.desk.facts.capabilities) {
            return false;
        }
        match act {
            Act::Back | Act::Quit | Act::Suspend | Act::Redraw => true,
            Act::StopAll | Act::PauseAll => self.obstacle(act).is_none(),
            _ if matches!(context, Context::Field | Context::Confirm) => home == context,
            Act::ListHelp => context != Context::Question,
            Act::Help => true,
            Act::Sessions | Act::NextSession | Act::Answer | Act::Background => self.obstacle(act).is_none(),
            Act::Close => !self.views.is_empty() || self.focus == Focus::Transcript,
            Act::PageUp | Act::PageDown => true,
            _ if home == Context::Anywhere => self.views.is_empty() && self.obstacle(act).is_none(),
            _ => match context {
                Context::Prompt | Context::Completion => act != Act::Leave || self.prompt.editor.is_empty(),
                Context::Question => self.desk.questions.offers(act, &self.desk.facts.session),
                Context::Agents => self.obstacle(act).is_none(),
                _ => self.top_pane().offers(act, &self.scene()),
            },
        }
    }

    /// Why an act that the session allows would do nothing now.
    pub(super) fn obstacle(&self, act: Act) -> Option<&'static str> {
        let session = &self.desk.facts.session;
        let in_foreground = || session.at_work().any(|agent| agent.depth == 1 && !agent.spawn.background);
        match act {
            Act::Answer if !self.has_question() => Some("Nothing waits for an answer"),
            Act::Background if !in_foreground() => Some("No agent is working in the foreground"),
            Act::StopAll if self.stoppable().next().is_none() => Some("No background agent is at work"),
            Act::PauseAll if session.at_work().len() == 0 && session.main().held.is_none() => {
                Some("Nothing is at work")
            }
            Act::NextTab if self.desk.reader.opened.is_none() => Some("Open an agent first"),
            Act::Browse if self.desk.is_blank && self.desk.reader.opened.is_none() => Some("Nothing has been said yet"),
            Act::Todos if self.desk.shown().todos.iter().all(|todo| todo.status == TodoStatus::Completed) => {
                Some("Nothing is left to do on a todo list")
            }
            Act::NextSession if self.others.is_empty() => Some("No other session is open here"),
            Act::NextAlarm if self.desk.signals.next_after(0).is_none() => Some("There is no alarm and no request"),
            _ if self.context() == Context::Agents => self.obstacle_for(act, self.selected()?),
            _ => None,
        }
    }

    /// Says why a key that is bound did nothing.
    pub(super) fn explain(&mut self, act: Act) {
        if !abilities::allow_key(act, &self.desk.facts.capabilities) {
            self.explain_watching(matches!(act, Act::Stop | Act::StopAll | Act::Budget));
        } else if let Some(why) = self.obstacle(act) {
            self.say(Level::Info, why);
        }
    }

    pub(super) fn perform(&mut self, act: Act) {
        let context = self.context();
        match act {
            Act::Back => self.back(),
            Act::FocusNext | Act::FocusBack => self.move_focus(act == Act::FocusNext),
            Act::Answer => {
                self.close_views();
                self.set_focus(Focus::Question);
            }
            Act::Background => self.send_action(Action::Background),
            Act::StopAll => self.stop_all_if_repeated(),
            Act::PauseAll => self.act_on(Act::Pause, &AgentId::main()),
            Act::NextTab => self.show_tab(self.desk.reader.opened.as_ref().map_or(0, |opened| opened.tab + 1)),
            Act::Browse if self.focus == Focus::Transcript => self.set_focus(Focus::Prompt),
            Act::Browse => self.set_focus(Focus::Transcript),
            Act::Todos => self.shows_todos = !self.shows_todos,
            Act::Sessions => self.show_view(views::sessions()),
            Act::NextSession => self.next_session(),
            Act::Help | Act::ListHelp => self.show_view(Box::new(Help::new(context, self.problems.clone()))),
            Act::Redraw => self.requests.push(Request::Redraw),
            Act::Suspend => self.requests.push(Request::Suspend),
            Act::Quit | Act::Leave => self.quit_if_repeated(act),
            Act::Close if self.views.is_empty() => self.set_focus(Focus::Prompt),
            Act::Close => self.leave_view(),
            Act::Cost => self.show_view(views::cost()),
            Act::Timeline => self.show_view(views::timeline()),
            Act::NextAlarm => self.next_alarm(),
            Act::Sort => self.tree_mut().next_order(),
            Act::Filter => self.ask_filter(),
            Act::Yes | Act::No => self.settle_confirmation(act == Act::Yes),
            Act::Accept => self.accept_field(),
            Act::FieldUp => self.move_under_field(Act::Up),
            Act::FieldDown => self.move_under_field(Act::Down),
            _ if matches!(act.row().context, Context::Prompt | Context::Completion) => self.write(act),
            _ if context == Context::Question => self.answer(act),
            _ if context == Context::Agents => self.act_in_tree(act),
            _ => self.tell_pane(Input::Act(act)),
        }
    }

    fn write(&mut self, act: Act) {
        match act {
            Act::Submit => self.submit(),
            Act::Newline => self.edit(|editor| editor.insert("\n")),
            Act::CycleMode => self.cycle_mode(),
            Act::Earlier => self.prompt.earlier(),
            Act::Later => self.prompt.later(),
            Act::SearchHistory => self.prompt.search(),
            Act::Editor => self.request(TerminalRequest::Edit(EditTarget::Draft(self.prompt.editor.text()))),
            Act::Stash => self.prompt.swap_stash(),
            Act::Complete => {
                self.prompt.complete();
                self.complete_afresh();
            }
            _ => self
                .prompt
                .popup
                .iter_mut()
                .for_each(|popup| popup.step(if act == Act::NextCompletion { 1 } else { -1 })),
        }
    }

    fn answer(&mut self, act: Act) {
        let now = self.setting.now;
        let is_too_soon = now <= self.last_grab || self.desk.questions.shown().is_none_or(|shown| now < shown + UNREAD);
        if is_too_soon && act.row().context == Context::Question {
            // The wait starts again, so that a key that is held down does not work through the queue.
            return self.desk.questions.hide();
        }
        let outcome = self.desk.questions.act(act, &self.desk.facts.session);
        self.conclude(outcome);
    }

    fn back(&mut self) {
        let now = self.setting.now;
        let pane_has_keys = !self.views.is_empty() || self.focus == Focus::Transcript;
        if self.confirmation.is_some() {
            self.settle_confirmation(false);
        } else if self.field.is_some() {
            self.cancel_field();
        } else if pane_has_keys && self.top_pane().offers(Act::Back, &self.scene()) {
            self.tell_pane(Input::Act(Act::Back));
        } else if !self.views.is_empty() {
            self.leave_view();
        } else if self.context() == Context::Agents && !self.tree_mut().filter().is_empty() {
            self.tree_mut().set_filter("");
        } else if self.focus != Focus::Prompt {
            self.set_focus(Focus::Prompt);
        } else if !self.prompt.dismiss() && self.desk.reader.opened.take().is_none() {
            return if now >= self.last_close + ESCAPE_SPAN {
                self.escape_at_prompt()
            };
        }
        self.last_close = now;
    }

    fn escape_at_prompt(&mut self) {
        let (facts, is_empty) = (&self.desk.facts, self.prompt.editor.is_empty());
        let can_rewind =
            facts.capabilities.has(Capability::Drive) && facts.session.prompts.iter().any(|prompt| !prompt.rewound);
        // Also outside a turn, as a `!` command may be running. With nothing in the foreground it does nothing.
        if facts.capabilities.has(Capability::Drive) {
            self.send_action(Action::Interrupt);
        }
        if !self.is_in_turn() && (!is_empty || can_rewind) {
            match (self.is_repeat(Act::Back, DOUBLE_ESCAPE), is_empty) {
                (true, true) => self.show_view(views::rewind()),
                (true, false) => drop(self.prompt.retire()),
                (false, _) => {
                    let (key, does) =
                        (self.setting.keys.label(Act::Back), if is_empty { "rewind" } else { "clear the draft" });
                    self.say_until_disarmed(Level::Info, format!("Press {key} again to {does}"));
                }
            }
        }
    }

    /// Whether the main conversation is busy, rather than idle or only waiting for background reports.
    pub(super) fn is_in_turn(&self) -> bool {
        let main = self.desk.facts.session.main();
        let only_waits = main.reason == Some(Reason::Children) && main.open_calls.is_empty();
        self.desk.facts.capabilities.has(Capability::Drive) && main.is_at_work() && !only_waits
    }

    /// Whether the same act came just before; if not, the next one within `span` will be a repeat.
    pub(super) fn is_repeat(&mut self, act: Act, span: Millis) -> bool {
        let now = self.setting.now;
        let is_repeat = self.armed.take().is_some_and(|(armed, until)| armed == act && now <= until);
        self.armed = (!is_repeat).then_some((act, now + span));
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
        let has_forks = self.desk.forks.len() > 0 || !self.desk.forks.filter().is_empty();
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
            self.desk.questions.put_off(false);
        }
    }

    pub(super) fn show_tab(&mut self, tab: usize) {
        let focus = self.focus;
        if focus == Focus::Transcript {
            self.set_focus(Focus::Prompt);
        }
        self.desk.reader.opened.iter_mut().for_each(|opened| opened.tab = tab % Opened::TABS.len());
        self.set_focus(focus);
    }

    fn cycle_mode(&mut self) {
        let mode = match self.desk.asked_mode.unwrap_or(self.desk.facts.session.mode) {
            Mode::Default => Mode::AcceptEdits,
            Mode::AcceptEdits | Mode::Auto => Mode::Plan,
            Mode::Plan if self.desk.has_bypassed => Mode::BypassPermissions,
            _ => Mode::Default,
        };
        self.desk.asked_mode = Some(mode);
        self.send_action(Action::SetMode(mode));
    }

    fn quit_if_repeated(&mut self, act: Act) {
        if self.confirmation.as_ref().is_some_and(|confirmation| confirmation.quits) {
            return self.requests.push(Request::Quit);
        }
        if self.is_repeat(act, QUIT_SPAN) {
            return self.quit();
        }
        self.cancel_field();
        self.confirmation = None;
        self.prompt.dismiss();
        self.prompt.retire();
        self.say_until_disarmed(Level::Info, format!("Press {} again to quit", self.setting.keys.label(act)));
    }

    /// Asks first if that would cut work short. The demo's work is worth nothing.
    pub(super) fn quit(&mut self) {
        let own = self
            .desks()
            .map(|desk| &desk.facts)
            .filter(|it| it.capabilities.has(Capability::Drive) && !it.session.info.scripted);
        match own.map(|facts| facts.session.at_work().len()).sum() {
            0 => self.requests.push(Request::Quit),
            working => {
                let agents = format::count(working, "agent");
                let question = format!("Quit with {agents} at work? The work stops, and can be resumed later.");
                self.confirmation = Some(Confirmation { quits: true, ..Confirmation::of(question, Vec::new()) });
            }
        }
    }
}
