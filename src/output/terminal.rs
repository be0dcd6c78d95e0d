//! What the terminal can show, and how a command prints a document to a terminal or a pipe.

use std::borrow::Cow;
use std::io::{self, BufWriter, Write};
use std::os::fd::AsFd;

use anstream::stream::RawStream;
use anstream::{AutoStream, ColorChoice};
use anstyle::{AnsiColor, Style};

use super::doc::{Line, Tone};

/// Lines are not fitted to a terminal that reports fewer columns than this.
const MIN_TERMINAL_WIDTH: usize = 40;

const WRITE_BUFFER_BYTES: usize = 64 << 10;

/// What the terminal can show, according to the environment variables.
#[derive(Clone, Copy, Debug)]
pub struct TerminalCapabilities {
    /// Whether to use colour. anstream decides, unless `--color` has.
    pub has_colour: bool,
    /// Whether the terminal shows symbols outside ASCII.
    pub has_unicode: bool,
    /// Whether the terminal can move its cursor, as the live screen needs. `TERM=dumb` cannot.
    pub can_move_cursor: bool,
}

impl TerminalCapabilities {
    /// Returns the capabilities for what is written to `output`.
    pub fn detect(output: &impl RawStream) -> Self {
        let term = non_empty_variable("TERM").unwrap_or_default();
        let locale = ["LC_ALL", "LC_CTYPE", "LANG"]
            .into_iter()
            .find_map(non_empty_variable)
            .unwrap_or_default()
            .to_lowercase();
        Self {
            has_colour: AutoStream::choice(output) != ColorChoice::Never,
            // The fonts of the Linux console lack most symbols.
            has_unicode: (locale.contains("utf-8") || locale.contains("utf8")) && term != "linux",
            can_move_cursor: term != "dumb",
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
/// Only a terminal gets wrapping. In a pipe, each line stays whole. A verbatim line is a
/// command to be pasted, so it is never wrapped and none of its characters is replaced.
pub fn print(doc: &[Line], output: impl RawStream + AsFd) -> io::Result<()> {
    let capabilities = TerminalCapabilities::detect(&output);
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
        if capabilities.has_colour {
            let style = style(*tone);
            write!(output, "{style}{text}{style:#}")?;
        } else {
            output.write_all(text.as_bytes())?;
        }
    }
    output.write_all(b"\n")
}

fn style(tone: Tone) -> Style {
    match tone {
        Tone::Plain => Style::new(),
        Tone::Strong => Style::new().bold(),
        Tone::Dim => Style::new().dimmed(),
        Tone::Bad => AnsiColor::Red.on_default().bold(),
        Tone::Warn => AnsiColor::Yellow.on_default(),
        Tone::Good => AnsiColor::Green.on_default(),
        Tone::Accent => AnsiColor::Cyan.on_default(),
    }
}
