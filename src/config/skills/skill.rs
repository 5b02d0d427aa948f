//! One skill, and the list of skills that the model is shown.

use std::{path::PathBuf, sync::Arc};

use crate::{
    config::{parse::tool_list, settings::hooks::Hooks},
    session::format,
};

const LONGEST_DESCRIPTION: usize = 1_536;
/// How many characters all descriptions together may take: about 1% of a window of 200,000 tokens.
const LISTING_BUDGET: usize = 8_000;

/// A prompt that the user can run as a slash command, and that the model can load with the Skill tool.
#[derive(Clone, Debug, Default)]
pub struct Skill {
    /// The name, without the slash.
    pub name: String,
    pub description: String,
    pub argument_hint: Option<String>,
    /// The body as it was written. [`Self::expand`] gives the text to send.
    pub body: String,
    pub folder: PathBuf,
    /// `context: fork`: the body is the task of a fresh subagent.
    pub fork: bool,
    pub agent: Option<String>,
    /// With `fork`, whether the subagent runs in the background.
    pub background: bool,
    pub model: Option<String>,
    pub effort: Option<String>,
    /// The permission rules that are allowed while the skill is in use.
    pub allowed_tools: Vec<String>,
    pub disallowed_tools: Vec<String>,
    /// The hooks that run while the skill is in use.
    pub hooks: Arc<Hooks>,
    pub user_invocable: bool,
    pub model_invocable: bool,
    /// Whether a project's author wrote the skill, and not the user or a plugin that the user has installed.
    pub is_from_project: bool,
    /// The names that `arguments` gives to the positions.
    pub(super) argument_names: Vec<String>,
    pub(super) project: PathBuf,
    /// Other files lie beside the skill's own, and its body may name them by relative paths.
    pub(super) has_files: bool,
    /// The skill's inline commands are not run, because the project is not trusted.
    pub(super) shell_withheld: bool,
}

impl Skill {
    /// Whether `disallowed-tools` names this tool, by the same rules as in an agent file.
    pub fn denies(&self, tool: &str) -> bool {
        self.disallowed_tools.iter().any(|entry| tool_list::covers(entry, tool))
    }
}

/// One line for each skill that the model may use; empty if there are none.
pub fn listing(skills: &[Arc<Skill>]) -> String {
    let skills: Vec<_> = skills.iter().filter(|skill| skill.model_invocable).collect();
    let mut lengths: Vec<_> = skills.iter().map(|skill| skill.description.chars().count()).collect();
    lengths.sort_unstable();
    // Short descriptions stay whole, and the long ones share what is left.
    let mut left = LISTING_BUDGET;
    let mut limit = LONGEST_DESCRIPTION;
    for (index, length) in lengths.iter().enumerate() {
        let share = left / (lengths.len() - index);
        if *length > share {
            limit = share.clamp(80, LONGEST_DESCRIPTION);
            break;
        }
        left -= length;
    }
    let lines: Vec<_> = skills
        .iter()
        .map(|skill| format!("- {}: {}", skill.name, format::excerpt(&skill.description, limit)))
        .collect();
    lines.join("\n")
}

/// Finds a skill by its exact name or, failing that, in any letter case. A leading slash is ignored.
pub fn find<'a>(skills: &'a [Arc<Skill>], name: &str) -> Option<&'a Arc<Skill>> {
    let name = name.trim().trim_start_matches('/');
    let exact = skills.iter().find(|skill| skill.name == name);
    exact.or_else(|| skills.iter().find(|skill| skill.name.eq_ignore_ascii_case(name)))
}
