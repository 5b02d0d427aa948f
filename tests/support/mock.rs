//! A strict mock of the Messages API on loopback. It knows nothing of brood's types.
//!
//! Parallel agents arrive in any order, so a request finds its answer by content: the latest `[[name]]` in a user's
//! text names a script, and the replies since then count its steps. Dropping the mock fails the test if the real API
//! would have refused any request.

use std::{
    collections::{HashMap, HashSet},
    hash::{DefaultHasher, Hash, Hasher},
    io,
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, Ordering},
    },
    thread,
    time::{Duration, Instant},
};

use axum::{
    Json, Router,
    body::Body,
    extract::{DefaultBodyLimit, State},
    http::HeaderMap,
    response::Response,
    routing::post,
    serve::ListenerExt,
};
use futures::{StreamExt, stream};
use serde_json::{Value, json};
use tokio_util::sync::{CancellationToken, DropGuard};

/// Only a failing test waits this long.
const PATIENCE: Duration = Duration::from_secs(60);
const POLL: Duration = Duration::from_millis(5);
/// How far before a breakpoint the API looks for a cached prefix, in blocks.
const LOOK_BACK: usize = 20;

/// Whether a condition came to hold.
pub fn comes_true(mut condition: impl FnMut() -> bool) -> bool {
    let deadline = Instant::now() + PATIENCE;
    while !condition() {
        if Instant::now() > deadline {
            return false;
        }
        thread::sleep(POLL);
    }
    true
}

#[track_caller]
pub fn until(what: &str, condition: impl FnMut() -> bool) {
    assert!(comes_true(condition), "gave up waiting for {what}");
}

/// `until` for a test whose own runtime must keep running.
pub async fn eventually(what: &str, mut condition: impl FnMut() -> bool) {
    let deadline = Instant::now() + PATIENCE;
    while !condition() {
        assert!(Instant::now() < deadline, "gave up waiting for {what}");
        tokio::time::sleep(POLL).await;
    }
}

/// Holds streams until it is released, which is for good.
#[derive(Clone, Default)]
pub struct Latch(CancellationToken);

impl Latch {
    pub fn release(&self) {
        self.0.cancel();
    }
}

/// What the mock does with one request.
#[derive(Clone, Default)]
pub struct Answer {
    blocks: Vec<Value>,
    stop_reason: Option<String>,
    input_tokens: Option<u64>,
    verbatim: Option<(u16, String)>,
    headers: Vec<(String, String)>,
    before_start: Option<Latch>,
    before_end: Option<Latch>,
    is_cut: bool,
    pace: Duration,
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

    /// Waits this long before each event. For benchmarks: a test waits for a latch.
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

/// A request as it arrived.
#[derive(Clone, Debug)]
pub struct Request {
    pub body: Value,
    pub headers: HeaderMap,
    /// Empty without a marker.
    pub script: String,
    pub step: usize,
    /// How many requests for the same step of the same script came before.
    pub attempt: usize,
    /// What it was billed, in the API's shape; null if it was answered with an error.
    pub usage: Value,
    hung_up: Arc<AtomicBool>,
}

impl Request {
    /// Whether the text is anywhere in what the model would read.
    pub fn mentions(&self, text: &str) -> bool {
        let quoted = json!(text).to_string();
        self.body.to_string().contains(&quoted[1..quoted.len() - 1])
    }

    pub fn tools(&self) -> Vec<&str> {
        items(&self.body["tools"]).iter().filter_map(|tool| tool["name"].as_str()).collect()
    }

    /// The tool results in its last message.
    pub fn results(&self) -> Vec<&Value> {
        let last = items(&self.body["messages"]).last().map_or(&[][..], |message| items(&message["content"]));
        last.iter().filter(|block| block["type"] == "tool_result").collect()
    }

