//! What the hook answers when Claude Code runs it.

use std::{
    collections::BTreeMap,
    fs,
    io::{self, Read},
    path::PathBuf,
    thread,
    time::Duration,
};

use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    approval::{HELD_FOR, Hold, HoldEnd},
    install::WAIT_VARIABLE,
    notes::{AgentNote, Orders},
};
use crate::{
    claude_code::{
        home::{self, Home},
        permission::{self, GrantKeeper, PermissionRequest},
        sidecar::Sidecar,
    },
    process,
    session::{AgentId, Answer, Question, Reason, SessionId},
};

/// The parents of an agent are followed this far, which is beyond any depth that Claude Code allows.
const ANCESTORS: usize = 64;
/// How often a paused agent's hook looks whether the pause is over.
const CHECK_PAUSE: Duration = Duration::from_millis(100);
/// The words before a message of the user's. The reader finds the message in the transcript by them.
const MESSAGE_INTRO: &str = "The user, who is watching your work, has just written to you:\n";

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
    cwd: PathBuf,
}

/// One run of the hook.
struct HookRun<'a> {
    home: &'a Home,
    input: HookInput,
    /// The session whose notes concern the agent. For a teammate in a pane, that is its lead's.
    session: SessionId,
    orders: Orders,
    /// Whether the installed entry gives the hook the time to wait. That of release 0.1 does not.
    may_wait: bool,
    claude_pid: Option<u32>,
}

/// Handles one hook event, and returns the JSON to print, if any. `vars` is the environment that Claude Code gave the
/// hook. Every failure gives `None`, because no fault of brood's should disturb Claude Code.
pub fn answer(home: &Home, vars: &BTreeMap<String, String>, input: impl Read) -> Option<Value> {
    let text = io::read_to_string(input).ok()?;
    let input: HookInput = serde_json::from_str(&text).ok()?;
    if !home::is_name(input.session_id.as_str()) {
        return None;
    }
    let mut run = HookRun {
        home,
        session: input.session_id.clone(),
        orders: home.orders(&input.session_id),
        may_wait: vars.contains_key(WAIT_VARIABLE),
        claude_pid: vars.get("CLAUDE_PID").and_then(|pid| pid.parse().ok()),
        input,
    };
    if let Some(lead) = run.orders.lead().filter(|lead| home::is_name(lead.as_str())) {
        run.session = lead.clone();
        run.orders = home.orders(&run.session);
    }
    match run.input.hook_event_name.as_str() {
        "PreToolUse" => run.before_call(),
        "SubagentStop" if run.orders.stop(&[run.agent()]).is_none() => run.messages(),
        "PermissionRequest" => run.approval(serde_json::from_str(&text).ok()?),
        _ => None,
    }
}

