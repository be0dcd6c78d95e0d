//! Pure functions of a `Host`. Each asks for its facts through an `Inquiry`, which notes those that are missing.

pub mod finding;
pub mod findings;
pub mod forecast;
mod inquiry;
pub mod names;
pub mod orphans;
pub mod overview;
pub mod plan;
pub mod programs;
pub mod roles;
pub mod service_file;
pub mod words;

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
