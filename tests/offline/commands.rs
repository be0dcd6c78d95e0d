//! Tests what the binary promises to scripts and to readers of its help: exit statuses, JSON fields
//! and examples. The tests run the binary, and their questions are about the demo's host.

use serde_json::Value;

use crate::{demo_host, lowest_pid, run};

#[test]
fn statuses_and_json_fields_are_as_promised() {
    // Each constant lists the fields of one kind of JSON object.
    const PROCESS: &str = "pid ppid uid start_time name program command role unit manager_uid";
    const FINDING: &str = "code severity unit manager_uid pids message fix fix_argv";
    const FORECAST: &str =
        "unit action kill_mode refused processes units stop_seconds comes_back findings";
    let host = demo_host();
    let solr = lowest_pid(&host, "start.jar");
    let exporter = lowest_pid(&host, "exporter.py");

    // A promise has the arguments, the exit status, and the fields that the answer must have. Each
    // list of fields follows the JSON pointer of the object that holds those fields.
    let promises = [
        (
            "tree cron".to_owned(),
            0,
            vec![
                ("/units/0", "name manager_uid activity kill_mode processes"),
                ("/units/0/processes/0", PROCESS),
            ],
        ),
        ("orphans".into(), 0, vec![("/orphans/0", PROCESS), ("/orphans/0", "how evidence fate")]),
        ("check".into(), 1, vec![("/findings/0", FINDING)]),
        (
            "impact cron".into(),
            0,
            vec![
                ("", FORECAST),
                ("/processes/0", "fate signals reason"),
                ("/stop_seconds", "at_least at_most"),
            ],
        ),
        ("impact dbus.socket".into(), 1, vec![("/units/0", "name manager_uid effect because")]),
        (format!("unit-file {solr}"), 0, vec![("", "text")]),
        (format!("move {solr} --dry-run"), 0, vec![("", "changed scopes moved hazards")]),
        (format!("move {exporter} --dry-run --no-drain"), 1, vec![("/hazards/0", FINDING)]),
        (format!("move {exporter} --dry-run"), 0, vec![]),
        (format!("move {exporter} --dry-run --drain"), 0, vec![]),
        ("reap sensu-agent --dry-run".into(), 0, vec![("", "changed ended spared")]),
        (
            "restart salt-minion --rescue --drain --dry-run".into(),
            0,
            vec![("", FORECAST), ("", "changed scopes surprises")],
        ),
        ("stop salt-minion --dry-run".into(), 1, vec![]),
        ("stop salt-minion --dry-run --yes".into(), 2, vec![("/error", "code message")]),
        (format!("move {solr} --yes"), 2, vec![("", "changed"), ("/error", "code message")]),
        ("impact slat-minion".into(), 2, vec![("/error", "code message")]),
    ];

    for (arguments, status, fields) in promises {
        let (actual_status, output, _) = run(&format!("--demo --json {arguments}"));
        assert_eq!(actual_status, status, "{arguments}: {output}");
        let answer: Value = serde_json::from_str(&output).unwrap();
        for (pointer, names) in fields.into_iter().chain([("", "schema host complete unread")]) {
            for name in names.split(' ') {
                assert!(
                    answer.pointer(&format!("{pointer}/{name}")).is_some(),
                    "{arguments} lacks {pointer}/{name}"
                );
            }
        }
    }
}

#[test]
fn the_demo_holds_every_incident() {
    let (_, output, _) = run("--demo check");
    for code in [
        "restart-kills-orphans",
        "duplicate-instance",
        "package-manager-inside",
        "policy-rc-d",
        "left-stopped",
        "last-run-failed",
        "ignored-directive",
        "crash-loop",
        "job-waiting",
    ] {
        assert!(output.contains(code), "{code}");
    }
    assert!(run("--demo tree puppet-run").1.contains("scheduled"));
    let (status, history, _) = run("--demo why tomcat");
    assert!(
        status == 0
            && history.contains("nightly.service")
            && history.contains("systemd-run --unit=tomcat"),
        "{history}"
    );
}

#[test]
fn each_command_has_an_example_its_statuses_and_a_part_of_the_man_page() {
    let man_page = run("man").1;
    for command in
        "tree orphans impact check move undo restart stop reap unit-file snapshot man completions"
            .split(' ')
    {
        let help = run(&format!("{command} --help")).1;
        assert!(help.contains("Example:") && help.contains("Exit status:"), "{command}");
        assert!(man_page.contains(&format!(".SS {command}\n")), "{command}");
    }
}

#[test]
fn colour_is_written_to_a_pipe_only_when_asked_for() {
    for (flag, has_colour) in [("", false), ("--color never", false), ("--color always", true)] {
        assert_eq!(
            run(&format!("--demo orphans {flag}")).1.contains("\x1b["),
            has_colour,
            "{flag}"
        );
    }
    assert!(!run("--demo orphans --json --color always").1.contains('\x1b'));
}
