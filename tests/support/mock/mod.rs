//! A strict mock of the Messages API on loopback. It knows nothing of brood's types.
//!
//! Parallel agents arrive in any order, so a request finds its answer by content: the latest `[[name]]` in a user's
//! text names a script, and the replies since then count its steps. Dropping the mock fails the test if the real API
//! would have refused any request.

mod answer;
mod mcp;
mod rules;
mod stream;
mod waiting;

use std::{
    collections::{HashMap, HashSet},
    io,
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, Ordering},
    },
    thread,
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
use futures::StreamExt;
use serde_json::{Value, json};
use tokio_util::sync::{CancellationToken, DropGuard};

#[allow(unused_imports, reason = "only the library's tests use the server")]
pub use self::mcp::*;
pub use self::{answer::*, waiting::*};
use self::{
    rules::{bill, validate},
    stream::events,
};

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
    let opening = futures::stream::iter(opening).then(move |chunk| async move {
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
    let chunks = opening.chain(futures::stream::once(ending)).map(Ok::<_, io::Error>);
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
