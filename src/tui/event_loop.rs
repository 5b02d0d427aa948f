//! The loop: keys first and drawn at once, updates in batches at a capped rate, and no wake-up without a cause.

use std::{
    io,
    time::{Duration, SystemTime},
};

use tokio::{
    signal::unix::{SignalKind, signal},
    sync::mpsc::{Receiver, unbounded_channel},
    time::{Instant, sleep_until},
};

use super::{
    Exit, Handle, ScreenOptions,
    app::{App, AppRequest, Moment},
    terminal::Terminal,
};
use crate::{
    protocol::{TerminalRequest, Update},
    session::{Millis, millis},
};

/// How long updates are left to queue after a batch. That caps the frame rate and saves a wake-up for each delta.
const REST: Duration = Duration::from_millis(66);
/// The shorter rest while the answer to one of the user's commands may be arriving, and how long that lasts.
const EAGER_REST: Duration = Duration::from_millis(12);
const EAGER_SPAN: Duration = Duration::from_millis(120);
/// The most updates, and the most bursts of input, that are taken before looking up.
const BATCH: usize = 512;

pub async fn run(mut handle: Handle, options: ScreenOptions) -> io::Result<Exit> {
    let [terminate, hangup, interrupt] = [SignalKind::terminate(), SignalKind::hangup(), SignalKind::interrupt()];
    let mut terminated = signal(terminate)?;
    let mut hung_up = signal(hangup)?;
    let mut interrupted = signal(interrupt)?;
    let (sender, mut events) = unbounded_channel();
    let (mouse, is_in_tmux) = (options.preferences.mouse, options.vars.contains_key("TMUX"));
    let started = Instant::now();
    let now = || Moment { wall: millis(SystemTime::now()), uptime: started.elapsed().as_millis() as Millis };
    let mut app = App::new(options, now().wall);
    let mut terminal = Terminal::open(mouse, is_in_tmux, app.is_prompting(), sender)?;
    let mut rest_until = Instant::now();
    let mut last_command = Instant::now();
    let mut inputs = Vec::new();
    let mut batch = Vec::new();
    let mut has_backlog = false;
    let mut last_frame = Instant::now();
    loop {
        for request in app.take_requests() {
            match request {
                AppRequest::Quit => return Ok(Exit::Quit),
                AppRequest::Send(_) | AppRequest::Terminal(_) => {
                    rest_until = Instant::now();
                    last_command = rest_until;
                }
                _ => {}
            }
            serve(request, &mut terminal, &handle)?;
        }
        terminal.set_prompting(app.is_prompting());
        let may_draw = !std::mem::take(&mut has_backlog) || last_frame.elapsed() >= REST;
        if may_draw && app.is_dirty() && terminal.is_taken() {
            last_frame = Instant::now();
            match terminal.draw(&app.terminal_title(), |frame| app.draw(frame)) {
                Err(error) if rustix::io::Errno::from_io_error(&error) == Some(rustix::io::Errno::IO) => {
                    return Ok(Exit::Signal(hangup.as_raw_value()));
                }
                drawn => drawn?,
            }
        }
        let deadline = app.deadline().map(|at| started + Duration::from_millis(at));
        let next_batch = async {
            if rest_until > Instant::now() {
                sleep_until(rest_until).await;
            }
            handle.updates.recv_many(&mut batch, BATCH).await
        };
        tokio::select! {
            biased;
            _ = terminated.recv() => return Ok(Exit::Signal(terminate.as_raw_value())),
            _ = hung_up.recv() => return Ok(Exit::Signal(hangup.as_raw_value())),
            // While the user's editor has the terminal, Ctrl+C is meant for the editor.
            _ = interrupted.recv() => if terminal.is_taken() {
                return Ok(Exit::Signal(interrupt.as_raw_value()));
            },
            _ = events.recv_many(&mut inputs, BATCH) => {
                app.advance(now());
                // While the editor has the terminal, updates are left to the batch, which takes the terminal back.
                if terminal.is_taken() {
                    catch_up(&mut app, &mut handle.updates);
                }
                for burst in inputs.drain(..) {
                    app.burst(burst?);
                }
            }
            () = sleep_until(deadline.unwrap_or(rest_until)), if deadline.is_some() => app.advance(now()),
            count = next_batch => {
                if count == 0 {
                    return Err(io::Error::other("the part of brood that runs sessions ended unexpectedly"));
                }
                app.advance(now());
                for update in batch.drain(..) {
                    if matches!(update, Update::Edited(_)) && !terminal.is_taken() {
                        terminal.take()?;
                    }
                    app.update(update);
                }
                if count == BATCH {
                    // A backlog is worked off without rest, but drawn no more often.
                    has_backlog = !handle.updates.is_empty();
                    tokio::task::yield_now().await;
                } else {
                    rest_until = Instant::now() + if last_command.elapsed() < EAGER_SPAN { EAGER_REST } else { REST };
                }
            }
        }
    }
}

/// Applies the updates that queued during the rest, so that keys typed ahead find an agent that has just started.
pub(super) fn catch_up(app: &mut App, updates: &mut Receiver<Update>) {
    for update in std::iter::from_fn(|| updates.try_recv().ok()).take(BATCH) {
        app.update(update);
    }
}

fn serve(request: AppRequest, terminal: &mut Terminal, handle: &Handle) -> io::Result<()> {
    match request {
        AppRequest::Send(command) => {
            // A hub that has gone is noticed where its updates end.
            handle.commands.send(command).ok();
            Ok(())
        }
        AppRequest::Terminal(request) => {
            if matches!(request, TerminalRequest::Edit(_)) {
                terminal.give_back();
            }
            handle.terminal.send(request).ok();
            Ok(())
        }
        AppRequest::Copy(text) => terminal.copy(&text),
        AppRequest::Notify(message) => terminal.notify(&message),
        AppRequest::Mouse(on) => terminal.set_mouse(on),
        AppRequest::Redraw => terminal.wipe(),
        AppRequest::Suspend => terminal.suspend(),
        AppRequest::Quit => Ok(()),
    }
}
