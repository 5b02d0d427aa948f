//! What answering "always" grants and for how long, in words.

use super::{Approval, format};

/// Whether a granted rule ends with its session. Leave to edit files does; any other rule is saved for the project.
pub fn grant_ends_with_session(rule: &str) -> bool {
    rule.starts_with("Edit")
}

impl Approval {
    /// What "always" would grant, such as "in this project: run any `npm test` command".
    pub fn describe_always(&self, cwd: &str) -> String {
        let mut parts = Vec::new();
        for (span, ends_with_session) in [("for this session", true), ("in this project", false)] {
            let rules = self.always.iter().filter(|rule| grant_ends_with_session(rule) == ends_with_session);
            let grants: Vec<_> = rules.map(|rule| describe_rule(rule, cwd)).collect();
            if !grants.is_empty() {
                parts.push(format!("{span}: {}", grants.join(", ")));
            }
        }
        parts.join("; ")
    }
}

/// What an allow rule lets an agent do, such as "run any `npm test` command".
pub fn describe_rule(rule: &str, cwd: &str) -> String {
    let Some((tool, pattern)) = rule.strip_suffix(')').and_then(|rule| rule.split_once('(')) else {
        return format!("use {rule} with any input");
    };
    let folder = pattern.strip_prefix('/').and_then(|pattern| pattern.strip_suffix("/**"));
    match tool {
        "Bash" => match pattern.strip_suffix(" *") {
            Some(start) => format!("run any `{start}` command"),
            None => format!("run exactly `{}`", pattern.replace("\\*", "*")),
        },
        "Edit" | "Read" if let Some(folder) = folder => {
            let place =
                if folder == cwd { "the working folder".into() } else { format!("{}/", format::path(folder, cwd)) };
            format!("{} any file in {place}", tool.to_lowercase())
        }
        "WebFetch" if let Some(host) = pattern.strip_prefix("domain:") => format!("fetch any page of {host}"),
        _ => format!("use {tool} for {pattern}"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::session::Preview;

    #[test]
    fn rules_are_put_in_words_with_how_long_they_last() {
        let words = |rules: &[&str]| {
            let always = rules.iter().map(|rule| rule.to_string()).collect();
            let approval = Approval {
                tool: "Bash".into(),
                description: None,
                preview: Preview::Text("".into()),
                why: "".into(),
                always,
            };
            approval.describe_always("/shop")
        };
        assert_eq!(words(&["Edit(//shop/**)"]), "for this session: edit any file in the working folder");
        assert_eq!(
            words(&["Bash(npm test *)", "Edit(//tmp/**)", "Bash(rm \\*.o)"]),
            "for this session: edit any file in /tmp/; in this project: run any `npm test` command, run exactly `rm *.o`"
        );
        assert_eq!(words(&["WebFetch(domain:docs.rs)"]), "in this project: fetch any page of docs.rs");
        assert_eq!(words(&["mcp__db__query"]), "in this project: use mcp__db__query with any input");
    }
}
