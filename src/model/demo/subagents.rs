//! The subagents. Each finds its behaviour by the first line of its brief.

use std::time::Duration;

use serde_json::{Value, json};

use super::{
    ScriptedReply,
    findings::{self, File, code},
    history::{AnsweredCall, History},
};
use crate::session::{fingerprint, format::count};

pub const MAP_CODE: &str = "Map the code here. Give each large area to an Explore agent, and merge their reports.";
pub const CHECK_UPKEEP: &str = "See how this folder is kept: its docs, tests and loose ends. Delegate each, and merge.";
pub const AWAIT_BUILD: &str = "Wait until build/finished.flag exists, and then report what it says.";
const READ_FILES: &str = "Read these files, and report what each holds:";
const COUNT_LINES: &str = "Count the lines that match each of these, and say where most are:";

const SMALL_MODEL: &str = "haiku";
/// The lines read of each file, so few that five files leave a window short of a compaction.
const LINES_READ: usize = 300;
const MOST_AREAS: usize = 3;
const FILES_AN_AGENT: usize = 5;
const EXCERPT_LINES: usize = 5;
/// Well past the loop guard's pause, for a user who unpauses it.
const MOST_ROUNDS: usize = 30;

const TEST_SIGNS: [(&str, &str); 3] = [
    ("Tests", r"#\[(\w+::)?test\b|\bdef test_|\bfunc Test|@Test\b|^\s*(it|test)\("),
    ("Assertions", r"\b(assert\w*|expect)\b"),
    ("Mocks", r"(?i)\bmock"),
];
const LOOSE_ENDS: [(&str, &str); 4] = [
    ("TODO notes", r"\bTODO\b"),
    ("FIXME notes", r"\bFIXME\b"),
    ("Workarounds", r"(?i)\b(hack|workaround)\b"),
    ("Deprecations", r"(?i)\bdeprecated\b"),
];

/// How a subagent behaves: its next reply, and its pause in milliseconds.
type Behaviour = (fn(&History) -> ScriptedReply, u64);

fn behaviour(brief: &str) -> Option<Behaviour> {
    Some(match brief.lines().next()? {
        MAP_CODE => (map_code, 300),
        CHECK_UPKEEP => (check_upkeep, 500),
        AWAIT_BUILD => (await_build, 2_000),
        READ_FILES => (read_files, 1_700),
        COUNT_LINES => (count_lines, 2_200),
        _ => return None,
    })
}

pub fn is_brief(text: &str) -> bool {
    behaviour(text).is_some()
}

pub fn play(history: &History) -> ScriptedReply {
    let Some((next_move, pause)) = behaviour(history.cue) else { return ScriptedReply::default() };
    let mut next = next_move(history);
    if let Some(said) = history.interjection() {
        next.text = format!("You said {}. Only I heard that; my parent did not.\n\n{}", code(said), next.text);
    }
    // Agents with one behaviour would otherwise move in step.
    let quirk = fingerprint(history.cue) % 5;
    // The first move is quick, so that every gauge moves in the first seconds.
    let pause = if history.has_begun() { pause + pause * quirk / 8 } else { pause / 5 };
    ScriptedReply { pause: Duration::from_millis(pause), ..next }
}

pub fn agent(agent_type: &str, model: &str, description: &str, brief: &str, background: bool) -> Value {
    json!({
        "description": description,
        "prompt": brief,
        "subagent_type": agent_type,
        "model": model,
        "run_in_background": background,
    })
}

fn explore(description: &str, opening: &str, items: impl Iterator<Item = String>) -> Value {
    let list: String = items.map(|item| format!("\n- {item}")).collect();
    agent("Explore", SMALL_MODEL, description, &format!("{opening}{list}"), false)
}

fn reader(description: &str, files: &[File]) -> Value {
    explore(description, READ_FILES, files.iter().take(FILES_AN_AGENT).map(|file| file.path.clone()))
}

fn counter(description: &str, signs: &[(&str, &str)]) -> Value {
    explore(description, COUNT_LINES, signs.iter().map(|(name, pattern)| format!("{name}: {pattern}")))
}

fn listed<'a>(history: &History<'a>) -> Vec<&'a str> {
    history.cue.lines().filter_map(|line| line.strip_prefix("- ")).collect()
}

fn map_code(history: &History) -> ScriptedReply {
    lead(history, |files| {
        let areas = findings::areas(files.into_iter().filter(|file| !file.is_prose()));
        let readers = areas.iter().take(MOST_AREAS).map(|area| reader(&format!("read {}", area.name), &area.files));
        if areas.is_empty() { vec![reader("look for code", &[])] } else { readers.collect() }
    })
}

fn check_upkeep(history: &History) -> ScriptedReply {
    lead(history, |mut files| {
        files.retain(File::is_prose);
        files.sort_by_key(|file| file.path.matches('/').count());
        files.truncate(3);
        vec![
            reader("read the docs", &files),
            counter("size up the tests", &TEST_SIGNS),
            counter("find loose ends", &LOOSE_ENDS),
        ]
    })
}

