//! The *verdict* on a simulated reboot: a short summary of what is lost, what is in doubt, what
//! starts, and how long the shutdown waits.
//!
//! A unit or a program that runs now is *lost* if the boot does not start it again.

use crate::impact::reboot::RebootForecast;
use crate::text::words;

/// Returns the verdict on a reboot, in up to four sentences.
pub fn reboot_verdict(reboot: &RebootForecast) -> String {
    if reboot.effects.has_unknown_jobs() {
        return "No forecast: systemd's state could not be read.".into();
    }
    let mut sentences = vec![describe_losses(reboot)];
    if !reboot.uncertain_units.is_empty() {
        let units = words::count(reboot.uncertain_units.len(), "unit", "units");
        sentences.push(format!("Whether {units} would return is unknown."));
    }
    let newly_started = &reboot.boot.newly_started;
    if !newly_started.is_empty() {
        let units = words::count(newly_started.len(), "unit", "units");
        let are = words::singular_or_plural(newly_started, "is", "are");
        sentences.push(format!("It starts {units} that {are} down now."));
    }
    let delay = reboot.effects.stop_time.at_least;
    if !delay.is_zero() {
        sentences.push(format!("The shutdown is held up for {}.", words::duration(delay)));
    }
    sentences.join(" ")
}

/// Counts the lost units and programs. A program is a process tree that is no part of a service,
/// and `lost_roots` has the topmost process of each.
fn describe_losses(reboot: &RebootForecast) -> String {
    let mut losses = Vec::new();
    if !reboot.lost_units.is_empty() {
        losses.push(words::count(reboot.lost_units.len(), "unit", "units"));
    }
    if !reboot.lost_roots.is_empty() {
        losses.push(words::count(
            reboot.lost_roots.len(),
            "program that no unit starts",
            "programs that no unit starts",
        ));
    }

    if !losses.is_empty() {
        format!("A reboot loses {}.", words::full_list(&losses))
    } else if reboot.uncertain_units.is_empty() {
        "A reboot loses nothing: every service that runs now starts again, at boot or on demand."
            .into()
    } else {
        "Nothing is known to be lost in a reboot.".into()
    }
}
