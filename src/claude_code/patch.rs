//! The diff that Claude Code records beside the result of an edit.

use serde::Deserialize;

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
