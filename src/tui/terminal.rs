//! The terminal while we own it. The terminal is given back on drop, and before a panic of the drawing thread prints.

use std::{
    io::{self, BufWriter, Stdout, Write},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    thread,
    time::{Duration, Instant},
};

use crossterm::{
    clipboard::CopyToClipboard,
    cursor::Show,
    event::{
        DisableBracketedPaste, DisableFocusChange, EnableBracketedPaste, EnableFocusChange, Event, EventStream,
        KeyCode, KeyEventKind, KeyModifiers, KeyboardEnhancementFlags, PopKeyboardEnhancementFlags,
        PushKeyboardEnhancementFlags,
    },
    execute, queue,
    style::{Print, ResetColor},
    terminal::{self, BeginSynchronizedUpdate, EndSynchronizedUpdate, EnterAlternateScreen, LeaveAlternateScreen},
};
use futures::StreamExt;
use ratatui::{Frame, backend::CrosstermBackend};
use rustix::process::{Signal, kill_current_process_group};
use tokio::sync::{mpsc::UnboundedSender, oneshot};

use super::text;

/// These modes report only clicks and the wheel. crossterm's own command also reports every movement, which would wake an idle app.
const MOUSE_ON: &str = "\x1b[?1000h\x1b[?1006h";
const MOUSE_OFF: &str = "\x1b[?1006l\x1b[?1000l";

/// The terminal keeps a stack of titles, from which the user's own comes back.
const SAVE_TITLE: &str = "\x1b[22;2t";
const RESTORE_TITLE: &str = "\x1b]2;\x1b\\\x1b[23;2t";

/// Room for a whole frame, so that it leaves in one write.
const FRAME_BYTES: usize = 64 * 1024;

/// How long to wait for more input after one event, after some text, and after much text. A paste over a slow link
/// arrives in pieces, but a single key must not be delayed. The first wait is this short because crossterm keeps the
/// processor busy throughout any wait of under a millisecond.
const WAIT_AFTER_KEY: Duration = Duration::from_micros(20);
const WAIT_AFTER_TEXT: Duration = Duration::from_millis(8);
const WAIT_AFTER_MUCH_TEXT: Duration = Duration::from_millis(80);
const MUCH_TEXT: usize = 200;

/// Whether the terminal is in our modes. This is global because the panic hook must know.
static TAKEN: AtomicBool = AtomicBool::new(false);

pub struct Terminal {
    screen: ratatui::Terminal<CrosstermBackend<BufWriter<Stdout>>>,
    mouse: bool,
    is_in_tmux: bool,
    /// The title that was set last, or an empty one if none is set.
    title: String,
    events: UnboundedSender<io::Result<Vec<Event>>>,
    /// Whether plain text now goes to the prompt, where it cannot act.
    is_prompting: Arc<AtomicBool>,
    /// Dropping this sender ends the thread that reads the keyboard.
    reader: Option<oneshot::Sender<()>>,
}

impl Terminal {
    pub fn open(
        mouse: bool,
        is_in_tmux: bool,
        is_prompting: bool,
        events: UnboundedSender<io::Result<Vec<Event>>>,
    ) -> io::Result<Self> {
        let backend = CrosstermBackend::new(BufWriter::with_capacity(FRAME_BYTES, io::stdout()));
        let mut terminal = Self {
            screen: ratatui::Terminal::new(backend)?,
            mouse,
            is_in_tmux,
            title: String::new(),
            events,
            is_prompting: Arc::new(is_prompting.into()),
            reader: None,
        };
        guard_against_panics();
        terminal.take()?;
        Ok(terminal)
    }

    pub fn set_prompting(&self, is_prompting: bool) {
        self.is_prompting.store(is_prompting, Ordering::Relaxed);
    }

    pub fn is_taken(&self) -> bool {
        self.reader.is_some()
    }

    /// Sets our modes without a query, which would delay the first frame. A terminal ignores a mode that it lacks.
    pub fn take(&mut self) -> io::Result<()> {
        terminal::enable_raw_mode()?;
        TAKEN.store(true, Ordering::SeqCst);
        let shift_enter = PushKeyboardEnhancementFlags(KeyboardEnhancementFlags::DISAMBIGUATE_ESCAPE_CODES);
        queue!(self.screen.backend_mut(), EnterAlternateScreen, EnableBracketedPaste, EnableFocusChange, shift_enter)?;
        queue!(self.screen.backend_mut(), Print(SAVE_TITLE))?;
        self.title.clear();
        self.set_mouse(self.mouse)?;
        self.reader = Some(read_events(self.events.clone(), self.is_prompting.clone())?);
        self.wipe()
    }

    pub fn give_back(&mut self) {
        self.reader = None;
        restore();
    }

    /// Suspends brood as Ctrl+Z would, and returns once the shell has continued it.
    pub fn suspend(&mut self) -> io::Result<()> {
        self.give_back();
        kill_current_process_group(Signal::TSTP)?;
        self.take()
    }

    /// Makes the next frame a whole one. `Terminal::clear` would ask where the cursor is.
    pub fn wipe(&mut self) -> io::Result<()> {
        let size = self.screen.size()?;
        self.screen.resize(size.into())
    }

