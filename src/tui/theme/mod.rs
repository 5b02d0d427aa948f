//! Colours and glyphs. Panes draw in Unicode with a theme's styles, and [`Theme::finish`] adapts the frame.

mod file;
mod terminal;

use ratatui::{
    buffer::Buffer,
    layout::Rect,
    style::Style,
    text::Line,
    widgets::{Block, BorderType, Clear, Widget},
};

pub use terminal::{Colors, TerminalSupport};

use crate::{
    protocol::{Problem, Severity, ThemeFile},
    session::{Agent, Level, Status, fingerprint},
};

const BUILT_IN: [(&str, &str); 4] = [
    ("dark", include_str!("../../../themes/dark.toml")),
    ("light", include_str!("../../../themes/light.toml")),
    ("high-contrast", include_str!("../../../themes/high-contrast.toml")),
    ("terminal", include_str!("../../../themes/terminal.toml")),
];

/// The values that `color` takes in an agent file.
const AGENT_COLORS: [&str; 8] = ["blue", "purple", "cyan", "pink", "orange", "green", "yellow", "red"];

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Theme {
    pub name: String,
    pub support: TerminalSupport,
    /// The screen's own text and background colours.
    pub base: Style,
    pub text: Style,
    pub strong: Style,
    pub dim: Style,
    /// Rules and guides; too pale for words.
    pub faint: Style,
    pub accent: Style,
    /// A key in a hint.
    pub key: Style,
    pub border: Style,
    /// The border of the pane that has the keys.
    pub focus: Style,
    /// The selected row's style, laid over the drawn row with `Buffer::set_style`.
    pub selection: Style,
    /// The background of code and of what the user typed.
    pub surface: Style,
    /// A search match.
    pub found: Style,
    pub badge: Style,
    pub success: Style,
    pub warning: Style,
    pub error: Style,
    pub alarm: Style,
    /// The style of anything that waits for the user.
    pub attention: Style,
    pub gauge_empty: Style,
    pub added: Style,
    pub removed: Style,
    /// The words that differ between a removed line and the added one that takes its place.
    pub added_word: Style,
    pub removed_word: Style,
    pub hunk: Style,
    pub inline_code: Style,
    statuses: [Style; 10],
    gauge: [Style; 3],
    agents: [Style; 8],
    code: [Style; 7],
}

/// The kinds of source text that a theme colours.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Token {
    Comment,
    Keyword,
    String,
    Constant,
    Function,
    Type,
    Property,
}

impl Theme {
    /// The built-in themes' names, then the user's.
    pub fn names(own: &[ThemeFile]) -> Vec<String> {
        let mut names: Vec<_> = BUILT_IN.iter().map(|(name, _)| (*name).to_owned()).collect();
        names.extend(own.iter().filter(|file| built_in(&file.name).is_none()).map(|file| file.name.clone()));
        names
    }

    /// The theme with this name, or `dark`. A mistake in its file costs only the style that has the mistake.
    pub fn load(name: Option<&str>, own: &[ThemeFile], support: TerminalSupport) -> (Self, Vec<Problem>) {
        let name = name.map_or("dark", str::trim);
        let (mut theme, problems) = match own.iter().find(|file| file.name.eq_ignore_ascii_case(name)) {
            Some(own) => file::read(own),
            None if built_in(name).is_some() => (file::built_in_theme(name), Vec::new()),
            None => {
                let message = format!("there is no such theme; use one of {}", Self::names(own).join(", "));
                let problem = Problem { path: name.into(), line: None, severity: Severity::Error, message };
                (file::built_in_theme("dark"), vec![problem])
            }
        };
        if support.colors == Colors::None {
            theme = Self { name: theme.name, ..file::built_in_theme("terminal") };
        }
        for style in [&mut theme.added, &mut theme.removed, &mut theme.added_word, &mut theme.removed_word] {
            style.bg = style.bg.map(|background| support.colors.keep_tint(background));
        }
        for (_, _, style) in theme.slots() {
            *style = support.colors.adapt(*style);
        }
        (Self { support, ..theme }, problems)
    }

    pub fn status(&self, status: Status) -> Style {
        self.statuses[status as usize]
    }

    pub fn level(&self, level: Level) -> Style {
        match level {
            Level::Info => self.dim,
            Level::Warning => self.warning,
            Level::Error => self.error,
        }
    }

    /// The colour of a window or budget that is this full, from 0 to 1.
    pub fn gauge(&self, share: f64) -> Style {
        self.gauge[usize::from(share >= 0.6) + usize::from(share >= 0.8)]
    }

