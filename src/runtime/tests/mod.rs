//! The real supervisor, driven by actions, against the strict mock.

mod chaos;
mod compaction;
mod control;
mod conversation;
mod delegation;
mod extensions;
mod faults;
mod history;
mod messages;
mod opening;
mod prompting;
mod rules;
mod servers;
mod stopping;
mod teams;
mod waiting;

use std::{cell::Cell, collections::HashMap, path::PathBuf, time::Duration};

use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};

use crate::{
    common::EngineHandle,
    config::{Launch, SessionOptions, Target, testing::Machine},
    mock::{self, Mock, PATIENCE, Request},
    protocol::{Action, Change, Preferences, Update},
    session::{Agent, AgentId, Answer, Entry, Event, Mode, Pending, Record, Session, SessionId, Status},
};

/// The agent type for a test in which the type does not matter.
const ANY: &str = "general-purpose";

fn message(to: &str, text: &str) -> mock::Answer {
    mock::call("SendMessage", serde_json::json!({"to": to, "message": text}))
}

/// A machine and a mock, before any session opens.
struct TestSetup {
    machine: Machine,
    mock: Mock,
    options: SessionOptions,
}

/// One open session, as a screen would know it.
struct TestClient<'a> {
    setup: &'a TestSetup,
    engine: EngineHandle,
    id: SessionId,
    updates: UnboundedReceiver<Update>,
    session: Session,
    records: Vec<Record>,
    entries: HashMap<AgentId, Vec<Entry>>,
    /// Every other change, and every notice.
    changes: Vec<Change>,
    notices: Vec<String>,
    /// Since the last action or `settle`. It can happen while a test waits for something else.
    has_settled: Cell<bool>,
}

impl TestSetup {
    fn new() -> Self {
        let (mut machine, mock) = (Machine::new(), Mock::start());
        let vars = [("ANTHROPIC_BASE_URL", mock.url.as_str()), ("PATH", "/usr/local/bin:/usr/bin:/bin")];
        machine.environment.vars.extend(vars.map(|(name, value)| (name.into(), value.into())));
        Self { machine, mock, options: SessionOptions { attended: true, ..SessionOptions::default() } }
    }

    fn unrestricted() -> Self {
        let mut setup = Self::new();
        setup.options.mode = Some(Mode::BypassPermissions);
        setup
    }

    fn set(&mut self, name: &str, value: &str) {
        self.machine.environment.vars.insert(name.into(), value.into());
    }

    /// `fields` are further lines of its frontmatter.
    fn define(&self, name: &str, fields: &str) {
        let text = format!("---\nname: {name}\ndescription: For {name} work.\n{fields}\n---\nYou are {name}.\n");
        self.machine.write(&format!("~/.claude/agents/{name}.md"), text);
    }

    fn path(&self, name: &str) -> PathBuf {
        self.machine.environment.cwd.join(name)
    }

    fn read(&self, name: &str) -> Option<String> {
        std::fs::read_to_string(self.path(name)).ok()
    }

    fn last(&self, script: &str) -> Request {
        self.mock.of(script).pop().unwrap()
    }

    fn open(&self) -> TestClient<'_> {
        self.open_target(Target::New)
    }

    fn reopen(&self, id: &SessionId) -> TestClient<'_> {
        self.open_target(Target::Saved(id.clone()))
    }

    fn launch(&self) -> Launch {
        let (environment, options) = (self.machine.environment.clone(), self.options.clone());
        Launch { environment, options, preferences: Preferences::default(), problems: Vec::new() }
    }

    fn open_target(&self, target: Target) -> TestClient<'_> {
        let (sender, updates) = unbounded_channel();
        let engine = super::open(self.launch(), target, None, sender).unwrap();
        let id = engine.id().clone();
        let (session, records, entries, changes, has_settled, notices) = Default::default();
        let mut client =
            TestClient { setup: self, engine, id, updates, session, records, entries, changes, has_settled, notices };
        client.catch_up();
        client
    }

    /// Opens a session, and plays a script in it until nothing is at work.
    async fn played(&self, script: &str) -> TestClient<'_> {
        let mut client = self.open();
        client.play(script).await;
        client
    }
}

