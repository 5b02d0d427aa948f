//! Write: a whole file.

use super::{
    Context, Input,
    file::{BOM, FileChange, Original},
    input,
};
use crate::session::{ToolSpec, format::count};

pub fn spec() -> ToolSpec {
    let description =
        "Create a file with its folders, or replace one whole. Read an existing file first; prefer Edit for changes.";
    input::spec("Write", description, 2, &[("file_path", "string"), ("content", "string")])
}

pub fn plan(context: &Context, input: Input) -> Result<FileChange, String> {
    let place = context.policy.place(input.required("file_path")?, &context.cwd);
    let mut text = input.text("content")?.to_owned();
    let original = Original::load(context, &place)?;
    let (path, lines) = (context.shorten(&place.named), count(text.lines().count(), "line"));
    let summary = match &original {
        None => format!("Created {path} ({lines})."),
        Some(original) if original.is_stale => {
            return Err(format!("{path} has changed since you read it. Read it again, and keep that change."));
        }
        Some(Original { text: old, .. }) => {
            if old.matches("\r\n").count() * 2 > old.matches('\n').count() {
                text = text.replace("\r\n", "\n").replace('\n', "\r\n");
            }
            if old.starts_with(BOM) && !text.starts_with(BOM) {
                text.insert_str(0, BOM);
            }
            format!("Replaced {path} ({lines}, was {}).", old.lines().count())
        }
    };
    Ok(FileChange { place, original, text, summary })
}
