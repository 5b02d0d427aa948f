//! The one path of a tool call: hook, rules, approval, checkpoint, run, hook.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use serde_json::Value;
use tokio_util::task::AbortOnDropHandle;

use super::{
    agent_tools,
    hooks::HookOutcome,
    now,
    report::notice,
    supervisor::{News, Signal, Supervisor},
    vetting::Verdict,
    worker::Phase,
};
use crate::{
    config::{self, MemoryFile, Skill},
    permissions,
    session::{
        Answer, Block, Content, Delta, Event, FileTouch, Level, Message, Origin, Outcome, Question, Reason,
        ResultContent, Status, ToolResult, ToolUse,
    },
    tools::{self, Input, Output},
};

/// How many of one agent's calls on the world run at once. Agent calls have the concurrency limit instead.
const PARALLEL_CALLS: usize = 16;
/// How much of a stopped command's output is kept.
const PRINTED_BYTES: usize = 4_000;

/// One call of the latest reply, on its way.
pub struct Step {
    pub call: ToolUse,
    pub state: State,
    /// Whether it may run beside others.
    shared: bool,
    /// It runs in the folder that it was vetted for, even if a `cd` beside it has moved the agent since.
    folder: PathBuf,
}

#[derive(Clone, Copy, PartialEq)]
pub enum State {
    Pending,
    Vetting,
    /// It waits for the user's permission.
    Asking,
    Cleared,
    Running,
    /// It is itself a question for the user.
    Questioning,
    /// It waits for a child.
    Delegated,
    /// Its result is in, and its hook runs.
    Reviewing,
    Done,
}

pub enum CallNews {
    Vetted { verdict: Verdict, input: Value, folder: PathBuf, hook: HookOutcome },
    Output(String),
    Ran { output: Output, hook: HookOutcome, instructions: Vec<MemoryFile> },
    Expanded { skill: Arc<Skill>, text: String },
    Reviewed(HookOutcome),
}

impl Step {
    pub fn new(mut call: ToolUse) -> Self {
        if call.name == "Task" {
            call.name = "Agent".into();
        }
        let shared = agent_tools::is_one(&call.name) || permissions::is_read_only(&call.name, &call.input);
        Self { call, state: State::Pending, shared, folder: PathBuf::new() }
    }
}

impl Supervisor {
    pub fn advance_calls(&mut self, index: usize) {
        let hold = self.session.hold_on(&self.session.agents[index]).cloned();
        if hold.is_none() {
            self.start_calls(index);
        }
        let Phase::Calling(steps) = &self.workers[index].run.phase else { return };
        let any = |states: &[State]| steps.iter().any(|step| states.contains(&step.state));
        // A child's report is reviewed also while its parent has no slot, and that is not yet work.
        let has_slot = self.has_slot(index);
        if steps.iter().all(|step| step.state == State::Done) {
            self.enter(index, Phase::Ready);
        } else if any(&[State::Asking, State::Questioning]) {
            self.set_status(index, Status::Waiting, Some(Reason::Approval));
        } else if has_slot && any(&[State::Vetting, State::Running, State::Reviewing]) {
            self.set_status(index, Status::Running, None);
        } else if let Some(hold) = hold {
            self.park(index, hold);
        } else if any(&[State::Pending, State::Cleared]) {
            self.set_status(index, Status::Queued, None);
        } else {
            self.give_up_slot(index);
            self.set_status(index, Status::Waiting, Some(Reason::Children));
        }
    }

    /// A call that changes things runs alone, after those before it. Calls on agents act in the order written.
    fn start_calls(&mut self, index: usize) {
        let (mut unfinished, mut running, mut earlier_agent_call) = (0, 0, false);
        for place in 0.. {
            let Phase::Calling(steps) = &self.workers[index].run.phase else { return };
            let Some(step) = steps.get(place) else { return };
            let (state, shared, on_agents) = (step.state, step.shared, agent_tools::is_one(&step.call.name));
            if state == State::Pending && (!shared && unfinished > 0 || !on_agents && running >= PARALLEL_CALLS) {
                return;
            }
            let can_run = state == State::Cleared && !(on_agents && earlier_agent_call);
            if state == State::Pending || can_run {
                let (call, folder) = (step.call.clone(), step.folder.clone());
                if !self.take_slot(index) {
                    return;
                }
                self.set_state(index, &call.id, if can_run { State::Running } else { State::Vetting });
                match (can_run, on_agents) {
                    (false, _) => self.vet(index, call),
                    (true, true) => self.run_agent_tool(index, call),
                    (true, false) => self.run_tool(index, call, folder),
                }
            }
            let Phase::Calling(steps) = &self.workers[index].run.phase else { return };
            let state = steps[place].state;
            if !matches!(state, State::Done | State::Delegated) {
                if !shared {
                    return;
                }
                unfinished += 1;
                running += usize::from(!on_agents);
                earlier_agent_call |= on_agents && state != State::Reviewing;
            }
        }
    }

