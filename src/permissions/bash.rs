//! Deciding on a shell command: every command in it must pass, and so must every path that it names.

use std::path::{Path, PathBuf};

use super::{
    Check, Decision, Mode, ResolvedPath, Rule,
    command::program,
    files::Access,
    place::real,
    rule::escape,
    shell::{SimpleCommand, FileEffect, EffectKind, ShellScript, ShellStep, Word, effect, is_in},
};
use crate::session::format::excerpt;

const DEVICES: &str = "/dev/null /dev/stdin /dev/stdout /dev/stderr /dev/zero /dev/urandom";
const MAX_SHELLS_IN_SHELLS: usize = 3;
const MAX_FOLDERS: usize = 16;

/// The script, then those that it hands to other shells.
fn scripts(text: &str) -> Vec<ShellScript> {
    let (mut scripts, mut read) = (vec![ShellScript::parse(text)], 0);
    for _ in 0..MAX_SHELLS_IN_SHELLS {
        let inner: Vec<String> =
            scripts[read..].iter().flat_map(ShellScript::commands).flat_map(SimpleCommand::inner_scripts).take(32).collect();
        read = scripts.len();
        scripts.extend(inner.iter().map(|text| ShellScript::parse(text)));
    }
    scripts
}

fn is_device(word: &Word) -> bool {
    !word.is_unknown && is_in(DEVICES, &word.text)
}

fn writes_by_redirect(script: &ShellScript) -> bool {
    script.steps.iter().any(|step| matches!(step, ShellStep::WriteTo(target) if !is_device(target)))
}

pub fn is_read_only(text: &str) -> bool {
    let script = ShellScript::parse(text);
    let only_reads = |command: &SimpleCommand| command.kind(&effect(&command.core())) == EffectKind::ReadOnly;
    script.unchecked.is_none() && !writes_by_redirect(&script) && script.commands().all(only_reads)
}

/// Whether these rules allow every command in it, with no help from the mode or the read-only set.
pub fn is_covered(rules: &[&Rule], text: &str) -> bool {
    let script = ShellScript::parse(text);
    let is_allowed = |command: &SimpleCommand| rules.iter().any(|rule| command.is_allowed_by(rule));
    rules.iter().any(|rule| rule.is_bare() || rule.is_exactly(text.trim()))
        || (script.unchecked.is_none() && !writes_by_redirect(&script) && script.commands().all(is_allowed))
}

fn catches(rule: &Rule, text: &str, scripts: &[ShellScript]) -> bool {
    rule.matches_command(text.trim())
        || scripts.iter().flat_map(ShellScript::commands).any(|command| command.is_caught_by(rule))
}

pub fn may_match(rule: &Rule, text: &str) -> bool {
    let scripts = scripts(text);
    catches(rule, text, &scripts) || (rule.command().is_some() && scripts.iter().any(|script| script.is_opaque))
}

/// What the steps of a script come to.
struct Findings {
    /// What no allow rule lifts.
    limits: Decision,
    consent: Decision,
    /// The first thing in it that is not known to be read-only.
    change: Option<String>,
    reads_unknown_paths: bool,
    /// Where the shell may be by now; `None` is anywhere.
    folders: Vec<Option<PathBuf>>,
}

impl Findings {
    fn limit(&mut self, decision: Decision) {
        self.limits = std::mem::replace(&mut self.limits, Decision::Allow).and(decision);
    }

    fn need(&mut self, decision: Decision) {
        self.consent = std::mem::replace(&mut self.consent, Decision::Allow).and(decision);
    }
}

