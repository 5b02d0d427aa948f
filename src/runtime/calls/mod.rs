//! The one path of a tool call: hook, rules, approval, checkpoint, run, hook.

pub mod agent_tool_specs;
pub mod agent_tools;
pub mod approvals;
pub mod authorize;
mod messages;
mod questions;
mod run;

use std::{path::PathBuf, sync::Arc};

use serde_json::Value;

use super::{
    agent::worker::Phase,
    calls::{agent_tool_specs::is_agent_tool, authorize::Verdict},
    hooks::HookOutcome,
    supervisor::{Supervisor, jobs::JobEvent},
    team::TaskChange,
};
use crate::{
    common::now,
    config::{InstructionFile, Skill},
    permissions::{self, Reach},
    session::{
        Block, Content, Delta, Event, FileTouch, Message, Origin, Outcome, Question, Reason, Status, ToolResult,
        ToolUse,
    },
    tools::Output,
};

/// How many of one agent's calls on the world run at once. Agent calls have the concurrency limit instead.
const PARALLEL_CALLS: usize = 16;
/// How much of a stopped command's output is kept.
const PRINTED_BYTES: usize = 4_000;

/// One call of the latest reply, on its way.
pub struct CallInProgress {
    pub call: ToolUse,
    pub state: CallState,
    /// Whether the call may run beside others, because it changes nothing or only acts on agents.
    pub shared: bool,
    /// The folder that the call was authorized for. The call runs there, even if a parallel `cd` has moved the agent.
    pub folder: PathBuf,
    /// The sandbox that the call was authorized for. The call runs in it, even if the sandbox is turned off meanwhile.
    pub reach: Option<Reach>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum CallState {
    Pending,
    Authorizing,
    /// The call waits for the user's approval.
    Asking,
    Cleared,
    Running,
    /// The call is itself a question for the user, and waits for the answer.
    Questioning,
    /// The call waits for a foreground child's report.
    Delegated,
    /// The call has its result, and its PostToolUse hook is running.
    Reviewing,
    Done,
}

pub enum CallEvent {
    Authorized {
        verdict: Verdict,
        input: Value,
        folder: PathBuf,
        hook: HookOutcome,
    },
    /// The rules have grown since the call was put to the user.
    JudgedAgain {
        question: u64,
        is_allowed: bool,
        reach: Option<Reach>,
    },
    Output(String),
    Ran {
        output: Output,
        hook: HookOutcome,
        instructions: Vec<InstructionFile>,
    },
    Expanded {
        skill: Arc<Skill>,
        text: String,
    },
    TaskHookRan {
        change: TaskChange,
        hook: HookOutcome,
    },
    Reviewed(HookOutcome),
}

impl CallInProgress {
    pub fn new(mut call: ToolUse) -> Self {
        if call.name == "Task" {
            call.name = "Agent".into();
        }
        let shared = is_agent_tool(&call.name) || permissions::is_read_only(&call.name, &call.input);
        Self { call, state: CallState::Pending, shared, folder: PathBuf::new(), reach: None }
    }
}

impl Supervisor {
    /// Starts what calls can start, and sets the agent's status from those that are left.
    pub fn advance_calls(&mut self, index: usize) {
        let pause = self.log.session().pause_on(self.log.agent(index)).cloned();
        if pause.is_none() {
            self.start_calls(index);
        }
        let Phase::Calling(steps) = self.workers[index].run.phase() else { return };
        let any = |states: &[CallState]| steps.iter().any(|step| states.contains(&step.state));
        // The hook for a child's report can run while the parent has no slot. The parent does not count as running
        // then.
        let has_slot = self.slots.has(index);
        if steps.iter().all(|step| step.state == CallState::Done) {
            self.enter(index, Phase::Ready);
        } else if any(&[CallState::Asking, CallState::Questioning]) {
            self.set_status(index, Status::Waiting, Some(Reason::Approval));
        } else if has_slot && any(&[CallState::Authorizing, CallState::Running, CallState::Reviewing]) {
            self.set_status(index, Status::Running, None);
        } else if let Some(pause) = pause {
            self.pause_for(index, pause);
        } else if any(&[CallState::Pending, CallState::Cleared]) {
            self.set_status(index, Status::Queued, None);
        } else {
            self.give_up_slot(index);
            self.set_status(index, Status::Waiting, Some(Reason::Children));
        }
    }

    /// Starts the calls that may start. One that changes things runs alone, after those before it, and calls on agents
    /// act in the order written.
    fn start_calls(&mut self, index: usize) {
        let mut unfinished = 0;
        let mut running = 0;
        let mut earlier_agent_call = false;
        for place in 0.. {
            let Phase::Calling(steps) = self.workers[index].run.phase() else { return };
            let Some(step) = steps.get(place) else { return };
            let state = step.state;
            let shared = step.shared;
            let on_agents = is_agent_tool(&step.call.name);
            if state == CallState::Pending && (!shared && unfinished > 0 || !on_agents && running >= PARALLEL_CALLS) {
                return;
            }
            let can_run = state == CallState::Cleared && !(on_agents && earlier_agent_call);
            if state == CallState::Pending || can_run {
                let call = step.call.clone();
                let folder = step.folder.clone();
                let reach = step.reach.clone();
                if !self.take_slot(index) {
                    return;
                }
                self.set_state(index, &call.id, if can_run { CallState::Running } else { CallState::Authorizing });
                match (can_run, on_agents) {
                    (false, _) => self.authorize(index, call),
                    (true, true) => self.run_agent_tool(index, call),
                    (true, false) => self.run_tool(index, call, folder, reach),
                }
            }
            let Phase::Calling(steps) = self.workers[index].run.phase() else { return };
            let state = steps[place].state;
            if !matches!(state, CallState::Done | CallState::Delegated) {
                if !shared {
                    return;
                }
                unfinished += 1;
                running += usize::from(!on_agents);
                earlier_agent_call |= on_agents && state != CallState::Reviewing;
            }
        }
    }

