//! What the word at the cursor could become: a command, its argument, an agent, a file or an earlier prompt.

use nucleo_matcher::{
    Config, Matcher, Utf32Str,
    pattern::{AtomKind, CaseMatching, Normalization, Pattern},
};
use ratatui::{
    buffer::Buffer,
    layout::Rect,
    text::{Line, Span},
    widgets::Widget,
};

use super::{
    available,
    header::model_name,
    pane::ViewContext,
    slash::{self, SlashAction},
    text,
    theme::Theme,
    views::short_path,
};
use crate::{
    protocol::InstructionListing,
    session::{EFFORTS, Mode, ModelTable, format},
};

const ROWS_SHOWN: usize = 8;
const CANDIDATES_KEPT: usize = 200;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Subject {
    Command,
    Argument,
    Mention,
    History,
}

pub struct Candidate {
    /// What replaces the typed word.
    pub text: String,
    label: String,
    detail: String,
}

pub struct Popup {
    pub subject: Subject,
    /// What is being completed, which ends at the cursor.
    pub typed: String,
    candidates: Vec<Candidate>,
    selected: usize,
    /// Whether the user has picked a row, rather than left the first selected.
    pub picked: bool,
}

/// The matcher is made on first use, because it allocates its whole matrix at once.
#[derive(Default)]
pub struct Completer(Option<Matcher>);

impl Completer {
    /// Completes a command or its argument. `typed` is the draft up to the cursor.
    pub fn command(&mut self, typed: &str, ctx: &ViewContext) -> Option<Popup> {
        let (name, argument) = slash::split(typed)?;
        if typed.contains(char::is_whitespace) {
            let command = slash::find(name, ctx.catalog)?;
            let mut candidates = self.rank(argument, arguments(command, argument, ctx));
            let current = if argument.is_empty() { mark_current(&mut candidates, command, ctx) } else { 0 };
            let popup = Popup::new(Subject::Argument, typed.split_once(' ')?.1, candidates)?;
            return Some(Popup { selected: current, ..popup });
        }
        let own = slash::in_force(ctx.catalog).filter(|slash| available::allow_command(slash.action, ctx.capabilities));
        let own = own.map(|slash| (slash.name, slash.argument, slash.help));
        let custom = ctx.catalog.commands.iter().filter(|custom| slash::find(&custom.name, ctx.catalog).is_none());
        let custom = custom
            .map(|custom| (&*custom.name, custom.argument_hint.as_deref().unwrap_or(""), custom.description.as_str()));
        let candidates = own.chain(custom).map(|(name, argument, help)| {
            let (text, label) = (format!("/{name} "), format!("/{name} {argument}"));
            (name.to_owned(), Candidate { text, label, detail: help.replace('`', "") })
        });
        Popup::new(Subject::Command, typed, self.rank(name, candidates))
    }

    /// Completes a word that begins with `@`. The paths may answer an earlier query, so they are matched again.
    pub fn mention(&mut self, typed: &str, paths: &[String], ctx: &ViewContext) -> Option<Popup> {
        let query = mention_query(typed);
        let agents = ctx.catalog.agents.iter().filter(|agent| agent.shadowed_by.is_none()).map(|agent| {
            let spaced = agent.name.contains(' ');
            let text = if spaced { format!("@\"{} (agent)\" ", agent.name) } else { format!("@agent-{} ", agent.name) };
            let detail = format::excerpt(&agent.description, 100);
            (format!("agent-{}", agent.name), Candidate { text, label: format!("◆ {}", agent.name), detail })
        });
        let files = paths.iter().map(|path| {
            let text = match path {
                _ if path.contains(' ') => format!("@\"{path}\" "),
                _ if path.ends_with('/') => format!("@{path}"),
                _ => format!("@{path} "),
            };
            (path.clone(), Candidate { text, label: format!("  {path}"), detail: String::new() })
        });
        let (mut ranked, start) = (self.rank(query, agents.chain(files)), format!("◆ {query}"));
        // An agent comes before the file that defines it.
        ranked.sort_by_key(|candidate| !candidate.label.starts_with(&start));
        Popup::new(Subject::Mention, typed, ranked)
    }

