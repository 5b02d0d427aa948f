//! Gathers the instruction files: CLAUDE.md at every level, the files that it imports, `.claude/rules` and AGENTS.md.

use std::{
    collections::HashSet,
    ops::Range,
    path::{Path, PathBuf},
};

use globset::GlobBuilder;
use pulldown_cmark::{Event, Parser, Tag};
use serde_json::Value;

use super::{
    environment::Environment,
    parse::{
        disk::{self, MIB},
        frontmatter,
        loader::Loader,
        schema::Schema,
    },
    settings::layers::Settings,
    spelling::unquoted,
    trust::{Trust, quote},
};
use crate::protocol::Scope;

const LARGEST_FILE: u64 = 4 * MIB;
/// How many imports deep a file is still read.
const MOST_HOPS: usize = 4;
const CLAUDE_FILES: [&str; 3] = ["CLAUDE.md", ".claude/CLAUDE.md", "CLAUDE.local.md"];
const AGENTS_FILES: [&str; 2] = ["AGENTS.md", ".claude/AGENTS.md"];
const RULE_SCHEMA: Schema = Schema { restricting: &[], other: &["paths"], mistaken: &[] };

/// One instruction file, as the model is given it.
#[derive(Clone, Debug, PartialEq)]
pub struct InstructionFile {
    pub path: PathBuf,
    pub text: String,
    /// The file is the organisation's, so an agent gets it even with `omitClaudeMd`.
    pub managed: bool,
}

/// See [`super::instructions()`].
pub(super) fn at_start(
    environment: &Environment,
    settings: &Settings,
    trust: &Trust,
    cwd: &Path,
) -> Vec<InstructionFile> {
    let mut collector = InstructionCollector::new(environment, settings, trust);
    collector.at_start(cwd);
    collector.files
}

/// See [`super::instructions_for_file`].
pub(super) fn for_file(
    environment: &Environment,
    settings: &Settings,
    trust: &Trust,
    cwd: &Path,
    path: &Path,
) -> Vec<InstructionFile> {
    let mut collector = InstructionCollector::new(environment, settings, trust);
    let path = environment.path_from(cwd, path);
    if path.iter().any(|part| part == "..") {
        return Vec::new();
    }
    collector.rules(&environment.claude_dir, Scope::User, Some((cwd, &path)));
    let uses_agents_md = collector.uses_agents_md(cwd);
    for folder in from_the_top(path.parent().unwrap_or(&path)) {
        let is_below = folder.starts_with(cwd) && folder != cwd;
        if is_below {
            collector.folder(folder, uses_agents_md && !collector.has_claude_md(folder));
        }
        if (is_below || cwd.starts_with(folder)) && !environment.is_user_folder(&folder.join(".claude")) {
            collector.rules(&folder.join(".claude"), collector.scope_of(folder), Some((folder, &path)));
        }
    }
    collector.files
}

/// Reports the files that cannot be read, and the imports that wait for trust. Returns the paths of those read.
pub(super) fn check(loader: &mut Loader, settings: &Settings) -> Vec<PathBuf> {
    let mut collector = InstructionCollector::new(&loader.environment, settings, &loader.trust);
    collector.at_start(&loader.environment.cwd);
    let InstructionCollector { untrusted, unreadable, files, .. } = collector;
    loader.untrusted.extend(untrusted);
    for (path, error) in unreadable {
        loader.source(path, Scope::User).notice(None, format!("left out of the instructions: {error}"));
    }
    files.into_iter().map(|file| file.path).collect()
}

fn from_the_top(folder: &Path) -> impl Iterator<Item = &Path> {
    folder.ancestors().collect::<Vec<_>>().into_iter().rev()
}

struct InstructionCollector<'a> {
    environment: &'a Environment,
    settings: &'a Settings,
    trust: &'a Trust,
    root: PathBuf,
    /// The real paths of the files that have been looked at, so that none is read twice.
    seen: HashSet<PathBuf>,
    files: Vec<InstructionFile>,
    /// The items of trust that the files left out would need.
    untrusted: Vec<String>,
    unreadable: Vec<(PathBuf, String)>,
}

