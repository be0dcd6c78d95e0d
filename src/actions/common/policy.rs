//! Whether a plan may be carried out: by this user, and with `--yes` in place of a question.
//!
//! A finding is one of the plan's warnings. `--yes` does not cover a critical finding, whose code
//! must also be given with `--allow`.

use std::collections::BTreeSet;

use super::plan::critical;
use crate::host::Host;
use crate::impact::findings::restart_kills_orphans::RESTART_KILLS_ORPHANS;
use crate::output::finding::{Code, Finding};
use crate::query::{ErrorCode, Refusal};
use crate::text::words;

/// Returns the error for an activity that only root may do, or `None` if unitscope runs as root. A
/// plan keeps the error as its blocker, so that the plan can still be shown. `activity` is the
/// subject of the message, such as "moving a process".
pub fn blocker_unless_root(host: &Host, activity: &str) -> Option<Refusal> {
    if host.machine.reader_uid == 0 {
        return None;
    }
    let message = format!("{activity} needs root; run unitscope with sudo");
    Some(Refusal::new(ErrorCode::NeedsRoot, message))
}

/// Returns the critical findings whose codes were not given with `--allow`.
pub fn not_allowed<'f>(
    findings: &'f [Finding],
    allowed: &[Code],
) -> impl Iterator<Item = &'f Finding> {
    critical(findings).filter(|finding| !allowed.contains(&finding.code))
}

/// Applies the rule of `--yes`: each critical finding must be allowed by its code.
/// `could_add_rescue` says that the command takes `--rescue` and was not given it.
pub fn check_findings(
    findings: &[Finding],
    allowed: &[Code],
    could_add_rescue: bool,
) -> Result<(), Refusal> {
    let Some(first) = not_allowed(findings, allowed).next() else {
        return Ok(());
    };
    let codes: BTreeSet<Code> =
        not_allowed(findings, allowed).map(|finding| finding.code).collect();
    let codes = Vec::from_iter(codes);
    let flags: Vec<String> = codes.iter().map(|code| format!("--allow {code}")).collect();
    // `--rescue` moves the endangered processes out of the unit, which removes this finding.
    let rescue =
        if first.code == RESTART_KILLS_ORPHANS && could_add_rescue { "--rescue, or " } else { "" };
    let message = format!(
        "--yes does not override {}. {} To go ahead, add {rescue}{}",
        words::list(&codes),
        first.message,
        flags.join(" ")
    );
    Err(Refusal::new(ErrorCode::CriticalFinding, message))
}
