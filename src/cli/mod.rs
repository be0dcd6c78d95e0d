//! From arguments to an exit status.

mod actions;
mod arguments;
mod impact;
mod manual;
mod queries;

use std::io::{self, IsTerminal, Write};
use std::path::Path;
use std::process::ExitCode;

use clap::Parser;
use serde_json::Value;

use crate::actions::common::targets::Target;
use crate::actions::job::batch::plan::BatchRequest;
use crate::actions::plan::Request;
use crate::actions::rescue::plan::MoveOptions;
use crate::collect::{Collector, ScanPurpose, host_name};
use crate::forecast::scenario::Action;
use crate::host::{Manager, Pid, UnitId};
use crate::output::doc::{Doc, Tone, line};
use crate::output::finding::Finding;
use crate::output::json;
use crate::output::terminal::{self, TerminalCapabilities};
use crate::query::{ErrorCode, Refusal, Unread, names};
use crate::source::Source;
use crate::store::snapshot;
use crate::text::json::write as write_json;
use crate::text::{Text, escape, explain};
use crate::tree::process;
use arguments::{Arguments, CliCommand, GlobalOptions, IgnoreOptions, JobOptions};

#[derive(Clone, Copy, Debug, PartialEq)]
enum ExitStatus {
    Clear = 0,
    Warned = 1,
    Failed = 2,
    Incomplete = 3,
}

impl ExitStatus {
    fn of(findings: &[Finding], ignore: &IgnoreOptions, unread: &[Unread]) -> Self {
        let counts = |finding: &Finding| finding.is_loud() && !ignore.codes.contains(&finding.code);
        if findings.iter().any(counts) { Self::Warned } else { Self::of_reading(unread) }
    }

    fn of_reading(unread: &[Unread]) -> Self {
        if unread.is_empty() { Self::Clear } else { Self::Incomplete }
    }
}

struct Invocation<'s> {
    global: &'s GlobalOptions,
    source: Source,
}

pub fn main() -> ExitCode {
    manual::answer_completion_request();
    let (outcome, wants_json) = match Arguments::try_parse() {
        Ok(arguments) => (run(&arguments), arguments.global.json),
        Err(error)
            if error.use_stderr() && std::env::args_os().any(|argument| argument == "--json") =>
        {
            (
                Err(Refusal::new(
                    ErrorCode::Usage,
                    error
                        .to_string()
                        .lines()
                        .take_while(|line| !line.is_empty())
                        .map(str::trim)
                        .collect::<Vec<_>>()
                        .join(" ")
                        .trim_start_matches("error: "),
                )),
                true,
            )
        }
        Err(error) => error.exit(),
    };
    ExitCode::from(outcome.unwrap_or_else(|error| {
        fail(
            &error,
            wants_json.then(|| json::envelope(&host_name(), &[], json::error(&error, false))),
        )
    }) as u8)
}

fn fail(error: &Refusal, as_json: Option<Value>) -> ExitStatus {
    say(&[line(Tone::Bad, "unitscope: ").add(Tone::Plain, error)]);
    let _ = as_json.map(|value| write_json(io::stdout().lock(), &value));
    ExitStatus::Failed
}

/// To standard error. A terminal that has gone away must not stop an action.
fn say(doc: &[crate::output::doc::Line]) {
    let _ = terminal::print(doc, io::stderr());
}

/// A reader that closes the pipe has seen enough.
fn written(outcome: io::Result<()>) -> Result<(), Refusal> {
    match outcome {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(Refusal::new(
            ErrorCode::Output,
            format!("the output could not be written: {}", explain(&error)),
        )),
        _ => Ok(()),
    }
}

