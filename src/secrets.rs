//! Keeps credentials out of the files that brood saves, by overwriting them with asterisks.
//!
//! The list of credentials belongs to the process, because the log, the prompt history and the index serve all of its
//! sessions. This module imports no other, so every module may use it.

use std::{
    collections::BTreeMap,
    io::{self, Write},
    sync::{PoisonError, RwLock, RwLockReadGuard},
};

use memchr::memmem;

/// The variables that hold credentials.
pub const CREDENTIALS: [&str; 4] = ["ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", HEADERS, "CLAUDE_CODE_OAUTH_TOKEN"];
const HEADERS: &str = "ANTHROPIC_CUSTOM_HEADERS";
/// A custom header is taken for a credential if its name holds one of these.
const SECRET_HEADER_WORDS: [&str; 6] = ["auth", "key", "token", "secret", "cookie", "password"];
/// Local servers take any word for a key. Such a word is no secret, and concealing it would spoil ordinary text.
const SHORTEST_SECRET: usize = 16;

static SECRETS: RwLock<Vec<Vec<u8>>> = RwLock::new(Vec::new());

/// Has the credentials among these variables concealed from now on.
pub fn register(vars: &BTreeMap<String, String>) {
    let mut values: Vec<&str> = CREDENTIALS.iter().filter_map(|name| vars.get(*name)).map(String::as_str).collect();
    for (name, value) in vars.get(HEADERS).iter().flat_map(|text| text.lines()).filter_map(|line| line.split_once(':'))
    {
        if SECRET_HEADER_WORDS.iter().any(|word| name.to_lowercase().contains(word)) {
            // The last word leaves out a scheme such as `Bearer`.
            values.extend(value.split_whitespace().last());
        }
    }
    for value in values {
        register_value(value.trim());
    }
}

/// Has one credential concealed from now on.
pub fn register_value(value: &str) {
    let mut secrets = SECRETS.write().unwrap_or_else(PoisonError::into_inner);
    if value.len() >= SHORTEST_SECRET && !secrets.iter().any(|known| known == value.as_bytes()) {
        secrets.push(value.into());
    }
}

/// Overwrites every credential in `bytes`, which may be JSON. The length stays the same.
///
/// Titles and long output are cut to a length before they are saved, so the start or the end of a credential is
/// overwritten too.
pub fn conceal(bytes: &mut [u8]) {
    for secret in registered().iter() {
        let (head, tail) = (&secret[..SHORTEST_SECRET], &secret[secret.len() - SHORTEST_SECRET..]);
        let mut found = Vec::new();
        for start in memmem::find_iter(bytes, head) {
            found.push(start..start + shared_length(bytes[start..].iter(), secret.iter()));
        }
        for end in memmem::find_iter(bytes, tail).map(|start| start + tail.len()) {
            found.push(end - shared_length(bytes[..end].iter().rev(), secret.iter().rev())..end);
        }
        for range in found {
            bytes[range].fill(b'*');
        }
    }
}

/// A copy of `text` with every credential overwritten.
pub fn concealed(text: &str) -> String {
    let mut bytes = Vec::from(text);
    conceal(&mut bytes);
    String::from_utf8_lossy(&bytes).into_owned()
}

/// Counts the equal bytes, up to one that JSON escapes: overwriting a quote or a backslash could break a saved line.
fn shared_length<'a>(text: impl Iterator<Item = &'a u8>, secret: impl Iterator<Item = &'a u8>) -> usize {
    text.zip(secret).take_while(|(one, other)| one == other && !b"\"\\\n".contains(one)).count()
}

fn registered() -> RwLockReadGuard<'static, Vec<Vec<u8>>> {
    SECRETS.read().unwrap_or_else(PoisonError::into_inner)
}

/// A writer that conceals credentials, also one that arrives in several pieces.
///
/// Bytes that may be the start of a credential are held back until the next write, a flush or the writer's drop.
pub struct ConcealingWriter<W: Write> {
    inner: W,
    held: Vec<u8>,
}

impl<W: Write> ConcealingWriter<W> {
    pub fn new(inner: W) -> Self {
        Self { inner, held: Vec::new() }
    }

    fn pass_on(&mut self, length: usize) -> io::Result<()> {
        let rest = self.held.split_off(length);
        let mut ready = std::mem::replace(&mut self.held, rest);
        conceal(&mut ready);
        self.inner.write_all(&ready)
    }
}

impl<W: Write> Write for ConcealingWriter<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.held.extend_from_slice(bytes);
        let mut unfinished = 0;
        for secret in registered().iter() {
            // A whole credential is held back too, as its last bytes could pass for the start of another.
            let longest = (1..=secret.len()).rev().find(|length| self.held.ends_with(&secret[..*length]));
            unfinished = unfinished.max(longest.unwrap_or(0));
        }
        self.pass_on(self.held.len() - unfinished)?;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.pass_on(self.held.len())?;
        self.inner.flush()
    }
}

impl<W: Write> Drop for ConcealingWriter<W> {
    fn drop(&mut self) {
        _ = self.flush();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const KEY: &str = "sk-0f3a9c1e77b24d58a6c0-ends-as-it-starts";

    fn register_one(name: &str, value: &str) {
        register(&[(name.into(), value.into())].into());
    }

    #[test]
    fn a_key_is_concealed_wherever_a_stream_is_split() {
        register_one("ANTHROPIC_API_KEY", KEY);
        let text = format!("a {KEY} b {KEY} sk-0");
        for size in 1..text.len() {
            let mut saved = Vec::new();
            let mut writer = ConcealingWriter::new(&mut saved);
            for piece in text.as_bytes().chunks(size) {
                writer.write_all(piece).unwrap();
            }
            drop(writer);
            assert_eq!(String::from_utf8(saved).unwrap(), text.replace(KEY, &"*".repeat(KEY.len())), "{size}");
        }
    }

    #[test]
    fn a_key_that_was_cut_short_is_concealed() {
        register_one("ANTHROPIC_AUTH_TOKEN", &format!(" {KEY}\r\n"));
        let stars = "*".repeat(30);
        assert_eq!(concealed(&format!("{}… …{}", &KEY[..30], &KEY[KEY.len() - 30..])), format!("{stars}… …{stars}"));
    }

    #[test]
    fn only_long_values_and_secret_headers_are_concealed() {
        register_one("ANTHROPIC_API_KEY", "ollama");
        register_one(HEADERS, "X-Team: the-blue-platform-team\r\nProxy-Authorization: Bearer 5d1c0b7e9a3f4862");
        assert_eq!(
            concealed("ollama,the-blue-platform-team,5d1c0b7e9a3f4862"),
            "ollama,the-blue-platform-team,****************"
        );
    }
}
