//! The command line: from the arguments to an exit status.
//!
//! This file parses the `arguments` and dispatches. Most commands need a host, which an
//! `Invocation` holds: the live host, or a snapshot of a host that `record_snapshot` has read in
//! full. `queries`, `impact` and `check` answer questions about that host. `actions` turns each
//! command that changes the host into a request, which `execute` plans and carries out after the
//! `prompt`. `man_page` and `completions` need no host.
//!
//! A command returns an `ExitStatus`, or an error of the type `Refusal`, which `main` prints.

mod actions;
mod arguments;
mod check;
mod completion_candidates;
mod completions;
mod execute;
mod exit_status;
mod impact;
mod invocation;
mod man_page;
mod own_arguments;
mod print;
mod prompt;
mod queries;
pub mod record_snapshot;

use std::io::{self, IsTerminal};
use std::mem::ManuallyDrop;
use std::process::ExitCode;

use clap::{ColorChoice, Parser};

use crate::collect::{ScanPurpose, host_name};
use crate::forecast::scenario::Action;
use crate::output::doc::plain;
use crate::output::json;
use crate::output::terminal::TerminalCapabilities;
use crate::query::{ErrorCode, Refusal};
use crate::source::Source;
use crate::text::json::write as write_json;
use crate::text::{Text, io_error_text};
use arguments::{Arguments, CliCommand, GlobalOptions, MonitoringFormat};
use exit_status::ExitStatus;
use invocation::Invocation;
use print::{print_error, print_generated, print_to_stderr};

/// Runs unitscope with the arguments of this process.
pub fn main() -> ExitCode {
    completions::answer_completion_request();
    let mut host = host_name();
    let (result, reader) = match Arguments::try_parse() {
        Ok(arguments) => (run(&arguments, &mut host), Reader::from_arguments(&arguments)),
        // A program gets its own format even when the arguments do not parse.
        Err(error) => match Reader::from_unparsed_arguments() {
            reader if error.use_stderr() && reader != Reader::Operator => {
                (Err(usage_error(&error)), reader)
            }
            _ => error.exit(),
        },
    };
    ExitCode::from(result.unwrap_or_else(|error| report_error(&error, reader, &host)) as u8)
}

/// Who reads the output, which decides the form of an error.
#[derive(Clone, Copy, PartialEq)]
enum Reader {
    Operator,
    JsonParser,
    Nagios,
}

impl Reader {
    fn from_arguments(arguments: &Arguments) -> Self {
        match arguments.command {
            Some(CliCommand::Check { format: Some(MonitoringFormat::Nagios), .. }) => Self::Nagios,
            _ if arguments.global.json => Self::JsonParser,
            _ => Self::Operator,
        }
    }

    fn from_unparsed_arguments() -> Self {
        let words: Vec<_> = std::env::args_os().collect();
        if words.iter().any(|word| word == "--json") {
            Self::JsonParser
        } else if words.iter().any(|word| word == "--format=nagios")
            || words.windows(2).any(|pair| pair == ["--format", "nagios"])
        {
            Self::Nagios
        } else {
            Self::Operator
        }
    }
}

/// Prints the error that has ended a command, and returns the command's exit status.
fn report_error(error: &Refusal, reader: Reader, host: &Text) -> ExitStatus {
    if reader == Reader::Nagios {
        return check::tell_nagios_of_error(error);
    }
    print_error(error);
    if reader == Reader::JsonParser {
        let answer = json::envelope(host, &[], json::error(error, /* changed */ false));
        // The error is on standard error already, so a failure to repeat it is ignored.
        let _ = write_json(io::stdout().lock(), &answer);
    }
    ExitStatus::Failed
}

/// Turns the first paragraph of clap's message into a one-line error.
fn usage_error(error: &clap::Error) -> Refusal {
    let message = error.to_string();
    let first_paragraph: Vec<&str> =
        message.lines().take_while(|line| !line.is_empty()).map(str::trim).collect();
    Refusal::new(ErrorCode::Usage, first_paragraph.join(" ").trim_start_matches("error: "))
}

/// Runs a command that needs no `Invocation`, or passes any other command on. `host` is the host
/// that an error in JSON names, and becomes the snapshot's host once a snapshot is open.
fn run(arguments: &Arguments, host: &mut Text) -> Result<ExitStatus, Refusal> {
    let global = &arguments.global;
    match global.color {
        ColorChoice::Auto => anstream::ColorChoice::Auto,
        ColorChoice::Always => anstream::ColorChoice::Always,
        ColorChoice::Never => anstream::ColorChoice::Never,
    }
    .write_global();
    let mut open = || {
        let invocation = Invocation::open(global)?;
        if let Source::Saved(saved, _) = &invocation.source {
            host.clone_from(&saved.machine.name);
        }
        Ok::<_, Refusal>(invocation)
    };
    let Some(command) = &arguments.command else {
        return run_without_command(open()?, arguments);
    };
    if arguments.unit.is_some() {
        return Err(Refusal::new(
            ErrorCode::Usage,
            "--unit is for the screen; a command takes UNIT as an argument",
        ));
    }
    match command {
        CliCommand::Man => print_generated(global, man_page::write_man_page),
        CliCommand::Completions { shell } => {
            print_generated(global, |output| completions::write_script(*shell, output))
        }
        CliCommand::Watch(arguments) if !arguments.enable && !arguments.disable => watch(global),
        // A helper is a copy of unitscope that an action or an installed unit has started.
        CliCommand::Helper(helper) => match helper.run() {
            Ok(()) => Ok(ExitStatus::Clear),
            Err(error) => Err(Refusal::new(ErrorCode::Helper, io_error_text(&error))),
        },
        _ => run_on_host(open()?, command),
    }
}

