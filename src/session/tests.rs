use proptest::prelude::*;
use serde_json::json;

use super::guard::{AlarmKind, Intervention, Thresholds};
use super::*;

/// A session under construction, with its own clock.
struct Story {
    session: Session,
    now: Millis,
    requests: usize,
}

impl Story {
    fn new(attended: bool) -> Self {
        let mut story = Self { session: Session::default(), now: 1_000_000, requests: 0 };
        story.tell("main", Event::Opened(SessionInfo { attended, cwd: "/p".into(), ..SessionInfo::default() }));
        story.tell("main", Event::status(Status::Waiting, Some(Reason::Children)));
        story
    }

    fn tell(&mut self, agent: &str, event: Event) {
        self.session.apply(&Record { at: self.now, agent: AgentId::new(agent), event });
    }

    fn spawn(&mut self, agent: &str, parent: &str) {
        let spawn = Spawn { parent: AgentId::new(parent), agent_type: agent.into(), ..Spawn::default() };
        self.tell(agent, Event::Spawned(spawn));
        self.tell(agent, Event::status(Status::Running, None));
    }

    fn bill(&mut self, agent: &str, request: &str, input_tokens: u64, cost_usd: Option<f64>) {
        let usage = Usage { input_tokens, ..Usage::default() };
        let bill = Bill { request: request.into(), usage, cost_usd, complete: true, ..Bill::default() };
        self.tell(agent, Event::Billed(bill));
    }

    /// One reply with one call, whose tool takes `wait` milliseconds.
    fn round(&mut self, agent: &str, command: &str, result: &str, wait: Millis, file: Option<FileTouch>) {
        self.requests += 1;
        let id = self.requests.to_string();
        self.tell(agent, Event::Requested { request: id.clone() });
        self.now += 500;
        let input = json!({"command": command, "description": id});
        let call = ToolUse { id: id.clone(), name: "Bash".into(), input, extra: Default::default() };
        self.tell(agent, Event::Called(Call::new(&id, &call)));
        self.now += wait;
        let result = ToolResult { tool_use_id: id, content: ResultContent::Text(result.into()), is_error: false };
        self.tell(agent, Event::Answered(Outcome::new(&result, file)));
    }

    fn edit(&mut self, agent: &str, path: &str) {
        let command = format!("edit {}", self.requests);
        self.round(agent, &command, "", 0, Some(FileTouch { path: path.into(), changed: true }));
    }

    fn agent(&self, id: &str) -> &Agent {
        self.session.agent(&AgentId::new(id)).unwrap()
    }

    fn alarms(&self) -> Vec<(String, AlarmKind)> {
        let alarms = guard::alarms(&self.session, &Thresholds::default(), self.now);
        alarms.into_iter().map(|alarm| (alarm.agent.to_string(), alarm.kind)).collect()
    }

    fn intervention(&self, agent: &str) -> Option<Intervention> {
        guard::intervention(&self.session, self.agent(agent), &Thresholds::default())
    }
}

#[test]
fn any_of_many_requests_without_a_final_count_can_be_corrected_after_the_agent_has_ended() {
    let mut story = Story::new(true);
    story.spawn("long", "main");
    for request in 0..300 {
        story.tell("long", Event::Billed(Bill { request: request.to_string(), ..Bill::default() }));
    }
    story.tell("long", Event::status(Status::Done, None));
    for request in (0..300).rev() {
        story.bill("long", &request.to_string(), request, None);
    }
    let agent = story.agent("long");
    assert!(agent.bills.turn_sizes().eq(0..300));
    assert_eq!((agent.spend.requests, agent.spend.usage.input_tokens, agent.window_tokens), (300, 44_850, 299));
}

#[test]
fn a_long_run_leaves_sums_and_a_few_rounds() {
    let mut story = Story::new(true);
    story.spawn("long", "main");
    for turn in 0..1_000 {
        story.bill("long", &turn.to_string(), turn % 700, Some(0.5));
        story.round("long", &turn.to_string(), "", 0, None);
    }
    let agent = story.agent("long");
    assert_eq!((agent.bills.listed().count(), agent.rounds.len()), (1, 7));
    assert_eq!((agent.turns(), agent.spend.cost_usd(), context::tokens_read(agent)), (1_000, Some(500.0), 699));
    assert!(agent.bills.by_model().map(|model| model.spend).eq([agent.spend]));
}

#[test]
fn the_longest_cycle_is_a_loop_after_any_other_work() {
    let mut story = Story::new(true);
    story.spawn("child", "main");
    for command in (100..120).chain((0..6).cycle().take(17)) {
        story.round("child", &command.to_string(), "same", 5, None);
    }
    assert_eq!(story.alarms(), []);
    story.round("child", "5", "same", 5, None);
    assert_eq!(story.alarms(), [("child".into(), AlarmKind::Looping)]);
}

