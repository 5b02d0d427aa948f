//! The lines that Claude Code writes in its stream-json mode. Unknown types and fields are ignored, because every
//! version adds some.

use std::{collections::BTreeMap, sync::LazyLock};

use regex::{Captures, Regex};
use serde::Deserialize;
use serde_json::Value;

use crate::{
    claude_code::permission::PermissionRequest,
    session::{AgentId, ApiUsage, Content, ResultContent, SessionId},
};

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Incoming {
    System(SystemLine),
    /// One finished block of a reply.
    Assistant(AssistantLine),
    User(UserLine),
    /// The API's own events, for the main conversation alone.
    StreamEvent {
        event: ApiEvent,
    },
    /// The end of one turn of the main conversation.
    Result(TurnResult),
    /// What has become of a message that brood sent.
    CommandLifecycle {
        command_uuid: String,
        state: String,
    },
    ConversationReset,
    RateLimitEvent {
        rate_limit_info: RateLimitInfo,
    },
    /// The body is read separately, so that even a request that brood cannot read gets an answer.
    ControlRequest {
        request_id: String,
        request: Value,
    },
    ControlResponse {
        response: ControlResponse,
    },
    ControlCancelRequest {
        request_id: String,
    },
    #[serde(other)]
    Unknown,
}

#[derive(Deserialize)]
#[serde(tag = "subtype", rename_all = "snake_case")]
pub enum SystemLine {
    /// The start of a turn.
    Init {
        session_id: SessionId,
        model: String,
        #[serde(default)]
        tools: Vec<String>,
    },
    Status {
        status: Option<String>,
        #[serde(rename = "permissionMode")]
        mode: Option<String>,
    },
    SessionStateChanged {
        state: String,
    },
    ApiRetry {
        #[serde(default)]
        retry_delay_ms: f64,
        error_status: Option<u16>,
        #[serde(default)]
        error: String,
    },
    TaskStarted(TaskStart),
    TaskUpdated {
        task_id: AgentId,
        patch: TaskPatch,
    },
    TaskNotification(TaskEnd),
    CompactBoundary {
        agent_id: Option<AgentId>,
        #[serde(default)]
        compact_metadata: CompactMetadata,
    },
    Informational {
        content: String,
    },
    UiLog {
        #[serde(default)]
        plugin: String,
        text: String,
    },
    #[serde(other)]
    Unknown,
}

/// A task is a subagent, a shell command or a workflow.
#[derive(Default, Deserialize)]
pub struct TaskStart {
    pub task_id: AgentId,
    #[serde(default)]
    pub task_type: String,
    /// Absent for the main conversation's tasks.
    pub parent_task_id: Option<AgentId>,
    pub tool_use_id: Option<String>,
    pub subagent_type: Option<String>,
    #[serde(default)]
    pub description: String,
    pub prompt: Option<String>,
    #[serde(default)]
    pub is_backgrounded: bool,
}

#[derive(Deserialize)]
pub struct TaskPatch {
    #[serde(default)]
    pub is_backgrounded: bool,
}

#[derive(Deserialize)]
pub struct TaskEnd {
    pub task_id: AgentId,
    pub status: String,
    /// The report, or the task's description if there is none.
    #[serde(default)]
    pub summary: String,
    pub turn_limit: Option<Value>,
    pub failure: Option<TaskFailure>,
}

#[derive(Deserialize)]
pub struct TaskFailure {
    pub message: String,
}

#[derive(Default, Deserialize)]
pub struct CompactMetadata {
    #[serde(default)]
    pub post_tokens: u64,
}

#[derive(Deserialize)]
pub struct AssistantLine {
    pub message: WireMessage,
    pub agent_id: Option<AgentId>,
    /// The kind of failure, if Claude Code wrote this message to report one.
    pub error: Option<String>,
}

#[derive(Deserialize)]
pub struct UserLine {
    pub message: WireMessage,
    pub agent_id: Option<AgentId>,
    #[serde(default, rename = "isReplay")]
    pub is_replay: bool,
    #[serde(default)]
    pub tool_result_meta: Value,
    #[serde(default)]
    pub tool_use_result: Value,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct WireMessage {
    pub id: String,
    pub model: String,
    pub content: ResultContent,
    pub usage: Option<ApiUsage>,
}

impl WireMessage {
    /// Whether Claude Code wrote the message itself, such as an error or a command's output.
    pub fn is_synthetic(&self) -> bool {
        self.model == "<synthetic>"
    }

