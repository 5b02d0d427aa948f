//! When to ring the bell: only while the user is away, and once for news that comes together.

use crate::session::Millis;

/// Where the terminal never reports its focus, as in stock tmux, this long without a key counts as away.
const AWAY: Millis = 30_000;
/// The least time between two rings, so that twenty agents that ask at once ring once.
const GAP: Millis = 5_000;

/// All times are the app's uptime.
#[derive(Default)]
pub struct Bell {
    last_key: Millis,
    quiet_until: Millis,
    /// The latest news that rang no bell, because the user may still have been looking.
    unheard: Option<String>,
    /// Whether the terminal has the desktop's focus, if the terminal reports that.
    is_in_front: Option<bool>,
}

impl Bell {
    pub fn note_key(&mut self, now: Millis) {
        self.last_key = now;
        self.quiet_until = 0;
    }

    pub fn note_terminal_focus(&mut self, is_in_front: bool) {
        self.is_in_front = Some(is_in_front);
    }

    /// Returns the news if the bell should ring for it now.
    pub fn announce(&mut self, news: String, now: Millis) -> Option<String> {
        if !self.is_away(now) {
            self.unheard = if self.is_in_front.is_none() { Some(news) } else { None };
            return None;
        }
        if now < self.quiet_until {
            return None;
        }
        self.quiet_until = now + GAP;
        Some(news)
    }

    /// When [`Self::take_unheard`] will have something, if no key comes first.
    pub fn due(&self) -> Option<Millis> {
        if self.unheard.is_some() && self.is_in_front.is_none() { Some(self.last_key + AWAY) } else { None }
    }

    /// Takes news that came before the user's silence was long enough to show that they had gone.
    pub fn take_unheard(&mut self, now: Millis) -> Option<String> {
        if self.is_away(now) { self.unheard.take() } else { None }
    }

    fn is_away(&self, now: Millis) -> bool {
        self.is_in_front.map_or(now >= self.last_key + AWAY, |is_in_front| !is_in_front)
    }
}
