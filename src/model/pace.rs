//! Lets the deltas of many streams gather in their sockets. Waking up for one costs far more than reading it.

use std::{
    cell::Cell,
    thread,
    time::{Duration, Instant},
};

use tokio::runtime::Builder;

/// How long the thread sleeps to let deltas gather. That is less than a frame, so the user cannot see it.
const GATHER_TIME: Duration = Duration::from_millis(12);

/// What the thread has done since it last parked to wait for I/O.
#[derive(Clone, Copy, Default)]
struct ParkState {
    waits_since: Option<Instant>,
    woke_soon: bool,
    has_read_a_delta: bool,
    has_slept: bool,
}

thread_local!(static STATE: Cell<ParkState> = Cell::default());

/// Makes a single-threaded runtime sleep briefly before it parks, whenever deltas have been waking it in quick succession.
pub fn gather_deltas(builder: &mut Builder) -> &mut Builder {
    builder
        .on_thread_park(|| {
            let has_slept = STATE.get().should_sleep();
            if has_slept {
                thread::sleep(GATHER_TIME);
            }
            STATE.set(ParkState { waits_since: Some(Instant::now()), has_slept, ..ParkState::default() });
        })
        .on_thread_unpark(|| {
            let state = STATE.get();
            STATE.set(ParkState {
                woke_soon: state.waits_since.is_some_and(|since| since.elapsed() < GATHER_TIME / 2),
                ..state
            });
        })
}

pub(super) fn note_delta() {
    STATE.set(ParkState { has_read_a_delta: true, ..STATE.get() });
}

impl ParkState {
    /// The thread never sleeps twice in a row, so that tools and pipes have the thread until the next delta comes.
    fn should_sleep(self) -> bool {
        self.has_read_a_delta && self.woke_soon && !self.has_slept
    }
}
