//! Other ids that a session answers to. Claude Code gives a conversation a new id at each `/clear`.

use std::{collections::HashMap, fs, io, os::unix::fs::symlink, path::PathBuf};

use super::Store;
use crate::{files, session::SessionId};

impl Store {
    /// Holds a link for each alias, named after it, whose target is the session's id.
    fn aliases_dir(&self) -> PathBuf {
        self.root.join("aliases")
    }

    pub fn add_alias(&self, alias: &SessionId, session: &SessionId) -> io::Result<()> {
        files::create_private_folder(&self.aliases_dir())?;
        let name = self.folder(alias).file_name().map(PathBuf::from).unwrap_or_default();
        symlink(session.as_str(), self.aliases_dir().join(name))
    }

    /// Each alias with its session, which may since have been deleted.
    pub fn aliases(&self) -> HashMap<SessionId, SessionId> {
        let read = |entry: fs::DirEntry| {
            let session = fs::read_link(entry.path()).ok()?;
            Some((SessionId::new(entry.file_name().to_str()?), SessionId::new(session.to_str()?)))
        };
        fs::read_dir(self.aliases_dir()).into_iter().flatten().flatten().filter_map(read).collect()
    }
}
