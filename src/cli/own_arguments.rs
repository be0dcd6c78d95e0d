//! Removes a command from unitscope's own command line, which every user can read in `ps`.

use std::ffi::OsString;
use std::fs::OpenOptions;
use std::io;
use std::os::unix::fs::FileExt;

use procfs::process::Process;

/// Overwrites the last arguments of this process with NULs. `words` must be those arguments.
pub fn erase_last(words: &[OsString]) -> io::Result<()> {
    if words.is_empty() {
        return Ok(());
    }
    let stat = Process::myself().and_then(|process| process.stat()).map_err(io::Error::other)?;
    // Each argument ends with a NUL, and the last of them ends at `arg_end`.
    let blank = vec![0; words.iter().map(|word| word.len() + 1).sum()];
    let address = stat.arg_end.and_then(|end| end.checked_sub(blank.len() as u64));
    let memory = OpenOptions::new().write(true).open("/proc/self/mem")?;
    memory.write_all_at(&blank, address.ok_or(io::ErrorKind::Unsupported)?)
}
