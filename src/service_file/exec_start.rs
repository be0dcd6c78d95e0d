//! The lines that run a daemon in the service that is written for it: ExecStart=, the working
//! directory, and where the output goes.
//!
//! The command runs through a shell if a unit file cannot express it directly, or if systemd must
//! not be the one that opens its files. Wrappers such as `nohup` give it what no directive can.
//! Each wrapper replaces itself with the next program, so none is left when the daemon runs.

use super::command::StartCommand;
use super::directives::{is_always_forked, path_directive, systemd_supports};
use super::draft::{ServiceDraft, StartDirectory, Startup};
use super::environment::{argument_variable, name_for_systemd};
use super::quoting::{comment, is_expressible_path, is_plain, quote, quote_argument, quote_script};
use crate::host::{Behaviour, Signal, StandardInput, StreamFile};
use crate::query::Inquiry;
use crate::text::{Text, shell_word};

/// The descriptor of standard output.
const STDOUT: u32 = 1;

/// Who opens the files that the daemon's output goes to. An output that is in neither list goes to
/// the journal.
struct OutputOpeners<'h> {
    /// systemd opens a file as root, and would follow a link that another user has put in its
    /// place. So systemd opens only files in a directory that is root's.
    systemd: Vec<&'h StreamFile>,
    /// A shell opens a file with no more than the rights of the service's user.
    shell: Vec<&'h StreamFile>,
}

/// Returns the lines that start the draft's command.
pub fn lines(inquiry: &Inquiry, draft: &ServiceDraft, startup: Startup) -> Vec<String> {
    let command = &draft.command;
    let mut lines = Vec::new();
    let mut directory = command.directory.clone();
    if draft.uid == draft.exec_context.uid
        && command.is_directory_forbidden(inquiry, draft.exec_context)
    {
        lines.push(comment(&format!("It was started in {directory}, which its user cannot enter")));
        directory = "/".into();
    }
    let is_directory_optional = draft.start_directory == StartDirectory::Likely
        && systemd_supports(inquiry, Behaviour::takes_optional_directory);

    let (reasons, mut words) = wrappers(inquiry, draft, startup);
    lines.extend(reasons);
    // Only systemd and a shell can give a program another argv[0], and `env` would take a program
    // with an `=` for a variable.
    let needs_direct_start =
        command.args[0] != command.program || command.program.bytes().contains(&b'=');
    let openers = choose_openers(inquiry, draft);
    let shell_files: Vec<&StreamFile> =
        openers.shell.iter().copied().chain(input_file(draft)).collect();
    let is_expressible = is_expressible(inquiry, command, &directory);
    let reason_for_shell = if !is_expressible || (needs_direct_start && !words.is_empty()) {
        Some("A unit file cannot hold its path, directory or arguments directly")
    } else if shell_files.is_empty() {
        None
    } else {
        Some("The shell opens its files with no more than its user's rights")
    };

    if let Some(reason) = reason_for_shell {
        let separator = if is_directory_optional { ";" } else { " &&" };
        let enter = format!("cd {}{separator}", shell_word(directory.bytes()));
        words.extend(through_shell(draft, &enter, &shell_files, is_expressible));
        lines.extend([comment(reason), format!("ExecStart={}", words.join(" "))]);
    } else {
        words.extend(direct(draft, /* is_first_program */ words.is_empty()));
        lines.push(format!("ExecStart={}", words.join(" ")));
        let key = if is_directory_optional { "WorkingDirectory=-" } else { "WorkingDirectory=" };
        lines.push(path_directive(key, &directory));
    }

    lines.extend(output_lines(&draft.exec_context.outputs, &openers));
    // Standard output and standard error may have given the same comment.
    lines.dedup();
    lines
}

/// Returns whether the service can have variables with a dot or a hyphen in their names.
pub fn can_rename_variables(inquiry: &Inquiry) -> bool {
    systemd_supports(inquiry, Behaviour::comes_with_env_split_string)
}

