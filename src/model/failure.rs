//! Why an attempt failed, and whether another would help.

use std::time::{Duration, SystemTime};

use reqwest::{Response, header::HeaderMap};
use serde::Deserialize;

use super::{Endpoint, refusal::Refusal, silence::SilenceLimit};
use crate::session::format::excerpt;

/// An error response is read up to this size, which is enough for any to say what is wrong.
const LONGEST_BODY: usize = 64 * 1024;
const LONGEST_MESSAGE: usize = 500;
/// A longer wait is cut to this, so that a nonsensical header cannot overflow the clock.
const LONGEST_WAIT: Duration = Duration::from_secs(31 * 86_400);

#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct Failure {
    pub kind: FailureKind,
    pub message: String,
    /// How long the server asked us to wait.
    pub wait: Option<Duration>,
    /// The server's words, if its status may mean that it objects to a part of the request.
    pub refusal: Option<Refusal>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FailureKind {
    /// Another attempt may succeed.
    Transient,
    RateLimit,
    /// The address could not be resolved, nothing listens there, or its certificate is bad.
    Unreachable,
    /// The server does not accept the key.
    Unauthorised,
    TooLong,
    /// Another attempt would fail in the same way.
    Final,
}

/// The `error` of a response or of a stream.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct ApiError {
    #[serde(rename = "type")]
    name: String,
    message: String,
    /// OpenRouter calls this `metadata`, and puts there the words of the server behind it.
    #[serde(alias = "metadata")]
    details: serde_json::Value,
}

impl Failure {
    pub fn new(kind: FailureKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into(), wait: None, refusal: None }
    }

    pub fn of_transport(error: &reqwest::Error, endpoint: &Endpoint) -> Self {
        let causes = std::iter::successors(Some(error as &dyn std::error::Error), |cause| cause.source());
        let root = causes.last().map(ToString::to_string).unwrap_or_default();
        if error.is_connect() {
            let (way, advice) = match endpoint.proxy() {
                _ if root.contains("UnknownIssuer") => {
                    (String::new(), "Set NODE_EXTRA_CA_CERTS to the file of its certificate authority")
                }
                Some(proxy) => (format!(" through the proxy {proxy}"), "Check HTTPS_PROXY, HTTP_PROXY and NO_PROXY"),
                None => (String::new(), "Check ANTHROPIC_BASE_URL and the network"),
            };
            Self::new(FailureKind::Unreachable, format!("cannot reach {}{way}: {root}. {advice}", endpoint.address()))
        } else {
            Self::new(FailureKind::Transient, format!("the connection to the model broke: {root}"))
        }
    }

    /// The failure that an `error` event reports in mid-stream, after the status 200.
    pub fn of_event(error: &ApiError, endpoint: &Endpoint) -> Self {
        let status = match error.name.as_str() {
            "invalid_request_error" | "exceed_context_size_error" => 400,
            "authentication_error" => 401,
            "billing_error" => 402,
            "permission_error" => 403,
            "not_found_error" => 404,
            "request_too_large" => 413,
            "rate_limit_error" => 429,
            "overloaded_error" => 529,
            _ => 500,
        };
        Self::of_status(status, error, endpoint)
    }

    pub async fn of_response(mut response: Response, endpoint: &Endpoint, longest_silence: Duration) -> Self {
        #[derive(Deserialize)]
        struct Envelope {
            error: ApiError,
        }
        let mut body = Vec::new();
        while body.len() < LONGEST_BODY
            && let Ok(Ok(Some(chunk))) = SilenceLimit::new(longest_silence).wait(response.chunk()).await
        {
            body.extend_from_slice(&chunk);
        }
        let plain = |_| ApiError { message: String::from_utf8_lossy(&body).into(), ..ApiError::default() };
        let error = serde_json::from_slice(&body).map_or_else(plain, |envelope: Envelope| envelope.error);
        let mut failure = Self::of_status(response.status().as_u16(), &error, endpoint);
        failure.wait = asked_wait(response.headers(), SystemTime::now());
        failure.kind = match (header(response.headers(), "x-should-retry"), failure.kind) {
            (Some("true"), FailureKind::Final) => FailureKind::Transient,
            (Some("false"), FailureKind::Transient | FailureKind::RateLimit) => FailureKind::Final,
            (_, kind) => kind,
        };
        failure
    }

    fn of_status(status: u16, error: &ApiError, endpoint: &Endpoint) -> Self {
        let is_capped = error.details["error_code"] == "enforced_spend_limit_reached";
        let kind = match status {
            401 => FailureKind::Unauthorised,
            413 => FailureKind::TooLong,
            429 if !is_capped => FailureKind::RateLimit,
            408 | 409 | 500.. => FailureKind::Transient,
            _ => FailureKind::Final,
        };
        let said = error.message.to_lowercase();
        let advice = match (status, endpoint.credential_variable()) {
            (401 | 403, Some(variable)) => &format!(". Check {variable}"),
            (401 | 403, None) => ". Set ANTHROPIC_API_KEY or ANTHROPIC_AUTH_TOKEN",
            (404, _) => {
                ". Check the model's name (--model, ANTHROPIC_MODEL, ANTHROPIC_DEFAULT_*_MODEL) and ANTHROPIC_BASE_URL"
            }
            (300..=399 | 405, _) => ". Set ANTHROPIC_BASE_URL to the API's own address",
            _ if is_capped || ["credit balance", "usage limits"].iter().any(|words| said.contains(words)) => {
                ". Raise the account's limit or balance, then send the prompt again"
            }
            (400, _) if said.contains("retention") => {
                ". Choose a model that needs none, such as --model claude-opus-5-5"
            }
            (400 | 422, _) => ". If it happens again, /rewind to an earlier prompt, choose another /model, or /clear",
            _ => "",
        };
        let detail = excerpt(&endpoint.redact(&error.message), LONGEST_MESSAGE);
        let detail = if detail.is_empty() { "no reason given" } else { detail.trim_end_matches('.') };
        let mut failure = Self::new(kind, format!("API error {status}: {detail}{advice}"));
        // Local servers and gateways also refuse with 403, 404 and 500.
        if matches!(status, 400 | 403 | 404 | 413 | 422 | 500) {
            failure.refusal = Some(Refusal::new(&format!("{} {} {}", error.name, error.message, error.details)));
        }
        failure
    }
}

