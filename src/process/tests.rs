use tempfile::TempDir;

use super::*;
use crate::mock::eventually;

impl ProcessScope {
    /// A scope of a session of its own, with nothing in its environment but `PATH` and `HOME`.
    pub fn scratch(home: &Path) -> Self {
        let env = [("PATH", "/usr/local/bin:/usr/bin:/bin"), ("HOME", home.to_str().unwrap())];
        Processes::new(None).scope("agent", Arc::new(env.map(|(name, value)| (name.into(), value.into())).into()))
    }

    pub async fn stop_all(&self) -> usize {
        self.processes.stop(&[self.owner.to_string()]).await
    }
}

struct ProcessFixture {
    folder: TempDir,
    scope: ProcessScope,
}

impl ProcessFixture {
    fn new() -> Self {
        let folder = TempDir::new().unwrap();
        Self { scope: ProcessScope::scratch(folder.path()), folder }
    }

    fn spec(&self, script: &str) -> Spec {
        Spec::new("sh", ["-c", script], self.folder.path())
    }

    async fn run(&self, script: &str) -> Captured {
        self.scope.capture(self.spec(script)).await.unwrap()
    }

    async fn pid(&self, file: &str) -> u32 {
        let text = || std::fs::read_to_string(self.folder.path().join(file)).unwrap_or_default();
        eventually("a process id", || text().ends_with('\n')).await;
        text().trim().parse().unwrap()
    }
}

/// A command that writes its id to `file` and then stays.
fn stay(file: &str) -> String {
    format!("/bin/sh -c 'echo $$ > {file}; exec /bin/sleep 600'")
}

#[tokio::test]
async fn capture_feeds_input_and_keeps_the_streams_apart_and_bounded() {
    let fixture = ProcessFixture::new();
    let spec = Spec { stdin: vec![b'x'; 500_000], output_limit: 4, ..fixture.spec("cat; echo no >&2; exit 3") };
    let expected =
        Captured { code: Some(3), stdout: "xxxx".into(), stderr: "no\n".into(), timed_out: false, truncated: true };
    assert_eq!(fixture.scope.capture(spec).await.unwrap(), expected);
}

#[tokio::test]
async fn children_get_the_environment_without_the_credentials() {
    let env = [("KEPT", "yes"), ("ANTHROPIC_API_KEY", "secret"), ("ANTHROPIC_CUSTOM_HEADERS", "secret")];
    let scope = Processes::new(None).scope("agent", Arc::new(env.map(|(a, b)| (a.into(), b.into())).into()));
    let printed = scope.capture(Spec::new("/usr/bin/env", ["--"], "/")).await.unwrap().stdout;
    assert!(printed.contains("KEPT=yes") && printed.lines().count() == 2, "{printed}");
}

#[tokio::test]
async fn a_start_that_fails_names_the_cause() {
    let fixture = ProcessFixture::new();
    let error = |spec| fixture.scope.spawn(&spec).err().unwrap().to_string();
    assert!(error(Spec::new("no-such-program", ["x"], "/")).contains("`no-such-program` could not be started"));
    assert!(error(Spec::new("sh", ["x"], fixture.folder.path().join("gone"))).contains("gone no longer exists"));
}

#[tokio::test]
async fn a_timeout_ends_the_process() {
    let fixture = ProcessFixture::new();
    let captured = fixture.scope.capture(Spec { timeout: Duration::ZERO, ..fixture.spec("sleep 600") }).await.unwrap();
    assert_eq!((captured.code, captured.timed_out, fixture.scope.stop_all().await), (None, true, 0));
}

