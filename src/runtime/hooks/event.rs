//! The events that hooks can follow, and the JSON that a hook reads for each.

use serde_json::{Value, json};

use super::{HookContext, Notification};
use crate::{
    config::HookKind,
    permissions::with_absolute_paths,
    session::{Task, Tool},
};

#[derive(Clone, Copy, Debug)]
pub enum HookEvent<'a> {
    PreToolUse {
        tool: &'a str,
        input: &'a Value,
        id: &'a str,
    },
    PostToolUse {
        tool: &'a str,
        input: &'a Value,
        id: &'a str,
        response: &'a str,
    },
    PostToolUseFailure {
        tool: &'a str,
        input: &'a Value,
        id: &'a str,
        error: &'a str,
    },
    PermissionRequest {
        tool: &'a str,
        input: &'a Value,
    },
    UserPromptSubmit {
        prompt: &'a str,
    },
    /// `active`: the agent is going on because such a hook blocked its last stop.
    Stop {
        active: bool,
        last_message: &'a str,
    },
    Notification(&'a Notification),
    SubagentStart,
    SubagentStop {
        active: bool,
        last_message: &'a str,
        transcript_path: &'a str,
    },
    /// `source` is `startup`, `resume`, `clear` or `compact`.
    SessionStart {
        source: &'a str,
        model: &'a str,
    },
    /// `reason` is `clear`, `prompt_input_exit` or `other`.
    SessionEnd {
        reason: &'a str,
    },
    /// `trigger` is `manual` or `auto`.
    PreCompact {
        trigger: &'a str,
        instructions: &'a str,
    },
    /// `teammate` is the name of the member of the team that the event is about, here and below.
    TeammateIdle {
        teammate: &'a str,
    },
    TaskCreated {
        task: &'a Task,
        teammate: &'a str,
    },
    TaskCompleted {
        task: &'a Task,
        teammate: &'a str,
    },
}

impl<'a> HookEvent<'a> {
    pub(super) fn kind(self) -> HookKind {
        match self {
            Self::PreToolUse { .. } => HookKind::PreToolUse,
            Self::PostToolUse { .. } => HookKind::PostToolUse,
            Self::PostToolUseFailure { .. } => HookKind::PostToolUseFailure,
            Self::PermissionRequest { .. } => HookKind::PermissionRequest,
            Self::UserPromptSubmit { .. } => HookKind::UserPromptSubmit,
            Self::Stop { .. } => HookKind::Stop,
            Self::Notification(_) => HookKind::Notification,
            Self::SubagentStart => HookKind::SubagentStart,
            Self::SubagentStop { .. } => HookKind::SubagentStop,
            Self::SessionStart { .. } => HookKind::SessionStart,
            Self::SessionEnd { .. } => HookKind::SessionEnd,
            Self::PreCompact { .. } => HookKind::PreCompact,
            Self::TeammateIdle { .. } => HookKind::TeammateIdle,
            Self::TaskCreated { .. } => HookKind::TaskCreated,
            Self::TaskCompleted { .. } => HookKind::TaskCompleted,
        }
    }

    pub(super) fn call(self) -> Option<(&'a str, &'a Value)> {
        match self {
            Self::PreToolUse { tool, input, .. }
            | Self::PostToolUse { tool, input, .. }
            | Self::PostToolUseFailure { tool, input, .. }
            | Self::PermissionRequest { tool, input } => Some((tool, input)),
            _ => None,
        }
    }

    /// What a matcher sees.
    pub(super) fn subject(self, context: &'a HookContext) -> Option<&'a str> {
        match self {
            Self::SubagentStart | Self::SubagentStop { .. } => context.agent.as_ref().map(|(_, kind)| kind.as_str()),
            Self::SessionStart { source: cause, .. }
            | Self::SessionEnd { reason: cause }
            | Self::PreCompact { trigger: cause, .. } => Some(cause),
            Self::Notification(notification) => Some(notification.kind),
            _ => self.call().map(|(tool, _)| tool),
        }
    }

    pub(super) fn input(self, context: &HookContext) -> Value {
        let mut fields = match self {
            Self::PreToolUse { id, .. } => json!({"tool_use_id": id}),
            Self::PostToolUse { id, .. } => json!({"tool_use_id": id}),
            Self::PostToolUseFailure { id, error, .. } => json!({"tool_use_id": id, "error": error}),
            Self::PermissionRequest { .. } | Self::SubagentStart => json!({}),
            Self::UserPromptSubmit { prompt } => json!({"prompt": prompt}),
            Self::Stop { active, last_message } => {
                json!({"stop_hook_active": active, "last_assistant_message": last_message})
            }
            Self::SubagentStop { active, last_message, transcript_path } => {
                json!({"stop_hook_active": active, "last_assistant_message": last_message, "agent_transcript_path": transcript_path})
            }
            Self::SessionStart { source, model } => json!({"source": source, "model": model}),
            Self::Notification(Notification { kind, title, message }) => {
                json!({"message": message, "title": title, "notification_type": kind})
            }
            Self::SessionEnd { reason } => json!({"reason": reason}),
            Self::PreCompact { trigger, instructions } => {
                json!({"trigger": trigger, "custom_instructions": instructions})
            }
            Self::TeammateIdle { teammate } => json!({"teammate_name": teammate, "team_name": context.team_name()}),
            Self::TaskCreated { task, teammate } | Self::TaskCompleted { task, teammate } => {
                json!({"task_id": task.id, "task_subject": task.subject, "task_description": task.description,
                    "teammate_name": teammate, "team_name": context.team_name()})
            }
        };
        fields["session_id"] = context.session_id.as_str().into();
        fields["transcript_path"] = context.transcript_path.to_string_lossy().into();
        fields["cwd"] = context.cwd.to_string_lossy().into();
        fields["permission_mode"] = context.mode.name().into();
        fields["hook_event_name"] = self.kind().name().into();
        if let Some((id, kind)) = &context.agent {
            fields["agent_id"] = id.as_str().into();
            fields["agent_type"] = kind.as_str().into();
        }
        if let Some((tool, input)) = self.call() {
            fields["tool_name"] = tool.into();
            fields["tool_input"] = with_absolute_paths(tool, input, &context.cwd, context.home());
        }
        if let Self::PostToolUse { tool, response, .. } = self {
            fields["tool_response"] = response_object(tool, &fields["tool_input"]["file_path"], response);
        }
        fields
    }
}

/// Scripts pick fields such as `stdout` and `filePath` out of a response, and `jq` fails on a plain string.
fn response_object(tool: &str, path: &Value, text: &str) -> Value {
    match Tool::named(tool) {
        Some(Tool::Bash) => json!({"stdout": text, "stderr": "", "interrupted": false}),
        Some(Tool::Read) => json!({"type": "text", "file": {"filePath": path, "content": text}}),
        Some(Tool::Write | Tool::Edit) => json!({"filePath": path, "success": true}),
        _ => json!({"content": [{"type": "text", "text": text}]}),
    }
}
