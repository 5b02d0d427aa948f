//! Claude Code's requests for permission as our questions, and our answers as its decisions. Both have the same shape
//! for a host that drives Claude Code and for a hook.

use std::{fs, path::Path, time::Duration};

use serde::Deserialize;
use serde_json::{Value, json};

use crate::session::{AgentId, Answer, Approval, Mode, Preview, Question, grant_ends_with_session};

/// A larger file is not read for a preview.
const LARGEST_PREVIEWED: u64 = 16 << 20;

#[derive(Deserialize)]
pub struct PermissionRequest {
    pub agent_id: Option<AgentId>,
    #[serde(default)]
    pub tool_name: String,
    #[serde(alias = "tool_input", default)]
    pub input: Value,
    pub permission_suggestions: Option<Vec<Value>>,
    pub decision_reason: Option<String>,
    #[serde(default)]
    pub suppress_always_allow_rule: bool,
}

/// Who keeps a rule that "always" grants for the whole project.
#[derive(Clone, Copy, PartialEq)]
pub enum GrantKeeper {
    /// Claude Code is told to keep every rule for its session only, and so writes no settings file.
    Brood,
    /// Claude Code saves the rule in the project's local settings, as its own dialog does.
    ClaudeCode,
}

/// What to tell Claude Code when the user has answered the question about a call with this input.
pub fn decision(question: &Question, answer: Answer, mut input: Value, keeper: GrantKeeper) -> Value {
    let mut updates = Vec::new();
    match (question, answer) {
        (_, Answer::Deny { reason }) => {
            let message = match reason {
                Some(reason) => format!("The user said no, and adds: {reason}"),
                None => "The user said no. Do not try to get the same done in another way.".into(),
            };
            return json!({"behavior": "deny", "message": message});
        }
        (Question::Choices { questions }, Answer::Chosen(answers)) => {
            input["answers"] = questions.iter().map(|choice| choice.question.clone()).zip(answers).collect();
        }
        (Question::Plan { .. }, answer) => {
            let mode = if answer == Answer::Always { Mode::AcceptEdits } else { Mode::Default };
            updates.push(json!({"type": "setMode", "mode": mode, "destination": "session"}));
        }
        (Question::Approval(approval), Answer::Always) => {
            let is_saved = |rule: &&String| keeper == GrantKeeper::ClaudeCode && !grant_ends_with_session(rule);
            let (saved, passing): (Vec<_>, Vec<_>) = approval.always.iter().partition(is_saved);
            for (rules, destination) in [(passing, "session"), (saved, "localSettings")] {
                if !rules.is_empty() {
                    let rules: Vec<_> = rules.into_iter().map(|rule| rule_object(rule)).collect();
                    updates.push(
                        json!({"type": "addRules", "rules": rules, "behavior": "allow", "destination": destination}),
                    );
                }
            }
        }
        _ => {}
    }
    let mut decision = json!({"behavior": "allow", "updatedInput": input});
    if !updates.is_empty() {
        decision["updatedPermissions"] = updates.into();
    }
    decision
}

/// This may read a file, so it must not run on the agents' thread.
pub fn question(request: &PermissionRequest, cwd: &Path) -> Question {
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_claude_codes_own_sessions_save_a_grant_and_never_one_to_edit() {
        let always = vec!["Bash(make *)".into(), "Edit(//shop/**)".into()];
        let preview = Preview::Command("make".into());
        let approval = Approval { tool: "Bash".into(), description: None, preview, why: String::new(), always };
        let destinations = |keeper| {
            let decision = decision(&Question::Approval(approval.clone()), Answer::Always, json!({}), keeper);
            let updates = decision["updatedPermissions"].as_array().unwrap().iter();
            updates
                .map(|update| format!("{} {}", update["destination"], update["rules"][0]["toolName"]))
                .collect::<Vec<_>>()
        };
        assert_eq!(destinations(GrantKeeper::Brood), [r#""session" "Bash""#]);
        assert_eq!(destinations(GrantKeeper::ClaudeCode), [r#""session" "Edit""#, r#""localSettings" "Bash""#]);
    }
}
