use insta::assert_snapshot;

use super::{
    test_support::{START, ViewFixture},
    *,
};
use crate::{
    protocol::{
        Action, AgentListing, AgentSeed, Change, Command, EditTarget, FileRewind, Problem, RewindPreview, Scope,
        ServerListing, ServerState, SessionListing, Severity, TerminalRequest, Totals, Update,
    },
    session::{AgentProfile, Event, Header, SessionId, Source, Status},
    tui::{
        keys::KeyAction,
        pane::{ViewEffect, ViewInput},
    },
};

const DIFF: &str = "@@ -1,2 +1,2 @@\n let net = sum();\n-let tax = net / 5;\n+let tax = net / 5 * 2;\n";

fn find() -> AgentId {
    AgentId::new("find")
}

fn send(command: Command) -> Vec<ViewEffect> {
    vec![ViewEffect::Send(command)]
}

#[test]
fn context_of_main() {
    assert_snapshot!(ViewFixture::new().sizes(&mut *context(AgentId::main()), 44));
}

#[test]
fn context_lists_every_row_on_a_small_screen_and_owns_up_to_what_it_cannot_see() {
    let mut fixture = ViewFixture::new();
    let crate::session::Entry::Begin(beginning) = &mut fixture.entries.get_mut(&find()).unwrap()[0] else { panic!() };
    std::sync::Arc::make_mut(beginning).header = Header::default().into();
    assert_snapshot!(fixture.screen(&mut *context(find()), 78, 18));
}

#[test]
fn context_before_the_first_prompt_estimates_the_opening() {
    let mut fixture = ViewFixture::new();
    let mut view = context(AgentId::main());
    let opening = crate::session::Conversation::latest(&fixture.entries[&find()]).unwrap();
    (fixture.session, fixture.entries) = Default::default();
    assert_eq!(fixture.input(&mut *view, ViewInput::Opened), [fixture.view_context().send(Action::PreviewOpening)]);
    assert!(fixture.screen(&mut *view, 78, 18).contains("Nothing has been sent"));
    fixture.change(&mut *view, Change::Opening(opening));
    assert!(fixture.screen(&mut *view, 78, 30).contains("Tool definitions"));
}

#[test]
fn cost_by_model_agent_and_subtree() {
    let fixture = ViewFixture::new();
    let mut view = cost();
    assert_snapshot!(fixture.sizes(&mut *view, 14));
    let opened = fixture.press(&mut *view, &[KeyAction::Bottom, KeyAction::Up, KeyAction::Choose]);
    assert_eq!(opened, [ViewEffect::OpenAgent(AgentId::new("trace"))]);
}

#[test]
fn the_timeline_and_the_tree_as_it_was() {
    let fixture = ViewFixture::new();
    let mut view = timeline();
    assert_eq!(fixture.input(&mut *view, ViewInput::Opened), [fixture.view_context().send(Action::LoadRecords)]);
    fixture.change(&mut *view, Change::Records(fixture.records.clone()));
    assert_snapshot!("timeline_now", fixture.sizes(&mut *view, 10));
    let now = fixture.screen(&mut *view, 150, 10);
    fixture.press(&mut *view, &[KeyAction::CursorBack; 5]);
    assert_snapshot!("timeline_past", fixture.sizes(&mut *view, 10));
    fixture.screen(&mut *view, 150, 10);
    for _ in 0..100 {
        fixture.press(&mut *view, &[KeyAction::Right]);
    }
    assert_eq!(fixture.screen(&mut *view, 150, 10), now);
}

#[test]
fn the_timeline_leaves_out_time_in_which_nothing_ran() {
    let mut fixture = ViewFixture { session: Default::default(), ..ViewFixture::new() };
    for (second, status) in [(0, Status::Running), (20, Status::Done), (90, Status::Running), (100, Status::Done)] {
        fixture.record(second, "main", Event::status(status, None));
    }
    assert!(fixture.screen(&mut *timeline(), 78, 5).starts_with(" 30s of work"));
}

