//! What the user types, on its way into a conversation: hooks, skills, and `@` mentions of files and agents.

use std::sync::Arc;

use serde_json::json;

use super::{
    calls::Step,
    expander::Expander,
    hooks::{HookEvent, HookOutcome},
    now,
    profile::HookSet,
    report::notice,
    setup::Setup,
    spawn::Order,
    supervisor::Supervisor,
};
use crate::{
    config::Skill,
    permissions::{Asker, Decision},
    protocol::Change,
    session::{Base, Block, Content, Event, Level, Message, Mode, Origin, ResultContent, format},
    tools,
};

/// One prompt, read.
pub struct Intake {
    text: String,
    hook: HookOutcome,
    skill: Option<(Arc<Skill>, String)>,
    attachments: Vec<Block>,
    agents: Vec<String>,
}

/// The user named an agent, so that agent runs.
pub struct Promise {
    agent_type: String,
    prompt: String,
    reminded: bool,
}

pub struct Reader {
    setup: Arc<Setup>,
    /// Only prompts to the main conversation pass the hook.
    hooks: Option<HookSet>,
    expander: Expander,
    context: tools::Context,
}

impl Reader {
    pub async fn read(&self, text: String) -> Intake {
        let mut intake =
            Intake { text, hook: HookOutcome::default(), skill: None, attachments: Vec::new(), agents: Vec::new() };
        if let Some(hooks) = &self.hooks {
            intake.hook = hooks.run(HookEvent::UserPromptSubmit { prompt: &intake.text }).await;
        }
        if intake.hook.block.is_some() || intake.hook.halt.is_some() {
            return intake;
        }
        if let Some(command) = intake.text.trim_start().strip_prefix('/') {
            let (name, arguments) = command.split_once(char::is_whitespace).unwrap_or((command, ""));
            if let Some(skill) = self.setup.config.skill(name).filter(|skill| skill.user_invocable) {
                intake.skill = Some((skill.clone(), self.expander.expand(skill, arguments).await));
            }
        }
        for mention in mentions(&intake.text) {
            let agent = mention.strip_prefix("agent-").or(mention.strip_suffix(" (agent)"));
            match agent.and_then(|name| self.setup.config.agent(name)) {
                Some(agent) => intake.agents.push(agent.name.clone()),
                None => intake.attachments.extend(self.attach(mention).await),
            }
        }
        intake
    }

    /// The user may show the model any file but one that a rule denies.
    async fn attach(&self, path: &str) -> Vec<Block> {
        let (input, context) = (json!({"file_path": path}), &self.context);
        let is_denied = matches!(
            context.policy.decide(&Asker::new(Mode::Default, &context.cwd), "Read", &input),
            Decision::Deny(_)
        );
        if is_denied || !context.policy.place(path, &context.cwd).real.is_file() {
            return Vec::new();
        }
        let heading = format!("The user attached {path}:");
        let contents = match tools::run(context, "Read", &input).await.content {
            ResultContent::Text(text) => vec![Content::text(format!("{heading}\n{text}"))],
            ResultContent::Blocks(blocks) => [vec![Content::text(heading)], blocks].concat(),
        };
        contents
            .into_iter()
            .map(|content| Block { origin: Origin::Attachment { path: path.into() }, content })
            .collect()
    }
}

