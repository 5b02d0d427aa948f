use insta::assert_snapshot;

use super::{
    stage::{START, Stage},
    *,
};
use crate::{
    protocol::{
        Action, AgentListing, AgentSeed, Change, Command, EditTarget, FileRewind, Problem, RewindPreview, Scope,
        ServerListing, ServerState, SessionListing, Severity, TerminalRequest, Totals, Update,
    },
    session::{Equipment, Event, Header, SessionId, Source, Status, Worktree},
    tui::{
        keys::Act,
        pane::{Effect, Input},
    },
};

const DIFF: &str = "@@ -1,2 +1,2 @@\n let net = sum();\n-let tax = net / 5;\n+let tax = net / 5 * 2;\n";

fn find() -> AgentId {
    AgentId::new("find")
}

fn send(command: Command) -> Vec<Effect> {
    vec![Effect::Send(command)]
}

#[test]
fn context_of_main() {
    assert_snapshot!(Stage::new().sizes(&mut *context(AgentId::main()), 44));
}

#[test]
fn context_lists_every_row_on_a_small_screen_and_owns_up_to_what_it_cannot_see() {
    let mut stage = Stage::new();
    let crate::session::Entry::Begin(beginning) = &mut stage.entries.get_mut(&find()).unwrap()[0] else { panic!() };
    std::sync::Arc::make_mut(beginning).header = Header::default().into();
    assert_snapshot!(stage.screen(&mut *context(find()), 78, 18));
}

#[test]
fn context_before_the_first_prompt_estimates_the_opening() {
    let (mut stage, mut view) = (Stage::new(), context(AgentId::main()));
    let opening = crate::session::Conversation::latest(&stage.entries[&find()]).unwrap();
    (stage.session, stage.entries) = Default::default();
    assert_eq!(stage.input(&mut *view, Input::Opened), [stage.scene().act(Action::PreviewOpening)]);
    assert!(stage.screen(&mut *view, 78, 18).contains("Nothing has been sent"));
    stage.change(&mut *view, Change::Opening(opening));
    assert!(stage.screen(&mut *view, 78, 30).contains("Tool definitions"));
}

#[test]
fn cost_by_model_agent_and_subtree() {
    let (stage, mut view) = (Stage::new(), cost());
    assert_snapshot!(stage.sizes(&mut *view, 14));
    let opened = stage.press(&mut *view, &[Act::Bottom, Act::Up, Act::Choose]);
    assert_eq!(opened, [Effect::OpenAgent(AgentId::new("trace"))]);
}

#[test]
fn the_timeline_and_the_tree_as_it_was() {
    let (stage, mut view) = (Stage::new(), timeline());
    assert_eq!(stage.input(&mut *view, Input::Opened), [stage.scene().act(Action::LoadRecords)]);
    stage.change(&mut *view, Change::Records(stage.records.clone()));
    assert_snapshot!("timeline_now", stage.sizes(&mut *view, 10));
    let now = stage.screen(&mut *view, 150, 10);
    stage.press(&mut *view, &[Act::CursorBack; 5]);
    assert_snapshot!("timeline_past", stage.sizes(&mut *view, 10));
    stage.screen(&mut *view, 150, 10);
    for _ in 0..100 {
        stage.press(&mut *view, &[Act::Right]);
    }
    assert_eq!(stage.screen(&mut *view, 150, 10), now);
}

#[test]
fn the_timeline_leaves_out_time_in_which_nothing_ran() {
    let mut stage = Stage { session: Default::default(), ..Stage::new() };
    for (second, status) in [(0, Status::Running), (20, Status::Done), (90, Status::Running), (100, Status::Done)] {
        stage.record(second, "main", Event::status(status, None));
    }
    assert!(stage.screen(&mut *timeline(), 78, 5).starts_with(" 30s of work"));
}

fn stage_with_definitions() -> Stage {
    let mut stage = Stage::new();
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
    stage.catalog.agents = vec![reviewer, shadowed, AgentListing { name: "Explore".into(), ..AgentListing::default() }];
    let problem =
        |name, severity, message: &str| Problem { path: path(name), line: Some(4), severity, message: message.into() };
    stage.catalog.problems = vec![
        problem("reviewer", Severity::Warning, "it can write through Bash; take Bash out of `tools`"),
        problem("broken", Severity::Error, "`tols` is not a key; did you mean `tools`?"),
    ];
    stage
}

#[test]
fn definitions_with_shadowing_and_problems() {
    let (stage, mut view) = (stage_with_definitions(), definitions());
    assert!(stage.screen(&mut *view, 100, 20).contains(".claude/agents/broken.md:4: `tols` is not a key"));
    stage.press(&mut *view, &[Act::Down]);
    assert_snapshot!(stage.sizes(&mut *view, 20));
}

