//! What runs a session, who pays for it, and how much of a plan's allowance is used.

use serde::{Deserialize, Serialize};

use super::Millis;

/// What runs the agents of a session that brood holds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Engine {
    /// brood's own runtime, which calls the model API.
    #[default]
    Api,
    /// The user's installed Claude Code.
    Claude,
}

impl Engine {
    pub fn name(self) -> &'static str {
        match self {
            Self::Api => "api",
            Self::Claude => "claude",
        }
    }
}

impl std::str::FromStr for Engine {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text.trim().to_lowercase().as_str() {
            "api" => Ok(Self::Api),
            "claude" => Ok(Self::Claude),
            _ => Err(format!("`{}` is not an engine; use api or claude", text.trim())),
        }
    }
}

/// What Claude Code says that its requests are billed to.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Payer {
    Key,
    SignIn,
    /// A cloud provider or a gateway, by Claude Code's name for it.
    Provider(String),
    Nobody,
}

/// How much of a plan's two allowances is used. They are the account's, and so shared by all of its sessions.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct PlanLimits {
    pub five_hour: Option<PlanLimit>,
    pub weekly: Option<PlanLimit>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct PlanLimit {
    /// From 0 to 1.
    pub used: f64,
    pub resets_at: Option<Millis>,
}

impl PlanLimits {
    /// Each limit that has not been reset since it was reported, with its short name.
    pub fn current(&self, now: Millis) -> impl Iterator<Item = (&'static str, PlanLimit)> {
        let limits = [("5h", self.five_hour), ("week", self.weekly)];
        let reported = limits.into_iter().filter_map(|(name, limit)| Some((name, limit?)));
        reported.filter(move |(_, limit)| limit.resets_at.is_none_or(|reset| reset > now))
    }
}
