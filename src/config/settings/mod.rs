//! Claude Code's settings files, and what they configure: hooks, plugins and MCP servers.
//!
//! Each file imports only those above it:
//!
//! 1. `matcher` decides which tools, agent types or causes a hook is for.
//! 2. `hooks` reads a `hooks` key, in a settings file, an agent file, a skill or a plugin.
//! 3. `rules` is a permission rule as it was written, `sandbox` reads the key of that name, and `layers` merges every
//!    file and flag into one `Settings`.
//! 4. `plugins` finds the installed plugins that the settings enable.
//! 5. `transport` says how to reach one MCP server, and `servers` finds them in the flags, the files and the plugins.

pub mod hooks;
pub mod layers;
pub(super) mod matcher;
pub mod plugins;
pub mod rules;
pub mod sandbox;
pub mod servers;
pub mod transport;
