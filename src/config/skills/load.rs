//! Finds the skills and commands of every scope, and reads their headers.

use std::{collections::HashSet, path::Path, sync::Arc};

use super::{body, skill::Skill};
use crate::{
    config::{
        environment::Flags,
        parse::{
            disk::{self, MIB},
            fields::Fields,
            frontmatter,
            loader::{ConfigSource, Loader},
            schema::Schema,
            shared_keys, tool_names,
        },
        settings::{hooks, layers::Settings, plugins::Plugin},
        trust::quote,
    },
    protocol::Scope,
    session::format,
};

const SCHEMA: Schema = Schema {
    restricting: &["disallowed-tools", "disable-model-invocation", "hooks"],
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
    ],
    mistaken: &[("deniedTools denyTools blockedTools forbiddenTools", "disallowed-tools")],
};

/// Loads one skill for each name. The user's skill takes precedence over the project's, which is the reverse of the
/// order for agents, and any skill takes precedence over a command.
pub fn load(loader: &mut Loader, flags: &Flags, settings: &Settings, plugins: &[Plugin]) -> Vec<Arc<Skill>> {
    let environment = &loader.environment;
    let mut homes =
        vec![(environment.managed_dir.join(".claude"), Scope::Managed), (environment.claude_dir.clone(), Scope::User)];
    homes.extend(environment.project_folders(flags).into_iter().map(|folder| (folder, Scope::Project)));
    let mut collector = SkillCollector { settings, skills: Vec::new(), names: HashSet::new() };
    for (home, scope) in &homes {
        collector.add_skills(loader, &home.join("skills"), *scope, None);
    }
    for (home, scope) in &homes {
        collector.add_commands(loader, &home.join("commands"), *scope, None);
    }
    for plugin in plugins {
        for folder in &plugin.skills {
            collector.add_skills(loader, folder, Scope::Plugin, Some(plugin));
        }
        for folder in &plugin.commands {
            collector.add_commands(loader, folder, Scope::Plugin, Some(plugin));
        }
    }
    collector.skills
}

struct SkillCollector<'a> {
    settings: &'a Settings,
    skills: Vec<Arc<Skill>>,
    /// The names in use. A skill that failed to load keeps its name, so that no other runs in its place.
    names: HashSet<String>,
}

impl SkillCollector<'_> {
    fn add_skills(&mut self, loader: &mut Loader, folder: &Path, scope: Scope, plugin: Option<&Plugin>) {
        loader.watch_paths.push(folder.into());
        // A plugin's manifest may name one skill's own folder.
        for home in plugin.map(|_| folder.into()).into_iter().chain(disk::entries_of(folder)) {
            if let Some(path) = disk::entries_of(&home).into_iter().find(|path| is_main_file(path)) {
                let name = home.file_name().unwrap_or_default().to_string_lossy().into();
                self.add(name, plugin, &mut loader.source(path, scope));
            }
        }
    }

    fn add_commands(&mut self, loader: &mut Loader, folder: &Path, scope: Scope, plugin: Option<&Plugin>) {
        for path in loader.markdown_under(folder, scope).into_iter().filter(|path| !disk::is_readme(path)) {
            self.add(disk::namespace(folder, &path) + &disk::stem(&path), plugin, &mut loader.source(path, scope));
        }
    }

    fn add(&mut self, name: String, plugin: Option<&Plugin>, source: &mut ConfigSource) {
        let name = plugin.map(|plugin| format!("{}:", plugin.name)).unwrap_or_default()
            + &name.trim().replace(char::is_whitespace, "-");
        source.consequence = "the skill is not loaded: ";
        if self.names.insert(name.clone())
            && let Some(text) = source.read(MIB)
        {
            let text = plugin.map(|plugin| plugin.expand(&text)).unwrap_or(text);
            self.skills.extend(self.read(name, &text, plugin, source).map(Arc::new));
        }
    }

    fn read(&self, name: String, text: &str, plugin: Option<&Plugin>, source: &mut ConfigSource) -> Option<Skill> {
        let document = frontmatter::parse(text, &SCHEMA)
            .map_err(|malformed| source.error(Some(malformed.line), malformed.message))
            .ok()?;
        let fields = Fields::new(document.entries.unwrap_or_default(), &SCHEMA, source);
        let opening =
            || format::excerpt(document.body.split("\n\n").next().unwrap_or_default().trim_start_matches('#'), 250);
        let description =
            [fields.text("description").unwrap_or_else(opening)].into_iter().chain(fields.text("when_to_use"));
        let label =
            plugin.zip(fields.text("name")).filter(|(_, label)| is_main_file(&source.path) && !label.contains(' '));
        let mut skill = Skill {
            name: label.map_or(name, |(plugin, label)| format!("{}:{label}", plugin.name)),
            description: description.collect::<Vec<_>>().join(" "),
            argument_hint: fields.text("argument-hint"),
            body: document.body.into(),
            folder: source.path.parent()?.into(),
            fork: fields.choice("context", &["fork", "inline"], source) == Some("fork"),
            agent: fields.text("agent"),
            background: fields.flag("background", source).unwrap_or(true),
            model: shared_keys::model(&fields, source).filter(|model| model != "inherit"),
            effort: shared_keys::effort(&fields, "effort", source),
            allowed_tools: fields.tools("allowed-tools", source).unwrap_or_default(),
            disallowed_tools: fields.tools("disallowed-tools", source).unwrap_or_default(),
            user_invocable: fields.flag("user-invocable", source).unwrap_or(true),
            model_invocable: !fields.flag("disable-model-invocation", source).unwrap_or(false),
            is_from_project: source.scope == Scope::Project,
            argument_names: fields.names("arguments", source),
            project: source.project_dir().unwrap_or_else(|| source.loader.environment.cwd.clone()),
            has_files: is_main_file(&source.path) && disk::entries_of(source.path.parent()?).len() > 1,
            ..Skill::default()
        };
        let mut hooks = fields.get("hooks").map(|entry| hooks::read(entry, source)).unwrap_or_default().of_agent();
        if let Some(plugin) = plugin {
            hooks = hooks.of_plugin(&plugin.folders);
        }
        tool_names::check_denied_names(&skill.disallowed_tools, "disallowed-tools", &fields, source);
        if source.failed {
            return None;
        }
        if self.settings.runs_hooks_of(source.scope) {
            skill.hooks = hooks.admitted(source).into();
        }
        for key in ["model", "effort"]
            .into_iter()
            .filter(|key| !skill.fork && fields.text(key).is_some_and(|text| text != "inherit"))
        {
            source.warn(
                fields.line(key),
                format!("`{key}` is ignored, as a conversation keeps its own; add `context: fork`"),
            );
        }
        skill.allowed_tools.retain(|rule| source.admits(&format!("allow {} while the skill is in use", quote(rule))));
        for command in body::commands(document.body) {
            skill.shell_withheld |= !source.admits(&format!("run {} when the skill is used", quote(command)));
        }
        // The model must be able to read the skill's other files. A project's are in the working folder, and need no
        // rule.
        if skill.has_files && source.scope != Scope::Project {
            let folder = skill.folder.canonicalize().unwrap_or_else(|_| skill.folder.clone());
            skill.allowed_tools.push(format!("Read(/{}/**)", globset::escape(&folder.to_string_lossy())));
        }
        Some(skill)
    }
}

fn is_main_file(path: &Path) -> bool {
    path.file_name().is_some_and(|name| name.eq_ignore_ascii_case("SKILL.md"))
}
