//! Recognises when two processes, or a process and a unit's command, run the same program.

use super::inquiry::Inquiry;
use crate::host::program::{ProgramSource, is_interpreter_binary, program_source};
use crate::host::{Exec, Pid};
use crate::text::{Text, file_name};

/// A value that is equal for two processes that run the same program, even in two versions.
///
/// For a script or module, the identity is that of the script and not of its interpreter.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct ProgramIdentity(Vec<u8>);

impl ProgramIdentity {
    /// Identifies the program of the command line `words`, which begins with `argv[0]`. `script` is
    /// the absolute path of the script, if that is known.
    fn new(executable: &[u8], script: Option<&[u8]>, words: &[&[u8]]) -> Self {
        match program_source(words) {
            ProgramSource::Script(typed) => Self::from_path(script.unwrap_or(typed)),
            ProgramSource::Module(name) => Self(name.to_vec()),
            // As in `sh -c CODE`, where only the arguments tell one program from another.
            ProgramSource::InlineCode => Self::from_path_and_args(executable, &words[1..]),
            // A multi-call binary such as busybox is told by argv[0] which program to be.
            ProgramSource::Executable if is_interpreter_binary(executable) => {
                Self::from_path_and_args(executable, &words[..words.len().min(1)])
            }
            ProgramSource::Executable => Self::from_path(executable),
        }
    }

    fn from_exec(exec: &Exec) -> Self {
        let words: Vec<&[u8]> = exec.words().map(Text::bytes).collect();
        Self::new(exec.path.bytes(), None, &words)
    }

    /// Identifies a program by its path. Dotted version numbers are left out, because an upgrade
    /// may bring a new name for a directory or a jar.
    fn from_path(path: &[u8]) -> Self {
        // The path is cut into stretches of digits and dots, and stretches of anything else.
        let pieces = strip_usr(path).chunk_by(|a, b| is_version_byte(*a) == is_version_byte(*b));
        Self(pieces.filter(|piece| !is_dotted_version(piece)).flatten().copied().collect())
    }

    /// Identifies a program by its path and arguments, joined by NULs, which none of them can hold.
    fn from_path_and_args(path: &[u8], args: &[&[u8]]) -> Self {
        Self([Self::from_path(path).0, args.join(&0)].join(&0))
    }
}

/// Turns `/usr/bin/a` into `/bin/a`, and likewise for `/sbin` and `/lib`, since most hosts have
/// both names for the same file.
fn strip_usr(path: &[u8]) -> &[u8] {
    const MERGED_DIRECTORIES: [&[u8]; 3] = [b"/bin/", b"/sbin/", b"/lib/"];
    match path.strip_prefix(b"/usr") {
        Some(rest) if MERGED_DIRECTORIES.iter().any(|directory| rest.starts_with(directory)) => {
            rest
        }
        _ => path,
    }
}

fn is_version_byte(byte: u8) -> bool {
    byte.is_ascii_digit() || byte == b'.'
}

/// Returns whether a piece of a path is two or more numbers with dots between them. A piece is
/// never empty, and has either only version bytes or none.
fn is_dotted_version(piece: &[u8]) -> bool {
    let numbers = piece.split(|byte| *byte == b'.').filter(|number| !number.is_empty());
    is_version_byte(piece[0]) && numbers.count() > 1
}

/// Returns the identity of the program that the process runs, or `None` if that cannot be read.
pub fn identity(inquiry: &Inquiry, pid: Pid) -> Option<ProgramIdentity> {
    // `zip` asks for both facts before either is required, so that one round of reading gets both.
    let (executable, command) = inquiry.executable(pid).zip(inquiry.command(pid))?;
    let script = executable.script.as_ref().map(|script| script.path.bytes());
    Some(ProgramIdentity::new(executable.path.bytes(), script, &command.words()))
}

/// Returns whether the process runs the program of a unit's command.
///
/// The command may name a symbolic link, which `/proc/PID/exe` does not show. So `argv[0]` is tried
/// too, and if that is a relative name, the path by which the process was started.
pub fn runs_command(inquiry: &Inquiry, pid: Pid, exec: &Exec) -> bool {
    let wanted = ProgramIdentity::from_exec(exec);
    if identity(inquiry, pid).is_some_and(|identity| identity == wanted) {
        return true;
    }

    let Some(command) = inquiry.command(pid) else {
        return false;
    };
    if let Some(program) = command.words().first()
        && !is_interpreter_binary(program)
        && ProgramIdentity::from_path(program) == wanted
    {
        return true;
    }

    let has_relative_name = command.args().next().is_some_and(|argv0| {
        !argv0.starts_with(b"/") && file_name(argv0) == file_name(exec.path.bytes())
    });
    has_relative_name
        && inquiry
            .ignoring_gaps(|| inquiry.exec_context(pid))
            .and_then(|exec_context| exec_context.start_path.as_ref())
            .is_some_and(|path| ProgramIdentity::from_path(path.bytes()) == wanted)
}

/// Returns whether the process runs the program of a unit's command, and that program is no script.
/// A script's subshells keep its name whatever they go on to do, so a match would prove nothing.
///
/// A process that the user has no right to read gives `false`, and leaves the answer complete.
pub fn runs_binary(inquiry: &Inquiry, pid: Pid, exec: &Exec) -> bool {
    inquiry.ignoring_permission_gaps(|| {
        inquiry.executable(pid).is_some_and(|executable| executable.script.is_none())
            && runs_command(inquiry, pid, exec)
    })
}