    /// The colour that the agent's file names, or else one that all agents of its type share.
    pub fn agent(&self, agent: &Agent) -> Style {
        let named = agent.spawn.color.as_deref().map(str::trim);
        match AGENT_COLORS.iter().position(|color| named.is_some_and(|named| named.eq_ignore_ascii_case(color))) {
            Some(place) => self.agents[place],
            None if agent.parent.is_none() => self.strong,
            // Teammates often share a type, and must be told apart in their messages.
            None if agent.spawn.teammate => self.series(agent.index % 5),
            // The last three colours would read as statuses, so an agent has them only if its file asks.
            None => self.series(match agent.spawn.agent_type.as_str() {
                "Explore" => 0,
                "general-purpose" => 1,
                other => 2 + (fingerprint(other) % 3) as usize,
            }),
        }
    }

    /// Colours for the parts of a chart.
    pub fn series(&self, index: usize) -> Style {
        self.agents[index % self.agents.len()]
    }

    pub fn token(&self, token: Token) -> Style {
        self.code[token as usize]
    }

    /// A pane's frame. Focus shows in the weight of the line as well as in its colour.
    pub fn pane(&self, title: &str, focused: bool) -> Block<'static> {
        let (border, heading) = if focused { (self.focus, self.key) } else { (self.border, self.dim) };
        let is_heavy = focused && self.support.colors == Colors::None;
        let block = Block::bordered().border_type(if is_heavy { BorderType::Thick } else { BorderType::Rounded });
        let title = if title.is_empty() {
            None
        } else {
            Some(Line::styled(format!(" {} ", crate::session::format::one_line(title)), heading))
        };
        title.into_iter().fold(block.border_style(border), Block::title)
    }

    /// The first step of a frame: the empty screen gets the theme's background.
    pub fn begin(&self, buffer: &mut Buffer) {
        for cell in &mut buffer.content {
            cell.set_style(self.base);
        }
    }

    /// Blanks the place of an overlay to the theme's background.
    pub fn clear(&self, area: Rect, buffer: &mut Buffer) {
        let area = area.intersection(buffer.area);
        Clear.render(area, buffer);
        buffer.set_style(area, self.base);
    }

    /// The last step of a frame: where the terminal lacks Unicode, lines and symbols become ASCII.
    pub fn finish(&self, buffer: &mut Buffer) {
        if self.support.ascii {
            for cell in &mut buffer.content {
                if let Some(plain) = cell.symbol().chars().next().and_then(terminal::ascii) {
                    cell.set_char(plain);
                }
            }
        }
    }

    /// Every style, with its table and key in a theme file.
    fn slots(&mut self) -> impl Iterator<Item = (&'static str, &'static str, &mut Style)> {
        const STATUSES: [&str; 10] = [
            "queued",
            "running",
            "waiting",
            "paused",
            "stopping",
            "done",
            "partial",
            "failed",
            "stopped",
            "interrupted",
        ];
        const CODE: [&str; 7] = ["comment", "keyword", "string", "constant", "function", "type", "property"];
        let single = [
            ("styles", "base", &mut self.base),
            ("styles", "text", &mut self.text),
            ("styles", "strong", &mut self.strong),
            ("styles", "dim", &mut self.dim),
            ("styles", "faint", &mut self.faint),
            ("styles", "accent", &mut self.accent),
            ("styles", "key", &mut self.key),
            ("styles", "border", &mut self.border),
            ("styles", "focus", &mut self.focus),
            ("styles", "selection", &mut self.selection),
            ("styles", "surface", &mut self.surface),
            ("styles", "found", &mut self.found),
            ("styles", "badge", &mut self.badge),
            ("styles", "success", &mut self.success),
            ("styles", "warning", &mut self.warning),
            ("styles", "error", &mut self.error),
            ("styles", "alarm", &mut self.alarm),
            ("styles", "attention", &mut self.attention),
            ("gauge", "empty", &mut self.gauge_empty),
            ("diff", "added", &mut self.added),
            ("diff", "removed", &mut self.removed),
            ("diff", "added_word", &mut self.added_word),
            ("diff", "removed_word", &mut self.removed_word),
            ("diff", "hunk", &mut self.hunk),
            ("code", "inline", &mut self.inline_code),
        ];
        let lists: [(_, &'static [&'static str], &mut [Style]); 4] = [
            ("status", &STATUSES, &mut self.statuses),
            ("gauge", &["low", "medium", "high"], &mut self.gauge),
            ("agents", &AGENT_COLORS, &mut self.agents),
            ("code", &CODE, &mut self.code),
        ];
        let listed = lists
            .into_iter()
            .flat_map(|(table, keys, styles)| keys.iter().zip(styles).map(move |(key, style)| (table, *key, style)));
        single.into_iter().chain(listed)
    }
}

