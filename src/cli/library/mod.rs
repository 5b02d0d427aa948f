//! Saved and watched sessions of both sources.
