//! Lists every finding code, which is the name of a kind of warning such as `crash-loop`, and holds
//! the prose of the manual's page about the codes.
//!
//! `docs/findings.md` is generated from this file and from the documentation of each code. To
//! regenerate it, run `INSTA_UPDATE=always cargo test --test offline findings_page`.

use std::collections::BTreeSet;

use super::rules::RULES;
use crate::impact::findings::CODES;
use crate::output::finding::Code;

/// The opening of the manual's page, in Markdown.
pub const INTRODUCTION: &str = "A finding is something that unitscope warns of. A critical \
    finding or a warning makes the exit status 1, unless you name its code with `--ignore CODE`. \
    A critical finding also stops an action with `--yes`, unless you name its code with `--allow \
    CODE`.\n\n\
    A command in a Fix can be pasted as it is. It starts with `sudo` if your shell is not \
    root's, and names the binary by its path if your PATH does not lead to it.\n\n\
    ![The Findings view](../screenshots/findings.png)";

const FORECAST_INTRODUCTION: &str = "`impact` and the actions report these codes, also for a \
    crash or a reload that ends in a stop. `check` also reports `restart-kills-orphans`, \
    `package-manager-inside`, `condition-false`, `cannot-start` and `port-held` for each \
    service.\n\n\
    `filters-dropped` and the codes from `broken-pipe` on are hazards: ways in which a process \
    can still come to harm after a move, or things that it loses by moving. The codes from \
    `broken-pipe` to `removed-ipc` also appear in a forecast, though not for a unit's own \
    process that is meant to end with the unit. In the plan of a restart or a stop, a hazard is \
    critical if the job would harm a rescued process in spite of its move.";

const CHECK_INTRODUCTION: &str = "`check` reports these codes. A finding about a failure gives \
    systemd's result, the command and its status, the units that are down with it, and the last \
    log lines.\n\n\
    systemd reports some things only in the journal: most rejected values, unknown keys outside \
    versions 247 to 257, a closed socket, a cycle, and a timeout that a restart has since \
    cleared. Those findings and the log lines are missing if you may not read the journal or it \
    has been rotated away, and the answer still counts as complete.";

/// A part of the manual's page.
pub struct CatalogSection {
    pub title: &'static str,
    /// The Markdown that comes before the section's first code.
    pub introduction: &'static str,
    /// The section's codes, in the order of their ranks.
    pub codes: BTreeSet<Code>,
}

/// Returns every code once, sorted by rank, which is the order in which findings are shown.
pub fn all_codes() -> impl Iterator<Item = Code> {
    let codes: BTreeSet<Code> =
        CODES.iter().copied().chain(RULES.iter().map(|rule| rule.code)).collect();
    codes.into_iter()
}

/// Returns the sections of the manual's page: first the codes that `impact/findings/` defines, and
/// then those that `check/rules/` defines.
pub fn sections() -> [CatalogSection; 2] {
    let (of_forecasts, of_rules) = all_codes().partition(|code| CODES.contains(code));
    [
        CatalogSection {
            title: "About a forecast or a plan",
            introduction: FORECAST_INTRODUCTION,
            codes: of_forecasts,
        },
        CatalogSection {
            title: "About the host",
            introduction: CHECK_INTRODUCTION,
            codes: of_rules,
        },
    ]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_and_ranks_are_unique() {
        let (mut names, mut ranks) = (BTreeSet::new(), BTreeSet::new());
        for code in all_codes() {
            assert!(names.insert(code.name), "Two codes are named {code}.");
            assert!(ranks.insert(code.rank), "{code} has the rank of another code.");
        }
    }
}
