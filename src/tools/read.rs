//! Read: numbered lines of a text file, or a picture.

use std::{
    fmt::Write,
    fs::Metadata,
    io::{self, BufRead, BufReader, Read},
};

use super::{Context, Input, Output, file, input, off_thread, picture};
use crate::{permissions::ResolvedPath, session::ToolSpec};

const PAGE_LINES: usize = 2_000;
const PAGE_BYTES: usize = 80_000;
const LINE_BYTES: u64 = 2_000;
/// Up to here, reading takes less time than handing the job to another thread.
const SMALL_FILE: u64 = 128 * 1024;

pub fn spec() -> ToolSpec {
    let description = "Read a text file as numbered lines (up to 2000), or view an image. For part of a long file, \
        give offset (first line, from 1) and limit. Paths in all tools may be relative to the working folder.";
    input::spec("Read", description, 1, &[("file_path", "string"), ("offset", "integer"), ("limit", "integer")])
}

#[derive(Clone, Copy)]
struct Range {
    offset: Option<usize>,
    limit: Option<usize>,
}

pub async fn run(context: &Context, input: Input<'_>) -> Result<Output, String> {
    let place = context.policy.place(input.required("file_path")?, &context.cwd);
    let range = Range { offset: input.number("offset")?, limit: input.number("limit")?.filter(|limit| *limit > 0) };
    let metadata = file::inspect(&place)?.ok_or_else(|| file::missing(context, &place))?;
    // A size of zero is also what the kernel's files claim, and those can block.
    if !(1..=SMALL_FILE).contains(&metadata.len()) {
        return off_thread(context, move |context| read(context, &place, &metadata, range)).await;
    }
    let content = file::load(&place, &metadata)?;
    if picture::format(&content).is_some() {
        off_thread(context, move |context| show(context, &place, &content, range)).await
    } else {
        show(context, &place, &content, range)
    }
}

fn read(context: &Context, place: &ResolvedPath, metadata: &Metadata, range: Range) -> Result<Output, String> {
    if metadata.len() <= file::MAX_WHOLE {
        return show(context, place, &file::load(place, metadata)?, range);
    }
    if range.offset.or(range.limit).is_none() {
        let path = place.named.display();
        let size = metadata.len() >> 20;
        return Err(format!(
            "{path} is {size} MB. Give offset and limit to read a part, search it with Grep, or make a smaller copy."
        ));
    }
    let output = file::open(&place.real).and_then(|file| page(context, place, BufReader::new(file), range));
    let output = output.map_err(|error| file::cannot_read(place, &error))?;
    Ok(if output.is_error { output } else { output.touching(&place.real, false) })
}

/// Shows a file that is in memory whole, and notes that the agent has seen it.
fn show(context: &Context, place: &ResolvedPath, content: &[u8], range: Range) -> Result<Output, String> {
    let output = match picture::format(content) {
        Some(format) => Output::picture(content, format)?,
        None => page(context, place, content, range).map_err(|error| file::cannot_read(place, &error))?,
    };
    if output.is_error {
        return Ok(output);
    }
    context.seen.record(&place.real, content);
    Ok(output.touching(&place.real, false))
}

fn page(context: &Context, place: &ResolvedPath, mut source: impl BufRead, range: Range) -> io::Result<Output> {
    let start = source.fill_buf()?;
    if file::is_binary(start) || start.starts_with(b"%PDF-") {
        let advice = "Convert it to text with a shell command, such as pdftotext, iconv or strings.";
        return Ok(Output::error(format!("{} is a binary file. {advice}", place.named.display())));
    }
    if start.starts_with(file::BOM.as_bytes()) {
        source.consume(file::BOM.len());
    }
    let first = range.offset.unwrap_or(1).max(1);
    let mut number = 1;
    while number < first && !context.cancel.is_cancelled() && source.skip_until(b'\n')? > 0 {
        number += 1;
    }
    let mut text = String::new();
    let mut line = Vec::new();
    while !source.fill_buf()?.is_empty() {
        if range.limit == Some(number.saturating_sub(first)) {
            break;
        }
        if text.len() > PAGE_BYTES || (range.limit.is_none() && number.saturating_sub(first) == PAGE_LINES) {
            let _ = write!(text, "[The file goes on. Continue with offset {number}.]");
            break;
        }
        line.clear();
        source.by_ref().take(LINE_BYTES).read_until(b'\n', &mut line)?;
        let cut = if line.ends_with(b"\n") { 0 } else { source.skip_until(b'\n')? };
        let _ = write!(text, "{number}\t{}", String::from_utf8_lossy(&line).trim_end_matches(['\n', '\r']));
        let _ = if cut > 1 { writeln!(text, " [line cut, {cut} more bytes]") } else { writeln!(text) };
        number += 1;
    }
    context.go_on().map_err(io::Error::other)?;
    Ok(Output::text(match number - 1 {
        _ if !text.is_empty() => text,
        0 => "The file is empty.".into(),
        last => format!("The file ends at line {last}, before offset {first}."),
    }))
}
