//! Deciding on a shell command: every command in it must pass, and so must every path that it names.

use std::path::{Path, PathBuf};

use super::{
    AskCause, Check, Decision, Mode, ResolvedPath, Rule,
    command::{catches, may_catch},
    files::Access,
    place::real,
    rule::escape,
    sandbox::Route,
    shell::{
        EffectKind, FileEffect, FileSelection, ShellScript, ShellStep, SimpleCommand, StepVariables, Word, effect,
        invocations, is_in, program,
    },
    walk::ListingVerdict,
};
use crate::session::format::excerpt;

const DEVICES: &str = "/dev/null /dev/stdin /dev/stdout /dev/stderr /dev/zero /dev/urandom";
/// How many scripts are read for one call: the command, and those that it hands to shells.
const MAX_SCRIPTS: usize = 64;
const MAX_FOLDERS: usize = 16;
/// If git fails, this `cd` stays where it is. Without the quotes it would go to the home folder.
const CD_TO_TOP: &str = r#"cd "$(git rev-parse --show-toplevel)""#;

/// A command's own script, followed by those that it hands to other shells.
fn scripts(text: &str) -> Vec<ShellScript> {
    let mut scripts = vec![ShellScript::parse(text)];
    let mut next = 0;
    while next < scripts.len() {
        let inner: Vec<Word> = scripts[next].commands().flat_map(SimpleCommand::inner_scripts).collect();
        for word in inner {
            if scripts.len() == MAX_SCRIPTS {
                scripts.push(ShellScript::opaque("it starts too many shells"));
                return scripts;
            }
            let mut script = ShellScript::parse(&word.text);
            if word.is_unknown {
                script.mark_opaque("it gives a shell a script that is known only when it runs");
            }
            scripts.push(script);
        }
        next += 1;
    }
    scripts
}

/// Whether a command has a use of git in it that could be taken as read-only, and so run with nobody's approval.
pub fn may_run_git_unasked(text: &str) -> bool {
    let may_only_read = |words: &Vec<Word>| {
        program(words) == "git" && (effect(words).kind == EffectKind::ReadOnly || !words.iter().all(Word::is_plain))
    };
    ShellScript::parse(text).commands().any(|command| command.invocations().iter().any(may_only_read))
}

fn is_device(word: &Word) -> bool {
    !word.is_unknown && is_in(DEVICES, &word.text)
}

fn unknown_path() -> Decision {
    Decision::ask("A path in it is known only when it runs.", None)
}

pub(super) fn writes_by_redirect(script: &ShellScript) -> bool {
    script.steps.iter().any(|step| matches!(step, ShellStep::WriteTo(target) if !is_device(target)))
}

pub fn is_read_only(text: &str) -> bool {
    only_reads(&ShellScript::parse(text))
}

fn only_reads(script: &ShellScript) -> bool {
    let is_reader = |command: &SimpleCommand| command.kind(&effect(&command.unwrapped())) == EffectKind::ReadOnly;
    script.unchecked.is_none() && !writes_by_redirect(script) && script.commands().all(is_reader)
}

/// Whether these rules allow every command in `text`, with no help from the mode or the read-only set.
pub fn is_covered(rules: &[&Rule], text: &str) -> bool {
    let script = ShellScript::parse(text);
    let is_allowed = |command: &SimpleCommand| rules.iter().any(|rule| command.is_allowed_by(rule));
    rules.iter().any(|rule| rule.is_bare() || rule.is_exactly(text.trim()))
        || (script.unchecked.is_none() && !writes_by_redirect(&script) && script.commands().all(is_allowed))
}

fn catches_as_written(rule: &Rule, text: &str, scripts: &[ShellScript]) -> bool {
    rule.matches_command(text.trim())
        || scripts.iter().flat_map(ShellScript::commands).any(|command| command.is_caught_by(rule))
}

/// Whether a rule matches the command, or could once its run-time parts are known.
pub fn may_match(rule: &Rule, text: &str) -> bool {
    let scripts = scripts(text);
    let mut invocations = scripts.iter().flat_map(ShellScript::commands).flat_map(SimpleCommand::invocations);
    catches_as_written(rule, text, &scripts)
        || (rule.command().is_some() && scripts.iter().any(|script| script.is_opaque))
        || invocations.any(|words| may_catch(rule, &words))
}

/// What the steps of a script add up to.
struct ScriptSummary {
    /// The part of the decision that no allow rule lifts.
    limits: Decision,
    /// The part of the decision that an allow rule lifts.
    consent: Decision,
    /// The first step that is not known to be read-only.
    change: Option<String>,
    reads_unknown_paths: bool,
    /// Whether no step of the script, earlier or later, can make a file.
    only_reads: bool,
    /// The folders that the shell may be in by now. `None` stands for any folder.
    folders: Vec<Option<PathBuf>>,
}

