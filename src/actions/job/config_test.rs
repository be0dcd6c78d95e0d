//! Runs a service's own configuration test, such as `nginx -t`, before a restart or a reload, so
//! that a broken configuration does not take the service down.
//!
//! The test runs as a transient service that is modelled on the unit, so that it sees the files as
//! the unit's own start would. Its output comes back through a pipe.

use std::io::{self, PipeReader, Read};
use std::ops::RangeInclusive;
use std::os::fd::AsFd;
use std::time::{Duration, Instant};

use crate::actions::common::actor::{Actor, POLL_INTERVAL};
use crate::collect::read_clock;
use crate::host::{Exec, Signal, UnitId};
use crate::impact::findings::cannot_start::CANNOT_START;
use crate::query::config_tests::ConfigTest;
use crate::query::{ErrorCode, Refusal};
use crate::systemd::{BusError, JobState, RequestedJob, TestUnit};
use crate::text::{escape_unprintable, io_error_text, words};

const TIMEOUT: Duration = Duration::from_secs(60);
/// How many bytes from the end of a test's output are kept.
const MAX_OUTPUT: usize = 64 << 10;
/// How many of the last lines of the output a message quotes.
const MAX_QUOTED_LINES: usize = 8;
/// The length at which a quoted line is cut.
const MAX_LINE_LENGTH: usize = 400;
/// The exit statuses that mean that systemd has failed to set the command up.
const SETUP_FAILURE_STATUSES: RangeInclusive<i32> = 200..=245;

/// What a configuration test has shown.
enum TestResult {
    Passed,
    /// The test failed. The text says how the command ended, and what it printed.
    Failed(String),
    /// The test says nothing about the configuration, for the given reason.
    NotRun(String),
}

/// Runs the tests in turn, and refuses at the first that fails, unless the operator has accepted
/// that risk, as with `--allow cannot-start`. A test that cannot be run is skipped.
pub fn run_all(actor: &mut Actor, tests: &[ConfigTest]) -> Result<(), Refusal> {
    for test in tests {
        let unit = &test.unit;
        actor.progress(&format!("Testing the configuration of {unit}"));
        let result =
            run_test(actor, test).unwrap_or_else(|error| TestResult::NotRun(io_error_text(&error)));
        actor.check_interrupt(|| "nothing was changed".into())?;
        match result {
            TestResult::Passed => {}
            TestResult::NotRun(why) => {
                actor.progress(&format!("The test could not be run, and is left out: {why}"));
            }
            TestResult::Failed(how) if actor.operator.has_accepted(CANNOT_START) => {
                actor.progress(&format!("Going ahead as allowed, although the test {how}"));
            }
            TestResult::Failed(how) => {
                let command = Exec::summarize(std::slice::from_ref(&test.command));
                let message = format!(
                    "{unit} was left running, since its configuration test `{command}` {how}"
                );
                return Err(Refusal::new(ErrorCode::CannotStart, message));
            }
        }
    }
    Ok(())
}

/// Runs one test in a transient service, and removes that service afterwards.
fn run_test(actor: &mut Actor, test: &ConfigTest) -> io::Result<TestResult> {
    let manager = test.unit.manager;
    let name = format!("unitscope-test-{}-{}.service", std::process::id(), read_clock().monotonic);
    let test_unit = UnitId::new(manager, &name).ok_or(io::ErrorKind::InvalidInput)?;
    // The directories that the service's start creates, such as its RuntimeDirectory=.
    let writable = actor.query_host(|inquiry| {
        inquiry.start_settings(&test.unit).map(|start| start.made_directories.clone())
    });
    let (mut reader, writer) = io::pipe()?;
    // The reader is non-blocking, so that one loop can poll both the job and the pipe.
    rustix::io::ioctl_fionbio(&reader, true)?;
    let request = TestUnit {
        unit: &test_unit,
        tested_service: &test.unit,
        command: &test.command,
        copies_user: !test.is_elevated,
        copies_sandbox: !test.is_unconfined,
        writable: &writable.unwrap_or_default(),
        output: writer.as_fd(),
    };

    let started = actor.collector.call(manager, |systemd| systemd.start_test_unit(&request));
    let result = started
        .and_then(|job| await_result(actor, &test_unit, &job, &mut reader))
        .unwrap_or_else(|error| TestResult::NotRun(error.to_string()));

    // A failure to clean up does not change what the test has shown.
    if let Ok(job) =
        actor.call_with_retries(manager, |systemd| systemd.enqueue("StopUnit", &test_unit))
    {
        let _ = actor.call_with_retries(manager, |systemd| systemd.job_state(&job, POLL_INTERVAL));
        let _ = actor.call_with_retries(manager, |systemd| systemd.reset_failed(&test_unit));
    }
    Ok(result)
}

/// Collects the output of the test's service until its start job ends, and judges the test by the
/// exit status.
fn await_result(
    actor: &mut Actor,
    test_unit: &UnitId,
    job: &RequestedJob,
    reader: &mut PipeReader,
) -> Result<TestResult, BusError> {
    let began = Instant::now();
    let mut output = Vec::new();
    loop {
        let state = actor.call_with_retries(test_unit.manager, |systemd| {
            systemd.job_state(job, POLL_INTERVAL)
        })?;
        // The read ends with WouldBlock once the pipe is empty.
        let _ = reader.take(MAX_OUTPUT as u64).read_to_end(&mut output);
        output.drain(..output.len().saturating_sub(MAX_OUTPUT));
        if state != JobState::Pending {
            break;
        }
        // After an interrupt, `run_all` reports the interrupt and not this result.
        if began.elapsed() > TIMEOUT || actor.is_interrupted() {
            return Ok(TestResult::Failed(format!(
                "had not ended after {}",
                words::duration(TIMEOUT)
            )));
        }
    }

    actor.collector.refresh_units(std::slice::from_ref(test_unit));
    let history = actor.query_host(|inquiry| inquiry.history(test_unit).cloned());
    let Some(history) = history.filter(|history| history.main_exited_at != 0) else {
        return Ok(TestResult::NotRun("systemd did not start it".into()));
    };
    let status = history.main_status;
    Ok(if history.main_killed {
        TestResult::Failed(format!("was killed by {}{}", Signal(status), quote_end(&output)))
    } else if status == 0 {
        TestResult::Passed
    } else if SETUP_FAILURE_STATUSES.contains(&status) {
        TestResult::NotRun(format!("systemd could not set it up (status {status})"))
    } else {
        TestResult::Failed(format!("failed with status {status}{}", quote_end(&output)))
    })
}

/// Returns the end of a test's output on one line and after a colon, or nothing if there was no
/// output.
fn quote_end(output: &[u8]) -> String {
    let lines: Vec<String> = output
        .split(|byte| *byte == b'\n')
        .map(<[u8]>::trim_ascii)
        .filter(|line| !line.is_empty())
        .map(|line| words::truncate(&escape_unprintable(line), MAX_LINE_LENGTH))
        .collect();
    if lines.is_empty() {
        return String::new();
    }
    format!(": {}", lines[lines.len().saturating_sub(MAX_QUOTED_LINES)..].join("; "))
}
