//! The overlays, and the tabs of an open agent.

mod board;
mod changes;
mod context;
mod cost;
mod definitions;
mod diff_pager;
mod parts;
mod permissions;
mod rewind;
mod scroll;
mod servers;
mod sessions;
mod table;
mod tabs;
mod team;
#[cfg(test)]
pub mod test_support;
#[cfg(test)]
mod tests;
mod themes;
mod timeline;
mod usage;

pub use parts::{from_home, short_path};

use super::pane::View;
use crate::session::AgentId;

pub fn context(agent: AgentId) -> Box<dyn View> {
    Box::new(context::ContextView::new(agent))
}

pub fn board() -> Box<dyn View> {
    Box::<board::Board>::default()
}

/// The session list, opened to search all sessions.
pub fn session_search() -> Box<dyn View> {
    Box::new(sessions::Sessions::searching())
}

pub fn cost() -> Box<dyn View> {
    Box::<cost::Cost>::default()
}

pub fn team() -> Box<dyn View> {
    Box::<team::TeamView>::default()
}

pub fn timeline() -> Box<dyn View> {
    Box::<timeline::Timeline>::default()
}

pub fn usage() -> Box<dyn View> {
    Box::new(usage::UsageView::new(jiff::tz::TimeZone::system()))
}

pub fn definitions() -> Box<dyn View> {
    Box::<definitions::Definitions>::default()
}

pub fn permissions() -> Box<dyn View> {
    Box::<permissions::PermissionsView>::default()
}

pub fn servers() -> Box<dyn View> {
    Box::<servers::ServersView>::default()
}

pub fn sessions() -> Box<dyn View> {
    Box::<sessions::Sessions>::default()
}

pub fn rewind() -> Box<dyn View> {
    Box::<rewind::RewindView>::default()
}

pub fn themes() -> Box<dyn View> {
    Box::<themes::Themes>::default()
}

/// What the session changed, or only the share of a subagent.
pub fn changes(agent: AgentId) -> Box<dyn View> {
    Box::new(changes::ChangesView::new(agent))
}

pub fn brief(agent: AgentId) -> Box<dyn View> {
    Box::new(tabs::Brief::new(agent))
}

pub fn files(agent: AgentId) -> Box<dyn View> {
    Box::new(tabs::AgentPage::files(agent))
}

pub fn tools(agent: AgentId) -> Box<dyn View> {
    Box::new(tabs::AgentPage::tools(agent))
}
