//! The Messages API, and the scripted model of the demo.
