//! The app without a terminal: updates and keys in; the screen and requests out.

mod accidents;
mod board;
mod keys;
mod layout;
mod prompt;
mod questions;
mod screens;
mod sessions;

use std::sync::Arc;

use crossterm::event::Event as Input;
use ratatui::{Terminal, backend::TestBackend};

use super::{App, AppRequest, Moment};
use crate::protocol::*;
use crate::{
    session::*,
    tui::{ScreenOptions, keys::Stroke},
};

const START: Millis = 1_800_000_000_000;

struct Rig {
    app: App,
    terminal: Terminal<TestBackend>,
    now: Millis,
    uptime: Millis,
    /// The session that changes go to.
    session: SessionId,
}

fn id(agent: &str) -> AgentId {
    AgentId::new(agent)
}

fn options() -> ScreenOptions {
    ScreenOptions { cwd: "/home/ada/shop".into(), home: "/home/ada".into(), can_run: true, ..ScreenOptions::default() }
}

impl Rig {
    fn before_a_session(options: ScreenOptions) -> Self {
        let terminal = Terminal::new(TestBackend::new(150, 32)).unwrap();
        Self { app: App::new(options, START), terminal, now: START, uptime: 0, session: SessionId::new("one") }
    }

    fn new() -> Self {
        let mut rig = Self::before_a_session(options());
        rig.open("one", Source::Brood, Capabilities::own());
        rig.requests();
        rig
    }

    /// `main` has delegated three tasks in the background; one has a child, and one has finished.
    fn busy() -> Self {
        let mut rig = Self::new();
        rig.fan_out();
        rig
    }

    fn open(&mut self, name: &str, source: Source, capabilities: Capabilities) {
        self.session = SessionId::new(name);
        self.change(Change::Opened { state: Box::default(), capabilities });
        let info = SessionInfo {
            id: self.session.clone(),
            source,
            cwd: "/home/ada/shop".into(),
            attended: true,
            ..SessionInfo::default()
        };
        self.record("main", Event::Opened(info));
        let window = Window { limit: 1_000_000, guessed: false };
        self.record(
            "main",
            Event::Equipped(AgentProfile { model: "claude-sonnet-5".into(), window, ..AgentProfile::default() }),
        );
        let agents = ["Explore", "reviewer"].map(|name| AgentListing {
            name: name.into(),
            description: format!("For {name} work"),
            ..AgentListing::default()
        });
        let commands =
            vec![CommandListing { name: "deploy".into(), description: "Ship it".into(), argument_hint: None }];
        self.change(Change::Catalog(Arc::new(Catalog { agents: agents.into(), commands, ..Catalog::default() })));
        self.update(Update::Show(self.session.clone()));
    }

    fn fan_out(&mut self) {
        self.record("main", Event::Prompted { excerpt: "audit the checkout".into(), before: None });
        self.write("main", Role::User, "audit the checkout");
        self.write("main", Role::Assistant, "I will split this three ways.");
        self.bill("main", 42_000);
        self.spawn("prices", "main", "Explore", "find price reads", 96_000);
        self.call("prices", "Grep", "tax");
        self.spawn("gifts", "main", "reviewer", "audit gifts", 130_000);
        self.spawn("refunds", "gifts", "general-purpose", "trace refunds", 18_000);
        self.spawn("suite", "main", "test-runner", "run the suite", 52_000);
        self.status("suite", Status::Done, None);
        self.wait(4_000);
        self.requests();
    }

    fn update(&mut self, update: Update) {
        self.app.update(through_json(&update));
    }

    fn change(&mut self, change: Change) {
        self.update(Update::Session { session: self.session.clone(), change });
    }

    fn record(&mut self, agent: &str, event: Event) {
        self.change(Change::Record(Record { at: self.now, agent: id(agent), event }));
    }

    fn status(&mut self, agent: &str, status: Status, reason: Option<Reason>) {
        self.record(agent, Event::status(status, reason));
    }

    fn write(&mut self, agent: &str, role: Role, text: &str) {
        self.change(Change::Entry { agent: id(agent), entry: message(role, text) });
    }

    fn spawn(&mut self, agent: &str, parent: &str, kind: &str, task: &str, tokens: u64) {
        let spawn = Spawn {
            parent: id(parent),
            agent_type: kind.into(),
            description: task.into(),
            background: parent == "main",
            one_shot: kind == "Explore",
            inherited_tokens: (kind == "fork").then_some(42_000),
            ..Spawn::default()
        };
        self.record(agent, Event::Spawned(spawn));
        self.status(agent, Status::Running, None);
        self.bill(agent, tokens);
    }

    fn bill(&mut self, agent: &str, tokens: u64) {
        let usage = Usage {
            input_tokens: 1_000,
            output_tokens: 300,
            cache_read_input_tokens: tokens - 1_000,
            ..Usage::default()
        };
        let (model, limit) =
            if agent == "main" { ("claude-sonnet-5", 1_000_000) } else { ("claude-haiku-4-5-20251001", 200_000) };
        let (window, cost_usd) = (Window { limit, guessed: false }, Some(tokens as f64 / 400_000.0));
        let bill = Bill {
            request: format!("{agent}{tokens}"),
            model: model.into(),
            usage,
            window,
            cost_usd,
            complete: true,
            ..Bill::default()
        };
        self.record(agent, Event::Billed(bill));
    }

