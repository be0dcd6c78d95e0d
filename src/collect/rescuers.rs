//! Whether the program that a companion unit would run is a unitscope that can rescue.

use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use super::Collector;
use super::guard::{fact_of, read_one};
use super::paths::{if_present, on_host, read_regular};
use crate::host::protection::{RESCUE_COMMAND, program_in};
use crate::host::{Fact, UnitId};
use crate::text::{Text, contains};

impl Collector {
    /// The units' stop settings have been read.
    pub(super) fn look_at_rescuers(&mut self, companions: &[UnitId]) {
        for id in companions {
            let unit = self.host.unit_mut(id);
            let program =
                unit.stop_settings.get().and_then(|settings| program_in(&settings.exec_stop));
            unit.runs_a_rescuer = program
                .map_or(Fact::known(false), |path| fact_of(read_one("program", path, can_rescue)));
        }
    }
}

/// It is not run to find out: a forecast runs nothing. Every build that has the command has the words for it.
fn can_rescue(path: &Text) -> io::Result<bool> {
    let path = on_host(path.path());
    let identity = |path: &Path| std::fs::metadata(path).map(|file| (file.dev(), file.ino()));
    match if_present(identity(&path))? {
        None => Ok(false),
        Some(found) if found == identity(Path::new("/proc/self/exe"))? => Ok(true),
        Some(_) => {
            let (bytes, _) = read_regular(&path, 256 << 20)?;
            Ok(bytes.starts_with(b"\x7fELF") && contains(&bytes, RESCUE_COMMAND.as_bytes()))
        }
    }
}
