//! The `leftover` rule: processes from an earlier run of a service (*leftovers*) are still in its
//! cgroup. Each tree of them is represented by its root, the topmost process.
//!
//! The fixes are `unitscope reap`, which ends leftovers, and `unitscope move`, which puts them into
//! a scope of their own. A *note* is a finding of severity info.

use super::duplicate_instance::DUPLICATE_INSTANCE;
use crate::check::checked_unit::CheckedUnit;
use crate::check::evidence::held_ports;
use crate::check::leftover_trees::LeftoverTrees;
use crate::host::{Pid, UnitId};
use crate::impact::wording::role::explain_role;
use crate::output::finding::{Code, Finding, Severity};
use crate::output::fixes::{argv, unitscope, unitscope_for_unit};
use crate::query::roles::Member;
use crate::query::{Inquiry, duplicates, program_behaviour};
use crate::text::words;

pub const LEFTOVER: Code = Code {
    rank: 310,
    name: "leftover",
    label: None,
    severity: Severity::Warning,
    documentation: "Processes from an earlier run of a service are still in its cgroup. Keep those \
        that you want with `unitscope move`, and end the others with `unitscope reap`. This is \
        only info for processes that are meant to outlive a run: container shims, SSH connections, \
        cron and at jobs, tmux and the like.",
};

/// Returns a note for the service's leftovers that are meant to stay, and a warning for the others.
pub(super) fn check(checked: &CheckedUnit) -> Vec<Finding> {
    check_leftovers(checked.inquiry, checked.unit, &|_| true)
}

/// Does the same as [`check`], but counts only the trees for whose root `remains` is true.
/// `unitscope reap` uses that to leave out the trees that it is about to end.
pub(in crate::check) fn check_leftovers(
    inquiry: &Inquiry,
    unit: &UnitId,
    remains: &dyn Fn(Pid) -> bool,
) -> Vec<Finding> {
    let trees = LeftoverTrees::find(inquiry, unit, remains);
    let mut findings = Vec::from_iter(note_by_design(inquiry, unit, &trees.by_design));
    if !trees.unintended.is_empty() {
        findings.push(warn_of_unintended(inquiry, unit, &trees.unintended));
    }
    findings
}

/// Returns the note for leftovers that are meant to outlive a run, or `None` if there are none.
fn note_by_design(inquiry: &Inquiry, unit: &UnitId, roots: &[Member]) -> Option<Finding> {
    let kind = program_behaviour::survives_by_design(inquiry, roots.first()?.pid)?;
    let pids: Vec<Pid> = roots.iter().map(|root| root.pid).collect();
    let message = format!(
        "{} outlived an earlier run of {unit}, as {kind} is meant to.",
        inquiry.labels(&pids)
    );
    Some(Finding::new(LEFTOVER, unit, message).pids(pids).advice("Nothing to do.").only_info())
}

/// Returns the warning for the other leftovers. One that runs the same program as the current run
/// is a duplicate, and should be ended. Any other may be wanted, and so should be moved.
fn warn_of_unintended(inquiry: &Inquiry, unit: &UnitId, roots: &[Member]) -> Finding {
    let pids: Vec<Pid> = roots.iter().map(|root| root.pid).collect();
    let duplicates = duplicates::duplicate_leftovers(inquiry, unit);
    let maybe_wanted: Vec<Pid> =
        pids.iter().copied().filter(|pid| duplicates.iter().all(|(old, _)| old != pid)).collect();

    let message = format!(
        "{} {} on from an earlier run of {unit}.",
        inquiry.labels(&pids),
        words::singular_or_plural(&pids, "lives", "live")
    );
    let role_evidence = roots.iter().flat_map(|root| {
        explain_role(inquiry, root)
            .into_iter()
            .map(|sentence| format!("{}: {sentence}", inquiry.label(root.pid)))
    });
    let finding = Finding::new(LEFTOVER, unit, message)
        .details(role_evidence)
        .follows_from(DUPLICATE_INSTANCE, unit)
        .evidence(held_ports(inquiry, &pids))
        .pids(pids);

    let reap = unitscope_for_unit(inquiry.host, "reap", unit);
    if maybe_wanted.is_empty() {
        return finding.fix_command(reap);
    }
    let reap = words::shell_line(&[reap, argv("", &maybe_wanted)].concat());
    finding
        .fix_command(unitscope(inquiry.host, "move", &maybe_wanted))
        .advice(format!("If nobody needs the leftovers, run `{reap}` instead."))
}
