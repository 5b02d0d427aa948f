//! Claude Code's requests for permission, its questions and its plans, on their way to the user and back.

use std::{collections::HashMap, fs, path::Path, time::Duration};

use serde::Deserialize;
use serde_json::{Value, json};

use super::{driver::Driver, wire::PermissionRequest};
use crate::{
    common::MAIN,
    config,
    permissions::{Asker, Decision},
    session::{Answer, Approval, Event, Level, Mode, Preview, Question, grant_ends_with_session},
};

/// A larger file is not read for a preview.
const LARGEST_PREVIEWED: u64 = 16 << 20;

#[derive(Default)]
pub struct Approvals {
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

impl Approvals {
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
        if !self.setting.options.attended {
            let message = "This needs the user, and nobody is there to answer, so it did not run.";
            return self.answer(&request_id, json!({"behavior": "deny", "message": message}));
        }
        let (id, index) = (self.approvals.next_id(), self.index_of(request.agent_id.as_ref()).unwrap_or(MAIN));
        self.approvals.open.insert(id, OpenRequest { request_id, index, input: request.input.clone() });
        let cwd = self.loaded.environment.cwd.clone();
        self.in_background(
            move || question(&request, &cwd),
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
        let Some(OpenRequest { request_id, index, mut input }) = self.approvals.open.remove(&id) else {
            self.log.record_event(MAIN, Event::Resolved { id });
            return self.trust_answered(matches!(answer, Answer::Allow | Answer::Always));
        };
        self.log.record_event(index, Event::Resolved { id });
        let mut updates = Vec::new();
        match (question, answer) {
            (_, Answer::Deny { reason }) => {
                let message = match reason {
                    Some(reason) => format!("The user said no, and adds: {reason}"),
                    None => "The user said no. Do not try to get the same done in another way.".into(),
                };
                return self.answer(&request_id, json!({"behavior": "deny", "message": message}));
            }
            (Question::Choices { questions }, Answer::Chosen(answers)) => {
                input["answers"] = questions.into_iter().map(|choice| choice.question).zip(answers).collect();
            }
            (Question::Plan { .. }, answer) => {
                let mode = if answer == Answer::Always { Mode::AcceptEdits } else { Mode::Default };
                updates.push(json!({"type": "setMode", "mode": mode, "destination": "session"}));
            }
            (Question::Approval(approval), Answer::Always) if !approval.always.is_empty() => {
                let rules: Vec<_> = approval.always.iter().map(|rule| rule_object(rule)).collect();
                // Any other destination would make Claude Code write a settings file.
                updates
                    .push(json!({"type": "addRules", "rules": rules, "behavior": "allow", "destination": "session"}));
                self.keep_grant(index, &approval);
            }
            _ => {}
        }
        let mut response = json!({"behavior": "allow", "updatedInput": input});
        if !updates.is_empty() {
            response["updatedPermissions"] = updates.into();
        }
        self.answer(&request_id, response);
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
            self.in_background(save, |driver, saved| {
                if let Err((rule, error)) = saved {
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

/// This may read a file, so it must not run on the agents' thread.
fn question(request: &PermissionRequest, cwd: &Path) -> Question {
    let PermissionRequest { tool_name: tool, input, .. } = request;
    match tool.as_str() {
        "AskUserQuestion" if let Ok(questions) = Vec::deserialize(&input["questions"]) => {
            Question::Choices { questions }
        }
        "ExitPlanMode" => Question::Plan { plan: input["plan"].as_str().unwrap_or("(The plan is empty.)").into() },
        _ => Question::Approval(Approval {
            tool: tool.clone(),
            description: Approval::description_in(tool, input),
            preview: preview(tool, input, cwd),
            why: request.decision_reason.clone().unwrap_or_else(|| "No rule allows it.".into()),
            always: if request.suppress_always_allow_rule { Vec::new() } else { always(request, cwd) },
        }),
    }
}

/// The rules that "always" adds, from those that Claude Code suggests.
fn always(request: &PermissionRequest, cwd: &Path) -> Vec<String> {
    let suggestions = request.permission_suggestions.as_deref().unwrap_or_default();
    let mut rules = Vec::new();
    for suggestion in suggestions.iter().filter(|found| found["type"] == "addRules" && found["behavior"] == "allow") {
        for rule in suggestion["rules"].as_array().into_iter().flatten() {
            match (rule["toolName"].as_str(), rule["ruleContent"].as_str()) {
                (Some(tool), Some(content)) => rules.push(format!("{tool}({content})")),
                (tool, _) => rules.extend(tool.map(String::from)),
            }
        }
    }
    // For an edit it suggests a whole mode, which would allow more than edits.
    let is_inside = request.input["file_path"].as_str().is_some_and(|path| Path::new(path).starts_with(cwd));
    if rules.is_empty() && is_inside && suggestions.iter().any(|found| found["mode"] == "acceptEdits") {
        rules.push(format!("Edit(/{}/**)", cwd.display()));
    }
    rules
}

fn rule_object(rule: &str) -> Value {
    match rule.strip_suffix(')').and_then(|rule| rule.split_once('(')) {
        Some((tool, content)) => json!({"toolName": tool, "ruleContent": content}),
        None => json!({"toolName": rule}),
    }
}

/// Where the input holds more than a short preview would show, the whole input is shown.
fn preview(tool: &str, input: &Value, cwd: &Path) -> Preview {
    let text = |key: &str| input[key].as_str().map(String::from);
    let short = match tool {
        "Bash" => text("command").map(Preview::Command),
        "Read" => text("file_path").map(Preview::Text),
        "WebFetch" => text("url").map(Preview::Text),
        "Write" | "Edit" => diff(input, cwd),
        _ => None,
    };
    short.unwrap_or_else(|| Preview::Text(format!("{input:#}")))
}

/// `None` if the file is not as the call expects it, so that what Claude Code would make of it cannot be told.
fn diff(input: &Value, cwd: &Path) -> Option<Preview> {
    let path = cwd.join(input["file_path"].as_str()?);
    let before = match path.metadata() {
        Ok(file) if file.is_file() && file.len() <= LARGEST_PREVIEWED => fs::read_to_string(&path).ok()?,
        Ok(_) => return None,
        Err(_) => String::new(),
    };
    let before = before.replace("\r\n", "\n");
    let after = match (input["content"].as_str(), input["old_string"].as_str(), input["new_string"].as_str()) {
        (Some(content), None, None) => content.replace("\r\n", "\n"),
        (None, Some(old), Some(new)) if input["replace_all"] == true && before.contains(old) => {
            before.replace(old, new)
        }
        (None, Some(old), Some(new)) if before.contains(old) => before.replacen(old, new, 1),
        _ => return None,
    };
    let diff = similar::TextDiff::configure().timeout(Duration::from_millis(100)).diff_lines(&before, &after);
    Some(Preview::Diff { path: path.display().to_string(), diff: diff.unified_diff().to_string() })
}
