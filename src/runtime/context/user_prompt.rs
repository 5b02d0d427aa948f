//! What the user types, on its way into a conversation: hooks, skills, and `@` mentions of files and agents.

use std::sync::Arc;

use serde_json::json;

use super::skills::SkillExpander;
use crate::{
    common::LoadedConfig,
    config::Skill,
    permissions::{Asker, Decision},
    runtime::{
        hooks::{HookEvent, HookOutcome, HookSet},
        slow_step::StepNamer,
    },
    session::{Block, Content, Mode, Origin, ResultContent},
    tools,
};

/// A prompt with its hook's verdict, its skill's text, and the files and agents that it mentions.
pub struct ExpandedPrompt {
    pub text: String,
    pub hook: HookOutcome,
    pub skill: Option<(Arc<Skill>, String)>,
    pub attachments: Vec<Block>,
    pub agents: Vec<String>,
}

pub struct PromptExpander {
    pub loaded: Arc<LoadedConfig>,
    /// Only prompts to the main conversation pass the hook.
    pub hooks: Option<HookSet>,
    pub expander: SkillExpander,
    pub namer: StepNamer,
    pub context: tools::Context,
}

impl PromptExpander {
    /// Runs the prompt's hook and, unless that refuses the prompt, expands its skill and its mentions.
    pub async fn read(&self, text: String) -> ExpandedPrompt {
        let mut prompt = ExpandedPrompt {
            text,
            hook: HookOutcome::default(),
            skill: None,
            attachments: Vec::new(),
            agents: Vec::new(),
        };
        if let Some(hooks) = &self.hooks {
            prompt.hook = hooks.run(HookEvent::UserPromptSubmit { prompt: &prompt.text }).await;
        }
        if prompt.hook.block.is_some() || prompt.hook.halt.is_some() {
            return prompt;
        }
        if let Some(command) = prompt.text.trim_start().strip_prefix('/') {
            let (name, arguments) = command.split_once(char::is_whitespace).unwrap_or((command, ""));
            if let Some(skill) = self.loaded.config.skill(name).filter(|skill| skill.user_invocable) {
                prompt.skill = Some((
                    skill.clone(),
                    self.namer.run("a skill's command", self.expander.expand_typed(skill, arguments)).await,
                ));
            }
        }
        for mention in mentions(&prompt.text) {
            let agent = mention.strip_prefix("agent-").or(mention.strip_suffix(" (agent)"));
            match agent.and_then(|name| self.loaded.config.agent(name)) {
                Some(agent) => prompt.agents.push(agent.name.clone()),
                None => prompt.attachments.extend(self.attach(mention).await),
            }
        }
        prompt
    }

    /// The user may show the model any file or folder but one that a rule denies.
    async fn attach(&self, mention: &str) -> Vec<Block> {
        let context = &self.context;
        let exists = |path: &str| context.policy.place(path, &context.cwd).real.exists();
        let (path, input) = match line_range(mention) {
            Some((path, first, last)) if !exists(mention) => {
                (path, json!({"file_path": path, "offset": first, "limit": last - first + 1}))
            }
            _ => (mention, json!({"file_path": mention})),
        };
        let place = context.policy.place(path, &context.cwd);
        if matches!(context.policy.decide(&Asker::new(Mode::Default, &context.cwd), "Read", &input), Decision::Deny(_))
        {
            return Vec::new();
        }
        // A bare word such as `@types` is more often a handle than a folder, so a folder needs a slash.
        let output = if place.real.is_dir() && path.contains('/') {
            tools::list_folder(context, place).await
        } else if place.real.is_file() {
            tools::run(context, "Read", &input).await
        } else {
            return Vec::new();
        };
        let heading = format!("The user attached {mention}:");
        let contents = match output.content {
            ResultContent::Text(text) => vec![Content::text(format!("{heading}\n{text}"))],
            ResultContent::Blocks(blocks) => [vec![Content::text(heading)], blocks].concat(),
        };
        contents
            .into_iter()
            .map(|content| Block { origin: Origin::Attachment { path: mention.into() }, content })
            .collect()
    }
}

/// The path and the first and last line of a mention such as `a.rs#L3-5`, `a.rs#L3-L5` or `a.rs#3`.
fn line_range(mention: &str) -> Option<(&str, u32, u32)> {
    let (path, range) = mention.rsplit_once('#')?;
    let number = |text: &str| text.trim_start_matches(['L', 'l']).parse::<u32>().ok().map(|line| line.max(1));
    let (from, to) = range.split_once('-').unwrap_or((range, range));
    let (from, to) = (number(from)?, number(to)?);
    Some((path, from.min(to), from.max(to)))
}

/// Each `@word` and `@"some words"` that starts a word, once, without the sentence's punctuation.
pub fn mentions(text: &str) -> Vec<&str> {
    let starts_word =
        |at: usize| text[..at].chars().next_back().is_none_or(|before| before.is_whitespace() || before == '(');
    let found = text.match_indices('@').filter(|(at, _)| starts_word(*at)).filter_map(|(at, _)| {
        let rest = &text[at + 1..];
        match rest.strip_prefix('"') {
            Some(quoted) => quoted.split(['"', '\n']).next(),
            None => Some(rest.split(char::is_whitespace).next()?.trim_end_matches(['.', ',', ';', ':', '!', '?', ')'])),
        }
    });
    let mut seen = std::collections::HashSet::new();
    found.filter(|mention| !mention.is_empty() && seen.insert(*mention)).collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_line_range_is_read_as_editors_and_forges_write_it() {
        let read =
            ["a.rs#L3-5", "a.rs#L3-L5", "a.rs#5-3", "c#/a.cs#l7", "a.rs#L0", "notes#draft"].map(super::line_range);
        let three_to_five = Some(("a.rs", 3, 5));
        assert_eq!(
            read,
            [three_to_five, three_to_five, three_to_five, Some(("c#/a.cs", 7, 7)), Some(("a.rs", 1, 1)), None]
        );
    }

    #[test]
    fn mentions_start_words_and_lose_their_punctuation() {
        let text = "Ask @agent-reviewer, (@src/a.rs) and @\"test runner (agent)\" about me@example.com @src/a.rs. @";
        assert_eq!(super::mentions(text), ["agent-reviewer", "src/a.rs", "test runner (agent)"]);
    }
}
