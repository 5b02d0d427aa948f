//! Finds and parses agent files, skills, settings and CLAUDE.md, and returns values with their problems.
//!
//! Two rules hold throughout. A restriction that cannot be read never turns into permission. And whatever a project
//! would run or allow passes [`source::Source::admits`], so nothing untrusted is in the values returned.

mod agent;
mod built_in;
mod create;
mod environment;
mod fields;
mod frontmatter;
mod hooks;
mod instructions;
mod intent;
mod matcher;
mod memory;
mod plugins;
mod preferences;
mod roster;
mod rules;
mod saved;
mod servers;
mod settings;
mod skill;
mod skill_body;
mod source;
#[cfg(test)]
pub mod testing;
#[cfg(test)]
mod tests;
mod tool_list;
mod transport;
mod trust;
mod watch;

use std::{path::PathBuf, sync::Arc};

pub use agent::AgentDefinition;
pub use create::{Seed, create_agent_file};
pub use environment::{Environment, Flags};
pub use hooks::{Hook, HookKind, Hooks};
pub use instructions::{MemoryFile, instructions, instructions_for_file};
pub use memory::{Memory, MemoryScope, agent_memory, auto_memory};
pub use preferences::preferences;
pub use rules::{RuleText, RuleTexts};
pub use saved::{note_agent_run, save_grant, save_theme, trust_project};
pub use servers::AgentServer;
pub use settings::{Settings, status_line_path};
pub use skill::{Skill, skill_listing};
pub use skill_body::Piece;
pub use transport::{ServerConfig, Transport};
pub use watch::{Watch, watch};

use crate::protocol::{Catalog, CommandListing, Problem};

/// Everything that the files and flags say about a session in one folder.
#[derive(Clone, Debug, Default)]
pub struct Config {
    pub settings: Settings,
    /// One for each name.
    pub skills: Vec<Arc<Skill>>,
    pub servers: Vec<ServerConfig>,
    pub problems: Vec<Problem>,
    /// The problems to show once at start: the errors, and whatever was asked for that brood does not do.
    pub notices: Vec<Problem>,
    /// What the project would run or allow and has been left out for want of trust, one item a line.
    pub untrusted: Vec<String>,
    /// Settings that may hold restrictions could not be read, so it is not safe to run unattended.
    pub restrictions_unreadable: bool,
    roster: roster::Roster,
    trust: trust::Trust,
    watch_paths: Vec<PathBuf>,
}

impl Config {
    /// Never fails: a bad file or flag is a problem, and the rest still loads.
    pub fn load(environment: &Environment, flags: &Flags) -> Self {
        let mut loader = source::Loader::new(environment);
        loader.recall_trust(flags.trust);
        let (mut settings, restrictions_unreadable) = settings::load(&mut loader, flags);
        // From here on, the settings' variables count as the environment's.
        loader.environment.vars.extend(settings.env.clone());
        settings.heed_variables(&mut loader);
        let plugins = plugins::enabled(&mut loader, &settings);
        plugins::add_hooks(&mut loader, &plugins, &mut settings);
        let servers = servers::load(&mut loader, flags, &settings, &plugins);
        let skills = skill::load(&mut loader, flags, &settings, &plugins);
        let roster = roster::load(&mut loader, flags, &settings, &plugins, &skills, &servers);
        instructions::check(&mut loader, &settings);
        let source::Loader { problems, notices, trust, untrusted, watch_paths, .. } = loader;
        Self {
            settings,
            skills,
            servers,
            problems,
            notices,
            untrusted,
            restrictions_unreadable,
            roster,
            trust,
            watch_paths,
        }
    }

    /// The built-in agents and nothing else. No file is read.
    pub fn built_in(environment: &Environment) -> Self {
        let roster = roster::built_in(&mut source::Loader::new(environment));
        Self { roster, settings: Settings { auto_memory: false, ..Settings::default() }, ..Self::default() }
    }

    /// By its exact name or else, as people type it, in any letter case.
    pub fn agent(&self, name: &str) -> Option<&Arc<AgentDefinition>> {
        let name = name.trim();
        let exact = self.agents().find(|agent| agent.name == name);
        exact.or_else(|| self.agents().find(|agent| agent.name.eq_ignore_ascii_case(name)))
    }

    /// The definitions that no other shadows.
    pub fn agents(&self) -> impl Iterator<Item = &Arc<AgentDefinition>> {
        self.roster.winners()
    }

    /// With or without the slash.
    pub fn skill(&self, name: &str) -> Option<&Arc<Skill>> {
        skill::find(&self.skills, name)
    }

    /// The lists for the screen, but for the servers, whose state only the runtime knows.
    pub fn catalog(&self, environment: &Environment) -> Catalog {
        let command = |skill: &Arc<Skill>| CommandListing {
            name: skill.name.clone(),
            description: skill.description.clone(),
            argument_hint: skill.argument_hint.clone(),
        };
        Catalog {
            agents: self.roster.listings(environment, self),
            commands: self.skills.iter().filter(|skill| skill.user_invocable).map(command).collect(),
            servers: Vec::new(),
            problems: self.problems.clone(),
        }
    }

    /// The files and folders whose change calls for loading again. Some may not exist yet.
    pub fn watch_paths(&self) -> Vec<PathBuf> {
        self.watch_paths.clone()
    }
}
