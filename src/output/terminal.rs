//! What the terminal can show, and how a command prints a document to a terminal or a pipe.

use std::borrow::Cow;
use std::io::{self, BufWriter, IsTerminal, Write};
use std::os::fd::AsFd;

use super::doc::{Line, Tone};

/// Lines are not fitted to a terminal that reports fewer columns than this.
const MIN_TERMINAL_WIDTH: usize = 40;

const WRITE_BUFFER_BYTES: usize = 64 << 10;

/// What the terminal can show, according to the environment variables.
#[derive(Clone, Copy, Debug)]
pub struct TerminalCapabilities {
    /// Whether the terminal shows colours, and `NO_COLOR` does not forbid them.
    pub has_colour: bool,
    /// Whether the terminal shows symbols outside ASCII.
    pub has_unicode: bool,
    /// Whether the terminal can move its cursor, as the live screen needs. `TERM=dumb` cannot.
    pub can_move_cursor: bool,
}

impl TerminalCapabilities {
    /// Reads the capabilities from `TERM`, `NO_COLOR` and the locale.
    pub fn detect() -> Self {
        let term = non_empty_variable("TERM").unwrap_or_default();
        let locale = ["LC_ALL", "LC_CTYPE", "LANG"]
            .into_iter()
            .find_map(non_empty_variable)
            .unwrap_or_default()
            .to_lowercase();
        let is_dumb = term == "dumb";
        Self {
            // Terminals such as vt100 and vt220 are monochrome.
            has_colour: !is_dumb
                && non_empty_variable("NO_COLOR").is_none()
                && !term.starts_with("vt"),
            // The fonts of the Linux console lack most symbols.
            has_unicode: (locale.contains("utf-8") || locale.contains("utf8")) && term != "linux",
            can_move_cursor: !is_dumb,
        }
    }
}

fn non_empty_variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

/// Returns the ASCII character that stands in for `character` on a terminal without Unicode.
pub fn ascii_for(character: char) -> char {
    if character.is_ascii() {
        return character;
    }
    match character {
        '─' | '·' => '-',
        '│' => '|',
        '┌' | '┐' | '┘' | '└' => '+',
        '▶' => '>',
        '×' => 'x',
        '…' => '~',
        '↑' => '^',
        '↓' => 'v',
        _ => '?',
    }
}

/// Prints a document to standard output or standard error.
///
/// Only a terminal gets colour and wrapping. In a pipe, each line stays whole. A verbatim line is a
/// command to be pasted, so it is never wrapped and none of its characters is replaced.
pub fn print(doc: &[Line], output: impl Write + AsFd + IsTerminal) -> io::Result<()> {
    let mut capabilities = TerminalCapabilities::detect();
    capabilities.has_colour &= output.is_terminal();
    let width = rustix::termios::tcgetwinsize(&output)
        .ok()
        .map(|size| usize::from(size.ws_col))
        .filter(|width| *width >= MIN_TERMINAL_WIDTH);

    let mut output = BufWriter::with_capacity(WRITE_BUFFER_BYTES, output);
    for line in doc {
        match width {
            Some(width) if !line.is_verbatim() => {
                for row in line.fit(width) {
                    write_line(&mut output, &row, capabilities)?;
                }
            }
            _ => write_line(&mut output, line, capabilities)?,
        }
    }
    output.flush()
}

fn write_line(
    output: &mut impl Write,
    line: &Line,
    capabilities: TerminalCapabilities,
) -> io::Result<()> {
    for (tone, text) in line.spans() {
        let text: Cow<str> = if capabilities.has_unicode || text.is_ascii() || line.is_verbatim() {
            Cow::Borrowed(text)
        } else {
            text.chars().map(ascii_for).collect()
        };
        match sgr_parameters(*tone) {
            Some(style) if capabilities.has_colour => write!(output, "\x1b[{style}m{text}\x1b[0m")?,
            _ => output.write_all(text.as_bytes())?,
        }
    }
    output.write_all(b"\n")
}

/// Returns the parameters of the ANSI escape sequence that shows a tone, or `None` for plain text.
fn sgr_parameters(tone: Tone) -> Option<&'static str> {
    match tone {
        Tone::Plain => None,
        Tone::Strong => Some("1"),  // bold
        Tone::Dim => Some("2"),     // faint
        Tone::Bad => Some("1;31"),  // bold red
        Tone::Warn => Some("33"),   // yellow
        Tone::Good => Some("32"),   // green
        Tone::Accent => Some("36"), // cyan
    }
}
