//! The rows of the board, each a small summary of one session.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};

use super::{Capabilities, Change};
use crate::session::{
    Agent, DaySpend, Engine, Millis, Pending, PlanLimits, Preview, Question, Reason, Session, SessionId, Spend, Status,
    format,
    guard::{self, Alarm, AlarmKind, Thresholds},
};

/// How many characters of a question, an alarm or a reply a row holds.
const LONGEST_NEWS: usize = 240;

/// What a screen hears of the board, whether or not it shows the board.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum BoardChange {
    /// A session has joined the board, or its row has changed.
    Row(Box<BoardRow>),
    Gone(SessionId),
    /// The titles that the user has given to sessions.
    Titles(HashMap<SessionId, String>),
    /// What a session that has ended spent lately.
    Spent(SessionId, DaySpend),
    /// The session that `Command::Select` named: first `Change::Opened`, and then its records.
    Selected(SessionId, Box<Change>),
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct BoardRow {
    pub id: SessionId,
    /// `None` for a session that Claude Code runs by itself.
    pub engine: Option<Engine>,
    pub title: String,
    pub cwd: String,
    pub state: RowState,
    /// When the session came into its state.
    pub since: Millis,
    pub started: Millis,
    pub last_activity: Millis,
    /// The question, the worst alarm, the work in hand or the last words, on one line.
    pub news: String,
    pub questions: usize,
    pub alarms: usize,
    pub subagents: usize,
    /// How many of the subagents have not ended.
    pub running: usize,
    /// Whether `Action::ResumeInterrupted` has anything to resume.
    pub is_interrupted: bool,
    pub spend: Spend,
    pub day_spend: DaySpend,
    pub limits: PlanLimits,
    pub capabilities: Capabilities,
    /// How many of brood's screens are attached.
    pub screens: usize,
    /// The process of a session that Claude Code runs.
    pub pid: Option<u32>,
    /// The id that `claude attach` takes, for a session that Claude Code runs in the background.
    pub job: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RowState {
    NeedsYou(Need),
    Working,
    /// The user has paused the whole session.
    Paused,
    #[default]
    Idle,
    /// No process runs the session. This is how its main conversation ended.
    Ended(Status),
}

/// Why a session stands still until the user acts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Need {
    /// The question with this id is the oldest that waits.
    Question(u64),
    /// Claude Code asks in its own terminal.
    QuestionElsewhere,
    /// A guard or a limit has paused an agent.
    Pause,
    /// The session has spent what it may with no screen attached.
    DetachedCap,
}

impl BoardRow {
    /// Summarises a session. `last_words` is the main conversation's latest reply, which an idle row shows.
    pub fn of(session: &Session, last_words: &str, thresholds: &Thresholds, now: Millis) -> Self {
        let alarms = guard::alarms(session, thresholds, now);
        let main = session.main();
        let is_interrupted = session.interrupted().next().is_some();
        let (state, since, news) = match need(session, &alarms) {
            Some((need, since, news)) => (RowState::NeedsYou(need), since, news),
            None if session.open && main.pause.is_some() => (RowState::Paused, main.last_event, "Paused by you".into()),
            None if session.has_work() => {
                let since = session.prompts.last().map_or(session.started, |prompt| prompt.at);
                (RowState::Working, since, worst_alarm(session, &alarms).unwrap_or_else(|| work_in_hand(session)))
            }
            None if session.open => {
                let news = worst_alarm(session, &alarms).unwrap_or_else(|| outcome(session, last_words));
                (RowState::Idle, session.last_activity, news)
            }
            None => {
                let status = if is_interrupted { Status::Interrupted } else { main.status };
                (RowState::Ended(status), session.last_activity, outcome(session, last_words))
            }
        };
        Self {
            id: session.info.id.clone(),
            engine: session.info.engine(),
            title: session.title.clone(),
            cwd: session.info.cwd.clone(),
            state,
            since,
            started: session.started,
            last_activity: session.last_activity,
            news: format::excerpt(&news, LONGEST_NEWS),
            questions: session.questions.len(),
            alarms: alarms.len(),
            subagents: session.agents.len() - 1,
            running: session.at_work().filter(|agent| agent.parent.is_some()).count(),
            is_interrupted,
            spend: main.subtree,
            day_spend: session.day_spend.clone(),
            limits: session.limits,
            ..Self::default()
        }
    }

    pub fn needs_you(&self) -> bool {
        matches!(self.state, RowState::NeedsYou(_))
    }

