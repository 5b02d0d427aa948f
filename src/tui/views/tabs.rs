//! The tabs of an open agent beside its transcript: its brief and reports, its files, and its tools.

use std::rc::Rc;

use ratatui::{
    buffer::Buffer,
    layout::Rect,
    text::{Line, Span},
};

use super::{
    parts::{self, field, heading},
    scroll::Scroll,
};
use crate::{
    session::{Agent, AgentId, Entry, Origin, estimate_tokens, format},
    tui::{
        keys::{KeyAction, KeyContext},
        markdown::{Format, LongText},
        pane::{View, ViewContext, ViewEffect, ViewInput},
        text,
    },
};

pub struct Brief {
    agent: AgentId,
    scroll: Scroll,
    /// Each brief and report, in order, with its title.
    sections: Vec<(String, LongText)>,
    /// How many entries of the transcript have been looked at.
    read: usize,
    has_report: bool,
}

impl Brief {
    pub fn new(agent: AgentId) -> Self {
        Self { agent, scroll: Scroll::default(), sections: Vec::new(), read: 0, has_report: false }
    }

    fn read(&mut self, entries: &[Entry]) {
        let is_partial = entries.first() == Some(&Entry::Omitted);
        if is_partial || entries.len() < self.read {
            *self = Self::new(self.agent.clone());
        }
        if is_partial {
            return;
        }
        let section = |title: &str, text: &str| {
            let title = format!("{title}, ~{} tokens", format::tokens(estimate_tokens(text)));
            (title, LongText::new(text, Format::Markdown))
        };
        for entry in &entries[self.read..] {
            match entry {
                Entry::Message(message) => {
                    let briefs = message.blocks.iter().filter(|block| block.origin == Origin::Brief);
                    let briefs = briefs.filter_map(|block| block.content.as_text());
                    self.sections.extend(briefs.map(|brief| section("Brief", brief)));
                }
                Entry::Report { run, text } => {
                    let title = if *run == 0 { "Report".into() } else { format!("Report of run {}", run + 1) };
                    self.sections.push(section(&title, text));
                    self.has_report = true;
                }
                Entry::Begin(_) | Entry::Note { .. } | Entry::Omitted => {}
            }
        }
        self.read = entries.len();
    }
}

impl View for Brief {
    fn title(&self, _: &ViewContext) -> String {
        "brief and report".into()
    }

    fn draw(&mut self, area: Rect, buffer: &mut Buffer, ctx: &ViewContext) {
        let area = parts::padded(area);
        let theme = ctx.theme;
        let width = usize::from(area.width);
        self.read(ctx.entries.get(&self.agent).map_or(&[], Vec::as_slice));
        let outlook = match ctx.session.agent(&self.agent) {
            Some(agent) if agent.parent.is_none() => "The main conversation has no brief and makes no report.",
            Some(agent) if agent.is_at_work() => "Its report will appear here when it ends.",
            _ if self.has_report => "",
            _ => "It made no report.",
        };
        let sections = self.sections.iter_mut().flat_map(|(title, document)| {
            let (above, below): (Rc<[_]>, Rc<[_]>) =
                (Rc::new([heading(title, width, theme)]), Rc::new([Line::default()]));
            std::iter::once(above).chain(document.pieces(width, theme)).chain([below])
        });
        let outlook = if outlook.is_empty() { None } else { Some(text::wrap_text(outlook, theme.dim, width).into()) };
        self.scroll.draw_pieces(sections.chain(outlook), area, buffer, theme);
    }

    fn handle(&mut self, input: ViewInput, _: &ViewContext) -> Vec<ViewEffect> {
        self.scroll.handle(input);
        match (input, self.sections.last()) {
            (ViewInput::Key(KeyAction::CopyView), Some((_, document))) => {
                vec![ViewEffect::Copy(document.text().into())]
            }
            _ => Vec::new(),
        }
    }

    fn offers(&self, action: KeyAction, _: &ViewContext) -> bool {
        let scrolls =
            action.row().context == KeyContext::List || matches!(action, KeyAction::PageUp | KeyAction::PageDown);
        scrolls || action == KeyAction::CopyView && !self.sections.is_empty()
    }

    fn agent(&self) -> Option<&AgentId> {
        Some(&self.agent)
    }

