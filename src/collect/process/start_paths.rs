//! Works out the paths with which a process was started: its first working directory, its script or
//! executable, and its PID file.
//!
//! The clues are the process's name, arguments and environment. The process can have chosen all of
//! those, so a path counts only once a file on disk confirms it.

use std::path::{Path, PathBuf};
use std::{fs, io};

use super::environ::variable;
use crate::collect::files::host_paths::{file_key_at, is_executable, read_regular};
use crate::collect::files::parse::{lines, parse_number, shebang_line};
use crate::collect::files::proc::{read_link, read_up_to, without_deleted_suffix};
use crate::host::program::{COMM_LIMIT, ProgramSource, program_source};
use crate::host::{CommandLine, Pid};
use crate::text::{Text, file_name};

/// The most arguments, entries of PATH or files of one directory that are tried.
const CANDIDATE_LIMIT: usize = 200;
/// How much of a process's name must begin a part of its PID file's path.
const NAME_START_LENGTH: usize = 3;
/// The directories that are searched for a process without a PATH.
const DEFAULT_PATH: &[u8] = b"/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

/// A script that was executed directly, and not given to an interpreter as an argument.
pub struct ExecutedScript {
    pub path: Text,
    /// How many of the process's first arguments the kernel took from the script's `#!` line.
    pub interpreter_word_count: u32,
}

/// What a process shows of the paths with which it was started.
pub struct StartClues<'a> {
    proc_dir: &'a str,
    /// The process's name in the kernel.
    name: Text,
    args: Vec<&'a [u8]>,
    environ: &'a [u8],
    working_directory: Text,
    /// The directory in which the process was started, if the process has left that directory and
    /// one of its arguments names a file only from there.
    pub started_in: Option<Text>,
}

impl<'a> StartClues<'a> {
    /// Gathers the clues of the process with this directory in /proc.
    pub fn read(
        proc_dir: &'a str,
        command: &'a CommandLine,
        environ: &'a [u8],
    ) -> io::Result<Self> {
        let mut clues = Self {
            proc_dir,
            name: read_up_to(&format!("{proc_dir}/comm"), 64)?.trim_ascii_end().into(),
            args: command.args().take(CANDIDATE_LIMIT).collect(),
            environ,
            working_directory: read_link(&format!("{proc_dir}/cwd"))?,
            started_in: None,
        };
        clues.started_in = clues.find_start_directory();
        Ok(clues)
    }

    /// Returns each argument as a possible path. Of `--key=value`, only the value is returned.
    fn path_arguments(&self) -> impl Iterator<Item = &[u8]> {
        let values = self.args.iter().filter_map(|arg| arg.rsplit(|byte| *byte == b'=').next());
        values.filter(|value| !value.is_empty())
    }

    /// Returns the directory from which the process's relative arguments count.
    fn start_directory(&self) -> &Path {
        self.started_in.as_ref().unwrap_or(&self.working_directory).path()
    }

    /// Works out `started_in` from the variable PWD, which still holds the directory of the shell
    /// that started the process.
    fn find_start_directory(&self) -> Option<Text> {
        let pwd = Text::from(variable(self.environ, "PWD").filter(|path| path.starts_with(b"/"))?);
        if pwd == self.working_directory {
            return None;
        }
        let is_needed = self.path_arguments().any(|argument| {
            resolve(pwd.path(), argument).exists()
                && !resolve(self.working_directory.path(), argument).exists()
        });
        if is_needed { Some(pwd) } else { None }
    }

    /// Returns the script that was executed to start the process. Such a script has given the
    /// process its name, and its `#!` line has become the first arguments.
    pub fn find_script(&self) -> Option<ExecutedScript> {
        let ProgramSource::Script(argument) = program_source(&self.args) else {
            return None;
        };
        let position = self.args.iter().position(|arg| *arg == argument)?;
        let path = resolve(self.start_directory(), argument);
        let script_name = file_name(argument);
        if self.name.bytes() != &script_name[..script_name.len().min(COMM_LIMIT)]
            || !is_executable(&fs::metadata(&path).ok()?)
        {
            return None;
        }
        let header = read_regular(&path, 256).ok()?.bytes;
        if shebang_line(&header)?.trim_ascii() != self.args[..position].join(&b' ') {
            return None;
        }
        let interpreter_word_count = u32::try_from(position).ok()?;
        Some(ExecutedScript { path: path.as_path().into(), interpreter_word_count })
    }

    /// Returns the path that the first argument stands for, with its links unresolved, provided
    /// that this path leads to the running program.
    pub fn find_executable(&self) -> Option<Text> {
        let argv0 = *self.args.first().filter(|argv0| !argv0.is_empty())?;
        let exe_link = format!("{}/exe", self.proc_dir);
        let running = Text::from(without_deleted_suffix(read_link(&exe_link).ok()?.bytes()));
        let candidates: Vec<PathBuf> = if argv0.contains(&b'/') {
            vec![resolve(self.start_directory(), argv0)]
        } else {
            let entries =
                variable(self.environ, "PATH").unwrap_or(DEFAULT_PATH).split(|byte| *byte == b':');
            let directories =
                entries.take(CANDIDATE_LIMIT).map(|entry| resolve(self.start_directory(), entry));
            directories.map(|directory| resolve(&directory, argv0)).collect()
        };

        let path = candidates.into_iter().find(|path| {
            if file_key_at(path).is_some_and(|key| Some(key) == file_key_at(&exe_link)) {
                return true;
            }
            // After an upgrade the path leads to another file, and perhaps to another directory.
            fs::canonicalize(path).is_ok_and(|target| {
                let has_same_name = target.file_name() == running.path().file_name();
                target == running.path()
                    || (argv0.starts_with(b"/") && target.is_file() && has_same_name)
            })
        })?;
        Some(path.as_path().into())
    }

    /// Returns a file that holds the process's PID. The file is either named by an argument, or
    /// lies in one of the usual directories.
    pub fn find_pid_file(&self, pid: Pid) -> Option<Text> {
        let mut directories = vec!["/run".into(), self.start_directory().to_owned()];
        directories.extend(entries_of(Path::new("/run")).filter(|path| !path.is_symlink()));
        // A file that is not named after the process may have been written by a start script, and a
        // service would then wait for that file in vain. php-fpm8.2 has /run/php/php8.2-fpm.pid.
        let name = self.name.bytes();
        let name_start = &name[..name.len().min(NAME_START_LENGTH)];
        let named_files =
            directories.iter().flat_map(|directory| entries_of(directory)).filter(|path| {
                path.extension().is_some_and(|extension| extension == "pid")
                    && path.iter().any(|part| part.as_encoded_bytes().starts_with(name_start))
            });
        let arguments =
            self.path_arguments().map(|argument| resolve(self.start_directory(), argument));
        let path = arguments.chain(named_files).find(|path| read_pid_file(path) == Some(pid))?;
        Some(path.as_path().into())
    }
}

fn entries_of(directory: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let entries = fs::read_dir(directory).into_iter().flatten().flatten();
    entries.take(CANDIDATE_LIMIT).map(|entry| entry.path())
}

/// Makes a path absolute and drops its `.` components, without following any link.
fn resolve(base: &Path, path: &[u8]) -> PathBuf {
    base.join(Text::from(path).path()).components().collect()
}

fn read_pid_file(path: &Path) -> Option<Pid> {
    let file = read_regular(path, 32).ok()?;
    parse_number(lines(&file.bytes).next()?.trim_ascii())
}
