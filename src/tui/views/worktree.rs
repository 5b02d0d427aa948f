//! What an agent changed in its worktree, and the command that merges it.

use ratatui::{buffer::Buffer, layout::Rect, text::Line};

use super::{
    parts::{self, field},
    scroll::Scroll,
};
use crate::{
    protocol::{Action, Change, Update},
    session::{Agent, AgentId, Worktree},
    tui::{
        keys::{KeyAction, KeyContext},
        markdown::{Format, LongText},
        pane::{View, ViewContext, ViewEffect, ViewInput},
        text,
    },
};

pub struct WorktreeView {
    agent: AgentId,
    scroll: Scroll,
    /// The diff and the merge command, once they have arrived.
    changes: Option<(LongText, String)>,
}

impl WorktreeView {
    pub fn new(agent: AgentId) -> Self {
        Self { agent, scroll: Scroll::default(), changes: None }
    }

    fn worktree<'a>(&self, ctx: &ViewContext<'a>) -> Option<&'a Worktree> {
        ctx.session.agent(&self.agent)?.worktree.as_ref()
    }
}

impl View for WorktreeView {
    fn title(&self, ctx: &ViewContext) -> String {
        format!("worktree · {}", ctx.session.agent(&self.agent).map_or(self.agent.to_string(), Agent::label))
    }

    fn draw(&mut self, area: Rect, buffer: &mut Buffer, ctx: &ViewContext) {
        let area = parts::padded(area);
        let theme = ctx.theme;
        let width = usize::from(area.width);
        let Some(worktree) = self.worktree(ctx) else {
            return text::draw(
                &text::wrap_text("This agent has no worktree of its own.", theme.dim, width),
                area,
                buffer,
            );
        };
        let commit: String = worktree.base_commit.chars().take(8).collect();
        let mut lines = field("Folder", &parts::short_path(&worktree.path, ctx), theme.text, width, theme);
        lines.extend(field(
            "Branch",
            &format!("{}, from {} at {commit}", worktree.branch, worktree.base),
            theme.text,
            width,
            theme,
        ));
        lines
            .extend(worktree.warning.iter().flat_map(|warning| field("Warning", warning, theme.warning, width, theme)));
        let absent = match &self.changes {
            _ if worktree.removed => "Nothing had changed, so the worktree was removed.",
            None => "Reading its changes…",
            Some((diff, _)) if diff.text().is_empty() => "It has no changes.",
            Some((_, merge)) => {
                lines.extend(field("Merge", merge, theme.inline_code, width, theme));
                ""
            }
        };
        lines.push(Line::default());
        if !absent.is_empty() {
            lines.extend(text::wrap_text(absent, theme.dim, width));
        }
        let diff = self.changes.iter_mut().flat_map(|(diff, _)| diff.pieces(width, theme));
        self.scroll.draw_pieces(std::iter::once(lines.into()).chain(diff), area, buffer, theme);
    }

    fn handle(&mut self, input: ViewInput, ctx: &ViewContext) -> Vec<ViewEffect> {
        self.scroll.handle(input);
        match (input, &self.changes) {
            (ViewInput::Opened, _) if self.worktree(ctx).is_some_and(|worktree| !worktree.removed) => {
                vec![ctx.send(Action::LoadWorktreeDiff(self.agent.clone()))]
            }
            (ViewInput::Key(KeyAction::CopyView), Some((_, merge))) => vec![ViewEffect::Copy(merge.clone())],
            _ => Vec::new(),
        }
    }

    fn offers(&self, action: KeyAction, _: &ViewContext) -> bool {
        let scrolls =
            action.row().context == KeyContext::List || matches!(action, KeyAction::PageUp | KeyAction::PageDown);
        scrolls || action == KeyAction::CopyView && self.changes.is_some()
    }

    fn update(&mut self, update: &Update, _: &ViewContext) -> Vec<ViewEffect> {
        if let Update::Session { change: Change::WorktreeDiff { agent, diff, merge_command }, .. } = update
            && *agent == self.agent
        {
            self.changes = Some((LongText::new(diff, Format::Diff), merge_command.clone()));
        }
        Vec::new()
    }
}