impl TestClient<'_> {
    fn send(&self, action: Action) {
        self.has_settled.set(false);
        self.engine.send(crate::protocol::through_json(&action));
    }

    fn say(&self, text: &str) {
        self.send(Action::Say { agent: AgentId::main(), text: text.into() });
    }

    fn start(&self, script: &str) {
        self.say(&format!("Play [[{script}]]"));
    }

    async fn play(&mut self, script: &str) {
        self.start(script);
        self.settle().await;
    }

    async fn settle(&mut self) {
        self.until("it to settle", |client| client.has_settled.get() && client.session.at_work().len() == 0).await;
        self.has_settled.set(false);
    }

    async fn until(&mut self, what: &str, holds: impl Fn(&Self) -> bool) {
        let deadline = tokio::time::Instant::now() + PATIENCE;
        self.catch_up();
        while !holds(self) {
            let states = self.session.agents.iter().map(|agent| (agent.label(), agent.status, &agent.reason));
            assert!(
                tokio::time::Instant::now() < deadline,
                "gave up waiting for {what}: {:#?} {:?}",
                states.collect::<Vec<_>>(),
                self.notices
            );
            tokio::time::sleep(Duration::from_millis(2)).await;
            self.catch_up();
        }
    }

    async fn until_is(&mut self, script: &str, status: Status) -> AgentId {
        self.until(&format!("{script} to be {status:?}"), |client| {
            client.find(script).is_some_and(|agent| agent.status == status)
        })
        .await;
        self.agent(script).id.clone()
    }

    fn is_streaming(&self, agent: &Agent) -> bool {
        let latest = self.records.iter().rev().find_map(|record| match &record.event {
            Event::Billed(bill) if record.agent == agent.id => Some(bill),
            _ => None,
        });
        latest.is_some_and(|bill| !bill.complete)
    }

    /// Waits until a reply to the script has begun.
    async fn until_streaming(&mut self, script: &str) -> AgentId {
        let streams = |client: &Self| client.find(script).is_some_and(|agent| client.is_streaming(agent));
        self.until(&format!("{script} to stream"), streams).await;
        self.agent(script).id.clone()
    }

    async fn question(&mut self) -> Pending {
        self.until("a question", |client| !client.session.questions.is_empty()).await;
        self.session.questions[0].clone()
    }

    async fn answer(&mut self, answer: Answer) {
        let id = self.question().await.id;
        self.send(Action::Answer { id, answer });
        self.until("the answer", |client| client.session.questions.iter().all(|pending| pending.id != id)).await;
    }

    /// Returns once everything sent so far has been acted on.
    async fn barrier(&mut self) {
        // Every session refuses this action at once, with a notice.
        let is_refusal = |text: &String| text.starts_with("This session runs here");
        self.engine.send(Action::Terminate);
        self.until("the refusal", |client| client.notices.iter().any(is_refusal)).await;
        self.notices.retain(|text| !is_refusal(text));
    }

    fn catch_up(&mut self) {
        while let Ok(update) = self.updates.try_recv() {
            match crate::protocol::through_json(&update) {
                Update::Session { change: Change::Opened { state, .. }, .. } => self.session = *state,
                Update::Session { change: Change::Record(record), .. } => {
                    self.session.apply(&record);
                    self.records.push(record);
                }
                Update::Session { change: Change::Entry { agent, entry }, .. } => {
                    self.entries.entry(agent).or_default().push(entry)
                }
                Update::Session { change: Change::Settled, .. } => self.has_settled.set(true),
                Update::Session { change, .. } => self.changes.push(change),
                Update::Toast { text, .. } => self.notices.push(text),
                _ => {}
            }
        }
    }

    fn find(&self, script: &str) -> Option<&Agent> {
        let is_it = |agent: &&Agent| agent.spawn.description.contains(script) || agent.id.as_str() == script;
        self.session.agents.iter().find(is_it)
    }

    fn agent(&self, script: &str) -> &Agent {
        self.find(script).unwrap()
    }

    /// What the user has been told in the main transcript.
    fn notes(&self) -> String {
        let entries = self.entries.get(&AgentId::main()).into_iter().flatten();
        entries
            .filter_map(|entry| if let Entry::Note { text, .. } = entry { Some(format!("{text}\n")) } else { None })
            .collect()
    }

    /// The process id that a command has written to a file.
    async fn pid(&mut self, file: &str) -> u32 {
        let read = |client: &Self| client.setup.read(file)?.trim().parse().ok();
        self.until("a process id", |client| read(client).is_some()).await;
        read(self).unwrap()
    }

    async fn close(self) -> SessionId {
        self.engine.shutdown().await;
        self.id
    }
}

/// The results that a request carries, as one text.
fn results(request: &Request) -> String {
    serde_json::to_string(&request.results()).unwrap()
}
