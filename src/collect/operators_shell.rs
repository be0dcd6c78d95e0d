//! How the operator has started unitscope, so that a suggested command can be pasted into the same shell.

use std::path::PathBuf;

use crate::host::OperatorsShell;

pub fn detect() -> OperatorsShell {
    let is_root = rustix::process::geteuid().is_root();
    let needs_sudo = if is_root { is_a_child_of_sudo() } else { on_path("sudo").is_some() };
    let own = std::env::current_exe().ok();
    // sudo has a PATH of its own, which an ordinary user cannot read. Every distribution puts /usr/bin in it.
    let found = if needs_sudo && !is_root {
        Some("/usr/bin/unitscope".into())
    } else {
        on_path("unitscope")
    };
    let found = found.and_then(|path| path.canonicalize().ok());
    OperatorsShell {
        own_path: own.filter(|own| Some(own) != found.as_ref()).map(|own| own.as_path().into()),
        needs_sudo,
    }
}

fn is_a_child_of_sudo() -> bool {
    let parent = std::os::unix::process::parent_id();
    std::fs::read(format!("/proc/{parent}/comm")).is_ok_and(|name| name == b"sudo\n")
}

fn on_path(name: &str) -> Option<PathBuf> {
    let directories = std::env::var_os("PATH")?;
    std::env::split_paths(&directories)
        .map(|directory| directory.join(name))
        .find(|path| path.is_file())
}
