//! Plans `unitscope promote`, which turns a daemon that runs inside some other unit into a service
//! of its own: the service's name, user, command and unit file, and how to start the daemon again
//! if the service fails. Everything that can be checked is checked here, before the process is
//! touched.
//!
//! Normally the daemon is ended and the service is started at once, which is called the handover.
//! With `--at-boot` the daemon keeps running, and is only moved into a scope of its own.

use std::time::Duration;

use super::hazards::{self, IGNORED_SIGTERM_TIMEOUT};
use super::service_file::command::StartCommand;
use super::service_file::draft::{ServiceDraft, Startup};
use super::service_file::text::unit_file_text;
use super::{checks, rights};
use crate::actions::common::plan::Planned;
use crate::actions::common::policy::blocker_unless_root;
use crate::actions::common::ports::Ports;
use crate::actions::common::targets::{self, Target};
use crate::actions::rescue;
use crate::actions::rescue::move_plan::{MoveEssence, MovePlan};
use crate::actions::rescue::plan::MoveOptions;
use crate::host::{PROMOTED_PREFIX, Pid, ProcessId, Signal, UnitId};
use crate::impact::findings::hazards::UNIT_STOPS;
use crate::output::finding::Finding;
use crate::query::{Inquiry, Refusal, rescues};
use crate::text::Text;

/// The time between SIGTERM and SIGKILL for the daemon, which is systemd's own default.
const STOP_TIMEOUT: Duration = Duration::from_secs(90);

/// The options of `unitscope promote`.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct PromoteOptions {
    /// The service's name, if the operator has chosen one.
    pub name: Option<String>,
    /// The name or UID of the service's user, if the operator has chosen one.
    pub user: Option<String>,
    /// Whether the daemon keeps running, so that the service first starts at the next boot.
    pub at_boot: bool,
    /// The command that replaces the daemon's own. It is empty if the operator gave none.
    pub command: Vec<Text>,
    /// How long the service may take to come up, if the operator has said.
    pub wait: Option<Duration>,
}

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
    /// A second unit file for a command that the operator gave, in case the command turns out to
    /// put itself in the background.
    pub forking_unit_file: Option<String>,
    /// The ports that the service has to listen on in order to be up.
    pub ports: Ports,
    /// The time between SIGTERM and SIGKILL for the daemon.
    pub stop_timeout: Duration,
    /// How long the service may take to come up, if the operator has said.
    pub start_timeout: Option<Duration>,
    /// The command that starts the daemon again if the service fails.
    pub rollback_command: StartCommand,
    /// Whether that command runs as root and not as the daemon's user, because the daemon gives up
    /// root by itself.
    pub rolls_back_as_root: bool,
    /// Whether the daemon has overwritten its arguments, so that `rollback_command` has to be the
    /// operator's command too.
    pub has_lost_arguments: bool,
    /// With `--at-boot`, the move into the scope in which the daemon runs until the next boot.
    pub move_until_boot: Option<MovePlan>,
}

/// The part of a promotion that the operator agrees to. If it differs in a fresh plan, the operator
/// is asked again.
#[derive(Clone, Debug, PartialEq)]
pub struct PromotionEssence {
    daemon: ProcessId,
    fixed_ports: Vec<u16>,
    unit_file: String,
    move_until_boot: Option<MoveEssence>,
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
            fixed_ports: self.ports.fixed.clone(),
            unit_file: self.unit_file.clone(),
            move_until_boot: self.move_until_boot.as_ref().map(MovePlan::essence),
        }
    }
}

/// Plans `unitscope promote`.
pub fn plan(
    inquiry: &Inquiry,
    target: Target,
    options: &PromoteOptions,
) -> Result<Planned<Promotion>, Refusal> {
    let daemon = targets::resolve(inquiry, target)?;
    let (planned, gaps) = inquiry.track_gaps(|| plan_promotion(inquiry, daemon, options));
    // A gap is a fact that could not be read. One that the plan depends on adds a warning.
    Ok(planned?.with_gap(None, gaps.deciding))
}

