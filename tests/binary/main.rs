//! The real binary, in a scratch home, against a loopback mock.

mod agents;
mod demo;
mod headless;
mod screen;
mod watch;
