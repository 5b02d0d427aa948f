mod denials;
mod modes;
mod read_only;
mod rules;

use std::{fs, os::unix::fs::symlink};

use proptest::{prelude::*, sample::select, test_runner::RngSeed};
use serde_json::json;
use tempfile::TempDir;

use super::*;
use crate::process::{ProcessScope, Spec};

/// A home with a project in it, and rules written as `allow Bash(ls *)`.
struct PolicyFixture {
    _root: TempDir,
    home: PathBuf,
    cwd: PathBuf,
    policy: Policy,
    problems: Vec<Problem>,
}

impl PolicyFixture {
    fn new(rules: &[&str]) -> Self {
        let root = tempfile::Builder::new().prefix("rules").tempdir().unwrap();
        let home = root.path().canonicalize().unwrap().join("home");
        let cwd = home.join("shop");
        for file in ["a.txt", ".env", "src/main.rs", "secrets/key", "../other/b.txt", ".claude/worktrees/w/.env"] {
            fs::create_dir_all(cwd.join(file).parent().unwrap()).unwrap();
            fs::write(cwd.join(file), "text\n").unwrap();
        }
        symlink(".env", cwd.join("to-env")).unwrap();
        symlink("../other", cwd.join("to-other")).unwrap();
        symlink("../other/new.txt", cwd.join("dangling")).unwrap();
        let listed = |list: &str| {
            let texts = rules.iter().filter_map(|rule| rule.strip_prefix(list));
            texts
                .map(|text| RuleText { text: text.into(), root: cwd.clone(), source: "settings".into(), line: None })
                .collect()
        };
        let texts = RuleTexts { allow: listed("allow "), ask: listed("ask "), deny: listed("deny ") };
        let (policy, problems) = Policy::new(&texts, &home, &cwd, &[]);
        Self { _root: root, home, cwd, policy, problems }
    }

    fn asker(&self, mode: Mode) -> Asker<'_> {
        Asker::new(mode, &self.cwd)
    }

    fn explorer(&self) -> Asker<'_> {
        Asker { read_only: true, ..self.asker(Mode::BypassPermissions) }
    }

    /// A call is a shell command, or a tool's name and its subject.
    fn decide(&self, asker: &Asker, call: &str) -> Decision {
        let (tool, subject) = call.split_once(' ').unwrap_or((call, ""));
        let input = match tool {
            "Read" | "Write" | "Edit" => json!({"file_path": subject}),
            "Grep" => json!({"pattern": "x", "path": subject}),
            "Glob" => json!({"pattern": subject}),
            "WebFetch" => json!({"url": subject}),
            "Agent" | "Skill" => serde_json::from_str(subject).unwrap(),
            _ if tool.starts_with("mcp__") => json!({}),
            _ => return self.policy.decide(asker, "Bash", &json!({"command": call})),
        };
        self.policy.decide(asker, tool, &input)
    }

    #[track_caller]
    fn check(&self, asker: &Asker, expected: &str, calls: &[&str]) {
        let is_expected = |decision: &Decision| match decision {
            Decision::Allow => expected == "allow",
            Decision::Ask { .. } => expected == "ask",
            Decision::Deny(_) => expected == "deny",
        };
        let decisions = calls.iter().map(|call| (call, self.decide(asker, call)));
        let wrong: Vec<_> = decisions.filter(|(_, decision)| !is_expected(decision)).collect();
        assert!(wrong.is_empty(), "expected {expected}: {wrong:#?}");
    }
}
