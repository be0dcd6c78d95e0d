//! The commands that read the host and change nothing, other than `impact` and `check`.
//!
//! Each function resolves its arguments, analyses the host, and prints the answer. On a live host,
//! `Source::ask` runs its closure again and again, until every fact that the closure uses is read.
//! The answer's `unread` lists the facts that could not be read, which make the answer incomplete.

use std::io::{self, Write};
use std::path::Path;
use std::time::Duration;

use serde_json::json;

use super::exit_status::ExitStatus;
use super::invocation::{Invocation, is_standard_stream};
use super::print::{check_written, print_to_stderr};
use crate::collect::read_environment_values;
use crate::host::{Host, Pid, UnitId, UnitKind};
use crate::output::doc::{Doc, plain};
use crate::output::unread_text;
use crate::query::{ErrorCode, Inquiry, Refusal, names, units};
use crate::service_file;
use crate::source::Source;
use crate::store::snapshot;
use crate::text::{Text, time};
use crate::tree;
use crate::tree::unit_view::{self, UnitView};
use crate::why;
use crate::why::events::{self, WhyQuery};

/// The pause before a snapshot's second scan. CPU use is the difference between two scans.
const CPU_SAMPLE_INTERVAL: Duration = Duration::from_millis(100);

/// Runs `tree`, for the whole host or for `subject`, which is a unit, a container, a PID or a
/// `:PORT`.
pub fn tree(invocation: &mut Invocation, subject: Option<&str>) -> Result<ExitStatus, Refusal> {
    let mut named_units = None;
    if let Some(subject) = subject {
        let manager = invocation.manager()?;
        let resolved = invocation
            .source
            .ask(|inquiry| names::resolve_name_pid_or_port(inquiry, manager, subject));
        named_units = Some(resolved.value?);
    }
    let is_slice_named = subject.is_some_and(|subject| subject.rsplit('.').next() == Some("slice"));
    let answer = invocation
        .source
        .ask(|inquiry| unit_views(inquiry, named_units.as_deref(), is_slice_named));

    let host = invocation.source.host();
    let named_units = named_units.unwrap_or_default();
    invocation.print_answer(
        &answer.unread,
        || tree::json::tree(host, &answer.value),
        || {
            // The text omits an idle unit without processes, unless the operator named that unit.
            let shown: Vec<&UnitView> = (answer.value.iter())
                .filter(|view| view.has_something_to_show() || named_units.contains(&view.id))
                .collect();
            tree::report::tree(host, &shown)
        },
    )?;
    Ok(ExitStatus::from_unread(&answer.unread))
}

/// Returns the views of `named_units` and of the units below them, or of all units for `None`. A
/// slice that merely holds a process which the operator named is shown alone.
fn unit_views(
    inquiry: &Inquiry,
    named_units: Option<&[UnitId]>,
    is_slice_named: bool,
) -> Vec<UnitView> {
    let views: Vec<UnitView> = if let Some(named_units) = named_units {
        let units = named_units.iter().flat_map(|unit| {
            if unit.kind() == UnitKind::Slice && !is_slice_named {
                vec![unit.clone()]
            } else {
                units::units_within(inquiry, unit)
            }
        });
        units.map(|unit| unit_view::unit_view(inquiry, &unit)).collect()
    } else {
        let units = inquiry.listed_units();
        unit_view::prefetch_views(inquiry, &units);
        if !inquiry.has_no_needs() {
            // Facts are still to be read, and views that were built now would be thrown away.
            return Vec::new();
        }
        units.into_iter().map(|unit| unit_view::unit_view(inquiry, unit)).collect()
    };
    // The report looks each command line up in the `Host`. Asking for it here gets it read.
    for member in views.iter().flat_map(|view| &view.members) {
        inquiry.command(member.pid);
    }
    views
}

/// Runs `orphans`, which lists the processes that no longer descend from their service's main
/// process, and those that remain from an earlier run of their unit.
pub fn orphans(invocation: &mut Invocation) -> Result<ExitStatus, Refusal> {
    let answer = invocation.source.ask(tree::orphans::list_on_host);
    let host = invocation.source.host();
    invocation.print_answer(
        &answer.unread,
        || tree::json::orphans(host, &answer.value),
        || tree::report::orphans(host, &answer.value, answer.unread.is_empty()),
    )?;
    Ok(ExitStatus::from_unread(&answer.unread))
}

