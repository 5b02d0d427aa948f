//! The tools that brood has of its own.

/// A built-in tool. Code that treats tools differently matches on this type with no catch-all arm, so that the
/// compiler lists the places that a new tool needs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tool {
    Read,
    Write,
    Edit,
    Glob,
    Grep,
    Bash,
    WebFetch,
    WebSearch,
    TodoWrite,
    Skill,
    Agent,
    SendMessage,
    TaskStop,
    TaskCreate,
    TaskGet,
    TaskList,
    TaskUpdate,
    AskUserQuestion,
    ExitPlanMode,
}

impl Tool {
    /// Every tool, in the order that they are offered to the model.
    pub const ALL: [Self; 19] = [
        Self::Read,
        Self::Write,
        Self::Edit,
        Self::Glob,
        Self::Grep,
        Self::Bash,
        Self::WebFetch,
        Self::WebSearch,
        Self::TodoWrite,
        Self::Skill,
        Self::Agent,
        Self::SendMessage,
        Self::TaskStop,
        Self::TaskCreate,
        Self::TaskGet,
        Self::TaskList,
        Self::TaskUpdate,
        Self::AskUserQuestion,
        Self::ExitPlanMode,
    ];

    /// The built-in tool with exactly this name. An MCP tool's name gives `None`.
    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|tool| tool.name() == name)
    }

    pub const fn name(self) -> &'static str {
        match self {
            Self::Read => "Read",
            Self::Write => "Write",
            Self::Edit => "Edit",
            Self::Glob => "Glob",
            Self::Grep => "Grep",
            Self::Bash => "Bash",
            Self::WebFetch => "WebFetch",
            Self::WebSearch => "WebSearch",
            Self::TodoWrite => "TodoWrite",
            Self::Skill => "Skill",
            Self::Agent => "Agent",
            Self::SendMessage => "SendMessage",
            Self::TaskStop => "TaskStop",
            Self::TaskCreate => "TaskCreate",
            Self::TaskGet => "TaskGet",
            Self::TaskList => "TaskList",
            Self::TaskUpdate => "TaskUpdate",
            Self::AskUserQuestion => "AskUserQuestion",
            Self::ExitPlanMode => "ExitPlanMode",
        }
    }

    /// Whether the tool works on a team's task list, and so is offered to a lead and its teammates alone.
    pub fn is_for_tasks(self) -> bool {
        matches!(self, Self::TaskCreate | Self::TaskGet | Self::TaskList | Self::TaskUpdate)
    }

    /// The class of the tool, which chooses the permission check that its calls get and who runs them.
    pub fn class(self) -> ToolClass {
        match self {
            Self::Read | Self::Glob | Self::Grep => ToolClass::ReadsFiles,
            Self::Write | Self::Edit => ToolClass::WritesFiles,
            Self::Bash => ToolClass::Shell,
            Self::WebFetch | Self::WebSearch => ToolClass::Web,
            Self::TodoWrite
            | Self::Skill
            | Self::Agent
            | Self::SendMessage
            | Self::TaskStop
            | Self::TaskCreate
            | Self::TaskGet
            | Self::TaskList
            | Self::TaskUpdate
            | Self::AskUserQuestion
            | Self::ExitPlanMode => ToolClass::Session,
        }
    }
}

/// What a tool acts on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ToolClass {
    ReadsFiles,
    WritesFiles,
    Shell,
    Web,
    /// The tool acts on the session itself, so the runtime carries it out.
    Session,
}

impl ToolClass {
    /// The class of the built-in tool with this name.
    pub fn of(name: &str) -> Option<Self> {
        Tool::named(name).map(Tool::class)
    }
}

/// Every tool's name, in the order that they are offered.
pub const TOOL_NAMES: [&str; Tool::ALL.len()] = {
    let mut names = [""; Tool::ALL.len()];
    let mut index = 0;
    while index < names.len() {
        names[index] = Tool::ALL[index].name();
        index += 1;
    }
    names
};
