//! Styled text, independent of where it is shown.
//!
//! A [`Doc`] is a list of [`Line`]s, and a line is a list of spans, each with a [`Tone`]. Begin a
//! line with [`line()`], [`plain`] or [`labelled`] and extend it with [`Line::add`], or lay out
//! rows with [`table`]. `plain("")` is a blank line.
//!
//! ```text
//! let doc = vec![
//!     line(Tone::Strong, "web.service").add(Tone::Dim, " · ").add(Tone::Bad, "failed"),
//!     labelled("Held by: ", "mongod (812, sleeping) and redis (813, sleeping)"),
//! ];
//! ```
//!
//! A document has no width until it is shown. `fit(&doc, 40)` wraps the one above to:
//!
//! ```text
//! web.service · failed
//! Held by: mongod (812, sleeping) and
//!          redis (813, sleeping)
//! ```
//!
//! All text enters a line through `Line::add`, which escapes whatever is not printable. A process
//! name or a command line therefore cannot send control sequences to the operator's terminal.

use std::fmt::{Display, Write};
use std::iter;

use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

use super::finding::Severity;
use crate::forecast::fate::FateKind;
use crate::query::roles::Role;
use crate::text::{escape_unprintable, is_printable};

/// The initial capacity of a span, in bytes. A typical row of `tree` fits, so that ten thousand
/// rows are not each reallocated several times.
const SPAN_CAPACITY: usize = 56;

/// A line is cut, and not wrapped, when fewer columns than this are available.
const MIN_WRAP_WIDTH: usize = 8;

/// The indent of continuation lines when the requested indent would take over half the width.
const FALLBACK_INDENT: usize = 4;

/// The prefix of a table's heading that aligns the column to the right.
const RIGHT_ALIGNED: char = '>';

/// The emphasis of a span, which a terminal shows as a colour or a weight.
///
/// A tone only repeats what the words say, since a pipe and some terminals show no colour.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Tone {
    #[default]
    Plain,
    /// A heading or the subject of a line.
    Strong,
    /// A label, a separator or a secondary detail.
    Dim,
    /// A failure, a critical finding or an unexpected loss.
    Bad,
    /// A warning, or something that is uncertain.
    Warn,
    /// Good news.
    Good,
    /// Something to notice that is neither good nor bad, such as a command to run.
    Accent,
}

/// Colours what a forecast says will happen to a process.
impl From<FateKind> for Tone {
    fn from(fate: FateKind) -> Self {
        match fate {
            FateKind::Dies => Self::Bad,
            FateKind::AtRisk | FateKind::Unknown => Self::Warn,
            FateKind::Survives => Self::Good,
        }
    }
}

/// Highlights the strays: processes that no longer descend from their service's main process, or
/// that remain from an earlier run of their unit.
impl From<Role> for Tone {
    fn from(role: Role) -> Self {
        if role.is_orphan_or_leftover() { Self::Warn } else { Self::Plain }
    }
}

impl From<Severity> for Tone {
    fn from(severity: Severity) -> Self {
        match severity {
            Severity::Critical => Self::Bad,
            Severity::Warning => Self::Warn,
            Severity::Info => Self::Accent,
        }
    }
}

/// One line of styled text, which may take several rows once it is fitted to a width.
///
/// `Line::default()` is an empty line that is cut when it is too wide, as a table's row is. The
/// lines that [`line()`], [`plain`] and [`labelled`] return are wrapped instead.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Line {
    spans: Vec<(Tone, String)>,
    overflow: Overflow,
    /// Whether the line is meant to be pasted. See [`Line::verbatim`].
    is_verbatim: bool,
}

/// What happens to a line that is wider than the space for it.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
enum Overflow {
    /// The line ends early, with an ellipsis.
    #[default]
    Cut,
    /// The line continues on further rows, each indented by `indent` columns.
    Wrap { indent: usize },
}

/// A document: the lines of an answer, a page or a pane, from top to bottom.
pub type Doc = Vec<Line>;

/// Begins a line with `text` in `tone`. The line wraps to the left margin.
pub fn line(tone: Tone, text: impl Display) -> Line {
    Line { overflow: Overflow::Wrap { indent: 0 }, ..Line::default() }.add(tone, text)
}

/// Begins a line with unstyled text. The line wraps to the left margin.
pub fn plain(text: impl Display) -> Line {
    line(Tone::Plain, text)
}

/// Begins a line with a dim label, followed by text that wraps beside the label.
///
/// The label brings its own punctuation and space, as in `"Order: "`.
pub fn labelled(label: impl Display, text: impl Display) -> Line {
    line(Tone::Dim, label).hanging().add(Tone::Plain, text)
}

