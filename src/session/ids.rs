//! Identifiers and time.

use std::{fmt, sync::Arc};

use serde::{Deserialize, Serialize};

/// Milliseconds since the Unix epoch.
pub type Millis = u64;

/// Converts a clock reading, which callers take themselves so that this module needs no clock.
pub fn millis(time: std::time::SystemTime) -> Millis {
    time.duration_since(std::time::UNIX_EPOCH).map_or(0, |since| since.as_millis() as Millis)
}

macro_rules! id {
    ($name:ident) => {
        #[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
        #[serde(transparent)]
        pub struct $name(Arc<str>);

        impl $name {
            pub fn new(id: impl AsRef<str>) -> Self {
                Self(id.as_ref().into())
            }

            pub fn as_str(&self) -> &str {
                &self.0
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
                formatter.pad(&self.0)
            }
        }
    };
}

id!(SessionId);
id!(AgentId);

impl SessionId {
    /// The start of the id, which is what lists show and users type.
    pub fn short(&self) -> &str {
        self.as_str().get(..8).unwrap_or(self.as_str())
    }
}

impl AgentId {
    pub fn main() -> Self {
        Self::new("main")
    }

    pub fn is_main(&self) -> bool {
        self.as_str() == "main"
    }
}
