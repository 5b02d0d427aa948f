//! Why a server refused a request, and what to leave out so that it accepts the next.
//!
//! A conversation is sent whole with every request, so one refused part would otherwise end it for good. [`CAUSES`]
//! recognises the part from the server's words, and each cause proposes a [`Remedy`] for the request as it was sent.

use std::sync::LazyLock;

use regex::Regex;

use super::{
    body::Body,
    remedy::{Remedy, block_key},
    turns::{BlockKind, kind_of},
};

/// Below this, a reply could hardly hold a tool call, and compacting is the better way to make room.
const LEAST_OUTPUT: u64 = 2_048;
/// A smaller number in a complaint about too many tools is not their limit.
const LEAST_TOOLS: u64 = 20;
pub const WEB_SEARCH: &str = "web_search";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum RefusalCause {
    /// A search or a citation in the history.
    PastSearch,
    /// A tool that the message points at by its place or its name.
    Tool,
    SearchTool,
    /// The id of an earlier call, which another model may have written in its own way.
    CallId,
    ToolCount,
    Picture,
    /// The server wants back the thinking that it did not sign.
    MissingThinking,
    PastThinking,
    Effort,
    ThinkingOption,
    CacheMarks,
    /// The output limit, by itself or added to the prompt.
    OutputLimit,
    /// The schema of a tool that the message does not point at.
    UnnamedTool,
    /// The prompt alone is too long for the window.
    Length,
}

/// Each cause with the words that servers use for it, as a regular expression over the lower-case message. The first
/// cause that matches and has a remedy is taken.
const CAUSES: [(RefusalCause, &str); 14] = [
    (RefusalCause::PastSearch, "server_tool_use|web_search_tool_result|encrypted_(content|index)|citation"),
    (RefusalCause::Tool, "tool|function|schema"),
    (RefusalCause::SearchTool, "web.?search|input_schema.*(required|missing)|(required|missing).*input_schema"),
    (RefusalCause::CallId, r"(tool.use|call)\W?.ids?\b.*(pattern|must be|too long)|duplicate.*(tool.use|call).id"),
    (
        RefusalCause::ToolCount,
        r"tools\W+(array too long|maximum number)|too many tools|(more than|maximum( of)?) \d+ tools",
    ),
    (RefusalCause::Picture, r"image|\bvision|multi.?modal|media.(type|processing)|content must be a string"),
    (RefusalCause::MissingThinking, "(thinking|reasoning).*(passed back|is missing)|missing.*reasoning"),
    (RefusalCause::PastThinking, "different conversation|signature|thinking.*be modified|content.*thinking"),
    (RefusalCause::Effort, "effort|output_config"),
    (RefusalCause::ThinkingOption, "thinking|adaptive"),
    (RefusalCause::CacheMarks, "cache_control|prompt caching"),
    (
        RefusalCause::OutputLimit,
        "max.(completion.|output.|new.)?tokens|output tokens|in the (completion|output)|maximum tokens",
    ),
    (RefusalCause::UnnamedTool, "json.schema|function.parameters|function.?declarations|parse grammar"),
    (
        RefusalCause::Length,
        "(prompt|input|request|messages?|conversation)( is| are)?.too.(long|large)|context.?(length|size|window|limit)\
         |token limit|(prompt|input) length|too many (input )?tokens|maximum number of tokens|reduce the length\
         |(prompt|input|total).tokens?[^.]{0,40}exceed|prompt exceeds|maximum model length|`inputs` tokens\
         |max_tokens must be at least 1, got -",
    ),
];

static PATTERNS: LazyLock<Vec<(RefusalCause, Regex)>> =
    LazyLock::new(|| CAUSES.iter().map(|(cause, words)| (*cause, pattern(words))).collect());
/// An allowance that has run out is counted in tokens too, but a shorter prompt does not bring it back.
static ALLOWANCE: LazyLock<Regex> =
    LazyLock::new(|| pattern("quota|daily|weekly|monthly|per (day|week|month)|please wait|throttl"));
/// Gemini counts its functions within one tool.
static TOOL_PLACE: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"tools(?:\[0\]\.function_?declarations)?\W{1,4}([0-9]+)"));
static MESSAGE_PLACE: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"messages\W{1,4}([0-9]+)\W{1,4}content\W{1,4}([0-9]+)"));
static WINDOW: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        "(?:(?:context|model) (?:length|size|window)(?: is| of(?: only)?)? [(]?\
         |token limit: |tokens > |prompt length is |limit of |must be <= )([0-9]{4,})",
    )
});

fn pattern(text: &str) -> Regex {
    Regex::new(&format!("(?s){text}")).expect("the patterns of this module are valid")
}

/// What a server said when it refused a request.
#[derive(Clone, Debug)]
pub struct Refusal(String);

impl Refusal {
    pub fn new(said: &str) -> Self {
        Self(said.to_lowercase())
    }

    /// The first remedy that the words suggest for this body, other than those that have been tried.
    pub fn remedy(&self, sent: &Body, tried: &[Remedy]) -> Option<Remedy> {
        self.causes().filter_map(|cause| self.propose(cause, sent)).find(|remedy| !tried.contains(remedy))
    }

    pub fn is_about_length(&self) -> bool {
        self.causes().any(|cause| cause == RefusalCause::Length) && !ALLOWANCE.is_match(&self.0)
    }

