//! Draws a question: who asks, what is asked, and the choices. Only the middle part scrolls.

use ratatui::{
    buffer::Buffer,
    layout::Rect,
    text::{Line, Span},
    widgets::{Padding, Widget},
};

use super::{
    Questions, ShownQuestion, command_of,
    menu::{self, MenuItem},
};
use crate::{
    session::{Millis, Pending, Preview, Question, format},
    tui::{diff, keys::KeyAction, markdown, pane::ViewContext, text},
};

/// A question can be answered only while this many rows of what it asks are in view, or all of them.
const FEWEST_BODY_ROWS: usize = 3;
/// A question can be answered only at this width or more.
const FEWEST_COLUMNS: u16 = 24;
/// Blank lines are added to a question only if they leave this many rows for the conversation.
const FEWEST_ROWS_ABOVE: usize = 3;
/// The rows that one choice may take. The whole text of a longer one is added to the part that scrolls.
const CHOICE_ROWS: usize = 2;

/// The cells that stand left of a line of code, such as its number and sign.
const CODE_MARGIN: usize = 8;

/// The part that scrolls. A long diff or plan is costly to lay out, so its lines are kept between frames.
#[derive(Default)]
pub(super) struct QuestionBody {
    lines: Vec<Line<'static>>,

    /// How many of the lines show what is asked. The rest are notes.
    asked_rows: usize,
    /// The width, the theme and the number of answers given that the lines were made for.
    made_for: Option<(usize, String, usize)>,
    /// Whether the lines still wait for their syntax colours.
    is_settling: bool,
    rows_shown: usize,
}

impl QuestionBody {
    pub fn rows_shown(&self) -> usize {
        self.rows_shown
    }
}

impl Questions {
    /// Whether the question in view wants another frame soon, for its syntax colours.
    pub fn is_settling(&self) -> bool {
        self.current.as_ref().is_some_and(|current| current.in_view_since.is_some() && current.body.is_settling)
    }

    /// Whether the question on show fits this room with its whole menu, its whole command and the asker's name.
    pub fn fits(&mut self, room: Rect, ctx: &ViewContext) -> bool {
        self.count_identical(ctx);
        let (Some(pending), Some(current)) = (self.pending(ctx.session), &mut self.current) else { return true };
        current.is_short = false;
        let width = usize::from(room.width.saturating_sub(4));
        let command_lines = command_of(pending).unwrap_or_default().lines();
        let command_rows: usize = command_lines.map(|line| 1 + line.len() / width.saturating_sub(2).max(1)).sum();
        let needed = current.rows_needed(pending, width, ctx) + command_rows.saturating_sub(FEWEST_BODY_ROWS);
        room.width >= FEWEST_COLUMNS && usize::from(room.height) > needed
    }

    /// Whether the question on show needs no more width than this room has: no line of code wraps, and nothing scrolls.
    pub fn reads_well_in(&self, room: Rect, ctx: &ViewContext) -> bool {
        let Some(pending) = self.pending(ctx.session) else { return true };
        let width = usize::from(room.width.saturating_sub(4)).max(1);
        let most_rows = usize::from(room.height) / 2;
        let is_short = |lines: &mut dyn Iterator<Item = &str>| {
            lines.take(most_rows + 1).map(|line| 1 + line.len() / width).sum::<usize>() <= most_rows
        };
        match &pending.question {
            Question::Approval(approval) => match &approval.preview {
                Preview::Command(code) | Preview::Diff { diff: code, .. } => {
                    is_short(&mut code.lines()) && code.lines().all(|line| line.len() + CODE_MARGIN <= width)
                }
                Preview::Text(words) => is_short(&mut words.lines()),
            },
            Question::Plan { plan } => is_short(&mut plan.lines()),
            Question::Trust { items, .. } => is_short(&mut items.iter().map(String::as_str)),
            Question::Choices { .. } => true,
        }
    }

    /// Draws one line at the foot of `room` in place of the question, and returns the area taken.
    pub fn draw_folded(&mut self, room: Rect, buffer: &mut Buffer, ctx: &ViewContext) -> Rect {
        self.hide();
        draw_stand_in(&format!("◆ A question waits: {}", ctx.keys.label(KeyAction::Answer)), room, buffer, ctx)
    }