impl<'a> InstructionCollector<'a> {
    fn new(environment: &'a Environment, settings: &'a Settings, trust: &'a Trust) -> Self {
        let root = environment.project_root();
        Self {
            environment,
            settings,
            trust,
            root,
            seen: HashSet::new(),
            files: Vec::new(),
            untrusted: Vec::new(),
            unreadable: Vec::new(),
        }
    }

    fn at_start(&mut self, cwd: &Path) {
        let Environment { managed_dir, claude_dir, .. } = self.environment;
        self.file(&managed_dir.join("CLAUDE.md"), Scope::Managed, 0);
        self.file(&claude_dir.join("CLAUDE.md"), Scope::User, 0);
        self.rules(claude_dir, Scope::User, None);
        let uses_agents_md = self.uses_agents_md(cwd);
        for folder in from_the_top(cwd) {
            self.folder(folder, uses_agents_md);
        }
    }

    fn has_claude_md(&self, folder: &Path) -> bool {
        CLAUDE_FILES
            .iter()
            .map(|name| folder.join(name))
            .any(|path| path.is_file() && !path.starts_with(&self.environment.claude_dir))
    }

    /// AGENTS.md is read only if no folder from `cwd` upwards has a CLAUDE.md.
    fn uses_agents_md(&self, cwd: &Path) -> bool {
        !cwd.ancestors().any(|folder| self.has_claude_md(folder))
    }

    /// The folders above the project are the user's own.
    fn scope_of(&self, folder: &Path) -> Scope {
        if folder.starts_with(&self.root) { Scope::Project } else { Scope::User }
    }

    fn folder(&mut self, folder: &Path, with_agents_md: bool) {
        let scope = self.scope_of(folder);
        let names = if with_agents_md { &AGENTS_FILES[..] } else { &CLAUDE_FILES };
        for name in names {
            self.file(&folder.join(name), scope, 0);
        }
        self.rules(&folder.join(".claude"), scope, None);
    }

    /// Adds the rules in `home`. Without a `target`, those are the rules that have no `paths`. With a `target`, which
    /// is a folder and a file under it, they are the rules whose `paths` match the file.
    fn rules(&mut self, home: &Path, scope: Scope, target: Option<(&Path, &Path)>) {
        for path in disk::markdown_under(&home.join("rules")).0 {
            let Some(text) = self.read(&path, scope) else { continue };
            let document = frontmatter::parse(&text, &RULE_SCHEMA).ok();
            let entries = document.iter().flat_map(|document| document.entries.iter().flatten());
            let globs: Vec<_> = entries
                .filter(|entry| RULE_SCHEMA.key(&entry.key).is_some())
                .flat_map(|entry| globs(&entry.value))
                .collect();
            let applies = match target {
                None => globs.is_empty(),
                Some((base, file)) => {
                    file.strip_prefix(base).is_ok_and(|file| globs.iter().any(|glob| covers(glob, file)))
                }
            };
            if applies {
                self.add(&path, document.map_or(&text, |document| document.body), scope, 0);
            }
        }
    }

    fn file(&mut self, path: &Path, scope: Scope, hops: usize) {
        if let Some(text) = self.read(path, scope) {
            self.add(path, &text, scope, hops);
        }
    }

    /// A file's text, unless the file is absent, read already, excluded, untrusted or unreadable.
    fn read(&mut self, path: &Path, scope: Scope) -> Option<String> {
        let real = path.canonicalize().ok()?;
        if real.is_dir() || !self.seen.insert(real.clone()) {
            return None;
        }
        if scope != Scope::Managed && self.settings.claude_md_excludes.iter().any(|glob| matches(glob, path)) {
            return None;
        }
        // By an import or a link, a project could have any file of the user's sent to the model.
        if scope == Scope::Project && !self.root.canonicalize().is_ok_and(|root| real.starts_with(root)) {
            let item = format!("instructions: read {}, which is outside the project", quote(&real.to_string_lossy()));
            if !self.trust.covers(&item) {
                self.untrusted.push(item);
                return None;
            }
        }
        disk::read_text(&real, LARGEST_FILE).unwrap_or_else(|error| {
            self.unreadable.push((path.into(), error.to_string()));
            None
        })
    }

