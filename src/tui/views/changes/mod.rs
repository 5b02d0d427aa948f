//! `/diff`: what the session changed, by file and by hunk, and who did.

mod draw;
#[cfg(test)]
mod tests;

use ratatui::{buffer::Buffer, layout::Rect};

use super::{
    diff_pager::{DiffPager, DiffSection},
    scroll::ListCursor,
};
use crate::{
    protocol::{Action, Authors, Capability, Change, ChangedFile, Command, Hunk, SessionChanges, Update},
    session::{Agent, AgentId, Event, Level, Record, Status, WorktreeFate, format},
    tui::{
        diff,
        keys::{KeyAction, KeyContext},
        pane::{View, ViewContext, ViewEffect, ViewInput},
    },
};

/// A comment quotes at most this many lines of its hunk.
const QUOTED_LINES: usize = 40;

#[derive(Default)]
pub struct ChangesView {
    /// The agent whose share is shown, or `None` for everything.
    share: Option<AgentId>,
    /// The changes or the reason that they cannot be read, once either has arrived.
    changes: Option<Result<SessionChanges, String>>,
    is_loading: bool,
    /// Whether files may have changed since the read that is under way began.
    is_outdated: bool,
    pager: DiffPager,
    list: ListCursor,
    list_rows: Vec<draw::FileRow>,
    /// Who the comment that is being typed is for, and the words that tell that agent what it is about.
    comment: Option<(AgentId, String)>,
}

impl ChangesView {
    pub fn new(agent: AgentId) -> Self {
        Self { share: Some(agent).filter(|agent| !agent.is_main()), ..Self::default() }
    }

    fn files(&self) -> &[ChangedFile] {
        match &self.changes {
            Some(Ok(changes)) => &changes.files,
            _ => &[],
        }
    }

    fn selected(&self) -> Option<(&ChangedFile, Option<&Hunk>)> {
        let (file, hunk) = self.pager.selection()?;
        let file = self.files().get(file)?;
        Some((file, file.hunks.get(hunk)))
    }

    fn selected_authors(&self) -> Option<&Authors> {
        self.selected().map(|(file, hunk)| hunk.map_or(&file.authors, |hunk| &hunk.authors))
    }

