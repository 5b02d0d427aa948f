//! Runs command hooks, with Claude Code's input, exit codes and JSON answers.

use std::{
    collections::BTreeMap,
    io,
    path::{Path, PathBuf},
    sync::Arc,
};

use serde_json::{Value, json};

use crate::{
    config::{Hook, HookKind, Hooks},
    permissions::rule_matches,
    process::{Captured, Scope, Spec},
    session::{Mode, format},
};

/// In characters, for each text that a hook gives to the model or the user.
const LONGEST_TEXT: usize = 10_000;

/// Where an event happens.
#[derive(Clone)]
pub struct HookContext {
    pub session_id: String,
    pub transcript_path: PathBuf,
    pub cwd: PathBuf,
    /// Where the session started.
    pub project_dir: PathBuf,
    pub mode: Mode,
    /// A subagent's id and type.
    pub agent: Option<(String, String)>,
    pub scope: Scope,
}

#[derive(Clone, Copy, Debug)]
pub enum HookEvent<'a> {
    PreToolUse {
        tool: &'a str,
        input: &'a Value,
        id: &'a str,
    },
    PostToolUse {
        tool: &'a str,
        input: &'a Value,
        id: &'a str,
        response: &'a str,
    },
    PostToolUseFailure {
        tool: &'a str,
        input: &'a Value,
        id: &'a str,
        error: &'a str,
    },
    PermissionRequest {
        tool: &'a str,
        input: &'a Value,
    },
    UserPromptSubmit {
        prompt: &'a str,
    },
    /// `active`: the agent is going on because such a hook blocked its last stop.
    Stop {
        active: bool,
        last_message: &'a str,
    },
    SubagentStart,
    SubagentStop {
        active: bool,
        last_message: &'a str,
        transcript_path: &'a str,
    },
    /// `source` is `startup`, `resume`, `clear` or `compact`.
    SessionStart {
        source: &'a str,
        model: &'a str,
    },
    /// `reason` is `clear`, `prompt_input_exit` or `other`.
    SessionEnd {
        reason: &'a str,
    },
    /// `trigger` is `manual` or `auto`.
    PreCompact {
        trigger: &'a str,
        instructions: &'a str,
    },
}

/// What the hooks of one event said, taken together.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct HookOutcome {
    /// Why the call, prompt, stop or compaction must not go ahead. After a call, a complaint for the model.
    pub block: Option<String>,
    /// Why the agent must stop altogether.
    pub halt: Option<String>,
    pub permission: Option<HookPermission>,
    pub updated_input: Option<Value>,
    pub updated_output: Option<String>,
    /// For the model.
    pub context: Vec<String>,
    pub user_messages: Vec<String>,
}

/// The strictest last.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum HookPermission {
    Allow,
    Ask,
    Deny(String),
}

/// Runs the hooks that match, side by side. With none it returns at once.
pub async fn run(sets: &[Arc<Hooks>], context: &HookContext, event: HookEvent<'_>) -> HookOutcome {
    let kind = event.kind();
    let home = Path::new(context.scope.variable("HOME").unwrap_or("/"));
    let mut hooks: Vec<&Hook> = Vec::new();
    for hook in sets.iter().flat_map(|set| set.matching(kind, event.subject(context))) {
        let is_met = |rule: &String| {
            event.call().is_some_and(|(tool, input)| rule_matches(rule, tool, input, &context.cwd, home))
        };
        let is_repeat = |other: &&Hook| {
            (&other.command, &other.args, folders(other, context), other.detached)
                == (&hook.command, &hook.args, folders(hook, context), hook.detached)
        };
        if hook.condition.as_ref().is_none_or(is_met) && !hooks.iter().any(is_repeat) {
            hooks.push(hook);
        }
    }
    let mut outcome = HookOutcome::default();
    if hooks.is_empty() {
        return outcome;
    }
    let input = event.input(context).to_string();
    let (detached, awaited): (Vec<_>, Vec<_>) = hooks.into_iter().partition(|hook| hook.detached);
    for hook in detached {
        let (scope, spec) = (context.scope.clone(), spec(hook, context, &input));
        tokio::spawn(async move { scope.capture(spec).await });
    }
    let runs = awaited.iter().map(|hook| context.scope.capture(spec(hook, context, &input)));
    for (hook, result) in awaited.iter().zip(futures::future::join_all(runs).await) {
        outcome.hear(kind, hook, result);
    }
    outcome
}

