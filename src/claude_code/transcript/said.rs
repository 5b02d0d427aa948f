//! The words of the user and the model in one line of a transcript.

use super::{
    line::TranscriptLine,
    markup::{self, UserText},
};
use crate::session::Role;

/// Who spoke in this line, and what they said. Tool calls, their results and Claude Code's own additions are left out.
pub fn said(bytes: &[u8]) -> Option<(Role, String)> {
    let line = TranscriptLine::parse(bytes)?;
    match &*line.kind {
        "assistant" => Some((Role::Assistant, line.message.content.text())),
        "user" => {
            let mut parts = Vec::new();
            for text in line.message.content.texts() {
                match markup::classify(text, &line) {
                    UserText::Words(words) => parts.push(words.to_owned()),
                    UserText::Command(command) => parts.push(command),
                    _ => {}
                }
            }
            Some((Role::User, parts.join("\n")))
        }
        _ => None,
    }
}
