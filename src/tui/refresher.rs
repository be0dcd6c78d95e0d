pub use crate::tui::Refresher; // TEMP
