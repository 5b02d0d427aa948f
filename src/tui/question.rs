//! The request at the head of the queue: an approval, a plan, a project to trust or the model's questions.

use std::collections::{BTreeSet, HashSet};

use ratatui::{
    buffer::Buffer,
    layout::Rect,
    text::{Line, Span},
    widgets::{Padding, Widget},
};

use super::{keys::KeyAction, markdown, pane::ViewContext, text};
use crate::session::{Answer, Choice, Millis, Pending, Preview, Question, Session, format};

/// What an act on the request comes to.
pub enum Outcome {
    Nothing,
    Answer(Vec<u64>, Answer),
    /// Deny these once the user has had the chance to say why.
    AskReason(Vec<u64>),
    AskOwnWords,
}

#[derive(Default)]
pub struct Questions {
    current: Option<Current>,
    /// Answered here, but still in the session's queue until the runtime confirms.
    answered: HashSet<u64>,
}

#[derive(Default)]
struct Current {
    id: u64,
    /// When it was first drawn.
    shown: Option<Millis>,
    /// The user has turned to something else, so it does not take the focus again by itself.
    is_put_off: bool,
    scroll: usize,
    body: Vec<Line<'static>>,
    /// The width and the theme that `body` was laid out for.
    laid_out: (usize, String),
    /// For the model's questions: the answers so far, and the state of the one on show.
    answers: Vec<String>,
    cursor: usize,
    ticked: BTreeSet<usize>,
}

impl Questions {
    /// Keeps the request on show until it is answered, then takes the oldest.
    pub fn refresh(&mut self, session: &Session) {
        self.answered.retain(|id| session.questions.iter().any(|pending| pending.id == *id));
        if self.pending(session).is_none() {
            let next = self.waiting(session).next().map(|pending| pending.id);
            self.current = next.map(|id| Current { id, ..Current::default() });
        }
    }