    pub fn history(&mut self, query: &str, prompts: &[String]) -> Option<Popup> {
        let mut seen = std::collections::HashSet::new();
        let candidates = prompts.iter().rev().filter(|prompt| seen.insert(*prompt)).map(|prompt| {
            let label = format::excerpt(prompt, 300);
            (label.clone(), Candidate { text: prompt.clone(), label, detail: String::new() })
        });
        Popup::new(Subject::History, query, self.rank(query, candidates))
    }

    /// The candidates whose names match: the exact one first, then the best, and equals in the order given.
    fn rank(&mut self, query: &str, named: impl IntoIterator<Item = (String, Candidate)>) -> Vec<Candidate> {
        let matcher = self.0.get_or_insert_with(|| Matcher::new(Config::DEFAULT.match_paths()));
        let pattern = Pattern::new(query, CaseMatching::Ignore, Normalization::Smart, AtomKind::Fuzzy);
        let mut scratch = Vec::new();
        let mut scored: Vec<_> = named
            .into_iter()
            .filter_map(|(name, candidate)| {
                let score = pattern.score(Utf32Str::new(&name, &mut scratch), matcher)?;
                Some(((name.eq_ignore_ascii_case(query), score), candidate))
            })
            .collect();
        scored.sort_by_key(|(score, _)| std::cmp::Reverse(*score));
        scored.into_iter().take(CANDIDATES_KEPT).map(|(_, candidate)| candidate).collect()
    }
}

pub fn mention_query(typed: &str) -> &str {
    typed.strip_prefix('@').unwrap_or(typed).trim_start_matches('"')
}

/// Marks the value now in use, adding it if the list lacks it, and returns its place. Enter then changes nothing.
fn mark_current(candidates: &mut Vec<Candidate>, command: &slash::Slash, ctx: &ViewContext) -> usize {
    let current = match command.action {
        SlashAction::Model => ctx.session.main().profile.model.as_str(),
        SlashAction::Mode => ctx.session.mode.name(),
        SlashAction::Effort => ctx.session.main().profile.effort.as_deref().unwrap_or(slash::USUAL_EFFORT),
        SlashAction::Theme => ctx.theme.name.as_str(),
        _ => return 0,
    };
    if current.is_empty() {
        return 0;
    }
    let models = &ctx.options.preferences.models;
    let is_current = |candidate: &Candidate| {
        candidate.text.eq_ignore_ascii_case(current)
            || command.action == SlashAction::Model && models.resolve(&candidate.text) == current
    };
    let place = candidates.iter().position(is_current).unwrap_or_else(|| {
        let detail = if command.action == SlashAction::Model { model_facts(current, models) } else { String::new() };
        candidates.insert(0, Candidate { text: current.into(), label: current.into(), detail });
        0
    });
    candidates[place].label += " (in use)";
    place
}

fn arguments(command: &slash::Slash, typed: &str, ctx: &ViewContext) -> Vec<(String, Candidate)> {
    let word = |name: &str, detail: &str| {
        (name.to_owned(), Candidate { text: name.into(), label: name.into(), detail: detail.into() })
    };
    let preferences = &ctx.options.preferences;
    match command.action {
        SlashAction::Model => {
            let models = &preferences.models;
            let mut words: Vec<_> = ModelTable::FAMILIES.map(|name| word(name, &model_facts(name, models))).into();
            // The full table is long, so it is offered only to someone who has begun to type a name.
            if !typed.is_empty() {
                let others = models.aliases.keys().filter(|alias| !ModelTable::FAMILIES.contains(&alias.as_str()));
                words.extend(others.chain(models.models.keys()).map(|name| word(name, &model_facts(name, models))));
            }
            words
        }
        SlashAction::Effort => {
            let mut words: Vec<_> = EFFORTS.map(|level| word(level, "")).into();
            words.push(word(slash::USUAL_EFFORT, "As the settings say, or else the model's own"));
            words
        }
        SlashAction::Memory => {
            let state = |file: &InstructionListing| if file.is_loaded { "Agents read this" } else { "New, or empty" };
            ctx.catalog.instructions.iter().map(|file| word(&short_path(&file.path, ctx), state(file))).collect()
        }
        SlashAction::Mode => [
            (Mode::Default, "Ask before edits and commands"),
            (Mode::AcceptEdits, "Edit files without asking"),
            (Mode::Plan, "Only read, and propose a plan"),
            (Mode::DontAsk, "Deny whatever would ask"),
        ]
        .map(|(mode, detail)| word(mode.name(), detail))
        .into(),
        SlashAction::Sandbox => {
            vec![word("on", "Confine commands, and do not ask"), word("off", "Run them as you, under the rules")]
        }
        SlashAction::Theme => Theme::names(&preferences.themes).iter().map(|name| word(name, "")).collect(),
        _ if command.argument == slash::AGENT => {
            let agents = ctx.session.agents.iter().map(|agent| {
                let text = agent.id.to_string();
                let detail = agent.status.name().to_owned();
                (agent.label(), Candidate { text, label: agent.label(), detail })
            });
            agents.collect()
        }
        _ => Vec::new(),
    }
}

