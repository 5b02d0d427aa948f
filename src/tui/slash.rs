//! The table of slash commands, and the arguments that they take.

use super::keys::KeyAction;
use crate::{protocol::Catalog, session::Budget};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SlashAction {
    /// What a key does. One of the tree's keys applies to the agent named, or else to the one that is open.
    Key(KeyAction),
    AddFolder,
    Budget,
    Clear,
    Close,
    Compact,
    Definitions,
    Detach,
    Effort,
    Exit,
    Export,
    Filter,
    Init,
    Interrupt,
    Memory,
    Mode,
    Model,
    Mouse,
    New,
    Pause,
    Permissions,
    Pin,
    Plan,
    Rename,
    Rewind,
    Sandbox,
    Servers,
    StatusLine,
    Subtask,
    Terminate,
    Theme,
    TurnLimit,
    Unpause,
    Usage,
}

pub struct Slash {
    pub name: &'static str,
    /// `<required>` or `[optional]`.
    pub argument: &'static str,
    pub action: SlashAction,
    pub help: &'static str,
    /// Whether a user's own command or skill of the same name wins.
    gives_way: bool,
}

const fn slash(name: &'static str, argument: &'static str, action: SlashAction, help: &'static str) -> Slash {
    Slash { name, argument, action, help, gives_way: false }
}

/// A command that release 0.1 did not have. Users may have taken its name since, so it gives way to theirs.
const fn added(name: &'static str, argument: &'static str, action: SlashAction, help: &'static str) -> Slash {
    Slash { gives_way: true, ..slash(name, argument, action, help) }
}

pub const AGENT: &str = "[agent]";
/// The argument of `/effort` that goes back to what the settings say.
pub const USUAL_EFFORT: &str = "auto";

