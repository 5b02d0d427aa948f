//! The rules and the instruction files, as the screen lists them.

use std::path::{Path, PathBuf};

use super::{Environment, RuleTexts, state::ProjectTrust};
use crate::protocol::{InstructionListing, RuleEffect, RuleListing, RuleSource};

pub(super) fn rules(rules: &RuleTexts, environment: &Environment) -> Vec<RuleListing> {
    let saved = ProjectTrust::path(environment);
    let mut listings = Vec::new();
    for (effect, texts) in
        [(RuleEffect::Deny, &rules.deny), (RuleEffect::Ask, &rules.ask), (RuleEffect::Allow, &rules.allow)]
    {
        for rule in texts {
            let source = if Path::new(&rule.source) == saved {
                RuleSource::Saved
            } else {
                RuleSource::Written { path: rule.source.clone(), line: rule.line }
            };
            listings.push(RuleListing { effect, text: rule.text.clone(), source });
        }
    }
    listings
}

/// The files that are loaded, the most specific first, and then the usual ones that are not.
pub(super) fn instructions(loaded: &[PathBuf], environment: &Environment) -> Vec<InstructionListing> {
    let root = environment.project_root();
    let usual = [root.join("CLAUDE.md"), root.join("CLAUDE.local.md"), environment.claude_dir.join("CLAUDE.md")];
    let listing =
        |path: &PathBuf| InstructionListing { path: path.display().to_string(), is_loaded: loaded.contains(path) };
    loaded.iter().rev().chain(usual.iter().filter(|path| !loaded.contains(path))).map(listing).collect()
}
