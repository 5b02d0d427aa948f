//! The log file. It is opened only when there is something to write, and never holds a key or a conversation.

use std::{
    fs::{self, File},
    io::{self, Write},
    path::{Path, PathBuf},
};

use tracing::Level;
use tracing_subscriber::{filter::Targets, layer::SubscriberExt, util::SubscriberInitExt};

use crate::{config::Environment, files, secrets::ConcealingWriter};

/// Past this size the file becomes `brood.old.log`, and a new one begins.
const LARGEST: u64 = 4 << 20;

pub fn path(environment: &Environment) -> PathBuf {
    environment.data_dir.join("brood.log")
}

pub fn start(environment: &Environment, verbose: bool) {
    let path = path(environment);
    let writer = move || {
        open(&path).map_or(Box::new(io::sink()) as Box<dyn Write>, |file| Box::new(ConcealingWriter::new(file)))
    };
    // Only brood's own lines are logged, as a library's may quote a header or a body.
    let ours = Targets::new().with_target("brood", if verbose { Level::DEBUG } else { Level::WARN });
    // A failure to log would by default be printed to standard error, in the middle of the screen.
    let format = tracing_subscriber::fmt().log_internal_errors(false);
    let _ = format.with_max_level(Level::DEBUG).with_writer(writer).finish().with(ours).try_init();
}

fn open(path: &Path) -> io::Result<File> {
    if fs::metadata(path).is_ok_and(|metadata| metadata.len() > LARGEST) {
        fs::rename(path, path.with_extension("old.log"))?;
    }
    files::open_private(path, File::options().create(true).append(true))
}
