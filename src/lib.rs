//! The inside of the `unitscope` binary, public only for its tests. No Rust API is promised.
#![doc(hidden)]

pub mod actions;
pub mod check;
pub mod cli;
pub mod collect;
pub mod forecast;
pub mod host;
pub mod impact;
pub mod output;
pub mod query;
pub mod source;
pub mod store;
pub mod systemd;
pub mod text;
pub mod tree;
pub mod tui;
pub mod why;

/// Property tests are seeded, so that a failure repeats.
#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    use proptest::test_runner::{Config, RngSeed};
    Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}
