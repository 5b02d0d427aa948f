//! Hooks as they are configured. The runtime runs them.

use std::{collections::BTreeMap, time::Duration};

use serde_json::{Map, Value};

use super::matcher::Matcher;
use crate::config::{
    parse::{
        fields::{self, items},
        loader::ConfigSource,
        schema::KeyValue,
    },
    spelling,
    trust::quote,
};

/// Claude Code's events that brood does not raise.
const UNSUPPORTED_EVENTS: &str = "PostCompact PostToolBatch UserPromptExpansion StopFailure Interrupt \
    PreModelSwitch PostModelSwitch PermissionDenied Setup Elicitation \
    ElicitationResult ConfigChange WorktreeCreate WorktreeRemove InstructionsLoaded CwdChanged FileChanged \
    DirectoryAdded MessageDisplay PreSkillShellCommand";

/// The events at which brood runs hooks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum HookKind {
    PreToolUse,
    PostToolUse,
    PostToolUseFailure,
    PermissionRequest,
    UserPromptSubmit,
    Notification,
    Stop,
    SubagentStart,
    SubagentStop,
    SessionStart,
    SessionEnd,
    PreCompact,
    TeammateIdle,
    TaskCreated,
    TaskCompleted,
}

impl HookKind {
    const ALL: [Self; 15] = [
        Self::PreToolUse,
        Self::PostToolUse,
        Self::PostToolUseFailure,
        Self::PermissionRequest,
        Self::UserPromptSubmit,
        Self::Notification,
        Self::Stop,
        Self::SubagentStart,
        Self::SubagentStop,
        Self::SessionStart,
        Self::SessionEnd,
        Self::PreCompact,
        Self::TeammateIdle,
        Self::TaskCreated,
        Self::TaskCompleted,
    ];

    /// The event's name in the settings and in a hook's input.
    pub fn name(self) -> &'static str {
        match self {
            Self::PreToolUse => "PreToolUse",
            Self::PostToolUse => "PostToolUse",
            Self::PostToolUseFailure => "PostToolUseFailure",
            Self::PermissionRequest => "PermissionRequest",
            Self::UserPromptSubmit => "UserPromptSubmit",
            Self::Notification => "Notification",
            Self::Stop => "Stop",
            Self::SubagentStart => "SubagentStart",
            Self::SubagentStop => "SubagentStop",
            Self::SessionStart => "SessionStart",
            Self::SessionEnd => "SessionEnd",
            Self::PreCompact => "PreCompact",
            Self::TeammateIdle => "TeammateIdle",
            Self::TaskCreated => "TaskCreated",
            Self::TaskCompleted => "TaskCompleted",
        }
    }

    fn is_about_a_tool(self) -> bool {
        matches!(self, Self::PreToolUse | Self::PostToolUse | Self::PostToolUseFailure | Self::PermissionRequest)
    }

    fn default_timeout(self) -> Duration {
        match self {
            Self::UserPromptSubmit => Duration::from_secs(30),
            Self::SessionEnd => Duration::from_millis(1_500),
            _ => Duration::from_secs(600),
        }
    }
}

/// A list of hooks, in the order in which they were configured.
#[derive(Clone, Debug, Default)]
pub struct Hooks(Vec<Hook>);

/// One command hook.
#[derive(Clone, Debug)]
pub struct Hook {
    pub kind: HookKind,
    pub command: String,
    /// If there are arguments, `command` is a program that is run without a shell.
    pub args: Option<Vec<String>>,
    pub timeout: Duration,
    /// A permission rule that the tool call must match.
    pub condition: Option<String>,
    /// The hook runs in the background, and its answer is not read.
    pub detached: bool,
    /// If the hook fails, that counts as a refusal.
    pub blocks_on_failure: bool,
    /// The variables that name the folders of the hook's project or plugin.
    pub folders: BTreeMap<String, String>,
    matcher: Matcher,
    /// The hook is from an agent's or a skill's own file, where `Stop` also means `SubagentStop`.
    of_agent: bool,
}

impl Hooks {
    /// The hooks to run at an event. `subject` is what a matcher is compared with, for the events that have one: a
    /// tool, an agent type or a cause.
    pub fn matching<'a>(&'a self, kind: HookKind, subject: Option<&'a str>) -> impl Iterator<Item = &'a Hook> {
        self.0.iter().filter(move |hook| match (hook.kind, kind) {
            (HookKind::Stop, HookKind::SubagentStop) => hook.of_agent,
            (own, kind) => own == kind && subject.is_none_or(|subject| hook.matcher.matches(subject)),
        })
    }

