//! brood's copy of each agent's conversation, and the id under which Claude Code keeps the main one.

use std::{path::PathBuf, sync::Arc};

use super::driver::Driver;
use crate::{
    claude_code::Home,
    common::MAIN,
    session::{AgentId, Base, Beginning, Cause, Conversation, Entry, Event, Message, Role, SessionId},
};

impl Driver {
    /// Claude Code's id for the main conversation.
    pub fn conversation_id(&self) -> &SessionId {
        let session = self.log.session();
        session.linked_id.as_ref().unwrap_or(&session.info.id)
    }

    /// The folder beside the main conversation's transcript, if Claude Code has written one.
    pub fn transcript_folder(&self) -> Option<PathBuf> {
        let environment = self.loaded.process_environment();
        let projects = Home::new(&environment.claude_dir, &environment.data_dir).project_folders();
        let mut folders = projects.into_iter().map(|project| project.join(self.conversation_id().as_str()));
        folders.find(|folder| folder.with_extension("jsonl").is_file())
    }

    /// Notes Claude Code's new id for the main conversation, to which the session then answers too.
    pub fn link(&mut self, id: SessionId) {
        if let Err(error) = self.services.store.add_alias(&id, &self.log.session().info.id) {
            tracing::warn!("cannot note Claude Code's id for the session: {error}");
        }
        self.log.record_event(MAIN, Event::Linked(id));
    }

    pub fn has_replies(&self) -> bool {
        let mut messages = self.conversation.iter().flat_map(|conversation| &conversation.messages);
        messages.any(|message| message.role == Role::Assistant)
    }

    /// What an agent's window holds besides its messages.
    pub fn measured_tokens(&self, index: usize) -> u64 {
        self.log.agent(index).measured.iter().map(|item| item.tokens).sum()
    }

    /// The main conversation as it is now.
    pub fn main_base(&self) -> Option<Base> {
        let conversation = self.conversation.as_ref()?;
        Some(Base { agent: AgentId::main(), conversation: conversation.number, length: conversation.messages.len() })
    }

    pub fn conversation_cleared(&mut self) {
        self.begin_conversation(MAIN, empty_beginning(Cause::Clear));
        self.log.record_event(MAIN, Event::WindowReset { tokens: 0 });
        self.log.record_event(MAIN, Event::TodosSet(Vec::new()));
    }

    pub fn compacted(&mut self, index: usize, tokens: u64) {
        self.begin_conversation(index, empty_beginning(Cause::Compaction));
        // Claude Code's figure is of the messages alone.
        self.log.record_event(index, Event::WindowReset { tokens: tokens + self.measured_tokens(index) });
        self.tasks[index].awaits_summary = true;
        if let Some(claude) = &mut self.claude {
            claude.accounts.expect_compaction();
        }
    }

    pub fn ensure_conversation(&mut self) {
        if self.conversation.is_none() {
            self.begin_conversation(MAIN, empty_beginning(Cause::Start));
        }
    }

    pub fn begin_conversation(&mut self, index: usize, beginning: Beginning) {
        self.tasks[index].instructions.clear();
        if index == MAIN {
            let number = self.conversation.as_ref().map_or(0, |earlier| earlier.number + 1);
            self.conversation = Some(Conversation::begin(number, &beginning));
        }
        self.log.append_entry(index, Entry::Begin(beginning.into()));
    }

    pub fn append(&mut self, index: usize, message: Message) {
        let message = Arc::new(message);
        if index == MAIN {
            self.ensure_conversation();
            if let Some(conversation) = &mut self.conversation {
                conversation.messages.push(message.clone());
            }
        }
        self.log.append_message(index, message);
    }
}

/// Claude Code does not tell its system prompt or its tools' definitions, so the header stays empty.
pub fn empty_beginning(cause: Cause) -> Beginning {
    Beginning { cause, header: Arc::default(), base: None, inherited: Vec::new() }
}
