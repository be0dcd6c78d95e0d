//! The tests that need neither root nor a running systemd.
//!
//! The tests ask about hosts that were recorded in snapshots or, in `model`, built in memory. Two
//! of the modules, `layers` and `manual`, read the source and the manual instead, and
//! `findings_page` generates a page of the manual. This file holds the helpers that several modules
//! share.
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

use proptest::test_runner::{Config, RngSeed};
use unitscope::host::{Host, Manager, Pid, UnitId};
use unitscope::store::snapshot::{self, SnapshotError};

/// Returns the host that `--demo` shows, which holds every fact that a forecast needs.
fn demo_host() -> Host {
    snapshot::read_file("assets/demo.snapshot".as_ref()).unwrap()
}

/// Runs the binary with arguments that are separated by spaces. Returns its exit status, its
/// standard output and its standard error.
fn run(arguments: &str) -> (i32, String, String) {
    let mut command = Command::new(env!("CARGO_BIN_EXE_unitscope"));
    let output = command
        .args(arguments.split(' '))
        .env("LC_ALL", "C.UTF-8")
        .stdin(Stdio::null())
        .output()
        .unwrap();
    let [stdout, stderr] =
        [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    (output.status.code().unwrap(), stdout, stderr)
}

/// Reads a host from the edited JSON of a snapshot. A snapshot must begin with the keys `format`
/// and `version`, so this function puts those keys first.
fn read_edited_snapshot(mut document: serde_json::Value) -> Result<Host, SnapshotError> {
    let fields = document.as_object_mut().unwrap();
    fields.retain(|name, _| name != "format" && name != "version");
    snapshot::read(
        format!("{{\"format\":\"unitscope-snapshot\",\"version\":1,{}", &document.to_string()[1..])
            .as_bytes(),
    )
}

/// Returns the ID of a system unit. A name without a suffix names a service.
fn unit_id(name: &str) -> UnitId {
    UnitId::from_argument(Manager::System, name).unwrap()
}

/// Returns the lowest PID among the processes that run this program.
fn lowest_pid(host: &Host, program: &str) -> Pid {
    host.processes
        .keys()
        .copied()
        .filter(|pid| host.program(*pid).as_str() == program)
        .min()
        .unwrap()
}

/// Returns the settings for a property test that tries the same cases on every run.
fn fixed_seed_config(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}
