//! What the terminal can show, and printing a document on it.

use std::io::{self, BufWriter, IsTerminal, Write};
use std::os::fd::AsFd;

use super::doc::{Line, Tone};

#[derive(Clone, Copy, Debug)]
pub struct TerminalCapabilities {
    pub colour: bool,
    pub unicode: bool,
    /// False for TERM=dumb, which cannot move the cursor.
    pub screen: bool,
}

impl TerminalCapabilities {
    pub fn detect() -> Self {
        let variable = |name| std::env::var(name).ok().filter(|value| !value.is_empty());
        let terminal = variable("TERM").unwrap_or_default();
        let locale = ["LC_ALL", "LC_CTYPE", "LANG"]
            .into_iter()
            .find_map(variable)
            .unwrap_or_default()
            .to_lowercase();
        let screen = terminal != "dumb";
        Self {
            colour: screen && variable("NO_COLOR").is_none() && !terminal.starts_with("vt"),
            // The console's fonts lack most symbols.
            unicode: (locale.contains("utf-8") || locale.contains("utf8")) && terminal != "linux",
            screen,
        }
    }
}

/// Takes the place of a character in a locale that is not UTF-8.
pub fn ascii_for(character: char) -> char {
    match character {
        _ if character.is_ascii() => character,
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

/// Only a terminal gets colour and wrapping: in a pipe, one fact stays on one line.
pub fn print(doc: &[Line], output: impl Write + AsFd + IsTerminal) -> io::Result<()> {
    let abilities = TerminalCapabilities::detect();
    let is_terminal = output.is_terminal();
    let width = rustix::termios::tcgetwinsize(&output)
        .ok()
        .map(|size| usize::from(size.ws_col))
        .filter(|width| *width >= 40);
    let fit = |line: &Line, width| {
        if line.is_verbatim() { vec![line.clone()] } else { line.fit(width) }
    };
    let fitted =
        width.map(|width| doc.iter().flat_map(|line| fit(line, width)).collect::<Vec<_>>());
    let mut output = BufWriter::with_capacity(64 << 10, output);
    for line in fitted.as_deref().unwrap_or(doc) {
        for (tone, text) in line.spans() {
            let code = match tone {
                _ if !(is_terminal && abilities.colour) => "",
                Tone::Plain => "",
                Tone::Strong => "1",
                Tone::Dim => "2",
                Tone::Bad => "1;31",
                Tone::Warn => "33",
                Tone::Good => "32",
                Tone::Accent => "36",
            };
            let ascii = (!abilities.unicode && !text.is_ascii() && !line.is_verbatim())
                .then(|| text.chars().map(ascii_for).collect::<String>());
            let text = ascii.as_ref().unwrap_or(text);
            if code.is_empty() {
                output.write_all(text.as_bytes())
            } else {
                write!(output, "\x1b[{code}m{text}\x1b[0m")
            }?;
        }
        output.write_all(b"\n")?;
    }
    output.flush()
}
