//! The demo's scripted model.

use std::path::PathBuf;

use super::{Error, Progress, Reply, Report, Request};
use crate::session::Content;

/// What the user is taken to have typed first.
pub const DEMO_PROMPT: &str = "Give me a tour of this folder. Split the work between agents.";

pub struct Script {
    cwd: PathBuf,
}

impl Script {
    pub fn new(cwd: PathBuf) -> Self {
        Self { cwd }
    }

    pub async fn send(&self, request: &Request, report: Report<'_>) -> Result<Reply, Error> {
        report(Progress::Sent);
        let content = vec![Content::text(format!("This is {}.", self.cwd.display()))];
        Ok(Reply { model: request.model.clone(), content, stop_reason: Some("end_turn".into()), ..Reply::default() })
    }
}