impl HookRun<'_> {
    /// The agent that the transcript's own conversation is: `main`, or a teammate in a pane.
    fn root(&self) -> AgentId {
        if self.session == self.input.session_id {
            AgentId::main()
        } else {
            AgentId::new(self.input.session_id.as_str())
        }
    }

    fn agent(&self) -> AgentId {
        self.input.agent_id.clone().unwrap_or_else(|| self.root())
    }

    /// The agent, and then its ancestors up to `main`.
    fn lineage(&self) -> Vec<AgentId> {
        let folder = self.input.transcript_path.with_extension("").join("subagents");
        let parent = |agent: &AgentId| Sidecar::read(&folder.join(format!("agent-{agent}.jsonl")))?.parent_agent_id;
        let mut lineage: Vec<_> = std::iter::successors(self.input.agent_id.clone(), parent).take(ANCESTORS).collect();
        lineage.extend([self.root(), AgentId::main()]);
        lineage.dedup();
        lineage
    }

    fn note(&self, note: &AgentNote) {
        // Without the note the screen shows less, and the agent is not affected.
        let _ = self.home.add_note(&self.session, &[self.agent()], note);
    }

    fn before_call(&mut self) -> Option<Value> {
        if self.orders.concern_subtrees() {
            let lineage = self.lineage();
            self.wait_while_paused(&lineage);
            if let Some(reason) = self.orders.stop(&lineage) {
                let why = stop_message(reason);
                // A denial alone lets the agent go on, and `continue: false` alone lets the tool run.
                let refusal = json!({ "hookEventName": "PreToolUse", "permissionDecision": "deny", "permissionDecisionReason": why });
                return Some(json!({ "continue": false, "stopReason": why, "hookSpecificOutput": refusal }));
            }
        }
        self.messages()
    }

    /// Returns when the agent is unpaused or stopped, when the last screen has closed, or when Claude Code has gone.
    fn wait_while_paused(&mut self, lineage: &[AgentId]) {
        let notes = self.home.notes_file(&self.session);
        let mut length_read = None;
        while self.must_wait(lineage) {
            if length_read.is_none() {
                self.note(&AgentNote::AtPause);
            }
            thread::sleep(CHECK_PAUSE);
            let length = fs::metadata(&notes).map_or(0, |notes| notes.len());
            if length_read.replace(length) != Some(length) {
                self.orders = self.home.orders(&self.session);
            }
        }
    }

    fn must_wait(&self, lineage: &[AgentId]) -> bool {
        let Some(paused_at) = self.orders.paused_at(lineage) else { return false };
        self.may_wait
            && self.orders.stop(lineage).is_none()
            && self.home.screens_open_since().is_some_and(|since| since <= paused_at)
            && self.claude_pid.is_none_or(|pid| process::is_alive(pid, None))
    }

    /// Gives the agent the user's messages. An agent that was about to end goes on to read them.
    fn messages(&self) -> Option<Value> {
        let agent = self.agent();
        if self.orders.unread(&agent).is_empty() {
            return None;
        }
        let texts = self.home.take_messages(&self.session, &agent).ok().filter(|texts| !texts.is_empty())?;
        let context = format!("{MESSAGE_INTRO}{}", texts.join("\n\n"));
        Some(
            json!({ "hookSpecificOutput": { "hookEventName": self.input.hook_event_name, "additionalContext": context } }),
        )
    }

    fn approval(&self, request: PermissionRequest) -> Option<Value> {
        let asking = AgentNote::Asking(request.tool_name.clone());
        if !self.may_wait || self.home.screens_open_since().is_none() {
            self.note(&asking);
            return None;
        }
        let mut question = permission::question(&request, &self.input.cwd);
        if let Question::Approval(approval) = &mut question
            && self.input.agent_id.is_some()
        {
            approval.why += &format!(" Claude Code takes it back after {} s, unless you open it.", HELD_FOR.as_secs());
        }
        let hold = Hold {
            home: self.home,
            session: &self.session,
            lineage: &self.lineage(),
            claude_pid: self.claude_pid,
            question: &question,
        };
        let end = hold.run();
        self.note(&AgentNote::HoldOver);
        let decision = match end {
            Ok(HoldEnd::Answered(answer)) => {
                if let (Question::Approval(approval), Answer::Always) = (&question, &answer) {
                    self.note(&AgentNote::Granted(approval.describe_always(&self.input.cwd.to_string_lossy())));
                }
                permission::decision(&question, answer, request.input, GrantKeeper::ClaudeCode)
            }
            Ok(HoldEnd::Stopped(reason)) => json!({ "behavior": "deny", "message": stop_message(&reason) }),
            Ok(HoldEnd::Withdrawn) => return None,
            Ok(HoldEnd::HandedBack) | Err(_) => {
                self.note(&asking);
                return None;
            }
        };
        Some(json!({ "hookSpecificOutput": { "hookEventName": "PermissionRequest", "decision": decision } }))
    }
}

fn stop_message(reason: &Reason) -> String {
    format!("Stopped from brood ({reason}). Do not resume this agent.")
}

/// Recovers the reason from the hook's stop message, which Claude Code repeats in the agent's transcript.
pub fn stop_reason(message: &str) -> Option<Reason> {
    [Reason::User, Reason::Loop, Reason::Budget].into_iter().find(|reason| message == stop_message(reason))
}

/// Recovers the user's words from the context that a hook added, if that hook was brood's.
pub fn message_in(context: &str) -> Option<&str> {
    context.strip_prefix(MESSAGE_INTRO)
}
