//! Below the board's list: the selected session's name, its news in full, and its tree.

use ratatui::{
    buffer::Buffer,
    layout::{Margin, Rect},
    text::{Line, Span},
};

use super::list;
use crate::{
    protocol::{BoardRow, Need, RowState},
    tui::{keys::KeyAction, pane::ViewContext, session_view::SessionView, text, tree::Tree, views::parts},
};

/// From this height the news may take a second line.
const ROOMY: u16 = 12;
/// In a wider tree the figures would stand too far from the names.
const WIDEST_TREE: u16 = 148;

pub fn draw(row: &BoardRow, view: Option<&mut SessionView>, area: Rect, buffer: &mut Buffer, ctx: &ViewContext) {
    let theme = ctx.theme;
    let inset = area.inner(Margin::new(2, 0));
    let width = usize::from(inset.width);
    let style = list::news_style(row, theme);
    let mut lines = vec![name(row, width, ctx)];
    // The caption's height depends on the room alone, so that the tree stays where it is as the news changes.
    if area.height >= ROOMY {
        lines.extend(text::wrap_text(&row.news, style, width).into_iter().take(2));
        lines.extend(advice(row, ctx).map(|advice| text::fit([Span::styled(advice, theme.accent)], width)));
        lines.resize(3, Line::default());
    } else {
        let is_elsewhere = row.state == RowState::NeedsYou(Need::QuestionElsewhere);
        let words = if is_elsewhere { advice(row, ctx).unwrap_or_default() } else { row.news.clone() };
        lines.push(text::fit([Span::styled(words, style)], width));
    }
    let rest = parts::draw_top(&lines, inset, buffer);
    let mut rest = Rect { y: rest.y, height: rest.height, ..area };
    let Some(SessionView { replica, tree, forks, attention, .. }) = view else {
        return Tree::default().draw_frame(rest, buffer, &ViewContext { focused: false, ..*ctx });
    };
    let ctx = ViewContext { session: &replica.session, capabilities: &replica.capabilities, focused: false, ..*ctx };
    let mut draw_tree = |tree: &mut Tree, area: Rect| {
        let inner = area.inner(Margin::new(1, 1));
        tree.draw(Rect { width: inner.width.min(WIDEST_TREE), ..inner }, buffer, &ctx, attention, None);
        tree.draw_frame(area, buffer, &ctx);
    };
    if forks.len() > 0 && rest.height >= 8 {
        let height = (forks.len() + 2).min(usize::from(rest.height / 2)) as u16;
        rest.height -= height;
        draw_tree(forks, Rect { y: rest.bottom(), height, ..rest });
    }
    draw_tree(tree, rest);
}

/// One line that names a session.
pub fn name(row: &BoardRow, width: usize, ctx: &ViewContext) -> Line<'static> {
    let place = format!("  {} · {}", parts::from_home(&row.cwd, ctx), list::runner(row));
    let title = text::truncate(ctx.board.title(row), width.saturating_sub(text::width(&place)).max(width / 2));
    text::fit([Span::styled(title, ctx.theme.strong), Span::styled(place, ctx.theme.dim)], width)
}

/// What the user can do about a session that stands still.
pub fn advice(row: &BoardRow, ctx: &ViewContext) -> Option<String> {
    let key = |action| ctx.keys.label(action);
    Some(match (row.state, &row.job) {
        (RowState::NeedsYou(Need::Question(_)), _) => format!("{} answers it here", key(KeyAction::NextQuestion)),
        (RowState::NeedsYou(Need::QuestionElsewhere), Some(job)) => format!("Answer it with `claude attach {job}`"),
        (RowState::NeedsYou(Need::QuestionElsewhere), None) if ctx.options.vars.contains_key("TMUX") => {
            format!("Answer it in Claude Code's own terminal; {} goes to its pane", key(KeyAction::ShowPane))
        }
        (RowState::NeedsYou(Need::QuestionElsewhere), None) => "Answer it in Claude Code's own terminal".into(),
        (RowState::NeedsYou(Need::Pause), _) => {
            format!(
                "{} unpauses it; to raise a budget, {} opens the session",
                key(KeyAction::PauseRow),
                key(KeyAction::OpenRow)
            )
        }
        (RowState::NeedsYou(Need::DetachedCap), _) => {
            format!("{} opens the session, which starts the count again", key(KeyAction::OpenRow))
        }
        (RowState::Idle | RowState::Ended(_), _) if row.is_interrupted && row.engine.is_some() => {
            format!("{} resumes all that was at work", key(KeyAction::ResumeRow))
        }
        _ => return None,
    })
}
