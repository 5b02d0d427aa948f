//! The table of slash commands, and the arguments that they take.

use super::keys::Act;
use crate::session::Budget;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Does {
    /// What a key does. One of the tree's keys applies to the agent named, or else to the one that is open.
    Key(Act),
    Budget,
    Clear,
    Compact,
    Definitions,
    Exit,
    Export,
    Filter,
    Interrupt,
    Mode,
    Model,
    Mouse,
    Pause,
    Pin,
    Rename,
    Rewind,
    Servers,
    StatusLine,
    Subtask,
    Terminate,
    Theme,
    TurnLimit,
    Unpause,
}

pub struct Slash {
    pub name: &'static str,
    /// `<required>` or `[optional]`.
    pub argument: &'static str,
    pub does: Does,
    pub help: &'static str,
}

const fn slash(name: &'static str, argument: &'static str, does: Does, help: &'static str) -> Slash {
    Slash { name, argument, does, help }
}

pub const AGENT: &str = "[agent]";

/// The most wanted first, which is the order of the popup before anything is typed.
pub const SLASHES: &[Slash] = &[
    slash("help", "", Does::Key(Act::Help), "Keys and commands"),
    slash("context", AGENT, Does::Key(Act::Context), "What fills a window"),
    slash("cost", "", Does::Key(Act::Cost), "The bill by agent, subtree and model"),
    slash("subtask", "<task>", Does::Subtask, "Fork the conversation to do a task in the background"),
    slash("agents", "", Does::Definitions, "Agent definitions: run, edit, create"),
    slash("sessions", "", Does::Key(Act::Sessions), "The session list"),
    slash("timeline", "", Does::Key(Act::Timeline), "Every agent as a bar in time"),
    slash("model", "<name>", Does::Model, "Change the model"),
    slash("mode", "<mode>", Does::Mode, "Change the permission mode"),
    slash("theme", "[name]", Does::Theme, "Preview and choose a theme"),
    slash("open", AGENT, Does::Key(Act::Open), "Open an agent's transcript"),
    slash("stop", AGENT, Does::Key(Act::Stop), "Stop a subtree"),
    slash("stop-all", "", Does::Key(Act::StopAll), "Stop every background agent"),
    slash("pause", AGENT, Does::Pause, "Hold a subtree, or everything"),
    slash("unpause", AGENT, Does::Unpause, "Release a subtree, or everything"),
    slash("resume", AGENT, Does::Key(Act::Resume), "Resume an agent; with none, list the sessions"),
    slash("interrupt", "", Does::Interrupt, "Interrupt the foreground turn"),
    slash("background", "", Does::Key(Act::Background), "Send the foreground agents to the background"),
    slash("budget", "[amount]", Does::Budget, "Cap the session, or the open agent: $5, 500k tokens, none"),
    slash("turns", "[limit]", Does::TurnLimit, "Set the open agent's turn limit: a number, or none"),
    slash("answer", "", Does::Key(Act::Answer), "Go to the request that waits"),
    slash("alarm", "", Does::Key(Act::NextAlarm), "Select the next alarm or request"),
    slash("sort", "", Does::Key(Act::Sort), "Sort the tree by spend, window or age"),
    slash("filter", "[text]", Does::Filter, "Filter the tree"),
    slash("copy", AGENT, Does::Key(Act::CopyReport), "Copy a report, or the last reply"),
    slash("diff", AGENT, Does::Key(Act::Diff), "A worktree's diff, and the command that merges it"),
    slash("save", AGENT, Does::Key(Act::SaveAgent), "Save an agent that has run as an agent file"),
    slash("tab", "", Does::Key(Act::NextTab), "The open agent's next tab"),
    slash("transcript", "", Does::Key(Act::Browse), "Move into the transcript, to unfold, search and copy"),
    slash("todos", "", Does::Key(Act::Todos), "Show or hide the todo list"),
    slash("compact", "[focus]", Does::Compact, "Summarise the conversation to free its window"),
    slash("clear", "", Does::Clear, "Start the conversation afresh"),
    slash("rewind", "", Does::Rewind, "Go back to an earlier prompt"),
    slash("new", "", Does::Key(Act::NewSession), "Start another session; this one goes on working"),
    slash("next", "", Does::Key(Act::NextSession), "Switch to the next open session"),
    slash("rename", "<title>", Does::Rename, "Rename this session"),
    slash("pin", "[off]", Does::Pin, "Keep this session at the top of the list, and from the sweep"),
    slash("export", "[path]", Does::Export, "Write this session as Markdown"),
    slash("demo", "", Does::Key(Act::Demo), "Run the scripted demo"),
    slash("mcp", "", Does::Servers, "MCP servers and their tools"),
    slash("statusline", "[wish]", Does::StatusLine, "Have an agent set up a status line"),
    slash("editor", "", Does::Key(Act::Editor), "Write a prompt in `$EDITOR`"),
    slash("history", "", Does::Key(Act::SearchHistory), "Search earlier prompts"),
    slash("mouse", "", Does::Mouse, "Release the mouse for the terminal's own selection, or take it back"),
    slash("redraw", "", Does::Key(Act::Redraw), "Draw the screen afresh"),
    slash("suspend", "", Does::Key(Act::Suspend), "Suspend; `fg` comes back"),
    slash("terminate", "", Does::Terminate, "End a watched Claude Code process"),
    slash("exit", "", Does::Exit, "Quit"),
];

pub fn find(name: &str) -> Option<&'static Slash> {
    let name = if name.eq_ignore_ascii_case("quit") { "exit" } else { name };
    SLASHES.iter().find(|slash| slash.name.eq_ignore_ascii_case(name))
}

/// A command's name and its argument. A path such as `/etc/hosts` is no command.
pub fn split(text: &str) -> Option<(&str, &str)> {
    let text = text.trim_start().strip_prefix('/')?;
    let (name, argument) = text.split_once(char::is_whitespace).unwrap_or((text, ""));
    (!name.contains(['/', '.'])).then_some((name, argument.trim()))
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
