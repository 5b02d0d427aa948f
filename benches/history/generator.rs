//! Writes Claude Code sessions with the line types, sizes and key order of real ones, the same on every run.

use std::{fs, path::Path};

use fastrand::Rng;
use serde_json::Value;

pub const LAST_WORDS: &str = "That is all for today.";
const PROJECTS: usize = 40;
const FIRST_SECOND: i64 = 1_767_225_600;
const BETAS: &str = r#""interleaved-thinking-2025-05-14","context-management-2025-06-27","effort-2025-11-24""#;

pub struct Generator {
    random: Rng,
    /// Lines of source code as they stand inside a JSON string.
    code: Vec<String>,
    serial: u64,
    second: i64,
    bytes: usize,
    /// All four counts of every request so far.
    pub tokens: u64,
}

/// One file as it is written.
struct Transcript {
    text: String,
    /// The keys that end every line of the conversation.
    trailer: String,
    is_sidechain: bool,
    previous: String,
    window: u64,
}

impl Generator {
    pub fn new(seed: u64) -> Self {
        let escape = |line: &str| {
            let quoted = Value::from(format!("{line}\n")).to_string();
            quoted[1..quoted.len() - 1].to_owned()
        };
        let code = include_str!("sample.txt").lines().map(escape).collect();
        Self { random: Rng::with_seed(seed), code, serial: 0, second: FIRST_SECOND, bytes: 0, tokens: 0 }
    }

    /// Most sessions are short and a few are very long. One in three has subagents, which write half of it.
    pub fn history(&mut self, config: &Path, sessions: usize, bytes: usize) {
        let weights: Vec<f64> = (0..sessions).map(|_| (self.random.f64() * 0.98 + 0.02).powf(-1.5)).collect();
        for (number, weight) in weights.iter().enumerate() {
            let share = weight / weights[number..].iter().sum::<f64>();
            let agents = if number % 3 == 0 { self.random.usize(1..=6) } else { 0 };
            self.session(config, (bytes.saturating_sub(self.bytes) as f64 * share) as usize, agents);
        }
    }

