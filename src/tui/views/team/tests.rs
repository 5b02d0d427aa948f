use insta::assert_snapshot;

use super::*;
use crate::{
    session::{AgentId, Budget, Event, Reason, Spawn, Status, TodoStatus},
    tui::views::test_support::ViewFixture,
};

fn write(fixture: &mut ViewFixture, from: &str, to: &str, text: &str) {
    fixture.record(115, to, Event::Messaged { from: AgentId::new(from), text: text.into() });
}

/// Three teammates, of which one works, one is idle on an unfinished task and one has failed.
fn team() -> ViewFixture {
    let mut fixture = ViewFixture::new();
    for (name, role, job) in
        [("ada", "coder", "the parser"), ("bo", "reviewer", "review it"), ("cy", "coder", "the docs")]
    {
        let spawn = Spawn {
            name: Some(name.into()),
            teammate: true,
            agent_type: role.into(),
            description: job.into(),
            ..Spawn::default()
        };
        fixture.record(100, name, Event::Spawned(spawn));
        fixture.record(100, name, Event::status(Status::Running, None));
    }
    let tasks = [
        ("Lex the 注文 format", TodoStatus::Completed, Some("ada"), vec![]),
        ("Parse it into a tree", TodoStatus::InProgress, Some("ada"), vec!["1"]),
        ("Review the lexer", TodoStatus::InProgress, Some("bo"), vec!["1"]),
        ("Test the whole", TodoStatus::Pending, None, vec!["1", "2", "3"]),
        ("Write the \x1b[2J manual", TodoStatus::Pending, None, vec![]),
    ];
    for (number, (subject, status, owner, blocked_by)) in tasks.into_iter().enumerate() {
        let task = Task {
            id: (number + 1).to_string(),
            subject: subject.into(),
            description: "Done when the samples pass.".into(),
            status,
            owner: owner.map(Into::into),
            blocked_by: blocked_by.into_iter().map(Into::into).collect(),
            ..Task::default()
        };
        fixture.record(101, "main", Event::TaskSet(task));
    }
    fixture.record(102, "main", Event::BudgetSet(Budget { usd: Some(5.0), tokens: None }));
    write(&mut fixture, "ada", "bo", "The lexer is in `src/lex.rs`.");
    fixture.record(115, "bo", Event::MessagesRead);
    write(&mut fixture, "bo", "ada", "Line 40 drops the last token.\nAdd a test for it.");
    fixture.record(116, "bo", Event::Reported { text: "One fault so far; ada has it.".into() });
    fixture.record(116, "bo", Event::idle());
    fixture.record(117, "cy", Event::status(Status::Failed, Some(Reason::Error("overloaded".into()))));
    fixture
}

#[test]
fn members_tasks_and_messages() {
    assert_snapshot!(team().sizes(&mut TeamView::default(), 20));
}

#[test]
fn the_arrows_lead_through_the_lists_and_enter_opens_the_agent_of_a_row() {
    let fixture = team();
    let view = &mut TeamView::default();
    fixture.screen(view, 78, 20);
    let opens = |name| vec![ViewEffect::OpenAgent(AgentId::new(name))];
    assert_eq!(fixture.press(view, &[KeyAction::Bottom, KeyAction::Choose]), opens("cy"));
    assert_eq!(fixture.press(view, &[KeyAction::Down, KeyAction::Choose]), opens("ada"));
    fixture.press(view, &[KeyAction::Bottom]);
    assert!(!view.offers(KeyAction::Choose, &fixture.view_context()));
    let copied = fixture.press(view, &[KeyAction::Right, KeyAction::Up, KeyAction::CopyView]);
    assert_eq!(copied, [ViewEffect::Copy("Line 40 drops the last token.\nAdd a test for it.".into())]);
    assert!(fixture.screen(view, 78, 20).contains("not read yet"));
}

#[test]
fn the_newest_message_stays_in_view_unless_an_older_one_is_selected() {
    let mut fixture = team();
    let view = &mut TeamView::default();
    let add = |fixture: &mut ViewFixture, view: &mut TeamView, numbers: std::ops::Range<usize>| {
        for number in numbers {
            write(fixture, "main", "ada", &format!("note {number}."));
        }
        fixture.screen(view, 78, 20)
    };
    assert!(add(&mut fixture, view, 0..600).contains("note 599."));
    fixture.press(view, &[KeyAction::Right, KeyAction::Right, KeyAction::Up]);
    assert!(add(&mut fixture, view, 600..620).contains("the last 500 of 623"));
    assert_eq!(fixture.press(view, &[KeyAction::CopyView]), [ViewEffect::Copy("note 598.".into())]);
}

#[test]
fn completed_tasks_do_not_hide_the_open_ones() {
    let mut fixture = team();
    for number in 1..=30 {
        let status = if number < 20 { TodoStatus::Completed } else { TodoStatus::Pending };
        fixture.record(118, "main", Event::TaskSet(Task { id: number.to_string(), status, ..Task::default() }));
    }
    let screen = fixture.screen(&mut TeamView::default(), 78, 20);
    assert!(screen.contains("○ #20") && screen.contains("○ #23") && !screen.contains("#19"), "{screen}");
}

#[test]
fn a_stalled_team_says_so_and_a_session_with_no_team_says_how_to_get_one() {
    let mut fixture = team();
    fixture.record(118, "ada", Event::idle());
    for agent in ["trace", "audit", "main"] {
        fixture.record(119, agent, Event::status(Status::Done, None));
    }
    let screen = fixture.screen(&mut TeamView::default(), 78, 20);
    assert!(screen.contains("▲ team stalled: 4 open tasks and nobody working: #2 Parse it"), "{screen}");
    assert!(ViewFixture::new().screen(&mut TeamView::default(), 78, 20).contains("AGENT_TEAMS=1"));
}
