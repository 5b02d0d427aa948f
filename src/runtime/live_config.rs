//! The configuration in force in a running session.

use std::{path::PathBuf, sync::Arc};

use crate::{
    common::LoadedConfig,
    config::{Config, Environment, SessionOptions},
    permissions::{Policy, SandboxMode},
};

/// The files can be loaded again at any time. The flags, the model's choice and what the user granted outlast that.
pub struct LiveConfig {
    loaded: Arc<LoadedConfig>,
    policy: Arc<Policy>,
    options: SessionOptions,
    grants: Vec<String>,
    model_choice: String,
}

impl LiveConfig {
    pub fn new(loaded: LoadedConfig, options: SessionOptions) -> Self {
        let policy = Arc::new(loaded.policy().0);
        Self { loaded: Arc::new(loaded), policy, options, grants: Vec::new(), model_choice: String::new() }
    }

    pub fn loaded(&self) -> &Arc<LoadedConfig> {
        &self.loaded
    }

    /// The agents, skills, servers and settings that the files define.
    pub fn files(&self) -> &Config {
        &self.loaded.config
    }

    pub fn environment(&self) -> &Environment {
        &self.loaded.environment
    }

    /// The rules of the settings, with the user's grants.
    pub fn policy(&self) -> &Arc<Policy> {
        &self.policy
    }

    pub fn options(&self) -> &SessionOptions {
        &self.options
    }

    /// Whether someone is there to answer.
    pub fn is_attended(&self) -> bool {
        self.options.attended
    }

    /// The main model as the user named it. Which model `opusplan` means depends on the mode.
    pub fn model_choice(&self) -> &str {
        &self.model_choice
    }

    pub fn choose_model(&mut self, name: String) {
        self.model_choice = name;
    }

    /// Allows what the rule matches for the rest of the session.
    pub fn grant(&mut self, rule: &str) {
        Arc::make_mut(&mut self.policy).grant(rule);
        self.grants.push(rule.into());
    }

    pub fn grants(&self) -> &[String] {
        &self.grants
    }

    /// Forgets a grant. The policy is without it once the files have been loaded again.
    pub fn forget_grant(&mut self, rule: &str) {
        self.grants.retain(|granted| granted != rule);
    }

    pub fn choose_effort(&mut self, effort: Option<String>) {
        self.options.effort = effort;
    }

    /// Adds a working folder, which is in force once the files have been loaded again.
    pub fn add_folder(&mut self, folder: PathBuf) {
        self.options.flags.add_dirs.push(folder);
    }

    pub fn set_sandbox(&mut self, mode: SandboxMode) {
        Arc::make_mut(&mut self.policy).set_sandbox(mode);
    }

    /// Puts newly loaded files in force, and keeps the grants that have not been revoked. The sandbox must then be set
    /// again.
    pub fn replace(&mut self, loaded: LoadedConfig) {
        for revoked in self.loaded.config.grants_revoked_by(&loaded.config) {
            self.grants.retain(|granted| granted != revoked);
        }
        let mut policy = loaded.policy().0;
        for rule in &self.grants {
            policy.grant(rule);
        }
        self.policy = Arc::new(policy);
        self.loaded = Arc::new(loaded);
    }
}
