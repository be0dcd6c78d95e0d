//! TODO

pub mod batch;
pub mod config_test;
pub mod detached_verifier;
pub mod expectation;
pub mod losses;
pub mod preparation;
pub mod run;
pub mod verify;
