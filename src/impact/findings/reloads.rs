//! A reload whose signal ends a main process.

use crate::forecast::affected::Affected;
use crate::forecast::blows::{Blow, Impact, Jolt};
use crate::forecast::reload;
use crate::host::{ActiveState, Pid, ServiceType, UnitId};
use crate::output::finding::{Code, Finding, Severity};
use crate::output::fixes::unitscope_on;
use crate::query::Inquiry;
use crate::query::roles::Role;
use crate::text::words;

/// For some later reload. The unit files tell whether it has one, and cost PID 1 nothing more.
pub fn of(q: &Inquiry, unit: &UnitId) -> Option<Finding> {
    q.state(unit).filter(|state| state.active == ActiveState::Active)?;
    let (main, files) = (q.run(unit)?.main?, q.files(unit)?);
    let may_have_one = files.changed_since_load != Some(false)
        || files.files.iter().any(|file| file.has_reload != Some(false))
        || q.stop_settings(unit)?.service_type == Some(ServiceType::NotifyReload);
    let loaded = may_have_one.then(|| q.reload(unit))??;
    let impacts = q.if_permitted(|| reload::impacts(q, unit, loaded));
    impacts.iter().filter(|(pid, _)| *pid == main).find_map(|(_, impact)| {
        let finding = kills(q, unit, main, impact)?;
        let is_only_likely = matches!(impact, Impact::Jolt(_));
        Some(if is_only_likely && files.is_packaged() { finding.only_info() } else { finding })
    })
}

/// For a reload that is about to happen.
pub fn in_forecast(q: &Inquiry, affected: &Affected) -> Vec<Finding> {
    let finding = |(pid, impact): (&Pid, &Impact)| {
        let (unit, _) = q.led_by(*pid).filter(|(_, role)| *role == Role::Main)?;
        Some(Finding { severity: Severity::Critical, ..kills(q, unit, *pid, impact)? })
    };
    affected.impacts.iter().filter_map(finding).collect()
}

fn kills(q: &Inquiry, unit: &UnitId, main: Pid, impact: &Impact) -> Option<Finding> {
    let (signal, why) = match impact {
        Impact::Blow(Blow::Reload(signal)) => (signal, "neither catches nor ignores it"),
        Impact::Jolt(Jolt::UsuallyExitsOn(signal)) => (signal, "is of a kind that exits on it"),
        Impact::Blow(_) | Impact::Jolt(_) | Impact::Brush(_) => return None,
    };
    let message = format!(
        "A reload sends {signal} to {}, the main process of {unit}, which {why}.",
        q.label(main)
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
                words::shell_line(&unitscope_on(q.host, "restart", unit))
            )),
    )
}
