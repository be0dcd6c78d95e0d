//! The lines that run a daemon in the service that is written for it: ExecStart=, the working
//! directory, and where the output goes.
//!
//! The command runs through a shell if a unit file cannot express it directly, or if systemd must
//! not be the one that opens its log file. In a `ServiceDraft`, `uid` is the user of the service,
//! and `exec_context.uid` that of the running process.

use super::command::StartCommand;
use super::directives::{path_directive, systemd_supports};
use super::draft::ServiceDraft;
use crate::actions::common::quoting::{
    comment, is_expressible_path, is_plain, quote, quote_argument,
};
use crate::host::{Behaviour, OutputFile};
use crate::query::Inquiry;
use crate::text::{Text, shell_word};

/// The descriptor of standard output.
const STDOUT: u32 = 1;

/// Who opens the files that the daemon's output goes to. An output that is in neither list goes to
/// the journal.
struct OutputOpeners<'h> {
    /// systemd opens a file as root, and would follow a link that another user has put in its
    /// place. So systemd opens only files in a directory that is root's.
    systemd: Vec<&'h OutputFile>,
    /// A shell opens a file with no more than the rights of the service's user.
    shell: Vec<&'h OutputFile>,
}

/// Returns the lines that start the draft's command.
pub fn lines(inquiry: &Inquiry, draft: &ServiceDraft) -> Vec<String> {
    let command = &draft.command;
    let mut lines = Vec::new();
    let mut directory = command.directory.clone();
    if draft.uid == draft.exec_context.uid
        && command.is_directory_forbidden(inquiry, draft.exec_context)
    {
        lines.push(comment(&format!("It runs in {directory}, which its user cannot enter")));
        directory = "/".into();
    }

    let openers = choose_openers(inquiry, draft);
    if !is_expressible(inquiry, command, &directory) {
        lines.push(comment("A unit file cannot hold its path, directory or arguments directly"));
        lines.push(through_shell(command, &directory, &openers.shell));
    } else if !openers.shell.is_empty() {
        lines.push(comment("The shell opens its log with no more than its user's rights"));
        lines.push(through_shell(command, &directory, &openers.shell));
    } else {
        lines.push(direct(command));
        lines.push(path_directive("WorkingDirectory=", &directory));
    }

    lines.extend(output_lines(&draft.exec_context.outputs, &openers));
    // Standard output and standard error may have given the same comment.
    lines.dedup();
    lines
}

fn choose_openers<'h>(inquiry: &Inquiry, draft: &ServiceDraft<'h>) -> OutputOpeners<'h> {
    let (systemd, mut shell): (Vec<&OutputFile>, Vec<&OutputFile>) =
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

/// Returns an ExecStart= line that runs the command itself.
fn direct(command: &StartCommand) -> String {
    let mut words = Vec::new();
    // After `@PROGRAM`, the next word is argv[0].
    if command.program != command.args[0] || !is_plain(command.program.bytes()) {
        words.push(quote(&[b"@", command.program.bytes()].concat()));
    }
    words.extend(command.args.iter().map(|arg| quote_argument(arg.bytes())));
    format!("ExecStart={}", words.join(" "))
}

/// Returns an ExecStart= line in which bash enters the directory, opens `outputs`, and replaces
/// itself with the command.
fn through_shell(command: &StartCommand, directory: &Text, outputs: &[&OutputFile]) -> String {
    let mut words = Vec::new();
    if command.args[0] != command.program {
        words.push(format!("-a {}", shell_word(command.args[0].bytes())));
    }
    words.push(shell_word(command.program.bytes()));
    words.extend(command.args[1..].iter().map(|arg| shell_word(arg.bytes())));
    for output in outputs {
        words.push(format!("{}>>{}", output.fd, shell_word(output.path.bytes())));
    }
    let script = format!("cd {} && exec {}", shell_word(directory.bytes()), words.join(" "));
    format!("ExecStart=/bin/bash -c {}", quote_argument(script.as_bytes()))
}

/// Returns a directive for each output file that systemd opens, and a comment for each that nothing
/// opens.
fn output_lines(outputs: &[OutputFile], openers: &OutputOpeners) -> Vec<String> {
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
    if matches!(openers.systemd[..], [OutputFile { fd: STDOUT, .. }]) {
        lines.push("StandardError=journal".into());
    }
    lines
}
