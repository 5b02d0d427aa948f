//! The list of files, and beside or below it their diffs as one page.

use std::{collections::BTreeMap, ops::RangeInclusive};

use ratatui::{
    buffer::Buffer,
    layout::Rect,
    text::{Line, Span},
};

use super::ChangesView;
use crate::{
    protocol::{Authors, ChangedFile, FileStatus},
    session::{Agent, WorktreeFate, format},
    tui::{diff, pane::ViewContext, text, theme::Theme, views::parts},
};

/// From this width the list stands beside the diffs.
const SIDE_BY_SIDE: u16 = 110;
/// From this width a row of the list names the file's authors.
const NAMES_AUTHORS: usize = 52;

/// A row of the list: a file, or the heading of the worktree whose first file it is.
pub struct FileRow {
    pub file: usize,
    is_heading: bool,
}

pub fn list_rows(files: &[ChangedFile]) -> Vec<FileRow> {
    let mut rows = Vec::new();
    for (index, file) in files.iter().enumerate() {
        if file.worktree_of.is_some() && (index == 0 || files[index - 1].worktree_of != file.worktree_of) {
            rows.push(FileRow { file: index, is_heading: true });
        }
        rows.push(FileRow { file: index, is_heading: false });
    }
    rows
}

pub fn line_span(lines: &RangeInclusive<usize>) -> String {
    if lines.start() == lines.end() {
        format!("line {}", lines.start())
    } else {
        format!("lines {}-{}", lines.start(), lines.end())
    }
}

impl ChangesView {
    pub(super) fn draw_page(&mut self, area: Rect, buffer: &mut Buffer, ctx: &ViewContext) {
        let theme = ctx.theme;
        let area = parts::padded(area);
        let width = usize::from(area.width);
        let changes = match &self.changes {
            None => return text::draw(&text::wrap_text("Reading the changes…", theme.dim, width), area, buffer),
            Some(Err(why)) => return text::draw(&text::wrap_text(why, theme.error, width), area, buffer),
            Some(Ok(changes)) => changes,
        };
        let files = &changes.files;
        let notes = changes.notes.iter().flat_map(|note| text::wrap_text(note, theme.warning, width));
        if files.is_empty() {
            let lines = text::wrap_text(self.why_empty(ctx), theme.text, width).into_iter().chain(notes);
            return text::draw(&lines.collect::<Vec<_>>(), area, buffer);
        }
        let area = parts::draw_top(&notes.take(usize::from(area.height / 4)).collect::<Vec<_>>(), area, buffer);
        let (list, page) = if area.width >= SIDE_BY_SIDE {
            parts::beside(area, (area.width * 3 / 10).clamp(34, 60), buffer, theme)
        } else if area.height >= 8 {
            let rows = if files.len() == 1 { 0 } else { self.list_rows.len().min(usize::from(area.height / 4)) };
            parts::stack(area, rows + 1, buffer, theme)
        } else {
            (Rect { height: 0, ..area }, area)
        };
        self.pager.draw(page, buffer, theme, &|file, hunk, width| heading(files, file, hunk, width, ctx));

        let (selected, _) = self.pager.selection().unwrap_or_default();
        let list = parts::draw_top(&[totals(files, selected, list.width.into(), theme)], list, buffer);
        self.list.selected = self.list_rows.iter().rposition(|row| row.file == selected).unwrap_or(0);
        let visible = &self.list_rows[self.list.visible(self.list_rows.len(), list)];
        let most = |lines: fn(&ChangedFile) -> usize| files.iter().map(lines).max().unwrap_or(0);
        let largest = [most(|file| file.added), most(|file| file.removed)];
        let line = |row: &FileRow| list_line(row, &files[row.file], largest, list.width.into(), ctx);
        let rows: Vec<_> = visible.iter().map(line).collect();
        self.list.draw(&rows, self.list_rows.len(), buffer, theme);
        let used = rows.len() as u16;
        if list.height > used + 2 {
            let below = Rect { y: list.y + used, height: list.height - used, ..list };
            text::draw(&author_totals(files, list.width.into(), ctx), below, buffer);
        }
    }

    fn why_empty(&self, ctx: &ViewContext) -> &'static str {
        let Some(agent) = self.share.as_ref().and_then(|agent| ctx.session.agent(agent)) else {
            return "This session has changed no file. What you changed yourself is not shown here.";
        };
        match agent.worktree.as_ref().and_then(|worktree| worktree.fate) {
            Some(WorktreeFate::Discarded) => "This agent's worktree was discarded.",
            Some(WorktreeFate::Merged) => "This agent's worktree was merged.",
            None => "This agent has changed no file.",
        }
    }
}

fn totals(files: &[ChangedFile], selected: usize, width: usize, theme: &Theme) -> Line<'static> {
    let mut left = vec![Span::styled(format::count(files.len(), "file"), theme.strong), " ".into()];
    left.extend(diff::counts(
        files.iter().map(|file| file.added).sum(),
        files.iter().map(|file| file.removed).sum(),
        theme,
    ));
    let place = if files.len() > 1 { format!("{} of {}", selected + 1, files.len()) } else { String::new() };
    text::spread(left, vec![Span::styled(place, theme.dim)], width)
}

/// How many files each agent has changed, in the order of the agents.
fn author_totals(files: &[ChangedFile], width: usize, ctx: &ViewContext) -> Vec<Line<'static>> {
    let theme = ctx.theme;
    let mut totals = BTreeMap::new();
    for agent in files.iter().flat_map(|file| &file.authors.agents).filter_map(|agent| ctx.session.agent(agent)) {
        *totals.entry(agent.index).or_insert(0) += 1;
    }
    let mut lines = vec![Line::default(), parts::heading("changed by", width, theme)];
    for (index, count) in totals {
        let count = Span::styled(format::count(count, "file"), theme.dim);
        lines.push(text::spread(vec![short_name(&ctx.session.agents[index], theme)], vec![count], width));
    }
    lines
}

