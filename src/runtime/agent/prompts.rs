//! Takes the user's prompts into a conversation, and sees that the agents they name are started.

use super::spawn::SpawnRequest;
use crate::{
    common::now,
    protocol::Change,
    runtime::{
        MAIN,
        calls::CallInProgress,
        context::{
            report::notice,
            user_prompt::{ExpandedPrompt, PromptExpander},
        },
        supervisor::Supervisor,
    },
    session::{Base, Block, Event, Level, Message, Origin, format},
};

/// An agent that the user mentioned with `@`, which must be started whatever the model does.
pub struct RequiredSpawn {
    agent_type: String,
    prompt: String,
    reminded: bool,
}

impl Supervisor {
    pub fn prompt_expander(&self, index: usize) -> PromptExpander {
        PromptExpander {
            loaded: self.config.loaded().clone(),
            hooks: if index == MAIN { Some(self.hooks(MAIN)) } else { None },
            expander: self.expander(index),
            namer: self.step_namer(index),
            context: self.tool_context(index, false),
        }
    }

    /// Tells the screen which of the user's prompts the agent has not read yet.
    pub fn send_queue(&self, index: usize) {
        self.log.send_change(Change::Queued {
            agent: self.log.agent(index).id.clone(),
            texts: self.workers[index].prompts.clone(),
        });
    }

    /// Adds the oldest queued prompts to the conversation. A prompt that a hook refused goes back to the draft.
    pub fn accept_prompts(&mut self, index: usize, expanded_prompts: Vec<ExpandedPrompt>) {
        if expanded_prompts.is_empty() {
            return;
        }
        self.workers[index].prompts.drain(..expanded_prompts.len());
        self.send_queue(index);
        for prompt in expanded_prompts {
            self.show_hook_messages(index, &prompt.hook);
            match prompt.hook.block.as_ref().or(prompt.hook.halt.as_ref()) {
                Some(why) => {
                    self.add_note(index, Level::Error, format!("A hook refused the prompt: {why}"));
                    self.log.send_change(Change::Draft(prompt.text));
                }
                None => self.accept(index, prompt),
            }
        }
    }

    fn accept(&mut self, index: usize, prompt: ExpandedPrompt) {
        let ExpandedPrompt { text, hook, skill, attachments, agents } = prompt;
        self.announce_plan_mode(index);
        self.read_mail(index);
        let agent = self.log.agent(index).id.clone();
        let worker = &mut self.workers[index];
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
            worker.run.required_spawns.push(RequiredSpawn { agent_type, prompt: text.clone(), reminded: false });
        }
        let (forked, inline) = match skill {
            Some(skill) if skill.0.fork => (Some(skill), None),
            inline => (None, inline),
        };
        if let Some((skill, body)) = inline {
            blocks.push(Block::text(Origin::Skill { name: Some(skill.name.clone()) }, body));
            worker.run.skills.push(skill);
        }
        worker.run.needs_reply |= forked.is_none();
        self.append(index, Message::user(now(), blocks));
        self.record_event(index, Event::Prompted { excerpt: format::excerpt(&text, 200), before });
        if let Some((skill, task)) = forked
            && let Err(why) = self.spawn_skill(index, None, skill, task)
        {
            self.add_note(index, Level::Error, why);
        }
    }

    /// Gives a reply's Agent calls the types that the user named, where the model chose others.
    pub fn redirect_to_required_spawns(&mut self, index: usize, steps: &mut [CallInProgress]) {
        let required_spawns = &mut self.workers[index].run.required_spawns;
        let mut others = Vec::new();
        for step in steps.iter_mut().filter(|step| step.call.name == "Agent" && step.call.input.is_object()) {
            match required_spawns.iter().position(|required| step.call.input["subagent_type"] == *required.agent_type) {
                Some(kept) => drop(required_spawns.remove(kept)),
                None => others.push(step),
            }
        }
        let count = others.len().min(required_spawns.len());
        for (step, required) in others.into_iter().zip(required_spawns.drain(..count)) {
            step.call.input["subagent_type"] = required.agent_type.into();
        }
    }

    /// Handles a turn that ended without starting a mentioned agent. The model is reminded once, and after that the
    /// agent is started with the user's prompt as its brief.
    pub fn enforce_required_spawns(&mut self, index: usize) {
        for required in std::mem::take(&mut self.workers[index].run.required_spawns) {
            if !required.reminded {
                self.queue_mail(
                    index,
                    notice(&format!("You have not started {} yet. Do so now.", required.agent_type)),
                    true,
                );
                self.workers[index].run.required_spawns.push(RequiredSpawn { reminded: true, ..required });
            } else if let Err(why) = self.spawn(SpawnRequest {
                parent: index,
                ..SpawnRequest::from_user(&required.agent_type, &required.prompt)
            }) {
                self.add_note(index, Level::Error, why);
            }
        }
    }
}
