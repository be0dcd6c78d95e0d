//! Recognises the daemon that a service's ExecStart= is there to start, behind shells, wrappers,
//! links and scripts.

use super::inquiry::Inquiry;
use super::programs;
use crate::host::known_programs::{READABLE_SHELLS, WRAPPERS_WITH_OPTIONS};
use crate::host::program::is_interpreter_binary;
use crate::host::{Exec, Pid, SearchKind, UnitFiles, UnitId, is_packaged_file};
use crate::text::{Text, file_name};

/// A shorter name is the beginning of too many others to show that two belong together.
const MIN_NAME_LENGTH: usize = 3;
/// The directories in which packages, and not administrators, install daemons.
const PACKAGE_DIRECTORIES: [&str; 3] = ["/usr/bin", "/usr/sbin", "/usr/libexec"];
/// A path under one of these is a wrapper's lock, log or PID file, and not its program.
const DATA_DIRECTORIES: [&str; 5] = ["/run", "/var", "/tmp", "/etc", "/dev"];

/// Returns the service's first ExecStart= command, without the shells and wrappers before its
/// program.
pub fn daemon_command(inquiry: &Inquiry, unit: &UnitId) -> Option<Exec> {
    let exec = inquiry.start_settings(unit)?.exec_start.first()?.behind_wrappers();
    let inner = |exec: &Exec| {
        let args = behind_shell(exec).or_else(|| behind_options(exec))?;
        Some(Exec { path: args.first()?.clone(), args, ..exec.clone() }.behind_wrappers())
    };
    std::iter::successors(Some(exec), inner).last()
}

/// Returns the words of the last command in the script of `sh -c`.
fn behind_shell(exec: &Exec) -> Option<Vec<Text>> {
    let [_, option, script, ..] = &exec.args[..] else { return None };
    if !READABLE_SHELLS.contains(file_name(exec.path.bytes())) || !option.as_str().ends_with('c') {
        return None;
    }
    let commands = script.as_str().rsplit([';', '\n']).flat_map(|part| part.rsplit("&&"));
    let command = commands.map(str::trim).find(|command| !command.is_empty())?;
    let words = shlex::split(command.split('|').next()?)?.into_iter();
    let words = words.skip_while(|word| word == "exec" || word.contains('='));
    let words = words.take_while(|word| word != "&" && !word.contains(['<', '>']));
    Some(words.map(Text::from).collect::<Vec<_>>())
        .filter(|it| it.first().is_some_and(|it| !it.as_str().contains('$')))
}

/// Returns the words from the program on, for a wrapper such as `nice` or `start-stop-daemon`.
fn behind_options(exec: &Exec) -> Option<Vec<Text>> {
    if !WRAPPERS_WITH_OPTIONS.contains(file_name(exec.path.bytes())) {
        return None;
    }
    let is_program = |word: &Text| {
        word.path().is_absolute() && !DATA_DIRECTORIES.iter().any(|it| word.path().starts_with(it))
    };
    let words = exec.args.iter().skip(1).skip_while(|word| !is_program(word));
    Some(words.filter(|word| word.as_str() != "--").cloned().collect())
}

/// Returns the program that a command's script names as its daemon, as a command without arguments.
pub fn daemon_of_script(inquiry: &Inquiry, exec: &Exec) -> Option<Exec> {
    inquiry.file_if_known(&exec.path)?.interpreter.as_ref()?;
    let found =
        inquiry.ignoring_gaps(|| inquiry.search(SearchKind::DaemonOfScript, &exec.path))??;
    let path = found.path.clone();
    // An interpreter's name says nothing about its program.
    (!is_interpreter_binary(path.bytes())).then(|| Exec {
        args: vec![path.clone()],
        path,
        may_fail: false,
    })
}

/// Returns whether the process runs the command's program, under any name or through a link.
pub fn runs_program(inquiry: &Inquiry, pid: Pid, exec: &Exec) -> bool {
    programs::runs_command(inquiry, pid, exec) || is_link_to_executable(inquiry, exec, pid)
}

/// Returns whether the process's command line has the arguments of `exec` after the program, or
/// after an interpreter and its script.
pub fn has_same_arguments(inquiry: &Inquiry, pid: Pid, exec: &Exec) -> bool {
    let Some(command) = inquiry.command(pid) else {
        return false;
    };
    let args: Vec<&[u8]> = command.args().collect();
    let wanted: Vec<&[u8]> = exec.args.iter().skip(1).map(Text::bytes).collect();
    match args.strip_suffix(wanted.as_slice()) {
        Some([_program]) => true,
        Some([interpreter, _script]) => is_interpreter_binary(interpreter),
        _ => false,
    }
}

/// Returns whether the command is a symbolic link to the process's binary, as `redis-server` is.
fn is_link_to_executable(inquiry: &Inquiry, exec: &Exec, pid: Pid) -> bool {
    let file = inquiry.file_if_known(&exec.path);
    let Some(real_path) = file.and_then(|file| file.real_path.as_ref()) else {
        return false;
    };
    !is_interpreter_binary(real_path.bytes())
        && inquiry.executable(pid).is_some_and(|executable| executable.path == *real_path)
}

/// Returns whether the command is a script that is there to start the process's program, as
/// `apachectl` is for apache2. The script does not say so itself, so the service must be named like
/// the program, and either be an init script or come from a package as the program does.
pub fn is_start_script_of(inquiry: &Inquiry, unit: &UnitId, exec: &Exec, pid: Pid) -> bool {
    if !is_named_like(unit, inquiry.program(pid).as_str()) {
        return false;
    }
    if exec.path.path().parent().is_some_and(|directory| directory.ends_with("init.d")) {
        return true;
    }
    let file = inquiry.file_if_known(&exec.path);
    let is_packaged_program = inquiry.executable(pid).is_some_and(|executable| {
        let path = executable.script.as_ref().map_or(&executable.path, |script| &script.path);
        is_packaged_file(path) || PACKAGE_DIRECTORIES.iter().any(|it| path.path().starts_with(it))
    });
    file.is_some_and(|file| file.interpreter.is_some())
        && is_packaged_program
        && inquiry.files(unit).is_some_and(UnitFiles::is_packaged)
}

/// Returns whether one name begins with the other, as with `ssh` and `sshd`, or with
/// `postgresql@15-main` and `postgres`.
pub fn is_named_like(unit: &UnitId, program: &str) -> bool {
    let stem = unit.stem().split('@').next().unwrap_or_default();
    stem.len().min(program.len()) >= MIN_NAME_LENGTH
        && (stem.starts_with(program) || program.starts_with(stem))
}
