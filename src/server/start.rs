//! Both ends of starting a session's process.
//!
//! The starter keeps one end of a socket pair and gives the other to the new process as its standard input. So the
//! first client needs no path, and a session that is never used leaves nothing on disk.

use std::{
    io,
    os::{fd::AsFd, unix::net},
    path::Path,
};

use serde::{Deserialize, Serialize};
use tokio::{io::BufReader, net::UnixStream, sync::mpsc::unbounded_channel};

use super::{
    client::Greeted, engine::RunningSession, notification::Notifier, row::RowPublisher, session::SessionServer,
    ssh_agent::SshAgentLink,
};
use crate::{
    config::{self, Environment, Launch, SessionOptions, Target},
    process,
    protocol::socket::{self as wire, LONGEST_CLIENT_LINE},
    socket::Peer,
    store::Store,
};

/// The first line that a session's process reads.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct StartRequest {
    pub target: Target,
    pub options: SessionOptions,
}

/// Starts a session's process in `folder`, and returns the connection to it, on which its greeting comes next.
pub async fn start(folder: &Path, request: &StartRequest) -> io::Result<UnixStream> {
    let (ours, theirs) = net::UnixStream::pair()?;
    process::start_server(folder, theirs.into())?;
    ours.set_nonblocking(true)?;
    let mut stream = UnixStream::from_std(ours)?;
    wire::write_line(&mut stream, request).await?;
    Ok(stream)
}

/// The whole of a session's process. `on_request` is told what to run before the session opens.
pub async fn run(mut environment: Environment, on_request: impl FnOnce(&StartRequest)) -> io::Result<()> {
    let stdin = net::UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
    // While descriptor 0 stayed open on the socket, the first client would never see its connection close.
    rustix::stdio::dup2_stdin(std::fs::File::open("/dev/null")?)?;
    stdin.set_nonblocking(true)?;
    let (reader, writer) = UnixStream::from_std(stdin)?.into_split();
    let mut reader = BufReader::new(reader);
    let request: StartRequest = wire::read_line(&mut reader, LONGEST_CLIENT_LINE).await?;
    on_request(&request);
    let first = Greeted::greet(reader, writer, Peer::User).await?;

    let ssh_agent = SshAgentLink::install(&mut environment);
    let store = Store::new(&environment.data_dir);
    let (preferences, problems) = config::preferences(&environment);
    let max_detached_usd = Some(preferences.detach.max_usd).filter(|most| *most > 0.0);
    let (sender, updates) = unbounded_channel();
    let row = RowPublisher::new(preferences.guards.clone());
    let (own_environment, flags) = (environment.clone(), request.options.flags.clone());
    let launch = Launch { environment, options: request.options, preferences, problems };
    match RunningSession::open(launch, request.target, sender) {
        Ok(engine) => {
            let notifier = Notifier::new(own_environment, flags, store.main_transcript(engine.id()));
            SessionServer::new(engine, store, ssh_agent, max_detached_usd, row, notifier).run(first, updates).await
        }
        Err(error) => first.refuse(format!("{error:#}")).await,
    }
}
