//! Finds and parses agent files, skills, settings and CLAUDE.md.
