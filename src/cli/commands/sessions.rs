//! `brood sessions` and `brood show`, as tables and as JSON.

use std::process::ExitCode;

use serde_json::{Value, json};

use crate::{
    claude_code::Detail,
    cli::{
        listing::{TEXT_LENGTH, folder, spend_json, table},
        say,
    },
    monitor::{SessionDirectory, now},
    protocol::SessionListing,
    session::{Agent, Engine, Millis, SessionId, Source, Status, Task, TaskList, format, guard},
};

pub fn sessions(directory: &SessionDirectory, json: bool) -> anyhow::Result<ExitCode> {
    let rows = directory.listings();
    if json {
        return say(&format!("{:#}", rows.iter().map(row_json).collect::<Value>()));
    }
    if rows.is_empty() {
        return say("No sessions yet. Start one with `brood` or `claude`.");
    }
    let mut ids: Vec<_> = rows.iter().map(|row| row.id.as_str()).collect();
    ids.sort_unstable();
    let cells = |row: &SessionListing| {
        let totals = row.totals.as_ref();
        let pin = if row.pinned { "(pinned) " } else { "" };
        vec![
            short_id(&row.id, &ids).into(),
            source_name(row.source).into(),
            state(row),
            format::duration(now().saturating_sub(row.updated)),
            totals.map(|totals| totals.subagents.to_string()).unwrap_or_default(),
            totals.map(|totals| format::spend(&totals.spend)).unwrap_or_default(),
            folder(directory, &row.cwd),
            format!("{pin}{}", format::excerpt(&row.title, TEXT_LENGTH)),
        ]
    };
    let columns = ["ID", "SOURCE", "STATE", ">AGE", ">AGENTS", ">COST", "FOLDER", "TITLE"];
    let has_foreign = rows.iter().any(|row| row.engine != Some(Engine::Api));
    let note = if has_foreign { "\n\nClaude Code's costs are at API prices. ~ marks a lower bound." } else { "" };
    say(&format!("{}{note}", table(&columns, rows.iter().map(cells))))
}

pub fn show(directory: &SessionDirectory, session: &str, json: bool) -> anyhow::Result<ExitCode> {
    let follower = directory.open(session, Detail::Full)?;
    let session = follower.session();
    let title = directory.title(&follower);
    let alarms = guard::alarms(session, directory.thresholds(), now());
    let alarms_of = |agent: &Agent| alarms.iter().filter(|alarm| alarm.agent == agent.id).collect::<Vec<_>>();
    let (total, tree) = (&session.main().subtree, session.subtree(session.main()));
    if json {
        let shown = json!({
            "id": follower.id(),
            "source": session.info.source,
            "engine": session.info.engine(),
            "title": title,
            "cwd": session.info.cwd,
            "branch": session.info.branch,
            "updated": time(session.last_activity),
            "live": follower.is_live(),
            "damaged_lines": session.damaged_lines,
            "totals": spend_json(total),
            "agents": tree.map(|agent| agent_json(agent, &alarms_of(agent))).collect::<Value>(),
            "tasks": session.tasks.all().iter().map(|task| task_json(task, &session.tasks)).collect::<Value>(),
        });
        return say(&format!("{shown:#}"));
    }
    let cells = |agent: &Agent| {
        let usage = agent.spend.usage;
        let counts =
            [usage.input_tokens, usage.cache_creation_input_tokens, usage.cache_read_input_tokens, usage.output_tokens];
        let reason =
            agent.reason.as_ref().map(|reason| format!(" ({})", format::excerpt(&reason.to_string(), TEXT_LENGTH)));
        let alarms: String = alarms_of(agent).iter().map(|alarm| format!(", {}", alarm.kind.name())).collect();
        let head = [
            format!("{}{}", format::branches(session, agent), format::excerpt(&agent.label(), TEXT_LENGTH)),
            agent.id.to_string(),
            agent.model().trim_start_matches("claude-").into(),
            format!("{} {:>3.0}%", format::window(agent), agent.window_share() * 100.0),
        ];
        let status = format!("{}{}{alarms}", agent.status.name(), reason.unwrap_or_default());
        head.into_iter().chain(counts.map(format::tokens)).chain([format::spend(&agent.spend), status]).collect()
    };
    let columns = ["AGENT", "ID", "MODEL", ">WINDOW", ">INPUT", ">CACHE+", ">CACHED", ">OUTPUT", ">COST", "STATUS"];
    let state = if follower.is_live() { "running" } else { "ended" };
    let facts =
        [follower.id().as_str(), source_name(session.info.source), &folder(directory, &session.info.cwd), state];
    let prices = session.info.price_note().map(|note| format!(" {note}")).unwrap_or_default();
    let mut text = format!(
        "{}\n{}\n\n{}\n\nTotal: {}{prices}, {} tokens in {}.",
        format::one_line(&title),
        format::one_line(&facts.join("  ")),
        table(&columns, tree.map(cells)),
        format::spend(total),
        format::tokens(total.usage.total()),
        format::count(total.requests as usize, "request"),
    );
    if total.is_lower_bound() || session.agents.iter().any(|agent| agent.profile.window.guessed) {
        text.push_str(" ~ marks a guess or a lower bound.");
    }
    if session.damaged_lines > 0 {
        text += &format!("\nSkipped {}.", format::count(session.damaged_lines as usize, "damaged line"));
    }
    say(text.trim_start())
}

