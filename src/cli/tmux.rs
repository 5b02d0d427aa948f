//! Bringing the tmux pane of another program into view.

use std::sync::Arc;

use anyhow::{Context, ensure};

use crate::{
    config::Environment,
    process::{self, Processes, Spec},
};

/// Shows the pane in which a process runs, in whichever window or session of this tmux server that is.
pub async fn show_pane_of(pid: u32, environment: &Environment) -> anyhow::Result<()> {
    let scope = Processes::new(None).scope("tmux", Arc::new(environment.vars.clone()));
    let tmux = async |arguments: &[&str]| {
        scope.capture(Spec::new("tmux", arguments.iter().copied(), "/")).await.context("cannot run tmux")
    };
    let panes = tmux(&["list-panes", "-a", "-F", "#{pane_pid} #{pane_id}"]).await?;
    ensure!(panes.code == Some(0), "tmux does not list its panes: {}", panes.stderr.trim());
    let pane_of = |pid: i32| panes.stdout.lines().find_map(|line| line.strip_prefix(&format!("{pid} ")));
    let pane = process::ancestry(pid.cast_signed()).find_map(pane_of);
    let pane = pane.context("that Claude Code runs in no pane of this tmux")?;
    tmux(&["select-window", "-t", pane, ";", "select-pane", "-t", pane, ";", "switch-client", "-t", pane]).await?;
    Ok(())
}
