//! Untrusted text in JSON: [`write`] makes it safe to print, and [`Bytes`] stores it without loss.

use std::io::{self, Write};

use serde::{Deserialize, Serialize};

use super::escape::{Text, is_unprintable};

/// Writes the value as one line of JSON, with every unprintable character escaped.
pub fn write(mut output: impl Write, value: &impl Serialize) -> io::Result<()> {
    value.serialize(&mut serde_json::Serializer::with_formatter(&mut output, EscapingFormatter))?;
    output.write_all(b"\n")
}

/// A compact formatter that also escapes C1 controls and bidirectional marks. JSON allows those
/// characters unescaped, but a terminal would act on them.
struct EscapingFormatter;

impl serde_json::ser::Formatter for EscapingFormatter {
    fn write_string_fragment<W: ?Sized + Write>(
        &mut self,
        writer: &mut W,
        fragment: &str,
    ) -> io::Result<()> {
        // Each part is a stretch of printable text, followed by at most one unprintable character.
        for part in fragment.split_inclusive(is_unprintable) {
            let printable = part.strip_suffix(is_unprintable).unwrap_or(part);
            writer.write_all(printable.as_bytes())?;
            for code_unit in part[printable.len()..].encode_utf16() {
                write!(writer, "\\u{code_unit:04x}")?;
            }
        }
        Ok(())
    }
}

/// The stored form of a [`Text`], which is an untrusted byte string. The form is a JSON string, or
/// an array of numbers if the bytes are not UTF-8.
#[derive(Serialize, Deserialize)]
#[serde(untagged)]
pub enum Bytes {
    Utf8(String),
    Raw(Vec<u8>),
}

impl From<&Text> for Bytes {
    fn from(text: &Text) -> Self {
        match String::from_utf8(text.bytes().to_vec()) {
            Ok(string) => Self::Utf8(string),
            Err(error) => Self::Raw(error.into_bytes()),
        }
    }
}

impl From<Bytes> for Text {
    fn from(bytes: Bytes) -> Self {
        match bytes {
            Bytes::Utf8(string) => string.into(),
            Bytes::Raw(bytes) => bytes.as_slice().into(),
        }
    }
}
