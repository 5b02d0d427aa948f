//! Sends a request over HTTP, again and again if need be.

use std::{
    sync::{
        Arc, Mutex, MutexGuard, PoisonError,
        atomic::{AtomicBool, Ordering},
    },
    time::{Duration, SystemTime},
};

use futures::{StreamExt, stream};
use reqwest::{
    RequestBuilder, Response,
    header::{HeaderName, HeaderValue},
};
use sse_stream::SseByteStream;
use tokio::{
    sync::OnceCell,
    time::{self, Instant},
};

use super::{
    Endpoint, Error, ProgressSink, Reply, Request, RequestProgress,
    body::Body,
    failure::{Failure, FailureKind, header},
    gate::{CacheGate, CacheWriteTurn, RateGate},
    lessons::Lessons,
    refusal::Refusal,
    remedy::Remedies,
    silence::SilenceLimit,
    stream::{EVENTS, ReplyBuilder, StreamStep},
    window,
};
use crate::session::{Delta, Millis, ModelTable, Reason, format, millis};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// An endpoint that has never answered gets only this many retries, so that a wrong address is reported in seconds.
const CONNECT_RETRIES: u32 = 2;
const LONGEST_UNATTENDED_WAIT: Duration = Duration::from_secs(300);
/// A stream is cut off at this size, which is several times that of the longest reply that any model gives.
const LONGEST_STREAM: usize = 128 << 20;
/// A connection can be used again only if its response is read to the end, which follows the last event at once.
const DRAIN_TIMEOUT: Duration = Duration::from_millis(200);
/// The most remedies for one request. A server that refuses tools one by one could otherwise cost a request for each.
const MOST_REMEDIES: usize = 40;
/// The least time between two reports that a quiet reply is alive.
const ALIVE_PAUSE: Duration = Duration::from_millis(500);

pub struct Api {
    endpoint: Endpoint,
    models: Arc<ModelTable>,
    silence: Duration,
    http: OnceCell<reqwest::Client>,
    /// Whether the endpoint has answered before. A failure to reach it is then an outage, such as a restart, and
    /// is retried like any other.
    reached: AtomicBool,
    rate_gate: RateGate,
    cache_gate: CacheGate,
    lessons: Mutex<Lessons>,
}

impl Api {
    pub fn new(endpoint: Endpoint, models: Arc<ModelTable>, silence: Duration) -> Self {
        Self {
            endpoint,
            models,
            silence,
            http: OnceCell::new(),
            reached: AtomicBool::new(false),
            rate_gate: RateGate::default(),
            cache_gate: CacheGate::default(),
            lessons: Mutex::default(),
        }
    }

    pub fn told_window(&self, model: &str) -> Option<u64> {
        self.lessons().window(model)
    }

    pub async fn send(&self, request: &Request, report: ProgressSink<'_>) -> Result<Reply, Error> {
        let http = self.http.get_or_try_init(|| self.build_http()).await?;
        if let Some(warning) = &self.endpoint.warning {
            self.say_once(warning.clone(), report);
        }
        let mut retries = 0;
        let mut refused_key = None;
        // A remedy is kept and told only once it has worked, so a wrong guess at the cause costs nothing later.
        let mut tried = Vec::new();
        loop {
            let mut remedies = self.lessons().remedies(&request.model);
            for remedy in &tried {
                Arc::make_mut(&mut remedies).add(remedy);
            }
            let cache_turn = self.admit(request, &remedies, report).await?;
            let key = self.helper_key(refused_key.as_deref()).await?;
            report(RequestProgress::Sent);
            let post = with_key(http.post(self.endpoint.url.clone()), key.as_deref());
            let failure = match self.attempt(post, request, &remedies, cache_turn, report).await {
                Ok(reply) => {
                    for remedy in &tried {
                        self.lessons().keep(&request.model, remedy);
                        self.say_once(remedy.notice(), report);
                    }
                    if self.models.window(&reply.model).guessed {
                        self.learn_window(http, key.as_deref(), &request.model, report).await;
                    }
                    return Ok(reply);
                }
                Err(failure) => failure,
            };
            tracing::warn!(model = request.model, retries, "{}", failure.message);
            if let Some(refusal) = &failure.refusal {
                self.note_window_in(refusal, &request.model);
                match refusal.remedy(&self.body(request, &remedies), &tried) {
                    Some(remedy) if tried.len() < MOST_REMEDIES => {
                        tried.push(remedy);
                        continue;
                    }
                    _ if refusal.is_about_length() => return Err(Error::TooLong),
                    // None has helped. If the next attempt succeeds, the server has recovered by itself.
                    _ => tried.clear(),
                }
            }
            let wait = failure.wait.unwrap_or_else(|| back_off(retries));
            let allowed = match failure.kind {
                FailureKind::TooLong => return Err(Error::TooLong),
                FailureKind::Unauthorised if key.is_some() && refused_key.is_none() => {
                    refused_key = key;
                    continue;
                }
                FailureKind::Unauthorised | FailureKind::Final => return Err(Error::Fatal(failure.message)),
                FailureKind::RateLimit => {
                    self.rate_gate.close(&request.model, wait);
                    u32::MAX
                }
                FailureKind::Unreachable if self.reached.load(Ordering::Relaxed) => u32::MAX,
                FailureKind::Unreachable => CONNECT_RETRIES,
                FailureKind::Transient => u32::MAX,
            };
            if retries >= allowed.min(self.endpoint.max_retries) {
                let tries = format::count(retries as usize + 1, "attempt");
                return Err(Error::Fatal(format!("{} (gave up after {tries})", failure.message)));
            }
            retries += 1;
            if failure.kind != FailureKind::RateLimit {
                wait_and_report(request, Reason::Retry(failure.message), wait, report).await?;
            }
        }
    }