fn print_generated(
    global: &GlobalOptions,
    generate: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> Result<ExitStatus, Refusal> {
    let mut text = Vec::new();
    written(generate(&mut text))?;
    let as_json = || {
        json::envelope(
            &host_name(),
            &[],
            serde_json::json!({ "text": String::from_utf8_lossy(&text) }),
        )
    };
    written(if global.json {
        write_json(io::stdout(), &as_json())
    } else {
        io::stdout().write_all(&text)
    })?;
    Ok(ExitStatus::Clear)
}

fn open(global: &GlobalOptions) -> Result<Source, Refusal> {
    let (loaded, name) = match global.from.as_deref() {
        _ if global.demo => (snapshot::read(snapshot::DEMO), "demo".to_owned()),
        Some(path) if path == Path::new("-") => {
            (snapshot::read(io::stdin().lock()), "standard input".to_owned())
        }
        Some(path) => (snapshot::read_file(path), Text::from(path).to_string()),
        None => return Ok(Source::Live(Box::<Collector>::default())),
    };
    let host =
        loaded.map_err(|error| Refusal::new(ErrorCode::BadSnapshot, format!("{name}: {error}")))?;
    Ok(Source::Saved(Box::new(host), if global.demo { name } else { "snapshot".into() }))
}

fn run(arguments: &Arguments) -> Result<ExitStatus, Refusal> {
    let global = &arguments.global;
    match &arguments.command {
        Some(_) if arguments.unit.is_some() => {
            return Err(Refusal::new(
                ErrorCode::Usage,
                "--unit is for the screen; a command takes UNIT as an argument",
            ));
        }
        Some(CliCommand::Man) => return print_generated(global, manual::man_page),
        Some(CliCommand::Completions { shell }) => {
            return print_generated(global, |output| manual::completions(*shell, output));
        }
        Some(CliCommand::Watch) if global.demo || global.from.is_some() => {
            return Err(Refusal::new(
                ErrorCode::Usage,
                "watch needs a live host, and not a snapshot",
            ));
        }
        Some(CliCommand::Watch) => {
            return Err(crate::why::watch::run(&|message| {
                say(&[line(Tone::Plain, message)]);
            }));
        }
        Some(CliCommand::Helper(helper)) => {
            return helper
                .run()
                .map(|()| ExitStatus::Clear)
                .map_err(|error| Refusal::new(ErrorCode::Helper, explain(&error)));
        }
        _ => {}
    }
    let mut session = Invocation { global, source: open(global)? };
    if arguments.command.is_none()
        && !global.json
        && io::stdout().is_terminal()
        && TerminalCapabilities::detect().screen
    {
        let unit = arguments
            .unit
            .clone()
            .map(|typed| Ok::<_, Refusal>((session.manager()?, typed)))
            .transpose()?;
        return crate::tui::run(session.source, unit, global.read_only, !arguments.no_mouse)
            .map(|()| ExitStatus::Clear);
    }
    if let Source::Live(collector) = &mut session.source {
        collector.purpose = match (&arguments.command, &arguments.unit) {
            (None, None) | (Some(CliCommand::Tree { unit: None }), _) => ScanPurpose::WholeTree,
            (Some(command), _) if !command.only_answers() => ScanPurpose::Following,
            _ => ScanPurpose::OneAnswer,
        };
    }
    match arguments.command {
        None | Some(CliCommand::Tree { .. } | CliCommand::Why { .. }) => session.source.glance(),
        Some(_) => session.source.refresh(),
    }
    // The process is about to end, and freeing a large host piece by piece would only delay that.
    std::mem::ManuallyDrop::new(session).run(
        arguments.command.as_ref().unwrap_or(&CliCommand::Tree { unit: arguments.unit.clone() }),
    )
}

fn targets(pids: &[Pid]) -> Vec<Target> {
    pids.iter().map(|pid| Target { pid: *pid, start_time: None }).collect()
}

impl Invocation<'_> {
    fn run(&mut self, command: &CliCommand) -> Result<ExitStatus, Refusal> {
        match command {
            CliCommand::Tree { unit } => self.tree(unit.as_deref()),
            CliCommand::Orphans => self.orphans(),
            CliCommand::Impact(asked) => self.impact(asked),
            CliCommand::Check { unit, ignore } => self.check(unit.as_deref(), ignore),
            CliCommand::UnitFile { pid, with_environment } => {
                self.unit_file(*pid, *with_environment)
            }
            CliCommand::Snapshot { file, with_logs } => self.snapshot(file, *with_logs),
            CliCommand::Why { subject, since } => self.why(subject, since.as_deref()),
            CliCommand::Move { pids, name, only, draining, consent } => self.act(
                &Request::Move {
                    targets: targets(pids),
                    options: MoveOptions {
                        name: name.clone(),
                        only: *only,
                        drain: !draining.no_drain,
                    },
                },
                consent,
            ),
            CliCommand::Undo { scope, consent } => {
                let named = UnitId::new(Manager::System, scope)
                    .or_else(|| UnitId::new(Manager::System, &format!("{scope}.scope")));
                let scope = named.ok_or_else(|| {
                    Refusal::new(
                        ErrorCode::UnknownUnit,
                        format!("'{}' is not a valid scope name", escape(scope.as_bytes())),
                    )
                })?;
                self.act(&Request::Undo { scope }, consent)
            }
            CliCommand::Restart { units, options, .. } => self.job(Action::Restart, units, options),
            CliCommand::Stop { units, options } => self.job(Action::Stop, units, options),
            CliCommand::Reload { unit, consent } => {
                let unit = self.resolve(unit)?;
                self.act(
                    &Request::Job { unit, action: Action::Reload, rescue: false, drain: false },
                    consent,
                )
            }
            CliCommand::Reap { unit, pids, all, consent } => {
                let unit = self.resolve(unit)?;
                self.act(&Request::Reap { unit, targets: targets(pids), all: *all }, consent)
            }
            CliCommand::Promote(asked) => self.promote(asked),
            CliCommand::Protect(asked) => self
                .resolve(&asked.unit)
                .and_then(|unit| self.act(&Request::Protect { unit }, &asked.consent)),
            CliCommand::Unprotect(asked) => self.unprotect(asked),
            CliCommand::Man
            | CliCommand::Watch
            | CliCommand::Completions { .. }
            | CliCommand::Helper(_) => {
                unreachable!("these need no host")
            }
        }
    }

    fn job(
        &mut self,
        action: Action,
        typed: &[String],
        options: &JobOptions,
    ) -> Result<ExitStatus, Refusal> {
        let consent = &options.consent;
        // Only root can move a process or start a drain, and any other user must still be able to act on their own units.
        let is_root = self.source.host().machine.reader_uid == 0;
        let asks = !consent.yes && !consent.dry_run && io::stdin().is_terminal();
        let rescue = options.rescue || asks && is_root;
        let drain = !options.draining.no_drain && (rescue || is_root);
        let request = match impact::only_name(typed) {
            Some(name) => Request::Job { unit: self.resolve(name)?, action, rescue, drain },
            None => Request::Batch(BatchRequest {
                choice: self.choose(typed)?,
                action,
                rescue,
                drain,
                allowed: consent.allow.clone(),
            }),
        };
        self.act(&request, consent)
    }

    fn manager(&self) -> Result<Manager, Refusal> {
        let machine = &self.source.host().machine;
        let Some(user) = &self.global.user_manager else {
            return Ok(if self.global.user {
                Manager::User(machine.reader_uid)
            } else {
                Manager::System
            });
        };
        let unknown = || {
            Refusal::new(
                ErrorCode::UnknownUser,
                format!(
                    "there is no user '{}' in /etc/passwd; a UID works for any user",
                    escape(user.as_bytes())
                ),
            )
        };
        user.parse().ok().or_else(|| machine.uid_of(user)).map(Manager::User).ok_or_else(unknown)
    }

    fn resolve(&mut self, typed: &str) -> Result<UnitId, Refusal> {
        let manager = self.manager()?;
        self.source.ask(|inquiry| names::resolve(inquiry, manager, typed)).value
    }

    /// Prints an answer in the form that was asked for.
    fn answer(
        &self,
        unread: &[Unread],
        as_json: impl FnOnce() -> Value,
        as_text: impl FnOnce() -> Doc,
    ) -> Result<(), Refusal> {
        let machine = &self.source.host().machine;
        if self.global.json {
            return written(
                write_json(
                    io::BufWriter::new(io::stdout().lock()),
                    &json::envelope(&machine.name, unread, as_json()),
                )
                .and_then(|()| io::stdout().flush()),
            );
        }
        written(terminal::print(&as_text(), io::stdout()))?;
        say(&process::unread(unread));
        if !machine.runs_systemd {
            say(&[line(
                Tone::Plain,
                "Without systemd there is no forecast. To see one, try: unitscope --demo",
            )]);
        }
        Ok(())
    }
}
