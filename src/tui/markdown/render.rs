//! Lays Markdown out as lines of a given width.

use pulldown_cmark::{CodeBlockKind, Event, HeadingLevel, Options, Parser, Tag, TagEnd};
use ratatui::{
    style::Style,
    text::{Line, Span},
};

use super::{highlight, table::MarkdownTable};
use crate::tui::{text, theme::Theme};

/// Lists and quotes nested deeper than this are indented no further.
const DEEPEST: usize = 8;

pub fn parser(source: &str) -> Parser<'_> {
    Parser::new_ext(source, Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH | Options::ENABLE_TASKLISTS)
}

/// The lines, and whether their highlighting is complete.
pub fn render(source: &str, width: usize, theme: &Theme) -> (Vec<Line<'static>>, bool) {
    let mut renderer = Renderer {
        width,
        theme,
        lines: Vec::new(),
        highlighted: true,
        inline: Vec::new(),
        styles: Vec::new(),
        containers: Vec::new(),
        numbers: Vec::new(),
        links: Vec::new(),
        code: None,
        table: None,
        gap_due: false,
    };
    for event in parser(source) {
        renderer.take(event);
    }
    renderer.flush();
    (renderer.lines, renderer.highlighted)
}

enum Container {
    Quote,
    /// A list item, with its marker. The marker turns to spaces once it has been drawn.
    Item(String),
}

struct Renderer<'a> {
    width: usize,
    theme: &'a Theme,
    lines: Vec<Line<'static>>,
    highlighted: bool,
    /// The paragraph or cell so far.
    inline: Vec<Span<'static>>,
    styles: Vec<Style>,
    containers: Vec<Container>,
    /// For each open list, its next number.
    numbers: Vec<Option<u64>>,
    links: Vec<String>,
    /// The open code block's language and text.
    code: Option<(String, String)>,
    table: Option<MarkdownTable>,
    gap_due: bool,
}