    async fn build_http(&self) -> Result<reqwest::Client, Error> {
        let Endpoint { url, headers, network, .. } = &self.endpoint;
        let mut builder = reqwest::Client::builder().default_headers(headers.clone()).connect_timeout(CONNECT_TIMEOUT);
        // Plain HTTP needs no certificates, and a machine may have none.
        if url.scheme() == "http" && network.proxy_for(url).is_none_or(|proxy| proxy.scheme() == "http") {
            builder = builder.tls_certs_only([]);
        }
        network.client(url, builder).await.map_err(Error::Fatal)
    }

    async fn helper_key(&self, refused: Option<&str>) -> Result<Option<String>, Error> {
        match &self.endpoint.key_helper {
            Some(helper) => helper.key(refused).await.map(Some).map_err(Error::Fatal),
            None => Ok(None),
        }
    }

    /// Waits until both gates are open. Either can close during the wait for the other.
    async fn admit(
        &self,
        request: &Request,
        remedies: &Remedies,
        report: ProgressSink<'_>,
    ) -> Result<Option<CacheWriteTurn>, Error> {
        let prefix = self.body(request, remedies).large_shared_prefix();
        loop {
            let cache_turn = match prefix {
                Some(prefix) => self.cache_gate.enter(prefix).await,
                None => None,
            };
            let Some(wait) = self.rate_gate.queue(&request.model) else { return Ok(cache_turn) };
            drop(cache_turn);
            wait_and_report(request, Reason::RateLimit, wait, report).await?;
        }
    }

