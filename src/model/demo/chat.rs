//! The answer to whatever else is typed. A script cannot understand it, but it can search the folder for it.

use std::time::Duration;

use serde_json::json;

use super::{
    ScriptedReply,
    findings::{self, code},
    history::History,
};
use crate::session::format::{count, excerpt};

const FILES_SHOWN: usize = 5;
const LINES_SHOWN: usize = 4;
const LINE_WIDTH: usize = 58;
const FILLERS: &str = "about all and any anything are can could did does everything explain file files find folder for from \
give have hello help hey how into look many me now okay please search should show some something tell than thank thanks \
that the their them then there these they this use used using was what when where which who why will with would write \
yes you your";
const HELP: &str = "I am a script, so all I can do with your words is search this folder for them. Things to try:

- any word from your code
- `/subtask` and a word, to give that search to a fork
- **Tab** for the agents: **Enter** opens one, **x** stops it, **p** pauses it
- `/cost` and `/context`
- *tour*, to see it all again

For a real model, set `ANTHROPIC_API_KEY` or `ANTHROPIC_BASE_URL` and run `brood`.";

pub fn play(history: &History) -> ScriptedReply {
    // A fork or a subagent takes its time, so that there is something to watch.
    let pause = Duration::from_millis(if history.is_main { 200 } else { 1_500 });
    ScriptedReply { pause, ..next_move(history) }
}

fn next_move(history: &History) -> ScriptedReply {
    if let Some((agent_type, task)) = mention(history.cue)
        && history.is_main
    {
        return delegate(history, agent_type, &task);
    }
    let Some(word) = keyword(history.cue) else { return ScriptedReply::say(HELP) };
    let searches = history.answered_calls("Grep");
    let Some(counted) = searches.first() else {
        let opening = if history.is_main { "A script cannot do that, but it can" } else { "I'll" };
        let text = format!("{opening} search this folder for {}.", code(word));
        return ScriptedReply::say(text).call("Grep", findings::counting(&format!("(?i){word}")));
    };
    let files = findings::files(&counted.result);
    let Some(top) = files.first() else {
        let help = if history.is_main { HELP } else { "" };
        return ScriptedReply::say(format!("No source or prose here has {}.\n\n{help}", code(word)).trim_end());
    };
    let Some(sample) = searches.get(1) else {
        let input = json!({"pattern": format!("(?i){word}"), "path": top.path, "output_mode": "content", "head_limit": LINES_SHOWN});
        return ScriptedReply::say(format!("Most of it is in {}.", code(&top.path))).call("Grep", input);
    };
    let bullet = |file: &findings::File| format!("- {}: {}\n", code(&file.path), count(file.lines as usize, "line"));
    let bullets: String = files.iter().take(FILES_SHOWN).map(bullet).collect();
    let matches = sample.result.lines().filter_map(|line| Some(line.split_once(':')?.1));
    let matches: Vec<_> = matches.map(|line| excerpt(line, LINE_WIDTH)).collect();
    let lines = findings::fenced(findings::extension(&top.path), &matches);
    let bound = if findings::is_partial(&counted.result) { "at least " } else { "" };
    ScriptedReply::say(format!("{} is in {bound}{}.\n\n{bullets}\n{lines}", code(word), count(files.len(), "file")))
}

fn delegate(history: &History, agent_type: &str, task: &str) -> ScriptedReply {
    let Some(child) = history.answered_calls("Agent").pop() else {
        let description = format!("search for {}", keyword(task).unwrap_or("anything"));
        let prompt = format!("Search for this: {task}");
        let input = json!({"description": description, "prompt": prompt, "subagent_type": agent_type, "run_in_background": false});
        return ScriptedReply::say(format!("I'll hand that to {}.", code(agent_type))).call("Agent", input);
    };
    match findings::essence(&child.result) {
        (bullets, _) if bullets.is_empty() => ScriptedReply::say("It came back with nothing."),
        (bullets, _) => ScriptedReply::say(format!("It reports:\n\n{}", bullets.join("\n"))),
    }
}

/// The agent in an `@agent-name` or `@"name (agent)"`, and the rest of the prompt.
fn mention(prompt: &str) -> Option<(&str, String)> {
    [("@agent-", " "), ("@\"", " (agent)\"")].into_iter().find_map(|(opening, closing)| {
        let (before, rest) = prompt.split_once(opening)?;
        let (name, after) = rest.split_once(closing)?;
        Some((name, format!("{before}{after}")))
    })
}

/// The longest word that is not a common one. The word holds nothing that a pattern would read as syntax.
fn keyword(text: &str) -> Option<&str> {
    let words = text.split(|character: char| !character.is_alphanumeric() && character != '_');
    let is_filler = |word: &str| FILLERS.split(' ').any(|filler| filler.eq_ignore_ascii_case(word));
    words.filter(|word| (3..=60).contains(&word.len()) && !is_filler(word)).max_by_key(|word| word.len())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_telling_word_is_searched_for() {
        let prompts = ["Where is parse_cart() used?", "hi", "Hello, what can you do?", "größe (.*"];
        assert_eq!(prompts.map(keyword), [Some("parse_cart"), None, None, Some("größe")]);
    }
}
