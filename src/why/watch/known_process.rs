//! What `unitscope watch` notes about one process while it lives, since a process cannot be read
//! once a stop has ended it.
//!
//! A *stray* is an orphan, which no longer descends from its service's main process, or a leftover,
//! which remains from an earlier run.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::host::{Pid, Process, ProcessId, UnitId};
use crate::impact::victims;
use crate::query::daemons::{self, DaemonKind};
use crate::query::roles::Role;
use crate::query::{Inquiry, program_behaviour, rescues};
use crate::store::journal_record::ProcessRecord;

/// Every daemon is described. This is the most other strays that are described for one unit.
const DESCENDANT_LIMIT: usize = 50;
/// The command that starts a process again is costly to work out, and no longer changes once the
/// process is this old.
const SETTLED_AGE: Duration = Duration::from_secs(30);

/// The highest of the three standard descriptors.
const STDERR: u32 = 2;

/// A daemon, a main process or a stray.
#[derive(Clone)]
pub struct KnownProcess {
    pub record: ProcessRecord,
    /// The kind of daemon that the process is, if it is one.
    pub daemon: Option<DaemonKind>,
    /// The process's ancestors, up to but not including a service manager.
    pub ancestors: Vec<ProcessId>,
    /// The units whose stop the forecast knows to endanger the process: those of its ancestors, and
    /// the unit that it was moved out of if it still has a pipe or a terminal.
    pub tied_to: Vec<UnitId>,
    /// Whether nobody would miss the process, as with a key agent or an old copy of a service.
    pub is_dispensable: bool,
    /// Whether the program is meant to outlive its starter, as a tmux server is.
    pub outlives_by_design: bool,
    /// When the process was first found to be gone, on the monotonic clock.
    pub gone_at: Option<u64>,
    is_settled: bool,
}

impl KnownProcess {
    /// Returns whether the process is a daemon whose exit systemd does not announce.
    pub fn is_unsupervised_daemon(&self) -> bool {
        self.daemon.is_some_and(|kind| kind != DaemonKind::Main)
    }
}

/// Describes the unit's daemons, its main process and its strays. Returns those descriptions, and
/// the strays that the limit leaves out. `earlier` holds the descriptions from the last time.
pub fn describe_members(
    inquiry: &Inquiry,
    unit: &UnitId,
    earlier: &[KnownProcess],
) -> (Vec<KnownProcess>, Vec<ProcessId>) {
    let daemons: BTreeMap<Pid, DaemonKind> =
        daemons::daemons_in(inquiry, unit).into_iter().collect();
    let worth_saving = victims::worth_saving(inquiry, unit);
    let earlier: BTreeMap<ProcessId, &KnownProcess> =
        earlier.iter().map(|process| (process.record.id(), process)).collect();

    let (mut described, mut left_out) = (Vec::new(), Vec::new());
    let mut descendant_count = 0;
    for member in &inquiry.tree(unit).members {
        let Some(id) = inquiry.host.process(member.pid).and_then(Process::id) else {
            continue;
        };
        let daemon = daemons.get(&id.pid).copied();
        if daemon.is_none() && member.role != Role::Main && !member.is_orphan_or_leftover_root() {
            if !member.role.is_orphan_or_leftover() {
                continue;
            }
            descendant_count += 1;
            if descendant_count > DESCENDANT_LIMIT {
                left_out.push(id);
                continue;
            }
        }
        let is_dispensable = member.is_orphan_or_leftover_root() && !worth_saving.contains(&id.pid);
        let earlier = earlier.get(&id).copied();
        described.extend(describe(inquiry, id.pid, daemon, is_dispensable, earlier));
    }
    (described, left_out)
}

fn describe(
    inquiry: &Inquiry,
    pid: Pid,
    daemon: Option<DaemonKind>,
    is_dispensable: bool,
    earlier: Option<&KnownProcess>,
) -> Option<KnownProcess> {
    let host = inquiry.host;
    let stat = host.stat(pid)?;
    let mut record = ProcessRecord::capture(inquiry, pid)?;
    match earlier.filter(|earlier| earlier.is_settled && earlier.daemon == daemon) {
        Some(KnownProcess { record: earlier, .. }) if earlier.command == record.command => {
            record.start_again_argv.clone_from(&earlier.start_again_argv);
            record.caveat.clone_from(&earlier.caveat);
        }
        _ => record = record.with_start_command(inquiry, daemon),
    }

    let ancestors = host.ancestors(pid).take_while(|pid| !inquiry.is_service_manager(*pid));
    let ancestors: Vec<_> = ancestors.filter_map(|pid| host.process(pid)).collect();
    let mut tied_to: Vec<UnitId> = ancestors.iter().map(|it| it.unit.clone()).collect();
    let has_pipe = inquiry
        .descriptors(pid)
        .is_some_and(|open| open.pipes.iter().any(|end| end.fd <= STDERR && !end.is_socket));
    if let Some(rescue) = rescues::undo_record_for_process(inquiry, pid)
        && (has_pipe || stat.terminal != 0)
    {
        tied_to.extend(rescue.origins.iter().map(|origin| origin.unit.clone()));
    }
    Some(KnownProcess {
        record,
        daemon,
        ancestors: ancestors.iter().filter_map(|it| it.id()).collect(),
        tied_to,
        is_dispensable,
        outlives_by_design: program_behaviour::survives_by_design(inquiry, pid).is_some(),
        gone_at: None,
        is_settled: host.age(stat) >= SETTLED_AGE,
    })
}
