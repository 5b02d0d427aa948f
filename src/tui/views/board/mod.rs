//! The board: every live session in one view, those that need the user first, above the selected one's tree.

mod header;
mod list;
mod selected;

use ratatui::{
    buffer::Buffer,
    layout::{Margin, Rect},
    text::Line,
};

use self::list::RowList;
use super::parts;
use crate::{
    protocol::{Action, BoardChange, BoardRow, Capability, Change, Command, Need, RowState, TerminalRequest, Update},
    session::{AgentId, Level, SessionId, format},
    tui::{
        board_rows,
        keys::{KeyAction, KeyContext},
        pane::{View, ViewContext, ViewEffect, ViewInput},
        session_view::SessionView,
        text,
    },
};

/// The selected session gets at least this many rows, for its caption and its framed tree.
const FEWEST_TREE_ROWS: u16 = 7;
/// Below this height the list has all the room.
const SHORT: u16 = 16;

#[derive(Default)]
pub struct Board {
    list: RowList,
    /// The row that the user has moved to or acted on. Until there is one, the top row is selected.
    picked: Option<SessionId>,
    /// Where that row last stood. When the row leaves the board, the one that moves into its place is picked.
    picked_place: usize,
    /// The session whose tree has been asked for, and that session once it has come.
    followed: Option<SessionId>,
    selected: Option<SessionView>,
    /// Whether the keys go to the selected session's question.
    is_answering: bool,
    /// The session whose question the user has just left for later.
    put_off: Option<SessionId>,
}

