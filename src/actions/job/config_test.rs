//! Running a unit's own configuration test before anything is stopped.

use std::io::{self, PipeReader, Read};
use std::os::fd::AsFd;
use std::time::{Duration, Instant};

use crate::actions::Actor;
use crate::actions::common::connection::POLL;
use crate::host::{Exec, Signal, UnitId};
use crate::output::finding::Code;
use crate::query::config_tests::ConfigTest;
use crate::query::{ErrorCode, Refusal};
use crate::systemd::{BusError, JobState, RequestedJob, TestUnit};
use crate::text::{escape, explain, words};

const TIMEOUT: Duration = Duration::from_secs(60);
const OUTPUT_LIMIT: usize = 64 << 10;
/// With these statuses it is systemd that has failed to set the command up.
const SYSTEMDS_STATUSES: std::ops::RangeInclusive<i32> = 200..=245;

enum TestResult {
    Passed,
    /// How the command ended, and what it printed.
    Failed(String),
    /// Why the test says nothing about the configuration.
    NotRun(String),
}

impl From<BusError> for TestResult {
    fn from(why: BusError) -> Self {
        Self::NotRun(why.to_string())
    }
}

impl Actor<'_> {
    /// Refuses at the first test that fails, unless `--allow cannot-start` was given.
    pub fn run_config_tests(&mut self, tests: &[ConfigTest]) -> Result<(), Refusal> {
        for test in tests {
            let (unit, command) = (&test.unit, Exec::line_of(std::slice::from_ref(&test.command)));
            (self.progress)(&format!("Testing the configuration of {unit}"));
            let result = self
                .run_config_test(test)
                .unwrap_or_else(|error| TestResult::NotRun(explain(&error)));
            self.check_interrupt(|| "nothing was changed".into())?;
            match result {
                TestResult::Passed => {}
                TestResult::NotRun(why) => {
                    (self.progress)(&format!("The test could not be run, and is left out: {why}"));
                }
                TestResult::Failed(how) if self.who.has_accepted(Code::CannotStart) => {
                    (self.progress)(&format!("Going ahead as allowed, although the test {how}"));
                }
                TestResult::Failed(how) => {
                    let message = format!(
                        "{unit} was left running, since its configuration test `{command}` {how}"
                    );
                    return Err(Refusal::new(ErrorCode::CannotStart, message));
                }
            }
        }
        Ok(())
    }

    fn run_config_test(&mut self, test: &ConfigTest) -> io::Result<TestResult> {
        let (manager, model) = (test.unit.manager, &test.unit);
        let name = format!(
            "unitscope-test-{}-{}.service",
            std::process::id(),
            crate::collect::read_clock().monotonic
        );
        let unit = UnitId::new(manager, &name).ok_or(io::ErrorKind::InvalidInput)?;
        let writable = self
            .collector
            .ask(|inquiry| inquiry.start(model).map(|start| start.made_directories.clone()))
            .value;
        let (mut reader, writer) = io::pipe()?;
        rustix::io::ioctl_fionbio(&reader, true)?;
        let request = TestUnit {
            unit: &unit,
            model,
            command: &test.command,
            takes_the_user: !test.is_elevated,
            takes_the_sandbox: !test.is_unconfined,
            writable: &writable.unwrap_or_default(),
            output: writer.as_fd(),
        };
        let result = match self.collector.call(manager, |systemd| systemd.start_stand_in(&request))
        {
            Ok(job) => self.await_test(&unit, &job, &mut reader).unwrap_or_else(TestResult::from),
            Err(why) => why.into(),
        };
        if let Ok(job) = self.patiently(manager, |systemd| systemd.enqueue("StopUnit", &unit)) {
            let _ = self.patiently(manager, |systemd| systemd.job_state(&job, POLL));
            let _ = self.patiently(manager, |systemd| systemd.reset_failed(&unit));
        }
        Ok(result)
    }

    fn await_test(
        &mut self,
        unit: &UnitId,
        job: &RequestedJob,
        reader: &mut PipeReader,
    ) -> Result<TestResult, BusError> {
        let (began, mut output) = (Instant::now(), Vec::new());
        loop {
            let state = self.patiently(unit.manager, |systemd| systemd.job_state(job, POLL))?;
            // This ends with WouldBlock once the pipe is empty.
            let _ = reader.take(OUTPUT_LIMIT as u64).read_to_end(&mut output);
            output.drain(..output.len().saturating_sub(OUTPUT_LIMIT));
            if state != JobState::Pending {
                break;
            }
            if began.elapsed() > TIMEOUT || self.is_interrupted() {
                return Ok(TestResult::Failed(format!(
                    "had not ended after {}",
                    words::span(TIMEOUT)
                )));
            }
        }
        self.collector.refresh_units(std::slice::from_ref(unit));
        let history = self.collector.ask(|inquiry| inquiry.history(unit).cloned()).value;
        let Some(history) = history.filter(|history| history.main_exited_at != 0) else {
            return Ok(TestResult::NotRun("systemd did not start it".into()));
        };
        Ok(match (history.main_killed, history.main_status) {
            (false, 0) => TestResult::Passed,
            (false, status) if SYSTEMDS_STATUSES.contains(&status) => {
                TestResult::NotRun(format!("systemd could not set it up (status {status})"))
            }
            (false, status) => {
                TestResult::Failed(format!("failed with status {status}{}", last_lines(&output)))
            }
            (true, signal) => TestResult::Failed(format!(
                "was killed by {}{}",
                Signal(signal),
                last_lines(&output)
            )),
        })
    }
}

/// The end of the test's output, on one line and after a colon.
fn last_lines(output: &[u8]) -> String {
    let lines =
        output.split(|byte| *byte == b'\n').map(<[u8]>::trim_ascii).filter(|line| !line.is_empty());
    let lines: Vec<String> = lines.map(|line| words::cut(&escape(line), 400)).collect();
    if lines.is_empty() {
        return String::new();
    }
    format!(": {}", lines[lines.len().saturating_sub(8)..].join("; "))
}
