//! A reload whose signal ends a main process.

use crate::forecast::affected::AffectedUnits;
use crate::forecast::direct_effects::{DirectEffect, FatalEffect, PossiblyFatalEffect};
use crate::forecast::reload;
use crate::host::{ActiveState, Pid, ServiceType, UnitId};
use crate::output::finding::{Code, Finding, Severity};
use crate::output::fixes::unitscope_on;
use crate::query::Inquiry;
use crate::query::roles::Role;
use crate::text::words;

/// For some later reload. The unit files tell whether it has one, and cost PID 1 nothing more.
pub fn of(inquiry: &Inquiry, unit: &UnitId) -> Option<Finding> {
    inquiry.state(unit).filter(|state| state.active == ActiveState::Active)?;
    let (main, files) = (inquiry.run(unit)?.main?, inquiry.files(unit)?);
    let may_have_one = files.changed_since_load != Some(false)
        || files.files.iter().any(|file| file.has_reload != Some(false))
        || inquiry.stop_settings(unit)?.service_type == Some(ServiceType::NotifyReload);
    let loaded = may_have_one.then(|| inquiry.reload(unit))??;
    let impacts = inquiry.if_permitted(|| reload::impacts(inquiry, unit, loaded));
    impacts.iter().filter(|(pid, _)| *pid == main).find_map(|(_, impact)| {
        let finding = kills(inquiry, unit, main, impact)?;
        let is_only_likely = matches!(impact, DirectEffect::MayKill(_));
        Some(if is_only_likely && files.is_packaged() { finding.only_info() } else { finding })
    })
}

/// For a reload that is about to happen.
pub fn in_forecast(inquiry: &Inquiry, affected: &AffectedUnits) -> Vec<Finding> {
    let finding = |(pid, impact): (&Pid, &DirectEffect)| {
        let (unit, _) = inquiry.led_by(*pid).filter(|(_, role)| *role == Role::Main)?;
        Some(Finding { severity: Severity::Critical, ..kills(inquiry, unit, *pid, impact)? })
    };
    affected.direct_effects.iter().filter_map(finding).collect()
}

fn kills(inquiry: &Inquiry, unit: &UnitId, main: Pid, impact: &DirectEffect) -> Option<Finding> {
    let (signal, why) = match impact {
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
        "A reload sends {signal} to {}, the main process of {unit}, which {why}.",
        inquiry.label(main)
    );
    let counts_as_success = signal.is_clean_exit().then(|| {
        format!(
            "systemd counts death by {signal} as success, so Restart=on-failure does not apply."
        )
    });
    Some(
        Finding::new(Code::ReloadKills, unit, message)
            .pids([main])
            .evidence(counts_as_success)
            .advice(format!(
                "Use `{}` instead. For good, remove ExecReload=, or have it send a signal that the program handles.",
                words::shell_line(&unitscope_on(inquiry.host, "restart", unit))
            )),
    )
}
