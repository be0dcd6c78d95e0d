//! The command that starts a running daemon again: its program, its arguments and its working
//! directory. It is either reconstructed from /proc or given by the operator.

use std::path::{Path, PathBuf};

use super::environment::is_storable;
use crate::host::{
    CommandLine, Credentials, DEFAULT_SEARCH_PATH, Descriptors, ExecContext, Executable, Right,
};
use crate::query::Inquiry;
use crate::text::{Text, contains, file_name};

/// The endings of the files that a daemon takes its configuration or its code from.
const INPUT_FILE_ENDINGS: [&str; 19] = [
    ".conf",
    ".cfg",
    ".cnf",
    ".config",
    ".ini",
    ".json",
    ".properties",
    ".toml",
    ".xml",
    ".yaml",
    ".yml",
    ".jar",
    ".war",
    ".js",
    ".php",
    ".pl",
    ".py",
    ".rb",
    ".sh",
];
/// The words in an option or a file's name which show that the daemon creates the file itself.
const OUTPUT_WORDS: [&str; 8] = ["log", "out", "err", "pid", "sock", "lock", "dump", "tmp"];
/// How many arguments are searched for paths.
pub const MAX_ARGUMENTS: usize = 200;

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
    /// Returns the command that a process was started with. `command_line` is `None` if the process
    /// has overwritten its arguments, and the command is then the program alone.
    pub fn observed(
        exec_context: &ExecContext,
        executable: &Executable,
        command_line: Option<&CommandLine>,
        descriptors: &Descriptors,
    ) -> Self {
        // Unlike /proc/PID/exe, the start path keeps its symbolic links, and names a script itself.
        let program = exec_context.start_path.clone().unwrap_or_else(|| executable.path.clone());
        let mut args: Vec<Text> = Vec::new();
        if let Some(command_line) = command_line {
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
    /// empty, and its first word must name an executable file. The error is a whole sentence.
    pub fn replaced_by(&self, inquiry: &Inquiry, given: &[Text]) -> Result<Self, String> {
        let name = &given[0];
        let candidates: Vec<Text> = if name.bytes().contains(&b'/') {
            vec![self.absolute_path(name.bytes())]
        } else {
            let directories =
                self.program.path().parent().into_iter().chain(DEFAULT_SEARCH_PATH.map(Path::new));
            directories.map(|directory| directory.join(name.path()).as_path().into()).collect()
        };
        let Some(program) = candidates.into_iter().find(|path| may_be_executable(inquiry, path))
        else {
            return Err(format!("There is no program '{name}' to run. Give its whole path."));
        };
        if !given.iter().all(|word| is_storable(word.bytes())) {
            return Err("An argument is not UTF-8, or has a control character.".into());
        }
        let args = std::iter::once(&program).chain(&given[1..]).cloned().collect();
        Ok(Self { program, args, directory: self.directory.clone() })
    }

    /// Returns a path as the command would find it: a relative path counts from the working
    /// directory.
    pub fn absolute_path(&self, path: &[u8]) -> Text {
        let joined = self.directory.path().join(Text::from(path).path());
        joined.components().collect::<PathBuf>().as_path().into()
    }

    /// Returns the paths that the arguments name and that are known not to exist. A word that may
    /// be a URL's path, or a file that the daemon creates, is given the benefit of the doubt.
    pub fn missing_paths(&self, inquiry: &Inquiry) -> Vec<Text> {
        let mut missing = Vec::new();
        for (option, value) in self.option_values() {
            let path = self.absolute_path(value);
            // In `/srv/job/run`, `/srv` exists. In `/api/v1`, `/api` does not.
            let top: PathBuf = path.path().components().take(2).collect();
            let is_path = if value.starts_with(b"/") {
                inquiry.is_present(&top.as_path().into()) == Some(true)
            } else {
                value.starts_with(b"./") || value.starts_with(b"../") || has_input_ending(value)
            };
            let is_output = OUTPUT_WORDS.iter().any(|word| {
                contains(&option.to_ascii_lowercase(), word.as_bytes())
                    || (contains(file_name(value), word.as_bytes()) && !has_input_ending(value))
            });
            let needed = if is_output { path.path().parent() } else { Some(path.path()) };
            if is_path && needed.is_some_and(|it| inquiry.is_present(&it.into()) == Some(false)) {
                missing.push(path);
            }
        }
        missing
    }

    /// Returns the existing files that the arguments name and that look like configuration or code.
    pub fn configuration_files(&self, inquiry: &Inquiry) -> Vec<Text> {
        let values = self.option_values().filter(|(_, value)| has_input_ending(value));
        let paths = values.map(|(_, value)| self.absolute_path(value));
        paths.filter(|path| inquiry.is_present(path) == Some(true)).collect()
    }

    /// Returns each argument that could be one path, with the option that it belongs to. That is
    /// the part before an `=`, or else the option before the argument, or else empty.
    pub fn option_values(&self) -> impl Iterator<Item = (&[u8], &[u8])> {
        let pairs = self.args.iter().zip(&self.args[1..]).take(MAX_ARGUMENTS);
        let values = pairs.map(|(previous, arg)| {
            let (previous, arg) = (previous.bytes(), arg.bytes());
            match arg.iter().position(|byte| *byte == b'=') {
                Some(equals) => (&arg[..equals], &arg[equals + 1..]),
                None if previous.starts_with(b"-") => (previous, arg),
                None => (&[][..], arg),
            }
        });
        // These characters mark a list, a URL, a pattern or a piece of code.
        values.filter(|(_, value)| {
            !value.starts_with(b"-") && !value.iter().any(|byte| b":,;*%${ \n".contains(byte))
        })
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
            .filter_map(|path| inquiry.file_if_known(&path.into())?.permissions.as_ref())
            .any(|permissions| !permissions.allows(&user, Right::Execute))
    }
}

/// Returns whether a path is an executable file. A path that could not be read may be one.
fn may_be_executable(inquiry: &Inquiry, path: &Text) -> bool {
    inquiry.file(path).is_none_or(|file| file.as_ref().is_some_and(|file| file.is_executable))
}

fn has_input_ending(word: &[u8]) -> bool {
    INPUT_FILE_ENDINGS.iter().any(|ending| word.ends_with(ending.as_bytes()))
}
