//! Gives up on a server that says nothing, without taking our own suspension for its silence.

use std::{pin::pin, time::Duration};

use tokio::time::timeout;

use super::failure::{Failure, FailureKind};

/// How long the connection gets to deliver what is already in its socket, once the limit has passed.
const GRACE: Duration = Duration::from_secs(1);

/// Waits for the server's next bytes for `limit`, and then briefly once more.
///
/// Timers run on while Ctrl+Z suspends the process. Without the second wait, a reply that arrived in the meantime
/// would be thrown away and paid for again.
pub async fn within<T>(limit: Duration, arrival: impl Future<Output = T>) -> Result<T, Failure> {
    let mut arrival = pin!(arrival);
    for wait in [limit, GRACE.min(limit)] {
        if let Ok(arrived) = timeout(wait, &mut arrival).await {
            return Ok(arrived);
        }
    }
    Err(Failure::new(FailureKind::Transient, "the model went silent"))
}

#[cfg(test)]
mod tests {
    use futures::poll;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn what_arrived_during_a_suspension_is_still_read() {
        let limit = Duration::from_secs(300);
        let (connection, arrival) = tokio::sync::oneshot::channel();
        let mut waiting = pin!(within(limit, arrival));
        assert!(poll!(&mut waiting).is_pending());
        tokio::time::advance(limit * 10).await;
        // The timer is noticed before the connection's task has read its socket.
        assert!(poll!(&mut waiting).is_pending());
        connection.send("bytes").unwrap();
        assert_eq!(waiting.await.unwrap(), Ok("bytes"));
    }
}