#[test]
fn a_request_counts_once_at_its_last_value_for_the_agent_and_its_ancestors() {
    let mut story = Story::new(true);
    story.spawn("lead", "main");
    story.spawn("leaf", "lead");
    story.bill("leaf", "a", 100, Some(0.1));
    let replaces = story.agent("leaf").bills.final_spend("a");
    story.bill("leaf", "b", 200, Some(0.1));
    story.bill("leaf", "b", 300, Some(0.2));
    let usage = Usage { input_tokens: 150, ..Usage::default() };
    let bill = Bill { request: "a".into(), usage, cost_usd: Some(0.3), complete: true, replaces, ..Bill::default() };
    story.tell("leaf", Event::Billed(bill));
    assert_eq!((story.agent("leaf").window_tokens, story.agent("leaf").turns()), (300, 2));
    assert_eq!(story.agent("lead").spend, Spend::default());
    assert_eq!((story.agent("main").subtree.usage.total(), story.agent("main").subtree.cost_usd()), (450, Some(0.5)));
}

#[test]
fn an_unknown_price_is_no_price_and_makes_a_sum_a_lower_bound() {
    let mut story = Story::new(true);
    story.spawn("local", "main");
    story.bill("local", "a", 1_500, None);
    assert_eq!(format::spend(&story.agent("local").spend), "1.5k tok");
    story.bill("main", "a", 10, Some(1.0));
    assert_eq!(format::spend(&story.agent("main").subtree), "~$1.00");
    story.tell("main", Event::BudgetSet(Budget { usd: Some(5.0), tokens: None }));
    assert_eq!(story.alarms(), [("main".into(), AlarmKind::Unpriced)]);
}

#[test]
fn a_loop_is_flagged_at_the_third_round_and_held_at_the_tenth() {
    for (attended, expected) in [(true, Intervention::Pause(Reason::Loop)), (false, Intervention::End(Reason::Loop))] {
        for cycle in [&["a"][..], &["a", "b", "c"]] {
            let mut story = Story::new(attended);
            story.spawn("child", "main");
            for round in 1..=10 {
                for command in cycle.iter() {
                    story.round("child", command, "same", 5, None);
                }
                assert_eq!(!story.alarms().is_empty(), round >= 3);
                assert_eq!(story.intervention("child"), (round == 10).then(|| expected.clone()));
            }
            story.tell("child", Event::Unpaused);
            assert_eq!((story.alarms(), story.intervention("child")), (vec![], None));
        }
    }
}

#[test]
fn changing_results_are_no_loop_and_polling_is_never_held() {
    let mut story = Story::new(false);
    story.spawn("worker", "main");
    story.spawn("poller", "main");
    for round in 0..20 {
        story.round("worker", "cargo test", &round.to_string(), 5, None);
        story.round("poller", "sleep 3; check", "pending", 3_000, None);
    }
    assert_eq!(story.alarms(), [("poller".into(), AlarmKind::Looping)]);
    assert_eq!(story.intervention("poller"), None);
}

#[test]
fn one_long_wait_does_not_make_a_loop_a_poll_and_a_short_sleep_in_each_round_does() {
    let mut story = Story::new(false);
    story.spawn("builder", "main");
    story.spawn("poller", "main");
    for round in 0..10 {
        story.round("builder", "make", "error", if round == 0 { 60_000 } else { 5 }, None);
        story.round("poller", "sleep 0.6; check", "pending", 600, None);
    }
    assert_eq!(["builder", "poller"].map(|agent| story.intervention(agent).is_some()), [true, false]);
}

#[test]
fn the_same_check_after_each_report_is_no_loop() {
    let mut story = Story::new(false);
    for child in (0..12).map(|number| format!("child{number}")) {
        story.spawn(&child, "main");
        for event in [Event::Backgrounded, Event::status(Status::Done, None), Event::Delivered { run: 0, tokens: 9 }] {
            story.tell(&child, event);
        }
        story.round("main", "git status", "clean", 5, None);
    }
    assert_eq!((story.alarms(), story.intervention("main")), (vec![], None));
}

#[test]
fn an_idle_teammate_is_not_at_work_and_outlasts_the_process() {
    let mut story = Story::new(true);
    story.tell("ada", Event::Spawned(Spawn { name: Some("ada".into()), teammate: true, ..Spawn::default() }));
    for event in [Event::idle(), Event::idle(), Event::status(Status::Running, None), Event::idle()] {
        story.tell("ada", event);
    }
    story.tell("main", Event::TaskSet(Task { id: "1".into(), ..Task::default() }));
    story.tell("main", Event::status(Status::Done, None));
    assert_eq!((story.session.has_work(), story.alarms()), (false, vec![("main".into(), AlarmKind::TeamStalled)]));
    for record in story.session.abandonment() {
        story.session.apply(&record);
    }
    assert!(story.agent("ada").is_idle() && story.alarms().is_empty());
    story.tell("ada", Event::status(Status::Stopped, None));
    let endings: Vec<_> = story.agent("ada").runs.iter().map(|run| run.ending.clone()).collect();
    assert_eq!(endings, [Some((Status::Done, None)), Some((Status::Done, None))]);
}