fn folders(hook: &Hook, context: &HookContext) -> BTreeMap<String, String> {
    let mut folders = hook.folders.clone();
    folders.entry("CLAUDE_PROJECT_DIR".into()).or_insert_with(|| context.project_dir.display().to_string());
    folders
}

fn spec(hook: &Hook, context: &HookContext, input: &str) -> Spec {
    let env: Vec<_> = folders(hook, context).into_iter().collect();
    // With no shell to do it, the folders are filled in here.
    let fill = |word: &String| {
        env.iter().fold(word.clone(), |word, (name, value)| word.replace(&format!("${{{name}}}"), value))
    };
    // An agent's worktree may be gone by the time it has stopped.
    let cwd = if context.cwd.is_dir() { &context.cwd } else { &context.project_dir };
    let spec = match &hook.args {
        Some(args) => Spec::new(&fill(&hook.command), args.iter().map(fill), cwd),
        None => Spec::new("bash", ["-c", &hook.command], cwd),
    };
    Spec { env, stdin: format!("{input}\n").into_bytes(), timeout: hook.timeout, ..spec }
}

impl<'a> HookEvent<'a> {
    fn kind(self) -> HookKind {
        match self {
            Self::PreToolUse { .. } => HookKind::PreToolUse,
            Self::PostToolUse { .. } => HookKind::PostToolUse,
            Self::PostToolUseFailure { .. } => HookKind::PostToolUseFailure,
            Self::PermissionRequest { .. } => HookKind::PermissionRequest,
            Self::UserPromptSubmit { .. } => HookKind::UserPromptSubmit,
            Self::Stop { .. } => HookKind::Stop,
            Self::SubagentStart => HookKind::SubagentStart,
            Self::SubagentStop { .. } => HookKind::SubagentStop,
            Self::SessionStart { .. } => HookKind::SessionStart,
            Self::SessionEnd { .. } => HookKind::SessionEnd,
            Self::PreCompact { .. } => HookKind::PreCompact,
        }
    }

    fn call(self) -> Option<(&'a str, &'a Value)> {
        match self {
            Self::PreToolUse { tool, input, .. }
            | Self::PostToolUse { tool, input, .. }
            | Self::PostToolUseFailure { tool, input, .. }
            | Self::PermissionRequest { tool, input } => Some((tool, input)),
            _ => None,
        }
    }

    /// What a matcher sees.
    fn subject(self, context: &'a HookContext) -> Option<&'a str> {
        match self {
            Self::SubagentStart | Self::SubagentStop { .. } => context.agent.as_ref().map(|(_, kind)| kind.as_str()),
            Self::SessionStart { source: cause, .. }
            | Self::SessionEnd { reason: cause }
            | Self::PreCompact { trigger: cause, .. } => Some(cause),
            _ => self.call().map(|(tool, _)| tool),
        }
    }

    fn input(self, context: &HookContext) -> Value {
        let mut fields = match self {
            Self::PreToolUse { id, .. } => json!({"tool_use_id": id}),
            Self::PostToolUse { id, .. } => json!({"tool_use_id": id}),
            Self::PostToolUseFailure { id, error, .. } => json!({"tool_use_id": id, "error": error}),
            Self::PermissionRequest { .. } | Self::SubagentStart => json!({}),
            Self::UserPromptSubmit { prompt } => json!({"prompt": prompt}),
            Self::Stop { active, last_message } => {
                json!({"stop_hook_active": active, "last_assistant_message": last_message})
            }
            Self::SubagentStop { active, last_message, transcript_path } => {
                json!({"stop_hook_active": active, "last_assistant_message": last_message, "agent_transcript_path": transcript_path})
            }
            Self::SessionStart { source, model } => json!({"source": source, "model": model}),
            Self::SessionEnd { reason } => json!({"reason": reason}),
            Self::PreCompact { trigger, instructions } => {
                json!({"trigger": trigger, "custom_instructions": instructions})
            }
        };
        fields["session_id"] = context.session_id.as_str().into();
        fields["transcript_path"] = context.transcript_path.to_string_lossy().into();
        fields["cwd"] = context.cwd.to_string_lossy().into();
        fields["permission_mode"] = context.mode.name().into();
        fields["hook_event_name"] = self.kind().name().into();
        if let Some((id, kind)) = &context.agent {
            fields["agent_id"] = id.as_str().into();
            fields["agent_type"] = kind.as_str().into();
        }
        if let Some((tool, input)) = self.call() {
            fields["tool_name"] = tool.into();
            fields["tool_input"] = input.clone();
            // Guards match on the path, which Claude Code always gives them whole.
            if let Some(path) = input["file_path"].as_str().filter(|path| !path.starts_with('~')) {
                fields["tool_input"]["file_path"] =
                    context.cwd.join(path).components().collect::<PathBuf>().to_string_lossy().into();
            }
        }
        if let Self::PostToolUse { tool, response, .. } = self {
            fields["tool_response"] = response_object(tool, &fields["tool_input"]["file_path"], response);
        }
        fields
    }
}

/// Scripts pick fields such as `stdout` and `filePath` out of a response, and `jq` fails on a plain string.
fn response_object(tool: &str, path: &Value, text: &str) -> Value {
    match tool {
        "Bash" => json!({"stdout": text, "stderr": "", "interrupted": false}),
        "Read" => json!({"type": "text", "file": {"filePath": path, "content": text}}),
        "Write" | "Edit" => json!({"filePath": path, "success": true}),
        _ => json!({"content": [{"type": "text", "text": text}]}),
    }
}

impl HookOutcome {
    fn hear(&mut self, kind: HookKind, hook: &Hook, result: io::Result<Captured>) {
        let name = format!("the {} hook `{}`", kind.name(), format::excerpt(&hook.command, 60));
        let failure = match result {
            Ok(captured) => self.read(kind, &name, &captured).err(),
            Err(error) => Some(format!("did not start: {error}")),
        };
        match failure.map(|failure| format!("{name} {failure}")) {
            Some(message) if hook.blocks_on_failure => self.object(kind, message),
            Some(message) => self.user_messages.push(message),
            None => {}
        }
    }

