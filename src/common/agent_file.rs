//! New agent files, from a template or from an agent that has run.

use crate::{
    config::{self, AgentDefinition, Environment, Seed},
    protocol::{AgentSeed, Change},
    session::{Entry, Origin},
    store::SessionLog,
};

/// A function for another thread, which writes the file and returns the change that names it.
///
/// `definition_like` gives the definition of an agent that has run. Its brief is then added to that one's prompt.
pub fn agent_file_writer(
    log: &mut SessionLog,
    environment: Environment,
    name: String,
    from: AgentSeed,
    definition_like: Option<AgentDefinition>,
) -> impl FnOnce() -> Result<Change, String> + Send + use<> {
    let read = match &from {
        AgentSeed::Run(id) => Some(log.transcript_reader(id)),
        _ => None,
    };
    move || {
        let seed = match (from, definition_like.zip(read)) {
            (_, Some((mut definition, read))) => {
                let entries = read().map_err(|error| format!("Cannot read the transcript: {error}"))?;
                definition.prompt += brief_in(&entries).ok_or("That agent has no brief to save.")?;
                Seed::Run(definition.into())
            }
            (AgentSeed::Reviewer, None) => Seed::Reviewer,
            (AgentSeed::TestRunner, None) => Seed::TestRunner,
            (AgentSeed::Blank | AgentSeed::Run(_), None) => Seed::Blank,
        };
        let path = config::create_agent_file(&environment, &name, &seed).map_err(|error| format!("{error:#}"))?;
        Ok(Change::AgentFile(path.display().to_string()))
    }
}

fn brief_in(entries: &[Entry]) -> Option<&str> {
    let mut blocks = entries.iter().filter_map(Entry::message).flat_map(|message| &message.blocks);
    blocks.find(|block| block.origin == Origin::Brief)?.content.as_text()
}
