use super::*;
use crate::tui::{help::EDITING, slash::SLASHES};

fn rebind(bindings: &[(&str, &str)]) -> (Keymap, Vec<String>) {
    let binding = |(line, (action, key)): (usize, &(&str, &str))| Binding {
        action: (*action).into(),
        keys: vec![(*key).into()],
        line: line + 1,
    };
    let (keymap, problems) = Keymap::new(&bindings.iter().enumerate().map(binding).collect::<Vec<_>>(), "config.toml");
    (keymap, problems.iter().map(Problem::to_string).collect())
}

#[test]
fn every_default_key_parses_and_none_is_used_twice_in_a_context() {
    let keymap = Keymap::default();
    for row in ROWS {
        assert_eq!(keymap.chords[row.action as usize].len(), row.keys.len(), "{}", row.name);
        assert_eq!(ROWS.iter().filter(|other| other.name == row.name).count(), 1);
        for chord in &keymap.chords[row.action as usize] {
            let actions = keymap.actions(row.context, chord);
            assert_eq!(
                actions.into_iter().filter(|action| action.row().context == row.context).collect::<Vec<_>>(),
                [row.action]
            );
        }
    }
}

#[test]
fn keys_are_read_in_any_case_and_two_actions_can_swap() {
    let (keymap, problems) = rebind(&[("Stop", " p "), ("pause", "x"), ("stop-all", "CTRL-X  Shift+k"), ("sort", "+")]);
    assert_eq!(problems, [""; 0]);
    assert_eq!(
        [KeyAction::Stop, KeyAction::Pause, KeyAction::StopAll, KeyAction::Sort].map(|action| keymap.label(action)),
        ["p", "x", "^X K", "+"]
    );
}

#[test]
fn a_key_that_is_newer_than_the_users_binding_gives_way() {
    let (keymap, problems) = rebind(&[("sort", "z"), ("sessions", "f2")]);
    assert_eq!(problems, [""; 0]);
    let actions = [KeyAction::Sort, KeyAction::ListZoom, KeyAction::Sessions, KeyAction::Zoom];
    assert_eq!(actions.map(|action| keymap.label(action)), ["z", "", "F2", "^X z"]);
}

#[test]
fn a_mistake_names_its_line_and_leaves_the_usual_key() {
    for (action, key, cause) in [
        ("stop", "p", "taken by `pause`"),
        ("stop", "ctrl+x", "taken by"),
        ("stop", "hyper+x", "not a modifier"),
        ("stop", "f99", "not a key"),
        ("stop", "a b c", "one key, or two"),
        ("help", "h", "could no longer be typed"),
    ] {
        let (keymap, problems) = rebind(&[("sort", "S"), (action, key)]);
        assert!(
            matches!(&problems[..], [only] if only.starts_with("config.toml:2: ") && only.contains(cause)),
            "{problems:?}"
        );
        assert_eq!(
            [KeyAction::Stop, KeyAction::Help, KeyAction::Sort].map(|action| keymap.label(action)),
            ["x", "F1", "S"]
        );
    }
}

/// Run with `UPDATE_DOCS=1` to rewrite the page's tables.
#[test]
fn the_docs_page_matches_the_tables() {
    const MARK: &str = "<!-- Everything below is made from the key and command tables. -->\n";
    let keymap = Keymap::default();
    let mut tables = String::new();
    for rows in ROWS.chunk_by(|one, other| one.context == other.context) {
        tables += &format!("\n## {}\n\n| Key | Does | Action |\n|---|---|---|\n", rows[0].context.title());
        for row in rows {
            let names = keymap.names(row.action);
            let keys = if names.is_empty() { "none".into() } else { format!("`{}`", names.join("`, `")) };
            tables += &format!("| {keys} | {} | `{}` |\n", row.help, row.name);
        }
    }
    tables += "\n## Editing\n\n| Key | Does |\n|---|---|\n";
    tables.extend(EDITING.map(|(keys, help)| format!("| `{}` | {help} |\n", keys.replace(", ", "`, `"))));
    tables += "\n## Commands\n\n| Command | Does |\n|---|---|\n";
    for slash in SLASHES {
        tables += &format!("| `{}` | {} |\n", format!("/{} {}", slash.name, slash.argument).trim_end(), slash.help);
    }
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/docs/keys.md");
    let page = std::fs::read_to_string(path).unwrap();
    let (introduction, written) = page.split_once(MARK).unwrap();
    if std::env::var_os("UPDATE_DOCS").is_some() {
        return std::fs::write(path, [introduction, MARK, &tables].concat()).unwrap();
    }
    assert_eq!(written, tables, "run `UPDATE_DOCS=1 cargo test the_docs_page`");
}
