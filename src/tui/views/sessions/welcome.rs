//! What the first screen offers when no model is set up.

use ratatui::text::{Line, Span};

use crate::tui::{keys::KeyAction, pane::ViewContext, text};

pub fn card(width: usize, ctx: &ViewContext) -> Vec<Line<'static>> {
    let theme = ctx.theme;
    let inner = width.saturating_sub(2);
    let (words, code) = (|words| Span::styled(words, theme.text), |code| Span::styled(code, theme.inline_code));
    let offer = |key: &str, title: &'static str, rest: &[Span<'static>]| {
        let spans = [&[Span::styled(title, theme.strong)], rest].concat();
        text::hang(Span::styled(text::pad(key, 7), theme.key), text::wrap(&spans, inner.saturating_sub(7)))
    };
    let (claude, past) = if ctx.options.has_claude_code {
        let rest = words("in a new session, with the sign-in that it has. brood remembers this choice.");
        (
            offer(&ctx.keys.label(KeyAction::NewSession), "Run your Claude Code ", &[rest]),
            "or resume one that has ended.",
        )
    } else {
        let rest = words("and brood runs it, with the sign-in that it has.");
        (offer("", "Install Claude Code, ", &[rest]), "live or past.")
    };
    let lines = [
        text::wrap_text("No model is set up yet. You can:", theme.strong, inner),
        claude,
        offer(
            &ctx.keys.label(KeyAction::Demo),
            "Try the demo. ",
            &[words("Scripted agents read this folder; no key is needed.")],
        ),
        offer(
            &ctx.keys.label(KeyAction::OpenSession),
            "Watch ",
            &[words("a Claude Code session from the list below, "), words(past)],
        ),
        offer(
            "",
            "Connect ",
            &[
                words("by starting brood with "),
                code("ANTHROPIC_API_KEY"),
                words(" set, or with "),
                code("ANTHROPIC_BASE_URL"),
                words(" for a local server such as Ollama or llama.cpp."),
            ],
        ),
    ];
    let edge = |line: Line<'static>| std::iter::once(Span::styled("▎ ", theme.accent)).chain(line.spans).collect();
    lines.concat().into_iter().map(|line| text::fill(edge(line), width, theme.surface)).collect()
}
