//! Claude Code's sessions: read from their transcripts, and controlled through the opt-in hook.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use anyhow::{Context, bail, ensure};

use crate::{
    claude_code::{
        Control, Detail, Home, Location, PollResult, TranscriptReader,
        hook::{self, Installed},
    },
    files,
    monitor::{
        SessionDirectory, now,
        source::{ClaudeProcesses, SessionLocation, SharedLocation, SourceReader},
    },
    protocol::{Action, Capabilities, Capability, SessionListing},
    session::{AgentId, Entry, Millis, Role, Session, SessionId, Source, millis},
};

pub fn locations(home: &Home) -> impl Iterator<Item = SharedLocation> {
    home.sessions().into_iter().map(|location| Arc::new(location) as SharedLocation)
}

impl SessionLocation for Location {
    fn id(&self) -> &SessionId {
        &self.id
    }

    fn source(&self) -> Source {
        Source::ClaudeCode
    }

    fn read_header(&self, processes: &ClaudeProcesses) -> Option<SessionListing> {
        if let Some(row) = Location::read_header(self) {
            return Some(row);
        }
        // Claude Code is at work a moment before it writes its first prompt.
        if !processes.get(&self.id)?.is_busy() {
            return None;
        }
        Some(SessionListing { id: self.id.clone(), source: Source::ClaudeCode, updated: now(), ..Default::default() })
    }

    /// Claude Code's requests are priced as they are read, so a new price list voids their totals.
    fn stamp(&self, price_stamp: u64) -> u64 {
        Location::stamp(self).0 ^ price_stamp
    }

    fn modified(&self) -> Millis {
        Location::modified(self)
    }

    fn transcripts(&self) -> Vec<PathBuf> {
        Location::transcripts(self)
    }

    fn said(&self, line: &[u8]) -> Option<(Role, String)> {
        crate::claude_code::said(line)
    }

    fn created(&self) -> Millis {
        files::created(&self.main()).map_or(0, millis)
    }

    fn is_live(&self, processes: &ClaudeProcesses) -> bool {
        processes.contains_key(&self.id)
    }

    fn reader(&self, directory: &SessionDirectory, detail: Detail) -> Box<dyn SourceReader> {
        let home = directory.claude_home().clone();
        let reader = TranscriptReader::new(&home, self.clone(), directory.models().clone(), detail);
        Box::new(WatchedSession { id: self.id.clone(), home, reader, linked_panes: 0, pid: None })
    }

    fn delete(&self) -> anyhow::Result<()> {
        bail!("this session is Claude Code's, and brood deletes only its own")
    }
}

struct WatchedSession {
    id: SessionId,
    home: Home,
    pid: Option<u32>,
    reader: TranscriptReader,
    /// How many teammates in panes have been linked to this session for the hook.
    linked_panes: usize,
}

impl WatchedSession {
    fn install_hook(&self) -> anyhow::Result<String> {
        let program = std::env::current_exe().context("cannot tell where brood is installed")?;
        hook::install(&self.home, &hook::entry(&program)?)?;
        Ok(format!("Added the hook to {}. `brood hook uninstall` removes it.", self.home.settings_file().display()))
    }

    fn terminate(&self) -> anyhow::Result<String> {
        let process = self.home.processes(&ClaudeProcesses::new()).remove(&self.id);
        let process = process.context("the process of this session is not known")?;
        process.terminate().with_context(|| format!("process {} was not ended", process.pid))?;
        Ok(format!("Sent SIGTERM to Claude Code (process {}).", process.pid))
    }
}

impl SourceReader for WatchedSession {
    fn session(&self) -> &Session {
        self.reader.session()
    }

    fn is_live(&self) -> bool {
        self.session().open
    }

    fn folders(&self) -> Vec<PathBuf> {
        self.reader.folders().map(PathBuf::from).collect()
    }

    fn notice(&mut self, path: &Path) -> bool {
        self.reader.notice(path)
    }

    fn read_past(&mut self, processes: &ClaudeProcesses) -> anyhow::Result<()> {
        self.poll(processes).map(drop)
    }

    fn poll(&mut self, processes: &ClaudeProcesses) -> anyhow::Result<PollResult> {
        self.pid = processes.get(&self.id).map(|process| process.pid);
        let news = self.reader.poll(processes.get(&self.id), now());
        // A teammate that starts later must obey the pauses and stops of its lead too.
        if self.is_live()
            && self.reader.pane_sessions().count() != self.linked_panes
            && (self.home.screens_open_since().is_some() || self.home.notes_file(&self.id).exists())
            && hook::is_installed(&self.home)
        {
            match (Control { home: &self.home, reader: &self.reader }).link_panes() {
                Ok(()) => self.linked_panes = self.reader.pane_sessions().count(),
                Err(error) => tracing::warn!("{error:#}"),
            }
        }
        Ok(news)
    }

    fn next_poll(&self, _: bool) -> Option<Duration> {
        Some(Duration::from_millis(self.reader.deadline()?.saturating_sub(now())))
    }

    fn transcript(&mut self, agent: &AgentId) -> anyhow::Result<Vec<Entry>> {
        Ok(self.reader.transcript(agent))
    }

    fn unfollow(&mut self, agent: &AgentId) {
        self.reader.unfollow(agent);
    }

    fn capabilities(&self, processes: &ClaudeProcesses, has_hook: bool) -> Capabilities {
        use Capability::{Answer, Budget, HandBack, InstallHook, Pause, Steer, Stop, Terminate};
        if !self.is_live() {
            return Capabilities::none(&format!("This session has ended; `claude --resume {}` takes it up", self.id));
        }
        let mut capabilities = Capabilities::none("Claude Code runs this session; do that in its own terminal");
        if processes.contains_key(&self.id) {
            capabilities = capabilities.with([Terminate]);
        }
        let (stopping, waiting) = ([Stop, Budget], [Pause, Steer, Answer, HandBack]);
        // The caller keeps track of whether there is a hook, which spares most polls the reading of the settings.
        match if has_hook { hook::installed(&self.home) } else { Installed::No } {
            Installed::Full => capabilities.with(stopping).with(waiting),
            Installed::StopOnly => {
                let reason = "The hook that is installed can only stop agents: `brood hook install` upgrades it";
                capabilities.with(stopping).with([InstallHook]).without(waiting, reason)
            }
            Installed::No => {
                let reason = "That takes a hook in Claude Code's settings: `brood hook install` adds it";
                capabilities.with([InstallHook]).without(stopping, reason).without(waiting, reason)
            }
        }
    }

    fn act(&self, action: &Action) -> anyhow::Result<Option<String>> {
        ensure!(self.is_live(), "this session has ended; `claude --resume {}` takes it up", self.id);
        let outcome = match action {
            Action::InstallHook => self.install_hook()?,
            Action::Terminate => self.terminate()?,
            _ => return Control { home: &self.home, reader: &self.reader }.act(action),
        };
        Ok(Some(outcome))
    }

    fn presence(&self) -> (Option<u32>, usize) {
        (self.pid, 0)
    }

    fn controls_itself(&self) -> bool {
        false
    }
}
