//! Makes the README's picture from the real screen: `cargo test --test binary picture -- --ignored`.

use std::{collections::BTreeMap, fs, path::Path};

use vt100::{Cell, Color, Screen};

use crate::support::{
    home::Home,
    terminal::{TAB, Terminal},
};

/// A cell's size in pixels, and the margin around the screen.
const WIDTH: f32 = 9.0;
const HEIGHT: f32 = 20.0;
const MARGIN: f32 = 14.0;

#[test]
#[ignore = "writes assets/demo.svg"]
fn picture_of_the_demo() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let mut home = Home::offline().with_var("COLORTERM", "truecolor");
    home.project = home.path("~/brood");
    for file in ignore::Walk::new(root).flatten().filter(|entry| entry.path().is_file()) {
        let name = file.path().strip_prefix(root).unwrap();
        home.write(name.to_str().unwrap(), fs::read(file.path()).unwrap());
    }
    let mut terminal = Terminal::start(&home, &["demo"], 170, 38);
    terminal.see("▲ looping");
    terminal.press(&[TAB, "!"].concat());
    terminal.see("x stop");
    terminal.see("×6, same result");
    fs::write(root.join("assets/demo.svg"), svg(&terminal.screen())).unwrap();
}

fn svg(screen: &Screen) -> String {
    let (rows, columns) = (screen.size().0.get(), screen.size().1.get());
    let (width, height) = (f32::from(columns) * WIDTH + 2.0 * MARGIN, f32::from(rows) * HEIGHT + 2.0 * MARGIN);
    let ground = screen.cell(rows - 1, 0).expect("a corner").bgcolor();
    let (mut fills, mut strokes, mut texts) = (BTreeMap::new(), BTreeMap::new(), String::new());
    for row in 0..rows {
        let cells: Vec<_> = (0..columns).map(|column| screen.cell(row, column).expect("a cell")).collect();
        let (mut x, y) = (MARGIN, MARGIN + f32::from(row) * HEIGHT);
        for run in cells.chunk_by(|one, next| is_one_run(one, next)) {
            let (cell, length) = (run[0], run.len() as f32 * WIDTH);
            let (words, ink): (String, _) = (run.iter().map(|cell| cell.contents()).collect(), hex(colors(cell).0));
            let mut fill = |layer: u8, color: String, [left, top, wide, high]: [f32; 4]| {
                let path: &mut String = fills.entry((layer, color)).or_default();
                *path += &format!("M{} {}h{wide}v{high}h-{wide}z", x + left, y + top);
            };
            if colors(cell).1 != ground {
                fill(0, hex(colors(cell).1), [0.0, 0.0, length, HEIGHT]);
            }
            let glyph = words.chars().next().unwrap_or(' ');
            if let Some(block) = block(glyph, length) {
                fill(1, ink, block);
            } else if let Some(line) = line(glyph, x, y, length) {
                *strokes.entry(ink).or_insert_with(String::new) += &line;
            } else if !words.trim().is_empty() {
                texts += &text(&words, cell, x, y, length);
            }
            x += length;
        }
    }
    let fills = fills
        .iter()
        .map(|((_, color), path)| format!("<path fill=\"{color}\" shape-rendering=\"crispEdges\" d=\"{path}\"/>\n"));
    let strokes =
        strokes.iter().map(|(color, path)| format!("<path fill=\"none\" stroke=\"{color}\" d=\"{path}\"/>\n"));
    format!(
        "<svg xmlns=\"http://www.w3.org/2000/svg\" viewBox=\"0 0 {width} {height}\" font-size=\"15\" \
         font-family=\"DejaVu Sans Mono, Menlo, Consolas, monospace\">\n\
         <rect width=\"{width}\" height=\"{height}\" rx=\"10\" fill=\"{}\"/>\n{}{texts}</svg>\n",
        hex(ground),
        fills.chain(strokes).collect::<String>(),
    )
}

/// Each word is placed by itself, so that columns line up whichever font the reader has.
fn is_one_run(one: &Cell, next: &Cell) -> bool {
    let look = |cell: &Cell| (colors(cell), cell.bold(), cell.italic());
    let is_letter = |cell: &Cell| cell.contents().starts_with(|letter: char| letter.is_ascii_graphic());
    let repeats = one.contents() == next.contents() && ["─", "━", " ", ""].contains(&one.contents());
    look(one) == look(next) && (repeats || is_letter(one) && is_letter(next))
}

fn text(words: &str, cell: &Cell, x: f32, y: f32, length: f32) -> String {
    let escaped = words.replace('&', "&amp;").replace('<', "&lt;");
    let (x, fit) = match words.len() {
        2.. if words.is_ascii() => (x, format!("textLength=\"{length}\"")),
        _ => (x + length / 2.0, "text-anchor=\"middle\"".into()),
    };
    let weight = if cell.bold() { " font-weight=\"bold\"" } else { "" };
    let slant = if cell.italic() { " font-style=\"italic\"" } else { "" };
    format!(
        "<text x=\"{x}\" y=\"{}\" {fit} fill=\"{}\"{weight}{slant}>{escaped}</text>\n",
        y + 15.0,
        hex(colors(cell).0)
    )
}

/// Blocks and lines are drawn as shapes, as a terminal draws them, because fonts leave gaps between them.
fn block(glyph: char, length: f32) -> Option<[f32; 4]> {
    Some(match glyph {
        '━' => [0.0, 8.0, length, 4.0],
        '╸' => [0.0, 8.0, length / 2.0, 4.0],
        '▎' => [0.0, 0.0, 2.0, HEIGHT],
        '▁'..='█' => {
            let high = (glyph as u32 - '▀' as u32) as f32 * HEIGHT / 8.0;
            [0.0, HEIGHT - high, length, high]
        }
        _ => return None,
    })
}

fn line(glyph: char, x: f32, y: f32, length: f32) -> Option<String> {
    let (middle, level, right, bottom) = (x + WIDTH / 2.0, y + HEIGHT / 2.0 + 0.5, x + length, y + HEIGHT);
    let corner =
        |from: f32, bend: f32, to: f32| format!("M{middle} {from}V{}Q{middle} {level} {to} {level}", level + bend);
    Some(match glyph {
        '─' => format!("M{x} {level}H{right}"),
        '│' => format!("M{middle} {y}V{bottom}"),
        '├' => format!("M{middle} {y}V{bottom}M{middle} {level}H{right}"),
        '┤' => format!("M{middle} {y}V{bottom}M{middle} {level}H{x}"),
        '┼' => format!("M{middle} {y}V{bottom}M{x} {level}H{right}"),
        '└' => format!("M{middle} {y}V{level}H{right}"),
        '╭' => corner(bottom, 4.5, right),
        '╮' => corner(bottom, 4.5, x),
        '╰' => corner(y, -4.5, right),
        '╯' => corner(y, -4.5, x),
        _ => return None,
    })
}

/// Of the text and of its ground.
fn colors(cell: &Cell) -> (Color, Color) {
    if cell.inverse() { (cell.bgcolor(), cell.fgcolor()) } else { (cell.fgcolor(), cell.bgcolor()) }
}

fn hex(color: Color) -> String {
    match color {
        Color::Rgb(red, green, blue) => format!("#{red:02x}{green:02x}{blue:02x}"),
        _ => "none".into(),
    }
}
