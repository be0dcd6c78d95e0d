//! Plans `unitscope promote`, which turns a daemon that runs inside some other unit into a service
//! of its own: the service's name, user, command and unit file. Everything that can be checked is
//! checked here, before the process is touched.

use super::corrections::Corrections;
use super::options::PromoteOptions;
use super::restart::plan::{self as restart_plan, RestartPlan};
use super::{conflicts, differences, refusals, rights};
use crate::actions::common::pending_edits;
use crate::actions::common::plan::Planned;
use crate::actions::common::policy::blocker_unless_root;
use crate::actions::common::ports::Ports;
use crate::actions::rescue;
use crate::actions::rescue::move_plan::{Drain, MovePlan};
use crate::actions::rescue::plan::MoveOptions;
use crate::host::{FileKey, Pid, ProcessId, UnitId, UnitKind};
use crate::impact::findings::hazards::{STOP_COMMAND, UNIT_STOPS};
use crate::output::finding::{Finding, Severity};
use crate::query::targets::{self, Target};
use crate::query::{ErrorCode, Inquiry, Refusal};
use crate::service_file::draft::ServiceDraft;
use crate::service_file::text::unit_file_text;
use crate::text::Text;

/// The plan of a promotion.
#[derive(Clone, Debug, PartialEq)]
pub struct Promotion {
    /// The new service.
    pub unit: UnitId,
    /// The unit that the daemon is in now.
    pub from: UnitId,
    /// The daemon, and then its descendants.
    pub processes: Vec<ProcessId>,
    /// The text of the service's unit file.
    pub unit_file: String,
    /// The arguments that are kept out of the unit file, each with the variable that holds it.
    pub hidden_arguments: Vec<(String, String)>,
    /// The ports that the service has to listen on in order to be up.
    pub ports: Ports,
    /// The pipes that get a drain, a process that reads them once their present readers have gone.
    pub drains: Vec<Drain>,
    /// With `--restart`, how the daemon is ended, and started again if the service fails.
    pub restart: Option<RestartPlan>,
}

/// The part of a promotion that the operator agrees to. If it differs in a fresh plan, the operator
/// is asked again.
#[derive(Clone, Debug, PartialEq)]
pub struct PromotionEssence {
    daemon: ProcessId,
    unit: UnitId,
    fixed_ports: Vec<u16>,
    unit_file: String,
    drained_pipes: Vec<FileKey>,
}

impl Promotion {
    /// Returns the process that is promoted.
    pub fn daemon(&self) -> ProcessId {
        self.processes[0]
    }

    /// Returns the part of the promotion that the operator agrees to.
    pub fn essence(&self) -> PromotionEssence {
        PromotionEssence {
            daemon: self.daemon(),
            unit: self.unit.clone(),
            fixed_ports: self.ports.fixed.clone(),
            unit_file: self.unit_file.clone(),
            drained_pipes: self.drains.iter().map(|drain| drain.pipe.key).collect(),
        }
    }
}

/// Plans `unitscope promote`.
pub fn plan(
    inquiry: &Inquiry,
    target: Target,
    options: &PromoteOptions,
) -> Result<Planned<Promotion>, Refusal> {
    let named = targets::resolve(inquiry, target)?.pid;
    let (planned, gaps) = inquiry.track_gaps(|| plan_promotion(inquiry, named, options));
    // A gap is a fact that could not be read. One that the plan depends on adds a warning.
    Ok(planned?.with_gap(None, gaps.deciding))
}

fn plan_promotion(
    inquiry: &Inquiry,
    named: Pid,
    options: &PromoteOptions,
) -> Result<Planned<Promotion>, Refusal> {
    let daemon = find_daemon(inquiry, named)?;
    let mut corrections = Corrections::new(inquiry, daemon.pid, options);
    if daemon.pid != named {
        corrections.note_worker(named);
    }
    // A promotion takes the same processes as a move into a scope would, and refuses the same. One
    // root gives exactly one scope.
    let mut processes =
        rescue::plan::plan_scope_per_tree(inquiry, &[daemon])?.scopes.remove(0).members;
    let pids: Vec<Pid> = processes.iter().map(|id| id.pid).collect();

    let mut draft = ServiceDraft::new(inquiry, daemon.pid)?;
    if let Some(directory) = &options.directory {
        draft.give_directory(directory.clone());
    }
    let own_command = draft.command.clone();
    corrections.choose_command(&mut draft);
    refusals::check_own_daemon(inquiry, &draft)?;
    let ports = own_ports(inquiry, &draft, &pids);
    let unit = corrections.choose_name(&ports)?;
    let root_signs = rights::signs_of_dropped_root(&draft, &ports);
    let has_dropped_root = !root_signs.is_empty();
    draft.uid = corrections.choose_user(&draft, &root_signs);
    corrections.check_directory(&draft);
    corrections.check_caller_outside(&pids);

    let mut findings = differences::service_differences(inquiry, &draft, &ports, has_dropped_root);
    findings.extend(conflicts::other_starter(inquiry, &draft));
    let mut drains = Vec::new();
    let mut restart = None;
    if corrections.restarts() {
        findings.extend(restart_plan::hazards(inquiry, &draft, &own_command, &pids, &ports));
        let as_root = has_dropped_root && draft.uid == 0;
        restart = Some(RestartPlan::new(inquiry, &draft, &own_command, as_root, options.wait));
    } else {
        draft.is_adopted = true;
        let moves = plan_move_out(inquiry, daemon)?;
        findings.extend(move_hazards(inquiry, &moves, draft.unit));
        let others =
            moves.pids().chain(moves.already_moved_pids()).filter(|pid| !pids.contains(pid));
        processes.extend(others.filter_map(|pid| inquiry.host.process(pid)?.id()));
        drains = moves.drains;
    }
    findings.extend(pending_edits::findings(inquiry));
    corrections.refuse_if_any(&findings)?;

    let promotion = Promotion {
        unit,
        from: draft.unit.clone(),
        processes,
        unit_file: unit_file_text(inquiry, &draft, draft.startup(inquiry), None),
        hidden_arguments: draft.hidden_arguments(),
        ports,
        drains,
        restart,
    };
    Ok(Planned::new(promotion, findings, blocker_unless_root(inquiry.host, "changing unit files")))
}

