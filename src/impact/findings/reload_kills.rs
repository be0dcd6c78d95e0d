//! The `reload-kills` finding: the signal that a reload sends ends a main process.

use crate::forecast::affected::AffectedUnits;
use crate::forecast::direct_effects::{DirectEffect, FatalEffect, PossiblyFatalEffect};
use crate::host::{Pid, UnitId};
use crate::output::finding::{Code, Finding, Severity};
use crate::output::fixes::unitscope_for_unit;
use crate::query::Inquiry;
use crate::query::roles::Role;
use crate::text::words;

/// The finding for a reload that is fatal to the main process.
pub const RELOAD_KILLS: Code = Code {
    rank: 230,
    name: "reload-kills",
    label: Some("reload kills"),
    severity: Severity::Warning,
    documentation: "A reload sends a signal that is fatal to the service's main process, or on \
        which that kind of program is known to exit. Restart the service instead, and correct \
        ExecReload. This is critical in the forecast of a reload. `check` reports it as a warning, \
        or as info if the program is only known to exit and the unit comes from a package.",
};

/// Returns a finding for each main process that a simulated reload ends or may end. The findings
/// are critical, because the reload is about to happen.
pub fn check(inquiry: &Inquiry, affected: &AffectedUnits) -> Vec<Finding> {
    let mut findings = Vec::new();
    for (pid, effect) in &affected.direct_effects {
        if let Some((unit, Role::Main)) = inquiry.unit_with_main_or_control(*pid)
            && let Some(warning) = finding(inquiry, unit, *pid, effect)
        {
            findings.push(Finding { severity: Severity::Critical, ..warning });
        }
    }
    findings
}

/// Returns the finding for an effect on the unit's main process, or `None` if the effect is not a
/// signal that is known or likely to be fatal.
pub fn finding(
    inquiry: &Inquiry,
    unit: &UnitId,
    main: Pid,
    effect: &DirectEffect,
) -> Option<Finding> {
    let (signal, reaction) = match effect {
        DirectEffect::Kills(FatalEffect::Reload(signal)) => {
            (signal, "neither catches nor ignores it")
        }
        DirectEffect::MayKill(PossiblyFatalEffect::UsuallyExitsOn(signal)) => {
            (signal, "is of a kind that exits on it")
        }
        DirectEffect::Kills(_) | DirectEffect::MayKill(_) | DirectEffect::Harmless(_) => {
            return None;
        }
    };

    let message = format!(
        "A reload sends {signal} to {}, the main process of {unit}, which {reaction}.",
        inquiry.label(main)
    );
    let mut finding = Finding::new(RELOAD_KILLS, unit, message).pids([main]);
    if signal.is_clean_exit() {
        finding.evidence.push(format!(
            "systemd counts death by {signal} as success, so Restart=on-failure does not apply."
        ));
    }
    let restart = words::shell_line(&unitscope_for_unit(inquiry.host, "restart", unit));
    Some(finding.advice(format!(
        "Use `{restart}` instead. For good, remove ExecReload=, or have it send a signal that the \
         program handles."
    )))
}
