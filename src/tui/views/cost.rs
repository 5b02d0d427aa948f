//! `/cost`: the bill by model, agent and subtree.

use std::collections::BTreeMap;

use ratatui::{
    buffer::Buffer,
    layout::Rect,
    text::{Line, Span},
};

use super::{
    parts,
    scroll::ListCursor,
    table::{Column, ColumnTable},
};
use crate::{
    session::{Session, Spend, context::cache_hit_rate, format},
    tui::{
        keys::{KeyAction, KeyContext},
        pane::{View, ViewContext, ViewEffect, ViewInput},
        text,
        theme::Theme,
    },
};

#[derive(Default)]
pub struct Cost {
    cursor: ListCursor,
    /// Each model's spend, the highest first.
    models: Vec<(String, Spend)>,
    /// The session's spend when the models were summed.
    summed: Spend,
}

impl Cost {
    fn sum_models(&mut self, session: &Session) {
        if self.summed != session.main().subtree {
            let mut models = BTreeMap::<&str, Spend>::new();
            for model in session.agents.iter().flat_map(|agent| agent.bills.by_model()) {
                models.entry(&model.name).or_default().add(&model.spend);
            }
            self.models = models.into_iter().map(|(model, spend)| (model.into(), spend)).collect();
            self.models
                .sort_by(|one, other| other.1.cost_usd().unwrap_or(0.0).total_cmp(&one.1.cost_usd().unwrap_or(0.0)));
            self.summed = session.main().subtree;
        }
    }
}

fn table(first: &'static str, last: &'static str, width: usize) -> ColumnTable<9> {
    let columns = [
        Column::words(first, 22, 0).up_to(64),
        Column::figure("requests", 8, 5),
        Column::figure("input", 5, 3),
        Column::figure("to cache", 8, 4),
        Column::figure("cached", 6, 3),
        Column::figure("output", 6, 2),
        Column::figure("cost", 8, 0),
        Column::figure(last, 8, 1),
        Column::words("", 10, 6).up_to(24),
    ];
    ColumnTable::new(columns, width)
}

fn row(table: &ColumnTable<9>, name: Line, spend: &Spend, last: String, whole: &Spend, theme: &Theme) -> Line<'static> {
    let count = |tokens| Line::styled(format::tokens(tokens), theme.dim);
    table.row([
        name,
        Line::styled(spend.requests.to_string(), theme.dim),
        count(spend.usage.input_tokens),
        count(spend.usage.cache_creation_input_tokens),
        count(spend.usage.cache_read_input_tokens),
        count(spend.usage.output_tokens),
        Line::styled(format::spend(spend), theme.strong),
        Line::styled(last, theme.text),
        text::bar(spend.share_of(whole), table.width_of(8), theme.accent, theme).into(),
    ])
}

fn summary(session: &Session, width: usize, theme: &Theme) -> Vec<Line<'static>> {
    let total = &session.main().subtree;
    let mut facts = vec![
        format!("{} tokens", format::tokens(total.usage.total())),
        format::count(total.requests as usize, "request"),
    ];
    facts.extend(cache_hit_rate(&total.usage).map(|rate| format!("{} from the cache", format::percent(rate))));
    facts.extend(session.info.price_note().map(String::from));
    if session.info.scripted {
        facts.push("scripted: nothing is billed".into());
    }
    if total.is_lower_bound() {
        let why = if total.has_unpriced() { "a model here has no known price" } else { "~ is a lower bound" };
        facts.push(why.into());
    }
    let facts = Span::styled(format!("  {}", facts.join(" · ")), theme.dim);
    text::wrap(&[Span::styled(format::spend(total), theme.strong), facts], width)
}

impl View for Cost {
    fn title(&self, _: &ViewContext) -> String {
        "cost".into()
    }

    fn draw(&mut self, area: Rect, buffer: &mut Buffer, ctx: &ViewContext) {
        let area = parts::padded(area);
        let session = ctx.session;
        let theme = ctx.theme;
        let width = usize::from(area.width);
        let total = &session.main().subtree;
        self.sum_models(session);
        let models = table("model", "share", width);
        let agents = table("agent", "subtree", width);
        let mut lines = summary(session, width, theme);
        if !self.models.is_empty() {
            lines.extend([Line::default(), models.header(theme)]);
        }
        lines.extend(self.models.iter().map(|(model, spend)| {
            row(&models, Line::styled(model, theme.text), spend, format::percent(spend.share_of(total)), total, theme)
        }));
        lines.extend([Line::default(), agents.header(theme)]);
        let visible = self.cursor.visible(session.agents.len(), parts::draw_top(&lines, area, buffer));
        let rows = session.subtree(session.main()).take(visible.end).skip(visible.start).map(|agent| {
            let subtree = if agent.children.is_empty() { String::new() } else { format::spend(&agent.subtree) };
            row(&agents, parts::tree_name(session, agent, theme), &agent.spend, subtree, total, theme)
        });
        self.cursor.draw(&rows.collect::<Vec<_>>(), session.agents.len(), buffer, theme);
    }

    fn handle(&mut self, input: ViewInput, ctx: &ViewContext) -> Vec<ViewEffect> {
        let session = ctx.session;
        self.cursor.handle(input, session.agents.len());
        let selected = session.subtree(session.main()).nth(self.cursor.selected);
        match (input, selected) {
            (ViewInput::Key(KeyAction::Choose), Some(agent)) => vec![ViewEffect::OpenAgent(agent.id.clone())],
            _ => Vec::new(),
        }
    }

    fn offers(&self, action: KeyAction, _: &ViewContext) -> bool {
        action.row().context == KeyContext::List
            || matches!(action, KeyAction::PageUp | KeyAction::PageDown | KeyAction::Choose)
    }
}
