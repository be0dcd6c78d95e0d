//! Finds out how the operator, the person who runs unitscope, has started it. A command that
//! unitscope suggests can then be pasted into the same shell.

use std::path::PathBuf;

use crate::host::OperatorsShell;

/// Returns whether a command for root needs `sudo` in the operator's shell, and our own path if the
/// bare word `unitscope` would not run this binary there.
pub fn detect_operators_shell() -> OperatorsShell {
    let is_root = rustix::process::geteuid().is_root();
    // If sudo has made this process root, the shell itself is still an ordinary user's.
    let needs_sudo = if is_root { is_child_of_sudo() } else { find_on_path("sudo").is_some() };
    // sudo has a PATH of its own, which an ordinary user cannot read. Every distribution puts
    // /usr/bin in that PATH.
    let found_by_name = if needs_sudo && !is_root {
        Some("/usr/bin/unitscope".into())
    } else {
        find_on_path("unitscope")
    };
    let found_by_name = found_by_name.and_then(|path| path.canonicalize().ok());
    let own_path = std::env::current_exe().ok().filter(|path| Some(path) != found_by_name.as_ref());
    OperatorsShell { own_path: own_path.map(|path| path.as_path().into()), needs_sudo }
}

fn is_child_of_sudo() -> bool {
    let parent = std::os::unix::process::parent_id();
    std::fs::read(format!("/proc/{parent}/comm")).is_ok_and(|name| name == b"sudo\n")
}

fn find_on_path(program: &str) -> Option<PathBuf> {
    let directories = std::env::var_os("PATH")?;
    std::env::split_paths(&directories)
        .map(|directory| directory.join(program))
        .find(|path| path.is_file())
}
