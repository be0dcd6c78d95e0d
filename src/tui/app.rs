pub use crate::tui::App; // TEMP
