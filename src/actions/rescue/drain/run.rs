//! Starting a reader for a pipe whose own readers have gone, or are about to. `drain_helper` is that reader.

use std::io;

use rustix::fs::OFlags;

use super::plan::DRAIN_SCOPE_PREFIX;
use crate::actions::Actor;
use crate::actions::common::helper;
use crate::actions::common::pidfd::CheckedProcess;
use crate::actions::common::scopes::{NewUnit, NotStarted};
use crate::actions::rescue::plan::Drain;
use crate::collect::liveness::is_alive;
use crate::collect::pipes;
use crate::host::{Manager, Pid, PipeEnd, ProcessId, Signal, UnitId};
use crate::query::{ErrorCode, Refusal};
use crate::systemd::Placement;
use crate::text::explain;

impl Actor<'_> {
    pub fn start_drain(&mut self, drain: &Drain) -> Result<(), Refusal> {
        let (writer, fd) = (drain.writer.pid, drain.pipe.fd);
        let failed = |why: String| {
            Refusal::new(
                ErrorCode::DrainFailed,
                format!("descriptor {fd} of PID {writer} is not drained: {why}"),
            )
        };
        let pipe = match self.open_through_a_writer(drain) {
            Ok(Some(pipe)) => pipe,
            Ok(None) => return Ok(()),
            Err(error) => return Err(failed(explain(&error))),
        };
        let readers = drain.readers.iter().map(ToString::to_string);
        let arguments: Vec<String> = std::iter::once("drain".to_owned()).chain(readers).collect();
        let (reader, _) =
            helper::spawn(&arguments, pipe.into()).map_err(|error| failed(explain(&error)))?;
        let name = format!("{DRAIN_SCOPE_PREFIX}{writer}-{fd}-{}.scope", reader.pid);
        let scope =
            UnitId::new(Manager::System, &name).ok_or_else(|| failed("no scope name".into()))?;
        // At shutdown it outlasts the writer.
        let placement = Placement {
            before: vec![drain.home.manager.service().unwrap_or_else(|| drain.home.clone())],
            ..Placement::default()
        };
        let description = format!("Reads a pipe of PID {writer} for unitscope");
        let new = NewUnit {
            scope: &scope,
            description: &description,
            delegate: false,
            placement: &placement,
        };
        match self.start_scope(&new, reader) {
            Ok(()) => {}
            Err(NotStarted::ProcessEnded) if !is_alive(drain.writer) => return Ok(()),
            Err(NotStarted::ProcessEnded) => {
                return Err(failed(
                    "the drain has ended; see journalctl -t unitscope-drain".into(),
                ));
            }
            Err(why) => {
                // Left where it is, it would die with whatever unitscope runs in, and only seem to help.
                let _ = CheckedProcess::new(reader).map(|pinned| pinned.send(Signal::KILL));
                return Err(failed(why.into_refusal(&scope, reader.pid).message));
            }
        }
        self.report.changed = true;
        let what = format!(
            "started {scope} to read descriptor {fd} of PID {writer} whenever nobody else does; see journalctl -t unitscope-drain"
        );
        self.record("drain", Some(&drain.home), &[reader.pid], &what);
        Ok(())
    }

    /// The writer in the plan may have been a short-lived child. `None` if nobody writes to the pipe any more.
    fn open_through_a_writer(&mut self, drain: &Drain) -> io::Result<Option<std::fs::File>> {
        let key = drain.pipe.key;
        if let Ok(pipe) = open_pipe(drain.writer, &drain.pipe) {
            return Ok(Some(pipe));
        }
        self.collector.refresh_processes();
        let ends = self.collector.ask(|inquiry| {
            let end_of = |pid: &Pid| {
                Some((
                    inquiry.host.process(*pid)?.id()?,
                    inquiry
                        .descriptors(*pid)?
                        .pipes
                        .iter()
                        .find(|end| end.writes && end.key == key)?
                        .clone(),
                ))
            };
            inquiry.holders().writers(key).iter().filter_map(end_of).collect::<Vec<_>>()
        });
        let mut outcome = Ok(None);
        for (writer, end) in ends.value {
            match open_pipe(writer, &end) {
                Ok(pipe) => return Ok(Some(pipe)),
                Err(error) if is_alive(writer) => outcome = Err(error),
                Err(_) => {}
            }
        }
        outcome
    }
}

fn open_pipe(writer: ProcessId, end: &PipeEnd) -> io::Result<std::fs::File> {
    let link = format!("/proc/{}/fd/{}", writer.pid, end.fd);
    pipes::reopen(&link, end.key.1, OFlags::RDONLY)
}
