pub use crate::actions::helper::Helper; // TEMP