    /// Draws at the foot of `room`, as tall as the question needs, and returns the area taken.
    pub fn draw(&mut self, room: Rect, buffer: &mut Buffer, ctx: &ViewContext, uptime: Millis) -> Rect {
        let session = ctx.session;
        let theme = ctx.theme;
        let Some(pending) = self.pending(session) else { return Rect::default() };
        let waiting = self.waiting(session).count();
        self.count_identical(ctx);
        let Some(current) = &mut self.current else { return Rect::default() };
        let width = usize::from(room.width.saturating_sub(4));
        current.is_short = false;
        current.is_short = usize::from(room.height) <= current.rows_needed(pending, width, ctx);
        let needed = current.rows_needed(pending, width, ctx);
        if room.width < FEWEST_COLUMNS || usize::from(room.height) < needed {
            current.in_view_since = None;
            return draw_stand_in("◆ Enlarge the terminal to answer", room, buffer, ctx);
        }
        current.lay_out(pending, width, ctx);
        let choices = current.choice_lines(pending, width, ctx);
        current.in_view_since.get_or_insert(uptime);

        let mut head = asker(pending, width, ctx);
        head.truncate(usize::from(room.height) - needed);
        let fixed = 2 + head.len() + choices.len();
        let total = current.body.lines.len();
        let rows = total.min(usize::from(room.height) - fixed);
        let mut gap = Vec::new();
        if usize::from(room.height) >= fixed + rows + 2 + FEWEST_ROWS_ABOVE {
            gap.push(Line::default());
            if !head.is_empty() {
                head.push(Line::default());
            }
        }
        current.body.rows_shown = rows;
        current.scroll = current.scroll.min(total - rows);
        current.has_shown_end |= current.scroll + rows >= current.body.asked_rows;
        let height = (2 + head.len() + rows + gap.len() + choices.len()) as u16;
        let area = Rect { y: room.bottom() - height, height, ..room };

        let title = Line::styled(format!(" ◆ {} ", current.title(pending)), theme.attention);
        let mut block = theme.pane("", ctx.focused).title(title).padding(Padding::horizontal(1));
        if ctx.focused {
            block = block.border_style(theme.attention);
        } else {
            let key = Span::styled(format!(" {}", ctx.keys.label(KeyAction::Answer)), theme.key);
            block = block.title_bottom(Line::from(vec![key, Span::styled(" to answer ", theme.dim)]));
        }
        if waiting > 1 {
            block = block.title(Line::styled(format!(" {} more waiting ", waiting - 1), theme.dim).right_aligned());
        }
        if rows < total {
            let key = ctx.keys.label(KeyAction::PageDown);
            let extent = format!(" {key}: lines {}-{} of {total} ", current.scroll + 1, current.scroll + rows);
            block = block.title_bottom(Line::styled(extent, theme.warning).right_aligned());
        }
        let inner = block.inner(area);
        theme.clear(area, buffer);
        block.render(area, buffer);
        let shown = &current.body.lines[current.scroll..current.scroll + rows];
        text::draw(head.iter().chain(shown).chain(&gap).chain(&choices), inner, buffer);
        area
    }

    fn count_identical(&mut self, ctx: &ViewContext) {
        let Some(pending) = self.pending(ctx.session) else { return };
        let identical = self.waiting(ctx.session).filter(|other| other.question.is_identical_to(&pending.question));
        let identical = identical.map(|other| other.id).collect();
        if let Some(current) = &mut self.current {
            current.identical = identical;
        }
    }
}

impl ShownQuestion {
    /// The least height at which the question can be answered: its frame, its menu and the start of what it asks.
    fn rows_needed(&self, pending: &Pending, width: usize, ctx: &ViewContext) -> usize {
        // Only a short command is measured. Other text may be too long to lay out for each frame.
        let asked_rows = match command_of(pending) {
            Some(command) if command.len() < FEWEST_BODY_ROWS * width => {
                asked(&pending.question, width, ctx).0.len().min(FEWEST_BODY_ROWS)
            }
            _ => FEWEST_BODY_ROWS,
        };
        2 + asked_rows + self.choice_lines(pending, width, ctx).len()
    }