#[tokio::test]
async fn a_stop_counts_what_the_dropped_call_ended_and_spares_other_owners() {
    let fixture = ProcessFixture::new();
    let other = fixture.scope.processes.scope("other", fixture.scope.env.clone());
    let _spared = other.spawn(&fixture.spec(&format!("exec {}", stay("other")))).unwrap();
    let child = fixture.scope.spawn(&fixture.spec(&format!("{} & wait", stay("pid")))).unwrap();
    let (pid, spared) = (fixture.pid("pid").await, fixture.pid("other").await);
    drop(child);
    eventually("the leader to go", || fixture.scope.processes.registry().owners["agent"].leaders.len() != 1).await;
    assert_eq!(fixture.scope.stop_all().await, 2);
    assert!(is_alive(spared, None));
    assert!(!cfg!(target_os = "linux") || !is_alive(pid, None));
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_stop_reaches_every_kind_of_escapee() {
    let fixture = ProcessFixture::new();
    let ways = ["", "nohup", "setsid", "env -i", "trap '' TERM;", "trap '' TERM; setsid nohup"];
    let mut pids = Vec::new();
    for (index, way) in ways.iter().enumerate() {
        fixture.run(&format!("{way} {} &", stay(&format!("pid{index}")))).await;
        pids.push(fixture.pid(&format!("pid{index}")).await);
    }
    let _parent = fixture.scope.spawn(&fixture.spec(&format!("env -i setsid {} & wait", stay("bare")))).unwrap();
    pids.push(fixture.pid("bare").await);
    signal(pids[0], None, Signal::STOP).unwrap();
    assert_eq!(fixture.scope.stop_all().await, pids.len() + 1);
    assert!(pids.iter().all(|pid| !is_alive(*pid, None)));
}

#[tokio::test]
async fn a_stop_lets_a_process_clean_up_and_ends_what_that_starts() {
    let fixture = ProcessFixture::new();
    let script = "trap 'sleep 600 & echo $! > late; exit' TERM; echo $$ > pid; sleep 600 & wait";
    let _child = fixture.scope.spawn(&fixture.spec(script)).unwrap();
    fixture.pid("pid").await;
    fixture.scope.stop_all().await;
    let late = fixture.pid("late").await;
    assert!(!cfg!(target_os = "linux") || !is_alive(late, None));
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_finish_ends_the_groups_and_lists_daemons_until_shutdown() {
    let fixture = ProcessFixture::new();
    fixture.run(&format!("{} & setsid {} &", stay("job"), stay("daemon"))).await;
    let (job, daemon) = (fixture.pid("job").await, fixture.pid("daemon").await);
    let survivors = fixture.scope.processes.finish("agent").await;
    assert_eq!(survivors.iter().map(|survivor| survivor.pid).collect::<Vec<_>>(), [daemon]);
    assert_eq!((is_alive(job, None), is_alive(daemon, None)), (false, true));
    fixture.scope.processes.shutdown().await;
    assert!(!is_alive(daemon, None));
}

#[tokio::test]
async fn finished_owners_are_forgotten() {
    let fixture = ProcessFixture::new();
    fixture.run("true").await;
    assert_eq!(fixture.scope.processes.finish("agent").await, []);
    assert!(fixture.scope.processes.registry().owners.is_empty());
}

#[cfg(target_os = "linux")]
#[test]
fn a_reused_id_is_not_taken_for_the_process() {
    let own = std::process::id();
    let start = table::from_proc(own.cast_signed()).unwrap().id.start;
    assert!(is_alive(own, Some(&start.to_string())) && !is_alive(0, None));
    assert!(signal(own, Some(&(start + 1).to_string()), Signal::CONT).is_err());
}

#[test]
fn a_line_of_ps_gives_the_owner() {
    let line = "2147483000     1   700 Ss   Sat Dec 26 04:36:32 2026     sleep 9 A=b TAG=agent C=d";
    let row = table::from_ps(line, "TAG").unwrap();
    assert_eq!((row.parent, row.session, row.is_live, row.owner), (1, 700, true, Some("agent".into())));
}

#[test]
fn only_a_program_in_an_absolute_folder_of_the_path_is_found() {
    use std::{fs, os::unix::fs::PermissionsExt};
    let root = TempDir::new().unwrap();
    let [plain, first, second] = [("plain", 0o644), ("first", 0o755), ("second", 0o700)].map(|(name, mode)| {
        let folder = root.path().join(name);
        fs::create_dir(&folder).unwrap();
        fs::write(folder.join("tool"), "").unwrap();
        fs::set_permissions(folder.join("tool"), fs::Permissions::from_mode(mode)).unwrap();
        folder
    });
    let up_to_the_root = "../".repeat(std::env::current_dir().unwrap().components().count());
    let relative = PathBuf::from(format!("{up_to_the_root}{}", second.display()));
    assert!(relative.join("tool").is_file());
    let search_path = std::env::join_paths([&relative, &plain, &first, &second]).unwrap();
    let found: Vec<_> = programs_named("tool", search_path.to_str().unwrap()).collect();
    assert_eq!(found, [first.join("tool"), second.join("tool")]);
}
