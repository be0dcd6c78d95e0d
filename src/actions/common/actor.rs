//! `Actor`, the context in which a confirmed action runs. It gives access to the host's facts, to
//! systemd, to the operator (the user who runs unitscope) and to the journal, and it gathers the
//! action's result. `Refusal` is the error type of every command.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use super::record::{ActionEntry, Operator};
use super::result::ActionResult;
use crate::collect::Collector;
use crate::host::{Host, Manager, Pid, UnitId};
use crate::query::{ErrorCode, Inquiry, Refusal};
use crate::store::journal;
use crate::systemd::{BusError, Systemd};
use crate::text::{io_error_text, words};

/// How long an action waits for a manager. This is long enough for a daemon-reexec or a restart of
/// the bus.
pub const MANAGER_TIMEOUT: Duration = Duration::from_secs(30);
/// The usual pause between two checks while an action waits.
pub const POLL_INTERVAL: Duration = Duration::from_millis(100);

/// Requests to stop waiting, which an action checks between its steps. Clones share the flags.
#[derive(Clone, Default)]
pub struct Interrupts {
    /// Set when the operator interrupts the action, as with Ctrl-C.
    pub by_operator: Arc<AtomicBool>,
    /// Set by SIGTERM, which the stop of a unit that unitscope runs in may send.
    pub by_signal: Arc<AtomicBool>,
}

/// What every step of a running action needs.
pub struct Actor<'a> {
    /// Reads the host, and holds the connections to systemd's managers.
    pub collector: &'a mut Collector,
    /// The operator whom the journal entries name.
    pub operator: Operator,
    /// What has happened so far. Each step adds to the result.
    pub result: ActionResult,
    /// Whether the action itself may cause a SIGTERM to this process, so that SIGTERM does not
    /// count as an interrupt.
    pub expects_sigterm: bool,
    /// Whether a helper process has put the action's failure in the journal already.
    pub is_failure_recorded: bool,
    /// The journal entries that are held back, or `None` if each entry is sent at once.
    held_entries: Option<Vec<Vec<(&'static str, String)>>>,
    interrupts: Interrupts,
    progress: &'a dyn Fn(&str),
}

impl<'a> Actor<'a> {
    /// Creates an actor that has done nothing yet, and that reports its steps to `progress`.
    pub fn new(
        collector: &'a mut Collector,
        operator: Operator,
        interrupts: Interrupts,
        progress: &'a dyn Fn(&str),
    ) -> Self {
        Self {
            collector,
            operator,
            result: ActionResult::default(),
            expects_sigterm: false,
            is_failure_recorded: false,
            held_entries: None,
            interrupts,
            progress,
        }
    }

    /// Creates the actor of a helper, a separate unitscope process that has no operator to
    /// interrupt it.
    pub fn for_helper(
        collector: &'a mut Collector,
        operator: Operator,
        progress: &'a dyn Fn(&str),
    ) -> Self {
        Self::new(collector, operator, Interrupts::default(), progress)
    }

    /// Returns the host as it was last read.
    pub fn host(&self) -> &Host {
        &self.collector.host
    }

    /// Runs `question`, and reads the facts about the host that it needs. This drops the list of
    /// facts that could not be read, which `Collector::ask` returns as well.
    pub fn query_host<T>(&mut self, question: impl Fn(&Inquiry) -> T) -> T {
        self.collector.ask(question).value
    }

    /// Makes calls to a manager, and repeats them while the manager stalls or re-executes itself.
    /// The calls must therefore do no harm if they arrive twice.
    ///
    /// An error is either systemd's own answer, or the last failure before an interrupt or
    /// `MANAGER_TIMEOUT`.
    pub fn call_with_retries<T>(
        &mut self,
        manager: Manager,
        mut calls: impl FnMut(&mut Systemd) -> Result<T, BusError>,
    ) -> Result<T, BusError> {
        let began = Instant::now();
        let mut has_told_operator = false;
        loop {
            match self.collector.call(manager, &mut calls) {
                Err(error)
                    if !error.is_definitive()
                        && began.elapsed() < MANAGER_TIMEOUT
                        && !self.is_interrupted() =>
                {
                    if !has_told_operator {
                        self.progress(&format!("Waiting for {manager}: {error}"));
                        has_told_operator = true;
                    }
                    std::thread::sleep(POLL_INTERVAL);
                }
                outcome => return outcome,
            }
        }
    }