fn row_json(row: &SessionListing) -> Value {
    let totals = row.totals.as_ref();
    json!({
        "id": row.id,
        "source": row.source,
        "engine": row.engine,
        "title": row.title,
        "cwd": row.cwd,
        "branch": row.branch,
        "updated": time(row.updated),
        "live": row.live,
        "pinned": row.pinned,
        "pid": row.pid,
        "attached": row.attached,
        "status": totals.map(|totals| totals.status),
        "subagents": totals.map(|totals| totals.subagents),
        "running": totals.map(|totals| totals.running),
        "needs_you": totals.map(|totals| totals.needs_you),
        "alarms": totals.map(|totals| totals.alarms),
        "totals": totals.map(|totals| spend_json(&totals.spend)),
    })
}

fn agent_json(agent: &Agent, alarms: &[&guard::Alarm]) -> Value {
    let alarm = |alarm: &&guard::Alarm| json!({ "kind": alarm.kind.name(), "evidence": alarm.evidence });
    json!({
        "id": agent.id,
        "parent": agent.parent.map(|_| &agent.spawn.parent),
        "agent_type": agent.spawn.agent_type,
        "description": agent.spawn.description,
        "name": agent.spawn.name,
        "status": agent.status,
        "reason": agent.reason.as_ref().map(ToString::to_string),
        "model": Some(agent.model()).filter(|model| !model.is_empty()),
        "usage": agent.spend.usage,
        "requests": agent.spend.requests,
        "cost_usd": agent.spend.cost_usd(),
        "lower_bound": agent.spend.is_lower_bound(),
        "window_tokens": agent.window_tokens,
        "window_limit": agent.profile.window.limit,
        "window_limit_guessed": agent.profile.window.guessed,
        "alarms": alarms.iter().map(alarm).collect::<Value>(),
    })
}

fn task_json(task: &Task, list: &TaskList) -> Value {
    json!({
        "id": task.id,
        "subject": task.subject,
        "status": task.status,
        "owner": task.owner,
        "blocked_by": list.blockers(task),
    })
}

/// RFC 3339 at a fixed length, so that the texts sort as the times do.
fn time(at: Millis) -> String {
    format!("{:.3}", jiff::Timestamp::from_millisecond(at.cast_signed()).unwrap_or_default())
}

fn source_name(source: Source) -> &'static str {
    match source {
        Source::Brood => "brood",
        Source::ClaudeCode => "claude-code",
    }
}

fn state(row: &SessionListing) -> String {
    let Some(totals) = &row.totals else { return "unreadable".into() };
    let doing = match totals.status {
        _ if totals.needs_you > 0 => "needs you".into(),
        _ if totals.running > 0 => format!("{} running", totals.running),
        Status::Done if row.live => "idle".into(),
        status => status.name().into(),
    };
    let alarms = if totals.alarms > 0 { format!(", {}", format::count(totals.alarms, "alarm")) } else { String::new() };
    format!("{}{doing}{alarms}", if row.live { "live: " } else { "" })
}

/// The start of an id, or all of it if another of the `sorted` ids starts the same way.
fn short_id<'a>(id: &'a SessionId, sorted: &[&str]) -> &'a str {
    let start = id.short();
    let alike =
        sorted[sorted.partition_point(|other| *other < start)..].iter().take_while(|other| other.starts_with(start));
    if alike.count() > 1 { id.as_str() } else { start }
}
