//! The session list: ours and Claude Code's, with the selected one's tree.

mod findings;
mod previews;
mod rows;
mod welcome;

use nucleo_matcher::{
    Config, Matcher, Utf32Str,
    pattern::{AtomKind, CaseMatching, Normalization, Pattern},
};
use ratatui::{
    buffer::Buffer,
    layout::Rect,
    text::{Line, Span},
};

use self::{findings::Findings, previews::Previews};
use super::{
    parts,
    scroll::{ListCursor, Scroll},
};
use crate::{
    protocol::{Command, SessionListing, Totals, Update},
    session::{Agent, SessionId, format},
    tui::{
        keys::{KeyAction, KeyContext},
        pane::{View, ViewContext, ViewEffect, ViewInput},
        text,
    },
};

/// How many live sessions the overview shows the agents of at once.
const LIVE_TREES: usize = 12;

#[derive(Clone, Copy, PartialEq)]
enum ListScope {
    Folder,
    All,
    Live,
}

#[derive(Default)]
pub struct Sessions {
    /// Every session, or `None` until the first list arrives.
    all: Option<Vec<SessionListing>>,
    /// Places in `all`, in the order shown.
    shown: Vec<usize>,
    /// Which sessions the user chose to list. By default this folder's, or all if this folder has none.
    scope: Option<ListScope>,
    filter: String,
    findings: Findings,
    /// Whether the view opens with the input for a search.
    begins_with_search: bool,
    cursor: ListCursor,
    /// The row that the user moved to, which stays selected as the list changes around it.
    picked: Option<SessionId>,
    /// The session that the one-line input renames; without one, the input filters the list.
    renaming: Option<SessionId>,
    previews: Previews,
    details: Scroll,
}

impl Sessions {
    pub fn searching() -> Self {
        Self { scope: Some(ListScope::All), begins_with_search: true, ..Self::default() }
    }

    fn listings(&self) -> &[SessionListing] {
        self.all.as_deref().unwrap_or_default()
    }

    fn selected(&self) -> Option<&SessionListing> {
        self.listings().get(*self.shown.get(self.cursor.selected)?)
    }

    fn scope(&self, ctx: &ViewContext) -> ListScope {
        let has_own = || self.listings().iter().any(|listing| listing.cwd == ctx.options.cwd);
        self.scope.unwrap_or_else(|| if has_own() { ListScope::Folder } else { ListScope::All })
    }

    fn refilter(&mut self, ctx: &ViewContext) {
        let scope = self.scope(ctx);
        let within = self.listings().iter().enumerate().filter(|(_, listing)| match scope {
            ListScope::Folder => listing.cwd == ctx.options.cwd,
            ListScope::All => true,
            ListScope::Live => listing.live,
        });
        let pattern = Pattern::new(&self.filter, CaseMatching::Ignore, Normalization::Smart, AtomKind::Fuzzy);
        let mut matcher = Matcher::new(Config::DEFAULT);
        let mut letters = Vec::new();
        let scored = within.filter_map(|(index, listing)| {
            let folder = parts::from_home(&listing.cwd, ctx);
            let words = format!("{} {folder} {}", listing.title, listing.branch.as_deref().unwrap_or(""));
            let matches_id = self.filter.len() >= 4 && listing.id.as_str().contains(self.filter.trim());
            let score = pattern.score(Utf32Str::new(&words, &mut letters), &mut matcher);
            let is_in_name =
                || self.filter.split_whitespace().all(|word| words.to_lowercase().contains(&word.to_lowercase()));
            // Scattered letters of a title mean less than whole words that were said, which are listed newest first.
            let rank = match score {
                _ if matches_id => (0, None),
                Some(_) if is_in_name() => (1, score),
                _ if self.findings.has(&listing.id) => (2, None),
                _ => (3, Some(score?)),
            };
            Some(((rank.0, std::cmp::Reverse(rank.1)), index))
        });
        let mut scored: Vec<_> = scored.collect();
        scored.sort_unstable();
        self.shown = scored.into_iter().map(|(_, index)| index).collect();
        let picked = self.shown.iter().position(|index| Some(&self.listings()[*index].id) == self.picked.as_ref());
        self.cursor.selected = picked.unwrap_or(if self.picked.is_some() { self.cursor.selected } else { 0 });
        self.cursor.selected = self.cursor.selected.min(self.shown.len().saturating_sub(1));
    }

