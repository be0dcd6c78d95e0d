//! Checks whether a companion unit would still work. `unitscope protect` installs such a unit
//! beside a service. The companion's ExecStop= runs unitscope to rescue the daemons in the
//! service's cgroup, that is, to move them out before the service's stop kills them.
//!
//! That binary may since have been removed, or replaced by a build without the rescue command. A
//! read-only check must not run a program to ask it. So
//! the binary is searched for the words of the rescue command, which every build that has the
//! command contains.

use std::{fs, io};

use crate::collect::blocking::{into_fact, read_one};
use crate::collect::collector::Collector;
use crate::collect::files::host_paths::{file_key, if_present, on_host, read_regular};
use crate::host::protection::{RESCUE_COMMAND, program_and_script};
use crate::host::{Fact, UnitId};
use crate::text::{Text, contains};

const BINARY_LIMIT: u64 = 256 << 20;
const ELF_MAGIC: &[u8] = b"\x7fELF";

impl Collector {
    /// Records for each companion whether its program can rescue. The companions' stop settings
    /// must have been read.
    pub(super) fn check_companion_programs(&mut self, companions: &[UnitId]) {
        for id in companions {
            let unit = self.host.unit_mut(id);
            let program = unit
                .stop_settings
                .get()
                .and_then(|settings| program_and_script(&settings.exec_stop))
                .map(|(program, _)| program);
            unit.can_rescue = match program {
                Some(path) => into_fact(read_one("program", path, has_rescue_command)),
                None => Fact::known(false),
            };
        }
    }
}

fn has_rescue_command(program: &Text) -> io::Result<bool> {
    let path = on_host(program.path());
    let Some(file) = if_present(fs::metadata(&path))? else {
        return Ok(false);
    };
    // The binary that is running now has the command, and need not be searched.
    if file_key(&file) == file_key(&fs::metadata("/proc/self/exe")?) {
        return Ok(true);
    }
    let binary = read_regular(&path, BINARY_LIMIT)?.bytes;
    Ok(binary.starts_with(ELF_MAGIC) && contains(&binary, RESCUE_COMMAND.as_bytes()))
}
