//! The *verdict* on a simulated reboot, which answers "Can I reboot?" with yes, no or unknown.
//!
//! A unit or a program that runs now is *lost* if the boot does not start it again.

use super::go_ahead::GoAhead;
use crate::host::{Host, UnitId};
use crate::impact::findings::lost_at_reboot::LOST_AT_REBOOT;
use crate::impact::findings::package_manager_inside::PACKAGE_MANAGER_INSIDE;
use crate::impact::findings::run_in_progress::RUN_IN_PROGRESS;
use crate::impact::reboot::RebootForecast;
use crate::text::words;

/// Returns the answer, and the sentences that give it.
pub fn reboot_verdict(host: &Host, reboot: &RebootForecast) -> (GoAhead, String) {
    if reboot.effects.has_unknown_jobs() {
        return (GoAhead::Unknown, "Unknown: systemd's state could not be read.".into());
    }
    let harms = describe_harms(host, reboot);
    let uncertain = uncertain_units(host, reboot);
    let (answer, reason) = if !harms.is_empty() {
        (GoAhead::No, format!("a reboot {}", words::join_clauses(&harms)))
    } else if !uncertain.is_empty() {
        (GoAhead::Unknown, format!("{} may not return after a reboot", words::list(&uncertain)))
    } else if !reboot.is_complete {
        (GoAhead::Unknown, "not everything that a reboot may lose could be read".into())
    } else {
        (GoAhead::Yes, "every service that runs now returns after a reboot".into())
    };

    let mut sentences = vec![format!("{answer}: {reason}.")];
    let delay = reboot.effects.stop_time.at_least;
    if !delay.is_zero() {
        sentences.push(format!("The shutdown takes at least {}.", words::duration(delay)));
    }
    (answer, sentences.join(" "))
}

/// Returns a clause for what is lost, and a clause for the work that is cut off.
fn describe_harms(host: &Host, reboot: &RebootForecast) -> Vec<String> {
    let mut harms = Vec::new();
    // A program that no unit starts is harder to bring back than a unit, so it is named first.
    let programs = reboot.lost_roots.iter().map(|pid| host.name(*pid));
    let lost: Vec<String> =
        programs.chain(reboot.lost_units.iter().map(|unit| unit.short_name().into())).collect();
    if !lost.is_empty() {
        harms.push(format!("loses {}", words::list(&lost)));
    }

    let mut cut_off = Vec::new();
    for finding in reboot.findings.iter().filter(|finding| finding.is_warning_or_worse()) {
        if finding.code == PACKAGE_MANAGER_INSIDE {
            cut_off.push(host.names(&finding.pids));
        } else if finding.code == RUN_IN_PROGRESS {
            cut_off.extend(finding.unit.as_ref().map(|unit| unit.short_name().to_owned()));
        }
    }
    if !cut_off.is_empty() {
        harms.push(format!("cuts off {}", words::list(&cut_off)));
    }
    harms
}

/// Names the units that may not return, whether or not they have a process.
fn uncertain_units(host: &Host, reboot: &RebootForecast) -> Vec<String> {
    let warned = reboot.findings.iter().filter(|finding| finding.code == LOST_AT_REBOOT);
    let mut units: Vec<&UnitId> = warned.filter_map(|finding| finding.unit.as_ref()).collect();
    units.extend(reboot.uncertain_units.iter().map(|(unit, _)| unit));
    units.sort_unstable();
    units.dedup();
    units.into_iter().map(|unit| host.short_unit_name(unit)).collect()
}
