pub use crate::why::manager_message::ManagerMessage; // TEMP
pub use crate::why::manager_message::Timeout; // TEMP