impl Renderer<'_> {
    fn take(&mut self, event: Event) {
        let theme = self.theme;
        match event {
            Event::Start(tag) => self.start(tag),
            Event::End(tag) => self.end(tag),
            Event::Text(text) | Event::Html(text) | Event::InlineHtml(text) => match &mut self.code {
                Some((_, code)) => code.push_str(&text),
                None => self.write(&text, Style::new()),
            },
            Event::Code(code) => self.write(&code, theme.inline_code),
            // Models end lines on purpose, so a soft break is kept.
            Event::SoftBreak | Event::HardBreak => self.write("\n", Style::new()),
            Event::TaskListMarker(true) => self.write("[x] ", theme.success),
            Event::TaskListMarker(false) => self.write("[ ] ", theme.dim),
            Event::Rule => {
                self.separate();
                self.emit(vec![Span::styled("─".repeat(self.room()), theme.faint).into()]);
                self.gap_due = true;
            }
            Event::InlineMath(_) | Event::DisplayMath(_) | Event::FootnoteReference(_) => {}
        }
    }

    fn start(&mut self, tag: Tag) {
        let theme = self.theme;
        match tag {
            Tag::Paragraph | Tag::HtmlBlock => self.separate(),
            Tag::Heading { level, .. } => {
                self.separate();
                self.restyle(if level <= HeadingLevel::H2 { theme.accent.bold() } else { theme.strong });
            }
            Tag::BlockQuote(_) => {
                self.separate();
                self.containers.push(Container::Quote);
                self.restyle(theme.dim);
            }
            Tag::CodeBlock(kind) => {
                self.separate();
                let language = match &kind {
                    CodeBlockKind::Fenced(info) => info.split([' ', ',', ':', '{']).next().unwrap_or_default(),
                    CodeBlockKind::Indented => "",
                };
                self.code = Some((language.into(), String::new()));
            }
            Tag::List(first) => {
                self.gap_due &= self.numbers.is_empty();
                self.separate();
                self.numbers.push(first);
            }
            Tag::Item => {
                self.separate();
                let bullet = if self.numbers.len() % 2 == 1 { "• " } else { "◦ " };
                let number = self.numbers.last_mut().and_then(Option::as_mut);
                let marker = number.map(|number| format!("{}. ", std::mem::replace(number, *number + 1)));
                self.containers.push(Container::Item(marker.unwrap_or_else(|| bullet.into())));
            }
            Tag::Table(alignments) => {
                self.separate();
                self.table = Some(MarkdownTable { alignments, rows: Vec::new() });
            }
            Tag::TableHead | Tag::TableRow => {
                self.restyle(if tag == Tag::TableHead { theme.strong } else { Style::new() });
                if let Some(table) = &mut self.table {
                    table.rows.push(Vec::new());
                }
            }
            Tag::Emphasis => self.restyle(Style::new().italic()),
            Tag::Strong => self.restyle(Style::new().bold()),
            Tag::Strikethrough => self.restyle(Style::new().crossed_out()),
            Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. } => {
                self.restyle(theme.accent.underlined());
                self.links.push(dest_url.into_string());
            }
            _ => {}
        }
    }

    fn end(&mut self, tag: TagEnd) {
        match tag {
            TagEnd::Paragraph | TagEnd::HtmlBlock => self.close_block(),
            TagEnd::Heading(_) => {
                self.close_block();
                self.styles.pop();
            }
            TagEnd::BlockQuote(_) => {
                self.close_block();
                self.styles.pop();
                self.containers.pop();
            }
            TagEnd::CodeBlock => {
                let (language, code) = self.code.take().unwrap_or_default();
                self.code_block(&language, &code);
                self.gap_due = true;
            }
            TagEnd::List(_) => {
                self.numbers.pop();
                self.gap_due |= self.numbers.is_empty();
            }
            TagEnd::Item => {
                self.flush();
                // An item with nothing in it, such as a line that says only "42.", must not vanish.
                if matches!(self.containers.last(), Some(Container::Item(marker)) if !marker.trim().is_empty()) {
                    self.emit(vec![Line::default()]);
                }
                self.containers.pop();
            }
            TagEnd::TableCell => {
                let cell = std::mem::take(&mut self.inline);
                if let Some(row) = self.table.as_mut().and_then(|table| table.rows.last_mut()) {
                    row.push(cell);
                }
            }
            TagEnd::Table => {
                let lines = self.table.take().map(|table| table.lines(self.room(), self.theme));
                self.emit(lines.unwrap_or_default());
                self.gap_due = true;
            }
            TagEnd::Link | TagEnd::Image => {
                self.styles.pop();
                // The address is always shown, so that a link's words cannot disguise it.
                let address = self.links.pop().unwrap_or_default();
                if !address.is_empty() && self.inline.last().is_none_or(|words| words.content != address) {
                    self.write(&format!(" ({address})"), self.theme.dim);
                }
            }
            TagEnd::TableHead | TagEnd::TableRow | TagEnd::Emphasis | TagEnd::Strong | TagEnd::Strikethrough => {
                self.styles.pop();
            }
            _ => {}
        }
    }

    fn style(&self) -> Style {
        self.styles.last().copied().unwrap_or(self.theme.text)
    }

    fn restyle(&mut self, style: Style) {
        self.styles.push(self.style().patch(style));
    }

    fn write(&mut self, text: &str, style: Style) {
        self.inline.push(Span::styled(text.to_owned(), self.style().patch(style)));
    }

    fn room(&self) -> usize {
        let indent = |container: &Container| match container {
            Container::Quote => 2,
            Container::Item(marker) => text::width(marker),
        };
        self.width.saturating_sub(self.containers.iter().take(DEEPEST).map(indent).sum()).max(1)
    }

    fn flush(&mut self) {
        let mut inline = std::mem::take(&mut self.inline);
        if let Some(last) = inline.last_mut() {
            last.content = last.content.trim_end_matches('\n').to_owned().into();
            self.emit(text::wrap(&inline, self.room()));
        }
    }

    fn close_block(&mut self) {
        self.flush();
        self.gap_due = true;
    }

    /// Ends what came before a new block, with a blank line if that is due.
    fn separate(&mut self) {
        self.flush();
        if std::mem::take(&mut self.gap_due) && !self.lines.is_empty() {
            self.emit(vec![Line::default()]);
        }
    }

    fn emit(&mut self, lines: Vec<Line<'static>>) {
        for line in lines {
            let prefix = self.containers.iter_mut().take(DEEPEST).map(|container| match container {
                Container::Quote => Span::styled("│ ", self.theme.faint),
                Container::Item(marker) => {
                    let spaces = " ".repeat(text::width(marker));
                    Span::styled(std::mem::replace(marker, spaces), self.theme.accent)
                }
            });
            self.lines.push(prefix.chain(line.spans).collect());
        }
    }

    fn code_block(&mut self, language: &str, code: &str) {
        if code.is_empty() {
            return;
        }
        let (tokens, finished) = highlight::tokens(language, code);
        self.highlighted &= finished;
        let code = code.strip_suffix('\n').unwrap_or(code);
        let mut spans = Vec::new();
        let mut done = 0;
        for (range, token) in tokens.iter() {
            let end = range.end.min(code.len());
            let Some((plain, marked)) = code.get(done..range.start).zip(code.get(range.start..end)) else { break };
            spans.extend([Span::styled(plain, self.theme.text), Span::styled(marked, self.theme.token(*token))]);
            done = end;
        }
        spans.push(Span::styled(&code[done..], self.theme.text));
        let room = self.room();
        // Without a background, a rule is what sets code apart.
        let margin = if self.theme.surface.bg.is_some() { " ".into() } else { Span::styled("│ ", self.theme.faint) };
        let lines = text::wrap_code(&spans, room.saturating_sub(2)).into_iter().map(|mut line| {
            line.spans.insert(0, margin.clone());
            text::fill(line, room, self.theme.surface)
        });
        self.emit(lines.collect());
    }
}
