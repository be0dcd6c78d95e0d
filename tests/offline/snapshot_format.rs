//! Tests the snapshot format: files from earlier releases open with nothing lost, a fact that a
//! file lacks is never taken as good news, and a damaged file is refused or answered without a
//! panic.

use proptest::prelude::*;
use serde_json::Value;
use unitscope::check;
use unitscope::forecast::fate::FateKind;
use unitscope::forecast::scenario::Action;
use unitscope::host::{CgroupLayout, Host, KillMode};
use unitscope::impact::job::Forecast;
use unitscope::impact::report::forecast;
use unitscope::output::finding_text;
use unitscope::service_file;
use unitscope::source::ask_without_reading;
use unitscope::store::snapshot::{self, SIZE_LIMIT};
use unitscope::tree::{self, orphans, process_details, unit_view};

use crate::{demo_host, lowest_pid, read_edited_snapshot, run, unit_id};

/// The demo's host, as the first release recorded it. Every later release must open this file, so
/// the file is never recorded again.
const V1_SNAPSHOT: &[u8] = include_bytes!("../fixtures/v1.snapshot");

fn v1_host() -> Host {
    snapshot::read(V1_SNAPSHOT).unwrap()
}

/// Returns the message with which the bytes are refused as a snapshot.
fn refusal(bytes: &[u8]) -> String {
    snapshot::read(bytes).unwrap_err().to_string()
}

/// Reads the first release's snapshot after `edit` has changed its JSON.
fn edited_v1_host(edit: impl FnOnce(&mut Value)) -> Result<Host, snapshot::SnapshotError> {
    let mut document: Value = serde_json::from_slice(V1_SNAPSHOT).unwrap();
    edit(&mut document);
    read_edited_snapshot(document)
}

/// Returns whether `saved` has every value that `old` has, in the same place.
fn contains_all(saved: &Value, old: &Value) -> bool {
    // These keys describe the file, and say nothing of the host.
    const ABOUT_THE_FILE: [&str; 2] = ["version", "has_setups"];
    match old {
        Value::Object(fields) => fields.iter().all(|(name, value)| {
            ABOUT_THE_FILE.contains(&name.as_str()) || contains_all(&saved[name], value)
        }),
        Value::Array(items) => {
            items.iter().enumerate().all(|(index, item)| contains_all(&saved[index], item))
        }
        _ => saved == old,
    }
}

#[test]
fn a_version_1_file_loses_nothing_when_it_is_read_and_saved() {
    for name in ["v1", "v1-every-field", "ties", "reach", "incidents", "219", "239"] {
        let old = std::fs::read(format!("tests/fixtures/{name}.snapshot")).unwrap();
        let mut saved = Vec::new();
        snapshot::write(&snapshot::read(&old[..]).unwrap(), &mut saved).unwrap();
        assert!(
            contains_all(
                &serde_json::from_slice(&saved).unwrap(),
                &serde_json::from_slice(&old).unwrap()
            ),
            "{name}"
        );
    }
}

#[test]
fn each_cgroup_layout_keeps_its_stored_name() {
    for (word, layout) in [
        ("v2", CgroupLayout::Unified),
        ("hybrid", CgroupLayout::Hybrid),
        ("v1", CgroupLayout::Legacy),
        ("none", CgroupLayout::Absent),
    ] {
        let host = edited_v1_host(|document| document["machine"]["layout"] = word.into()).unwrap();
        assert_eq!(host.machine.layout, layout);
    }
}

#[test]
fn bad_files_are_refused_with_the_cause() {
    assert_eq!(refusal(b""), "it is not a unitscope snapshot");
    assert_eq!(refusal(b"{\"schema\":1}"), "it is not a unitscope snapshot");
    assert_eq!(refusal(&V1_SNAPSHOT[..10]), "it is cut short");
    assert_eq!(refusal(&V1_SNAPSHOT[..V1_SNAPSHOT.len() / 2]), "it is cut short");
    assert!(
        refusal(b"{ \"format\": \"unitscope-snapshot\", \"version\": 2, \"new\": ")
            .contains("format version 2")
    );
    let huge = tempfile::NamedTempFile::new().unwrap();
    huge.as_file().set_len(SIZE_LIMIT + 1).unwrap();
    assert!(snapshot::read_file(huge.path()).unwrap_err().to_string().contains("2 GiB"));
}

#[test]
fn a_fact_that_a_file_lacks_is_unknown_and_never_a_survivor() {
    let host = edited_v1_host(|document| {
        for process in document["processes"].as_array_mut().unwrap() {
            process.as_object_mut().unwrap().remove("descriptors");
        }
    })
    .unwrap();
    let agent = unit_id("salt-minion.service");
    let answer = ask_without_reading(&host, |inquiry| {
        Forecast::under_kill_mode(inquiry, &agent, Action::Stop, Some(KillMode::Process))
    });
    assert_eq!(
        answer.value.effects.processes.fate_of(lowest_pid(&host, "solr.jar")),
        FateKind::Unknown
    );
    assert!(!answer.unread.is_empty());
}

#[test]
fn a_file_from_before_a_fact_was_recorded_promises_nothing() {
    for question in ["impact cron", "check cron --ignore policy-rc-d"] {
        let (status, output, errors) =
            run(&format!("--from tests/fixtures/v1.snapshot {question}"));
        assert_eq!(status, 3, "{question}: {output}");
        assert!(errors.contains("it was not recorded"), "{errors}");
        assert!(!output.contains("Comes back: yes") && !output.contains("no findings"));
    }
}

