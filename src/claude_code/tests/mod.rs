mod figures;
mod hook;
mod layouts;
mod live;
mod teams;

use std::{
    fs,
    io::Write,
    path::{Path, PathBuf},
    sync::Arc,
};

use serde_json::{Value, json};
use tempfile::TempDir;

use super::{AgentNote, Detail, Home, PollResult, Process, TranscriptReader};
use crate::{
    protocol::Change,
    session::{Agent, AgentId, Millis, ModelTable, Session, SessionId},
};

const LAYOUTS: [&str; 8] = ["inline", "flat", "folder", "nested", "ends", "forked", "workflow", "unfinished"];
/// Long after every line of the fixtures.
const LATER: Millis = 1_900_000_000_000;

/// A scratch config folder that starts as a copy of the fixtures.
struct Scratch {
    root: TempDir,
    home: Home,
}

impl Scratch {
    fn new() -> Self {
        let root = TempDir::new().unwrap();
        let scratch = Self { home: Home::new(root.path(), &root.path().join("data")), root };
        for (path, text) in fixtures() {
            fs::create_dir_all(scratch.path(&path).parent().unwrap()).unwrap();
            fs::write(scratch.path(&path), text).unwrap();
        }
        scratch
    }

    fn path(&self, in_project: impl AsRef<Path>) -> PathBuf {
        self.root.path().join("projects/-work-shop").join(in_project)
    }

    fn append(&self, file: impl AsRef<Path>, bytes: impl AsRef<[u8]>) {
        let mut file = fs::File::options().append(true).create(true).open(self.path(file)).unwrap();
        file.write_all(bytes.as_ref()).unwrap();
    }

    fn reader(&self, id: &str, detail: Detail) -> TranscriptReader {
        let location = self.home.sessions().into_iter().find(|location| location.id.as_str() == id).unwrap();
        TranscriptReader::new(&self.home, location, Arc::new(ModelTable::built_in()), detail)
    }

    /// Leaves a note for the hook about an agent of the session `unfinished`.
    fn note(&self, agent: &str, note: AgentNote) {
        self.home.add_note(&SessionId::new("unfinished"), &[AgentId::new(agent)], &note).unwrap();
    }

    fn read(&self, id: &str) -> TranscriptReader {
        let mut reader = self.reader(id, Detail::Full);
        reader.poll(None, LATER);
        reader
    }
}

/// Each fixture's path in its project, and its text.
fn fixtures() -> Vec<(PathBuf, String)> {
    let project = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/transcripts/projects/-work-shop");
    let paths = ignore::WalkBuilder::new(&project).standard_filters(false).sort_by_file_path(Ord::cmp).build();
    let files = paths.flatten().map(ignore::DirEntry::into_path).filter(|path| path.is_file());
    files.map(|path| (path.strip_prefix(&project).unwrap().into(), fs::read_to_string(&path).unwrap())).collect()
}

fn process(status: &str, status_at: Millis) -> Process {
    let mut process: Process = serde_json::from_value(json!({ "pid": 1, "sessionId": "", "status": status })).unwrap();
    process.status_at = status_at;
    process
}

fn line(mut fields: Value) -> String {
    fields["timestamp"] = "2026-03-01T11:00:00.000Z".into();
    format!("{fields}\n")
}

fn changes(news: PollResult) -> Vec<Change> {
    match news {
        PollResult::Changes(changes) => changes,
        PollResult::Reset => panic!("the session was read anew"),
    }
}

fn agent<'a>(reader: &'a TranscriptReader, id: &str) -> &'a Agent {
    reader.session().agent(&AgentId::new(id)).unwrap()
}

fn state(agent: &Agent) -> String {
    let reason = agent.reason.as_ref().map(|reason| format!(" ({reason})")).unwrap_or_default();
    format!("{}{reason}", agent.status.name())
}

/// A row an agent: who it is, how it ended, its input and output tokens, and its window.
fn tree(session: &Session) -> String {
    let row = |agent: &Agent| {
        let (usage, bound) = (agent.spend.usage, if agent.spend.is_lower_bound() { "~" } else { "" });
        let figures = format!("{}+{bound}{}, window {}", usage.input_tokens, usage.output_tokens, agent.window_tokens);
        format!("{}{} [{}] {}, {figures}\n", "  ".repeat(agent.depth), agent.id, agent.label(), state(agent))
    };
    session.subtree(session.main()).map(row).collect()
}
