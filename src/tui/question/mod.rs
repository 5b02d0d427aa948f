//! The question at the head of the queue: an approval, a plan, a project to trust or the model's own questions.

mod draw;
mod menu;

use std::collections::{BTreeSet, HashSet};

use self::{draw::QuestionBody, menu::MenuItem};
use super::keys::KeyAction;
use crate::session::{Answer, Approval, Choice, Millis, Pending, Preview, Question, Session};

/// A question cannot be answered until it has been on the screen for this long.
pub const UNREAD: Millis = 300;

/// What the app must do after a key on a question.
pub enum QuestionStep {
    Nothing,
    Answer(Vec<u64>, Answer),
    /// Leave the question with this id to Claude Code's own dialog.
    HandBack(u64),
    /// Deny these questions once the user has written why.
    AskReason(Vec<u64>),
    /// Let the user write an answer to the question with this id.
    AskOwnWords(u64),
    /// Nothing was allowed, because the end of the command has not been in view.
    ReadOn,
}

#[derive(Default)]
pub struct Questions {
    current: Option<ShownQuestion>,
    /// The questions answered here. They stay in the session's queue until the engine confirms.
    answered: HashSet<u64>,
}

#[derive(Default)]
struct ShownQuestion {
    id: u64,
    /// The app's uptime when the question and its choices came into view, or `None` while they are not in view.
    in_view_since: Option<Millis>,
    /// Whether the user has turned to something else, so that the question does not take the focus by itself.
    is_put_off: bool,
    /// Whether the user has turned to the question, as opposed to its merely being on the screen.
    is_opened: bool,
    scroll: usize,
    body: QuestionBody,
    /// The item that the user has moved to. A place would not do, as identical approvals add items to the menu.
    selected: Option<MenuItem>,
    /// The identical approvals that the menu counted when it was last drawn, this one included.
    identical: Vec<u64>,
    /// Whether the last line of what is asked has been in view.
    has_shown_end: bool,
    /// Whether the menu is cut down to its essential choices, for lack of room.
    is_short: bool,
    /// The answers so far, where the model asks several questions at once.
    answers: Vec<String>,
    ticked: BTreeSet<usize>,
}

impl Questions {
    /// Keeps the question on show until it is answered, then takes the oldest.
    pub fn refresh(&mut self, session: &Session) {
        self.answered.retain(|id| session.questions.iter().any(|pending| pending.id == *id));
        if self.pending(session).is_none() {
            let next = self.waiting(session).next().map(|pending| pending.id);
            self.current = next.map(|id| ShownQuestion { id, ..ShownQuestion::default() });
        }
    }

    /// Whether the question that the user was reading has left the queue without an answer from this screen.
    pub fn is_withdrawn(&self, session: &Session, uptime: Millis) -> bool {
        let Some(current) = &self.current else { return false };
        let was_read = current.in_view_since.is_some_and(|since| uptime >= since + UNREAD);
        was_read && !self.answered.contains(&current.id) && self.pending(session).is_none()
    }

