//! What else it takes to start a running daemon again as the same daemon. These details cost more
//! to read than an `ExecContext`, so they are read only for a process that is to get a service.

use super::StreamFile;
use crate::text::Text;

/// The details of a process's start that only `unitscope promote` and `unitscope unit-file` need.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct StartDetails {
    /// Whether `/proc/PID/cmdline` has another number of arguments than the process was started
    /// with. That happens when a program writes a NUL into an argument, as strtok(3) does.
    pub has_split_arguments: bool,
    /// The variable PWD, which holds the directory of the shell that started the process.
    pub shell_directory: Option<Text>,
    /// The `Key=value` lines for the CPU affinity, the CPU scheduling policy and the I/O class,
    /// where those differ from PID 1's.
    pub scheduling: Vec<String>,
    /// Whether the program can add to its own nice value with nice(2), and nothing shows that
    /// nice(1) started it. The value is then not to be set from outside as well.
    pub adds_nice_itself: bool,
    /// Whether the program calls getppid(2). Some daemons, such as Exim, take a parent with PID 1
    /// for a sign that they need not put themselves in the background.
    pub looks_at_parent: bool,
    /// Where standard input comes from.
    pub input: StandardInput,
    /// The variables whose values are existing paths under `/run`, each as its name and the path.
    pub runtime_paths: Vec<(Text, Text)>,
}

/// The source of a process's standard input.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum StandardInput {
    /// The descriptor is closed, or is for `/dev/null`.
    #[default]
    Nothing,
    /// The descriptor is for a regular file that can be opened again.
    File(StreamFile),
    /// The descriptor is for something else, such as `pipe:[123]` or `/dev/pts/0`.
    Other(Text),
}
