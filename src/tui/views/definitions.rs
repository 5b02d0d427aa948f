//! `/agents`: every definition and every problem, to run, edit or add to.

use ratatui::{
    buffer::Buffer,
    layout::Rect,
    text::{Line, Span},
};

use super::{
    parts::{self, field, short_path},
    scroll::{ListCursor, Scroll},
    table::{Column, ColumnTable},
};
use crate::{
    protocol::{
        Action, AgentListing, AgentSeed, Capability, Catalog, Change, EditTarget, Problem, Scope, Severity,
        TerminalRequest, Update,
    },
    session::format,
    tui::{
        keys::{KeyAction, KeyContext},
        pane::{View, ViewContext, ViewEffect, ViewInput},
        text,
    },
};

#[derive(Default)]
pub struct Definitions {
    cursor: ListCursor,
    details: Scroll,
    /// The templates and the selection among them, while the user picks what a new agent starts from.
    seeds: Option<(Vec<AgentTemplate>, ListCursor)>,
    asked: Option<Asked>,
}

/// What the one-line input is for.
enum Asked {
    Task { agent_type: String },
    Name(AgentSeed),
}

struct AgentTemplate {
    from: AgentSeed,
    name: String,
    about: String,
}

enum DefinitionRow<'a> {
    Agent(&'a AgentListing),
    /// A problem with no definition to show it under, such as a file that did not load.
    Problem(&'a Problem),
}

impl DefinitionRow<'_> {
    fn editable_path(&self) -> Option<&str> {
        match self {
            Self::Agent(agent) => {
                if matches!(agent.scope, Scope::BuiltIn | Scope::Flag) {
                    None
                } else {
                    agent.path.as_deref()
                }
            }
            Self::Problem(problem) => Some(problem.path.as_str()).filter(|path| path.starts_with('/')),
        }
    }
}

fn rows(catalog: &Catalog) -> Vec<DefinitionRow<'_>> {
    let loaded: std::collections::HashSet<_> = catalog.agents.iter().filter_map(|agent| agent.path.as_ref()).collect();
    let stray = catalog.problems.iter().filter(|problem| !loaded.contains(&problem.path));
    stray.map(DefinitionRow::Problem).chain(catalog.agents.iter().map(DefinitionRow::Agent)).collect()
}

fn problems_of<'a>(agent: &'a AgentListing, catalog: &'a Catalog) -> impl Iterator<Item = &'a Problem> {
    catalog.problems.iter().filter(|problem| agent.path.as_ref() == Some(&problem.path))
}

fn mark(severity: Severity, ctx: &ViewContext) -> Span<'static> {
    match severity {
        Severity::Error => Span::styled("✗ ", ctx.theme.error),
        Severity::Warning => Span::styled("▲ ", ctx.theme.warning),
    }
}

fn seeds(ctx: &ViewContext) -> Vec<AgentTemplate> {
    let templates = [
        (AgentSeed::Reviewer, "reviewer", "Reviews changes, and cannot edit"),
        (AgentSeed::TestRunner, "test-runner", "Runs the tests and reports only the failures"),
        (AgentSeed::Blank, "my-agent", "An empty file to fill in"),
    ];
    let templates = templates.map(|(from, name, about)| AgentTemplate { from, name: name.into(), about: about.into() });
    let finished = ctx.session.agents[1..].iter().rev().filter(|agent| !agent.is_at_work() && !agent.is_fork());
    let runs = finished.map(|agent| {
        let task = agent.spawn.description.to_lowercase();
        let words = task.split(|letter: char| !letter.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
        let about = format!("The brief, model and tools of {}", agent.label());
        AgentTemplate {
            from: AgentSeed::Run(agent.id.clone()),
            name: words.take(4).collect::<Vec<_>>().join("-"),
            about,
        }
    });
    templates.into_iter().chain(runs).collect()
}

fn summary(catalog: &Catalog, width: usize, ctx: &ViewContext) -> Line<'static> {
    let active = || catalog.agents.iter().filter(|agent| agent.shadowed_by.is_none());
    let tokens = format::tokens(active().map(|agent| agent.description_tokens).sum());
    let mut spans = vec![Span::styled(format::count(active().count(), "agent"), ctx.theme.strong)];
    for (severity, noun) in [(Severity::Error, "error"), (Severity::Warning, "warning")] {
        let count = catalog.problems.iter().filter(|problem| problem.severity == severity).count();
        if count > 0 {
            spans.push(Span::styled(format!("  {}", format::count(count, noun)), mark(severity, ctx).style));
        }
    }
    spans.push(Span::styled(format!("  their descriptions add ~{tokens} tokens to a prompt"), ctx.theme.dim));
    text::fit(spans, width)
}

