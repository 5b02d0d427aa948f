//! Alarms and interventions, from a session and the time alone, so that they serve watched sessions too.

use std::collections::HashMap;

use serde::Deserialize;

use super::{Agent, AgentId, Call, Millis, Reason, Round, Session, Source, Status, agent::LONGEST_CYCLE, format};

/// A round whose tools take less than this is not waiting for anything.
const SHORTEST_POLL: Millis = 200;

/// The `[guards]` table of `config.toml`.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Thresholds {
    pub loop_flag_rounds: usize,
    pub loop_hold_rounds: usize,
    pub loop_action: LoopAction,
    /// How many messages in a row an agent may answer with nothing but a message, before the alarm and the pause.
    pub circle_flag_replies: usize,
    pub circle_hold_replies: usize,
    pub stall_seconds: u64,
    pub watched_stall_seconds: u64,
    /// When the model client gives up on a silent stream and retries.
    pub silent_stream_seconds: u64,
    pub window_percent: u64,
    /// How many agents may be spawned between two prompts: by default 100, or five times the concurrency limit
    /// if that is more.
    pub spawn_limit: Option<usize>,
    pub edit_conflicts: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum LoopAction {
    /// Pause the agent; unattended, end it.
    Pause,
    End,
    Flag,
}

impl Default for Thresholds {
    fn default() -> Self {
        Self {
            loop_flag_rounds: 3,
            loop_hold_rounds: 10,
            loop_action: LoopAction::Pause,
            circle_flag_replies: 5,
            circle_hold_replies: 10,
            stall_seconds: 120,
            watched_stall_seconds: 600,
            silent_stream_seconds: 300,
            window_percent: 80,
            spawn_limit: None,
            edit_conflicts: true,
        }
    }
}

impl Thresholds {
    /// How many agents may be spawned since the user last spoke.
    pub fn spawns_allowed(&self, session: &Session) -> usize {
        self.spawn_limit.unwrap_or_else(|| session.info.concurrency.unwrap_or(0).saturating_mul(5).max(100))
    }
}

/// The kinds of alarm, with the most urgent first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum AlarmKind {
    Looping,
    /// Agents answer each other's messages, and none of them does any work.
    Circling,
    Budget,
    SpawnStorm,
    Stalled,
    /// A team has open tasks, and nobody is at work.
    TeamStalled,
    Conflict,
    WindowFull,
    Unpriced,
}

