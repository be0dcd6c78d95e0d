//! The page that `?` opens: the dozen keys that matter, the words on the screen, and the other
//! keys.

use super::glossary::SECTIONS;
use super::keys::{BINDINGS, Binding, Intent, KeyGroup};
use crate::output::doc::{Doc, Line, Tone, line, plain};

/// The keys that the page opens on, which fit the smallest screen.
const MAIN_KEYS: [Intent; 12] = [
    Intent::NextPane,
    Intent::Open,
    Intent::Search,
    Intent::Findings,
    Intent::Log,
    Intent::Why,
    Intent::Move,
    Intent::Restart,
    Intent::Stop,
    Intent::Promote,
    Intent::Back,
    Intent::Quit,
];

/// Returns the text of the help. It leaves out the keys that the key bar of a plan explains, and
/// those that scroll as everywhere else.
pub fn page() -> Doc {
    let mut doc: Doc = MAIN_KEYS.into_iter().filter_map(Intent::binding).map(key_entry).collect();
    doc.extend([
        plain(""),
        line(Tone::Strong, "A key that changes the host only shows a plan, until you press y."),
        line(Tone::Dim, "The other keys and the words on the screen are below."),
        plain(""),
        line(Tone::Strong, "Other keys"),
    ]);
    let other_keys = BINDINGS.iter().filter(|binding| {
        matches!(binding.group, KeyGroup::Change | KeyGroup::Look | KeyGroup::Arrange)
            && !MAIN_KEYS.contains(&binding.intent)
    });
    doc.extend(other_keys.map(key_entry));

    for section in SECTIONS {
        doc.extend([plain(""), line(Tone::Strong, section.title)]);
        doc.extend(section.entries.iter().map(|(word, meaning)| entry(word, meaning)));
    }
    doc
}

fn key_entry(binding: &Binding) -> Line {
    entry(&binding.key_names().next().unwrap_or_default(), binding.help)
}

fn entry(term: &str, meaning: &str) -> Line {
    line(Tone::Accent, format_args!("  {term:<13}")).hanging().add(Tone::Plain, meaning)
}
