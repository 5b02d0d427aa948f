//! What the user changes of a session's permissions while it runs: grants and working folders.

use std::path::PathBuf;

use crate::{
    config::Environment,
    protocol::{Catalog, RuleEffect, RuleListing, RuleSource},
    session::grant_ends_with_session,
};

/// Adds what "always" has granted in this process, unless the files that were loaded hold it already.
pub fn list_grants(catalog: &mut Catalog, grants: &[String]) {
    for text in grants {
        let is_listed = |rule: &RuleListing| rule.text == *text && !matches!(rule.source, RuleSource::Written { .. });
        if !catalog.rules.iter().any(is_listed) {
            let source = if grant_ends_with_session(text) { RuleSource::Session } else { RuleSource::Saved };
            catalog.rules.push(RuleListing { effect: RuleEffect::Allow, text: text.clone(), source });
        }
    }
}

/// The folder that the user means by `/add-dir`. A path that was dropped on the terminal may be quoted or escaped.
pub fn folder_to_add(written: &str, environment: &Environment) -> Result<PathBuf, String> {
    let unquoted = shlex::split(written).filter(|words| words.len() == 1).unwrap_or_default();
    let mut readings =
        [written].into_iter().chain(unquoted.iter().map(String::as_str)).map(|path| environment.path(path));
    let folder = readings.find(|path| path.is_dir()).and_then(|path| path.canonicalize().ok());
    folder.ok_or_else(|| format!("{} is not a folder.", environment.path(written).display()))
}