/// How a command uses some paths.
#[derive(Clone, Copy)]
struct PathUse<'a> {
    /// The folder that relative paths start from, if it is known.
    folder: Option<&'a Path>,
    access: Access,
    /// The entries that the command goes through when a path is a folder, if it does so.
    below: Option<&'a FileSelection>,
    /// Whether only the deny and ask rules apply, and not the limits of the agent or the protected paths.
    rules_only: bool,
}

impl<'a> PathUse<'a> {
    fn new(folder: Option<&'a Path>, access: Access) -> Self {
        Self { folder, access, below: None, rules_only: false }
    }
}

impl Check<'_> {
    pub(super) fn bash(&self, text: &str) -> Decision {
        let scripts = scripts(text);
        let mut found = ScriptSummary {
            limits: self.restrictions(|rule| catches_as_written(rule, text, &scripts)),
            consent: Decision::Allow,
            change: None,
            reads_unknown_paths: false,
            only_reads: only_reads(&scripts[0]),
            folders: vec![Some(self.asker.cwd.into())],
        };
        self.check_script(&scripts[0], scripts[0].starts_with_cd, &mut found);
        // An inner script can only add limits: the command that starts its shell already needs consent.
        let mut consent = found.consent.clone();
        let change = found.change.clone();
        for inner in &scripts[1..] {
            self.check_script(inner, false, &mut found);
        }
        if found.reads_unknown_paths {
            self.check_loose_words(&scripts, &mut found);
        }
        let hides_paths = !self.route.is_unasked() && scripts.iter().any(|script| script.hides_paths);
        let mut rules = self.policy.deny.iter().chain(&self.policy.ask);
        if let Some(why) = scripts.iter().filter(|script| script.is_opaque).find_map(|script| script.unchecked)
            && let Some(rule) = rules.find(|rule| rule.command().is_some() || (hides_paths && rule.path.is_some()))
        {
            let why = format!("The command cannot be checked against the rule {}: {why}.", rule.text);
            found.limits.add(Decision::ask_always(why));
        }
        if self.route.is_unasked() {
            return found.limits;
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
                Decision::ask_because(AskCause::PlanMode, format!("Plan mode is on, and {change}."))
            }
            _ => Decision::Allow,
        };
        by_role.and(found.limits).and(consent)
    }

    /// With `starts_with_cd`, the script's first step is a `cd` that holds for all the rest.
    fn check_script(&self, script: &ShellScript, starts_with_cd: bool, found: &mut ScriptSummary) {
        for (index, step) in script.steps.iter().enumerate() {
            for folder in found.folders.clone() {
                let folder = folder.as_deref();
                let variables = StepVariables { script, step: index, folder, home: &self.policy.home };
                match step {
                    ShellStep::Run(command)
                        if command.source() == CD_TO_TOP
                            && script.unchecked.is_none()
                            && found.change.is_none()
                            && let Some(top) = folder.and_then(|it| self.policy.own_checkout_top(it)) =>
                    {
                        let words = [Word::plain("cd"), Word::plain(&top.to_string_lossy())];
                        self.check_command(command, &words, folder, found);
                        self.follow_cd(&words, folder, false, found);
                    }
                    ShellStep::Run(command) => {
                        for words in variables.instances(&command.words) {
                            let unwrapped = SimpleCommand { words, ..command.clone() }.unwrapped();
                            let words = self.expand(&unwrapped, folder);
                            self.check_command(command, &words, folder, found);
                            self.follow_cd(&words, folder, index == 0 && starts_with_cd, found);
                        }
                    }
                    ShellStep::ReadFrom(target) => self.check_redirect(target, Access::Read, variables, found),
                    ShellStep::WriteTo(target) => self.check_redirect(target, Access::Write, variables, found),
                }
            }
        }
    }

    fn expand(&self, words: &[Word], folder: Option<&Path>) -> Vec<Word> {
        words.iter().flat_map(|word| word.expand(folder, &self.policy.home)).collect()
    }

    fn check_redirect(&self, target: &Word, access: Access, variables: StepVariables, found: &mut ScriptSummary) {
        if access == Access::Write && !is_device(target) {
            found.change.get_or_insert_with(|| format!("> {}", target.source));
        }
        let mut targets = self.expand(&variables.instances(std::slice::from_ref(target)).concat(), variables.folder);
        for target in &mut targets {
            // Bash takes these paths for network connections, not for files.
            if target.text.starts_with("/dev/tcp/") || target.text.starts_with("/dev/udp/") {
                *target = Word::generated(&target.text);
            }
        }
        let consent = self.check_paths(&targets, PathUse::new(variables.folder, access), found);
        found.consent.add(consent);
    }

    /// `words` are those that the program of `command` gets, for one set of values of its variables.
    fn check_command(&self, command: &SimpleCommand, words: &[Word], folder: Option<&Path>, found: &mut ScriptSummary) {
        let mut kind = command.kind(&effect(words));
        let mut by_paths = Decision::Allow;
        let outermost = program(words);
        for words in invocations(words.to_vec()) {
            self.check_command_rules(&words, found);
            let effect = effect(&words);
            let folder = self.folder_of(&effect, folder);
            if program(&words) == "git" && folder.as_ref().is_some_and(|it| self.policy.has_foreign_git_config(it)) {
                kind = EffectKind::Other;
            }
            // A launcher such as `find -execdir` may start the program in another folder.
            let is_foreseeable = found.only_reads && program(&words) == outermost;
            if !effect.steering_files.is_empty() && (!is_foreseeable || self.may_be_steered(&effect, folder.as_deref()))
            {
                kind = EffectKind::Other;
            }
            // A sandboxed command may have made another repository, with hooks and settings of its choosing.
            if matches!(self.route, Route::Exempt(_))
                && program(&words) == "git"
                && folder.as_ref().is_none_or(|it| self.policy.is_foreign_repository(it))
            {
                found.limits.add(Decision::ask_because(AskCause::Sandbox, "It may not be the project's repository."));
            }
            by_paths.add(self.check_effect(&words, &effect, folder.as_deref(), found));
        }
        if kind != EffectKind::ReadOnly {
            found.change.get_or_insert_with(|| command.source());
            let sets_git_folder =
                |word: &Word| word.text.starts_with("GIT_DIR=") || word.text.starts_with("GIT_WORK_TREE=");
            if self.asker.worktree.is_some() && command.assignments.iter().chain(&command.words).any(sets_git_folder) {
                found.limits.add(self.stay_in_worktree());
            }
        }
        if !self.allow_rules().any(|rule| command.is_allowed_by(rule)) {
            let accepts_edits = matches!(self.asker.mode, Mode::AcceptEdits | Mode::Auto);
            found.consent.add(match kind {
                EffectKind::ReadOnly => by_paths,
                EffectKind::Edit if accepts_edits => by_paths,
                _ => Decision::ask(
                    format!("No rule allows `{}`.", excerpt(&command.source(), 80)),
                    Some(command.rule_to_offer()),
                ),
            });
        }
    }

    /// Whether a program could find one of its steering files. Those in the home folder are the user's own, unless
    /// agents work there.
    fn may_be_steered(&self, effect: &FileEffect, folder: Option<&Path>) -> bool {
        let Some(folder) = folder else { return true };
        let home = real(&self.policy.home);
        let is_home_open = self.policy.working_folders.iter().any(|working| home.starts_with(working));
        let mut folders = folder.ancestors().filter(|it| is_home_open || *it != home);
        folders.any(|folder| effect.steering_files.iter().any(|name| folder.join(name).exists()))
    }

    fn check_command_rules(&self, words: &[Word], found: &mut ScriptSummary) {
        found.limits.add(self.restrictions(|rule| catches(rule, words)));
        // A program whose name is unknown could also be one that reads a denied path.
        let is_any_program = !self.route.is_unasked() && words.first().is_some_and(Word::could_be_anything);
        let mut rules = self.policy.deny.iter().chain(&self.policy.ask);
        if let Some(rule) = rules.find(|rule| may_catch(rule, words) || (is_any_program && rule.path.is_some())) {
            let why =
                format!("Part of the command is known only when it runs, and could match the rule {}.", rule.text);
            found.limits.add(Decision::ask_always(why));
        }
    }

    /// Notes where a `cd` may lead. Unless the move `is_certain`, the shell may also still be where it was.
    fn follow_cd(&self, words: &[Word], folder: Option<&Path>, is_certain: bool, found: &mut ScriptSummary) {
        if !is_in("cd pushd popd", program(words)) {
            return;
        }
        let target = match &words[1..] {
            [path] if !path.text.starts_with(['-', '+']) && !path.could_be_anything() => self.locate(path, folder),
            _ => None,
        };
        // The shell takes `..` by name if it can, and else as the system does.
        let targets = target.map_or(vec![None], |place| vec![Some(real(&place.named)), Some(place.real)]);
        if is_certain && targets.iter().all(|target| target.as_deref().is_some_and(Path::is_dir)) {
            found.folders.clear();
        }
        for target in targets {
            let target = if found.folders.len() < MAX_FOLDERS { target } else { None };
            if !found.folders.contains(&target) {
                found.folders.push(target);
            }
        }
    }

    /// The folder that a program works in, when the shell is in `folder`.
    fn folder_of(&self, effect: &FileEffect, folder: Option<&Path>) -> Option<PathBuf> {
        match &effect.folder {
            Some(moved) if moved.is_unknown => None,
            Some(moved) => self.locate(moved, folder).map(|place| place.real),
            None => folder.map(real),
        }
    }

    /// Notes the limits on what a program touches, and returns whether its paths alone would let it run.
    fn check_effect(
        &self,
        words: &[Word],
        effect: &FileEffect,
        folder: Option<&Path>,
        found: &mut ScriptSummary,
    ) -> Decision {
        let leaves_worktree = match folder {
            Some(folder) => self.is_in_main_checkout(folder),
            None => self.asker.worktree.is_some() && program(words) == "git",
        };
        if leaves_worktree && effect.kind != EffectKind::ReadOnly {
            found.limits.add(self.stay_in_worktree());
        }
        let removes = is_in("rm rmdir", program(words));
        if removes && let Some(path) = effect.writes.iter().find(|path| self.is_critical(path, folder)) {
            found
                .limits
                .add(Decision::ask_always(format!("This removes {}, which always needs your approval.", path.text)));
        }
        let below = if effect.recurses { Some(&effect.selection) } else { None };
        let reading = PathUse::new(folder, Access::Read);
        let writing = PathUse::new(folder, Access::Write);
        let mut consent = match folder {
            Some(_) => self.check_paths(&[Word::plain(".")], reading, found),
            None => unknown_path(),
        };
        if program(words) == "cd" && effect.reads.iter().any(|path| path.is_unknown) {
            // Entering a folder reads no file. The paths that later commands use there count as unknown.
            return unknown_path();
        }
        consent.add(self.check_paths(&effect.reads, PathUse { below, ..reading }, found));
        // The folder that receives the files of `cp` or `mv` is not itself gone through.
        consent.add(self.check_paths(
            &effect.writes,
            PathUse { below: if removes { below } else { None }, ..writing },
            found,
        ));
        self.check_paths(&effect.outputs, PathUse { rules_only: true, ..writing }, found);
        consent
    }

    /// Notes the limits on `paths`, and returns whether the mode or a rule lets them be used.
    fn check_paths(&self, paths: &[Word], usage: PathUse, found: &mut ScriptSummary) -> Decision {
        let PathUse { folder, access, below, rules_only } = usage;
        let mut consent = Decision::Allow;
        for path in paths.iter().filter(|path| !is_device(path)) {
            // For an unknown word the place is a guess, which is good enough to deny by but not to allow by.
            let place = self.locate(path, folder);
            // Not every operand is a path, and one that names nothing gives nothing away.
            let named = place.as_ref().filter(|place| access == Access::Write || place.real.exists());
            if self.route.is_unasked() {
                // The sandbox enforces the rules on paths, so the text is read only to refuse or ask in good time.
                found.limits.add(named.map_or(Decision::Allow, |place| self.by_path_rules(place, access)));
                continue;
            }
            if let Some(place) = named {
                found.limits.add(if rules_only {
                    self.by_path_rules(place, access)
                } else {
                    self.limits(place, access)
                });
                if let Some(selection) = below
                    && !matches!(found.limits, Decision::Deny(_))
                {
                    found.limits.add(self.limits_below(place, selection, access));
                }
            }
            if place.is_some() && !path.is_unknown {
                consent.add(named.map_or(Decision::Allow, |place| self.consent(place, access)));
                continue;
            }
            let verdict = path.listing().map(|listing| self.check_listing(listing, folder, access, below.is_some()));
            if let Some(ListingVerdict::Bounded { limits, consent: for_listed }) = verdict {
                found.limits.add(limits);
                consent.add(for_listed);
                continue;
            }
            if place.is_none() || path.could_be_anything() {
                found.limits.add(self.by_path_rules_for_unknown(&excerpt(&path.source, 60), access));
            }
            found.reads_unknown_paths |= access == Access::Read;
            consent.add(unknown_path());
        }
        consent
    }

    /// A path that reaches a reader through a variable or a pipe is usually spelt out somewhere in the script.
    fn check_loose_words(&self, scripts: &[ShellScript], found: &mut ScriptSummary) {
        for command in scripts.iter().flat_map(ShellScript::commands) {
            let words = command.assignments.iter().map(Word::value).chain(command.words.iter().skip(1).cloned());
            let mut paths = self.expand(&words.collect::<Vec<_>>(), Some(self.asker.cwd));
            paths.retain(|path| !path.is_unknown);
            self.check_paths(&paths, PathUse::new(Some(self.asker.cwd), Access::Read), found);
        }
    }

    fn locate(&self, path: &Word, folder: Option<&Path>) -> Option<ResolvedPath> {
        let folder = if path.text.starts_with('/') { Path::new("/") } else { folder? };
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
