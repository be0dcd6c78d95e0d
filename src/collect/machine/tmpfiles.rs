//! Reads which paths under /run systemd-tmpfiles creates at boot. tmpfiles.d(5) has the format.

use std::collections::BTreeMap;
use std::path::Path;

use crate::collect::files::host_paths::{names_in, on_host, read_regular};
use crate::collect::files::parse::lines;
use crate::text::Text;

/// The directories that outlast a reboot. A file hides one of the same name in an earlier
/// directory.
const DIRECTORIES: [&str; 3] =
    ["/usr/lib/tmpfiles.d", "/usr/local/lib/tmpfiles.d", "/etc/tmpfiles.d"];
/// The types of line that create their path, with any missing directories above it.
const CREATING_TYPES: [char; 9] = ['d', 'D', 'v', 'q', 'Q', 'f', 'F', 'p', 'L'];
const MAX_FILE_BYTES: u64 = 1 << 20;

/// Returns the paths under /run that a boot creates. A file that cannot be read is skipped.
pub fn read_runtime_paths() -> Vec<Text> {
    let mut files = BTreeMap::new();
    for directory in DIRECTORIES.map(Path::new) {
        for name in names_in(directory).unwrap_or_default() {
            files.insert(name.clone(), on_host(&directory.join(name)));
        }
    }
    let mut paths = Vec::new();
    for path in files.values().filter(|path| path.extension().is_some_and(|end| end == "conf")) {
        if let Ok(file) = read_regular(path, MAX_FILE_BYTES) {
            paths.extend(lines(&file.bytes).filter_map(created_runtime_path));
        }
    }
    paths
}

/// Returns the path of a line such as `d /run/mysqld 0755 mysql root`, if it is under /run.
fn created_runtime_path(line: &[u8]) -> Option<Text> {
    let mut fields = str::from_utf8(line).ok()?.split_whitespace();
    if !fields.next()?.starts_with(CREATING_TYPES) {
        return None;
    }
    let path = fields.next()?.trim_matches(['"', '\'']);
    let rest = ["/run/", "/var/run/", "%t/"].iter().find_map(|run| path.strip_prefix(run))?;
    Some(format!("/run/{rest}").into())
}
