//! The one-line input and the confirmation.

use crossterm::event::{KeyCode, KeyEvent};
use ratatui::{
    buffer::Buffer,
    layout::{Constraint, Rect},
    text::{Line, Span},
    widgets::{Padding, Widget},
};

use super::{App, AppRequest};
use crate::{
    protocol::{Action, AgentSeed, Capability, Command},
    session::{AgentId, Answer, Level, format},
    tui::{
        editor::Editor,
        keys::{KeyAction, KeyContext},
        pane::{ViewContext, ViewEffect, ViewInput},
        question::QuestionStep,
        slash, text,
    },
};

pub(super) struct Field {
    pub label: String,
    pub editor: Editor,
    purpose: FieldPurpose,
}

#[derive(Clone)]
pub(super) enum FieldPurpose {
    /// The top pane asked for this input.
    Pane,
    Filter,
    Budget(AgentId),
    TurnLimit(AgentId),
    AgentName(AgentId),
    /// The reason for denying the questions with these ids.
    Reason(Vec<u64>),
    /// The user's own answer to the question with this id.
    OwnWords(u64),
}

pub(super) struct Confirmation {
    pub question: String,
    pub then: Consequence,
}

/// What a yes does.
pub(super) enum Consequence {
    Effects(Vec<ViewEffect>),
    CloseSession,
    /// The work stops before the screen closes. After a no the screen closes too, and the work goes on.
    Quit,
}

impl Field {
    pub fn answers_a_question(&self) -> bool {
        matches!(self.purpose, FieldPurpose::Reason(_) | FieldPurpose::OwnWords(_))
    }

    pub fn placeholder(&self) -> &'static str {
        match self.purpose {
            FieldPurpose::Pane | FieldPurpose::OwnWords(_) => "",
            FieldPurpose::Filter => "type, task, status, model or alarm",
            FieldPurpose::Budget(_) => "$2.50, 500k tokens, or none",
            FieldPurpose::TurnLimit(_) => "a number, or none",
            FieldPurpose::AgentName(_) => "a name such as test-writer",
            FieldPurpose::Reason(_) => "optional: what to do instead",
        }
    }
}

impl Confirmation {
    pub fn of(question: String, then: Vec<ViewEffect>) -> Self {
        Self { question, then: Consequence::Effects(then) }
    }

    pub fn draw(&self, screen: Rect, buffer: &mut Buffer, ctx: &ViewContext) {
        let theme = ctx.theme;
        let width = screen.width.min(68);
        let mut lines = text::wrap_text(&self.question, theme.text, usize::from(width.saturating_sub(6)));
        let key = |label: String| Span::styled(label, theme.key);
        let mut no = ctx.keys.label(KeyAction::No);
        if ctx.keys.actions(KeyContext::Confirm, &[KeyEvent::from(KeyCode::Enter).into()]).is_empty() {
            no += " or Enter";
        }
        let yes = key(ctx.keys.label(KeyAction::Yes));
        let keys = match self.then {
            Consequence::Quit => {
                let back = key(ctx.keys.label(KeyAction::Back));
                vec![yes, " stop it   ".into(), key(no), " leave it running   ".into(), back, " stay".into()]
            }
            _ => vec![yes, " yes   ".into(), key(no), " no".into()],
        };
        lines.extend([Line::default(), Line::from(keys)]);
        let area = screen.centered(Constraint::Length(width), Constraint::Length(lines.len() as u16 + 4));
        let block = theme.pane("confirm", true).padding(Padding::symmetric(2, u16::from(area.height > 6)));
        let inner = block.inner(area);
        theme.clear(area, buffer);
        block.render(area, buffer);
        text::draw(&lines, inner, buffer);
    }
}

impl App {
    pub(super) fn settle_confirmation(&mut self, is_yes: bool) {
        let Some(confirmation) = self.confirmation.take() else { return };
        match confirmation.then {
            Consequence::Quit => {
                if is_yes {
                    self.end_sessions_at_work();
                }
                self.requests.push(AppRequest::Quit);
            }
            _ if !is_yes => {}
            Consequence::CloseSession => self.close_session(),
            Consequence::Effects(effects) => self.carry_out(effects),
        }
    }

    pub(super) fn ask(&mut self, label: String, text: &str, purpose: FieldPurpose) {
        self.field = Some(Field { label, editor: Editor::new(text), purpose });
    }

    pub(super) fn ask_filter(&mut self) {
        let filter = self.tree_mut().filter().to_owned();
        self.ask("Filter".into(), &filter, FieldPurpose::Filter);
    }

    pub(super) fn field_changed(&mut self) {
        let Some(field) = &self.field else { return };
        let text = field.editor.text();
        match field.purpose {
            FieldPurpose::Pane => self.tell_pane(ViewInput::Typing(&text)),
            FieldPurpose::Filter => self.tree_mut().set_filter(&text),
            _ => {}
        }
    }

