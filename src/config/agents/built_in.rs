//! The built-in agents: ordinary agent files, plus the guarantees that no file can ask for.

use super::{definition::AgentDefinition, header};
use crate::{
    config::{
        parse::{fields::Fields, frontmatter, loader::Loader},
        settings::layers::status_line_path,
    },
    protocol::Scope,
};

const FILES: [&str; 6] = [
    include_str!("../../../assets/agents/general-purpose.md"),
    include_str!("../../../assets/agents/Explore.md"),
    include_str!("../../../assets/agents/Plan.md"),
    include_str!("../../../assets/agents/claude.md"),
    include_str!("../../../assets/agents/claude-code-guide.md"),
    include_str!("../../../assets/agents/statusline-setup.md"),
];

/// The pages of the manual, from which the `claude-code-guide` agent answers.
const MANUAL: &[&str] = &[
    include_str!("../../../docs/terms.md"),
    include_str!("../../../docs/agents.md"),
    include_str!("../../../docs/board.md"),
    include_str!("../../../docs/changes.md"),
    include_str!("../../../docs/command-line.md"),
    include_str!("../../../docs/compatibility.md"),
    include_str!("../../../docs/configuration.md"),
    include_str!("../../../docs/control.md"),
    include_str!("../../../docs/detached.md"),
    include_str!("../../../docs/endpoints.md"),
    include_str!("../../../docs/engines.md"),
    include_str!("../../../docs/keys.md"),
    include_str!("../../../docs/permissions.md"),
    include_str!("../../../docs/sandbox.md"),
    include_str!("../../../docs/screen.md"),
    include_str!("../../../docs/sessions.md"),
    include_str!("../../../docs/storage.md"),
    include_str!("../../../docs/teams.md"),
    include_str!("../../../docs/tools.md"),
    include_str!("../../../docs/unattended.md"),
    include_str!("../../../docs/usage.md"),
    include_str!("../../../docs/watching.md"),
];

/// The built-in agents that the environment's variables have not switched off.
pub fn agents(loader: &mut Loader) -> Vec<AgentDefinition> {
    if loader.environment.is_on("CLAUDE_AGENT_SDK_DISABLE_BUILTIN_AGENTS") {
        return Vec::new();
    }
    let without_research = loader.environment.is_on("CLAUDE_CODE_DISABLE_EXPLORE_PLAN_AGENTS");
    FILES.iter().filter_map(|text| read(text, loader)).filter(|agent| !(agent.one_shot && without_research)).collect()
}

fn read(text: &str, loader: &mut Loader) -> Option<AgentDefinition> {
    let mut source = loader.source("built-in", Scope::BuiltIn);
    let document = frontmatter::parse(text, &header::SCHEMA).ok()?;
    let fields = Fields::new(document.entries?, &header::SCHEMA, &mut source);
    let mut agent = header::read(fields.text("name")?, document.body, &fields, &mut source)?;
    match agent.name.as_str() {
        "Explore" | "Plan" => {
            agent.read_only = true;
            agent.one_shot = true;
            agent.omit_git_status = true;
        }
        "claude-code-guide" => {
            agent.read_only = true;
            agent.manual = MANUAL;
        }
        "statusline-setup" => {
            agent.prompt = agent.prompt.replace("{path}", &status_line_path(&loader.environment).to_string_lossy());
        }
        _ => {}
    }
    Some(agent)
}
