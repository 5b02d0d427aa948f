//! `brood --bg`: starting a session with no screen.

use std::{process::ExitCode, time::Duration};

use anyhow::{Context, bail};

use super::{Start, agent_runtime, farewell, headless, say, warn};
use crate::{
    config::Target,
    hub::Connection,
    protocol::{
        Action, Update,
        socket::{Departure, Hello, ServerMessage},
    },
    server::StartRequest,
    session::{AgentId, SessionId},
};

/// How long a session may take to reach the disk. One that never does could not be found again.
const LISTING_PATIENCE: Duration = Duration::from_secs(30);

pub fn run(start: &Start) -> anyhow::Result<ExitCode> {
    let text = headless::prompt(start.arguments.prompt.as_deref(), "--bg")?;
    if let Some(others) = farewell::still_running(&start.directory) {
        warn(&others);
    }
    let id = agent_runtime()?.block_on(send_prompt(start, text))?;
    say(id.as_str())
}

/// Gives the prompt to a new or saved session, and returns the session's id once it can be listed.
async fn send_prompt(start: &Start, text: String) -> anyhow::Result<SessionId> {
    let (folder, options) = (&start.environment.cwd, start.launch().options);
    let mut connection = match start.saved_session()? {
        Some(id) => {
            Connection::attach_or_resume(start.directory.store(), folder, &id, &options, &Hello::Visitor).await?
        }
        None => Connection::start(folder, &StartRequest { target: Target::New, options }, &Hello::Visitor).await?,
    };
    connection.act(Action::Say { agent: AgentId::main(), text }).await?;
    let mut is_listed = false;
    let mut is_refused = false;
    loop {
        let Ok(message) = tokio::time::timeout(LISTING_PATIENCE, connection.receive()).await else {
            connection.leave(Departure::End).await?;
            bail!(
                "the session cannot be saved in {}, so it is ended; `brood doctor` may say why",
                start.environment.data_dir.display()
            );
        };
        match message.context("the session's process ended; `brood doctor` names the log")? {
            ServerMessage::Listed if !is_listed => {
                is_listed = true;
                connection.leave(Departure::Detach).await?;
            }
            ServerMessage::Update(update) => {
                if let Update::Toast { text, .. } = *update {
                    warn(&text);
                }
            }
            ServerMessage::Refused(reason) => {
                warn(&reason);
                is_refused = true;
                if !is_listed {
                    connection.leave(Departure::End).await?;
                }
            }
            ServerMessage::Detached | ServerMessage::Ended(_) => break,
            _ => {}
        }
    }
    if is_refused || !is_listed {
        bail!("the prompt does not run");
    }
    Ok(connection.session().clone())
}
