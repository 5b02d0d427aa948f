//! A running command's output on its way to the screen.

use std::time::Duration;

use tokio::{sync::watch, time::sleep};

use super::spool::keep_end;

const PAUSE: Duration = Duration::from_millis(50);
const MOST_BYTES: usize = 4_096;

/// What a command has printed and nobody has shown yet. A flood is thinned to its latest part.
#[derive(Clone, Default)]
pub struct LiveOutput(watch::Sender<Vec<u8>>);

impl LiveOutput {
    pub fn push(&self, bytes: &[u8]) {
        self.0.send_modify(|unshown| keep_end(unshown, bytes, MOST_BYTES));
    }

    /// Hands the output to `show` as it comes, in batches. This never returns, so race it with the command.
    pub async fn forward(&self, show: impl Fn(&str)) {
        let mut arrivals = self.0.subscribe();
        while arrivals.wait_for(|unshown| !unshown.is_empty()).await.is_ok() {
            show(&String::from_utf8_lossy(&self.0.send_replace(Vec::new())));
            sleep(PAUSE).await;
        }
    }
}
