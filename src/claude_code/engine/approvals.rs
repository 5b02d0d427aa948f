//! Claude Code's requests for permission, its questions and its plans, on their way to the user and back.

use std::collections::HashMap;

use serde_json::{Value, json};

use super::driver::Driver;
use crate::{
    claude_code::permission::{self, GrantKeeper, PermissionRequest},
    common::MAIN,
    config,
    permissions::{Asker, Decision},
    session::{Answer, Approval, Event, Level, Mode, Question, grant_ends_with_session},
};

#[derive(Default)]
pub struct OpenApprovals {
    /// By the id of the question in the session.
    open: HashMap<u64, OpenRequest>,
    questions_asked: u64,
    /// What "always" has granted in this session, for the processes that follow this one.
    grants: Vec<String>,
}

struct OpenRequest {
    request_id: String,
    index: usize,
    input: Value,
}

impl OpenApprovals {
    pub fn next_id(&mut self) -> u64 {
        self.questions_asked += 1;
        self.questions_asked
    }

    pub fn is_asking(&self, index: usize) -> bool {
        self.open.values().any(|request| request.index == index)
    }

    pub fn grants(&self) -> &[String] {
        &self.grants
    }

    pub fn forget_grant(&mut self, rule: &str) {
        self.grants.retain(|granted| granted != rule);
    }
}

impl Driver {
    pub fn permission_asked(&mut self, request_id: String, request: PermissionRequest) {
        if !self.services.options.attended {
            let message = "This needs the user, and nobody is there to answer, so it did not run.";
            return self.answer(&request_id, json!({"behavior": "deny", "message": message}));
        }
        let (id, index) = (self.approvals.next_id(), self.index_of(request.agent_id.as_ref()).unwrap_or(MAIN));
        self.approvals.open.insert(id, OpenRequest { request_id, index, input: request.input.clone() });
        let cwd = self.loaded.environment.cwd.clone();
        self.in_background(
            move || permission::question(&request, &cwd),
            move |driver, question| {
                // The agent may have been stopped while its file was read.
                if driver.approvals.open.contains_key(&id) {
                    driver.log.record_event(index, Event::Asked { id, question });
                }
            },
        );
    }

    pub fn question_answered(&mut self, id: u64, answer: Answer) {
        let Some(pending) = self.log.session().questions.iter().find(|pending| pending.id == id) else { return };
        let question = pending.question.clone();
        let Some(OpenRequest { request_id, index, input }) = self.approvals.open.remove(&id) else {
            self.log.record_event(MAIN, Event::Resolved { id });
            return self.trust_answered(matches!(answer, Answer::Allow | Answer::Always));
        };
        self.log.record_event(index, Event::Resolved { id });
        if let (Question::Approval(approval), Answer::Always) = (&question, &answer)
            && !approval.always.is_empty()
        {
            self.keep_grant(index, approval);
        }
        self.answer(&request_id, permission::decision(&question, answer, input, GrantKeeper::Brood));
    }

    fn keep_grant(&mut self, index: usize, approval: &Approval) {
        let text = format!("Always allowed {}", approval.describe_always(&self.log.session().info.cwd));
        if index != MAIN {
            self.log.add_note(index, Level::Info, &text);
        }
        self.log.add_note(MAIN, Level::Info, text);
        self.release_covered(&approval.always);
        self.approvals.grants.extend(approval.always.iter().cloned());
        for rule in approval.always.iter().filter(|rule| !grant_ends_with_session(rule)).cloned() {
            let environment = self.loaded.environment.clone();
            let save = move || config::save_grant(&environment, &rule).map_err(|error| (rule, error));
            self.in_background(save, |driver, saved| match saved {
                // Only a session that has loaded a saved rule notices when another session revokes it.
                Ok(()) => driver.reload(|_| {}),
                Err((rule, error)) => {
                    let text = format!("{rule} holds for this session only, as it cannot be saved: {error}");
                    driver.log.show_toast(Level::Warning, text);
                }
            });
        }
    }

    /// Allows the waiting requests that these new rules cover. Claude Code does not judge a request again, so brood's
    /// own policy does, and only a request that the new rules alone turn from asked to allowed is let through.
    fn release_covered(&mut self, rules: &[String]) {
        let mut waiting = Vec::new();
        for pending in &self.log.session().questions {
            if let (Question::Approval(approval), Some(open)) =
                (&pending.question, self.approvals.open.get(&pending.id))
                && !approval.always.is_empty()
            {
                waiting.push((pending.id, approval.tool.clone(), open.input.clone()));
            }
        }
        let (loaded, earlier, rules) = (self.loaded.clone(), self.approvals.grants.clone(), rules.to_vec());
        let mode = if self.log.session().mode == Mode::Plan { Mode::Plan } else { Mode::Default };
        let covered = move || {
            let mut policy = loaded.policy().0;
            let asker = Asker::new(mode, &loaded.environment.cwd);
            for (grants, must_allow) in [(earlier, false), (rules, true)] {
                for rule in &grants {
                    policy.grant(rule);
                }
                waiting
                    .retain(|(_, tool, input)| (policy.decide(&asker, tool, input) == Decision::Allow) == must_allow);
            }
            waiting
        };
        self.in_background(covered, |driver, covered| {
            for (id, ..) in covered {
                driver.question_answered(id, Answer::Allow);
            }
        });
    }

    /// Claude Code no longer needs this answer.
    pub fn withdraw_question(&mut self, request_id: &str) {
        self.withdraw_where(|request| request.request_id == request_id);
    }

    pub fn withdraw_questions(&mut self, index: usize) {
        self.withdraw_where(|request| request.index == index);
    }

    fn withdraw_where(&mut self, is_meant: impl Fn(&OpenRequest) -> bool) {
        for (id, request) in self.approvals.open.extract_if(|_, request| is_meant(request)) {
            self.log.record_event(request.index, Event::Resolved { id });
        }
    }
}
