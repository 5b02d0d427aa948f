//! The demo's scripted model. It keeps no state: like a real one it reads the conversation and decides on a reply.
//! The calls it makes and their results are real; its pace and its token counts are made up.

mod chat;
mod findings;
mod history;
mod subagents;
mod tour;

use std::time::Duration;

use serde_json::{Map, Value};
use tokio::time::sleep;

use super::{ProgressSink, Reply, Request, RequestProgress};
use crate::session::{Content, Conversation, Delta, ModelTable, Surcharges, ToolUse, Usage, estimate_tokens};
use history::History;

/// What the user is taken to have typed first.
pub const DEMO_PROMPT: &str = "Give me a tour of this folder, and split the work between agents.";

const BEAT: Duration = Duration::from_millis(30);
const WORDS_A_BEAT: usize = 3;
/// A long text streams faster, so that it takes no more beats than this.
const MOST_BEATS: usize = 100;
/// A window fills up to this share, which raises the alarm for a full window but starts no compaction.
const FULLEST_PERCENT: u64 = 82;

pub struct DemoModel {
    models: ModelTable,
}

/// One reply.
#[derive(Default)]
struct ScriptedReply {
    text: String,
    calls: Vec<(&'static str, Value)>,
    /// How long the model seems to think first.
    pause: Duration,
    /// The share of the window that the results it has just read seem to take.
    percent: u64,
}

impl ScriptedReply {
    fn say(text: impl Into<String>) -> Self {
        Self { text: text.into(), pause: Duration::from_millis(150), ..Self::default() }
    }

    fn call(mut self, tool: &'static str, input: Value) -> Self {
        self.calls.push((tool, input));
        self
    }
}

impl DemoModel {
    pub fn new() -> Self {
        Self { models: ModelTable::built_in() }
    }

    pub async fn send(&self, request: &Request, report: ProgressSink<'_>) -> Reply {
        report(RequestProgress::Sent);
        let next = decide(&History::new(&request.conversation));
        let model = request.model.clone();
        let mut usage = usage(&request.conversation, self.models.window(&model).limit, next.percent);
        report(RequestProgress::Started { model: model.clone(), usage, surcharges: Surcharges::default() });
        sleep(next.pause).await;

        let words: Vec<_> = next.text.split_inclusive(char::is_whitespace).collect();
        for piece in words.chunks(WORDS_A_BEAT.max(words.len() / MOST_BEATS)) {
            report(RequestProgress::Delta(Delta::Text(piece.concat())));
            sleep(BEAT).await;
        }
        let stop_reason = Some(if next.calls.is_empty() { "end_turn" } else { "tool_use" }.into());
        let mut content = vec![Content::text(next.text)];
        for (tool, input) in next.calls {
            report(RequestProgress::Delta(Delta::Calling(tool.into())));
            sleep(BEAT * 2).await;
            content.push(Content::ToolUse(ToolUse { id: new_id(), name: tool.into(), input, extra: Map::new() }));
        }
        usage.output_tokens = content.iter().map(Content::estimated_tokens).sum();
        Reply { id: new_id(), model, content, stop_reason, usage, ..Reply::default() }
    }
}

fn decide(history: &History) -> ScriptedReply {
    if history.is_compacting() {
        return ScriptedReply::say("This is the scripted demo: agents toured the folder by searching and reading it.");
    }
    let (task, aside) =
        (history.since(|text| subagents::is_brief(text) || tour::is_wanted(text)), history.since(|_| true));
    match (task, aside) {
        (Some(task), _) if subagents::is_brief(task.cue) && !task.is_answered() => subagents::play(&task),
        (_, Some(aside)) if !(aside.is_answered() || aside.is_main && tour::is_wanted(aside.cue)) => chat::play(&aside),
        (Some(task), _) if task.is_main => tour::play(&task),
        _ => ScriptedReply::say("Noted. I have nothing to add."),
    }
}

/// The previous prompt is read from the cache, and what has come since is written to it.
fn usage(conversation: &Conversation, window: u64, percent: u64) -> Usage {
    let previous = conversation.messages.iter().rev().find_map(|message| Some(message.reply.as_ref()?.usage));
    let news: u64 = conversation.unanswered().iter().map(|message| message.estimated_tokens()).sum();
    let added = match previous {
        Some(previous) => previous.output_tokens + news + window * percent / 100,
        None => estimate_tokens(&serde_json::to_string(&conversation.header).unwrap_or_default()) + news,
    };
    let most = window * FULLEST_PERCENT / 100;
    let read = previous.map_or(0, |previous| previous.prompt()).min(most);
    Usage { cache_read_input_tokens: read, cache_creation_input_tokens: added.min(most - read), ..Usage::default() }
}

fn new_id() -> String {
    format!("scripted_{:016x}", fastrand::u64(..))
}