fn stage_with_definitions() -> ViewFixture {
    let mut fixture = ViewFixture::new();
    let path = |name| format!("/home/u/shop/.claude/agents/{name}.md");
    let reviewer = AgentListing {
        name: "reviewer".into(),
        scope: Scope::Project,
        path: Some(path("reviewer")),
        description: "Use after a change, to have it read by fresh eyes.".into(),
        model: Some("haiku".into()),
        effective_tools: vec!["Read".into(), "Grep".into(), "Bash".into()],
        description_tokens: 14,
        unknown_keys: vec!["author".into()],
        runs: 3,
        last_used: Some(START - 7_200_000),
        ..AgentListing::default()
    };
    let own = Some("/home/u/.claude/agents/reviewer.md".into());
    let shadowed =
        AgentListing { scope: Scope::User, path: own, shadowed_by: Some(path("reviewer")), ..reviewer.clone() };
    fixture.catalog.agents =
        vec![reviewer, shadowed, AgentListing { name: "Explore".into(), ..AgentListing::default() }];
    let problem =
        |name, severity, message: &str| Problem { path: path(name), line: Some(4), severity, message: message.into() };
    fixture.catalog.problems = vec![
        problem("reviewer", Severity::Warning, "it can write through Bash; take Bash out of `tools`"),
        problem("broken", Severity::Error, "`tols` is not a key; did you mean `tools`?"),
    ];
    fixture
}

#[test]
fn definitions_with_shadowing_and_problems() {
    let fixture = stage_with_definitions();
    let mut view = definitions();
    assert!(fixture.screen(&mut *view, 100, 20).contains(".claude/agents/broken.md:4: `tols` is not a key"));
    fixture.press(&mut *view, &[KeyAction::Down]);
    assert_snapshot!(fixture.sizes(&mut *view, 20));
}

#[test]
fn a_definition_is_run_and_edited_and_a_finished_agent_saved() {
    let fixture = stage_with_definitions();
    let mut view = definitions();
    let edit = |path: &str| vec![ViewEffect::Terminal(TerminalRequest::Edit(EditTarget::File(path.into())))];
    assert_eq!(fixture.press(&mut *view, &[KeyAction::EditAgent]), edit("/home/u/shop/.claude/agents/broken.md"));
    assert_eq!(fixture.input(&mut *view, ViewInput::Opened), [fixture.view_context().send(Action::LoadCatalog)]);
    fixture.press(&mut *view, &[KeyAction::Down, KeyAction::RunAgent]);
    let run = fixture.view_context().send(Action::RunAgent { agent_type: "reviewer".into(), task: "read it".into() });
    assert_eq!(fixture.input(&mut *view, ViewInput::Typed(" read it ")), [run, ViewEffect::Close]);
    fixture.press(&mut *view, &[KeyAction::Down]);
    assert!(!view.offers(KeyAction::RunAgent, &fixture.view_context()), "a shadowed definition cannot run");

    fixture.press(&mut *view, &[KeyAction::NewAgent, KeyAction::Bottom]);
    assert_snapshot!("new_agent", fixture.sizes(&mut *view, 6));
    let asked = ViewEffect::Ask { label: "name".into(), text: "find-price-reads".into() };
    assert_eq!(fixture.press(&mut *view, &[KeyAction::Choose]), [asked]);
    let create = Action::CreateAgent { name: "finder".into(), from: AgentSeed::Run(find()) };
    assert_eq!(fixture.input(&mut *view, ViewInput::Typed("finder")), [fixture.view_context().send(create)]);
    assert_eq!(fixture.change(&mut *view, Change::AgentFile("/finder.md".into())), edit("/finder.md"));
}

