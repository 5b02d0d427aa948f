//! The sandbox's settings, with what the session adds to them.

use std::path::Path;

use super::LoadedConfig;
use crate::{
    config::{Flags, RuleText, SessionOptions},
    permissions::SandboxRules,
    session::Session,
};

impl LoadedConfig {
    /// The user's choice as a session opens. One that was turned on by hand stays on when it is resumed.
    pub fn starting_sandbox_choice(&self, session: &Session, options: &SessionOptions) -> anyhow::Result<Option<bool>> {
        if options.sandbox {
            self.config.settings.sandbox.check_choice(true).map_err(anyhow::Error::msg)?;
        }
        Ok(if options.sandbox || session.sandbox.is_chosen { Some(true) } else { None })
    }

    /// The rules for commands, or `None` if the sandbox is off.
    pub fn sandbox_rules(&self, choice: Option<bool>, flags: &Flags) -> Option<SandboxRules> {
        let mut settings = self.config.settings.sandbox.in_force(choice)?;
        // The session reads its files again while it runs, so a command that changed one could loosen its own limits.
        let of_flags = flags.settings.iter().chain(&flags.agents).chain(&flags.mcp_config);
        let linked = self.config.watch_paths().into_iter().filter(|path| path.is_symlink() && is_json(path));
        for file in of_flags.map(|value| self.environment.path(value.trim())).chain(linked).filter(|it| it.is_file()) {
            let text = format!("Edit(/{})", globset::escape(&file.to_string_lossy()));
            settings.deny_write.push(RuleText { text, root: "/".into(), source: String::new(), line: None });
        }
        let mut folders = vec![self.environment.cwd.clone()];
        folders.extend_from_slice(&self.config.settings.additional_dirs);
        Some(SandboxRules::new(settings, &folders))
    }
}

fn is_json(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension == "json")
}
