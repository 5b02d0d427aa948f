//! The tools that act on the world.
