//! Claude Code's transcripts as events, its liveness, and the opt-in hook.