    pub fn draw(&mut self, title: &str, render: impl FnOnce(&mut Frame)) -> io::Result<()> {
        if self.title != title {
            title.clone_into(&mut self.title);
            write!(self.screen.backend_mut(), "\x1b]2;{}\x1b\\", crate::session::format::one_line(title))?;
        }
        queue!(self.screen.backend_mut(), BeginSynchronizedUpdate)?;
        self.screen.draw(render)?;
        execute!(self.screen.backend_mut(), EndSynchronizedUpdate)
    }

    pub fn set_mouse(&mut self, on: bool) -> io::Result<()> {
        self.mouse = on;
        execute!(self.screen.backend_mut(), Print(if on { MOUSE_ON } else { MOUSE_OFF }))
    }

    pub fn copy(&mut self, text: &str) -> io::Result<()> {
        execute!(self.screen.backend_mut(), CopyToClipboard::to_clipboard_from(text))
    }

    /// A desktop notification where the terminal knows OSC 9, and the bell everywhere.
    pub fn notify(&mut self, message: &str) -> io::Result<()> {
        let output = self.screen.backend_mut();
        let mut notification = format!("\x1b]9;brood: {}\x1b\\", text::truncate(message, 200));
        if self.is_in_tmux {
            // tmux passes a sequence on only inside this wrapper, and with its option `allow-passthrough`.
            notification = format!("\x1bPtmux;{}\x1b\\", notification.replace('\x1b', "\x1b\x1b"));
        }
        write!(output, "{notification}\x07")?;
        output.flush()
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        // ratatui prints to a terminal that may be gone if it is dropped while it thinks the cursor hidden.
        self.screen.show_cursor().ok();
        self.give_back();
    }
}

/// Errors are dropped: they mean that the terminal has gone, and with it anyone to tell.
fn restore() {
    if TAKEN.swap(false, Ordering::SeqCst) {
        let mut output = io::stdout();
        queue!(output, EndSynchronizedUpdate, PopKeyboardEnhancementFlags, Print(MOUSE_OFF), DisableFocusChange).ok();
        execute!(output, Print(RESTORE_TITLE), DisableBracketedPaste, ResetColor, LeaveAlternateScreen, Show).ok();
        terminal::disable_raw_mode().ok();
    }
}

/// A panic elsewhere fails one agent and the app goes on, so it must neither restore the screen nor print over it.
fn guard_against_panics() {
    let drawing_thread = thread::current().id();
    let print = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        if thread::current().id() == drawing_thread {
            restore();
        }
        if TAKEN.load(Ordering::SeqCst) { tracing::error!("{panic}") } else { print(panic) }
    }));
}

/// Reads on a thread of its own, because crossterm's read never returns from a terminal that has hung up.
fn read_events(
    events: UnboundedSender<io::Result<Vec<Event>>>,
    is_prompting: Arc<AtomicBool>,
) -> io::Result<oneshot::Sender<()>> {
    let (stop, stopped) = oneshot::channel();
    let mut stream = EventStream::new().take_until(stopped);
    thread::Builder::new().name("keyboard".into()).spawn(move || {
        let mut run = TextRun { length: 0, ended: Instant::now() };
        futures::executor::block_on(async {
            while let Some(event) = stream.next().await
                && events.send(event.and_then(|first| read_burst(first, &mut run, &is_prompting))).is_ok()
            {}
        });
    })?;
    Ok(stop)
}

/// The plain text that has arrived without a pause, which may have begun in an earlier burst.
struct TextRun {
    length: usize,
    ended: Instant,
}

impl TextRun {
    fn add(&mut self, event: &Event) {
        self.length = if typed_character(event).is_some() { self.length + 1 } else { 0 };
        self.ended = Instant::now();
    }
}

/// Reads everything that arrived together with an event.
fn read_burst(first: Event, run: &mut TextRun, is_prompting: &AtomicBool) -> io::Result<Vec<Event>> {
    if run.ended.elapsed() > WAIT_AFTER_TEXT {
        run.length = 0;
    }
    run.add(&first);
    let mut burst = vec![first];
    loop {
        let is_plain = |event| typed_character(event).is_some_and(|character| !character.is_control());
        let wait = match run.length {
            0 | 1 => WAIT_AFTER_KEY,
            // A few words can do no harm in the prompt, so they show without a wait for more.
            2..MUCH_TEXT if is_prompting.load(Ordering::Relaxed) && burst.iter().all(is_plain) => WAIT_AFTER_KEY,
            2..MUCH_TEXT => WAIT_AFTER_TEXT,
            _ => WAIT_AFTER_MUCH_TEXT,
        };
        // crossterm does not look at all if the wait has passed before it begins, as when this thread loses the processor.
        if !crossterm::event::poll(wait)? && !crossterm::event::poll(WAIT_AFTER_KEY)? {
            return Ok(burst);
        }
        let event = crossterm::event::read()?;
        run.add(&event);
        burst.push(event);
    }
}

/// The character of plain text that an event stands for, line ends and tabs included.
pub fn typed_character(event: &Event) -> Option<char> {
    let Event::Key(key) = event else { return None };
    match (key.code, key.modifiers) {
        _ if key.kind == KeyEventKind::Release => None,
        (KeyCode::Char(character), KeyModifiers::NONE | KeyModifiers::SHIFT) => Some(character),
        (KeyCode::Enter, KeyModifiers::NONE) => Some('\r'),
        (KeyCode::Tab, KeyModifiers::NONE) => Some('\t'),
        // In raw mode a line feed reads as Ctrl+J.
        (KeyCode::Char('j'), KeyModifiers::CONTROL) => Some('\n'),
        _ => None,
    }
}
