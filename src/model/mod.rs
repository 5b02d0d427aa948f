//! The Messages API: requests, streaming, retries, remedies for refusals and the rate-limit gate; and the demo's scripted model.

mod api;
mod body;
mod demo;
mod endpoint;
mod failure;
mod gate;
mod key_helper;
mod lessons;
mod refusal;
mod remedy;
mod silence;
mod stream;
#[cfg(test)]
mod tests;
mod turns;
mod window;

use std::{sync::Arc, time::Duration};

use crate::session::{Content, Conversation, Delta, Millis, ModelTable, Reason, Surcharges, Usage};
pub use demo::{DEMO_PROMPT, demo_models};
pub use endpoint::Endpoint;
pub use key_helper::KeyHelper;

/// A client for one endpoint. Its clones share the connections and the rate gate.
#[derive(Clone)]
pub struct Client(Arc<Backend>);

enum Backend {
    Api(Box<api::Api>),
    Scripted(demo::DemoModel),
}

#[derive(Clone, Debug)]
pub struct Request {
    /// The model's id, never an alias.
    pub model: String,
    pub effort: Option<String>,
    pub conversation: Conversation,
    /// The output limit. By default it suits the model, and it is never more than the model allows.
    pub max_tokens: Option<u64>,
    /// Whether someone is there to stop the agent, so that a long rate limit may be waited for.
    pub attended: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub enum RequestProgress {
    /// An attempt is being sent, and any wait is over. Each attempt is billed by itself.
    Sent,
    /// The reply has begun, so its input is counted.
    Started { model: String, usage: Usage, surcharges: Surcharges },
    /// An attempt that fails after `Started` ends with `Delta::Discard`.
    Delta(Delta),
    /// The request waits, for the reason `RateLimit` or `Retry`. `until` is for display: the wait ignores the wall clock.
    Waiting { reason: Reason, until: Millis },
    /// The reply goes on with nothing to show, as while a long call is written.
    Alive,
    /// Something that the user should know, such as what was left out for the server's sake. Each comes once.
    Notice(String),
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Reply {
    pub id: String,
    pub model: String,
    /// The blocks that the API would accept back, which may be none.
    pub content: Vec<Content>,
    pub stop_reason: Option<String>,
    pub usage: Usage,
    pub surcharges: Surcharges,
    /// A tool call was cut off or malformed, and is not in `content`.
    pub dropped_call: bool,
    /// Why the model declined, if it did and the API says.
    pub explanation: Option<String>,
}

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Error {
    #[error("the conversation is too long for the model's window; use /compact or /clear")]
    TooLong,
    #[error("{0}")]
    Fatal(String),
}

impl Client {
    /// A stream that says nothing for `silence` is given up and sent again.
    pub fn new(endpoint: Endpoint, models: Arc<ModelTable>, silence: Duration) -> Self {
        Self(Arc::new(Backend::Api(Box::new(api::Api::new(endpoint, models, silence)))))
    }

    /// The window that the server has told for a model, if the table does not know better.
    pub fn told_window(&self, model: &str) -> Option<u64> {
        match &*self.0 {
            Backend::Api(api) => api.told_window(model),
            Backend::Scripted(_) => None,
        }
    }

    /// The demo's model, which tours the folder that its tools work in.
    pub fn scripted() -> Self {
        Self(Arc::new(Backend::Scripted(demo::DemoModel)))
    }

    /// Gets one reply, retrying as needed. Dropping the future closes the stream or ends the wait.
    pub async fn send(
        &self,
        request: Request,
        mut progress: impl FnMut(RequestProgress) + Send,
    ) -> Result<Reply, Error> {
        match &*self.0 {
            Backend::Api(api) => api.send(&request, &mut progress).await,
            Backend::Scripted(script) => Ok(script.send(&request, &mut progress).await),
        }
    }
}

/// Receives the progress of one request.
type ProgressSink<'a> = &'a mut (dyn FnMut(RequestProgress) + Send);
