//! Lets the deltas of many streams gather in their sockets. Waking up for one costs far more than reading it.

use std::{
    cell::Cell,
    thread,
    time::{Duration, Instant},
};

use tokio::runtime::Builder;

/// Less than a frame, so it cannot be seen.
const NAP: Duration = Duration::from_millis(12);

/// Where the thread stands in its round of working and waiting.
#[derive(Clone, Copy, Default)]
struct Round {
    waits_since: Option<Instant>,
    woke_soon: bool,
    has_read_a_delta: bool,
    has_napped: bool,
}

thread_local!(static ROUND: Cell<Round> = Cell::default());

/// For a runtime of one thread, on which the client's requests run.
pub fn gather_deltas(builder: &mut Builder) -> &mut Builder {
    builder
        .on_thread_park(|| {
            let has_napped = ROUND.get().calls_for_a_nap();
            if has_napped {
                thread::sleep(NAP);
            }
            ROUND.set(Round { waits_since: Some(Instant::now()), has_napped, ..Round::default() });
        })
        .on_thread_unpark(|| {
            let round = ROUND.get();
            ROUND.set(Round { woke_soon: round.waits_since.is_some_and(|since| since.elapsed() < NAP / 2), ..round });
        })
}

pub(super) fn note_delta() {
    ROUND.set(Round { has_read_a_delta: true, ..ROUND.get() });
}

impl Round {
    /// Never twice in a row, so that tools and pipes have the thread until the next delta comes.
    fn calls_for_a_nap(self) -> bool {
        self.has_read_a_delta && self.woke_soon && !self.has_napped
    }
}
