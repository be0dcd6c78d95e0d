//! The codes that only the plans of actions raise. Their checks and messages are in `actions/`,
//! because they depend on what the action is going to do.

use crate::output::finding::{Code, Severity};

/// The code for a process that a move or a promotion takes out of its sandbox.
pub const FILTERS_DROPPED: Code = Code {
    rank: 70,
    name: "filters-dropped",
    label: None,
    severity: Severity::Critical,
    documentation: "A moved process leaves IP or device filters behind, or a promoted one loses \
        its sandbox. Go ahead only if you trust the process without them.",
};

/// The code for a promotion whose service would have more rights than the process.
pub const MORE_RIGHTS: Code = Code {
    rank: 80,
    name: "more-rights",
    label: None,
    severity: Severity::Critical,
    documentation: "A promoted service would have rights that the process, or whoever started it, \
        does not have. Go ahead only if you intend that. The cases are:\n\n\
        - The service would have a user or a group that the process lacks.\n\
        - The process has its rights only through a setuid or setgid program, or runs as root \
        inside another user's service.\n\
        - `--as root` is given for a process that was not started as root, from root's own unit \
        or login.\n\
        - The service would run as root, and another user can change its program, interpreter or \
        script, a file that its arguments name, or a directory on a search path such as PATH or \
        PYTHONPATH. Each link and directory on the way counts. A file that the program finds in \
        another way, such as through its configuration, is not seen.",
};

/// The code for a process that leaves the resource limits of its unit or slice behind.
pub const LIMITS_DROPPED: Code = Code {
    rank: 540,
    name: "limits-dropped",
    label: None,
    severity: Severity::Warning,
    documentation: "A moved or promoted process leaves memory, CPU or I/O limits behind, \
        including its slice's. Set new limits with `systemctl set-property`.",
};

/// The code for a moved process that still dies with its PID namespace.
pub const NAMESPACE_ENDS: Code = Code {
    rank: 550,
    name: "namespace-ends",
    label: None,
    severity: Severity::Warning,
    documentation: "The first process of a moved process's PID namespace stays behind, and its \
        death ends the whole namespace. Move that first process instead.",
};

/// The code for memory that stays charged to the cgroup that a process leaves.
pub const MEMORY_STAYS: Code = Code {
    rank: 570,
    name: "memory-stays",
    label: None,
    severity: Severity::Info,
    documentation: "The memory that a moved process uses now stays charged to the old unit or \
        slice, which has a limit. Raise the limit if it is nearly reached.",
};
