//! Gives up on a server that says nothing, without taking our own suspension for its silence.

use std::{
    pin::{Pin, pin},
    time::Duration,
};

use tokio::time::{Instant, Sleep, sleep};

use super::failure::{Failure, FailureKind};

/// How long the connection gets to deliver what is already in its socket, once the limit has passed.
const GRACE: Duration = Duration::from_secs(1);

/// The limit on each wait for a server's next bytes.
pub struct SilenceLimit {
    limit: Duration,
    /// Setting a timer costs as much as reading a delta, so this one is set again only when it has run out.
    timer: Pin<Box<Sleep>>,
}

impl SilenceLimit {
    pub fn new(limit: Duration) -> Self {
        Self { limit, timer: Box::pin(sleep(limit)) }
    }

    /// Waits until the limit, and then briefly once more.
    ///
    /// Timers run on while Ctrl+Z suspends the process. Without the second wait, a reply that arrived in the meantime
    /// would be thrown away and paid for again.
    pub async fn wait<T>(&mut self, arrival: impl Future<Output = T>) -> Result<T, Failure> {
        let (mut arrival, began) = (pin!(arrival), Instant::now());
        let mut grace = Some(GRACE.min(self.limit));
        loop {
            tokio::select! {
                biased;
                arrived = &mut arrival => return Ok(arrived),
                () = &mut self.timer => {}
            }
            let rest = self.limit.checked_sub(began.elapsed()).filter(|rest| !rest.is_zero()).or_else(|| grace.take());
            self.timer.set(sleep(rest.ok_or_else(|| Failure::new(FailureKind::Transient, "the model went silent"))?));
        }
    }
}

#[cfg(test)]
mod tests {
    use futures::poll;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn what_arrived_during_a_suspension_is_still_read() {
        let limit = Duration::from_secs(300);
        let (connection, arrival) = tokio::sync::oneshot::channel();
        let mut silence = SilenceLimit::new(limit);
        let mut waiting = pin!(silence.wait(arrival));
        assert!(poll!(&mut waiting).is_pending());
        tokio::time::advance(limit * 10).await;
        // The timer is noticed before the connection's task has read its socket.
        assert!(poll!(&mut waiting).is_pending());
        connection.send("bytes").unwrap();
        assert_eq!(waiting.await.unwrap(), Ok("bytes"));
    }

    #[tokio::test(start_paused = true)]
    async fn each_wait_has_the_whole_limit() {
        let limit = Duration::from_secs(300);
        let mut silence = SilenceLimit::new(limit);
        for _ in 0..3 {
            assert!(silence.wait(sleep(limit * 3 / 4)).await.is_ok());
        }
        let began = Instant::now();
        assert!(silence.wait(std::future::pending::<()>()).await.is_err());
        assert_eq!(began.elapsed().as_secs(), (limit + GRACE).as_secs());
    }
}
