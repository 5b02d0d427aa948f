//! Bash: a command in a fresh shell.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use futures::FutureExt;
use serde_json::{Value, json};
use tokio_util::task::AbortOnDropHandle;

use super::{
    Background, Context, Input, Output, STOPPED, input,
    live_output::LiveOutput,
    sandbox::{self, SandboxedCommand},
    spool::{Spool, keep_end},
};
use crate::{
    permissions::{self, LEAVE_FIELD, NETWORK_FIELD},
    process::{Child, OutputChunk, Spec, with_timeout},
    session::{ToolSpec, format},
};

/// In milliseconds: the default, and the most that a call can ask for.
const FOREGROUND_TIMEOUT: (usize, usize) = (120_000, 600_000);
const BACKGROUND_TIMEOUT: (usize, usize) = (1_800_000, 7_200_000);
const FOLDER_BYTES: usize = 4_096;
const NOTICE_BYTES: usize = 2_000;
/// The longest argument that Linux passes to a program.
const MAX_COMMAND: usize = 128 * 1024 - 1;

const SHELL_VARIABLES: [(&str, &str); 4] = [
    // The policy knows which files rg skips by default, and a configuration file could change that.
    ("RIPGREP_CONFIG_PATH", ""),
    // Nobody is there to close an editor, so git keeps the text that it would have offered.
    ("GIT_EDITOR", "true"),
    ("GIT_SEQUENCE_EDITOR", "true"),
    // Scripts that were written for Claude Code tell by this that an agent runs them.
    ("CLAUDECODE", "1"),
];

/// Both of the command's streams go to one pipe, to keep their order. The other pipe then carries its last folder.
const WRAPPER: &str = r#"exec 3>&2 2>&1; eval "shift; $1" 3>&-; { set -- $?; pwd >&3; exit $1; } 2>/dev/null"#;

pub fn spec() -> ToolSpec {
    let description = "Run a command in a fresh bash, with no terminal or input. Variables do not persist; cd persists \
        only for the main agent. timeout is in ms (default 120000, max 600000). With run_in_background it returns at \
        once and you are told when it ends, so do not poll; it is ended after 30 minutes, or with your last reply if \
        you are a subagent or run unattended. Prefer the \
        file tools to cat, grep, find and sed.";
    input::spec(
        "Bash",
        description,
        1,
        &[("command", "string"), ("timeout", "integer"), ("run_in_background", "boolean"), ("description", "string")],
    )
}

/// Adds the sandbox to Bash's spec. A session without one does not pay for these words.
pub fn describe_sandbox(spec: &mut ToolSpec) {
    spec.edit(|fields| {
        if let Value::String(description) = &mut fields["description"] {
            description.push_str(sandbox::GUIDE);
        }
        for field in [NETWORK_FIELD, LEAVE_FIELD] {
            fields["input_schema"]["properties"][field] = json!({"type": "boolean"});
        }
    });
}

/// A command that has been started.
struct ShellProcess<'a> {
    command: &'a str,
    child: Child,
    sandboxed: Option<Arc<SandboxedCommand>>,
}

pub async fn run(context: &Context, input: Input<'_>) -> Result<Output, String> {
    let command = input.required("command")?;
    if command.len() > MAX_COMMAND {
        return Err("The command is over 128 KB. Write it to a file and run that.".into());
    }
    let is_background = input.flag("run_in_background")? == Some(true);
    let setting = |name, usual| context.scope.variable(name).and_then(|text| text.trim().parse().ok()).unwrap_or(usual);
    let (default, most) = if is_background {
        BACKGROUND_TIMEOUT
    } else {
        (setting("BASH_DEFAULT_TIMEOUT_MS", FOREGROUND_TIMEOUT.0), setting("BASH_MAX_TIMEOUT_MS", FOREGROUND_TIMEOUT.1))
    };
    let timeout =
        input.number("timeout")?.filter(|timeout| *timeout > 0).map_or(default, |asked| asked.min(most.max(default)));
    let timeout = Duration::from_millis(timeout as u64);
    context.go_on()?;
    if let Some(folder) = context.cwd.ancestors().find(|folder| folder.is_dir()).filter(|it| *it != context.cwd) {
        let gone = format!("{} no longer exists, so the command did not run.", context.cwd.display());
        let cwd = if context.policy.is_in_working_folder(folder) { Some(folder.to_owned()) } else { None };
        return Ok(Output { cwd, ..Output::error(gone) });
    }
    let _outside = match (&context.sandbox, &context.reach) {
        (Some(sandbox), None) => Some(sandbox.begin_outside_command()),
        _ => None,
    };
    let shell = start(context, command).await.map_err(|error| format!("The command did not run: {error}."))?;
    if is_background { background(context, shell, timeout) } else { foreground(context, shell, timeout).await }
}

