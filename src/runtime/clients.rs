//! A session's way to its model, from that session's own variables.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use anyhow::bail;
use futures::FutureExt;

use crate::{
    common::LoadedConfig,
    model::{Client, Endpoint, KeyHelper, demo_models},
    process::{Processes, Spec},
    session::{ModelTable, format},
};

/// How long the key from `apiKeyHelper` is used, in milliseconds.
const KEY_LIFE: usize = 300_000;

#[derive(Clone)]
pub struct ModelAccess {
    pub client: Client,
    /// The model table, with aliases pointing where the session's variables say.
    pub table: Arc<ModelTable>,
    /// The variables that the client and the table were made from.
    variables: BTreeMap<String, String>,
}

impl ModelAccess {
    /// Whether this configuration would give another endpoint, credential, route or alias.
    pub fn is_outdated_by(&self, loaded: &LoadedConfig) -> bool {
        self.variables != model_variables(loaded)
    }
}

fn model_variables(loaded: &LoadedConfig) -> BTreeMap<String, String> {
    let mut variables = BTreeMap::clone(&loaded.vars);
    variables.retain(|name, _| Endpoint::reads(name));
    variables
}

/// Makes the session's client when it opens, and again when trust or a reload changes its endpoint.
pub struct Clients {
    table: ModelTable,
    silence: Duration,
    processes: Processes,
}

impl Clients {
    /// A stream that says nothing for `silence` is given up and sent again.
    pub fn new(table: ModelTable, silence: Duration, processes: Processes) -> Self {
        Self { table, silence, processes }
    }

    /// Fails if the configuration names no endpoint or a bad one.
    pub fn connect(&self, loaded: &LoadedConfig) -> anyhow::Result<ModelAccess> {
        let variables = model_variables(loaded);
        let Some(endpoint) = Endpoint::new(&variables, self.key_helper(loaded)).map_err(anyhow::Error::msg)? else {
            bail!(Endpoint::provider_advice(&variables).unwrap_or_else(|| {
                "no model is set up: set ANTHROPIC_API_KEY, or ANTHROPIC_BASE_URL for a local server, or use \
                 `--engine claude`; `brood demo` and `brood watch` need neither"
                    .into()
            }));
        };
        let table = Arc::new(self.table.clone().with_targets(&variables));
        Ok(ModelAccess { client: Client::new(endpoint, table.clone(), self.silence), table, variables })
    }

    fn key_helper(&self, loaded: &LoadedConfig) -> Option<KeyHelper> {
        let spec = Spec::new("sh", ["-c", loaded.config.settings.key_helper.as_ref()?], &loaded.environment.cwd);
        let scope = self.processes.scope("key-helper", loaded.vars.clone());
        let life = loaded.number("CLAUDE_CODE_API_KEY_HELPER_TTL_MS").unwrap_or(KEY_LIFE);
        Some(KeyHelper::new(Duration::from_millis(life as u64), move || {
            let scope = scope.clone();
            let spec = spec.clone();
            async move {
                let ran = scope.capture(spec).await.map_err(|error| format!("could not start: {error}"))?;
                match ran.code {
                    Some(0) => Ok(ran.stdout),
                    Some(code) => Err(format!("exited with code {code}: {}", format::excerpt(&ran.stderr, 300))),
                    None => Err("did not end within a minute".into()),
                }
            }
            .boxed()
        }))
    }

    pub fn scripted(&self) -> ModelAccess {
        ModelAccess {
            client: Client::scripted(),
            table: Arc::new(demo_models(self.table.clone())),
            variables: BTreeMap::new(),
        }
    }
}
