//! Which session `-p` runs in: a new one, a saved one, or a fork of a saved one.

use anyhow::{Context, ensure};

use crate::{cli::Start, common::now, config::Target, session::Engine};

/// With `--fork-session`, this saves the fork.
pub fn choose(start: &Start) -> anyhow::Result<Target> {
    let chosen_id = &start.arguments.session_id;
    if let Some(id) = chosen_id {
        let is_free = start.directory.resolve(id.as_str()).is_err();
        ensure!(is_free, "the session id {id} is already in use; continue that session with `--resume {id}`");
    }
    let Some(saved) = start.saved_session()? else { return Ok(Target::New) };
    if !start.arguments.fork_session {
        ensure!(
            chosen_id.is_none(),
            "--session-id names a new session; beside --continue or --resume, add --fork-session"
        );
        return Ok(Target::Saved(saved));
    }
    let store = start.directory.store();
    ensure!(
        store.engine(&saved) == Some(Engine::Api),
        "--fork-session works only on the api engine, and {saved} runs on Claude Code; \
         fork it with `claude --resume`, or leave the flag out to continue it"
    );
    let id = start.arguments.options().new_session_id();
    store.fork(&saved, &id, now()).with_context(|| format!("cannot fork {saved}"))?;
    Ok(Target::Saved(id))
}
