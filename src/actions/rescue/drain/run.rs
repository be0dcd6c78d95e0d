//! Starts a drain in a scope of its own. A drain is a helper process that reads a pipe in place of
//! a reader that has died, so that the writer gets no SIGPIPE.

use std::fs::File;
use std::io;

use rustix::fs::OFlags;

use crate::actions::common::actor::Actor;
use crate::actions::common::pidfd::CheckedProcess;
use crate::actions::common::scopes::{ScopeError, ScopeSettings, start_scope, system_unit_for};
use crate::actions::common::spawn::start_helper;
use crate::actions::rescue::move_plan::Drain;
use crate::collect::liveness::is_alive;
use crate::collect::pipes;
use crate::host::{FileKey, Manager, Pid, PipeEnd, ProcessId, Signal, UnitId};
use crate::query::rescues::DRAIN_SCOPE_PREFIX;
use crate::query::{ErrorCode, Inquiry, Refusal};
use crate::systemd::ShutdownOrder;
use crate::text::io_error_text;

/// Starts a drain in a scope of its own. Does nothing if no process writes to the pipe any more.
pub fn start(actor: &mut Actor, drain: &Drain) -> Result<(), Refusal> {
    let writer = drain.writer.pid;
    let fd = drain.pipe.fd;
    let reader = match start_reader(actor, drain) {
        Ok(Some(reader)) => reader,
        Ok(None) => return Ok(()),
        Err(error) => return Err(not_drained(drain, &io_error_text(&error))),
    };

    let name = format!("{DRAIN_SCOPE_PREFIX}{writer}-{fd}-{}.scope", reader.pid);
    let scope =
        UnitId::new(Manager::System, &name).ok_or_else(|| not_drained(drain, "no scope name"))?;
    let settings = ScopeSettings {
        scope: &scope,
        description: &format!("Reads a pipe of PID {writer} for unitscope"),
        delegate: false,
        // With this ordering, the drain outlasts the writer at shutdown.
        shutdown_order: &ShutdownOrder {
            before: vec![system_unit_for(&drain.writer_unit)],
            ..ShutdownOrder::default()
        },
    };
    match start_scope(actor, &settings, reader) {
        Ok(()) => {}
        // A drain exits when its pipe has no writer left, which is no failure.
        Err(ScopeError::ProcessEnded) if !is_alive(drain.writer) => return Ok(()),
        Err(ScopeError::ProcessEnded) => {
            let why = "the drain has ended; see journalctl -t unitscope-drain";
            return Err(not_drained(drain, why));
        }
        Err(error) => {
            // Outside a scope of its own the drain would die with the unit that unitscope runs in,
            // and only seem to help.
            if let Some(process) = CheckedProcess::new(reader) {
                let _ = process.send(Signal::KILL);
            }
            return Err(not_drained(drain, &error.into_refusal(&scope, reader.pid).message));
        }
    }

    actor.result.changed = true;
    let description = format!(
        "started {scope} to read descriptor {fd} of PID {writer} whenever nobody else does; see \
         journalctl -t unitscope-drain"
    );
    if actor.result.scopes.is_empty() {
        actor.result.summary.push(format!(
            "The output of PID {writer} now goes to `journalctl -t unitscope-drain`."
        ));
    }
    actor.record("drain", Some(&drain.writer_unit), &[reader.pid], &description);
    Ok(())
}

fn not_drained(drain: &Drain, why: &str) -> Refusal {
    let message =
        format!("descriptor {} of PID {} is not drained: {why}", drain.pipe.fd, drain.writer.pid);
    Refusal::new(ErrorCode::DrainFailed, message)
}

/// Starts the helper process with the pipe as its standard input. Returns `None` if no process
/// writes to the pipe any more.
fn start_reader(actor: &mut Actor, drain: &Drain) -> io::Result<Option<ProcessId>> {
    let Some(pipe) = open_through_any_writer(actor, drain)? else {
        return Ok(None);
    };
    let mut arguments = vec!["drain".to_owned()];
    arguments.extend(drain.readers.iter().map(ToString::to_string));
    Ok(Some(start_helper(&arguments, pipe.into())?.id))
}

/// Opens the pipe for reading, or returns `None` if no process writes to the pipe any more. The
/// writer in the plan may have been a short-lived child, so the other writers are tried too.
fn open_through_any_writer(actor: &mut Actor, drain: &Drain) -> io::Result<Option<File>> {
    if let Ok(pipe) = open_through(drain.writer, &drain.pipe) {
        return Ok(Some(pipe));
    }
    actor.collector.refresh_processes();
    let key = drain.pipe.key;
    let ends: Vec<(ProcessId, PipeEnd)> = actor.query_host(|inquiry| {
        inquiry
            .holders()
            .writers(key)
            .iter()
            .filter_map(|pid| writing_end(inquiry, *pid, key))
            .collect()
    });

    let mut outcome = Ok(None);
    for (writer, end) in ends {
        match open_through(writer, &end) {
            Ok(pipe) => return Ok(Some(pipe)),
            Err(error) if is_alive(writer) => outcome = Err(error),
            Err(_) => {}
        }
    }
    outcome
}

/// Returns a process's identity, and the descriptor through which the process writes to the pipe.
fn writing_end(inquiry: &Inquiry, pid: Pid, key: FileKey) -> Option<(ProcessId, PipeEnd)> {
    let id = inquiry.host.process(pid)?.id()?;
    let end = inquiry.descriptors(pid)?.pipes.iter().find(|end| end.writes && end.key == key)?;
    Some((id, end.clone()))
}

/// Opens a pipe for reading through a writer's descriptor in /proc.
fn open_through(writer: ProcessId, end: &PipeEnd) -> io::Result<File> {
    let (_, inode) = end.key;
    pipes::reopen(&format!("/proc/{}/fd/{}", writer.pid, end.fd), inode, OFlags::RDONLY)
}
