//! Styled lines, independent of where they are shown. All text passes through `Line::add`, which escapes it.

use std::fmt::{Display, Write};

use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

use super::finding::Severity;
use crate::forecast::fate::FateKind;
use crate::query::roles::Role;
use crate::text::{escape, is_printable};

/// Room for a row of `tree`, so that ten thousand of them are not each grown several times.
const USUAL_SPAN: usize = 56;

/// Colour only ever repeats a word.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Tone {
    #[default]
    Plain,
    Strong,
    Dim,
    Bad,
    Warn,
    Good,
    Accent,
}

impl From<FateKind> for Tone {
    fn from(fate: FateKind) -> Self {
        match fate {
            FateKind::Dies => Self::Bad,
            FateKind::AtRisk | FateKind::Unknown => Self::Warn,
            FateKind::Survives => Self::Good,
        }
    }
}

impl From<Role> for Tone {
    fn from(role: Role) -> Self {
        if role.is_stray() { Self::Warn } else { Self::Plain }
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

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Line {
    spans: Vec<(Tone, String)>,
    /// How far its continuation lines are indented. `None` for a table row, which is cut instead.
    hang: Option<usize>,
    /// It is to be pasted, so a terminal gets it in one piece.
    is_verbatim: bool,
}

pub type Doc = Vec<Line>;

fn width_of(text: &str) -> usize {
    if text.is_ascii() { text.len() } else { text.width() }
}

pub fn line(tone: Tone, text: impl Display) -> Line {
    Line { spans: Vec::new(), hang: Some(0), is_verbatim: false }.add(tone, text)
}

pub fn plain(text: impl Display) -> Line {
    line(Tone::Plain, text)
}

/// A label, with text that wraps beside it.
pub fn labelled(label: impl Display, text: impl Display) -> Line {
    line(Tone::Dim, label).hanging().add(Tone::Plain, text)
}

impl Line {
    /// The span to go on with in this tone.
    fn span(&mut self, tone: Tone) -> &mut String {
        if self.spans.last().is_none_or(|(last, _)| *last != tone) {
            self.spans.push((tone, String::with_capacity(USUAL_SPAN)));
        }
        let last = self.spans.len() - 1;
        &mut self.spans[last].1
    }

    pub fn add(mut self, tone: Tone, text: impl Display) -> Self {
        let span = self.span(tone);
        let start = span.len();
        let _ = write!(span, "{text}");
        if !is_printable(&span[start..]) {
            let raw = span.split_off(start);
            span.push_str(&escape(raw.as_bytes()));
        }
        self
    }

    fn pad(mut self, tone: Tone, columns: usize) -> Self {
        self.span(tone).extend(std::iter::repeat_n(' ', columns));
        self
    }

    pub fn then(mut self, other: Self) -> Self {
        self.spans.extend(other.spans);
        self
    }

    /// What is added from here on wraps under this point.
    pub fn hanging(mut self) -> Self {
        self.hang = Some(self.width());
        self
    }

    pub fn verbatim(mut self) -> Self {
        self.is_verbatim = true;
        self
    }

    pub fn is_verbatim(&self) -> bool {
        self.is_verbatim
    }

    pub fn trimmed(mut self) -> Self {
        if let Some((_, last)) = self.spans.last_mut() {
            last.truncate(last.trim_end().len());
        }
        self
    }

    pub fn spans(&self) -> &[(Tone, String)] {
        &self.spans
    }

    pub fn width(&self) -> usize {
        self.spans.iter().map(|(_, text)| width_of(text)).sum()
    }

    fn characters(&self) -> impl Iterator<Item = (Tone, char)> {
        self.spans.iter().flat_map(|(tone, text)| text.chars().map(|character| (*tone, character)))
    }

    fn from_characters(characters: impl Iterator<Item = (Tone, char)>) -> Self {
        characters.fold(Self::default(), |line, (tone, character)| line.add(tone, character))
    }

    pub fn cut(&self, width: usize) -> Self {
        if self.width() <= width {
            return self.clone();
        }
        let mut used = 1;
        let fits = |(_, character): &(Tone, char)| {
            used += character.width().unwrap_or(0);
            used <= width
        };
        Self::from_characters(
            self.characters().take_while(fits).chain((width > 0).then_some((Tone::Dim, '…'))),
        )
    }

    pub fn fit(&self, width: usize) -> Vec<Self> {
        let Some(hang) = self.hang.filter(|_| self.width() > width && width >= 8) else {
            return vec![self.cut(width)];
        };
        let hang = if hang > width / 2 { 2 } else { hang };
        let (mut lines, characters): (Vec<Self>, Vec<(Tone, char)>) =
            (Vec::new(), self.characters().collect());
        let mut rest = &characters[..];
        while !rest.is_empty() {
            let indent = if lines.is_empty() { 0 } else { hang };
            let mut used = indent;
            let fitting = rest
                .iter()
                .take_while(|(_, character)| {
                    (used += character.width().unwrap_or(0), used <= width).1
                })
                .count();
            let is_break = |at: &usize| rest[*at].1 == ' ' && (*at > hang || !lines.is_empty());
            // A command in backquotes stays on one line if it fits, so that it can be pasted.
            let is_in_a_command = |at: usize| {
                rest[at..].iter().filter(|(_, character)| *character == '`').count() % 2 == 1
            };
            let mut breaks = (1..=fitting).rev().filter(is_break);
            let end = if fitting == rest.len() {
                fitting
            } else {
                let outside = breaks.clone().find(|at| !is_in_a_command(*at));
                outside.or_else(|| breaks.next()).unwrap_or(fitting)
            };
            lines.push(Self::from_characters(
                std::iter::repeat_n((Tone::Plain, ' '), indent).chain(rest[..end].iter().copied()),
            ));
            rest = &rest
                [end + rest[end..].iter().take_while(|(_, character)| *character == ' ').count()..];
        }
        lines
    }
}

pub fn fit(doc: &[Line], width: usize) -> Doc {
    doc.iter().flat_map(|line| line.fit(width)).collect()
}

pub type Cell = (Tone, String);

pub fn cell(tone: impl Into<Tone>, text: impl Display) -> Cell {
    (tone.into(), text.to_string())
}

/// Aligns the rows under a header line. A heading that begins with '>' is set flush right.
pub fn table(headings: &[&str], rows: Vec<Vec<Cell>>, indent: usize, gap: usize) -> Doc {
    let header =
        headings.iter().map(|heading| cell(Tone::Dim, heading.trim_start_matches('>'))).collect();
    let rows: Vec<Vec<Cell>> = std::iter::once(header).chain(rows).collect();
    let widest = |column: usize| {
        rows.iter()
            .filter_map(|row| row.get(column))
            .map(|(_, text)| width_of(text))
            .max()
            .unwrap_or(0)
    };
    let widths: Vec<usize> = (0..headings.len() - 1).map(widest).chain([0]).collect();
    let lay_out = |row: Vec<Cell>| {
        let (mut line, mut pending) = (Line::default(), indent);
        for (((tone, text), width), heading) in row.into_iter().zip(&widths).zip(headings) {
            let padding = width.saturating_sub(width_of(&text));
            let (before, after) =
                if heading.starts_with('>') { (pending + padding, 0) } else { (pending, padding) };
            line = line.pad(tone, before).add(tone, text);
            pending = after + gap;
        }
        line
    };
    rows.into_iter().map(lay_out).collect()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::text::is_unprintable;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn wrapping_keeps_every_character_within_the_width(text in "[a-z日 \x1b\n]{0,120}", width in 8..60usize) {
            let line = labelled("label ", &text);
            let visible = |lines: &[Line]| lines.iter().flat_map(Line::characters).map(|(_, c)| c).filter(|c| *c != ' ').collect::<String>();
            let lines = line.fit(width);
            prop_assert!(lines.iter().all(|line| line.width() <= width));
            prop_assert_eq!(visible(&lines), visible(&[line]));
            prop_assert!(!visible(&lines).contains(is_unprintable));
        }
    }
}
