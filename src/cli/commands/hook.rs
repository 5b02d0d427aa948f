//! `brood hook`: the opt-in hook in Claude Code's settings.

use std::{io, process::ExitCode};

use anyhow::Context;

use crate::{
    claude_code::{
        Home,
        engine::SESSION_VARIABLE,
        hook::{self, Installed},
    },
    cli::say,
    config::Environment,
    session::format,
};

/// `brood hook install`.
pub fn install(environment: &Environment) -> anyhow::Result<ExitCode> {
    let home = claude_home(environment);
    let entry = hook::entry(&std::env::current_exe().context("cannot tell where brood is installed")?)?;
    let was_old = hook::installed(&home) == Installed::StopOnly;
    let verb = match hook::install(&home, &entry)? {
        true if was_old => "Upgraded in",
        true => "Added to",
        false => "Already in",
    };
    let effect = match hook::is_installed(&home) {
        true => {
            "brood can now stop, pause and steer Claude Code's agents at their next tool call, and answer their \
             approvals, in running sessions too. A command that is already running is not interrupted."
        }
        false => "It has no effect while `disableAllHooks` is set in that file.",
    };
    let (path, events) = (home.settings_file(), hook::EVENTS.map(|event| format!("hooks.{event}")).join(", "));
    say(&format::printable(&format!(
        "{verb} {}, under {events}:\n\n{entry:#}\n\n{effect}\n`brood hook uninstall` removes the hook.",
        path.display()
    )))
}

/// `brood hook uninstall`.
pub fn uninstall(environment: &Environment) -> anyhow::Result<ExitCode> {
    let home = claude_home(environment);
    let outcome = if hook::uninstall(&home)? { "Removed brood's hook from" } else { "brood has no hook in" };
    say(&format::printable(&format!("{outcome} {}.", home.settings_file().display())))
}

/// `brood hook answer`, which Claude Code runs with an event on standard input.
pub fn answer(environment: &Environment) -> anyhow::Result<ExitCode> {
    // In a session that brood runs, brood has hooks of its own.
    if environment.var(SESSION_VARIABLE).is_some() {
        return Ok(ExitCode::SUCCESS);
    }
    match hook::answer(&claude_home(environment), &environment.vars, io::stdin().lock()) {
        Some(answer) => say(&answer.to_string()),
        None => Ok(ExitCode::SUCCESS),
    }
}

fn claude_home(environment: &Environment) -> Home {
    Home::new(&environment.claude_dir, &environment.data_dir)
}