/// Returns the process that the operator has named, or else the daemon whose worker that is.
fn find_daemon(inquiry: &Inquiry, named: Pid) -> Result<ProcessId, Refusal> {
    refusals::check_not_supervised(inquiry, named)?;
    let pid = refusals::daemon_behind_worker(inquiry, named);
    refusals::check_not_supervised(inquiry, pid).map_err(|refusal| {
        let message = format!("{} is only a fork, and {refusal}", inquiry.label(named));
        Refusal::new(ErrorCode::NotADaemon, message)
    })?;
    targets::resolve(inquiry, Target { pid, start_time: None })
}

/// Plans the daemon's move out of its unit as if into a scope. Only the plan's drains and hazards
/// are used, which are the same for a move into a service.
pub(super) fn plan_move_out(inquiry: &Inquiry, daemon: ProcessId) -> Result<MovePlan, Refusal> {
    rescue::plan::plan_moves(inquiry, &adopted_roots(inquiry, daemon), &MoveOptions::default())
}

/// Returns the daemon, and then the processes of the session that it leads which have lost their
/// parent. The service takes all of them over, with their descendants.
pub(super) fn adopted_roots(inquiry: &Inquiry, daemon: ProcessId) -> Vec<ProcessId> {
    let host = inquiry.host;
    let members =
        host.process(daemon.pid).into_iter().flat_map(|process| host.members(&process.unit));
    let reparented = members.copied().filter(|pid| {
        *pid != daemon.pid
            && host.stat(*pid).is_some_and(|stat| {
                stat.session == daemon.pid && inquiry.is_service_manager(stat.ppid)
            })
            && inquiry.unit_with_main_or_control(*pid).is_none()
    });
    std::iter::once(daemon).chain(reparented.filter_map(|pid| host.process(pid)?.id())).collect()
}

/// Returns the findings about what can still harm the daemon once it has left the unit `from`.
fn move_hazards(inquiry: &Inquiry, moves: &MovePlan, from: &UnitId) -> Vec<Finding> {
    let mut findings = rescue::hazards::at_later_stops(inquiry, moves);
    // A scope is meant to end when its last process has left.
    findings.retain(|finding| finding.code != UNIT_STOPS || from.kind() != UnitKind::Scope);
    // A service that is left empty stops at once, and so runs its stop command now.
    if findings.iter().any(|finding| finding.code == UNIT_STOPS) {
        for finding in findings.iter_mut().filter(|finding| finding.code == STOP_COMMAND) {
            finding.severity = Severity::Critical;
        }
    }
    findings
}

/// Returns the ports that the daemon and its descendants listen on, without the sockets that they
/// merely inherited from an older process, such as the agent that started the daemon.
fn own_ports(inquiry: &Inquiry, draft: &ServiceDraft, pids: &[Pid]) -> Ports {
    let mut ports = Vec::new();
    let descriptors = pids.iter().filter_map(|pid| inquiry.descriptors(*pid));
    for listener in descriptors.flat_map(|open| &open.listeners) {
        let Some(port) = listener.port else { continue };
        // Without root, another user's descriptors cannot be read, and the plan does without them.
        let holders = inquiry.ignoring_permission_gaps(|| inquiry.holders());
        let is_inherited = holders
            .sharing_listener(listener.inode)
            .iter()
            .any(|holder| !pids.contains(holder) && is_older(inquiry, *holder, draft));
        if !is_inherited {
            ports.push(port);
        }
    }
    let args: Vec<&[u8]> = draft.command.args.iter().map(Text::bytes).collect();
    Ports::classify(ports, &args)
}

/// Returns whether a process started before the daemon. Within one clock tick, the lower PID counts
/// as older.
fn is_older(inquiry: &Inquiry, pid: Pid, daemon: &ServiceDraft) -> bool {
    inquiry
        .host
        .stat(pid)
        .is_some_and(|stat| (stat.start_time, pid) < (daemon.stat.start_time, daemon.pid))
}
