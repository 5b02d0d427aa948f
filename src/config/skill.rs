//! Skills and `.claude/commands`, which are the same thing in two layouts.

use std::{
    collections::HashSet,
    path::{Path, PathBuf},
    sync::Arc,
};

use super::{
    Config, Flags, agent,
    fields::{Fields, Schema},
    frontmatter,
    plugins::Plugin,
    skill_body,
    source::{self, Loader, MIB, Source},
    tool_list,
    trust::quote,
};
use crate::session::{Scope, format};

const SCHEMA: Schema = Schema {
    restricting: &["disallowed-tools", "disable-model-invocation"],
    other: &[
        "name",
        "description",
        "when_to_use",
        "argument-hint",
        "arguments",
        "user-invocable",
        "allowed-tools",
        "model",
        "effort",
        "context",
        "agent",
        "background",
        "hooks",
    ],
    mistaken: &[],
};
const LONGEST_DESCRIPTION: usize = 1_536;
/// Characters for all descriptions together: about 1% of a 200k window.
const LISTING_BUDGET: usize = 8_000;

#[derive(Clone, Debug, Default)]
pub struct Skill {
    /// What follows the slash.
    pub name: String,
    pub description: String,
    pub argument_hint: Option<String>,
    /// As written. [`Self::expand`] gives what to send.
    pub body: String,
    pub folder: PathBuf,
    /// `context: fork`: the body is the task of a fresh subagent.
    pub fork: bool,
    pub agent: Option<String>,
    /// For a fork.
    pub background: bool,
    pub model: Option<String>,
    pub effort: Option<String>,
    /// Rules that are approved while it is in use.
    pub allowed_tools: Vec<String>,
    pub disallowed_tools: Vec<String>,
    pub user_invocable: bool,
    pub model_invocable: bool,
    /// The names that `arguments` gives to the positions.
    pub(super) argument_names: Vec<String>,
    pub(super) project: PathBuf,
    /// Its inline commands wait for trust.
    pub(super) shell_withheld: bool,
}

impl Skill {
    /// Whether `disallowed-tools` names this tool, by the same rules as in an agent file.
    pub fn denies(&self, tool: &str) -> bool {
        self.disallowed_tools.iter().any(|entry| tool_list::names(entry, tool))
    }
}

/// One line for each skill that the model may use; empty if there are none.
pub fn skill_listing(config: &Config) -> String {
    let skills: Vec<_> = config.skills.iter().filter(|skill| skill.model_invocable).collect();
    let mut lengths: Vec<_> = skills.iter().map(|skill| skill.description.chars().count()).collect();
    lengths.sort_unstable();
    // Short descriptions stay whole, and the long ones share what is left.
    let (mut left, mut limit) = (LISTING_BUDGET, LONGEST_DESCRIPTION);
    for (index, length) in lengths.iter().enumerate() {
        let share = left / (lengths.len() - index);
        if *length > share {
            limit = share.clamp(80, LONGEST_DESCRIPTION);
            break;
        }
        left -= length;
    }
    let lines: Vec<_> = skills
        .iter()
        .map(|skill| format!("- {}: {}", skill.name, format::excerpt(&skill.description, limit)))
        .collect();
    lines.join("\n")
}

pub(super) fn find<'a>(skills: &'a [Arc<Skill>], name: &str) -> Option<&'a Arc<Skill>> {
    let name = name.trim().trim_start_matches('/');
    let exact = skills.iter().find(|skill| skill.name == name);
    exact.or_else(|| skills.iter().find(|skill| skill.name.eq_ignore_ascii_case(name)))
}

/// The user's skill beats the project's, the reverse of agents, and any skill beats a command.
pub(super) fn load(loader: &mut Loader, flags: &Flags, plugins: &[Plugin]) -> Vec<Arc<Skill>> {
    let environment = &loader.environment;
    let mut homes =
        vec![(environment.managed_dir.join(".claude"), Scope::Managed), (environment.claude_dir.clone(), Scope::User)];
    homes.extend(environment.project_folders(flags).into_iter().map(|folder| (folder, Scope::Project)));
    let mut found = Found::default();
    homes.iter().for_each(|(home, scope)| found.add_skills(loader, &home.join("skills"), *scope, None));
    homes.iter().for_each(|(home, scope)| found.add_commands(loader, &home.join("commands"), *scope, None));
    for plugin in plugins {
        plugin.skills.iter().for_each(|folder| found.add_skills(loader, folder, Scope::Plugin, Some(plugin)));
        plugin.commands.iter().for_each(|folder| found.add_commands(loader, folder, Scope::Plugin, Some(plugin)));
    }
    found.skills
}

