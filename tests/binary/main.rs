//! The real binary, in a scratch home, against a loopback mock.

#![allow(clippy::unwrap_used, reason = "clippy does not count the helpers of an integration test as tests")]

mod agents;
mod board;
mod claude_engine;
mod demo;
mod detach;
mod headless;
mod local_model;
mod picture;
mod processes;
mod sandbox;
mod screen;
mod upgrade;
mod watch;
mod watch_hook;

#[allow(dead_code, reason = "the library's tests use other parts of it")]
#[path = "../support/mod.rs"]
mod support;
