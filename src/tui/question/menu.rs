//! The choices that a question offers, and their words.

use crate::{
    session::{Approval, Choice, Preview, Question, format},
    tui::keys::KeyAction,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MenuItem {
    Allow,
    Always,
    Deny,
    AllowIdentical,
    DenyIdentical,
    DenyWithReason,
    /// One of the answers that the model proposes.
    Option(usize),
    OwnWords,
}

impl MenuItem {
    /// The item that a key takes directly, once the user has bound one in `config.toml`.
    pub fn bound_to(action: KeyAction) -> Option<Self> {
        match action {
            KeyAction::AllowAlways => Some(Self::Always),
            KeyAction::AllowSame => Some(Self::AllowIdentical),
            KeyAction::Deny => Some(Self::DenyWithReason),
            KeyAction::DenySame => Some(Self::DenyIdentical),
            _ => None,
        }
    }

    /// Whether the item stays in a menu that is short of room.
    pub fn is_essential(self) -> bool {
        !matches!(self, Self::AllowIdentical | Self::DenyIdentical | Self::DenyWithReason)
    }

    /// The item's name, and the words that explain it.
    pub fn words(self, question: &Question, choice: Option<&Choice>, identical: usize, cwd: &str) -> (String, String) {
        let (name, detail) = match (self, question) {
            (Self::Always, Question::Approval(approval)) => {
                return ("Always".into(), without_repeat(&approval.describe_always(cwd), approval));
            }
            (Self::AllowIdentical, _) => return (format!("Allow all {identical} identical"), String::new()),
            (Self::DenyIdentical, _) => return (format!("Deny all {identical} identical"), String::new()),
            (Self::Option(index), _) => match choice.and_then(|choice| choice.options.get(index)) {
                Some(option) => (option.label.as_str(), option.description.as_str()),
                None => ("", ""),
            },
            (Self::OwnWords, _) => ("Something else…", ""),
            (Self::Allow, Question::Plan { .. }) => ("Go ahead", "and ask before each edit"),
            (Self::Always, _) => ("Go ahead", "and accept edits for this session"),
            (Self::Deny, Question::Plan { .. }) => ("Keep planning", ""),
            (Self::DenyWithReason, Question::Plan { .. }) => ("Keep planning, and say why…", ""),
            (Self::Allow, Question::Trust { .. }) => ("Trust it", ""),
            (Self::Deny, Question::Trust { .. }) => ("Go on without these", ""),
            (Self::Deny, Question::Choices { .. }) => ("Decline to answer", ""),
            (Self::Allow, _) => ("Allow once", ""),
            (Self::Deny, _) => ("Deny", ""),
            (Self::DenyWithReason, _) => ("Deny, and say why…", ""),
        };
        (name.into(), detail.into())
    }
}

/// Words about an approval, with "this command" where they would quote the whole command that is shown above them.
pub fn without_repeat(words: &str, approval: &Approval) -> String {
    let Preview::Command(command) = &approval.preview else { return words.into() };
    let command = command.trim();
    let words = words.replace(&format!("exactly `{command}`"), "exactly this command");
    words.replace(&format!("allows `{}`", format::excerpt(command, 80)), "allows this command")
}

/// The menu of a question, which is never empty. `identical` counts the approvals that equal it, itself included.
pub fn items(question: &Question, choice: Option<&Choice>, identical: usize) -> Vec<MenuItem> {
    use MenuItem::{Allow, AllowIdentical, Always, Deny, DenyIdentical, DenyWithReason, OwnWords};
    match question {
        Question::Approval(approval) => {
            let mut items = vec![Allow];
            if !approval.always.is_empty() {
                items.push(Always);
            }
            items.push(Deny);
            if identical > 1 {
                items.extend([AllowIdentical, DenyIdentical]);
            }
            items.push(DenyWithReason);
            items
        }
        Question::Plan { .. } => vec![Allow, Always, Deny, DenyWithReason],
        Question::Trust { .. } => vec![Allow, Deny],
        Question::Choices { .. } => {
            let options = choice.map_or(0, |choice| choice.options.len());
            (0..options).map(MenuItem::Option).chain([OwnWords, Deny]).collect()
        }
    }
}