#[test]
fn talk_is_a_circle_only_while_neither_side_does_new_work() {
    // What one side does between its messages: nothing, the same check each time, or something new.
    for (work, is_circle) in [(None, true), (Some(0), true), (Some(1), false)] {
        let mut story = Story::new(true);
        story.spawn("ada", "main");
        story.spawn("bo", "main");
        for round in 0..12 {
            story.tell("bo", Event::Messaged { from: AgentId::new("ada"), text: format!("Thanks {round}") });
            if let Some(step) = work {
                story.round("bo", "cargo test", &(round * step).to_string(), 3_000, None);
            }
            story.tell("ada", Event::Messaged { from: AgentId::new("bo"), text: "Welcome".into() });
        }
        assert_eq!(story.alarms().contains(&("ada".into(), AlarmKind::Circling)), is_circle);
        assert_eq!(story.intervention("ada"), is_circle.then_some(Intervention::Pause(Reason::Loop)));
        assert_eq!(story.intervention("bo"), None);
        story.tell("ada", Event::Messaged { from: AgentId::main(), text: "Enough.".into() });
        assert_eq!(story.intervention("ada"), None);
    }
}

#[test]
fn a_stall_is_silence_and_not_age() {
    let mut story = Story::new(true);
    story.spawn("child", "main");
    story.now += 3_600_000;
    story.tell("child", Event::Alive);
    story.now += 119_999;
    assert_eq!(story.alarms(), []);
    story.now += 1;
    assert_eq!(story.alarms(), [("child".into(), AlarmKind::Stalled)]);
}

#[test]
fn a_budget_binds_its_subtree_alone() {
    let mut story = Story::new(false);
    for (agent, parent) in &[("lead", "main"), ("leaf", "lead"), ("other", "main")] {
        story.spawn(agent, parent);
    }
    story.tell("lead", Event::BudgetSet(Budget { usd: None, tokens: Some(100) }));
    story.bill("leaf", "a", 100, None);
    assert_eq!(story.intervention("leaf"), Some(Intervention::End(Reason::Budget)));
    assert_eq!(story.intervention("other"), None);
}

#[test]
fn only_agents_at_work_together_conflict_over_a_file() {
    let mut story = Story::new(true);
    story.edit("main", "/p/a");
    story.spawn("one", "main");
    story.spawn("two", "main");
    story.edit("one", "/p/a");
    story.edit("two", "/p/.claude/worktrees/two/a");
    assert_eq!(story.alarms(), []);
    story.edit("two", "/p/a");
    assert_eq!(story.alarms(), [("one".into(), AlarmKind::Conflict), ("two".into(), AlarmKind::Conflict)]);
}

#[test]
fn a_spawn_storm_is_laid_at_its_branch() {
    let mut story = Story::new(true);
    story.spawn("calm", "main");
    story.spawn("wild", "main");
    for number in 0..99 {
        story.spawn(&format!("leaf{number}"), "wild");
    }
    assert_eq!(story.alarms(), [("wild".into(), AlarmKind::SpawnStorm)]);
}

#[test]
fn abandonment_interrupts_those_at_work_and_main_with_them() {
    let mut story = Story::new(true);
    story.spawn("quick", "main");
    story.spawn("slow", "main");
    story.tell("quick", Event::status(Status::Done, None));
    story.tell("main", Event::status(Status::Done, None));
    for record in story.session.abandonment().iter() {
        story.session.apply(record);
    }
    let statuses: Vec<_> = story.session.agents.iter().map(|agent| agent.status).collect();
    assert_eq!((statuses, story.session.open), (vec![Status::Interrupted, Status::Done, Status::Interrupted], false));
}

#[test]
fn unknown_blocks_and_fields_come_back_intact() {
    for block in [
        json!({"type": "thinking", "thinking": "", "signature": "c2ln"}),
        json!({"type": "redacted_thinking", "data": "x"}),
        json!({"type": "text", "text": "a", "citations": [{"url": "u"}]}),
        json!({"type": "tool_use", "id": "1", "name": "Read", "input": {"b": 1, "a": 2}, "caller": {"type": "direct"}}),
    ] {
        let content: Content = serde_json::from_value(block.clone()).unwrap();
        assert_eq!(serde_json::to_string(&content).unwrap(), block.to_string());
    }
}