#[test]
fn servers_in_every_state() {
    let mut fixture = ViewFixture::new();
    assert!(fixture.screen(&mut *servers(), 78, 5).contains("No MCP server"));
    let states = [
        ("docs", ServerState::Ready { tools: vec!["mcp__docs__search".into(), "fetch".into()] }),
        ("slow", ServerState::Starting),
        ("db", ServerState::Failed("`db-server` was not found; check `command` in .mcp.json".into())),
    ];
    fixture.catalog.servers = states.map(|(name, state)| ServerListing { name: name.into(), state }).into();
    assert_snapshot!(fixture.sizes(&mut *servers(), 10));
}

fn listings(fixture: &ViewFixture) -> Vec<SessionListing> {
    let spend = fixture.session.main().subtree;
    let totals = Totals { status: Status::Done, subagents: 4, running: 0, needs_you: 0, alarms: 0, spend };
    let listing = |id, title: &str, hours: u64| SessionListing {
        id: SessionId::new(id),
        title: title.into(),
        cwd: "/home/u/shop".into(),
        branch: Some("main".into()),
        updated: START - hours * 3_600_000,
        totals: Some(totals.clone()),
        ..SessionListing::default()
    };
    let busy = Some(Totals { running: 2, needs_you: 1, ..totals.clone() });
    vec![
        SessionListing { live: true, pinned: true, totals: busy, ..listing("s1", "audit the checkout flow", 0) },
        listing("s2", "port the invoice templates", 3),
        SessionListing { source: Source::ClaudeCode, totals: None, ..listing("s3", "注文を直す\x1b[2J", 50) },
        SessionListing { cwd: "/home/u/blog".into(), ..listing("s4", "fix the feed", 200) },
    ]
}

#[test]
fn the_session_list_with_a_preview() {
    let fixture = ViewFixture::new();
    let mut view = sessions();
    let asked = view.update(&Update::Sessions(listings(&fixture)), &fixture.view_context());
    assert_eq!(asked, send(Command::Preview(SessionId::new("s1"))));
    view.update(&Update::Preview(Box::new(fixture.session.clone())), &fixture.view_context());
    assert!(!fixture.screen(&mut *view, 150, 18).contains("fix the feed"));
    fixture.press(&mut *view, &[KeyAction::SessionScope]);
    assert_snapshot!(fixture.sizes(&mut *view, 18));
    fixture.press(&mut *view, &[KeyAction::SessionScope]);
    assert_snapshot!("live_overview", fixture.sizes(&mut *view, 18));
}

#[test]
fn the_first_screen_without_a_model() {
    let mut fixture = ViewFixture::new();
    let mut view = sessions();
    fixture.options.can_run = false;
    view.update(&Update::Sessions(Vec::new()), &fixture.view_context());
    assert_snapshot!(fixture.sizes(&mut *view, 20));
    assert_eq!(fixture.press(&mut *view, &[KeyAction::Demo]), send(Command::Demo));
    assert!(!view.offers(KeyAction::NewSession, &fixture.view_context()));
}

#[test]
fn session_keys_act_on_the_picked_row_even_after_the_list_is_reordered() {
    let fixture = ViewFixture::new();
    let mut view = sessions();
    let session = SessionId::new("s2");
    let mut all = listings(&fixture);
    view.update(&Update::Sessions(all.clone()), &fixture.view_context());
    assert!(!view.offers(KeyAction::Delete, &fixture.view_context()), "a live session cannot be deleted");
    fixture.press(&mut *view, &[KeyAction::Down]);
    all.swap(1, 2);
    view.update(&Update::Sessions(all), &fixture.view_context());
    assert_eq!(fixture.press(&mut *view, &[KeyAction::OpenSession]), send(Command::Resume(session.clone())));
    let [ViewEffect::Confirm { then, .. }] = &fixture.press(&mut *view, &[KeyAction::Delete])[..] else {
        panic!("no confirmation")
    };
    assert_eq!(*then, send(Command::Delete(session.clone())));
    fixture.press(&mut *view, &[KeyAction::Rename]);
    fixture.input(&mut *view, ViewInput::Typing("invoi"));
    assert_eq!(
        fixture.input(&mut *view, ViewInput::Typed("invoices")),
        send(Command::Rename { session, title: "invoices".into() })
    );

    fixture.input(&mut *view, ViewInput::Typed("注文"));
    assert_eq!(fixture.press(&mut *view, &[KeyAction::OpenSession]), send(Command::Watch(SessionId::new("s3"))));
    assert!(!view.offers(KeyAction::Delete, &fixture.view_context()), "Claude Code's sessions are not ours to delete");
    fixture.input(&mut *view, ViewInput::Typed("prt invc"));
    let screen = fixture.screen(&mut *view, 78, 6);
    assert!(screen.contains("port the invoice") && !screen.contains("audit"), "{screen}");
}