/// Returns the file that the service gets as standard input, if the daemon reads one that can be
/// opened safely.
pub fn input_file<'h>(draft: &ServiceDraft<'h>) -> Option<&'h StreamFile> {
    match &draft.details.input {
        // A shell reads with the rights of the service's user, so only root can be misled by a
        // link.
        StandardInput::File(file) if file.has_root_only_path && draft.uid == 0 => Some(file),
        StandardInput::File(file) if draft.uid != 0 && draft.uid == draft.exec_context.uid => {
            Some(file)
        }
        _ => None,
    }
}

/// Returns a comment for each wrapper that the command needs, and the wrappers' words.
fn wrappers(
    inquiry: &Inquiry,
    draft: &ServiceDraft,
    startup: Startup,
) -> (Vec<String>, Vec<String>) {
    let mut reasons = Vec::new();
    let mut words = setsid_wrapper(inquiry, draft, startup);
    if words.len() > 1 {
        reasons.push(comment("setsid is its parent, since some daemons do not fork under PID 1"));
    }

    let hidden = draft.hidden_arguments();
    if !hidden.is_empty() {
        reasons.push(comment(
            "Any user can read this line, so its arguments are in the EnvironmentFile",
        ));
        // systemd has put the arguments in by now, and the daemon need not see them twice.
        words.push("/usr/bin/env".into());
        words.extend(hidden.into_iter().flat_map(|(name, _)| ["-u".into(), name]));
    }

    let unusual = draft.unusual_variables();
    if !unusual.is_empty() && can_rename_variables(inquiry) {
        reasons.push(comment("env sets the variables whose names systemd does not take"));
        // With `-S`, env expands the values itself, so that they are in no command line.
        let assignments: Vec<String> =
            unusual.iter().map(|name| format!("{name}=${{{}}}", name_for_systemd(name))).collect();
        words.extend([
            "/usr/bin/env".into(),
            "-S".into(),
            quote_argument(assignments.join(" ").as_bytes()),
        ]);
    }

    words.extend(nohup_wrapper(draft));
    (reasons, words)
}

/// Returns the words of `setsid`, if the command has to be made to fork, or needs a parent other
/// than PID 1.
pub fn setsid_wrapper(inquiry: &Inquiry, draft: &ServiceDraft, startup: Startup) -> Vec<String> {
    if is_always_forked(inquiry, draft, startup) {
        vec!["/usr/bin/setsid".into()]
    } else if startup == Startup::Forks
        && draft.details.looks_at_parent
        && systemd_supports(inquiry, Behaviour::comes_with_setsid_wait)
    {
        vec!["/usr/bin/setsid".into(), "--wait".into()]
    } else {
        Vec::new()
    }
}

/// Returns `nohup` if the daemon ignores SIGHUP.
pub fn nohup_wrapper(draft: &ServiceDraft) -> Option<String> {
    draft.stat.masks.ignored.has(Signal::HUP).then(|| "/usr/bin/nohup".into())
}

/// Returns the lines for those output files that systemd can safely open itself.
pub fn outputs_opened_by_systemd(inquiry: &Inquiry, draft: &ServiceDraft) -> Vec<String> {
    output_lines(&draft.exec_context.outputs, &choose_openers(inquiry, draft))
}

fn choose_openers<'h>(inquiry: &Inquiry, draft: &ServiceDraft<'h>) -> OutputOpeners<'h> {
    let (systemd, mut shell): (Vec<&StreamFile>, Vec<&StreamFile>) =
        draft.exec_context.outputs.iter().partition(|output| {
            output.has_root_only_path
                && is_expressible_path(output.path.bytes())
                && systemd_supports(inquiry, Behaviour::appends_output)
        });
    // Root's shell would follow a planted link just as systemd would. Another user's shell gets
    // only a file that the same user owns, and so can open.
    shell.retain(|output| match draft.uid {
        0 => output.has_root_only_path,
        uid => uid == draft.exec_context.uid && output.is_owned_by_user,
    });
    OutputOpeners { systemd, shell }
}

