//! The plan and the result of `unitscope promote`, which turns a daemon that runs inside some other
//! unit into a service of its own, as text and as JSON.

use serde_json::{Value, json};

use super::plan::Promotion;
use super::restart::plan::RestartPlan;
use crate::actions::common::report::{PlanText, files_json, process_list};
use crate::actions::common::result::ActionResult;
use crate::actions::rescue::report::drain_line;
use crate::host::Host;
use crate::output::doc::{Doc, Line, Tone, labelled, line, plain};
use crate::output::finding::Finding;
use crate::output::json;
use crate::service_file::paths::ServicePaths;
use crate::text::words;

/// Returns the plan of `unitscope promote`.
pub fn text(host: &Host, promotion: &Promotion) -> PlanText {
    let mut doc = vec![
        plain("Promote ")
            .add(Tone::Strong, host.label(promotion.daemon().pid))
            .add(Tone::Plain, format_args!(" from {} to ", promotion.from))
            .add(Tone::Accent, &promotion.unit),
    ];
    if let Some(restart) = &promotion.restart {
        doc.extend(restart_text(promotion, restart));
    } else {
        doc.push(plain("The daemon keeps running, and becomes the service's main process."));
        doc.push(plain("The service's command is not tried until a crash, a restart or a boot."));
    }
    doc.extend(process_list(host, promotion.processes.iter().map(|id| id.pid)));
    doc.extend(promotion.drains.iter().map(|drain| drain_line(host, drain)));
    PlanText { before_findings: doc, after_findings: files_text(promotion) }
}

/// Returns the lines for a promotion that ends the daemon and starts the service at once.
fn restart_text(promotion: &Promotion, restart: &RestartPlan) -> Doc {
    let ports = promotion.ports.all();
    let on_ports =
        if ports.is_empty() { String::new() } else { format!(" on port {}", words::list(&ports)) };
    let downtime = "The daemon is restarted, and loses what it holds only in memory.";
    let rollback = format!(
        " If the service does not stay up{on_ports}, it is removed and the daemon is started \
         again as it was."
    );
    let timeout = words::duration(restart.stop_timeout);
    let signals = if restart.ignores_sigterm {
        format!("SIGTERM, then SIGKILL after {timeout}")
    } else {
        format!("SIGTERM. If it still runs after {timeout}, the promotion is withdrawn")
    };
    vec![line(Tone::Warn, downtime).add(Tone::Plain, rollback), labelled("End: ", signals)]
}

/// Returns the unit file under its path, and says where the environment goes.
fn files_text(promotion: &Promotion) -> Doc {
    let ServicePaths { unit_file, environment_file, .. } = ServicePaths::new(&promotion.unit);
    let mut doc = vec![plain(""), line(Tone::Strong, unit_file)];
    for text in promotion.unit_file.lines() {
        let tone = if text.starts_with('#') { Tone::Dim } else { Tone::Plain };
        doc.push(plain("  ").hanging().add(tone, text).verbatim());
    }
    let note =
        format!("Its environment goes to {environment_file}. systemd will reload all unit files.");
    doc.extend([plain(""), line(Tone::Dim, note)]);
    doc
}

/// Returns the verdict on a promotion that was rolled back.
pub fn rollback_headline() -> Line {
    line(Tone::Bad, "Not promoted: the service did not come up. The daemon has been started again.")
}

/// Returns the JSON of `unitscope promote`. A dry run has no result, and lists what is planned.
pub fn json(promotion: &Promotion, findings: &[Finding], result: Option<&ActionResult>) -> Value {
    let paths = ServicePaths::new(&promotion.unit);
    let planned_files = [&paths.unit_file, &paths.environment_file, &paths.link];
    let nothing_done = ActionResult::default();
    let outcome = result.unwrap_or(&nothing_done);
    json!({
        "unit": promotion.unit.name(),
        "text": outcome.unit_file.as_ref().unwrap_or(&promotion.unit_file),
        "files": files_json(&planned_files, result),
        "up": outcome.is_up,
        "tried": promotion.restart.is_some() && outcome.is_up.is_some(),
        "caveats": outcome.caveats,
        "rolled_back": outcome.is_rolled_back,
        "log": outcome.log,
        "findings": json::findings(findings),
    })
}
