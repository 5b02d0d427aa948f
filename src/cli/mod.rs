//! Arguments, subcommands and headless output.

mod agents;
mod library;

/// Runs the `brood` command line.
pub fn main() -> std::process::ExitCode {
    std::process::ExitCode::SUCCESS
}
