//! The command that starts a running daemon again: its program, its arguments and its working
//! directory. It is either reconstructed from /proc or given by the operator.

use std::path::{Path, PathBuf};

use crate::host::{CommandLine, Credentials, Descriptors, ExecContext, Executable, Right};
use crate::query::{ErrorCode, Inquiry, Refusal};
use crate::text::{Text, file_name};

/// Where a program that the operator names without a path is searched for, after the directory of
/// the daemon's own program.
const USUAL_PATH: [&str; 6] =
    ["/usr/local/sbin", "/usr/local/bin", "/usr/sbin", "/usr/bin", "/sbin", "/bin"];

/// A command that starts a daemon.
#[derive(Clone, Debug, PartialEq)]
pub struct StartCommand {
    pub program: Text,
    /// The arguments, beginning with `argv[0]`. There is always at least that one.
    pub args: Vec<Text>,
    /// The working directory.
    pub directory: Text,
}

impl StartCommand {
    /// Returns the command that a process was started with. If the process has overwritten its
    /// arguments, the command is the program alone.
    pub fn observed(
        exec_context: &ExecContext,
        executable: &Executable,
        command_line: &CommandLine,
        descriptors: &Descriptors,
    ) -> Self {
        // Unlike /proc/PID/exe, the start path keeps its symbolic links, and names a script itself.
        let program = exec_context.start_path.clone().unwrap_or_else(|| executable.path.clone());
        let mut args: Vec<Text> = Vec::new();
        if !command_line.was_rewritten(&executable.path) {
            // For a script, the kernel has put the words of the `#!` line in front.
            args.extend(
                command_line
                    .args()
                    .skip(exec_context.interpreter_word_count as usize)
                    .map(Text::from),
            );
        }
        // An `argv[0]` that only names the program becomes its full path. Any other is kept.
        match args.first_mut() {
            Some(first) if file_name(first.bytes()) == file_name(program.bytes()) => {
                *first = program.clone();
            }
            Some(_) => {}
            None => args.push(program.clone()),
        }

        let current = descriptors.working_directory.bytes();
        // The start directory is known only if the process has left it and an argument depends on
        // it.
        let directory = exec_context
            .start_directory
            .clone()
            .unwrap_or_else(|| current.strip_suffix(b" (deleted)").unwrap_or(current).into());
        Self { program, args, directory }
    }

    /// Returns the command that the operator has given, in this command's directory. `given` is not
    /// empty, and its first word must name an executable file.
    pub fn replaced_by(&self, inquiry: &Inquiry, given: &[Text]) -> Result<Self, Refusal> {
        let name = &given[0];
        let candidates: Vec<Text> = if name.bytes().contains(&b'/') {
            vec![self.absolute_path(name.bytes())]
        } else {
            let directories =
                self.program.path().parent().into_iter().chain(USUAL_PATH.map(Path::new));
            directories.map(|directory| directory.join(name.path()).as_path().into()).collect()
        };
        let Some(program) = candidates.into_iter().find(|path| may_be_executable(inquiry, path))
        else {
            let message = format!("there is no program '{name}' to run; give its whole path");
            return Err(Refusal::new(ErrorCode::Usage, message));
        };
        let args = std::iter::once(&program).chain(&given[1..]).cloned().collect();
        Ok(Self { program, args, directory: self.directory.clone() })
    }

    /// Returns a path as the command would find it: a relative path counts from the working
    /// directory.
    pub fn absolute_path(&self, path: &[u8]) -> Text {
        let joined = self.directory.path().join(Text::from(path).path());
        joined.components().collect::<PathBuf>().as_path().into()
    }

    /// Returns whether the process's user is known to be barred from the working directory. A
    /// process keeps its directory when it gives up root, but a service of that user could not
    /// start there.
    pub fn is_directory_forbidden(&self, inquiry: &Inquiry, exec_context: &ExecContext) -> bool {
        if exec_context.uid == 0 {
            return false;
        }
        let user = Credentials {
            name: Text::default(),
            uid: exec_context.uid,
            groups: exec_context.groups.iter().chain([&exec_context.gid]).copied().collect(),
            has_every_group: true,
        };
        self.directory
            .path()
            .ancestors()
            .filter_map(|path| {
                inquiry.ignoring_gaps(|| inquiry.file(&path.into()))?.as_ref()?.permissions.as_ref()
            })
            .any(|permissions| !permissions.allows(&user, Right::Execute))
    }
}

/// Returns whether a path is an executable file. A path that could not be read may be one.
fn may_be_executable(inquiry: &Inquiry, path: &Text) -> bool {
    inquiry.file(path).is_none_or(|file| file.as_ref().is_some_and(|file| file.is_executable))
}
