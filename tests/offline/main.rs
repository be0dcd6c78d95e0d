//! Tests that need no root: on recorded hosts, and on built ones.
#![allow(clippy::unwrap_used)]

mod commands;
mod findings_page;
mod golden;
mod layers;
mod manual;
mod model;
mod old_versions;
mod programs;
mod red_hat;
mod screens;
mod snapshot_format;

use std::process::{Command, Stdio};

use unitscope::host::{Host, Manager, Pid, UnitId};

/// The demo's host, which holds every fact that a forecast needs.
fn recorded() -> Host {
    unitscope::store::snapshot::read_file("assets/demo.snapshot".as_ref()).unwrap()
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

/// Reads a snapshot that has been edited. The format wants two keys first.
fn load(
    mut document: serde_json::Value,
) -> Result<Host, unitscope::store::snapshot::SnapshotError> {
    let fields = document.as_object_mut().unwrap();
    fields.retain(|name, _| name != "format" && name != "version");
    unitscope::store::snapshot::read(
        format!("{{\"format\":\"unitscope-snapshot\",\"version\":1,{}", &document.to_string()[1..])
            .as_bytes(),
    )
}

fn unit(name: &str) -> UnitId {
    UnitId::new(Manager::System, name).unwrap()
}

fn pid_of(host: &Host, program: &str) -> Pid {
    host.processes
        .keys()
        .copied()
        .filter(|pid| host.program(*pid).as_str() == program)
        .min()
        .unwrap()
}

fn seeded(cases: u32) -> proptest::test_runner::Config {
    use proptest::test_runner::{Config, RngSeed};
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}
