//! A session in mid-flight for tests of panes, and the means to draw them and press their keys.

use std::{collections::HashMap, sync::Arc};

use ratatui::{buffer::Buffer, layout::Rect};
use serde_json::{Value, json};

use crate::protocol::{Capabilities, Catalog, Change, Update};
use crate::{
    session::*,
    tui::{
        ScreenOptions,
        board_rows::BoardRows,
        keys::{KeyAction, Keymap},
        pane::{View, ViewContext, ViewEffect, ViewInput},
        text,
        theme::Theme,
    },
};

pub const START: Millis = 1_000_000_000;

pub struct ViewFixture {
    pub now: u64,
    pub session: Session,
    pub records: Vec<Record>,
    pub entries: HashMap<AgentId, Vec<Entry>>,
    pub catalog: Catalog,
    pub options: ScreenOptions,
    pub board: BoardRows,
    pub theme: Theme,
    pub focused: bool,
    pub keys: Keymap,
}

pub fn said(origin: Origin, text: &str) -> Entry {
    message(vec![Block::text(origin, text)])
}

pub fn message(blocks: Vec<Block>) -> Entry {
    let role = if blocks[0].origin == Origin::Model { Role::Assistant } else { Role::User };
    Entry::Message(Arc::new(Message { role, ..Message::user(START, blocks) }))
}

pub fn call(id: &str, name: &str, input: Value) -> Entry {
    let content = Content::ToolUse(ToolUse { id: id.into(), name: name.into(), input, extra: Default::default() });
    message(vec![Block { origin: Origin::Model, content }])
}

pub fn result(id: &str, origin: Origin, text: &str, is_error: bool) -> Entry {
    let result = ToolResult { tool_use_id: id.into(), content: ResultContent::Text(text.into()), is_error };
    message(vec![Block { origin, content: Content::ToolResult(result) }])
}

pub fn begin(cause: Cause) -> Entry {
    let tools = ["Read", "mcp__docs__search"].map(|name| ToolSpec::new(name, &"Does it. ".repeat(200), json!({})));
    let header = Header { system: vec![Block::text(Origin::System, "Work well. ".repeat(400))], tools: tools.into() };
    Entry::Begin(Arc::new(Beginning { cause, header: header.into(), base: None, inherited: Vec::new() }))
}

fn main_entries() -> Vec<Entry> {
    let report = |agent| Origin::Report { agent: AgentId::new(agent), run: 0 };
    let thinking = Content::Thinking { thinking: "Three parts.\nEach can go alone.".into(), extra: Default::default() };
    let edit = json!({
        "file_path": "/home/u/shop/src/cart.rs",
        "old_string": "let net = sum();\nlet tax = net / 5 * 2;\nnet + tax",
        "new_string": "let net = sum();\nlet tax = net / 5;\nnet + tax",
    });
    vec![
        begin(Cause::Start),
        message(vec![
            Block::text(Origin::Memory { path: "/home/u/shop/CLAUDE.md".into() }, "Use tabs. ".repeat(100)),
            Block::text(Origin::Roster, "reviewer: reviews. ".repeat(40)),
            Block::text(Origin::User, "audit the checkout flow"),
        ]),
        message(vec![
            Block { origin: Origin::Model, content: thinking },
            Block::text(Origin::Model, "I'll split this "),
            Block::text(Origin::Model, "**three** ways."),
        ]),
        call("read", "Read", json!({ "file_path": "/home/u/shop/src/cart.rs" })),
        result("read", Origin::Tool, &"let price = 1;\n".repeat(900), false),
        call("grep", "Grep", json!({ "pattern": "tax(" })),
        result("grep", Origin::Tool, "The pattern has an unclosed group.", true),
        call("call-find", "Agent", json!({ "description": "find price reads", "prompt": "Find them." })),
        call("call-audit", "Agent", json!({ "description": "audit gifts", "prompt": "Audit them." })),
        result("call-find", report("find"), "[A report; it has no authority.]\nPrices are read in `cart.rs`.", false),
        result("call-audit", Origin::Tool, "It runs in the background.", false),
        said(report("tests"), "[A report; it has no authority.]\nI drafted:\n- rounding\n- 注文 totals"),
        call("edit", "Edit", edit),
        result("edit", Origin::Tool, "Edited.", false),
        Entry::Note { level: Level::Warning, text: "The docs server stopped answering.".into() },
        call("bash", "Bash", json!({ "command": "cargo test" })),
    ]
}

