//! Merges the findings that have one cause, so that the text tells that cause once. The JSON and
//! the counts keep every finding.

use rustc_hash::FxHashMap;

use super::finding::{Cause, Code, Finding, Severity, SharedCause};
use crate::host::UnitId;
use crate::text::{Text, words};

/// The findings of one cause, as the text shows them.
pub struct FindingGroup {
    /// The finding that names the cause, with the worst severity of the group.
    pub finding: Finding,
    /// The codes of the findings that only follow from it.
    pub further_codes: Vec<Code>,
    /// How many units share the cause.
    pub unit_count: usize,
}

/// What the findings of a group have in common.
#[derive(Clone, PartialEq, Eq, Hash)]
enum GroupKey<'f> {
    /// They are the finding at this position, and its consequences.
    Root(usize),
    /// They have this code, severity and cause, and their fixes begin with these words.
    Shared(Code, Severity, &'f SharedCause, &'f [Text], &'f [String]),
    /// They are about processes, and have this code and predicate.
    SharedByProcesses(Code, &'f str),
}

/// Returns a group for each cause, in the order in which the causes first appear.
pub fn group_by_cause(findings: &[Finding]) -> Vec<FindingGroup> {
    let mut by_code_and_unit: FxHashMap<(Code, &UnitId), Vec<usize>> = FxHashMap::default();
    for (position, finding) in findings.iter().enumerate() {
        if let Some(unit) = &finding.unit {
            by_code_and_unit.entry((finding.code, unit)).or_default().push(position);
        }
    }
    // A finding that no other finding explains is its own cause.
    let cause_of = |position: usize| {
        let Cause::FollowsFrom(code, unit) = &findings[position].cause else {
            return position;
        };
        let mut causes = by_code_and_unit.get(&(*code, unit)).into_iter().flatten().copied();
        causes.find(|cause| explains(&findings[*cause], &findings[position])).unwrap_or(position)
    };
    let keyed = findings.iter().enumerate().map(|(position, finding)| {
        let key = match &finding.cause {
            // A consequence can have consequences of its own.
            Cause::Own | Cause::FollowsFrom(..) => GroupKey::Root(cause_of(cause_of(position))),
            Cause::Shared(cause) => {
                let (command, _) = split_fix(finding, cause);
                GroupKey::Shared(finding.code, finding.severity, cause, command, &finding.advice)
            }
            Cause::SharedByProcesses { predicate, .. } => {
                GroupKey::SharedByProcesses(finding.code, predicate)
            }
        };
        (key, finding)
    });
    let groups = words::group_by_key(keyed).into_iter().map(|(key, members)| match key {
        GroupKey::Root(root) => with_consequences(&findings[root], &members),
        GroupKey::Shared(_, _, cause, ..) => for_all_units(cause, &members),
        GroupKey::SharedByProcesses(_, predicate) => for_all_processes(predicate, &members),
    });
    groups.collect()
}

fn explains(cause: &Finding, consequence: &Finding) -> bool {
    // A finding without a process is explained only by a finding about another unit.
    let is_related = !consequence.pids.is_empty() || consequence.unit != cause.unit;
    matches!(cause.cause, Cause::Own | Cause::FollowsFrom(..))
        && is_related
        && consequence.pids.iter().all(|pid| cause.pids.contains(pid))
}

/// Returns the fix's command without the words that differ from unit to unit, and those words.
fn split_fix<'f>(finding: &'f Finding, cause: &SharedCause) -> (&'f [Text], &'f [Text]) {
    let argv = finding.fix_argv.as_deref().unwrap_or_default();
    argv.split_at(argv.len().saturating_sub(cause.operand_count))
}

/// Merges a finding with its consequences. A consequence keeps its message only if it is worse than
/// its cause.
fn with_consequences(root: &Finding, members: &[&Finding]) -> FindingGroup {
    let mut finding = root.clone();
    let mut further_codes = Vec::new();
    for member in members {
        if member.severity < root.severity {
            finding.severity = finding.severity.min(member.severity);
            finding.evidence.push(member.message.clone());
        }
        if member.code != root.code && !further_codes.contains(&member.code) {
            further_codes.push(member.code);
        }
    }
    FindingGroup { finding, further_codes, unit_count: 1 }
}

/// Merges the findings of several units into one that names them all, with one fix.
fn for_all_units(cause: &SharedCause, members: &[&Finding]) -> FindingGroup {
    let mut finding = members[0].clone();
    if members.len() > 1 {
        let units = members.iter().filter_map(|member| member.unit.as_ref());
        let names: Vec<String> = units.map(|unit| unit.short_name().to_owned()).collect();
        finding.message = format!("{} {}.", words::full_list(&names), cause.predicate);
        finding.evidence.clear();
        if let Some(argv) = &mut finding.fix_argv {
            argv.extend(members[1..].iter().flat_map(|it| split_fix(it, cause).1).cloned());
        }
    }
    FindingGroup { finding, further_codes: Vec::new(), unit_count: members.len() }
}

/// Merges the findings about processes in several units into one that names all the processes.
fn for_all_processes(predicate: &str, members: &[&Finding]) -> FindingGroup {
    let mut finding = members[0].clone();
    if members.len() > 1 {
        let labels = members.iter().flat_map(|member| match &member.cause {
            Cause::SharedByProcesses { labels, .. } => labels.clone(),
            _ => Vec::new(),
        });
        finding.message = format!("{} {predicate}.", words::full_list(&labels.collect::<Vec<_>>()));
    }
    FindingGroup { finding, further_codes: Vec::new(), unit_count: members.len() }
}
