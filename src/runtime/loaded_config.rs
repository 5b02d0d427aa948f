//! A session's configuration as its files and variables gave it at one moment.

use std::{collections::BTreeMap, path::PathBuf, sync::Arc};

use anyhow::bail;

use super::host::Options;
use crate::{
    config::{AgentServer, Config, Environment, Flags, ServerConfig},
    permissions::Policy,
    protocol::{Problem, Severity},
    session::Mode,
};

/// What the files and variables said at one moment.
pub struct LoadedConfig {
    /// With the settings' variables laid over the process's.
    pub environment: Environment,
    pub config: Config,
    pub project_root: PathBuf,
    pub vars: Arc<BTreeMap<String, String>>,
    /// Without them, to load again from.
    pub bare: Environment,
}

impl LoadedConfig {
    pub fn load(environment: &Environment, flags: &Flags) -> Self {
        Self::new(environment.clone(), Config::load(environment, flags))
    }

    pub fn new(bare: Environment, config: Config) -> Self {
        let mut environment = bare.clone();
        environment.vars.extend(config.settings.env.clone());
        let (project_root, vars) = (environment.project_root(), Arc::new(environment.vars.clone()));
        Self { environment, config, project_root, vars, bare }
    }

    pub fn policy(&self) -> (Policy, Vec<Problem>) {
        let settings = &self.config.settings;
        Policy::new(&settings.rules, &self.environment.home, &self.environment.cwd, &settings.additional_dirs)
    }

    /// Those that the model client reads, which it does once.
    pub fn model_variables(&self) -> impl Iterator<Item = (&String, &String)> {
        self.vars.iter().filter(|(name, _)| name.starts_with("ANTHROPIC_"))
    }

    pub fn depth(&self) -> usize {
        self.number("CLAUDE_CODE_MAX_SUBAGENT_SPAWN_DEPTH").unwrap_or(3)
    }

    pub fn concurrency(&self) -> usize {
        self.number("CLAUDE_CODE_MAX_CONCURRENT_SUBAGENTS").unwrap_or(20)
    }

    pub fn number(&self, variable: &str) -> Option<usize> {
        self.environment.var(variable)?.parse().ok().filter(|number| *number > 0)
    }

    /// Refuses to start on a bad flag, or unattended when a restriction could not be read.
    pub fn check(&self, options: &Options) -> anyhow::Result<()> {
        let is_error = |problem: &&Problem| problem.severity == Severity::Error;
        let rule_problems = self.policy().1;
        let mut errors = self.config.problems.iter().chain(&rule_problems).filter(is_error);
        if let Some(problem) = errors.clone().find(|problem| problem.path.starts_with("--")) {
            bail!("{problem}");
        }
        let is_unreadable =
            self.config.restrictions_unreadable || rule_problems.iter().any(|problem| is_error(&problem));
        if let Some(first) = errors.next().filter(|_| is_unreadable && !options.attended) {
            let all: String = errors.map(|problem| format!("\n{problem}")).collect();
            bail!("settings that may restrict the agents cannot be read, so nothing runs unattended:\n{first}{all}");
        }
        if options.mode == Some(Mode::BypassPermissions) && self.config.settings.disable_bypass {
            bail!("the settings forbid bypassPermissions (disableBypassPermissionsMode); choose another mode");
        }
        Ok(())
    }
}

pub fn inline_servers(servers: &[AgentServer]) -> impl Iterator<Item = ServerConfig> {
    servers.iter().filter_map(|server| match server {
        AgentServer::Inline(config) => Some(config.clone()),
        AgentServer::Named(_) => None,
    })
}