/// The commands, the most wanted first, which is the order of the popup before anything is typed.
pub const SLASHES: &[Slash] = &[
    slash("help", "", SlashAction::Key(KeyAction::Help), "Keys and commands"),
    slash("context", AGENT, SlashAction::Key(KeyAction::Context), "What fills an agent's context window"),
    slash("cost", "", SlashAction::Key(KeyAction::Cost), "What each agent and each model has cost"),
    slash("subtask", "<task>", SlashAction::Subtask, "Fork the conversation to do a task in the background"),
    slash("agents", "", SlashAction::Definitions, "Agent definitions: run, edit, create"),
    slash("sessions", "", SlashAction::Key(KeyAction::Sessions), "The session list"),
    added("board", "", SlashAction::Key(KeyAction::Board), "Every live session, those that need you first"),
    slash("timeline", "", SlashAction::Key(KeyAction::Timeline), "Every agent as a bar in time"),
    added("usage", "", SlashAction::Usage, "What all sessions have spent, by day, project or model"),
    added("team", "", SlashAction::Key(KeyAction::Team), "The team: its members, tasks and messages"),
    slash("model", "<name>", SlashAction::Model, "Change the model"),
    slash("mode", "<mode>", SlashAction::Mode, "Change the permission mode"),
    added("plan", "[task]", SlashAction::Plan, "Switch to plan mode, and plan this task"),
    added("effort", "<level>", SlashAction::Effort, "Change how hard the model thinks"),
    added("permissions", "", SlashAction::Permissions, "Every permission rule with its source; revoke an always"),
    added("add-dir", "<folder>", SlashAction::AddFolder, "Let the agents work in one more folder"),
    added("init", "[wish]", SlashAction::Init, "Have the model write this project's CLAUDE.md"),
    added("memory", "<file>", SlashAction::Memory, "Edit CLAUDE.md or another file of instructions"),
    added("sandbox", "[off]", SlashAction::Sandbox, "Run commands in a sandbox, without asking"),
    slash("theme", "[name]", SlashAction::Theme, "Preview and choose a theme"),
    slash("open", AGENT, SlashAction::Key(KeyAction::Open), "Open an agent's transcript"),
    slash("stop", AGENT, SlashAction::Key(KeyAction::Stop), "Stop an agent and the agents under it"),
    slash("stop-all", "", SlashAction::Key(KeyAction::StopAll), "Stop every background agent"),
    slash("pause", AGENT, SlashAction::Pause, "Pause an agent and the agents under it, or everything"),
    slash("unpause", AGENT, SlashAction::Unpause, "Unpause an agent and the agents under it, or everything"),
    slash("resume", AGENT, SlashAction::Key(KeyAction::Resume), "Resume an agent; with none, list the sessions"),
    slash("interrupt", "", SlashAction::Interrupt, "Interrupt the foreground turn"),
    slash("background", "", SlashAction::Key(KeyAction::Background), "Send the foreground agents to the background"),
    slash("budget", "[amount]", SlashAction::Budget, "Cap the session, or the open agent: $5, 500k tokens, none"),
    slash("turns", "[limit]", SlashAction::TurnLimit, "Set the open agent's turn limit: a number, or none"),
    slash("answer", "", SlashAction::Key(KeyAction::Answer), "Go to the approval or question that waits"),
    slash("alarm", "", SlashAction::Key(KeyAction::NextAlarm), "Select the next alarm or question"),
    slash("sort", "", SlashAction::Key(KeyAction::Sort), "Sort the tree by spend, window or age"),
    slash("filter", "[text]", SlashAction::Filter, "Filter the tree"),
    slash("copy", AGENT, SlashAction::Key(KeyAction::CopyReport), "Copy a report, or the last reply"),
    slash("diff", AGENT, SlashAction::Key(KeyAction::Diff), "What the session changed, and who did"),
    slash("save", AGENT, SlashAction::Key(KeyAction::SaveAgent), "Save an agent that has run as an agent file"),
    slash("tab", "", SlashAction::Key(KeyAction::NextTab), "The open agent's next tab"),
    slash(
        "transcript",
        "",
        SlashAction::Key(KeyAction::Browse),
        "Move into the transcript, to unfold, search and copy",
    ),
    added(
        "zoom",
        "",
        SlashAction::Key(KeyAction::Zoom),
        "Give the conversation the whole screen, or bring the tree back",
    ),
    slash("todos", "", SlashAction::Key(KeyAction::Todos), "Show or hide the todo list"),
    slash("compact", "[focus]", SlashAction::Compact, "Summarise the conversation to free its window"),
    slash("clear", "", SlashAction::Clear, "Start the conversation afresh"),
    slash("rewind", "", SlashAction::Rewind, "Go back to an earlier prompt"),
    slash("new", "[folder]", SlashAction::New, "Start another session; this one goes on working"),
    added("detach", "", SlashAction::Detach, "Quit, and leave every session running"),
    added("close", "", SlashAction::Close, "End this session, or stop watching it"),
    added("resume-all", "", SlashAction::Key(KeyAction::ResumeAll), "Resume every agent that was interrupted"),
    slash("next", "", SlashAction::Key(KeyAction::NextSession), "Switch to the next open session"),
    slash("rename", "<title>", SlashAction::Rename, "Rename this session"),
    slash(
        "pin",
        "[off]",
        SlashAction::Pin,
        "Keep this session at the top of the list, and never delete it for its age",
    ),
    slash("export", "[path]", SlashAction::Export, "Write this session as Markdown"),
    slash("demo", "", SlashAction::Key(KeyAction::Demo), "Run the scripted demo"),
    slash("mcp", "", SlashAction::Servers, "MCP servers and their tools"),
    slash("statusline", "[wish]", SlashAction::StatusLine, "Have an agent set up a status line"),
    slash("editor", "", SlashAction::Key(KeyAction::Editor), "Write a prompt in `$EDITOR`"),
    slash("history", "", SlashAction::Key(KeyAction::SearchHistory), "Search earlier prompts"),
    slash("mouse", "", SlashAction::Mouse, "Let the terminal select text with the mouse, or take the mouse back"),
    slash("redraw", "", SlashAction::Key(KeyAction::Redraw), "Draw the screen afresh"),
    slash("suspend", "", SlashAction::Key(KeyAction::Suspend), "Suspend; `fg` comes back"),
    slash("terminate", "", SlashAction::Terminate, "End a watched Claude Code process"),
    slash("exit", "", SlashAction::Exit, "Quit"),
];

/// brood's commands, without those that give way to one in this catalog.
pub fn in_force(catalog: &Catalog) -> impl Iterator<Item = &'static Slash> {
    let is_taken = |name: &str| catalog.commands.iter().any(|custom| custom.name.eq_ignore_ascii_case(name));
    SLASHES.iter().filter(move |slash| !(slash.gives_way && is_taken(slash.name)))
}

pub fn find(name: &str, catalog: &Catalog) -> Option<&'static Slash> {
    let name = if name.eq_ignore_ascii_case("quit") { "exit" } else { name };
    in_force(catalog).find(|slash| slash.name.eq_ignore_ascii_case(name))
}

/// A command's name and its argument. A path such as `/etc/hosts` is no command.
pub fn split(text: &str) -> Option<(&str, &str)> {
    let text = text.trim_start().strip_prefix('/')?;
    let (name, argument) = text.split_once(char::is_whitespace).unwrap_or((text, ""));
    if name.contains(['/', '.']) { None } else { Some((name, argument.trim())) }
}