    pub fn pending<'a>(&self, session: &'a Session) -> Option<&'a Pending> {
        let id = self.current.as_ref()?.id;
        self.waiting(session).find(|pending| pending.id == id)
    }

    /// Puts this request on show, ahead of its turn.
    pub fn turn_to(&mut self, id: u64) {
        if self.current.as_ref().is_none_or(|current| current.id != id) {
            self.current = Some(Current { id, ..Current::default() });
        }
    }

    pub fn shown(&self) -> Option<Millis> {
        self.current.as_ref()?.shown
    }

    /// Notes that it is out of sight, so that it counts as new when it is next drawn.
    pub fn hide(&mut self) {
        self.current.iter_mut().for_each(|current| current.shown = None);
    }

    pub fn is_put_off(&self) -> bool {
        self.current.as_ref().is_some_and(|current| current.is_put_off)
    }

    pub fn put_off(&mut self, is_put_off: bool) {
        self.current.iter_mut().for_each(|current| current.is_put_off = is_put_off);
    }

    pub fn mark_answered(&mut self, id: u64) {
        self.answered.insert(id);
    }

    pub fn offers(&self, action: KeyAction, session: &Session) -> bool {
        let (Some(pending), Some(current)) = (self.pending(session), &self.current) else { return false };
        match (action, &pending.question) {
            (
                KeyAction::Allow
                | KeyAction::Deny
                | KeyAction::Up
                | KeyAction::Down
                | KeyAction::PageUp
                | KeyAction::PageDown,
                _,
            ) => true,
            (KeyAction::AllowAlways, Question::Approval(approval)) => !approval.always.is_empty(),
            (KeyAction::AllowAlways, Question::Plan { .. }) => true,
            (KeyAction::AllowSame | KeyAction::DenySame, Question::Approval(_)) => {
                self.same(pending, session).len() > 1
            }
            (KeyAction::Tick, _) => current.choice(pending).is_some_and(|choice| choice.multi_select),
            _ => false,
        }
    }

    pub fn action(&mut self, action: KeyAction, session: &Session) -> Outcome {
        let Some(pending) = self.pending(session) else { return Outcome::Nothing };
        let (one, same) = (vec![pending.id], self.same(pending, session));
        let Some(current) = &mut self.current else { return Outcome::Nothing };
        match (action, current.choice(pending)) {
            (KeyAction::Up, Some(_)) => current.cursor = current.cursor.saturating_sub(1),
            (KeyAction::Down, Some(choice)) => current.cursor = (current.cursor + 1).min(choice.options.len()),
            (KeyAction::Tick, Some(choice)) if current.cursor < choice.options.len() => {
                current.ticked = &current.ticked ^ &BTreeSet::from([current.cursor]);
            }
            (KeyAction::Allow, Some(choice)) if current.cursor == choice.options.len() => return Outcome::AskOwnWords,
            (KeyAction::Allow, Some(_)) => {
                if current.ticked.is_empty() {
                    current.ticked.insert(current.cursor);
                }
                return self.choose(None, session);
            }
            (KeyAction::Up, None) => self.scroll(-1),
            (KeyAction::Down, None) => self.scroll(1),
            (KeyAction::PageUp, _) => self.scroll(-10),
            (KeyAction::PageDown, _) => self.scroll(10),
            (KeyAction::Allow, None) => return Outcome::Answer(one, Answer::Allow),
            (KeyAction::AllowAlways, _) => return Outcome::Answer(one, Answer::Always),
            (KeyAction::AllowSame, _) => return Outcome::Answer(same, Answer::Allow),
            (KeyAction::Deny, _) if matches!(pending.question, Question::Trust { .. }) => {
                return Outcome::Answer(one, Answer::Deny { reason: None });
            }
            (KeyAction::Deny, _) => return Outcome::AskReason(one),
            (KeyAction::DenySame, _) => return Outcome::AskReason(same),
            _ => {}
        }
        Outcome::Nothing
    }

    /// Answers the question on show with what is ticked and any words of the user's own, and goes on to the next.
    pub fn choose(&mut self, own_words: Option<&str>, session: &Session) -> Outcome {
        let (Some(pending), Some(current)) = (self.pending(session), &mut self.current) else {
            return Outcome::Nothing;
        };
        let Some(choice) = current.choice(pending) else { return Outcome::Nothing };
        let ticked = std::mem::take(&mut current.ticked).into_iter().filter_map(|index| choice.options.get(index));
        let labels: Vec<_> = ticked.map(|option| option.label.as_str()).chain(own_words).collect();
        current.answers.push(labels.join(", "));
        (current.cursor, current.scroll) = (0, 0);
        match current.choice(pending) {
            Some(_) => Outcome::Nothing,
            None => Outcome::Answer(vec![pending.id], Answer::Chosen(current.answers.clone())),
        }
    }

    pub fn scroll(&mut self, by: isize) {
        self.current.iter_mut().for_each(|current| current.scroll = current.scroll.saturating_add_signed(by));
    }

    /// Draws at the foot of `room`, as tall as it needs, and returns the area taken.
    pub fn draw(&mut self, room: Rect, buffer: &mut Buffer, ctx: &ViewContext) -> Rect {
        let (session, theme) = (ctx.session, ctx.theme);
        let Some(pending) = self.pending(session) else { return Rect::default() };
        let (same, waiting) = (self.same(pending, session).len(), self.waiting(session).count());
        let Some(current) = &mut self.current else { return Rect::default() };
        current.shown.get_or_insert(ctx.now);
        let width = usize::from(room.width.saturating_sub(4));
        let (head, foot) = (asker(pending, width, ctx), current.keys(pending, same, width, ctx));
        let cursor_line = current.lay_out(pending, width, ctx);
        let body = &current.body;
        let fixed = head.len() + foot.len() + 2;
        let lead = usize::from(!head.is_empty());
        let rows = body.len().min(usize::from(room.height).saturating_sub(fixed).max(1));
        let gap = if usize::from(room.height) > fixed + rows + lead { vec![Line::default()] } else { Vec::new() };
        if let Some(line) = cursor_line {
            current.scroll = current.scroll.min(line).max((line + 1).saturating_sub(rows));
        }
        current.scroll = current.scroll.min(body.len() - rows);
        let height = (fixed + rows + (lead + 1) * gap.len()).min(room.height.into()) as u16;
        let area = Rect { y: room.bottom() - height, height, ..room };
        let title = Line::styled(format!(" ◆ {} ", current.title(pending)), theme.attention);
        let mut block = theme.pane("", ctx.focused).title(title).padding(Padding::horizontal(1));
        if ctx.focused {
            block = block.border_style(theme.attention);
        }
        if waiting > 1 {
            block = block.title(Line::styled(format!(" {} more waiting ", waiting - 1), theme.dim).right_aligned());
        }
        if rows < body.len() {
            let extent = format!(" ↑↓ lines {}-{} of {} ", current.scroll + 1, current.scroll + rows, body.len());
            block = block.title_bottom(Line::styled(extent, theme.warning).right_aligned());
        }
        let inner = block.inner(area);
        theme.clear(area, buffer);
        block.render(area, buffer);
        let shown = &body[current.scroll..current.scroll + rows];
        text::draw(head.iter().chain(gap.iter().take(lead)).chain(shown).chain(&gap).chain(&foot), inner, buffer);
        area
    }

    fn waiting<'a>(&self, session: &'a Session) -> impl Iterator<Item = &'a Pending> {
        session.questions.iter().filter(|pending| !self.answered.contains(&pending.id))
    }

    fn same(&self, pending: &Pending, session: &Session) -> Vec<u64> {
        self.waiting(session).filter(|other| other.question == pending.question).map(|other| other.id).collect()
    }
}