    fn call(&mut self, agent: &str, tool: &str, subject: &str) -> String {
        let number = format!("{}", self.app.front.replica.session.agent(&id(agent)).unwrap().call_count);
        let call = Call {
            id: number.clone(),
            request: number.clone(),
            tool: tool.into(),
            subject: subject.into(),
            fingerprint: 1,
        };
        self.record(agent, Event::Called(call));
        number
    }

    fn go_round(&mut self, agent: &str, rounds: usize) {
        for _ in 0..rounds {
            let call = self.call(agent, "Read", "gifts.ts");
            self.record(agent, Event::Answered(Outcome { call, is_error: false, fingerprint: 1, file: None }));
        }
    }

    fn ask(&mut self, agent: &str, number: u64, question: Question) {
        self.record(agent, Event::Asked { id: number, question });
        self.screen();
    }

    fn wait(&mut self, span: Millis) {
        self.screen();
        self.now += span;
        self.uptime += span;
        self.app.advance(Moment { wall: self.now, uptime: self.uptime });
    }

    /// Keys as `config.toml` spells them, with spaces between.
    fn press(&mut self, keys: &str) {
        for key in keys.split(' ') {
            self.screen();
            self.app.input(Input::Key(key.parse::<Stroke>().unwrap().event()));
        }
    }

    fn type_in(&mut self, text: &str) {
        for letter in text.chars() {
            self.app.input(Input::Key(crossterm::event::KeyCode::Char(letter).into()));
        }
    }

    /// Text that arrives as keys all at once, as a paste does in a terminal without bracketed paste.
    fn burst(&mut self, text: &str) {
        let key = |character| match character {
            '\r' => "enter".into(),
            '\n' => "ctrl+j".into(),
            '\t' => "tab".into(),
            ' ' => "space".into(),
            other => other.to_string(),
        };
        self.app.burst(
            text.chars().map(|character| Input::Key(key(character).parse::<Stroke>().unwrap().event())).collect(),
        );
    }

    fn submit(&mut self, text: &str) {
        self.type_in(text);
        self.press("enter");
    }

    fn draft(&self) -> String {
        self.app.prompt.editor.text()
    }

    fn requests(&mut self) -> Vec<AppRequest> {
        let over_the_wire = |request| match request {
            AppRequest::Send(command) => AppRequest::Send(through_json(&command)),
            AppRequest::Terminal(request) => AppRequest::Terminal(through_json(&request)),
            other => other,
        };
        self.app.take_requests().into_iter().map(over_the_wire).collect()
    }

    /// The actions sent since last asked, but for the loading of transcripts.
    fn actions(&mut self) -> Vec<Action> {
        let actions = self.requests().into_iter().filter_map(|request| match request {
            AppRequest::Send(Command::Session { action, .. }) => Some(action),
            _ => None,
        });
        actions.filter(|action| !matches!(action, Action::LoadTranscript(_) | Action::UnloadTranscript(_))).collect()
    }

    fn resize(&mut self, columns: u16, rows: u16) {
        self.terminal = Terminal::new(TestBackend::new(columns, rows)).unwrap();
    }

    fn screen(&mut self) -> String {
        let frame = self.terminal.draw(|frame| self.app.draw(frame)).unwrap();
        let rows = frame.buffer.content.chunks(frame.area.width.into());
        rows.map(|row| row.iter().map(|cell| cell.symbol()).collect::<String>().trim_end().to_owned() + "\n").collect()
    }

    fn shows(&mut self, texts: &[&str]) -> bool {
        self.screen().lines().any(|row| texts.iter().all(|text| row.contains(text)))
    }

    #[track_caller]
    fn see(&mut self, texts: &[&str]) {
        assert!(self.shows(texts), "no row has {texts:?}:\n{}", self.screen());
    }
}

fn message(role: Role, text: &str) -> Entry {
    let origin = if role == Role::User { Origin::User } else { Origin::Model };
    Entry::Message(Arc::new(Message {
        role,
        at: START,
        blocks: vec![Block::text(origin, text)],
        reply: None,
        patch: None,
    }))
}

fn approval(command: &str) -> Question {
    let (preview, always) = (Preview::Command(command.into()), vec![format!("Bash({command})")]);
    Question::Approval(Approval {
        tool: "Bash".into(),
        description: None,
        preview,
        why: "No rule allows this command".into(),
        always,
    })
}

fn choices() -> Question {
    let choice = |header: &str, labels: [&str; 2], multi_select| Choice {
        question: format!("Which {header}?"),
        header: header.into(),
        options: labels.map(|label| ChoiceOption { label: label.into(), description: format!("use {label}") }).into(),
        multi_select,
    };
    Question::Choices {
        questions: vec![choice("checks", ["lint", "tests"], true), choice("store", ["SQLite", "files"], false)],
    }
}