#[test]
fn model_names_resolve_and_only_known_models_have_a_price() {
    let table = ModelTable::built_in();
    for name in ["sonnet", " Sonnet[1m]", "default", "opusplan", "claude-sonnet-5-6[1m]"] {
        assert_eq!(table.resolve(name), "claude-sonnet-5-6");
    }
    let usage = |input_tokens| Usage { input_tokens, ..Usage::default() };
    let cost = |model, tokens| table.cost(model, &usage(tokens), Surcharges::default());
    assert_eq!(cost("claude-haiku-4-5-20251001", 1_000_000), Some(1.0));
    assert_eq!((cost("claude-haiku-5-5", 100_000), cost("claude-haiku-5-5", 200_000)), (Some(0.01), Some(0.1)));
    assert_eq!((cost("claude-opus-4-9", 1), table.window("claude-opus-4-9").guessed), (None, true));
}

#[test]
fn figures_read_as_people_write_them() {
    let counts = [0, 999, 1_000, 4_240, 9_990, 48_000, 999_600, 1_500_000].map(format::tokens);
    assert_eq!(counts, ["0", "999", "1k", "4.2k", "10k", "48k", "1M", "1.5M"]);
    assert_eq!(format::excerpt("  a\n\nlong  text ", 8), "a long …");
    assert_eq!(format::printable("a\x1b[2J\r\nb\u{9b}"), "a␛[2J\nb\u{fffd}");
}

fn any_record() -> impl Strategy<Value = Record> {
    let id = || prop::sample::select(vec!["main", "a", "b", "c"]).prop_map(AgentId::new);
    let status = prop::sample::select(vec![Status::Running, Status::Paused, Status::Done, Status::Stopped]);
    let bill = (0..4u8, 0..1_000u64, prop::option::of(0.0..2.0), any::<bool>(), 1..3u64);
    let event = prop_oneof![
        id().prop_map(|parent| Event::Spawned(Spawn { parent, ..Spawn::default() })),
        status.prop_map(|status| Event::status(status, None)),
        bill.prop_map(|(request, output_tokens, cost_usd, complete, limit)| {
            let usage = Usage { output_tokens, ..Usage::default() };
            let (model, window) = (format!("model {}", request % 2), Window { limit, guessed: true });
            let request = request.to_string();
            Event::Billed(Bill { request, model, window, usage, cost_usd, complete, ..Bill::default() })
        }),
        (0..3usize).prop_map(|run| Event::Delivered { run, tokens: 1 }),
        Just(Event::Unpaused),
        Just(Event::idle()),
        Just(Event::Reported { text: String::new() }),
        id().prop_map(|from| Event::Messaged { from, text: String::new() }),
    ];
    (any::<Millis>(), id(), event).prop_map(|(at, agent, event)| Record { at, agent, event })
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn any_records_fold_to_a_tree_whose_sums_add_up(records in prop::collection::vec(any_record(), 0..60)) {
        let session = Session::fold(&records);
        prop_assert_eq!(session.subtree(session.main()).count(), session.agents.len());
        prop_assert_eq!(session.at_work().len(), session.agents.iter().filter(|agent| agent.is_at_work()).count());
        for agent in &session.agents {
            let mut sum = Spend::default();
            for model in session.subtree(agent).flat_map(|member| member.bills.by_model()) { sum.add(&model.spend); }
            prop_assert_eq!(sum, agent.subtree);
            prop_assert_eq!(agent.runs.iter().filter(|run| run.ended.is_none()).count(), usize::from(agent.is_at_work()));
        }
        session.rate(session.updated);
        guard::alarms(&session, &Thresholds::default(), session.updated);
    }

    #[test]
    fn sums_equal_those_of_an_itemized_session(records in prop::collection::vec(any_record(), 0..60)) {
        let (mut summed, mut itemized) = (Session::default(), Session::itemized());
        for mut record in records {
            if let (Event::Billed(bill), Some(agent)) = (&mut record.event, itemized.agent(&record.agent)) {
                bill.replaces = agent.bills.final_spend(&bill.request);
            }
            summed.apply(&record);
            itemized.apply(&record);
        }
        for (summed, itemized) in summed.agents.iter().zip(&itemized.agents) {
            let mut sum = Spend::default();
            itemized.bills.listed().for_each(|bill| sum.add(&bill.spend()));
            prop_assert_eq!(summed.spend, sum);
            prop_assert!(summed.bills.by_model().eq(itemized.bills.by_model()));
            prop_assert!(summed.bills.turn_sizes().eq(itemized.bills.turn_sizes()));
        }
        itemized.stop_itemizing();
        let listed = |session: &Session| session.agents.iter().flat_map(|agent| agent.bills.listed()).count();
        prop_assert_eq!(listed(&itemized), listed(&summed));
    }
}
