//! What the passing of time does to the screen, and when it next will.

use super::{App, Focus};
use crate::{session::Millis, tui::keys::KeyContext};

/// How soon a pane that waits for work of its own is drawn again.
const SETTLING: Millis = 40;
/// How long a frame may be put off for a change that the user is not waiting for, such as a subagent's next call.
pub(super) const MINOR_FRAME: Millis = 250;
/// How long a frame may wait for the agent of a delegation. Claude Code announces one some 20 ms after the call.
pub(super) const AGENT_PATIENCE: Millis = 100;

/// One moment on both clocks.
#[derive(Clone, Copy, Debug)]
pub struct Moment {
    /// The time of day, which sessions' events carry. The user or the system may set it back.
    pub wall: Millis,
    /// The time since the app started, which never goes back. Every timer for keys, focus and toasts uses it.
    pub uptime: Millis,
}

impl App {
    /// The uptime at which the passing of time alone would next change the screen. An idle app has no such time.
    pub fn deadline(&self) -> Option<Millis> {
        let mut times = Vec::from_iter(self.question_due());
        times.extend(self.board_deadline());
        times.extend(self.bell.due());
        times.extend(self.frame_waits_until);
        times.extend(self.toast.as_ref().map(|toast| toast.until));
        times.extend(self.front.conversation.latest.due());
        if self.has_minor_change {
            times.push(self.last_frame + MINOR_FRAME);
        }
        if self.front.replica.session.has_work() {
            times.push(self.uptime + 1000 - self.shared.now % 1000);
        }
        if self.is_settling() || self.views.is_empty() && self.front.conversation.latest.is_settling() {
            times.push(self.uptime + SETTLING);
        }
        times.into_iter().min()
    }

    pub fn advance(&mut self, moment: Moment) {
        let now = moment.uptime;
        self.is_dirty |= self.deadline().is_some_and(|deadline| deadline <= now) || self.is_settling();
        self.shared.now = moment.wall;
        self.uptime = now;
        self.is_dirty |= self.front.load_latest_output(now);
        self.frame_waits_until.take_if(|until| *until <= now);
        self.toast.take_if(|toast| toast.until <= now);
        self.ring_if_unheard();
        if self.question_due().is_some_and(|due| due <= now) {
            self.set_focus(Focus::Question);
            self.grab.note_grab(now);
        }
    }

    fn is_settling(&self) -> bool {
        self.top_pane().is_settling() || self.front.questions.is_settling()
    }

    /// When the question on show takes the focus, if nothing else happens.
    fn question_due(&self) -> Option<Millis> {
        let is_free = matches!(self.context(), KeyContext::Prompt | KeyContext::Agents)
            && self.prompt.editor.is_empty()
            && self.prefix.is_none()
            && !self.front.questions.is_put_off();
        if !is_free || !self.has_question() {
            return None;
        }
        Some(self.grab.due(self.front.questions.in_view_since()?))
    }
}
