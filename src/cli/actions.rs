//! The commands that change the host. Each function turns its command's arguments into a `Request`.
//! `execute` then plans the request, asks the operator, and carries the plan out. A `Refusal` is
//! the error that ends a command.
//!
//! An orphan is a process in a service's cgroup that no longer descends from the main process, and
//! a leftover is a process that remains from an earlier run of its unit. To rescue a process is to
//! move it into a new scope, so that its old unit's stop spares it. A drain is a helper process
//! that reads a pipe in place of a reader that has died.

use std::io::{self, IsTerminal};
use std::os::unix::ffi::OsStrExt;
use std::time::Duration;

use super::arguments::{
    ConsentOptions, DrainOptions, JobOptions, PromoteArguments, ProtectArguments, WatchArguments,
};
use super::execute::execute;
use super::exit_status::ExitStatus;
use super::invocation::{Invocation, single_unit_name};
use super::own_arguments;
use crate::actions::job::batch::plan::BatchRequest;
use crate::actions::plan::Request;
use crate::actions::promote::options::PromoteOptions;
use crate::actions::rescue::plan::MoveOptions;
use crate::forecast::scenario::Action;
use crate::host::{Manager, Pid, UnitId};
use crate::query::targets::Target;
use crate::query::{ErrorCode, Refusal};
use crate::text::{Text, escape_unprintable, io_error_text};

/// Runs `move`, which rescues the processes `pids`. `without_descendants` is the flag `--only`.
pub fn move_processes(
    invocation: &mut Invocation,
    pids: &[Pid],
    scope_name: Option<&str>,
    without_descendants: bool,
    drain_options: &DrainOptions,
    consent: &ConsentOptions,
) -> Result<ExitStatus, Refusal> {
    let options = MoveOptions {
        name: scope_name.map(String::from),
        only: without_descendants,
        drain: !drain_options.no_drain,
    };
    let targets = pids.iter().copied().map(target).collect();
    execute(invocation, &Request::Move { targets, options }, consent)
}

/// Runs `undo`, which puts the processes that were moved into a scope back into their old unit. The
/// scope's name may come with or without its ".scope".
pub fn undo(
    invocation: &mut Invocation,
    scope_name: &str,
    consent: &ConsentOptions,
) -> Result<ExitStatus, Refusal> {
    let Some(scope) = UnitId::new(Manager::System, scope_name)
        .or_else(|| UnitId::new(Manager::System, &format!("{scope_name}.scope")))
    else {
        let message =
            format!("'{}' is not a valid scope name", escape_unprintable(scope_name.as_bytes()));
        return Err(Refusal::new(ErrorCode::UnknownUnit, message));
    };
    execute(invocation, &Request::Undo { scope }, consent)
}

/// Runs `restart` or `stop`, on one unit or on a batch of units. An empty `patterns` means
/// `--stale`: every service that runs code which an upgrade has replaced, other than those in
/// `except`.
pub fn restart_or_stop(
    invocation: &mut Invocation,
    action: Action,
    patterns: &[String],
    except: &[String],
    options: &JobOptions,
) -> Result<ExitStatus, Refusal> {
    let consent = &options.consent;
    // Orphans are rescued by default only if the operator will be asked to confirm the plan, while
    // pipes are drained by default in any case. Both defaults are for root alone: no other user can
    // move a process or start a drain, and every user must still be able to act on their own units.
    let is_root = invocation.source.host().machine.reader_uid == 0;
    let will_prompt = !consent.yes && !consent.dry_run && io::stdin().is_terminal();
    let rescue = options.rescue || (will_prompt && is_root);
    let drain = !options.draining.no_drain && (rescue || is_root);

    let request = match single_unit_name(patterns) {
        Some(name) => Request::Job { unit: invocation.resolve_unit(name)?, action, rescue, drain },
        None => Request::Batch(BatchRequest {
            selection: invocation.select_units(patterns, except)?,
            action,
            rescue,
            drain,
            allowed: consent.allow.clone(),
        }),
    };
    execute(invocation, &request, consent)
}

/// Runs `reload`, which never rescues a process or starts a drain.
pub fn reload(
    invocation: &mut Invocation,
    unit_name: &str,
    consent: &ConsentOptions,
) -> Result<ExitStatus, Refusal> {
    let unit = invocation.resolve_unit(unit_name)?;
    let request = Request::Job { unit, action: Action::Reload, rescue: false, drain: false };
    execute(invocation, &request, consent)
}

