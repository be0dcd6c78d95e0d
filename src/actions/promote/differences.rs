//! The warnings of `unitscope promote` about the ways in which the daemon's new service would
//! differ from the process, or would fail to start it.
//!
//! A `ServiceDraft` holds what is known of the process, and the command and user that its service
//! would have.

use super::rights;
use crate::actions::common::ports::Ports;
use crate::host::{StandardInput, below_run, outlasts_reboot};
use crate::impact::findings::action_codes::{FILTERS_DROPPED, LIMITS_DROPPED, SETTING_DROPPED};
use crate::impact::findings::cannot_start::CANNOT_START;
use crate::impact::findings::hazards::PRIVATE_TMP;
use crate::impact::findings::lost_at_reboot::LOST_AT_REBOOT;
use crate::output::finding::{Finding, Severity};
use crate::query::rights::{has_private_tmp, lost_restrictions};
use crate::query::{Inquiry, protection};
use crate::service_file::draft::ServiceDraft;
use crate::service_file::{exec_start, runtime_directories};
use crate::text::{Text, words};

/// Returns findings for the ways in which the service would differ from the process.
/// `has_dropped_root` says that the process shows signs of a start as root.
pub fn service_differences(
    inquiry: &Inquiry,
    draft: &ServiceDraft,
    ports: &Ports,
    has_dropped_root: bool,
) -> Vec<Finding> {
    let mut findings = lost_sandbox(inquiry, draft);
    findings.extend(rights::gained_rights(inquiry, draft, has_dropped_root));
    findings.extend(
        [
            privileged_port(inquiry, draft, ports),
            missing_path(inquiry, draft),
            volatile_path(inquiry, draft),
            lost_input(inquiry, draft),
            lost_variables(inquiry, draft),
            overwritten_environment(inquiry, draft),
            own_nice_value(inquiry, draft),
        ]
        .into_iter()
        .flatten(),
    );
    findings
}

/// Returns findings for the private /tmp, the restrictions and the resource limits that the daemon
/// has now and its service would not have.
fn lost_sandbox(inquiry: &Inquiry, draft: &ServiceDraft) -> Vec<Finding> {
    // The daemon leaves the limits of its slices behind, as well as those of its unit.
    let holders = protection::enclosing_units(inquiry, draft.unit);
    let limits = holders.iter().filter_map(|holder| inquiry.limits(holder));
    let resources: Vec<&Text> = limits.flat_map(|limits| &limits.resources).collect();
    let label = inquiry.label(draft.pid);
    let restrictions = lost_restrictions(inquiry, draft.pid, draft.exec_context, draft.uid);

    let mut findings = Vec::new();
    if has_private_tmp(draft.exec_context) {
        let message = format!(
            "{label} has a /tmp of its own (PrivateTmp). Its service gets a new one, without \
             those files."
        );
        let advice = "Copy what it needs from there first.";
        findings.push(draft.finding(PRIVATE_TMP, message, advice));
    }
    if !restrictions.is_empty() {
        let message = format!(
            "The service lifts {label} out of a sandbox: it does not have {}.",
            words::full_list(&restrictions)
        );
        let advice = "Go ahead only if you trust it without them, or add them to the file from \
                      `unitscope unit-file` and install that.";
        findings.push(draft.finding(FILTERS_DROPPED, message, advice));
    }
    if !resources.is_empty() {
        let message = format!("The service of {label} does not have {}.", words::list(&resources));
        let advice = "Afterwards, give it limits of its own with `systemctl set-property`.";
        findings.push(draft.finding(LIMITS_DROPPED, message, advice));
    }
    findings
}

/// Returns a finding if the daemon holds a port that the service's user may not bind.
fn privileged_port(inquiry: &Inquiry, draft: &ServiceDraft, ports: &Ports) -> Option<Finding> {
    if draft.uid == 0 {
        return None;
    }
    let port = ports.fixed.iter().find(|port| **port < draft.exec_context.lowest_bindable_port)?;
    let user = inquiry.host.machine.user_name(draft.uid);
    let message = format!("A service of {user} cannot bind port {port}.");
    let advice = "If it gives up root by itself, use --as root.";
    Some(draft.finding(CANNOT_START, message, advice))
}

