//! The `claude` engine: runs a session on the user's installed Claude Code, and writes the same log as brood's own
//! runtime does.
//!
//! One task, the [`driver::Driver`], owns the session. It reads Claude Code's lines and the user's actions, and never
//! waits for anything else.
//!
//! - The process: `installation` finds it, `launch`, `sandbox` and `untrusted` make its command line, `connection`
//!   runs it, `wire` is what it writes, and `plugin` is brood's code inside it. `lifecycle` starts it and goes on
//!   after its end, and `trust` decides whether it may read the project.
//! - What it tells: `turn` follows the main conversation, `tree` the subagents, `reply` each request, and `billing`
//!   makes the sums equal the bill. `conversation` keeps the messages, and `status` gives every agent its status.
//! - What it asks: `gates` answers its hooks, which is how agents are paused, steered and guarded, and `approvals`
//!   takes its questions to the user. `checkpoints` copies a file before a call changes it.
//! - What the user asks: `actions`, with `stop`, `shell`, `rewind`, `choices`, `worktrees` and `catalog`.
//! - `open` starts all this, and `import` takes over a session that Claude Code's own screen began.

mod actions;
mod approvals;
mod billing;
mod catalog;
mod checkpoints;
mod choices;
mod connection;
mod conversation;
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
mod trust;
mod turn;
mod untrusted;
mod wire;
mod worktrees;

pub use installation::Installation;
pub use launch::SESSION_VARIABLE;
pub use open::open;
