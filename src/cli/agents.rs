//! `brood agents`.
