//! What a call of Claude Code's does to a file: which one it touches, and the diff that is recorded beside its result.

use std::path::Path;

use serde::Deserialize;
use serde_json::Value;

use crate::session::FileTouch;

/// What brood reads of the details of a tool's result.
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct RecordedPatch {
    structured_patch: Vec<PatchHunk>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct PatchHunk {
    old_start: u32,
    old_lines: u32,
    new_start: u32,
    new_lines: u32,
    /// Each line starts with its sign.
    lines: Vec<String>,
}

impl RecordedPatch {
    /// The patch as a unified diff without file headers. A new file has none.
    pub fn into_diff(self) -> Option<String> {
        let mut diff = String::new();
        for PatchHunk { old_start, old_lines, new_start, new_lines, lines } in self.structured_patch {
            diff += &format!("@@ -{old_start},{old_lines} +{new_start},{new_lines} @@\n{}\n", lines.join("\n"));
        }
        if diff.is_empty() { None } else { Some(diff) }
    }
}

/// The file that a call of one of Claude Code's tools reads or changes.
pub fn touched_file(tool: &str, input: &Value, cwd: &Path) -> Option<FileTouch> {
    let changed = match tool {
        "Write" | "Edit" | "MultiEdit" | "NotebookEdit" => true,
        "Read" => false,
        _ => return None,
    };
    let path = input["file_path"].as_str().or(input["notebook_path"].as_str())?;
    Some(FileTouch { path: cwd.join(path).display().to_string(), changed })
}