impl AlarmKind {
    /// The word on the agent's row.
    pub fn name(self) -> &'static str {
        match self {
            Self::Looping => "looping",
            Self::Circling => "talking in circles",
            Self::Budget => "budget spent",
            Self::SpawnStorm => "spawn storm",
            Self::Stalled => "stalled",
            Self::TeamStalled => "team stalled",
            Self::Conflict => "edit conflict",
            Self::WindowFull => "window full",
            Self::Unpriced => "no price",
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Alarm {
    pub agent: AgentId,
    pub kind: AlarmKind,
    pub evidence: String,
}

/// What must happen before an agent makes another request.
#[derive(Clone, Debug, PartialEq)]
pub enum Intervention {
    Pause(Reason),
    /// End the agent with the status `partial`.
    End(Reason),
}

/// The alarms of the agents that are at work, in spawn order, and with each agent's most urgent first. A stalled
/// team's alarm is `main`'s.
pub fn alarms(session: &Session, thresholds: &Thresholds, now: Millis) -> Vec<Alarm> {
    let mut alarms = Vec::new();
    let storm = spawn_storm(session, thresholds);
    for agent in session.at_work() {
        let mut raise = |kind, evidence| alarms.push(Alarm { agent: agent.id.clone(), kind, evidence });
        if let Some(found) = find_loop(agent).filter(|found| found.rounds >= thresholds.loop_flag_rounds) {
            raise(AlarmKind::Looping, found.evidence());
        }
        if let Some(speaker) = session.talk.speaker(agent.index)
            && speaker.replies >= thresholds.circle_flag_replies.max(1)
        {
            let partner = session.agents[speaker.partner].address();
            let messages = format::count(speaker.replies, "message");
            raise(
                AlarmKind::Circling,
                format!("{messages} in a row, the last to {partner}, with no work between them"),
            );
        }
        if agent.budget.is_spent(&agent.subtree) {
            raise(AlarmKind::Budget, format::budget(&agent.budget, &agent.subtree));
        }
        if let Some((_, evidence)) = storm.as_ref().filter(|(culprit, _)| *culprit == agent.index) {
            raise(AlarmKind::SpawnStorm, evidence.clone());
        }
        if stall_time(session, agent, thresholds).is_some_and(|time| time <= now) {
            let own_call = agent.open_calls.iter().find(|call| call.tool != "Agent");
            let silent = own_call.map_or("the model".into(), |call| format!("{} {}", call.tool, call.subject));
            let silence = format::duration(now.saturating_sub(agent.last_event));
            raise(AlarmKind::Stalled, format!("nothing from {silent} for {silence}"));
        }
        if let Some(conflict) = &agent.conflict
            && thresholds.edit_conflicts
        {
            let other = session.agents[conflict.other].label();
            raise(
                AlarmKind::Conflict,
                format!("{other} also edits {}", format::path(&conflict.path, &session.info.cwd)),
            );
        }
        if agent.window_share() * 100.0 >= thresholds.window_percent as f64 {
            raise(AlarmKind::WindowFull, format!("{} of its window used", format::window(agent)));
        }
        if agent.budget.usd.is_some() && agent.subtree.has_unpriced() {
            let advice = "a model here has no known price, so the dollar budget cannot count it; set a token budget";
            raise(AlarmKind::Unpriced, advice.into());
        }
    }
    if let Some(evidence) = stalled_team(session) {
        alarms.push(Alarm { agent: AgentId::main(), kind: AlarmKind::TeamStalled, evidence });
    }
    alarms
}

/// The evidence that a live team has open tasks and nobody at work. A team that was stopped on purpose is not stalled.
fn stalled_team(session: &Session) -> Option<String> {
    let was_dismissed = |agent: &Agent| agent.status == Status::Done || agent.reason == Some(Reason::User);
    if !session.open
        || session.has_work()
        || session.teammates().all(was_dismissed)
        || session.main().reason == Some(Reason::User)
    {
        return None;
    }
    let first = session.tasks.open().next()?;
    let tasks = format::count(session.tasks.open().count(), "open task");
    Some(format!("{tasks} and nobody working: #{} {}", first.id, format::excerpt(&first.subject, 60)))
}

/// Whether the cap while detached, a spent budget or a loop must pause or end this agent. Both engines ask before
/// every request.
pub fn intervention(session: &Session, agent: &Agent, thresholds: &Thresholds) -> Option<Intervention> {
    if session.is_at_detached_cap() {
        return Some(Intervention::Pause(Reason::DetachedCap));
    }
    let act = if session.info.attended { Intervention::Pause } else { Intervention::End };
    if spent_budget(session, agent).is_some() {
        return Some(act(Reason::Budget));
    }
    let loops = find_loop(agent).is_some_and(|found| found.rounds >= thresholds.loop_hold_rounds && !found.polling);
    // Only the agent whose turn it is to answer is held, which is enough to break a circle.
    let speaker = session.talk.speaker(agent.index).filter(|speaker| speaker.is_addressed);
    let circles = speaker.is_some_and(|speaker| speaker.replies >= thresholds.circle_hold_replies.max(1));
    if !loops && !circles {
        return None;
    }
    match thresholds.loop_action {
        LoopAction::Pause => Some(act(Reason::Loop)),
        LoopAction::End => Some(Intervention::End(Reason::Loop)),
        LoopAction::Flag => None,
    }
}

/// The agent, this one or an ancestor, whose budget is spent.
pub fn spent_budget<'a>(session: &'a Session, agent: &'a Agent) -> Option<&'a Agent> {
    session.lineage(agent).find(|owner| owner.budget.is_spent(&owner.subtree))
}

struct Loop<'a> {
    cycle: Vec<&'a Round>,
    rounds: usize,
    /// Whether the rounds mostly wait for their tools, as they do when an agent polls for something.
    polling: bool,
}

impl Loop<'_> {
    fn evidence(&self) -> String {
        let calls: Vec<_> = self.cycle.iter().map(|round| format::excerpt(&round.label, 60)).collect();
        let polling = if self.polling { ", mostly waiting" } else { "" };
        format!("{} ×{}, same result{polling}", calls.join(", "), self.rounds)
    }
}

