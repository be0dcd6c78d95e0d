//! Tests that need no root: on recorded hosts, and on hosts constructed from them.
#![allow(clippy::unwrap_used)]

mod commands;
mod old_versions;
mod programs;
mod screens;
mod snapshot_format;

use unitscope::host::{Host, Manager, Pid, UnitId};

/// The demo's story, recorded in format version 1. It must open for good, so it is never recorded again.
const FIXTURE: &[u8] = include_bytes!("../fixtures/v1.snapshot");

fn recorded() -> Host {
    unitscope::snapshot::read(FIXTURE).unwrap()
}

fn unit(name: &str) -> UnitId {
    UnitId::new(Manager::System, name).unwrap()
}

fn pid_of(host: &Host, program: &str) -> Pid {
    host.processes.keys().copied().filter(|pid| host.program(*pid).keyword() == program).min().unwrap()
}

fn seeded(cases: u32) -> proptest::test_runner::Config {
    use proptest::test_runner::{Config, RngSeed};
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}
