//! Reads what a failed service has added to the files that its daemon's output went to.

use std::io::{self, Read, Seek, SeekFrom};
use std::os::unix::fs::OpenOptionsExt;

use rustix::fs::OFlags;

use crate::text::{Text, escape_unprintable};

/// How many bytes from the end of a log file are read.
const LOG_TAIL_BYTES: u64 = 4096;
/// How many of the lines that were read are shown.
const LOG_TAIL_LINES: usize = 15;

/// Returns the last lines that a log file has gained since it was `old_size` bytes long, each after
/// the file's path.
pub fn appended_lines(path: &Text, old_size: u64) -> Vec<String> {
    let bytes = read_tail(path, old_size).unwrap_or_default();
    let lines: Vec<&[u8]> =
        bytes.split(|byte| *byte == b'\n').filter(|line| !line.is_empty()).collect();
    let last_lines = &lines[lines.len().saturating_sub(LOG_TAIL_LINES)..];
    last_lines.iter().map(|line| format!("{path}: {}", escape_unprintable(line))).collect()
}

fn read_tail(path: &Text, old_size: u64) -> io::Result<Vec<u8>> {
    // The file's owner may have put a link or a FIFO in its place.
    let flags = (OFlags::NOFOLLOW | OFlags::NONBLOCK).bits().cast_signed();
    let mut file = std::fs::OpenOptions::new().read(true).custom_flags(flags).open(path.path())?;
    let size = file.metadata()?.len();
    file.seek(SeekFrom::Start(old_size.max(size.saturating_sub(LOG_TAIL_BYTES))))?;
    let mut bytes = Vec::new();
    file.take(LOG_TAIL_BYTES).read_to_end(&mut bytes)?;
    Ok(bytes)
}
