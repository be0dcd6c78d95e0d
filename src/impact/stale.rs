//! The reasons for which `--stale` does not restart a unit, although the unit runs code that has
//! been replaced on disk. Each reason is a clause that the report shows after the unit's name.
//!
//! An *essential* service is one whose restart takes other services, logins or the network down,
//! such as D-Bus. A *stray* is an orphan, which has detached from its service, or a leftover from
//! an earlier run.

use super::findings::stale_executable::{is_in_mid_run, is_only_in_strays, restart_harm};
use super::job::Forecast;
use super::old_code::EssentialService;
use super::wording::job::refusal_sentence;
use crate::host::{Edge, UnitFiles, UnitId, UnitKind};
use crate::output::finding::Finding;
use crate::query::{Inquiry, requests};

/// Returns a reason that is known without simulating the restart, or `None` if there is none.
/// `finding` is the unit's `stale-executable` finding, which lists the processes with old code.
pub(super) fn reason_to_skip(
    inquiry: &Inquiry,
    unit: &UnitId,
    finding: &Finding,
) -> Option<&'static str> {
    if let Some(service) = EssentialService::from_unit(unit) {
        Some(restart_harm(service))
    } else if unit.kind() == UnitKind::Scope {
        Some("a scope cannot be restarted")
    } else if is_only_in_strays(inquiry, finding) {
        Some("only its orphans or leftovers run old code")
    } else if is_in_mid_run(inquiry, unit) {
        Some("it is a one-off job in mid-run")
    } else if inquiry.files(unit).is_some_and(UnitFiles::is_transient) {
        Some("it is transient, and a restart would run its command once more")
    } else if serves_one_connection(inquiry, unit) {
        Some("it serves one connection, and ends with that")
    } else {
        None
    }
}

/// Returns a reason that only the simulated restart shows: systemd would refuse the job, or the job
/// would take along an essential service or a unit that `exceptions` covers.
pub(super) fn objection_in_forecast(
    inquiry: &Inquiry,
    forecast: &Forecast,
    exceptions: &[String],
) -> Option<String> {
    if let Some(refusal) = refusal_sentence(&forecast.named, &forecast.named.unit) {
        return Some(refusal);
    }
    let effects = &forecast.effects;
    for unit in effects.other_units().map(|affected| &affected.unit) {
        if let Some(service) = EssentialService::from_unit(unit) {
            return Some(format!("it takes {unit} along, and {}", restart_harm(service)));
        }
        if is_excepted(inquiry, unit, exceptions) {
            return Some(format!("it takes {unit} along, which --except names"));
        }
    }
    let mut at_risk = effects.other_units_at_risk().map(|at_risk| &at_risk.unit);
    let unit = at_risk.find(|unit| is_excepted(inquiry, unit, exceptions))?;
    Some(format!("it may take {unit} along, which --except names"))
}

/// Returns whether a name or a pattern of `--except` covers the unit. `postgresql` and the
/// template's own name also cover an instance such as `postgresql@15-main.service`.
pub(super) fn is_excepted(inquiry: &Inquiry, unit: &UnitId, exceptions: &[String]) -> bool {
    let template_prefix = unit.name().split_once('@').map(|(prefix, _)| prefix);
    exceptions.iter().any(|typed| {
        requests::refers_to(inquiry, typed, unit)
            || template_prefix == Some(typed.trim_end_matches(".service").trim_end_matches('@'))
    })
}

/// Returns whether the unit is an instance that a socket with `Accept=yes` started for a
/// connection.
pub fn serves_one_connection(inquiry: &Inquiry, unit: &UnitId) -> bool {
    unit.is_instance()
        && inquiry.dependencies(unit).is_some_and(|dependencies| {
            dependencies.units(Edge::TriggeredBy).any(|trigger| {
                trigger.kind() == UnitKind::Socket
                    && inquiry.setup(trigger).is_some_and(|setup| setup.accept)
            })
        })
}