    /// Adds `others` after these hooks.
    pub(super) fn append(&mut self, others: Hooks) {
        self.0.extend(others.0);
    }

    /// Whether any of the hooks runs before a tool call, and so can refuse it.
    pub fn guards_tools(&self) -> bool {
        self.matching(HookKind::PreToolUse, None).next().is_some()
    }

    /// Marks the hooks as coming from an agent's or a skill's own file.
    pub fn of_agent(mut self) -> Self {
        for hook in &mut self.0 {
            hook.of_agent = true;
        }
        self
    }

    /// Gives each hook the variables that name its plugin's folders.
    pub fn of_plugin(mut self, folders: &BTreeMap<String, String>) -> Self {
        for hook in &mut self.0 {
            hook.folders.extend(folders.clone());
        }
        self
    }

    /// Keeps only the hooks that `source` is trusted to run.
    pub fn admitted(mut self, source: &mut ConfigSource) -> Self {
        self.0.retain(|hook| {
            let words: Vec<_> =
                [&hook.command].into_iter().chain(hook.args.iter().flatten()).map(|word| quote(word)).collect();
            let limits = [hook.matcher.written(), hook.condition.as_ref()];
            let limits: String = limits.into_iter().flatten().map(|limit| format!(" for {}", quote(limit))).collect();
            source.admits(&format!("run {} at {}{limits}", words.join(" "), hook.kind.name()))
        });
        self
    }
}

/// Reads the value of a `hooks` key. Other programs' formats, such as `pre:` and `post:` scripts, get only a warning.
pub fn read(entry: &KeyValue, source: &mut ConfigSource) -> Hooks {
    let mut reader = HookReader { source, line: entry.line, hooks: Vec::new() };
    match &entry.value {
        Value::Object(events) => reader.events(events),
        Value::Null | Value::Bool(false) => {}
        Value::Array(items) if items.is_empty() => {}
        Value::String(text) if text.trim().is_empty() => {}
        other => {
            let text = other.to_string();
            let kind = HookKind::ALL.into_iter().find(|kind| text.to_lowercase().contains(&kind.name().to_lowercase()));
            reader.report_invalid(
                kind,
                "`hooks` cannot be read: it must map each event to a list; check its indentation and quotes",
            );
        }
    }
    Hooks(reader.hooks)
}

struct HookReader<'a, 'b> {
    source: &'a mut ConfigSource<'b>,
    line: Option<usize>,
    hooks: Vec<Hook>,
}

impl HookReader<'_, '_> {
    /// Reports a hook that cannot be read. A `PreToolUse` hook is a restriction, so for that event the report is an
    /// error.
    fn report_invalid(&mut self, kind: Option<HookKind>, message: impl Into<String>) {
        match kind {
            Some(HookKind::PreToolUse) => self.source.error(self.line, message),
            Some(_) => self.source.notice(self.line, message),
            None => self.source.warn(self.line, message),
        }
    }

    fn events(&mut self, events: &Map<String, Value>) {
        let start = self.line;
        let mut foreign = Vec::new();
        for (name, groups) in events {
            let named = |name: &str| HookKind::ALL.into_iter().find(|kind| spelling::is_same_word(kind.name(), name));
            if let Some(kind) = named(name) {
                self.line = self.source.line_of(name).or(start);
                for group in items(groups) {
                    self.group(kind, group);
                }
            } else if UNSUPPORTED_EVENTS.split_whitespace().any(|event| event == name) {
                self.report_unsupported_event(name, groups, start);
            } else if let Some(intended) = spelling::misspelt(name, HookKind::ALL.map(HookKind::name)) {
                self.line = self.source.line_of(name).or(start);
                self.report_invalid(
                    named(intended),
                    format!("`{name}` is not a hook event; did you mean `{intended}`?"),
                );
            } else if let Some(kind) = HookKind::ALL.into_iter().find(|kind| groups.get(kind.name()).is_some()) {
                self.report_invalid(
                    Some(kind),
                    format!("`{}` belongs straight under `hooks`, not in `{name}`", kind.name()),
                );
            } else if items(groups).iter().any(|group| group.get("hooks").is_some()) {
                self.report_unsupported_event(name, groups, start);
            } else {
                foreign.push(format!("`{name}`"));
            }
        }
        if !foreign.is_empty() {
            let names = foreign.join(", ");
            self.source
                .warn(start, format!("not run, as these are no hook events: {names}; use one such as PreToolUse"));
        }
    }