#[test]
fn a_definition_is_run_and_edited_and_a_finished_agent_saved() {
    let (stage, mut view) = (stage_with_definitions(), definitions());
    let edit = |path: &str| vec![Effect::Terminal(TerminalRequest::Edit(EditTarget::File(path.into())))];
    assert_eq!(stage.press(&mut *view, &[Act::EditAgent]), edit("/home/u/shop/.claude/agents/broken.md"));
    assert_eq!(stage.input(&mut *view, Input::Opened), [stage.scene().act(Action::LoadCatalog)]);
    stage.press(&mut *view, &[Act::Down, Act::RunAgent]);
    let run = stage.scene().act(Action::RunAgent { agent_type: "reviewer".into(), task: "read it".into() });
    assert_eq!(stage.input(&mut *view, Input::Typed(" read it ")), [run, Effect::Close]);
    stage.press(&mut *view, &[Act::Down]);
    assert!(!view.offers(Act::RunAgent, &stage.scene()), "a shadowed definition cannot run");

    stage.press(&mut *view, &[Act::NewAgent, Act::Bottom]);
    assert_snapshot!("new_agent", stage.sizes(&mut *view, 6));
    let asked = Effect::Ask { label: "name".into(), text: "find-price-reads".into() };
    assert_eq!(stage.press(&mut *view, &[Act::Choose]), [asked]);
    let create = Action::CreateAgent { name: "finder".into(), from: AgentSeed::Run(find()) };
    assert_eq!(stage.input(&mut *view, Input::Typed("finder")), [stage.scene().act(create)]);
    assert_eq!(stage.change(&mut *view, Change::AgentFile("/finder.md".into())), edit("/finder.md"));
}

#[test]
fn servers_in_every_state() {
    let mut stage = Stage::new();
    assert!(stage.screen(&mut *servers(), 78, 5).contains("No MCP server"));
    let states = [
        ("docs", ServerState::Ready { tools: vec!["mcp__docs__search".into(), "fetch".into()] }),
        ("slow", ServerState::Starting),
        ("db", ServerState::Failed("`db-server` was not found; check `command` in .mcp.json".into())),
    ];
    stage.catalog.servers = states.map(|(name, state)| ServerListing { name: name.into(), state }).into();
    assert_snapshot!(stage.sizes(&mut *servers(), 10));
}

fn listings(stage: &Stage) -> Vec<SessionListing> {
    let spend = stage.session.main().subtree;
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
    let (stage, mut view) = (Stage::new(), sessions());
    let asked = view.update(&Update::Sessions(listings(&stage)), &stage.scene());
    assert_eq!(asked, send(Command::Preview(SessionId::new("s1"))));
    view.update(&Update::Preview(Box::new(stage.session.clone())), &stage.scene());
    assert!(!stage.screen(&mut *view, 150, 18).contains("fix the feed"));
    stage.press(&mut *view, &[Act::SessionScope]);
    assert_snapshot!(stage.sizes(&mut *view, 18));
    stage.press(&mut *view, &[Act::SessionScope]);
    assert_snapshot!("live_overview", stage.sizes(&mut *view, 18));
}

#[test]
fn the_first_screen_without_a_model() {
    let (mut stage, mut view) = (Stage::new(), sessions());
    stage.options.can_run = false;
    view.update(&Update::Sessions(Vec::new()), &stage.scene());
    assert_snapshot!(stage.sizes(&mut *view, 20));
    assert_eq!(stage.press(&mut *view, &[Act::Demo]), send(Command::Demo));
    assert!(!view.offers(Act::NewSession, &stage.scene()));
}

#[test]
fn session_keys_act_on_the_picked_row_even_after_the_list_is_reordered() {
    let (stage, mut view, session) = (Stage::new(), sessions(), SessionId::new("s2"));
    let mut all = listings(&stage);
    view.update(&Update::Sessions(all.clone()), &stage.scene());
    assert!(!view.offers(Act::Delete, &stage.scene()), "a live session cannot be deleted");
    stage.press(&mut *view, &[Act::Down]);
    all.swap(1, 2);
    view.update(&Update::Sessions(all), &stage.scene());
    assert_eq!(stage.press(&mut *view, &[Act::OpenSession]), send(Command::Resume(session.clone())));
    let [Effect::Confirm { then, .. }] = &stage.press(&mut *view, &[Act::Delete])[..] else {
        panic!("no confirmation")
    };
    assert_eq!(*then, send(Command::Delete(session.clone())));
    stage.press(&mut *view, &[Act::Rename]);
    stage.input(&mut *view, Input::Typing("invoi"));
    assert_eq!(
        stage.input(&mut *view, Input::Typed("invoices")),
        send(Command::Rename { session, title: "invoices".into() })
    );

    stage.input(&mut *view, Input::Typed("注文"));
    assert_eq!(stage.press(&mut *view, &[Act::OpenSession]), send(Command::Watch(SessionId::new("s3"))));
    assert!(!view.offers(Act::Delete, &stage.scene()), "Claude Code's sessions are not ours to delete");
    stage.input(&mut *view, Input::Typed("prt invc"));
    let screen = stage.screen(&mut *view, 78, 6);
    assert!(screen.contains("port the invoice") && !screen.contains("audit"), "{screen}");
}

