//! Runs a tool that acts on the world, between its checkpoint and its hook.

use std::{path::PathBuf, sync::Arc};

use tokio_util::task::AbortOnDropHandle;

use super::CallEvent;
use crate::{
    config,
    permissions::Reach,
    runtime::{
        MAIN,
        context::report::notice,
        supervisor::{
            Supervisor,
            jobs::{JobEvent, SupervisorMessage},
        },
    },
    session::{Block, Delta, Event, Level, Origin, ResultContent, ToolUse, format},
    tools::{self, Input, Output},
};

impl Supervisor {
    /// Starts the job for an authorized call: checkpoint, run, then the PostToolUse hook.
    pub fn run_tool(&mut self, index: usize, call: ToolUse, folder: PathBuf, reach: Option<Reach>) {
        let in_background = Input(&call.input).flag("run_in_background") == Ok(Some(true));
        let mut context = tools::Context { cwd: folder, reach, ..self.tool_context(index, in_background) };
        let sender = self.job_sender(index);
        let id = call.id.clone();
        context.progress =
            Arc::new(move |text| sender.send(JobEvent::of_call(id.clone(), CallEvent::Output(text.into()))));
        let hooks = self.hooks(index);
        let loaded = self.config.loaded().clone();
        let servers = self.servers_with(index, &call.name);
        let checkpoints = self.log.checkpoints();
        let tracked = self.log.track_call(index, &call.id, &call.name, &call.input);
        let prompt = self.log.session().prompts.len().saturating_sub(1);
        let reads_instructions =
            self.workers[index].definition.as_ref().is_none_or(|agent| index == MAIN || !agent.omit_claude_md);
        let mailbox = self.mailbox.clone();
        let home = self.home_folder(index);
        self.start_job(index, async move {
            let name = &call.name;
            let input = &call.input;
            let written = tools::written_path(&context, name, input);
            tracked.prepare(written.clone()).await;
            if let Some(path) = written.clone() {
                if let Some(sandbox) = &context.sandbox {
                    sandbox.expect_write(&path);
                }
                let checkpoints = checkpoints.clone();
                if let Ok(Err(error)) =
                    tokio::task::spawn_blocking(move || checkpoints.before_write(prompt, &path)).await
                {
                    let _ = mailbox.send(SupervisorMessage::Note(
                        Level::Warning,
                        format!("A rewind cannot undo this edit: {error}"),
                    ));
                }
            }
            let mut output = match servers {
                Some(servers) => servers.call(name, input).await,
                None => tools::run(&context, name, input).await,
            };
            let mut hook = hooks.after(&call, &output.content.text(), output.is_error).await;
            // The file is noted after the hook, so that a formatter's change does not count as one made outside brood.
            if !output.is_error
                && let Some(path) = written
            {
                let _ = tokio::task::spawn_blocking(move || checkpoints.after_write(&path)).await;
            }
            if let Some(text) = hook.updated_output.take() {
                output.content = ResultContent::Text(text);
            }
            let mut instructions = Vec::new();
            if reads_instructions && let Some(file) = &output.file {
                let path = PathBuf::from(&file.path);
                let read = move || config::instructions_for_file(&loaded.environment, &loaded.config, &home, &path);
                instructions = tokio::task::spawn_blocking(read).await.unwrap_or_default();
            }
            JobEvent::of_call(call.id, CallEvent::Ran { output, hook, instructions })
        });
    }

    /// Answers the call, and keeps what outlasts it: a change of folder, or a command in the background.
    pub fn tool_ran(&mut self, index: usize, id: &str, mut output: Output) {
        self.workers[index].run.printed.remove(id);
        if self.step(index, id).is_some_and(|step| !step.shared) {
            self.openings.forget_workspace();
        }
        if index == MAIN
            && let Some(cwd) = output.cwd.take()
        {
            self.workers[MAIN].cwd = cwd;
        }
        if let Some(background) = output.background.take() {
            let command =
                self.log.agent(index).open_calls.iter().find(|call| call.id == id).map(|call| call.subject.clone());
            self.record_event(
                index,
                Event::CommandStarted { id: background.id.clone(), command: command.unwrap_or_default() },
            );
            let id = background.id.clone();
            let (ended, live) = (background.ended, background.output);
            let show = self.command_output_sender(index, &id);
            let task = self.spawn_session_task(async move {
                let text = tokio::select! {
                    text = ended => text,
                    () = live.forward(show) => String::new(),
                };
                SupervisorMessage::ShellEnded { index, id, block: notice(&text) }
            });
            self.workers[index].shells.insert(background.id, AbortOnDropHandle::new(task));
        }
        self.answer(index, id, output);
    }

    /// What a background command or a `!` command shows its output through while it runs.
    pub fn command_output_sender(&self, index: usize, id: &str) -> impl Fn(&str) + Send + Sync + use<> {
        let mailbox = self.mailbox.clone();
        let id = id.to_owned();
        move |text| drop(mailbox.send(SupervisorMessage::ShellPrinted { index, id: id.clone(), text: text.into() }))
    }

    pub fn shell_printed(&mut self, index: usize, id: String, text: String) {
        if self.config.is_attended() && self.workers[index].shells.contains_key(&id) {
            self.log.add_delta(index, Delta::Output { call: id, text });
        }
    }

    /// Ends one background command at the user's wish. Its agent is told with its next request.
    pub fn stop_command(&mut self, id: &str) -> Result<(), String> {
        let command = self.log.session().commands.iter().find(|command| command.id == id);
        let command = command.cloned().ok_or("That command has already ended.")?;
        let index = self.log.index_of(&command.agent)?;
        let words = format::excerpt(&command.command, 80);
        self.workers[index].shells.remove(id);
        self.log.show_toast(Level::Info, format!("Stopped `{words}`"));
        self.queue_mail(index, notice(&format!("The user stopped background command {id} (`{words}`).")), false);
        self.due.insert(index);
        Ok(())
    }

    /// Passes on the output of a background command or a `!` command, unless it was stopped.
    pub fn shell_ended(&mut self, index: usize, id: &str, block: Block) {
        if self.workers[index].shells.remove(id).is_none() {
            return;
        }
        let worker = &self.workers[index];
        let is_users = block.origin == Origin::Shell;
        // The user is waiting for this output, so it is shown now although the conversation cannot take it yet.
        if is_users && (worker.conversation.is_none() || worker.run.is_in_turn()) {
            self.add_note(index, Level::Info, block.content.as_text().unwrap_or_default());
        }
        self.queue_mail(index, block, !is_users);
    }
}
