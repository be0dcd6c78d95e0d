//! The searches on disk that the checks of a start need, beyond the look at a single path.

use crate::text::Text;

/// A search that begins at a path, and finds one file or none.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct FileSearch {
    pub kind: SearchKind,
    pub path: Text,
}

/// What a [`FileSearch`] looks for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum SearchKind {
    /// The file at or below the path that has changed last.
    NewestFile,
    /// A file that matches the path, which is a glob pattern.
    PatternMatch,
    /// A shared library that the program at the path needs, and that the host lacks.
    MissingLibrary,
    /// The same for the executor that a service manager has pinned. The path is that manager's
    /// directory in /proc.
    MissingLibraryOfExecutor,
    /// The daemon that the shell script at the path is there to start.
    DaemonOfScript,
}
