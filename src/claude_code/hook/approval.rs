//! An approval that the hook holds, so that a screen can answer it.
//!
//! The hook puts the question in a file and listens on a socket beside it. The answer comes through the socket and not
//! through a file, because only a socket tells who wrote to it, and an agent must not answer for the user.

use std::{
    collections::HashMap,
    fs,
    io::{self, Read, Write},
    net::Shutdown,
    path::{Path, PathBuf},
    time::{Duration, SystemTime},
};

use anyhow::{Context, anyhow};
use serde::{Deserialize, Serialize};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{UnixListener, UnixStream},
    time::{Instant, timeout},
};

use super::{lease, notes::AgentNote};
use crate::{
    claude_code::home::{self, Home},
    process,
    session::{AgentId, Answer, Millis, Question, Reason, SessionId, millis},
    socket::{self, Peer},
};

/// Claude Code shows no dialog while the hook holds a background agent's approval, so one that the user has not opened
/// goes back to Claude Code after this long.
pub(super) const HELD_FOR: Duration = Duration::from_secs(15);
const CHECK_PAUSE: Duration = Duration::from_millis(100);
/// How long either end of the socket waits for the other.
const PATIENCE: Duration = Duration::from_secs(2);
/// A request repeats the question, which can hold a whole file twice.
const LONGEST_REQUEST: u64 = 128 << 20;
/// Claude Code sets this variable for every command that it starts.
const CHILD_VARIABLE: &str = "CLAUDE_CODE_CHILD_SESSION";

/// What a screen asks of the hook.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum HoldRequest {
    Keep,
    HandBack,
    /// `shown` is the question as the user saw it. An agent could have changed the file that it was read from.
    Answer {
        shown: Question,
        answer: Answer,
    },
}

/// How the holding of an approval ended.
pub(super) enum HoldEnd {
    Answered(Answer),
    Stopped(Reason),
    HandedBack,
    /// The user answered in Claude Code's own dialog, or Claude Code has gone.
    Withdrawn,
}

/// An approval that a hook holds, as a screen sees it.
pub struct HeldApproval {
    path: PathBuf,
}

impl HeldApproval {
    /// `name` is from an [`AgentNote::Holding`].
    pub fn named(home: &Home, name: &str) -> Option<Self> {
        if home::is_name(name) { Some(Self { path: approvals_folder(home).join(name) }) } else { None }
    }

    pub fn is_held(&self) -> bool {
        lease::is_held(&self.path)
    }

    pub fn question(&self) -> Option<Question> {
        serde_json::from_slice(&fs::read(&self.path).ok()?).ok()
    }

    /// Returns once the hook has taken the request. The error says why it did not.
    pub fn send(&self, request: &HoldRequest) -> anyhow::Result<()> {
        let mut reply = String::new();
        let mut stream = socket::connect_blocking(&socket_path(&self.path)).context(GONE)?;
        stream.set_read_timeout(Some(PATIENCE))?;
        stream.set_write_timeout(Some(PATIENCE))?;
        stream.write_all(&serde_json::to_vec(request)?).context(GONE)?;
        stream.shutdown(Shutdown::Write).context(GONE)?;
        stream.read_to_string(&mut reply).context("the hook did not confirm it; look in Claude Code's own terminal")?;
        let outcome: Result<(), String> = serde_json::from_str(&reply).map_err(|_| anyhow!(GONE))?;
        outcome.map_err(|why| anyhow!(why))
    }
}

pub const GONE: &str = "that question has gone back to Claude Code; answer it in its own terminal";

/// The hook's side of a held approval.
pub(super) struct Hold<'a> {
    pub home: &'a Home,
    /// The session whose notes concern the agent.
    pub session: &'a SessionId,
    /// The agent that asks, and then its ancestors.
    pub lineage: &'a [AgentId],
    /// The id of the Claude Code process that runs the hook, if it said.
    pub claude_pid: Option<u32>,
    pub question: &'a Question,
}

