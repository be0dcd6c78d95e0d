//! Puts together the unit file of a service that runs a daemon as the daemon runs now. A
//! `ServiceDraft` holds what is known of the process, and the command and user that the service
//! gets.

use super::draft::{ServiceDraft, Startup};
use super::environment::{Variable, is_passed_on, name_for_systemd};
use super::paths::ENVIRONMENT_DIRECTORY;
use super::quoting::{comment, quote};
use super::{directives, exec_start, runtime_directories};
use crate::query::{Inquiry, rights, service_names};
use crate::text::Text;

/// Returns the unit file for a draft. The file does not mention its own name, so it can be saved
/// under any name.
///
/// With `environment` the file holds the values of the variables. Otherwise it refers to an
/// environment file.
pub fn unit_file_text(
    inquiry: &Inquiry,
    draft: &ServiceDraft,
    startup: Startup,
    environment: Option<&[Variable]>,
) -> String {
    let label = inquiry.label(draft.pid);
    let mut lines = vec![
        comment(&format!("For {label} in {}, written by unitscope", draft.unit)),
        "[Unit]".into(),
        format!("Description={}", service_names::preferred_name(inquiry, draft.pid)),
        // A daemon that was started by hand found the network up.
        "Wants=network-online.target".into(),
        "After=network-online.target remote-fs.target nss-user-lookup.target".into(),
        String::new(),
        "[Service]".into(),
    ];
    lines.extend(directives::supervision(inquiry, draft, startup));

    if draft.has_lost_arguments && !draft.is_command_given {
        let warning = format!(
            "CHECK THIS: it has rewritten its command line, so its arguments are lost. It now \
             reads: {}",
            draft.title()
        );
        lines.push(comment(&warning));
    }
    if draft.executable.is_replaced {
        lines.push(comment("Its executable has been replaced or removed since it started"));
    }
    lines.extend(exec_start::lines(inquiry, draft, startup));
    lines.extend(directives::identity_and_scheduling(inquiry, draft));
    lines.extend(directives::resource_limits(inquiry, draft));
    lines.extend(directives::cgroup_settings(inquiry, draft));
    lines.extend(runtime_directories::lines(inquiry, draft));
    lines.extend(match environment {
        Some(variables) => environment_inline(variables),
        None => environment_from_file(draft),
    });
    lines.extend(lost_settings_comment(inquiry, draft));

    lines.extend(["", "[Install]", "WantedBy=multi-user.target", ""].map(String::from));
    lines.join("\n")
}

/// Returns an Environment= line for each variable that the service gets.
fn environment_inline(variables: &[Variable]) -> Vec<String> {
    let mut lines = Vec::new();
    for (name, value) in variables.iter().filter(|(name, _)| is_passed_on(name)) {
        if str::from_utf8(value.bytes()).is_ok() {
            let assignment = [name_for_systemd(name).as_bytes(), b"=", value.bytes()].concat();
            lines.push(format!("Environment={}", quote(&assignment)));
        } else {
            lines.push(comment(&format!("{name} is left out: its value is not UTF-8")));
        }
    }
    lines
}

/// Returns the EnvironmentFile= line, after a comment that names the variables.
fn environment_from_file(draft: &ServiceDraft) -> Vec<String> {
    let passed_on = draft.exec_context.environment_names.iter().filter(|name| is_passed_on(name));
    let names: Vec<String> = passed_on.map(Text::to_string).collect();
    let mut lines = Vec::new();
    if !names.is_empty() {
        lines.push(comment(&format!("Its environment has {}", names.join(" "))));
    }
    let note = "Values can be secrets. `unitscope promote` keeps them in this file, for root alone";
    lines.push(comment(note));
    // Without the file, a command with hidden arguments would run with empty ones.
    let optional = if draft.hidden_arguments().is_empty() { "-" } else { "" };
    lines.push(format!("EnvironmentFile={optional}{ENVIRONMENT_DIRECTORY}/%p.env"));
    lines
}

/// Returns a comment that lists the sandboxing and the limits that the process has and the service
/// lacks, if there are any.
fn lost_settings_comment(inquiry: &Inquiry, draft: &ServiceDraft) -> Option<String> {
    // Only the kinds of unit that have a KillMode= have processes, and so limits.
    let limits = if draft.unit.kind().has_kill_mode() { inquiry.limits(draft.unit) } else { None };
    let mut lost = rights::lost_restrictions(inquiry, draft.pid, draft.exec_context, draft.uid);
    if let Some(limits) = limits {
        lost.extend(limits.resources.iter().map(Text::to_string));
    }
    if lost.is_empty() {
        return None;
    }
    let note = format!(
        "This unit has none of the sandboxing and limits that it has now: {}",
        lost.join(", ")
    );
    Some(comment(&note))
}
