//! Fills in a skill's arguments and runs its inline commands.

use std::{path::PathBuf, sync::Arc};

use serde_json::json;

use crate::{
    config::{Piece, Skill},
    permissions::{Asker, Decision, Policy},
    process::{Scope, Spec},
    runtime::calls::authorize::OwnedCaller,
    session::Mode,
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
                Piece::Text(part) => part,
                Piece::Shell(command) => self.run(&command).await.unwrap_or_else(|why| format!("(the command {why})")),
            };
        }
        if text.trim().is_empty() { format!("The skill {} is empty.", skill.name) } else { text }
    }

    /// Its author's word stands in for an allow rule, and so does not beat a deny or ask rule, or plan mode.
    async fn run(&self, command: &str) -> Result<String, String> {
        let asker = self.caller.asker();
        let mode = if asker.mode == Mode::DontAsk { Mode::Default } else { asker.mode };
        if let Decision::Deny(why) | Decision::Ask { why, by_rule: true, .. } =
            self.policy.decide(&Asker { mode, narrowed: &[], ..asker }, "Bash", &json!({"command": command}))
        {
            return Err(format!("was not run: {why}"));
        }
        let spec = Spec { output_limit: 30_000, ..Spec::new("bash", ["-c", command], &self.cwd) };
        match self.scope.capture(spec).await.map_err(|error| format!("could not start: {error}"))? {
            captured if captured.code == Some(0) => Ok(captured.stdout.trim_end().into()),
            captured => Err(format!("failed: {}{}", captured.stdout, captured.stderr.trim_end())),
        }
    }
}
