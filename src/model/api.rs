//! Sends a request over HTTP, again and again if need be.

use std::{
    collections::HashSet,
    sync::{
        Arc, Mutex, PoisonError,
        atomic::{AtomicBool, Ordering},
    },
    time::{Duration, SystemTime},
};

use futures::{StreamExt, future, stream};
use reqwest::{Response, redirect};
use sse_stream::SseByteStream;
use tokio::{sync::OnceCell, time};

use super::{
    Endpoint, Error, ProgressSink, Reply, Request, RequestProgress,
    body::{self, Body},
    failure::{Failure, FailureKind, header},
    gate::{CacheGate, CacheWriteTurn, RateGate},
    pace, silence,
    stream::{EVENTS, ReplyBuilder, StreamStep},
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
    /// The signature hashes of the thinking blocks that are no longer sent. Sending one again would make the API
    /// refuse the thinking that follows it.
    refused_thinking: Mutex<HashSet<u64>>,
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
            refused_thinking: Mutex::default(),
        }
    }

    pub async fn send(&self, request: &Request, report: ProgressSink<'_>) -> Result<Reply, Error> {
        let http = self.http.get_or_try_init(|| self.build_http()).await?;
        let mut retries = 0;
        let mut has_dropped_thinking = false;
        loop {
            let cache_turn = self.admit(request, report).await?;
            report(RequestProgress::Sent);
            let failure = match self.attempt(http, request, cache_turn, report).await {
                Ok(reply) => return Ok(reply),
                Err(failure) => failure,
            };
            tracing::warn!(model = request.model, retries, "{}", failure.message);
            let wait = failure.wait.unwrap_or_else(|| back_off(retries));
            let allowed = match failure.kind {
                FailureKind::TooLong => return Err(Error::TooLong),
                FailureKind::StaleThinking if !has_dropped_thinking => {
                    has_dropped_thinking = true;
                    self.drop_thinking(request);
                    continue;
                }
                FailureKind::StaleThinking | FailureKind::Final => return Err(Error::Fatal(failure.message)),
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
        // A redirect would carry the key to wherever it points.
        let mut builder = reqwest::Client::builder()
            .default_headers(self.endpoint.headers.clone())
            .redirect(redirect::Policy::none())
            .connect_timeout(CONNECT_TIMEOUT);
        if self.endpoint.url.scheme() == "http" {
            builder = builder.tls_certs_only([]);
        }
        // Loading the system's certificates takes long enough to delay a key.
        let built = tokio::task::spawn_blocking(|| builder.build()).await;
        built.map_err(|error| Error::Fatal(error.to_string()))?.map_err(|error| {
            let cause = anyhow::Error::from(error);
            Error::Fatal(format!("cannot set up HTTPS ({cause:#}); install the system's CA certificates"))
        })
    }

    /// Waits until both gates are open. Either can close during the wait for the other.
    async fn admit(&self, request: &Request, report: ProgressSink<'_>) -> Result<Option<CacheWriteTurn>, Error> {
        let prefix = self.body(request).large_shared_prefix();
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

    fn body<'a>(&self, request: &'a Request) -> Body<'a> {
        let refused = self.refused_thinking.lock().unwrap_or_else(PoisonError::into_inner);
        Body::new(request, self.models.info(&request.model), &refused)
    }

    fn drop_thinking(&self, request: &Request) {
        let blocks = request.conversation.messages.iter().flat_map(|message| &message.blocks);
        let mut refused = self.refused_thinking.lock().unwrap_or_else(PoisonError::into_inner);
        refused.extend(blocks.filter_map(|block| body::signature_hash(&block.content)));
    }

    async fn attempt(
        &self,
        http: &reqwest::Client,
        request: &Request,
        mut cache_turn: Option<CacheWriteTurn>,
        report: ProgressSink<'_>,
    ) -> Result<Reply, Failure> {
        // The body is written anew for each attempt, so that no copy of the conversation stays in memory while the reply streams.
        let sent = http.post(self.endpoint.url.clone()).json(&self.body(request)).send();
        let response = silence::within(self.silence, sent)
            .await?
            .map_err(|error| Failure::of_transport(&error, &self.endpoint))?;
        self.reached.store(true, Ordering::Relaxed);
        let (status, id) = (response.status(), header(response.headers(), "request-id"));
        tracing::debug!(model = request.model, status = status.as_u16(), id, "response");
        if !status.is_success() {
            return Err(Failure::of_response(response, &self.endpoint, self.silence).await);
        }
        let mut has_started = false;
        let mut relay = |progress: RequestProgress| {
            if matches!(progress, RequestProgress::Started { .. }) {
                has_started = true;
                if let Some(cache_turn) = cache_turn.take() {
                    cache_turn.cached();
                }
            }
            if matches!(progress, RequestProgress::Delta(_)) {
                pace::note_delta();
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
        let mut length = 0;
        let chunks = stream::try_unfold(response, |mut response| async move {
            let chunk = silence::within(self.silence, response.chunk()).await?;
            let chunk = chunk.map_err(|error| Failure::of_transport(&error, &self.endpoint))?;
            Ok::<_, Failure>(chunk.map(|chunk| (chunk, response)))
        });
        let bytes = chunks.take_while(move |chunk| {
            length += chunk.as_ref().map_or(0, |chunk| chunk.len());
            future::ready(length < LONGEST_STREAM)
        });
        let garbled = |error: &dyn std::error::Error| {
            Failure::new(
                FailureKind::Transient,
                self.endpoint.redact(&format!("the model's reply was garbled: {error}")),
            )
        };
        let mut events = SseByteStream::new(bytes.boxed());
        let mut builder = ReplyBuilder::new(model);
        while let Some(event) = events.next().await {
            let event = event.map_err(|error| match &error {
                sse_stream::Error::Body(cause) if let Some(failure) = cause.downcast_ref::<Failure>() => {
                    failure.clone()
                }
                _ => garbled(&error),
            })?;
            if event.event.is_some_and(|name| !EVENTS.contains(&name.as_str())) {
                continue;
            }
            let Some(data) = event.data else { continue };
            match builder.take(&data).map_err(|error| garbled(&error))? {
                StreamStep::Quiet => {}
                StreamStep::Progress(progress) => report(progress),
                StreamStep::Failed(error) => return Err(Failure::of_event(&error, &self.endpoint)),
                StreamStep::Finished => {
                    _ = time::timeout(DRAIN_TIMEOUT, events.count()).await;
                    return Ok(builder.finish());
                }
            }
        }
        if is_stream {
            return Err(Failure::new(FailureKind::Transient, "the model's reply was cut off"));
        }
        let address = self.endpoint.address();
        Err(Failure::new(
            FailureKind::Final,
            format!("{address} does not stream the Messages API. Check ANTHROPIC_BASE_URL"),
        ))
    }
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