impl Board {
    fn selected_row<'a>(&self, ctx: &ViewContext<'a>) -> Option<&'a BoardRow> {
        self.picked.as_ref().and_then(|id| ctx.board.get(id)).or_else(|| ctx.board.in_order().first())
    }

    /// Asks for the tree of the selected row, if that is another than before.
    fn follow_selection(&mut self, ctx: &ViewContext) -> Option<ViewEffect> {
        self.follow_picked_row(ctx);
        let row = self.selected_row(ctx);
        let id = row.map(|row| row.id.clone());
        if self.is_answering && (id != self.picked || !row.is_some_and(has_question)) {
            self.stop_answering();
        }
        if id == self.followed {
            return None;
        }
        self.selected = None;
        self.followed.clone_from(&id);
        Some(ViewEffect::Send(Command::Select(id)))
    }

    fn follow_picked_row(&mut self, ctx: &ViewContext) {
        let Some(picked) = &self.picked else { return };
        if let Some(place) = ctx.board.place_of(picked) {
            self.picked_place = place;
            return;
        }
        let rows = ctx.board.in_order();
        self.picked_place = self.picked_place.min(rows.len().saturating_sub(1));
        self.picked = rows.get(self.picked_place).map(|row| row.id.clone());
        self.stop_answering();
    }

    fn stop_answering(&mut self) {
        self.is_answering = false;
        if let Some(selected) = &mut self.selected {
            selected.questions.hide();
            selected.questions.reset_selection();
        }
    }

    /// Opens the next question. Where none can be answered here, selects the next row that calls for attention.
    fn go_to_next_question(&mut self, ctx: &ViewContext) -> Option<ViewEffect> {
        let rows = ctx.board.in_order();
        let current = self.selected_row(ctx)?;
        let place = ctx.board.place_of(&current.id)?;
        let onwards = || rows.iter().cycle().skip(place + 1).take(rows.len());
        let takes_current = has_question(current) && self.put_off.take().as_ref() != Some(&current.id);
        let asking = if takes_current { Some(current) } else { onwards().find(|row| has_question(row)) };
        let row = asking.or_else(|| onwards().find(|row| calls_for_attention(row)))?;
        self.picked = Some(row.id.clone());
        self.is_answering = asking.is_some();
        selected::advice(row, ctx).filter(|_| asking.is_none()).map(|advice| ViewEffect::Toast(Level::Info, advice))
    }

    fn act_on(&mut self, row: &BoardRow, action: KeyAction, ctx: &ViewContext) -> Option<ViewEffect> {
        let id = row.id.clone();
        self.picked = Some(id.clone());
        let send = |action| ViewEffect::Send(Command::Session { session: row.id.clone(), action });
        let confirm = |question, effect| ViewEffect::Confirm { question, then: vec![effect] };
        let title = format::excerpt(ctx.board.title(row), 40);
        Some(match action {
            KeyAction::OpenRow if row.engine.is_some() && (row.is_live() || ctx.options.can_run) => {
                ViewEffect::Send(Command::Resume(id))
            }
            KeyAction::OpenRow => ViewEffect::Send(Command::Watch(id)),
            KeyAction::PauseRow if is_paused(row) => send(Action::Unpause(AgentId::main())),
            KeyAction::PauseRow => send(Action::Pause(AgentId::main())),
            KeyAction::StopRow if !row.is_live() => ViewEffect::Send(Command::MarkSeen(id)),
            KeyAction::StopRow if let Some(job) = &row.job => confirm(
                format!("End “{title}” with `claude stop`? All of its work stops."),
                ViewEffect::Terminal(TerminalRequest::StopJob(job.clone())),
            ),
            KeyAction::StopRow if !row.has_work() => {
                confirm(format!("End “{title}”? It can be resumed later."), ViewEffect::Send(Command::End(id)))
            }
            KeyAction::StopRow if row.capabilities.has(Capability::StopMain) => confirm(
                format!("Stop the main conversation and every agent of “{title}”?"),
                send(Action::Stop(AgentId::main())),
            ),
            KeyAction::StopRow => {
                confirm(format!("Stop every subagent of “{title}” at its next tool call?"), send(Action::StopSubagents))
            }
            KeyAction::ResumeRow => send(Action::ResumeInterrupted),
            KeyAction::ShowPane => ViewEffect::Terminal(TerminalRequest::ShowPane(row.pid?)),
            _ => return None,
        })
    }

    /// Why an action cannot be done to the selected row, if it cannot.
    fn obstacle<'a>(&self, action: KeyAction, ctx: &ViewContext<'a>) -> Option<&'a str> {
        let row = match action {
            KeyAction::StartSession if !ctx.options.can_run && !ctx.options.has_claude_code => {
                return Some("There is no model to ask; `brood doctor` says what to set");
            }
            KeyAction::NextQuestion if !ctx.board.iter().any(calls_for_attention) => {
                return Some("No session has a question or an alarm");
            }
            KeyAction::StartSession | KeyAction::NextQuestion | KeyAction::SearchSessions => return None,
            _ => self.selected_row(ctx),
        };
        let Some(row) = row else { return Some("No session is running") };
        let missing = |capability| row.capabilities.why_not(capability);
        match action {
            KeyAction::PauseRow if row.state == RowState::NeedsYou(Need::DetachedCap) => {
                Some("Only attaching lifts the cap; open the session, and unpause it there")
            }
            KeyAction::PauseRow if !row.has_work() => Some("Nothing is at work there"),
            KeyAction::PauseRow => missing(Capability::Pause),
            KeyAction::StopRow if row.job.is_some() && !ctx.options.has_claude_code => {
                Some("Only `claude stop` ends such a job, and there is no `claude` on the PATH")
            }
            KeyAction::StopRow if row.job.is_some() => None,
            KeyAction::StopRow if !row.has_work() && row.engine.is_some() => None,
            KeyAction::StopRow if row.running == 0 && row.engine.is_none() => {
                Some("No subagent is at work there, and only Claude Code can stop its main conversation")
            }
            KeyAction::StopRow => missing(Capability::Stop),
            KeyAction::ResumeRow if !row.is_interrupted => Some("Nothing was interrupted there"),
            KeyAction::ResumeRow => missing(Capability::ResumeInterrupted),
            KeyAction::ShowPane if row.pid.is_none() || row.job.is_some() => {
                Some("That is for a Claude Code that runs in a terminal of its own")
            }
            KeyAction::ShowPane if !ctx.options.vars.contains_key("TMUX") => Some("This screen does not run in tmux"),
            _ => None,
        }
    }

    fn press(&mut self, action: KeyAction, ctx: &ViewContext) -> Option<ViewEffect> {
        match action {
            KeyAction::NextQuestion => self.go_to_next_question(ctx),
            KeyAction::StartSession => {
                let folder = self.selected_row(ctx).map_or(&ctx.options.cwd, |row| &row.cwd);
                Some(ViewEffect::Ask { label: "New session in".into(), text: parts::from_home(folder, ctx) })
            }
            _ => self.act_on(self.selected_row(ctx)?, action, ctx),
        }
    }
}

impl View for Board {
    fn title(&self, _: &ViewContext) -> String {
        "board".into()
    }

