//! Splits a unit file into lines exactly as systemd does, so that line numbers agree with
//! systemd's.

use crate::collect::secrets::is_showable_key;
use crate::text::Text;

const LINE_ENDINGS: &[u8] = b"\n\r\0";
const BYTE_ORDER_MARK: &[u8] = b"\xef\xbb\xbf";

/// A line of a unit file with its continuation lines joined to it.
pub struct LogicalLine {
    /// The number of the physical line on which this line starts, counted from 1.
    pub number: u32,
    pub bytes: Vec<u8>,
}

/// Returns the lines of a file without their endings. systemd ends a line at LF, CR or NUL.
pub fn physical_lines(mut rest: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || {
        if rest.is_empty() {
            return None;
        }
        let length = rest.iter().position(|byte| LINE_ENDINGS.contains(byte)).unwrap_or(rest.len());
        let (line, after) = rest.split_at(length);
        rest = &after[ending_length(after)..];
        Some(line)
    })
}

/// Returns the length of the line ending at the start of `text`. One ending can have each of LF, CR
/// and NUL once, and nothing after a NUL.
fn ending_length(text: &[u8]) -> usize {
    let ending = text.iter().enumerate().take_while(|(index, byte)| {
        let before = &text[..*index];
        LINE_ENDINGS.contains(byte) && !before.contains(byte) && !before.contains(&0)
    });
    ending.count()
}

/// Returns the lines that systemd parses: comments are dropped, and continuations are joined.
pub fn logical_lines(file: &[u8]) -> Vec<LogicalLine> {
    let mut lines: Vec<LogicalLine> = Vec::new();
    let mut is_continued = false;
    let mut has_seen_mark = false;
    for (number, mut line) in (1..).zip(physical_lines(file)) {
        // Comments are recognised before the byte order mark is removed, as in systemd.
        if matches!(line.trim_ascii_start().first(), Some(b'#' | b';')) {
            continue;
        }
        if !has_seen_mark && let Some(unmarked) = line.strip_prefix(BYTE_ORDER_MARK) {
            line = unmarked;
            has_seen_mark = true;
        }

        if !is_continued {
            lines.push(LogicalLine { number, bytes: Vec::new() });
        }
        // An even number of backslashes at the end only escape each other.
        is_continued = line.iter().rev().take_while(|byte| **byte == b'\\').count() % 2 == 1;
        if let Some(joined) = lines.last_mut() {
            joined.bytes.extend_from_slice(line);
            if is_continued {
                joined.bytes.pop();
                joined.bytes.push(b' ');
            }
        }
    }
    lines
}

impl LogicalLine {
    /// Returns the key that the line sets, or `None` if the line has no key that is safe to show.
    pub fn key(&self) -> Option<Text> {
        let (key, _) = str::from_utf8(&self.bytes).ok()?.split_once('=')?;
        Some(key.trim_ascii()).filter(|key| is_showable_key(key)).map(Text::from)
    }
}