#[test]
fn a_rewind_is_previewed_and_asks_before_overwriting() {
    let fixture = ViewFixture::new();
    let mut view = rewind();
    assert_eq!(
        fixture.input(&mut *view, ViewInput::Opened),
        [fixture.view_context().send(Action::PreviewRewind { prompt: 0 })]
    );
    assert!(!view.offers(KeyAction::RewindBoth, &fixture.view_context()), "files are not restored unseen");
    let file = FileRewind {
        path: "/home/u/shop/src/cart.rs".into(),
        diff: DIFF.into(),
        deletes: false,
        changed_outside: true,
    };
    let new =
        FileRewind { path: "/home/u/shop/new.rs".into(), diff: "-new\n".into(), deletes: true, changed_outside: false };
    let preview = RewindPreview { prompt: 0, files: vec![file, new], commands: vec!["cargo fmt".into()] };
    fixture.change(&mut *view, Change::RewindPreview(preview));
    assert_snapshot!(fixture.sizes(&mut *view, 20));
    let rewind = |files, overwrite| {
        vec![
            fixture.view_context().send(Action::Rewind { prompt: 0, conversation: true, files, overwrite }),
            ViewEffect::Close,
        ]
    };
    let question = "src/cart.rs changed outside brood. Overwrite those changes too?".into();
    assert_eq!(
        fixture.press(&mut *view, &[KeyAction::RewindBoth]),
        [ViewEffect::Confirm { question, then: rewind(true, true) }]
    );
    assert_eq!(fixture.press(&mut *view, &[KeyAction::RewindSparing]), rewind(true, false));
    assert_eq!(fixture.press(&mut *view, &[KeyAction::RewindConversation]), rewind(false, false));
}

#[test]
fn a_theme_is_previewed_and_then_kept_or_undone() {
    let fixture = ViewFixture::new();
    let mut view = themes();
    fixture.input(&mut *view, ViewInput::Opened);
    assert_snapshot!(fixture.sizes(&mut *view, 20));
    assert_eq!(fixture.press(&mut *view, &[KeyAction::Down]), [ViewEffect::Theme("light".into())]);
    assert_eq!(fixture.input(&mut *view, ViewInput::Closed), [ViewEffect::Theme("dark".into())]);
    fixture.input(&mut *view, ViewInput::Opened);
    let kept = fixture.press(&mut *view, &[KeyAction::Down, KeyAction::Choose]);
    assert_eq!(kept, [ViewEffect::Terminal(TerminalRequest::RememberTheme("light".into())), ViewEffect::Close]);
    assert_eq!(fixture.input(&mut *view, ViewInput::Closed), []);
}

#[test]
fn the_tabs_of_an_open_agent() {
    let mut fixture = ViewFixture::new();
    let profile = AgentProfile {
        tools: ["Read", "Glob", "Grep", "mcp__docs__search"].map(String::from).into(),
        notes: vec!["permissionMode plan is overridden by the session's acceptEdits".into()],
        ..AgentProfile::default()
    };
    fixture.record(10, "find", Event::Equipped(profile));
    for (name, mut view) in [("brief", brief(find())), ("files", files(find())), ("tools", tools(find()))] {
        assert_snapshot!(format!("{name}_tab"), fixture.sizes(&mut *view, 12));
    }
}