    /// Whether the client has left before the answer was complete.
    pub fn hung_up(&self) -> bool {
        self.hung_up.load(Ordering::SeqCst)
    }
}

type Route = Arc<dyn Fn(&Request) -> Answer + Send + Sync>;

#[derive(Default)]
struct Ledger {
    routes: HashMap<String, Route>,
    requests: Vec<Request>,
    received: usize,
    refusals: Vec<String>,
    cached: HashSet<u64>,
    is_lenient: bool,
}

type Shared = Arc<Mutex<Ledger>>;

/// It serves on a thread of its own, for plain and async tests alike.
pub struct Mock {
    pub url: String,
    ledger: Shared,
    _shutdown: DropGuard,
}

impl Mock {
    pub fn start() -> Self {
        let listener = std::net::TcpListener::bind("127.0.0.1:0").expect("a free port");
        listener.set_nonblocking(true).expect("a non-blocking socket");
        let url = format!("http://{}", listener.local_addr().expect("a bound address"));
        let (ledger, shutdown) = (Shared::default(), CancellationToken::new());
        let routes = Router::new().route("/v1/messages", post(serve)).layer(DefaultBodyLimit::max(32 << 20));
        let (app, stopped) = (routes.with_state(ledger.clone()), shutdown.clone());
        thread::spawn(move || {
            tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
                let listener =
                    tokio::net::TcpListener::from_std(listener)?.tap_io(|socket| _ = socket.set_nodelay(true));
                stopped.run_until_cancelled(axum::serve(listener, app).into_future()).await.unwrap_or(Ok(()))
            })
        });
        Self { url, ledger, _shutdown: shutdown.drop_guard() }
    }

    /// For another client, which may use parts of the API that the rules here do not know.
    pub fn lenient() -> Self {
        let mock = Self::start();
        lock(&mock.ledger).is_lenient = true;
        mock
    }

    /// One answer a step. Later steps, like unknown scripts, are answered with "OK.".
    pub fn script(&self, name: &str, steps: impl IntoIterator<Item = Answer>) -> &Self {
        let steps: Vec<_> = steps.into_iter().collect();
        self.route(name, move |request| steps.get(request.step).cloned().unwrap_or_else(|| say("OK.")))
    }

    /// The name `""` takes the requests that have no marker, such as those after a compaction.
    pub fn route(&self, name: &str, answer: impl Fn(&Request) -> Answer + Send + Sync + 'static) -> &Self {
        lock(&self.ledger).routes.insert(name.into(), Arc::new(answer));
        self
    }

    pub fn requests(&self) -> Vec<Request> {
        lock(&self.ledger).requests.clone()
    }

    pub fn of(&self, script: &str) -> Vec<Request> {
        lock(&self.ledger).requests.iter().filter(|request| request.script == script).cloned().collect()
    }

    /// The requests since the last call, which the mock then forgets.
    pub fn take_requests(&self) -> Vec<Request> {
        std::mem::take(&mut lock(&self.ledger).requests)
    }

    /// Blocks until a script has had a request with this index, and returns that one.
    #[track_caller]
    pub fn wait_for(&self, script: &str, index: usize) -> Request {
        until(&format!("request {index} of {script}"), || self.of(script).len() > index);
        self.of(script).swap_remove(index)
    }
}

impl Drop for Mock {
    fn drop(&mut self) {
        if !thread::panicking() {
            assert_eq!(lock(&self.ledger).refusals, [""; 0], "the API would have refused these requests");
        }
    }
}

fn lock(ledger: &Shared) -> std::sync::MutexGuard<'_, Ledger> {
    ledger.lock().expect("no route has panicked")
}

/// Notes a hang-up unless the answer was given to its end.
struct Connection(Option<Arc<AtomicBool>>);

impl Drop for Connection {
    fn drop(&mut self) {
        self.0.iter().for_each(|hung_up| hung_up.store(true, Ordering::SeqCst));
    }
}

