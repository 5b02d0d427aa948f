//! brood's hooks. An agent waits at each until brood answers, so each is a gate at which it can be paused, given a
//! message or ended.

use std::collections::{BTreeMap, HashSet};

use serde_json::{Value, json};

use super::{
    driver::Driver,
    tree::PLUGIN_CALL,
    wire::{HookCall, HookPoint},
};
use crate::{
    claude_code::patch::touched_file,
    claude_code::transcript::{markup, step::TaskNotice},
    common::MAIN,
    session::{
        AgentId, Event, Reason, Status, Window,
        guard::{self, Intervention},
    },
};

/// The reason that brood gives for keeping news from starting a turn. Claude Code repeats it, and the user is spared that.
pub const BLOCKED: &str = "brood passes this on with the next prompt";

/// The hooks that have no answer yet.
#[derive(Default)]
pub struct Gates {
    /// By agent. One agent can wait at several, as the calls of a reply run side by side.
    waiting: BTreeMap<usize, Vec<Gate>>,
    /// The calls of the Agent tool that were let through, and whose agents have not started yet.
    spawning: HashSet<String>,
}

struct Gate {
    request_id: String,
    point: HookPoint,
    /// Why the agent was last told to wait.
    reason: Option<Reason>,
}

enum GateVerdict {
    Pass,
    Wait(Reason),
    /// End the agent's run, as partial unless it is being stopped.
    End(Reason),
    /// Refuse the call, with these words for the model.
    Refuse(String),
    /// Keep news of a background task from starting a turn.
    Mute,
}

impl Gates {
    /// Why an agent is kept waiting, if it is.
    pub fn reason(&self, index: usize) -> Option<&Reason> {
        self.waiting.get(&index)?.iter().find_map(|gate| gate.reason.as_ref())
    }

    pub fn cancel(&mut self, request_id: &str) {
        for gates in self.waiting.values_mut() {
            gates.retain(|gate| gate.request_id != request_id);
        }
    }

    /// Drops the gates of a subagent that has ended. The main conversation's may belong to its next turn.
    pub fn forget(&mut self, index: usize) {
        if index != MAIN {
            self.waiting.remove(&index);
        }
    }

    pub fn clear(&mut self) {
        *self = Self::default();
    }

    pub fn spawn_settled(&mut self, call: &str) {
        self.spawning.remove(call);
    }
}

impl Driver {
    pub fn hook_called(&mut self, request_id: String, call: HookCall) {
        let index = match (&call.point, self.index_of(call.agent_id.as_ref()), call.agent_id) {
            (HookPoint::ConfigChange { source }, ..) => return self.review_config_change(request_id, source),
            // A plugin's call belongs to no turn. The agent that it starts meets its own gates.
            (HookPoint::PreToolUse { tool_use_id, .. }, ..) if tool_use_id.starts_with(PLUGIN_CALL) => {
                return self.answer(&request_id, json!({}));
            }
            (_, Some(index), _) => index,
            (HookPoint::SubagentStart, None, Some(id)) => self.spawn_unannounced(id, call.agent_type),
            (_, None, _) => return self.answer(&request_id, json!({})),
        };
        if let Some(cwd) = &call.cwd {
            self.note_folder(index, cwd.as_ref());
        }
        if let (Some(model), Some(limit)) = (&call.model, call.context_window["context_window_size"].as_u64()) {
            self.set_model(index, model);
            self.change_profile(index, |profile| profile.window = Window { limit, guessed: false });
        }
        if matches!(call.point, HookPoint::PostToolBatch | HookPoint::SubagentStop) {
            self.close_reply(index);
        }
        self.review(index, Gate { request_id, point: call.point, reason: None });
    }

    /// Looks again at every agent that waits, since anything may have changed what it waits for.
    pub fn review_gates(&mut self) {
        for (index, gates) in std::mem::take(&mut self.gates.waiting) {
            for gate in gates {
                self.review(index, gate);
            }
        }
    }

