//! The board, being called to other sessions, and the search of transcripts.

use super::{screens::snapshot, *};
use crate::tui::FirstScreen;

const MINUTE: Millis = 60_000;

fn row(name: &str, title: &str, state: RowState, news: &str) -> BoardRow {
    BoardRow {
        id: SessionId::new(name),
        engine: Some(Engine::Api),
        title: title.into(),
        cwd: format!("/home/ada/{name}"),
        state,
        since: START - 2 * MINUTE,
        news: news.into(),
        spend: Spend::of(Usage::default(), Some(0.84), true),
        capabilities: Capabilities::own(),
        ..BoardRow::default()
    }
}

/// A session whose reviewer asks to run each of these commands, and its row.
fn asker(name: &str, commands: &[&str]) -> (Session, BoardRow) {
    let mut rig = Rig::before_a_session(options());
    rig.open(name, Source::Brood, Capabilities::own());
    rig.fan_out();
    for (number, command) in (1..).zip(commands) {
        rig.ask("gifts", number, approval(command));
    }
    let session = rig.app.front.replica.session.clone();
    let row = BoardRow::of(&session, "", &guard::Thresholds::default(), rig.now);
    (session, BoardRow { capabilities: Capabilities::own(), ..row })
}

impl Rig {
    fn on_the_board() -> Self {
        let mut rig = Self::before_a_session(ScreenOptions { start: FirstScreen::Board, ..options() });
        rig.requests();
        rig
    }

    fn list(&mut self, row: &BoardRow) {
        self.update(Update::Board(BoardChange::Row(row.clone().into())));
    }

    fn tell_selected(&mut self, id: &SessionId, change: Change) {
        self.update(Update::Board(BoardChange::Selected(id.clone(), change.into())));
    }

    /// Sends a session as the monitor does, which can itself answer nothing.
    fn send_selected(&mut self, session: &Session) {
        let opened = Change::Opened { state: session.clone().into(), capabilities: Capabilities::default() };
        self.tell_selected(&session.info.id, opened);
    }

    /// The commands sent since last asked, but for the selecting of rows.
    fn commands(&mut self) -> Vec<Command> {
        let commands = self.requests().into_iter().filter_map(|request| match request {
            AppRequest::Send(Command::Select(_) | Command::Preview(_)) => None,
            AppRequest::Send(command) => Some(command),
            _ => None,
        });
        commands.collect()
    }

    fn calls(&mut self) -> Vec<String> {
        let calls = self.requests().into_iter().filter_map(|request| match request {
            AppRequest::Notify(news) => Some(news),
            _ => None,
        });
        calls.collect()
    }
}

fn to(session: &str, action: Action) -> Command {
    Command::Session { session: SessionId::new(session), action }
}

#[test]
fn the_board_empty_full_and_with_a_question() {
    let mut rig = Rig::on_the_board();
    snapshot("board_empty", &mut rig);
    let (session, asking) = asker("shop", &["npm install left-pad"]);
    let elsewhere = RowState::NeedsYou(Need::QuestionElsewhere);
    let limits = PlanLimits { five_hour: Some(PlanLimit { used: 0.42, resets_at: None }), weekly: None };
    let looping = row("web", "port the frontend", RowState::Working, "Explore looping: cat flaky.log ×14");
    for row in [
        row("infra", "bump the lock file", RowState::Ended(Status::Done), "Updated 14 crates; the tests pass."),
        row("blog", "fix the feed\x1b[2J", RowState::Idle, "The feed validates now."),
        row("docs", "注文を直す", RowState::Working, "main: Read orders.md"),
        BoardRow { alarms: 1, running: 4, subagents: 9, engine: Some(Engine::Claude), limits, ..looping },
        BoardRow {
            engine: None,
            since: START + 1,
            ..row("api", "design the schema", elsewhere, "main asks: Bash psql")
        },
        BoardRow { since: START, ..asking },
    ] {
        rig.list(&row);
    }
    rig.send_selected(&session);
    snapshot("board", &mut rig);
    rig.press("!");
    snapshot("board_question", &mut rig);
    for (columns, rows) in [(1, 1), (3, 3), (20, 5), (30, 9), (12, 40), (200, 4), (40, 18)] {
        rig.resize(columns, rows);
        rig.press("esc down !");
    }
}

#[test]
fn a_question_of_a_session_that_is_not_open_is_answered_in_place_and_only_once_it_has_been_seen() {
    let mut rig = Rig::busy();
    let (session, asking) = asker("two", &["make"]);
    rig.list(&row("calm", "keep calm", RowState::Working, ""));
    rig.submit("/board");
    rig.press("down");
    rig.list(&asking);
    rig.commands();
    rig.press("! enter");
    assert!(rig.requests().contains(&AppRequest::Send(Command::Select(Some(asking.id.clone())))));
    rig.send_selected(&session);
    rig.press("enter x");
    assert_eq!(rig.commands(), []);
    rig.wait(1_000);
    rig.press("enter");
    assert_eq!(rig.commands(), [to("two", Action::Answer { id: 1, answer: Answer::Allow })]);
    rig.list(&BoardRow { state: RowState::Working, ..asking });
    rig.see(&["n new", "x stop"]);
}