    /// The error says how the hook failed.
    fn read(&mut self, kind: HookKind, name: &str, captured: &Captured) -> Result<(), String> {
        let code = captured.code.ok_or("timed out")?;
        let (stdout, stderr) = (captured.stdout.trim(), capped(&captured.stderr));
        let answer = stdout.starts_with('{').then(|| serde_json::from_str::<Value>(stdout));
        if let Some(Ok(answer)) = &answer {
            self.answer(kind, name, answer);
        }
        let is_heard = matches!(kind, HookKind::UserPromptSubmit | HookKind::SessionStart);
        match (code, answer) {
            (2, _) => self.object(kind, stderr.unwrap_or_else(|| format!("blocked by {name}"))),
            (_, Some(Ok(_))) => {}
            (0, _) if is_heard => self.context.extend(capped(stdout)),
            (0, None) => {}
            (0, Some(Err(error))) => return Err(format!("printed JSON that is not valid: {error}")),
            _ => {
                return Err(format!(
                    "failed with exit code {code}{}",
                    stderr.map(|text| format!(": {text}")).unwrap_or_default()
                ));
            }
        }
        Ok(())
    }

    fn answer(&mut self, kind: HookKind, name: &str, answer: &Value) {
        let text = |value: &Value| value.as_str().and_then(capped);
        let reason = |value: &Value| text(value).unwrap_or_else(|| format!("blocked by {name}"));
        let word = |value: &Value| value.as_str().unwrap_or_default().trim().to_ascii_lowercase();
        let specific = &answer["hookSpecificOutput"];
        if answer["continue"] == false {
            self.halt = Some(text(&answer["stopReason"]).unwrap_or_else(|| format!("stopped by {name}")));
        }
        self.user_messages.extend(text(&answer["systemMessage"]));
        self.context.extend(text(&specific["additionalContext"]));
        match word(&answer["decision"]).as_str() {
            "block" | "deny" => self.object(kind, reason(&answer["reason"])),
            "approve" if kind == HookKind::PreToolUse => self.permit(HookPermission::Allow),
            _ => {}
        }
        let (decision, why, input) = match kind {
            HookKind::PreToolUse => {
                (&specific["permissionDecision"], &specific["permissionDecisionReason"], &specific["updatedInput"])
            }
            HookKind::PermissionRequest => {
                let decision = &specific["decision"];
                if decision["interrupt"] == true {
                    self.halt = Some(reason(&decision["message"]));
                }
                (&decision["behavior"], &decision["message"], &decision["updatedInput"])
            }
            HookKind::PostToolUse => {
                let output = [&specific["updatedToolOutput"], &specific["updatedMCPToolOutput"]]
                    .into_iter()
                    .find(|output| !output.is_null());
                let output = output.map(|output| output.as_str().map_or_else(|| output.to_string(), String::from));
                self.updated_output = output.or(self.updated_output.take());
                return;
            }
            _ => return,
        };
        match word(decision).as_str() {
            "" => {}
            "allow" => self.permit(HookPermission::Allow),
            "deny" | "block" => self.permit(HookPermission::Deny(reason(why))),
            // Also `defer`, and any word that we do not know: the user decides.
            _ => self.permit(HookPermission::Ask),
        }
        if input.is_object() {
            self.updated_input = Some(input.clone());
        }
    }

