//! Write: a whole file.

use super::{
    Context, Input,
    file::{self, BOM, FileChange, Original},
    input,
    seen::Freshness,
};
use crate::session::{ToolSpec, format::count};

pub fn spec() -> ToolSpec {
    let description =
        "Create a file with its folders, or replace one whole. Read an existing file first; prefer Edit for changes.";
    input::spec("Write", description, 2, &[("file_path", "string"), ("content", "string")])
}

pub fn plan(context: &Context, input: Input) -> Result<FileChange, String> {
    let place = file::target(context, input)?;
    let mut text = input.text("content")?.to_owned();
    let original = Original::load(context, &place)?;
    let path = context.shorten(&place.named);
    let lines = count(text.lines().count(), "line");
    let summary = match &original {
        None => format!("Created {path} ({lines})."),
        Some(original) if original.freshness == Freshness::Unread => {
            return Err(format!("{path} already exists, and you have not read it. Read it first, or use Edit."));
        }
        Some(original) if original.freshness == Freshness::Stale => {
            return Err(format!("{path} has changed since you read it. Read it again, and keep that change."));
        }
        Some(Original { text: old, .. }) => {
            let mut remark = "";
            if old.matches("\r\n").count() * 2 > old.matches('\n').count() {
                text = text.replace("\r\n", "\n").replace('\n', "\r\n");
                remark = " Its CRLF line ends were kept; change them with a shell command.";
            }
            if old.starts_with(BOM) && !text.starts_with(BOM) {
                text.insert_str(0, BOM);
            }
            format!("Replaced {path} ({lines}, was {}).{remark}", old.lines().count())
        }
    };
    Ok(FileChange { place, original, text, summary })
}
