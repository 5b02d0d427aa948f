//! Turns the text of a script into its steps.
//!
//! The grammar recovers from errors and differs from bash in corners, so we vouch for a short list of constructs and
//! check the text around them again ourselves. Commands inside anything else are still found, for the deny rules.

use std::rc::Rc;

use tree_sitter::{Node, Parser};

use super::{
    ShellScript, ShellStep, SimpleCommand, StandardInput, Word,
    variables::{BoundValues, VariableBinding},
    word,
};

/// A command longer than this is not vouched for.
const MAX_VOUCHED: usize = 10_000;
/// A command longer than this is not even parsed.
const MAX_PARSED: usize = 128 * 1024;
const MAX_DEPTH: usize = 200;
/// How many commands of one pipeline are remembered as the source of the next one's input.
const MAX_PIPELINE: usize = 8;

pub fn parse(text: &str) -> ShellScript {
    let mut parser = Parser::new();
    let is_ready = text.len() <= MAX_PARSED && parser.set_language(&tree_sitter_bash::LANGUAGE.into()).is_ok();
    let tree = if is_ready { parser.parse(text, None) } else { None };
    let Some(tree) = tree else { return ShellScript::opaque("it is too long to check") };
    let mut reader = ScriptParser {
        text,
        script: ShellScript::default(),
        depth: 0,
        loops: 0,
        has_background: false,
        last_command: None,
    };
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

struct ScriptParser<'a> {
    text: &'a str,
    script: ShellScript,
    depth: usize,
    loops: usize,
    has_background: bool,
    /// The latest command that has no redirect among its words: the index of its step, and where its text ends.
    last_command: Option<(usize, usize)>,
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
        self.script.mark_opaque(why);
    }

    /// Notes text that the grammar and bash may read differently, though the commands in it were found.
    fn mark_unusual(&mut self, why: &'static str) {
        self.mark_unchecked(why);
        self.script.is_opaque = true;
    }

    /// The grammar skips some text between tokens that bash would take as part of a word.
    fn gap(&mut self, start: usize, end: usize) {
        let gap = self.text.get(start..end).unwrap_or_default();
        let rest = gap.replace("\\\n", "");
        if rest.contains(|character| !matches!(character, ' ' | '\t' | '\n')) || (rest.is_empty() && !gap.is_empty()) {
            self.mark_unusual("its spacing is unusual");
        }
    }

    fn parts<'t>(&mut self, node: Node<'t>) -> Vec<Node<'t>> {
        let parts = children(node);
        for pair in parts.windows(2) {
            self.gap(pair[0].end_byte(), pair[1].start_byte());
        }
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
            "program" | "subshell" | "compound_statement" | "do_group" => self.sequence(node),
            "list"
            | "pipeline"
            | "negated_command"
            | "if_statement"
            | "elif_clause"
            | "else_clause"
            | "redirected_statement"
            | "command_substitution"
            | "process_substitution" => {
                for part in self.parts(node) {
                    self.statement(part);
                }
            }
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
                for part in children(node) {
                    self.statement(part);
                }
            }
        }
        self.depth -= 1;
    }

    /// Reads statements that run one after the other. An assignment among them holds for the rest of them.
    fn sequence(&mut self, node: Node) {
        let outer_bindings = self.script.bindings.len();
        for part in self.parts(node) {
            let mut first = part;
            while first.kind() == "list"
                && let Some(child) = first.child(0)
            {
                first = child;
            }
            let start = self.script.steps.len();
            self.statement(part);
            if first.kind() == "variable_assignment" && !self.text[part.end_byte()..].trim_start().starts_with('&') {
                self.bind_assignment(start, self.source(first));
            }
        }
        let end = self.script.steps.len();
        for binding in &mut self.script.bindings[outer_bindings..] {
            binding.steps.end = binding.steps.end.min(end);
        }
    }

    /// Notes the variable that the assignment written as `source` sets. Its step is at `start` or later.
    fn bind_assignment(&mut self, start: usize, source: &str) {
        for (index, step) in self.script.steps.iter().enumerate().skip(start) {
            if let Some(word) = step.command().and_then(|command| command.assignments.first())
                && word.source == source
                && let Some((name, _)) = source.split_once('=')
            {
                let values = BoundValues::Assignment(word.clone());
                self.script.bindings.push(VariableBinding { name: name.into(), values, steps: index + 1..usize::MAX });
                return;
            }
        }
    }

    fn repeat(&mut self, node: Node) {
        self.loops += 1;
        let variable = node.child_by_field_name("variable");
        let value_nodes: Vec<Node> = node.children_by_field_name("value", &mut node.walk()).collect();
        let mut values = Vec::new();
        let mut body_start = 0;
        for part in self.parts(node) {
            match variable {
                Some(variable) if value_nodes.contains(&part) => {
                    let value = self.word(part);
                    let assignments = vec![value.clone().assigned_to(self.source(variable))];
                    self.script.steps.push(ShellStep::Run(SimpleCommand { assignments, ..SimpleCommand::default() }));
                    values.push(value);
                    body_start = self.script.steps.len();
                }
                Some(variable) if part == variable && !value_nodes.is_empty() => {}
                _ => self.statement(part),
            }
        }
        if let Some(variable) = variable
            && !values.is_empty()
            && self.source(node).starts_with("for")
        {
            let steps = body_start..self.script.steps.len();
            let name = self.source(variable).into();
            self.script.bindings.push(VariableBinding { name, values: BoundValues::Loop(values), steps });
        }
        self.loops -= 1;
    }

    /// The input of a command that starts at the byte `start`.
    fn piped_input(&self, start: usize) -> Option<StandardInput> {
        let (index, end) = self.last_command?;
        let source = self.script.steps[index].command()?;
        let between: String = self.text.get(end..start)?.split_whitespace().collect();
        let length = std::iter::successors(Some(source), |command| command.piped_from()).count();
        if length < MAX_PIPELINE && matches!(between.as_str(), "|" | "2>/dev/null|") {
            Some(StandardInput::Pipe(Rc::new(source.clone())))
        } else {
            None
        }
    }

    /// Applies a redirect of input that follows the latest command. Its `text` counts only if nothing stands between.
    fn redirect_input(&mut self, redirect: Node, text: Option<Word>) {
        let Some((index, end)) = self.last_command else { return };
        let is_adjacent =
            self.text.get(end..redirect.start_byte()).is_some_and(|between| between.trim_matches(' ').is_empty());
        let is_standard_input = self.source(redirect).starts_with('<');
        if let ShellStep::Run(command) = &mut self.script.steps[index] {
            command.input = match text {
                Some(text) if is_adjacent && is_standard_input => StandardInput::Text(text),
                _ => StandardInput::Unknown,
            };
        }
    }

    fn command(&mut self, parts: &[Node]) {
        for pair in parts.windows(2) {
            let gap = self.text.get(pair[0].end_byte()..pair[1].start_byte()).unwrap_or_default();
            if gap.replace("\\\n", "").contains('\n') || (gap.is_empty() && !pair[1].kind().ends_with("redirect")) {
                self.mark_unusual("its spacing is unusual");
            }
        }
        let (Some(first), Some(last)) = (parts.first(), parts.last()) else { return };
        let input = self.piped_input(first.start_byte()).unwrap_or_default();
        let mut command = SimpleCommand { input, ..SimpleCommand::default() };
        let mut has_redirect = false;
        for part in parts {
            match part.kind() {
                "variable_assignment" if command.words.is_empty() => command.assignments.push(self.word(*part)),
                "file_redirect" | "herestring_redirect" | "subshell" | "comment" => {
                    has_redirect = true;
                    command.input = StandardInput::Unknown;
                    self.statement(*part);
                }
                _ => command.words.push(self.word(*part)),
            }
        }
        match command.words.first() {
            Some(name) if !name.is_plain() => self.mark_opaque("the program's name is worked out when it runs"),
            Some(name) if name.text == "cd" && self.loops > 0 => self.mark_unchecked("it changes folder in a loop"),
            Some(name) if name.text == "cd" && first.start_byte() == 0 => {
                let after = self.text[last.end_byte()..].trim_start_matches(' ');
                self.script.starts_with_cd = after.starts_with("&&") || after.starts_with([';', '\n']);
            }
            _ => {}
        }
        self.last_command = if has_redirect { None } else { Some((self.script.steps.len(), last.end_byte())) };
        self.script.steps.push(ShellStep::Run(command));
    }

    fn word(&mut self, node: Node) -> Word {
        let mut pending = vec![node];
        let mut expansions = Vec::new();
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
        Word::read(self.source(node), &expansions, &|_| None).unwrap_or_else(|| {
            self.mark_unusual("its quoting is unusual");
            Word::unknown(self.source(node))
        })
    }

    /// Reads a test. Only `[ -f path ]` and its like are vouched for, because other tests can evaluate their operands.
    fn test(&mut self, node: Node) {
        let mut expression = if node.named_child_count() == 1 { node.named_child(0) } else { None };
        while let Some([operator, operand]) = expression.map(|node| self.parts(node)).as_deref() {
            if operator.kind() == "test_operator" {
                let words = vec![Word::plain("test"), Word::plain(self.source(*operator)), self.word(*operand)];
                return self.script.steps.push(ShellStep::Run(SimpleCommand { words, ..SimpleCommand::default() }));
            }
            expression = if operator.kind() == "!" { Some(*operand) } else { None };
        }
        self.mark_unchecked("it uses a test that is not checked");
        for part in children(node) {
            self.statement(part);
        }
    }

    fn redirect(&mut self, node: Node) {
        if self.text[..node.start_byte()].ends_with('}') {
            self.mark_unchecked("a redirect in it may set a variable");
        }
        let parts = self.parts(node);
        let mut parts = parts.into_iter().skip_while(|part| part.kind() == "file_descriptor");
        let operator = parts.next().map_or("", |operator| operator.kind());
        if operator.starts_with('<') {
            self.redirect_input(node, None);
        }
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
            if let Some(command) = last {
                command.words.extend(arguments);
            }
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
            self.mark_unusual("a here-document in it ends unusually");
        }
        let expands = quoted.is_none() && body.iter().any(|line| line.contains(['$', '`', '\\']));
        if quoted.is_none() && body.iter().any(|line| line.contains('`')) {
            self.mark_opaque("a here-document in it runs a command");
        }
        let text = body.join("\n");
        self.redirect_input(node, Some(if expands { Word::unknown(&text) } else { Word::plain(&text) }));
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
            self.mark_unusual("a here-document in it starts unusually");
        }
    }
}
