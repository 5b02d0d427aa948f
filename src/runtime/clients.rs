//! A session's way to its model, from that session's own variables.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use anyhow::Context;

use crate::{
    common::LoadedConfig,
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

/// Makes the session's client when it opens, and again when trust or a reload changes its endpoint.
pub struct Clients {
    table: ModelTable,
    silence: Duration,
}

impl Clients {
    /// A stream that says nothing for `silence` is given up and sent again.
    pub fn new(table: ModelTable, silence: Duration) -> Self {
        Self { table, silence }
    }

    /// Fails if the configuration names no endpoint or a bad one.
    pub fn connect(&self, loaded: &LoadedConfig) -> anyhow::Result<ModelAccess> {
        let variables = loaded.model_variables();
        let endpoint = Endpoint::from_vars(&variables).map_err(anyhow::Error::msg)?.context(
            "no model is set up: set ANTHROPIC_API_KEY, or ANTHROPIC_BASE_URL for a local server, or use `--engine claude`; \
             `brood demo` and `brood watch` need neither",
        )?;
        let table = Arc::new(self.table.clone().with_targets(&variables));
        Ok(ModelAccess { client: Client::new(endpoint, table.clone(), self.silence), table, variables })
    }

    pub fn scripted(&self) -> ModelAccess {
        ModelAccess { client: Client::scripted(), table: Arc::new(self.table.clone()), variables: BTreeMap::new() }
    }
}
