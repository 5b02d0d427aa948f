//! Grep: files by content, with ripgrep's engine.

use std::{fmt::Write, io};

use grep_regex::RegexMatcherBuilder;
use grep_searcher::{BinaryDetection, Searcher, SearcherBuilder, Sink, SinkContext, SinkMatch};
use ignore::{WalkBuilder, overrides::OverrideBuilder, types::TypesBuilder};
use serde_json::json;

use super::{Context, Input, Output, file, glob, input, off_thread};
use crate::{
    permissions::{ResolvedPath, has_blocking_ignore_file},
    session::{ToolSpec, format::count},
};

const DEFAULT_LIMIT: usize = 250;
const MAX_BYTES: usize = 30_000;
const LINE_BYTES: usize = 500;
/// The most memory for one line, or for one file in a multiline search.
const MAX_BUFFER: usize = 64 << 20;

pub fn spec() -> ToolSpec {
    let description = "Search files under path with a ripgrep regex, skipping git-ignored ones. Filter by glob (*.rs) \
        or type (py). Lists matching files unless output_mode is set; content gives numbered lines, with -A, -B or -C \
        lines of context. -i ignores case. Gives head_limit results (250) after offset.";
    let mut fields = ["pattern", "path", "glob", "type", "output_mode"].map(|name| (name, "string")).to_vec();
    fields.extend(["-i", "multiline"].map(|name| (name, "boolean")));
    fields.extend(["-A", "-B", "-C", "head_limit", "offset"].map(|name| (name, "integer")));
    let mut spec = input::spec("Grep", description, 1, &fields);
    let modes = json!(["files_with_matches", "content", "count"]);
    spec.edit(|fields| fields["input_schema"]["properties"]["output_mode"]["enum"] = modes);
    spec
}

#[derive(Clone, Copy, PartialEq)]
enum OutputMode {
    Files,
    Content,
    Count,
}

pub async fn run(context: &Context, input: Input<'_>) -> Result<Output, String> {
    let input = input.0.clone();
    off_thread(context, move |context| search(context, Input(&input))).await
}

fn search(context: &Context, input: Input) -> Result<Output, String> {
    let pattern = input.required("pattern")?;
    let mode = match input.optional("output_mode")? {
        None | Some("files_with_matches") => OutputMode::Files,
        Some("content") => OutputMode::Content,
        Some("count") => OutputMode::Count,
        Some(other) => return Err(format!("`output_mode` must be files_with_matches, content or count, not {other}.")),
    };
    let ignores_case = input.flag("-i")? == Some(true);
    let is_multiline = input.flag("multiline")? == Some(true);
    let invalid = |error: &dyn std::fmt::Display| {
        format!(
            "The pattern is not a valid regex: {error}\nEscape literal ( [ {{; to match across lines, set multiline."
        )
    };
    let mut matcher = RegexMatcherBuilder::new();
    matcher.case_insensitive(ignores_case).multi_line(true).dot_matches_new_line(is_multiline).crlf(true);
    let matcher =
        matcher.line_terminator((!is_multiline).then_some(b'\n')).build(pattern).map_err(|error| invalid(&error))?;
    let mut parts = None;
    if input.flag("-o")? == Some(true) {
        let mut regex = regex::bytes::RegexBuilder::new(pattern);
        regex.case_insensitive(ignores_case).multi_line(true).dot_matches_new_line(is_multiline).crlf(true);
        parts = Some(regex.build().map_err(|error| invalid(&error))?);
    }

    let mut searcher = SearcherBuilder::new();
    searcher.multi_line(is_multiline).binary_detection(BinaryDetection::quit(0)).heap_limit(Some(MAX_BUFFER));
    if mode == OutputMode::Content {
        let around = input.number("-C")?.or(input.number("context")?);
        let lines = |key| Ok::<_, String>(input.number(key)?.or(around).unwrap_or(0).min(MAX_BYTES));
        searcher.before_context(lines("-B")?).after_context(lines("-A")?);
    }
    let mut searcher = searcher.build();

    let root = context.policy.place(input.optional("path")?.unwrap_or("."), &context.cwd);
    if !root.real.is_dir() {
        file::inspect(&root)?.ok_or_else(|| file::missing(context, &root))?;
    }
    let mut results = Results {
        context,
        mode,
        parts,
        has_numbers: input.flag("-n")?.unwrap_or(true),
        offset: input.number("offset")?.unwrap_or(0),
        limit: input.number("head_limit")?.map_or(DEFAULT_LIMIT, |limit| if limit == 0 { usize::MAX } else { limit }),
        prefix: String::new(),
        matches_in_file: 0,
        found: 0,
        text: String::new(),
        is_full: false,
    };
    let mut skipped = Vec::new();
    let entries = walker(context, &root, input)?.sort_by_file_name(Ord::cmp).build().flatten();
    for entry in entries.filter(|entry| entry.file_type().is_some_and(|kind| kind.is_file())) {
        context.go_on()?;
        let inside = if entry.depth() > 0 { entry.path().strip_prefix(&root.real).ok() } else { None };
        let path =
            context.shorten(&inside.map_or_else(|| root.named.clone(), |inside| root.named.join(inside))).to_string();
        // The lines of one file that was asked for by name need no name before each.
        results.prefix = if inside.is_some() { path.clone() } else { String::new() };
        results.matches_in_file = 0;
        let searched = file::open(entry.path()).and_then(|file| searcher.search_file(&matcher, &file, &mut results));
        if let Err(error) = searched {
            skipped.push(format!("{path} ({error})"));
        }
        let goes_on = match (mode, results.matches_in_file) {
            (OutputMode::Files, 1..) => results.add(&path),
            (OutputMode::Count, count @ 1..) => results.add(&format!("{path}:{count}")),
            _ => !results.is_full,
        };
        if !goes_on {
            break;
        }
    }
    context.go_on()?;
    Ok(Output::text(results.into_text(&skipped)))
}

