pub use crate::tui::plan; // TEMP