async fn start<'a>(context: &Context, command: &'a str) -> Result<ShellProcess<'a>, String> {
    let spec = shell_spec(&["-c", WRAPPER, "bash", command], command, &context.cwd);
    let (spec, sandboxed) = context.confine(spec).await?;
    if context.cancel.is_cancelled() {
        return Err("it was stopped".into());
    }
    let mut child = context.scope.spawn(&spec).map_err(|error| error.to_string())?;
    child.stdin = None;
    if let Some(sandboxed) = &sandboxed {
        child.keep_until_end(sandboxed.clone());
    }
    Ok(ShellProcess { command, child, sandboxed })
}

/// What the model must know of the sandbox once a command has ended. `errors` is the stream that the command itself
/// cannot write to, on which the sandbox reports that it could not be set up.
async fn sandbox_remarks(sandboxed: &Arc<SandboxedCommand>, failed_output: Option<&str>, errors: &[u8]) -> Vec<String> {
    let errors = String::from_utf8_lossy(errors);
    let mut remarks = sandboxed.finish().await;
    if errors.starts_with("bwrap:") || errors.starts_with("sandbox-exec:") {
        remarks.push(format!("[The sandbox could not be set up, so the command did not run. {}]", errors.trim()));
    }
    remarks.extend(failed_output.and_then(|output| sandboxed.hint(output)));
    remarks
}

/// How to start bash with `arguments`, which make it run `command`, so that it does what the policy took it to do.
pub fn shell_spec(arguments: &[&str], command: &str, cwd: &Path) -> Spec {
    let env = SHELL_VARIABLES.map(|(name, value)| (name.into(), value.into())).into();
    Spec { env, guards_git: permissions::may_run_git_unasked(command), ..Spec::new("bash", arguments, cwd) }
}

async fn foreground(context: &Context, shell: ShellProcess<'_>, timeout: Duration) -> Result<Output, String> {
    let ShellProcess { command, mut child, sandboxed } = shell;
    let mut spool = Spool::new(&context.spill_dir);
    let mut folder = Vec::new();
    let live = LiveOutput::default();
    let keep = |progress: OutputChunk| match progress {
        OutputChunk::Stdout(bytes) => {
            spool.push(bytes);
            live.push(bytes);
        }
        OutputChunk::Stderr(bytes) => keep_end(&mut folder, bytes, FOLDER_BYTES),
    };
    let outcome = tokio::select! {
        ended = with_timeout(timeout, child.follow(keep)) => match ended {
            Some(code) => code.map_err(|error| format!("The command was lost: {error}.")),
            None => Err(format!("{} Give a longer timeout, or set run_in_background.", timed_out(timeout))),
        },
        () = context.cancel.cancelled() => Err(STOPPED.into()),
        () = live.forward(|text| (context.progress)(text)) => Err(STOPPED.into()),
    };
    // A stop does its own waiting, for all of the agent's processes at once.
    if !context.cancel.is_cancelled() {
        child.end().await;
    }
    let is_error = !(outcome == Ok(0) || (outcome == Ok(1) && answers_no_with_1(command)));
    let ending = match outcome {
        Ok(0) => None,
        Ok(code) => Some(format!("Exit code {code}")),
        Err(why) => Some(why),
    };
    let (cwd, remark) = match String::from_utf8_lossy(&folder).lines().last().filter(|folder| folder.starts_with('/')) {
        Some(folder) => moved_to(context, folder),
        None => (None, None),
    };
    let printed = Some(spool.into_text().trim_end().to_owned()).filter(|text| !text.is_empty());
    let mut of_sandbox = Vec::new();
    if let Some(sandboxed) = &sandboxed
        && !context.cancel.is_cancelled()
    {
        // The exit code of a pipeline or a list is that of its last command alone.
        let may_have_failed = is_error || command.contains(['|', ';', '\n']);
        let failed_output = if may_have_failed { printed.as_deref() } else { None };
        of_sandbox = sandbox_remarks(sandboxed, failed_output, &folder).await;
    }
    let parts: Vec<String> = [printed, ending, remark].into_iter().flatten().chain(of_sandbox).collect();
    let text = if parts.is_empty() { "(no output)".into() } else { parts.join("\n") };
    Ok(Output { is_error, cwd, ..Output::text(text) })
}

