//! The session list: ours and Claude Code's, with the selected one's tree.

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

use self::previews::Previews;
use super::{
    parts,
    scroll::{Cursor, Scroll},
};
use crate::{
    protocol::{Command, SessionListing, Totals, Update},
    session::{Agent, SessionId, Source, format},
    tui::{
        keys::{Act, Context},
        pane::{Effect, Input, Scene, View},
        text,
    },
};

/// How many live sessions the overview shows the agents of at once.
const LIVE_TREES: usize = 12;

#[derive(Clone, Copy, PartialEq)]
enum Reach {
    Folder,
    All,
    Live,
}

#[derive(Default)]
pub struct Sessions {
    /// `None` until the first list arrives.
    all: Option<Vec<SessionListing>>,
    /// Places in `all`, in the order shown.
    shown: Vec<usize>,
    /// Until the user picks one it is this folder, or all where this folder has no session.
    reach: Option<Reach>,
    filter: String,
    cursor: Cursor,
    /// The row that the user moved to, which stays selected as the list changes around it.
    picked: Option<SessionId>,
    /// The session that the one-line input renames; without one it filters.
    renaming: Option<SessionId>,
    previews: Previews,
    details: Scroll,
}

impl Sessions {
    fn listings(&self) -> &[SessionListing] {
        self.all.as_deref().unwrap_or_default()
    }

    fn selected(&self) -> Option<&SessionListing> {
        self.listings().get(*self.shown.get(self.cursor.selected)?)
    }

    fn reach(&self, scene: &Scene) -> Reach {
        let has_own = || self.listings().iter().any(|listing| listing.cwd == scene.options.cwd);
        self.reach.unwrap_or_else(|| if has_own() { Reach::Folder } else { Reach::All })
    }

    fn refilter(&mut self, scene: &Scene) {
        let reach = self.reach(scene);
        let within = self.listings().iter().enumerate().filter(|(_, listing)| match reach {
            Reach::Folder => listing.cwd == scene.options.cwd,
            Reach::All => true,
            Reach::Live => listing.live,
        });
        let pattern = Pattern::new(&self.filter, CaseMatching::Ignore, Normalization::Smart, AtomKind::Fuzzy);
        let (mut matcher, mut letters) = (Matcher::new(Config::DEFAULT), Vec::new());
        let scored = within.filter_map(|(index, listing)| {
            let folder = parts::from_home(&listing.cwd, scene);
            let words = format!("{} {folder} {}", listing.title, listing.branch.as_deref().unwrap_or(""));
            let by_id =
                (self.filter.len() >= 4 && listing.id.as_str().contains(self.filter.trim())).then_some(u32::MAX);
            Some((
                std::cmp::Reverse(by_id.or(pattern.score(Utf32Str::new(&words, &mut letters), &mut matcher))?),
                index,
            ))
        });
        let mut scored: Vec<_> = scored.collect();
        scored.sort_unstable();
        self.shown = scored.into_iter().map(|(_, index)| index).collect();
        let picked = self.shown.iter().position(|index| Some(&self.listings()[*index].id) == self.picked.as_ref());
        self.cursor.selected = picked.unwrap_or(if self.picked.is_some() { self.cursor.selected } else { 0 });
        self.cursor.selected = self.cursor.selected.min(self.shown.len().saturating_sub(1));
    }

    fn set_filter(&mut self, filter: &str, scene: &Scene) {
        if self.filter != filter {
            (self.filter, self.picked) = (filter.into(), None);
            self.refilter(scene);
        }
    }

    fn act_on_selected(&mut self, act: Act, scene: &Scene) -> Option<Effect> {
        let listing = self.selected()?.clone();
        let session = listing.id.clone();
        self.picked = Some(session.clone());
        let can_resume = listing.source == Source::Brood && scene.options.can_run && !listing.live;
        Some(match act {
            Act::OpenSession if can_resume => Effect::Send(Command::Resume(session)),
            Act::OpenSession | Act::WatchSession => Effect::Send(Command::Watch(session)),
            Act::Pin => Effect::Send(Command::Pin { session, pinned: !listing.pinned }),
            Act::Export => Effect::Send(Command::Export { session, path: None }),
            Act::Rename => {
                self.renaming = Some(session);
                Effect::Ask { label: "title".into(), text: listing.title }
            }
            Act::Delete => Effect::Confirm {
                question: format!(
                    "Delete “{}” with its transcripts and checkpoints?",
                    format::excerpt(rows::title(&listing), 40)
                ),
                then: vec![Effect::Send(Command::Delete(session))],
            },
            _ => return None,
        })
    }

