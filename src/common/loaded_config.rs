//! A session's configuration as its files and variables gave it at one moment.

use std::{collections::BTreeMap, path::PathBuf, sync::Arc};

use anyhow::bail;

use crate::{
    config::{AgentServer, Config, Environment, Flags, ServerConfig, SessionOptions},
    permissions::{Policy, SandboxRules},
    protocol::{Problem, Severity},
    secrets,
    session::{Engine, Mode, Session},
};

/// What the files and variables said at one moment.
pub struct LoadedConfig {
    /// The process's environment, with the settings' variables laid over it.
    pub environment: Environment,
    pub config: Config,
    pub project_root: PathBuf,
    pub vars: Arc<BTreeMap<String, String>>,
    /// The environment before the settings added their variables, from which a reload starts.
    process_environment: Environment,
    engine: Engine,
}

impl LoadedConfig {
    pub fn load(engine: Engine, environment: &Environment, flags: &Flags) -> Self {
        Self { engine, ..Self::new(environment.clone(), Config::load_for(engine, environment, flags)) }
    }

    /// Loads and checks the configuration of a session's own folder, which for a new one is the environment's.
    pub fn of_session(
        engine: Engine,
        session: &Session,
        mut environment: Environment,
        options: &SessionOptions,
    ) -> anyhow::Result<Self> {
        let id = &session.info.id;
        let own_folder = session.info.folder(&environment.cwd).to_owned();
        if own_folder.is_absolute() {
            if !own_folder.is_dir() {
                bail!(
                    "cannot resume {id}: its folder {} is gone; make it again, or use `brood show`",
                    session.info.cwd
                );
            }
            environment.cwd = own_folder;
        }
        let loaded = Self::load(engine, &environment, &options.flags);
        loaded.check(options)?;
        if session.info.endpoint_from_settings && !loaded.sets_endpoint() && !loaded.config.untrusted.is_empty() {
            bail!(
                "cannot resume {id}: it used the endpoint in its project's settings, which are not trusted now; \
                 add --trust, or run brood in {} and trust them",
                session.info.cwd
            );
        }
        Ok(loaded)
    }

    pub fn new(process_environment: Environment, config: Config) -> Self {
        let mut environment = process_environment.clone();
        environment.vars.extend(config.settings.env.clone());
        secrets::register(&environment.vars);
        let project_root = environment.project_root();
        let vars = Arc::new(environment.vars.clone());
        Self { environment, config, project_root, vars, process_environment, engine: Engine::Api }
    }

    pub fn engine(&self) -> Engine {
        self.engine
    }

    /// The environment without the settings' variables.
    pub fn process_environment(&self) -> &Environment {
        &self.process_environment
    }

    pub fn policy(&self) -> (Policy, Vec<Problem>) {
        let settings = &self.config.settings;
        let (policy, mut problems) =
            Policy::new(&settings.rules, &self.environment.home, &self.environment.cwd, &settings.additional_dirs);
        problems.extend(SandboxRules::problems(&settings.sandbox));
        (policy, problems)
    }

    /// Whether the settings, and not the process's variables, name the endpoint.
    pub fn sets_endpoint(&self) -> bool {
        self.config.settings.env.contains_key("ANTHROPIC_BASE_URL")
    }

    /// Reads the same folder's files again.
    pub fn reload(&self, flags: &Flags) -> Self {
        Self::load(self.engine, &self.process_environment, flags)
    }

    /// Whether a settings file has become unreadable, as in mid-edit. It must not take its deny rules and hooks with it.
    pub fn loses_restrictions_of(&self, earlier: &Self) -> bool {
        self.config.restrictions_unreadable && !earlier.config.restrictions_unreadable
    }

    /// Refuses a flag whose value could not be read.
    pub fn check_flags(&self) -> anyhow::Result<()> {
        for problem in self.config.problems.iter().chain(&self.policy().1) {
            if problem.severity == Severity::Error && problem.path.starts_with("--") {
                bail!("{problem}");
            }
        }
        Ok(())
    }

    /// How deep agents may nest.
    pub fn depth(&self) -> usize {
        self.number("CLAUDE_CODE_MAX_SUBAGENT_SPAWN_DEPTH").unwrap_or(3)
    }

    /// How many subagents may work at once.
    pub fn concurrency(&self) -> usize {
        self.number("CLAUDE_CODE_MAX_CONCURRENT_SUBAGENTS").unwrap_or(20)
    }

    /// The variable's value, if it is a whole number above zero.
    pub fn number(&self, variable: &str) -> Option<usize> {
        self.environment.var(variable)?.parse().ok().filter(|number| *number > 0)
    }

    /// Refuses to start on a bad flag, or unattended when a restriction could not be read.
    fn check(&self, options: &SessionOptions) -> anyhow::Result<()> {
        self.check_flags()?;
        let rule_problems = self.policy().1;
        let is_error = |problem: &&Problem| problem.severity == Severity::Error;
        let is_unreadable =
            self.config.restrictions_unreadable || rule_problems.iter().any(|problem| is_error(&problem));
        if is_unreadable && !options.attended {
            let errors = self.config.problems.iter().chain(&rule_problems).filter(is_error);
            let all: String = errors.map(|problem| format!("\n{problem}")).collect();
            bail!("settings that may restrict the agents cannot be read, so nothing runs unattended:{all}");
        }
        if options.mode == Some(Mode::BypassPermissions) && self.config.settings.disable_bypass {
            bail!("the settings forbid bypassPermissions (disableBypassPermissionsMode); choose another mode");
        }
        Ok(())
    }
}

/// The servers that an agent's file defines itself, as opposed to those that it only names.
pub fn inline_servers(servers: &[AgentServer]) -> impl Iterator<Item = ServerConfig> {
    servers.iter().filter_map(|server| match server {
        AgentServer::Inline(config) => Some(config.clone()),
        AgentServer::Named(_) => None,
    })
}