    fn title(&self, pending: &Pending) -> String {
        match &pending.question {
            Question::Approval(approval) => format!("Allow {}?", text::truncate(&approval.tool, 48)),
            Question::Plan { .. } => "Go ahead with this plan?".into(),
            Question::Trust { .. } => "Trust this project?".into(),
            Question::Choices { questions } => {
                let header = self.choice(pending).map(|choice| &*choice.header).filter(|header| !header.is_empty());
                let place = format!(" ({} of {})", self.answers.len() + 1, questions.len());
                text::truncate(header.unwrap_or("A question"), 40) + if questions.len() > 1 { &place } else { "" }
            }
        }
    }

    /// Makes the part that scrolls fit the width. Everything that is being agreed to is wrapped there, and never cut.
    fn lay_out(&mut self, pending: &Pending, width: usize, ctx: &ViewContext) {
        let wanted = Some((width, ctx.theme.name.clone(), self.answers.len()));
        if self.body.made_for == wanted && !self.body.is_settling {
            return;
        }
        let (mut lines, is_final) = match self.choice(pending) {
            Some(choice) => (text::wrap_text(&choice.question, ctx.theme.strong, width), true),
            None => asked(&pending.question, width, ctx),
        };

        let asked_rows = lines.len();
        if let Question::Approval(approval) = &pending.question {
            if let Some(description) = &approval.description {
                lines.extend(text::wrap_text(&format!("The agent says: {description}"), ctx.theme.text, width));
            }
            if !approval.why.is_empty() {
                let why =
                    format::with_short_paths(&menu::without_repeat(&approval.why, approval), &ctx.session.info.cwd);
                lines.extend(text::wrap_text(&why, ctx.theme.dim, width));
            }
        }
        for item in self.whole_menu(pending) {
            let whole = self.item_lines(item, pending, false, width, ctx);
            if whole.len() > CHOICE_ROWS {
                lines.extend(whole);
            }
        }
        self.body = QuestionBody { lines, asked_rows, made_for: wanted, is_settling: !is_final, rows_shown: 0 };
    }

    fn choice_lines(&self, pending: &Pending, width: usize, ctx: &ViewContext) -> Vec<Line<'static>> {
        let menu = self.menu(pending);
        let selected = self.place_in(&menu);
        let mut lines = Vec::new();
        for (place, item) in menu.into_iter().enumerate() {
            let mut rows = self.item_lines(item, pending, ctx.focused && place == selected, width, ctx);
            if rows.len() > CHOICE_ROWS {
                let overflow = rows.split_off(CHOICE_ROWS - 1);
                rows.push(text::fit(overflow.into_iter().take(2).flat_map(|row| row.spans), width));
            }
            lines.extend(rows);
        }
        lines
    }

    fn item_lines(
        &self,
        item: MenuItem,
        pending: &Pending,
        is_selected: bool,
        width: usize,
        ctx: &ViewContext,
    ) -> Vec<Line<'static>> {
        let theme = ctx.theme;
        let choice = self.choice(pending);
        let tick = match item {
            MenuItem::Option(index) if self.ticked.contains(&index) => "[x] ",
            MenuItem::Option(_) if choice.is_some_and(|choice| choice.multi_select) => "[ ] ",
            _ => "",
        };
        let (name, detail) = item.words(&pending.question, choice, self.identical.len(), &ctx.session.info.cwd);
        let gap = if matches!(item, MenuItem::Option(_)) { "  " } else { " " };
        let style = match (is_selected, ctx.focused) {
            (true, _) => theme.key,
            (false, true) => theme.text,
            (false, false) => theme.dim,
        };
        let mut words = vec![Span::styled(name, style)];
        if !detail.is_empty() {
            words.push(Span::styled(format!("{gap}{detail}"), theme.dim));
        }
        let mark = Span::styled(format!("{} {tick}", if is_selected { "▸" } else { " " }), theme.accent);
        text::hang(mark, text::wrap(&words, width.saturating_sub(2 + tick.len())))
    }
}

