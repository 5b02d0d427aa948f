//! Turns files and flags into typed values, and records each problem with its file and line.
//!
//! Nothing here knows what an agent or a skill is. Each file imports only those above it:
//!
//! 1. `disk` reads text files and lists folders.
//! 2. `schema` describes the keys that one kind of file may hold.
//! 3. `tool_list` splits and matches lists of tools, such as `Read, Bash(git *)`.
//! 4. `frontmatter` splits a Markdown file into its header and its body.
//! 5. `loader` collects the problems of one load, and holds the check for trust.
//! 6. `fields` gives a header's or a JSON object's values by key and type.
//! 7. `shared_keys` and `tool_names` read and check what several kinds of file have in common.

pub mod disk;
pub mod fields;
pub mod frontmatter;
pub mod loader;
pub mod schema;
pub mod shared_keys;
pub mod tool_list;
pub mod tool_names;