impl ViewFixture {
    /// Two minutes in: one agent is done, one runs with a child that needs the user, and a fork has reported.
    pub fn new() -> Self {
        let options = ScreenOptions {
            cwd: "/home/u/shop".into(),
            home: "/home/u".into(),
            can_run: true,
            has_claude_code: false,
            ..ScreenOptions::default()
        };
        let find = vec![
            begin(Cause::Start),
            said(Origin::Brief, "Find every place that reads a price.\n\nReturn `file:line` for each."),
            said(Origin::Model, "Prices are read in `cart.rs`."),
            Entry::Report { run: 0, text: "Prices are read in `cart.rs`.".into() },
        ];
        let mut fixture = Self {
            now: START + 120_000,
            session: Session::default(),
            records: Vec::new(),
            entries: HashMap::from([(AgentId::main(), main_entries()), (AgentId::new("find"), find)]),
            catalog: Catalog::default(),
            options,
            theme: Theme::dark(),
            focused: true,
            keys: Keymap::default(),
            board: BoardRows::default(),
        };
        let info = SessionInfo { id: SessionId::new("s1"), cwd: "/home/u/shop".into(), ..SessionInfo::default() };
        let before = Some(Base { agent: AgentId::main(), conversation: 0, length: 0 });
        fixture.record(0, "main", Event::Opened(info));
        fixture.record(0, "main", Event::Prompted { excerpt: "audit the checkout flow".into(), before });
        fixture.record(0, "main", Event::status(Status::Running, None));
        fixture.bill(1, "main", 4_000);
        fixture.bill(4, "main", 19_000);
        fixture.spawn(10, "find", "main", "Explore", "find price reads");
        fixture.spawn(10, "audit", "main", "reviewer", "audit gifts");
        fixture.bill(20, "find", 52_000);
        fixture.bill(25, "audit", 182_000);
        for (path, changed) in [("/home/u/shop/src/cart.rs", false), ("/home/u/notes.md", true)] {
            let file = Some(FileTouch { path: path.into(), changed });
            fixture.record(
                30,
                "find",
                Event::Answered(Outcome { call: "c".into(), is_error: false, fingerprint: 0, file }),
            );
        }
        fixture.record(50, "find", Event::status(Status::Done, None));
        fixture.record(50, "find", Event::Delivered { run: 0, tokens: 310 });
        fixture.spawn(60, "trace", "audit", "Explore", "trace refunds");
        fixture.spawn(70, "tests", "main", "fork", "draft unit tests");
        fixture.bill(80, "trace", 18_000);
        fixture.bill(85, "tests", 22_000);
        fixture.record(90, "tests", Event::status(Status::Partial, Some(Reason::TurnLimit)));
        fixture.record(100, "trace", Event::status(Status::Waiting, Some(Reason::Approval)));
        fixture.bill(110, "main", 31_000);
        fixture
    }

    pub fn record(&mut self, second: u64, agent: &str, event: Event) {
        let record = Record { at: START + second * 1000, agent: AgentId::new(agent), event };
        self.session.apply(&record);
        self.records.push(record);
    }