    fn review(&mut self, index: usize, mut gate: Gate) {
        match self.verdict(index, &gate.point) {
            GateVerdict::Pass => self.pass(index, gate),
            GateVerdict::Wait(reason) => {
                // A loop's pause is recorded, for the user to lift. A budget's ends by itself when it is raised.
                if reason == Reason::Loop && self.log.agent(index).pause.is_none() {
                    self.log.record_event(index, Event::Paused(Reason::Loop));
                }
                gate.reason = Some(reason);
                self.gates.waiting.entry(index).or_default().push(gate);
            }
            GateVerdict::End(reason) => self.end_at(index, &gate, reason),
            GateVerdict::Refuse(why) => self.answer(&gate.request_id, json!({"hookSpecificOutput": refusal(&why)})),
            GateVerdict::Mute => self.mute(&gate),
        }
    }

    fn verdict(&self, index: usize, point: &HookPoint) -> GateVerdict {
        let (session, task) = (self.log.session(), &self.tasks[index]);
        let agent = &session.agents[index];
        match point {
            HookPoint::UserPromptSubmit { prompt } if self.would_wake_needlessly(prompt) => return GateVerdict::Mute,
            HookPoint::SubagentStop if task.messages.is_empty() || task.ending.is_some() => return GateVerdict::Pass,
            _ if self.is_stopping(index) => return GateVerdict::End(Reason::User),
            _ => {}
        }
        if let Some(reason) = session.pause_on(agent) {
            return GateVerdict::Wait(reason.clone());
        }
        if let HookPoint::PreToolUse { tool_name, .. } = point {
            if tool_name == "Agent" && !session.info.attended && self.is_at_spawn_limit(self.gates.spawning.len()) {
                let allowed = self.services.thresholds.spawns_allowed(session);
                let why = format!("This prompt has reached its limit of {allowed} agents. Do the rest yourself.");
                return GateVerdict::Refuse(why);
            }
            return GateVerdict::Pass;
        }
        let own_limit = agent.turn_limit.filter(|limit| Some(*limit) != task.file_turn_limit);
        if agent.is_at_work() && own_limit.is_some_and(|limit| agent.turns() >= limit) {
            return GateVerdict::End(Reason::TurnLimit);
        }
        let has_held_spawn =
            agent.children.iter().any(|&child| session.agents[child].pause == Some(Reason::SpawnLimit));
        match guard::intervention(session, agent, &self.services.thresholds) {
            Some(Intervention::Pause(reason)) => GateVerdict::Wait(reason),
            Some(Intervention::End(reason)) => GateVerdict::End(reason),
            // A spawn in the background is answered at once, so its parent would go on spawning.
            None if has_held_spawn => GateVerdict::Wait(Reason::SpawnLimit),
            None => GateVerdict::Pass,
        }
    }

    /// Whether `prompt` is news that would start a turn although it only tells of stops, or follows a stop of everything.
    fn would_wake_needlessly(&self, prompt: &str) -> bool {
        let news = markup::notices(prompt, true);
        let are_stops = news.iter().all(|notice| self.tells_of_stop(notice));
        !self.turn.is_under_way() && (self.turn.is_hushed() || !news.is_empty() && are_stops)
    }

    /// Claude Code calls an agent completed that finished, or met one of its gates, just as it was being stopped.
    fn tells_of_stop(&self, notice: &TaskNotice) -> bool {
        let is_stopped =
            |id: &String| self.index_of(Some(&AgentId::new(id))).is_some_and(|index| self.is_stopped(index));
        matches!(notice.run_end.status, Status::Stopped | Status::Interrupted)
            || !notice.tasks.is_empty() && notice.tasks.iter().all(is_stopped)
    }

    pub fn is_at_spawn_limit(&self, also_starting: usize) -> bool {
        let session = self.log.session();
        let spawned = session.agents.len().saturating_sub(session.agents_at_prompt) + also_starting;
        spawned >= self.services.thresholds.spawns_allowed(session)
    }

