//! brood runs a coding agent with parallel subagents, and watches Claude Code's.
//!
//! The product is the `brood` binary; this library exposes its entry point and nothing else.

mod changes;
mod claude_code;
mod cli;
mod common;
mod config;
mod files;
mod folder_watcher;
mod hub;
mod model;
mod monitor;
mod network;
mod pace;
mod permissions;
mod process;
mod protocol;
mod runtime;
mod secrets;
mod server;
mod session;
mod socket;
mod store;
mod tools;
mod tui;

#[cfg(test)]
#[allow(dead_code, reason = "the binary's tests use other parts of it")]
#[path = "../tests/support/mock/mod.rs"]
mod mock;

pub use cli::main;