impl Line {
    /// Appends `text` in `tone`, and escapes any character that is not printable.
    pub fn add(mut self, tone: Tone, text: impl Display) -> Self {
        let span = self.open_span(tone);
        let start = span.len();
        // Writing to a `String` cannot fail.
        let _ = write!(span, "{text}");
        if !is_printable(&span[start..]) {
            let raw = span.split_off(start);
            span.push_str(&escape_unprintable(raw.as_bytes()));
        }
        self
    }

    /// Appends the spans of `tail`. The joined line overflows in the way that `self` does.
    pub fn append(mut self, tail: Self) -> Self {
        self.spans.extend(tail.spans);
        self
    }

    /// Sets a hanging indent: text that is added from now on wraps under the line's present end.
    pub fn hanging(mut self) -> Self {
        self.overflow = Overflow::Wrap { indent: self.width() };
        self
    }

    /// Marks the line as meant to be pasted, so that `terminal::print` neither wraps it nor
    /// replaces its characters. [`Line::fit`] itself ignores the mark.
    pub fn verbatim(mut self) -> Self {
        self.is_verbatim = true;
        self
    }

    /// Returns whether [`Line::verbatim`] has marked the line.
    pub fn is_verbatim(&self) -> bool {
        self.is_verbatim
    }

    /// Removes trailing white space.
    pub fn trimmed(mut self) -> Self {
        while self.spans.pop_if(|(_, text)| text.trim_end().is_empty()).is_some() {}
        if let Some((_, text)) = self.spans.last_mut() {
            text.truncate(text.trim_end().len());
        }
        self
    }

    /// Returns the line's pieces from left to right. Their text is already safe to print.
    pub fn spans(&self) -> &[(Tone, String)] {
        &self.spans
    }

    /// Returns the number of terminal columns that the line takes.
    pub fn width(&self) -> usize {
        self.spans.iter().map(|(_, text)| text_width(text)).sum()
    }

    /// Returns the line in at most `width` columns, ending in an ellipsis if text was removed.
    pub fn cut(&self, width: usize) -> Self {
        if self.width() <= width {
            return self.clone();
        }
        if width == 0 {
            return Self::default();
        }
        let kept = count_fitting(self.characters(), width - 1);
        Self::from_characters(self.characters().take(kept)).add(Tone::Dim, '…')
    }

    /// Returns the rows that show the line in `width` columns, by wrapping or by cutting it.
    pub fn fit(&self, width: usize) -> Vec<Self> {
        match self.overflow {
            Overflow::Wrap { indent } if self.width() > width && width >= MIN_WRAP_WIDTH => {
                self.wrap(width, if indent > width / 2 { FALLBACK_INDENT } else { indent })
            }
            _ => vec![self.cut(width)],
        }
    }

    /// Breaks the line into rows of at most `width` columns, and indents all but the first.
    fn wrap(&self, width: usize, hanging_indent: usize) -> Vec<Self> {
        let characters: Vec<(Tone, char)> = self.characters().collect();
        let mut rest = &characters[..];
        let mut rows = Vec::new();
        while !rest.is_empty() {
            // The first row is not broken at a space inside its label.
            let (indent, earliest_break) =
                if rows.is_empty() { (0, hanging_indent + 1) } else { (hanging_indent, 1) };
            let (row, tail) = rest.split_at(row_length(rest, width - indent, earliest_break));
            let padding = iter::repeat_n((Tone::Plain, ' '), indent);
            rows.push(Self::from_characters(padding.chain(row.iter().copied())));

            let spaces = tail.iter().take_while(|(_, character)| *character == ' ').count();
            rest = &tail[spaces..];
        }
        rows
    }

    /// Returns the last span to write to, after beginning a new span if the tone changes.
    fn open_span(&mut self, tone: Tone) -> &mut String {
        if self.spans.last().is_none_or(|(last_tone, _)| *last_tone != tone) {
            self.spans.push((tone, String::with_capacity(SPAN_CAPACITY)));
        }
        let last = self.spans.len() - 1;
        &mut self.spans[last].1
    }

    fn pad(mut self, tone: Tone, columns: usize) -> Self {
        self.open_span(tone).extend(iter::repeat_n(' ', columns));
        self
    }

    fn characters(&self) -> impl Iterator<Item = (Tone, char)> {
        self.spans.iter().flat_map(|(tone, text)| text.chars().map(|character| (*tone, character)))
    }

    fn from_characters(characters: impl Iterator<Item = (Tone, char)>) -> Self {
        characters.fold(Self::default(), |line, (tone, character)| line.add(tone, character))
    }
}

