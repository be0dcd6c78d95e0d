//! Pure functions of a `Host`. Each asks for its facts through an `Inquiry`, which notes those that are missing.

pub mod activity;
mod inquiry;
pub mod names;
pub mod programs;
pub mod roles;
pub mod strays;

pub use inquiry::{Inquiry, Unread};

/// Why a request cannot be carried out. Nothing has changed.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{message}")]
pub struct Refusal {
    pub code: &'static str,
    pub message: String,
}

impl Refusal {
    pub fn new(code: &'static str, message: impl Into<String>) -> Self {
        Self {
            code,
            message: message.into(),
        }
    }
}