    pub(super) fn move_under_field(&mut self, action: KeyAction) {
        match self.field.as_ref().map(|field| &field.purpose) {
            Some(FieldPurpose::Pane) => self.tell_pane(ViewInput::Key(action)),
            Some(FieldPurpose::Filter) => self.act_in_tree(action),
            _ => {}
        }
    }

    pub(super) fn cancel_field(&mut self) {
        match self.field.take().map(|field| field.purpose) {
            Some(FieldPurpose::Pane) => self.tell_pane(ViewInput::Cancelled),
            Some(FieldPurpose::Filter) => self.tree_mut().set_filter(""),
            _ => {}
        }
    }

    /// A field whose text cannot be used stays open, with the reason below it.
    pub(super) fn accept_field(&mut self) {
        let Some(field) = self.field.take() else { return };
        if let Err(why) = self.accept(field.purpose.clone(), field.editor.text().trim()) {
            self.field = Some(field);
            self.say(Level::Warning, why);
        }
    }

    pub(super) fn accept(&mut self, purpose: FieldPurpose, text: &str) -> Result<(), String> {
        let session = &self.front.replica.session;
        let label = |agent: &AgentId| session.agent(agent).map(|agent| agent.label()).unwrap_or_default();
        match purpose {
            FieldPurpose::Pane => self.tell_pane(ViewInput::Typed(text)),
            FieldPurpose::Filter => self.tree_mut().set_filter(text),
            FieldPurpose::Reason(ids) => {
                let reason = if text.is_empty() { None } else { Some(text.into()) };
                self.conclude(QuestionStep::Answer(ids, Answer::Deny { reason }));
            }
            _ if text.is_empty() => {}
            FieldPurpose::Budget(agent) => {
                let budget = slash::budget(text)?;
                let tokens = budget.tokens.map(|count| format!("{} tokens", format::tokens(count)));
                let caps: Vec<_> = budget.usd.map(format::dollars).into_iter().chain(tokens).collect();
                let whose = if agent.is_main() { "the session".into() } else { label(&agent) };
                self.say(
                    Level::Info,
                    format!("Budget for {whose}: {}", if caps.is_empty() { "none".into() } else { caps.join(", ") }),
                );
                self.send_action(Action::SetBudget { agent, budget });
            }
            FieldPurpose::TurnLimit(agent) => {
                let limit = slash::turn_limit(text)?;
                self.say(
                    Level::Info,
                    format!("Turn limit for {}: {}", label(&agent), limit.map_or("none".into(), |it| it.to_string())),
                );
                self.send_action(Action::SetTurnLimit { agent, limit });
            }
            FieldPurpose::AgentName(agent) => {
                self.send_action(Action::CreateAgent { name: text.into(), from: AgentSeed::Run(agent) })
            }
            FieldPurpose::OwnWords(id) => {
                let asking = self.asking_mut();
                let step = asking.questions.choose(id, Some(text), &asking.replica.session);
                self.conclude(step);
            }
        }
        Ok(())
    }

    pub(super) fn conclude(&mut self, step: QuestionStep) {
        if !matches!(step, QuestionStep::Answer(..) | QuestionStep::HandBack(_)) {
            self.keep_question();
        }
        match step {
            QuestionStep::Nothing => {}
            QuestionStep::ReadOn => {
                let key = self.shared.keys.label(KeyAction::PageDown);
                self.say(Level::Warning, format!("Read the command to its end first: {key} scrolls"));
            }
            QuestionStep::HandBack(id) => self.settle_question(id, Action::HandBack(id)),
            QuestionStep::AskReason(ids) => self.ask("Deny".into(), "", FieldPurpose::Reason(ids)),
            QuestionStep::AskOwnWords(id) => self.ask("Your answer".into(), "", FieldPurpose::OwnWords(id)),
            QuestionStep::Answer(ids, answer) => {
                for id in ids {
                    self.settle_question(id, Action::Answer { id, answer: answer.clone() });
                }
            }
        }
    }

    /// Sends what closes a question, to the session that asks it.
    fn settle_question(&mut self, id: u64, action: Action) {
        let asking = self.asking_mut();
        asking.questions.mark_answered(id);
        let session = asking.id().clone();
        self.send(Command::Session { session, action });
    }

    /// Keeps the question on show from going back to Claude Code, now that the user has turned to it.
    pub(super) fn keep_question(&mut self) {
        let asking = self.asking_mut();
        if asking.replica.can(Capability::HandBack)
            && let Some(id) = asking.questions.mark_opened()
        {
            let session = asking.id().clone();
            self.send(Command::Session { session, action: Action::KeepQuestion(id) });
        }
    }
}
