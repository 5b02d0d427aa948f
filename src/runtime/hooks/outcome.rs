//! What hooks answer, read from their exit codes and their JSON.

use std::io;

use serde_json::Value;

use crate::{
    config::{Hook, HookKind},
    process::Captured,
    session::format,
};

/// In characters, for each text that a hook gives to the model or the user.
pub(super) const LONGEST_TEXT: usize = 10_000;

/// What the hooks of one event said, taken together.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct HookOutcome {
    /// Why the call, prompt, stop or compaction must not go ahead. After a call, a complaint for the model.
    pub block: Option<String>,
    /// Why the agent must stop altogether.
    pub halt: Option<String>,
    pub permission: Option<HookPermission>,
    pub updated_input: Option<Value>,
    pub updated_output: Option<String>,
    /// Text that the hooks add for the model to read.
    pub context: Vec<String>,
    pub user_messages: Vec<String>,
}

/// The strictest last.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum HookPermission {
    Allow,
    Ask,
    Deny(String),
}

impl HookOutcome {
    pub(super) fn hear(&mut self, kind: HookKind, hook: &Hook, result: io::Result<Captured>) {
        let name = format!("the {} hook `{}`", kind.name(), format::excerpt(&hook.command, 60));
        let failure = match result {
            Ok(captured) => self.read(kind, &name, &captured).err(),
            Err(error) => Some(format!("did not start: {error}")),
        };
        match failure.map(|failure| format!("{name} {failure}")) {
            Some(message) if hook.blocks_on_failure => self.object(kind, message),
            Some(message) => self.user_messages.push(message),
            None => {}
        }
    }

    /// The error says how the hook failed.
    fn read(&mut self, kind: HookKind, name: &str, captured: &Captured) -> Result<(), String> {
        let code = captured.code.ok_or("timed out")?;
        let stdout = captured.stdout.trim();
        let stderr = capped(&captured.stderr);
        let answer = if stdout.starts_with('{') { Some(serde_json::from_str::<Value>(stdout)) } else { None };
        if let Some(Ok(answer)) = &answer {
            self.answer(kind, name, answer);
        }
        let is_heard = matches!(kind, HookKind::UserPromptSubmit | HookKind::SessionStart);
        match (code, answer) {
            (2, _) => self.object(kind, stderr.unwrap_or_else(|| format!("blocked by {name}"))),
            (_, Some(Ok(_))) => {}
            (0, _) if is_heard => self.context.extend(capped(stdout)),
            (0, None) => {}
            (0, Some(Err(error))) => return Err(format!("printed JSON that is not valid: {error}")),
            _ => {
                return Err(format!(
                    "failed with exit code {code}{}",
                    stderr.map(|text| format!(": {text}")).unwrap_or_default()
                ));
            }
        }
        Ok(())
    }

    fn answer(&mut self, kind: HookKind, name: &str, answer: &Value) {
        let text = |value: &Value| value.as_str().and_then(capped);
        let reason = |value: &Value| text(value).unwrap_or_else(|| format!("blocked by {name}"));
        let word = |value: &Value| value.as_str().unwrap_or_default().trim().to_ascii_lowercase();
        let specific = &answer["hookSpecificOutput"];
        if answer["continue"] == false {
            self.halt = Some(text(&answer["stopReason"]).unwrap_or_else(|| format!("stopped by {name}")));
        }
        self.user_messages.extend(text(&answer["systemMessage"]));
        self.context.extend(text(&specific["additionalContext"]));
        match word(&answer["decision"]).as_str() {
            "block" | "deny" => self.object(kind, reason(&answer["reason"])),
            "approve" if kind == HookKind::PreToolUse => self.permit(HookPermission::Allow),
            _ => {}
        }
        let (decision, why, input) = match kind {
            HookKind::PreToolUse => {
                (&specific["permissionDecision"], &specific["permissionDecisionReason"], &specific["updatedInput"])
            }
            HookKind::PermissionRequest => {
                let decision = &specific["decision"];
                if decision["interrupt"] == true {
                    self.halt = Some(reason(&decision["message"]));
                }
                (&decision["behavior"], &decision["message"], &decision["updatedInput"])
            }
            HookKind::PostToolUse => {
                let output = [&specific["updatedToolOutput"], &specific["updatedMCPToolOutput"]]
                    .into_iter()
                    .find(|output| !output.is_null());
                let output = output.map(|output| output.as_str().map_or_else(|| output.to_string(), String::from));
                self.updated_output = output.or(self.updated_output.take());
                return;
            }
            _ => return,
        };
        match word(decision).as_str() {
            "" => {}
            "allow" => self.permit(HookPermission::Allow),
            "deny" | "block" => self.permit(HookPermission::Deny(reason(why))),
            // `ask`, `defer` and any word that we do not know leave the decision to the user.
            _ => self.permit(HookPermission::Ask),
        }
        if input.is_object() {
            self.updated_input = Some(input.clone());
        }
    }

    fn permit(&mut self, permission: HookPermission) {
        self.permission = self.permission.take().max(Some(permission));
    }

    /// Blocks the event or, if it is one that cannot be blocked, tells the user.
    fn object(&mut self, kind: HookKind, reason: String) {
        use HookKind::{Notification, PermissionRequest, SessionEnd, SessionStart, SubagentStart};
        if matches!(kind, Notification | PermissionRequest | SubagentStart | SessionStart | SessionEnd) {
            self.user_messages.push(reason);
        } else {
            self.block = Some(self.block.take().map(|earlier| earlier + "\n").unwrap_or_default() + &reason);
        }
    }
}

/// `None` for a blank text.
fn capped(text: &str) -> Option<String> {
    let text = text.trim();
    let cut = text.char_indices().nth(LONGEST_TEXT).map(|(end, _)| format!("{}…", &text[..end]));
    if text.is_empty() { None } else { Some(cut.unwrap_or_else(|| text.into())) }
}
