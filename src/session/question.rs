//! What an agent can ask the user, and the answers.

use serde::{Deserialize, Serialize};

/// Something that waits for the user. Only the agent that asked waits with it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Question {
    Approval(Approval),
    /// The questions of an AskUserQuestion call.
    Choices {
        questions: Vec<Choice>,
    },
    /// The plan of an ExitPlanMode call. Allowing it leaves plan mode; "always" goes on in acceptEdits.
    Plan {
        plan: String,
    },
    /// What the project would run or allow, one item a line.
    Trust {
        project: String,
        items: Vec<String>,
    },
}

/// A tool call that needs permission. Equal approvals can be answered together.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Approval {
    pub tool: String,
    pub preview: Preview,
    /// What the model says that the call is for.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub description: Option<String>,
    /// Why the call is not simply allowed.
    pub why: String,
    /// The rules that "always" would add; empty when it is not on offer.
    pub always: Vec<String>,
}

impl Question {
    /// Whether one answer fits both questions. A description is only a label, so it does not tell two calls apart.
    pub fn is_identical_to(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Approval(one), Self::Approval(other)) => {
                one.tool == other.tool
                    && one.preview == other.preview
                    && one.why == other.why
                    && one.always == other.always
            }
            _ => self == other,
        }
    }
}

impl Approval {
    /// The description that a model gives a shell command.
    pub fn description_in(tool: &str, input: &serde_json::Value) -> Option<String> {
        let description = super::format::excerpt(input["description"].as_str()?, 200);
        if tool == super::Tool::Bash.name() && !description.is_empty() { Some(description) } else { None }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Preview {
    Command(String),
    /// A unified diff, without file headers.
    Diff {
        path: String,
        diff: String,
    },
    Text(String),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Choice {
    pub question: String,
    #[serde(default)]
    pub header: String,
    #[serde(default)]
    pub options: Vec<ChoiceOption>,
    #[serde(default)]
    pub multi_select: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ChoiceOption {
    pub label: String,
    #[serde(default)]
    pub description: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Answer {
    Allow,
    Always,
    Deny {
        reason: Option<String>,
    },
    /// For each question, the labels picked (joined by commas) or the user's own words.
    Chosen(Vec<String>),
}

/// How much runs without asking.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Mode {
    #[default]
    Default,
    AcceptEdits,
    Plan,
    DontAsk,
    BypassPermissions,
    /// A mode that is accepted for compatibility. brood has no classifier, so the mode behaves as `AcceptEdits`.
    Auto,
}

impl Mode {
    const ALL: [Mode; 6] =
        [Mode::Default, Mode::AcceptEdits, Mode::Plan, Mode::DontAsk, Mode::BypassPermissions, Mode::Auto];

    /// Whether this mode lets more happen than the other does.
    pub fn is_looser_than(self, other: Mode) -> bool {
        let rank = |mode| match mode {
            Mode::Plan => 0,
            Mode::DontAsk => 1,
            Mode::Default => 2,
            Mode::AcceptEdits | Mode::Auto => 3,
            Mode::BypassPermissions => 4,
        };
        rank(self) > rank(other)
    }

    pub fn name(self) -> &'static str {
        match self {
            Mode::Default => "default",
            Mode::AcceptEdits => "acceptEdits",
            Mode::Plan => "plan",
            Mode::DontAsk => "dontAsk",
            Mode::BypassPermissions => "bypassPermissions",
            Mode::Auto => "auto",
        }
    }
}

impl std::str::FromStr for Mode {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let bare = text.trim().replace(['-', '_'], "");
        let name = if bare.eq_ignore_ascii_case("manual") { "default" } else { &bare };
        Mode::ALL.into_iter().find(|mode| mode.name().eq_ignore_ascii_case(name)).ok_or_else(|| {
            format!("`{text}` is not a permission mode; use one of {}", Mode::ALL.map(Mode::name).join(", "))
        })
    }
}