fn walker(context: &Context, root: &ResolvedPath, input: Input) -> Result<WalkBuilder, String> {
    let mut walker = glob::walker(context, root);
    if root.real.ancestors().any(has_blocking_ignore_file) {
        walker.standard_filters(false);
    }
    if let Some(globs) = input.optional("glob")? {
        // A glob with folders in it is usually written from the working folder, not from `path`.
        let from_cwd =
            root.named.strip_prefix(&context.cwd).map(|folder| format!("{}/", folder.display())).unwrap_or_default();
        let mut overrides = OverrideBuilder::new(&root.real);
        let separators: &[char] = if globs.contains('{') { &[' '] } else { &[' ', ','] };
        let invalid = |error| format!("`glob` is not valid: {error}.");
        for glob in globs.split(separators).filter(|glob| !glob.is_empty()) {
            let glob = glob.trim_start_matches("./");
            overrides.add(glob.strip_prefix(&from_cwd).unwrap_or(glob)).map_err(invalid)?;
        }
        walker.overrides(overrides.build().map_err(invalid)?);
    }
    if let Some(kind) = input.optional("type")? {
        let types = TypesBuilder::new().add_defaults().select(kind).build();
        walker.types(types.map_err(|_| format!("There is no file type {kind}. Use `glob` instead."))?);
    }
    Ok(walker)
}

struct Results<'a> {
    context: &'a Context,
    mode: OutputMode,
    /// Finds the matching parts of a line, when only those are wanted.
    parts: Option<regex::bytes::Regex>,
    has_numbers: bool,
    offset: usize,
    limit: usize,
    prefix: String,
    matches_in_file: usize,
    found: usize,
    text: String,
    is_full: bool,
}

impl Results<'_> {
    /// Returns whether the search should go on.
    fn add(&mut self, result: &str) -> bool {
        self.is_full |= self.found.saturating_sub(self.offset) == self.limit || self.text.len() > MAX_BYTES;
        if !self.is_full {
            self.found += 1;
            if self.found > self.offset {
                self.text.push_str(result);
                self.text.push('\n');
            }
        }
        !self.is_full && !self.context.cancel.is_cancelled()
    }

    fn add_lines(&mut self, bytes: &[u8], first: Option<u64>, mark: char) -> bool {
        bytes.split_inclusive(|byte| *byte == b'\n').zip(first.unwrap_or(1)..).all(|(line, number)| {
            let path = if self.prefix.is_empty() { String::new() } else { format!("{}{mark}", self.prefix) };
            let number = if self.has_numbers { format!("{number}{mark}") } else { String::new() };
            let text = String::from_utf8_lossy(&line[..line.len().min(LINE_BYTES)]);
            let cut = if line.len() > LINE_BYTES { " [line cut]" } else { "" };
            self.add(&format!("{path}{number}{}{cut}", text.trim_end_matches(['\n', '\r'])))
        })
    }

    fn into_text(mut self, skipped: &[String]) -> String {
        let _ = match self.found {
            found if self.is_full => {
                writeln!(self.text, "[There is more. Narrow the search, or go on with offset {found}.]")
            }
            0 => writeln!(self.text, "No matches."),
            found if self.text.is_empty() => {
                writeln!(self.text, "There are only {found} results, fewer than the offset.")
            }
            _ => Ok(()),
        };
        if let Some(first) = skipped.first() {
            let _ = writeln!(self.text, "[{} could not be searched, first {first}.]", count(skipped.len(), "file"));
        }
        self.text
    }
}

impl Sink for Results<'_> {
    type Error = io::Error;

    fn matched(&mut self, _: &Searcher, found: &SinkMatch) -> io::Result<bool> {
        self.matches_in_file += 1;
        Ok(match (self.mode, &self.parts) {
            (OutputMode::Files, _) => false,
            (OutputMode::Count, _) => !self.context.cancel.is_cancelled(),
            (OutputMode::Content, None) => self.add_lines(found.bytes(), found.line_number(), ':'),
            (OutputMode::Content, Some(regex)) => {
                let parts: Vec<&[u8]> =
                    regex.find_iter(found.bytes()).take(MAX_BYTES).map(|part| part.as_bytes()).collect();
                parts.into_iter().all(|part| self.add_lines(part, found.line_number(), ':'))
            }
        })
    }

    fn context(&mut self, _: &Searcher, around: &SinkContext) -> io::Result<bool> {
        Ok(self.add_lines(around.bytes(), around.line_number(), '-'))
    }

    fn context_break(&mut self, _: &Searcher) -> io::Result<bool> {
        Ok(self.add("--"))
    }
}
