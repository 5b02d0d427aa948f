//! The command line. Flags keep Claude Code's names and meanings.

use std::path::PathBuf;

use clap::{Args, CommandFactory, FromArgMatches, Parser, Subcommand, ValueEnum};

use super::commands::usage::UsageArguments;
use crate::{
    config::{Flags, SessionOptions},
    session::{Engine, Mode, SessionId},
};

const ADDED_TASKS: [&str; 5] = ["attach", "board", "changes", "end", "usage"];

/// Run a coding agent with parallel subagents, or watch Claude Code's, in one live tree.
#[derive(Parser)]
#[command(name = "brood", version, args_override_self = true)]
pub struct Arguments {
    #[command(subcommand)]
    pub task: Option<CliCommand>,
    /// The first prompt
    pub prompt: Option<String>,
    /// Print the answer and exit, without the screen; piped input joins the prompt
    #[arg(short, long)]
    pub print: bool,
    /// Start the session with no screen and print its id; `brood attach` opens it
    #[arg(long = "bg", conflicts_with = "print")]
    pub background: bool,
    /// With -p, what to print
    #[arg(long, value_enum, default_value_t, value_name = "FORMAT", ignore_case = true, requires = "print")]
    pub output_format: OutputFormat,
    /// Reopen this folder's latest session
    #[arg(short, long = "continue", conflicts_with = "resume")]
    pub continue_latest: bool,
    /// Reopen a session by any unique part of its id; alone, choose from the list
    #[arg(short, long, value_name = "SESSION")]
    pub resume: Option<Option<String>>,
    /// With -p and --continue or --resume, go on in a copy of the session
    #[arg(long, requires = "print")]
    pub fork_session: bool,
    /// With -p, the id of the new session
    #[arg(long, value_name = "UUID", value_parser = session_id, requires = "print")]
    pub session_id: Option<SessionId>,
    /// dark, light, high-contrast, terminal, or the name of another theme
    #[arg(long, global = true)]
    pub theme: Option<String>,
    /// Write more to the log file, which `brood doctor` names
    #[arg(long, global = true)]
    pub verbose: bool,
    #[command(flatten)]
    session: SessionArguments,
    #[command(flatten)]
    files: FileArguments,
}

#[derive(Args)]
#[command(next_help_heading = "Session")]
struct SessionArguments {
    /// What runs a new session: api, or claude for your installed Claude Code; also BROOD_ENGINE
    #[arg(long)]
    engine: Option<Engine>,
    /// sonnet (the default), opus, haiku, fable, or a model's id
    #[arg(long)]
    model: Option<String>,
    /// How hard the model thinks
    #[arg(long, value_parser = ["low", "medium", "high", "xhigh", "max"], ignore_case = true)]
    effort: Option<String>,
    /// Run the whole session as this agent
    #[arg(long, value_name = "NAME")]
    agent: Option<String>,
    /// default, acceptEdits, plan, dontAsk, bypassPermissions or auto
    #[arg(long, value_name = "MODE")]
    permission_mode: Option<Mode>,
    /// Ask nothing; deny rules still hold
    #[arg(long)]
    dangerously_skip_permissions: bool,
    /// Run commands without asking, in a sandbox that has no network and writes only in the working folders
    #[arg(long, global = true)]
    sandbox: bool,
    /// Replace the main conversation's system prompt
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    system_prompt: Option<String>,
    /// Add to the main conversation's system prompt
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    append_system_prompt: Option<String>,
    /// End the main conversation after this many requests
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
    max_turns: Option<u64>,
    /// Start no request once this many dollars are spent, subagents included
    #[arg(long, value_name = "USD", value_parser = dollars)]
    max_budget_usd: Option<f64>,
}

#[derive(Args)]
#[command(next_help_heading = "Configuration")]
struct FileArguments {
    /// Agent definitions: a JSON object, or a file of one
    #[arg(long, global = true, value_name = "JSON")]
    agents: Option<String>,
    /// Rules for what may run without asking, such as "Bash(git *)" Edit
    #[arg(long = "allowedTools", alias = "allowed-tools", value_name = "RULE", num_args = 1..)]
    allowed_tools: Vec<String>,
    /// Rules for what may never run
    #[arg(long = "disallowedTools", alias = "disallowed-tools", value_name = "RULE", num_args = 1..)]
    disallowed_tools: Vec<String>,
    /// More folders to work in
    #[arg(long, global = true, value_name = "FOLDER", num_args = 1..)]
    add_dir: Vec<PathBuf>,
    /// More settings: a JSON object, or a file of one
    #[arg(long, global = true, value_name = "JSON")]
    settings: Option<String>,
    /// MCP servers: JSON objects, or files of them
    #[arg(long, global = true, value_name = "JSON", num_args = 1..)]
    mcp_config: Vec<String>,
    /// Let this project's hooks, servers, variables and allow rules take effect
    #[arg(long, global = true)]
    trust: bool,
}

