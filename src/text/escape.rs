//! Bytes that a process or a unit chose. They reach an output only through the escapes here.

use std::borrow::Cow;
use std::ffi::OsStr;
use std::fmt::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::Arc;

#[derive(Clone, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Text(Arc<[u8]>);

/// Characters that move the cursor, reorder or hide text, or start an escape sequence.
pub fn is_unprintable(character: char) -> bool {
    character.is_control()
        || matches!(character,
            '\u{ad}' | '\u{61c}' | '\u{200b}'..='\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2060}'..='\u{206f}'
            | '\u{feff}' | '\u{fff9}'..='\u{fffb}' | '\u{e0000}'..='\u{e007f}')
}

pub fn is_printable(text: &str) -> bool {
    text.bytes().all(|byte| matches!(byte, b' '..=b'~')) || !text.contains(is_unprintable)
}

/// The bytes as one line of printable text.
pub fn escape(bytes: &[u8]) -> Cow<'_, str> {
    if let Ok(text) = str::from_utf8(bytes)
        && is_printable(text)
    {
        return Cow::Borrowed(text);
    }
    Cow::Owned(decode(bytes, |out, character| match character {
        '\n' => out.write_str("\\n"),
        '\r' => out.write_str("\\r"),
        '\t' => out.write_str("\\t"),
        _ if !is_unprintable(character) => out.write_char(character),
        _ if character.is_ascii() => write!(out, "\\x{:02x}", u32::from(character)),
        _ => write!(out, "\\u{{{:x}}}", u32::from(character)),
    }))
}

/// For JSON, which has escapes of its own: only bytes that are not UTF-8 are rewritten.
pub fn unicode(bytes: &[u8]) -> Cow<'_, str> {
    str::from_utf8(bytes)
        .map_or_else(|_| Cow::Owned(decode(bytes, Write::write_char)), Cow::Borrowed)
}

fn decode(bytes: &[u8], put: impl Fn(&mut String, char) -> fmt::Result) -> String {
    let mut out = String::with_capacity(bytes.len());
    for chunk in bytes.utf8_chunks() {
        for character in chunk.valid().chars() {
            let _ = put(&mut out, character);
        }
        for byte in chunk.invalid() {
            let _ = write!(out, "\\x{byte:02x}");
        }
    }
    out
}

/// One word for a shell, safe both to print and to paste.
pub fn shell_word(bytes: &[u8]) -> String {
    let is_plain = |byte: &u8| byte.is_ascii_alphanumeric() || b"%+,-./:=@_".contains(byte);
    match escape(bytes) {
        Cow::Borrowed(text) if !bytes.is_empty() && bytes.iter().all(is_plain) => text.to_owned(),
        Cow::Borrowed(text) => format!("'{}'", text.replace('\'', "'\\''")),
        Cow::Owned(_) => format!("$'{}'", hex_except(bytes, is_plain)),
    }
}

/// Writes each byte that `keep` rejects as `\xNN`.
pub fn hex_except(bytes: &[u8], keep: impl Fn(&u8) -> bool) -> String {
    let mut out = String::with_capacity(bytes.len());
    for byte in bytes {
        let _ = if keep(byte) {
            out.write_char(char::from(*byte))
        } else {
            write!(out, "\\x{byte:02x}")
        };
    }
    out
}

pub fn file_name(path: &[u8]) -> &[u8] {
    path.rsplit(|byte| *byte == b'/').next().unwrap_or(path)
}

pub fn contains(haystack: &[u8], needle: &[u8]) -> bool {
    needle.is_empty() || haystack.windows(needle.len()).any(|window| window == needle)
}

impl Text {
    /// Converts the bytes with `unicode`, for JSON or D-Bus. Unlike `to_string`, this escapes no control character.
    pub fn to_unicode(&self) -> String {
        unicode(self.bytes()).into_owned()
    }

    pub fn bytes(&self) -> &[u8] {
        &self.0
    }

    pub fn path(&self) -> &Path {
        Path::new(OsStr::from_bytes(&self.0))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// For comparing with systemd's keywords. Anything that is not UTF-8 matches none.
    pub fn keyword(&self) -> &str {
        str::from_utf8(&self.0).unwrap_or("\u{fffd}")
    }
}

impl fmt::Display for Text {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&escape(&self.0))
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

/// An I/O error without its "(os error N)".
pub fn explain(error: &std::io::Error) -> String {
    let text = error.to_string();
    text.split(" (os error").next().unwrap_or(&text).to_lowercase()
}