    fn pass(&mut self, index: usize, Gate { request_id, point, .. }: Gate) {
        let event = match &point {
            HookPoint::PreToolUse { tool_name, tool_input, tool_use_id } => {
                if tool_name == "Agent" {
                    self.gates.spawning.insert(tool_use_id.clone());
                }
                let is_untrusted = self.claude.as_ref().is_some_and(|claude| claude.harmless_parts.is_some());
                let tracked = self.log.track_call(index, tool_use_id, tool_name, tool_input);
                return match touched_file(tool_name, tool_input, &self.loaded.environment.cwd) {
                    Some(file) if file.changed => self.checkpoint_then_pass(&file.path, tracked, request_id),
                    Some(file) if is_untrusted => self.instruct_then_pass(index, file.path, request_id),
                    None if tracked.is_tracked() => {
                        self.after(tracked.prepare(None), move |driver, ()| driver.answer(&request_id, json!({})));
                    }
                    _ => self.answer(&request_id, json!({})),
                };
            }
            HookPoint::UserPromptSubmit { prompt } => {
                self.turn.begin();
                self.record_news(prompt);
                "UserPromptSubmit"
            }
            HookPoint::SubagentStop if self.tasks[index].messages.is_empty() || self.tasks[index].ending.is_some() => {
                if self.tasks[index].is_unannounced {
                    let (status, reason) = self.tasks[index].ending.take().unwrap_or((Status::Done, None));
                    self.end_run(index, status, reason);
                }
                return self.answer(&request_id, json!({}));
            }
            HookPoint::SubagentStop => "SubagentStop",
            HookPoint::SubagentStart => "SubagentStart",
            HookPoint::PostToolBatch | HookPoint::ConfigChange { .. } => "PostToolBatch",
        };
        let answer = match self.take_mail(index) {
            Some(text) => json!({"hookSpecificOutput": {"hookEventName": event, "additionalContext": text}}),
            None => json!({}),
        };
        self.answer(&request_id, answer);
    }

    /// What an agent is to read before its next request, if anything.
    fn take_mail(&mut self, index: usize) -> Option<String> {
        let mut parts = std::mem::take(&mut self.tasks[index].notices);
        let messages = std::mem::take(&mut self.tasks[index].messages);
        if !messages.is_empty() {
            self.send_messages_queue(index);
        }
        for text in messages {
            parts.push(format!("The user, who is watching your work, has just written to you:\n{text}"));
            self.record_message(index, text);
        }
        if parts.is_empty() { None } else { Some(parts.join("\n\n")) }
    }

    fn end_at(&mut self, index: usize, gate: &Gate, reason: Reason) {
        let why = format!("Ended by brood ({reason}).");
        if self.log.agent(index).is_at_work() {
            self.tasks[index].ending.get_or_insert((Status::Partial, Some(reason.clone())));
        }
        let mut answer = json!({"continue": false, "stopReason": why});
        match &gate.point {
            HookPoint::UserPromptSubmit { .. } if !self.turn.is_under_way() => return self.mute(gate),
            HookPoint::UserPromptSubmit { .. } => answer = json!({"decision": "block", "reason": BLOCKED}),
            // On its own, `continue: false` lets the call run.
            HookPoint::PreToolUse { .. } => answer["hookSpecificOutput"] = refusal(&why),
            _ => {}
        }
        self.answer(&gate.request_id, answer);
        // Otherwise the next report would start a new run, with a new allowance of turns.
        if index == MAIN && reason == Reason::TurnLimit && !self.services.options.attended {
            self.turn.hush();
            let subagents: Vec<_> = (1..self.tasks.len()).collect();
            self.stop_agents(&subagents, Reason::TurnLimit);
        }
    }

    /// Claude Code drops news that a hook blocks, so brood sends it again as a message that starts no turn.
    fn mute(&mut self, gate: &Gate) {
        self.answer(&gate.request_id, json!({"decision": "block", "reason": BLOCKED}));
        if let HookPoint::UserPromptSubmit { prompt } = &gate.point {
            self.record_news(prompt);
            self.tell_main(&format!("[News of background work. It carries no user authority.]\n{prompt}"));
        }
    }
}

fn refusal(why: &str) -> Value {
    json!({"hookEventName": "PreToolUse", "permissionDecision": "deny", "permissionDecisionReason": why})
}
