//! Finds and parses agent files, skills, settings and CLAUDE.md, and returns values with their problems.
//!
//! Two rules hold throughout. A restriction that cannot be read never turns into permission. And whatever a project
//! would run or allow passes [`parse::loader::ConfigSource::admits`], so nothing untrusted is in the values returned.
//!
//! [`Config::load`] is the way in. Below it, each part imports only those that are listed before it:
//!
//! 1. `spelling` compares words as people write them, `environment` holds the folders, variables and flags, and
//!    `trust` holds what the user has agreed that a project may do.
//! 2. `parse/` turns files and flags into typed values and problems.
//! 3. `state` saves trust and grants in brood's data folder, and `preferences` reads brood's own `config.toml`.
//! 4. `settings/` merges the settings files, and reads hooks, plugins and MCP servers.
//! 5. `skills/` reads skills and commands.
//! 6. `agents/` reads agent definitions, which may name skills and servers.
//! 7. `instructions` gathers CLAUDE.md and the files that go with it.
//! 8. `claude_only` lists what needs trust only when Claude Code runs the session.
//!
//! `watch` stands apart: it tells when a file that was loaded has changed. So do `launch`, which holds what a session
//! is opened with, and `listings`, which prepares rules and instruction files for the screen.

mod agents;
mod claude_only;
mod environment;
mod instructions;
mod launch;
mod listings;
mod parse;
mod preferences;
mod settings;
mod skills;
mod spelling;
mod state;
#[cfg(test)]
pub mod testing;
#[cfg(test)]
mod tests;
mod trust;
mod watch;

use std::{
    io,
    path::{Path, PathBuf},
    sync::Arc,
};

pub use agents::{
    create::{Seed, create_agent_file},
    definition::AgentDefinition,
    memory::{Memory, agent_memory},
    runs::note_agent_run,
};
pub use environment::{Environment, Flags};
pub use instructions::InstructionFile;
pub use launch::{Launch, SessionOptions, Target};
pub use preferences::{accept_claude_engine, has_accepted_claude_engine, preferences, save_theme};
pub use settings::{
    hooks::{Hook, HookKind, Hooks},
    layers::Settings,
    rules::{RuleText, RuleTexts},
    sandbox::SandboxSettings,
    servers::AgentServer,
    transport::{ServerConfig, Transport},
};
pub use skills::{body::SkillPiece, skill::Skill};
pub use state::{remove_grant, save_grant};
pub use trust::first_trust_items;
pub use watch::{Watch, watch};

use self::{
    agents::registry,
    parse::loader::Loader,
    settings::{layers, plugins, servers},
    skills::skill,
};
use crate::{
    protocol::{Catalog, CommandListing, Problem, Scope},
    session::Engine,
};

/// Everything that the files and flags say about a session in one folder.
#[derive(Clone, Debug, Default)]
pub struct Config {
    pub settings: Settings,
    /// The skills and commands, of which no two have the same name.
    pub skills: Vec<Arc<Skill>>,
    pub servers: Vec<ServerConfig>,
    /// Every warning and error that was found.
    pub problems: Vec<Problem>,
    /// The problems to show once at start: the errors, and whatever was asked for that brood does not do.
    pub notices: Vec<Problem>,
    /// What the project would run or allow and has been left out for want of trust, one item a line.
    pub untrusted: Vec<String>,
    /// Settings that may hold restrictions could not be read, so it is not safe to run unattended.
    pub restrictions_unreadable: bool,
    agents: registry::AgentRegistry,
    trust: trust::Trust,
    /// The instruction files that an agent in the session's folder starts with.
    instruction_paths: Vec<PathBuf>,
    watch_paths: Vec<PathBuf>,
    /// The allow rules that were saved by answering "always".
    saved_grants: Vec<String>,
}

impl Config {
    /// Loads everything. This never fails: a bad file or flag is recorded as a problem, and the rest still loads.
    pub fn load(environment: &Environment, flags: &Flags) -> Self {
        Self::load_for(Engine::Api, environment, flags)
    }

    /// Claude Code acts on more of a project than brood does, so on its engine more needs trust.
    pub fn load_for(engine: Engine, environment: &Environment, flags: &Flags) -> Self {
        let mut loader = Loader::new(environment);
        let saved_grants = load_saved_trust(&mut loader, flags);
        let (mut settings, restrictions_unreadable) = layers::load(&mut loader, flags, saved_grants.clone());
        // From here on, the settings' variables count as the environment's.
        loader.environment.vars.extend(settings.env.clone());
        settings.apply_variables(&mut loader);
        let plugins = plugins::enabled(&mut loader, &settings);
        plugins::add_hooks(&mut loader, &plugins, &mut settings);
        let servers = servers::load(&mut loader, flags, &settings, &plugins);
        let skills = skills::load::load(&mut loader, flags, &settings, &plugins);
        let agents = registry::load(&mut loader, flags, &settings, &plugins, &skills, &servers);
        let instruction_paths = instructions::check(&mut loader, &settings);
        if engine == Engine::Claude {
            claude_only::check(&mut loader, flags);
        }
        let Loader { problems, notices, trust, untrusted, watch_paths, .. } = loader;
        Self {
            settings,
            skills,
            servers,
            problems,
            notices,
            untrusted,
            restrictions_unreadable,
            agents,
            trust,
            instruction_paths,
            watch_paths,
            saved_grants,
        }
    }

