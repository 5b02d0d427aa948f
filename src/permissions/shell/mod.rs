//! What a shell command would do, as far as its text tells.
//!
//! The grammar recovers from errors and differs from bash in corners, so we vouch for a short list of constructs and
//! check the text around them again ourselves. Commands inside anything else are still found, for the deny rules.

mod git;
mod options;
mod programs;
mod scripts;
mod word;

pub use programs::{FileEffect, EffectKind, effect, is_in};
use tree_sitter::{Node, Parser};
pub use word::Word;

/// Past these, a command is not vouched for, and not parsed.
const MAX_VOUCHED: usize = 10_000;
const MAX_PARSED: usize = 128 * 1024;
const MAX_DEPTH: usize = 200;

#[derive(Default)]
pub struct ShellScript {
    /// In the order they start.
    pub steps: Vec<ShellStep>,
    /// Why we cannot vouch that the steps are all it does.
    pub unchecked: Option<&'static str>,
    /// It may run commands that are not among the steps.
    pub is_opaque: bool,
    /// It begins with a `cd` that holds for all the rest.
    pub starts_with_cd: bool,
}

pub enum ShellStep {
    Run(SimpleCommand),
    ReadFrom(Word),
    WriteTo(Word),
}

#[derive(Clone, Default)]
pub struct SimpleCommand {
    pub assignments: Vec<Word>,
    /// Empty when it only sets variables.
    pub words: Vec<Word>,
}

impl ShellScript {
    pub fn parse(text: &str) -> Self {
        let mut parser = Parser::new();
        let is_ready = text.len() <= MAX_PARSED && parser.set_language(&tree_sitter_bash::LANGUAGE.into()).is_ok();
        let Some(tree) = is_ready.then(|| parser.parse(text, None)).flatten() else {
            return Self { unchecked: Some("it is too long to check"), is_opaque: true, ..Self::default() };
        };
        let mut reader = ScriptParser { text, script: Self::default(), depth: 0, loops: 0, has_background: false };
        let root = tree.root_node();
        if root.has_error() {
            reader.mark_opaque("it does not parse");
        }
        if text.len() > MAX_VOUCHED {
            reader.mark_unchecked("it is too long to check");
        }
        if text.contains(|character: char| character.is_control() && !matches!(character, '\n' | '\t')) {
            reader.mark_opaque("it holds control characters");
        }
        reader.gap(0, root.start_byte());
        reader.gap(root.end_byte(), text.len());
        reader.statement(root);
        reader.script.starts_with_cd &= !reader.has_background;
        reader.script
    }

    pub fn commands(&self) -> impl Iterator<Item = &SimpleCommand> {
        self.steps.iter().filter_map(|step| if let ShellStep::Run(command) = step { Some(command) } else { None })
    }
}

struct ScriptParser<'a> {
    text: &'a str,
    script: ShellScript,
    depth: usize,
    loops: usize,
    has_background: bool,
}

fn children(node: Node) -> Vec<Node> {
    node.children(&mut node.walk()).collect()
}