async fn serve(State(ledger): State<Shared>, headers: HeaderMap, Json(body): Json<Value>) -> Response {
    let (number, request, answer) = receive(&ledger, headers, body);
    let mut connection = Connection(Some(request.hung_up.clone()));
    if let Some(latch) = &answer.before_start {
        latch.0.cancelled().await;
    }
    let response =
        answer.headers.iter().fold(Response::builder(), |response, (name, value)| response.header(name, value));
    if let Some((status, body)) = answer.verbatim {
        connection.0.take();
        return response.status(status).body(body.into()).expect("valid headers");
    }
    let (opening, closing) = events(number, &request, &answer);
    let pace = answer.pace;
    let opening = if pace.is_zero() { vec![opening.concat()] } else { opening };
    let opening = stream::iter(opening).then(move |chunk| async move {
        if !pace.is_zero() {
            tokio::time::sleep(pace).await;
        }
        chunk
    });
    let ending = async move {
        if let Some(latch) = &answer.before_end {
            latch.0.cancelled().await;
        }
        let mut connection = connection;
        connection.0.take();
        if answer.is_cut { ": cut\n".into() } else { closing }
    };
    let chunks = opening.chain(stream::once(ending)).map(Ok::<_, io::Error>);
    response.header("content-type", "text/event-stream").body(Body::from_stream(chunks)).expect("valid headers")
}

/// The ledger is unlocked while a route runs, so that the route can look at the mock.
fn receive(ledger: &Shared, headers: HeaderMap, mut body: Value) -> (usize, Request, Answer) {
    for message in body["messages"].as_array_mut().into_iter().flatten() {
        if message["content"].is_string() {
            message["content"] = json!([{"type": "text", "text": message["content"]}]);
        }
    }
    let (script, step) = place(&body);
    let attempt =
        lock(ledger).requests.iter().filter(|earlier| earlier.script == script && earlier.step == step).count();
    let mut request = Request { body, headers, script, step, attempt, usage: Value::Null, hung_up: Arc::default() };
    let route = lock(ledger).routes.get(&request.script).cloned();
    let is_lenient = lock(ledger).is_lenient;
    let answer = match if is_lenient { Ok(()) } else { validate(&request) } {
        Ok(()) => route.map_or_else(|| say("OK."), |route| route(&request)),
        Err(refusal) => {
            lock(ledger).refusals.push(format!("{} step {step}: {refusal}", request.script));
            fail(400, "invalid_request_error", refusal)
        }
    };
    let mut ledger = lock(ledger);
    if answer.verbatim.is_none() {
        let billed = bill(&request.body, &mut ledger.cached);
        let [input, written, read] = answer.input_tokens.map_or(billed, |tokens| [tokens, 0, 0]);
        request.usage = json!({
            "input_tokens": input,
            "output_tokens": tokens(&json!(answer.blocks).to_string()),
            "cache_creation_input_tokens": written,
            "cache_read_input_tokens": read,
        });
    }
    ledger.requests.push(request.clone());
    ledger.received += 1;
    (ledger.received, request, answer)
}

fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

fn tokens(text: &str) -> u64 {
    text.len().div_ceil(4) as u64
}

fn place(body: &Value) -> (String, usize) {
    let marker = |block: &Value| Some(block["text"].as_str()?.rsplit_once("]]")?.0.rsplit_once("[[")?.1.to_owned());
    let mut step = 0;
    for message in items(&body["messages"]).iter().rev() {
        if message["role"] == "assistant" {
            step += 1;
        } else if let Some(script) = items(&message["content"]).iter().rev().find_map(marker) {
            return (script, step);
        }
    }
    (String::new(), step)
}

/// In the order in which the cache reads them.
fn prompt(body: &Value) -> impl Iterator<Item = &Value> {
    let spoken = items(&body["messages"]).iter().flat_map(|message| items(&message["content"]));
    items(&body["tools"]).iter().chain(items(&body["system"])).chain(spoken)
}

