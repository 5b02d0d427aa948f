//! Names what a job is waiting for, once the wait is long enough to notice.

use std::{sync::Arc, time::Duration};

/// A step that is over sooner than this leaves no trace on the agent's row or in the journal.
const NOTICEABLE: Duration = Duration::from_millis(500);

pub enum SlowStep {
    Began(String),
    Ended(String),
}

#[derive(Clone)]
pub struct StepNamer(Arc<dyn Fn(SlowStep) + Send + Sync>);

impl StepNamer {
    pub fn new(report: impl Fn(SlowStep) + Send + Sync + 'static) -> Self {
        Self(Arc::new(report))
    }

    /// Awaits `step`, and reports it under `name` if it is slow.
    pub async fn run<T>(&self, name: &str, step: impl Future<Output = T>) -> T {
        let mut step = Box::pin(step);
        if let Ok(done) = tokio::time::timeout(NOTICEABLE, &mut step).await {
            return done;
        }
        (self.0)(SlowStep::Began(name.into()));
        let done = step.await;
        (self.0)(SlowStep::Ended(name.into()));
        done
    }
}