impl<'a> ScriptParser<'a> {
    fn source(&self, node: Node) -> &'a str {
        self.text.get(node.byte_range()).unwrap_or_default()
    }

    fn mark_unchecked(&mut self, why: &'static str) {
        self.script.unchecked.get_or_insert(why);
    }

    fn mark_opaque(&mut self, why: &'static str) {
        self.mark_unchecked(why);
        self.script.is_opaque = true;
    }

    /// The grammar skips some text between tokens that bash would take as part of a word.
    fn gap(&mut self, start: usize, end: usize) {
        let gap = self.text.get(start..end).unwrap_or_default();
        let rest = gap.replace("\\\n", "");
        if rest.contains(|character| !matches!(character, ' ' | '\t' | '\n')) || (rest.is_empty() && !gap.is_empty()) {
            self.mark_opaque("its spacing is unusual");
        }
    }

    fn parts<'t>(&mut self, node: Node<'t>) -> Vec<Node<'t>> {
        let parts = children(node);
        parts.windows(2).for_each(|pair| self.gap(pair[0].end_byte(), pair[1].start_byte()));
        parts
    }

    fn statement(&mut self, node: Node) {
        if self.depth == MAX_DEPTH {
            return self.mark_opaque("it is nested too deeply");
        }
        self.depth += 1;
        match node.kind() {
            "&" => self.has_background = true,
            "((" => self.mark_unchecked("it uses arithmetic"),
            _ if !node.is_named() => {}
            "program"
            | "list"
            | "pipeline"
            | "subshell"
            | "compound_statement"
            | "negated_command"
            | "if_statement"
            | "elif_clause"
            | "else_clause"
            | "do_group"
            | "redirected_statement"
            | "command_substitution"
            | "process_substitution" => self.parts(node).into_iter().for_each(|part| self.statement(part)),
            "while_statement" | "for_statement" => self.repeat(node),
            "command" | "declaration_command" | "unset_command" | "variable_assignments" => {
                let parts = self.parts(node);
                self.command(&parts);
            }
            "variable_assignment" => self.command(&[node]),
            "test_command" => self.test(node),
            "file_redirect" | "herestring_redirect" => self.redirect(node),
            "heredoc_redirect" => self.heredoc(node),
            "comment" if self.text[..node.start_byte()].ends_with(|last| !matches!(last, ' ' | '\t' | '\n' | ';')) => {
                self.mark_opaque("a `#` in it may not start a comment");
            }
            "comment" => {}
            _ => {
                self.mark_unchecked("it uses shell syntax that is not checked");
                children(node).into_iter().for_each(|part| self.statement(part));
            }
        }
        self.depth -= 1;
    }

    fn repeat(&mut self, node: Node) {
        self.loops += 1;
        let variable = node.child_by_field_name("variable");
        let values: Vec<Node> = node.children_by_field_name("value", &mut node.walk()).collect();
        for part in self.parts(node) {
            match variable {
                Some(variable) if values.contains(&part) => {
                    let assignments = vec![self.word(part).assigned_to(self.source(variable))];
                    self.script.steps.push(ShellStep::Run(SimpleCommand { assignments, words: Vec::new() }));
                }
                Some(variable) if part == variable && !values.is_empty() => {}
                _ => self.statement(part),
            }
        }
        self.loops -= 1;
    }

    fn command(&mut self, parts: &[Node]) {
        for pair in parts.windows(2) {
            let gap = self.text.get(pair[0].end_byte()..pair[1].start_byte()).unwrap_or_default();
            if gap.replace("\\\n", "").contains('\n') || (gap.is_empty() && !pair[1].kind().ends_with("redirect")) {
                self.mark_opaque("its spacing is unusual");
            }
        }
        let mut command = SimpleCommand::default();
        for part in parts {
            match part.kind() {
                "variable_assignment" if command.words.is_empty() => command.assignments.push(self.word(*part)),
                "file_redirect" | "herestring_redirect" | "subshell" | "comment" => self.statement(*part),
                _ => command.words.push(self.word(*part)),
            }
        }
        match command.words.first() {
            Some(name) if !name.is_plain() => self.mark_opaque("the program's name is worked out when it runs"),
            Some(name) if name.text == "cd" && self.loops > 0 => self.mark_unchecked("it changes folder in a loop"),
            Some(name) if name.text == "cd" && parts[0].start_byte() == 0 => {
                let after = self.text[parts[parts.len() - 1].end_byte()..].trim_start_matches(' ');
                self.script.starts_with_cd = after.starts_with("&&") || after.starts_with([';', '\n']);
            }
            _ => {}
        }
        self.script.steps.push(ShellStep::Run(command));
    }

    fn word(&mut self, node: Node) -> Word {
        let (mut pending, mut expansions) = (vec![node], Vec::new());
        while let Some(part) = pending.pop() {
            let source = self.source(part);
            let is_checked = match part.kind() {
                "command_substitution" | "process_substitution" => {
                    // Between backticks, bash reads escapes and quotes in a way of its own.
                    if source.trim_start().starts_with('`')
                        && (source.contains('\\') || source.matches('`').count() > 2)
                    {
                        self.mark_opaque("it nests backticks");
                    }
                    self.statement(part);
                    true
                }
                "simple_expansion" | "expansion" | "arithmetic_expansion" | "ansi_c_string" => word::is_inert(source),
                _ => {
                    pending.extend(children(part).into_iter().rev());
                    continue;
                }
            };
            if !is_checked {
                self.statement(part);
            }
            // Inside quotes, the grammar counts the blanks before an expansion as part of it.
            let start = part.end_byte() - source.trim_start().len();
            expansions.push(start - node.start_byte()..part.end_byte() - node.start_byte());
        }
        Word::read(self.source(node), &expansions).unwrap_or_else(|| {
            self.mark_opaque("its quoting is unusual");
            Word::unknown(self.source(node))
        })
    }

    /// Only `[ -f path ]` and its like: other tests can evaluate their operands.
    fn test(&mut self, node: Node) {
        let mut expression = node.named_child(0).filter(|_| node.named_child_count() == 1);
        while let Some([operator, operand]) = expression.map(|node| self.parts(node)).as_deref() {
            if operator.kind() == "test_operator" {
                let words = vec![Word::plain("test"), Word::plain(self.source(*operator)), self.word(*operand)];
                return self.script.steps.push(ShellStep::Run(SimpleCommand { assignments: Vec::new(), words }));
            }
            expression = (operator.kind() == "!").then_some(*operand);
        }
        self.mark_unchecked("it uses a test that is not checked");
        children(node).into_iter().for_each(|part| self.statement(part));
    }

    fn redirect(&mut self, node: Node) {
        if self.text[..node.start_byte()].ends_with('}') {
            self.mark_unchecked("a redirect in it may set a variable");
        }
        let parts = self.parts(node);
        let mut parts = parts.into_iter().skip_while(|part| part.kind() == "file_descriptor");
        let operator = parts.next().map_or("", |operator| operator.kind());
        let mut targets: Vec<Word> = parts.map(|part| self.word(part)).collect();
        // The grammar takes the words after a redirect for more targets; to bash they are arguments.
        let arguments = targets.split_off(targets.len().min(usize::from(!operator.ends_with('-'))));
        if !arguments.is_empty() {
            self.mark_unchecked("it has arguments after a redirect");
            let last = self
                .script
                .steps
                .iter_mut()
                .rev()
                .find_map(|step| if let ShellStep::Run(last) = step { Some(last) } else { None });
            last.into_iter().for_each(|command| command.words.extend(arguments.clone()));
        }
        let Some(target) = targets.pop() else { return };
        let is_descriptor = target.is_plain() && target.text.bytes().all(|byte| byte.is_ascii_digit() || byte == b'-');
        match operator {
            "<<<" => {}
            ">&" | "<&" if is_descriptor => {}
            "<" => self.script.steps.push(ShellStep::ReadFrom(target)),
            _ => self.script.steps.push(ShellStep::WriteTo(target)),
        }
    }

    fn heredoc(&mut self, node: Node) {
        let parts = children(node);
        let find = |kind: &str| parts.iter().copied().find(|part| part.kind() == kind);
        let (Some(start), Some(end)) = (find("heredoc_start"), find("heredoc_end")) else {
            return self.mark_opaque("a here-document in it has no end");
        };
        let written = self.source(start);
        let quoted = ['\'', '"'].into_iter().find_map(|quote| written.strip_prefix(quote)?.strip_suffix(quote));
        let delimiter = quoted.unwrap_or(written);
        let (first_line, rest) = self.text[start.end_byte()..].split_once('\n').unwrap_or_default();
        let margin: &[char] = if find("<<-").is_some() { &['\t'] } else { &[] };
        let body: Vec<&str> =
            rest.split('\n').take_while(|line| line.trim_start_matches(margin) != delimiter).collect();
        let body_start = start.end_byte() + first_line.len() + 1;
        let last_line = body_start + body.iter().map(|line| line.len() + 1).sum::<usize>();
        let ends_as_in_bash =
            self.text.get(last_line..end.end_byte()).is_some_and(|line| line.trim_start() == delimiter);
        if !ends_as_in_bash || !delimiter.chars().all(|character| character.is_ascii_alphanumeric() || character == '_')
        {
            self.mark_opaque("a here-document in it ends unusually");
        }
        let expands = quoted.is_none() && body.iter().any(|line| line.contains(['$', '`', '\\']));
        if quoted.is_none() && body.iter().any(|line| line.contains('`')) {
            self.mark_opaque("a here-document in it runs a command");
        }
        let mut read_up_to = start.end_byte();
        for part in parts.iter().filter(|part| part.start_byte() >= start.end_byte() && **part != end) {
            if part.kind() != "heredoc_body" {
                self.gap(std::mem::replace(&mut read_up_to, part.end_byte()), part.start_byte());
            }
            if part.kind() != "heredoc_body" || expands {
                self.statement(*part);
            }
        }
        self.gap(read_up_to, body_start);
        if read_up_to > body_start {
            self.mark_opaque("a here-document in it starts unusually");
        }
    }
}