impl Check<'_> {
    pub(super) fn bash(&self, text: &str) -> Decision {
        let scripts = scripts(text);
        let mut found = Findings {
            limits: self.restrictions(|rule| catches(rule, text, &scripts)),
            consent: Decision::Allow,
            change: None,
            reads_unknown_paths: false,
            folders: vec![Some(self.asker.cwd.into())],
        };
        self.walk(&scripts[0], &mut found);
        let (mut consent, change) = (found.consent.clone(), found.change.clone());
        scripts[1..].iter().for_each(|inner| self.walk(inner, &mut found));
        if found.reads_unknown_paths {
            self.check_loose_words(&scripts, &mut found);
        }
        let has_command_rules = self.policy.deny.iter().chain(&self.policy.ask).any(|rule| rule.command().is_some());
        if let Some(unchecked) =
            scripts.iter().filter(|script| script.is_opaque && has_command_rules).find_map(|script| script.unchecked)
        {
            found.limit(Decision::ask_always(format!(
                "The command cannot be checked against the deny and ask rules: {unchecked}."
            )));
        }
        let exact = format!("Bash({})", escape(text.trim()));
        let change = match scripts[0].unchecked {
            Some(unchecked) => {
                consent = Decision::ask(format!("The command cannot be checked: {unchecked}."), Some(exact));
                Some(format!("this command cannot be checked: {unchecked}"))
            }
            None => change.map(|change| format!("`{change}` is not known to only read")),
        };
        if self.allow_rules().any(|rule| (rule.is_bare() && rule.names("Bash")) || rule.is_exactly(text.trim())) {
            consent = Decision::Allow;
        }
        let by_role = match change {
            Some(change) if self.asker.read_only => Decision::Deny(format!(
                "This agent is read-only, and {change}. Use Read, Grep, Glob, or plain commands such as ls, find and git log."
            )),
            Some(change) if self.asker.mode == Mode::Plan => {
                Decision::ask(format!("Plan mode is on, and {change}."), None)
            }
            _ => Decision::Allow,
        };
        by_role.and(found.limits).and(consent)
    }

    fn walk(&self, script: &ShellScript, found: &mut Findings) {
        for (index, step) in script.steps.iter().enumerate() {
            for folder in found.folders.clone() {
                let folder = folder.as_deref();
                let (target, access) = match step {
                    ShellStep::Run(command) => {
                        self.run(command, folder, index == 0 && script.starts_with_cd, found);
                        continue;
                    }
                    ShellStep::ReadFrom(target) => (target, Access::Read),
                    ShellStep::WriteTo(target) => (target, Access::Write),
                };
                if access == Access::Write && !is_device(target) {
                    found.change.get_or_insert_with(|| format!("> {}", target.source));
                }
                // To bash these are not files but connections.
                let targets = match target.text.starts_with("/dev/tcp/") || target.text.starts_with("/dev/udp/") {
                    true => vec![Word::unknown(&target.text)],
                    false => target.expand(folder, &self.policy.home),
                };
                let consent = self.touch(&targets, folder, access, false, found);
                found.need(consent);
            }
        }
    }

    fn run(&self, command: &SimpleCommand, folder: Option<&Path>, is_certain: bool, found: &mut Findings) {
        let expand = |words: &[Word]| -> Vec<Word> {
            words.iter().flat_map(|word| word.expand(folder, &self.policy.home)).collect()
        };
        let words = expand(&command.core());
        let own = effect(&words);
        let kind = command.kind(&own);
        let by_paths = self.apply(&words, &own, folder, found);
        if kind == EffectKind::Other {
            for tail in command.readings().skip(1).map(expand) {
                self.apply(&tail, &effect(&tail), folder, found);
            }
        }
        if kind != EffectKind::ReadOnly {
            found.change.get_or_insert_with(|| command.source());
            let sets_git_folder =
                |word: &Word| word.text.starts_with("GIT_DIR=") || word.text.starts_with("GIT_WORK_TREE=");
            if self.asker.worktree.is_some() && command.assignments.iter().chain(&command.words).any(sets_git_folder) {
                found.limit(self.stay_in_worktree());
            }
        }
        if !self.allow_rules().any(|rule| command.is_allowed_by(rule)) {
            let accepts_edits = matches!(self.asker.mode, Mode::AcceptEdits | Mode::Auto);
            found.need(match kind {
                EffectKind::ReadOnly => by_paths,
                EffectKind::Edit if accepts_edits => by_paths,
                _ => Decision::ask(
                    format!("No rule allows `{}`.", excerpt(&command.source(), 80)),
                    Some(command.rule_to_offer()),
                ),
            });
        }
        if is_in("cd pushd popd", program(&words)) {
            let target = match &words[1..] {
                [path] if !path.text.starts_with(['-', '+']) => self.locate(path, folder).filter(|_| !path.is_unknown),
                _ => None,
            };
            // The shell takes `..` by name if it can, and else as the system does.
            let targets = target.map_or(vec![None], |place| vec![Some(real(&place.named)), Some(place.real)]);
            if is_certain && targets.iter().all(|target| target.as_deref().is_some_and(Path::is_dir)) {
                found.folders.clear();
            }
            for target in targets {
                let target = target.filter(|_| found.folders.len() < MAX_FOLDERS);
                if !found.folders.contains(&target) {
                    found.folders.push(target);
                }
            }
        }
    }

    /// Notes the limits on what a program touches, and returns whether its paths alone would let it run.
    fn apply(&self, words: &[Word], effect: &FileEffect, folder: Option<&Path>, found: &mut Findings) -> Decision {
        let folder = match &effect.folder {
            Some(moved) => self.locate(moved, folder).filter(|_| !moved.is_unknown).map(|place| place.real),
            None => folder.map(real),
        };
        let folder = folder.as_deref();
        let is_astray = folder.map_or(self.asker.worktree.is_some() && program(words) == "git", |folder| {
            self.is_in_main_checkout(folder)
        });
        if is_astray && effect.kind != EffectKind::ReadOnly {
            found.limit(self.stay_in_worktree());
        }
        let removes = is_in("rm rmdir", program(words));
        if let Some(path) = effect.writes.iter().find(|path| removes && self.is_critical(path, folder)) {
            found.limit(Decision::ask_always(format!("This removes {}, which always needs your approval.", path.text)));
        }
        let here = self.touch(&[Word::plain(".")], folder, Access::Read, false, found);
        let reads = self.touch(&effect.reads, folder, Access::Read, effect.recurses, found);
        // Of what `cp` and `mv` write, the folder that receives the files is not itself gone through.
        here.and(reads).and(self.touch(&effect.writes, folder, Access::Write, effect.recurses && removes, found))
    }

    fn touch(
        &self,
        paths: &[Word],
        folder: Option<&Path>,
        access: Access,
        recurses: bool,
        found: &mut Findings,
    ) -> Decision {
        let mut consent = Decision::Allow;
        for path in paths.iter().filter(|path| !is_device(path)) {
            let place = self.locate(path, folder);
            // Not every operand is a path, and one that names nothing gives nothing away.
            let place = place.map(|place| (access == Access::Write || place.real.exists()).then_some(place));
            if let Some(Some(place)) = &place {
                found.limit(self.limits(place, access));
                if recurses && !matches!(found.limits, Decision::Deny(_)) {
                    found.limit(self.limits_below(place, access));
                }
            }
            consent = consent.and(match place.filter(|_| !path.is_unknown) {
                Some(place) => place.map_or(Decision::Allow, |place| self.consent(&place, access)),
                None => {
                    found.reads_unknown_paths |= access == Access::Read;
                    Decision::ask("A path in it is known only when it runs.", None)
                }
            });
        }
        consent
    }

    /// A path that reaches a reader through a variable or a pipe is usually spelt out somewhere in the script.
    fn check_loose_words(&self, scripts: &[ShellScript], found: &mut Findings) {
        for command in scripts.iter().flat_map(ShellScript::commands) {
            let words = command.assignments.iter().map(Word::value).chain(command.words.iter().skip(1).cloned());
            let paths: Vec<Word> =
                words.flat_map(|word| word.expand(Some(self.asker.cwd), &self.policy.home)).collect();
            self.touch(&paths, Some(self.asker.cwd), Access::Read, false, found);
        }
    }

    fn locate(&self, path: &Word, folder: Option<&Path>) -> Option<ResolvedPath> {
        let folder = folder.or(path.text.starts_with('/').then_some(Path::new("/")))?;
        // A `~` that is still here was quoted.
        Some(ResolvedPath::new(&folder.join(&path.text), folder, &self.policy.home))
    }

    fn is_critical(&self, path: &Word, folder: Option<&Path>) -> bool {
        // With the variable empty, `"$DIR"/*` is everything.
        let is_all_below_variable = path.is_unknown
            && path.text.starts_with('$')
            && path.text.split_once('/').is_some_and(|(_, rest)| matches!(rest, "" | "*"));
        let is_vital = |place: ResolvedPath| {
            let holds = |vital: &Path| real(vital).starts_with(&place.real);
            place.named.components().count() <= 2
                || holds(&self.policy.home)
                || holds(&self.policy.cwd)
                || holds(self.asker.cwd)
        };
        is_all_below_variable || self.locate(path, folder).is_some_and(is_vital)
    }
}
