//! The demo's scripted model. It keeps no state: like a real one it reads the conversation and decides on a reply.
//! The calls it makes and their results are real, and its token counts are estimates of what was really sent.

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
/// The demo reads too little to move the gauge of a real window, so every model gets one of this size.
const WINDOW: u64 = 50_000;

/// The user's model table, with the demo's windows.
pub fn demo_models(mut table: ModelTable) -> ModelTable {
    for model in table.models.values_mut() {
        model.window = Some(WINDOW);
    }
    table
}

pub struct DemoModel;

/// One reply.
#[derive(Default)]
struct ScriptedReply {
    text: String,
    calls: Vec<(&'static str, Value)>,
    /// How long the model seems to think first.
    pause: Duration,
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
    pub async fn send(&self, request: &Request, report: ProgressSink<'_>) -> Reply {
        report(RequestProgress::Sent);
        let next = decide(&History::new(&request.conversation));
        let model = request.model.clone();
        let mut usage = usage(&request.conversation);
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
fn usage(conversation: &Conversation) -> Usage {
    let previous = conversation.messages.iter().rev().find_map(|message| Some(message.reply.as_ref()?.usage));
    let header = estimate_tokens(&serde_json::to_string(&conversation.header.tools).unwrap_or_default())
        + conversation.header.system.iter().map(|block| block.content.estimated_tokens()).sum::<u64>();
    let prompt = header + conversation.messages.iter().map(|message| message.estimated_tokens()).sum::<u64>();
    let read = previous.map_or(0, |previous| previous.prompt()).min(prompt);
    Usage { cache_read_input_tokens: read, cache_creation_input_tokens: prompt - read, ..Usage::default() }
}

fn new_id() -> String {
    format!("scripted_{:016x}", fastrand::u64(..))
}
