//! Text in JSON: safe to print, and whole when it is stored.

use std::io::{self, Write};

use serde::{Deserialize, Serialize};

use super::escape::{Text, is_unprintable};

/// JSON lets C1 controls and bidi marks stand raw, and a terminal would act on them.
struct Printable;

impl serde_json::ser::Formatter for Printable {
    fn write_string_fragment<W: ?Sized + Write>(
        &mut self,
        writer: &mut W,
        fragment: &str,
    ) -> io::Result<()> {
        for part in fragment.split_inclusive(is_unprintable) {
            let last = part.chars().next_back().filter(|last| is_unprintable(*last));
            writer.write_all(&part.as_bytes()[..part.len() - last.map_or(0, char::len_utf8)])?;
            for unit in last.into_iter().flat_map(|last| last.encode_utf16(&mut [0; 2]).to_vec()) {
                write!(writer, "\\u{unit:04x}")?;
            }
        }
        Ok(())
    }
}

pub fn write(mut output: impl Write, value: &impl Serialize) -> io::Result<()> {
    value.serialize(&mut serde_json::Serializer::with_formatter(&mut output, Printable))?;
    output.write_all(b"\n")
}

/// A string, or its bytes where they are not UTF-8.
#[derive(Serialize, Deserialize)]
#[serde(untagged)]
pub enum Bytes {
    Utf8(String),
    Raw(Vec<u8>),
}

impl From<&Text> for Bytes {
    fn from(text: &Text) -> Self {
        String::from_utf8(text.bytes().to_vec())
            .map_or_else(|error| Self::Raw(error.into_bytes()), Self::Utf8)
    }
}

impl From<Bytes> for Text {
    fn from(bytes: Bytes) -> Self {
        match bytes {
            Bytes::Utf8(text) => text.into(),
            Bytes::Raw(bytes) => bytes.as_slice().into(),
        }
    }
}
