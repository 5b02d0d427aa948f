//! What fills an agent's window. The total is the API's count; the split is an estimate scaled to it.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};

use super::{Agent, Block, Content, Conversation, Origin, Role, Session, ToolUse, Usage, format};

/// How many of the largest items are kept.
const LARGEST: usize = 12;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Category {
    SystemPrompt,
    Tools,
    McpTools,
    CustomAgents,
    MemoryFiles,
    Skills,
    Messages,
    /// What the API counted and the transcript does not hold, such as a watched session's system prompt and tools.
    Unrecorded,
}

impl Category {
    pub const ALL: [Self; 8] = [
        Self::SystemPrompt,
        Self::Tools,
        Self::McpTools,
        Self::CustomAgents,
        Self::MemoryFiles,
        Self::Skills,
        Self::Messages,
        Self::Unrecorded,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::SystemPrompt => "System prompt",
            Self::Tools => "Tools",
            Self::McpTools => "MCP tools",
            Self::CustomAgents => "Custom agents",
            Self::MemoryFiles => "Memory files",
            Self::Skills => "Skills",
            Self::Messages => "Messages",
            Self::Unrecorded => "Not recorded",
        }
    }
}

/// One file, command, tool or kind of message, with all its occurrences summed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct WindowItem {
    pub name: String,
    pub category: Category,
    pub tokens: u64,
    pub count: usize,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Breakdown {
    pub total: u64,
    /// Whether `total` is the API's count. Before a first request, and after a reset, it is an estimate too.
    pub counted: bool,
    /// The items that take the most room, with the largest first.
    pub largest: Vec<WindowItem>,
    shares: [u64; Category::ALL.len()],
}

impl Breakdown {
    pub fn of(session: &Session, agent: &Agent, conversation: &Conversation) -> Self {
        let last_bill = if agent.window_estimated { None } else { agent.bills.latest_turn() };
        // The count is of the latest request, which held neither its own reply nor what came after.
        let messages = &conversation.messages;
        let is_complete = last_bill.is_some_and(|bill| bill.complete);
        let sent = match messages.iter().rposition(|message| message.role == Role::Assistant) {
            Some(last) if is_complete => {
                messages[..last].iter().rposition(|message| message.role == Role::User).map_or(0, |at| at + 1)
            }
            _ => messages.len(),
        };
        let mut items = estimate(session, conversation, sent);
        let header = &conversation.header;
        if header.system.is_empty() {
            items.extend(agent.measured.iter().cloned());
        }
        let estimated: u64 = items.iter().map(|item| item.tokens).sum();
        let total = if last_bill.is_some() || agent.window_tokens > 0 { agent.window_tokens } else { estimated };

        let has_header = !header.system.is_empty() || !header.tools.is_empty() || !agent.measured.is_empty();
        let explained = if has_header && estimated > 0 { total } else { total.min(estimated) };
        let scale = |tokens: u64| (u128::from(tokens) * u128::from(explained) / u128::from(estimated.max(1))) as u64;
        let mut shares = [0; Category::ALL.len()];
        for item in &items {
            shares[item.category as usize] += item.tokens;
        }
        shares = shares.map(scale);
        let rounding = explained - shares.iter().sum::<u64>();
        if let Some(largest) = shares.iter_mut().max() {
            *largest += rounding;
        }
        shares[Category::Unrecorded as usize] = total - explained;

        items.sort_by(|one, other| other.tokens.cmp(&one.tokens).then_with(|| one.name.cmp(&other.name)));
        items.truncate(LARGEST);
        for item in &mut items {
            item.tokens = scale(item.tokens);
        }
        Self { total, counted: last_bill.is_some(), largest: items, shares }
    }

    /// The tokens that one category takes. All the categories sum to `total`.
    pub fn tokens(&self, category: Category) -> u64 {
        self.shares[category as usize]
    }
}

fn estimate(session: &Session, conversation: &Conversation, sent: usize) -> Vec<WindowItem> {
    let mut sums: HashMap<(Category, String), (u64, usize)> = HashMap::new();
    let mut add = |key, tokens, count| {
        let sum = sums.entry(key).or_default();
        *sum = (sum.0 + tokens, sum.1 + count);
    };
    for tool in &conversation.header.tools {
        let key = match tool.name().strip_prefix("mcp__").and_then(|name| name.split_once("__")) {
            Some((server, _)) => (Category::McpTools, format!("Tools of the {server} server")),
            None => (Category::Tools, "Tool definitions".into()),
        };
        add(key, tool.estimated_tokens(), 0);
    }
    let mut calls = HashMap::new();
    let blocks = conversation.messages[..sent].iter().flat_map(|message| &message.blocks);
    for block in conversation.header.system.iter().chain(blocks) {
        if let Content::ToolUse(call) = &block.content {
            calls.insert(call.id.as_str(), call);
        }
        let is_call = matches!(block.content, Content::ToolUse(_));
        add(classify(block, &calls, session), block.content.estimated_tokens(), usize::from(is_call));
    }
    sums.into_iter().map(|((category, name), (tokens, count))| WindowItem { name, category, tokens, count }).collect()
}

