//! Calls that wait for the user: approvals, questions and plans.

use super::{CallState, agent_tools::Done};
use crate::{
    runtime::supervisor::Supervisor,
    session::{Answer, Event, Mode, Origin, Question, format},
};

impl Supervisor {
    pub fn ask(&mut self, index: usize, call: &str, state: CallState, question: Question) {
        let id = self.next_number();
        self.askers.insert(id, (index, call.into()));
        self.set_state(index, call, state);
        self.record_event(index, Event::Asked { id, question });
    }

    pub fn question_answered(&mut self, id: u64, answer: Answer) {
        let Some(pending) = self.session.questions.iter().find(|pending| pending.id == id) else { return };
        let question = pending.question.clone();
        let Some((index, call)) = self.askers.remove(&id) else {
            self.record_event(0, Event::Resolved { id });
            return self.trust_answered(matches!(answer, Answer::Allow | Answer::Always));
        };
        self.record_event(index, Event::Resolved { id });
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
                self.set_state(index, &call, CallState::Cleared);
            }
            (question, answer) => self.user_replied(index, &call, question, answer),
        }
    }

    pub fn put_to_user(&mut self, index: usize, id: &str, question: Question) -> Done {
        if index != 0 || !self.options.attended {
            return Err("Nobody is there to answer. Say what you would have asked in your final message.".into());
        }
        self.ask(index, id, CallState::Questioning, question);
        Ok(None)
    }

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

    pub fn withdraw_questions(&mut self, index: usize) {
        let asked: Vec<_> = self.askers.extract_if(|_, (asker, _)| *asker == index).map(|(id, _)| id).collect();
        asked.into_iter().for_each(|id| self.record_event(index, Event::Resolved { id }));
    }
}
