//! A session's sandbox: it works out each command's policy from the disk, and looks at what the command left.

mod hints;
mod inventory;
mod survey;
#[cfg(test)]
mod tests;
mod watch;

use std::{
    fs::{self, File, Permissions},
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

pub use hints::GUIDE;
use inventory::Inventory;
use tempfile::TempDir;
use watch::OutsideWork;
pub use watch::SandboxedCommand;

use super::Context;
use crate::{
    config::Environment,
    files,
    permissions::{Policy, Reach},
    process::{Confinement, Launcher, SandboxPolicy, Spec},
};

/// bubblewrap takes 9,000 arguments, and each restricted path needs up to three with as many again for its folders.
const MAX_RESTRICTED: usize = 1_000;

/// Tools that fail if they cannot write their cache: the variable that moves it, and its usual place in the home folder.
const CACHES: [(&str, &str); 3] =
    [("npm_config_cache", ".npm"), ("GOCACHE", ".cache/go-build"), ("UV_CACHE_DIR", ".cache/uv")];

pub struct Sandbox {
    launcher: Launcher,
    environment: Environment,
    temporary: TempDir,
    inventory: Mutex<Option<Inventory>>,
    /// The empty `.claude` folders that were made to have something to mount.
    placeholders: Mutex<Vec<PathBuf>>,
    outside_work: Mutex<OutsideWork>,
    tell_user: Box<dyn Fn(String) + Send + Sync>,
}

impl Context {
    /// Makes `spec` run in the sandbox, if the call has a reach. What comes with it must be kept until the process ends.
    pub async fn confine(&self, spec: Spec) -> Result<(Spec, Option<Arc<SandboxedCommand>>), String> {
        let Some(reach) = self.reach.clone() else { return Ok((spec, None)) };
        let sandbox = self.sandbox.clone().ok_or("there is no sandbox to run it in")?;
        self.scope.remove_if_killed(sandbox.temporary_folder());
        let policy = self.policy.clone();
        let spill_dir = self.spill_dir.clone();
        let prepared = tokio::task::spawn_blocking(move || sandbox.prepare(spec, policy, reach, &spill_dir));
        let (spec, command) = prepared.await.map_err(|error| error.to_string())??;
        Ok((spec, Some(command)))
    }
}

impl Sandbox {
    /// Blocks while it tries a launch. The error gives the cause and the fix.
    pub fn start(
        environment: &Environment,
        writable: &[PathBuf],
        tell_user: impl Fn(String) + Send + Sync + 'static,
    ) -> Result<Self, String> {
        let launcher = Launcher::probe(environment.var("PATH").unwrap_or_default(), writable)?;
        let parent = Path::new(environment.var("TMPDIR").unwrap_or("/tmp"));
        let mut builder = tempfile::Builder::new();
        builder.prefix("brood-").permissions(Permissions::from_mode(0o700));
        let temporary = parent.canonicalize().and_then(|parent| builder.tempdir_in(parent)).map_err(|error| {
            format!("No temporary folder can be made in {}: {error}. Set TMPDIR to another.", parent.display())
        })?;
        Ok(Self {
            launcher,
            environment: environment.clone(),
            temporary,
            inventory: Mutex::default(),
            placeholders: Mutex::default(),
            outside_work: Mutex::default(),
            tell_user: Box::new(tell_user),
        })
    }

    /// The folder that every sandboxed command of the session has as `TMPDIR`.
    pub fn temporary_folder(&self) -> &Path {
        self.temporary.path()
    }

    /// `spill_dir` stays readable, although it is in the hidden data folder.
    fn prepare(
        self: Arc<Self>,
        mut spec: Spec,
        policy: Arc<Policy>,
        reach: Reach,
        spill_dir: &Path,
    ) -> Result<(Spec, Arc<SandboxedCommand>), String> {
        // Only what exists can be covered by a mount, and a cleaner may have removed an idle temporary folder.
        for folder in [&self.environment.data_dir, self.temporary.path()] {
            files::create_private_folder(folder)
                .map_err(|error| format!("cannot make {}: {error}", folder.display()))?;
        }
        let locks = reach.working_folders.iter().filter_map(|folder| self.hold_claude_folder(folder)).collect();
        let survey = self.survey(&policy, &reach);
        let count = survey.read_only.len() + survey.hidden.len();
        if count > MAX_RESTRICTED {
            return Err(format!(
                "the sandbox would have to restrict {count} paths, and can restrict {MAX_RESTRICTED}; the user must \
                 name folders in the deny rules, not their files, or work in a smaller folder"
            ));
        }
        let cwd = spec.cwd.canonicalize().unwrap_or_else(|_| spec.cwd.clone());
        if let Some(folder) = survey.hidden.iter().find(|folder| cwd.starts_with(folder)) {
            return Err(format!("a deny rule or `denyRead` hides {}, in which it would start", folder.display()));
        }
        let (hidden_folders, hidden_files) = survey.hidden.iter().cloned().partition(|path| path.is_dir());
        let sandbox_policy = SandboxPolicy {
            writable: survey.writable.clone(),
            read_only: survey.read_only.clone(),
            hidden_folders,
            hidden_files,
            temporary: Some(self.temporary.path().into()),
            shown: spill_dir.canonicalize().ok(),
            has_network: reach.has_network,
        };
        spec.env.extend(self.variables(&survey.writable));
        spec.unset.extend_from_slice(reach.hidden_variables());
        spec.confinement = Some(Confinement { launcher: self.launcher.clone(), policy: sandbox_policy });
        Ok((spec, Arc::new(SandboxedCommand::new(self, policy, reach, survey, locks))))
    }

    /// Points temporary files, and the caches that cannot be written, at the temporary folder.
    fn variables(&self, writable: &[PathBuf]) -> Vec<(String, String)> {
        let temporary = self.temporary.path();
        let mut variables = vec![("TMPDIR".to_owned(), temporary.display().to_string())];
        for (name, usual) in CACHES {
            let cache = self.environment.var(name).map_or(self.environment.home.join(usual), PathBuf::from);
            let cache = cache.canonicalize().unwrap_or(cache);
            if !writable.iter().any(|folder| cache.starts_with(folder)) {
                variables.push((name.into(), temporary.join(usual).display().to_string()));
            }
        }
        variables
    }

    /// Makes sure that a folder has a `.claude`, since brood would load settings that a command wrote in a new one
    /// before the command had ended. While the file is open, no session removes the folder.
    fn hold_claude_folder(&self, folder: &Path) -> Option<File> {
        let path = folder.join(".claude");
        if fs::create_dir(&path).is_ok() {
            lock(&self.placeholders).push(path.clone());
        }
        if !path.is_dir() {
            return None;
        }
        let file = File::open(path).ok()?;
        file.try_lock_shared().ok()?;
        Some(file)
    }
}

impl Drop for Sandbox {
    fn drop(&mut self) {
        for folder in lock(&self.placeholders).iter() {
            if File::open(folder).is_ok_and(|file| file.try_lock().is_ok()) {
                // This fails, as it should, if anything has been put there.
                let _ = fs::remove_dir(folder);
            }
        }
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