    /// The question on show.
    pub fn pending<'a>(&self, session: &'a Session) -> Option<&'a Pending> {
        let id = self.current.as_ref()?.id;
        self.waiting(session).find(|pending| pending.id == id)
    }

    /// Puts this question on show, ahead of its turn.
    pub fn turn_to(&mut self, id: u64) {
        if self.current.as_ref().is_none_or(|current| current.id != id) {
            self.current = Some(ShownQuestion { id, ..ShownQuestion::default() });
        }
    }

    /// The app's uptime since which the question and all its choices have been in view.
    pub fn in_view_since(&self) -> Option<Millis> {
        self.current.as_ref()?.in_view_since
    }

    /// Notes that the question is out of view, so that it counts as new when it is next drawn.
    pub fn hide(&mut self) {
        if let Some(current) = &mut self.current {
            current.in_view_since = None;
        }
    }

    pub fn is_put_off(&self) -> bool {
        self.current.as_ref().is_some_and(|current| current.is_put_off)
    }

    pub fn put_off(&mut self, is_put_off: bool) {
        if let Some(current) = &mut self.current {
            current.is_put_off = is_put_off;
        }
    }

    /// Returns the selection to the first choice, so that a user who comes back finds no wider grant selected.
    pub fn reset_selection(&mut self) {
        if let Some(current) = &mut self.current {
            current.selected = None;
        }
    }

    /// Notes that the user has turned to the question on show. Returns its id the first time.
    pub fn mark_opened(&mut self) -> Option<u64> {
        let current = self.current.as_mut()?;
        if std::mem::replace(&mut current.is_opened, true) { None } else { Some(current.id) }
    }

    pub fn mark_answered(&mut self, id: u64) {
        self.answered.insert(id);
    }

    /// Whether a key would do anything to the question on show.
    pub fn offers(&self, action: KeyAction, session: &Session) -> bool {
        let (Some(pending), Some(current)) = (self.pending(session), &self.current) else { return false };
        match action {
            KeyAction::Allow | KeyAction::Deny | KeyAction::Up | KeyAction::Down => true,
            KeyAction::PageUp | KeyAction::PageDown | KeyAction::HandBack => true,
            KeyAction::Tick => current.choice(pending).is_some_and(|choice| choice.multi_select),
            _ => MenuItem::bound_to(action).is_some_and(|item| current.whole_menu(pending).contains(&item)),
        }
    }

    pub fn press(&mut self, action: KeyAction, session: &Session) -> QuestionStep {
        let (Some(pending), Some(current)) = (self.pending(session), &mut self.current) else {
            return QuestionStep::Nothing;
        };
        let menu = current.menu(pending);
        let place = current.place_in(&menu);
        match action {
            KeyAction::Up => current.selected = Some(menu[place.saturating_sub(1)]),
            KeyAction::Down => current.selected = Some(menu[(place + 1).min(menu.len() - 1)]),
            KeyAction::PageUp => self.scroll(-1, true),
            KeyAction::PageDown => self.scroll(1, true),
            KeyAction::Tick => {
                if let MenuItem::Option(index) = menu[place]
                    && !current.ticked.remove(&index)
                {
                    current.ticked.insert(index);
                }
            }
            KeyAction::HandBack => return QuestionStep::HandBack(pending.id),
            KeyAction::Allow => return self.take(menu[place], session),
            _ => {
                if let Some(item) = MenuItem::bound_to(action) {
                    return self.take(item, session);
                }
            }
        }
        QuestionStep::Nothing
    }

    /// Answers one of the model's questions with what is ticked and any words of the user's own, and goes to the next.
    pub fn choose(&mut self, id: u64, own_words: Option<&str>, session: &Session) -> QuestionStep {
        let (Some(pending), Some(current)) = (self.pending(session), &mut self.current) else {
            return QuestionStep::Nothing;
        };
        let Some(choice) = current.choice(pending) else { return QuestionStep::Nothing };
        if pending.id != id {
            return QuestionStep::Nothing;
        }
        let ticked = std::mem::take(&mut current.ticked).into_iter().filter_map(|index| choice.options.get(index));
        let labels: Vec<_> = ticked.map(|option| option.label.as_str()).chain(own_words).collect();
        current.answers.push(labels.join(", "));
        current.selected = None;
        current.scroll = 0;
        current.in_view_since = None;
        match current.choice(pending) {
            Some(_) => QuestionStep::Nothing,
            None => QuestionStep::Answer(vec![id], Answer::Chosen(current.answers.clone())),
        }
    }

    /// Scrolls the text above the choices, by rows or by pages.
    pub fn scroll(&mut self, by: isize, by_pages: bool) {
        if let Some(current) = &mut self.current {
            let step = if by_pages { current.body.rows_shown().max(1) as isize } else { 1 };
            current.scroll = current.scroll.saturating_add_signed(by * step);
        }
    }

    fn take(&mut self, item: MenuItem, session: &Session) -> QuestionStep {
        let (Some(pending), Some(current)) = (self.pending(session), &mut self.current) else {
            return QuestionStep::Nothing;
        };
        let one = vec![pending.id];
        let denial = Answer::Deny { reason: None };
        match item {
            // The start of a command says nothing of what its end does, as the path of a diff does for the diff.
            MenuItem::Allow | MenuItem::Always | MenuItem::AllowIdentical
                if command_of(pending).is_some() && !current.has_shown_end =>
            {
                QuestionStep::ReadOn
            }
            MenuItem::Allow => QuestionStep::Answer(one, Answer::Allow),
            MenuItem::Always => QuestionStep::Answer(one, Answer::Always),
            MenuItem::Deny => QuestionStep::Answer(one, denial),
            MenuItem::AllowIdentical => QuestionStep::Answer(current.identical.clone(), Answer::Allow),
            MenuItem::DenyIdentical => QuestionStep::Answer(current.identical.clone(), denial),
            MenuItem::DenyWithReason if matches!(pending.question, Question::Trust { .. }) => {
                QuestionStep::Answer(one, denial)
            }
            MenuItem::DenyWithReason => QuestionStep::AskReason(one),
            MenuItem::OwnWords => QuestionStep::AskOwnWords(pending.id),
            MenuItem::Option(index) => {
                if current.ticked.is_empty() {
                    current.ticked.insert(index);
                }
                self.choose(pending.id, None, session)
            }
        }
    }

    fn waiting<'a>(&self, session: &'a Session) -> impl Iterator<Item = &'a Pending> {
        session.questions.iter().filter(|pending| !self.answered.contains(&pending.id))
    }
}

impl ShownQuestion {
    /// The one of the model's questions that is on show.
    fn choice<'a>(&self, pending: &'a Pending) -> Option<&'a Choice> {
        match &pending.question {
            Question::Choices { questions } => questions.get(self.answers.len()),
            _ => None,
        }
    }

    fn whole_menu(&self, pending: &Pending) -> Vec<MenuItem> {
        menu::items(&pending.question, self.choice(pending), self.identical.len())
    }

    /// The choices on show.
    fn menu(&self, pending: &Pending) -> Vec<MenuItem> {
        let mut menu = self.whole_menu(pending);
        if self.is_short {
            menu.retain(|item| item.is_essential());
        }
        menu
    }

    /// Where the selection is. A denial that has left the menu becomes the plain denial, never an allowance.
    fn place_in(&self, menu: &[MenuItem]) -> usize {
        let place_of = |wanted| menu.iter().position(|item| *item == wanted);
        let place = match self.selected {
            Some(item @ (MenuItem::DenyIdentical | MenuItem::DenyWithReason)) => {
                place_of(item).or(place_of(MenuItem::Deny))
            }
            Some(item) => place_of(item),
            None => None,
        };
        place.unwrap_or(0)
    }
}

/// The shell command that a question asks to run, if it is that kind of question.
fn command_of(pending: &Pending) -> Option<&str> {
    match &pending.question {
        Question::Approval(Approval { preview: Preview::Command(command), .. }) => Some(command),
        _ => None,
    }
}
