//! The plugins that Claude Code has installed. brood reads them and installs none.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
    sync::Arc,
};

use serde_json::{Map, Value};

use super::{hooks, layers::Settings};
use crate::{
    config::parse::{
        disk::MIB,
        fields,
        loader::{ConfigSource, Loader},
        schema::KeyValue,
    },
    protocol::Scope,
};

const MANIFEST: &str = ".claude-plugin/plugin.json";

/// One installed and enabled plugin.
pub struct Plugin {
    pub name: String,
    root: PathBuf,
    manifest: Value,
    /// The variables that name the plugin's folders, such as `CLAUDE_PLUGIN_ROOT`.
    pub folders: BTreeMap<String, String>,
    /// Where the plugin's agents are. Here and in `skills` and `commands`, a path may be a folder or a single file.
    pub agents: Vec<PathBuf>,
    pub skills: Vec<PathBuf>,
    pub commands: Vec<PathBuf>,
}

impl Plugin {
    /// Replaces each `${NAME}` of [`Self::folders`] in a text.
    pub fn expand(&self, text: &str) -> String {
        self.folders.iter().fold(text.into(), |text, (name, folder)| text.replace(&format!("${{{name}}}"), folder))
    }

    /// Reads one part from its `usual` file, and from the files and objects that the manifest gives under `key`.
    pub fn read_part(
        &self,
        loader: &mut Loader,
        key: &str,
        usual: &str,
        mut read: impl FnMut(Map<String, Value>, &mut ConfigSource),
    ) {
        for path in locations(&self.root, usual, &self.manifest[key]) {
            let mut source = loader.source(path, Scope::Plugin);
            if let Some(object) = source.read_json(MIB) {
                read(object, &mut source);
            }
        }
        for object in fields::items(&self.manifest[key]).iter().filter_map(Value::as_object) {
            read(object.clone(), &mut loader.source(self.root.join(MANIFEST), Scope::Plugin));
        }
    }
}

/// The installed plugins that apply to this project and are not switched off.
pub fn enabled(loader: &mut Loader, settings: &Settings) -> Vec<Plugin> {
    let environment = &loader.environment;
    let folder = environment.var("CLAUDE_CODE_PLUGIN_CACHE_DIR").map(|folder| environment.path(folder));
    let folder = folder.unwrap_or_else(|| environment.claude_dir.join("plugins"));
    let index = folder.join("installed_plugins.json");
    loader.watch_paths.push(index.clone());
    let installed = loader.source(&index, Scope::User).read_json(MIB).unwrap_or_default();
    let mut plugins = Vec::new();
    for (id, installs) in installed.get("plugins").and_then(Value::as_object).into_iter().flatten() {
        let setting = settings.plugins.get(id).copied();
        if setting == Some(false) {
            continue;
        }
        let installs = fields::items(installs);
        let is_for = |install: &&Value| {
            install["projectPath"].as_str().is_some_and(|path| loader.environment.cwd.starts_with(path))
        };
        let install =
            installs.iter().find(is_for).or_else(|| installs.iter().find(|install| install["projectPath"].is_null()));
        let Some(root) = install.and_then(|install| install["installPath"].as_str()) else {
            continue;
        };
        let root = loader.environment.path_from(&folder, root);
        if !root.is_dir() {
            let message = format!("the plugin `{id}` is not at {}; install it again in Claude Code", root.display());
            loader.source(&index, Scope::User).warn(None, message);
            continue;
        }
        let manifest = loader.source(root.join(MANIFEST), Scope::Plugin).read_json(MIB);
        let manifest = Value::Object(manifest.unwrap_or_default());
        if setting.or(manifest["defaultEnabled"].as_bool()).unwrap_or(true) {
            let name = manifest["name"].as_str().or(id.split('@').next()).unwrap_or(id).trim().into();
            let [agents, skills, commands] =
                ["agents", "skills", "commands"].map(|part| locations(&root, part, &manifest[part]));
            let data = folder.join("data").join(id.replace(|c: char| !c.is_ascii_alphanumeric() && c != '_', "-"));
            let folders = [("CLAUDE_PLUGIN_ROOT", &root), ("CLAUDE_PLUGIN_DATA", &data)];
            let folders = folders.map(|(name, folder)| (name.into(), folder.display().to_string())).into();
            plugins.push(Plugin { name, root, manifest, folders, agents, skills, commands });
        }
    }
    plugins
}

/// The usual place for one part of a plugin, and the others that its manifest names.
fn locations(root: &Path, usual: &str, named: &Value) -> Vec<PathBuf> {
    let usual = root.join(usual);
    let others = fields::items(named)
        .iter()
        .filter_map(Value::as_str)
        .map(|path| root.join(path).components().collect::<PathBuf>());
    [usual.clone()].into_iter().chain(others.filter(|path| !path.starts_with(&usual))).collect()
}

/// Adds the plugins' hooks to those of the settings.
pub fn add_hooks(loader: &mut Loader, plugins: &[Plugin], settings: &mut Settings) {
    if !settings.runs_hooks_of(Scope::Plugin) {
        return;
    }
    for plugin in plugins {
        plugin.read_part(loader, "hooks", "hooks/hooks.json", |mut object, source| {
            let value = object.remove("hooks").unwrap_or(Value::Object(object));
            let entry = KeyValue { key: "hooks".into(), value, written: None, line: source.line_of("hooks") };
            Arc::make_mut(&mut settings.hooks).append(hooks::read(&entry, source).of_plugin(&plugin.folders));
        });
    }
}
