//! Syntax highlighting, on a thread that starts with the first code block: grammars are large and can be slow.

use std::{
    collections::VecDeque,
    ops::Range,
    sync::{Arc, Condvar, Mutex, MutexGuard, OnceLock, PoisonError},
};

use syntect::{
    parsing::{ParseState, Scope, ScopeStack, SyntaxSet},
    util::LinesWithEndings,
};

use crate::tui::theme::Token;

/// More code blocks than a screen can show, so that those in view never push each other out.
const BLOCKS_KEPT: usize = 256;
/// A line longer than this is taken for minified code, on which some grammars take minutes.
const LONGEST_LINE: usize = 2_000;

/// For each part of a line the innermost scope that is listed here decides, and of those the first listed.
const SCOPES: [(&str, Token); 21] = [
    ("comment", Token::Comment),
    ("string", Token::String),
    ("markup.inserted", Token::String),
    ("markup.deleted", Token::Constant),
    ("markup.heading", Token::Function),
    ("constant", Token::Constant),
    ("support.constant", Token::Constant),
    ("keyword.operator", Token::Property),
    ("keyword", Token::Keyword),
    ("storage", Token::Keyword),
    ("variable.language", Token::Keyword),
    ("entity.name.function", Token::Function),
    ("support.function", Token::Function),
    ("support.macro", Token::Function),
    ("variable.function", Token::Function),
    ("entity.name.tag", Token::Property),
    ("entity.other.attribute-name", Token::Property),
    ("variable.other.member", Token::Property),
    ("entity.name", Token::Type),
    ("support.type", Token::Type),
    ("support.class", Token::Type),
];

/// Byte ranges in order. They name kinds and not colours, so a change of theme costs no parsing.
pub type Tokens = Arc<[(Range<usize>, Token)]>;

#[derive(Clone)]
struct Code {
    language: String,
    text: Arc<str>,
}

impl Code {
    fn extends(&self, other: &Code) -> bool {
        self.language == other.language && self.text.starts_with(&*other.text)
    }
}

struct Work {
    /// The code blocks that wait for highlighting. The first is being parsed.
    waiting: VecDeque<Code>,
    finished: VecDeque<(Code, Tokens)>,
}

static WORK: Mutex<Work> = Mutex::new(Work { waiting: VecDeque::new(), finished: VecDeque::new() });
static ARRIVAL: Condvar = Condvar::new();
static HAS_WORKER: OnceLock<bool> = OnceLock::new();

/// The tokens known so far, and whether they are all. A growing block keeps those of its start, so it never flickers.
pub fn tokens(language: &str, text: &str) -> (Tokens, bool) {
    let start = || std::thread::Builder::new().name("highlight".into()).spawn(serve).is_ok();
    if language.is_empty() || text.is_empty() || !HAS_WORKER.get_or_init(start) {
        return (Tokens::default(), true);
    }
    let code = Code { language: language.to_lowercase(), text: text.into() };
    let mut work = lock();
    if let Some((_, tokens)) = work.finished.iter().find(|(known, _)| known.extends(&code)) {
        return (tokens.clone(), true);
    }
    if !work.waiting.iter().any(|asked| asked.extends(&code)) {
        match work.waiting.iter_mut().skip(1).find(|asked| code.extends(asked)) {
            Some(shorter) => *shorter = code.clone(),
            None => work.waiting.push_back(code.clone()),
        }
        ARRIVAL.notify_one();
    }
    let start = work.finished.iter().find(|(known, _)| code.extends(known));
    (start.map(|(_, tokens)| tokens.clone()).unwrap_or_default(), false)
}

fn lock() -> MutexGuard<'static, Work> {
    WORK.lock().unwrap_or_else(PoisonError::into_inner)
}

fn serve() {
    let grammars = two_face::syntax::extra_newlines();
    let scopes: Vec<_> = SCOPES.iter().filter_map(|(name, token)| Some((Scope::new(name).ok()?, *token))).collect();
    loop {
        let work = ARRIVAL.wait_while(lock(), |work| work.waiting.is_empty()).unwrap_or_else(PoisonError::into_inner);
        let code = work.waiting[0].clone();
        drop(work);
        let tokens = parse(&code, &grammars, &scopes).into();
        let mut work = lock();
        work.waiting.pop_front();
        work.finished.retain(|(known, _)| !code.extends(known));
        work.finished.truncate(BLOCKS_KEPT);
        work.finished.push_front((code, tokens));
    }
}

fn parse(code: &Code, grammars: &SyntaxSet, scopes: &[(Scope, Token)]) -> Vec<(Range<usize>, Token)> {
    let name = match code.language.as_str() {
        "shell" | "console" => "sh",
        "jsx" => "tsx",
        name => name,
    };
    let Some(grammar) = grammars.find_syntax_by_token(name) else { return Vec::new() };
    let mut state = ParseState::new(grammar);
    let mut stack = ScopeStack::new();
    let mut tokens = Vec::new();
    let mut offset = 0;
    for line in LinesWithEndings::from(&code.text).take_while(|line| line.len() <= LONGEST_LINE) {
        let Ok(changes) = state.parse_line(line, grammars) else { break };
        let mut start = 0;
        for (end, change) in changes.iter().map(|(at, change)| (*at, Some(change))).chain([(line.len(), None)]) {
            let listed = |inner: &Scope| scopes.iter().find(|(scope, _)| scope.is_prefix_of(*inner));
            if start < end
                && let Some((_, token)) = stack.as_slice().iter().rev().find_map(listed)
            {
                tokens.push((offset + start..offset + end, *token));
            }
            start = start.max(end);
            if change.is_some_and(|change| stack.apply(change).is_err()) {
                return tokens;
            }
        }
        offset += line.len();
    }
    tokens
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_growing_block_keeps_its_colours_while_the_rest_is_parsed() {
        let code = "let answer = 42; // why\n";
        let finished = std::iter::repeat_with(|| tokens("Rust", code)).find(|(_, finished)| {
            std::thread::yield_now();
            *finished
        });
        let found = finished.unwrap().0;
        let kind = |word| found.iter().find(|(range, _)| code[range.clone()].contains(word)).map(|(_, token)| *token);
        let expected = [Some(Token::Keyword), None, Some(Token::Constant), Some(Token::Comment)];
        assert_eq!(["let", "answer", "42", "why"].map(kind), expected);
        assert_eq!(tokens("rust", &format!("{code}let more")), (found, false));
    }
}