#[test]
fn a_denial_goes_to_no_other_session_and_a_withdrawn_question_passes_no_key_on() {
    let mut rig = Rig::on_the_board();
    let ((first, first_row), (second, second_row)) = (asker("a", &["make"]), asker("b", &["make", "rm -r x"]));
    rig.list(&first_row);
    rig.list(&second_row);
    rig.send_selected(&first);
    rig.press("!");
    rig.wait(1_000);
    rig.press("down down down enter");
    rig.type_in("not now");
    rig.update(Update::Board(BoardChange::Gone(first_row.id)));
    rig.send_selected(&second);
    rig.press("enter");
    assert_eq!(rig.commands(), []);

    rig.press("!");
    rig.wait(2_000);
    let resolved = Record { at: rig.now, agent: id("gifts"), event: Event::Resolved { id: 1 } };
    rig.tell_selected(&second_row.id, Change::Record(resolved));
    rig.wait(800);
    rig.press("enter");
    assert_eq!(rig.commands(), []);
}

#[test]
fn keys_act_on_the_picked_row_wherever_it_moves_and_say_why_they_cannot() {
    let mut rig = Rig::on_the_board();
    let working = row("web", "port the frontend", RowState::Working, "");
    let killed = row("old", "tidy up", RowState::Ended(Status::Interrupted), "");
    rig.list(&working);
    rig.list(&BoardRow { is_interrupted: true, ..killed });
    rig.press("p");
    rig.list(&BoardRow { state: RowState::Paused, ..working });
    rig.list(&row("cap", "spend a lot", RowState::NeedsYou(Need::DetachedCap), ""));
    rig.see(&["p unpause"]);
    rig.press("p x enter x y down r x n");
    rig.press("enter");
    let main = AgentId::main;
    let expected = [
        to("web", Action::Pause(main())),
        to("web", Action::Unpause(main())),
        to("web", Action::Stop(main())),
        to("old", Action::ResumeInterrupted),
        Command::MarkSeen(SessionId::new("old")),
        Command::New { folder: Some("~/old".into()), prompt: None },
    ];
    assert_eq!(rig.commands(), expected);
    rig.press("home p");
    rig.see(&["Only attaching lifts the cap"]);
    rig.press("enter");
    assert_eq!(rig.commands(), [Command::Resume(SessionId::new("cap"))]);
}

#[test]
fn a_session_that_is_not_open_shows_in_the_header_and_the_title_and_rings_once() {
    let mut rig = Rig::new();
    rig.app.input(Input::FocusLost);
    let working = row("web", "port the frontend", RowState::Working, "main: thinking");
    rig.screen();
    rig.list(&working);
    assert_eq!((rig.app.is_dirty(), rig.calls().len(), rig.app.terminal_title().as_str()), (false, 0, "brood"));
    let asking =
        BoardRow { state: RowState::NeedsYou(Need::Question(1)), news: "main asks: Bash make".into(), ..working };
    for last_activity in [1, 2] {
        rig.list(&BoardRow { last_activity, ..asking.clone() });
        rig.wait(10_000);
    }
    assert_eq!(rig.calls(), ["port the frontend: main asks: Bash make"]);
    rig.see(&["1 other session needs you (^X o)"]);
    assert_eq!(rig.app.terminal_title(), "[needs you] brood");
    rig.list(&BoardRow { state: RowState::Idle, ..asking });
    assert_eq!(rig.calls(), ["port the frontend: finished"]);
    assert!(!rig.shows(&["needs you"]));
}

#[test]
fn without_focus_reports_a_need_rings_once_the_user_has_been_silent_for_a_while() {
    let mut rig = Rig::new();
    rig.list(&row("web", "port the frontend", RowState::NeedsYou(Need::Pause), "main is paused (budget)"));
    assert_eq!((rig.calls().len(), rig.app.deadline()), (0, Some(30_000)));
    rig.wait(30_000);
    assert_eq!((rig.calls().len(), rig.app.deadline()), (1, None));
}

#[test]
fn the_spend_of_today_counts_each_session_once_and_keeps_those_that_have_left() {
    let mut rig = Rig::on_the_board();
    let (_, row) = asker("shop", &[]);
    rig.list(&row);
    rig.see(&["today $0.84"]);
    rig.update(Update::Board(BoardChange::Gone(row.id.clone())));
    for name in ["shop", "earlier"] {
        rig.update(Update::Board(BoardChange::Spent(SessionId::new(name), row.day_spend.clone())));
    }
    rig.see(&["today $1.69"]);
    rig.wait(26 * 60 * MINUTE);
    rig.see(&["today $0.00"]);
}

