//! Which rows are on show when not all fit: a run of them, and around it the rows that must stay in sight.

use super::{Tree, TreeKind};
use crate::tui::{attention::Attention, pane::ViewContext};

impl Tree {
    pub(super) fn choose_visible(&mut self, ctx: &ViewContext, attention: &Attention) {
        let height = usize::from(self.area.height);
        let asker = self.asker.take();
        if self.rows.len() <= height {
            self.top = 0;
            self.visible = (0..self.rows.len()).collect();
            return;
        }
        let session = ctx.session;
        let calling = attention.calling().filter_map(|index| self.place_of(session, &session.agents[index]));
        // `main` stays too where there is room, because the rest of the tree hangs from its row.
        let main = if self.kind == TreeKind::Agents && height > 3 { Some(0) } else { None };
        let mut wanted = Vec::new();
        for place in asker.into_iter().chain(calling).take(2 * height).chain(main) {
            if !wanted.contains(&place) {
                wanted.push(place);
            }
        }
        // The selection always keeps a row while the keys act on it.
        let most_pinned = if ctx.focused { height / 2 } else { height.div_ceil(2) };
        let earlier_top = self.top;
        for pinned in 0..=most_pinned {
            self.top = self.top_for(earlier_top, height - pinned, ctx);
            let run = self.top..self.top + height - pinned;
            let outside: Vec<_> = wanted.iter().copied().filter(|place| !run.contains(place)).collect();
            if outside.len() <= pinned || pinned == most_pinned {
                self.visible = run.chain(outside.into_iter().take(pinned)).collect();
                self.visible.sort_unstable();
                return;
            }
        }
    }

    /// Where a run of this length starts. Until the user moves about, the run follows the agents that are at work.
    fn top_for(&self, earlier_top: usize, length: usize, ctx: &ViewContext) -> usize {
        let top = if self.is_adrift {
            earlier_top
        } else if ctx.focused || self.cursor > 0 {
            earlier_top.min(self.cursor).max((self.cursor + 1).saturating_sub(length))
        } else {
            let mut at_work = ctx.session.at_work().filter(|agent| agent.parent.is_some());
            // The row above gives the agent its context, but must not take the only row that there is.
            let rows_above = usize::from(length > 1);
            let first = at_work.find_map(|agent| self.places.get(&agent.index));
            first.map_or(usize::MAX, |place| place.saturating_sub(rows_above))
        };
        top.min(self.rows.len() - length)
    }
}