fn list_row(row: &DefinitionRow, table: &ColumnTable<5>, ctx: &ViewContext) -> Line<'static> {
    let theme = ctx.theme;
    let dim = |words: String| Line::styled(words, theme.dim);
    match row {
        DefinitionRow::Problem(problem) => {
            let mark = mark(problem.severity, ctx);
            let file = problem.path.rsplit('/').next().unwrap_or_default();
            let state = Line::styled(if problem.severity == Severity::Error { "error" } else { "warning" }, mark.style);
            table.row([vec![mark, Span::styled(file, theme.text)].into(), state, "".into(), "".into(), "".into()])
        }
        DefinitionRow::Agent(agent) => {
            let worst =
                problems_of(agent, ctx.catalog).map(|problem| problem.severity).min_by_key(|severity| *severity as u8);
            let name = match agent.shadowed_by {
                Some(_) => Span::styled(format!("{} (shadowed)", agent.name), theme.dim),
                None => Span::styled(&agent.name, theme.strong),
            };
            table.row([
                vec![worst.map_or("  ".into(), |severity| mark(severity, ctx)), name].into(),
                Line::styled(agent.scope.name(), theme.text),
                dim(agent.model.clone().unwrap_or("inherit".into())),
                dim(format::tokens(agent.description_tokens)),
                dim(agent.runs.to_string()),
            ])
        }
    }
}

fn problem_lines(problem: &Problem, width: usize, ctx: &ViewContext) -> Vec<Line<'static>> {
    let shown = Problem { path: short_path(&problem.path, ctx), ..problem.clone() }.to_string();
    let mark = mark(problem.severity, ctx);
    let lines = text::wrap_text(&shown, mark.style, width.saturating_sub(2));
    text::hang(mark, lines)
}

fn details(agent: &AgentListing, width: usize, ctx: &ViewContext) -> Vec<Line<'static>> {
    let theme = ctx.theme;
    let mut lines: Vec<_> =
        problems_of(agent, ctx.catalog).flat_map(|problem| problem_lines(problem, width, ctx)).collect();
    let mut add = |label, value: &str, style| lines.extend(field(label, value, style, width, theme));
    if let Some(winner) = &agent.shadowed_by {
        add("Shadowed", &format!("by {}, which is used instead", short_path(winner, ctx)), theme.warning);
    }
    add("Use", agent.description.trim(), theme.text);
    add("Source", &agent.path.as_ref().map_or(agent.scope.name().into(), |path| short_path(path, ctx)), theme.text);
    add("Model", agent.model.as_deref().unwrap_or("inherit"), theme.text);
    add(
        "Tools",
        &if agent.effective_tools.is_empty() { "none".into() } else { agent.effective_tools.join(", ") },
        theme.text,
    );
    let last = agent.last_used.map(|at| format!(", last {}", parts::age(at, ctx.now))).unwrap_or_default();
    add("Runs", &format!("{}{last}", agent.runs), theme.text);
    if !agent.unknown_keys.is_empty() {
        add("Ignored", &agent.unknown_keys.join(", "), theme.dim);
    }
    lines
}

impl Definitions {
    fn draw_seeds(
        (seeds, cursor): &mut (Vec<AgentTemplate>, ListCursor),
        area: Rect,
        buffer: &mut Buffer,
        ctx: &ViewContext,
    ) {
        let theme = ctx.theme;
        let width = usize::from(area.width);
        let table =
            ColumnTable::new([Column::words("", 14, 0).up_to(30), Column::words("", 20, 1).up_to(width)], width);
        let list = parts::draw_top(&[parts::heading("Start a new agent from", width, theme)], area, buffer);
        let row = |seed: &AgentTemplate| {
            table.row([Line::styled(&seed.name, theme.strong), Line::styled(&seed.about, theme.text)])
        };
        let rows: Vec<_> = seeds[cursor.visible(seeds.len(), list)].iter().map(row).collect();
        cursor.draw(&rows, seeds.len(), buffer, theme);
    }

    fn answer(&mut self, typed: &str, ctx: &ViewContext) -> Vec<ViewEffect> {
        match self.asked.take() {
            _ if typed.is_empty() => Vec::new(),
            Some(Asked::Task { agent_type }) => {
                vec![ctx.send(Action::RunAgent { agent_type, task: typed.into() }), ViewEffect::Close]
            }
            Some(Asked::Name(from)) => vec![ctx.send(Action::CreateAgent { name: typed.into(), from })],
            None => Vec::new(),
        }
    }
}

impl View for Definitions {
    fn title(&self, _: &ViewContext) -> String {
        "agent definitions".into()
    }

