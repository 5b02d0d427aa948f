//! Where requests go and what they carry, from the `ANTHROPIC_*` variables.

use std::{collections::BTreeMap, fmt, sync::Arc};

use reqwest::{
    Url,
    header::{AUTHORIZATION, CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue},
};

use super::KeyHelper;
use crate::{network::Network, secrets};

const BASE_URL: &str = "ANTHROPIC_BASE_URL";
const API_KEY: &str = "ANTHROPIC_API_KEY";
const AUTH_TOKEN: &str = "ANTHROPIC_AUTH_TOKEN";
const CUSTOM_HEADERS: &str = "ANTHROPIC_CUSTOM_HEADERS";
const MAX_RETRIES: &str = "CLAUDE_CODE_MAX_RETRIES";
const KEY_HELPER: &str = "apiKeyHelper";
/// The variables with which Claude Code chooses a cloud provider, whose sign-in brood does not speak.
const PROVIDERS: [(&str, &str); 3] = [
    ("CLAUDE_CODE_USE_BEDROCK", "Amazon Bedrock"),
    ("CLAUDE_CODE_USE_VERTEX", "Google Vertex AI"),
    ("CLAUDE_CODE_USE_FOUNDRY", "Microsoft Foundry"),
];

const HOSTED: &str = "https://api.anthropic.com";
const DEFAULT_RETRIES: u32 = 10;
/// Local servers are given keys such as `x`, which are no secret and would blot out ordinary words.
const SHORTEST_SECRET: usize = 12;

#[derive(Clone)]
pub struct Endpoint {
    pub(super) url: Url,
    pub(super) headers: HeaderMap,
    pub(super) max_retries: u32,
    pub(super) network: Network,
    pub(super) key_helper: Option<Arc<KeyHelper>>,
    /// What the user is told with the first request.
    pub(super) warning: Option<String>,
    credential: Option<(&'static str, String)>,
}

impl Endpoint {
    /// Returns `None` when neither a credential nor a base URL is set.
    pub fn from_vars(vars: &BTreeMap<String, String>) -> Result<Option<Self>, String> {
        Self::new(vars, None)
    }

    /// As [`Self::from_vars`], with the helper as the credential if the variables hold none.
    pub fn new(vars: &BTreeMap<String, String>, key_helper: Option<KeyHelper>) -> Result<Option<Self>, String> {
        let var = |name: &str| vars.get(name).map(|value| value.trim()).filter(|value| !value.is_empty());
        let credential = [AUTH_TOKEN, API_KEY].into_iter().find_map(|name| Some((name, var(name)?.to_owned())));
        let key_helper = if credential.is_none() { key_helper.map(Arc::new) } else { None };
        if credential.is_none() && key_helper.is_none() && var(BASE_URL).is_none() {
            return Ok(None);
        }
        let warning = Self::provider_advice(vars);
        // Whoever chose a provider may be forbidden to send their code anywhere else.
        if let (Some(advice), None) = (&warning, var(BASE_URL)) {
            return Err(format!("{advice}, or unset the variable to use Anthropic's API"));
        }
        let max_retries = var(MAX_RETRIES).map_or(Ok(DEFAULT_RETRIES), |text| {
            text.parse().map_err(|_| format!("{MAX_RETRIES} must be a whole number, 0 or more, not `{text}`"))
        })?;
        Ok(Some(Self {
            url: messages_url(var(BASE_URL).unwrap_or(HOSTED))?,
            headers: headers(credential.as_ref(), var(CUSTOM_HEADERS).unwrap_or_default())?,
            max_retries,
            network: Network::from_vars(var)?,
            key_helper,
            warning: warning.map(|advice| format!("Requests go to {BASE_URL}. {advice}.")),
            credential,
        }))
    }

    /// Whether `new` reads this variable.
    pub fn reads(name: &str) -> bool {
        name.starts_with("ANTHROPIC_")
            || name == MAX_RETRIES
            || Network::reads(name)
            || PROVIDERS.iter().any(|(variable, _)| name == *variable)
    }

    /// What to tell a user whose variables choose a cloud provider.
    pub fn provider_advice(vars: &BTreeMap<String, String>) -> Option<String> {
        let is_on = |value: &String| !["", "0", "false", "no", "off"].contains(&value.trim().to_lowercase().as_str());
        let (variable, provider) = PROVIDERS.iter().find(|(variable, _)| vars.get(*variable).is_some_and(is_on))?;
        Some(format!("{variable} is set, but brood's own engine cannot sign in to {provider}; use `--engine claude`"))
    }

    /// The address of the proxy that requests go through, without any password.
    pub fn proxy(&self) -> Option<String> {
        let proxy = self.network.proxy_for(&self.url)?;
        Some(format!("{}:{}", proxy.host_str()?, proxy.port_or_known_default().unwrap_or_default()))
    }

    /// The base URL, without any password or query.
    pub fn address(&self) -> String {
        format!("{}{}", self.url.origin().ascii_serialization(), self.url.path().trim_end_matches("/v1/messages"))
    }

    /// The variable or setting that gives the credential in use, if there is one.
    pub fn credential_variable(&self) -> Option<&'static str> {
        if self.key_helper.is_some() { Some(KEY_HELPER) } else { self.credential.as_ref().map(|(name, _)| *name) }
    }

