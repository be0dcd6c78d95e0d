//! The `daemon-lost` rule: the recorder, `unitscope watch`, saw a daemon end with a job or a crash
//! that was not its own, and the daemon does not run again.

use std::collections::BTreeSet;

use crate::check::checked_unit::CheckedUnit;
use crate::host::{Loss, LossOccasion};
use crate::output::finding::{Code, Finding, Severity};
use crate::output::fixes::{NO_ARGUMENTS, as_root, systemctl_for_unit};
use crate::query::Inquiry;
use crate::query::losses::{self, Comeback};
use crate::text::{time, words};

pub const DAEMON_LOST: Code = Code {
    rank: 15,
    name: "daemon-lost",
    label: None,
    severity: Severity::Warning,
    documentation: "In the last day, the recorder saw a daemon end with a stop, a restart, a crash \
        or a shutdown that was not its own, and the daemon does not run again. The fix starts it, \
        but without its old environment. The finding clears when the daemon runs again as the \
        same user, or a service listens on its port. Only root sees this finding.",
};

/// Returns a finding for each missing daemon on the host.
pub(super) fn check_host(inquiry: &Inquiry) -> Vec<Finding> {
    findings(inquiry, losses::still_missing(inquiry, Comeback::Present))
}

/// Returns a finding for each missing daemon that ran in the unit, or that its end took along.
pub(super) fn check(checked: &CheckedUnit) -> Vec<Finding> {
    let CheckedUnit { inquiry, unit, .. } = *checked;
    let mut missing = losses::still_missing(inquiry, Comeback::Present);
    missing.retain(|loss| loss.unit == *unit || loss.home == *unit);
    findings(inquiry, missing)
}

/// Returns one finding for each daemon, although several jobs at once may be blamed for its loss.
fn findings(inquiry: &Inquiry, missing: Vec<&Loss>) -> Vec<Finding> {
    let mut seen = BTreeSet::new();
    let distinct = missing.into_iter().filter(|loss| seen.insert((loss.pid, &loss.name)));
    distinct.map(|loss| finding(inquiry, loss)).collect()
}

fn finding(inquiry: &Inquiry, loss: &Loss) -> Finding {
    let host = inquiry.host;
    let Loss { unit, home, .. } = loss;
    let occasion = match loss.occasion {
        LossOccasion::Job => format!("a stop or restart of {unit}"),
        LossOccasion::Crash => format!("the main process of {unit}"),
        LossOccasion::Shutdown => "the shutdown of the host".into(),
    };
    let when = time::describe_past(loss.at, host.clock.real);
    let message = format!("{} ended with {occasion} {when}, and is still down.", loss.label());

    let user = loss.uid.map(|uid| format!(" as {}", host.machine.user_name(uid)));
    let ports = (!loss.ports.is_empty()).then(|| format!(", on port {}", words::list(&loss.ports)));
    let place =
        format!("It ran{} in {home}{}.", user.unwrap_or_default(), ports.unwrap_or_default());
    let finding = Finding::new(DAEMON_LOST, unit, message).evidence([place]);
    if loss.was_main {
        finding.fix_command(systemctl_for_unit(host, "start", home))
    } else if loss.start_again_argv.is_empty() {
        let reason =
            loss.caveat.as_ref().map(|why| format!(" There is no command for that: {why}."));
        finding.advice(format!("Start it again as it was started.{}", reason.unwrap_or_default()))
    } else {
        let command = [as_root(host, "", NO_ARGUMENTS), loss.start_again_argv.clone()].concat();
        finding.fix_command(command).advice(
            "Add --setenv=NAME=VALUE for each variable that the daemon needs. For good, `unitscope promote` it.",
        )
    }
}
