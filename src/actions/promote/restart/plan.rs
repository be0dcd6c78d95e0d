//! Plans `unitscope promote --restart`: how the daemon is ended, how it would be started again if
//! its new service failed, and what may go wrong on the way.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::actions::common::ports::Ports;
use crate::actions::promote::differences::unrepeatable_input;
use crate::host::{Pid, Signal};
use crate::impact::findings::action_codes::NO_ROLLBACK;
use crate::impact::findings::hazards::PARENT_IN_UNIT;
use crate::impact::findings::package_manager_inside::finding_for_package_managers;
use crate::impact::findings::port_held::PORT_HELD;
use crate::impact::findings::slow_stop::SLOW_STOP;
use crate::output::finding::Finding;
use crate::query::{Inquiry, logins, package_managers, protection};
use crate::service_file::command::StartCommand;
use crate::service_file::draft::{ServiceDraft, StartDirectory, Startup};
use crate::service_file::exec_start::input_file;
use crate::service_file::text::unit_file_text;
use crate::text::{Text, words};

/// How long the daemon may take to exit after SIGTERM, which is systemd's own default.
const STOP_TIMEOUT: Duration = Duration::from_secs(90);
/// The time between SIGTERM and SIGKILL for a daemon that ignores SIGTERM, and so is not busy with
/// a shutdown.
const IGNORED_SIGTERM_TIMEOUT: Duration = Duration::from_secs(5);

/// What `--restart` adds to the plan of a promotion.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RestartPlan {
    /// A second unit file for a command that the operator gave, in case the command turns out to
    /// put itself in the background.
    pub forking_unit_file: Option<String>,
    /// Whether the daemon ignores SIGTERM, and so gets SIGKILL.
    pub ignores_sigterm: bool,
    /// How long the daemon may take to exit.
    pub stop_timeout: Duration,
    /// How long the service may take to come up, if the operator has said.
    pub start_timeout: Option<Duration>,
    pub relaunch: Relaunch,
    /// What the daemon has and a rollback cannot give it, each as words for a list.
    pub not_restorable: Vec<String>,
}

/// How to start the daemon again if its service fails. Paths and arguments are raw bytes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Relaunch {
    pub program: Vec<u8>,
    /// The arguments, beginning with `argv[0]`.
    pub args: Vec<Vec<u8>>,
    pub directory: Vec<u8>,
    /// The file to open as standard input.
    pub input: Option<Vec<u8>>,
    /// Whether the command runs as root, because the daemon gave up root by itself and will do so
    /// again.
    pub as_root: bool,
    /// Whether the command is given the daemon's nice value, and does not add that by itself.
    pub sets_nice: bool,
}

impl RestartPlan {
    /// Plans the restart. `own_command` is what the daemon was started with, as far as it is known.
    pub fn new(
        inquiry: &Inquiry,
        draft: &ServiceDraft,
        own_command: &StartCommand,
        rolls_back_as_root: bool,
        start_timeout: Option<Duration>,
    ) -> Self {
        let command = rollback_command(draft, own_command);
        let mut program = command.program.clone();
        let mut args = command.args.clone();
        let mut not_restorable = not_restorable(inquiry, draft);
        if draft.stat.masks.ignored.has(Signal::HUP) {
            // nohup cannot give a program another argv[0].
            if args[0] == program {
                program = "/usr/bin/nohup".into();
                args.insert(0, program.clone());
            } else {
                not_restorable.push("its ignored SIGHUP".into());
            }
        }

        let may_fork = draft.is_command_given && draft.startup(inquiry) == Startup::Foreground;
        let ignores_sigterm = draft.stat.masks.ignored.has(Signal::TERM);
        Self {
            forking_unit_file: if may_fork {
                Some(unit_file_text(inquiry, draft, Startup::Forks, None))
            } else {
                None
            },
            ignores_sigterm,
            stop_timeout: if ignores_sigterm { IGNORED_SIGTERM_TIMEOUT } else { STOP_TIMEOUT },
            start_timeout,
            relaunch: Relaunch {
                program: program.bytes().to_vec(),
                args: args.iter().map(|arg| arg.bytes().to_vec()).collect(),
                directory: command.directory.bytes().to_vec(),
                input: input_file(draft).map(|file| file.path.bytes().to_vec()),
                as_root: rolls_back_as_root,
                sets_nice: if draft.has_lost_arguments {
                    !draft.command_adds_nice()
                } else {
                    !draft.details.adds_nice_itself
                },
            },
            not_restorable,
        }
    }
}

/// Returns the daemon's own command if that is known, and otherwise the operator's.
fn rollback_command<'c>(
    draft: &'c ServiceDraft,
    own_command: &'c StartCommand,
) -> &'c StartCommand {
    if draft.has_lost_arguments { &draft.command } else { own_command }
}

