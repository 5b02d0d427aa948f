//! The real binary in a pseudo-terminal, and the screen that its output draws.

use std::{
    io::{Read, Write},
    num::NonZeroU16,
    sync::{Arc, Mutex, MutexGuard},
    thread::{self, JoinHandle},
};

use portable_pty::{Child, CommandBuilder, MasterPty, PtySize, native_pty_system};

use super::{
    home::Home,
    mock::{comes_true, until},
};

pub const ENTER: &str = "\r";
pub const TAB: &str = "\t";
pub const ESCAPE: &str = "\x1b";
pub const UP: &str = "\x1b[A";
pub const DOWN: &str = "\x1b[B";

pub fn control(letter: char) -> String {
    char::from(letter as u8 & 0x1f).into()
}

/// Dropping it kills the program.
pub struct Terminal {
    child: Box<dyn Child + Send + Sync>,
    master: Box<dyn MasterPty + Send>,
    keyboard: Box<dyn Write + Send>,
    display: Arc<Mutex<Display>>,
    reader: JoinHandle<()>,
}

struct Display {
    parser: vt100::Parser,
    bytes: Vec<u8>,
}

impl Terminal {
    pub fn start(home: &Home, arguments: &[&str], columns: u16, rows: u16) -> Self {
        let pair = native_pty_system().openpty(size(columns, rows)).expect("a pseudo-terminal");
        let mut command = CommandBuilder::new(&home.program);
        command.args(arguments);
        command.cwd(&home.project);
        command.env_clear();
        home.env.iter().for_each(|(name, value)| command.env(name, value));
        let child = pair.slave.spawn_command(command).expect("a started process");
        let display = Arc::new(Mutex::new(Display {
            parser: vt100::Parser::new(cells(rows), cells(columns), 0),
            bytes: Vec::new(),
        }));
        let (mut output, shown) = (pair.master.try_clone_reader().expect("its output"), display.clone());
        let reader = thread::spawn(move || {
            let mut buffer = [0; 16 * 1024];
            while let Ok(length @ 1..) = output.read(&mut buffer) {
                let mut shown = shown.lock().expect("the display");
                shown.parser.process(&buffer[..length]);
                shown.bytes.extend(&buffer[..length]);
            }
        });
        let keyboard = pair.master.take_writer().expect("its input");
        Self { child, master: pair.master, keyboard, display, reader }
    }

    pub fn pid(&self) -> u32 {
        self.child.process_id().expect("a process id")
    }

    /// The screen with its colours and modes.
    pub fn screen(&self) -> vt100::Screen {
        self.display().parser.screen().clone()
    }

    /// The screen's text, one line a row.
    pub fn text(&self) -> String {
        let display = self.display();
        let screen = display.parser.screen();
        screen.rows(0, screen.size().1.get()).collect::<Vec<_>>().join("\n")
    }

    /// Everything the program has written, escape sequences included.
    pub fn output(&self) -> String {
        String::from_utf8_lossy(&self.display().bytes).into()
    }

    /// How many bytes it has written.
    pub fn written(&self) -> usize {
        self.display().bytes.len()
    }

    #[track_caller]
    pub fn wait_until(&self, what: &str, holds: impl Fn(&str) -> bool) {
        assert!(comes_true(|| holds(&self.text())), "gave up waiting for {what}:\n{}", self.text());
    }

    #[track_caller]
    pub fn see(&self, text: &str) {
        self.see_row(&[text]);
    }

    /// Waits for one row that holds all the texts.
    #[track_caller]
    pub fn see_row(&self, texts: &[&str]) {
        let has_all = |row: &str| texts.iter().all(|text| row.contains(text));
        self.wait_until(&format!("a row with {texts:?}"), |screen| screen.lines().any(has_all));
    }

    /// Sends keys once the first frame is there. Wait for the effect of an `ESCAPE` before sending more, or the
    /// two read as one key with Alt.
    #[track_caller]
    pub fn press(&mut self, keys: &str) {
        self.wait_until("a first frame", |screen| !screen.trim().is_empty());
        self.send(keys);
    }

    pub fn send(&mut self, keys: &str) {
        self.keyboard.write_all(keys.as_bytes()).and_then(|()| self.keyboard.flush()).expect("a listening program");
    }

    /// Types a short line, and presses Enter once it shows.
    #[track_caller]
    pub fn submit(&mut self, text: &str) {
        self.press(text);
        self.see(text);
        self.press(ENTER);
    }

    pub fn resize(&mut self, columns: u16, rows: u16) {
        self.display().parser.screen_mut().set_size(cells(rows), cells(columns));
        self.master.resize(size(columns, rows)).expect("a resized terminal");
    }

    /// Waits until the program has ended and its last output is on the screen, and returns its exit code.
    pub fn finish(&mut self) -> u32 {
        until("the program to end", || self.child.try_wait().expect("its status").is_some());
        until("its last output", || self.reader.is_finished());
        self.child.wait().expect("its status").exit_code()
    }

    fn display(&self) -> MutexGuard<'_, Display> {
        self.display.lock().expect("the display")
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        if let Ok(None) = self.child.try_wait() {
            _ = self.child.kill();
            _ = self.child.wait();
        }
    }
}

fn size(cols: u16, rows: u16) -> PtySize {
    PtySize { rows, cols, ..PtySize::default() }
}

fn cells(count: u16) -> NonZeroU16 {
    NonZeroU16::new(count).expect("a size of at least 1x1")
}
