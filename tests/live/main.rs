//! The real binary against real systemd hosts. `tests/run` supplies the binary and root.
//! A plain `cargo test` names no binary, and the tests that need a host are then ignored.
#![allow(clippy::unwrap_used)]

mod case;
mod differential;
mod generator;
mod lab;
mod logouts;
mod reality;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::process::ExitCode;

use libtest_mimic::{Arguments, Failed, Trial};

use case::Case;
use generator::Story;
use lab::{Kind, Lab, project};

/// By default one host runs everything, and each other the topics where it differs most.
const HOSTS: &str = "bookworm:unified bookworm-stock:unified bullseye:legacy:basics,rescue,random \
    trixie:unified:basics,random forky:unified:basics,reach,random \
    bookworm:hybrid:basics bookworm:unified+old-kernel:rescue";
const QUICK_SEEDS: &str = "0..4";
/// Each seed gives a world for a job, and one for the next of these.
const EVENTS: [Story; 4] = [Story::Crash, Story::Reload, Story::Several, Story::Reboot];

fn setting(name: &str, default: &str) -> String {
    std::env::var(name).ok().filter(|value| !value.is_empty()).unwrap_or_else(|| default.to_owned())
}

fn cases_in(directory: &str) -> Vec<(String, String, Case)> {
    let mut files: Vec<PathBuf> = std::fs::read_dir(project(directory))
        .unwrap()
        .map(|entry| entry.unwrap().path())
        .filter(|path| path.is_file())
        .collect();
    files.sort();
    let read = |path: PathBuf| {
        let cases: BTreeMap<String, Case> =
            toml::from_str(&std::fs::read_to_string(&path).unwrap())
                .unwrap_or_else(|error| panic!("{}: {error}", path.display()));
        let topic = path.file_stem().unwrap().to_str().unwrap().to_owned();
        cases.into_iter().map(move |(name, case)| (topic.clone(), name, case))
    };
    files.into_iter().flat_map(read).collect()
}

fn trials_for(kind: &Kind, binary: &std::path::Path) -> Vec<Trial> {
    let has_servers = kind.suite.contains('-');
    let mut trials = Vec::new();
    for (topic, name, case) in cases_in(kind.cases()) {
        if case.applies_to(kind) {
            let (host, binary) = (kind.clone(), binary.to_owned());
            trials.push(Trial::test(format!("{kind}/{topic}/{name}"), move || {
                Ok(case.run(&host, &binary)?)
            }));
        }
    }
    let seeds = setting("UNITSCOPE_SEEDS", QUICK_SEEDS);
    let (first, end) = seeds.split_once("..").expect("UNITSCOPE_SEEDS is FIRST..END");
    for seed in first.parse::<usize>().unwrap()..end.parse().unwrap() {
        // Each version gets worlds of its own.
        let own_seed = seed as u64 * 1000 + u64::from(kind.systemd());
        let (host, binary) = (kind.clone(), binary.to_owned());
        if has_servers {
            let name = format!("{kind}/random/logout/{seed}");
            trials.push(Trial::test(name, move || Ok(logouts::run(own_seed, &host, &binary)?)));
            continue;
        }
        for (topic, story) in [("job", Story::Job), ("event", EVENTS[seed % EVENTS.len()])] {
            let (host, binary) = (host.clone(), binary.clone());
            let name = format!("{kind}/random/{topic}/{seed}");
            trials.push(Trial::test(name, move || {
                Ok(differential::run(own_seed, story, &host, &binary)?)
            }));
        }
    }
    trials
}

/// Needs no lab, so that `cargo test` runs it too.
fn every_expectation_is_judged() -> Result<(), Failed> {
    let sample: Case = toml::from_str("script = 'true'\ncomes_back = 'no'")?;
    sample.unjudged().ok_or("an expectation that is never judged was let through")?;
    let cases = ["tests/cases", "tests/cases/stock", "tests/cases/extended"].map(cases_in).concat();
    let flaws: Vec<String> = cases
        .iter()
        .filter_map(|(topic, name, case)| Some(format!("{topic}/{name}: {}", case.unjudged()?)))
        .collect();
    if flaws.is_empty() { Ok(()) } else { Err(flaws.join("\n").into()) }
}

fn main() -> ExitCode {
    let mut arguments = Arguments::from_args();
    // A lab host mostly waits.
    arguments.test_threads = arguments
        .test_threads
        .or(std::thread::available_parallelism().ok().map(|cores| cores.get() * 3));
    let binary = PathBuf::from(setting("UNITSCOPE_BINARY", ""));
    let has_binary = !binary.as_os_str().is_empty();
    let mut trials =
        vec![Trial::test("cases/every-expectation-is-judged", every_expectation_is_judged)];
    let mut hosts_down = Vec::new();
    for host in setting("UNITSCOPE_HOSTS", HOSTS).split_whitespace() {
        let [suite, layout, ref topics @ ..] = host.split([':', ',']).collect::<Vec<_>>()[..]
        else {
            panic!("a host is SUITE:LAYOUT[+old-kernel][:TOPIC,...]")
        };
        let kind = Kind {
            suite: suite.into(),
            layout: layout.trim_end_matches("+old-kernel").into(),
            has_old_kernel: layout.ends_with("+old-kernel"),
        };
        let mut own = trials_for(&kind, &binary);
        own.retain(|trial| {
            topics.is_empty()
                || topics.iter().any(|topic| trial.name().contains(&format!("/{topic}/")))
        });
        let is_wanted = own.iter().any(|trial| !arguments.is_filtered_out(trial));
        if is_wanted
            && has_binary
            && !arguments.list
            && let Err(why) = Lab::up(&kind, &binary)
        {
            eprintln!("{kind} does not boot: {}", why.trim());
            hosts_down.push(kind.to_string());
            continue;
        }
        trials.extend(own.into_iter().map(|trial| trial.with_ignored_flag(!has_binary)));
    }
    let conclusion = libtest_mimic::run(&arguments, trials);
    if !hosts_down.is_empty() {
        eprintln!("No test ran on {}.", hosts_down.join(", "));
        return ExitCode::FAILURE;
    }
    if has_binary && !arguments.list && conclusion.num_passed + conclusion.num_failed == 0 {
        eprintln!("No test matches the filter.");
        return ExitCode::FAILURE;
    }
    conclusion.exit_code()
}
