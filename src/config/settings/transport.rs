//! How to reach an MCP server. `tools` makes the connection.

use std::{collections::BTreeMap, time::Duration};

/// How to reach one MCP server, with its variables already expanded.
#[derive(Clone, Debug, PartialEq)]
pub struct ServerConfig {
    pub name: String,
    pub transport: Transport,
    /// How long a call may take, if the entry says.
    pub call_timeout: Option<Duration>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Transport {
    Stdio { command: String, args: Vec<String>, env: BTreeMap<String, String> },
    Http { url: String, headers: BTreeMap<String, String> },
}