    fn needs_earlier(&self, _: &[Entry]) -> bool {
        true
    }

    fn is_settling(&self) -> bool {
        self.sections.iter().any(|(_, document)| document.is_settling())
    }
}

/// A page of what the session knows about an agent.
pub struct AgentPage {
    agent: AgentId,
    scroll: Scroll,
    title: &'static str,
    page: fn(&Agent, usize, &ViewContext) -> Vec<Line<'static>>,
}

impl AgentPage {
    pub fn files(agent: AgentId) -> Self {
        Self { agent, scroll: Scroll::default(), title: "files", page: files }
    }

    pub fn tools(agent: AgentId) -> Self {
        Self { agent, scroll: Scroll::default(), title: "tools", page: tools }
    }
}

fn files(agent: &Agent, width: usize, ctx: &ViewContext) -> Vec<Line<'static>> {
    let theme = ctx.theme;
    let mut sections = Vec::new();
    for (title, changed, style) in [("Changed", true, theme.warning), ("Read", false, theme.text)] {
        let paths: Vec<_> = agent.files.iter().filter(|file| *file.1 == changed).map(|file| file.0).collect();
        let row = |path: &&String| {
            let conflict = agent.conflict.as_ref().filter(|conflict| conflict.path == **path);
            let other =
                conflict.map(|conflict| format!("  ▲ also edited by {}", ctx.session.agents[conflict.other].label()));
            let path = Span::styled(text::truncate_start(&parts::short_path(path, ctx), width), style);
            text::fit([path, Span::styled(other.unwrap_or_default(), theme.alarm)], width)
        };
        if !paths.is_empty() {
            let title = heading(&format!("{title} {}", format::count(paths.len(), "file")), width, theme);
            sections.push(std::iter::once(title).chain(paths.iter().map(row)).collect());
        }
    }
    let none = if sections.is_empty() { "It has not read or changed a file. " } else { "" };
    sections.push(text::wrap_text(&format!("{none}Files touched by shell commands are not listed."), theme.dim, width));
    sections.join(&Line::default())
}

fn tools(agent: &Agent, width: usize, ctx: &ViewContext) -> Vec<Line<'static>> {
    let theme = ctx.theme;
    let profile = &agent.profile;
    let (served, built_in): (Vec<_>, Vec<_>) =
        profile.tools.iter().map(String::as_str).partition(|tool| tool.starts_with("mcp__"));
    let served: Vec<_> = served.iter().map(|tool| tool.trim_start_matches("mcp__").replacen("__", ":", 1)).collect();
    let facts = [
        ("Tools", if profile.tools.is_empty() { "not recorded".into() } else { built_in.join(", ") }),
        ("MCP", served.join(", ")),
        ("Calls", agent.call_count.to_string()),
        ("Model", agent.model().into()),
        ("Effort", profile.effort.clone().unwrap_or_default()),
        ("Turns", agent.turn_limit.map(|limit| format!("{} of at most {limit}", agent.turns())).unwrap_or_default()),
        ("Budget", format::budget(&agent.budget, &agent.subtree)),
        (
            "Worktree",
            agent.worktree.as_ref().map(|tree| format!("{}, from {}", tree.branch, tree.base)).unwrap_or_default(),
        ),
        ("Id", agent.spawn.name.as_ref().map_or(agent.id.to_string(), |name| format!("{}, named {name}", agent.id))),
    ];
    let facts = facts
        .iter()
        .filter(|fact| !fact.1.is_empty())
        .flat_map(|(label, value)| field(label, value, theme.text, width, theme));
    facts.chain(profile.notes.iter().flat_map(|note| field("Note", note, theme.warning, width, theme))).collect()
}

impl View for AgentPage {
    fn title(&self, _: &ViewContext) -> String {
        self.title.into()
    }

    fn draw(&mut self, area: Rect, buffer: &mut Buffer, ctx: &ViewContext) {
        let area = parts::padded(area);
        let page = ctx.session.agent(&self.agent).map(|agent| (self.page)(agent, area.width.into(), ctx));
        self.scroll.draw(page.unwrap_or_default(), area, buffer, ctx.theme);
    }

    fn handle(&mut self, input: ViewInput, _: &ViewContext) -> Vec<ViewEffect> {
        self.scroll.handle(input);
        Vec::new()
    }
}
