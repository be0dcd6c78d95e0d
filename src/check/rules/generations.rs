//! Two generations after an upgrade: leftovers, duplicates, and a daemon outside its unit.

use crate::host::{Pid, UnitId};
use crate::impact::wording::role::explain_role;
use crate::output::finding::{Code, Finding};
use crate::output::fixes::{argv, systemctl_on, unitscope, unitscope_on};
use crate::query::Inquiry;
use crate::query::instances::running_elsewhere;
use crate::query::known_programs;
use crate::query::programs;
use crate::query::rescues;
use crate::query::roles::{Role, RoleEvidence};
use crate::query::strays;
use crate::text::{Text, words};

pub fn of(inquiry: &Inquiry, unit: &UnitId) -> Vec<Finding> {
    let mut findings = leftovers(inquiry, unit, &|_| true);

    let outside = running_elsewhere(inquiry, unit);
    if let Some(process) = outside.first().and_then(|pid| inquiry.host.process(*pid)) {
        // That is what `promote --at-boot` was asked for.
        let is_intended = rescues::stands_in_for(inquiry, outside[0], unit);
        let message = format!(
            "{unit} is not running, but its command is: {} in {}.",
            inquiry.labels(&outside),
            process.unit
        );
        let finding = Finding::new(Code::RunsOutsideUnit, unit, message)
            .evidence(ports(inquiry, &outside))
            .pids(outside);
        let finding = finding.advice(format!(
            "End that process, then `{}`. Until then systemd neither supervises nor stops it.",
            words::shell_line(&systemctl_on(inquiry.host, "start", unit))
        ));
        findings.push(if is_intended { finding.only_info() } else { finding });
    }
    findings
}

fn ports(inquiry: &Inquiry, pids: &[Pid]) -> Vec<String> {
    let held = |pid: &Pid| {
        let addresses: Vec<&Text> = inquiry
            .optional(|| inquiry.descriptors(*pid))?
            .listeners
            .iter()
            .filter(|found| found.port.is_some())
            .map(|found| &found.address)
            .collect();
        (!addresses.is_empty())
            .then(|| format!("{} holds {}.", inquiry.label(*pid), words::list(&addresses)))
    };
    pids.iter().filter_map(held).collect()
}

/// About the leftover trees whose root `remains`.
pub fn leftovers(inquiry: &Inquiry, unit: &UnitId, remains: &dyn Fn(Pid) -> bool) -> Vec<Finding> {
    let roots = strays::stray_roots(inquiry, unit);
    for orphan in roots.iter().filter(|root| root.evidence == RoleEvidence::StartedDuringRun) {
        // It is an orphan for want of a marker, which could have shown it to be a leftover.
        inquiry.if_permitted(|| inquiry.invocation(orphan.pid));
    }
    let roots = roots.into_iter().filter(|root| root.role == Role::Leftover && remains(root.pid));
    let (by_design, others): (Vec<_>, Vec<_>) =
        roots.partition(|root| known_programs::survives_by_design(inquiry, root.pid).is_some());
    let mut findings = Vec::new();
    if let Some(what) =
        by_design.first().and_then(|root| known_programs::survives_by_design(inquiry, root.pid))
    {
        let pids: Vec<Pid> = by_design.iter().map(|root| root.pid).collect();
        let message = format!(
            "{} outlived an earlier run of {unit}, as {what} is meant to.",
            inquiry.labels(&pids)
        );
        findings.push(
            Finding::new(Code::Leftover, unit, message)
                .pids(pids)
                .advice("Nothing to do.")
                .only_info(),
        );
    }
    if others.is_empty() {
        return findings;
    }
    let pids: Vec<Pid> = others.iter().map(|root| root.pid).collect();
    let duplicates: Vec<(Pid, Pid)> =
        programs::duplicates(inquiry, unit).into_iter().filter(|(old, _)| remains(*old)).collect();
    let evidence = others.iter().flat_map(|root| {
        explain_role(inquiry, root)
            .into_iter()
            .map(|sentence| format!("{}: {sentence}", inquiry.label(root.pid)))
    });
    let message = format!(
        "{} {} on from an earlier run of {unit}.",
        inquiry.labels(&pids),
        words::agree(&pids, "lives", "live")
    );
    let wanted: Vec<Pid> =
        pids.iter().copied().filter(|pid| duplicates.iter().all(|(old, _)| old != pid)).collect();
    let finding = Finding::new(Code::Leftover, unit, message)
        .evidence(evidence)
        .evidence(ports(inquiry, &pids))
        .pids(pids);
    findings.push(if wanted.is_empty() {
        finding.run(unitscope_on(inquiry.host, "reap", unit))
    } else {
        let reap = words::shell_line(
            &[unitscope_on(inquiry.host, "reap", unit), argv("", &wanted)].concat(),
        );
        finding
            .run(unitscope(inquiry.host, "move", &wanted))
            .advice(format!("That keeps what is wanted. If it is not: `{reap}`."))
    });
    if let Some((_, current)) = duplicates.first() {
        let old: Vec<Pid> = duplicates.iter().map(|(old, _)| *old).collect();
        let message = format!(
            "Two generations of {} are running: {} from an earlier run, beside {}.",
            unit.short(),
            inquiry.labels(&old),
            inquiry.label(*current)
        );
        let finding = Finding::new(Code::DuplicateInstance, unit, message)
            .evidence(["Both may answer the same request.".to_owned()]);
        findings.push(
            finding
                .evidence(ports(inquiry, &[&old[..], &[*current]].concat()))
                .pids(old)
                .run(unitscope_on(inquiry.host, "reap", unit)),
        );
    }
    findings
}