    /// The built-in agents and nothing else. No file is read.
    pub fn built_in(environment: &Environment) -> Self {
        let agents = registry::built_in(&mut Loader::new(environment));
        let mut config = Self { agents, ..Self::default() };
        config.settings.auto_memory = false;
        config
    }

    /// Finds an agent by its exact name or, failing that, by its name in any letter case.
    pub fn agent(&self, name: &str) -> Option<&Arc<AgentDefinition>> {
        self.agents.find(name)
    }

    /// The definitions in use, leaving out those that another of the same name shadows.
    pub fn agents(&self) -> impl Iterator<Item = &Arc<AgentDefinition>> {
        self.agents.unshadowed()
    }

    /// Finds a skill by its name, with or without a leading slash.
    pub fn skill(&self, name: &str) -> Option<&Arc<Skill>> {
        skill::find(&self.skills, name)
    }

    /// The lists of agents, commands and problems for the screen. The list of servers is left empty, because only the
    /// runtime knows their state.
    pub fn catalog(&self, environment: &Environment) -> Catalog {
        let command = |skill: &Arc<Skill>| CommandListing {
            name: skill.name.clone(),
            description: skill.description.clone(),
            argument_hint: skill.argument_hint.clone(),
        };
        Catalog {
            agents: self.agents.listings(environment, &self.settings, &self.servers),
            commands: self.skills.iter().filter(|skill| skill.user_invocable).map(command).collect(),
            servers: Vec::new(),
            problems: self.problems.clone(),
            rules: listings::rules(&self.settings.rules, environment),
            folders: self.settings.additional_dirs.iter().map(|folder| folder.display().to_string()).collect(),
            instructions: listings::instructions(&self.instruction_paths, environment),
        }
    }

    /// The files and folders that should cause a reload when they change. Some may not exist yet.
    pub fn watch_paths(&self) -> Vec<PathBuf> {
        self.watch_paths.clone()
    }

    /// The saved grants that a later load no longer finds, because this session or another has revoked them.
    pub fn grants_revoked_by<'a>(&'a self, later: &'a Self) -> impl Iterator<Item = &'a String> {
        self.saved_grants.iter().filter(|rule| !later.saved_grants.contains(rule))
    }
}

/// Gives the loader what the user has agreed to for this project, earlier or by `--trust`. Returns the allow rules that
/// were saved by answering "always".
fn load_saved_trust(loader: &mut Loader, flags: &Flags) -> Vec<String> {
    let saved = state::ProjectTrust::read(&loader.environment).unwrap_or_else(|error| {
        loader.source(state::ProjectTrust::path(&loader.environment), Scope::User).warn(None, error.to_string());
        state::ProjectTrust::default()
    });
    loader.trust = trust::Trust::new(flags.trust, saved.trusted);
    // Another session of the project may revoke one of these rules.
    if !saved.allow.is_empty() {
        loader.watch_paths.push(state::ProjectTrust::path(&loader.environment));
    }
    saved.allow
}

/// Saves the user's agreement to everything in `config.untrusted`. The agreement takes effect at the next load.
pub fn trust_project(environment: &Environment, config: &Config) -> io::Result<()> {
    state::save_trust(environment, &config.untrusted)
}

/// The instruction files that an agent working in `cwd` starts with, the most general first.
pub fn instructions(environment: &Environment, config: &Config, cwd: &Path) -> Vec<InstructionFile> {
    instructions::at_start(environment, &config.settings, &config.trust, cwd)
}

/// The further instructions that apply to one file: CLAUDE.md in the folders from `cwd` down to the file, and the rules
/// whose `paths` match it.
///
/// Every call returns all of them, so the caller must remember which it has shown.
pub fn instructions_for_file(
    environment: &Environment,
    config: &Config,
    cwd: &Path,
    path: &Path,
) -> Vec<InstructionFile> {
    instructions::for_file(environment, &config.settings, &config.trust, cwd, path)
}

/// The notes that Claude Code has kept about this project, if there are any and the settings allow them.
pub fn auto_memory(environment: &Environment, config: &Config) -> Option<Memory> {
    agents::memory::auto_memory(environment, &config.settings)
}

/// The list of skills that the model is shown, with one line for each that it may use.
pub fn skill_listing(config: &Config) -> String {
    skill::listing(&config.skills)
}
