//! The flag by which one thread tells a collector on another thread to stop reading.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

/// A shared flag that is set once nobody wants a collector's answer. Whatever the collector reads
/// after that is incomplete.
#[derive(Clone, Default)]
pub struct Cancelled(Arc<AtomicBool>);

impl Cancelled {
    /// Sets the flag, for every clone of this value.
    pub fn set(&self) {
        self.0.store(true, Ordering::Relaxed);
    }

    /// Returns whether any clone has set the flag.
    pub fn is_set(&self) -> bool {
        self.0.load(Ordering::Relaxed)
    }
}
