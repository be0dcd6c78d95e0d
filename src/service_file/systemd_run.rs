//! Builds the `systemd-run` command that starts a daemon again, in a unit of its own, after the end
//! of some other unit has killed it. `unitscope why` and `unitscope check` show the command. It has
//! the settings of the service that `unitscope promote` would write, apart from Restart=.
//!
//! The command is built while the process still lives, and root may paste it later. A process
//! chooses its own arguments, so the command must never give it more rights than it had. Where that
//! cannot be ensured, or the process cannot be repeated faithfully, there is no command.

use super::directives::{self, systemd_supports};
use super::draft::{ServiceDraft, Startup};
use super::{exec_start, runtime_directories};
use crate::host::{Behaviour, ExecContext, Pid};
use crate::query::{Inquiry, rights};
use crate::text::{Text, words};

/// The most bytes of arguments that a command may have.
pub const COMMAND_LIMIT: usize = 32_000;

/// The beginnings of the service's lines that the command leaves out: comments, the directives that
/// supervise the daemon, and defaults.
const OMITTED_LINES: [&str; 5] = ["#", "Restart", "SuccessExitStatus=", "KillMode=", "Type=simple"];
/// The directives that set the user and the groups.
const IDENTITY_KEYS: [&str; 3] = ["User=", "Group=", "SupplementaryGroups="];

/// Returns the words of the command that would start the process again. The error is a clause about
/// the process that says why there is no such command.
pub fn argv(inquiry: &Inquiry, pid: Pid) -> Result<Vec<String>, String> {
    let draft = ServiceDraft::new(inquiry, pid).map_err(|_| "it could not be read")?;
    let exec_context = draft.exec_context;
    check_command(inquiry, &draft)?;
    check_surroundings(exec_context)?;
    let lost_restrictions = rights::lost_restrictions(inquiry, pid, exec_context, exec_context.uid);
    if !lost_restrictions.is_empty() {
        let restrictions = words::list(&lost_restrictions);
        return Err(format!("it had {restrictions}, and would run without that"));
    }

    let command = &draft.command;
    let is_forbidden = command.is_directory_forbidden(inquiry, exec_context);
    let directory = if is_forbidden { "/".into() } else { command.directory.to_unicode() };
    let program = command.program.to_unicode();
    let startup = draft.startup(inquiry);
    let mut settings = settings(inquiry, &draft, startup);

    let mut daemon_argv = Vec::new();
    // systemd gives a service every group of its user. If the process lacked one of those groups,
    // `setpriv` has to set the identity instead.
    if exec_context.missing_groups().is_empty() {
        settings.push(format!("WorkingDirectory={directory}"));
    } else if can_use_setpriv(exec_context, &program) {
        // These directives would now apply to root.
        let keys = || IDENTITY_KEYS.iter().chain(&["RuntimeDirectory"]);
        settings.retain(|line| !keys().any(|key| line.starts_with(key)));
        daemon_argv = setpriv_wrapper(exec_context, directory);
    } else {
        return Err("it had fewer groups than systemd would give its user".into());
    }
    daemon_argv.extend(exec_start::setsid_wrapper(inquiry, &draft, startup));
    daemon_argv.extend(exec_start::nohup_wrapper(&draft));
    daemon_argv.push(program);
    daemon_argv.extend(command.args[1..].iter().map(Text::to_unicode));
    // systemd expands a single dollar sign everywhere but in the first word.
    for word in &mut daemon_argv[1..] {
        *word = word.replace('$', "$$");
    }

    let mut argv = systemd_run_with_name(&inquiry.name(pid), pid);
    argv.extend(settings.iter().map(|setting| format!("--property={setting}")));
    argv.push("--".into());
    argv.extend(daemon_argv);
    Ok(argv)
}