/// Returns a finding if an argument of the service's command names a path that does not exist.
fn missing_path(inquiry: &Inquiry, draft: &ServiceDraft) -> Option<Finding> {
    let missing = draft.command.missing_paths(inquiry);
    if missing.is_empty() {
        return None;
    }
    let message = format!(
        "The command names {}, which {} not exist, so the service's next start may fail.",
        words::list(&missing),
        words::singular_or_plural(&missing, "does", "do")
    );
    let advice = "Put that back, or give the right directory with --directory.";
    Some(draft.finding(CANNOT_START, message, advice).with_severity(Severity::Warning))
}

/// Returns a finding if the service needs something in a place that a reboot empties, and nothing
/// makes it again. The directories /tmp and /run themselves are there after every boot.
fn volatile_path(inquiry: &Inquiry, draft: &ServiceDraft) -> Option<Finding> {
    let command = &draft.command;
    let script = draft.executable.script.as_ref().map(|script| &script.path);
    let input = exec_start::input_file(draft).map(|file| &file.path);
    let path = [&command.program]
        .into_iter()
        .chain(script)
        .chain(input)
        .cloned()
        .chain(command.configuration_files(inquiry))
        .chain([command.directory.clone()].into_iter().filter(|it| below_run(it).is_none()))
        .find(|path| !outlasts_reboot(path) && path.as_str() != "/tmp")
        .or_else(|| runtime_directories::not_made_at_boot(inquiry, draft))?;
    let message = format!(
        "The service of {} needs {path}, which a reboot may remove.",
        inquiry.label(draft.pid)
    );
    let advice =
        "Put that in a lasting place and correct the unit file, or have tmpfiles.d make it.";
    Some(draft.finding(LOST_AT_REBOOT, message, advice))
}

/// Returns what the daemon reads as standard input, if the service cannot give it the same. A pipe
/// that nobody can write to any more, or the socket of a connection, brings no further input.
pub fn unrepeatable_input<'h>(inquiry: &Inquiry, draft: &ServiceDraft<'h>) -> Option<&'h Text> {
    match &draft.details.input {
        StandardInput::Nothing => None,
        StandardInput::File(_) if exec_start::input_file(draft).is_some() => None,
        StandardInput::File(file) => Some(&file.path),
        StandardInput::Other(target) if target.path().is_absolute() => Some(target),
        StandardInput::Other(target) => {
            let pipes = &draft.descriptors.pipes;
            let end = pipes.iter().find(|end| end.fd == 0 && !end.is_socket)?;
            let holders = inquiry.ignoring_permission_gaps(|| inquiry.holders());
            if holders.writers(end.key).is_empty() { None } else { Some(target) }
        }
    }
}

fn lost_input(inquiry: &Inquiry, draft: &ServiceDraft) -> Option<Finding> {
    let message = format!(
        "The standard input of {} is {}, and its service will read /dev/null.",
        inquiry.label(draft.pid),
        unrepeatable_input(inquiry, draft)?
    );
    let advice = "If the daemon needs that input, or exits without one, set StandardInput=.";
    Some(draft.finding(SETTING_DROPPED, message, advice))
}

/// Returns a finding if the daemon has variables whose names this host cannot set in a service.
fn lost_variables(inquiry: &Inquiry, draft: &ServiceDraft) -> Option<Finding> {
    let names = draft.unusual_variables();
    if names.is_empty() || exec_start::can_rename_variables(inquiry) {
        return None;
    }
    let names: Vec<String> = names.iter().map(ToString::to_string).collect();
    let message =
        format!("systemd cannot set {}, so the service runs without.", words::full_list(&names));
    Some(draft.finding(SETTING_DROPPED, message, "Set that in the daemon's configuration instead."))
}

fn overwritten_environment(inquiry: &Inquiry, draft: &ServiceDraft) -> Option<Finding> {
    if !draft.has_lost_environment() {
        return None;
    }
    let label = inquiry.label(draft.pid);
    let message =
        format!("{label} has overwritten its environment, so the service gets none of it.");
    let advice = "If the daemon needs a variable, add it to the service's environment file.";
    Some(draft.finding(SETTING_DROPPED, message, advice).only_info())
}

fn own_nice_value(inquiry: &Inquiry, draft: &ServiceDraft) -> Option<Finding> {
    if !draft.details.adds_nice_itself {
        return None;
    }
    let message = format!(
        "{} has the nice value {}, and its program can add that by itself, so the service does not.",
        inquiry.label(draft.pid),
        draft.exec_context.nice
    );
    let advice = "If the value came from whoever started the daemon, set Nice=.";
    Some(draft.finding(SETTING_DROPPED, message, advice).only_info())
}