#[test]
fn a_search_lists_sessions_as_their_transcripts_match_and_drops_late_results() {
    let mut rig = Rig::on_the_board();
    rig.press("/");
    let listing = |name: &str| SessionListing { id: SessionId::new(name), title: name.into(), ..Default::default() };
    rig.update(Update::Sessions(vec![listing("invoices"), listing("orders")]));
    rig.type_in("vat");
    assert!(rig.commands().contains(&Command::Search("vat".into())));
    rig.see(&["Searching transcripts"]);
    for (query, session) in [("va", "invoices"), ("vat", "orders")] {
        let excerpts = vec![(SessionId::new(session), "the VAT is rounded twice".into())];
        rig.update(Update::Found { query: query.into(), excerpts, is_last: false });
    }
    rig.see(&["orders", "the VAT is rounded twice"]);
    assert!(!rig.shows(&["invoices"]));
    rig.see(&["searching"]);
    rig.update(Update::Found { query: "vat".into(), excerpts: Vec::new(), is_last: true });
    assert!(!rig.shows(&["searching"]));
}

#[test]
fn a_watched_question_is_kept_only_once_it_is_opened_and_can_be_handed_back() {
    let mut rig = Rig::on_the_board();
    let (session, row) = asker("theirs", &["make"]);
    rig.list(&row);
    let capabilities = Capabilities::default().with([Capability::Answer, Capability::HandBack]);
    rig.tell_selected(&row.id, Change::Opened { state: session.into(), capabilities });
    rig.wait(1_000);
    assert_eq!(rig.commands(), []);
    rig.press("!");
    rig.wait(1_000);
    rig.press("ctrl+y");
    assert_eq!(rig.commands(), [to("theirs", Action::KeepQuestion(1)), to("theirs", Action::HandBack(1))]);
}

#[test]
fn a_frame_that_follows_others_is_the_same_as_a_first_one() {
    let (mut seasoned, mut rows) = (Rig::on_the_board(), Vec::new());
    let states = [RowState::Working, RowState::Idle, RowState::NeedsYou(Need::Pause), RowState::Working];
    for step in 0..60 {
        let title = "注文 orders ".repeat(step / 20 + 1);
        let changed = row(&format!("s{}", step % 9), &title, states[step % 4], &format!("news {}", step % 2));
        seasoned.list(&changed);
        rows.retain(|row: &BoardRow| row.id != changed.id);
        rows.push(changed);
        let mut fresh = Rig::on_the_board();
        for row in rows.iter().rev() {
            fresh.list(row);
        }
        for rig in [&mut seasoned, &mut fresh] {
            rig.resize(if step < 30 { 100 } else { 70 }, 40);
            rig.screen();
        }
        assert_eq!(seasoned.terminal.backend().buffer(), fresh.terminal.backend().buffer(), "step {step}");
    }
}

#[test]
fn the_selection_stays_in_place_when_its_row_is_dismissed() {
    let mut rig = Rig::on_the_board();
    rig.list(&row("web", "port the frontend", RowState::Working, ""));
    for name in ["a", "b", "c"] {
        rig.list(&row(name, "tidy up", RowState::Ended(Status::Done), ""));
    }
    rig.press("down down");
    for name in ["b", "c", "a"] {
        rig.press("x");
        assert_eq!(rig.commands(), [Command::MarkSeen(SessionId::new(name))]);
        rig.update(Update::Board(BoardChange::Gone(SessionId::new(name))));
    }
}

#[test]
fn a_session_that_is_ended_from_the_board_takes_no_more_prompts() {
    let mut rig = Rig::busy();
    rig.open("two", Source::Brood, Capabilities::own());
    let end = |rig: &mut Rig, name: &str| {
        rig.submit("/board");
        rig.list(&row(name, "keep calm", RowState::Idle, ""));
        rig.commands();
        rig.press("x y");
        assert_eq!(rig.commands()[0], Command::End(SessionId::new(name)));
        rig.update(Update::Board(BoardChange::Gone(SessionId::new(name))));
        rig.see(&["No session is running"]);
        rig.press("esc");
    };
    end(&mut rig, "two");
    rig.submit("go on");
    assert!(rig.commands().contains(&to("one", Action::Say { agent: AgentId::main(), text: "go on".into() })));
    end(&mut rig, "one");
    assert_eq!(rig.commands(), [Command::New { folder: None, prompt: None }]);
}

#[test]
fn a_background_job_of_claude_code_is_ended_by_claude_code() {
    let working = row("web", "port the frontend", RowState::Working, "");
    let job = BoardRow { engine: None, job: Some("1a2b3c4d".into()), capabilities: Capabilities::default(), ..working };
    let mut rig = Rig::on_the_board();
    rig.list(&job);
    rig.press("x");
    rig.see(&["no `claude` on the PATH"]);
    rig.app.shared.options.has_claude_code = true;
    rig.requests();
    rig.press("x enter");
    assert_eq!(rig.requests(), []);
    rig.press("x y");
    assert_eq!(rig.requests(), [AppRequest::Terminal(TerminalRequest::StopJob("1a2b3c4d".into()))]);
}
