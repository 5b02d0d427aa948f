//! Journals, checkpoints, the session index and the sweep.
