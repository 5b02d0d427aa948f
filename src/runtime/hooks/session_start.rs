//! The SessionStart hook, which runs in the background until the main conversation's next request needs it.

use futures::{
    FutureExt,
    future::{BoxFuture, Shared},
};
use tokio_util::task::AbortOnDropHandle;

#[derive(Default)]
pub struct SessionStartHook {
    has_started: bool,
    /// What the hook has to say to the model, until the conversation has taken it. Dropping it ends the hook.
    context: Option<Shared<BoxFuture<'static, Vec<String>>>>,
}

impl SessionStartHook {
    pub fn has_started(&self) -> bool {
        self.has_started
    }

    pub fn start(&mut self, hook: impl Future<Output = Vec<String>> + Send + 'static) {
        let task = AbortOnDropHandle::new(tokio::spawn(hook));
        self.has_started = true;
        self.context = Some(task.map(Result::unwrap_or_default).boxed().shared());
    }

    /// Waits for the hook, and gives what it has to say to the model.
    pub fn context(&self) -> Option<impl Future<Output = Vec<String>> + use<>> {
        self.context.clone()
    }

    /// Notes that the conversation has the hook's context.
    pub fn mark_taken(&mut self) {
        self.context = None;
    }

    /// Ends the hook if it is still running, so that the next prompt does not wait for it again.
    pub fn interrupt(&mut self) {
        self.context.take_if(|context| context.clone().now_or_never().is_none());
    }
}
