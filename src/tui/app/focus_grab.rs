//! When a question may take the focus by itself, and when a key may answer it.

use super::Focus;
use crate::{session::Millis, tui::question::UNREAD};

/// A question takes the focus only after this long without a key.
const QUIET_KEYS: Millis = 1_000;
/// A question takes the focus only once it has been on the screen for this long.
const IN_SIGHT: Millis = 500;
/// A key that is held down begins to repeat within this time, so it is also the least time between two answers.
pub const KEY_REPEAT_DELAY: Millis = 700;
/// Answering keys that come closer together than this are one key held down.
const KEY_REPEAT: Millis = 150;

/// All times are the app's uptime.
#[derive(Default)]
pub struct FocusGrab {
    last_key: Millis,
    /// Answers before this time are ignored.
    deaf_until: Millis,
    returns_to: Focus,
}

impl FocusGrab {
    pub fn note_key(&mut self, now: Millis) {
        self.last_key = now;
    }

    /// When a question that came into sight at `shown` takes the focus, unless a key comes first.
    pub fn due(&self, shown: Millis) -> Millis {
        (shown + IN_SIGHT).max(self.last_key + QUIET_KEYS)
    }

    pub fn note_taken_from(&mut self, focus: Focus) {
        self.returns_to = focus;
    }

    /// Where the focus goes when no question is left.
    pub fn returns_to(&self) -> Focus {
        self.returns_to
    }

    /// Notes that a question took the focus by itself. A key of that same moment was meant for something else.
    pub fn note_grab(&mut self, now: Millis) {
        self.deaf_until = self.deaf_until.max(now + 1);
    }

    /// Whether an answering key counts now. A double press counts once, and so does a key that is held down.
    pub fn admits_answer(&mut self, shown: Millis, now: Millis) -> bool {
        let admits = now >= self.deaf_until && now >= shown + UNREAD;
        self.deaf_until = self.deaf_until.max(now + if admits { KEY_REPEAT_DELAY } else { KEY_REPEAT });
        admits
    }
}
