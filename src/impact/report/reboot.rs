//! The forecast of a reboot, which simulates the shutdown and the next boot, as text.
//!
//! A unit or a process tree that runs now is *lost* if the boot does not start it again. The
//! *verdict* is the opening summary, and a *finding* is a warning with a code and a fix.

use super::verdict::reboot_verdict;
use crate::host::{Host, UnitId};
use crate::impact::reboot::RebootForecast;
use crate::impact::wording::boot::describe_return_at_boot;
use crate::output::doc::{Doc, labelled, line};
use crate::output::finding_text;
use crate::text::words;

/// Lays out the whole answer: the verdict, then what starts and what is unknown, and then the
/// findings, which name all that is lost.
pub fn full_report(host: &Host, reboot: &RebootForecast) -> Doc {
    let (answer, verdict) = reboot_verdict(host, reboot);
    let mut doc = vec![line(answer.into(), verdict)];
    if !reboot.boot.newly_started.is_empty() {
        let units = words::full_list(&short_names(&reboot.boot.newly_started));
        doc.push(labelled("Down now, and started by the boot: ", units));
    }
    doc.extend(unknown_lines(host, reboot));
    doc.extend(finding_text::list_findings(&reboot.findings));
    doc
}

fn short_names(units: &[UnitId]) -> Vec<String> {
    units.iter().map(|unit| unit.short_name().to_owned()).collect()
}

/// Lists the units whose return is unknown. Units with the same reason share a line.
fn unknown_lines(host: &Host, reboot: &RebootForecast) -> Doc {
    // Each unit comes with one of its processes whose return is unknown.
    let units_by_reason = words::group_by_key(reboot.uncertain_units.iter().map(|(unit, pid)| {
        let returns = reboot.boot.process_verdict(*pid, unit);
        let why = returns.map(|returns| describe_return_at_boot(host, returns));
        (why.unwrap_or_default(), host.short_unit_name(unit))
    }));
    units_by_reason
        .into_iter()
        .map(|(why, units)| labelled("Unknown: ", format_args!("{}: {why}", words::list(&units))))
        .collect()
}
