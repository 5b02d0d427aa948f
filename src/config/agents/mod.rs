//! Agent definitions: the Markdown files, and the `--agents` flag, that say what a subagent is told and may do.
//!
//! Each file imports only those above it:
//!
//! 1. `definition` is one agent's definition, and answers which tools it has.
//! 2. `lint` finds where a definition gives other powers than its author meant.
//! 3. `header` reads a definition from a file's header.
//! 4. `built_in` holds the agents that come with brood, and `runs` counts how often each agent has run.
//! 5. `registry` finds the definitions of every scope, and decides which one a name stands for.
//! 6. `create` writes a new agent file, and `memory` reads the notes that an agent keeps between runs.

mod built_in;
pub mod create;
pub mod definition;
mod header;
mod lint;
pub mod memory;
pub mod registry;
pub mod runs;
