//! One run of the `claude` program: its pipes, the requests that wait for an answer, and its end.

use std::{collections::HashMap, time::Duration};

use serde_json::{Value, json};
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader},
    process::{ChildStdin, ChildStdout},
    sync::{
        mpsc::{Receiver, Sender, UnboundedReceiver, UnboundedSender, channel, unbounded_channel},
        oneshot,
    },
    task::JoinHandle,
};

use super::wire::{HookPoint, Incoming};
use crate::{
    process::{OutputChunk, ProcessScope, Spec},
    session::format,
};

/// Well above a line full of pictures. A longer line is cut, and so counts as unreadable.
const LONGEST_LINE: u64 = 64 << 20;
const LINES_AHEAD: usize = 256;
/// So many unreadable lines in a row show that the program does not speak the protocol.
const MOST_UNREADABLE: usize = 1_000;
const STDERR_KEPT: usize = 4_096;
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(90);
/// How long an idle Claude Code gets to run its SessionEnd hooks and exit by itself.
const EXIT_TIMEOUT: Duration = Duration::from_secs(3);
/// How long a hook may wait for its answer, and so how long a pause can last: 23 days.
const HOOK_TIMEOUT_SECONDS: u64 = 2_000_000;

/// What comes from the process.
pub enum Heard {
    Line(Box<Incoming>),
    /// The start of a line that could not be read.
    Unreadable(String),
    /// The process has ended or could not start. The text says how, as the end of a sentence about Claude Code.
    Gone(String),
}

/// `P` is what the caller wants to remember about each request until its answer comes.
pub struct ClaudeConnection<P> {
    input: UnboundedSender<Value>,
    output: Receiver<Heard>,
    /// What was sent before the handshake, which may yet show that this Claude Code must not be used.
    outbox: Option<Vec<Value>>,
    handshake_deadline: tokio::time::Instant,
    purposes: HashMap<String, P>,
    requests_sent: u64,
    kill: oneshot::Sender<()>,
    task: JoinHandle<()>,
}

impl<P> ClaudeConnection<P> {
    /// Starts the process once `predecessor` is over, since two must never write one transcript.
    pub fn start(scope: ProcessScope, spec: Spec, predecessor: Option<JoinHandle<()>>, handshake: P) -> Self {
        let (input, unwritten) = unbounded_channel();
        let (heard, output) = channel(LINES_AHEAD);
        let (kill, killed) = oneshot::channel();
        let task = tokio::spawn(async move {
            if let Some(predecessor) = predecessor {
                let _ = predecessor.await;
            }
            let ending = match run(&scope, &spec, unwritten, &heard, killed).await {
                Ok(ending) => ending,
                Err(error) => format!("did not start: {error}"),
            };
            let _ = heard.send(Heard::Gone(ending)).await;
        });
        let mut connection = Self {
            input,
            output,
            outbox: None,
            handshake_deadline: tokio::time::Instant::now() + HANDSHAKE_TIMEOUT,
            purposes: HashMap::new(),
            requests_sent: 0,
            kill,
            task,
        };
        let callback = |name| (name, json!([{"hookCallbackIds": [name], "timeout": HOOK_TIMEOUT_SECONDS}]));
        let hooks: Value = HookPoint::NAMES.into_iter().map(callback).collect();
        // Without `perTaskStopAffordance`, an interrupt would also stop the background agents.
        connection.request(json!({"subtype": "initialize", "perTaskStopAffordance": true, "hooks": hooks}), handshake);
        connection.outbox = Some(Vec::new());
        connection
    }

    pub fn is_ready(&self) -> bool {
        self.outbox.is_none()
    }

    /// Accepts the handshake, and sends what has waited for it.
    pub fn set_ready(&mut self) {
        for line in self.outbox.take().unwrap_or_default() {
            self.send(line);
        }
    }

    pub async fn hear(&mut self) -> Heard {
        tokio::select! {
            heard = self.output.recv() => heard.unwrap_or_else(|| Heard::Gone("is gone".into())),
            () = tokio::time::sleep_until(self.handshake_deadline), if self.outbox.is_some() => {
                Heard::Gone(format!("did not answer within {} seconds of its start", HANDSHAKE_TIMEOUT.as_secs()))
            }
        }
    }

    /// What has already arrived, if anything.
    pub fn try_hear(&mut self) -> Option<Heard> {
        self.output.try_recv().ok()
    }

    /// Sends a user message. Without `starts_turn`, the model reads it with its next request and none is made for it.
    pub fn say(&mut self, uuid: &str, text: &str, starts_turn: bool) {
        let message = json!({"role": "user", "content": text});
        let mut line = json!({"type": "user", "uuid": uuid, "parent_tool_use_id": null, "message": message});
        if !starts_turn {
            line["shouldQuery"] = false.into();
        }
        self.send(line);
    }

    /// Takes back a message that still waits for the handshake.
    pub fn withdraw(&mut self, uuid: &str) {
        if let Some(outbox) = &mut self.outbox {
            outbox.retain(|line| line["uuid"] != uuid);
        }
    }