    fn set_filter(&mut self, filter: &str, ctx: &ViewContext) -> Vec<ViewEffect> {
        let search = self.findings.search_for(filter);
        if self.filter != filter {
            self.filter = filter.into();
            self.picked = None;
            self.refilter(ctx);
        }
        search.into_iter().chain(self.ask_for_previews(ctx)).collect()
    }

    fn act_on_selected(&mut self, action: KeyAction, ctx: &ViewContext) -> Option<ViewEffect> {
        let listing = self.selected()?.clone();
        let session = listing.id.clone();
        self.picked = Some(session.clone());
        let can_attach = if listing.live { listing.is_stored_by_brood() } else { can_be_run(&listing, ctx) };
        Some(match action {
            KeyAction::OpenSession if can_attach => ViewEffect::Send(Command::Resume(session)),
            KeyAction::OpenSession | KeyAction::WatchSession => ViewEffect::Send(Command::Watch(session)),
            KeyAction::Pin => ViewEffect::Send(Command::Pin { session, pinned: !listing.pinned }),
            KeyAction::Export => ViewEffect::Send(Command::Export { session, path: None }),
            KeyAction::Rename => {
                self.renaming = Some(session);
                ViewEffect::Ask { label: "title".into(), text: listing.title }
            }
            KeyAction::Delete => ViewEffect::Confirm {
                question: format!(
                    "Delete “{}” with its transcripts and checkpoints?",
                    format::excerpt(rows::title(&listing), 40)
                ),
                then: vec![ViewEffect::Send(Command::Delete(session))],
            },
            _ => return None,
        })
    }

    fn top_line(&self, width: usize, ctx: &ViewContext) -> Line<'static> {
        let theme = ctx.theme;
        let scope = self.scope(ctx);
        let tabs = [(ListScope::Folder, " this folder "), (ListScope::All, " all "), (ListScope::Live, " live ")];
        let mut left: Vec<_> =
            tabs.map(|(tab, name)| Span::styled(name, if tab == scope { theme.badge } else { theme.dim })).into();
        if !self.filter.is_empty() {
            left.push(Span::styled(format!("  /{}", self.filter), theme.accent));
        }
        let (all, live) = (self.listings(), || self.listings().iter().filter(|listing| listing.live));
        let sum = |count: fn(&Totals) -> usize| {
            live().filter_map(|listing| listing.totals.as_ref()).map(count).sum::<usize>()
        };
        let totalled = all.iter().filter(|listing| listing.totals.is_some()).count();
        let waiting = sum(|totals| totals.needs_you);
        let alarms = sum(|totals| totals.alarms);
        let facts = [
            (waiting, if waiting == 1 { "needs you" } else { "need you" }, theme.attention),
            (alarms, if alarms == 1 { "alarm" } else { "alarms" }, theme.alarm),
            (sum(|totals| totals.running), "running", theme.text),
            (live().count(), "live", theme.text),
        ];
        let facts = facts.into_iter().filter(|fact| fact.0 > 0);
        let mut right: Vec<_> =
            facts.map(|(count, words, style)| Span::styled(format!("{count} {words}  "), style)).collect();
        right.push(match totalled < all.len() {
            _ if self.findings.is_searching() => Span::styled("searching transcripts…", theme.accent),
            true => Span::styled(format!("totalling {totalled}/{}", all.len()), theme.accent),
            false => Span::styled(format::count(self.shown.len(), "session"), theme.dim),
        });
        let room = width.saturating_sub(text::spans_width(&left) + 1);
        text::spread(left, text::fit(right, room).spans, width)
    }

    fn empty_words(&self, ctx: &ViewContext) -> String {
        let wider = format!("{} shows other sessions.", ctx.keys.label(KeyAction::SessionScope));
        match self.all.as_deref() {
            None => "Looking for sessions…".into(),
            Some([]) => "No sessions yet. brood's own and Claude Code's appear here as they start.".into(),
            _ if self.findings.is_searching() => "Searching transcripts…".into(),
            _ if self.findings.count() > 0 => {
                format!(
                    "That was said in {}, but in none of these; {wider}",
                    format::count(self.findings.count(), "session")
                )
            }
            _ if !self.filter.is_empty() => format!("Nothing matches the filter; {wider}"),
            _ if self.scope(ctx) == ListScope::Live => format!("No session is running; {wider}"),
            _ => format!("This folder has no sessions; {wider}"),
        }
    }

    /// The sessions whose trees are shown: the selected one and, in the overview, the other live ones after it.
    fn previewed(&self, ctx: &ViewContext) -> Vec<&SessionListing> {
        let count = if self.scope(ctx) == ListScope::Live { LIVE_TREES } else { 1 };
        let (above, rest) = self.shown.split_at(self.cursor.selected.min(self.shown.len()));
        rest.iter().chain(above).take(count).map(|index| &self.listings()[*index]).collect()
    }

    fn ask_for_previews(&mut self, ctx: &ViewContext) -> Vec<ViewEffect> {
        let mut previews = std::mem::take(&mut self.previews);
        let effects = previews.want(&self.previewed(ctx));
        self.previews = previews;
        effects
    }
}

