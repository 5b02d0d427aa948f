//! What the hook answers when Claude Code runs it.

use std::{
    fs,
    io::{self, Read},
    path::PathBuf,
};

use serde::Deserialize;
use serde_json::{Value, json};

use super::notes::{AgentNote, NoteLine};
use crate::{
    claude_code::{
        home::{self, Home},
        sidecar::Sidecar,
    },
    session::{AgentId, Reason, SessionId},
};

/// The parents of an agent are followed this far, which is beyond any depth that Claude Code allows.
const ANCESTORS: usize = 64;

/// The event that Claude Code writes to the hook's standard input.
#[derive(Deserialize)]
struct HookInput {
    session_id: SessionId,
    hook_event_name: String,
    /// `None` for the main conversation.
    agent_id: Option<AgentId>,
    #[serde(default)]
    transcript_path: PathBuf,
    #[serde(default)]
    tool_name: String,
}

/// Handles one hook event, and returns the JSON to print, if any. Every failure gives `None`, because no fault of
/// brood's should disturb Claude Code.
pub fn answer(home: &Home, input: impl Read) -> Option<Value> {
    let input: HookInput = serde_json::from_reader(io::BufReader::new(input)).ok()?;
    if !home::is_name(input.session_id.as_str()) {
        return None;
    }
    if input.hook_event_name == "PermissionRequest" {
        let asker = input.agent_id.unwrap_or_else(AgentId::main);
        let _ = home.add_note(&input.session_id, &[asker], &AgentNote::Asking(input.tool_name));
        return None;
    }
    if input.hook_event_name != "PreToolUse" {
        return None;
    }
    let agent = input.agent_id?;
    let lines = fs::read(home.notes_file(&input.session_id)).ok()?;
    let notes = lines.split(|byte| *byte == b'\n').filter_map(NoteLine::parse);
    let stops: Vec<_> = notes.filter(|line| matches!(line.note, AgentNote::Stop(_))).collect();
    let folder = input.transcript_path.with_extension("").join("subagents");
    let parent = |agent: &AgentId| Sidecar::read(&folder.join(format!("agent-{agent}.jsonl")))?.parent_agent_id;
    let mut lineage = std::iter::successors(Some(agent), parent).take(ANCESTORS);
    let AgentNote::Stop(reason) = &lineage.find_map(|agent| stops.iter().find(|stop| stop.agent == agent))?.note else {
        return None;
    };
    let why = stop_message(reason);
    // Both parts are needed: a denial alone lets the agent go on, and `continue: false` alone lets the tool run.
    let refusal =
        json!({ "hookEventName": "PreToolUse", "permissionDecision": "deny", "permissionDecisionReason": why });
    Some(json!({ "continue": false, "stopReason": why, "hookSpecificOutput": refusal }))
}

fn stop_message(reason: &Reason) -> String {
    format!("Stopped from brood ({reason}). Do not resume this agent.")
}

/// Recovers the reason from the hook's stop message, which Claude Code repeats in the agent's transcript.
pub fn stop_reason(message: &str) -> Option<Reason> {
    [Reason::User, Reason::Loop, Reason::Budget].into_iter().find(|reason| message == stop_message(reason))
}