    fn top_line(&self, width: usize, scene: &Scene) -> Line<'static> {
        let (theme, reach) = (scene.theme, self.reach(scene));
        let tabs = [(Reach::Folder, " this folder "), (Reach::All, " all "), (Reach::Live, " live ")];
        let mut left: Vec<_> =
            tabs.map(|(tab, name)| Span::styled(name, if tab == reach { theme.badge } else { theme.dim })).into();
        left.extend((!self.filter.is_empty()).then(|| Span::styled(format!("  /{}", self.filter), theme.accent)));
        let (all, live) = (self.listings(), || self.listings().iter().filter(|listing| listing.live));
        let sum = |count: fn(&Totals) -> usize| {
            live().filter_map(|listing| listing.totals.as_ref()).map(count).sum::<usize>()
        };
        let totalled = all.iter().filter(|listing| listing.totals.is_some()).count();
        let alarms = sum(|totals| totals.alarms);
        let facts = [
            (sum(|totals| totals.needs_you), "needs you", theme.attention),
            (alarms, if alarms == 1 { "alarm" } else { "alarms" }, theme.alarm),
            (sum(|totals| totals.running), "running", theme.text),
            (live().count(), "live", theme.text),
        ];
        let facts = facts.into_iter().filter(|fact| fact.0 > 0);
        let mut right: Vec<_> =
            facts.map(|(count, words, style)| Span::styled(format!("{count} {words}  "), style)).collect();
        right.push(match totalled < all.len() {
            true => Span::styled(format!("totalling {totalled}/{}", all.len()), theme.accent),
            false => Span::styled(format::count(self.shown.len(), "session"), theme.dim),
        });
        let room = width.saturating_sub(text::spans_width(&left) + 1);
        text::spread(left, text::fit(right, room).spans, width)
    }

    fn empty_words(&self, scene: &Scene) -> String {
        let wider = format!("{} shows other sessions.", scene.keys.label(Act::SessionScope));
        match self.all.as_deref() {
            None => "Looking for sessions…".into(),
            Some([]) => "No sessions yet. brood's own and Claude Code's appear here as they start.".into(),
            _ if !self.filter.is_empty() => format!("Nothing matches the filter; {wider}"),
            _ if self.reach(scene) == Reach::Live => format!("No session is running; {wider}"),
            _ => format!("This folder has no sessions; {wider}"),
        }
    }

    /// The sessions whose trees are shown: the selected one and, in the overview, the other live ones after it.
    fn previewed(&self, scene: &Scene) -> Vec<&SessionListing> {
        let count = if self.reach(scene) == Reach::Live { LIVE_TREES } else { 1 };
        let (above, rest) = self.shown.split_at(self.cursor.selected.min(self.shown.len()));
        rest.iter().chain(above).take(count).map(|index| &self.listings()[*index]).collect()
    }

    fn ask_for_previews(&mut self, scene: &Scene) -> Vec<Effect> {
        let mut previews = std::mem::take(&mut self.previews);
        let effects = previews.want(&self.previewed(scene));
        self.previews = previews;
        effects
    }
}

impl View for Sessions {
    fn title(&self, _: &Scene) -> String {
        "sessions".into()
    }