fn classify(block: &Block, calls: &HashMap<&str, &ToolUse>, session: &Session) -> (Category, String) {
    let short = |path| format::path(path, &session.info.cwd);
    let label = |id| session.agent(id).map_or_else(|| id.to_string(), Agent::label);
    let call = match &block.content {
        Content::ToolUse(call) => Some(call),
        Content::ToolResult(result) => calls.get(result.tool_use_id.as_str()).copied(),
        _ => None,
    };
    let name = match (&block.origin, call) {
        (Origin::System, _) => return (Category::SystemPrompt, "System prompt".into()),
        (Origin::Roster, _) => return (Category::CustomAgents, "Agent descriptions".into()),
        (Origin::Memory { path }, _) => return (Category::MemoryFiles, short(path).into()),
        (Origin::Skill { name: Some(name) }, _) => return (Category::Skills, format!("Skill {name}")),
        (Origin::Skill { name: None }, _) => return (Category::Skills, "Skill descriptions".into()),
        (Origin::Report { agent, .. }, _) => format!("Report of {}", label(agent)),
        (_, Some(call)) => {
            let category = if call.name == "Skill" { Category::Skills } else { Category::Messages };
            return (category, format!("{} {}", call.name, format::path(&call.subject(), &session.info.cwd)));
        }
        (Origin::Peer { from }, _) => format!("Messages from {}", label(from)),
        (Origin::Attachment { path }, _) => format!("@{}", short(path)),
        (Origin::Shell, _) => {
            format::excerpt(block.content.as_text().and_then(|text| text.lines().next()).unwrap_or("!"), 80)
        }
        (Origin::Model, _) if matches!(block.content, Content::Thinking { .. }) => "Thinking".into(),
        (Origin::Model, _) => "Replies".into(),
        (Origin::User, _) => "Your prompts".into(),
        (Origin::Brief, _) => "Brief".into(),
        (Origin::Tool, _) => "Tool results".into(),
        (Origin::Summary, _) => "Summary of earlier turns".into(),
        (Origin::Notice, _) => "Notices".into(),
    };
    (Category::Messages, name)
}

/// The tokens in an agent's window at its fullest, which delegating kept out of its parent's window.
pub fn tokens_read(agent: &Agent) -> u64 {
    agent.bills.peak_window().saturating_sub(agent.spawn.inherited_tokens.unwrap_or(0))
}

/// The share of prompt tokens that came from the cache; `None` before any request.
pub fn cache_hit_rate(usage: &Usage) -> Option<f64> {
    (usage.prompt() > 0).then(|| usage.cache_read_input_tokens as f64 / usage.prompt() as f64)
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use serde_json::json;

    use super::*;
    use crate::session::{AgentId, Bill, Event, Header, Message, Record, ResultContent, ToolResult, ToolSpec};

    fn words(origin: Origin, tokens: usize) -> Block {
        Block::text(origin, "word".repeat(tokens))
    }

    fn conversation(header: Header) -> Conversation {
        let input = json!({ "file_path": "big.txt" });
        let call = ToolUse { id: "1".into(), name: "Read".into(), input, extra: Default::default() };
        let content = ResultContent::Text("word".repeat(693));
        let result = ToolResult { tool_use_id: "1".into(), content, is_error: false };
        let reply = |block| Message { role: Role::Assistant, ..Message::user(0, vec![block]) };
        let messages = [
            Message::user(0, vec![words(Origin::Memory { path: "CLAUDE.md".into() }, 200), words(Origin::User, 100)]),
            reply(Block { origin: Origin::Model, content: Content::ToolUse(call) }),
            Message::user(0, vec![Block { origin: Origin::Tool, content: Content::ToolResult(result) }]),
            reply(words(Origin::Model, 5_000)),
        ];
        Conversation { number: 0, header: header.into(), messages: messages.map(Arc::new).into() }
    }

    fn breakdown(header: Header, count: Option<u64>) -> Breakdown {
        let bill = |input_tokens| {
            let bill = Bill { usage: Usage { input_tokens, ..Usage::default() }, complete: true, ..Bill::default() };
            Record { at: 1, agent: AgentId::main(), event: Event::Billed(bill) }
        };
        let session = Session::fold(&count.map(bill));
        Breakdown::of(&session, session.main(), &conversation(header))
    }

    fn system() -> Header {
        Header { system: vec![words(Origin::System, 1_000)], tools: Vec::new() }
    }

    #[test]
    fn the_split_of_the_last_request_is_scaled_to_the_apis_count() {
        let found = breakdown(system(), Some(4_001));
        assert_eq!(Category::ALL.map(|category| found.tokens(category)), [2_001, 0, 0, 0, 400, 0, 1_600, 0]);
        let read = WindowItem { name: "Read big.txt".into(), category: Category::Messages, tokens: 1_400, count: 1 };
        assert_eq!((found.counted, &found.largest[1]), (true, &read));
    }

    #[test]
    fn an_unknown_header_does_not_inflate_the_messages() {
        let found = breakdown(Header::default(), Some(20_000));
        assert_eq!(Category::ALL.map(|category| found.tokens(category)), [0, 0, 0, 0, 200, 0, 800, 19_000]);
    }

    #[test]
    fn before_a_request_the_total_is_an_estimate() {
        let tools = ["Read", "mcp__docs__search"].map(|name| ToolSpec::new(name, "Does it.", json!({})));
        let found = breakdown(Header { tools: tools.to_vec(), ..system() }, None);
        let [built_in, served] = tools.map(|tool| tool.estimated_tokens());
        assert_eq!((found.counted, found.total), (false, 7_000 + built_in + served));
        assert_eq!((found.tokens(Category::Tools), found.tokens(Category::McpTools)), (built_in, served));
    }
}
