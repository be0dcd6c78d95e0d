//! Finds the users who own shared memory, semaphores or message queues. RemoveIPC= deletes such
//! objects, and this file looks in the same places as systemd's function `clean_ipc_by_uid`.

use std::collections::BTreeMap;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use crate::collect::files::host_paths::{if_present, paths_in};
use crate::collect::files::parse::{lines, parse_number};
use crate::collect::files::proc::read_up_to;
use crate::host::IpcOwners;

/// The tables in /proc/sysvipc, each with a description of its objects.
const SYSTEM_V_TABLES: [(&str, &str); 3] = [
    ("shm", "System V shared memory"),
    ("sem", "System V semaphores"),
    ("msg", "a System V message queue"),
];
const TABLE_LIMIT: usize = 16 << 20;

/// Returns each user who owns an IPC object, with a description or the path of one such object.
pub fn read_owners() -> io::Result<IpcOwners> {
    let mut owners = BTreeMap::new();
    for (name, description) in SYSTEM_V_TABLES {
        let table = if_present(read_up_to(&format!("/proc/sysvipc/{name}"), TABLE_LIMIT))?;
        for uid in uid_column(&table.unwrap_or_default()) {
            owners.entry(uid).or_insert_with(|| description.into());
        }
    }
    for directory in ["/dev/shm", "/dev/mqueue"] {
        for path in paths_in(directory)? {
            if let Some((file, name)) = if_present(path.symlink_metadata())?.zip(path.file_name()) {
                // `path` may lead through /proc/1/root, which is not for showing.
                let shown_path = Path::new(directory).join(name);
                owners.entry(file.uid()).or_insert_with(|| shown_path.as_path().into());
            }
        }
    }
    Ok(owners)
}

/// Returns the numbers under the heading "uid" in a table from /proc/sysvipc.
fn uid_column(table: &[u8]) -> Vec<u32> {
    let mut rows =
        lines(table).map(|row| row.split(u8::is_ascii_whitespace).filter(|cell| !cell.is_empty()));
    let column = rows.next().and_then(|mut headings| headings.position(|name| name == b"uid"));
    let Some(column) = column else {
        return Vec::new();
    };
    rows.filter_map(|mut row| parse_number(row.nth(column)?)).collect()
}
