//! Runs command hooks.
