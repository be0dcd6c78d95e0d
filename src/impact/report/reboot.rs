//! The forecast of a reboot, as text.

use super::verdict::reboot_verdict;
use crate::host::{Host, UnitId};
use crate::impact::reboot::RebootForecast;
use crate::impact::wording::boot::because;
use crate::output::doc::{Doc, Tone, labelled, line};
use crate::output::finding_text;
use crate::text::words;

/// Lays out the whole answer: the verdict, then what is lost, what starts and what is unknown, and
/// then the findings.
// RENAME full_report
pub fn whole(host: &Host, reboot: &RebootForecast) -> Doc {
    let is_all_clear =
        reboot.findings.is_empty() && reboot.unknown.is_empty() && !reboot.effects.is_blind();
    let tone = if is_all_clear { Tone::Good } else { Tone::Warn };
    let mut doc = vec![line(tone, reboot_verdict(reboot))];

    let mut lost = short_names(&reboot.lost_units);
    lost.extend(reboot.lost_roots.iter().map(|pid| host.label(*pid)));
    if !lost.is_empty() {
        doc.push(labelled("Lost: ", words::every(&lost)));
    }
    if !reboot.boot.starters.is_empty() {
        doc.push(labelled("Starts: ", words::every(&short_names(&reboot.boot.starters))));
    }
    doc.extend(unknown_lines(host, reboot));
    doc.extend(finding_text::all(&reboot.findings));
    doc
}

fn short_names(units: &[UnitId]) -> Vec<String> {
    units.iter().map(|unit| unit.short().to_owned()).collect()
}

/// Lists the units whose return is unknown. Units with the same reason share a line.
fn unknown_lines(host: &Host, reboot: &RebootForecast) -> Doc {
    let units_by_reason = words::grouped(reboot.unknown.iter().map(|(unit, pid)| {
        let returns = reboot.boot.of_process(*pid, unit);
        (returns.map(|returns| because(host, returns)).unwrap_or_default(), unit.short())
    }));
    units_by_reason
        .into_iter()
        .map(|(why, units)| labelled("Unknown: ", format_args!("{}: {why}", words::list(&units))))
        .collect()
}
