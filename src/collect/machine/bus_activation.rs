//! Finds the units that a D-Bus message bus starts on demand, from the bus's activation files.

use std::io;

use crate::collect::files::host_paths::{if_present, paths_in, read_regular};
use crate::collect::files::parse::assigned_value;
use crate::host::Manager;
use crate::text::Text;

const FILE_LIMIT: u64 = 64 << 10;

/// Returns the unit names that the activation files of the manager's bus give in SystemdService=.
pub fn activatable_units(manager: Manager) -> io::Result<Vec<Text>> {
    let directory = if manager == Manager::System { "system-services" } else { "services" };
    let mut names = Vec::new();
    for base in ["/etc", "/run", "/usr/local/share", "/usr/share", "/lib"] {
        for path in paths_in(&format!("{base}/dbus-1/{directory}"))? {
            if path.extension().is_some_and(|extension| extension == "service")
                && let Some(file) = if_present(read_regular(&path, FILE_LIMIT))?
            {
                names.extend(assigned_value(&file.bytes, "SystemdService").map(Text::from));
            }
        }
    }
    Ok(names)
}
