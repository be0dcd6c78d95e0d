//! Defines the findings that only the plan of an action reports. Their checks and messages are in
//! `actions/`, because they depend on what the action is going to do.
//!
//! A *move* puts running processes into a new transient scope, so that their old unit's stop spares
//! them. A *promotion* turns a running daemon into a service of its own.

use crate::output::finding::{Code, Severity};

/// The finding for a process that a move or a promotion takes out of its sandbox.
pub const FILTERS_DROPPED: Code = Code {
    rank: 70,
    name: "filters-dropped",
    label: None,
    severity: Severity::Critical,
    documentation: "A process that is moved to a new scope would no longer be under its unit's IP \
        or device filters, or a daemon that is promoted to a service would lose its sandbox. Go \
        ahead only if you trust the process without them.",
};

/// The finding for a promotion whose service would have more rights than the process.
pub const MORE_RIGHTS: Code = Code {
    rank: 80,
    name: "more-rights",
    label: None,
    severity: Severity::Critical,
    documentation: "The service that `unitscope promote` creates for a process would have rights \
        that the process, or whoever started it, does not have. Go ahead only if you intend that. \
        The cases are:\n\n\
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

/// The finding for a daemon that could not be started again if its new service failed.
pub const NO_ROLLBACK: Code = Code {
    rank: 85,
    name: "no-rollback",
    label: None,
    severity: Severity::Critical,
    documentation: "`unitscope promote --restart` would end a daemon that it may be unable to \
        start again. The daemon has overwritten its arguments, the directory that it was started \
        in is a guess, or an argument names a path that has gone. Leave out `--restart`, and \
        nothing is stopped.",
};

/// The finding for something that a daemon has and its new service would lack.
pub const SETTING_DROPPED: Code = Code {
    rank: 545,
    name: "setting-dropped",
    label: None,
    severity: Severity::Warning,
    documentation: "The service that `unitscope promote` writes would start the daemon without \
        something that it has now, such as its standard input or a variable. If the daemon needs \
        that, add it to the service. The finding is only info where the difference is unproven.",
};

/// The finding for a process that leaves the resource limits of its unit or slice behind.
pub const LIMITS_DROPPED: Code = Code {
    rank: 540,
    name: "limits-dropped",
    label: None,
    severity: Severity::Warning,
    documentation: "A process that is moved to a new scope, or promoted to a service, would no \
        longer be under the memory, CPU or I/O limits of its unit or slice. Set new limits with \
        `systemctl set-property`.",
};

/// The finding for a moved process that still dies with its PID namespace.
pub const NAMESPACE_ENDS: Code = Code {
    rank: 550,
    name: "namespace-ends",
    label: None,
    severity: Severity::Warning,
    documentation: "A process is moved to a new scope, but the first process of its PID namespace \
        stays in the old unit. When that first process dies, the kernel ends the whole namespace. \
        Move the first process instead.",
};

/// The finding for memory that stays charged to the cgroup that a process leaves.
pub const MEMORY_STAYS: Code = Code {
    rank: 570,
    name: "memory-stays",
    label: None,
    severity: Severity::Info,
    documentation: "When a process is moved to a new scope, the memory that it already uses stays \
        charged to its old unit or slice, which has a memory limit. Raise that limit if it is \
        nearly reached.",
};
