//! What is read once when a collector starts: which machine this is, and who runs unitscope on it.

use std::path::Path;
use std::sync::Arc;

use super::accounts::AccountFile;
use super::operators_shell::detect_operators_shell;
use crate::host::{CgroupLayout, Machine};
use crate::text::Text;

/// Returns the host's name, as `uname -n` prints it.
pub fn host_name() -> Text {
    rustix::system::uname().nodename().to_bytes().into()
}

/// Describes this machine, whose cgroup layout has already been detected.
pub fn read_machine(layout: CgroupLayout) -> Machine {
    Machine {
        name: host_name(),
        kernel: rustix::system::uname().release().to_bytes().into(),
        layout,
        // This is the test that sd_booted(3) makes.
        runs_systemd: Path::new("/run/systemd/system").is_dir(),
        ticks_per_second: procfs::ticks_per_second(),
        reader_uid: rustix::process::geteuid().as_raw(),
        own_pid: Some(std::process::id()),
        operators_shell: detect_operators_shell(),
        users: Arc::new(AccountFile::Passwd.names_by_id()),
        groups: Arc::new(AccountFile::Group.names_by_id()),
    }
}
