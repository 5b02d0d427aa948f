//! Temporary git worktrees for isolated agents.
