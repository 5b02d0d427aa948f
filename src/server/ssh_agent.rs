//! The link that a session's commands get as `SSH_AUTH_SOCK`.
//!
//! A forwarded ssh agent's socket goes when its login ends, and each login has a new one. The link is pointed at the
//! socket of the screen that attached last.

use std::{
    fs, io,
    os::unix::fs::symlink,
    path::{Path, PathBuf},
};

use crate::{config::Environment, files, process};

const VARIABLE: &str = "SSH_AUTH_SOCK";
/// ssh connects by the link's path, which must therefore fit in a socket's address.
const LONGEST_PATH: usize = 100;

pub struct SshAgentLink {
    path: PathBuf,
}

impl SshAgentLink {
    /// Makes the link and puts it in the environment. Without the variable, or if that fails, nothing changes.
    pub fn install(environment: &mut Environment) -> Option<Self> {
        let socket = environment.var(VARIABLE)?;
        let in_data = environment.data_dir.join("ssh-agent");
        let name = std::process::id().to_string();
        let folder = if in_data.join(&name).as_os_str().len() <= LONGEST_PATH {
            files::create_private_folder(&in_data).ok()?;
            remove_stale_links(&in_data);
            in_data
        } else {
            tempfile::Builder::new().prefix("brood-ssh-").tempdir_in("/tmp").ok()?.keep()
        };
        let link = Self { path: folder.join(name) };
        link.point_at(socket).ok()?;
        environment.vars.insert(VARIABLE.into(), link.path.to_str()?.into());
        Some(link)
    }

    pub fn point_at(&self, socket: &str) -> io::Result<()> {
        let fresh = self.path.with_extension("new");
        files::if_exists(fs::remove_file(&fresh))?;
        symlink(socket, &fresh)?;
        fs::rename(fresh, &self.path)
    }
}

impl Drop for SshAgentLink {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.path);
        if let Some(scratch) = self.path.parent().filter(|folder| !folder.ends_with("ssh-agent")) {
            let _ = fs::remove_dir(scratch);
        }
    }
}

/// Removes the links that killed processes left.
fn remove_stale_links(folder: &Path) {
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        let pid = entry.file_name().to_str().and_then(|name| name.parse().ok());
        if pid.is_some_and(|pid| !process::is_alive(pid, None)) {
            let _ = fs::remove_file(entry.path());
        }
    }
}
