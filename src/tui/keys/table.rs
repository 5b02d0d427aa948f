//! The one key table. Dispatch, the hint bar, the help and `docs/keys.md` are all made from it.

/// Where a key applies.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum KeyContext {
    Anywhere,
    Prompt,
    Completion,
    Agents,
    Question,
    Transcript,
    /// Moving about in anything that has rows.
    List,
    /// An overlay that only scrolls or picks.
    View,
    Sessions,
    Board,
    Definitions,
    Timeline,
    Usage,
    Rewind,
    Permissions,
    Changes,
    /// Moving about in a view of diffs.
    Diffs,
    Help,
    /// The one-line input.
    Field,
    Confirm,
}

impl KeyContext {
    pub fn title(self) -> &'static str {
        match self {
            Self::Anywhere => "Anywhere",
            Self::Prompt => "Prompt",
            Self::Completion => "Completion",
            Self::Agents => "Agents and forks",
            Self::Question => "Approvals and questions",
            Self::Transcript => "Transcript",
            Self::List => "Lists and views",
            Self::View => "Views",
            Self::Sessions => "Session list",
            Self::Board => "Board",
            Self::Definitions => "Agent definitions",
            Self::Timeline => "Timeline",
            Self::Usage => "Usage",
            Self::Rewind => "Rewind",
            Self::Permissions => "Permission rules",
            Self::Changes => "Changes",
            Self::Diffs => "Diffs, in the changes and in a rewind",
            Self::Help => "Help",
            Self::Field => "One-line input",
            Self::Confirm => "Confirmations",
        }
    }

    /// The contexts in which a key is looked up from here, the first winning.
    pub fn chain(self) -> Vec<Self> {
        match self {
            Self::Anywhere => vec![self],
            Self::Prompt | Self::List | Self::Field | Self::Confirm => vec![self, Self::Anywhere],
            Self::Completion => vec![self, Self::Prompt, Self::Anywhere],
            Self::Changes | Self::Rewind => vec![self, Self::Diffs, Self::List, Self::Anywhere],
            _ => vec![self, Self::List, Self::Anywhere],
        }
    }

    /// Whether plain letters are text somewhere that this context applies.
    pub fn takes_text(self) -> bool {
        matches!(self, Self::Anywhere | Self::Prompt | Self::Completion | Self::Field)
    }
}

pub struct KeyRow {
    pub action: KeyAction,
    pub context: KeyContext,
    /// The action's name in the `[keys]` table of `config.toml`.
    pub name: &'static str,
    pub keys: &'static [&'static str],
    /// The action's word in the hint bar; empty if only the help lists it. The bar keeps the table's order.
    pub hint: &'static str,
    pub help: &'static str,
}

macro_rules! table {
    ($($context:ident { $($action:ident $name:literal [$($key:literal),*] $hint:literal $help:literal;)* })*) => {
        /// What a key asks for.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum KeyAction { $($($action,)*)* }

        /// In the order of [`KeyAction`], so that an action indexes its row.
        pub const ROWS: &[KeyRow] = &[$($(KeyRow {
            action: KeyAction::$action, context: KeyContext::$context, name: $name, keys: &[$($key),*], hint: $hint, help: $help
        },)*)*];
    };
}