    /// The agent that changed the selected hunk last.
    fn author<'a>(&self, ctx: &ViewContext<'a>) -> Option<&'a Agent> {
        ctx.session.agent(self.selected_authors()?.agents.last()?)
    }

    /// The agent whose kept worktree holds the selected file. A worktree may be kept with no changed file in it.
    fn worktree_owner<'a>(&self, ctx: &ViewContext<'a>) -> Option<&'a Agent> {
        let owner = match self.selected() {
            Some((file, _)) => file.worktree_of.as_ref(),
            None => self.share.as_ref().filter(|_| self.changes.is_some()),
        };
        ctx.session.agent(owner?).filter(|agent| agent.worktree.as_ref().is_some_and(|worktree| !worktree.removed))
    }

    fn load(&mut self, ctx: &ViewContext) -> Vec<ViewEffect> {
        self.is_outdated = std::mem::replace(&mut self.is_loading, true);
        if self.is_outdated {
            return Vec::new();
        }
        vec![ViewEffect::Send(Command::LoadChanges { session: ctx.session.info.id.clone(), share: self.share.clone() })]
    }

    fn show(&mut self, changes: &Result<SessionChanges, String>) {
        if self.changes.as_ref() == Some(changes) {
            return;
        }
        let files = changes.as_ref().map_or(&[][..], |changes| &changes.files);
        let mut sections = Vec::new();
        for (index, file) in files.iter().enumerate() {
            sections.extend(DiffSection::of_file(index, &file.path, file.hunks.iter().map(|hunk| hunk.diff.as_str())));
        }
        let earlier = self.changes.replace(changes.clone()).and_then(Result::ok).unwrap_or_default().files;
        self.pager.replace(sections, |index| {
            let old = earlier.get(index)?;
            files.iter().position(|new| new.path == old.path && new.worktree_of == old.worktree_of)
        });
        self.list_rows = draw::list_rows(files);
    }

    fn begin_comment(&mut self, ctx: &ViewContext) -> Vec<ViewEffect> {
        let (Some((file, hunk)), Some(author)) = (self.selected(), self.author(ctx)) else { return Vec::new() };
        let place = match hunk.and_then(|hunk| diff::changed_lines(&hunk.diff)) {
            Some(lines) => format!("{}, {}", file.path, draw::line_span(&lines)),
            None => file.path.clone(),
        };
        let addressee = if can_be_told(author, ctx) { author } else { ctx.session.main() };
        let mut about = if addressee.id == author.id {
            format!("About your change to {place}")
        } else {
            format!("About the change to {place} by {}", author.label())
        };
        if self.selected_authors().is_some_and(|authors| authors.is_guess) {
            about.push_str(" (another agent may have made it)");
        }
        about.push(':');
        about.extend(hunk.map(quote));
        let label = format!("To {}, about {place}", addressee.label());
        self.comment = Some((addressee.id.clone(), without_mentions(&about)));
        vec![ViewEffect::Ask { label, text: String::new() }]
    }

    fn send_comment(&mut self, words: &str, ctx: &ViewContext) -> Vec<ViewEffect> {
        let Some((agent, about)) = self.comment.take() else { return Vec::new() };
        if words.is_empty() {
            return Vec::new();
        }
        let name = ctx.session.agent(&agent).map(Agent::label).unwrap_or_default();
        let text = format!("{about}\n\n{words}");
        vec![ViewEffect::Toast(Level::Info, format!("Sent to {name}")), ctx.send(Action::Say { agent, text })]
    }

    fn confirm(&self, fate: WorktreeFate, ctx: &ViewContext) -> Vec<ViewEffect> {
        let Some(owner) = self.worktree_owner(ctx) else { return Vec::new() };
        if ctx.session.subtree(owner).any(Agent::is_at_work) {
            return vec![ViewEffect::Toast(Level::Info, "An agent is still at work in this worktree".into())];
        }
        let files = self.files().iter().filter(|file| file.worktree_of.as_ref() == Some(&owner.id));
        let files = format::count(files.count(), "changed file");
        let name = format::excerpt(&owner.label(), 60);
        let question = match fate {
            WorktreeFate::Merged => format!(
                "Merge the worktree of {name}?\n\nIts work ({files}) is committed and merged into the branch that you \
                 have checked out, and the worktree is removed, with any files in it that git ignores. If there is a \
                 conflict, nothing changes."
            ),
            WorktreeFate::Discarded => {
                format!("Discard the worktree of {name}?\n\nIts work ({files}) and its branch are deleted for good.")
            }
        };
        let then = vec![ctx.send(Action::SettleWorktree { agent: owner.id.clone(), fate })];
        vec![ViewEffect::Confirm { question, then }]
    }

    fn switch_share(&mut self, ctx: &ViewContext) -> Vec<ViewEffect> {
        self.share = if self.share.is_some() { None } else { self.author(ctx).map(|author| author.id.clone()) };
        self.load(ctx)
    }
}

/// Whether a message would reach the agent, which resumes it if it has ended.
fn can_be_told(agent: &Agent, ctx: &ViewContext) -> bool {
    let needed = match agent.status {
        _ if agent.is_at_work() || agent.is_idle() => Capability::Steer,
        _ if agent.spawn.one_shot => return false,
        Status::Stopped => Capability::ResumeStopped,
        _ => Capability::Resume,
    };
    ctx.capabilities.has(if agent.id.is_main() && ctx.capabilities.has(Capability::Drive) {
        Capability::Drive
    } else {
        needed
    })
}

/// A hunk's changed lines as a code block. Each starts with its sign, so none can close the block.
fn quote(hunk: &Hunk) -> String {
    let mut changed = hunk.diff.lines().filter(|line| line.starts_with(['+', '-']));
    let mut lines: Vec<String> =
        changed.by_ref().take(QUOTED_LINES).map(|line| line.chars().take(200).collect()).collect();
    if changed.next().is_some() {
        lines.push("…".into());
    }
    format!("\n```diff\n{}\n```", lines.join("\n"))
}

