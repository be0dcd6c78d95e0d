//! Tests of the real binary against real systemd, each in a throwaway host (see `lab`).
//!
//! `case` runs the cases that are written out in tests/cases. `differential` tests the random
//! worlds that `generator` makes, and `logouts` tests random SSH logins. All three ask unitscope
//! for a forecast, really bring the event about (see `observation`), and compare the two.
//!
//! `tests/run` supplies root and these variables. A plain `cargo test` names no binary, and the
//! tests that need a host are then ignored.
//!
//! - `UNITSCOPE_BINARY`: the binary to test.
//! - `UNITSCOPE_HOSTS`: the hosts, each as `SUITE:LAYOUT[+old-kernel][:TOPIC,...]`.
//! - `UNITSCOPE_SEEDS`: the seeds of the random tests, as `FIRST..END`.
#![allow(clippy::unwrap_used)]

mod case;
mod differential;
mod generator;
mod json;
mod lab;
mod logouts;
mod mismatches;
mod observation;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use libtest_mimic::{Arguments, Failed, Trial};

use case::Case;
use generator::EventKind;
use lab::{HostKind, Lab, project_path};

/// One kind of host runs every topic, and each of the others runs the topics where it differs most.
const DEFAULT_HOSTS: &str = "bookworm:unified bookworm-stock:unified \
    bookworm-containers:unified:engines,accounts \
    bullseye:legacy:basics,random \
    trixie:unified:basics,random,upgrades bookworm:hybrid:basics";

const DEFAULT_SEEDS: &str = "0..4";

/// Each seed gives one world for a job, and one world for an event from this list, in rotation.
const OTHER_EVENTS: [EventKind; 4] =
    [EventKind::Crash, EventKind::Reload, EventKind::Batch, EventKind::Reboot];

/// A lab host mostly waits, so several tests can share a core.
const TESTS_PER_CORE: usize = 3;

/// A case, with the place where it is defined.
struct NamedCase {
    /// The name of the TOML file, without its extension.
    topic: String,
    /// The name of the case's table in that file.
    name: String,
    case: Case,
}

fn main() -> ExitCode {
    let mut arguments = Arguments::from_args();
    arguments.test_threads = arguments
        .test_threads
        .or(std::thread::available_parallelism().ok().map(|cores| cores.get() * TESTS_PER_CORE));
    let binary = PathBuf::from(variable_or("UNITSCOPE_BINARY", ""));
    let has_binary = !binary.as_os_str().is_empty();
    let uses_labs = has_binary && !arguments.list;

    let mut trials =
        vec![Trial::test("cases/every-expectation-is-judged", every_expectation_is_judged)];
    let mut hosts_down = Vec::new();
    for host in variable_or("UNITSCOPE_HOSTS", DEFAULT_HOSTS).split_whitespace() {
        let (kind, topics) = parse_host(host);
        let mut host_trials = case_trials(&kind, &binary);
        host_trials.extend(random_trials(&kind, &binary));
        host_trials.retain(|trial| {
            topics.is_empty()
                || topics.iter().any(|topic| trial.name().contains(&format!("/{topic}/")))
        });

        // A trial boot reports a broken host once, and not in each of the host's tests.
        if uses_labs
            && host_trials.iter().any(|trial| !arguments.is_filtered_out(trial))
            && let Err(why) = Lab::boot(&kind, &binary)
        {
            eprintln!("{kind} does not boot: {}", why.trim());
            hosts_down.push(kind.to_string());
            continue;
        }
        trials.extend(host_trials.into_iter().map(|trial| trial.with_ignored_flag(!has_binary)));
    }

    let conclusion = libtest_mimic::run(&arguments, trials);
    if !hosts_down.is_empty() {
        eprintln!("No test ran on {}.", hosts_down.join(", "));
        return ExitCode::FAILURE;
    }
    if uses_labs && conclusion.num_passed + conclusion.num_failed == 0 {
        eprintln!("No test matches the filter.");
        return ExitCode::FAILURE;
    }
    conclusion.exit_code()
}

/// Returns an environment variable, or `default` if the variable is unset or empty.
fn variable_or(name: &str, default: &str) -> String {
    std::env::var(name).ok().filter(|value| !value.is_empty()).unwrap_or_else(|| default.to_owned())
}

