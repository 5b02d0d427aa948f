//! brood's plugin for Claude Code: its files, the orders that it carries out, and what it reports.
//! `assets/plugin/hooks/register.ts` is the other end.

use std::{
    collections::BTreeMap,
    fs, io,
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize};

use super::wire::whole_characters;
use crate::{
    files,
    session::{AgentId, ApiUsage},
};

pub const NAME: &str = "brood";
/// The slash command by which the handshake shows that the plugin has loaded.
pub const COMMAND: &str = "brood-plugin";

const FILES: [(&str, &str); 3] = [
    (".claude-plugin/plugin.json", include_str!("../../../assets/plugin/.claude-plugin/plugin.json")),
    ("hooks/hooks.json", include_str!("../../../assets/plugin/hooks/hooks.json")),
    ("hooks/register.ts", include_str!("../../../assets/plugin/hooks/register.ts")),
];

#[derive(Clone, Debug, Serialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum PluginOrder {
    /// Start a background agent or a fork under the main conversation.
    Spawn { agent_type: String, description: String, text: String },
    /// Resume an agent that has ended.
    Send { agent: AgentId, text: String },
}

#[derive(Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum PluginReport {
    /// A subagent's request is about to leave.
    Request {
        agent: AgentId,
        model: String,
        effort: Option<String>,
    },
    Text {
        agent: AgentId,
        text: String,
    },
    Thinking {
        agent: AgentId,
        text: String,
    },
    Tool {
        agent: AgentId,
        name: String,
    },
    /// A subagent's reply is whole.
    Stop {
        agent: AgentId,
        reason: Option<String>,
        usage: Option<ApiUsage>,
    },
    Done {
        id: u64,
        agent: AgentId,
    },
    Failed {
        id: u64,
        error: String,
    },
}

impl PluginReport {
    pub fn parse_line(text: &str) -> serde_json::Result<Vec<Self>> {
        serde_json::from_str(text).or_else(|_| serde_json::from_str(&whole_characters(text)))
    }
}

/// The plugin of one process.
pub struct BroodPlugin {
    folder: PathBuf,
    /// The orders that the plugin has not answered yet. The file always holds exactly these.
    open: BTreeMap<u64, PluginOrder>,
    orders_given: u64,
}

impl BroodPlugin {
    /// Writes the plugin into a private folder that lasts as long as the process.
    pub fn install(folder: &Path) -> io::Result<Self> {
        let plugin = Self { folder: folder.into(), open: BTreeMap::new(), orders_given: 0 };
        for (name, text) in FILES {
            let path = plugin.root().join(name);
            fs::create_dir_all(path.parent().unwrap_or(folder))?;
            fs::write(path, text)?;
        }
        plugin.write_orders()?;
        Ok(plugin)
    }

    pub fn root(&self) -> PathBuf {
        self.folder.join("plugin")
    }

    pub fn order(&mut self, order: PluginOrder) -> io::Result<()> {
        self.orders_given += 1;
        self.open.insert(self.orders_given, order);
        self.write_orders().inspect_err(|_| drop(self.open.remove(&self.orders_given)))
    }

    /// Returns the order that the plugin has answered.
    pub fn close_order(&mut self, id: u64) -> Option<PluginOrder> {
        let order = self.open.remove(&id)?;
        // The plugin skips the orders that it has seen, so a failure to shorten the file does no harm.
        let _ = self.write_orders();
        Some(order)
    }

    pub fn open_orders(&self) -> impl Iterator<Item = &PluginOrder> {
        self.open.values()
    }

    pub fn open_order_ids(&self) -> Vec<u64> {
        self.open.keys().copied().collect()
    }

    fn write_orders(&self) -> io::Result<()> {
        #[derive(Serialize)]
        struct Numbered<'a> {
            id: u64,
            #[serde(flatten)]
            order: &'a PluginOrder,
        }
        let orders: Vec<_> = self.open.iter().map(|(&id, order)| Numbered { id, order }).collect();
        files::replace_private(&self.folder.join("orders.json"), &serde_json::to_vec(&orders)?)
    }
}

impl PluginOrder {
    /// The user's own words in it.
    pub fn text(&self) -> &str {
        let (Self::Spawn { text, .. } | Self::Send { text, .. }) = self;
        text
    }
}
