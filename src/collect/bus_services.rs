//! The units that a message bus starts on demand.

use std::io;

use super::paths::{assignment, entries_of, if_present, read_regular};
use crate::host::Manager;
use crate::text::Text;

/// The names that its activation files give in SystemdService=.
pub fn activatable(manager: Manager) -> io::Result<Vec<Text>> {
    let kind = if manager == Manager::System { "system-services" } else { "services" };
    let mut names = Vec::new();
    for base in ["/etc", "/run", "/usr/local/share", "/usr/share", "/lib"] {
        let files = entries_of(&format!("{base}/dbus-1/{kind}"))?;
        for path in files.iter().filter(|path| path.extension().is_some_and(|end| end == "service"))
        {
            let file = if_present(read_regular(path, 64 << 10))?;
            names.extend(
                file.and_then(|(file, _)| assignment(&file, "SystemdService").map(Text::from)),
            );
        }
    }
    Ok(names)
}