/// Returns the number of terminal columns that `text` takes.
fn text_width(text: &str) -> usize {
    if text.is_ascii() { text.len() } else { text.width() }
}

/// Returns how many of the leading characters fit in `columns`.
fn count_fitting(characters: impl Iterator<Item = (Tone, char)>, columns: usize) -> usize {
    let mut used = 0;
    characters
        .take_while(|(_, character)| {
            used += character.width().unwrap_or(0);
            used <= columns
        })
        .count()
}

/// Returns how many characters of `text` go on a row of `columns`.
///
/// The row ends at the last space that fits and whose index is at least `earliest_break`. A space
/// outside backquotes is preferred, so that a quoted command stays on one row and can be pasted.
/// Without any space, the row ends in the middle of a word.
fn row_length(text: &[(Tone, char)], columns: usize, earliest_break: usize) -> usize {
    let fitting = count_fitting(text.iter().copied(), columns);
    if fitting == text.len() {
        return fitting;
    }
    let mut spaces = (earliest_break..=fitting).rev().filter(|index| text[*index].1 == ' ');
    let unquoted = spaces.clone().find(|index| !is_inside_backquotes(&text[*index..]));
    unquoted.or_else(|| spaces.next()).unwrap_or(fitting)
}

/// Returns whether `rest`, the remainder of a line, begins between a pair of backquotes. An odd
/// number of backquotes in `rest` means that the first one closes a pair.
fn is_inside_backquotes(rest: &[(Tone, char)]) -> bool {
    rest.iter().filter(|(_, character)| *character == '`').count() % 2 == 1
}

/// Wraps or cuts each line of a document, so that no row is wider than `width` columns.
pub fn fit(doc: &[Line], width: usize) -> Doc {
    doc.iter().flat_map(|line| line.fit(width)).collect()
}

/// One cell of a [`table`]: its tone and its text.
pub type Cell = (Tone, String);

/// Makes a table cell. `tone` may also be a `FateKind`, a `Role` or a `Severity`.
pub fn cell(tone: impl Into<Tone>, text: impl Display) -> Cell {
    (tone.into(), text.to_string())
}

/// Lays out a table, and returns the header line followed by exactly one line for each row.
///
/// A heading that begins with `>` aligns its column to the right. The table is indented by `indent`
/// columns, and has `gap` columns between cells. The last column is not padded, so a caller can
/// add to a row. A row that is too wide is cut, unless the caller gives it a hanging indent.
pub fn table(headings: &[&str], rows: Vec<Vec<Cell>>, indent: usize, gap: usize) -> Doc {
    let header = headings
        .iter()
        .map(|heading| cell(Tone::Dim, heading.trim_start_matches(RIGHT_ALIGNED)))
        .collect();
    let rows: Vec<Vec<Cell>> = iter::once(header).chain(rows).collect();
    // The last column gets a width of 0, so that it is never padded.
    let widths: Vec<usize> =
        (0..headings.len() - 1).map(|column| column_width(&rows, column)).chain([0]).collect();

    let mut doc = Doc::with_capacity(rows.len());
    for row in rows {
        let mut line = Line::default();
        // Spaces are written only before a cell, so that no padding trails the last cell.
        let mut spaces = indent;
        for (((tone, text), width), heading) in row.into_iter().zip(&widths).zip(headings) {
            let padding = width.saturating_sub(text_width(&text));
            if heading.starts_with(RIGHT_ALIGNED) {
                line = line.pad(tone, spaces + padding).add(tone, text);
                spaces = gap;
            } else {
                line = line.pad(tone, spaces).add(tone, text);
                spaces = padding + gap;
            }
        }
        doc.push(line);
    }
    doc
}

/// Returns the width of the widest cell in a column.
fn column_width(rows: &[Vec<Cell>], column: usize) -> usize {
    let cells = rows.iter().filter_map(|row| row.get(column));
    cells.map(|(_, text)| text_width(text)).max().unwrap_or(0)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::text::is_unprintable;

    fn text_without_spaces(lines: &[Line]) -> String {
        let characters = lines.iter().flat_map(Line::characters).map(|(_, character)| character);
        characters.filter(|character| *character != ' ').collect()
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn wrapping_keeps_every_character_within_the_width(
            text in "[a-z日 \x1b\n]{0,120}",
            width in 8..60usize,
        ) {
            let line = labelled("label ", &text);
            let rows = line.fit(width);
            prop_assert!(rows.iter().all(|row| row.width() <= width));
            prop_assert_eq!(text_without_spaces(&rows), text_without_spaces(&[line]));
            prop_assert!(!text_without_spaces(&rows).contains(is_unprintable));
        }
    }
}
