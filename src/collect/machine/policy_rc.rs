//! Reads Debian's hook /usr/sbin/policy-rc.d, which can tell package scripts not to start services.

use std::io;
use std::path::Path;

use crate::collect::files::host_paths::{if_present, is_executable, on_host, read_regular};
use crate::collect::files::parse::lines;

const SCRIPT_LIMIT: u64 = 64 << 10;
/// The exit status by which the hook forbids an action.
const FORBIDDEN_STATUS: &[u8] = b"101";

/// Returns whether the hook is executable and has the forbidding exit status somewhere outside its
/// comment lines. The hook is never run.
pub fn forbids_starts() -> io::Result<bool> {
    let path = on_host(Path::new("/usr/sbin/policy-rc.d"));
    if !if_present(std::fs::metadata(&path))?.is_some_and(|file| is_executable(&file)) {
        return Ok(false);
    }
    let script = read_regular(&path, SCRIPT_LIMIT)?.bytes;
    let code = lines(&script).filter(|line| !line.trim_ascii_start().starts_with(b"#"));
    let mut words = code.flat_map(|line| line.split(|byte| !byte.is_ascii_alphanumeric()));
    Ok(words.any(|word| word == FORBIDDEN_STATUS))
}