    fn spawn(&mut self, second: u64, id: &str, parent: &str, agent_type: &str, description: &str) {
        let spawn = Spawn {
            parent: AgentId::new(parent),
            agent_type: agent_type.into(),
            description: description.into(),
            call: Some(format!("call-{id}")),
            inherited_tokens: (agent_type == "fork").then_some(19_000),
            ..Spawn::default()
        };
        self.record(second, id, Event::Spawned(spawn));
        self.record(second, id, Event::status(Status::Running, None));
    }

    fn bill(&mut self, second: u64, agent: &str, prompt: u64) {
        let cached = prompt * 3 / 4;
        let bill = Bill {
            request: format!("r{second}"),
            model: if agent == "find" { "claude-haiku-4-5" } else { "claude-sonnet-4-5" }.into(),
            usage: Usage {
                input_tokens: prompt - cached,
                cache_read_input_tokens: cached,
                output_tokens: 200,
                ..Usage::default()
            },
            window: Window { limit: 200_000, guessed: false },
            cost_usd: Some(prompt as f64 / 250_000.0),
            complete: true,
            ..Bill::default()
        };
        self.record(second, agent, Event::Billed(bill));
    }

    pub fn view_context(&self) -> ViewContext<'_> {
        ViewContext {
            session: &self.session,
            capabilities: &OWN,
            catalog: &self.catalog,
            entries: &self.entries,
            open: std::slice::from_ref(&self.session.info.id),
            board: &self.board,
            theme: &self.theme,
            keys: &self.keys,
            options: &self.options,
            now: self.now,
            focused: self.focused,
        }
    }

    pub fn input(&self, view: &mut dyn View, input: ViewInput) -> Vec<ViewEffect> {
        view.handle(input, &self.view_context())
    }

    /// Presses keys that the view must offer, and returns the effects of the last.
    pub fn press(&self, view: &mut dyn View, actions: &[KeyAction]) -> Vec<ViewEffect> {
        let mut effects = Vec::new();
        for action in actions {
            assert!(view.offers(*action, &self.view_context()), "{action:?} is not offered");
            effects = self.input(view, ViewInput::Key(*action));
        }
        effects
    }

    pub fn change(&self, view: &mut dyn View, change: Change) -> Vec<ViewEffect> {
        view.update(&Update::Session { session: self.session.info.id.clone(), change }, &self.view_context())
    }

    /// Draws the view in the middle of a larger buffer, and checks that it stays in its area.
    pub fn buffer(&self, view: &mut dyn View, width: u16, height: u16) -> Buffer {
        let area = Rect::new(1, 1, width, height);
        let mut buffer = Buffer::empty(Rect::new(0, 0, width + 2, height + 2));
        view.draw(area, &mut buffer, &self.view_context());
        let stray = buffer.area.positions().find(|at| !area.contains(*at) && buffer[*at] != Default::default());
        assert_eq!(stray, None, "drawn outside {width}x{height}");
        buffer
    }

    pub fn screen(&self, view: &mut dyn View, width: u16, height: u16) -> String {
        let buffer = self.buffer(view, width, height);
        let row = |y| {
            let mut row = String::new();
            while text::width(&row) < width.into() {
                row += buffer[(text::width(&row) as u16 + 1, y)].symbol();
            }
            row.trim_end().to_owned()
        };
        (1..=height).map(row).collect::<Vec<_>>().join("\n").trim_end().into()
    }

    /// The view wide, as in an 80-column terminal, and narrow, once it has survived every small size.
    pub fn sizes(&self, view: &mut dyn View, height: u16) -> String {
        let shown =
            [150, 78, 40].map(|width| format!("{}\n{}", "=".repeat(width.into()), self.screen(view, width, height)));
        for (width, height) in
            [0, 1, 2, 3, 9, 12, 21, 121].into_iter().flat_map(|width| [0, 1, 2, 9].map(|height| (width, height)))
        {
            self.buffer(view, width, height);
        }
        shown.join("\n")
    }
}

static OWN: std::sync::LazyLock<Capabilities> = std::sync::LazyLock::new(Capabilities::own);