/// Runs `why`, which tells from the journal what ended `subject`: a unit, a program, a PID or the
/// listener on a `:PORT`. Without a subject, it lists what has ended lately.
pub fn why(
    invocation: &mut Invocation,
    subject: Option<&str>,
    since: Option<&str>,
) -> Result<ExitStatus, Refusal> {
    // An empty word is probably a shell variable that was never set.
    if subject == Some("") {
        return Err(Refusal::new(ErrorCode::Usage, "name a unit, a program, a PID or a :PORT"));
    }
    let subject = subject.unwrap_or_default();
    if subject.strip_prefix(':').is_some_and(|port| port.parse::<u16>().is_err()) {
        let message = format!("'{}' is not a port; the highest is :65535", Text::from(subject));
        return Err(Refusal::new(ErrorCode::Usage, message));
    }
    if let Source::Live(collector) = &mut invocation.source {
        collector.rely_on_journal();
    }
    let query = WhyQuery {
        subject,
        manager: invocation.manager()?,
        since: since.map(|text| parse_time(invocation.source.host(), text)).transpose()?,
    };
    let answer = invocation.source.ask(|inquiry| events::answer_query(inquiry, &query));

    let host = invocation.source.host();
    invocation.print_answer(
        &answer.unread,
        || why::json::answer(&answer.value),
        || why::report::text(host, subject, &answer.value, answer.unread.is_empty()),
    )?;
    Ok(ExitStatus::from_unread(&answer.unread))
}

/// Parses the value of `--since`. A relative time counts back from the host's clock, which in a
/// snapshot is the time when the snapshot was taken.
fn parse_time(host: &Host, text: &str) -> Result<u64, Refusal> {
    time::parse(text, host.clock.real, &jiff::tz::TimeZone::system()).ok_or_else(|| {
        let text = Text::from(text);
        Refusal::new(
            ErrorCode::Usage,
            format!("'{text}' is not a time; try 2h, yesterday, 03:00 or \"2026-03-01 03:00\""),
        )
    })
}

/// Runs `unit-file`, which prints a service file for a process.
pub fn unit_file(
    invocation: &mut Invocation,
    pid: Pid,
    with_environment: bool,
) -> Result<ExitStatus, Refusal> {
    let source = &mut invocation.source;
    // The file is first made without the environment, so that a bad PID fails before that is read.
    let mut answer = source.ask(|inquiry| service_file::service_file(inquiry, pid, None));
    if with_environment && answer.value.is_ok() {
        // Environment values can be secrets, so they are read here and never stored in the `Host`.
        let Source::Live(collector) = &*source else {
            return Err(Refusal::new(ErrorCode::Usage, "a snapshot holds no environment values"));
        };
        let values = read_environment_values(&collector.host, pid).map_err(|why| {
            Refusal::new(ErrorCode::Unreadable, format!("the environment of PID {pid}: {why}"))
        })?;
        answer = source.ask(|inquiry| service_file::service_file(inquiry, pid, Some(&values)));
    }

    let text = answer.value?;
    if !invocation.global.json {
        // The file is not printed as a document, since wrapped lines could not be pasted.
        check_written(io::stdout().write_all(text.as_bytes()))?;
    }
    // Without `--json`, the empty document leaves only the lines about unread facts to be printed.
    invocation.print_answer(&answer.unread, || json!({ "text": text }), Doc::new)?;
    Ok(ExitStatus::from_unread(&answer.unread))
}

/// Runs `snapshot`, which saves the host to a file or to standard output.
pub fn snapshot(
    invocation: &mut Invocation,
    file: &Path,
    with_logs: bool,
) -> Result<ExitStatus, Refusal> {
    let mut unread = Vec::new();
    if let Source::Live(collector) = &mut invocation.source {
        std::thread::sleep(CPU_SAMPLE_INTERVAL);
        collector.refresh();
        unread = collector.read_for_snapshot(with_logs);
        // Writing to a pipe can block for long, and systemd would queue signals on an unread
        // connection.
        collector.disconnect();
    }

    let host = invocation.source.host();
    if is_standard_stream(file) {
        check_written(snapshot::write(host, io::stdout().lock()))?;
        print_to_stderr(&unread_text::unread_lines(&unread));
    } else {
        let name = Text::from(file);
        snapshot::write_file(host, file)
            .map_err(|error| Refusal::new(ErrorCode::SnapshotFailed, format!("{name}: {error}")))?;
        let message = format!(
            "Saved {} units and {} processes, with their command lines, to {name}.",
            host.units.len(),
            host.processes.len()
        );
        invocation.print_answer(
            &unread,
            || json!({ "file": name.to_string() }),
            || vec![plain(message)],
        )?;
    }
    Ok(ExitStatus::from_unread(&unread))
}