/// Draws a few words in place of a question that has no room.
fn draw_stand_in(words: &str, room: Rect, buffer: &mut Buffer, ctx: &ViewContext) -> Rect {
    let lines = text::wrap_text(words, ctx.theme.attention, room.width.into());
    let height = room.height.min(lines.len() as u16);
    let area = Rect { y: room.bottom() - height, height, ..room };
    text::draw(&lines, area, buffer);
    area
}

/// Who asks for an approval, by type and task, after its path in the tree.
fn asker(pending: &Pending, width: usize, ctx: &ViewContext) -> Vec<Line<'static>> {
    let (Question::Approval(_), Some(agent)) = (&pending.question, ctx.session.agent(&pending.agent)) else {
        return Vec::new();
    };
    let theme = ctx.theme;
    let mut path: Vec<_> = ctx.session.lineage(agent).skip(1).map(|it| format!("{} › ", it.title())).collect();
    path.reverse();
    let spans = [
        Span::styled(text::truncate_start(&path.concat(), width / 2), theme.dim),
        Span::styled(agent.title(), theme.agent(agent)),
        Span::styled(format!("  {}", agent.spawn.description), theme.text),
    ];
    text::wrap(&spans, width).into_iter().take(2).collect()
}

/// The command, change, plan or project that the user is asked to allow, and whether the lines are final.
fn asked(question: &Question, width: usize, ctx: &ViewContext) -> (Vec<Line<'static>>, bool) {
    let theme = ctx.theme;
    let marked = |mark: &'static str, words: &str| {
        let lines = text::wrap_code(&[Span::styled(words, theme.strong)], width.saturating_sub(2));
        text::hang(Span::styled(mark, theme.dim), lines)
    };
    let lines = match question {
        Question::Approval(approval) => match &approval.preview {
            Preview::Command(command) => marked("$ ", command.trim_start()),
            Preview::Text(words) => text::wrap_text(words, theme.text, width),
            Preview::Diff { path, diff } => {
                let mut title = vec![Span::styled(format::path(path, &ctx.session.info.cwd), theme.strong), " ".into()];
                let count = |sign| diff.lines().filter(|line| line.starts_with(sign)).count();
                title.extend(diff::counts(count('+'), count('-'), theme));
                let title = text::wrap(&title, width);
                let (lines, is_final) = diff::lines(diff, path, width, theme);
                return ([title, lines].concat(), is_final);
            }
        },
        Question::Plan { plan } => markdown::lines(plan, width, theme),
        Question::Trust { project, items } => {
            let mut lines = text::wrap_text(&trust_heading(project, items), theme.text, width);
            lines.extend(items.iter().flat_map(|item| marked("• ", item)));
            lines
        }
        Question::Choices { .. } => Vec::new(),
    };
    (lines, true)
}

/// A list of items that is too long to take in at a glance is first counted by kind. Each item reads `PATH: VERB …`.
fn trust_heading(project: &str, items: &[String]) -> String {
    const AT_A_GLANCE: usize = 8;
    const KINDS: [(&str, &str); 4] =
        [("run", "command"), ("start the MCP|connect to", "MCP server"), ("set", "variable"), ("allow", "allow rule")];
    if items.len() <= AT_A_GLANCE {
        return format!("If you trust {project}, it may run or allow:");
    }
    let mut counts = Vec::new();
    let mut others = items.len();
    for (verbs, noun) in KINDS {
        let actions = items.iter().filter_map(|item| item.split_once(": "));
        let count = actions.filter(|(_, action)| verbs.split('|').any(|verb| action.starts_with(verb))).count();
        if count > 0 {
            counts.push(crate::session::format::count(count, noun));
            others -= count;
        }
    }
    if others > 0 {
        counts.push(crate::session::format::count(others, "other item"));
    }
    format!("If you trust {project}, it may use {}. In full:", counts.join(", "))
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_long_list_of_trust_items_is_counted_by_kind() {
        let mut items = vec!["settings.json: allow `Bash(make)`".to_owned(); 160];
        items.extend(
            ["a: run `x` at Stop", "b: connect to the MCP server `y`", "c: start in auto mode"].map(String::from),
        );
        let counts = "1 command, 1 MCP server, 160 allow rules, 1 other item";
        assert_eq!(super::trust_heading("shop", &items), format!("If you trust shop, it may use {counts}. In full:"));
    }
}