impl View for Sessions {
    fn title(&self, _: &ViewContext) -> String {
        "sessions".into()
    }

    fn draw(&mut self, area: Rect, buffer: &mut Buffer, ctx: &ViewContext) {
        let mut area = parts::padded(area);
        let theme = ctx.theme;
        let width = usize::from(area.width);
        if !ctx.options.can_run {
            area = parts::draw_top(&[welcome::card(width, ctx), vec![Line::default()]].concat(), area, buffer);
        }
        let area = parts::draw_top(&[self.top_line(width, ctx)], area, buffer);
        if self.shown.is_empty() {
            let words = text::wrap_text(&format!("\n{}", self.empty_words(ctx)), theme.dim, width);
            return text::draw(&words, area, buffer);
        }
        let (list, side) = parts::stack(area, self.shown.len() + 1, buffer, theme);
        let table = rows::table(width, self.scope(ctx) != ListScope::Folder, self.findings.count() > 0);
        let visible = self.cursor.visible(self.shown.len(), parts::draw_top(&[table.header(theme)], list, buffer));
        let rows: Vec<_> = self.shown[visible]
            .iter()
            .map(|index| rows::row(&self.listings()[*index], &self.findings, &table, ctx))
            .collect();
        self.cursor.draw(&rows, self.shown.len(), buffer, theme);
        let shows: fn(&Agent) -> bool = if self.scope(ctx) == ListScope::Live { Agent::is_at_work } else { |_| true };
        let trees = self.previewed(ctx).into_iter().map(|listing| {
            let mut lines = self.previews.lines(listing, shows, width, ctx);
            if let Some(said) = self.findings.excerpt(&listing.id, theme.text, theme.found) {
                lines.splice(1..1, text::wrap(&said, width));
            }
            lines
        });
        self.details.draw(trees.collect::<Vec<_>>().join(&Line::default()), side, buffer, theme);
    }