    pub fn step(&mut self, index: usize, id: &str) -> Option<&mut Step> {
        let Phase::Calling(steps) = &mut self.workers[index].run.phase else { return None };
        steps.iter_mut().find(|step| step.call.id == id && step.state != State::Done)
    }

    pub fn set_state(&mut self, index: usize, id: &str, state: State) {
        if let Some(step) = self.step(index, id) {
            step.state = state;
        }
        self.due.insert(index);
    }

    pub fn call_progressed(&mut self, index: usize, id: &str, news: CallNews) {
        match news {
            CallNews::Vetted { verdict, input, folder, hook } => {
                self.heed_hook(index, hook);
                let Some(step) = self.step(index, id) else { return };
                (step.call.input, step.folder) = (input, folder);
                match verdict {
                    Verdict::Run => step.state = State::Cleared,
                    Verdict::Ask(approval) => self.ask(index, id, State::Asking, Question::Approval(approval)),
                    Verdict::Deny(why) => self.deny(index, id, why),
                    Verdict::Invalid(why) => self.answer(index, id, Output::error(why)),
                }
            }
            CallNews::Output(text) => {
                let printed = self.workers[index].run.printed.entry(id.into()).or_default();
                printed.push_str(&text);
                printed.drain(..printed.floor_char_boundary(printed.len().saturating_sub(PRINTED_BYTES)));
                self.stream(index, Delta::Output { call: id.into(), text });
            }
            CallNews::Ran { output, hook, instructions } => {
                self.heed_hook(index, hook);
                self.add_instructions(index, instructions);
                self.tool_ran(index, id, output);
            }
            CallNews::Expanded { skill, text } => self.skill_expanded(index, id, skill, text),
            CallNews::Reviewed(hook) => {
                self.heed_hook(index, hook);
                self.set_state(index, id, State::Done);
            }
        }
    }

    pub fn heed_hook(&mut self, index: usize, hook: HookOutcome) {
        self.show_hook_messages(index, &hook);
        for text in hook.block.iter().chain(&hook.context) {
            self.post(index, notice(&format!("A hook says: {text}")), false);
        }
        if hook.halt.is_some() {
            self.workers[index].run.halted = hook.halt;
        }
    }

    pub fn ask(&mut self, index: usize, call: &str, state: State, question: Question) {
        let id = self.next_number();
        self.askers.insert(id, (index, call.into()));
        self.set_state(index, call, state);
        self.emit(index, Event::Asked { id, question });
    }

    pub fn question_answered(&mut self, id: u64, answer: Answer) {
        let Some(pending) = self.session.questions.iter().find(|pending| pending.id == id) else { return };
        let question = pending.question.clone();
        let Some((index, call)) = self.askers.remove(&id) else {
            self.emit(0, Event::Resolved { id });
            return self.trust_answered(matches!(answer, Answer::Allow | Answer::Always));
        };
        self.emit(index, Event::Resolved { id });
        match (question, answer) {
            (_, Answer::Deny { reason }) => {
                let why =
                    reason.map_or("Do not try another way around it.".into(), |reason| format!("They said: {reason}"));
                self.deny(index, &call, format!("The user declined. {why}"));
            }
            (Question::Approval(approval), answer) => {
                if answer == Answer::Always {
                    self.grant(&approval.always);
                }
                self.set_state(index, &call, State::Cleared);
            }
            (question, answer) => self.user_replied(index, &call, question, answer),
        }
    }

    pub fn deny(&mut self, index: usize, id: &str, why: String) {
        let Some(tool) = self.step(index, id).map(|step| step.call.name.clone()) else { return };
        self.emit(index, Event::Denied { call: id.into(), tool });
        self.answer(index, id, Output::error(why));
    }

    pub fn tool_context(&self, index: usize, in_background: bool) -> tools::Context {
        let worker = &self.workers[index];
        tools::Context {
            cwd: worker.cwd.clone(),
            policy: self.policy.clone(),
            scope: self.scope(&self.owner(index, in_background)),
            seen: worker.seen.clone(),
            shared: self.services.tools.clone(),
            spill_dir: self.spill_dir(),
            progress: Arc::new(|_| {}),
            cancel: if in_background { Default::default() } else { worker.run.cancel.clone() },
        }
    }