/// Returns what is known beforehand to be beyond a rollback. `recovery.rs` finds the rest by
/// comparing the new process with the old one.
fn not_restorable(inquiry: &Inquiry, draft: &ServiceDraft) -> Vec<String> {
    let has_other_output =
        draft.descriptors.output_pipes().next().is_some() || draft.descriptors.writes_to_terminal();
    let losses = [
        (draft.has_lost_arguments, "its own arguments, for which it has yours"),
        (draft.has_lost_environment(), "its environment"),
        (unrepeatable_input(inquiry, draft).is_some(), "its standard input"),
        (has_other_output, "the pipe or terminal of its output, which now goes to the journal"),
    ];
    let mut lost: Vec<String> =
        losses.into_iter().filter(|(is_lost, _)| *is_lost).map(|(_, what)| what.into()).collect();

    let scheduling = draft.details.scheduling.iter();
    lost.extend(scheduling.filter(|line| !line.starts_with("CPUAffinity=")).cloned());
    for holder in protection::enclosing_units(inquiry, draft.unit) {
        let limits = inquiry.limits(&holder).into_iter();
        lost.extend(
            limits.flat_map(|it| it.resources.iter().chain(&it.filters)).map(Text::to_string),
        );
    }
    lost
}

/// Returns findings for what may go wrong when the daemon is ended and its service is started.
/// `pids` holds the daemon and its descendants.
pub fn hazards(
    inquiry: &Inquiry,
    draft: &ServiceDraft,
    own_command: &StartCommand,
    pids: &[Pid],
    ports: &Ports,
) -> Vec<Finding> {
    let package_managers: Vec<Pid> = pids
        .iter()
        .copied()
        .filter(|pid| package_managers::is_package_manager(inquiry, *pid))
        .collect();
    let mut findings = Vec::new();
    findings.extend(no_rollback(inquiry, draft, rollback_command(draft, own_command)));
    findings.extend(parent_may_restart(inquiry, draft));
    findings.extend(shared_port(inquiry, draft, pids, ports));
    findings.extend(finding_for_package_managers(
        inquiry,
        draft.unit,
        &package_managers,
        "The restart",
    ));
    findings.extend(ignores_sigterm(inquiry, draft));
    findings
}

/// Returns a finding if `command`, which a rollback would run, may not start the daemon.
fn no_rollback(inquiry: &Inquiry, draft: &ServiceDraft, command: &StartCommand) -> Option<Finding> {
    let mut doubts = Vec::new();
    if draft.has_lost_arguments {
        doubts.push(
            "it has overwritten its arguments, so only the given command could start it".into(),
        );
    }
    if draft.start_directory == StartDirectory::Guessed {
        doubts.push(
            "the directory that it was started in is a guess, which --directory settles".into(),
        );
    }
    let mut missing = command.missing_paths(inquiry);
    if inquiry.is_present(&command.program) == Some(false) {
        missing.push(command.program.clone());
    }
    if !missing.is_empty() {
        doubts.push(format!("its command names {}, which has gone", words::list(&missing)));
    }
    if doubts.is_empty() {
        return None;
    }
    let message = format!(
        "If the service fails, {} may stay down: {}.",
        inquiry.label(draft.pid),
        doubts.join("; ")
    );
    Some(draft.finding(NO_ROLLBACK, message, "Leave out --restart, and nothing is stopped."))
}

/// Returns a finding if the daemon's parent could be a loop or a supervisor, which would start the
/// daemon again beside the service.
fn parent_may_restart(inquiry: &Inquiry, draft: &ServiceDraft) -> Option<Finding> {
    let parent = draft.stat.ppid;
    if inquiry.host.stat(parent).is_none()
        || inquiry.is_service_manager(parent)
        || logins::is_login_infrastructure(inquiry, parent)
        || logins::is_interactive_shell(inquiry, parent)
    {
        return None;
    }
    let label = inquiry.label(draft.pid);
    let message = format!(
        "The parent of {label}, {}, stays, and may start it again beside the service.",
        inquiry.label(parent)
    );
    let advice = "If that is a loop or a supervisor, promote it instead, or take the daemon off \
                  its list first.";
    Some(draft.finding(PARENT_IN_UNIT, message, advice))
}

/// Returns a finding if a process outside `pids` holds one of the daemon's listening sockets too,
/// and so would keep the port bound.
fn shared_port(
    inquiry: &Inquiry,
    draft: &ServiceDraft,
    pids: &[Pid],
    ports: &Ports,
) -> Option<Finding> {
    let descriptors = pids.iter().filter_map(|pid| inquiry.descriptors(*pid));
    let (port, holder) = descriptors.flat_map(|open| &open.listeners).find_map(|listener| {
        let port = listener.port.filter(|port| ports.fixed.contains(port))?;
        // Without root, another user's descriptors cannot be read, and the plan does without them.
        let holders = inquiry.ignoring_permission_gaps(|| inquiry.holders());
        let outsider =
            holders.sharing_listener(listener.inode).iter().find(|pid| !pids.contains(pid))?;
        Some((port, *outsider))
    })?;
    let message = format!(
        "{} holds port {port} too and would not be ended, so nothing could bind it again.",
        inquiry.label(holder)
    );
    let finding = Finding::new(PORT_HELD, draft.unit, message).pids([holder]);
    Some(finding.advice("End that process first, or leave out --restart."))
}

fn ignores_sigterm(inquiry: &Inquiry, draft: &ServiceDraft) -> Option<Finding> {
    if !draft.stat.masks.ignored.has(Signal::TERM) {
        return None;
    }
    let message = format!(
        "{} ignores SIGTERM, so it gets SIGKILL after {}.",
        inquiry.label(draft.pid),
        words::duration(IGNORED_SIGTERM_TIMEOUT)
    );
    let advice = "If it has data to save, leave out --restart and end it in its own way.";
    Some(draft.finding(SLOW_STOP, message, advice))
}
