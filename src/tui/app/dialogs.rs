//! The one-line input and the confirmation.

use ratatui::{
    buffer::Buffer,
    layout::{Constraint, Rect},
    text::{Line, Span},
    widgets::{Padding, Widget},
};

use super::{App, Request};
use crate::{
    protocol::{Action, AgentSeed},
    session::{AgentId, Answer, Level, format},
    tui::{
        editor::Editor,
        keys::Act,
        pane::{Effect, Input, Scene},
        question::Outcome,
        slash, text,
    },
};

pub(super) struct Field {
    pub label: String,
    pub editor: Editor,
    purpose: Purpose,
}

#[derive(Clone)]
pub(super) enum Purpose {
    /// The top pane asked for it.
    Pane,
    Filter,
    Budget(AgentId),
    TurnLimit(AgentId),
    AgentName(AgentId),
    /// Why these requests are denied.
    Reason(Vec<u64>),
    OwnWords,
}

pub(super) struct Confirmation {
    pub question: String,
    pub then: Vec<Effect>,
    pub quits: bool,
}

impl Field {
    pub fn placeholder(&self) -> &'static str {
        match self.purpose {
            Purpose::Pane | Purpose::OwnWords => "",
            Purpose::Filter => "type, task, status, model or alarm",
            Purpose::Budget(_) => "$2.50, 500k tokens, or none",
            Purpose::TurnLimit(_) => "a number, or none",
            Purpose::AgentName(_) => "a name such as test-writer",
            Purpose::Reason(_) => "optional: what to do instead",
        }
    }
}

impl Confirmation {
    pub fn of(question: String, then: Vec<Effect>) -> Self {
        Self { question, then, quits: false }
    }

    pub fn draw(&self, screen: Rect, buffer: &mut Buffer, scene: &Scene) {
        let (theme, width) = (scene.theme, screen.width.min(68));
        let mut lines = text::wrap_text(&self.question, theme.text, usize::from(width.saturating_sub(6)));
        let key = |act| Span::styled(scene.keys.label(act), theme.key);
        lines.extend([Line::default(), Line::from(vec![key(Act::Yes), " yes   ".into(), key(Act::No), " no".into()])]);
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
        if let Some(confirmation) = self.confirmation.take().filter(|_| is_yes) {
            self.requests.extend(confirmation.quits.then_some(Request::Quit));
            self.carry_out(confirmation.then);
        }
    }

    pub(super) fn ask(&mut self, label: String, text: &str, purpose: Purpose) {
        self.field = Some(Field { label, editor: Editor::new(text), purpose });
    }

    pub(super) fn ask_filter(&mut self) {
        let filter = self.tree_mut().filter().to_owned();
        self.ask("Filter".into(), &filter, Purpose::Filter);
    }

    pub(super) fn field_changed(&mut self) {
        let Some(field) = &self.field else { return };
        let text = field.editor.text();
        match field.purpose {
            Purpose::Pane => self.tell_pane(Input::Typing(&text)),
            Purpose::Filter => self.tree_mut().set_filter(&text),
            _ => {}
        }
    }

    pub(super) fn move_under_field(&mut self, act: Act) {
        match self.field.as_ref().map(|field| &field.purpose) {
            Some(Purpose::Pane) => self.tell_pane(Input::Act(act)),
            Some(Purpose::Filter) => self.act_in_tree(act),
            _ => {}
        }
    }

    pub(super) fn cancel_field(&mut self) {
        match self.field.take().map(|field| field.purpose) {
            Some(Purpose::Pane) => self.tell_pane(Input::Cancelled),
            Some(Purpose::Filter) => self.tree_mut().set_filter(""),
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

    pub(super) fn accept(&mut self, purpose: Purpose, text: &str) -> Result<(), String> {
        let session = &self.desk.facts.session;
        let label = |agent: &AgentId| session.agent(agent).map(|agent| agent.label()).unwrap_or_default();
        match purpose {
            Purpose::Pane => self.tell_pane(Input::Typed(text)),
            Purpose::Filter => self.tree_mut().set_filter(text),
            Purpose::Reason(ids) => {
                self.conclude(Outcome::Answer(ids, Answer::Deny { reason: (!text.is_empty()).then(|| text.into()) }));
            }
            _ if text.is_empty() => {}
            Purpose::Budget(agent) => {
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
            Purpose::TurnLimit(agent) => {
                let limit = slash::turn_limit(text)?;
                self.say(
                    Level::Info,
                    format!("Turn limit for {}: {}", label(&agent), limit.map_or("none".into(), |it| it.to_string())),
                );
                self.send_action(Action::SetTurnLimit { agent, limit });
            }
            Purpose::AgentName(agent) => {
                self.send_action(Action::CreateAgent { name: text.into(), from: AgentSeed::Run(agent) })
            }
            Purpose::OwnWords => {
                let outcome = self.desk.questions.choose(Some(text), &self.desk.facts.session);
                self.conclude(outcome);
            }
        }
        Ok(())
    }

    pub(super) fn conclude(&mut self, outcome: Outcome) {
        match outcome {
            Outcome::Nothing => {}
            Outcome::AskReason(ids) => self.ask("Deny".into(), "", Purpose::Reason(ids)),
            Outcome::AskOwnWords => self.ask("Your answer".into(), "", Purpose::OwnWords),
            Outcome::Answer(ids, answer) => {
                for id in ids {
                    self.desk.questions.mark_answered(id);
                    self.send_action(Action::Answer { id, answer: answer.clone() });
                }
            }
        }
    }
}