    /// Waits until a manager answers, for at most `MANAGER_TIMEOUT`.
    pub fn await_manager(&mut self, manager: Manager) -> Result<(), Refusal> {
        // The list is not needed. Any answer shows that the manager is there.
        let outcome = self.call_with_retries(manager, Systemd::list_units);
        self.check_interrupt(|| format!("{manager} was being waited for"))?;
        outcome.map(drop).map_err(|error| no_answer(manager, &error))
    }

    /// Tells the operator what the action is doing.
    pub fn progress(&self, step: &str) {
        (self.progress)(step);
    }

    /// Returns whether the action has been asked to stop waiting.
    pub fn is_interrupted(&self) -> bool {
        self.interrupts.by_operator.load(Ordering::Relaxed)
            || (!self.expects_sigterm && self.interrupts.by_signal.load(Ordering::Relaxed))
    }

    /// Fails if the action has been interrupted. `describe_state` says what state that leaves the
    /// host in.
    pub fn check_interrupt(&self, describe_state: impl FnOnce() -> String) -> Result<(), Refusal> {
        if self.is_interrupted() {
            let message = format!("interrupted; {}", describe_state());
            return Err(Refusal::new(ErrorCode::Interrupted, message));
        }
        Ok(())
    }

    /// Writes an entry to the journal, and adds its message to the result. `action` is the word for
    /// UNITSCOPE_ACTION, and `description` says what the operator did.
    pub fn record(&mut self, action: &str, unit: Option<&UnitId>, pids: &[Pid], description: &str) {
        self.record_with_fields(action, unit, pids, description, &[]);
    }

    /// Does the same as [`Self::record`], and also gives the description to the operator as a part
    /// of the action's result.
    pub fn record_outcome(
        &mut self,
        action: &str,
        unit: Option<&UnitId>,
        pids: &[Pid],
        description: &str,
    ) {
        self.result.summary.push(words::sentence(description));
        self.record(action, unit, pids, description);
    }

    /// Does the same as [`Self::record`], with further fields in the entry.
    pub fn record_with_fields(
        &mut self,
        action: &str,
        unit: Option<&UnitId>,
        pids: &[Pid],
        description: &str,
        extra_fields: &[(&'static str, String)],
    ) {
        let entry =
            ActionEntry { operator: &self.operator, action, unit, pids, description, extra_fields };
        if let Some(held_entries) = &mut self.held_entries {
            return held_entries.push(entry.fields());
        }
        let mut message = entry.message();
        if let Err(error) = entry.send() {
            let why = io_error_text(&error);
            message = format!("{message} (not in the journal: {why})");
            let caveat = format!("The record of this change is not in the journal: {why}.");
            if !self.result.caveats.contains(&caveat) {
                self.result.caveats.push(caveat);
            }
        }
        self.result.record.push(message);
    }

    /// Runs `work`, and sends its journal entries only afterwards. A journald that has stalled then
    /// cannot use up the time that the work has.
    pub fn with_entries_held_back(&mut self, work: impl FnOnce(&mut Self)) {
        self.held_entries = Some(Vec::new());
        work(self);
        // Each failure takes a second, so the first one ends the attempt.
        let _ = self.held_entries.take().iter().flatten().try_for_each(|it| journal::send(it));
    }

    /// Ends the action, and returns its result. A failure that came after a change to the host is
    /// recorded in the journal.
    pub fn finish(mut self, outcome: Result<(), Refusal>) -> ActionResult {
        if let Err(error) = outcome {
            if self.result.changed && !self.is_failure_recorded {
                // The messages of these two errors can quote a unit's commands, whose arguments
                // must stay out of the journal.
                let why = match error.code {
                    ErrorCode::CriticalFinding => "a new critical finding came up",
                    ErrorCode::CannotStart => "a unit would not start again",
                    _ => &error.message,
                };
                self.record("failure", None, &[], &format!("stopped short: {why}"));
            }
            self.result.error = Some(error);
        }
        // A manager queues messages for a connection that nobody reads.
        self.collector.disconnect();
        self.result
    }
}

/// Returns the error for a manager that does not answer.
pub fn no_answer(manager: Manager, error: &BusError) -> Refusal {
    Refusal::new(ErrorCode::NoSystemd, format!("{manager} does not answer: {error}"))
}
