//! The key table with the user's bindings laid over it.

mod stroke;
mod table;

pub use stroke::Stroke;
pub use table::{KeyAction, KeyContext, ROWS};

use crate::protocol::{Binding, Problem, Severity};

/// One stroke, or a prefix such as Ctrl+X and the stroke after it.
type Chord = Vec<Stroke>;

/// The actions that had keys in release 0.1. The default key of any later action gives way to a user's own binding.
const RELEASED: &str = "back focus_next focus_back answer background stop_all pause_all next_tab browse page_up \
    page_down todos sessions next_session help redraw suspend quit submit newline cycle_mode earlier \
    later search_history editor stash leave complete previous_completion next_completion open stop \
    pause resume context budget copy_report diff next_alarm sort filter timeline cost turn_limit \
    save_agent allow allow_always allow_same deny deny_same tick unfold unfold_all copy copy_code \
    search next_match previous_match up down left right top bottom close list_help choose copy_view \
    open_session new_session watch_session demo filter_sessions session_scope rename pin export \
    delete run_agent edit_agent new_agent open_bar cursor_back cursor_on cursor_now rewind_both \
    rewind_conversation rewind_files rewind_sparing accept field_up field_down yes no";

pub struct Keymap {
    /// The chords of each row of the table.
    chords: Vec<Vec<Chord>>,
    /// The rows whose keys the user has given.
    rebound: Vec<usize>,
}

impl Default for Keymap {
    fn default() -> Self {
        Self { chords: (0..ROWS.len()).map(default_chords).collect(), rebound: Vec::new() }
    }
}

impl Keymap {
    /// A binding with a mistake is reported, and its action keeps its usual keys.
    pub fn new(bindings: &[Binding], path: &str) -> (Self, Vec<Problem>) {
        let mut keymap = Self::default();
        let mut problems = Vec::new();
        let mut report = |binding: &Binding, message| {
            problems.push(Problem { path: path.into(), line: Some(binding.line), severity: Severity::Error, message });
        };
        let mut rebound = Vec::new();
        for binding in bindings {
            match parse_binding(binding) {
                Ok((index, chords)) => {
                    keymap.chords[index] = chords;
                    rebound.push((index, binding));
                }
                Err(message) => report(binding, message),
            }
        }
        for (index, row) in ROWS.iter().enumerate() {
            let is_added = !RELEASED.split(' ').any(|name| name == row.name);
            if is_added && rebound.iter().all(|(own, _)| *own != index) {
                let near = rebound.iter().filter(|(own, _)| can_clash(*own, index));
                let taken: Vec<_> = near.flat_map(|(own, _)| keymap.chords[*own].clone()).collect();
                keymap.chords[index].retain(|chord| !taken.iter().any(|own| overlap(own, chord)));
            }
        }
        // Clashes are looked for last, so that two actions can swap keys. Undoing one binding may expose another.
        while let Some((place, message)) =
            rebound.iter().enumerate().rev().find_map(|(place, (index, _))| Some((place, keymap.clash(*index)?)))
        {
            let (index, binding) = rebound.remove(place);
            keymap.chords[index] = default_chords(index);
            report(binding, message);
        }
        keymap.rebound = rebound.into_iter().map(|(index, _)| index).collect();
        problems.sort_by_key(|problem| problem.line);
        (keymap, problems)
    }

    /// Whether an action's keys come from `config.toml`.
    pub fn is_rebound(&self, action: KeyAction) -> bool {
        self.rebound.contains(&(action as usize))
    }

    /// The actions bound to these strokes, the nearest context's first.
    pub fn actions(&self, context: KeyContext, strokes: &[Stroke]) -> Vec<KeyAction> {
        let bound = self.reachable(context).filter(|(_, chord)| *chord == strokes);
        bound.map(|(action, _)| action).collect()
    }

