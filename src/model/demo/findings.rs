//! Facts out of the tools' results, and Markdown out of the facts.

use std::{borrow::Borrow, cmp::Reverse, collections::BTreeMap};

use serde_json::{Value, json};

use crate::session::format;

/// The demo looks only at source and prose: data and settings are dull, and may hold secrets.
const CODE: &str = "rs,py,js,jsx,ts,tsx,go,java,kt,swift,c,h,cc,cpp,hpp,cs,rb,php,sh,lua,ex,scala,zig,hs,sql,html,css";
const PROSE: &str = "md,rst,txt";
const MOST_FILES: usize = 400;
const DEFINING_WORDS: [&str; 9] = ["fn", "def", "func", "function", "class", "struct", "enum", "trait", "interface"];

/// A file, and how many of its lines matched.
#[derive(Clone)]
pub struct File {
    pub path: String,
    pub lines: u64,
}

/// The files of one folder, longest first.
pub struct Area {
    pub name: String,
    pub files: Vec<File>,
}

impl File {
    pub fn is_prose(&self) -> bool {
        PROSE.split(',').any(|prose| prose == extension(&self.path))
    }
}

pub fn extension(path: &str) -> &str {
    path.rsplit_once('.').map_or("", |(_, extension)| extension)
}

pub fn total(files: &[File]) -> u64 {
    files.iter().map(|file| file.lines).sum()
}

/// Grep's input for counting the matching lines of each file.
pub fn counting(pattern: &str) -> Value {
    let glob = format!("*.{{{CODE},{PROSE}}} !.* !node_modules");
    json!({"pattern": pattern, "glob": glob, "output_mode": "count", "head_limit": MOST_FILES})
}

/// Counts the lines that are not blank.
pub fn census() -> Value {
    counting(r"\S")
}

/// The files in the result of a count, those with most lines first.
pub fn files(result: &str) -> Vec<File> {
    let file = |line: &str| {
        let (path, lines) = line.rsplit_once(':')?;
        Some(File { path: path.into(), lines: lines.trim().parse().ok()? })
    };
    let mut files: Vec<_> = result.lines().filter_map(file).collect();
    files.sort_by_key(|file| (Reverse(file.lines), file.path.clone()));
    files
}

/// Whether a count stopped before it had seen every file.
pub fn is_partial(result: &str) -> bool {
    result.lines().any(|line| line.starts_with('[') && line.ends_with(']'))
}

/// Groups files by their first two folders, the largest group first.
pub fn areas(files: impl IntoIterator<Item = File>) -> Vec<Area> {
    let mut groups: BTreeMap<String, Vec<File>> = BTreeMap::new();
    for file in files {
        let folders: String = file.path.split_inclusive('/').filter(|part| part.ends_with('/')).take(2).collect();
        groups.entry(if folders.is_empty() { "./".into() } else { folders }).or_default().push(file);
    }
    let mut areas: Vec<_> = groups.into_iter().map(|(name, files)| Area { name, files }).collect();
    areas.sort_by_key(|area| Reverse(total(&area.files)));
    areas
}

/// The lines in a result of Read, without their numbers.
pub fn source(result: &str) -> Vec<&str> {
    let numbered = result.lines().filter_map(|line| line.split_once('\t'));
    numbered.filter(|(number, _)| number.trim().parse::<u64>().is_ok()).map(|(_, text)| text).collect()
}

/// The name that a line of code defines, going by the keywords of the usual languages.
pub fn definition(line: &str) -> Option<&str> {
    let words: Vec<_> = line.split_whitespace().take(4).collect();
    let mut leading = words.iter().take_while(|word| word.starts_with(|first: char| first.is_ascii_lowercase()));
    let name = words.get(leading.position(|word| DEFINING_WORDS.contains(word))? + 1)?;
    name.split(|character: char| !character.is_alphanumeric() && character != '_')
        .next()
        .filter(|name| !name.is_empty())
}

/// Foreign text as a code span, which is safe in a table too.
pub fn code(text: &str) -> String {
    format!("`{}`", format::excerpt(text, 70).replace('`', "'").replace('|', "¦"))
}

pub fn fenced(language: &str, lines: &[impl Borrow<str>]) -> String {
    format!("```{language}\n{}\n```", lines.join("\n").replace("```", "'''"))
}

/// The bullets and the first code block of a report, whatever frames it.
pub fn essence(report: &str) -> (Vec<&str>, Option<&str>) {
    let block = report.find("\n```").and_then(|start| {
        let rest = &report[start + 1..];
        rest.find("\n```").map(|end| (start, &rest[..end + 4]))
    });
    let prose = &report[..block.map_or(report.len(), |(start, _)| start)];
    (prose.lines().filter(|line| line.starts_with("- ")).collect(), block.map(|(_, block)| block))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn definitions_are_told_from_comments() {
        let lines = ["pub async fn run(x: u8)", "class Cart:", "export default function App() {", "// fn old()", "fn"];
        assert_eq!(lines.map(definition), [Some("run"), Some("Cart"), Some("App"), None, None]);
    }

    #[test]
    fn a_count_gives_files_by_area() {
        let found = files("src/a/b/c.rs:9\nmain:2.py:30\n[There is more.]");
        let areas: Vec<_> = areas(found).into_iter().map(|area| (area.name, total(&area.files))).collect();
        assert_eq!(areas, [("./".into(), 30), ("src/a/".into(), 9)]);
    }
}