impl Current {
    fn choice<'a>(&self, pending: &'a Pending) -> Option<&'a Choice> {
        match &pending.question {
            Question::Choices { questions } => questions.get(self.answers.len()),
            _ => None,
        }
    }

    fn title(&self, pending: &Pending) -> String {
        match &pending.question {
            Question::Approval(approval) => format!("Allow {}?", text::truncate(&approval.tool, 48)),
            Question::Plan { .. } => "Go ahead with this plan?".into(),
            Question::Trust { .. } => "Trust this project?".into(),
            Question::Choices { questions } => {
                let header = self.choice(pending).map(|choice| &*choice.header).filter(|header| !header.is_empty());
                let place = format!(" ({} of {})", self.answers.len() + 1, questions.len());
                text::truncate(header.unwrap_or("A question"), 40) + if questions.len() > 1 { &place } else { "" }
            }
        }
    }

    /// Makes `body` fit the width. For a question, returns the line of the selected answer.
    fn lay_out(&mut self, pending: &Pending, width: usize, ctx: &ViewContext) -> Option<usize> {
        if let Some(choice) = self.choice(pending) {
            let (lines, cursor_line) = self.options(choice, width, ctx);
            self.body = lines;
            return Some(cursor_line);
        }
        let wanted = (width, ctx.theme.name.clone());
        if self.laid_out != wanted {
            (self.body, self.laid_out) = (body(&pending.question, width, ctx), wanted);
        }
        None
    }

    fn options(&self, choice: &Choice, width: usize, ctx: &ViewContext) -> (Vec<Line<'static>>, usize) {
        let theme = ctx.theme;
        let (mut lines, mut cursor_line) = (text::wrap_text(&choice.question, theme.strong, width), 0);
        let options = choice.options.iter().map(|option| (&*option.label, &*option.description));
        for (index, (label, description)) in options.chain([("Something else…", "")]).enumerate() {
            let is_selected = index == self.cursor;
            let tick = match (choice.multi_select && index < choice.options.len(), self.ticked.contains(&index)) {
                (false, _) => "",
                (true, false) => "[ ] ",
                (true, true) => "[x] ",
            };
            let mark = Span::styled(format!("{} {tick}", if is_selected { "▸" } else { " " }), theme.accent);
            let words = [
                Span::styled(label, if is_selected { theme.key } else { theme.text }),
                Span::styled(format!("  {description}"), theme.dim),
            ];
            cursor_line = if is_selected { lines.len() } else { cursor_line };
            lines.extend(text::hang(mark, text::wrap(&words, width.saturating_sub(2 + tick.len()))));
        }
        (lines, cursor_line)
    }

    fn keys(&self, pending: &Pending, same: usize, width: usize, ctx: &ViewContext) -> Vec<Line<'static>> {
        let mut keys: Vec<(KeyAction, String)> = match &pending.question {
            Question::Approval(approval) => {
                let always = (!approval.always.is_empty()).then(|| (KeyAction::AllowAlways, "always".into()));
                [Some((KeyAction::Allow, "allow once".into())), always, Some((KeyAction::Deny, "deny".into()))]
                    .into_iter()
                    .flatten()
                    .collect()
            }
            Question::Plan { .. } => {
                let keys = [
                    (KeyAction::Allow, "go ahead"),
                    (KeyAction::AllowAlways, "and accept edits"),
                    (KeyAction::Deny, "keep planning"),
                ];
                keys.map(|(action, words)| (action, words.into())).into()
            }
            Question::Trust { .. } => {
                vec![(KeyAction::Allow, "trust it".into()), (KeyAction::Deny, "go on without these".into())]
            }
            Question::Choices { .. } => vec![(KeyAction::Allow, "choose".into()), (KeyAction::Deny, "decline".into())],
        };
        if self.choice(pending).is_some_and(|choice| choice.multi_select) {
            keys.insert(0, (KeyAction::Tick, "tick".into()));
        }
        if same > 1 && matches!(pending.question, Question::Approval(_)) {
            keys.extend([
                (KeyAction::AllowSame, format!("allow all {same}")),
                (KeyAction::DenySame, "deny all".into()),
            ]);
        }
        if !ctx.focused {
            keys = vec![(KeyAction::Answer, "to answer".into())];
        }
        let mut lines = vec![Line::default()];
        for (action, words) in keys {
            let hint = [Span::styled(ctx.keys.label(action), ctx.theme.key), Span::raw(format!(" {words}   "))];
            match lines.last_mut() {
                Some(line) if line.width() + text::spans_width(&hint) <= width + 3 => line.spans.extend(hint),
                _ => lines.push(Line::from(hint.to_vec())),
            }
        }
        lines
    }
}

