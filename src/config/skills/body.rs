//! A skill's body with its arguments filled in.

use std::collections::BTreeMap;

use super::{literal, skill::Skill};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum SkillPiece {
    Text(String),
    /// A command whose output takes this place. The skill's arguments are variables at its start.
    Shell(String),
}

impl Skill {
    /// The body is cut into pieces before anything is filled in, so an argument cannot add a command. Inside one it
    /// is the value of a shell variable, so it is not code unless the command evaluates it.
    pub fn expand(&self, arguments: &str, session_id: &str, effort: Option<&str>) -> Vec<SkillPiece> {
        let arguments = arguments.trim();
        let mut values = Values {
            skill: self,
            arguments,
            words: shlex::split(arguments).unwrap_or_else(|| arguments.split_whitespace().map(String::from).collect()),
            session_id,
            effort: effort.unwrap_or_default(),
            used_arguments: false,
        };
        let mut pieces = Vec::new();
        for (text, command) in split(&self.body) {
            pieces.push(SkillPiece::Text(values.fill_text(text)));
            pieces.extend(command.map(|command| {
                if self.shell_withheld {
                    SkillPiece::Text(format!("(`{command}` was not run: the project is not trusted)"))
                } else {
                    SkillPiece::Shell(values.fill_command(command))
                }
            }));
        }
        if !values.used_arguments && !arguments.is_empty() {
            pieces.push(SkillPiece::Text(format!("\n\nARGUMENTS: {arguments}")));
        }
        if self.has_files {
            pieces.push(SkillPiece::Text(format!("\n\nThis skill's other files are in {}.", self.folder.display())));
        }
        pieces
    }
}

pub fn commands(body: &str) -> impl Iterator<Item = &str> {
    split(body).into_iter().filter_map(|(_, command)| command)
}

/// Each stretch of text, with the command that ends it: `` !`command` ``, or a fenced block whose label is `!`.
///
/// Code spans and fenced blocks are passed over whole, as Markdown reads them, so that neither a `!` at the end of a
/// span nor an example of the syntax starts a command.
fn split(body: &str) -> Vec<(&str, Option<&str>)> {
    let mut parts = Vec::new();
    let mut start = 0;
    let mut next = 0;
    while let Some(found) = body[next..].find(['`', '~']) {
        let at = next + found;
        let marks = run_at(body, at);
        next = at + marks.len();
        let before = &body[..at];
        if marks.len() >= 3
            && starts_line(before)
            && let Some(end) = end_of_fence(body, next, marks)
        {
            if let Some(command) = fenced_command(&body[next..end], marks) {
                parts.push((&before[start..], Some(command)));
                start = body[..end].trim_end().len();
            }
            next = end;
        } else if marks.starts_with('`')
            && let Some(end) = end_of_span(body, next, marks)
        {
            let code = &body[next..end];
            next = end + marks.len();
            if let Some(text) = before.strip_suffix('!')
                && text.chars().next_back().is_none_or(char::is_whitespace)
                && marks.len() == 1
                && !code.trim().is_empty()
            {
                parts.push((&text[start..], Some(code)));
                start = next;
            }
        }
    }
    parts.push((&body[start..], None));
    parts
}

/// The run of backticks or tildes that starts at the byte `at`.
fn run_at(body: &str, at: usize) -> &str {
    let rest = &body[at..];
    &rest[..rest.len() - rest.trim_start_matches(&rest[..1]).len()]
}

/// Whether only indentation, a quote's `>` or a list's marker is left on the last line of `before`.
fn starts_line(before: &str) -> bool {
    before
        .chars()
        .rev()
        .take_while(|character| *character != '\n')
        .all(|character| " \t>-*+.0123456789".contains(character))
}

/// Where the fenced block ends that `marks` opened just before `from`, or `None` if they open a code span instead.
fn end_of_fence(body: &str, from: usize, marks: &str) -> Option<usize> {
    let mut lines = body[from..].split_inclusive('\n');
    let label = lines.next().unwrap_or_default();
    if marks.starts_with('`') && label.contains('`') {
        return None;
    }
    let mut end = from + label.len();
    for line in lines {
        end += line.len();
        let line = line.trim_start_matches([' ', '\t', '>']).trim_end();
        if line.starts_with(marks) && run_at(line, 0) == line {
            break;
        }
    }
    Some(end)
}

/// The code of a block whose label is `!`, given all that follows its opening `marks`. A block that is never closed has none.
fn fenced_command<'a>(block: &'a str, marks: &str) -> Option<&'a str> {
    let (label, rest) = block.split_once('\n')?;
    let (code, last_line) = rest.trim_end().rsplit_once('\n')?;
    let is_command = label.trim() == "!" && last_line.trim_start().starts_with(marks) && !code.trim().is_empty();
    if is_command { Some(code.trim()) } else { None }
}

/// Where the next run of exactly these backticks starts, if there is one before the paragraph ends.
fn end_of_span(body: &str, from: usize, marks: &str) -> Option<usize> {
    let mut next = from;
    loop {
        let at = next + body[next..].find(['`', '\n'])?;
        if body[at..].starts_with('\n') {
            next = at + 1;
            if body[next..].trim_start_matches([' ', '\t', '\r']).starts_with('\n') {
                return None;
            }
        } else if run_at(body, at) == marks {
            return Some(at);
        } else {
            next = at + run_at(body, at).len();
        }
    }
}

