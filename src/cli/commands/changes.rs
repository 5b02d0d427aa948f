//! `brood changes`: the files that a session changed, as a table and as JSON.

use std::process::ExitCode;

use serde_json::{Value, json};

use crate::{
    claude_code::Detail,
    cli::{listing::table, say},
    monitor::SessionDirectory,
    protocol::ChangedFile,
    session::{Agent, format},
};

pub fn run(directory: &SessionDirectory, session: &str, json: bool) -> anyhow::Result<ExitCode> {
    let mut follower = directory.open(session, Detail::Full)?;
    let changes = directory.changes(&mut follower, None)?;
    let session = follower.session();
    let worktree = |file: &ChangedFile| session.agent(file.worktree_of.as_ref()?)?.worktree.as_ref();
    if json {
        let entry = |file: &ChangedFile| {
            json!({
                "path": file.path,
                "status": file.status,
                "added": file.added,
                "removed": file.removed,
                "agents": file.authors.agents,
                "guessed": file.authors.is_guess,
                "worktree": worktree(file).map(|worktree| &worktree.path),
            })
        };
        return say(&format!("{:#}", changes.files.iter().map(entry).collect::<Value>()));
    }
    let cells = |file: &ChangedFile| {
        let agents = file.authors.agents.iter().filter_map(|agent| session.agent(agent));
        let names: Vec<_> = agents.map(Agent::label).collect();
        let guess = if file.authors.is_guess { " (a guess)" } else { "" };
        let count = |sign, lines| if file.is_compared { format!("{sign}{lines}") } else { String::new() };
        vec![
            format!("{} {}", file.status.letter(), file.path),
            count('+', file.added),
            count('-', file.removed),
            format!("{}{guess}", format::excerpt(&names.join(", "), 80)),
            worktree(file).map(|worktree| format::path(&worktree.path, &session.info.cwd).into()).unwrap_or_default(),
        ]
    };
    let mut paragraphs = Vec::new();
    if changes.files.is_empty() {
        paragraphs.push("The session has changed no file.".to_owned());
    } else {
        let last = if changes.files.iter().any(|file| file.worktree_of.is_some()) { "WORKTREE" } else { "" };
        paragraphs.push(table(&["FILE", ">ADDED", ">REMOVED", "BY", last], changes.files.iter().map(cells)));
        let added: usize = changes.files.iter().map(|file| file.added).sum();
        let removed: usize = changes.files.iter().map(|file| file.removed).sum();
        paragraphs.push(format!("Total: {}, +{added} -{removed}.", format::count(changes.files.len(), "file")));
    }
    paragraphs.extend(changes.notes.iter().map(|note| format::printable(note).into_owned()));
    say(&paragraphs.join("\n\n"))
}