    fn draw(&mut self, area: Rect, buffer: &mut Buffer, scene: &Scene) {
        let (mut area, theme) = (parts::padded(area), scene.theme);
        let width = usize::from(area.width);
        if !scene.options.can_run {
            area = parts::draw_top(&[welcome::card(width, scene), vec![Line::default()]].concat(), area, buffer);
        }
        let area = parts::draw_top(&[self.top_line(width, scene)], area, buffer);
        if self.shown.is_empty() {
            let words = text::wrap_text(&format!("\n{}", self.empty_words(scene)), theme.dim, width);
            return text::draw(&words, area, buffer);
        }
        let (list, side) = parts::stack(area, self.shown.len() + 1, buffer, theme);
        let table = rows::table(width, self.reach(scene) != Reach::Folder);
        let visible = self.cursor.visible(self.shown.len(), parts::draw_top(&[table.header(theme)], list, buffer));
        let rows: Vec<_> =
            self.shown[visible].iter().map(|index| rows::row(&self.listings()[*index], &table, scene)).collect();
        self.cursor.draw(&rows, self.shown.len(), buffer, theme);
        let shows: fn(&Agent) -> bool = if self.reach(scene) == Reach::Live { Agent::is_at_work } else { |_| true };
        let trees = self.previewed(scene).into_iter().map(|listing| self.previews.lines(listing, shows, width, scene));
        self.details.draw(trees.collect::<Vec<_>>().join(&Line::default()), side, buffer, theme);
    }

    fn handle(&mut self, input: Input, scene: &Scene) -> Vec<Effect> {
        match input {
            Input::Opened => return vec![Effect::Send(Command::FollowList(true))],
            Input::Closed => return vec![Effect::Send(Command::FollowList(false))],
            Input::Typed(title) if let Some(session) = self.renaming.take() => {
                return vec![Effect::Send(Command::Rename { session, title: title.trim().into() })];
            }
            Input::Typing(_) if self.renaming.is_some() => {}
            Input::Cancelled if self.renaming.is_some() => self.renaming = None,
            Input::Typing(filter) | Input::Typed(filter) => self.set_filter(filter, scene),
            Input::Cancelled | Input::Act(Act::Back) => self.set_filter("", scene),
            Input::Act(Act::FilterSessions) => {
                return vec![Effect::Ask { label: "filter".into(), text: self.filter.clone() }];
            }
            Input::Act(Act::NewSession) => return vec![Effect::Send(Command::New)],
            Input::Act(Act::Demo) => return vec![Effect::Send(Command::Demo)],
            Input::Act(Act::SessionScope) => {
                self.reach = Some(match self.reach(scene) {
                    Reach::Folder => Reach::All,
                    Reach::All => Reach::Live,
                    Reach::Live => Reach::Folder,
                });
                self.picked = None;
                self.refilter(scene);
            }
            Input::Act(act) if act.row().context == Context::Sessions => {
                return self.act_on_selected(act, scene).into_iter().collect();
            }
            Input::Mouse(_) if self.details.claims(input) => self.details.handle(input),
            _ if self.cursor.handle(input, self.shown.len()) => {
                (self.picked, self.details) = (self.selected().map(|listing| listing.id.clone()), Scroll::default());
            }
            _ => {}
        }
        self.ask_for_previews(scene)
    }

    fn context(&self) -> Context {
        Context::Sessions
    }

    fn offers(&self, act: Act, scene: &Scene) -> bool {
        let is_ours = self.selected().is_some_and(|listing| listing.source == Source::Brood);
        match act {
            Act::Back => !self.filter.is_empty(),
            Act::NewSession => scene.options.can_run,
            Act::OpenSession | Act::Export | Act::Rename | Act::Pin => self.selected().is_some(),
            Act::WatchSession => is_ours && scene.options.can_run,
            Act::Delete => is_ours && self.selected().is_some_and(|listing| !listing.live),
            Act::FilterSessions | Act::SessionScope => !self.listings().is_empty(),
            _ => act.row().context == Context::List || matches!(act, Act::PageUp | Act::PageDown | Act::Demo),
        }
    }

    fn update(&mut self, update: &Update, scene: &Scene) -> Vec<Effect> {
        match update {
            Update::Sessions(listings) => {
                self.all = Some(listings.clone());
                self.refilter(scene);
                return self.ask_for_previews(scene);
            }
            Update::Preview(session) => self.previews.receive(session),
            _ => {}
        }
        Vec::new()
    }
}
