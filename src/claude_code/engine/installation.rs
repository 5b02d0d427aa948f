//! The user's `claude` program: where it is, whether brood can drive it, and who pays for its requests.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use anyhow::{Context, ensure};
use serde_json::Value;

use super::wire::Account;
use crate::{
    config::Environment,
    process::{Captured, Processes, Spec, programs_named},
    secrets::CREDENTIALS,
    session::{Payer, format},
};

/// The first version that loads the kind of plugin that brood brings.
const OLDEST_VERSION: [u32; 3] = [2, 1, 287];
const ANSWER_TIMEOUT: Duration = Duration::from_secs(20);

pub const SIGN_IN: &str = "Claude Code is not signed in. Run `claude` in another terminal and sign in there, or set \
                           ANTHROPIC_API_KEY; then send your prompt again.";

#[derive(Clone, Debug)]
pub struct Installation {
    program: PathBuf,
}

impl Installation {
    /// Looks on the PATH.
    pub fn find(environment: &Environment) -> anyhow::Result<Self> {
        let program = programs_named("claude", environment.var("PATH").unwrap_or_default()).next();
        let advice = "there is no `claude` on the PATH; install Claude Code, or use `--engine api` with an API key";
        Ok(Self { program: program.context(advice)? })
    }

    pub fn program(&self) -> &Path {
        &self.program
    }

    /// How to run it. Unlike brood's other children it inherits the credentials, as it would from the user's shell.
    pub(super) fn spec(&self, arguments: Vec<String>, environment: &Environment) -> Spec {
        let inherited = environment.vars.iter().filter(|(name, _)| CREDENTIALS.contains(&name.as_str()));
        let env = inherited.map(|(name, value)| (name.clone(), value.clone())).collect();
        Spec { env, ..Spec::new(&self.program.to_string_lossy(), arguments, &environment.cwd) }
    }

    /// Asks for its version, and fails if that is too old.
    pub async fn version(&self, environment: &Environment) -> anyhow::Result<String> {
        let answer = self.ask(&["--version"], environment).await?;
        let version = answer.split_whitespace().next().unwrap_or_default();
        check_version(version).map_err(anyhow::Error::msg)?;
        Ok(version.into())
    }

    /// Asks how it is signed in, and returns its own word for that, or `None` if it is not.
    pub async fn sign_in_method(&self, environment: &Environment) -> anyhow::Result<Option<String>> {
        let answer = self.ask(&["auth", "status"], environment).await?;
        let status: Value = serde_json::from_str(&answer).context("`claude auth status` did not answer in JSON")?;
        if status["loggedIn"] != true {
            return Ok(None);
        }
        Ok(Some(status["authMethod"].as_str().unwrap_or("unknown").replace('_', " ")))
    }

    /// Ends one of its background jobs. A job that is only killed starts again.
    pub async fn stop_job(&self, job: &str, environment: &Environment) -> anyhow::Result<()> {
        // The id was read from a file, and must not be taken for a flag.
        ensure!(!job.starts_with('-'), "`{job}` is not the id of a job");
        let captured = self.run(&["stop", job], environment).await?;
        let complaint = format::excerpt(&(captured.stderr + &captured.stdout), 300);
        ensure!(captured.code == Some(0), "`claude stop {job}` failed. {complaint}");
        Ok(())
    }

    async fn run(&self, arguments: &[&str], environment: &Environment) -> anyhow::Result<Captured> {
        let spec = self.spec(arguments.iter().map(ToString::to_string).collect(), environment);
        // The project may be untrusted, so its settings must not be found.
        let spec = Spec { cwd: "/".into(), timeout: ANSWER_TIMEOUT, ..spec };
        let scope = Processes::new(None).scope("claude", Arc::new(environment.vars.clone()));
        Ok(scope.capture(spec).await?)
    }

    async fn ask(&self, arguments: &[&str], environment: &Environment) -> anyhow::Result<String> {
        let captured = self.run(arguments, environment).await?;
        let complaint = format::excerpt(&captured.stderr, 300);
        ensure!(!captured.stdout.trim().is_empty(), "`claude {}` gave no answer. {complaint}", arguments.join(" "));
        Ok(captured.stdout)
    }
}

pub fn check_version(version: &str) -> Result<(), String> {
    let numbers: Vec<u32> = version.split(['.', '-']).map_while(|part| part.parse().ok()).collect();
    if numbers[..] >= OLDEST_VERSION[..] { Ok(()) } else { Err(too_old(version)) }
}

pub fn too_old(version: &str) -> String {
    let oldest = OLDEST_VERSION.map(|number| number.to_string()).join(".");
    let this = if version.is_empty() { "This Claude Code".into() } else { format!("Claude Code {version}") };
    format!("{this} is too old: brood needs {oldest} or later. Run `claude update`.")
}

impl Account {
    /// A key wins over a sign-in, as it does whenever Claude Code runs without its screen.
    pub fn payer(&self) -> Payer {
        let is_set = |source: &Option<String>| source.as_ref().is_some_and(|source| source != "none");
        match (&self.api_provider, self.token_source.as_deref()) {
            (Some(provider), _) if provider != "firstParty" => Payer::Provider(provider.clone()),
            (_, Some("ANTHROPIC_AUTH_TOKEN" | "apiKeyHelper")) => Payer::Key,
            _ if is_set(&self.api_key_source) => Payer::Key,
            (_, Some("none")) if self.subscription_type.is_none() => Payer::Nobody,
            _ => Payer::SignIn,
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn versions_are_compared_by_number() {
        for recent in ["2.1.287", "2.1.1000", "2.10.0-beta.1", "3.0.0"] {
            assert_eq!(check_version(recent), Ok(()), "{recent}");
        }
        for old in ["2.1.99", "1.9.900", "", "unknown"] {
            assert!(check_version(old).unwrap_err().contains("claude update"), "{old}");
        }
    }

    #[test]
    fn a_key_pays_before_a_sign_in_does() {
        let payer = |account| serde_json::from_value::<Account>(account).unwrap().payer();
        assert_eq!(payer(json!({"subscriptionType": "max", "apiKeySource": "ANTHROPIC_API_KEY"})), Payer::Key);
        assert_eq!(payer(json!({"subscriptionType": "max", "apiProvider": "firstParty"})), Payer::SignIn);
        assert_eq!(payer(json!({"tokenSource": "CLAUDE_CODE_OAUTH_TOKEN"})), Payer::SignIn);
        assert_eq!(payer(json!({"tokenSource": "none", "apiProvider": "firstParty"})), Payer::Nobody);
        assert_eq!(payer(json!({"tokenSource": "none", "apiProvider": "bedrock"})), Payer::Provider("bedrock".into()));
    }
}