/// The cycle that repeats most often at the end of the agent's finished rounds.
fn find_loop(agent: &Agent) -> Option<Loop<'_>> {
    let rounds = &agent.rounds;
    let end = rounds.iter().rposition(|round| round.open == 0)? + 1;
    let repeats = |length: usize| {
        let same = (length..end).rev().take_while(|&at| rounds[at].fingerprint == rounds[at - length].fingerprint);
        same.count() / length + 1
    };
    let (length, count) =
        (1..=LONGEST_CYCLE).rev().map(|length| (length, repeats(length))).max_by_key(|found| found.1)?;
    if count < 2 {
        return None;
    }
    let mostly_waits = |back: &usize| {
        let cycle = || rounds.range(end - length * (back + 1)..end - length * back);
        let waited = cycle().map(|round| round.answered.saturating_sub(round.called)).fold(0, Millis::saturating_add);
        let thought = cycle().map(|round| round.called.saturating_sub(round.requested)).fold(0, Millis::saturating_add);
        waited > thought && waited >= SHORTEST_POLL
    };
    // Each round counts alike, so that one slow first build or one long pause does not excuse the rest.
    let polling = (0..count).filter(mostly_waits).count() * 2 >= count;
    Some(Loop { cycle: rounds.range(end - length..end).collect(), rounds: count, polling })
}

/// When a running agent's silence becomes a stall. One that waits for a child is only as silent as that child.
fn stall_time(session: &Session, agent: &Agent, thresholds: &Thresholds) -> Option<Millis> {
    let delegates = |call: &Call| matches!(call.tool.as_str(), "Agent" | "Task" | "Workflow");
    let seconds = match session.info.source {
        // Claude Code does not pass on a running command's output, so a long build is silent there.
        Source::Brood if session.info.runs_in_claude_code() => thresholds.watched_stall_seconds,
        // An agent of brood's own is `waiting`, and not `running`, while only its children work.
        Source::Brood => thresholds.stall_seconds,
        Source::ClaudeCode if agent.open_calls.iter().any(delegates) => return None,
        Source::ClaudeCode => thresholds.watched_stall_seconds,
    };
    if agent.status != Status::Running {
        return None;
    }
    Some(agent.last_event.saturating_add(seconds.saturating_mul(1000)))
}

/// The branch under `main` that holds most of a storm's agents, or `main` when it spawned them itself.
fn spawn_storm(session: &Session, thresholds: &Thresholds) -> Option<(usize, String)> {
    let recent = session.agents.get(session.agents_at_prompt..)?;
    let allowed = thresholds.spawns_allowed(session);
    if recent.len() <= allowed {
        return None;
    }
    let mut branches: HashMap<usize, usize> = HashMap::new();
    for agent in recent {
        let branch = session.lineage(agent).skip(1).find(|ancestor| ancestor.depth == 1 && ancestor.is_at_work());
        *branches.entry(branch.map_or(0, |branch| branch.index)).or_default() += 1;
    }
    let (culprit, count) = branches.into_iter().max_by_key(|&(index, count)| (count, std::cmp::Reverse(index)))?;
    let label = session.agents[culprit].label();
    Some((culprit, format!("{} agents since you last spoke (limit {allowed}), {count} from {label}", recent.len())))
}