fn status_letter(file: &ChangedFile, theme: &Theme) -> Span<'static> {
    let style = match file.status {
        FileStatus::Added => theme.success,
        FileStatus::Modified => theme.warning,
        FileStatus::Deleted => theme.error,
    };
    Span::styled(format!("{} ", file.status.letter()), style)
}

fn worktree_owner<'a>(file: &ChangedFile, ctx: &ViewContext<'a>) -> Option<&'a Agent> {
    ctx.session.agent(file.worktree_of.as_ref()?)
}

/// `largest` holds the most added and the most removed lines of any file, which set the width of their columns.
fn list_line(row: &FileRow, file: &ChangedFile, largest: [usize; 2], width: usize, ctx: &ViewContext) -> Line<'static> {
    let theme = ctx.theme;
    if let Some(owner) = worktree_owner(file, ctx).filter(|_| row.is_heading) {
        return text::fit([Span::styled("⎇ worktree  ", theme.accent), short_name(owner, theme)], width);
    }
    let mut right = Vec::new();
    let columns = [('+', file.added, theme.success), ('-', file.removed, theme.error)];
    for ((sign, lines, style), most) in columns.into_iter().zip(largest).filter(|(_, most)| *most > 0) {
        let count = if lines == 0 { String::new() } else { format!("{sign}{lines}") };
        right.push(Span::styled(text::pad_left(&count, most.to_string().len() + 2), style));
    }
    if width >= NAMES_AUTHORS {
        let cells = width * 2 / 5 - 2;
        let names = text::fit(author_names(&file.authors, ctx, |agent| vec![short_name(agent, theme)]), cells);
        right.push("  ".into());
        right.extend(text::fill(names, cells, Default::default()).spans);
    } else if file.authors.is_guess {
        right.insert(0, Span::styled("?", theme.warning));
    }
    let path =
        text::truncate_start(&parts::from_home(&file.path, ctx), width.saturating_sub(text::spans_width(&right) + 3));
    let (folder, name) = path.split_at(path.rfind('/').map_or(0, |slash| slash + 1));
    text::spread(
        vec![status_letter(file, theme), Span::styled(folder, theme.dim), Span::styled(name, theme.text)],
        right,
        width,
    )
}

/// An agent by its task, in the colour of its type.
fn short_name(agent: &Agent, theme: &Theme) -> Span<'static> {
    let task = &agent.spawn.description;
    Span::styled(if task.is_empty() || agent.spawn.teammate { agent.label() } else { task.clone() }, theme.agent(agent))
}

fn author_names(
    authors: &Authors,
    ctx: &ViewContext,
    name: impl Fn(&Agent) -> Vec<Span<'static>>,
) -> Vec<Span<'static>> {
    let mut spans = Vec::new();
    if authors.is_guess {
        spans.push(Span::styled("guess: ", ctx.theme.warning));
    }
    for (place, agent) in authors.agents.iter().filter_map(|agent| ctx.session.agent(agent)).enumerate() {
        if place > 0 {
            spans.push(Span::styled(", ", ctx.theme.dim));
        }
        spans.extend(name(agent));
    }
    spans
}

/// The lines above a hunk: its place and its authors, and before a file's first hunk the file's title.
fn heading(files: &[ChangedFile], index: usize, hunk: usize, width: usize, ctx: &ViewContext) -> Vec<Line<'static>> {
    let theme = ctx.theme;
    let file = &files[index];
    let mut lines = Vec::new();
    if hunk == 0 {
        if index > 0 {
            lines.push(Line::default());
        }
        lines.extend(file_title(file, width, ctx));
    }
    let hunk = file.hunks.get(hunk);
    let what = match hunk {
        Some(hunk) if file.status != FileStatus::Deleted => {
            diff::changed_lines(&hunk.diff).map_or("changed".into(), |lines| line_span(&lines))
        }
        Some(_) => "deleted".into(),
        None if file.is_compared => "an empty file".into(),
        None => "binary or very large".into(),
    };
    let mut spans = vec![Span::styled("╌╌╌ ", theme.faint), Span::styled(format!("{what} · "), theme.hunk)];
    let authors = hunk.map_or(&file.authors, |hunk| &hunk.authors);
    spans.extend(author_names(authors, ctx, |agent| match &authors.agents[..] {
        [_] if !agent.id.is_main() => parts::agent_name(agent, theme),
        _ => vec![short_name(agent, theme)],
    }));
    let mut rule = text::fit(spans, width);
    if let Some(rest) = width.checked_sub(text::spans_width(&rule.spans) + 1) {
        rule.push_span(Span::styled(format!(" {}", "╌".repeat(rest)), theme.faint));
    }
    lines.push(rule);
    lines
}

fn file_title(file: &ChangedFile, width: usize, ctx: &ViewContext) -> Vec<Line<'static>> {
    let theme = ctx.theme;
    let worktree = worktree_owner(file, ctx).and_then(|owner| owner.worktree.as_ref());
    let mut right = Vec::new();
    if worktree.is_some() {
        right.push(Span::styled("⎇ in a worktree ", theme.accent));
    }
    right.extend(diff::counts(file.added, file.removed, theme));
    right.push(" ".into());
    let path =
        text::truncate_start(&parts::from_home(&file.path, ctx), width.saturating_sub(text::spans_width(&right) + 4));
    let left = vec![" ".into(), status_letter(file, theme), Span::styled(path, theme.strong)];
    vec![text::fill(text::spread(left, right, width), width, theme.selection)]
}
