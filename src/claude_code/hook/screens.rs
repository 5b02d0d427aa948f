//! Tells the hook whether a screen of brood's is open. The hook keeps an agent waiting only while one is.

use std::{io, path::PathBuf, time::SystemTime};

use super::lease;
use crate::{
    claude_code::home::{self, Home},
    session::{Millis, millis},
};

impl Home {
    /// Makes this process count as an open screen, until the last copy of this `Home` is dropped.
    pub fn announce_screen(&self) -> io::Result<()> {
        if self.screen_lease().get().is_none() {
            let folder = self.screens_folder();
            lease::remove_left_over(&folder);
            let since = self.screens_open_since().unwrap_or_else(|| millis(SystemTime::now()));
            let lease = lease::take(&folder, &format!("{since}-"))?;
            self.screen_lease().get_or_init(|| lease);
        }
        Ok(())
    }

    /// Since when at least one screen has been open without a break, or `None` if none is open now. A pause from before
    /// that time has ended.
    pub fn screens_open_since(&self) -> Option<Millis> {
        let open = home::listing(&self.screens_folder()).filter(|entry| lease::is_held(&entry.path()));
        open.filter_map(|entry| entry.file_name().to_str()?.split_once('-')?.0.parse().ok()).min()
    }

    fn screens_folder(&self) -> PathBuf {
        self.notes_folder().join("screens")
    }
}
