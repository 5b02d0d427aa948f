//! The lines that name sessions when a screen opens or closes, so that none is forgotten.

use super::say;
use crate::{
    monitor::SessionDirectory,
    protocol::socket::SessionSummary,
    session::{Spend, format},
};

/// How many running sessions are named one by one.
const MOST_NAMED: usize = 5;

/// Prints how to resume each session that has ended, and how to attach to those that go on.
pub fn print(ended: &[SessionSummary], directory: &SessionDirectory) {
    let paragraphs = ended.iter().map(how_to_resume).chain(still_running(directory));
    for paragraph in paragraphs {
        // After a hang-up there is no terminal left to tell.
        let _ = say(&format::printable(&paragraph));
    }
}

fn how_to_resume(summary: &SessionSummary) -> String {
    let mut text = format!(
        "{}\n  {}, {} tokens, {}\n  brood --resume {}",
        format::excerpt(&summary.title, 60),
        cost(&summary.spend),
        format::tokens(summary.spend.usage.total()),
        format::count(summary.subagents, "subagent"),
        summary.id
    );
    if !summary.is_whole {
        text += &format!("\n{}", SessionSummary::NOT_WHOLE);
    }
    text
}

/// Names the sessions that run with no screen attached, each with its cost and the command that attaches to it.
pub fn still_running(directory: &SessionDirectory) -> Option<String> {
    let running = directory.detached();
    if running.is_empty() {
        return None;
    }
    let mut text = format!("{} still running:", format::count(running.len(), "session"));
    for listing in running.iter().take(MOST_NAMED) {
        let id = listing.id.short();
        let Some(totals) = &listing.totals else { continue };
        let needs_you = if totals.needs_you > 0 { ", needs you" } else { "" };
        text += &format!(
            "\n  brood attach {id}  {}{needs_you}  {}",
            cost(&totals.spend),
            format::excerpt(&listing.title, 40)
        );
    }
    if running.len() > MOST_NAMED {
        text += &format!("\n  and {} more; `brood board` shows them all", running.len() - MOST_NAMED);
    }
    Some(text)
}

fn cost(spend: &Spend) -> String {
    spend.cost_usd().map_or("no known price".into(), |_| format::spend(spend))
}
