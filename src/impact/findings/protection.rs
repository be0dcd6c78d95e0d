pub use crate::impact::findings::protection_broken::explain; // TEMP
pub use crate::impact::findings::protection_broken::flaw_of_own_program; // TEMP
pub use crate::impact::findings::protection_broken::of_flaw; // TEMP
pub use crate::impact::protection::roots; // TEMP
pub use crate::impact::protection::simulate_covered; // TEMP
