//! `/permissions`: every rule with its source. Those that an answer of "always" added can be revoked.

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
    protocol::{Action, RuleEffect, RuleListing, RuleSource},
    session::describe_rule,
    tui::{
        keys::{KeyAction, KeyContext},
        pane::{View, ViewContext, ViewEffect, ViewInput},
        text,
    },
};

const COLUMNS: [Column; 3] =
    [Column::words("effect", 6, 0), Column::words("rule", 24, 0).up_to(60), Column::words("from", 24, 0).up_to(60)];
const NONE: &str = "There is no rule yet. Answering an approval with Always adds one, and so does `permissions` in \
    .claude/settings.json.";

#[derive(Default)]
pub struct PermissionsView {
    cursor: ListCursor,
}

impl PermissionsView {
    fn revocable<'a>(&self, ctx: &ViewContext<'a>) -> Option<&'a RuleListing> {
        ctx.catalog.rules.get(self.cursor.selected).filter(|rule| !matches!(rule.source, RuleSource::Written { .. }))
    }
}

impl View for PermissionsView {
    fn title(&self, _: &ViewContext) -> String {
        "permissions".into()
    }

    fn draw(&mut self, area: Rect, buffer: &mut Buffer, ctx: &ViewContext) {
        let theme = ctx.theme;
        let area = parts::padded(area);
        let width = usize::from(area.width);
        let rules = &ctx.catalog.rules;
        let folders = [&ctx.session.info.cwd].into_iter().chain(&ctx.catalog.folders);
        let folders: Vec<_> = folders.map(|folder| parts::from_home(folder, ctx)).collect();
        let mut top = parts::field("mode", ctx.session.mode.name(), theme.text, width, theme);
        top.extend(parts::field("folders", &folders.join(", "), theme.text, width, theme));
        top.push(Line::default());
        if rules.is_empty() {
            top.extend(text::wrap_text(NONE, theme.dim, width));
            parts::draw_top(&top, area, buffer);
            return;
        }
        let table = ColumnTable::new(COLUMNS, width);
        top.push(table.header(theme));
        let (list, below) = parts::stack(parts::draw_top(&top, area, buffer), rules.len(), buffer, theme);
        let row = |rule: &RuleListing| {
            let effect = match rule.effect {
                RuleEffect::Deny => Span::styled("deny", theme.error),
                RuleEffect::Ask => Span::styled("ask", theme.warning),
                RuleEffect::Allow => Span::styled("allow", theme.success),
            };
            let source = text::truncate_start(&source(rule, ctx), table.width_of(2));
            table.row([effect.into(), Line::styled(rule.text.clone(), theme.text), Line::styled(source, theme.dim)])
        };
        let rows: Vec<_> = rules[self.cursor.visible(rules.len(), list)].iter().map(row).collect();
        self.cursor.draw(&rows, rules.len(), buffer, theme);
        text::draw(&explanation(&rules[self.cursor.selected], width, ctx), below, buffer);
    }

    fn handle(&mut self, input: ViewInput, ctx: &ViewContext) -> Vec<ViewEffect> {
        match input {
            ViewInput::Opened => return vec![ctx.send(Action::LoadCatalog)],
            ViewInput::Key(KeyAction::Revoke) if let Some(rule) = self.revocable(ctx) => {
                let question = format!("Revoke {}? What it allows will need your approval again.", rule.text);
                return vec![ViewEffect::Confirm { question, then: vec![ctx.send(Action::Revoke(rule.text.clone()))] }];
            }
            _ => self.cursor.handle(input, ctx.catalog.rules.len()),
        };
        Vec::new()
    }

    fn context(&self) -> KeyContext {
        KeyContext::Permissions
    }

    fn offers(&self, action: KeyAction, ctx: &ViewContext) -> bool {
        match action {
            KeyAction::Revoke => self.revocable(ctx).is_some(),
            _ => action.row().context == KeyContext::List,
        }
    }
}

fn source(rule: &RuleListing, ctx: &ViewContext) -> String {
    match &rule.source {
        RuleSource::Written { path, line: Some(line) } => format!("{}:{line}", parts::short_path(path, ctx)),
        RuleSource::Written { path, line: None } => parts::short_path(path, ctx),
        RuleSource::Saved => "always, in this project".into(),
        RuleSource::Session => "always, for this session".into(),
    }
}

fn explanation(rule: &RuleListing, width: usize, ctx: &ViewContext) -> Vec<Line<'static>> {
    let words = match &rule.source {
        RuleSource::Written { path, .. } if path.starts_with("--") => format!("The session was started with {path}."),
        RuleSource::Written { .. } => format!("To change this rule, edit {}.", source(rule, ctx)),
        _ => format!(
            "Lets agents {} without asking. {} revokes it.",
            describe_rule(&rule.text, &ctx.session.info.cwd),
            ctx.keys.label(KeyAction::Revoke)
        ),
    };
    let mut lines = text::wrap_text(&rule.text, ctx.theme.strong, width);
    lines.extend(text::wrap_text(&words, ctx.theme.text, width));
    lines.extend(text::wrap_text("Deny wins over ask, and ask over allow.", ctx.theme.dim, width));
    lines
}
