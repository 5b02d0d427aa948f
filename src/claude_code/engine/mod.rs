//! The `claude` engine: runs a session on the user's installed Claude Code, and writes the same log as brood's own
//! runtime does.
//!
//! One task, the [`driver::Driver`], owns the session. It reads Claude Code's lines and the user's actions, and never
//! waits for anything else.
//!
//! - The process: `installation` finds it, `launch` and `untrusted` make its command line, `connection` runs it,
//!   `wire` is what it writes, `plugin` is brood's code inside it, and `lifecycle` starts, restarts and loses it.
//! - What it tells: `turn` follows the main conversation, `tree` the subagents, `reply` each request, and `billing`
//!   makes the sums equal the bill. `status` then gives every agent its status.
//! - What it asks: `gates` answers its hooks, which is how agents are paused, steered and guarded, and `approvals`
//!   takes its questions to the user.
//! - What the user asks: `actions`, with `stop`, `shell`, `rewind`, `choices`, `worktrees` and `catalog`.
//! - `open` starts all this, and `import` takes over a session that Claude Code's own screen began.

mod actions;
mod approvals;
mod billing;
mod catalog;
mod choices;
mod connection;
mod driver;
mod gates;
mod import;
mod installation;
mod launch;
mod lifecycle;
mod open;
mod plugin;
mod reply;
mod rewind;
mod sandbox;
mod shell;
mod status;
mod stop;
mod tree;
mod turn;
mod untrusted;
mod wire;
mod worktrees;

pub use installation::Installation;
pub use launch::SESSION_VARIABLE;
pub use open::ClaudeEngine;
