//! TODO

use super::orphans::Orphan;
use crate::host::Host;
use crate::output::json::{merged, process, word};
use crate::query::activity::UnitView;
use serde_json::Value;
use serde_json::json;

pub fn tree(host: &Host, views: &[UnitView]) -> Value {
    let unit = |view: &UnitView| {
        json!({
            "name": view.id.name(),
            "manager_uid": view.id.manager.uid(),
            "activity": word(view.activity),
            "kill_mode": view.kill_mode.map(word),
            "schedule": view.schedule,
            "processes": view.members.iter().map(|member| process(host, member.pid, member.role)).collect::<Value>(),
        })
    };
    json!({ "units": views.iter().map(unit).collect::<Value>() })
}

pub fn orphans(host: &Host, orphans: &[Orphan]) -> Value {
    let orphan = |orphan: &Orphan| {
        merged(
            process(host, orphan.pid, orphan.role),
            json!({ "how": word(orphan.how), "evidence": orphan.evidence, "fate": word(orphan.fate), "by_design": orphan.is_by_design }),
        )
    };
    json!({ "orphans": orphans.iter().map(orphan).collect::<Value>() })
}