    fn body<'a>(&self, request: &'a Request, remedies: &Remedies) -> Body<'a> {
        Body::new(request, self.models.info(&request.model), remedies)
    }

    fn lessons(&self) -> MutexGuard<'_, Lessons> {
        self.lessons.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn say_once(&self, notice: String, report: ProgressSink<'_>) {
        if self.lessons().is_news(&notice) {
            report(RequestProgress::Notice(notice));
        }
    }

    /// Asks the server once for the window of a model that is not in the table, or that only stands in for Claude.
    async fn learn_window(&self, http: &reqwest::Client, key: Option<&str>, model: &str, report: ProgressSink<'_>) {
        let is_set_by_user = !model.starts_with("claude-") && !self.models.window(model).guessed;
        if is_set_by_user || self.lessons().has_asked_for_window(model) {
            return;
        }
        let told = window::ask(|url| with_key(http.get(url), key), &self.endpoint.url, model).await;
        self.lessons().set_window(model, told.as_ref().map(|told| told.tokens));
        if let Some(warning) = told.and_then(|told| told.warning) {
            self.say_once(warning, report);
        }
    }

    /// Keeps the window that a refusal names, if the table has none or a larger one.
    fn note_window_in(&self, refusal: &Refusal, model: &str) {
        let known = self.models.window(model);
        if let Some(tokens) = refusal.window()
            && (known.guessed || tokens < known.limit)
        {
            self.lessons().set_window(model, Some(tokens));
        }
    }

    async fn attempt(
        &self,
        post: RequestBuilder,
        request: &Request,
        remedies: &Remedies,
        mut cache_turn: Option<CacheWriteTurn>,
        report: ProgressSink<'_>,
    ) -> Result<Reply, Failure> {
        // The body is written anew for each attempt, so that no copy of the conversation stays in memory while the reply streams.
        let sent = post.json(&self.body(request, remedies)).send();
        let response = SilenceLimit::new(self.silence)
            .wait(sent)
            .await?
            .map_err(|error| Failure::of_transport(&error, &self.endpoint))?;
        self.reached.store(true, Ordering::Relaxed);
        let (status, id) = (response.status(), header(response.headers(), "request-id"));
        tracing::debug!(model = request.model, status = status.as_u16(), id, "response");
        if !status.is_success() {
            return Err(Failure::of_response(response, &self.endpoint, self.silence).await);
        }
        let began = std::time::Instant::now();
        let mut has_started = false;
        let mut relay = |progress: RequestProgress| {
            if matches!(progress, RequestProgress::Started { .. }) {
                has_started = true;
                if let Some(cache_turn) = cache_turn.take() {
                    cache_turn.cached();
                }
            }
            if matches!(progress, RequestProgress::Delta(_)) {
                crate::pace::note_delta(began);
            }
            report(progress);
        };
        let outcome = self.read(response, &request.model, &mut relay).await;
        if outcome.is_err() && has_started {
            report(RequestProgress::Delta(Delta::Discard));
        }
        outcome
    }

    async fn read(&self, response: Response, model: &str, report: ProgressSink<'_>) -> Result<Reply, Failure> {
        let is_stream = header(response.headers(), "content-type").is_none_or(|kind| kind.contains("event-stream"));
        let state = Box::new((response, SilenceLimit::new(self.silence), 0));
        let bytes = stream::try_unfold(state, |mut state| async move {
            let (response, silence, length) = &mut *state;
            let chunk = silence.wait(response.chunk()).await?;
            let chunk = chunk.map_err(|error| Failure::of_transport(&error, &self.endpoint))?;
            *length += chunk.as_ref().map_or(0, |chunk| chunk.len());
            Ok::<_, Failure>(chunk.filter(|_| *length < LONGEST_STREAM).map(|chunk| (chunk, state)))
        });
        let garbled = |error: &dyn std::error::Error| {
            Failure::new(
                FailureKind::Transient,
                self.endpoint.redact(&format!("the model's reply was garbled: {error}")),
            )
        };
        let mut events = SseByteStream::new(bytes.boxed());
        let mut builder = ReplyBuilder::new(model);
        let mut last_alive = Instant::now();
        while let Some(event) = events.next().await {
            let event = event.map_err(|error| match &error {
                sse_stream::Error::Body(cause) if let Some(failure) = cause.downcast_ref::<Failure>() => {
                    failure.clone()
                }
                _ => garbled(&error),
            })?;
            let step = match (event.event.as_deref(), &event.data) {
                (Some("ping"), _) => builder.ping(),
                (name, Some(data)) if name.is_none_or(|name| EVENTS.contains(&name)) => {
                    builder.take(data).map_err(|error| garbled(&error))?
                }
                _ => continue,
            };
            match step {
                StreamStep::Alive if last_alive.elapsed() >= ALIVE_PAUSE => {
                    last_alive = Instant::now();
                    report(RequestProgress::Alive);
                }
                StreamStep::Quiet | StreamStep::Alive => {}
                StreamStep::Progress(progress) => report(progress),
                StreamStep::Failed(error) => return Err(Failure::of_event(&error, &self.endpoint)),
                StreamStep::Finished => {
                    _ = time::timeout(DRAIN_TIMEOUT, events.count()).await;
                    return Ok(builder.finish());
                }
            }
        }
        if is_stream {
            return Err(Failure::new(
                FailureKind::Transient,
                "the model's reply was cut off; a local server's log may say why",
            ));
        }
        let address = self.endpoint.address();
        Err(Failure::new(
            FailureKind::Final,
            format!("{address} does not stream the Messages API. Check ANTHROPIC_BASE_URL"),
        ))
    }
}

/// Adds a helper's key in both of the headers that servers look in, as Claude Code does.
fn with_key(request: RequestBuilder, key: Option<&str>) -> RequestBuilder {
    let Some(key) = key else { return request };
    let Ok(mut value) = HeaderValue::from_str(key) else { return request };
    value.set_sensitive(true);
    request.header(HeaderName::from_static("x-api-key"), value).bearer_auth(key)
}

async fn wait_and_report(
    request: &Request,
    reason: Reason,
    wait: Duration,
    report: ProgressSink<'_>,
) -> Result<(), Error> {
    if wait > LONGEST_UNATTENDED_WAIT && !request.attended {
        let model = &request.model;
        let span = format::duration(wait.as_millis() as Millis);
        return Err(Error::Fatal(format!(
            "{model} asks for a wait of {span} ({reason}), too long for an unattended run; \
             go on later with --continue, or use another --model"
        )));
    }
    report(RequestProgress::Waiting { reason, until: millis(SystemTime::now() + wait) });
    time::sleep(wait).await;
    Ok(())
}

/// The wait before a retry: half a second, doubling up to sixteen, so that the default ten retries span over a minute.
/// A random part is taken off, so that agents which failed together do not return together.
fn back_off(retries: u32) -> Duration {
    Duration::from_millis(500 << retries.min(5)).mul_f64(1.0 - fastrand::f64() / 4.0)
}