/// Returns the lines of the daemon's service that make sense as properties of a transient unit.
fn settings(inquiry: &Inquiry, draft: &ServiceDraft, startup: Startup) -> Vec<String> {
    let mut lines = directives::supervision(inquiry, draft, startup);
    lines.extend(directives::identity_and_scheduling(inquiry, draft));
    if systemd_supports(inquiry, Behaviour::sets_any_transient_property) {
        lines.extend(exec_start::outputs_opened_by_systemd(inquiry, draft));
        lines.extend(directives::resource_limits(inquiry, draft));
        lines.extend(directives::cgroup_settings(inquiry, draft));
        lines.extend(runtime_directories::lines(inquiry, draft));
    } else {
        // A restriction is never left out, even if this systemd then refuses the command.
        let restrictions = rights::restrictions_to_keep(draft.exec_context, draft.uid);
        let keys = || IDENTITY_KEYS.iter().chain(&["Type="]);
        lines.retain(|line| restrictions.contains(line) || keys().any(|key| line.starts_with(key)));
    }
    if draft.uid == 0 && draft.exec_context.gid == 0 {
        lines.retain(|line| !line.starts_with("User=") && !line.starts_with("Group="));
    }
    lines.retain(|line| !OMITTED_LINES.iter().any(|start| line.starts_with(start)));
    // A property has no specifiers, so its `%` is not doubled.
    lines.iter().map(|line| line.replace("%%", "%")).collect()
}

/// Fails unless the draft's command is the one with which the process was started.
fn check_command(inquiry: &Inquiry, draft: &ServiceDraft) -> Result<(), &'static str> {
    let command = &draft.command;
    let size: usize = command.args.iter().map(|arg| arg.bytes().len() + 1).sum();
    let mut texts = command.args.iter().chain([&command.program, &command.directory]);
    let main_pid = inquiry.run(draft.unit).and_then(|run| run.main);
    if draft.has_lost_arguments {
        Err("it had rewritten its command line")
    } else if size > COMMAND_LIMIT {
        Err("its command line is too long to record")
    } else if texts.any(|text| str::from_utf8(text.bytes()).is_err()) {
        Err("its command or directory is not UTF-8")
    } else if main_pid.is_some_and(|main| inquiry.command(main) == inquiry.command(draft.pid)) {
        // Its command would start the whole service again.
        Err("it was a fork of the main process")
    } else {
        Ok(())
    }
}

/// Fails if the process had an identity or a view of the files that `systemd-run` would not repeat.
fn check_surroundings(exec_context: &ExecContext) -> Result<(), &'static str> {
    if exec_context.is_setid || exec_context.has_setid_rights() {
        Err("it ran with rights that were not its user's")
    } else if exec_context.is_in_container() {
        Err("it ran in a container")
    } else if exec_context.root_directory.is_some() {
        Err("it ran in a chroot")
    } else {
        Ok(())
    }
}

/// Returns `systemd-run` with the options that name the new unit. The program "solr.jar" with
/// PID 2231 gives the name `solr-2231`.
fn systemd_run_with_name(program: &str, pid: Pid) -> Vec<String> {
    let first_word = program.chars().take_while(|c| !matches!(c, '.' | ' '));
    let name: String =
        first_word.filter(|c| c.is_ascii_alphanumeric() || matches!(c, '-' | '_')).collect();
    let name = if name.is_empty() { "daemon" } else { &name };
    // Without a description, systemd would write the whole command line to the journal.
    vec!["systemd-run".into(), format!("--unit={name}-{pid}"), format!("--description={name}")]
}

/// Returns whether [`setpriv_wrapper`] can run the program. The wrapper is not used for a process
/// with its own capability sets. The wrapper also runs `env`, which would mistake a path that
/// contains `=` for the assignment of a variable.
fn can_use_setpriv(exec_context: &ExecContext, program: &str) -> bool {
    exec_context.bounding_set.is_none() && exec_context.ambient_set == 0 && !program.contains('=')
}

/// Returns the words that run a program in `directory` with exactly the process's user and groups.
fn setpriv_wrapper(exec_context: &ExecContext, directory: String) -> Vec<String> {
    let groups: Vec<String> = exec_context.groups.iter().map(u32::to_string).collect();
    let groups_option = if groups.is_empty() {
        "--clear-groups".into()
    } else {
        format!("--groups={}", groups.join(","))
    };
    vec![
        "setpriv".into(),
        format!("--reuid={}", exec_context.uid),
        format!("--regid={}", exec_context.gid),
        groups_option,
        "env".into(),
        "-C".into(),
        directory,
    ]
}
