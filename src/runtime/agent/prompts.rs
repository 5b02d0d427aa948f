//! Takes the user's prompts into a conversation, and sees that the agents they name are started.

use super::spawn::Order;
use crate::{
    protocol::Change,
    runtime::{
        calls::Step,
        context::{
            report::notice,
            user_prompt::{Intake, Reader},
        },
        now,
        supervisor::Supervisor,
    },
    session::{Base, Block, Event, Level, Message, Origin, format},
};

/// The user named an agent, so that agent runs.
pub struct Promise {
    agent_type: String,
    prompt: String,
    reminded: bool,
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