    fn permit(&mut self, permission: HookPermission) {
        self.permission = self.permission.take().max(Some(permission));
    }

    /// Blocks the event or, if it is one that cannot be blocked, tells the user.
    fn object(&mut self, kind: HookKind, reason: String) {
        use HookKind::{PermissionRequest, SessionEnd, SessionStart, SubagentStart};
        if matches!(kind, PermissionRequest | SubagentStart | SessionStart | SessionEnd) {
            self.user_messages.push(reason);
        } else {
            self.block = Some(self.block.take().map(|earlier| earlier + "\n").unwrap_or_default() + &reason);
        }
    }
}

/// `None` for a blank text.
fn capped(text: &str) -> Option<String> {
    let text = text.trim();
    let cut = text.char_indices().nth(LONGEST_TEXT).map(|(end, _)| format!("{}…", &text[..end]));
    (!text.is_empty()).then(|| cut.unwrap_or_else(|| text.into()))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{config::testing::Machine, process::Processes};

    /// Runs these groups of hooks, as the user's settings would hold them, for one event.
    async fn hear(machine: &Machine, groups: Value, event: HookEvent<'_>) -> HookOutcome {
        machine.write("~/.claude/settings.json", json!({"hooks": {event.kind().name(): groups}}).to_string());
        let env = [("PATH".into(), "/usr/bin:/bin".into()), ("ANTHROPIC_API_KEY".into(), "secret".into())];
        let context = HookContext {
            session_id: "s1".into(),
            transcript_path: "/t/main.jsonl".into(),
            cwd: machine.environment.cwd.clone(),
            project_dir: machine.environment.cwd.clone(),
            mode: Mode::Plan,
            agent: Some(("a1".into(), "Explore".into())),
            scope: Processes::new(None).scope("test", Arc::new(env.into())),
        };
        run(&[machine.load().settings.hooks], &context, event).await
    }

    fn commands(commands: &[&str]) -> Value {
        json!([{"hooks": commands.iter().map(|command| json!({"type": "command", "command": command})).collect::<Vec<_>>()}])
    }

    fn prints(answer: Value) -> String {
        format!("echo '{answer}'")
    }

    async fn before_bash(groups: Value) -> HookOutcome {
        let input = json!({"command": "git push"});
        hear(&Machine::new(), groups, HookEvent::PreToolUse { tool: "Bash", input: &input, id: "t1" }).await
    }

    #[tokio::test]
    async fn a_hook_gets_the_event_and_the_project_but_no_credentials() {
        let machine = Machine::new();
        let cwd = &machine.environment.cwd;
        let input = json!({"file_path": "./a.txt"});
        let event = HookEvent::PreToolUse { tool: "Write", input: &input, id: "t1" };
        hear(&machine, commands(&[r#"cat > "$CLAUDE_PROJECT_DIR/seen$ANTHROPIC_API_KEY""#]), event).await;
        let seen: Value = serde_json::from_slice(&std::fs::read(cwd.join("seen")).unwrap()).unwrap();
        let expected = json!({
            "session_id": "s1", "transcript_path": "/t/main.jsonl", "cwd": cwd, "permission_mode": "plan",
            "hook_event_name": "PreToolUse", "agent_id": "a1", "agent_type": "Explore",
            "tool_name": "Write", "tool_input": {"file_path": cwd.join("a.txt")}, "tool_use_id": "t1",
        });
        assert_eq!(seen, expected);
    }

    #[tokio::test]
    async fn a_response_has_the_fields_that_scripts_read() {
        let (machine, input) = (Machine::new(), json!({"command": "date"}));
        let event = HookEvent::PostToolUse { tool: "Bash", input: &input, id: "t1", response: "noon" };
        let outcome = hear(&machine, commands(&["cat >&2; exit 2"]), event).await;
        let seen: Value = serde_json::from_str(&outcome.block.unwrap()).unwrap();
        assert_eq!(seen["tool_response"]["stdout"], "noon");
    }

    #[tokio::test]
    async fn only_exit_code_two_blocks_and_no_answer_undoes_it() {
        let allows = prints(json!({"hookSpecificOutput": {"permissionDecision": "allow"}}));
        assert_eq!(
            before_bash(commands(&[&format!("{allows}; echo no >&2; exit 2")])).await.block.as_deref(),
            Some("no")
        );
        let failed = before_bash(commands(&["echo oops >&2; exit 1"])).await;
        assert!(failed.block.is_none() && failed.user_messages[0].ends_with("failed with exit code 1: oops"));
        let start = hear(&Machine::new(), commands(&["echo no >&2; exit 2"]), HookEvent::SubagentStart).await;
        assert_eq!(start, HookOutcome { user_messages: vec!["no".into()], ..HookOutcome::default() });
    }

    #[tokio::test]
    async fn a_timeout_blocks_only_if_the_hook_asks_for_that() {
        for action in ["continue", "block"] {
            let outcome =
                before_bash(json!([{"hooks": [{"command": "sleep 600", "timeout": 0.01, "onFailure": action}]}])).await;
            assert_eq!(outcome.block.is_some(), action == "block");
            assert!(outcome.block.iter().chain(&outcome.user_messages).any(|text| text.ends_with("timed out")));
        }
    }

    #[tokio::test]
    async fn the_strictest_decision_wins() {
        let decides = |decision| {
            prints(json!({"hookSpecificOutput": {"permissionDecision": decision, "permissionDecisionReason": "why"}}))
        };
        let outcome = before_bash(commands(&[&decides("ask"), &decides("deny"), &decides("allow")])).await;
        assert_eq!(outcome.permission, Some(HookPermission::Deny("why".into())));
        assert_eq!(
            before_bash(commands(&[&decides("defer"), &decides("allow")])).await.permission,
            Some(HookPermission::Ask)
        );
    }

    #[tokio::test]
    async fn an_answer_can_halt_rewrite_and_inform() {
        let answer = json!({
            "continue": false, "stopReason": "enough", "systemMessage": "note",
            "hookSpecificOutput": {"updatedInput": {"command": "true"}, "additionalContext": "fact"},
        });
        let expected = HookOutcome {
            halt: Some("enough".into()),
            updated_input: Some(json!({"command": "true"})),
            context: vec!["fact".into()],
            user_messages: vec!["note".into()],
            ..HookOutcome::default()
        };
        assert_eq!(before_bash(commands(&[&prints(answer)])).await, expected);
    }

    #[tokio::test]
    async fn a_permission_request_is_answered_in_json() {
        let answer = prints(json!({"hookSpecificOutput": {"decision": {"behavior": "deny", "message": "not here"}}}));
        let event = HookEvent::PermissionRequest { tool: "Bash", input: &Value::Null };
        let outcome = hear(&Machine::new(), commands(&[&answer]), event).await;
        assert_eq!(outcome.permission, Some(HookPermission::Deny("not here".into())));
    }

    #[tokio::test]
    async fn plain_output_is_context_only_for_a_prompt_and_a_repeated_hook_runs_once() {
        let hooks = || commands(&["echo fact", "echo fact", "yes x | head -c 50000"]);
        let context = hear(&Machine::new(), hooks(), HookEvent::UserPromptSubmit { prompt: "hi" }).await.context;
        assert_eq!(context.iter().map(|text| text.chars().count()).collect::<Vec<_>>(), [4, LONGEST_TEXT + 1]);
        assert_eq!(before_bash(hooks()).await, HookOutcome::default());
    }

    #[tokio::test]
    async fn matchers_and_conditions_choose_the_hooks() {
        let cases = [
            ("Edit|Bash", "Bash(git *)", true),
            ("^Ba.*", "Bash", true),
            ("*", "Bash(npm *)", false),
            ("Bas", "Bash", false),
        ];
        for (matcher, condition, runs) in cases {
            let groups = json!([{"matcher": matcher, "hooks": [{"command": "exit 2", "if": condition}]}]);
            assert_eq!(before_bash(groups).await.block.is_some(), runs, "{matcher} {condition}");
        }
    }

    #[tokio::test]
    async fn args_reach_the_program_without_a_shell() {
        let groups = json!([{"hooks": [{"command": "echo", "args": ["$(date); *"]}]}]);
        let outcome = hear(&Machine::new(), groups, HookEvent::SessionStart { source: "startup", model: "m" }).await;
        assert_eq!(outcome.context, ["$(date); *"]);
    }
}
