//! The words and symbols on the screen, each with the explanation that the help page (`?`) gives.
//!
//! docs/screen.md repeats every entry, and the test below checks that.

/// A part of the glossary.
pub struct Section {
    pub title: &'static str,
    /// Each word, with its meaning.
    pub entries: &'static [(&'static str, &'static str)],
}

/// The glossary, in the order of the help.
pub const SECTIONS: &[Section] = &[
    Section {
        title: "Words: in the lists",
        entries: &[
            (
                "2 would die",
                "A restart of this unit would end two other daemons, because they are in its cgroup",
            ),
            ("old code", "An upgrade has replaced what it runs, and it has not been restarted"),
            (
                "finding",
                "Something that is wrong or risky. Any other note beside a unit is one: f explains it",
            ),
            ("!", "A finding names this process"),
            ("*", "You have marked it"),
            ("7×", "Seven identical workers in one row. An action on the row is for all of them"),
            ("+5", "Five processes are folded into this row, which shows the worst of their fates"),
            (
                "nohup",
                "It was started with nohup. That guards against a hang-up, and not against systemd",
            ),
            ("detached", "It left its parent in some other way, as a daemon does"),
            (
                "cgroup",
                "The kernel's list of a unit's processes. Whatever they start stays on it, even with nohup",
            ),
            ("KillMode", "The unit's setting that says which of its processes a stop ends"),
            (
                "scope",
                "A unit around processes that were running already. A move makes one, and it ends at reboot",
            ),
        ],
    },
    Section {
        title: "Words: what a process is to its unit",
        entries: &[
            ("main", "The process that systemd started and watches"),
            ("worker", "A descendant of the main process"),
            ("helper", "The unit's start launched it beside the main process, and will again"),
            ("control", "A start, stop or reload command that is running now"),
            ("member", "A process of a unit that has no main process"),
            (
                "orphan",
                "Started from within the unit and left to itself. The unit's stop still reaches it",
            ),
            ("leftover", "A process from an earlier run of the unit"),
        ],
    },
    Section {
        title: "Words: what would happen to it",
        entries: &[
            ("dies", "It ends. That is red only where you may not expect it"),
            ("at-risk", "Something may end or break it, such as losing the reader of its output"),
            ("survives", "systemd does not end it, and nothing else was found that would"),
            ("unknown", "What decides it could not be read"),
        ],
    },
];

#[cfg(test)]
mod tests {
    #[test]
    fn the_manual_lists_every_word() {
        let manual = include_str!("../../docs/screen.md");
        for (word, meaning) in super::SECTIONS.iter().flat_map(|section| section.entries) {
            let row = format!("| `{word}` | {meaning} |");
            assert!(manual.contains(&row), "docs/screen.md lacks: {row}");
        }
    }
}
