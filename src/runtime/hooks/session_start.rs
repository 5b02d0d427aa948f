//! The SessionStart hook, which runs in the background until the main conversation's next request needs it.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex, PoisonError},
};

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
    /// What the hook has exported for the session's commands.
    variables: Arc<Mutex<BTreeMap<String, String>>>,
}

impl SessionStartHook {
    pub fn has_started(&self) -> bool {
        self.has_started
    }

    /// `hook` gives what it has to say to the model, and the variables that it exports.
    pub fn start(&mut self, hook: impl Future<Output = (Vec<String>, BTreeMap<String, String>)> + Send + 'static) {
        let variables = self.variables.clone();
        let task = AbortOnDropHandle::new(tokio::spawn(async move {
            let (context, exported) = hook.await;
            variables.lock().unwrap_or_else(PoisonError::into_inner).extend(exported);
            context
        }));
        self.has_started = true;
        self.context = Some(task.map(Result::unwrap_or_default).boxed().shared());
    }

    pub fn variables(&self) -> BTreeMap<String, String> {
        self.variables.lock().unwrap_or_else(PoisonError::into_inner).clone()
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