    pub fn is_live(&self) -> bool {
        !matches!(self.state, RowState::Ended(_))
    }

    /// Whether the session has work that has not ended, waiting and paused work included.
    pub fn has_work(&self) -> bool {
        !matches!(self.state, RowState::Idle | RowState::Ended(_))
    }

    /// Whether the session needs the user for something that it did not need them for in its `earlier` row.
    pub fn has_new_need(&self, earlier: &Self) -> bool {
        self.needs_you() && (self.state != earlier.state || self.news != earlier.news)
    }
}

/// What the session needs the user for, since when, and in what words.
fn need(session: &Session, alarms: &[Alarm]) -> Option<(Need, Millis, String)> {
    if let Some(pending) = session.questions.first() {
        return Some((Need::Question(pending.id), pending.at, question(session, pending)));
    }
    if let Some(agent) = session.at_work().find(|agent| agent.reason == Some(Reason::Approval)) {
        let asked = open_call(session, agent).unwrap_or_else(|| "for an approval".into());
        return Some((Need::QuestionElsewhere, agent.last_event, format!("{} asks: {asked}", short_name(agent))));
    }
    if session.is_at_detached_cap() {
        let news = "Paused at the cap on spend with no screen attached".into();
        return Some((Need::DetachedCap, session.last_activity, news));
    }
    let (agent, reason) = session.at_work().find_map(|agent| Some((agent, agent.forced_pause()?)))?;
    let why = match alarms.iter().find(|alarm| alarm.agent == agent.id && alarm.kind == AlarmKind::Looping) {
        Some(looping) => format!("{reason}: {}", looping.evidence),
        None => reason.to_string(),
    };
    Some((Need::Pause, agent.last_event, format!("{} is paused ({why})", short_name(agent))))
}

fn question(session: &Session, pending: &Pending) -> String {
    let asked = match &pending.question {
        Question::Approval(approval) => match &approval.preview {
            Preview::Command(text) | Preview::Text(text) => {
                format!("{} {}", approval.tool, format::excerpt(text, LONGEST_NEWS))
            }
            Preview::Diff { path, .. } => format!("{} {}", approval.tool, format::path(path, &session.info.cwd)),
        },
        Question::Choices { questions } => questions.first().map(|first| first.question.clone()).unwrap_or_default(),
        Question::Plan { .. } => "Go ahead with this plan?".into(),
        Question::Trust { .. } => "Trust this project?".into(),
    };
    format!("{} asks: {asked}", short_name(session.agent(&pending.agent).unwrap_or(session.main())))
}

fn worst_alarm(session: &Session, alarms: &[Alarm]) -> Option<String> {
    let worst = alarms.iter().min_by_key(|alarm| alarm.kind)?;
    Some(format!("{} {}: {}", short_name(session.agent(&worst.agent)?), worst.kind.name(), worst.evidence))
}

/// What the agent that was heard from last is doing.
fn work_in_hand(session: &Session) -> String {
    let latest = session.at_work().max_by_key(|agent| (agent.status == Status::Running, agent.last_event));
    let Some(agent) = latest else {
        return session.commands.last().map(|running| format!("$ {}", running.command)).unwrap_or_default();
    };
    let doing = match (open_call(session, agent), &agent.reason) {
        (_, Some(reason)) if agent.status != Status::Running => format!("{} ({reason})", agent.status.name()),
        (Some(call), _) => call,
        (None, _) if agent.parent.is_some() => agent.spawn.description.clone(),
        (None, _) => "thinking".into(),
    };
    format!("{}: {doing}", short_name(agent))
}

/// The word that the agent's row begins with, in as few letters as leave room for the news.
fn short_name(agent: &Agent) -> &str {
    match agent.title() {
        "general-purpose" => "general",
        name => name,
    }
}

fn open_call(session: &Session, agent: &Agent) -> Option<String> {
    let call = agent.open_calls.last()?;
    Some(format!("{} {}", call.tool, format::path(&call.subject, &session.info.cwd)))
}

/// How the latest work came out.
fn outcome(session: &Session, last_words: &str) -> String {
    let main = session.main();
    match (session.interrupted().count(), main.status, &main.reason) {
        (count @ 1.., ..) => format!("Its process ended with {} at work", format::count(count, "agent")),
        (_, Status::Done, _) | (_, _, None) => last_words.into(),
        (_, status, Some(reason)) => format!("{} ({reason})", status.name()),
    }
}
