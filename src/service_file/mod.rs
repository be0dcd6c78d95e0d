//! Writes a service for a daemon that runs inside some other unit, such as one that was started
//! with nohup. `unitscope unit-file` prints the service, and `unitscope promote` installs it.
//!
//! A `draft::ServiceDraft` gathers what is known of the process, including its `command`. `text`
//! turns a draft into a unit file, with the help of `exec_start`, `directives`,
//! `runtime_directories` and `environment`. `paths` says where `unitscope promote` installs the
//! files, and `quoting` escapes their words. `systemd_run` turns a draft into the command that
//! starts a lost daemon again.

pub(crate) mod command;
pub(crate) mod directives;
pub(crate) mod draft;
pub(crate) mod environment;
pub(crate) mod exec_start;
pub(crate) mod paths;
pub(crate) mod quoting;
pub(crate) mod runtime_directories;
pub(crate) mod systemd_run;
pub(crate) mod text;

use crate::host::Pid;
use crate::query::targets::{self, Target};
use crate::query::{Inquiry, Refusal};
use draft::ServiceDraft;
use environment::Variable;

/// Returns the unit file of a service that would run the process as it runs now. With
/// `environment`, the file holds the values of the variables, and otherwise only their names.
pub fn service_file(
    inquiry: &Inquiry,
    pid: Pid,
    environment: Option<&[Variable]>,
) -> Result<String, Refusal> {
    // This refuses PID 1, kernel threads, zombies and processes that have ended.
    targets::resolve(inquiry, Target { pid, start_time: None })?;
    let draft = ServiceDraft::new(inquiry, pid)?;
    Ok(text::unit_file_text(inquiry, &draft, draft.startup(inquiry), environment))
}

/// Has the files read that a process's unit file depends on, so that the unit file can later be
/// written from a snapshot (a host saved to a file). The lines are built only to cause those reads,
/// and a file that cannot be read is not reported.
pub fn prefetch(inquiry: &Inquiry, pid: Pid) {
    inquiry.ignoring_gaps(|| {
        if let Ok(draft) = ServiceDraft::new(inquiry, pid) {
            exec_start::lines(inquiry, &draft, draft.startup(inquiry));
            runtime_directories::lines(inquiry, &draft);
        }
    });
}
