//! The `other-units-affected` finding: the job also stops or restarts units that the operator did
//! not name.

use crate::forecast::affected::{AffectedUnit, JobReason, UnitAtRisk};
use crate::forecast::effects::Effects;
use crate::host::{Edge, UnitId};
use crate::impact::wording::job::{describe_job_reason, describe_named_event};
use crate::impact::wording::start::describe_affected_unit;
use crate::output::finding::{Code, Finding, Severity};
use crate::query::Inquiry;
use crate::text::words;

/// The finding for a job that reaches units beyond the named ones.
pub const OTHER_UNITS_AFFECTED: Code = Code {
    rank: 120,
    name: "other-units-affected",
    label: None,
    severity: Severity::Warning,
    documentation: "The job also stops or restarts other units that have processes, or may do so. \
        Make sure that those units can go down now. If the named unit runs nothing itself and only \
        stands for its instances, as `postgresql.service` does for `postgresql@15-main`, those \
        instances do not count.",
};

/// Returns one finding that lists the other units that the event reaches or may reach.
pub fn check(inquiry: &Inquiry, effects: &Effects) -> Option<Finding> {
    let host = inquiry.host;
    let reached: Vec<&AffectedUnit> = effects
        .other_units()
        .filter(|affected| {
            !host.members(&affected.unit).is_empty()
                && !effects
                    .named
                    .iter()
                    .any(|named| is_umbrella_instance(inquiry, affected, &named.unit))
                && !is_login_side_effect(inquiry, affected)
        })
        .collect();
    let at_risk: Vec<&UnitAtRisk> = effects.other_units_at_risk().collect();

    let certain: Vec<&str> = reached.iter().map(|affected| affected.unit.name()).collect();
    let possible: Vec<&str> = at_risk.iter().map(|risk| risk.unit.name()).collect();
    let reach = match (certain.as_slice(), possible.as_slice()) {
        ([], []) => return None,
        (_, []) => format!("also reaches {}", words::list(&certain)),
        ([], _) => format!("may also reach {}", words::list(&possible)),
        _ => format!(
            "also reaches {}, and may reach {}",
            words::list(&certain),
            words::list(&possible)
        ),
    };
    let message = format!("A {} {reach}.", describe_named_event(&effects.named));

    let why_reached = reached.iter().map(|affected| {
        format!("{}: {}.", affected.net_action(), describe_affected_unit(host, affected))
    });
    let why_at_risk = at_risk.iter().map(|risk| {
        format!("{}: {}.", risk.unit.name(), describe_job_reason(host, &risk.unit, &risk.reason))
    });
    let finding = Finding::new(OTHER_UNITS_AFFECTED, &effects.named.first()?.unit, message)
        .details(why_reached.chain(why_at_risk))
        .advice("Make sure that those units can go down now.");
    Some(finding)
}

/// Returns whether the unit is only the login session that a service opened for itself through PAM,
/// or the manager of a user whose last session ends. Any daemons in there are reported separately.
fn is_login_side_effect(inquiry: &Inquiry, affected: &AffectedUnit) -> bool {
    match affected.reason {
        JobReason::SessionCloses(leader) => inquiry.unit_with_main_or_control(leader).is_some(),
        JobReason::LastSessionEnds(_) => true,
        _ => false,
    }
}

/// Returns whether `umbrella` only stands for the affected unit. For example, postgresql.service
/// runs nothing itself, and stands for its `postgresql@` instances.
fn is_umbrella_instance(inquiry: &Inquiry, affected: &AffectedUnit, umbrella: &UnitId) -> bool {
    let JobReason::Dependency(Edge::ConsistsOf | Edge::BoundBy | Edge::RequiredBy, source) =
        &affected.reason
    else {
        return false;
    };
    source == umbrella
        && affected
            .unit
            .name()
            .strip_prefix(umbrella.stem())
            .is_some_and(|rest| rest.starts_with('@'))
        && inquiry.host.members(umbrella).is_empty()
}
