//! Lets the deltas of many streams gather in their sockets. Waking up for one costs far more than reading it.

use std::{
    cell::{Cell, RefCell},
    io,
    os::fd::{AsFd, OwnedFd},
    sync::{Arc, Weak},
    time::{Duration, Instant},
};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use tokio::runtime::Builder;

/// How long the thread sleeps to let deltas gather. That is less than a frame, so the user cannot see it.
const GATHER_TIME: Duration = Duration::from_millis(60);
/// Deltas are left to gather only if they come at least this often, as they do from many streams at once.
const QUICK_SUCCESSION: Duration = Duration::from_millis(8);
/// The first deltas of a reply are never left to gather, so that a short reply or the start of many agents loses no time.
const YOUNG_REPLY: Duration = GATHER_TIME;
/// How long nothing is left to gather after a screen has spoken. Its answer may take several steps and other threads.
const HURRY_TIME: Duration = Duration::from_millis(100);

/// What the thread has done since it last parked to wait for I/O.
#[derive(Clone, Copy, Default)]
struct ParkState {
    waits_since: Option<Instant>,
    woke_soon: bool,
    has_read_a_delta: bool,
    has_slept: bool,
}

thread_local! {
    static STATE: Cell<ParkState> = Cell::default();
    static HURRIES_SINCE: Cell<Option<Instant>> = Cell::default();
    static URGENT: RefCell<Vec<Weak<OwnedFd>>> = RefCell::default();
}

/// While this exists, input on a socket ends the thread's sleep at once, so that the user's stop never waits.
pub struct UrgentSocket {
    _descriptor: Arc<OwnedFd>,
}

impl UrgentSocket {
    pub fn new(socket: impl AsFd) -> io::Result<Self> {
        let descriptor = Arc::new(socket.as_fd().try_clone_to_owned()?);
        URGENT.with_borrow_mut(|urgent| {
            urgent.retain(|earlier| earlier.strong_count() > 0);
            urgent.push(Arc::downgrade(&descriptor));
        });
        Ok(Self { _descriptor: descriptor })
    }
}

fn sleep_until_spoken_to() {
    let sockets: Vec<_> = URGENT.with_borrow(|urgent| urgent.iter().filter_map(Weak::upgrade).collect());
    let mut watched: Vec<_> = sockets.iter().map(|socket| PollFd::new(socket, PollFlags::IN)).collect();
    // A signal ends the wait with an error, and is as urgent as input.
    let _ = poll(&mut watched, Timespec::try_from(GATHER_TIME).ok().as_ref());
}

/// Makes a single-threaded runtime sleep briefly before it parks, whenever deltas have been waking it in quick succession.
pub fn gather_deltas(builder: &mut Builder) -> &mut Builder {
    builder
        .on_thread_park(|| {
            let has_slept =
                STATE.get().should_sleep() && HURRIES_SINCE.get().is_none_or(|since| since.elapsed() > HURRY_TIME);
            if has_slept {
                sleep_until_spoken_to();
            }
            STATE.set(ParkState { waits_since: Some(Instant::now()), has_slept, ..ParkState::default() });
        })
        .on_thread_unpark(|| {
            let state = STATE.get();
            STATE.set(ParkState {
                woke_soon: state.waits_since.is_some_and(|since| since.elapsed() < QUICK_SUCCESSION),
                ..state
            });
        })
}

/// Keeps the thread from sleeping while it answers a screen.
pub fn hurry() {
    HURRIES_SINCE.set(Some(Instant::now()));
}

/// Notes that a delta was read, of a reply that began at `reply_began`.
pub fn note_delta(reply_began: Instant) {
    if reply_began.elapsed() > YOUNG_REPLY {
        STATE.set(ParkState { has_read_a_delta: true, ..STATE.get() });
    }
}

impl ParkState {
    /// The thread never sleeps twice in a row, so that tools and pipes have the thread until the next delta comes.
    fn should_sleep(self) -> bool {
        self.has_read_a_delta && self.woke_soon && !self.has_slept
    }
}
