//! The time that an engine stamps on records.

use std::sync::{Mutex, PoisonError};

use crate::session::{Millis, millis};

/// The system's time, except that it never goes back, so that differences between records are true durations.
pub fn now() -> Millis {
    static CLOCK: Mutex<Option<SteadyClock>> = Mutex::new(None);
    let mut clock = CLOCK.lock().unwrap_or_else(PoisonError::into_inner);
    let system = millis(std::time::SystemTime::now());
    let instant = std::time::Instant::now();
    clock.get_or_insert(SteadyClock { time: system, at: instant }).read(system, instant)
}

/// The latest reading of the system's clock that was believed, and when it was taken.
struct SteadyClock {
    time: Millis,
    at: std::time::Instant,
}

impl SteadyClock {
    /// Follows the system's clock forwards, as after a sleep, and counts on by itself while that is behind.
    fn read(&mut self, system: Millis, instant: std::time::Instant) -> Millis {
        let counted = self.time + instant.duration_since(self.at).as_millis() as Millis;
        if system > counted {
            *self = Self { time: system, at: instant };
        }
        counted.max(system)
    }
}

#[cfg(test)]
mod tests {
    use std::time::{Duration, Instant};

    use super::*;

    #[test]
    fn time_goes_on_after_the_clock_is_set_back_and_follows_it_forwards() {
        let start = Instant::now();
        let mut clock = SteadyClock { time: 50_000, at: start };
        assert_eq!(clock.read(1_000, start + Duration::from_secs(2)), 52_000);
        assert_eq!(clock.read(90_000, start + Duration::from_secs(3)), 90_000);
        assert_eq!(clock.read(2_000, start + Duration::from_secs(4)), 91_000);
    }
}
