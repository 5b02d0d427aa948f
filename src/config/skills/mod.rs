//! Skills and `.claude/commands`, which are the same thing in two layouts.
//!
//! Each file imports only those above it:
//!
//! 1. `skill` is one skill, and the list that the model is shown.
//! 2. `body` fills in a skill's arguments and finds its inline commands. `literal` tells which `$1` is no argument.
//! 3. `load` finds the skills of every scope and reads their headers.

pub mod body;
mod literal;
pub mod load;
pub mod skill;
