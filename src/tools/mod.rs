//! The tools that act on the world, one a file, and MCP. Whether a call may run is decided before it gets here.

mod bash;
mod edit;
mod file;
mod folder;
mod glob;
mod grep;
mod input;
mod live_output;
pub mod mcp;
mod picture;
mod read;
mod sandbox;
mod seen;
mod spool;
#[cfg(test)]
mod tests;
mod web;
mod write;

use std::{
    path::{Path, PathBuf},
    sync::{Arc, Mutex},
};

pub use bash::{describe_sandbox, shell_spec};
pub use folder::list_folder;
use futures::{FutureExt, future::BoxFuture};
pub use input::Input;
pub use sandbox::Sandbox;
pub use seen::Seen;
use serde_json::Value;
use tokio_util::sync::CancellationToken;

use crate::{
    permissions::{Policy, Reach},
    process::ProcessScope,
    session::{FileTouch, Preview, ResultContent, Tool, ToolClass, ToolSpec},
};

/// What the tools need to know of the agent that calls them.
#[derive(Clone)]
pub struct Context {
    pub cwd: PathBuf,
    pub policy: Arc<Policy>,
    pub scope: ProcessScope,
    pub sandbox: Option<Arc<Sandbox>>,
    /// What a shell command may do, if it is to run in the sandbox.
    pub reach: Option<Reach>,
    pub seen: Seen,
    pub shared: Shared,
    /// The folder for output that is too long to return. It is made on first use.
    pub spill_dir: PathBuf,
    /// This callback gets a running command's output, a little at a time and with floods thinned out.
    pub progress: Arc<dyn Fn(&str) + Send + Sync>,
    /// Cancelling makes a call return at once with what it has. Dropping the call's future also ends it.
    pub cancel: CancellationToken,
}

/// What all the agents of a session have in common.
#[derive(Clone, Default)]
pub struct Shared {
    /// This lock is held from reading a file to replacing it.
    writing: Arc<Mutex<()>>,
    http: Arc<web::WebClients>,
}

#[derive(Default)]
pub struct Output {
    /// The result for the model, which is never empty.
    pub content: ResultContent,
    pub is_error: bool,
    pub file: Option<FileTouch>,
    /// Where a command's `cd` led, if that is in the working folders.
    pub cwd: Option<PathBuf>,
    pub background: Option<Background>,
}

/// A command that goes on after its call has returned. Dropping `ended` ends it.
pub struct Background {
    pub id: String,
    /// What to tell the model when it has ended.
    pub ended: BoxFuture<'static, String>,
    pub output: live_output::LiveOutput,
}

impl Output {
    pub fn text(text: impl Into<String>) -> Self {
        Self { content: ResultContent::Text(text.into()), ..Self::default() }
    }

    pub fn error(text: impl Into<String>) -> Self {
        Self { is_error: true, ..Self::text(text) }
    }

    fn picture(bytes: &[u8], format: image::ImageFormat) -> Result<Self, String> {
        Ok(Self { content: ResultContent::Blocks(picture::blocks(bytes, format)?), ..Self::default() })
    }

    fn touching(self, path: &Path, changed: bool) -> Self {
        Self { file: Some(FileTouch { path: path.to_string_lossy().into_owned(), changed }), ..self }
    }
}

/// What carries out a call of a tool.
type Runner = for<'a> fn(&'a Context, Input<'a>) -> BoxFuture<'a, Result<Output, String>>;
/// What works out the change that a call would make to a file.
type Planner = fn(&Context, Input) -> Result<file::FileChange, String>;

/// The spec and the runner of a tool, or `None` for the tools that the runtime carries out.
fn implementation(tool: Tool) -> Option<(fn() -> ToolSpec, Runner)> {
    Some(match tool {
        Tool::Read => (read::spec, |context, input| read::run(context, input).boxed()),
        Tool::Write => (write::spec, |context, input| change_file(context, write::plan, input).boxed()),
        Tool::Edit => (edit::spec, |context, input| change_file(context, edit::plan, input).boxed()),
        Tool::Glob => (glob::spec, |context, input| glob::run(context, input).boxed()),
        Tool::Grep => (grep::spec, |context, input| grep::run(context, input).boxed()),
        Tool::Bash => (bash::spec, |context, input| bash::run(context, input).boxed()),
        Tool::WebFetch => (web::fetch_spec, |context, input| web::fetch(context, input).boxed()),
        Tool::WebSearch => (web::search_spec, |_, _| web::refuse_search().boxed()),
        Tool::TodoWrite
        | Tool::Skill
        | Tool::Agent
        | Tool::SendMessage
        | Tool::TaskStop
        | Tool::TaskCreate
        | Tool::TaskGet
        | Tool::TaskList
        | Tool::TaskUpdate
        | Tool::AskUserQuestion
        | Tool::ExitPlanMode => return None,
    })
}