/// A prompt's `@path` attaches that file with the user's authority, which text from a file must not have.
fn without_mentions(text: &str) -> String {
    let mut inert = String::new();
    for character in text.chars() {
        if character == '@' && !inert.ends_with(|before: char| before.is_ascii_alphanumeric()) {
            inert.push('\\');
        }
        inert.push(character);
    }
    inert
}

/// Whether files may have changed with this record. A watched session and a worktree give no other sign.
fn may_change_files(record: &Record, ctx: &ViewContext) -> bool {
    match &record.event {
        Event::Answered(outcome) => match &outcome.file {
            Some(file) => file.changed,
            None => {
                let agent = ctx.session.agent(&record.agent);
                agent.is_some_and(|agent| ctx.session.lineage(agent).any(|above| above.worktree.is_some()))
            }
        },
        Event::WorktreeSet(_) => true,
        // The log is written a moment after the journal, so a screen that only watches can have read it too early.
        event => event.ends_run(),
    }
}

impl View for ChangesView {
    fn title(&self, ctx: &ViewContext) -> String {
        match self.share.as_ref().and_then(|agent| ctx.session.agent(agent)) {
            Some(agent) => format!("changes · {}", agent.label()),
            None => "changes".into(),
        }
    }

    fn draw(&mut self, area: Rect, buffer: &mut Buffer, ctx: &ViewContext) {
        self.draw_page(area, buffer, ctx);
    }

    fn handle(&mut self, input: ViewInput, ctx: &ViewContext) -> Vec<ViewEffect> {
        match input {
            ViewInput::Opened => return self.load(ctx),
            ViewInput::Key(KeyAction::Comment) => return self.begin_comment(ctx),
            ViewInput::Typed(words) => return self.send_comment(words, ctx),
            ViewInput::Cancelled => self.comment = None,
            ViewInput::Key(KeyAction::Merge) => return self.confirm(WorktreeFate::Merged, ctx),
            ViewInput::Key(KeyAction::Discard) => return self.confirm(WorktreeFate::Discarded, ctx),
            ViewInput::Key(KeyAction::Share) => return self.switch_share(ctx),
            ViewInput::Key(KeyAction::CopyHunk) => {
                let hunk = self.selected().and_then(|(_, hunk)| hunk);
                return hunk.map(|hunk| ViewEffect::Copy(hunk.diff.clone())).into_iter().collect();
            }
            ViewInput::Mouse(_) if !self.pager.claims(input) => {
                if self.list.handle(input, self.list_rows.len()) {
                    self.pager.select_file(self.list_rows[self.list.selected].file);
                }
            }
            _ => self.pager.handle(input),
        }
        Vec::new()
    }

    fn context(&self) -> KeyContext {
        KeyContext::Changes
    }

    fn offers(&self, action: KeyAction, ctx: &ViewContext) -> bool {
        match action {
            KeyAction::Comment => self
                .author(ctx)
                .is_some_and(|author| can_be_told(author, ctx) || ctx.capabilities.has(Capability::Drive)),
            KeyAction::Merge | KeyAction::Discard => self.worktree_owner(ctx).is_some(),
            KeyAction::Share => self.share.is_some() || ctx.session.agents.len() > 1 && self.author(ctx).is_some(),
            KeyAction::CopyHunk => self.selected().is_some_and(|(_, hunk)| hunk.is_some()),
            KeyAction::NextHunk | KeyAction::PreviousHunk => self.pager.has_several(),
            KeyAction::NextFile | KeyAction::PreviousFile => self.files().len() > 1,
            _ => action.row().context == KeyContext::List || matches!(action, KeyAction::PageUp | KeyAction::PageDown),
        }
    }

    fn update(&mut self, update: &Update, ctx: &ViewContext) -> Vec<ViewEffect> {
        let Update::Session { change, .. } = update else { return Vec::new() };
        match change {
            Change::Changes { share, changes } => {
                self.is_loading = false;
                if *share == self.share {
                    self.show(changes);
                }
                if self.is_outdated { self.load(ctx) } else { Vec::new() }
            }
            Change::FilesChanged | Change::Opened { .. } => self.load(ctx),
            Change::Record(record) if may_change_files(record, ctx) => self.load(ctx),
            _ => Vec::new(),
        }
    }

    fn is_settling(&self) -> bool {
        self.pager.is_settling()
    }
}
