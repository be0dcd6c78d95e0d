//! Who owns shared memory, semaphores and message queues. Mirrors `clean_ipc_by_uid`.

use std::collections::BTreeMap;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use super::paths::{entries_of, if_present};
use super::proc_files::{number, read_up_to};
use crate::host::IpcOwners;

const SYSTEM_V: [(&str, &str); 3] = [
    ("shm", "System V shared memory"),
    ("sem", "System V semaphores"),
    ("msg", "a System V message queue"),
];

pub fn read() -> io::Result<IpcOwners> {
    let mut owners = BTreeMap::new();
    for (table, what) in SYSTEM_V {
        let text = if_present(read_up_to(&format!("/proc/sysvipc/{table}"), 16 << 20))?;
        for uid in column(&text.unwrap_or_default(), b"uid") {
            owners.entry(uid).or_insert_with(|| what.into());
        }
    }
    for directory in ["/dev/shm", "/dev/mqueue"] {
        for path in entries_of(directory)? {
            if let Some((file, name)) = if_present(path.symlink_metadata())?.zip(path.file_name()) {
                let shown = Path::new(directory).join(name);
                owners.entry(file.uid()).or_insert_with(|| shown.as_path().into());
            }
        }
    }
    Ok(owners)
}

fn column(table: &[u8], heading: &[u8]) -> Vec<u32> {
    let mut rows = table
        .split(|byte| *byte == b'\n')
        .map(|row| row.split(u8::is_ascii_whitespace).filter(|cell| !cell.is_empty()));
    let Some(at) = rows.next().and_then(|mut headings| headings.position(|found| found == heading))
    else {
        return Vec::new();
    };
    rows.filter_map(|mut row| number(row.nth(at)?)).collect()
}