/// Such as `sonnet-5-6 · 1M window · $3.00 in, $15.00 out per 1M tokens`.
fn model_facts(name: &str, models: &ModelTable) -> String {
    let id = models.resolve(name);
    let info = models.info(&id);
    let mut facts = Vec::new();
    if id != name {
        facts.push(model_name(&id).to_owned());
    }
    facts.extend(info.and_then(|info| info.window).map(|window| format!("{} window", format::tokens(window))));
    facts.push(match info.and_then(|info| info.price) {
        Some(price) => format!("${:.2} in, ${:.2} out per 1M tokens", price.input, price.output),
        None => "no known price".into(),
    });
    facts.join(" · ")
}

impl Popup {
    fn new(subject: Subject, typed: &str, candidates: Vec<Candidate>) -> Option<Self> {
        if candidates.is_empty() {
            return None;
        }
        Some(Self { subject, typed: typed.into(), candidates, selected: 0, picked: false })
    }

    pub fn selected(&self) -> &Candidate {
        &self.candidates[self.selected]
    }

    pub fn step(&mut self, by: isize) {
        self.selected = (self.selected as isize + by).rem_euclid(self.candidates.len() as isize) as usize;
        self.picked = true;
    }

    /// Draws at the foot of `room`.
    pub fn draw(&self, room: Rect, buffer: &mut Buffer, theme: &Theme) {
        let rows = self.candidates.len().min(ROWS_SHOWN).min(room.height.saturating_sub(2).into());
        let described = self.candidates.iter().filter(|candidate| !candidate.detail.is_empty());
        let labels = described.map(|candidate| text::width(&candidate.label)).max().unwrap_or(0);
        let width = usize::from(room.width);
        if rows == 0 || width < 8 {
            return;
        }
        let area = Rect::new(room.x, room.bottom() - rows as u16 - 2, width as u16, rows as u16 + 2);
        let place = format!(" {}/{} ", self.selected + 1, self.candidates.len());
        let block = theme.pane("", false).title_bottom(Line::styled(place, theme.dim).right_aligned());
        let inner = block.inner(area);
        theme.clear(area, buffer);
        block.render(area, buffer);
        let cells = width - 4;
        let first = (self.selected + 1).saturating_sub(rows);
        for (row, (index, candidate)) in inner.rows().zip(self.candidates.iter().enumerate().skip(first)) {
            let is_selected = index == self.selected;
            let label_cells = if candidate.detail.is_empty() { cells } else { labels.min(cells / 2) + 2 };
            let spans = [
                Span::styled(if is_selected { "▌" } else { " " }, theme.accent),
                Span::styled(
                    text::pad(&candidate.label, label_cells),
                    if is_selected { theme.strong } else { theme.text },
                ),
                Span::styled(text::truncate(&candidate.detail, cells.saturating_sub(label_cells)), theme.dim),
            ];
            text::draw([&Line::from(spans.to_vec())], row, buffer);
            if is_selected {
                buffer.set_style(row, theme.selection);
            }
        }
    }
}