    /// Adds a file, and then the files that it imports. `hops` counts the imports that led to it.
    fn add(&mut self, path: &Path, text: &str, scope: Scope, hops: usize) {
        let (text, imports) = scan(text);
        // A worktree lies inside its repository, whose files would otherwise come twice.
        if text.is_empty() || self.files.iter().any(|file| file.text == text) {
            return;
        }
        self.files.push(InstructionFile { path: path.into(), text, managed: scope == Scope::Managed });
        if hops >= MOST_HOPS {
            return;
        }
        for import in &imports {
            let folder = path.parent().unwrap_or(path);
            let bare = import.trim_end_matches(['.', ',', ';', ':', '!', '?', ')', ']', '*', '_']);
            let candidates = [import, bare, bare.split('#').next().unwrap_or(bare)];
            if let Some(file) =
                candidates.iter().map(|name| self.environment.path_from(folder, name)).find(|file| file.is_file())
            {
                self.file(&file, scope, hops + 1);
            }
        }
    }
}

/// Returns the text without its HTML block comments, and the `@path` imports that stand outside code.
fn scan(text: &str) -> (String, Vec<String>) {
    if !text.contains('@') && !text.contains("<!--") {
        return (text.trim().into(), Vec::new());
    }
    let mut kept = String::new();
    let mut imports = Vec::new();
    let mut at = 0;
    let mut skip = |range: Range<usize>, is_comment: bool| {
        let Some(prose) = text.get(at..range.start) else { return };
        imports.extend(prose.replace("\\ ", "\0").split_whitespace().filter_map(|word| {
            Some(word.trim_start_matches(['(', '[', '*', '_']).strip_prefix('@')?.replace('\0', " "))
        }));
        kept += &text[at..if is_comment { range.start } else { range.end }];
        at = range.end;
    };
    for (event, range) in Parser::new(text).into_offset_iter() {
        match event {
            Event::Code(_) | Event::Start(Tag::CodeBlock(_)) => skip(range, false),
            Event::Start(Tag::HtmlBlock) if text[range.clone()].trim_start().starts_with("<!--") => {
                if let Some(end) = text[range.clone()].find("-->") {
                    skip(range.start..range.start + end + 3, true);
                }
            }
            _ => {}
        }
    }
    skip(text.len()..text.len(), false);
    (kept.trim().into(), imports)
}

/// The patterns in a rule's `paths`, which is a list or one text that is split at the commas outside braces.
fn globs(value: &Value) -> Vec<String> {
    let Some(text) = value.as_str() else { return value.as_array().into_iter().flatten().flat_map(globs).collect() };
    let mut depth = 0_usize;
    let parts = text.split(|character| {
        depth = (depth + usize::from(character == '{')).saturating_sub(usize::from(character == '}'));
        depth == 0 && matches!(character, ',' | '\n')
    });
    let bare = parts.map(|part| unquoted(part.trim().trim_start_matches("- ").trim()));
    bare.filter(|glob| !glob.is_empty()).map(String::from).collect()
}

/// As in `.gitignore`, a pattern without a slash matches at any depth, and one for a folder covers what is in it.
fn covers(glob: &str, file: &Path) -> bool {
    let glob = glob.trim_end_matches('/');
    let glob = if glob.contains('/') {
        glob.trim_start_matches("./").trim_start_matches('/').into()
    } else {
        format!("**/{glob}")
    };
    matches(&glob, file) || matches(&format!("{glob}/**"), file)
}

fn matches(glob: &str, path: &Path) -> bool {
    GlobBuilder::new(glob).literal_separator(true).build().is_ok_and(|glob| glob.compile_matcher().is_match(path))
}