/// Counts the files, shares them out, and merges what comes back.
fn lead(history: &History, share_out: fn(Vec<File>) -> Vec<Value>) -> ScriptedReply {
    let Some(census) = history.answered_calls("Grep").pop() else {
        return ScriptedReply::say("I'll see what there is before I share it out.").call("Grep", findings::census());
    };
    let children = history.answered_calls("Agent");
    if children.is_empty() {
        let briefs = share_out(findings::files(&census.result));
        let opening =
            format!("That is work for {}, which keeps the reading out of my window.", count(briefs.len(), "agent"));
        return briefs.into_iter().fold(ScriptedReply::say(opening), |next, brief| next.call("Agent", brief));
    }
    let (mut bullets, mut excerpt) = (Vec::new(), None);
    for child in &children {
        let (found, block) = findings::essence(&child.result);
        if found.is_empty() {
            bullets.push(format!("- The agent sent to {} did not finish.", code(&child.call.subject())));
        }
        bullets.extend(found.into_iter().take(1).map(String::from));
        excerpt = excerpt.or(block);
    }
    ScriptedReply::say(format!("My agents found this:\n\n{}\n\n{}", bullets.join("\n"), excerpt.unwrap_or_default()))
}

fn read_files(history: &History) -> ScriptedReply {
    let (paths, reads) = (listed(history), history.answered_calls("Read"));
    if let Some(path) = paths.get(reads.len()) {
        let last = reads.len().checked_sub(1).map(|index| describe(paths[index], &reads[index]) + "\n\n");
        let input = json!({"file_path": path, "limit": LINES_READ});
        return ScriptedReply::say(format!("{}Now {}.", last.unwrap_or_default(), code(path))).call("Read", input);
    }
    if paths.is_empty() && history.answered_calls("Glob").is_empty() {
        return ScriptedReply::say("I was given no files, so I'll look around.").call("Glob", json!({"pattern": "*"}));
    }
    if paths.is_empty() {
        return ScriptedReply::say("I found little.\n\n- There is no file of that kind to read here.");
    }
    let bullets: String =
        paths.iter().zip(&reads).map(|(path, read)| format!("- {}\n", describe(path, read))).collect();
    let excerpt = paths.iter().zip(&reads).find_map(|(path, read)| {
        let lines = findings::source(&read.result);
        let is_definition = |line: &str| !line.starts_with(char::is_whitespace) && findings::definition(line).is_some();
        let paragraphs = lines.split(|line| line.trim().is_empty());
        let definitions =
            paragraphs.filter_map(|lines| Some(&lines[lines.iter().position(|line| is_definition(line))?..]));
        let fitting = definitions.min_by_key(|lines| lines.len().abs_diff(EXCERPT_LINES))?;
        Some(findings::fenced(findings::extension(path), &fitting[..fitting.len().min(EXCERPT_LINES * 2)]))
    });
    ScriptedReply::say(format!("I read {}.\n\n{bullets}\n{}", count(paths.len(), "file"), excerpt.unwrap_or_default()))
}

fn describe(path: &str, read: &AnsweredCall) -> String {
    let lines = findings::source(&read.result);
    let is_prose = File { path: path.into(), lines: 0 }.is_prose();
    let names: Vec<_> = lines.iter().filter_map(|line| findings::definition(line)).take(3).map(code).collect();
    match lines.iter().find(|line| line.contains(char::is_alphabetic)) {
        Some(_) if !is_prose && !names.is_empty() => format!("{} defines {}.", code(path), names.join(", ")),
        Some(first) => format!("{} opens with {}.", code(path), code(first.trim_start_matches('#'))),
        None => format!("{} gave me no text.", code(path)),
    }
}

fn count_lines(history: &History) -> ScriptedReply {
    let signs: Vec<_> = listed(history).into_iter().filter_map(|item| item.split_once(": ")).collect();
    let searches = history.answered_calls("Grep");
    if let Some((name, pattern)) = signs.get(searches.len()) {
        return ScriptedReply::say(format!("{name} next.")).call("Grep", findings::counting(pattern));
    }
    let bullet = |((name, _), search): (&(&str, &str), &AnsweredCall)| {
        let files = findings::files(&search.result);
        let Some(top) = files.first() else { return format!("- **{name}:** none.\n") };
        let (lines, places) = (findings::total(&files), count(files.len(), "file"));
        let bound = if findings::is_partial(&search.result) { "at least " } else { "" };
        format!("- **{name}:** {bound}{lines} in {places}, most in {}.\n", code(&top.path))
    };
    ScriptedReply::say(format!("Here is the count.\n\n{}", signs.iter().zip(&searches).map(bullet).collect::<String>()))
}

/// The agent that loops, until the user sends it a message.
fn await_build(history: &History) -> ScriptedReply {
    const EXCUSES: [&str; 4] =
        ["I'll check for the flag.", "Not there yet. Once more.", "It must be any moment now.", "Let me check again."];
    let rounds = history.answered_calls("Read").len();
    if history.interjection().is_some() || rounds >= MOST_ROUNDS {
        return ScriptedReply::say(format!(
            "I made the same call {}, and no build is running. I give up.",
            count(rounds, "time")
        ));
    }
    ScriptedReply::say(EXCUSES[rounds % EXCUSES.len()]).call("Read", json!({"file_path": "build/finished.flag"}))
}