fn moved_to(context: &Context, folder: &str) -> (Option<PathBuf>, Option<String>) {
    let real = |path| context.policy.place(path, &context.cwd).real;
    match real(folder) {
        folder if folder == real(".") || !folder.is_dir() => (None, None),
        folder if context.policy.is_in_working_folder(&folder) => (Some(folder), None),
        _ => (None, Some(format!("[The next command starts in {} again.]", context.cwd.display()))),
    }
}

fn timed_out(timeout: Duration) -> String {
    format!("It timed out after {} s and was ended.", timeout.as_secs_f64())
}

/// Whether the command ends in a program, such as grep, whose exit code 1 is an answer and not a failure.
fn answers_no_with_1(command: &str) -> bool {
    let words = shlex::split(command).unwrap_or_default();
    let last = words
        .rsplit(|word| matches!(word.as_str(), "|" | "||" | "&&") || word.ends_with(';'))
        .next()
        .unwrap_or_default();
    let is_alone = !command.trim().contains('\n') && !words.iter().any(|word| word == "&&");
    is_alone
        && last
            .first()
            .is_some_and(|name| matches!(name.as_str(), "grep" | "rg" | "find" | "diff" | "cmp" | "test" | "["))
}

fn background(context: &Context, shell: ShellProcess, timeout: Duration) -> Result<Output, String> {
    let ShellProcess { command, mut child, sandboxed } = shell;
    let (mut spool, path) = Spool::to_file(&context.spill_dir)
        .map_err(|error| format!("The command was ended, because its output cannot be saved: {error}."))?;
    let id = path.file_stem().unwrap_or_default().to_string_lossy().into_owned();
    let whereabouts = format!("Its output is in {}", path.display());
    let started = format!("Running in the background as {id}; TaskStop ends it. {whereabouts}");
    let name = format!("Background command {id} (`{}`)", format::excerpt(command, 80));
    let output = LiveOutput::default();
    let live = output.clone();
    let task = tokio::spawn(async move {
        let mut errors = Vec::new();
        let keep = |progress: OutputChunk| match progress {
            OutputChunk::Stdout(bytes) => {
                spool.push(bytes);
                live.push(bytes);
            }
            OutputChunk::Stderr(bytes) => keep_end(&mut errors, bytes, NOTICE_BYTES),
        };
        let ended = with_timeout(timeout, child.follow(keep)).await;
        let has_failed = !matches!(ended, Some(Ok(0)));
        let ending = match ended {
            Some(Ok(code)) => format!("Exit code {code}."),
            Some(Err(error)) => format!("It was lost: {error}."),
            None => timed_out(timeout),
        };
        child.end().await;
        let last = spool.last(NOTICE_BYTES);
        let mut parts = vec![match last.is_empty() {
            true => format!("{ending} It printed nothing."),
            false => format!("{ending} {whereabouts} and ends with:\n{last}"),
        }];
        if let Some(sandboxed) = &sandboxed {
            parts.extend(sandbox_remarks(sandboxed, if has_failed { Some(&last) } else { None }, &errors).await);
        }
        parts.join("\n")
    });
    let ended =
        AbortOnDropHandle::new(task).map(move |notice| format!("{name} has ended. {}", notice.unwrap_or_default()));
    Ok(Output { background: Some(Background { id, ended: ended.boxed(), output }), ..Output::text(started) })
}
