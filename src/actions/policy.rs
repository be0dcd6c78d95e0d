pub use crate::actions::plan::check_allowed; // TEMP
