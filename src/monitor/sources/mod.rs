//! One file for each kind of session on disk.

pub mod brood;
pub mod claude_code;