fn validate(Request { body, headers, .. }: &Request) -> Result<(), &'static str> {
    let require = |holds: bool, rule| if holds { Ok(()) } else { Err(rule) };
    let is_blank = |text: &Value| text.as_str().is_none_or(|text| text.trim().is_empty());
    let has_breakpoint = |block: &Value| block["cache_control"]["type"] == "ephemeral";
    require(headers.contains_key("anthropic-version"), "the version header is required")?;
    require(!is_blank(&body["model"]) && body["max_tokens"].as_u64() > Some(0), "model and max_tokens are required")?;
    require(prompt(body).filter(|block| has_breakpoint(block)).count() <= 4, "at most four breakpoints")?;
    let is_claude = body["model"].as_str().is_some_and(|model| model.contains("claude"));
    let (mut names, mut ids) = (HashSet::new(), HashSet::new());
    require(items(&body["tools"]).iter().all(|tool| names.insert(&tool["name"])), "tool names must be unique")?;
    for block in prompt(body) {
        let is_silent = is_blank(&block["content"]) && items(&block["content"]).is_empty();
        match block["type"].as_str().unwrap_or_default() {
            "text" => require(!is_blank(&block["text"]), "text must not be blank"),
            "thinking" if has_breakpoint(block) => Err("thinking takes no breakpoint"),
            "thinking" if is_claude => require(!is_blank(&block["signature"]), "thinking lost its signature"),
            "tool_use" => require(block["input"].is_object() && ids.insert(&block["id"]), "a call is malformed"),
            "tool_result" => require(block["is_error"] != true || !is_silent, "an error result needs content"),
            _ => Ok(()),
        }?;
    }
    let mut calls = Vec::new();
    let messages = items(&body["messages"]);
    for (message, role) in messages.iter().zip(["user", "assistant"].into_iter().cycle()) {
        let blocks = items(&message["content"]);
        require(message["role"] == role && !blocks.is_empty(), "roles must alternate, and no message may be empty")?;
        let ids = |kind, key| blocks.iter().filter(|block| block["type"] == kind).map(|block| &block[key]).collect();
        let (results, leading): (Vec<_>, _) = (ids("tool_result", "tool_use_id"), blocks.iter().take(calls.len()));
        require(results == calls, "each call needs exactly one result, in the next message")?;
        require(leading.map(|block| &block["tool_use_id"]).eq(results), "results must come first")?;
        calls = ids("tool_use", "id");
    }
    let last = messages.last().ok_or("messages are required")?;
    let is_paused = items(&last["content"]).iter().any(|block| block["type"] == "server_tool_use");
    require(last["role"] == "user" || is_paused, "the last message must be the user's")
}

/// The tokens that are uncached, written to the cache and read from it. Here no prefix is too short to cache.
fn bill(body: &Value, cached: &mut HashSet<u64>) -> [u64; 3] {
    let (mut hasher, mut prefixes, mut entries) = (DefaultHasher::new(), Vec::new(), Vec::new());
    let (mut total, mut marked, mut read) = (0, 0, 0);
    (&body["model"], &body["thinking"], &body["output_config"]).hash(&mut hasher);
    for mut block in prompt(body).cloned() {
        let breakpoint = block.as_object_mut().and_then(|fields| fields.shift_remove("cache_control"));
        let text = block.to_string();
        text.hash(&mut hasher);
        total += tokens(&text);
        prefixes.push((hasher.finish(), total));
        if breakpoint.is_some() {
            let hit = prefixes.iter().rev().take(LOOK_BACK).find(|(key, _)| cached.contains(key));
            (marked, read) = (total, hit.map_or(read, |(_, size)| *size));
            entries.push(hasher.finish());
        }
    }
    cached.extend(entries);
    [total - marked, marked - read, read]
}