    fn report_unsupported_event(&mut self, event: &str, groups: &Value, start: Option<usize>) {
        let mut handlers = items(groups).iter().flat_map(|group| items(group.get("hooks").unwrap_or(group)));
        if handlers.any(|handler| !is_broods_hook(handler)) {
            let message = format!("brood does not run {event} hooks; they work in Claude Code only");
            self.source.notice(self.source.line_of(event).or(start), message);
        }
    }

    /// Reads one item of an event's list: a matcher, and the handlers that it applies to.
    fn group(&mut self, kind: HookKind, group: &Value) {
        let written = match &group["matcher"] {
            Value::Array(names) => names.iter().filter_map(Value::as_str).collect::<Vec<_>>().join("|"),
            // If this were read as no matcher, a hook that approves one tool would approve them all.
            Value::Object(_) => return self.report_invalid(Some(kind), "a `matcher` must be text, as in `Edit|Write`"),
            other => fields::scalar(other).unwrap_or_default(),
        };
        let Ok(matcher) = Matcher::new(&written) else {
            let message =
                format!("the matcher `{written}` is not a regular expression; list the names, as in `Edit|Write`");
            return self.report_invalid(Some(kind), message);
        };
        if kind.is_about_a_tool()
            && let Some(why) = matcher.why_it_misses_calls()
        {
            self.source.notice(self.line, format!("the {} matcher `{written}` misses calls: {why}", kind.name()));
        }
        // A handler that stands directly in the event's list, without a group around it, is accepted too.
        for handler in items(group.get("hooks").unwrap_or(group)).iter().filter(|handler| !is_broods_hook(handler)) {
            self.handler(kind, &matcher, handler);
        }
    }

    fn handler(&mut self, kind: HookKind, matcher: &Matcher, handler: &Value) {
        let text =
            |key| fields::scalar(&handler[key]).map(|text| text.trim().to_owned()).filter(|text| !text.is_empty());
        let event = kind.name();
        let other_type = text("type").filter(|name| !name.eq_ignore_ascii_case("command"));
        if let Some(other) = other_type.or(text("shell").filter(|shell| shell.eq_ignore_ascii_case("powershell"))) {
            let message =
                format!("a {event} hook of the kind `{other}` is not run; brood runs only `command` hooks, in bash");
            return self.source.notice(self.line, message);
        }
        let Some(command) = text("command") else {
            let message =
                format!(r#"a {event} hook has no command; write {{"hooks": [{{"type": "command", "command": "…"}}]}}"#);
            return self.report_invalid(Some(kind), message);
        };
        let seconds =
            text("timeout").map(|text| text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok()));
        let timeout = seconds.flatten().filter(|timeout| !timeout.is_zero());
        if seconds.is_some() && timeout.is_none() {
            self.source.warn(self.line, format!("a {event} hook's `timeout` must be a number of seconds above 0"));
        }
        let is_on = |key| text(key).and_then(|text| spelling::parse_bool(&text)) == Some(true);
        self.hooks.push(Hook {
            kind,
            command,
            args: handler["args"].as_array().map(|args| args.iter().filter_map(fields::scalar).collect()),
            timeout: timeout.unwrap_or(kind.default_timeout()),
            condition: text("if"),
            detached: is_on("async") || is_on("asyncRewake"),
            blocks_on_failure: text("onFailure").is_some_and(|action| action.eq_ignore_ascii_case("block")),
            folders: self
                .source
                .project_dir()
                .iter()
                .map(|folder| ("CLAUDE_PROJECT_DIR".into(), folder.display().to_string()))
                .collect(),
            matcher: matcher.clone(),
            of_agent: false,
        });
    }
}

/// Whether `brood hook install` added this handler. It serves Claude Code's sessions, and brood's own sessions skip it.
fn is_broods_hook(handler: &Value) -> bool {
    let command = handler["command"].as_str().unwrap_or_default().trim_end();
    command.trim_end_matches(" 2>/dev/null || true").ends_with(" hook answer")
}
