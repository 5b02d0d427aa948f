//! The handle on an open session, whichever engine runs it.

use tokio::{sync::mpsc::UnboundedSender, task::JoinHandle};

use crate::{
    process::Processes,
    protocol::{Action, Update, socket::SessionSummary},
    session::{Level, SessionId},
};

/// What a handle asks of its engine's loop.
pub enum EngineRequest {
    Act(Action),
    Shutdown,
}

/// One open session. Its updates end when its engine's loop does, also after a panic.
pub struct EngineHandle {
    id: SessionId,
    deliver: Box<dyn Fn(EngineRequest) + Send + Sync>,
    task: JoinHandle<Option<SessionSummary>>,
}

impl EngineHandle {
    /// Starts `run`, an engine's loop that reads `mailbox`. When the loop is over, all of `processes` are ended.
    pub fn start<M: From<EngineRequest> + Send + 'static>(
        id: SessionId,
        run: impl Future<Output = Option<SessionSummary>> + Send + 'static,
        mailbox: UnboundedSender<M>,
        processes: Processes,
        updates: UnboundedSender<Update>,
    ) -> Self {
        let failure = format!("the session failed inside brood; `brood --resume {id}` or /sessions reopens it");
        let task = tokio::spawn(async move {
            let summary = tokio::spawn(run).await.unwrap_or_else(move |_| {
                let _ = updates.send(Update::Toast { level: Level::Error, text: failure });
                None
            });
            processes.shutdown().await;
            summary
        });
        Self { id, deliver: Box::new(move |request| _ = mailbox.send(request.into())), task }
    }

    pub fn id(&self) -> &SessionId {
        &self.id
    }

    pub fn send(&self, action: Action) {
        (self.deliver)(EngineRequest::Act(action));
    }

    /// Closes the session and ends every process. A session that was never saved has no summary.
    pub async fn shutdown(self) -> Option<SessionSummary> {
        (self.deliver)(EngineRequest::Shutdown);
        self.task.await.ok()?
    }
}