/// The stream up to the end of its blocks, and the rest.
fn events(number: usize, request: &Request, answer: &Answer) -> (Vec<String>, String) {
    let event = |name: &str, mut data: Value| {
        data["type"] = name.into();
        format!("event: {name}\ndata: {data}\n\n")
    };
    let mut usage = request.usage.clone();
    let output = std::mem::replace(&mut usage["output_tokens"], 1.into());
    let message = json!({"id": format!("msg_{number}"), "model": request.body["model"], "content": [], "usage": usage});
    let mut opening = vec![event("message_start", json!({"message": message})) + &event("ping", json!({}))];
    for (index, mut block) in answer.blocks.iter().cloned().enumerate() {
        if block["type"] == "tool_use" {
            block["id"] = block.get("id").cloned().unwrap_or(format!("toolu_{number}_{index}").into());
        }
        let deltas = take_deltas(&mut block);
        opening.push(event("content_block_start", json!({"index": index, "content_block": block})));
        opening
            .extend(deltas.iter().map(|delta| event("content_block_delta", json!({"index": index, "delta": delta}))));
        opening.push(event("content_block_stop", json!({"index": index})));
    }
    let natural = if answer.blocks.iter().any(|block| block["type"] == "tool_use") { "tool_use" } else { "end_turn" };
    let ending = json!({
        "delta": {"stop_reason": answer.stop_reason.as_deref().unwrap_or(natural)},
        "usage": {"input_tokens": null, "output_tokens": output},
    });
    (opening, event("message_delta", ending) + &event("message_stop", json!({})))
}

/// Empties the parts of a block that stream, and returns them as deltas.
fn take_deltas(block: &mut Value) -> Vec<Value> {
    let streamed = [
        ("text", "text_delta", "text", 16),
        ("thinking", "thinking_delta", "thinking", 16),
        ("signature", "signature_delta", "signature", usize::MAX),
        ("input", "input_json_delta", "partial_json", 16),
    ];
    let mut deltas = Vec::new();
    for (field, kind, key, size) in streamed {
        let Some(value) = block.get_mut(field) else { continue };
        let whole = std::mem::replace(value, if field == "input" { json!({}) } else { json!("") });
        let characters: Vec<_> = whole.as_str().map_or_else(|| whole.to_string(), str::to_owned).chars().collect();
        deltas.extend(characters.chunks(size).map(|piece| json!({"type": kind, key: String::from_iter(piece)})));
    }
    deltas
}

/// What an MCP server with the one tool `say.hi` answers to a method.
pub fn mcp_result(method: &str) -> Value {
    match method {
        "initialize" => json!({"protocolVersion": "2025-06-18", "capabilities": {"tools": {}},
            "serverInfo": {"name": "s", "version": "1"}, "instructions": "GREET-FIRST"}),
        "tools/list" => json!({"tools": [{"name": "say.hi", "inputSchema": {"anyOf": []}}]}),
        _ => json!({"content": [{"type": "text", "text": "hi"}]}),
    }
}

/// An MCP server for `sh` that lists these tools. A call can tell it to `crash`, to `ignore` the call, or to `flood`
/// the client with 17 MB. Each start adds the project's folder to the file `starts`.
pub fn mcp_script(listing: &Value) -> String {
    format!(
        r#"echo "$CLAUDE_PROJECT_DIR" >> starts
        while read -r line; do
            case $line in
                *crash*) echo boom >&2; exit 9;;
                *'"ignore"'*) continue;;
                *flood*) result="{{\"content\":[{{\"type\":\"text\",\"text\":\"$(printf %17000000s)\"}}]}}";;
                *'"initialize"'*) result='{}';;
                *'"tools/list"'*) result='{listing}';;
                *'"tools/call"'*) result='{}';;
                *) continue;;
            esac
            id=${{line#*\"id\":}}
            echo "{{\"jsonrpc\":\"2.0\",\"id\":${{id%%,*}},\"result\":$result}}"
        done"#,
        mcp_result("initialize"),
        mcp_result("tools/call")
    )
}