table! {
    Anywhere {
        Back "back" ["esc"] "back" "Close the top view; at the main prompt, interrupt the turn; twice when idle, rewind";
        FocusNext "focus_next" ["tab"] "focus" "Move the focus: prompt, agents, forks";
        FocusBack "focus_back" ["shift+tab"] "" "Move the focus back";
        Answer "answer" ["ctrl+x a"] "answer" "Go to the approval or question that waits";
        Background "background" ["ctrl+b", "ctrl+x b"] "background" "Send the foreground agents to the background";
        StopAll "stop_all" ["ctrl+x ctrl+k"] "stop all" "Stop every background agent; press twice in 3 s";
        PauseAll "pause_all" ["ctrl+x ctrl+p"] "pause all" "Pause or unpause every agent";
        ResumeAll "resume_all" ["ctrl+x r"] "resume all" "Resume every agent that was interrupted when the session's process ended";
        NextTab "next_tab" ["ctrl+x t"] "tabs" "In an open agent, the next tab: transcript, brief, files, tools";
        Browse "browse" ["ctrl+o"] "transcript" "Move into the transcript, to unfold, search and copy";
        Zoom "zoom" ["f2", "ctrl+x z"] "zoom" "Give the pane with the focus the whole screen, or bring the others back";
        PageUp "page_up" ["pageup"] "" "Scroll a page up";
        PageDown "page_down" ["pagedown"] "" "Scroll a page down";
        Todos "todos" ["ctrl+t"] "" "Show or hide the todo list";
        Sessions "sessions" ["ctrl+x s"] "sessions" "The session list";
        Board "board" ["ctrl+x o"] "board" "The board: every live session, those that need you first";
        NextSession "next_session" ["ctrl+x n"] "next session" "The next open session, first one that needs you";
        Help "help" ["f1"] "help" "Keys and commands";
        Redraw "redraw" ["ctrl+l"] "" "Draw the screen afresh";
        Suspend "suspend" ["ctrl+z"] "" "Suspend; `fg` comes back";
        Quit "quit" ["ctrl+c"] "" "Clear the draft; press twice to quit";
    }
    Prompt {
        Submit "submit" ["enter"] "" "Send; after a backslash, start a new line";
        Newline "newline" ["ctrl+j", "shift+enter", "alt+enter"] "" "Start a new line";
        CycleMode "cycle_mode" ["shift+tab"] "mode" "Cycle the permission mode";
        Earlier "earlier" ["up", "ctrl+p"] "" "Take back what is queued; else up a line, then to the earlier prompt";
        Later "later" ["down", "ctrl+n"] "" "Down a line, then to the later prompt";
        SearchHistory "search_history" ["ctrl+r"] "" "Search earlier prompts";
        Editor "editor" ["ctrl+g", "ctrl+x ctrl+e"] "" "Write the draft in `$EDITOR`";
        Stash "stash" ["ctrl+s"] "" "Put the draft aside, or take it back";
        Leave "leave" ["ctrl+d"] "" "With an empty draft, press twice to quit";
    }
    Completion {
        Complete "complete" ["tab"] "complete" "Take the selected completion";
        PreviousCompletion "previous_completion" ["up", "ctrl+p"] "" "Select the one above";
        NextCompletion "next_completion" ["down", "ctrl+n"] "" "Select the one below";
    }
    Agents {
        Open "open" ["enter"] "open" "Open its live transcript, with the prompt addressed to it";
        Stop "stop" ["x"] "stop" "Stop it and the agents under it, or end a background command; on `main`, after a confirmation";
        Pause "pause" ["p"] "pause" "Pause or unpause it and the agents under it";
        Resume "resume" ["r"] "resume" "Resume it, once it has ended";
        Context "context" ["c"] "context" "What fills its window";
        Budget "budget" ["b"] "budget" "Set a budget for it and the agents under it, in dollars or tokens";
        CopyReport "copy_report" ["y"] "copy" "Copy its report";
        Diff "diff" ["d"] "diff" "What it changed; on `main`, what the whole session did";
        NextAlarm "next_alarm" ["!"] "next alarm" "Select the next alarm or question";
        Sort "sort" ["s"] "sort" "Sort by spend, window or age";
        Filter "filter" ["/"] "filter" "Filter the rows";
        Timeline "timeline" ["t"] "timeline" "Every agent as a bar in time";
        Cost "cost" ["$"] "" "What each agent and each model has cost";
        Team "team" ["m"] "" "The team: its members, tasks and messages";
        TurnLimit "turn_limit" ["T"] "" "Set its turn limit";
        SaveAgent "save_agent" ["w"] "" "Save it as an agent file";
    }
    Question {
        Allow "allow" ["enter"] "choose" "Take the selected choice";
        AllowAlways "allow_always" [] "" "Allow, and do not ask again";
        AllowSame "allow_same" [] "" "Allow every identical approval once";
        Deny "deny" [] "" "Deny, with an optional reason";
        DenySame "deny_same" [] "" "Deny every identical approval";
        HandBack "hand_back" ["ctrl+y"] "hand back" "In a watched session, leave it to Claude Code's own dialog";
        Tick "tick" ["space"] "tick" "Tick an answer, where several can be given";
    }
    Transcript {
        Unfold "unfold" ["enter"] "unfold" "Unfold or fold the selected item; on a delegation, open that agent";
        UnfoldAll "unfold_all" ["o"] "" "Unfold or fold everything";
        Copy "copy" ["y"] "copy" "Copy the selected item's source text";
        CopyCode "copy_code" ["c"] "copy code" "Copy its code block; again for the next one";
        Search "search" ["/"] "search" "Search";
        NextMatch "next_match" ["n"] "next" "Go to the next match";
        PreviousMatch "previous_match" ["N"] "" "Go to the previous match";
    }
    List {
        Up "up" ["up", "k"] "" "Select or scroll up";
        Down "down" ["down", "j"] "" "Select or scroll down";
        Left "left" ["left", "h"] "" "Fold, or step back";
        Right "right" ["right", "l"] "" "Unfold, or step on";
        Top "top" ["home", "g"] "" "Go to the top";
        Bottom "bottom" ["end", "G"] "" "Go to the end";
        Close "close" ["q"] "" "Close the view";
        ListZoom "list_zoom" ["z"] "" "Zoom the tree or the transcript";
        ListHelp "list_help" ["?"] "" "Keys and commands";
    }
    View {
        Choose "choose" ["enter"] "choose" "Take the selected row";
        CopyView "copy_view" ["y"] "copy" "Copy what the view offers";
    }
    Sessions {
        OpenSession "open_session" ["enter"] "open" "Open it: attach to or resume one of brood's, watch one of Claude Code's";
        NewSession "new_session" ["n"] "new" "Start a new session";
        WatchSession "watch_session" ["w"] "watch" "Watch it without attaching or resuming";
        Demo "demo" ["d"] "demo" "Run the scripted demo";
        FilterSessions "filter_sessions" ["/"] "search" "Search titles, folders and what was said";
        SessionScope "session_scope" ["a"] "scope" "Show this folder's, all, or the live ones";
        Rename "rename" ["r"] "rename" "Rename it";
        Pin "pin" ["p"] "pin" "Pin or unpin it";
        Export "export" ["e"] "export" "Export it as Markdown";
        Delete "delete" ["x", "delete"] "delete" "Delete it, after a confirmation";
    }
    Board {
        OpenRow "open_row" ["enter"] "open" "Open it: attach to or resume our own, watch any other";
        NextQuestion "next_question" ["!"] "answer" "Answer the next question of any session here; with none, select the next alarm";
        ResumeRow "resume_row" ["r"] "resume" "Resume all that was at work when its process ended";
        StartSession "start_session" ["n"] "new" "Start a session in any folder";
        PauseRow "pause_row" ["p"] "pause" "Pause or unpause it";
        StopRow "stop_row" ["x"] "stop" "After a confirmation, stop its work, or end it if it is idle; dismiss it if it has ended";
        ShowPane "show_pane" ["t"] "its pane" "Under tmux, go to the pane of a watched Claude Code";
        SearchSessions "search_sessions" ["/"] "search" "Search all sessions, and what was said in them";
    }
    Definitions {
        RunAgent "run_agent" ["enter"] "run" "Run it on a task";
        EditAgent "edit_agent" ["e"] "edit" "Edit its file";
        NewAgent "new_agent" ["n"] "new" "Create an agent file";
    }
    Timeline {
        OpenBar "open_bar" ["enter"] "open" "Open the selected agent";
        CursorBack "cursor_back" ["[", "H"] "earlier" "Move the time cursor a long step back";
        CursorOn "cursor_on" ["]", "L"] "later" "Move the time cursor a long step on";
        CursorNow "cursor_now" ["."] "now" "Return to the present";
    }
    Usage {
        OpenSpend "open_spend" ["enter"] "open" "List the row's sessions, or open the session";
        NextGrouping "next_grouping" ["b"] "group by" "Sum by day, week, month, project, model, agent type or session";
        NextPeriod "next_period" ["t"] "period" "Show the last 30, 90, 365 or 7 days";
    }
    Rewind {
        RewindBoth "rewind_both" ["enter"] "restore both" "Restore the conversation and the files";
        RewindConversation "rewind_conversation" ["c"] "conversation" "Restore the conversation alone";
        RewindFiles "rewind_files" ["f"] "files" "Restore the files alone";
        RewindSparing "rewind_sparing" ["s"] "spare outside changes" "Restore both, except files that were changed outside brood";
    }
    Permissions {
        Revoke "revoke" ["x", "delete"] "revoke" "Revoke a rule that an answer of always added";
    }
    Help {
        AllKeys "all_keys" ["enter"] "all keys and commands" "Switch between the main keys and all keys and commands";
    }
    Changes {
        Comment "comment" ["c"] "comment" "Send a comment on the selected hunk to the agent that wrote it";
        Merge "merge" ["m"] "merge" "Merge the selected file's worktree into your branch, after a confirmation";
        Discard "discard" ["x"] "discard" "Discard that worktree, after a confirmation";
        Share "share" ["a"] "by author" "Show only what the selected hunk's author changed, or everything again";
        CopyHunk "copy_hunk" ["y"] "" "Copy the selected hunk";
    }
    Diffs {
        NextHunk "next_hunk" ["n"] "next hunk" "Go to the next hunk";
        PreviousHunk "previous_hunk" ["N", "p"] "" "Go to the previous hunk";
        NextFile "next_file" ["]", "tab"] "next file" "Go to the next file";
        PreviousFile "previous_file" ["[", "shift+tab"] "" "Go to the previous file";
    }
    Field {
        Accept "accept" ["enter"] "accept" "Accept what is typed";
        FieldUp "field_up" ["up", "ctrl+p"] "" "Select up while typing";
        FieldDown "field_down" ["down", "ctrl+n"] "" "Select down while typing";
    }
    Confirm {
        Yes "yes" ["y"] "yes" "Go ahead";
        No "no" ["n"] "no" "Leave it; Enter does the same";
    }
}

impl KeyAction {
    pub fn row(self) -> &'static KeyRow {
        &ROWS[self as usize]
    }
}
