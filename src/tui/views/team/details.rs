//! The team view's opening lines, and the whole of its selected row.

use ratatui::text::{Line, Span};

use super::{TeamItem, rows};
use crate::{
    session::{
        Agent, Budget, PeerMessage, Task, format,
        guard::{self, AlarmKind},
    },
    tui::{header::model_name, pane::ViewContext, text, views::parts},
};

/// How many of the team's alarms stand above the lists. The tree shows every one.
const ALARMS_SHOWN: usize = 2;

/// Who is working, what the whole team has cost, and its alarms.
pub fn summary(width: usize, ctx: &ViewContext) -> Vec<Line<'static>> {
    let (session, theme) = (ctx.session, ctx.theme);
    let working = session.teammates().filter(|agent| agent.is_at_work()).count();
    let idle = session.teammates().filter(|agent| agent.is_idle()).count();
    let mut facts = String::new();
    for (count, state) in [(working, "working"), (idle, "idle"), (session.teammates().len() - working - idle, "ended")]
    {
        if count > 0 {
            facts += &format!(" · {count} {state}");
        }
    }
    let lead = session.main();
    let cost = if lead.budget == Budget::default() {
        format::spend(&lead.subtree)
    } else {
        format::budget(&lead.budget, &lead.subtree)
    };
    let style = lead.budget.used(&lead.subtree).map_or(theme.strong, |used| theme.gauge(used));
    let count = Span::styled(format::count(session.teammates().len(), "teammate"), theme.strong);
    let mut lines =
        vec![text::spread(vec![count, Span::styled(facts, theme.dim)], vec![Span::styled(cost, style)], width)];

    let mut alarms = guard::alarms(session, &ctx.options.preferences.guards, ctx.now);
    alarms.retain(|alarm| matches!(alarm.kind, AlarmKind::Circling | AlarmKind::TeamStalled));
    for alarm in alarms.iter().take(ALARMS_SHOWN) {
        let who = match session.agent(&alarm.agent) {
            Some(agent) if alarm.kind == AlarmKind::Circling => format!("{} is ", agent.address()),
            _ => String::new(),
        };
        let words = format!("▲ {who}{}: {}", alarm.kind.name(), alarm.evidence);
        lines.push(text::fit([Span::styled(words, theme.alarm)], width));
    }
    lines
}

pub fn lines(item: TeamItem, width: usize, ctx: &ViewContext) -> Vec<Line<'static>> {
    let (title, body) = match item {
        TeamItem::Member(agent) => member(agent, ctx),
        TeamItem::Task(one) => (task_title(one, ctx), one.description.clone()),
        TeamItem::Message(one) => (message_title(one, ctx), one.text.clone()),
    };
    let mut lines = text::wrap(&title, width);
    lines.extend(text::wrap_text(body.trim(), ctx.theme.text, width));
    lines
}

/// A member's title, and why it waits or has ended, or else its last report.
fn member(agent: &Agent, ctx: &ViewContext) -> (Vec<Span<'static>>, String) {
    let mut facts = vec![agent.spawn.description.clone(), model_name(agent.model()).to_owned()];
    if agent.spawn.teammate {
        facts.insert(0, agent.spawn.agent_type.clone());
    }
    facts.push(format!("{} at work", format::duration(agent.elapsed(ctx.now))));
    facts.retain(|fact| !fact.is_empty());
    let title = vec![rows::name(agent.address(), ctx), Span::styled(format!("  {}", facts.join(" · ")), ctx.theme.dim)];
    let said =
        ctx.session.talk.messages().iter().rfind(|message| message.from == agent.index && !message.text.is_empty());
    let body = match (&agent.reason, said) {
        (Some(reason), _) if agent.status.is_end() => format!("{}: {reason}", agent.status.name()),
        (_, Some(said)) => format!("To {}: {}", ctx.session.agents[said.to].address(), said.text),
        _ => String::new(),
    };
    (title, body)
}

fn task_title(task: &Task, ctx: &ViewContext) -> Vec<Span<'static>> {
    let theme = ctx.theme;
    let mut title =
        vec![Span::styled(format!("#{} {}  ", task.id, task.subject), theme.strong), rows::task_state(task, ctx)];
    let waiting = ctx.session.tasks.open().filter(|other| task.is_open() && other.blocked_by.contains(&task.id));
    let waiting: Vec<_> = waiting.map(|other| other.id.as_str()).collect();
    if !waiting.is_empty() {
        title.push(Span::styled(format!(" · blocks #{}", waiting.join(", #")), theme.dim));
    }
    title
}

fn message_title(message: &PeerMessage, ctx: &ViewContext) -> Vec<Span<'static>> {
    let state = match (message.is_report, message.is_unread) {
        (true, _) => "at the end of its turn",
        (false, true) => "not read yet",
        (false, false) => "read",
    };
    let mut title = rows::route(message, ctx);
    title.push(Span::styled(format!("  {} · {state}", parts::age(message.at, ctx.now)), ctx.theme.dim));
    title
}
