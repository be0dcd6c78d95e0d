pub use crate::actions::report::action; // TEMP
