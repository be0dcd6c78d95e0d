//! Tests that need no root: on recorded hosts, and on hosts constructed from them.
#![allow(clippy::unwrap_used)]

mod commands;
mod golden;
mod old_versions;
mod programs;
mod screens;
mod snapshot_format;

use std::process::{Command, Stdio};

use unitscope::host::{Host, Manager, Pid, UnitId};

/// The demo's story, recorded in format version 1. It must open for good, so it is never recorded again.
const FIXTURE: &[u8] = include_bytes!("../fixtures/v1.snapshot");

fn recorded() -> Host {
    unitscope::snapshot::read(FIXTURE).unwrap()
}

/// The binary's exit status, output and errors.
fn run(arguments: &str) -> (i32, String, String) {
    let mut command = Command::new(env!("CARGO_BIN_EXE_unitscope"));
    let output = command
        .args(arguments.split(' '))
        .env("LC_ALL", "C.UTF-8")
        .stdin(Stdio::null())
        .output()
        .unwrap();
    let [text, errors] =
        [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    (output.status.code().unwrap(), text, errors)
}

fn unit(name: &str) -> UnitId {
    UnitId::new(Manager::System, name).unwrap()
}

fn pid_of(host: &Host, program: &str) -> Pid {
    host.processes
        .keys()
        .copied()
        .filter(|pid| host.program(*pid).keyword() == program)
        .min()
        .unwrap()
}

fn seeded(cases: u32) -> proptest::test_runner::Config {
    use proptest::test_runner::{Config, RngSeed};
    Config {
        cases,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    }
}