    /// Returns its id.
    pub fn session(&mut self, config: &Path, bytes: usize, agents: usize) -> String {
        let (id, project) = (self.uuid(), self.random.usize(..PROJECTS));
        let folder = config.join(format!("projects/-work-project-{project}"));
        let trailer = format!(
            r#""userType":"external","entrypoint":"cli","cwd":"/work/project-{project}","sessionId":"{id}","version":"2.1.358","gitBranch":"main""#
        );
        let mut main = self.begin(&trailer, false, "Find out why the totals differ, and mend it");
        for number in 0..agents {
            let (agent, task) = (format!("a{:016x}", self.random.u64(..)), format!("survey part {number}"));
            let input = format!(r#"{{"description":"{task}","prompt":"Please {task}","subagent_type":"Explore"}}"#);
            let call = self.call(&mut main, "Agent", &input);
            let mut child = self.begin(&format!(r#""agentId":"{agent}",{trailer}"#), true, &format!("Please {task}"));
            self.work(&mut child, bytes / 2 / agents);
            let path = folder.join(format!("{id}/subagents/agent-{agent}.jsonl"));
            self.save(&path, &child.text);
            let sidecar =
                format!(r#"{{"agentType":"Explore","description":"{task}","toolUseId":"{call}","finished":true}}"#);
            self.save(&path.with_extension("meta.json"), &sidecar);
            let report = format!(r#"[{{"type":"text","text":"{LAST_WORDS}"}}]"#);
            let details = format!(r#"{{"status":"completed","agentId":"{agent}","content":{report}}}"#);
            self.result(&mut main, &call, &report, &details);
        }
        self.work(&mut main, if agents > 0 { bytes / 2 } else { bytes });
        self.save(&folder.join(format!("{id}.jsonl")), &main.text);
        id
    }

    fn begin(&mut self, trailer: &str, is_sidechain: bool, prompt: &str) -> Transcript {
        let (text, previous) = (String::new(), "null".into());
        let mut file = Transcript { text, trailer: trailer.into(), is_sidechain, previous, window: 12_000 };
        self.prompt(&mut file, prompt);
        for kind in ["environment", "skill_listing", "prompt_snapshot"] {
            let body = format!(r#""attachment":{{"type":"{kind}","content":"{}"}},"type":"attachment""#, self.code(40));
            self.line(&mut file, &body, "");
        }
        let system = format!(r#""system":[{{"type":"text","text":"{}"}}]"#, self.code(120));
        file.text += &format!("{{\"type\":\"api-request-shape\",\"shape\":{{{system},\"tools\":[]}}}}\n");
        file
    }

    /// Reads, edits and runs commands until the file has about this size, and then ends its turn.
    fn work(&mut self, file: &mut Transcript, bytes: usize) {
        while file.text.len() < bytes {
            let path = format!("/work/src/part_{}.rs", self.random.u16(..500));
            let (tool, input, lines) = match self.random.u8(..4) {
                0 => ("Bash", format!(r#"{{"command":"cargo test {}"}}"#, self.serial), self.random.usize(2..60)),
                1 => {
                    let [old, new] = [8, 12].map(|lines| self.code(lines));
                    ("Edit", format!(r#"{{"file_path":"{path}","old_string":"{old}","new_string":"{new}"}}"#), 10)
                }
                _ => ("Read", format!(r#"{{"file_path":"{path}"}}"#), self.random.usize(10..300)),
            };
            let (call, output) = (self.call(file, tool, &input), self.code(lines));
            let details = format!(r#"{{"type":"text","file":{{"filePath":"{path}","content":"{output}"}}}}"#);
            self.result(file, &call, &format!("\"{output}\""), &details);
            if !file.is_sidechain && self.random.u8(..12) == 0 {
                self.conclude(file);
                self.prompt(file, "Good. Now do the same for the next module");
            }
        }
        self.conclude(file);
    }

    fn prompt(&mut self, file: &mut Transcript, words: &str) {
        self.line(file, &format!(r#""type":"user","message":{{"role":"user","content":"{words}"}}"#), "");
    }

    fn conclude(&mut self, file: &mut Transcript) {
        let words = format!("I changed `total` so that it **rounds once**:\\n\\n```rust\\n{}```\\n\\n", self.code(8));
        self.reply(file, "end_turn", &format!(r#"{{"type":"text","text":"{words}{LAST_WORDS}"}}"#));
    }

    /// Returns the call's id.
    fn call(&mut self, file: &mut Transcript, tool: &str, input: &str) -> String {
        let id = format!("toolu_{:024x}", self.random.u64(..));
        self.reply(file, "tool_use", &format!(r#"{{"type":"tool_use","id":"{id}","name":"{tool}","input":{input}}}"#));
        id
    }

    /// A request's line, then a line for each block of its reply, each repeating the usage.
    fn reply(&mut self, file: &mut Transcript, stop: &str, last_block: &str) {
        let (id, hash, time) = (self.random.u64(..), format!("{:064x}", self.random.u128(..)), self.time());
        file.text += &format!(
            r#"{{"type":"api-request","timestamp":"{time}","shapeHash":"{hash}","params":{{"model":"claude-sonnet-4-5","betas":[{BETAS}],"max_tokens":64000,"output_config":{{"effort":"medium"}}}},"tail":["{hash}","{hash}","{hash}"],"requestDigest":"{hash}"}}"#
        );
        file.text.push('\n');
        let (written, output) = (self.random.u64(200..3_000), self.random.u64(50..900));
        let usage = format!(
            r#"{{"input_tokens":3,"cache_creation_input_tokens":{written},"cache_read_input_tokens":{},"output_tokens":{output},"server_tool_use":{{"web_search_requests":0,"web_fetch_requests":0}},"service_tier":"standard","cache_creation":{{"ephemeral_1h_input_tokens":0,"ephemeral_5m_input_tokens":{written}}}}}"#,
            file.window
        );
        self.tokens += 3 + written + file.window + output;
        file.window = (file.window + written) % 150_000;
        let thinking =
            format!(r#"{{"type":"thinking","thinking":"{}","signature":"{}"}}"#, self.code(6), hash.repeat(6));
        let blocks = [thinking.as_str(), r#"{"type":"text","text":"Let me look at the next part."}"#, last_block];
        for block in &blocks[self.random.usize(..3)..] {
            let body = format!(
                r#""message":{{"id":"msg_{id:024x}","type":"message","role":"assistant","model":"claude-sonnet-4-5","content":[{block}],"stop_reason":"{stop}","usage":{usage}}},"requestId":"req_{id:024x}","type":"assistant""#
            );
            self.line(file, &body, "");
        }
    }

    fn result(&mut self, file: &mut Transcript, call: &str, content: &str, details: &str) {
        let block = format!(r#"{{"tool_use_id":"{call}","type":"tool_result","content":{content}}}"#);
        let body = format!(r#""type":"user","message":{{"role":"user","content":[{block}]}}"#);
        self.line(file, &body, &format!(r#""toolUseResult":{details},"#));
    }

    fn line(&mut self, file: &mut Transcript, body: &str, extra: &str) {
        let (uuid, time, Transcript { previous, is_sidechain, trailer, .. }) = (self.uuid(), self.time(), &*file);
        file.text += &format!(
            r#"{{"parentUuid":{previous},"isSidechain":{is_sidechain},{body},"uuid":"{uuid}","timestamp":"{time}",{extra}{trailer}}}"#
        );
        file.text.push('\n');
        file.previous = format!("\"{uuid}\"");
    }

    fn code(&mut self, lines: usize) -> String {
        let start = self.random.usize(..self.code.len() - lines);
        self.code[start..start + lines].concat()
    }

    fn uuid(&mut self) -> String {
        self.serial += 1;
        format!("{:08x}-0000-4000-8000-{:012x}", self.random.u32(..), self.serial)
    }

    fn time(&mut self) -> String {
        self.second += 1;
        format!("{:.3}", jiff::Timestamp::from_second(self.second).expect("a time"))
    }

    fn save(&mut self, path: &Path, text: &str) {
        fs::create_dir_all(path.parent().expect("a path in a folder")).expect("its folders");
        fs::write(path, text).expect("a written file");
        self.bytes += text.len();
    }
}