    fn handle(&mut self, input: ViewInput, ctx: &ViewContext) -> Vec<ViewEffect> {
        match input {
            ViewInput::Opened => {
                let mut effects = vec![ViewEffect::Send(Command::FollowList(true))];
                if self.begins_with_search {
                    effects.extend(self.handle(ViewInput::Key(KeyAction::FilterSessions), ctx));
                }
                return effects;
            }
            ViewInput::Closed => return vec![ViewEffect::Send(Command::FollowList(false))],
            ViewInput::Typed(title) if let Some(session) = self.renaming.take() => {
                return vec![ViewEffect::Send(Command::Rename { session, title: title.trim().into() })];
            }
            ViewInput::Typing(_) if self.renaming.is_some() => {}
            ViewInput::Cancelled if self.renaming.is_some() => self.renaming = None,
            ViewInput::Typing(filter) | ViewInput::Typed(filter) => return self.set_filter(filter, ctx),
            ViewInput::Cancelled | ViewInput::Key(KeyAction::Back) => return self.set_filter("", ctx),
            ViewInput::Key(KeyAction::FilterSessions) => {
                return vec![ViewEffect::Ask { label: "search".into(), text: self.filter.clone() }];
            }
            ViewInput::Key(KeyAction::NewSession) => {
                return vec![ViewEffect::Send(Command::New { folder: None, prompt: None })];
            }
            ViewInput::Key(KeyAction::Demo) => return vec![ViewEffect::Send(Command::Demo)],
            ViewInput::Key(KeyAction::SessionScope) => {
                self.scope = Some(match self.scope(ctx) {
                    ListScope::Folder => ListScope::All,
                    ListScope::All => ListScope::Live,
                    ListScope::Live => ListScope::Folder,
                });
                self.picked = None;
                self.refilter(ctx);
            }
            ViewInput::Key(action) if action.row().context == KeyContext::Sessions => {
                return self.act_on_selected(action, ctx).into_iter().collect();
            }
            ViewInput::Mouse(_) if self.details.claims(input) => self.details.handle(input),
            _ if self.cursor.handle(input, self.shown.len()) => {
                (self.picked, self.details) = (self.selected().map(|listing| listing.id.clone()), Scroll::default());
            }
            _ => {}
        }
        self.ask_for_previews(ctx)
    }

    fn context(&self) -> KeyContext {
        KeyContext::Sessions
    }

    fn offers(&self, action: KeyAction, ctx: &ViewContext) -> bool {
        let is_ours = self.selected().is_some_and(|listing| listing.is_stored_by_brood());
        match action {
            KeyAction::Back => !self.filter.is_empty(),
            KeyAction::NewSession => ctx.options.can_run || ctx.options.has_claude_code,
            KeyAction::OpenSession | KeyAction::Export | KeyAction::Rename | KeyAction::Pin => {
                self.selected().is_some()
            }
            KeyAction::WatchSession => self.selected().is_some_and(|listing| can_be_run(listing, ctx)),
            KeyAction::Delete => is_ours && self.selected().is_some_and(|listing| !listing.live),
            KeyAction::FilterSessions | KeyAction::SessionScope => !self.listings().is_empty(),
            _ => {
                action.row().context == KeyContext::List
                    || matches!(action, KeyAction::PageUp | KeyAction::PageDown | KeyAction::Demo)
            }
        }
    }

    fn update(&mut self, update: &Update, ctx: &ViewContext) -> Vec<ViewEffect> {
        match update {
            Update::Sessions(listings) => {
                self.all = Some(listings.clone());
                self.refilter(ctx);
                return self.ask_for_previews(ctx);
            }
            Update::Found { query, excerpts, is_last } => {
                self.findings.receive(query, excerpts, *is_last);
                self.refilter(ctx);
                return self.ask_for_previews(ctx);
            }
            Update::Preview(session) => self.previews.receive(session),
            _ => {}
        }
        Vec::new()
    }
}

/// Whether what would run the session is at hand.
fn can_be_run(listing: &SessionListing, ctx: &ViewContext) -> bool {
    if listing.needs_claude_code() { ctx.options.has_claude_code } else { ctx.options.can_run }
}
