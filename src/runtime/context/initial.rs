//! What a conversation begins with: the instructions that apply in a folder, and its git status.

use std::{path::PathBuf, sync::Arc, time::Duration};

use futures::{
    FutureExt,
    future::{BoxFuture, Shared},
};
use tokio::time::Instant;

use crate::{
    common::{LoadedConfig, now},
    config::{self, InstructionFile},
    process::{ProcessScope, Spec},
    session::{Block, Header, Message, Origin},
};

/// Agents that start within this time of each other, with no change made between, share one look at the folder.
const READING_LIFE: Duration = Duration::from_secs(1);

const GIT_STATUS_LINES: usize = 40;

#[derive(Default)]
pub struct WorkspaceInfo {
    pub instructions: Vec<InstructionFile>,
    pub git_status: Option<String>,
}

pub type WorkspaceReading = Shared<BoxFuture<'static, Arc<WorkspaceInfo>>>;

/// What the latest conversations began with, kept so that siblings share one reading and one copy in memory.
#[derive(Default)]
pub struct SharedOpenings {
    reading: Option<(Instant, PathBuf, WorkspaceReading)>,
    header: Option<Arc<Header>>,
    message: Option<Arc<Message>>,
}

impl SharedOpenings {
    /// Starts to read the folder, unless a reading that began a moment ago can be shared.
    pub fn workspace(
        &mut self,
        loaded: Arc<LoadedConfig>,
        scope: ProcessScope,
        cwd: PathBuf,
        with_git: bool,
    ) -> WorkspaceReading {
        if let Some((began, folder, reading)) = &self.reading
            && began.elapsed() < READING_LIFE
            && *folder == cwd
        {
            return reading.clone();
        }
        let task = tokio::spawn(read_workspace(loaded, scope, cwd.clone(), with_git));
        let reading = task.map(Result::unwrap_or_default).boxed().shared();
        self.reading = if with_git { Some((Instant::now(), cwd, reading.clone())) } else { None };
        reading
    }

    /// Returns the previous conversation's header if this one equals it.
    pub fn share_header(&mut self, header: Header) -> Arc<Header> {
        match &self.header {
            Some(last) if **last == header => last.clone(),
            _ => self.header.insert(Arc::new(header)).clone(),
        }
    }

    /// Returns the previous conversation's first message if it has these blocks, or else a new one.
    pub fn share_message(&mut self, blocks: Vec<Block>) -> Arc<Message> {
        match &self.message {
            Some(last) if last.blocks == blocks => last.clone(),
            _ => self.message.insert(Arc::new(Message::user(now(), blocks))).clone(),
        }
    }

    /// Makes the next agent read the folder afresh, because something may have changed it.
    pub fn forget_workspace(&mut self) {
        self.reading = None;
    }

    /// Whether no conversation has begun in this process yet.
    pub fn is_first(&self) -> bool {
        self.header.is_none()
    }
}

/// Reads the instructions that apply in a folder and, if asked, its git status.
pub async fn read_workspace(
    loaded: Arc<LoadedConfig>,
    scope: ProcessScope,
    cwd: PathBuf,
    with_git: bool,
) -> Arc<WorkspaceInfo> {
    let folder = cwd.clone();
    let read = move || config::instructions(&loaded.environment, &loaded.config, &folder);
    let instructions = tokio::task::spawn_blocking(read).await.unwrap_or_default();
    if !with_git || !cwd.ancestors().any(|folder| folder.join(".git").exists()) {
        return Arc::new(WorkspaceInfo { instructions, git_status: None });
    }
    // A repository's own configuration can name a program for fsmonitor.
    let arguments = ["-c", "core.fsmonitor=false", "--no-optional-locks", "status", "--short", "--branch"];
    let captured = scope.capture(Spec { timeout: Duration::from_secs(5), ..Spec::new("git", arguments, cwd) }).await;
    let git_status = captured.ok().filter(|captured| captured.code == Some(0)).map(|captured| {
        let mut lines: Vec<_> = captured.stdout.lines().take(GIT_STATUS_LINES + 1).collect();
        if let Some(last) = lines.get_mut(GIT_STATUS_LINES) {
            *last = "(and more)";
        }
        lines.join("\n")
    });
    Arc::new(WorkspaceInfo { instructions, git_status })
}

pub fn instruction_block(file: &InstructionFile) -> Block {
    let path = file.path.display().to_string();
    Block::text(
        Origin::Memory { path: path.clone() },
        format!("Follow these instructions from {path}:\n{}", file.text.trim()),
    )
}
