//! The screen's small needs that touch the world: completing paths, history, the clipboard and the editor.

use std::{
    fs,
    path::Path,
    sync::{
        Arc, Mutex, PoisonError,
        atomic::{AtomicU64, Ordering},
    },
    time::{Duration, Instant},
};

use anyhow::{Context, ensure};
use nucleo_matcher::{
    Config, Matcher,
    pattern::{AtomKind, CaseMatching, Normalization, Pattern},
};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender};

use crate::{
    claude_code::engine::Installation,
    config::{self, Environment},
    process::{self, Processes, Spec},
    protocol::{EditTarget, TerminalRequest, Update},
    session::Level,
    store::Store,
};

/// Enough for a large repository, and a bound for a session started in the home folder.
const MOST_FILES: usize = 200_000;
const MOST_MATCHES: usize = 50;
/// One walk serves the keys of one mention.
const LISTING_LIFE: Duration = Duration::from_secs(10);

/// How long quitting waits for the history to be saved.
const SAVING_AT_EXIT: Duration = Duration::from_millis(500);

type Save = Box<dyn FnOnce() -> anyhow::Result<()> + Send>;

pub struct TerminalServices {
    environment: Arc<Environment>,
    store: Store,
    updates: UnboundedSender<Update>,
    listing: Arc<Mutex<Option<FileListing>>>,
    latest_query: Arc<AtomicU64>,
}

struct FileListing {
    cwd: String,
    made: Instant,
    paths: Vec<String>,
}

impl FileListing {
    fn of(cwd: String) -> Self {
        let walk =
            ignore::WalkBuilder::new(&cwd).hidden(false).filter_entry(|entry| entry.file_name() != ".git").build();
        let paths = walk.flatten().skip(1).take(MOST_FILES).filter_map(|entry| {
            let slash = if entry.file_type()?.is_dir() { "/" } else { "" };
            Some(format!("{}{slash}", entry.path().strip_prefix(&cwd).ok()?.to_str()?))
        });
        let mut paths: Vec<_> = paths.collect();
        // Among equal matches, the shallower comes first.
        paths.sort_by_cached_key(|path| {
            (path.trim_end_matches('/').matches('/').count(), path.starts_with('.'), path.clone())
        });
        Self { cwd, made: Instant::now(), paths }
    }
}

impl TerminalServices {
    pub fn new(environment: Environment, updates: UnboundedSender<Update>) -> Self {
        let store = Store::new(&environment.data_dir);
        Self {
            environment: Arc::new(environment),
            store,
            updates,
            listing: Arc::default(),
            latest_query: Arc::default(),
        }
    }

    /// Serves the screen's requests until it lets go of its handle, and then finishes saving.
    pub async fn serve(self, mut requests: UnboundedReceiver<TerminalRequest>) {
        let _ = self.updates.send(Update::History(self.store.history()));
        let (saves, queue) = std::sync::mpsc::channel::<Save>();
        let updates = self.updates.clone();
        // A save can wait for another process's lock, so saves have a thread of their own, which keeps their order.
        let saver = tokio::task::spawn_blocking(move || {
            for error in queue.into_iter().filter_map(|save| save().err()) {
                let _ = updates.send(Update::Toast { level: Level::Error, text: format!("{error:#}") });
            }
        });
        while let Some(request) = requests.recv().await {
            match request {
                TerminalRequest::CompleteFiles { cwd, query } => self.complete_files(cwd, query),
                TerminalRequest::Copy(text) => self.copy(text),
                TerminalRequest::ShowPane(pid) => self.show_pane(pid),
                TerminalRequest::StopJob(job) => self.stop_job(job),
                TerminalRequest::Edit(target) => self.edit(target),
                TerminalRequest::RememberPrompt(text) => {
                    let store = self.store.clone();
                    let _ =
                        saves.send(Box::new(move || store.remember(&text).context("cannot save the prompt history")));
                }
                TerminalRequest::RememberTheme(name) => {
                    let environment = self.environment.clone();
                    let save = move || config::save_theme(&environment, &name).context("cannot save the theme");
                    let _ = saves.send(Box::new(save));
                }
            }
        }
        drop(saves);
        let _ = tokio::time::timeout(SAVING_AT_EXIT, saver).await;
    }