/// Opens the live screen, or prints `tree` if JSON is wanted or no terminal can show the screen.
fn run_without_command(
    invocation: Invocation,
    arguments: &Arguments,
) -> Result<ExitStatus, Refusal> {
    let global = &arguments.global;
    if global.json
        || !io::stdout().is_terminal()
        || !TerminalCapabilities::detect(&io::stdout()).can_move_cursor
    {
        return run_on_host(invocation, &CliCommand::Tree { unit: arguments.unit.clone() });
    }
    let manager = invocation.manager()?;
    let first_unit = arguments.unit.clone().map(|name| (manager, name));
    crate::tui::run(invocation.source, first_unit, global.read_only, !arguments.no_mouse)?;
    Ok(ExitStatus::Clear)
}

/// Runs `watch`, which records in the journal who asks for each stop, until it is told to end.
fn watch(global: &GlobalOptions) -> Result<ExitStatus, Refusal> {
    if global.demo || global.from.is_some() {
        return Err(Refusal::new(ErrorCode::Usage, "watch needs a live host, and not a snapshot"));
    }
    crate::why::watch::run(&|message| print_to_stderr(&[plain(message)]))?;
    Ok(ExitStatus::Clear)
}

/// Scans the host, and runs a command that reads or changes it.
fn run_on_host(mut invocation: Invocation, command: &CliCommand) -> Result<ExitStatus, Refusal> {
    scan_for(command, &mut invocation.source);
    // A mistyped `--user-manager` is an error even if the command names no unit.
    invocation.manager()?;
    // The process is about to end, and freeing a large host piece by piece would only delay that.
    let mut invocation = ManuallyDrop::new(invocation);
    let invocation = &mut *invocation;
    match command {
        CliCommand::Tree { unit } => queries::tree(invocation, unit.as_deref()),
        CliCommand::Orphans => queries::orphans(invocation),
        CliCommand::Impact(arguments) => impact::run(invocation, arguments),
        CliCommand::Check { unit, format, ignore } => {
            check::run(invocation, unit.as_deref(), *format, ignore)
        }
        CliCommand::Why { subject, since } => {
            queries::why(invocation, subject.as_deref(), since.as_deref())
        }
        CliCommand::UnitFile { pid, with_environment } => {
            queries::unit_file(invocation, *pid, *with_environment)
        }
        CliCommand::Snapshot { file, with_logs } => queries::snapshot(invocation, file, *with_logs),
        CliCommand::Move { pids, name, only, draining, consent } => {
            actions::move_processes(invocation, pids, name.as_deref(), *only, draining, consent)
        }
        CliCommand::Undo { scope, consent } => actions::undo(invocation, scope, consent),
        CliCommand::Restart { units, exceptions, options, .. } => actions::restart_or_stop(
            invocation,
            Action::Restart,
            units,
            &exceptions.except,
            options,
        ),
        CliCommand::Stop { units, options } => {
            actions::restart_or_stop(invocation, Action::Stop, units, &[], options)
        }
        CliCommand::Reload { unit, consent } => actions::reload(invocation, unit, consent),
        CliCommand::Reap { unit, pids, all, consent } => {
            actions::reap(invocation, unit, pids, *all, consent)
        }
        CliCommand::Promote(arguments) => actions::promote(invocation, arguments),
        CliCommand::Protect(arguments) => actions::protect(invocation, arguments),
        CliCommand::Unprotect(arguments) => actions::unprotect(invocation, arguments),
        CliCommand::Watch(arguments) => actions::switch_recorder(invocation, arguments),
        CliCommand::Man | CliCommand::Completions { .. } | CliCommand::Helper(_) => {
            unreachable!("these need no host")
        }
    }
}

/// Makes the first scan of a live host, no more thoroughly than the command needs.
fn scan_for(command: &CliCommand, source: &mut Source) {
    if let Source::Live(collector) = source {
        // The purpose decides only which facts the scan reads in advance.
        collector.purpose = match command {
            CliCommand::Tree { unit: None } => ScanPurpose::WholeTree,
            _ if command.is_single_scan() => ScanPurpose::OneAnswer,
            _ => ScanPurpose::Repeated,
        };
    }
    match command {
        // These commands forecast nothing, so the processes that cgroupfs lists are enough.
        CliCommand::Tree { .. } | CliCommand::Why { .. } => source.refresh_for_listing(),
        _ => source.refresh(),
    }
}