/// Runs `reap`, which ends the leftovers in `pids`, or all leftovers of the unit. By default it
/// ends only duplicate instances: the leftovers that run the same program as the current run.
pub fn reap(
    invocation: &mut Invocation,
    unit_name: &str,
    pids: &[Pid],
    all_leftovers: bool,
    consent: &ConsentOptions,
) -> Result<ExitStatus, Refusal> {
    let unit = invocation.resolve_unit(unit_name)?;
    let targets = pids.iter().copied().map(target).collect();
    execute(invocation, &Request::Reap { unit, targets, all: all_leftovers }, consent)
}

/// Runs `promote`, which turns a daemon that runs inside some other unit into a service of its own.
pub fn promote(
    invocation: &mut Invocation,
    arguments: &PromoteArguments,
) -> Result<ExitStatus, Refusal> {
    // The command may hold a password. A kernel that forbids the write is no reason to give up.
    let _ = own_arguments::erase_last(&arguments.command);
    let consent = &arguments.consent;
    let directory = arguments.directory.as_deref().map(std::path::absolute).transpose();
    let directory = directory.map_err(|error| {
        Refusal::new(ErrorCode::Usage, format!("--directory: {}", io_error_text(&error)))
    })?;
    if let Some(user) = &arguments.run_as {
        invocation.source.learn_user(user);
    }
    let options = PromoteOptions {
        name: arguments.name.clone(),
        user: arguments.run_as.clone(),
        directory: directory.as_deref().map(Text::from),
        restart: arguments.restart,
        command: arguments.command.iter().map(|word| word.as_bytes().into()).collect(),
        wait: arguments.wait.map(Duration::from_secs),
        allowed: if consent.yes { Some(consent.allow.clone()) } else { None },
        other_flags: other_promote_flags(invocation, arguments),
    };
    let request = Request::Promote { target: target(arguments.pid), options };
    execute(invocation, &request, consent)
}

/// Returns the words of the flags that `PromoteOptions` has no field for.
fn other_promote_flags(invocation: &Invocation, arguments: &PromoteArguments) -> Vec<Text> {
    let (global, consent) = (&invocation.global, &arguments.consent);
    let switches = [
        ("--at-boot", arguments.at_boot),
        ("--dry-run", consent.dry_run),
        ("--json", global.json),
        ("--demo", global.demo),
        ("--read-only", global.read_only),
    ];
    let given = switches.into_iter().filter(|(_, is_given)| *is_given);
    let mut words: Vec<Text> = given.map(|(flag, _)| flag.into()).collect();
    if let Some(snapshot) = &global.from {
        words.extend(["--from".into(), snapshot.as_path().into()]);
    }
    for code in &consent.ignore.codes {
        words.extend(["--ignore".into(), code.name().into()]);
    }
    words
}

/// Runs `protect`, which installs the units that rescue the orphans of one service, or of all.
pub fn protect(
    invocation: &mut Invocation,
    arguments: &ProtectArguments,
) -> Result<ExitStatus, Refusal> {
    let unit = arguments.unit.as_ref().map(|name| invocation.resolve_unit(name)).transpose()?;
    execute(invocation, &Request::Protect { unit }, &arguments.consent)
}

/// Runs `unprotect`, which takes a protection away, even if the service itself is gone.
pub fn unprotect(
    invocation: &mut Invocation,
    arguments: &ProtectArguments,
) -> Result<ExitStatus, Refusal> {
    let resolve = |name: &String| match invocation.resolve_unit(name) {
        Ok(unit) => Ok(unit),
        Err(error) => find_unit_by_companion(invocation, name).ok_or(error),
    };
    let unit = arguments.unit.as_ref().map(resolve).transpose()?;
    execute(invocation, &Request::Unprotect { unit }, &arguments.consent)
}

/// Runs `watch --enable` or `watch --disable`.
pub fn switch_recorder(
    invocation: &mut Invocation,
    arguments: &WatchArguments,
) -> Result<ExitStatus, Refusal> {
    execute(invocation, &Request::Recorder { enable: arguments.enable }, &arguments.consent)
}

/// Returns the system unit called `name` if the state of its companion can be read.
///
/// A companion can outlast its unit, as when the unit's package is removed.
fn find_unit_by_companion(invocation: &mut Invocation, name: &str) -> Option<UnitId> {
    let unit = UnitId::from_argument(Manager::System, name)?;
    let companion = unit.companion()?;
    let has_companion = invocation.source.ask(|inquiry| inquiry.state(&companion).is_some()).value;
    if has_companion { Some(unit) } else { None }
}

/// Returns the target for a PID that the operator typed. Without a start time, a target means
/// whichever process has that PID now.
fn target(pid: Pid) -> Target {
    Target { pid, start_time: None }
}
