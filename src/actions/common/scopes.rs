//! Starting a scope around one process, also when systemd's answer is late or lost.

use std::io;
use std::time::{Duration, Instant};

use super::cgroup_procs::place_like;
use super::connection::PATIENCE;
use super::helper;
use super::pidfd::CheckedProcess;
use crate::actions::Actor;
use crate::collect::cgroups::read_memberships;
use crate::collect::liveness::is_alive;
use crate::host::{Pid, ProcessId, UnitId};
use crate::query::{ErrorCode, Refusal};
use crate::systemd::{BusError, JobResult, JobState, Placement, RequestedJob, ScopeRequest};
use crate::text::explain;

pub struct NewUnit<'n> {
    pub scope: &'n UnitId,
    pub description: &'n str,
    pub delegate: bool,
    pub placement: &'n Placement,
}

pub enum NotStarted {
    ProcessEnded,
    NameTaken,
    Failed(String),
    /// systemd may have the request, and has not answered.
    MayStillHappen(String),
}

impl NotStarted {
    pub fn into_refusal(self, scope: &UnitId, pid: Pid) -> Refusal {
        let (code, message) = match self {
            Self::ProcessEnded => {
                (ErrorCode::NoSuchProcess, format!("PID {pid} has ended since the plan"))
            }
            Self::NameTaken => (
                ErrorCode::NameTaken,
                format!("{scope} has been taken since the plan; choose another name"),
            ),
            Self::Failed(why) => (
                ErrorCode::MoveFailed,
                format!("systemd did not move PID {pid} into {scope}: {why}"),
            ),
            Self::MayStillHappen(why) => (
                ErrorCode::MoveFailed,
                format!(
                    "systemd may still move PID {pid} into {scope}, without its descendants: {why}"
                ),
            ),
        };
        Refusal::new(code, message)
    }
}

impl Actor<'_> {
    /// Succeeds once /proc shows the process inside.
    pub fn start_scope(&mut self, new: &NewUnit, process: ProcessId) -> Result<(), NotStarted> {
        let NewUnit { scope, description, delegate, placement } = *new;
        let pinned = CheckedProcess::new(process).ok_or(NotStarted::ProcessEnded)?;
        let request = ScopeRequest {
            scope,
            description,
            pid: process.pid,
            pidfd: pinned.pidfd(),
            delegate,
            placement,
        };
        let mut attempts = 0;
        let answer = self.patiently(scope.manager, |systemd| {
            attempts += 1;
            match systemd.start_scope(&request) {
                // An earlier attempt has arrived after all.
                Err(error) if attempts > 1 && error.is(".UnitExists") => systemd.job_of(scope),
                outcome => outcome.map(Some),
            }
        });
        let outcome = match answer {
            Ok(Some(job)) => self.await_scope(scope, &job),
            Ok(None) => Err(NotStarted::NameTaken),
            Err(why) if why.is(".UnitExists") => Err(NotStarted::NameTaken),
            Err(why) if why.is_an_answer() || attempts == 0 => {
                Err(NotStarted::Failed(with_likely_cause(&why)))
            }
            Err(why) => Err(NotStarted::MayStillHappen(why.to_string())),
        };
        match outcome {
            _ if !is_alive(process) => Err(NotStarted::ProcessEnded),
            _ if self.home_of(process.pid).as_ref() == Some(scope) => Ok(()),
            Ok(Some(result)) => Err(NotStarted::Failed(format!("its job ended as '{result}'"))),
            Ok(None) => Err(NotStarted::Failed("its job has ended".into())),
            Err(why) => Err(why),
        }
    }

    fn await_scope(
        &mut self,
        scope: &UnitId,
        job: &RequestedJob,
    ) -> Result<Option<JobResult>, NotStarted> {
        let until = Instant::now() + PATIENCE;
        while Instant::now() < until {
            match self.patiently(scope.manager, |systemd| {
                systemd.job_state(job, Duration::from_millis(20))
            }) {
                Ok(JobState::Ended(result)) => return Ok(result),
                Ok(JobState::Pending) => {}
                Err(why) => return Err(NotStarted::MayStillHappen(why.to_string())),
            }
        }
        Err(NotStarted::MayStillHappen("its job has not run yet".into()))
    }

    /// Some versions cannot parse the stat file of a process with a line break in its name. The scope is then started
    /// around a helper, and the process joins it.
    pub fn start_scope_around_stand_in(
        &mut self,
        new: &NewUnit,
        process: ProcessId,
    ) -> Result<(), NotStarted> {
        let failed = |error: io::Error| NotStarted::Failed(explain(&error));
        let (stand_in, lifeline) =
            helper::spawn(&["hold".into()], std::process::Stdio::piped()).map_err(failed)?;
        self.start_scope(new, stand_in)?;
        if is_alive(process) {
            let model = read_memberships(stand_in.pid).map_err(failed)?;
            place_like(&self.collector.hierarchy, process.pid, &model).map_err(failed)?;
        }
        drop(lifeline);
        let until = Instant::now() + Duration::from_secs(1);
        while is_alive(stand_in) && Instant::now() < until {
            std::thread::sleep(Duration::from_millis(5));
        }
        Ok(())
    }
}

/// systemd keeps a transient unit in a file, and says only "not found" if it cannot write that.
fn with_likely_cause(why: &BusError) -> String {
    let is_full = rustix::fs::statvfs("/run")
        .is_ok_and(|run| run.f_bfree == 0 || run.f_files > 0 && run.f_ffree == 0);
    let why = why.to_string();
    format!(
        "{}{}",
        why.trim_end_matches('.'),
        if is_full { "; /run is full, and systemd needs room there" } else { "" }
    )
}
