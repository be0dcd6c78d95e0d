//! The `impact` command, which forecasts what an event such as a restart, a logout or a reboot
//! would do to the host's units and processes. It changes nothing.
//!
//! This file chooses the kind of forecast that the arguments ask for, and prints it. The forecast's
//! findings (its warnings) and the facts that could not be read (`unread`) decide the exit status.

use super::arguments::{IgnoreOptions, ImpactArguments};
use super::exit_status::ExitStatus;
use super::invocation::{Invocation, single_unit_name};
use crate::forecast::scenario::Action;
use crate::host::UnitId;
use crate::impact::batch::BatchForecast;
use crate::impact::job::Forecast;
use crate::impact::reboot::RebootForecast;
use crate::impact::report;
use crate::query::{ErrorCode, Refusal, Unread};

/// Runs `impact`, for a reboot, a logout, one unit or a batch of units.
pub fn run(
    invocation: &mut Invocation,
    arguments: &ImpactArguments,
) -> Result<ExitStatus, Refusal> {
    let subject = &arguments.subject;
    if subject.reboot {
        forecast_reboot(invocation, arguments, None)
    } else if let Some(user_or_session) = &subject.logout {
        forecast_logout(invocation, arguments, user_or_session.as_deref())
    } else if let Some(name) = single_unit_name(&subject.units) {
        forecast_unit(invocation, arguments, name)
    } else {
        forecast_batch(invocation, arguments)
    }
}

/// Forecasts `--action` on the one unit called `name`.
fn forecast_unit(
    invocation: &mut Invocation,
    arguments: &ImpactArguments,
    name: &str,
) -> Result<ExitStatus, Refusal> {
    let unit = invocation.resolve_unit(name)?;
    if arguments.kill_mode.is_some() && !unit.kind().has_kill_mode() {
        return Err(Refusal::new(
            ErrorCode::Usage,
            format!("{unit} has no KillMode; each unit that it reaches has its own"),
        ));
    }
    // A restart of a target such as reboot.target or poweroff.target takes the host down.
    if unit.is_shutdown_target() && arguments.action == Action::Restart {
        return forecast_reboot(invocation, arguments, Some(&unit));
    }
    let answer = invocation.source.ask(|inquiry| {
        Forecast::under_kill_mode(inquiry, &unit, arguments.action, arguments.kill_mode)
    });
    print_forecast(invocation, &answer.value, &answer.unread, &arguments.ignore)
}

/// Forecasts the logout of a user or of a session. `None` means the login session that unitscope
/// runs in.
fn forecast_logout(
    invocation: &mut Invocation,
    arguments: &ImpactArguments,
    user_or_session: Option<&str>,
) -> Result<ExitStatus, Refusal> {
    let answer = invocation.source.ask(|inquiry| Forecast::for_logout(inquiry, user_or_session));
    print_forecast(invocation, &answer.value?, &answer.unread, &arguments.ignore)
}

fn print_forecast(
    invocation: &Invocation,
    forecast: &Forecast,
    unread: &[Unread],
    ignore: &IgnoreOptions,
) -> Result<ExitStatus, Refusal> {
    let host = invocation.source.host();
    invocation.print_answer(
        unread,
        || report::json::forecast(host, forecast),
        || report::forecast::full_report(host, forecast),
    )?;
    Ok(ExitStatus::from_findings(&forecast.findings, ignore, unread))
}

/// Forecasts the same action on several units: those that are named, those that match a pattern, or
/// with `--stale` the services that run code which an upgrade has replaced.
fn forecast_batch(
    invocation: &mut Invocation,
    arguments: &ImpactArguments,
) -> Result<ExitStatus, Refusal> {
    if arguments.kill_mode.is_some() {
        return Err(Refusal::new(ErrorCode::Usage, "--kill-mode takes one unit, by its name"));
    }
    if arguments.subject.stale && arguments.action != Action::Restart {
        return Err(Refusal::new(
            ErrorCode::Usage,
            "--stale is for a restart, which alone loads new code",
        ));
    }
    let selection =
        invocation.select_units(&arguments.subject.units, &arguments.exceptions.except)?;
    let answer = invocation
        .source
        .ask(|inquiry| BatchForecast::foresee(inquiry, &selection, arguments.action));

    let host = invocation.source.host();
    let is_complete = answer.unread.is_empty();
    invocation.print_answer(
        &answer.unread,
        || report::json::batch_forecast(host, &answer.value, selection.first_named(), is_complete),
        || report::batch::full_report(host, &answer.value, is_complete),
    )?;
    Ok(ExitStatus::from_findings(&answer.value.findings, &arguments.ignore, &answer.unread))
}

/// Forecasts a reboot. `target` is the unit that the operator named, such as reboot.target, or
/// `None` for `--reboot`.
fn forecast_reboot(
    invocation: &mut Invocation,
    arguments: &ImpactArguments,
    target: Option<&UnitId>,
) -> Result<ExitStatus, Refusal> {
    let answer = invocation.source.ask(RebootForecast::foresee);
    let host = invocation.source.host();
    invocation.print_answer(
        &answer.unread,
        || report::json::reboot_forecast(host, &answer.value, target),
        || report::reboot::full_report(host, &answer.value),
    )?;
    if target.is_some() {
        // `unitscope impact x && systemctl restart x` must never take the host down.
        return Ok(ExitStatus::Warned);
    }
    Ok(ExitStatus::from_findings(&answer.value.findings, &arguments.ignore, &answer.unread))
}
