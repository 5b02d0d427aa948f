//! Fills in a skill's arguments, runs its inline commands and attaches the files that it mentions.

use std::sync::Arc;

use serde_json::json;

use super::user_prompt::mentions;
use crate::{
    config::{Skill, SkillPiece},
    permissions::{AskCause, Asker, Decision, Reach},
    process::Spec,
    runtime::calls::authorize::OwnedCaller,
    session::{Mode, ResultContent, Tool},
    tools,
};

const MAX_ATTACHMENTS: usize = 20;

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

    /// Expands a skill for the model. Its arguments attach no file, since that would pass by the guards of Read.
    pub async fn expand(&self, skill: &Skill, arguments: &str) -> String {
        self.fill(skill, arguments).await + &self.attachments(skill, "", &[]).await
    }

    /// Expands a skill that the user has typed. The files that the arguments mention are attached to the prompt itself.
    pub async fn expand_typed(&self, skill: &Skill, arguments: &str) -> String {
        self.fill(skill, arguments).await + &self.attachments(skill, arguments, &mentions(arguments)).await
    }

    async fn fill(&self, skill: &Skill, arguments: &str) -> String {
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

    /// The text files that the skill mentions with `@`, other than those that are `attached` already. What its
    /// commands print mentions nothing.
    async fn attachments(&self, skill: &Skill, arguments: &str, attached: &[&str]) -> String {
        let mut written = String::new();
        for piece in skill.expand(arguments, &self.session, self.effort.as_deref()) {
            if let SkillPiece::Text(part) = piece {
                written.extend([part.as_str(), "\n"]);
            }
        }
        let mut text = String::new();
        let mut paths = mentions(&written);
        paths.retain(|path| !attached.contains(path));
        let files: Vec<_> = paths
            .into_iter()
            .filter_map(|path| Some((path, self.attachable(skill, path)?)))
            .take(MAX_ATTACHMENTS)
            .collect();
        for (path, input) in files {
            if let ResultContent::Text(content) = tools::run(&self.context, Tool::Read.name(), &input).await.content {
                text += &format!("\n\nThe file {path}:\n{content}");
            }
        }
        text
    }

    /// The input for Read, if the path names a file from the working folder or from the skill's own. A project's skill
    /// attaches only what may be read without asking.
    fn attachable(&self, skill: &Skill, path: &str) -> Option<serde_json::Value> {
        let tools::Context { policy, cwd, .. } = &self.context;
        let mut places = [cwd, &skill.folder].into_iter().map(|folder| policy.place(path, folder));
        let input = json!({"file_path": places.find(|place| place.real.is_file())?.named.to_str()?});
        match policy.decide(&Asker::new(Mode::Default, cwd), Tool::Read.name(), &input) {
            Decision::Allow => Some(input),
            Decision::Ask { cause: AskCause::NoRule, .. } if !skill.is_from_project => Some(input),
            Decision::Ask { .. } | Decision::Deny(_) => None,
        }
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