/// Returns whether this host's systemd can take the command and the directory as they are.
fn is_expressible(inquiry: &Inquiry, command: &StartCommand, directory: &Text) -> bool {
    // An argument that is not UTF-8 would run, but `systemctl status` would then fail on the unit.
    let is_utf8 = command.args.iter().all(|arg| str::from_utf8(arg.bytes()).is_ok());
    // systemd 219 drops a word that begins with `$`, and ends the command at a quoted `;`.
    let has_special_argument =
        command.args.iter().any(|arg| arg.bytes() == b";" || arg.bytes().starts_with(b"$"));
    is_expressible_path(command.program.bytes())
        && is_expressible_path(directory.bytes())
        && is_utf8
        && (!has_special_argument || systemd_supports(inquiry, Behaviour::can_quote_any_argument))
}

/// Returns the words of ExecStart= that run the command itself. `is_first_program` says that no
/// wrapper comes before it.
fn direct(draft: &ServiceDraft, is_first_program: bool) -> Vec<String> {
    let command = &draft.command;
    let mut words = Vec::new();
    // After `@PROGRAM`, the next word is argv[0].
    if is_first_program
        && (command.program != command.args[0] || !is_plain(command.program.bytes()))
    {
        words.push(quote(&[b"@", command.program.bytes()].concat()));
    }
    for (index, arg) in command.args.iter().enumerate() {
        words.push(if draft.is_hidden_argument(index) {
            hidden_argument(index)
        } else {
            quote_argument(arg.bytes())
        });
    }
    words
}

/// Returns the word of ExecStart= that systemd replaces by one hidden argument.
fn hidden_argument(index: usize) -> String {
    format!("${{{}}}", argument_variable(index))
}

/// Returns the words of ExecStart= with which bash runs `enter`, opens `files`, and replaces itself
/// with the command. If the command `is_expressible`, it follows the script as bash's arguments,
/// where a forecast can see it. Otherwise it is in the script, and only the hidden arguments
/// follow.
fn through_shell(
    draft: &ServiceDraft,
    enter: &str,
    files: &[&StreamFile],
    is_expressible: bool,
) -> Vec<String> {
    let command = &draft.command;
    let mut script = vec![format!("{enter} exec")];
    if command.args[0] != command.program {
        script.push(format!("-a {}", shell_word(command.args[0].bytes())));
    }

    let mut shell_arguments = Vec::new();
    for (index, word) in [&command.program].into_iter().chain(&command.args[1..]).enumerate() {
        if draft.is_hidden_argument(index) {
            shell_arguments.push(hidden_argument(index));
            if !is_expressible {
                script.push(format!("\"${{{}}}\"", shell_arguments.len()));
            }
        } else if is_expressible {
            shell_arguments.push(quote_argument(word.bytes()));
        } else {
            script.push(shell_word(word.bytes()));
        }
    }
    if is_expressible {
        script.push("\"$@\"".into());
    }
    for file in files {
        let redirection = if file.fd == 0 { "<" } else { ">>" };
        script.push(format!("{}{redirection}{}", file.fd, shell_word(file.path.bytes())));
    }

    let mut words = vec!["/bin/bash".into(), "-c".into(), quote_script(&script.join(" "))];
    if !shell_arguments.is_empty() {
        // The first word after the script becomes `$0`, with which bash begins its messages.
        words.push("bash".into());
        words.extend(shell_arguments);
    }
    words
}

/// Returns a directive for each output file that systemd opens, and a comment for each that nothing
/// opens.
fn output_lines(outputs: &[StreamFile], openers: &OutputOpeners) -> Vec<String> {
    let mut lines = Vec::new();
    for output in outputs {
        if openers.systemd.contains(&output) {
            let key = if output.fd == STDOUT {
                "StandardOutput=append:"
            } else {
                "StandardError=append:"
            };
            lines.push(path_directive(key, &output.path));
        } else if !openers.shell.contains(&output) {
            let note = format!("Its output went to {}, and will go to the journal", output.path);
            lines.push(comment(&note));
        }
    }
    // Without this line, standard error would follow standard output into the file.
    if matches!(openers.systemd[..], [StreamFile { fd: STDOUT, .. }]) {
        lines.push("StandardError=journal".into());
    }
    lines
}