#[test]
fn a_rewind_is_previewed_and_asks_before_overwriting() {
    let (stage, mut view) = (Stage::new(), rewind());
    assert_eq!(stage.input(&mut *view, Input::Opened), [stage.scene().act(Action::PreviewRewind { prompt: 0 })]);
    assert!(!view.offers(Act::RewindBoth, &stage.scene()), "files are not restored unseen");
    let file = FileRewind {
        path: "/home/u/shop/src/cart.rs".into(),
        diff: DIFF.into(),
        deletes: false,
        changed_outside: true,
    };
    let new =
        FileRewind { path: "/home/u/shop/new.rs".into(), diff: "-new\n".into(), deletes: true, changed_outside: false };
    let preview = RewindPreview { prompt: 0, files: vec![file, new], commands: vec!["cargo fmt".into()] };
    stage.change(&mut *view, Change::RewindPreview(preview));
    assert_snapshot!(stage.sizes(&mut *view, 20));
    let rewind = |files, overwrite| {
        vec![stage.scene().act(Action::Rewind { prompt: 0, conversation: true, files, overwrite }), Effect::Close]
    };
    let question = "src/cart.rs changed outside brood. Overwrite those changes too?".into();
    assert_eq!(stage.press(&mut *view, &[Act::RewindBoth]), [Effect::Confirm { question, then: rewind(true, true) }]);
    assert_eq!(stage.press(&mut *view, &[Act::RewindSparing]), rewind(true, false));
    assert_eq!(stage.press(&mut *view, &[Act::RewindConversation]), rewind(false, false));
}

#[test]
fn a_theme_is_previewed_and_then_kept_or_undone() {
    let (stage, mut view) = (Stage::new(), themes());
    stage.input(&mut *view, Input::Opened);
    assert_snapshot!(stage.sizes(&mut *view, 20));
    assert_eq!(stage.press(&mut *view, &[Act::Down]), [Effect::Theme("light".into())]);
    assert_eq!(stage.input(&mut *view, Input::Closed), [Effect::Theme("dark".into())]);
    stage.input(&mut *view, Input::Opened);
    let kept = stage.press(&mut *view, &[Act::Down, Act::Choose]);
    assert_eq!(kept, [Effect::Terminal(TerminalRequest::RememberTheme("light".into())), Effect::Close]);
    assert_eq!(stage.input(&mut *view, Input::Closed), []);
}

#[test]
fn a_worktree_with_its_diff_and_merge_command() {
    let (mut stage, mut view) = (Stage::new(), worktree(find()));
    let tree = Worktree {
        path: "/home/u/shop/.claude/worktrees/find".into(),
        branch: "worktree-find".into(),
        base: "main".into(),
        base_commit: "0123456789abcdef".into(),
        warning: Some("main lacks 2 of your commits".into()),
        removed: false,
    };
    stage.record(40, "find", Event::WorktreeSet(tree));
    assert_eq!(stage.input(&mut *view, Input::Opened), [stage.scene().act(Action::LoadWorktreeDiff(find()))]);
    let (diff, merge) =
        (format!("diff --git a/cart.rs b/cart.rs\n--- a/cart.rs\n+++ b/cart.rs\n{DIFF}"), "git merge worktree-find");
    stage.change(&mut *view, Change::WorktreeDiff { agent: find(), diff, merge_command: merge.into() });
    assert_snapshot!(stage.sizes(&mut *view, 16));
    assert_eq!(stage.press(&mut *view, &[Act::CopyView]), [Effect::Copy(merge.into())]);
}

#[test]
fn the_tabs_of_an_open_agent() {
    let mut stage = Stage::new();
    let equipment = Equipment {
        tools: ["Read", "Glob", "Grep", "mcp__docs__search"].map(String::from).into(),
        notes: vec!["permissionMode plan is overridden by the session's acceptEdits".into()],
        ..Equipment::default()
    };
    stage.record(10, "find", Event::Equipped(equipment));
    for (name, mut view) in [("brief", brief(find())), ("files", files(find())), ("tools", tools(find()))] {
        assert_snapshot!(format!("{name}_tab"), stage.sizes(&mut *view, 12));
    }
}
