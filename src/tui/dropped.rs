//! Pictures that are dropped on the terminal, which pastes their paths.

const EXTENSIONS: [&str; 5] = [".png", ".jpg", ".jpeg", ".gif", ".webp"];
/// A longer paste is text, whatever it holds.
const LONGEST: usize = 16 * 1024;

/// The mentions that attach the pictures, if a paste is nothing but their paths.
///
/// Terminals paste a path as it is, quoted or escaped for a shell, or as a `file://` address.
pub fn mentions(paste: &str) -> Option<String> {
    let paste = paste.trim();
    if paste.len() > LONGEST {
        return None;
    }
    let words = shlex::split(paste).unwrap_or_default();
    let paths = match words.iter().map(|word| picture(word)).collect::<Option<Vec<_>>>() {
        Some(paths) if !paths.is_empty() => paths,
        _ if paste.contains(" /") => return None,
        _ => vec![picture(paste)?],
    };
    let mention =
        |path: &String| if path.contains(char::is_whitespace) { format!("@\"{path}\" ") } else { format!("@{path} ") };
    Some(paths.iter().map(mention).collect())
}

fn picture(word: &str) -> Option<String> {
    let path = match word.strip_prefix("file://") {
        Some(encoded) => percent_encoding::percent_decode_str(encoded).decode_utf8().ok()?.into_owned(),
        None => word.to_owned(),
    };
    let is_picture = EXTENSIONS.iter().any(|extension| path.to_lowercase().ends_with(extension));
    let is_whole_path = (path.starts_with('/') || path.starts_with("~/")) && !path.contains(['"', '\n', '\r']);
    if is_picture && is_whole_path { Some(path) } else { None }
}

#[cfg(test)]
mod tests {
    use super::mentions;

    #[test]
    fn a_path_is_read_as_each_terminal_pastes_it() {
        for paste in ["/a/my shot.PNG", "'/a/my shot.PNG' ", "/a/my\\ shot.PNG", "file:///a/my%20shot.PNG\r\n"] {
            assert_eq!(mentions(paste).as_deref(), Some("@\"/a/my shot.PNG\" "), "{paste}");
        }
        assert_eq!(mentions("/a.png ~/b.jpg").as_deref(), Some("@/a.png @~/b.jpg "));
    }

    #[test]
    fn other_text_is_left_alone() {
        for paste in ["", "see /a.png", "/a.png is wrong", "logo.png", "/notes.txt", "/bin/cp /a.png /b.png"] {
            assert_eq!(mentions(paste), None, "{paste}");
        }
    }
}