    /// The size of the window, which most servers name when a prompt outgrows it.
    pub fn window(&self) -> Option<u64> {
        if !self.is_about_length() {
            return None;
        }
        WINDOW.captures(&self.0)?[1].parse().ok()
    }

    fn causes(&self) -> impl Iterator<Item = RefusalCause> {
        PATTERNS.iter().filter(|(_, words)| words.is_match(&self.0)).map(|(cause, _)| *cause)
    }

    /// Returns `None` if the body holds nothing that this cause could be about.
    fn propose(&self, cause: RefusalCause, sent: &Body) -> Option<Remedy> {
        let all = |kind| keys(sent, kind, |_, _| true);
        match cause {
            RefusalCause::PastSearch => all(BlockKind::Search).map(Remedy::DropSearches),
            RefusalCause::Tool => self.tool(sent).map(|name| Remedy::DropTool(name.into())),
            RefusalCause::SearchTool if sent.offers(WEB_SEARCH) => Some(Remedy::DropTool(WEB_SEARCH.into())),
            RefusalCause::CallId => Some(Remedy::NumberCalls),
            RefusalCause::ToolCount => {
                let count = sent.tool_names().count();
                let most = self.numbers().filter(|number| (LEAST_TOOLS..count as u64).contains(number)).max()?;
                last_server_tools(sent, count - most as usize)
            }
            RefusalCause::UnnamedTool => last_server_tools(sent, usize::MAX),
            RefusalCause::Picture => self.pictures(sent).map(Remedy::DropPictures),
            RefusalCause::MissingThinking if sent.withholds_thinking() => Some(Remedy::SendUnsignedThinking(true)),
            RefusalCause::PastThinking if all(BlockKind::UnsignedThinking).is_some() => {
                Some(Remedy::SendUnsignedThinking(false))
            }
            RefusalCause::PastThinking => all(BlockKind::SignedThinking).map(Remedy::DropThinking),
            RefusalCause::Effort => match sent.effort()? {
                "xhigh" | "max" => Some(Remedy::LowerEffort),
                _ => Some(Remedy::DropEffort),
            },
            RefusalCause::ThinkingOption if sent.asks_for_thinking() => Some(Remedy::DropThinkingOption),
            RefusalCause::CacheMarks => Some(Remedy::DropCacheMarks),
            RefusalCause::OutputLimit => self.output_limit(sent.max_tokens()),
            RefusalCause::SearchTool
            | RefusalCause::MissingThinking
            | RefusalCause::ThinkingOption
            | RefusalCause::Length => None,
        }
    }

    /// Only a server's tool or the search can be the odd one. A complaint about a built-in tool is about all tools.
    fn tool<'a>(&self, sent: &'a Body) -> Option<&'a str> {
        let name = match TOOL_PLACE.captures(&self.0) {
            Some(place) => sent.tool_names().nth(place[1].parse().ok()?)?,
            None => {
                let words = self.0.split(|c: char| !c.is_ascii_alphanumeric() && c != '_' && c != '-');
                sent.tool_names()
                    .find(|name| name.contains("__") && words.clone().any(|word| word.eq_ignore_ascii_case(name)))?
            }
        };
        if name.starts_with("mcp__") || name == WEB_SEARCH { Some(name) } else { None }
    }

    /// The pictures in the block that the message points at, or else in the last turn, or else all of them.
    fn pictures(&self, sent: &Body) -> Option<Vec<u64>> {
        let named =
            MESSAGE_PLACE.captures(&self.0).and_then(|place| Some((place[1].parse().ok()?, place[2].parse().ok()?)));
        let last = sent.turns().len().saturating_sub(1);
        keys(sent, BlockKind::Picture, |turn, block| named == Some((turn, block)))
            .or_else(|| keys(sent, BlockKind::Picture, |turn, _| turn == last))
            .or_else(|| keys(sent, BlockKind::Picture, |_, _| true))
    }

    fn output_limit(&self, sent: u64) -> Option<Remedy> {
        let half = Some(sent / 2).filter(|half| *half >= LEAST_OUTPUT);
        if self.is_about_length() {
            return half.map(Remedy::FitOutput);
        }
        self.numbers().filter(|number| (LEAST_OUTPUT..sent).contains(number)).max().or(half).map(Remedy::LimitOutput)
    }

    fn numbers(&self) -> impl Iterator<Item = u64> {
        self.0.split(|c: char| !c.is_ascii_digit()).filter_map(|digits| digits.parse().ok())
    }
}

/// Leaves out up to `count` of the MCP servers' tools, from the end of the list.
fn last_server_tools(sent: &Body, count: usize) -> Option<Remedy> {
    let mut names: Vec<String> = sent.tool_names().filter(|name| name.starts_with("mcp__")).map(String::from).collect();
    names.drain(..names.len().saturating_sub(count));
    if names.is_empty() { None } else { Some(Remedy::DropServerTools(names)) }
}

/// The keys of the body's blocks of one kind, at the places (turn and block) that are wanted. `None` if there are none.
fn keys(sent: &Body, kind: BlockKind, is_wanted: impl Fn(usize, usize) -> bool) -> Option<Vec<u64>> {
    let mut keys = Vec::new();
    for (turn_number, turn) in sent.turns().iter().enumerate() {
        for (number, block) in turn.content.iter().enumerate() {
            if is_wanted(turn_number, number) {
                keys.extend(block.content.with_parts().filter(|part| kind_of(part) == Some(kind)).map(block_key));
            }
        }
    }
    if keys.is_empty() { None } else { Some(keys) }
}