#[derive(Clone, Copy, Default, PartialEq, ValueEnum)]
pub enum OutputFormat {
    #[default]
    Text,
    Json,
    StreamJson,
}

#[derive(Subcommand)]
pub enum CliCommand {
    /// Tour this folder with a scripted model: no key, no network, no file changed
    Demo,
    /// Open a session with every control, by default the latest that is running; one that has ended is resumed
    Attach { session: Option<String> },
    /// Show every live session of brood and Claude Code, those that need you first
    Board,
    /// Stop a session's work and end its process
    End { session: String },
    /// Follow a session of brood or Claude Code; by default the latest active one
    Watch {
        session: Option<String>,
        /// Pause the session's agents once this many dollars are spent
        #[arg(long, value_name = "USD", value_parser = dollars)]
        max_budget_usd: Option<f64>,
    },
    /// List the sessions of brood and Claude Code, newest first
    Sessions {
        #[arg(long)]
        json: bool,
    },
    /// Print a session's tree and bill
    Show {
        session: String,
        #[arg(long)]
        json: bool,
    },
    /// Print what the sessions of brood and Claude Code have spent, by default in the last 30 days
    Usage(UsageArguments),
    /// List the files that a session changed, and who changed each
    Changes {
        session: String,
        #[arg(long)]
        json: bool,
    },
    /// Stop an agent and its descendants, or all of a session's subagents
    Stop { session: String, agent: Option<String> },
    /// List the agent definitions and their problems
    Agents {
        /// Exit with 1 if there is an error
        #[arg(long)]
        check: bool,
        #[arg(long)]
        json: bool,
    },
    /// Opt in to stopping, pausing, steering and approving in Claude Code's own sessions
    #[command(subcommand)]
    Hook(HookCommand),
    /// Check the endpoint, the settings and the terminal
    Doctor,
    /// Print completions for a shell
    Completions { shell: clap_complete::Shell },
    /// Print the licences of the embedded syntax definitions
    Licenses,
}

#[derive(Subcommand)]
pub enum HookCommand {
    /// Add brood's hooks to Claude Code's user settings
    Install,
    /// Remove them again
    Uninstall,
    #[command(hide = true)]
    Answer,
}

fn dollars(text: &str) -> Result<f64, String> {
    let amount = text.trim().trim_start_matches('$').parse().ok().filter(|usd: &f64| usd.is_finite() && *usd > 0.0);
    amount.ok_or_else(|| "give an amount above zero, such as 5 or 0.50".into())
}

fn session_id(text: &str) -> Result<SessionId, String> {
    let id = uuid::Uuid::try_parse(text.trim()).map_err(|_| "give a UUID, such as `uuidgen` prints")?;
    Ok(SessionId::new(id.to_string()))
}

impl Arguments {
    /// Parses the process's arguments, or exits with a message. After `-p` or `--bg`, the name of a subcommand that
    /// release 0.1 did not have is a prompt, as it was then.
    pub fn of_process() -> Self {
        if let Some(name) = std::env::args_os().find_map(|word| ADDED_TASKS.into_iter().find(|name| word == *name)) {
            // clap cannot remove a subcommand, so this one gets a name that no argument can be.
            let command =
                Self::command().mut_subcommands(|task| if task.get_name() == name { task.name("\0") } else { task });
            if let Ok(arguments) = command.try_get_matches().and_then(|matches| Self::from_arg_matches(&matches))
                && (arguments.print || arguments.background)
            {
                return arguments;
            }
        }
        Self::parse()
    }

    pub fn flags(&self) -> Flags {
        let files = &self.files;
        Flags {
            agents: files.agents.clone(),
            settings: files.settings.clone(),
            mcp_config: files.mcp_config.clone(),
            add_dirs: files.add_dir.clone(),
            allowed_tools: files.allowed_tools.clone(),
            disallowed_tools: files.disallowed_tools.clone(),
            trust: files.trust,
        }
    }

    pub fn options(&self) -> SessionOptions {
        let session = &self.session;
        SessionOptions {
            flags: self.flags(),
            engine: session.engine,
            is_claude_offered: false,
            model: session.model.clone().filter(|model| !model.trim().is_empty()),
            effort: session.effort.as_deref().map(str::to_lowercase),
            agent: session.agent.clone(),
            mode: session.dangerously_skip_permissions.then_some(Mode::BypassPermissions).or(session.permission_mode),
            sandbox: session.sandbox,
            session_id: self.session_id.clone(),
            system_prompt: session.system_prompt.clone(),
            append_system_prompt: session.append_system_prompt.clone(),
            max_turns: session.max_turns,
            max_budget_usd: session.max_budget_usd,
            attended: !self.print,
            verbose: self.verbose,
        }
    }
}
