//! HTTP clients that suit an office network: its proxy, its certificate authority and its client certificate.
//!
//! The variables are the session's, which include those of the settings. This module imports no other.

use std::net::IpAddr;

use anyhow::Context;
use ipnet::IpNet;
use reqwest::{Certificate, Client, ClientBuilder, Identity, Proxy, Url, redirect};

const EXTRA_CERTIFICATES: &str = "NODE_EXTRA_CA_CERTS";
const CLIENT_CERTIFICATE: &str = "CLAUDE_CODE_CLIENT_CERT";
const CLIENT_KEY: &str = "CLAUDE_CODE_CLIENT_KEY";

/// What the variables say about reaching other machines.
#[derive(Clone, Default, PartialEq)]
pub struct Network {
    http_proxy: Option<Url>,
    https_proxy: Option<Url>,
    /// The entries of `NO_PROXY`, in lower case.
    exceptions: Vec<String>,
    extra_certificates: Option<String>,
    /// The paths of the client's certificate and of its key, which may be in one file.
    identity: Vec<(&'static str, String)>,
}

impl Network {
    /// Fails on a proxy that is no URL.
    pub fn from_vars<'a>(variable: impl Fn(&str) -> Option<&'a str>) -> Result<Self, String> {
        let var = |name: &str| variable(name).map(str::trim).filter(|value| !value.is_empty());
        let in_either_case = |name: &str| var(name).or(var(&name.to_lowercase()));
        let proxy = |own: &str| {
            let found = [own, "ALL_PROXY"].into_iter().find_map(|name| Some((name, in_either_case(name)?)));
            found.map(|(name, text)| proxy_url(name, text)).transpose()
        };
        let exceptions = in_either_case("NO_PROXY").unwrap_or_default().to_lowercase();
        let identity = [CLIENT_CERTIFICATE, CLIENT_KEY].into_iter().filter_map(|name| Some((name, var(name)?.into())));
        Ok(Self {
            http_proxy: proxy("HTTP_PROXY")?,
            https_proxy: proxy("HTTPS_PROXY")?,
            exceptions: exceptions.replace([',', ';'], " ").split_whitespace().map(String::from).collect(),
            extra_certificates: var(EXTRA_CERTIFICATES).map(String::from),
            identity: identity.collect(),
        })
    }

    /// Whether `from_vars` reads this variable.
    pub fn reads(name: &str) -> bool {
        ["HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY", EXTRA_CERTIFICATES, CLIENT_CERTIFICATE, CLIENT_KEY]
            .contains(&name.to_uppercase().as_str())
    }

    /// The proxy that the variables name for this address.
    pub fn proxy_for(&self, url: &Url) -> Option<&Url> {
        if is_loopback(url) || self.exceptions.iter().any(|entry| covers(entry, url)) {
            return None;
        }
        if url.scheme() == "https" { self.https_proxy.as_ref() } else { self.http_proxy.as_ref() }
    }

    /// Builds a client for `url`, which also suits any other address that agrees with it on [`is_loopback`].
    ///
    /// The client follows no redirect, since that would carry its headers to wherever the redirect points.
    pub async fn client(&self, url: &Url, builder: ClientBuilder) -> Result<Client, String> {
        let network = self.clone();
        let is_local = is_loopback(url);
        // Loading the system's certificates takes long enough to delay a key.
        let built = tokio::task::spawn_blocking(move || network.build(is_local, builder)).await;
        built.map_err(|error| error.to_string())?.map_err(|error| format!("{error:#}"))
    }

    fn build(self, is_local: bool, mut builder: ClientBuilder) -> anyhow::Result<Client> {
        if let Some(path) = &self.extra_certificates {
            let certificates = Certificate::from_pem_bundle(&read(EXTRA_CERTIFICATES, path)?).unwrap_or_default();
            anyhow::ensure!(
                !certificates.is_empty(),
                "{path} ({EXTRA_CERTIFICATES}) holds no certificate in PEM format"
            );
            builder = builder.tls_certs_merge(certificates);
        }
        if !self.identity.is_empty() {
            let parts = self.identity.iter().map(|(name, path)| read(name, path)).collect::<Result<Vec<_>, _>>()?;
            builder = builder.identity(Identity::from_pem(&parts.join(&b'\n')).with_context(|| {
                format!("{CLIENT_CERTIFICATE} and {CLIENT_KEY} must name a certificate and its unencrypted key, in PEM format")
            })?);
        }
        // With no proxy in the variables, macOS's own proxy setting stays in force.
        if is_local {
            builder = builder.no_proxy();
        } else if self.http_proxy.is_some() || self.https_proxy.is_some() || !self.exceptions.is_empty() {
            builder = builder.proxy(Proxy::custom(move |url| self.proxy_for(url).cloned()));
        }
        let builder =
            builder.user_agent(concat!("brood/", env!("CARGO_PKG_VERSION"))).redirect(redirect::Policy::none());
        builder.build().context("cannot set up HTTPS; install the system's CA certificates")
    }
}