    pub fn request(&mut self, request: Value, purpose: P) {
        self.requests_sent += 1;
        let id = format!("brood-{}", self.requests_sent);
        self.send(json!({"type": "control_request", "request_id": id, "request": request}));
        self.purposes.insert(id, purpose);
    }

    /// `None` for an answer to nothing that brood asked. Claude Code echoes brood's own answers.
    pub fn take_purpose(&mut self, request_id: &str) -> Option<P> {
        self.purposes.remove(request_id)
    }

    pub fn answer(&mut self, request_id: &str, answer: Value) {
        let response = json!({"subtype": "success", "request_id": request_id, "response": answer});
        self.send(json!({"type": "control_response", "response": response}));
    }

    pub fn refuse(&mut self, request_id: &str, error: &str) {
        let response = json!({"subtype": "error", "request_id": request_id, "error": error});
        self.send(json!({"type": "control_response", "response": response}));
    }

    fn send(&mut self, line: Value) {
        match &mut self.outbox {
            Some(outbox) => outbox.push(line),
            None => drop(self.input.send(line)),
        }
    }

    /// Ends the process and its descendants; the returned task is over when they are gone. An idle Claude Code exits
    /// when its input closes, but one with work to do would go on spending, so that one gets a signal at once.
    pub fn close(self, is_idle: bool) -> JoinHandle<()> {
        let Self { input, kill, mut task, output, outbox, .. } = self;
        drop(output);
        tokio::spawn(async move {
            if is_idle && outbox.is_none() {
                drop(input);
                if tokio::time::timeout(EXIT_TIMEOUT, &mut task).await.is_ok() {
                    return;
                }
            }
            drop(kill);
            let _ = task.await;
        })
    }
}

/// Runs the process to its end, and returns how it ended.
async fn run(
    scope: &ProcessScope,
    spec: &Spec,
    unwritten: UnboundedReceiver<Value>,
    heard: &Sender<Heard>,
    killed: oneshot::Receiver<()>,
) -> std::io::Result<String> {
    let mut child = scope.spawn(spec)?;
    let writer = child.stdin.take().map(|stdin| tokio::spawn(write_lines(stdin, unwritten)));
    let reader = child.stdout.take().map(|stdout| tokio::spawn(read_lines(stdout, heard.clone())));
    let mut stderr = Vec::new();
    let keep_end = |output: OutputChunk| {
        let (OutputChunk::Stdout(bytes) | OutputChunk::Stderr(bytes)) = output;
        stderr.extend_from_slice(bytes);
        stderr.drain(..stderr.len().saturating_sub(STDERR_KEPT));
    };
    let code = tokio::select! {
        code = child.follow(keep_end) => Some(code?),
        _ = killed => None,
    };
    child.end().await;
    if let Some(writer) = writer {
        writer.abort();
    }
    if let Some(mut reader) = reader {
        // The last lines must arrive before the news of the end, but a stray descendant may hold the pipe open.
        let _ = tokio::time::timeout(Duration::from_millis(500), &mut reader).await;
        reader.abort();
    }
    let status = code.map(|code| format!(" with status {code}")).unwrap_or_default();
    let last_words = String::from_utf8_lossy(&stderr);
    Ok(match last_words.trim() {
        "" => format!("ended{status}"),
        words => format!("ended{status}, saying: {}", format::excerpt(words, 600)),
    })
}

async fn write_lines(mut stdin: ChildStdin, mut unwritten: UnboundedReceiver<Value>) -> std::io::Result<()> {
    while let Some(line) = unwritten.recv().await {
        stdin.write_all(format!("{line}\n").as_bytes()).await?;
    }
    Ok(())
}

async fn read_lines(stdout: ChildStdout, heard: Sender<Heard>) -> std::io::Result<()> {
    let mut stdout = BufReader::with_capacity(64 << 10, stdout);
    let mut unreadable = 0;
    // When nobody listens any more, the pipe is only drained, so that the process can exit.
    while !heard.is_closed() {
        // One read can bring thousands of lines that are skipped, and those must not keep the driver from running.
        tokio::task::coop::consume_budget().await;
        let mut line = Vec::new();
        if (&mut stdout).take(LONGEST_LINE).read_until(b'\n', &mut line).await? == 0 {
            return Ok(());
        }
        if line.trim_ascii().is_empty() {
            continue;
        }
        let parsed = Incoming::parse(&line);
        unreadable = if parsed.is_ok() { 0 } else { unreadable + 1 };
        let news = match parsed {
            Ok(Incoming::Unknown) => continue,
            Ok(incoming) => Heard::Line(incoming.into()),
            Err(_) if unreadable > MOST_UNREADABLE => {
                Heard::Gone(format!("was ended after {MOST_UNREADABLE} lines in a row that brood cannot read"))
            }
            Err(_) => Heard::Unreadable(format::excerpt(&String::from_utf8_lossy(&line[..line.len().min(400)]), 120)),
        };
        let _ = heard.send(news).await;
    }
    tokio::io::copy(&mut stdout, &mut tokio::io::sink()).await.map(drop)
}