    fn complete_files(&self, cwd: String, query: String) {
        let (listing, latest, updates) = (self.listing.clone(), self.latest_query.clone(), self.updates.clone());
        let number = latest.fetch_add(1, Ordering::Relaxed) + 1;
        std::thread::spawn(move || {
            let mut slot = listing.lock().unwrap_or_else(PoisonError::into_inner);
            if latest.load(Ordering::Relaxed) != number {
                return;
            }
            let fresh = slot.take().filter(|listing| listing.cwd == cwd && listing.made.elapsed() < LISTING_LIFE);
            let listing = slot.insert(fresh.unwrap_or_else(|| FileListing::of(cwd)));
            let pattern = Pattern::new(&query, CaseMatching::Ignore, Normalization::Smart, AtomKind::Fuzzy);
            let matches = pattern.match_list(&listing.paths, &mut Matcher::new(Config::DEFAULT.match_paths()));
            let paths = matches.into_iter().take(MOST_MATCHES).map(|(path, _)| path.clone()).collect();
            let _ = updates.send(Update::Files { query, paths });
        });
    }

    fn copy(&self, text: String) {
        if self.environment.var("TMUX").is_some() {
            let scope = Processes::new(None).scope("clipboard", Arc::new(self.environment.vars.clone()));
            let spec =
                Spec { stdin: text.into(), ..Spec::new("tmux", ["load-buffer", "-w", "-"], &self.environment.cwd) };
            tokio::spawn(async move { scope.capture(spec).await });
        }
    }

    fn show_pane(&self, pid: u32) {
        let environment = self.environment.clone();
        self.warn_if_it_fails(async move { super::tmux::show_pane_of(pid, &environment).await });
    }

    fn stop_job(&self, job: String) {
        let environment = self.environment.clone();
        self.warn_if_it_fails(async move { Installation::find(&environment)?.stop_job(&job, &environment).await });
    }

    fn warn_if_it_fails(&self, work: impl Future<Output = anyhow::Result<()>> + Send + 'static) {
        let updates = self.updates.clone();
        tokio::spawn(async move {
            if let Err(error) = work.await {
                let _ = updates.send(Update::Toast { level: Level::Warning, text: format!("{error:#}") });
            }
        });
    }

    fn edit(&self, target: EditTarget) {
        let (environment, updates) = (self.environment.clone(), self.updates.clone());
        tokio::spawn(async move {
            let edited = edit(&environment, target).await;
            if let Err(error) = &edited {
                let _ = updates.send(Update::Toast { level: Level::Error, text: format!("{error:#}") });
            }
            let _ = updates.send(Update::Edited(edited.unwrap_or_default()));
        });
    }
}

async fn edit(environment: &Environment, target: EditTarget) -> anyhow::Result<Option<String>> {
    let editor = environment.var("VISUAL").or(environment.var("EDITOR")).unwrap_or("vi");
    let run = async |path: &Path| {
        let status = process::run_on_terminal(editor, path, &environment.vars).await?;
        ensure!(status.success(), "the editor `{editor}` ended with {status}; set $EDITOR to another if it is missing");
        Ok(())
    };
    match target {
        EditTarget::File(path) => {
            // An editor cannot save a new file in a folder that is not there.
            if let Some(folder) = Path::new(&path).parent() {
                fs::create_dir_all(folder)?;
            }
            run(Path::new(&path)).await.map(|()| None)
        }
        EditTarget::Draft(text) => {
            let file = tempfile::Builder::new().prefix("brood-").suffix(".md").tempfile()?;
            fs::write(&file, text)?;
            run(file.path()).await?;
            Ok(Some(String::from_utf8_lossy(&fs::read(&file)?).trim_start_matches('\u{feff}').into()))
        }
    }
}
