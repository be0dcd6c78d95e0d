//! Reads the facts about processes, and stores them in the `Host`. A fact is a detail that is read
//! only on demand, such as a command line, and it holds either the value or why the read failed.

use std::io;
use std::sync::Arc;

use super::cmdline::read_command_line;
use super::descriptors::{read_descriptors, read_locks};
use super::environ::read_invocation_id;
use super::exec_context::read_exec_context;
use super::executable::{read_deleted_libraries, read_executable};
use super::pipes::read_broken_outputs;
use super::signal_state::read_signal_state;
use super::start_details::read_start_details;
use super::stat::ProcDir;
use crate::collect::blocking::{BATCH_SIZE, read_each_with_state};
use crate::collect::cancelled::Cancelled;
use crate::host::{Fact, Host, Pid, Process, ProcessFact, ReadError};

/// Reads one fact for each of the processes. Returns the processes that seem to have ended
/// meanwhile.
pub fn read_process_fact(
    host: &mut Host,
    fact: ProcessFact,
    pids: &[Pid],
    cancelled: &Cancelled,
) -> Vec<Pid> {
    // The descriptors of a batch share tables of sockets, which each further batch would read
    // again.
    let batch_size = if fact == ProcessFact::Descriptors { usize::MAX } else { BATCH_SIZE };
    let mut ended = Vec::new();
    for pids in pids.chunks(batch_size) {
        ProcessBatch { host, pids, cancelled, ended: &mut ended }.read(fact);
    }
    ended
}

/// The processes whose fact one worker thread reads in one go.
struct ProcessBatch<'a> {
    host: &'a mut Host,
    pids: &'a [Pid],
    cancelled: &'a Cancelled,
    /// The list that receives the processes that seem to have ended.
    ended: &'a mut Vec<Pid>,
}

impl ProcessBatch<'_> {
    fn read(self, fact: ProcessFact) {
        match fact {
            ProcessFact::CommandLine => {
                self.store_with_state("cmdline", read_command_line, |process| &mut process.command);
            }
            ProcessFact::Descriptors => {
                self.store_with_state("fd", read_descriptors, |process| &mut process.descriptors);
            }
            ProcessFact::Executable => {
                self.store_with_state("exe", read_executable, |process| &mut process.executable);
            }
            ProcessFact::Invocation => {
                self.store("environ", read_invocation_id, |process| &mut process.invocation);
            }
            ProcessFact::SignalState => {
                self.store("status", read_signal_state, |process| &mut process.signal_state);
            }
            ProcessFact::BrokenOutputs => {
                self.store("fd", read_broken_outputs, |process| &mut process.broken_outputs);
            }
            ProcessFact::Locks => self.store("fdinfo", read_locks, |process| &mut process.locks),
            ProcessFact::Libraries => {
                self.store("maps", read_deleted_libraries, |process| &mut process.stale_libraries);
            }
            ProcessFact::ExecContext => {
                self.store("limits", read_exec_context, |process| &mut process.exec_context);
            }
            ProcessFact::StartDetails => {
                self.store("mem", read_start_details, |process| &mut process.start_details);
            }
        }
    }

    /// Calls `read` with each process's directory in /proc, and stores the result in `field`.
    /// `label` names the file in /proc on which the read may block.
    fn store<T: Send + Sync + 'static>(
        self,
        label: &'static str,
        read: fn(&str) -> io::Result<T>,
        field: fn(&mut Process) -> &mut Fact<T>,
    ) {
        self.store_with_state(label, move |(): &mut (), proc_dir| read(proc_dir), field);
    }

    /// Works like `store`, for a reader that keeps a buffer or a cache from one process to the
    /// next.
    fn store_with_state<T: Send + Sync + 'static, S: Default>(
        self,
        label: &'static str,
        read: impl Fn(&mut S, &str) -> io::Result<T> + Send + Sync + 'static,
        field: fn(&mut Process) -> &mut Fact<T>,
    ) {
        let directories = self.pids.iter().map(|pid| ProcDir::new(self.host, *pid)).collect();
        let cancelled = self.cancelled.clone();
        let outcomes = read_each_with_state(label, directories, move |state, dir: &ProcDir| {
            if cancelled.is_set() {
                return Ok(Fact::failed("it was cancelled"));
            }
            read(state, &dir.path()).map(Fact::known)
        });

        for (ProcDir { pid, .. }, outcome) in outcomes {
            let Some(process) = self.host.processes.get_mut(&pid).map(Arc::make_mut) else {
                continue;
            };
            *field(process) = match (outcome, process.stat.failure()) {
                (Some(Ok(fact)), _) => fact,
                // If even /proc/PID/stat was unreadable, that reason explains this failure too.
                (_, Some(why)) => Fact::failed(why.clone()),
                (None, _) => Fact::failed(ReadError::Blocked),
                (Some(Err(error)), _) => {
                    // A process that ends in the middle of a read gives all sorts of errors.
                    if error.kind() != io::ErrorKind::PermissionDenied {
                        self.ended.push(pid);
                    }
                    Fact::failed(error)
                }
            };
        }
    }
}
