//! The key that the `apiKeyHelper` command prints, kept for a while.

use std::time::Duration;

use futures::future::BoxFuture;
use tokio::{sync::Mutex, time::Instant};

use crate::secrets;

type RunCommand = Box<dyn Fn() -> BoxFuture<'static, Result<String, String>> + Send + Sync>;

pub struct KeyHelper {
    run: RunCommand,
    life: Duration,
    /// This lock is held while the command runs, so that agents which start together run it once.
    latest: Mutex<Option<(Instant, String)>>,
}

impl KeyHelper {
    /// `run` gives what the command printed, or why it failed. A key is used for `life`.
    pub fn new(
        life: Duration,
        run: impl Fn() -> BoxFuture<'static, Result<String, String>> + Send + Sync + 'static,
    ) -> Self {
        Self { run: Box::new(run), life, latest: Mutex::default() }
    }

    /// Runs the command if the last key is too old, or is the one that the server has just `refused`.
    pub(super) async fn key(&self, refused: Option<&str>) -> Result<String, String> {
        let mut latest = self.latest.lock().await;
        if let Some((fetched, key)) = &*latest
            && fetched.elapsed() < self.life
            && refused != Some(key)
        {
            return Ok(key.clone());
        }
        let printed = (self.run)().await.map_err(|why| format!("the apiKeyHelper command {why}"))?;
        let key = printed.trim();
        if key.is_empty() || !key.bytes().all(|byte| byte.is_ascii_graphic()) {
            return Err("the apiKeyHelper command must print the key and nothing else".into());
        }
        secrets::register_value(key);
        *latest = Some((Instant::now(), key.into()));
        Ok(key.into())
    }
}
