//! Runs the user's `Notification` hooks when the session needs them or has finished. This is done here and not in an
//! engine, because only the session's process knows whether a screen is attached.

use std::{path::PathBuf, time::Duration};

use tokio::{task::JoinSet, time::Instant};

use crate::{
    config::{Environment, Flags},
    protocol::{BoardRow, Need, RowState},
    runtime::{self, Notification},
    session::{Session, format},
};

/// How long a question waits, and how long a session idles, before a user who has a screen attached is called.
const QUESTION_GRACE: Duration = Duration::from_secs(6);
const IDLE_GRACE: Duration = Duration::from_secs(60);

pub struct Notifier {
    environment: Environment,
    flags: Flags,
    transcript_path: PathBuf,
    pending: Option<(Instant, Notification)>,
    running: JoinSet<()>,
}

impl Notifier {
    pub fn new(environment: Environment, flags: Flags, transcript_path: PathBuf) -> Self {
        Self { environment, flags, transcript_path, pending: None, running: JoinSet::new() }
    }

    /// Decides, from a change of the session's row, whether the user is to be called and when.
    pub fn note(&mut self, earlier: &BoardRow, row: &BoardRow) {
        let is_attended = row.screens > 0;
        // A session can do all its work between two rows, so new requests also show that it has finished something.
        let has_worked = earlier.has_work() || earlier.id == row.id && row.spend.requests > earlier.spend.requests;
        let (kind, grace) = match row.state {
            RowState::NeedsYou(need) if row.has_new_need(earlier) => {
                let kind = if matches!(need, Need::Question(_)) { "permission_prompt" } else { "agent_needs_input" };
                // A user who has just answered the question before this one is probably still there.
                (kind, if is_attended || earlier.needs_you() { QUESTION_GRACE } else { Duration::ZERO })
            }
            RowState::Idle if has_worked => ("idle_prompt", if is_attended { IDLE_GRACE } else { Duration::ZERO }),
            RowState::NeedsYou(_) => return,
            // A user who attaches to an idle session, or leaves it, has seen it.
            RowState::Idle if earlier.state == row.state && earlier.screens == row.screens => return,
            _ => {
                self.pending = None;
                return;
            }
        };
        let message = if row.needs_you() { row.news.clone() } else { format!("Finished. {}", row.news) };
        let title = format!("brood: {}", format::excerpt(&row.title, 60));
        self.pending = Some((Instant::now() + grace, Notification { kind, title, message: message.trim().into() }));
    }

    pub fn due(&self) -> Option<Instant> {
        self.pending.as_ref().map(|(due, _)| *due)
    }

    pub fn send_if_due(&mut self, session: &Session) {
        let Some((_, notification)) = self.pending.take_if(|(due, _)| *due <= Instant::now()) else { return };
        while self.running.try_join_next().is_some() {}
        self.running.spawn(runtime::run_notification_hooks(
            session,
            self.environment.clone(),
            self.flags.clone(),
            self.transcript_path.clone(),
            notification,
        ));
    }

    /// Waits at most `patience` for the hooks that still run.
    pub async fn finish(mut self, patience: Duration) {
        let _ = tokio::time::timeout(patience, async { while self.running.join_next().await.is_some() {} }).await;
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::testing::Machine;

    /// The notification that is pending after these states, each with its number of screens, and its delay in seconds.
    fn pending_after(states: &[(RowState, usize)]) -> Option<(&'static str, u64)> {
        let mut notifier = Notifier::new(Machine::new().environment.clone(), Flags::default(), PathBuf::new());
        let rows: Vec<_> =
            states.iter().map(|&(state, screens)| BoardRow { state, screens, ..BoardRow::default() }).collect();
        for pair in rows.windows(2) {
            notifier.note(&pair[0], &pair[1]);
        }
        notifier.pending.map(|(due, notification)| (notification.kind, (due - Instant::now()).as_secs()))
    }

    #[tokio::test(start_paused = true)]
    async fn the_user_is_called_at_once_with_no_screen_and_later_or_never_with_one() {
        use RowState::{Idle, NeedsYou, Working};
        let asks = NeedsYou(Need::Question(1));
        assert_eq!(pending_after(&[(Working, 0), (asks, 0)]), Some(("permission_prompt", 0)));
        assert_eq!(pending_after(&[(Working, 1), (asks, 1), (asks, 0)]), Some(("permission_prompt", 6)));
        assert_eq!(pending_after(&[(Working, 1), (asks, 1), (Working, 1)]), None);
        assert_eq!(pending_after(&[(Working, 0), (NeedsYou(Need::DetachedCap), 0)]), Some(("agent_needs_input", 0)));
        assert_eq!(pending_after(&[(Working, 0), (Idle, 0)]), Some(("idle_prompt", 0)));
        assert_eq!(pending_after(&[(Working, 1), (Idle, 1), (Idle, 1)]), Some(("idle_prompt", 60)));
        assert_eq!(pending_after(&[(Working, 1), (Idle, 1), (Idle, 0)]), None);
        assert_eq!(pending_after(&[(Idle, 0), (Idle, 1)]), None);
    }
}