    /// Puts the variable's name in place of the key, which some gateways quote in the errors that the user sees.
    pub(super) fn redact(&self, text: &str) -> String {
        let secret = self.credential.as_ref().filter(|(_, secret)| secret.len() >= SHORTEST_SECRET);
        secret.map_or_else(|| secrets::concealed(text), |(name, secret)| text.replace(secret, &format!("${name}")))
    }
}

impl fmt::Debug for Endpoint {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_tuple("Endpoint").field(&self.address()).field(&self.credential_variable()).finish()
    }
}

/// Keeps a gateway's path prefix, and forgives a base that already names the API's own path.
fn messages_url(base: &str) -> Result<Url, String> {
    let mut url = Url::parse(base).ok().filter(|url| matches!(url.scheme(), "http" | "https")).ok_or_else(|| {
        format!("{BASE_URL} must be a URL that starts with http:// or https://, such as http://localhost:11434")
    })?;
    let path = url.path().trim_end_matches('/');
    let prefix = path.strip_suffix("/v1/messages").or(path.strip_suffix("/v1")).unwrap_or(path);
    url.set_path(&format!("{prefix}/v1/messages"));
    Ok(url)
}

fn headers(credential: Option<&(&str, String)>, custom: &str) -> Result<HeaderMap, String> {
    let mut headers = HeaderMap::new();
    headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
    headers.insert("anthropic-version", HeaderValue::from_static("2023-06-01"));
    if let Some((variable, secret)) = credential {
        let (name, text) = match *variable {
            AUTH_TOKEN => (AUTHORIZATION, format!("Bearer {secret}")),
            _ => (HeaderName::from_static("x-api-key"), secret.clone()),
        };
        let value = sensitive(&text)
            .ok_or_else(|| format!("{variable} holds a line break or another character no key has; set it again"))?;
        headers.insert(name, value);
    }
    for (number, line) in (1..).zip(custom.lines()).filter(|(_, line)| !line.trim().is_empty()) {
        let parse = |(name, value): (&str, &str)| Some((name.trim().parse().ok()?, sensitive(value.trim())?));
        let (name, value): (HeaderName, _) = line
            .split_once(':')
            .and_then(parse)
            .ok_or_else(|| format!("line {number} of {CUSTOM_HEADERS} is not a header; write it as `Name: Value`"))?;
        headers.insert(name, value);
    }
    Ok(headers)
}

fn sensitive(text: &str) -> Option<HeaderValue> {
    let mut value = HeaderValue::from_str(text).ok()?;
    value.set_sensitive(true);
    Some(value)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn endpoint(vars: &[(&str, &str)]) -> Result<Option<Endpoint>, String> {
        Endpoint::from_vars(&vars.iter().map(|(name, value)| (name.to_string(), value.to_string())).collect())
    }

    #[test]
    fn blank_variables_set_nothing_up() {
        assert!(endpoint(&[(API_KEY, " "), (BASE_URL, "")]).unwrap().is_none());
    }

    #[test]
    fn a_base_url_keeps_its_prefix_however_it_ends() {
        for base in ["http://host/team", " http://host/team/ ", "HTTP://host/team/v1", "http://host/team/v1/messages/"]
        {
            let endpoint = endpoint(&[(BASE_URL, base)]).unwrap().unwrap();
            assert_eq!(endpoint.url.as_str(), "http://host/team/v1/messages");
            assert_eq!(endpoint.credential_variable(), None);
        }
    }

    #[test]
    fn one_credential_is_sent_and_custom_headers_win() {
        let custom = "X-Team: blue\r\n\r\nAnthropic-Version : 2026-10-21";
        let vars = [(API_KEY, "key"), (AUTH_TOKEN, "token\r\n"), (CUSTOM_HEADERS, custom)];
        let headers = endpoint(&vars).unwrap().unwrap().headers;
        assert_eq!(headers["authorization"], "Bearer token");
        assert_eq!(headers["x-team"], "blue");
        assert_eq!(headers["anthropic-version"], "2026-10-21");
        assert!(!headers.contains_key("x-api-key"));
    }

    #[test]
    fn a_cloud_provider_is_never_passed_over_in_silence() {
        for (variable, provider) in PROVIDERS {
            let error = endpoint(&[(API_KEY, "key"), (variable, "1")]).unwrap_err();
            assert!(error.contains(provider) && error.contains("--engine claude"), "{error}");
            let with_gateway = endpoint(&[(BASE_URL, "http://host"), (variable, "true")]).unwrap().unwrap();
            assert!(with_gateway.warning.unwrap().contains(provider));
            assert_eq!(endpoint(&[(API_KEY, "key"), (variable, "0")]).unwrap().unwrap().warning, None);
        }
    }

    #[test]
    fn a_mistake_names_its_variable_and_shows_no_secret() {
        let mistakes =
            [(BASE_URL, "localhost:80"), (AUTH_TOKEN, "secret\nmore"), (CUSTOM_HEADERS, "secret"), (MAX_RETRIES, "-1")];
        for mistake in mistakes {
            let error = endpoint(&[(API_KEY, "secret"), mistake]).unwrap_err();
            assert!(error.contains(mistake.0) && !error.contains("secret"), "{error}");
        }
        let endpoint = endpoint(&[(API_KEY, "secret"), (BASE_URL, "https://me:secret@host/a?key=secret")]);
        assert_eq!(
            format!("{:?}", endpoint.unwrap().unwrap()),
            r#"Endpoint("https://host/a", Some("ANTHROPIC_API_KEY"))"#
        );
    }
}