#[test]
fn only_an_empty_file_or_a_snapshot_is_replaced() {
    let file = tempfile::NamedTempFile::new().unwrap();
    for (contents, is_replaced) in [
        (&b""[..], true),
        (V1_SNAPSHOT, true),
        (b"notes\n", false),
        (b"{\"schema\":1}", false),
        (b"{", false),
    ] {
        std::fs::write(file.path(), contents).unwrap();
        let written = snapshot::write_file(&demo_host(), file.path());
        assert_eq!(written.is_ok(), is_replaced);
        assert_eq!(std::fs::read(file.path()).unwrap() != contents, is_replaced);
    }
}

/// Runs the main analyses and reports on the host, to show that none of them panics. Returns how
/// many processes the units' trees hold.
fn run_analyses(host: &Host) -> usize {
    let answer = ask_without_reading(host, |inquiry| {
        tree::report::orphans(host, &orphans::list_on_host(inquiry), true);
        finding_text::check_report("", &check::check(inquiry, None), true);
        let views: Vec<_> = inquiry
            .listed_units()
            .into_iter()
            .map(|unit| unit_view::unit_view(inquiry, unit))
            .collect();
        tree::report::tree(host, &views.iter().collect::<Vec<_>>());
        for view in views.iter().filter(|view| !view.members.is_empty()) {
            forecast::full_report(host, &Forecast::for_job(inquiry, &view.id, Action::Stop));
            for member in &view.members {
                process_details::details_page(inquiry, member.pid, None);
                let _ = service_file::service_file(inquiry, member.pid, None);
            }
        }
        views.iter().map(|view| view.members.len()).sum()
    });
    answer.value
}

#[test]
fn a_parent_cycle_loses_no_process() {
    let make_cycle = |document: &mut Value| {
        let processes = document["processes"].as_array_mut().unwrap();
        for index in 0..processes.len() {
            processes[index]["stat"]["known"]["ppid"] =
                processes[(index + 1) % processes.len()]["pid"].clone();
        }
    };
    assert_eq!(run_analyses(&edited_v1_host(make_cycle).unwrap()), run_analyses(&v1_host()));
}

/// Changes about a tenth of the booleans and numbers in the JSON. A number becomes zero, a large
/// value or one of `pids`.
fn scramble(value: &mut Value, rng: &mut fastrand::Rng, pids: &[u64]) {
    match value {
        Value::Object(fields) => fields.values_mut().for_each(|field| scramble(field, rng, pids)),
        Value::Array(items) => items.iter_mut().for_each(|item| scramble(item, rng, pids)),
        Value::Bool(flag) if rng.u8(..10) == 0 => *flag = !*flag,
        Value::Number(number) if rng.u8(..10) == 0 => {
            // The new value must still fit its field. Only a number above `u32::MAX` shows that
            // the field has 64 bits.
            let largest = if number.as_u64().is_some_and(|number| number > u64::from(u32::MAX)) {
                u64::MAX
            } else {
                65_535
            };
            *value = [0, largest, pids[rng.usize(..pids.len())]][rng.usize(..3)].into();
        }
        _ => {}
    }
}

proptest! {
    #![proptest_config(crate::fixed_seed_config(24))]

    #[test]
    fn a_file_with_nonsense_numbers_is_analysed_and_loses_no_process(seed: u64) {
        let pids: Vec<u64> = v1_host().processes.keys().map(|pid| u64::from(*pid)).collect();
        let mut rng = fastrand::Rng::with_seed(seed);
        let host = edited_v1_host(|document| scramble(document, &mut rng, &pids)).unwrap();
        let members = host.processes.values().filter(|process| process.is_member()).count();
        prop_assert!(run_analyses(&host) >= members);
    }
}

/// Each row has the arguments of `impact`, and a phrase of the answer that needs a stored fact.
#[test]
fn a_file_keeps_sandboxes_handlers_sessions_and_mounts() {
    for (question, expected) in [
        ("sandboxed", "its LoadCredential /etc/app.key is gone"),
        ("isolating", "OnFailure=safe.target stops it"),
        ("slow", "JobTimeoutAction=reboot"),
        ("session --action stop", "after the user's last session"),
        ("volume", "it uses /mnt/vol"),
        ("dbus", "perhaps polkit"),
    ] {
        let (status, output, _) =
            run(&format!("--from tests/fixtures/reach.snapshot impact {question}"));
        assert!(status == 1 && output.contains(expected), "{question}: {output}");
    }
}

/// Each row has a command, and a phrase of the answer that needs a stored fact.
#[test]
fn a_file_keeps_jobs_events_and_records() {
    for (question, expected) in [
        ("check", "Queued behind it: store.service"),
        ("check", "ExecStartPre=/bin/false exited with status 1"),
        ("check", "all or part of LimitNOFILE="),
        ("impact hang", "stuck for 6 s after the stop signal, with 593 s left"),
        ("why web", "web.service has PartOf=db.service"),
        ("why solr", "systemd-run --unit=solr"),
    ] {
        let (_, output, _) = run(&format!("--from tests/fixtures/incidents.snapshot {question}"));
        assert!(output.contains(expected), "{question}: {output}");
    }
    let (status, _, errors) = run("--from tests/fixtures/v1.snapshot why salt-minion");
    assert!(status == 3 && errors.contains("the journal"), "{errors}");
}
