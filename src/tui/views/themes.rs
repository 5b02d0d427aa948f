//! `/theme`: the whole screen takes each theme as it is selected.

use ratatui::{
    buffer::Buffer,
    layout::Rect,
    text::{Line, Span},
};

use super::{parts, scroll::ListCursor};
use crate::{
    protocol::{Problem, TerminalRequest},
    session::Status,
    tui::{
        diff,
        keys::{KeyAction, KeyContext},
        markdown::{Format, LongText},
        pane::{View, ViewContext, ViewEffect, ViewInput},
        text,
        theme::{Colors, Theme, status_glyph},
    },
};

const SAMPLE: &str = "Text is **strong**, *slanted* or `code`.\n\n\
    ```rust\n// Tax comes last.\nfn total(cart: &Cart) -> u32 {\n    cart.net(\"EUR\") + 20\n}\n```";

pub struct Themes {
    cursor: ListCursor,
    /// The theme to go back to, unless one is chosen.
    original: Option<String>,
    /// What is wrong with the selected theme's file.
    problems: Vec<Problem>,
    sample: LongText,
}

impl Default for Themes {
    fn default() -> Self {
        let sample = LongText::new(SAMPLE, Format::Markdown);
        Self { cursor: ListCursor::default(), original: None, problems: Vec::new(), sample }
    }
}

impl Themes {
    fn sample(&mut self, width: usize, theme: &Theme) -> Vec<Line<'static>> {
        let mut lines: Vec<_> = self
            .problems
            .iter()
            .flat_map(|problem| text::wrap_text(&problem.to_string(), theme.error, width))
            .collect();
        if theme.support.colors == Colors::None {
            lines.extend(text::wrap_text("NO_COLOR is set, so every theme looks the same.", theme.strong, width));
        }
        let statuses = [Status::Running, Status::Waiting, Status::Paused, Status::Done, Status::Failed];
        let statuses = statuses
            .map(|status| Span::styled(format!("{} {}  ", status_glyph(status), status.name()), theme.status(status)));
        let gauges = [0.3, 0.7, 0.9].map(|share| [text::gauge(share, 10, theme), vec!["  ".into()]].concat()).concat();
        let agents = (0..8).map(|series| Span::styled("■ ", theme.series(series)));
        lines.extend([text::fit(statuses, width), text::fit(gauges.into_iter().chain(agents), width), Line::default()]);
        lines.extend(self.sample.pieces(width, theme).flat_map(|piece| piece.to_vec()));
        lines.push(Line::default());
        lines.extend(diff::lines("-let tax = net / 5 * 2;\n+let tax = net / 5;", "", width, theme).0);
        lines
    }
}

impl View for Themes {
    fn title(&self, _: &ViewContext) -> String {
        "theme".into()
    }

    fn draw(&mut self, area: Rect, buffer: &mut Buffer, ctx: &ViewContext) {
        let area = parts::padded(area);
        let theme = ctx.theme;
        let names = Theme::names(&ctx.options.preferences.themes);
        let (list, side) = parts::split(area, names.len(), 28, buffer, theme);
        let rows = names[self.cursor.visible(names.len(), list)].iter().map(|name| {
            let was_in_use = self.original.as_ref().is_some_and(|original| original.eq_ignore_ascii_case(name));
            let note = Span::styled(if was_in_use { "  in use" } else { "" }, theme.dim);
            text::fit([Span::styled(name, theme.text), note], list.width.into())
        });
        self.cursor.draw(&rows.collect::<Vec<_>>(), names.len(), buffer, theme);
        text::draw(&self.sample(usize::from(side.width).min(72), theme), side, buffer);
    }

    fn handle(&mut self, input: ViewInput, ctx: &ViewContext) -> Vec<ViewEffect> {
        let own = &ctx.options.preferences.themes;
        let mut names = Theme::names(own);
        match input {
            ViewInput::Opened => {
                self.cursor.selected =
                    names.iter().position(|name| name.eq_ignore_ascii_case(&ctx.theme.name)).unwrap_or(0);
                self.original = Some(ctx.theme.name.clone());
                Vec::new()
            }
            ViewInput::Closed => self.original.take().map(ViewEffect::Theme).into_iter().collect(),
            ViewInput::Key(KeyAction::Choose) => {
                self.original = None;
                vec![
                    ViewEffect::Terminal(TerminalRequest::RememberTheme(names.swap_remove(self.cursor.selected))),
                    ViewEffect::Close,
                ]
            }
            _ if self.cursor.handle(input, names.len()) => {
                let name = names.swap_remove(self.cursor.selected);
                self.problems = Theme::load(Some(&name), own, ctx.theme.support).1;
                vec![ViewEffect::Theme(name)]
            }
            _ => Vec::new(),
        }
    }

    fn offers(&self, action: KeyAction, _: &ViewContext) -> bool {
        action.row().context == KeyContext::List || action == KeyAction::Choose
    }

    fn is_settling(&self) -> bool {
        self.sample.is_settling()
    }
}
