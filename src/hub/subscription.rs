//! The board's connection to one session's process, which sends the session's row whenever that changes.

use tokio::sync::mpsc::Sender;

use super::Connection;
use crate::{
    protocol::{
        BoardChange, Update,
        socket::{Hello, ServerMessage},
    },
    session::SessionId,
    store::Store,
};

/// Passes a session's rows to the screen until its process ends. Returns whether the process sent any.
pub async fn relay_rows(store: &Store, id: &SessionId, screen: &Sender<Update>) -> bool {
    let Ok(mut connection) = Connection::attach(store, id, &Hello::Subscriber).await else { return false };
    let mut has_sent = false;
    let mut has_work = false;
    loop {
        match connection.receive().await {
            Ok(ServerMessage::Row(row)) => {
                has_sent = true;
                has_work = row.has_work();
                let _ = screen.send(Update::Board(BoardChange::Row(row))).await;
            }
            Ok(ServerMessage::Ended(_)) => return has_sent,
            Ok(_) => {}
            Err(_) => break,
        }
    }
    // A process that was killed at work could not mark its session, which must stay on the board to be resumed.
    if has_work && let Err(error) = store.set_unseen(id, true) {
        tracing::warn!("cannot mark the interrupted session {id}: {error}");
    }
    has_sent
}
