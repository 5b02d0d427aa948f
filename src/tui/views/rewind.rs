//! `/rewind`: pick a prompt, see what going back to it would change, and go.

use ratatui::{
    buffer::Buffer,
    layout::Rect,
    text::{Line, Span},
};

use super::{
    diff_pager::{DiffPager, DiffSection},
    parts,
    scroll::ListCursor,
};
use crate::{
    protocol::{Action, Change, FileRewind, RewindPreview, Update},
    session::{Session, format},
    tui::{
        diff,
        keys::{KeyAction, KeyContext},
        pane::{View, ViewContext, ViewEffect, ViewInput},
        text,
    },
};

const COMMANDS_SHOWN: usize = 5;

#[derive(Default)]
pub struct RewindView {
    cursor: ListCursor,
    diffs: DiffPager,
    /// The preview of the selected prompt, once that has arrived.
    preview: Option<RewindPreview>,
}

/// Places in `Session::prompts`, oldest first.
fn prompts(session: &Session) -> Vec<usize> {
    (0..session.prompts.len()).filter(|index| !session.prompts[*index].rewound).collect()
}

impl RewindView {
    fn selected(&self, session: &Session) -> Option<usize> {
        prompts(session).get(self.cursor.selected).copied()
    }

    fn files(&self) -> &[FileRewind] {
        self.preview.as_ref().map_or(&[], |preview| &preview.files)
    }

    fn ask_for_preview(&mut self, ctx: &ViewContext) -> Vec<ViewEffect> {
        self.preview = None;
        self.diffs = DiffPager::default();
        self.selected(ctx.session).map(|prompt| ctx.send(Action::PreviewRewind { prompt })).into_iter().collect()
    }

    fn rewind(&self, action: KeyAction, prompt: usize, ctx: &ViewContext) -> Vec<ViewEffect> {
        let conversation = action != KeyAction::RewindFiles && ctx.session.prompts[prompt].before.is_some();
        let files = action != KeyAction::RewindConversation;
        let outside: Vec<_> = self.files().iter().filter(|file| file.changed_outside).collect();
        let overwrite = files && action != KeyAction::RewindSparing && !outside.is_empty();
        let then = vec![ctx.send(Action::Rewind { prompt, conversation, files, overwrite }), ViewEffect::Close];
        let what = match outside[..] {
            _ if !overwrite => return then,
            [file] => parts::short_path(&file.path, ctx),
            _ => format::count(outside.len(), "file"),
        };
        vec![ViewEffect::Confirm {
            question: format!("{what} changed outside brood. Overwrite those changes too?"),
            then,
        }]
    }
}

fn summary(preview: &RewindPreview, width: usize, ctx: &ViewContext) -> Vec<Line<'static>> {
    let theme = ctx.theme;
    let prompt = ctx.session.prompts.get(preview.prompt);
    let later = prompts(ctx.session).into_iter().filter(|index| *index >= preview.prompt).count();
    let talk = match prompt.and_then(|prompt| prompt.before.as_ref()) {
        Some(_) => format!("takes back {later}, and returns this one to the draft"),
        None => "the conversation cannot go back to here".into(),
    };
    let files = match preview.files.len() {
        0 => "none has changed since".into(),
        count => format!("restores {}, subagents' edits included", format::count(count, "file")),
    };
    let mut lines = parts::field("Prompts", &talk, theme.text, width, theme);
    lines.extend(parts::field("Files", &files, theme.text, width, theme));
    if !preview.commands.is_empty() {
        let warning = format!("cannot restore what {} changed:", format::count(preview.commands.len(), "command"));
        lines.extend(parts::field("Shell", &warning, theme.warning, width, theme));
        for command in preview.commands.iter().take(COMMANDS_SHOWN) {
            let command = text::truncate(&format!("$ {command}"), width.saturating_sub(10));
            lines.extend(parts::field("", &command, theme.dim, width, theme));
        }
    }
    lines
}

