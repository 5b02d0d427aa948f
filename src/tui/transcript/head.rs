//! The lines that announce an item. They follow the session, so they are made afresh for each frame.

use ratatui::text::{Line, Span};

use super::item::{ItemKind, TranscriptItem};
use crate::{
    session::{Agent, AgentId, Content, Level, Origin, Reason, Status, context, estimate_tokens, format},
    tui::{pane::ViewContext, text, theme::status_glyph},
};

/// How many lines of a running command show, folded and unfolded.
const OUTPUT_LINES: [usize; 2] = [5, 30];
const LONGEST_NOTE: usize = 8 * 1024;

pub fn head(item: &mut TranscriptItem, owner: &AgentId, width: usize, ctx: &ViewContext) -> Vec<Line<'static>> {
    let theme = ctx.theme;
    let fold_mark = if item.unfolded { "▾ " } else { "▸ " };
    let quiet =
        |words: String| vec![text::fit([Span::styled(fold_mark, theme.dim), Span::styled(words, theme.dim)], width)];
    if let ItemKind::Call(call) = &mut item.kind {
        return match call.child(ctx.session, owner) {
            Some(child) => card(child, width, ctx),
            None => tool_call(item, owner, width, ctx),
        };
    }
    let source = item.source();
    let gist =
        || if item.unfolded { String::new() } else { format::excerpt(source.trim_start_matches("[brood]"), width) };
    let short = |path| format::path(path, &ctx.session.info.cwd);
    let labelled = |mark: &'static str, words: String| {
        vec![text::fit([Span::styled(mark, theme.accent), Span::styled(words, theme.strong)], width)]
    };
    match (&item.kind, item.content(), item.origin()) {
        (ItemKind::Divider(words), ..) => {
            let rule = "─".repeat(width.saturating_sub(text::width(words) + 4));
            let spans = [("── ", theme.faint), (words, theme.dim), (" ", theme.faint), (&rule, theme.faint)];
            vec![text::fit(spans.map(|(part, style)| Span::styled(part, style)), width)]
        }
        (ItemKind::Note(level, note), ..) => {
            let mark = match level {
                Level::Info => "· ",
                Level::Warning => "▲ ",
                Level::Error => "✗ ",
            };
            let note = note[..note.floor_char_boundary(LONGEST_NOTE)].trim_end();
            let style = theme.level(*level);
            text::hang(Span::styled(mark, style), text::wrap_text(note, style, width.saturating_sub(2)))
        }
        (ItemKind::Calling(tool), ..) => vec![Line::styled(text::truncate(&format!("◌ {tool} …"), width), theme.dim)],
        (ItemKind::StreamingThought, ..) => {
            let latest = if item.unfolded {
                ""
            } else {
                &source[source.floor_char_boundary(source.len().saturating_sub(4 * width))..]
            };
            quiet(format!("Thinking  {}", text::truncate_start(latest.trim(), width.saturating_sub(12))))
        }
        (_, Some(Content::Thinking { .. }), _) => quiet(format!("Thought  {}", gist())),
        (_, Some(Content::Other(block)), _) => {
            let name = block["name"].as_str().or(block["type"].as_str()).unwrap_or("unknown block");
            let words = format!("· {} {}", name.replace('_', " "), block["input"]["query"].as_str().unwrap_or(""));
            vec![Line::styled(text::truncate(&words, width), theme.dim)]
        }
        (_, _, None | Some(Origin::User | Origin::Model | Origin::System | Origin::Roster)) => Vec::new(),
        (_, _, Some(Origin::Brief)) => labelled("❯ ", "Brief".into()),
        (_, _, Some(Origin::Report { agent, run })) => match ctx.session.agent(agent) {
            Some(agent) => report(agent, *run, width, ctx),
            None => labelled("◇ ", format!("Report of {agent}")),
        },
        (_, _, Some(Origin::Peer { from })) => {
            labelled("❯ ", format!("Message from {}", ctx.session.agent(from).map_or(from.to_string(), Agent::label)))
        }
        (_, _, Some(Origin::Shell)) => {
            labelled("! ", source.lines().next().unwrap_or("").trim_start_matches(['!', '$', ' ']).into())
        }
        (_, _, Some(Origin::Attachment { path })) => quiet(format!("Attached {}", short(path))),
        (_, _, Some(Origin::Memory { path })) => quiet(format!("Loaded {}", short(path))),
        (_, _, Some(Origin::Skill { name })) => quiet(format!("Skill {}", name.as_deref().unwrap_or(""))),
        (_, _, Some(Origin::Summary)) => {
            quiet(format!("Summary, ~{} tokens", format::tokens(estimate_tokens(&source))))
        }
        (_, _, Some(Origin::Notice | Origin::Tool)) if item.unfolded => quiet("Told the model".into()),
        (_, _, Some(Origin::Notice | Origin::Tool)) => quiet(gist()),
    }
}

