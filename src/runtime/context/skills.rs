//! Fills in a skill's arguments and runs its inline commands.

use std::{path::PathBuf, sync::Arc};

use serde_json::json;

use crate::{
    config::{Skill, SkillPiece},
    permissions::{AskCause, Asker, Decision, Policy},
    process::{Scope, Spec},
    runtime::calls::authorize::OwnedCaller,
    session::{Mode, Tool},
    tools,
};

#[derive(Clone)]
pub struct SkillExpander {
    scope: Scope,
    cwd: PathBuf,
    session: String,
    effort: Option<String>,
    policy: Arc<Policy>,
    caller: Arc<OwnedCaller>,
}

impl SkillExpander {
    /// Inline commands run in `cwd` under `scope`, as far as `policy` lets this caller run them.
    pub fn new(
        scope: Scope,
        cwd: PathBuf,
        session: String,
        effort: Option<String>,
        policy: Arc<Policy>,
        caller: OwnedCaller,
    ) -> Self {
        Self { scope, cwd, session, effort, policy, caller: caller.into() }
    }

    pub async fn expand(&self, skill: &Skill, arguments: &str) -> String {
        let mut text = String::new();
        for piece in skill.expand(arguments, &self.session, self.effort.as_deref()) {
            text += &match piece {
                SkillPiece::Text(part) => part,
                SkillPiece::Shell(command) => {
                    self.run(&command).await.unwrap_or_else(|why| format!("(the command {why})"))
                }
            };
        }
        if text.trim().is_empty() { format!("The skill {} is empty.", skill.name) } else { text }
    }

    /// The skill's author stands in for an allow rule, and so lifts no deny or ask rule, no protected path and not
    /// plan mode.
    fn refusal(&self, command: &str) -> Option<String> {
        let asker = self.caller.asker();
        let mode = if asker.mode == Mode::DontAsk { Mode::Default } else { asker.mode };
        match self.policy.decide(
            &Asker { mode, narrowed: &[], ..asker },
            Tool::Bash.name(),
            &json!({"command": command}),
        ) {
            Decision::Allow | Decision::Ask { cause: AskCause::NoRule, .. } => None,
            Decision::Deny(why) | Decision::Ask { why, .. } => Some(why),
        }
    }

    async fn run(&self, command: &str) -> Result<String, String> {
        let expander = self.clone();
        let checked = command.to_owned();
        // The policy may walk folders, which must not hold up the agents' thread.
        let refusal = tokio::task::spawn_blocking(move || expander.refusal(&checked)).await;
        if let Some(why) = refusal.map_err(|error| format!("could not be checked: {error}"))? {
            return Err(format!("was not run: {why}"));
        }
        // `-a` exports the variables that hold the skill's arguments, for a command that starts another shell.
        let spec = Spec { output_limit: 30_000, ..tools::shell_spec(&["-ac", command], command, &self.cwd) };
        match self.scope.capture(spec).await.map_err(|error| format!("could not start: {error}"))? {
            captured if captured.code == Some(0) => Ok(captured.stdout.trim_end().into()),
            captured => Err(format!("failed: {}{}", captured.stdout, captured.stderr.trim_end())),
        }
    }
}
