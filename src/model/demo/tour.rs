//! The main agent's tour: size the folder up, start the agents, and write up what they report.

use serde_json::{Value, json};

use super::{
    ScriptedReply,
    findings::{self, Area, code},
    history::History,
    subagents::{self, AWAIT_BUILD, CHECK_UPKEEP, MAP_CODE},
};
use crate::session::format::count;

const STEPS: [&str; 3] = ["Size up the folder", "Map the code", "Check the upkeep"];
const TABLE_ROWS: usize = 4;
const RUNAWAY: &str = "wait for the build";
const TITLE: &str = "## The tour";
/// This fits the eight rows that the conversation has on the smallest screen.
const GUIDANCE: &str = "Each row is one agent, with its own window and its own bill.

**One is a runaway:** *wait for the build* repeats one call, and soon its row says `looping`. Press **Tab**, then \
**!** to jump to it, and **x** to stop it.

**Enter** opens any agent, and **c** shows what fills its window.";
const REPORT_NOTE: &str = "Only that report entered my window, not all that its agent read.";
const RUNAWAY_NOTE: &str = "*wait for the build* is still going round. **Tab**, **!** and **x** stop it, or brood pauses \
it at ten rounds.";
/// A fork gets this as an ordinary prompt, and searches for its longest word.
const FORK_BRIEF: &str = "Find where an error is used.";

pub fn is_wanted(prompt: &str) -> bool {
    prompt.split(|character: char| !character.is_alphabetic()).any(|word| word.eq_ignore_ascii_case("tour"))
}

pub fn play(history: &History) -> ScriptedReply {
    let Some(census) = history.answered_calls("Grep").into_iter().next() else {
        return ScriptedReply::say("I am a script, with a small window so that you can see it fill. The agents, the tools and your files are real, and nothing will be changed.")
            .call("TodoWrite", todos(&[false]))
            .call("Grep", findings::census());
    };
    let launches = history.answered_calls("Agent");
    let [code_lead, upkeep_lead, runaway, ..] = &launches[..] else {
        let job = |model, description, brief| subagents::agent("general-purpose", model, description, brief, true);
        return ScriptedReply::say(format!(
            "{} I'll start three agents, and a fork that knows all I know.",
            size(&census.result)
        ))
        .call("TodoWrite", todos(&[true, false, false]))
        .call("Agent", job("opus", "map the code", MAP_CODE))
        .call("Agent", job("sonnet", "check the upkeep", CHECK_UPKEEP))
        .call("Agent", job("sonnet", RUNAWAY, AWAIT_BUILD))
        .call("Agent", subagents::agent("fork", "sonnet", "find the error handling", FORK_BRIEF, true));
    };
    let reports = [code_lead, upkeep_lead].map(|launch| history.report_for(launch));
    let progress = todos(&[true, reports[0].is_some(), reports[1].is_some()]);
    if history.answered_calls("TodoWrite").last().is_none_or(|written| written.call.input != progress) {
        return ScriptedReply::say("A report is in.").call("TodoWrite", progress);
    }
    match reports {
        _ if history.has_said(TITLE) => {
            ScriptedReply::say("That report is in too. Type anything, or say *tour* to see it all again.")
        }
        [Some(code), Some(upkeep)] => {
            ScriptedReply::say(write_up(&census.result, [code, upkeep], history.report_for(runaway).is_none()))
        }
        _ if !history.has_said(GUIDANCE) => ScriptedReply::say(GUIDANCE),
        _ if history.report_for(runaway).is_none() => ScriptedReply::say(format!("{REPORT_NOTE}\n\n{RUNAWAY_NOTE}")),
        _ => ScriptedReply::say(REPORT_NOTE),
    }
}

/// For each step begun, whether it is done.
fn todos(done: &[bool]) -> Value {
    let todo = |(index, step): (usize, &&str)| {
        let status = done.get(index).map_or("pending", |done| if *done { "completed" } else { "in_progress" });
        json!({"content": step, "status": status, "activeForm": step})
    };
    json!({"todos": STEPS.iter().enumerate().map(todo).collect::<Vec<_>>()})
}

fn size(census: &str) -> String {
    let files = findings::files(census);
    if files.is_empty() {
        return "I see no source or prose here, so the agents will find little; a project's folder shows more.".into();
    }
    let bound = if findings::is_partial(census) { "at least " } else { "" };
    format!("I count {bound}{} in {}.", count(findings::total(&files) as usize, "line"), count(files.len(), "file"))
}

fn write_up(census: &str, reports: [&str; 2], is_runaway_loose: bool) -> String {
    let mut parts = vec![TITLE.to_owned()];
    for (heading, report) in ["### The code", "### The upkeep"].into_iter().zip(reports) {
        let (bullets, excerpt) = findings::essence(report);
        parts.push(heading.into());
        parts.push(if bullets.is_empty() { "That agent did not finish.".into() } else { bullets.join("\n") });
        parts.extend(excerpt.map(String::from));
    }
    parts.extend(["### The size".into(), size(census)]);
    let row =
        |area: &Area| format!("\n| {} | {} | {} |", code(&area.name), area.files.len(), findings::total(&area.files));
    let rows: String = findings::areas(findings::files(census)).iter().take(TABLE_ROWS).map(row).collect();
    if !rows.is_empty() {
        parts.push(format!("| Area | Files | Lines |\n|---|--:|--:|{rows}"));
    }
    if is_runaway_loose {
        parts.push(RUNAWAY_NOTE.into());
    }
    parts.push("Now type anything, or try `/cost`, `/context` or `/subtask find the tests`.".into());
    parts.join("\n\n")
}
