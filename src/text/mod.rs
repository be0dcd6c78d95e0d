//! Bytes from processes and units, and the small pieces that every output is made of. Nothing here knows a host.

mod escape;
pub mod json;
pub mod time;
pub mod words;

pub use escape::*;
