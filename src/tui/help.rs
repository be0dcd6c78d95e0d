//! The page that `?` opens: every key binding, and then the glossary of the words on the screen.

use super::glossary::SECTIONS;
use super::keys::{BINDINGS, KeyGroup};
use crate::output::doc::{Doc, Line, Tone, line, plain};

/// The groups of keys with their titles, in the order of the page.
const GROUP_TITLES: [(KeyGroup, &str); 5] = [
    (KeyGroup::Change, "Change. Each of these only opens a plan"),
    (KeyGroup::InPlan, "In a plan"),
    (KeyGroup::Look, "Look"),
    (KeyGroup::Arrange, "Arrange"),
    (KeyGroup::Navigate, "Get around"),
];

/// Returns the text of the help.
pub fn page() -> Doc {
    let mut doc = vec![line(
        Tone::Dim,
        "The words on the screen are explained below the keys: G goes there.",
    )];

    for (group, title) in GROUP_TITLES {
        doc.extend([plain(""), line(Tone::Strong, title)]);
        for binding in BINDINGS.iter().filter(|binding| binding.group == group) {
            let keys: Vec<String> = binding.key_names().collect();
            doc.push(entry(&keys.join(" "), binding.help));
        }
    }

    for section in SECTIONS {
        doc.extend([plain(""), line(Tone::Strong, section.title)]);
        doc.extend(section.entries.iter().map(|(word, meaning)| entry(word, meaning)));
    }
    doc
}

fn entry(term: &str, meaning: &str) -> Line {
    line(Tone::Accent, format_args!("  {term:<15}")).hanging().add(Tone::Plain, meaning)
}