#[derive(Default)]
struct Found {
    skills: Vec<Arc<Skill>>,
    /// With the names of those that failed to load, which no other may then take.
    names: HashSet<String>,
}

impl Found {
    fn add_skills(&mut self, loader: &mut Loader, folder: &Path, scope: Scope, plugin: Option<&Plugin>) {
        loader.watch_paths.push(folder.into());
        let is_main_file = |path: &PathBuf| path.file_name().is_some_and(|name| name.eq_ignore_ascii_case("SKILL.md"));
        for home in source::entries_of(folder) {
            if let Some(path) = source::entries_of(&home).into_iter().find(is_main_file) {
                let name = home.file_name().unwrap_or_default().to_string_lossy().into();
                self.add(name, plugin, &mut loader.source(path, scope));
            }
        }
    }

    fn add_commands(&mut self, loader: &mut Loader, folder: &Path, scope: Scope, plugin: Option<&Plugin>) {
        for path in loader.markdown_under(folder, scope).into_iter().filter(|path| !source::is_readme(path)) {
            self.add(source::namespace(folder, &path) + &source::stem(&path), plugin, &mut loader.source(path, scope));
        }
    }

    fn add(&mut self, name: String, plugin: Option<&Plugin>, source: &mut Source) {
        let name = plugin.map(|plugin| format!("{}:", plugin.name)).unwrap_or_default()
            + &name.trim().replace(char::is_whitespace, "-");
        source.consequence = "the skill is not loaded: ";
        if self.names.insert(name.clone())
            && let Some(text) = source.read(MIB)
        {
            let text = plugin.map(|plugin| plugin.expand(&text)).unwrap_or(text);
            self.skills.extend(read(name, &text, source).map(Arc::new));
        }
    }
}

fn read(name: String, text: &str, source: &mut Source) -> Option<Skill> {
    let document = frontmatter::parse(text, &SCHEMA)
        .map_err(|malformed| source.error(Some(malformed.line), malformed.message))
        .ok()?;
    let fields = Fields::new(document.entries.unwrap_or_default(), &SCHEMA, source);
    let opening =
        || format::excerpt(document.body.split("\n\n").next().unwrap_or_default().trim_start_matches('#'), 250);
    let description =
        [fields.text("description").unwrap_or_else(opening)].into_iter().chain(fields.text("when_to_use"));
    let mut skill = Skill {
        name,
        description: description.collect::<Vec<_>>().join(" "),
        argument_hint: fields.text("argument-hint"),
        body: document.body.into(),
        folder: source.path.parent()?.into(),
        fork: fields.choice("context", &["fork", "inline"], source) == Some("fork"),
        agent: fields.text("agent"),
        background: fields.flag("background", source).unwrap_or(true),
        model: agent::model(&fields, source).filter(|model| model != "inherit"),
        effort: agent::effort(&fields, "effort", source),
        allowed_tools: fields.list("allowed-tools", source).unwrap_or_default(),
        disallowed_tools: fields.list("disallowed-tools", source).unwrap_or_default(),
        user_invocable: fields.flag("user-invocable", source).unwrap_or(true),
        model_invocable: !fields.flag("disable-model-invocation", source).unwrap_or(false),
        argument_names: fields.list("arguments", source).unwrap_or_default(),
        project: source.loader.root.clone(),
        shell_withheld: false,
    };
    agent::check_denied_names(&skill.disallowed_tools, "disallowed-tools", &fields, source);
    if source.failed {
        return None;
    }
    if fields.value("hooks").is_some_and(|hooks| hooks.as_object().is_none_or(|events| !events.is_empty())) {
        source.notice(
            fields.line("hooks"),
            "brood does not run a skill's hooks; move them to the settings or to an agent",
        );
    }
    skill.allowed_tools.retain(|rule| source.admits(&format!("allow {} while the skill is in use", quote(rule))));
    for command in skill_body::commands(document.body) {
        skill.shell_withheld |= !source.admits(&format!("run {} when the skill is used", quote(command)));
    }
    Some(skill)
}