    fn run_tool(&mut self, index: usize, call: ToolUse, folder: PathBuf) {
        let in_background = Input(&call.input).flag("run_in_background") == Ok(Some(true));
        let mut context = tools::Context { cwd: folder, ..self.tool_context(index, in_background) };
        let (line, id) = (self.line(index), call.id.clone());
        context.progress = Arc::new(move |text| line.send(News::of_call(id.clone(), CallNews::Output(text.into()))));
        let (hooks, setup, servers) = (self.hooks(index), self.setup.clone(), self.servers_with(index, &call.name));
        let (checkpoints, prompt) = (self.journal.checkpoints(), self.session.prompts.len().saturating_sub(1));
        let reads_instructions =
            self.workers[index].definition.as_ref().is_none_or(|agent| index == 0 || !agent.omit_claude_md);
        let (mailbox, home) = (self.mailbox.clone(), self.home_folder(index));
        self.start_job(index, async move {
            let (name, input) = (&call.name, &call.input);
            let written = tools::written_path(&context, name, input);
            if let Some(path) = written.clone() {
                let checkpoints = checkpoints.clone();
                if let Ok(Err(error)) =
                    tokio::task::spawn_blocking(move || checkpoints.before_write(prompt, &path)).await
                {
                    let _ =
                        mailbox.send(Signal::Note(Level::Warning, format!("A rewind cannot undo this edit: {error}")));
                }
            }
            let mut output = match servers {
                Some(servers) => servers.call(name, input).await,
                None => tools::run(&context, name, input).await,
            };
            let mut hook = hooks.after(&call, &output.content.text(), output.is_error).await;
            // After the hook, which is often a formatter: its change is ours too.
            if let Some(path) = written.filter(|_| !output.is_error) {
                let _ = tokio::task::spawn_blocking(move || checkpoints.after_write(&path)).await;
            }
            if let Some(text) = hook.updated_output.take() {
                output.content = ResultContent::Text(text);
            }
            let read = output.file.iter().filter(|_| reads_instructions).map(|file| Path::new(&file.path));
            let instructions = read
                .flat_map(|path| config::instructions_for_file(&setup.environment, &setup.config, &home, path))
                .collect();
            News::of_call(call.id, CallNews::Ran { output, hook, instructions })
        });
    }

    fn tool_ran(&mut self, index: usize, id: &str, mut output: Output) {
        self.workers[index].run.printed.remove(id);
        if self.step(index, id).is_some_and(|step| !step.shared) {
            self.preambles.forget_surroundings();
        }
        if let Some(cwd) = output.cwd.take().filter(|_| index == 0) {
            self.workers[0].cwd = cwd;
        }
        if let Some(background) = output.background.take() {
            let (id, ended) = (background.id.clone(), background.ended);
            let task = self.start_errand(async move { Signal::ShellEnded { index, id, block: notice(&ended.await) } });
            self.workers[index].shells.insert(background.id, AbortOnDropHandle::new(task));
        }
        self.answer(index, id, output);
    }

    pub fn shell_ended(&mut self, index: usize, id: &str, block: Block) {
        if self.workers[index].shells.remove(id).is_none() {
            return;
        }
        let worker = &self.workers[index];
        let is_users = block.origin == Origin::Shell;
        // The user waits for this output, so it cannot wait for the conversation to be ready for it.
        if is_users && (worker.conversation.is_none() || !matches!(worker.run.phase, Phase::Idle | Phase::Awaiting)) {
            self.note(index, Level::Info, block.content.as_text().unwrap_or_default());
        }
        self.post(index, block, !is_users);
    }

    pub fn answer(&mut self, index: usize, id: &str, output: Output) {
        let result = ToolResult { tool_use_id: id.into(), content: output.content, is_error: output.is_error };
        self.append_result(index, Origin::Tool, result, output.file);
        self.set_state(index, id, State::Done);
    }

    /// Answers a call that the supervisor carried out itself. The result goes in first, so a stop cannot lose it.
    pub fn answer_and_review(&mut self, index: usize, origin: Origin, result: ToolResult) {
        let (id, is_error, response) =
            (result.tool_use_id.clone(), result.is_error, result.content.text().into_owned());
        self.append_result(index, origin, result, None);
        let Some(step) = self.step(index, &id) else { return };
        step.state = State::Reviewing;
        let (call, hooks) = (step.call.clone(), self.hooks(index));
        self.start_job(index, async move {
            News::of_call(id, CallNews::Reviewed(hooks.after(&call, &response, is_error).await))
        });
    }

    fn append_result(&mut self, index: usize, origin: Origin, result: ToolResult, file: Option<FileTouch>) {
        let outcome = Outcome::new(&result, file);
        self.append(index, Message::user(now(), vec![Block { origin, content: Content::ToolResult(result) }]));
        self.emit(index, Event::Answered(outcome));
    }

    /// Gives every call that has no result this one, so that the conversation can go on.
    pub fn close_calls(&mut self, index: usize, why: &str) {
        let open = self.workers[index].conversation.iter().flat_map(|conversation| conversation.open_calls());
        for id in open.map(|call| call.id.clone()).collect::<Vec<_>>() {
            let printed = self.workers[index].run.printed.remove(&id).filter(|text| !text.trim().is_empty());
            let last_words = printed.map(|text| format!(" Its output ended with:\n{}", text.trim_end()));
            self.answer(index, &id, Output::error(format!("{why}{}", last_words.unwrap_or_default())));
        }
    }
}
