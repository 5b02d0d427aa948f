//! Fills in a skill's arguments and runs its inline commands.

use std::sync::Arc;

use serde_json::json;

use crate::{
    config::{Skill, SkillPiece},
    permissions::{AskCause, Asker, Decision, Reach},
    process::Spec,
    runtime::calls::authorize::OwnedCaller,
    session::Mode,
    tools,
};

#[derive(Clone)]
pub struct SkillExpander {
    context: tools::Context,
    session: String,
    effort: Option<String>,
    caller: Arc<OwnedCaller>,
}

impl SkillExpander {
    /// Inline commands run in `context`, as far as its policy lets this caller run them.
    pub fn new(context: tools::Context, session: String, effort: Option<String>, caller: OwnedCaller) -> Self {
        Self { context, session, effort, caller: caller.into() }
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

    /// The skill's author stands in for an allow rule, and so lifts no deny or ask rule, no protected path, not plan
    /// mode and not the sandbox.
    fn check(&self, command: &str) -> Result<Option<Reach>, String> {
        let asker = self.caller.asker();
        let mode = if asker.mode == Mode::DontAsk { Mode::Default } else { asker.mode };
        let asker = Asker { mode, narrowed: &[], ..asker };
        let (decision, reach) = self.context.policy.decide_shell(&asker, &json!({"command": command}));
        match decision {
            Decision::Allow | Decision::Ask { cause: AskCause::NoRule, .. } => Ok(reach),
            Decision::Deny(why) | Decision::Ask { why, .. } => Err(why),
        }
    }

    async fn run(&self, command: &str) -> Result<String, String> {
        let expander = self.clone();
        let checked = command.to_owned();
        // The policy may walk folders, which must not hold up the agents' thread.
        let verdict = tokio::task::spawn_blocking(move || expander.check(&checked)).await;
        let verdict = verdict.map_err(|error| format!("could not be checked: {error}"))?;
        let reach = verdict.map_err(|why| format!("was not run: {why}"))?;
        let context = tools::Context { reach, ..self.context.clone() };
        // `-a` exports the variables that hold the skill's arguments, for a command that starts another shell.
        let spec = Spec { output_limit: 30_000, ..tools::shell_spec(&["-ac", command], command, &context.cwd) };
        let (spec, sandboxed) = context.confine(spec).await.map_err(|why| format!("could not start: {why}"))?;
        let captured = context.scope.capture(spec).await;
        if let Some(sandboxed) = sandboxed {
            sandboxed.finish().await;
        }
        match captured.map_err(|error| format!("could not start: {error}"))? {
            captured if captured.code == Some(0) => Ok(captured.stdout.trim_end().into()),
            captured => Err(format!("failed: {}{}", captured.stdout, captured.stderr.trim_end())),
        }
    }
}
