//! The `check` command, which lists what is wrong with the whole host or with one unit, for the
//! operator or for a monitoring system.
//!
//! A finding is a warning or a note about the host, with a code and a fix. An answer's `unread`
//! lists the facts that could not be read.

use std::io::{self, Write};

use serde_json::json;

use super::arguments::{IgnoreOptions, MonitoringFormat};
use super::exit_status::ExitStatus;
use super::invocation::Invocation;
use super::print::{check_written, print_to_stderr};
use crate::check::monitoring::{self, NagiosState};
use crate::impact::findings::caller_inside::CALLER_INSIDE;
use crate::output::doc::plain;
use crate::output::finding::Finding;
use crate::output::{finding_text, json, unread_text};
use crate::query::{ErrorCode, Refusal, Unread};
use crate::tree::unit_view;

/// Runs `check`, for the unit called `unit_name` or else for the whole host.
pub fn run(
    invocation: &mut Invocation,
    unit_name: Option<&str>,
    format: Option<MonitoringFormat>,
    ignore: &IgnoreOptions,
) -> Result<ExitStatus, Refusal> {
    if format.is_some() && invocation.global.json {
        return Err(Refusal::new(ErrorCode::Usage, "give either --format or --json"));
    }
    let unit = unit_name.map(|name| invocation.resolve_unit(name)).transpose()?;
    let mut answer = invocation.source.ask(|inquiry| crate::check::check(inquiry, unit.as_ref()));
    if let Some(format) = format {
        // A monitoring system would raise an alarm for any finding that it is told of. That its own
        // agent runs inside some unit is no news about the host.
        answer.value.retain(|it| !ignore.codes.contains(&it.code) && it.code != CALLER_INSIDE);
        return answer_monitoring(format, &answer.value, &answer.unread);
    }

    let subject = match &unit {
        Some(unit) => unit.to_string(),
        None => invocation.source.host().machine.name.to_string(),
    };
    // The schedule (the unit's last result and next run) is asked for separately. If it cannot be
    // read, the check still counts as complete.
    let schedule = invocation
        .source
        .ask(|inquiry| unit_view::unit_view(inquiry, unit.as_ref()?).schedule)
        .value;

    let findings = &answer.value;
    invocation.print_answer(
        &answer.unread,
        || json!({ "findings": json::findings(findings) }),
        || {
            let mut doc = finding_text::check_report(&subject, findings, answer.unread.is_empty());
            if let Some(schedule) = schedule {
                // The schedule goes directly under the line that counts the findings.
                doc.insert(1, plain(schedule));
            }
            doc
        },
    )?;
    Ok(ExitStatus::from_findings(findings, ignore, &answer.unread))
}

fn answer_monitoring(
    format: MonitoringFormat,
    findings: &[Finding],
    unread: &[Unread],
) -> Result<ExitStatus, Refusal> {
    match format {
        MonitoringFormat::Nagios => {
            let (state, lines) = monitoring::nagios(findings, unread);
            print_lines(&lines)?;
            Ok(state.into())
        }
        MonitoringFormat::Prometheus => {
            print_lines(&monitoring::prometheus(findings, unread.is_empty()))?;
            print_to_stderr(&unread_text::unread_lines(unread));
            Ok(ExitStatus::Clear)
        }
    }
}

/// Tells Nagios that there is no answer, and why.
pub fn tell_nagios_of_error(error: &Refusal) -> ExitStatus {
    // The status is UNKNOWN also if the line cannot be written.
    let _ = print_lines(&[monitoring::nagios_summary(NagiosState::Unknown, error)]);
    NagiosState::Unknown.into()
}

/// Prints lines for a program to read, so without colour or wrapping.
fn print_lines(lines: &[String]) -> Result<(), Refusal> {
    check_written(writeln!(io::stdout(), "{}", lines.join("\n")))
}