fn plan_promotion(
    inquiry: &Inquiry,
    daemon: ProcessId,
    options: &PromoteOptions,
) -> Result<Planned<Promotion>, Refusal> {
    checks::check_not_supervised(inquiry, daemon.pid)?;
    // A promotion takes the same processes as a move into a scope would, and refuses the same. One
    // root gives exactly one scope.
    let processes = rescue::plan::plan_scope_per_tree(inquiry, &[daemon])?.scopes.remove(0).members;
    let pids: Vec<Pid> = processes.iter().map(|id| id.pid).collect();
    let unit = checks::choose_name(inquiry, daemon.pid, options.name.as_deref())?;

    let mut draft = ServiceDraft::new(inquiry, daemon.pid)?;
    let observed_command = draft.command.clone();
    let has_lost_arguments = draft.rewritten_title.is_some();
    let is_command_given = !options.command.is_empty();
    if is_command_given {
        draft.command = observed_command.replaced_by(inquiry, &options.command)?;
        draft.rewritten_title = None;
    }

    let ports = own_ports(inquiry, &draft, &pids);
    let root_signs = rights::signs_of_dropped_root(&draft, &ports);
    let has_dropped_root = !root_signs.is_empty();
    checks::check_own_daemon(inquiry, &draft, is_command_given)?;
    if !options.at_boot {
        checks::check_caller_outside(inquiry, daemon.pid, &pids)?;
    }
    draft.uid = checks::choose_user(inquiry, &draft, options.user.as_deref(), &root_signs)?;

    let mut findings = hazards::service_differences(inquiry, &draft, &ports, has_dropped_root);
    if options.at_boot {
        findings.extend(hazards::launched_by_unit(inquiry, &draft));
    } else {
        findings.extend(hazards::handover_hazards(inquiry, &draft, &pids, &ports));
    }
    // Nobody has seen whether the operator's command forks. A handover tries it in the foreground,
    // and falls back on `forking_unit_file`. With `--at-boot` it cannot be tried.
    let startup = match (is_command_given, options.at_boot) {
        (false, _) => draft.observed_startup(inquiry),
        (true, false) => Startup::Foreground,
        (true, true) => Startup::Unknown,
    };
    let mut move_until_boot = None;
    if options.at_boot {
        let moves = plan_move_until_boot(inquiry, daemon, &unit)?;
        findings.extend(move_hazards(inquiry, &moves, draft.unit));
        move_until_boot = Some(moves);
    }

    let unit_file = unit_file_text(inquiry, &draft, startup, None);
    let forking_unit_file = if is_command_given && !options.at_boot {
        Some(unit_file_text(inquiry, &draft, Startup::Forks, None))
    } else {
        None
    };
    let ignores_sigterm = draft.stat.masks.ignored.has(Signal::TERM);
    let promotion = Promotion {
        unit,
        from: draft.unit.clone(),
        processes,
        unit_file,
        forking_unit_file,
        ports,
        stop_timeout: if ignores_sigterm { IGNORED_SIGTERM_TIMEOUT } else { STOP_TIMEOUT },
        start_timeout: options.wait,
        rolls_back_as_root: has_dropped_root && draft.uid == 0,
        rollback_command: if has_lost_arguments { draft.command } else { observed_command },
        has_lost_arguments,
        move_until_boot,
    };
    Ok(Planned::new(promotion, findings, blocker_unless_root(inquiry.host, "changing unit files")))
}

/// Plans the move of the daemon into a scope that is named after its future service.
fn plan_move_until_boot(
    inquiry: &Inquiry,
    daemon: ProcessId,
    service: &UnitId,
) -> Result<MovePlan, Refusal> {
    let name = format!("{PROMOTED_PREFIX}{}.scope", service.stem());
    let options = MoveOptions { name: Some(name), only: false, drain: true };
    rescue::plan::plan_moves(inquiry, &[daemon], &options)
}

/// Returns the findings of the daemon's move out of the unit `from`.
fn move_hazards(inquiry: &Inquiry, moves: &MovePlan, from: &UnitId) -> Vec<Finding> {
    let mut findings = rescue::hazards::at_later_stops(inquiry, moves);
    // If `from` is the scope of an earlier move, it is meant to end when the daemon leaves it.
    findings
        .retain(|finding| finding.code != UNIT_STOPS || !rescues::is_rescue_scope(inquiry, from));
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