pub fn header<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name)?.to_str().ok()
}

/// The wait that a response asks for. A date counts from the server's own time, in case our clock is wrong.
fn asked_wait(headers: &HeaderMap, now: SystemTime) -> Option<Duration> {
    let number = |name| header(headers, name)?.parse::<f64>().ok();
    let seconds = number("retry-after-ms").map(|millis| millis / 1000.0).or(number("retry-after"));
    let date = |name| SystemTime::try_from(jiff::fmt::rfc2822::parse(header(headers, name)?).ok()?.timestamp()).ok();
    let wait = match seconds {
        Some(seconds) => Duration::try_from_secs_f64(seconds).ok()?,
        None => date("retry-after")?.duration_since(date("date").unwrap_or(now)).ok()?,
    };
    Some(wait.min(LONGEST_WAIT))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wait_is_read_in_each_of_its_spellings() {
        let now = SystemTime::UNIX_EPOCH + Duration::from_secs(60);
        let cases = [
            ("retry-after-ms", "250", Some(Duration::from_millis(250))),
            ("retry-after", "1.5", Some(Duration::from_millis(1_500))),
            ("retry-after", "Thu, 01 Jan 1970 00:03:00 GMT", Some(Duration::from_secs(120))),
            ("retry-after", "1e15", Some(LONGEST_WAIT)),
            ("retry-after", "-1", None),
            ("retry-after", "NaN", None),
            ("retry-after", "soon", None),
        ];
        for (name, value, expected) in cases {
            let headers = HeaderMap::from_iter([(name.parse().unwrap(), value.parse().unwrap())]);
            assert_eq!(asked_wait(&headers, now), expected, "{value}");
        }
    }

    #[test]
    fn a_wait_until_a_date_is_no_longer_when_our_clock_is_set_back() {
        let dates = [("date", "Thu, 01 Jan 1970 01:00:00 GMT"), ("retry-after", "Thu, 01 Jan 1970 01:00:05 GMT")];
        let headers = HeaderMap::from_iter(dates.map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap())));
        assert_eq!(asked_wait(&headers, SystemTime::UNIX_EPOCH), Some(Duration::from_secs(5)));
    }
}
