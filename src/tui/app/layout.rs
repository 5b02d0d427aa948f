//! How the room is shared between the conversation, the tree and a question. Every part is cut from what the parts
//! before it left, so any size is safe.

use ratatui::{
    buffer::Buffer,
    layout::{Margin, Rect},
};

use super::{App, Focus};

/// From this width the tree stands beside the conversation, and not below it.
const WIDE: u16 = 120;
/// Below this height the prompt does without its frame.
pub const SHORT: u16 = 14;
/// The rows of text that the conversation keeps from the tree and the todo list.
pub const CONVERSATION_ROWS: u16 = 8;
/// The tree's share of a wide screen, its greatest width, and its width while it holds `main` alone.
const TREE_PERCENT: u32 = 45;
const WIDEST_TREE: u16 = 110;
const LONE_TREE: u16 = 44;
/// The height of a tree that shows one row, and the least height of one that has the keys.
pub const LOWEST_TREE: u16 = 3;
const LOWEST_FOCUSED_TREE: u16 = 5;

impl App {
    /// Draws the question if there is one, and returns the areas that are left for the conversation and the tree.
    pub(super) fn arrange(&mut self, body: Rect, buffer: &mut Buffer) -> (Rect, Rect) {
        let (mut conversation, agents) = self.split(body);
        if !self.has_question() {
            return (conversation, agents);
        }
        let ctx = self.shared.view_context(&self.front.replica, self.focus == Focus::Question);
        let questions = &mut self.front.questions;
        let is_beside_tree = body.width >= WIDE && !self.is_zoomed;
        if is_beside_tree && questions.fits(conversation, &ctx) && questions.reads_well_in(conversation, &ctx) {
            self.areas.question = questions.draw(conversation, buffer, &ctx, self.uptime);
            conversation.height -= self.areas.question.height;
            return (conversation, agents);
        }
        // The tree's keys must never act on rows that are out of view, so a question leaves them room or folds.
        let mut room = body;
        if self.focus.is_in_tree() {
            cut_top(&mut room, LOWEST_FOCUSED_TREE + 3);
        }
        self.areas.question = if self.focus.is_in_tree() && !questions.fits(room, &ctx) {
            questions.draw_folded(body, buffer, &ctx)
        } else {
            questions.draw(room, buffer, &ctx, self.uptime)
        };
        self.split(Rect { height: body.height - self.areas.question.height, ..body })
    }

    /// The areas of the conversation and of the tree.
    fn split(&self, mut body: Rect) -> (Rect, Rect) {
        let nothing = Rect { height: 0, ..body };
        if self.is_zoomed {
            return if self.focus.is_in_tree() { (nothing, body) } else { (body, nothing) };
        }
        if body.width >= WIDE {
            let share = (u32::from(body.width) * TREE_PERCENT / 100) as u16;
            let is_lone = self.front.replica.session.agents.len() == 1 && self.front.tree.len() <= 1;
            let width = if is_lone { LONE_TREE } else { share.min(WIDEST_TREE) };
            return (Rect { width: body.width - width, ..body }, Rect { x: body.right() - width, width, ..body });
        }
        let spare = body.height.saturating_sub(CONVERSATION_ROWS + 2);
        let most = if self.focus.is_in_tree() {
            spare.min(body.height / 3 * 2).max(LOWEST_FOCUSED_TREE)
        } else if body.height >= CONVERSATION_ROWS {
            spare.min(body.height / 2).max(LOWEST_TREE)
        } else {
            0
        };
        let rows = self.rows_for_agents(body.width).min(most.into());
        let agents = cut_bottom(&mut body, rows);
        (body, agents)
    }
}

pub fn indented(area: Rect) -> Rect {
    area.inner(Margin::new(1, 0))
}

pub fn cut_top(area: &mut Rect, rows: u16) -> Rect {
    let cut = Rect { height: rows.min(area.height), ..*area };
    area.y = cut.bottom();
    area.height -= cut.height;
    cut
}

pub fn cut_bottom(area: &mut Rect, rows: usize) -> Rect {
    let height = rows.min(area.height.into()) as u16;
    area.height -= height;
    Rect { y: area.bottom(), height, ..*area }
}