/// One cell that tells a status without colour.
pub fn status_glyph(status: Status) -> &'static str {
    match status {
        Status::Queued => "○",
        Status::Running => "●",
        Status::Waiting => "◌",
        Status::Paused => "‖",
        Status::Stopping | Status::Stopped => "■",
        Status::Done => "✓",
        Status::Partial => "◐",
        Status::Failed => "✗",
        Status::Interrupted => "⊘",
    }
}

fn built_in(name: &str) -> Option<&'static str> {
    BUILT_IN.iter().find(|(known, _)| known.eq_ignore_ascii_case(name)).map(|(_, text)| *text)
}

#[cfg(test)]
impl Theme {
    /// The dark theme on a terminal that can do everything.
    pub fn dark() -> Self {
        Self::load(None, &[], TerminalSupport::default()).0
    }
}

#[cfg(test)]
mod tests {
    use ratatui::style::{Color, Modifier};

    use super::*;

    fn own(text: &str) -> (Theme, Vec<String>) {
        let file = ThemeFile { name: "mine".into(), path: "mine.toml".into(), text: text.into() };
        let (theme, problems) = Theme::load(Some("Mine"), &[file], TerminalSupport::default());
        (theme, problems.iter().map(Problem::to_string).collect())
    }

    #[test]
    fn built_in_themes_set_every_style_without_a_mistake() {
        for (name, text) in BUILT_IN {
            assert_eq!(own(text).1, Vec::<String>::new(), "{name}");
            let table: toml::Table = text.parse().unwrap();
            for (section, key, _) in Theme::default().slots() {
                assert!(table[section].get(key).is_some(), "{name} lacks {section}.{key}");
            }
        }
    }

    #[test]
    fn a_users_theme_recolours_the_one_it_extends() {
        let text =
            "\u{feff}extends = \"Light\"\r\n[palette]\r\nblue = \"#010203\"\r\n[status]\r\ndone = \" Blue  BOLD\"\r\n";
        let (theme, problems) = own(text);
        assert_eq!(problems, Vec::<String>::new());
        assert_eq!(theme.accent.fg, Some(Color::Rgb(1, 2, 3)));
        assert_eq!(theme.status(Status::Done), Style::new().fg(Color::Rgb(1, 2, 3)).bold());
        assert_eq!(theme.base, Theme::load(Some("light"), &[], TerminalSupport::default()).0.base);
    }

    #[test]
    fn mistakes_are_reported_by_line_and_cost_only_their_style() {
        let (theme, problems) = own("[styles]\nacent = \"red\"\ndim = \"gren\"\nkey = \"1\"\n[stiles]\n");
        let starts =
            ["2: [styles] has no `acent`; use one of base,", "3: `gren` is not a colour", "5: unknown key `stiles`"];
        assert_eq!(problems.len(), starts.len());
        for (problem, start) in problems.iter().zip(starts) {
            assert!(problem.starts_with(&format!("mine.toml:{start}")), "{problem}");
        }
        assert_eq!((theme.dim, theme.key.fg), (Theme::dark().dim, Some(Color::Indexed(1))));
        assert!(own("[styles]\n\ndim = ").1[0].starts_with("mine.toml:3: "));
        assert!(Theme::load(Some("drak"), &[], TerminalSupport::default()).1[0].message.contains("dark, light"));
    }

    #[test]
    fn colours_fall_back_with_the_terminal() {
        let load = |colors| Theme::load(None, &[], TerminalSupport { colors, ascii: false }).0;
        let mut plain = load(Colors::None);
        assert!(plain.slots().all(|(_, _, style)| style.fg.is_none() && style.bg.is_none()));
        assert!(plain.selection.add_modifier.contains(Modifier::REVERSED));
        let indexed = load(Colors::Indexed);
        let tints = [indexed.added, indexed.added_word, indexed.removed, indexed.removed_word].map(|style| style.bg);
        assert_eq!(tints, [22, 28, 52, 88].map(|index| Some(Color::Indexed(index))));
        assert_eq!((indexed.base.bg, indexed.accent.fg), (Some(Color::Indexed(234)), Some(Color::Indexed(111))));
    }

    #[test]
    fn an_ascii_terminal_gets_ascii_lines_and_symbols() {
        let theme = Theme::load(None, &[], TerminalSupport { ascii: true, ..TerminalSupport::default() }).0;
        let mut buffer = Buffer::with_lines(["╭─ ✓ █░ é… ╮"]);
        theme.finish(&mut buffer);
        assert_eq!(buffer, Buffer::with_lines(["+- + #. é~ +"]));
    }
}
