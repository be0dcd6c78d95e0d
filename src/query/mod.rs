//! Pure functions of a `Host`. Each asks for its facts through an `Inquiry`, which notes those that are missing.

pub mod activity;
mod inquiry;
pub mod names;
pub mod programs;
mod refusal;
pub mod roles;
pub mod strays;

pub use inquiry::{Inquiry, Unread};

pub use refusal::{ErrorCode, Refusal};