/// Whether the address is on this machine, which a proxy could not reach.
pub fn is_loopback(url: &Url) -> bool {
    match ip_address(url) {
        Some(address) => address.to_canonical().is_loopback() || address.is_unspecified(),
        None => url.host_str().is_some_and(|host| is_within(host, "localhost")),
    }
}

/// The error leaves the text out, because it may hold a password.
fn proxy_url(variable: &str, text: &str) -> Result<Url, String> {
    let parsed = if text.contains("://") { Url::parse(text) } else { Url::parse(&format!("http://{text}")) };
    parsed.map_err(|_| format!("{variable} must be a URL, such as http://proxy.example.com:8080"))
}

fn read(variable: &str, path: &str) -> anyhow::Result<Vec<u8>> {
    std::fs::read(path).with_context(|| format!("cannot read {path}, which {variable} names"))
}

fn ip_address(url: &Url) -> Option<IpAddr> {
    url.host_str()?.trim_matches(['[', ']']).parse().ok()
}

fn is_within(host: &str, domain: &str) -> bool {
    host.trim_end_matches('.').strip_suffix(domain).is_some_and(|rest| rest.is_empty() || rest.ends_with('.'))
}

/// Whether an entry of `NO_PROXY` covers the address. An entry is `*`, an address or a range of them, or a domain with
/// its subdomains; an address or a domain may have a port.
fn covers(entry: &str, url: &Url) -> bool {
    let entry = entry.split_once("://").map_or(entry, |(_, rest)| rest).trim_end_matches('/');
    if let Ok(range) =
        entry.parse::<IpNet>().or_else(|_| entry.trim_matches(['[', ']']).parse::<IpAddr>().map(IpNet::from))
    {
        return ip_address(url).is_some_and(|address| range.contains(&address));
    }
    let (name, port) = entry.rsplit_once(':').map_or((entry, None), |(name, port)| (name, port.parse().ok()));
    let host = url.host_str().unwrap_or_default();
    let is_named = match name.strip_suffix('*') {
        Some(start) => host.starts_with(start),
        None => is_within(host, name.trim_start_matches(['*', '.'])),
    };
    is_named && (port.is_none() || port == url.port_or_known_default())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn network(vars: &[(&str, &str)]) -> Result<Network, String> {
        Network::from_vars(|name| vars.iter().find(|(known, _)| *known == name).map(|(_, value)| *value))
    }

    #[test]
    fn exceptions_are_read_as_people_write_them_and_loopback_is_always_one() {
        let exceptions =
            "Corp.test  *.wiki.test,.git.test;ci.test:8080, 10.0.0.0/8 192.168.* [fd00::1] http://old.test/";
        let network = network(&[("http_proxy", "proxy.test:3128"), ("NO_PROXY", exceptions)]).unwrap();
        let proxy = |host: &str| network.proxy_for(&format!("http://{host}/").parse().unwrap()).map(Url::as_str);
        let direct = "corp.test a.corp.test a.wiki.test git.test ci.test:8080 10.1.2.3 192.168.0.7 [fd00::1] old.test \
            localhost:11434 app.localhost 127.0.0.2 [::1] 0.0.0.0:8080";
        for host in direct.split_whitespace() {
            assert_eq!(proxy(host), None, "{host}");
        }
        for host in ["notcorp.test", "ci.test", "11.0.0.1", "localhost.test"] {
            assert_eq!(proxy(host), Some("http://proxy.test:3128/"), "{host}");
        }
    }

    #[test]
    fn a_star_covers_addresses_too() {
        let network = network(&[("ALL_PROXY", "http://proxy.test"), ("no_proxy", "*")]).unwrap();
        assert_eq!(network.proxy_for(&"https://10.0.0.1".parse().unwrap()), None);
    }

    #[tokio::test]
    async fn a_mistake_names_its_variable() {
        let error = network(&[("HTTPS_PROXY", "http://me:secret@:x")]).err().unwrap();
        assert!(error.contains("HTTPS_PROXY") && !error.contains("secret"), "{error}");
        let empty = tempfile::NamedTempFile::new().unwrap();
        for variable in [EXTRA_CERTIFICATES, CLIENT_CERTIFICATE] {
            for path in ["/no/such.pem", empty.path().to_str().unwrap()] {
                let network = network(&[(variable, path)]).unwrap();
                let error = network.client(&"https://localhost".parse().unwrap(), Client::builder()).await.unwrap_err();
                assert!(error.contains(variable), "{error}");
            }
        }
    }
}
