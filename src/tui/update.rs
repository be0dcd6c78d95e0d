pub use crate::tui::Effect; // TEMP