    /// The agent's unfinished call with this id.
    pub fn step(&mut self, index: usize, id: &str) -> Option<&mut CallInProgress> {
        self.workers[index].run.calls_mut().iter_mut().find(|step| step.call.id == id && step.state != CallState::Done)
    }

    pub fn set_state(&mut self, index: usize, id: &str, state: CallState) {
        if let Some(step) = self.step(index, id) {
            step.state = state;
        }
        self.due.insert(index);
    }

    /// Moves a call on after one of its jobs has reported.
    pub fn call_progressed(&mut self, index: usize, id: &str, event: CallEvent) {
        match event {
            CallEvent::Authorized { verdict, input, folder, hook } => {
                self.apply_hook_outcome(index, hook);
                let Some(step) = self.step(index, id) else { return };
                (step.call.input, step.folder) = (input, folder);
                match verdict {
                    Verdict::Run(reach) => {
                        step.reach = reach;
                        step.state = CallState::Cleared;
                    }
                    Verdict::Ask(approval, reach) => {
                        step.reach = reach;
                        self.ask(index, id, CallState::Asking, Question::Approval(approval));
                    }
                    Verdict::Deny(why) => self.deny(index, id, why),
                    Verdict::Invalid(why) => self.answer(index, id, Output::error(why)),
                }
            }
            CallEvent::JudgedAgain { question, is_allowed: true, reach } => {
                self.release_call(index, id, question, reach)
            }
            CallEvent::JudgedAgain { .. } => {}
            CallEvent::Output(text) => {
                let printed = self.workers[index].run.printed.entry(id.into()).or_default();
                printed.push_str(&text);
                printed.drain(..printed.floor_char_boundary(printed.len().saturating_sub(PRINTED_BYTES)));
                self.stream(index, Delta::Output { call: id.into(), text });
            }
            CallEvent::Ran { output, hook, instructions } => {
                self.apply_hook_outcome(index, hook);
                self.add_instructions(index, instructions);
                self.tool_ran(index, id, output);
            }
            CallEvent::Expanded { skill, text } => self.skill_expanded(index, id, skill, text),
            CallEvent::TaskHookRan { change, hook } => self.task_hook_ran(index, id, change, hook),
            CallEvent::Reviewed(hook) => {
                self.apply_hook_outcome(index, hook);
                self.set_state(index, id, CallState::Done);
            }
        }
    }

    /// Records that a call was refused, and gives the model the reason as its result.
    pub fn deny(&mut self, index: usize, id: &str, why: String) {
        let Some(tool) = self.step(index, id).map(|step| step.call.name.clone()) else { return };
        self.record_event(index, Event::Denied { call: id.into(), tool });
        self.answer(index, id, Output::error(why));
    }

    /// Gives a call its result, which finishes the call.
    pub fn answer(&mut self, index: usize, id: &str, output: Output) {
        let result = ToolResult { tool_use_id: id.into(), content: output.content, is_error: output.is_error };
        self.append_result(index, Origin::Tool, result, output.file);
        self.set_state(index, id, CallState::Done);
    }

    /// Answers a call that the supervisor carried out itself. The result goes in first, so a stop cannot lose it.
    pub fn answer_and_review(&mut self, index: usize, origin: Origin, result: ToolResult) {
        let id = result.tool_use_id.clone();
        let is_error = result.is_error;
        let response = result.content.text().into_owned();
        self.append_result(index, origin, result, None);
        let Some(step) = self.step(index, &id) else { return };
        step.state = CallState::Reviewing;
        let call = step.call.clone();
        let hooks = self.hooks(index);
        self.start_job(index, async move {
            JobEvent::of_call(id, CallEvent::Reviewed(hooks.after(&call, &response, is_error).await))
        });
    }

    fn append_result(&mut self, index: usize, origin: Origin, result: ToolResult, file: Option<FileTouch>) {
        let outcome = Outcome::new(&result, file);
        self.append(index, Message::user(now(), vec![Block { origin, content: Content::ToolResult(result) }]));
        self.record_event(index, Event::Answered(outcome));
    }

    /// Answers every call that has no result with this error, so that the conversation can go on.
    pub fn close_calls(&mut self, index: usize, why: &str) {
        let open = self.workers[index].conversation.iter().flat_map(|conversation| conversation.open_calls());
        for id in open.map(|call| call.id.clone()).collect::<Vec<_>>() {
            let printed = self.workers[index].run.printed.remove(&id).filter(|text| !text.trim().is_empty());
            let last_words = printed.map(|text| format!(" Its output ended with:\n{}", text.trim_end()));
            self.answer(index, &id, Output::error(format!("{why}{}", last_words.unwrap_or_default())));
        }
    }
}