/// Who asks, by type and task, and its path in the tree.
fn asker(pending: &Pending, width: usize, ctx: &ViewContext) -> Vec<Line<'static>> {
    let theme = ctx.theme;
    let agent = ctx.session.agent(&pending.agent);
    let Some(agent) = agent.filter(|_| matches!(pending.question, Question::Approval(_))) else { return Vec::new() };
    let mut path: Vec<_> = ctx.session.lineage(agent).skip(1).map(|it| format!("{} › ", it.spawn.agent_type)).collect();
    path.reverse();
    let spans = [
        Span::styled(text::truncate_start(&path.concat(), width / 2), theme.dim),
        Span::styled(&agent.spawn.agent_type, theme.agent(agent)),
        Span::styled(format!("  {}", agent.spawn.description), theme.text),
    ];
    text::wrap(&spans, width).into_iter().take(2).collect()
}

/// Everything that is being agreed to, wrapped and never cut.
fn body(question: &Question, width: usize, ctx: &ViewContext) -> Vec<Line<'static>> {
    let theme = ctx.theme;
    let marked = |mark: &'static str, words: &str, style| {
        text::hang(
            Span::styled(mark, theme.dim),
            text::wrap_code(&[Span::styled(words, style)], width.saturating_sub(2)),
        )
    };
    match question {
        Question::Approval(approval) => {
            let mut lines = match &approval.preview {
                Preview::Command(command) => marked("$ ", command, theme.strong),
                Preview::Text(words) => text::wrap_text(words, theme.text, width),
                Preview::Diff { path, diff } => {
                    let path = text::wrap_text(format::path(path, &ctx.session.info.cwd), theme.strong, width);
                    [path, text::diff_lines(diff, width, theme)].concat()
                }
            };
            let always = (!approval.always.is_empty()).then(|| format!("Always adds {}", approval.always.join(", ")));
            let notes = Some(approval.why.clone()).filter(|why| !why.is_empty()).into_iter().chain(always);
            lines.extend(notes.flat_map(|note| text::wrap_text(&note, theme.dim, width)));
            lines
        }
        Question::Plan { plan } => markdown::lines(plan, width, theme),
        Question::Trust { project, items } => {
            let mut lines =
                text::wrap_text(&format!("If you trust {project}, it may run or allow:"), theme.text, width);
            lines.extend(items.iter().flat_map(|item| marked("• ", item, theme.strong)));
            lines
        }
        Question::Choices { .. } => Vec::new(),
    }
}