impl Hold<'_> {
    /// Offers the question to the screens, and waits until something ends the hold.
    pub fn run(&self) -> io::Result<HoldEnd> {
        let folder = approvals_folder(self.home);
        lease::remove_left_over(&folder);
        let mut file = lease::take(&folder, "held-")?;
        file.write_all(&serde_json::to_vec(self.question)?)?;
        let name = file.path().file_name().unwrap_or_default().to_string_lossy().into_owned();
        let socket_path = socket_path(file.path());
        let end = tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
            let listener = socket::listen(&socket_path)?;
            self.home.add_note(self.session, &self.lineage[..1], &AgentNote::Holding(name))?;
            Ok(self.wait(&listener).await)
        });
        // A socket that stays is removed with the other left-overs.
        let _ = fs::remove_file(socket_path);
        end
    }

    async fn wait(&self, listener: &UnixListener) -> HoldEnd {
        let began = Instant::now();
        let mut dialog = OwnDialog { asked_at: millis(SystemTime::now()), shown_at: None };
        // The screens on which the user has opened the question. One in another container has no id here.
        let mut keepers: Vec<Option<u32>> = Vec::new();
        loop {
            if let Ok(Ok((stream, _))) = timeout(CHECK_PAUSE, listener.accept()).await {
                let pid = stream.peer_cred().ok().and_then(|peer| peer.pid()).filter(|pid| *pid > 0);
                match timeout(PATIENCE, self.receive(stream, pid)).await {
                    Ok(Some(HoldRequest::Answer { answer, .. })) => return HoldEnd::Answered(answer),
                    Ok(Some(HoldRequest::HandBack)) => return HoldEnd::HandedBack,
                    Ok(Some(HoldRequest::Keep)) => keepers.push(pid.map(i32::cast_unsigned)),
                    Ok(None) | Err(_) => {}
                }
            }
            if let Some(reason) = self.home.orders(self.session).stop(self.lineage) {
                return HoldEnd::Stopped(reason.clone());
            }
            let is_main = self.lineage[0].is_main();
            let has_exited = self.claude_pid.is_some_and(|pid| !process::is_alive(pid, None));
            if has_exited || is_main && dialog.has_closed(self.home, self.session) {
                return HoldEnd::Withdrawn;
            }
            keepers.retain(|keeper| keeper.is_none_or(|pid| process::is_alive(pid, None)));
            let is_due = began.elapsed() >= HELD_FOR && dialog.shown_at.is_none() && !can_any_answer(&keepers);
            if is_due || self.home.screens_open_since().is_none() {
                return HoldEnd::HandedBack;
            }
        }
    }

    /// Reads one request and tells the sender whether it is taken. Returns the request if it is.
    async fn receive(&self, mut stream: UnixStream, pid: Option<i32>) -> Option<HoldRequest> {
        let mut programs: Vec<_> = self.home.processes(&HashMap::new()).values().map(|claude| claude.pid).collect();
        programs.extend(self.claude_pid);
        let is_agent = pid.is_some_and(|pid| process::is_started_by(pid, &programs, CHILD_VARIABLE))
            || socket::identify(&stream).await.ok()? == Peer::Agent;
        let mut bytes = Vec::new();
        (&mut stream).take(LONGEST_REQUEST).read_to_end(&mut bytes).await.ok()?;
        let request = serde_json::from_slice(&bytes).ok()?;
        let outcome = match &request {
            HoldRequest::HandBack => Ok(()),
            _ if is_agent => Err("a process that an agent started cannot answer; use Claude Code's own terminal"),
            HoldRequest::Answer { shown, .. } if shown != self.question => {
                Err("the question on show is not what Claude Code asks; answer in its own terminal")
            }
            _ => Ok(()),
        };
        stream.write_all(&serde_json::to_vec(&outcome).ok()?).await.ok()?;
        outcome.ok().map(|()| request)
    }
}

/// Whether the user can answer on one of these screens. A screen that Ctrl+Z has suspended shows nothing.
fn can_any_answer(screens: &[Option<u32>]) -> bool {
    screens.iter().any(|screen| !screen.is_some_and(process::is_suspended))
}

/// Follows the dialog that Claude Code shows at once for an approval of `main`. Claude Code lets the hook run on when the
/// user answers there, so the hook must notice that by itself.
struct OwnDialog {
    asked_at: Millis,
    /// When the process began to wait for the user, once it has.
    shown_at: Option<Millis>,
}

impl OwnDialog {
    fn has_closed(&mut self, home: &Home, session: &SessionId) -> bool {
        let Some(process) = home.processes(&HashMap::new()).remove(session) else { return false };
        if process.is_waiting() {
            // The next dialog can follow between two checks, and then only the time shows it.
            return *self.shown_at.get_or_insert(process.status_at) != process.status_at;
        }
        self.shown_at.is_some() || process.is_idle() && process.status_at > self.asked_at
    }
}

fn approvals_folder(home: &Home) -> PathBuf {
    home.notes_folder().join("approvals")
}

fn socket_path(question: &Path) -> PathBuf {
    question.with_extension("socket")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{mock, process::Signal};

    #[tokio::test(start_paused = true)]
    async fn an_approval_that_nobody_opens_goes_back_after_15_seconds() {
        let root = tempfile::tempdir().unwrap();
        let home = Home::new(root.path(), root.path());
        home.announce_screen().unwrap();
        let hold = Hold {
            home: &home,
            session: &SessionId::new("watched"),
            lineage: &[AgentId::new("worker"), AgentId::main()],
            claude_pid: None,
            question: &Question::Plan { plan: "Tidy up".into() },
        };
        let listener = socket::listen(&root.path().join("socket")).unwrap();
        let began = Instant::now();
        assert!(matches!(hold.wait(&listener).await, HoldEnd::HandedBack));
        assert_eq!(began.elapsed().as_secs(), 15);
    }

    #[test]
    fn a_suspended_screen_does_not_keep_an_approval() {
        let mut screen = std::process::Command::new("sleep").arg("600").spawn().unwrap();
        let keepers = [Some(screen.id())];
        assert!(can_any_answer(&keepers));
        process::signal(screen.id(), None, Signal::STOP).unwrap();
        mock::until("the screen to be suspended", || !can_any_answer(&keepers));
        assert!(can_any_answer(&[keepers[0], Some(std::process::id())]));
        screen.kill().unwrap();
        screen.wait().unwrap();
    }
}