/// `$2.50`, `2.50`, `500k`, `60,000 tokens`, one of each kind together, or `none`.
pub fn budget(text: &str) -> Result<Budget, String> {
    let text = text.trim().to_lowercase().replace("$ ", "$");
    let mut budget = Budget::default();
    if is_none(&text) {
        return Ok(budget);
    }
    let mut words = text.split_whitespace().map(|word| word.trim_end_matches(',')).peekable();
    while let Some(word) = words.next() {
        let unit = words.next_if(|next| ["token", "tokens", "tok", "usd", "dollar", "dollars"].contains(next));
        let digits = word.trim_matches('$');
        let (digits, scale) = match (digits.strip_suffix('k'), digits.strip_suffix('m')) {
            (Some(digits), _) => (digits, 1e3),
            (_, Some(digits)) => (digits, 1e6),
            _ => (digits, 1.0),
        };
        let amount = number(digits).map(|amount| amount * scale).filter(|amount| *amount > 0.0);
        let amount = amount.ok_or_else(|| format!("`{word}` is not an amount; write $2.50, 500k tokens or none"))?;
        let is_dollars = match unit {
            _ if word.contains('$') => true,
            Some(unit) => !unit.starts_with("tok"),
            None if scale > 1.0 => false,
            None if amount < 1000.0 => true,
            None => return Err(format!("`{word}` could be dollars or tokens; write ${word} or {word} tokens")),
        };
        let repeated = if is_dollars {
            budget.usd.replace(amount).is_some()
        } else {
            budget.tokens.replace(amount as u64).is_some()
        };
        if repeated {
            return Err("Give one amount in dollars, one in tokens, or one of each".into());
        }
    }
    Ok(budget)
}

pub fn turn_limit(text: &str) -> Result<Option<u64>, String> {
    let text = text.trim();
    match text.parse() {
        Ok(limit @ 1..) => Ok(Some(limit)),
        _ if is_none(&text.to_lowercase()) => Ok(None),
        _ => Err(format!("`{text}` is not a turn limit; write a whole number from 1, or none")),
    }
}

/// The argument of `/sandbox`. Alone it means on, so that typing it twice does not turn the sandbox off.
pub fn on_or_off(text: &str) -> Result<bool, String> {
    match text.to_lowercase().as_str() {
        "" | "on" => Ok(true),
        "off" => Ok(false),
        _ => Err(format!("`{text}` is neither on nor off")),
    }
}

fn is_none(text: &str) -> bool {
    matches!(text, "none" | "off")
}

/// Commas may group thousands. Any other comma may be a decimal one, so it is refused.
fn number(text: &str) -> Option<f64> {
    let whole = text.split('.').next()?;
    let is_grouped = whole.split(',').skip(1).all(|group| group.len() == 3) && !whole.starts_with("0,");
    text.replace(',', "").parse().ok().filter(|number: &f64| is_grouped && number.is_finite())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn budgets_are_read_as_people_write_them() {
        let read = |text| budget(text).map(|budget| (budget.usd, budget.tokens));
        for dollars in ["$2.50", " 2.5 ", "$ 2.50", "2.50$", "2.5 USD"] {
            assert_eq!(read(dollars), Ok((Some(2.5), None)), "{dollars}");
        }
        for tokens in ["60k", "60K tokens", "60,000 tokens", "0.06M"] {
            assert_eq!(read(tokens), Ok((None, Some(60_000))), "{tokens}");
        }
        assert_eq!(read("$1, 2m"), Ok((Some(1.0), Some(2_000_000))));
        assert_eq!(read("None"), Ok((None, None)));
    }

    #[test]
    fn a_doubtful_amount_is_refused_with_its_cause() {
        assert!(budget("60000").unwrap_err().contains("dollars or tokens"));
        assert!(budget("$1 $2").unwrap_err().contains("one amount"));
        for wrong in ["1,50", "0,500", "-1", "0", "inf", "nan", "lots"] {
            assert!(budget(wrong).unwrap_err().contains("not an amount"), "{wrong}");
        }
        assert_eq!((turn_limit(" 40"), turn_limit("OFF"), turn_limit("0").is_err()), (Ok(Some(40)), Ok(None), true));
    }

    #[test]
    fn a_path_is_not_a_command() {
        assert_eq!(split(" /subtask  two\nlines "), Some(("subtask", "two\nlines")));
        assert_eq!(split("/etc/hosts is wrong"), None);
    }
}
