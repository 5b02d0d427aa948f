//! The draft, with its history, stash and completions.

use tui_textarea::CursorMove;

use super::{
    completion::{Completer, Popup, Subject, mention_query},
    editor::Editor,
    pane::ViewContext,
};
use crate::protocol::{Capability, TerminalRequest};

#[derive(Default)]
pub struct PromptBox {
    pub editor: Editor,
    pub popup: Option<Popup>,
    /// Earlier prompts, oldest first.
    history: Vec<String>,
    /// The place in the history on show, and the draft that it replaced.
    recalled: Option<(usize, String)>,
    /// While the history is searched the editor holds the query, and this the draft.
    search: Option<String>,
    stash: Option<String>,
    completer: Completer,
    file_query: Option<String>,
    paths: Vec<String>,
}

impl PromptBox {
    pub fn is_searching(&self) -> bool {
        self.search.is_some()
    }

    pub fn has_stash(&self) -> bool {
        self.stash.is_some()
    }

    pub fn set(&mut self, text: &str) {
        self.editor = Editor::new(text);
        self.popup = None;
        self.recalled = None;
        self.search = None;
        self.file_query = None;
    }

    /// Empties the draft into the history, and returns whether it is new there.
    pub fn retire(&mut self) -> bool {
        let text = self.editor.text();
        self.set("");
        let is_new = !text.trim().is_empty() && self.history.last() != Some(&text);
        if is_new {
            self.history.push(text);
        }
        is_new
    }

    /// Adds the prompts of earlier runs to the history. They may arrive after the first of this run.
    pub fn learn_history(&mut self, mut earlier: Vec<String>) {
        earlier.append(&mut self.history);
        self.history = earlier;
        self.recalled = None;
    }

    pub fn earlier(&mut self) {
        let place = self.recalled.as_ref().map_or(self.history.len(), |(place, _)| *place);
        if !self.editor.step(CursorMove::Up) && place > 0 {
            let draft = self.recalled.take().map_or_else(|| self.editor.text(), |(_, draft)| draft);
            self.editor = Editor::new(&self.history[place - 1]);
            self.recalled = Some((place - 1, draft));
        }
    }

    pub fn later(&mut self) {
        if !self.editor.step(CursorMove::Down)
            && let Some((place, draft)) = self.recalled.take()
        {
            self.editor = Editor::new(self.history.get(place + 1).unwrap_or(&draft));
            if place + 1 < self.history.len() {
                self.recalled = Some((place + 1, draft));
            }
        }
    }

    /// Starts a search, or goes to its next match.
    pub fn search(&mut self) {
        match (&self.search, &mut self.popup) {
            (Some(_), Some(popup)) => popup.step(1),
            (Some(_), None) => {}
            (None, _) => {
                self.search = Some(std::mem::take(&mut self.editor).text());
                self.popup = self.completer.history("", &self.history);
            }
        }
    }

    /// Closes the popup or abandons the search, and returns whether there was one.
    pub fn dismiss(&mut self) -> bool {
        let draft = self.search.take().inspect(|draft| self.editor = Editor::new(draft));
        self.file_query = None;
        self.popup.take().is_some() || draft.is_some()
    }

    pub fn swap_stash(&mut self) {
        let draft = Some(self.editor.text()).filter(|draft| !draft.is_empty());
        let stashed = std::mem::replace(&mut self.stash, draft);
        self.set(&stashed.unwrap_or_default());
    }

    /// Takes the selected completion.
    pub fn complete(&mut self) {
        match self.popup.take() {
            Some(popup) if popup.subject == Subject::History => self.set(&popup.selected().text),
            Some(popup) => self.editor.replace(popup.typed.chars().count(), &popup.selected().text),
            None => {}
        }
    }

    /// Finds the completions for what is now at the cursor. Returns the request for matching files, if one is needed.
    pub fn refresh(&mut self, ctx: &ViewContext) -> Option<TerminalRequest> {
        let before = self.editor.before_cursor();
        let word = before.rsplit(char::is_whitespace).next().unwrap_or("");
        let is_mention = self.search.is_none() && word.starts_with('@') && ctx.capabilities.has(Capability::Drive);
        self.popup = if self.search.is_some() {
            self.completer.history(self.editor.first_line(), &self.history)
        } else if is_mention {
            self.completer.mention(word, &self.paths, ctx)
        } else if before.starts_with('/') && before.len() + 1 == self.editor.bytes() {
            self.completer.command(before, ctx)
        } else {
            None
        };
        let query = if is_mention { Some(mention_query(word).to_owned()) } else { None };
        if query == self.file_query {
            return None;
        }
        self.file_query.clone_from(&query);
        Some(TerminalRequest::CompleteFiles { cwd: ctx.session.info.cwd.clone(), query: query? })
    }

    pub fn learn_files(&mut self, query: &str, paths: Vec<String>, ctx: &ViewContext) {
        if self.file_query.as_deref() == Some(query) {
            self.paths = paths;
            // The row that the user has moved to must not change under their next key.
            if self.popup.as_ref().is_none_or(|popup| !popup.picked) {
                self.refresh(ctx);
            }
        }
    }
}
