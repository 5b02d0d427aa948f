//! One agent's life. Read `turn` first: it leads to `prepare`, `request` and `ending`, and to `calls` beside this folder.

mod compact;
mod conversation;
pub mod ending;
mod mail;
mod mode;
pub mod prepare;
mod profile;
pub mod prompts;
pub mod request;
pub mod resume;
pub mod slots;
pub mod spawn;
mod stop;
mod too_long;
pub mod toolset;
mod turn;
pub mod waits;
pub mod worker;
mod workplace;
