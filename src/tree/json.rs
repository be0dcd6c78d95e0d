//! The answers of `unitscope tree` and `unitscope orphans` as JSON. Scripts depend on the keys.
//!
//! An orphan is a process in a service's cgroup that no longer descends from the main process, and
//! a leftover is a process that remains from an earlier run of its unit. The type `Orphan` stands
//! for both.

use serde_json::{Value, json};

use super::orphans::Orphan;
use super::unit_view::UnitView;
use crate::host::Host;
use crate::output::json::{merged, process, word};

/// Returns the answer of `tree`: each unit with its processes.
pub fn tree(host: &Host, views: &[UnitView]) -> Value {
    json!({ "units": views.iter().map(|view| unit(host, view)).collect::<Value>() })
}

fn unit(host: &Host, view: &UnitView) -> Value {
    let processes = view.members.iter().map(|member| process(host, member.pid, member.role));
    json!({
        "name": view.id.name(),
        "manager_uid": view.id.manager.uid(),
        "activity": word(view.activity),
        "kill_mode": view.kill_mode.map(word),
        "schedule": view.schedule,
        "processes": processes.collect::<Value>(),
    })
}

/// Returns the answer of `orphans`: the root process of each orphan or leftover tree.
pub fn orphans(host: &Host, orphans: &[Orphan]) -> Value {
    json!({ "orphans": orphans.iter().map(|root| orphan(host, root)).collect::<Value>() })
}

/// Returns the usual object for a process, with these further keys: `how` the process was detached
/// from its parent, its `fate` if its unit is restarted or stopped, and whether the program is
/// meant to outlive its parent (`by_design`).
fn orphan(host: &Host, orphan: &Orphan) -> Value {
    let details = json!({
        "how": word(orphan.detachment),
        "evidence": orphan.evidence,
        "fate": word(orphan.fate),
        "by_design": orphan.is_by_design,
    });
    merged(process(host, orphan.pid, orphan.role), details)
}