    fn draw(&mut self, area: Rect, buffer: &mut Buffer, ctx: &ViewContext) {
        let area = parts::padded(area);
        let theme = ctx.theme;
        if let Some(seeds) = &mut self.seeds {
            return Self::draw_seeds(seeds, area, buffer, ctx);
        }
        let rows = rows(ctx.catalog);
        let area = parts::draw_top(&[summary(ctx.catalog, area.width.into(), ctx), Line::default()], area, buffer);
        let (list, side) = parts::split(area, rows.len() + 1, 68, buffer, theme);
        let columns = [
            Column::words("  name", 22, 0).up_to(40),
            Column::words("scope", 8, 1),
            Column::words("model", 8, 2).up_to(20),
            Column::figure("tokens", 6, 4),
            Column::figure("runs", 4, 3),
        ];
        let table = ColumnTable::new(columns, list.width.into());
        let visible = self.cursor.visible(rows.len(), parts::draw_top(&[table.header(theme)], list, buffer));
        let lines: Vec<_> = rows[visible].iter().map(|row| list_row(row, &table, ctx)).collect();
        self.cursor.draw(&lines, rows.len(), buffer, theme);
        let lines = match rows.get(self.cursor.selected) {
            Some(DefinitionRow::Agent(agent)) => details(agent, side.width.into(), ctx),
            Some(DefinitionRow::Problem(problem)) => problem_lines(problem, side.width.into(), ctx),
            None => {
                text::wrap_text("Definitions are listed for sessions that brood runs.", theme.dim, side.width.into())
            }
        };
        self.details.draw(lines, side, buffer, theme);
    }

    fn handle(&mut self, input: ViewInput, ctx: &ViewContext) -> Vec<ViewEffect> {
        let rows = rows(ctx.catalog);
        match (input, &mut self.seeds, rows.get(self.cursor.selected)) {
            (ViewInput::Opened, ..) if ctx.capabilities.has(Capability::Drive) => {
                return vec![ctx.send(Action::LoadCatalog)];
            }
            (ViewInput::Typed(typed), ..) => return self.answer(typed.trim(), ctx),
            (ViewInput::Key(KeyAction::Back), ..) => self.seeds = None,
            (ViewInput::Key(KeyAction::Choose), Some((seeds, cursor)), _) => {
                let AgentTemplate { from, name, .. } = seeds.swap_remove(cursor.selected);
                self.seeds = None;
                self.asked = Some(Asked::Name(from));
                return vec![ViewEffect::Ask { label: "name".into(), text: name }];
            }
            (_, Some((seeds, cursor)), _) => {
                cursor.handle(input, seeds.len());
            }
            (ViewInput::Key(KeyAction::NewAgent), ..) => self.seeds = Some((seeds(ctx), ListCursor::default())),
            (ViewInput::Key(KeyAction::RunAgent), _, Some(DefinitionRow::Agent(agent))) => {
                self.asked = Some(Asked::Task { agent_type: agent.name.clone() });
                return vec![ViewEffect::Ask { label: format!("task for {}", agent.name), text: String::new() }];
            }
            (ViewInput::Key(KeyAction::EditAgent), _, Some(row)) => {
                return row.editable_path().map(edit).into_iter().collect();
            }
            _ if self.details.claims(input) => self.details.handle(input),
            _ if self.cursor.handle(input, rows.len()) => self.details = Scroll::default(),
            _ => {}
        }
        Vec::new()
    }

    fn context(&self) -> KeyContext {
        if self.seeds.is_some() { KeyContext::View } else { KeyContext::Definitions }
    }

    fn offers(&self, action: KeyAction, ctx: &ViewContext) -> bool {
        let selected = || rows(ctx.catalog).into_iter().nth(self.cursor.selected);
        match action {
            KeyAction::Back | KeyAction::Choose => self.seeds.is_some(),
            KeyAction::NewAgent => ctx.capabilities.has(Capability::Drive),
            KeyAction::RunAgent => {
                ctx.capabilities.has(Capability::Drive)
                    && matches!(selected(), Some(DefinitionRow::Agent(agent)) if agent.shadowed_by.is_none())
            }
            KeyAction::EditAgent => selected().is_some_and(|row| row.editable_path().is_some()),
            _ => action.row().context == KeyContext::List || matches!(action, KeyAction::PageUp | KeyAction::PageDown),
        }
    }

    fn update(&mut self, update: &Update, _: &ViewContext) -> Vec<ViewEffect> {
        match update {
            Update::Session { change: Change::AgentFile(path), .. } => vec![edit(path)],
            _ => Vec::new(),
        }
    }
}

fn edit(path: &str) -> ViewEffect {
    ViewEffect::Terminal(TerminalRequest::Edit(EditTarget::File(path.into())))
}
