//! Each test writes files on a scratch machine and looks at what loads.

mod agent_files;
mod instructions;
mod own_files;
mod sandbox;
mod scopes;
mod settings;
mod skills;

use super::{agents::definition::MemoryScope, settings::layers::status_line_path, testing::Machine, *};
use crate::protocol::Severity;

impl Machine {
    fn define(&self, folder: &str, name: &str, extra: &str) -> PathBuf {
        self.write(
            &format!("{folder}/{name}.md"),
            format!("---\nname: {name}\ndescription: Does it.\n{extra}\n---\n{folder}\n"),
        )
    }

    fn load_with(&self, flags: Flags) -> Config {
        Config::load(&self.environment, &flags)
    }

    fn load_trusted(&self) -> Config {
        self.load_with(Flags { trust: true, ..Flags::default() })
    }
}

#[track_caller]
fn assert_problem(problems: &[Problem], severity: Severity, line: Option<usize>, words: &str) {
    let is_it =
        |problem: &Problem| (problem.severity, problem.line) == (severity, line) && problem.message.contains(words);
    assert!(matches!(problems, [problem] if is_it(problem)), "expected `{words}` at {line:?}, found {problems:#?}");
}
