pub use crate::impact::drains::to_drain; // TEMP