/// Parses one host of `UNITSCOPE_HOSTS` into its kind and its topics. No topics means all topics.
fn parse_host(host: &str) -> (HostKind, Vec<&str>) {
    let [suite, layout, ref topics @ ..] = host.split([':', ',']).collect::<Vec<_>>()[..] else {
        panic!("a host is SUITE:LAYOUT[+old-kernel][:TOPIC,...]")
    };
    let kind = HostKind {
        suite: suite.into(),
        layout: layout.trim_end_matches("+old-kernel").into(),
        has_old_kernel: layout.ends_with("+old-kernel"),
    };
    (kind, topics.to_vec())
}

/// Reads the cases of every file in a directory, sorted by topic and then by name.
fn read_cases(directory: &str) -> Vec<NamedCase> {
    let mut files: Vec<PathBuf> = std::fs::read_dir(project_path(directory))
        .unwrap()
        .map(|entry| entry.unwrap().path())
        .filter(|path| path.is_file())
        .collect();
    files.sort();

    let mut cases = Vec::new();
    for path in files {
        let tables: BTreeMap<String, Case> =
            toml::from_str(&std::fs::read_to_string(&path).unwrap())
                .unwrap_or_else(|error| panic!("{}: {error}", path.display()));
        let topic = path.file_stem().unwrap().to_str().unwrap();
        for (name, case) in tables {
            cases.push(NamedCase { topic: topic.to_owned(), name, case });
        }
    }
    cases
}

/// Returns a test for each written case that applies to a kind of host.
fn case_trials(kind: &HostKind, binary: &Path) -> Vec<Trial> {
    let mut trials = Vec::new();
    for NamedCase { topic, name, case } in read_cases(kind.case_directory()) {
        if case.applies_to(kind) {
            let name = format!("{kind}/{topic}/{name}");
            let kind = kind.clone();
            let binary = binary.to_owned();
            trials.push(Trial::test(name, move || Ok(case.run(&kind, &binary)?)));
        }
    }
    trials
}

/// Returns the random tests for a kind of host: logouts if its image has further packages, which
/// include an SSH server, and otherwise random worlds.
fn random_trials(kind: &HostKind, binary: &Path) -> Vec<Trial> {
    let seeds = variable_or("UNITSCOPE_SEEDS", DEFAULT_SEEDS);
    let (first, end) = seeds.split_once("..").expect("UNITSCOPE_SEEDS is FIRST..END");
    let mut trials = Vec::new();
    for seed in first.parse::<usize>().unwrap()..end.parse().unwrap() {
        // Each version of systemd gets worlds of its own.
        let host_seed = seed as u64 * 1000 + u64::from(kind.systemd_version());
        if kind.has_further_packages() {
            let name = format!("{kind}/random/logout/{seed}");
            let kind = kind.clone();
            let binary = binary.to_owned();
            trials.push(Trial::test(name, move || Ok(logouts::run(host_seed, &kind, &binary)?)));
            continue;
        }
        let other_event = OTHER_EVENTS[seed % OTHER_EVENTS.len()];
        for (topic, event) in [("job", EventKind::Job), ("event", other_event)] {
            let name = format!("{kind}/random/{topic}/{seed}");
            let kind = kind.clone();
            let binary = binary.to_owned();
            trials.push(Trial::test(name, move || {
                Ok(differential::run(host_seed, event, &kind, &binary)?)
            }));
        }
    }
    trials
}

/// Checks that no case has an expectation that would never be compared with anything.
///
/// This test needs no lab, so a plain `cargo test` runs it too.
fn every_expectation_is_judged() -> Result<(), Failed> {
    let flawed_sample: Case = toml::from_str("script = 'true'\ncomes_back = 'no'")?;
    flawed_sample.find_flaw().ok_or("an expectation that is never judged was let through")?;

    let mut flaws = Vec::new();
    for directory in [
        "tests/cases",
        "tests/cases/stock",
        "tests/cases/containers",
        "tests/cases/automation",
        "tests/cases/extended",
    ] {
        for NamedCase { topic, name, case } in read_cases(directory) {
            if let Some(flaw) = case.find_flaw() {
                flaws.push(format!("{topic}/{name}: {flaw}"));
            }
        }
    }
    if flaws.is_empty() { Ok(()) } else { Err(flaws.join("\n").into()) }
}