/// Whether the next word of a command that begins like this is a script, as after `python3 -c` or `bash -lc`.
fn awaits_script(start: &str) -> bool {
    let mut words = start.split_whitespace().rev();
    let option = words.next().unwrap_or_default();
    let program = words.find(|word| !word.starts_with('-')).unwrap_or_default();
    if option == "-c" {
        return !["grep", "rg", "jq"].contains(&program);
    }
    program.ends_with("sh") && option.starts_with('-') && option.ends_with('c')
}

struct Values<'a> {
    skill: &'a Skill,
    arguments: &'a str,
    words: Vec<String>,
    session_id: &'a str,
    effort: &'a str,
    used_arguments: bool,
}

impl Values<'_> {
    /// The length and value of the placeholder that `text` starts with, if it does.
    fn placeholder(&mut self, text: &str) -> Option<(usize, String)> {
        let rest = text.strip_prefix('$')?;
        let word = |text: &str| text.find(|c: char| !c.is_ascii_alphanumeric() && c != '_').unwrap_or(text.len());
        let (name, mut length) = match rest.strip_prefix('{') {
            Some(inner) if inner[word(inner)..].starts_with('}') => (&inner[..word(inner)], word(inner) + 3),
            Some(_) => return None,
            None => (&rest[..word(rest)], word(rest) + 1),
        };
        let position = match name {
            "CLAUDE_SKILL_DIR" => return Some((length, self.skill.folder.display().to_string())),
            "CLAUDE_PROJECT_DIR" => return Some((length, self.skill.project.display().to_string())),
            "CLAUDE_SESSION_ID" => return Some((length, self.session_id.into())),
            "CLAUDE_EFFORT" => return Some((length, self.effort.into())),
            "ARGUMENTS" => text[length..].strip_prefix('[').and_then(|inner| {
                let digits = Some(&inner[..word(inner)]).filter(|digits| inner[digits.len()..].starts_with(']'))?;
                digits.parse().ok().inspect(|_| length += digits.len() + 2)
            }),
            _ if literal::starts_with_price(text) => return None,
            // A number with no argument behind it is more likely a price too, and stays.
            _ => Some(match name.parse::<usize>() {
                Ok(position) => Some(position).filter(|position| *position < self.words.len())?,
                Err(_) => self.skill.argument_names.iter().position(|known| known == name)?,
            }),
        };
        self.used_arguments = true;
        let value = position.map_or(Some(self.arguments), |position| self.words.get(position).map(String::as_str));
        Some((length, value.unwrap_or_default().into()))
    }

    fn fill_text(&mut self, text: &str) -> String {
        let foreign_code = literal::foreign_code(text);
        let mut filled = String::new();
        let mut next = 0;
        while let Some(found) = text[next..].find('$') {
            let at = next + found;
            let mut before = &text[next..at];
            let is_numbered = text[at + 1..].trim_start_matches('{').starts_with(|c: char| c.is_ascii_digit());
            let is_foreign = is_numbered && foreign_code.iter().any(|code| code.contains(&at));
            let mut placeholder = None;
            if !is_foreign {
                // A backslash keeps what would be filled in as it is written.
                match before.strip_suffix('\\') {
                    Some(unescaped) if is_numbered || text[at..].starts_with("$ARGUMENTS") => before = unescaped,
                    _ => placeholder = self.placeholder(&text[at..]),
                }
            }
            let (length, value) = placeholder.unwrap_or((1, "$".into()));
            filled.extend([before, &value]);
            next = at + length;
        }
        filled + &text[next..]
    }

    fn fill_command(&mut self, command: &str) -> String {
        let mut variables = BTreeMap::new();
        let mut filled = String::new();
        let mut quote = None;
        let mut is_script = false;
        let mut is_comment = false;
        let mut rest = command;
        while let Some(character) = rest.chars().next() {
            let in_single = quote == Some('\'');
            // Between single quotes, `$1` is awk's.
            let is_foreign = in_single && rest[character.len_utf8()..].starts_with(|c: char| c.is_ascii_digit());
            if !is_foreign && let Some((length, value)) = self.placeholder(rest) {
                let next = variables.len();
                let name = format!("skill_value_{}", variables.entry(value).or_insert(next));
                filled += &match quote {
                    // The script of `sh -c '…'` expands the variable itself; spliced in, the value would be code.
                    Some('\'') if !is_script => format!("'\"${{{name}}}\"'"),
                    None if rest.starts_with("${CLAUDE_") => format!("\"${{{name}}}\""),
                    _ => format!("${{{name}}}"),
                };
                rest = &rest[length..];
                continue;
            }
            match (character, quote) {
                ('#', None) if filled.chars().next_back().is_none_or(char::is_whitespace) => is_comment = true,
                ('\n', _) => is_comment = false,
                // An apostrophe in a comment opens no quote.
                ('\'' | '"', None) if !is_comment => {
                    quote = Some(character);
                    is_script = awaits_script(&filled);
                }
                (_, Some(open)) if open == character => quote = None,
                _ => {}
            }
            let escaped = if character == '\\' && !in_single { rest[1..].chars().next() } else { None };
            let (taken, after) = rest.split_at(character.len_utf8() + escaped.map_or(0, char::len_utf8));
            filled += taken;
            rest = after;
        }
        let assign = |(value, index): (&String, &usize)| {
            format!("skill_value_{index}={}\n", shlex::try_quote(value).unwrap_or_default())
        };
        variables.iter().map(assign).collect::<String>() + &filled
    }
}