fn tool_call(item: &mut TranscriptItem, owner: &AgentId, width: usize, ctx: &ViewContext) -> Vec<Line<'static>> {
    let theme = ctx.theme;
    let changes = item.changes();
    let ItemKind::Call(call) = &item.kind else { return Vec::new() };
    let (request, result) = (call.request(), call.result().map(|result| result.content.text()));
    let status = match &result {
        Some(_) if call.failed() => Status::Failed,
        Some(_) => Status::Done,
        None if ctx.session.agent(owner).is_some_and(Agent::is_at_work) => Status::Running,
        None => Status::Interrupted,
    };
    let outcome = match (changes, &result) {
        (Some((added, removed)), _) => {
            vec![Span::styled(format!("+{added}"), theme.success), Span::styled(format!(" −{removed}"), theme.error)]
        }
        (None, Some(result)) if status == Status::Done => {
            let lines = memchr::memchr_iter(b'\n', result.trim_end().as_bytes()).count() + 1;
            if lines > 1 { vec![Span::styled(format::count(lines, "line"), theme.dim)] } else { Vec::new() }
        }
        _ => Vec::new(),
    };
    let subject = match request.input["todos"].as_array() {
        Some(todos) => {
            format!("{} of {} done", todos.iter().filter(|todo| todo["status"] == "completed").count(), todos.len())
        }
        None => request.subject(),
    };
    let mut subject = format::path(&subject, &ctx.session.info.cwd).to_owned();
    if request.input["file_path"].is_string() {
        subject =
            text::truncate_start(&subject, width.saturating_sub(request.name.len() + text::spans_width(&outcome) + 4));
    }
    let name = request.name.strip_prefix("mcp__").map_or(request.name.clone(), |name| name.replacen("__", ":", 1));
    let title = vec![
        Span::styled(format!("{} ", status_glyph(status)), theme.status(status)),
        Span::styled(name, theme.strong),
        Span::styled(format!(" {subject}"), theme.text),
    ];
    let mut lines = vec![text::spread(title, outcome, width)];
    if let Some(error) = result
        && status == Status::Failed
        && !item.unfolded
    {
        let error = format::with_short_paths(&format::excerpt(&error, 4 * width), &ctx.session.info.cwd);
        let home = &ctx.options.home;
        let error = if home.is_empty() { error } else { error.replace(&format!(" {home}/"), " ~/") };
        lines.push(text::fit(["  ".into(), Span::styled(error, theme.error)], width));
    }
    lines.extend(text::output_lines(&call.output, OUTPUT_LINES[usize::from(item.unfolded)], width, theme));
    lines
}

fn name(agent: &Agent, mark: Span<'static>, ctx: &ViewContext) -> Vec<Span<'static>> {
    vec![
        mark,
        Span::styled(agent.title().to_owned(), ctx.theme.agent(agent).bold()),
        Span::styled(format!("  {}", agent.spawn.description), ctx.theme.text),
    ]
}

/// A delegation: who, on what, how it is going, and what it saved.
fn card(child: &Agent, width: usize, ctx: &ViewContext) -> Vec<Line<'static>> {
    let theme = ctx.theme;
    let style = if child.is_idle() { theme.dim } else { theme.status(child.status) };
    let asks = child.reason == Some(Reason::Approval);
    let state = if asks {
        Span::styled("needs you", theme.attention)
    } else {
        Span::styled(if child.is_idle() { "idle" } else { child.status.name() }, style)
    };
    let mark = Span::styled(format!("{} ", if child.is_idle() { "○" } else { status_glyph(child.status) }), style);
    let read = format::tokens(context::tokens_read(child));
    let detail = match (child.is_at_work(), child.open_calls.last(), &child.reason) {
        (true, _, Some(Reason::Children)) => format!("{read} tokens so far · waits for its own agents"),
        (true, Some(call), _) => {
            format!("{read} tokens so far · {} {}", call.tool, format::path(&call.subject, &ctx.session.info.cwd))
        }
        (true, None, _) if child.spend.requests == 0 => "starting".into(),
        (true, None, _) => format!("{read} tokens so far"),
        (false, _, reason) => {
            let returned = match child.returned_tokens() {
                0 => format!("read {read} tokens"),
                tokens => format!("read {read} tokens, returned {}", format::tokens(tokens)),
            };
            let facts = [returned, format::duration(child.elapsed(ctx.now)), format::spend(&child.subtree)];
            reason
                .iter()
                .filter(|reason| **reason != Reason::Idle)
                .map(ToString::to_string)
                .chain(facts)
                .collect::<Vec<_>>()
                .join(" · ")
        }
    };
    let detail = text::fit(["  ".into(), Span::styled(detail, theme.dim)], width);
    vec![text::spread(name(child, mark, ctx), vec![state], width), detail]
}

fn report(agent: &Agent, run: usize, width: usize, ctx: &ViewContext) -> Vec<Line<'static>> {
    let mark = Span::styled(if agent.is_fork() { "↳ " } else { "◇ " }, ctx.theme.agent(agent));
    let state = match agent.runs.get(run).and_then(|run| run.ending.as_ref()) {
        None | Some((Status::Done, _)) => Span::styled("report", ctx.theme.dim),
        Some((status, _)) => Span::styled(status.name(), ctx.theme.status(*status)),
    };
    vec![text::spread(name(agent, mark, ctx), vec![state], width)]
}