fn file_title(file: &FileRewind, width: usize, ctx: &ViewContext) -> Vec<Line<'static>> {
    let theme = ctx.theme;
    let mut notes = Vec::new();
    if file.deletes {
        notes.push(Span::styled(" will be deleted", theme.warning));
    }
    if file.changed_outside {
        notes.push(Span::styled(" ▲ changed outside brood", theme.alarm));
    }
    let path = text::truncate_start(
        &parts::short_path(&file.path, ctx),
        width.saturating_sub(text::spans_width(&notes) + 1).max(12),
    );
    notes.insert(0, Span::styled(path, theme.strong));
    vec![Line::default(), text::fit(notes, width)]
}

impl View for RewindView {
    fn title(&self, _: &ViewContext) -> String {
        "rewind to before a prompt".into()
    }

    fn draw(&mut self, area: Rect, buffer: &mut Buffer, ctx: &ViewContext) {
        let area = parts::padded(area);
        let theme = ctx.theme;
        let prompts = prompts(ctx.session);
        if prompts.is_empty() {
            let words = "There is nothing to go back to. Each prompt that you send makes a checkpoint.";
            return text::draw(&text::wrap_text(words, theme.dim, area.width.into()), area, buffer);
        }
        let (list, side) = parts::split(area, prompts.len().min(6), 50, buffer, theme);
        let rows = prompts[self.cursor.visible(prompts.len(), list)].iter().map(|index| {
            let prompt = &ctx.session.prompts[*index];
            let age = Span::styled(parts::age(prompt.at, ctx.now), theme.dim);
            text::spread(vec![Span::styled(&prompt.excerpt, theme.text)], vec![age], list.width.into())
        });
        self.cursor.draw(&rows.collect::<Vec<_>>(), prompts.len(), buffer, theme);
        let Some(preview) = &self.preview else { return };
        let below = parts::draw_top(&summary(preview, side.width.into(), ctx), side, buffer);
        let heading = |file: usize, hunk: usize, width: usize| match hunk {
            0 => file_title(&preview.files[file], width, ctx),
            _ => vec![diff::separator("", width, theme)],
        };
        self.diffs.draw(below, buffer, theme, &heading);
    }

    fn handle(&mut self, input: ViewInput, ctx: &ViewContext) -> Vec<ViewEffect> {
        let count = prompts(ctx.session).len();
        match input {
            ViewInput::Opened => {
                self.cursor.selected = count.saturating_sub(1);
                return self.ask_for_preview(ctx);
            }
            ViewInput::Key(action) if action.row().context == KeyContext::Rewind => {
                return self.selected(ctx.session).map(|prompt| self.rewind(action, prompt, ctx)).unwrap_or_default();
            }
            _ if self.diffs.claims(input) => self.diffs.handle(input),
            _ if self.cursor.handle(input, count) => return self.ask_for_preview(ctx),
            _ => {}
        }
        Vec::new()
    }

    fn context(&self) -> KeyContext {
        KeyContext::Rewind
    }

    fn offers(&self, action: KeyAction, ctx: &ViewContext) -> bool {
        let can_talk = || self.selected(ctx.session).is_some_and(|prompt| ctx.session.prompts[prompt].before.is_some());
        match action {
            KeyAction::RewindBoth => self.preview.is_some() && (can_talk() || !self.files().is_empty()),
            KeyAction::RewindConversation => can_talk(),
            KeyAction::RewindFiles => !self.files().is_empty(),
            KeyAction::RewindSparing => self.files().iter().any(|file| file.changed_outside),
            _ if action.row().context == KeyContext::Diffs => self.diffs.has_several(),
            _ => action.row().context == KeyContext::List || matches!(action, KeyAction::PageUp | KeyAction::PageDown),
        }
    }

    fn is_settling(&self) -> bool {
        self.diffs.is_settling()
    }

    fn update(&mut self, update: &Update, ctx: &ViewContext) -> Vec<ViewEffect> {
        if let Update::Session { change: Change::RewindPreview(preview), .. } = update
            && self.selected(ctx.session) == Some(preview.prompt)
        {
            let mut sections = Vec::new();
            for (index, file) in preview.files.iter().enumerate() {
                sections.extend(DiffSection::of_file(index, &file.path, diff::hunks(&file.diff)));
            }
            self.diffs = DiffPager::new(sections);
            self.preview = Some(preview.clone());
        }
        Vec::new()
    }
}
