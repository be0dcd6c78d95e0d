//! The inside of the `unitscope` binary, public only for its tests. No Rust API is promised.
#![doc(hidden)]

pub mod act;
pub mod cli;
pub mod collect;
pub mod findings;
pub mod forecast;
pub mod history;
pub mod host;
pub mod plan;
pub mod query;
pub mod report;
pub mod snapshot;
pub mod source;
pub mod state;
pub mod systemd;
pub mod text;
pub mod tui;
pub mod watch;
pub mod wording;

/// Property tests are seeded, so that a failure repeats.
#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    use proptest::test_runner::{Config, RngSeed};
    Config {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    }
}
