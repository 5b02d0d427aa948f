//! `brood hook`: the opt-in hook in Claude Code's settings.

use std::{io, process::ExitCode};

use anyhow::Context;

use crate::{
    claude_code::{Home, engine::SESSION_VARIABLE, hook},
    cli::say,
    config::Environment,
    session::format,
};

/// `brood hook install`.
pub fn install(environment: &Environment) -> anyhow::Result<ExitCode> {
    let home = claude_home(environment);
    let entry = hook::entry(&std::env::current_exe().context("cannot tell where brood is installed")?)?;
    let verb = if hook::install(&home, &entry)? { "Added to" } else { "Already in" };
    let effect = match hook::is_installed(&home) {
        true => {
            "brood can now stop a subagent of Claude Code at its next tool call, in running sessions too. A command \
             that is already running is not interrupted."
        }
        false => "It has no effect while `disableAllHooks` is set in that file.",
    };
    let (path, events) = (home.settings_file(), hook::EVENTS.map(|event| format!("hooks.{event}")).join(" and "));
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
    match hook::answer(&claude_home(environment), io::stdin().lock()) {
        Some(answer) => say(&answer.to_string()),
        None => Ok(ExitCode::SUCCESS),
    }
}

fn claude_home(environment: &Environment) -> Home {
    Home::new(&environment.claude_dir, &environment.data_dir)
}
