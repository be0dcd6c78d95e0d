pub use crate::check::leftovers; // TEMP
