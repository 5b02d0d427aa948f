//! The trees below the session list: the selected session's, or what is at work in every live one.

use std::collections::HashMap;

use ratatui::text::{Line, Span};

use super::rows::title;
use crate::{
    protocol::{Command, SessionListing, Totals},
    session::{Agent, Millis, Session, SessionId, format, guard},
    tui::{
        pane::{ViewContext, ViewEffect},
        text,
        views::{
            parts,
            table::{Column, ColumnTable},
        },
    },
};

const AGENTS_SHOWN: usize = 200;
/// A busy session's figures are fetched again no more often than this. A change of state is fetched at once.
const REFRESH: Millis = 2_000;

#[derive(Default)]
pub struct Previews {
    /// The state in which each wanted session was asked for.
    asked: HashMap<SessionId, (Millis, Option<Totals>)>,
    trees: HashMap<SessionId, Session>,
}

impl Previews {
    /// Asks for those of these sessions that are missing or stale, and forgets all others.
    pub fn want(&mut self, listings: &[&SessionListing]) -> Vec<ViewEffect> {
        let state = |listing: &SessionListing| {
            let totals = listing.totals.clone().map(|totals| Totals { spend: Default::default(), ..totals });
            (listing.updated / REFRESH, totals)
        };
        let stale = listings.iter().filter(|listing| self.asked.get(&listing.id) != Some(&state(listing)));
        let effects = stale.map(|listing| ViewEffect::Send(Command::Preview(listing.id.clone()))).collect();
        self.asked = listings.iter().map(|listing| (listing.id.clone(), state(listing))).collect();
        self.trees.retain(|id, _| self.asked.contains_key(id));
        effects
    }

    pub fn receive(&mut self, session: &Session) {
        if self.asked.contains_key(&session.info.id) {
            self.trees.insert(session.info.id.clone(), session.clone());
        }
    }

    /// A session's title and place, and those of its agents that pass the test.
    pub fn lines(
        &self,
        listing: &SessionListing,
        shows: fn(&Agent) -> bool,
        width: usize,
        ctx: &ViewContext,
    ) -> Vec<Line<'static>> {
        let theme = ctx.theme;
        let branch = listing.branch.as_ref().map(|branch| format!(" on {branch}")).unwrap_or_default();
        let place =
            format!("  {}{branch} · {} · {}", parts::from_home(&listing.cwd, ctx), listing.source.label(), listing.id);
        let mut lines =
            vec![text::fit([Span::styled(title(listing), theme.strong), Span::styled(place, theme.dim)], width)];
        let Some(session) = self.trees.get(&listing.id) else { return lines };
        let alarms = guard::alarms(session, &ctx.options.preferences.guards, ctx.now);
        let columns = [
            Column::words("", 20, 0).up_to(52),
            Column::figure("", 10, 2),
            Column::words("", 8, 4),
            Column::figure("", 7, 1),
            Column::words("", 15, 0),
            Column::words("", 20, 3).up_to(width),
        ];
        let table = ColumnTable::new(columns, width);
        let mut agents = session.subtree(session.main()).filter(|agent| shows(agent));
        lines.extend(agents.by_ref().take(AGENTS_SHOWN).map(|agent| {
            let call = agent
                .open_calls
                .last()
                .map(|call| format!("{} {}", call.tool, format::path(&call.subject, &listing.cwd)));
            let (state, detail) = match alarms.iter().find(|alarm| alarm.agent == agent.id) {
                Some(alarm) => (Span::styled(format!("▲ {}", alarm.kind.name()), theme.alarm), alarm.evidence.clone()),
                None => (parts::status(agent, theme), call.unwrap_or_default()),
            };
            table.row([
                parts::tree_name(session, agent, theme),
                Line::styled(format::window(agent), theme.dim),
                text::gauge(agent.window_share(), 8, theme).into(),
                Line::styled(format::spend(&agent.spend), theme.text),
                state.into(),
                Line::styled(detail, theme.dim),
            ])
        }));
        let unlisted = agents.count();
        if unlisted > 0 {
            lines.push(Line::styled(format!("… and {unlisted} more"), theme.dim));
        }
        lines
    }
}
