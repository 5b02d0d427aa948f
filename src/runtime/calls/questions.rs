//! Calls that wait for the user: approvals, questions and plans.

use super::{
    CallEvent, CallState,
    agent_tools::Done,
    approvals::{AnswerError, OpenQuestion},
};
use crate::{
    permissions::{Asker, Decision, Reach},
    runtime::{
        MAIN,
        supervisor::{Supervisor, jobs::JobEvent},
    },
    session::{Answer, Event, Level, Mode, Origin, Question, Tool, ToolUse, format},
};

impl Supervisor {
    /// Puts a call's question to the user. The call waits in `state` until it is answered or withdrawn.
    pub fn ask(&mut self, index: usize, call: &str, state: CallState, question: Question) {
        let id =
            self.approvals.open(OpenQuestion { question: question.clone(), asker: index, call: Some(call.into()) });
        self.set_state(index, call, state);
        self.record_event(index, Event::Asked { id, question });
        // A rule may have been granted while the call was being judged.
        if !self.config.grants().is_empty() {
            self.release_covered(|open| open == id);
        }
    }

    /// Acts on the user's answer. An answer to a closed question, or one of the wrong kind, changes nothing.
    pub fn question_answered(&mut self, id: u64, answer: Answer) {
        let OpenQuestion { question, asker: index, call } = match self.approvals.settle(id, &answer) {
            Ok(open) => open,
            Err(AnswerError::Closed) => return,
            Err(AnswerError::WrongKind) => {
                return self
                    .log
                    .show_toast(Level::Warning, "That answer does not fit the question, which is still open.");
            }
        };
        self.record_event(index, Event::Resolved { id });
        let Some(call) = call else {
            return self.trust_answered(matches!(answer, Answer::Allow | Answer::Always));
        };
        match (question, answer) {
            (_, Answer::Deny { reason }) => {
                let why =
                    reason.map_or("Do not try another way around it.".into(), |reason| format!("They said: {reason}"));
                self.deny(index, &call, format!("The user declined. {why}"));
            }
            (Question::Approval(approval), answer) => {
                if answer == Answer::Always && !approval.always.is_empty() {
                    self.grant(&approval.always);
                    let text = format!("Always allowed {}", approval.describe_always(&self.log.session().info.cwd));
                    if index != MAIN {
                        self.add_note(index, Level::Info, &text);
                    }
                    self.add_note(MAIN, Level::Info, text);
                    self.release_covered(|_| true);
                }
                self.set_state(index, &call, CallState::Cleared);
            }
            (question, answer) => self.user_replied(index, &call, question, answer),
        }
    }

    /// Judges the waiting approvals with these ids again, and lets those run that the rules now allow.
    fn release_covered(&mut self, is_meant: impl Fn(u64) -> bool) {
        let waiting = self.approvals.open_to_rules().filter(|(id, ..)| is_meant(*id));
        let waiting: Vec<_> = waiting.map(|(id, index, call)| (id, index, call.to_owned())).collect();
        for (id, index, call) in waiting {
            let Some(step) = self.step(index, &call) else { continue };
            let (ToolUse { name, input, .. }, folder) = (step.call.clone(), step.folder.clone());
            let caller = self.caller(index, &name);
            let policy = self.config.policy().clone();
            // Deciding on a shell command may walk folders, so it is done on another thread.
            let judge = move || {
                let asker = Asker { cwd: &folder, ..caller.asker() };
                if Tool::named(&name) == Some(Tool::Bash) {
                    policy.decide_shell(&asker, &input)
                } else {
                    (policy.decide(&asker, &name, &input), None)
                }
            };
            self.start_job(index, async move {
                let (is_allowed, reach) = match tokio::task::spawn_blocking(judge).await {
                    Ok((decision, reach)) => (decision == Decision::Allow, reach),
                    Err(_) => (false, None),
                };
                JobEvent::of_call(call, CallEvent::JudgedAgain { question: id, is_allowed, reach })
            });
        }
    }

    /// Lets a waiting call run that the rules now allow. A shell command is confined as that new decision requires.
    pub fn release_call(&mut self, index: usize, call: &str, question: u64, reach: Option<Reach>) {
        if let Some(step) = self.step(index, call).filter(|step| step.state == CallState::Asking) {
            step.reach = reach;
            self.question_answered(question, Answer::Allow);
        }
    }

    /// Asks a question or shows a plan, which only an attended main conversation may do.
    pub fn put_to_user(&mut self, index: usize, id: &str, question: Question) -> Done {
        if index != MAIN || !self.config.is_attended() {
            return Err("Nobody is there to answer. Say what you would have asked in your final message.".into());
        }
        self.ask(index, id, CallState::Questioning, question);
        Ok(None)
    }

    /// Turns the user's choices, or their approval of a plan, into the call's result.
    pub fn user_replied(&mut self, index: usize, id: &str, question: Question, answer: Answer) {
        let text = match (question, answer) {
            (Question::Choices { questions }, Answer::Chosen(answers)) => {
                let pairs = questions.iter().zip(answers);
                let lines =
                    pairs.map(|(choice, answer)| format!("{}\n→ {answer}", format::excerpt(&choice.question, 200)));
                lines.collect::<Vec<_>>().join("\n")
            }
            (Question::Plan { .. }, answer) => {
                self.set_mode(if answer == Answer::Always { Mode::AcceptEdits } else { Mode::Default });
                "The user approved the plan. Carry it out.".into()
            }
            _ => "The user gave no answer.".into(),
        };
        self.finish_agent_tool(index, id, Origin::Tool, Ok(Some(text)));
    }

    /// Closes the questions that the agent's calls have asked.
    pub fn withdraw_questions(&mut self, index: usize) {
        for id in self.approvals.withdraw(|open| open.asker == index && open.call.is_some()) {
            self.record_event(index, Event::Resolved { id });
        }
    }
}
