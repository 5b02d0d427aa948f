//! A time limit that does not run while brood is suspended.

use std::time::Duration;

use tokio::time::{Instant, sleep};

const LONGEST_STEP: Duration = Duration::from_secs(1);
/// A sleep that ends this much too late means that brood was not running, as after Ctrl+Z.
const SUSPENDED: Duration = Duration::from_millis(500);

/// Runs `work` for at most `limit`, and returns `None` if that was not enough.
///
/// Time that brood spends suspended does not count. A child may have ended meanwhile, or be blocked on a full pipe
/// that brood was not there to read, and neither is the child's fault.
pub async fn with_timeout<T>(limit: Duration, work: impl Future<Output = T>) -> Option<T> {
    let expiry = async {
        let mut left = limit;
        while !left.is_zero() {
            let step = left.min(LONGEST_STEP);
            let began = Instant::now();
            sleep(step).await;
            if began.elapsed() < step + SUSPENDED {
                left = left.saturating_sub(began.elapsed());
            }
        }
    };
    tokio::select! {
        biased;
        () = expiry => None,
        result = work => Some(result),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_limit_runs_out_on_time_but_not_during_a_suspension() {
        let limit = Duration::from_millis(2_500);
        let began = Instant::now();
        assert_eq!(with_timeout(limit, sleep(Duration::from_secs(60))).await, None);
        assert_eq!(began.elapsed().as_millis() / 100, 25);
        let suspended = async {
            tokio::time::advance(Duration::from_secs(60)).await;
            sleep(Duration::from_millis(10)).await;
        };
        assert_eq!(with_timeout(limit, suspended).await, Some(()));
    }
}