/// The specs of the tools in this module, in the order that they are offered.
pub fn specs() -> Vec<ToolSpec> {
    Tool::ALL.into_iter().filter_map(implementation).map(|(spec, _)| spec()).collect()
}

/// Carries out a call. A failure becomes an output that tells the model what went wrong.
pub async fn run(context: &Context, tool: &str, input: &Value) -> Output {
    match Tool::named(tool).and_then(implementation) {
        Some((_, run)) => run(context, Input(input)).await.unwrap_or_else(Output::error),
        None => Output::error(format!("There is no tool named {tool}.")),
    }
}

/// Runs a `!` command of the user's for at most ten minutes, and returns it with its output.
pub async fn run_users_command(context: &Context, command: &str) -> String {
    let output = run(context, "Bash", &serde_json::json!({"command": command, "timeout": 600_000})).await;
    format!("! {command}\n{}", output.content.text())
}

/// What an approval shows of a call. This reads and compares files, so it must not run on the agents' thread.
pub fn preview(context: &Context, tool: &str, input: &Value) -> Preview {
    let text = |key: &str| input[key].as_str().unwrap_or_default().to_owned();
    let as_json = || serde_json::to_string_pretty(input).unwrap_or_default();
    let diff = |plan: Planner| match plan(context, Input(input)) {
        Ok(change) => change.preview(),
        Err(error) => Preview::Text(format!("{}\n\nAs things stand it would fail: {error}", as_json())),
    };
    match Tool::named(tool) {
        Some(Tool::Bash) => Preview::Command(text("command")),
        Some(Tool::Read) => Preview::Text(text("file_path")),
        Some(Tool::WebFetch) => Preview::Text(text("url")),
        Some(Tool::Write) => diff(write::plan),
        Some(Tool::Edit) => diff(edit::plan),
        // The whole input is a true preview of any other call.
        _ => Preview::Text(as_json()),
    }
}

/// The regular file that a call would create or replace, with its links resolved. The runtime saves a checkpoint of it.
pub fn written_path(context: &Context, tool: &str, input: &Value) -> Option<PathBuf> {
    if ToolClass::of(tool) != Some(ToolClass::WritesFiles) {
        return None;
    }
    let place = file::target(context, Input(input)).ok()?;
    file::inspect(&place).ok()?;
    Some(place.real)
}

async fn change_file(context: &Context, plan: Planner, input: Input<'_>) -> Result<Output, String> {
    let input = input.0.clone();
    off_thread(context, move |context| {
        let _alone = context.shared.writing.lock();
        let change = plan(context, Input(&input))?;
        context.go_on()?;
        change.apply(&context.seen)
    })
    .await
}

/// Runs blocking work. The work cannot be aborted, so its token is cancelled when the caller goes away.
async fn off_thread<T: Send + 'static>(
    context: &Context,
    work: impl FnOnce(&Context) -> Result<T, String> + Send + 'static,
) -> Result<T, String> {
    let context = Context { cancel: context.cancel.child_token(), ..context.clone() };
    let _cancel_on_drop = context.cancel.clone().drop_guard();
    let task = tokio::task::spawn_blocking(move || context.go_on().and_then(|()| work(&context)));
    task.await.map_err(|error| format!("The tool failed: {error}"))?
}

impl Context {
    fn go_on(&self) -> Result<(), String> {
        if self.cancel.is_cancelled() { Err(STOPPED.into()) } else { Ok(()) }
    }

    /// A path as the model would write it.
    fn shorten<'a>(&self, path: &'a Path) -> std::path::Display<'a> {
        path.strip_prefix(&self.cwd).unwrap_or(path).display()
    }
}

const STOPPED: &str = "Stopped before it finished.";
