//! What a script tells the mock to answer.

use std::time::Duration;

use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

/// Holds streams until it is released. It cannot be closed again.
#[derive(Clone, Default)]
pub struct Latch(pub(super) CancellationToken);

impl Latch {
    pub fn release(&self) {
        self.0.cancel();
    }
}

/// What the mock does with one request.
#[derive(Clone, Default)]
pub struct Answer {
    pub(super) blocks: Vec<Value>,
    pub(super) stop_reason: Option<String>,
    pub(super) input_tokens: Option<u64>,
    pub(super) verbatim: Option<(u16, String)>,
    pub(super) headers: Vec<(String, String)>,
    pub(super) before_start: Option<Latch>,
    pub(super) before_end: Option<Latch>,
    pub(super) is_cut: bool,
    pub(super) pace: Duration,
}

/// A reply of blocks in the API's shape. Calls are given ids, and a call's input that is a string streams as it is.
pub fn reply(blocks: impl IntoIterator<Item = Value>) -> Answer {
    Answer { blocks: blocks.into_iter().collect(), ..Answer::default() }
}

pub fn say(text: &str) -> Answer {
    reply([json!({"type": "text", "text": text})])
}

pub fn call(tool: &str, input: Value) -> Answer {
    reply([json!({"type": "tool_use", "name": tool, "input": input})])
}

pub fn bash(command: &str) -> Answer {
    call("Bash", json!({"command": command}))
}

/// One reply with the blocks of all of these.
pub fn together(answers: impl IntoIterator<Item = Answer>) -> Answer {
    answers.into_iter().fold(Answer::default(), Answer::and)
}

/// Starts a foreground agent, described as `job SCRIPT`, that plays the script.
pub fn delegate(script: &str, agent_type: &str) -> Answer {
    let (description, prompt) = (format!("job {script}"), format!("Play [[{script}]]"));
    let input =
        json!({"description": description, "prompt": prompt, "subagent_type": agent_type, "run_in_background": false});
    call("Agent", input)
}

/// `delegate`, in the background.
pub fn launch(script: &str, agent_type: &str) -> Answer {
    let mut answer = delegate(script, agent_type);
    answer.blocks[0]["input"]["run_in_background"] = true.into();
    answer
}

pub fn fail(status: u16, kind: &str, message: &str) -> Answer {
    verbatim(status, &json!({"type": "error", "error": {"type": kind, "message": message}}).to_string())
}

pub fn verbatim(status: u16, body: &str) -> Answer {
    Answer { verbatim: Some((status, body.into())), ..Answer::default() }
}

impl Answer {
    /// Adds the blocks of another reply.
    pub fn and(mut self, other: Answer) -> Self {
        self.blocks.extend(other.blocks);
        self
    }

    /// Gives every call this id, as some local servers do.
    pub fn with_call_id(mut self, id: &str) -> Self {
        for block in self.blocks.iter_mut().filter(|block| block["type"] == "tool_use") {
            block["id"] = id.into();
        }
        self
    }

    pub fn stop_reason(self, reason: &str) -> Self {
        Self { stop_reason: Some(reason.into()), ..self }
    }

    /// Reports this prompt size, none of it cached.
    pub fn input_tokens(self, tokens: u64) -> Self {
        Self { input_tokens: Some(tokens), ..self }
    }

    pub fn header(mut self, name: &str, value: &str) -> Self {
        self.headers.push((name.into(), value.into()));
        self
    }

    /// Sends nothing at all until the latch is released.
    pub fn delayed(self, latch: &Latch) -> Self {
        Self { before_start: Some(latch.clone()), ..self }
    }

    /// Streams its blocks, but ends only once the latch is released.
    pub fn held(self, latch: &Latch) -> Self {
        Self { before_end: Some(latch.clone()), ..self }
    }

    /// Waits this long before each event. To order events, use a latch instead.
    pub fn paced(self, pace: Duration) -> Self {
        Self { pace, ..self }
    }

    /// Streams its blocks and never ends.
    pub fn endless(self) -> Self {
        self.held(&Latch::default())
    }

    /// Streams its blocks, and closes without the last events.
    pub fn cut(self) -> Self {
        Self { is_cut: true, ..self }
    }
}