    /// The actions whose chords begin with this stroke, each with the stroke that completes it.
    pub fn after(&self, context: KeyContext, prefix: Stroke) -> Vec<(KeyAction, Stroke)> {
        let longer = self.reachable(context).filter(|(_, chord)| chord.len() == 2 && chord[0] == prefix);
        longer.map(|(action, chord)| (action, chord[1])).collect()
    }

    /// An action's first key in short form, such as `^X^K`; empty if the user unbound it.
    pub fn label(&self, action: KeyAction) -> String {
        let strokes = self.chords[action as usize].first().into_iter().flatten();
        strokes.map(|stroke| format!("{stroke:#}")).collect::<Vec<_>>().join(" ").replace(" ^", "^")
    }

    /// All of an action's keys in full, such as `Ctrl+X Ctrl+K`.
    pub fn names(&self, action: KeyAction) -> Vec<String> {
        self.chords[action as usize].iter().map(|chord| spell(chord)).collect()
    }

    fn reachable(&self, context: KeyContext) -> impl Iterator<Item = (KeyAction, &[Stroke])> {
        let rows =
            context.chain().into_iter().flat_map(|context| ROWS.iter().filter(move |row| row.context == context));
        rows.flat_map(|row| self.chords[row.action as usize].iter().map(|chord| (row.action, chord.as_slice())))
    }

    /// What is wrong if a key that the user gave this row hides another action's, or is hidden by it.
    fn clash(&self, index: usize) -> Option<String> {
        let row = &ROWS[index];
        let defaults = default_chords(index);
        self.chords[index].iter().find_map(|chord| {
            let overlaps = |other: usize| {
                let as_designed = defaults.contains(chord) && default_chords(other).contains(chord);
                !as_designed && self.chords[other].iter().any(|own| overlap(own, chord))
            };
            let other = ROWS.iter().find(|other| {
                other.action != row.action && can_clash(index, other.action as usize) && overlaps(other.action as usize)
            })?;
            Some(format!(
                "`{}` is taken by `{}`; rebind that too, or give `{}` another key",
                spell(chord),
                other.name,
                row.name
            ))
        })
    }
}

/// Whether there is a place where the keys of both rows apply.
fn can_clash(one: usize, other: usize) -> bool {
    let (one, other) = (ROWS[one].context, ROWS[other].context);
    one.chain().contains(&other) || other.chain().contains(&one)
}

fn overlap(one: &[Stroke], other: &[Stroke]) -> bool {
    one.starts_with(other) || other.starts_with(one)
}

fn spell(chord: &[Stroke]) -> String {
    chord.iter().map(Stroke::to_string).collect::<Vec<_>>().join(" ")
}

fn default_chords(index: usize) -> Vec<Chord> {
    ROWS[index].keys.iter().filter_map(|text| parse_chord(text).ok()).collect()
}

fn parse_chord(text: &str) -> Result<Chord, String> {
    let chord: Chord = text.split_whitespace().map(str::parse).collect::<Result<_, _>>()?;
    match chord.len() {
        1 | 2 => Ok(chord),
        _ => Err(format!("`{text}` must be one key, or two with a space between as in \"ctrl+x s\"")),
    }
}

fn parse_binding(binding: &Binding) -> Result<(usize, Vec<Chord>), String> {
    let name = binding.action.trim().to_lowercase().replace('-', "_");
    let Some(row) = ROWS.iter().find(|row| row.name == name) else {
        let nearest = ROWS.iter().min_by_key(|row| strsim::damerau_levenshtein(row.name, &name));
        return Err(format!(
            "`{}` is not an action; did you mean `{}`?",
            binding.action,
            nearest.map_or("", |row| row.name)
        ));
    };
    let chords: Vec<Chord> = binding.keys.iter().map(|text| parse_chord(text)).collect::<Result<_, _>>()?;
    match chords.iter().find(|chord| row.context.takes_text() && chord[0].is_text()) {
        Some(chord) => Err(format!("`{}` could no longer be typed; give `{name}` a key with ctrl or alt", chord[0])),
        None => Ok((row.action as usize, chords)),
    }
}

#[cfg(test)]
mod tests;