    fn header(&self, width: usize, ctx: &ViewContext) -> Option<Line<'static>> {
        Some(header::line(width, ctx))
    }

    fn draw(&mut self, mut area: Rect, buffer: &mut Buffer, ctx: &ViewContext) {
        let Some(row) = self.selected_row(ctx) else { return self.list.draw(None, area, buffer, ctx) };
        let shows_question = self.selected.as_ref().is_some_and(|it| it.questions.in_view_since().is_some());
        if shows_question && area.height > 0 {
            // The question is drawn below this area, and must never be without the name of its session.
            area.height -= 1;
            let line = selected::name(row, usize::from(area.width.saturating_sub(4)), ctx);
            text::draw([&line], Rect { y: area.bottom(), height: 1, ..area }.inner(Margin::new(2, 0)), buffer);
        }
        let mut list = area;
        if !shows_question && area.height >= SHORT {
            let most = area.height - (area.height / 3).max(FEWEST_TREE_ROWS);
            list.height = RowList::rows_wanted(ctx).clamp(area.height * 2 / 5, most);
            let below = Rect { y: list.bottom(), height: area.height - list.height, ..area };
            selected::draw(row, self.selected.as_mut(), below, buffer, ctx);
        }
        if list.height >= 3 {
            self.list.draw(Some(&row.id), list, buffer, &ViewContext { focused: !self.is_answering, ..*ctx });
        }
    }

    fn handle(&mut self, input: ViewInput, ctx: &ViewContext) -> Vec<ViewEffect> {
        let effect = match input {
            ViewInput::Opened => Some(ViewEffect::Send(Command::OpenBoard { midnight: board_rows::midnight(ctx.now) })),
            ViewInput::Closed => return vec![ViewEffect::Send(Command::Select(None))],
            ViewInput::Typed(folder) => {
                Some(ViewEffect::Send(Command::New { folder: Some(folder.into()), prompt: None }))
            }
            ViewInput::Key(KeyAction::Back) => {
                self.stop_answering();
                self.put_off = self.picked.clone();
                None
            }
            ViewInput::Key(action) if action.row().context == KeyContext::Board => self.press(action, ctx),
            ViewInput::Key(_) | ViewInput::Mouse(_) if !self.is_answering => {
                let before = self.selected_row(ctx).map(|row| row.id.clone());
                self.picked = self.list.handle(input, before.as_ref(), ctx);
                self.put_off = None;
                None
            }
            _ => None,
        };
        effect.into_iter().chain(self.follow_selection(ctx)).collect()
    }

    fn context(&self) -> KeyContext {
        if self.is_answering { KeyContext::Question } else { KeyContext::Board }
    }

    fn offers(&self, action: KeyAction, ctx: &ViewContext) -> bool {
        match action.row().context {
            KeyContext::Board => self.obstacle(action, ctx).is_none(),
            KeyContext::List => true,
            _ => action == KeyAction::Back && self.is_answering,
        }
    }

    fn why_not(&self, action: KeyAction, ctx: &ViewContext) -> Option<String> {
        if action.row().context == KeyContext::Board { self.obstacle(action, ctx).map(String::from) } else { None }
    }

    fn hint(&self, action: KeyAction, ctx: &ViewContext) -> Option<&'static str> {
        let row = self.selected_row(ctx)?;
        match action {
            KeyAction::NextQuestion if !ctx.board.iter().any(has_question) => Some("next alarm"),
            KeyAction::PauseRow if is_paused(row) => Some("unpause"),
            KeyAction::StopRow if !row.is_live() => Some("dismiss"),
            KeyAction::StopRow if !row.has_work() || row.job.is_some() => Some("end"),
            _ => None,
        }
    }

    fn update(&mut self, update: &Update, ctx: &ViewContext) -> Vec<ViewEffect> {
        let Update::Board(change) = update else { return Vec::new() };
        if let BoardChange::Selected(id, change) = change
            && self.followed.as_ref() == Some(id)
        {
            if matches!(**change, Change::Opened { .. }) {
                self.selected.get_or_insert_default();
            }
            if let Some(selected) = &mut self.selected {
                selected.apply(id, change);
            }
        }
        self.follow_selection(ctx).into_iter().collect()
    }

    fn session_view(&self) -> Option<&SessionView> {
        self.selected.as_ref()
    }

    fn session_view_mut(&mut self) -> Option<&mut SessionView> {
        self.selected.as_mut()
    }
}

fn has_question(row: &BoardRow) -> bool {
    matches!(row.state, RowState::NeedsYou(Need::Question(_)))
}

fn calls_for_attention(row: &BoardRow) -> bool {
    row.needs_you() || row.alarms > 0
}

fn is_paused(row: &BoardRow) -> bool {
    matches!(row.state, RowState::Paused | RowState::NeedsYou(Need::Pause))
}