/// Each `@word` and `@"some words"` that starts a word, once, without the sentence's punctuation.
fn mentions(text: &str) -> Vec<&str> {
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

impl Supervisor {
    pub fn reader(&self, index: usize) -> Reader {
        Reader {
            setup: self.setup.clone(),
            hooks: (index == 0).then(|| self.hooks(0)),
            expander: self.expander(index),
            context: self.tool_context(index, false),
        }
    }

    pub fn tell_queue(&self, index: usize) {
        self.tell(Change::Queued {
            agent: self.session.agents[index].id.clone(),
            texts: self.workers[index].prompts.clone(),
        });
    }

    pub fn take_in(&mut self, index: usize, intakes: Vec<Intake>) {
        if intakes.is_empty() {
            return;
        }
        self.workers[index].prompts.drain(..intakes.len());
        self.tell_queue(index);
        for intake in intakes {
            self.show_hook_messages(index, &intake.hook);
            match intake.hook.block.as_ref().or(intake.hook.halt.as_ref()) {
                Some(why) => {
                    self.note(index, Level::Error, format!("A hook refused the prompt: {why}"));
                    self.tell(Change::Draft(intake.text));
                }
                None => self.accept(index, intake),
            }
        }
    }

    fn accept(&mut self, index: usize, intake: Intake) {
        let Intake { text, hook, skill, attachments, agents } = intake;
        self.tell_of_plan_mode(index);
        self.read_mail(index);
        let (agent, worker) = (self.session.agents[index].id.clone(), &mut self.workers[index]);
        let before = worker.conversation.as_ref().map(|now| Base {
            agent,
            conversation: now.number,
            length: now.messages.len(),
        });
        worker.run.skills.clear();
        let mut blocks = vec![Block::text(Origin::User, &text)];
        blocks.extend(attachments);
        blocks.extend(hook.context.iter().map(|context| notice(&format!("A hook says: {context}"))));
        for agent_type in agents {
            blocks.push(notice(&format!(
                "The user chose the {agent_type} agent for this. Start it now, with a brief that you write."
            )));
            worker.run.promises.push(Promise { agent_type, prompt: text.clone(), reminded: false });
        }
        let (forked, inline) = match skill {
            Some(skill) if skill.0.fork => (Some(skill), None),
            inline => (None, inline),
        };
        if let Some((skill, body)) = inline {
            blocks.push(Block::text(Origin::Skill { name: Some(skill.name.clone()) }, body));
            worker.run.skills.push(skill);
        }
        worker.run.owed |= forked.is_none();
        self.append(index, Message::user(now(), blocks));
        self.emit(index, Event::Prompted { excerpt: format::excerpt(&text, 200), before });
        if let Some((skill, task)) = forked
            && let Err(why) = self.spawn_skill(index, None, skill, task)
        {
            self.note(index, Level::Error, why);
        }
    }

    /// Gives a reply's Agent calls the types that the user named, where the model chose others.
    pub fn honour_promises(&mut self, index: usize, steps: &mut [Step]) {
        let promises = &mut self.workers[index].run.promises;
        let mut others = Vec::new();
        for step in steps.iter_mut().filter(|step| step.call.name == "Agent" && step.call.input.is_object()) {
            match promises.iter().position(|promise| step.call.input["subagent_type"] == *promise.agent_type) {
                Some(kept) => drop(promises.remove(kept)),
                None => others.push(step),
            }
        }
        let count = others.len().min(promises.len());
        for (step, promise) in others.into_iter().zip(promises.drain(..count)) {
            step.call.input["subagent_type"] = promise.agent_type.into();
        }
    }

    /// The model ended its turn without a named agent. It is reminded once; then the user's words are the brief.
    pub fn keep_promises(&mut self, index: usize) {
        for promise in std::mem::take(&mut self.workers[index].run.promises) {
            if !promise.reminded {
                self.post(index, notice(&format!("You have not started {} yet. Do so now.", promise.agent_type)), true);
                self.workers[index].run.promises.push(Promise { reminded: true, ..promise });
            } else if let Err(why) =
                self.spawn(Order { parent: index, ..Order::from_user(&promise.agent_type, &promise.prompt) })
            {
                self.note(index, Level::Error, why);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn mentions_start_words_and_lose_their_punctuation() {
        let text = "Ask @agent-reviewer, (@src/a.rs) and @\"test runner (agent)\" about me@example.com @src/a.rs. @";
        assert_eq!(super::mentions(text), ["agent-reviewer", "src/a.rs", "test runner (agent)"]);
    }
}
