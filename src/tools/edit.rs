//! Edit: one piece of text for another. It works on the file as it is now, so it keeps what others changed.

use super::{
    Context, Input,
    file::{self, FileChange, Original},
    input,
    seen::Freshness,
};
use crate::session::{ToolSpec, format::count};

pub fn spec() -> ToolSpec {
    let description = "Replace old_string with new_string in a file. It must match exactly, indentation included \
        and without Read's line numbers, and only once unless replace_all.";
    let fields =
        [("file_path", "string"), ("old_string", "string"), ("new_string", "string"), ("replace_all", "boolean")];
    input::spec("Edit", description, 3, &fields)
}

pub fn plan(context: &Context, input: Input) -> Result<FileChange, String> {
    let place = file::target(context, input)?;
    let old = input.text("old_string")?.replace("\r\n", "\n");
    let new = input.text("new_string")?.replace("\r\n", "\n");
    let replaces_all = input.flag("replace_all")?.unwrap_or(false);
    if old == new {
        return Err("old_string and new_string are the same, so there is nothing to change.".into());
    }
    let path = context.shorten(&place.named).to_string();
    let original = match Original::load(context, &place)? {
        None if old.is_empty() => {
            return Ok(FileChange { place, original: None, text: new, summary: format!("Created {path}.") });
        }
        None => return Err(file::missing(context, &place)),
        Some(original) if old.is_empty() && !original.text.is_empty() => {
            return Err(format!("old_string is empty, but {path} is not. Quote the text to replace."));
        }
        Some(original) => original,
    };
    let plain = original.text.replace("\r\n", "\n");
    let starts: Vec<usize> = plain.match_indices(&old).map(|(start, _)| start).collect();
    let line_of = |start: &usize| (plain[..*start].matches('\n').count() + 1).to_string();
    let news = if original.freshness == Freshness::Stale { " The file has changed since you read it." } else { "" };
    let summary = match &starts[..] {
        [] => return Err(format!("old_string is not in {path}.{news} {}", hint(&plain, &old))),
        [start] => format!("Edited {path} at line {}.{news}", line_of(start)),
        _ if replaces_all => format!("Edited {path} in {}.{news}", count(starts.len(), "place")),
        _ => {
            let lines = starts.iter().take(5).map(line_of).collect::<Vec<_>>().join(", ");
            let advice = "Quote more of the text around it, or set replace_all.";
            return Err(format!("old_string is in {path} {} times (lines {lines}). {advice}", starts.len()));
        }
    };
    if starts.len().saturating_mul(new.len()) > file::MAX_WHOLE as usize {
        return Err(format!("That would add over 16 MB to {path}. Use a shell command."));
    }
    Ok(FileChange { text: splice(&original.text, &starts, old.len(), &new), place, original: Some(original), summary })
}

fn hint(text: &str, old: &str) -> &'static str {
    let squeeze = |text: &str| text.split_whitespace().collect::<String>();
    if squeeze(text).contains(&squeeze(old)) {
        "It is there with other spaces, tabs or line breaks; copy it exactly."
    } else {
        "Read the file and copy the text exactly."
    }
}

/// `starts` count a CRLF as one byte. New lines end like the line they go into, and no other byte changes.
fn splice(text: &str, starts: &[usize], length: usize, new: &str) -> String {
    let crlfs: Vec<usize> = text.match_indices("\r\n").enumerate().map(|(earlier, (at, _))| at - earlier).collect();
    let in_text = |at: usize| at + crlfs.partition_point(|crlf| *crlf < at);
    let breaks: Vec<usize> = memchr::memchr_iter(b'\n', text.as_bytes()).collect();
    let mut result = String::with_capacity(text.len() + new.len());
    let mut copied = 0;
    for start in starts {
        let end = in_text(start + length);
        let start = in_text(*start);
        let line_end = breaks.get(breaks.partition_point(|at| *at < start)).or(breaks.last());
        result.push_str(&text[copied..start]);
        if line_end.is_some_and(|at| text[..*at].ends_with('\r')) {
            result.push_str(&new.replace('\n', "\r\n"))
        } else {
            result.push_str(new)
        }
        copied = end;
    }
    result + &text[copied..]
}
