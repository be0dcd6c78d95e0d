//! The screen's page that shows a unit's file and drop-ins, in the order that systemd reads them.

use crate::host::{FileText, UnitFiles, UnitId};
use crate::output::doc::{Doc, Line, Tone, line, plain};
use crate::query::Inquiry;
use crate::text::escape_invalid_utf8;

/// Lays out the page, which is empty if the list of the unit's files could not be read.
pub fn files_page(inquiry: &Inquiry, unit: &UnitId) -> Doc {
    let Some(unit_files) = inquiry.files(unit) else {
        return Doc::new();
    };
    if unit_files.files.is_empty() && unit_files.unloaded.is_empty() {
        return vec![plain(format_args!("{unit} has no unit file."))];
    }

    let mut doc = Doc::new();
    // systemd can set NeedDaemonReload on all units at once, so there is no warning if the files of
    // this unit are known to be unchanged.
    if unit_files.needs_reload && unit_files.changed_since_load != Some(false) {
        doc.push(line(
            Tone::Warn,
            "These are the files on disk. systemd goes by older ones until a daemon-reload.",
        ));
    }
    // A snapshot holds no file's text. That is expected, and does not make the page incomplete.
    let Some(texts) = inquiry.ignoring_gaps(|| inquiry.file_texts(unit)) else {
        for file in &unit_files.files {
            doc.push(line(Tone::Accent, format_args!("# {}", file.path)));
        }
        doc.push(line(Tone::Dim, "A snapshot has only the names of the files."));
        return doc;
    };
    for text in texts {
        if !doc.is_empty() {
            doc.push(plain(""));
        }
        doc.extend(file_section(unit_files, text));
    }
    doc
}

/// Styles one line of a unit file: a comment is dim, and a section header is strong.
pub fn highlight_line(text: &str) -> Line {
    let tone = match text.trim_start().chars().next() {
        Some('#' | ';') => Tone::Dim,
        Some('[') => Tone::Strong,
        _ => Tone::Plain,
    };
    line(tone, text.replace('\t', "    "))
}

/// Lays out one file under its path, and marks each line that systemd may ignore.
fn file_section(unit_files: &UnitFiles, text: &FileText) -> Doc {
    let mut heading = line(Tone::Accent, format_args!("# {}", text.path));
    if unit_files.unloaded.contains(&text.path) {
        heading = heading.add(Tone::Warn, "  (not loaded yet)");
    }
    let lines = match &text.lines {
        Ok(lines) => lines,
        Err(why) => {
            return vec![heading, line(Tone::Warn, format_args!("It cannot be shown: {why}."))];
        }
    };

    let loaded = unit_files.files.iter().filter(|file| file.path == text.path);
    let ignored_numbers: Vec<u32> =
        loaded.flat_map(|file| &file.ignored).map(|ignored| ignored.line).collect();
    let mut doc = vec![heading];
    for (number, content) in (1..).zip(lines) {
        let mut row = highlight_line(&escape_invalid_utf8(content.bytes()));
        if ignored_numbers.contains(&number) {
            row = row.add(Tone::Warn, "  <- systemd may ignore this line");
        }
        doc.push(row);
    }
    doc
}
