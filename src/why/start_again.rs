//! Builds the `systemd-run` command that starts a daemon again, in a unit of its own, after the
//! stop of its old unit has killed it. `unitscope why` shows the command.
//!
//! The command is built while the process still lives, and root may paste it later. A process
//! chooses its own arguments, so the command must never give it more rights than it had. Where that
//! cannot be ensured, or the process cannot be repeated faithfully, there is no command.
//!
//! An `ExecContext` holds how a process runs: its user, groups, capabilities and confinement.

use std::iter;

use crate::host::{CommandLine, ExecContext, Executable, Machine, Pid};
use crate::query::{Inquiry, rights};
use crate::store::journal_record::ProcessRecord;
use crate::text::{Text, words};

/// A script's path is among this many first words: the interpreter, one option, and the script.
const SCRIPT_SEARCH_WORDS: usize = 3;

/// Returns the words of the command that would start the recorded process again. The error is a
/// clause about the process that says why there is no such command.
pub fn systemd_run_argv(inquiry: &Inquiry, record: &ProcessRecord) -> Result<Vec<String>, String> {
    let pid = record.pid;
    // Asking for an unread fact makes the collector read it and run this function again. All four
    // facts are asked for before any is tested, so that one such round reads them all.
    let exec_context = inquiry.exec_context(pid);
    let executable = inquiry.executable(pid);
    let command = inquiry.command(pid);
    let descriptors = inquiry.descriptors(pid);
    let (Some(exec_context), Some(executable), Some(command), Some(descriptors), Some(args)) =
        (exec_context, executable, command, descriptors, &record.command)
    else {
        return Err("it could not be read".into());
    };
    let main_pid = inquiry.host.process(pid).and_then(|process| inquiry.run(&process.unit)?.main);

    check_command(command, args, executable, &descriptors.working_directory)?;
    check_surroundings(exec_context)?;
    // A fork that keeps the main process's command line would start the whole service again.
    if main_pid.is_some_and(|main_pid| inquiry.command(main_pid) == Some(command)) {
        return Err("it was a fork of the main process".into());
    }
    let lost_restrictions = rights::lost_restrictions(inquiry, pid, exec_context, exec_context.uid);
    if !lost_restrictions.is_empty() {
        let restrictions = words::list(&lost_restrictions);
        return Err(format!("it had {restrictions}, and would run without that"));
    }

    let (program, arguments) = program_and_arguments(inquiry, record, executable, args);
    let directory = descriptors.working_directory.to_unicode();
    let mut launcher_argv = systemd_run_with_name(&record.label(), pid);
    let mut settings = rights::restrictions_to_keep(exec_context, exec_context.uid);
    // The process put itself in the background with a fork, and its command will do so again.
    if exec_context.is_fork_without_exec {
        settings.push("Type=forking".into());
    }

    let mut daemon_argv = Vec::new();
    // systemd gives a service every group of its user. If the process lacked one of those groups,
    // `setpriv` has to set the identity instead.
    if exec_context.missing_groups().is_empty() {
        launcher_argv.extend(user_options(&inquiry.host.machine, exec_context));
        settings.push(format!("WorkingDirectory={directory}"));
    } else if can_use_setpriv(exec_context, &program) {
        daemon_argv = setpriv_wrapper(exec_context, directory);
    } else {
        return Err("it had fewer groups than systemd would give its user".into());
    }
    daemon_argv.extend(iter::once(program).chain(arguments.iter().cloned()));
    // systemd expands a single dollar sign everywhere but in the first word.
    for word in &mut daemon_argv[1..] {
        *word = word.replace('$', "$$");
    }

    launcher_argv.extend(settings.iter().map(|setting| format!("--property={setting}")));
    launcher_argv.push("--".into());
    launcher_argv.extend(daemon_argv);
    Ok(launcher_argv)
}

/// Fails unless `recorded_args` are exactly the words with which the process was started. An empty
/// command line counts as rewritten, so on success `recorded_args` has at least one word.
fn check_command(
    command: &CommandLine,
    recorded_args: &[String],
    executable: &Executable,
    working_directory: &Text,
) -> Result<(), &'static str> {
    let texts = [&command.raw, working_directory, &executable.path];
    if command.was_rewritten(&executable.path) {
        Err("it had rewritten its command line")
    } else if command.is_truncated || recorded_args.len() < command.args().count() {
        Err("its command line is too long to record")
    } else if texts.iter().any(|text| str::from_utf8(text.bytes()).is_err()) {
        Err("its command or directory is not UTF-8")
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

/// Returns `systemd-run` with the options that name the new unit. The label "solr.jar (2231)" gives
/// the name `solr-2231`.
fn systemd_run_with_name(label: &str, pid: Pid) -> Vec<String> {
    let first_word = label.chars().take_while(|c| !matches!(c, '.' | ' '));
    let name: String =
        first_word.filter(|c| c.is_ascii_alphanumeric() || matches!(c, '-' | '_')).collect();
    let name = if name.is_empty() { "daemon" } else { &name };
    // Without a description, systemd would write the whole command line to the journal.
    vec!["systemd-run".into(), format!("--unit={name}-{pid}"), format!("--description={name}")]
}

/// Returns the path of the program to run, and the words of `args` that are its arguments. `args`
/// must not be empty, which [`check_command`] ensures.
fn program_and_arguments<'a>(
    inquiry: &Inquiry,
    record: &ProcessRecord,
    executable: &Executable,
    args: &'a [String],
) -> (String, &'a [String]) {
    // The kernel names a process after its script only if the script was run through its `#!`
    // line, and such a script is run directly again.
    if let Some(script) = &executable.script
        && !is_named_after(record, &args[0])
        && is_executable(inquiry, &script.path)
        && let Some(index) =
            args.iter().take(SCRIPT_SEARCH_WORDS).position(|arg| is_named_after(record, arg))
    {
        return (script.path.to_unicode(), &args[index + 1..]);
    }
    // The first word is preferred to the executable's path, in which symbolic links are resolved. A
    // link can matter: Python finds its virtual environment through the link that started it.
    if args[0].starts_with('/') && is_executable(inquiry, &args[0].as_str().into()) {
        return (args[0].clone(), &args[1..]);
    }
    (executable.path.to_unicode(), &args[1..])
}

/// Returns whether the kernel's name for the process, which may be cut short, is this file's name.
fn is_named_after(record: &ProcessRecord, path: &str) -> bool {
    let file_name = path.rsplit('/').next().unwrap_or(path);
    record.name.as_ref().is_some_and(|name| file_name.starts_with(name))
}

fn is_executable(inquiry: &Inquiry, path: &Text) -> bool {
    matches!(inquiry.file(path), Some(Some(file)) if file.is_executable)
}

/// Returns the options of `systemd-run` that give the new process the old user and groups.
fn user_options(machine: &Machine, exec_context: &ExecContext) -> Vec<String> {
    let mut options = Vec::new();
    if exec_context.uid != 0 || exec_context.gid != 0 {
        options.push(format!("--uid={}", machine.user_name(exec_context.uid)));
        options.push(format!("--gid={}", machine.group_name(exec_context.gid)));
    }
    let extra_groups: Vec<String> = exec_context
        .groups
        .iter()
        .filter(|gid| **gid != exec_context.gid && !exec_context.account_groups.contains(gid))
        .map(u32::to_string)
        .collect();
    if !extra_groups.is_empty() {
        options.push(format!("--property=SupplementaryGroups={}", extra_groups.join(" ")));
    }
    options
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