    pub fn into_blocks(self) -> Vec<Content> {
        match self.content {
            ResultContent::Text(text) => vec![Content::text(text)],
            ResultContent::Blocks(blocks) => blocks,
        }
    }
}

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum ApiEvent {
    MessageStart {
        message: WireMessage,
    },
    ContentBlockStart {
        content_block: Value,
    },
    ContentBlockDelta {
        delta: ApiDelta,
    },
    MessageDelta {
        delta: ApiDelta,
        usage: Option<ApiUsage>,
    },
    #[serde(other)]
    Unknown,
}

#[derive(Deserialize)]
pub struct ApiDelta {
    pub text: Option<String>,
    pub thinking: Option<String>,
    pub stop_reason: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct TurnResult {
    pub is_error: bool,
    pub terminal_reason: Option<String>,
    pub result: Option<String>,
    pub errors: Vec<String>,
    /// What all agents were billed since the result before, by model.
    pub model_usage_since_last_result: BTreeMap<String, ModelUsage>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ModelUsage {
    pub input_tokens: u64,
    pub output_tokens: u64,
    pub cache_creation_input_tokens: u64,
    pub cache_read_input_tokens: u64,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct RateLimitInfo {
    pub status: String,
    /// The window that `status` and `nearest` are about.
    pub rate_limit_type: String,
    #[serde(flatten)]
    pub nearest: RateLimitWindow,
    pub unified_windows: BTreeMap<String, RateLimitWindow>,
}

#[derive(Clone, Copy, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct RateLimitWindow {
    pub utilization: Option<f64>,
    /// Seconds since the Unix epoch.
    pub resets_at: Option<f64>,
}

#[derive(Deserialize)]
pub struct ControlResponse {
    pub request_id: String,
    #[serde(default)]
    pub response: Value,
    pub error: Option<String>,
}

/// What Claude Code asks of brood. The agent that asks waits for the answer.
#[derive(Deserialize)]
#[serde(tag = "subtype", rename_all = "snake_case")]
pub enum ControlRequest {
    CanUseTool(PermissionRequest),
    HookCallback { input: HookCall },
}

#[derive(Deserialize)]
pub struct HookCall {
    pub cwd: Option<String>,
    pub agent_id: Option<AgentId>,
    pub agent_type: Option<String>,
    pub model: Option<String>,
    #[serde(default)]
    pub context_window: Value,
    #[serde(flatten)]
    pub point: HookPoint,
}

/// Where an agent stands when Claude Code calls one of brood's hooks.
#[derive(Deserialize)]
#[serde(tag = "hook_event_name")]
pub enum HookPoint {
    /// A prompt, or news of a background task, is about to reach the main conversation.
    UserPromptSubmit {
        prompt: String,
    },
    SubagentStart,
    PreToolUse {
        tool_name: String,
        tool_input: Value,
        tool_use_id: String,
    },
    /// All calls of a reply have their results, and the next request is about to leave.
    PostToolBatch,
    SubagentStop,
    /// A settings file or a skill has changed on disk, and is about to take effect.
    ConfigChange {
        source: String,
    },
}

impl HookPoint {
    pub const NAMES: [&str; 6] =
        ["UserPromptSubmit", "SubagentStart", "PreToolUse", "PostToolBatch", "SubagentStop", "ConfigChange"];
}

/// The answer to `initialize`.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Handshake {
    pub claude_code_version: String,
    pub hooks_applied: bool,
    pub commands: Vec<SlashCommand>,
    pub account: Account,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct SlashCommand {
    pub name: String,
    pub description: String,
    pub argument_hint: Option<String>,
    /// Whether it is Claude Code's own, and not the user's or the project's.
    pub builtin: bool,
}

/// The names of where Claude Code's credentials come from. The credentials themselves are never sent.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Account {
    pub token_source: Option<String>,
    pub api_key_source: Option<String>,
    pub api_provider: Option<String>,
    pub subscription_type: Option<String>,
}

impl Incoming {
    pub fn parse(line: &[u8]) -> serde_json::Result<Self> {
        serde_json::from_slice(line)
            .or_else(|_| serde_json::from_str(&whole_characters(&String::from_utf8_lossy(line))))
    }
}

/// Replaces each escape of half a surrogate pair. JavaScript writes one when it cuts a text, and Rust refuses it.
pub fn whole_characters(json: &str) -> String {
    static ESCAPES: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?i-u)\\\\|\\ud[89ab][0-9a-f]{2}\\ud[c-f][0-9a-f]{2}|(\\ud[89a-f][0-9a-f]{2})")
            .expect("the pattern is valid")
    });
    let mend = |found: &Captures| if found.get(1).is_some() { "\u{fffd}".to_owned() } else { found[0].to_owned() };
    ESCAPES.replace_all(json, mend).into_owned()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn informational(content: &str) -> String {
        let line = format!(r#"{{"type":"system","subtype":"informational","content":"{content}"}}"#);
        match Incoming::parse(line.as_bytes()) {
            Ok(Incoming::System(SystemLine::Informational { content })) => content,
            _ => panic!("{line} was not read"),
        }
    }

    #[test]
    fn half_a_surrogate_pair_costs_one_character_and_not_the_line() {
        assert_eq!(informational(r"a\ud83d\ude00 \\ud83d \ud83d"), "a😀 \\ud83d \u{fffd}");
    }

    #[test]
    fn new_types_are_ignored_and_a_known_type_in_another_shape_is_an_error() {
        assert!(matches!(Incoming::parse(br#"{"type":"novelty","x":1}"#), Ok(Incoming::Unknown)));
        let line = br#"{"type":"system","subtype":"novelty"}"#;
        assert!(matches!(Incoming::parse(line), Ok(Incoming::System(SystemLine::Unknown))));
        assert!(Incoming::parse(br#"{"type":"system","subtype":"task_started"}"#).is_err());
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..Default::default() })]
        #[test]
        fn any_text_that_javascript_can_hold_is_read_as_its_lossy_self(
            units in prop::collection::vec(prop_oneof![0xd7f0..0xe010_u16, Just(0x5c), any::<u16>()], 0..8)
        ) {
            let escaped: String = units.iter().map(|unit| format!("\\u{unit:04x}")).collect();
            prop_assert_eq!(informational(&escaped), String::from_utf16_lossy(&units));
        }
    }
}
