//! Starting a background thread.

use std::{io, thread};

/// As much stack as the main thread usually has, because the analysis follows chains of
/// dependencies between units by recursion.
const STACK_BYTES: usize = 8 << 20;

/// Runs `work` on a new thread, which is never joined.
pub fn spawn_detached(work: impl FnOnce() + Send + 'static) -> io::Result<()> {
    thread::Builder::new().stack_size(STACK_BYTES).spawn(work).map(drop)
}
