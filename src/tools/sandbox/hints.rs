//! What the model is told about the sandbox.

use std::path::{Path, PathBuf};

use crate::permissions::{LEAVE_FIELD, NETWORK_FIELD, Reach};

/// The addition to Bash's description.
pub const GUIDE: &str = " Commands run in a sandbox: they write only in the working folders and $TMPDIR (not /tmp), \
    and have no network and no Unix sockets. A read-only agent, or one in plan mode, may run any program but writes \
    only in $TMPDIR. Each command has its own loopback and what it starts ends with it, so start a server and its \
    client in one command. Give git commands that write a call of their own. Set network to ask the user for the \
    network, and dangerouslyDisableSandbox only when that is not enough.";

/// How programs report each kind of refusal, in lower case.
const WRITE_ERRORS: [&str; 3] = ["read-only file system", "erofs", "resource busy"];
const NETWORK_ERRORS: [&str; 13] = [
    "network is unreachable",
    "enetunreach",
    "name resolution",
    "resolve host",
    "resolve proxy",
    "name or service not known",
    "dns error",
    "eai_again",
    "enotfound",
    "connection refused",
    "econnrefused",
    "failed to connect",
    "couldn't connect",
];
/// A hidden folder looks empty.
const MISSING_ERRORS: [&str; 2] = ["no such file", "enoent"];
const CALL_ERRORS: [&str; 2] = ["operation not permitted", "eperm"];
/// Errors come last, and a long output's start is seldom about them.
const SEARCHED_BYTES: usize = 8_000;

/// A remark on the sandbox, if `output` holds an error of a kind that the sandbox causes.
pub fn for_output(output: &str, reach: &Reach, hidden: &[PathBuf]) -> Option<String> {
    let end = &output[output.floor_char_boundary(output.len().saturating_sub(SEARCHED_BYTES))..];
    let lower = end.to_lowercase();
    let says = |errors: &[&str]| errors.iter().any(|error| lower.contains(error));
    let is_named = |path: &&PathBuf| path.file_name().is_some_and(|name| end.contains(&*name.to_string_lossy()));
    let way_out = match reach.may_ask_to_leave() {
        true => format!("If it cannot work inside, run it again with {LEAVE_FIELD}: true, which asks the user."),
        false => "It cannot leave the sandbox.".into(),
    };
    let cause = if says(&WRITE_ERRORS) && reach.is_sealed() {
        "This agent is read-only or in plan mode, and can write only in $TMPDIR.".into()
    } else if says(&WRITE_ERRORS) {
        format!(
            "Only the working folders and $TMPDIR are writable, and not .git, .claude or other protected paths in \
             them. Give a git command that writes a call of its own. {way_out}"
        )
    } else if says(&NETWORK_ERRORS) && !reach.has_network {
        let remedy = match reach.may_ask_for_network() {
            true => format!("Run it again with {NETWORK_FIELD}: true, which asks the user."),
            false => "It cannot be given any.".into(),
        };
        format!("The command has no network, and reaches only servers that it starts itself. {remedy}")
    } else if says(&["permission denied", "eacces"])
        && let Some(path) = hidden.iter().find(is_named)
    {
        format!("A rule hides {}. Do not try to get around it.", path.display())
    } else if says(&MISSING_ERRORS)
        && let Some(folder) = hidden.iter().find(|folder| names_a_path_in(end, folder, reach))
    {
        format!("A rule hides what is in {}. Do not try to get around it.", folder.display())
    } else if says(&CALL_ERRORS) {
        format!("The command cannot use Unix sockets or gain privileges. {way_out}")
    } else {
        return None;
    };
    Some(format!("[The sandbox is the likely cause of this error. {cause}]"))
}

/// Whether a word of `output` is a path inside `folder`, written in full or from a working folder.
fn names_a_path_in(output: &str, folder: &Path, reach: &Reach) -> bool {
    let mut words = output.split(|character: char| character.is_whitespace() || "'\"`:".contains(character));
    words.any(|word| {
        let is_inside = |start: &PathBuf| start.join(word).starts_with(folder);
        word.contains('/') && (Path::new(word).starts_with(folder) || reach.working_folders.iter().any(is_inside))
    })
}
