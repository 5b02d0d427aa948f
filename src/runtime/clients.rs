//! Each session's way to its model, from that session's own variables.

use std::{
    collections::{BTreeMap, HashMap},
    sync::{Arc, Mutex, PoisonError},
    time::Duration,
};

use anyhow::Context;

use super::loaded_config::LoadedConfig;
use crate::{
    model::{Client, Endpoint},
    session::ModelTable,
};

#[derive(Clone)]
pub struct ModelAccess {
    pub client: Client,
    /// The model table, with aliases pointing where the session's variables say.
    pub table: Arc<ModelTable>,
    /// The variables that the client and the table were made from.
    pub variables: BTreeMap<String, String>,
}

/// Sessions with the same variables share a client, and with it connections and the rate gate.
pub struct Clients {
    table: ModelTable,
    silence: Duration,
    known: Mutex<HashMap<BTreeMap<String, String>, ModelAccess>>,
}

impl Clients {
    /// A stream that says nothing for `silence` is given up and sent again.
    pub fn new(table: ModelTable, silence: Duration) -> Self {
        Self { table, silence, known: Mutex::default() }
    }

    /// Fails if the configuration names no endpoint or a bad one.
    pub fn connect(&self, loaded: &LoadedConfig) -> anyhow::Result<ModelAccess> {
        let variables = loaded.model_variables();
        let endpoint = Endpoint::from_vars(&variables).map_err(anyhow::Error::msg)?.context(
            "no model is set up: set ANTHROPIC_API_KEY, or ANTHROPIC_BASE_URL for a local server; \
             `brood demo` and `brood watch` need neither",
        )?;
        let mut known = self.known.lock().unwrap_or_else(PoisonError::into_inner);
        let access = known.entry(variables).or_insert_with_key(|variables| {
            let table = Arc::new(self.table.clone().with_targets(variables));
            ModelAccess {
                client: Client::new(endpoint, table.clone(), self.silence),
                table,
                variables: variables.clone(),
            }
        });
        Ok(access.clone())
    }

    pub fn scripted(&self) -> ModelAccess {
        ModelAccess { client: Client::scripted(), table: Arc::new(self.table.clone()), variables: BTreeMap::new() }
    }
}
