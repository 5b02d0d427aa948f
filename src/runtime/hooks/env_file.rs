//! `CLAUDE_ENV_FILE`: the script in which a SessionStart hook exports variables for the session's commands.
//!
//! The script runs once and its variables are kept in memory, so no file is left that a command could change.

use std::{collections::BTreeMap, fs, io, path::Path};

use tempfile::NamedTempFile;

use crate::{
    files,
    process::{ProcessScope, Spec},
};

pub const VARIABLE: &str = "CLAUDE_ENV_FILE";

/// Prints each exported variable that the script has changed, ended by a zero byte.
const PRINT_CHANGES: &str = r#"
    for brood_name in $(compgen -e); do printf -v "brood_was_$brood_name" %s "${!brood_name}"; done
    . "$1" >/dev/null
    for brood_name in $(compgen -e); do
        brood_was=brood_was_$brood_name
        case $brood_name in brood_* | _ | PWD | OLDPWD) continue; esac
        [ "${!brood_was+set}${!brood_was}" = "set${!brood_name}" ] || printf '%s=%s\0' "$brood_name" "${!brood_name}"
    done"#;

/// Makes the script for the hooks to add to. It starts as a copy of the user's own, if there is one.
pub fn create(folder: &Path, own: Option<&Path>) -> io::Result<NamedTempFile> {
    let script = files::private_temp_file(folder, "variables-", ".sh")?;
    if let Some(own) = own {
        fs::write(&script, fs::read_to_string(own)? + "\n")?;
    }
    Ok(script)
}

/// Runs the script, and returns the variables that it exports.
pub async fn exports(scope: &ProcessScope, script: &Path, cwd: &Path) -> io::Result<BTreeMap<String, String>> {
    if script.metadata()?.len() == 0 {
        return Ok(BTreeMap::new());
    }
    let mut spec = Spec::new("bash", ["-c", PRINT_CHANGES, "bash"], cwd);
    spec.args.push(script.into());
    let ran = scope.capture(spec).await?;
    if ran.code != Some(0) {
        return Err(io::Error::other(format!("it did not run to its end. {}", ran.stderr.trim())));
    }
    let pairs = ran.stdout.split('\0').filter_map(|line| line.split_once('='));
    Ok(pairs.map(|(name, value)| (name.into(), value.into())).collect())
}
