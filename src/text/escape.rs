//! [`Text`], which holds bytes that a process or a unit chose, and the ways to escape such bytes.
//!
//! Any user can put terminal escape sequences into a process name or a command line, and root will
//! read the output. So these bytes reach an output only through the functions in this file.

use std::borrow::Cow;
use std::ffi::OsStr;
use std::fmt::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::Arc;

/// An untrusted byte string that need not be UTF-8. `Display` escapes it, and cloning is cheap.
#[derive(Clone, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Text(Arc<[u8]>);

impl Text {
    /// Converts the bytes to a string for JSON or D-Bus. Unlike `Display`, this escapes only
    /// invalid UTF-8, and leaves control characters as they are.
    pub fn to_unicode(&self) -> String {
        escape_invalid_utf8(self.bytes()).into_owned()
    }

    /// Returns the raw, unescaped bytes.
    pub fn bytes(&self) -> &[u8] {
        &self.0
    }

    /// Returns the raw bytes as a path.
    pub fn path(&self) -> &Path {
        Path::new(OsStr::from_bytes(&self.0))
    }

    /// Returns whether the text has no bytes.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Returns the unescaped text, for comparing and parsing but not for printing. Text that is not
    /// UTF-8 becomes a lone U+FFFD, which equals no keyword or name.
    pub fn as_str(&self) -> &str {
        str::from_utf8(&self.0).unwrap_or("\u{fffd}")
    }
}

impl fmt::Display for Text {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&escape_unprintable(&self.0))
    }
}

impl fmt::Debug for Text {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "\"{self}\"")
    }
}

impl From<&[u8]> for Text {
    fn from(bytes: &[u8]) -> Self {
        Self(bytes.into())
    }
}

impl From<&str> for Text {
    fn from(text: &str) -> Self {
        text.as_bytes().into()
    }
}

impl From<String> for Text {
    fn from(text: String) -> Self {
        text.as_bytes().into()
    }
}

impl From<&Path> for Text {
    fn from(path: &Path) -> Self {
        path.as_os_str().as_bytes().into()
    }
}

/// Returns whether the character can move the cursor, reorder or hide text, or start an escape
/// sequence.
pub fn is_unprintable(character: char) -> bool {
    character.is_control()
        || matches!(character,
            '\u{ad}' // The soft hyphen.
            | '\u{61c}' // The Arabic letter mark.
            | '\u{200b}'..='\u{200f}' // Zero-width characters and direction marks.
            | '\u{2028}'..='\u{202e}' // Line separators and direction overrides.
            | '\u{2060}'..='\u{206f}' // Invisible operators and direction isolates.
            | '\u{feff}' // The byte order mark.
            | '\u{fff9}'..='\u{fffb}' // Interlinear annotations.
            | '\u{e0000}'..='\u{e007f}' // Tags.
        )
}

/// Returns whether the text is safe to print as it is.
pub fn is_printable(text: &str) -> bool {
    // Nearly all text is plain ASCII, which is quicker to test.
    text.bytes().all(|byte| matches!(byte, b' '..=b'~')) || !text.contains(is_unprintable)
}

/// Returns the bytes as one line of printable text, with backslash escapes for unprintable
/// characters and invalid UTF-8. The result is borrowed exactly when nothing needed an escape.
pub fn escape_unprintable(bytes: &[u8]) -> Cow<'_, str> {
    if let Ok(text) = str::from_utf8(bytes)
        && is_printable(text)
    {
        return Cow::Borrowed(text);
    }
    Cow::Owned(decode(bytes, write_escaped))
}

fn write_escaped(output: &mut String, character: char) -> fmt::Result {
    match character {
        '\n' => output.write_str("\\n"),
        '\r' => output.write_str("\\r"),
        '\t' => output.write_str("\\t"),
        _ if !is_unprintable(character) => output.write_char(character),
        _ if character.is_ascii() => write!(output, "\\x{:02x}", u32::from(character)),
        _ => write!(output, "\\u{{{:x}}}", u32::from(character)),
    }
}

/// Returns the bytes as a string in which only invalid UTF-8 is escaped, as `\xNN`. This suits
/// JSON, which has its own escapes for control characters.
pub fn escape_invalid_utf8(bytes: &[u8]) -> Cow<'_, str> {
    match str::from_utf8(bytes) {
        Ok(text) => Cow::Borrowed(text),
        Err(_) => Cow::Owned(decode(bytes, Write::write_char)),
    }
}

/// Builds a string by passing each valid character to `write_character`, and writing each invalid
/// byte as `\xNN`.
fn decode(bytes: &[u8], write_character: impl Fn(&mut String, char) -> fmt::Result) -> String {
    let mut output = String::with_capacity(bytes.len());
    // Writing to a `String` cannot fail, so the results are ignored.
    for chunk in bytes.utf8_chunks() {
        for character in chunk.valid().chars() {
            let _ = write_character(&mut output, character);
        }
        for byte in chunk.invalid() {
            let _ = write!(output, "\\x{byte:02x}");
        }
    }
    output
}

/// Quotes the bytes as one word for a shell, so that the word is safe both to print and to paste.
pub fn shell_word(bytes: &[u8]) -> String {
    let is_plain = |byte: &u8| byte.is_ascii_alphanumeric() || b"%+,-./:=@_".contains(byte);
    match escape_unprintable(bytes) {
        // A borrowed result means that every character is printable.
        Cow::Borrowed(text) if !bytes.is_empty() && bytes.iter().all(is_plain) => text.to_owned(),
        Cow::Borrowed(text) => format!("'{}'", text.replace('\'', "'\\''")),
        // Only `$'...'` can spell an unprintable byte in printable characters.
        Cow::Owned(_) => format!("$'{}'", hex_escape_except(bytes, is_plain)),
    }
}

/// Returns the bytes as a string, in which each byte that `keep` rejects is written as `\xNN`.
pub fn hex_escape_except(bytes: &[u8], keep: impl Fn(&u8) -> bool) -> String {
    let mut output = String::with_capacity(bytes.len());
    for byte in bytes {
        if keep(byte) {
            output.push(char::from(*byte));
        } else {
            // Writing to a `String` cannot fail.
            let _ = write!(output, "\\x{byte:02x}");
        }
    }
    output
}

/// Returns what follows the last `/`, or the whole path if it has no slash.
pub fn file_name(path: &[u8]) -> &[u8] {
    path.rsplit(|byte| *byte == b'/').next().unwrap_or(path)
}

/// Returns whether `needle` occurs in `haystack`, as `str::contains` does for strings.
pub fn contains(haystack: &[u8], needle: &[u8]) -> bool {
    needle.is_empty() || haystack.windows(needle.len()).any(|window| window == needle)
}

/// Returns the error's message for use inside a sentence: in lower case, and without the trailing
/// "(os error N)".
pub fn io_error_text(error: &std::io::Error) -> String {
    let message = error.to_string();
    message.split(" (os error").next().unwrap_or(&message).to_lowercase()
}
