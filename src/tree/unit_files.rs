//! A unit's file and its drop-ins, in the order in which systemd reads them.

use crate::host::{FileText, UnitFiles, UnitId};
use crate::output::doc::{Doc, Line, Tone, line, plain};
use crate::query::Inquiry;

pub fn page(inquiry: &Inquiry, unit: &UnitId) -> Doc {
    let Some(files) = inquiry.files(unit) else {
        return Doc::new();
    };
    if files.files.is_empty() && files.unloaded.is_empty() {
        return vec![plain(format_args!("{unit} has no unit file."))];
    }
    let mut doc = Doc::new();
    if files.needs_reload && files.changed_since_load != Some(false) {
        doc.push(line(
            Tone::Warn,
            "These are the files on disk. systemd goes by older ones until a daemon-reload.",
        ));
    }
    if let Some(texts) = inquiry.optional(|| inquiry.file_texts(unit)) {
        for text in texts {
            doc.extend((!doc.is_empty()).then(|| plain("")));
            doc.extend(file(files, text));
        }
    } else {
        doc.extend(
            files.files.iter().map(|file| line(Tone::Accent, format_args!("# {}", file.path))),
        );
        doc.push(line(Tone::Dim, "A snapshot has only the names of the files."));
    }
    doc
}

pub fn source_line(text: &str) -> Line {
    let tone = match text.trim_start().chars().next() {
        Some('#' | ';') => Tone::Dim,
        Some('[') => Tone::Strong,
        _ => Tone::Plain,
    };
    line(tone, text.replace('\t', "    "))
}

fn file(files: &UnitFiles, text: &FileText) -> Doc {
    let mut heading = line(Tone::Accent, format_args!("# {}", text.path));
    if files.unloaded.contains(&text.path) {
        heading = heading.add(Tone::Warn, "  (not loaded yet)");
    }
    let lines = match &text.lines {
        Ok(lines) => lines,
        Err(why) => {
            return vec![heading, line(Tone::Warn, format_args!("It cannot be shown: {why}."))];
        }
    };
    let loaded = files.files.iter().filter(|file| file.path == text.path);
    let ignored: Vec<u32> =
        loaded.flat_map(|file| &file.ignored).map(|ignored| ignored.line).collect();
    let rows = (1..).zip(lines).map(|(number, text)| {
        let row = source_line(&crate::text::unicode(text.bytes()));
        if ignored.contains(&number) {
            row.add(Tone::Warn, "  <- systemd may ignore this line")
        } else {
            row
        }
    });
    std::iter::once(heading).chain(rows).collect()
}
