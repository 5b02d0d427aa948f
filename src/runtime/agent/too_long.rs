//! What follows when the API refuses a request as too long for the window.

use crate::{
    model,
    protocol::Change,
    runtime::{MAIN, supervisor::Supervisor},
    session::{Base, Beginning, Block, Cause, Conversation, Event, Message, Origin, Reason, Status, format},
    tools::Seen,
};

impl Supervisor {
    /// Compacts if that can help. Otherwise the run fails, and a prompt that has had no answer is handed back.
    pub fn request_too_long(&mut self, index: usize) {
        let Some(conversation) = self.workers[index].conversation.clone() else { return };
        let prompts = conversation.unanswered().iter().filter(|message| is_prompt(message));
        let tokens: u64 = prompts.map(|prompt| prompt.estimated_tokens()).sum();
        let could_fit = tokens < self.log.agent(index).profile.window.limit;
        if could_fit && self.workers[index].run.compaction.make_room() {
            return;
        }
        let error = if tokens == 0 {
            model::Error::TooLong.to_string()
        } else {
            self.take_back_prompts(index, conversation);
            format!(
                "the prompt (about {} tokens) is too long for what is left of the model's window, and was taken back; \
                 shorten it, name a file that holds the text, or use /clear",
                format::tokens(tokens)
            )
        };
        self.end(index, Status::Failed, Some(Reason::Error(error)));
    }

    /// Goes on from the conversation as it was before its unanswered prompts, and returns those to the user's draft.
    fn take_back_prompts(&mut self, index: usize, mut conversation: Conversation) {
        let answered = conversation.messages.len() - conversation.unanswered().len();
        let length = answered + conversation.unanswered().iter().take_while(|message| !is_prompt(message)).count();
        let later = conversation.messages.split_off(length);
        let base = Base { agent: self.log.agent(index).id.clone(), conversation: conversation.number, length };
        let is_taken_back = |before: &Base| before.conversation == base.conversation && before.length >= length;
        let first =
            self.log.session().prompts.iter().position(|prompt| prompt.before.as_ref().is_some_and(is_taken_back));
        let header = conversation.header;
        self.begin(
            index,
            Beginning { cause: Cause::Rewind, header, base: Some(base), inherited: conversation.messages },
        );
        if index == MAIN
            && let Some(prompt) = first
        {
            self.record_event(MAIN, Event::Rewound { prompt });
        }
        let mut typed = Vec::new();
        for message in &later {
            for block in &message.blocks {
                match &block.origin {
                    Origin::User => typed.extend(block.content.as_text()),
                    _ if is_prompt(message) => {}
                    // Under its own origin a report would count as delivered twice.
                    Origin::Report { agent, .. } => {
                        let origin = Origin::Peer { from: agent.clone() };
                        self.queue_mail(index, Block { origin, content: block.content.clone() }, false);
                    }
                    _ => self.queue_mail(index, block.clone(), false),
                }
            }
        }
        // A file attached to the prompt counted as read, but the model will now never see it.
        self.workers[index].seen = Seen::default();
        self.record_event(index, Event::WindowReset { tokens: self.window_fill(index) });
        self.log.send_change(Change::Draft(typed.join("\n\n")));
    }
}

fn is_prompt(message: &Message) -> bool {
    message.blocks.iter().any(|block| block.origin == Origin::User)
}
