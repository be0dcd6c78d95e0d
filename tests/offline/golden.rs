//! Every answer about every unit and process of the fixtures, as text and as JSON.
//! After a deliberate change: INSTA_UPDATE=always cargo test --test offline golden

use std::fmt::Write;

use serde_json::Value;

use crate::run;

const ABOUT_ANY_UNIT: [&str; 3] = ["impact", "impact --action stop", "check"];
const ABOUT_A_POPULATED_UNIT: [&str; 4] =
    ["tree", "impact --kill-mode process", "restart --dry-run --yes --rescue", "reap --dry-run"];

fn questions(fixture: &str) -> Vec<String> {
    let host = unitscope::store::snapshot::read_file(fixture.as_ref()).unwrap();
    let mut questions = ["tree", "orphans", "check"].map(String::from).to_vec();
    for unit in host.sorted_units() {
        let manager =
            unit.id.manager.uid().map(|uid| format!("--user-manager {uid} ")).unwrap_or_default();
        let further = if unit.members.is_empty() { &[][..] } else { &ABOUT_A_POPULATED_UNIT };
        for command in ABOUT_ANY_UNIT.iter().chain(further) {
            questions.push(format!("{manager}{command} -- {}", unit.id.name()));
        }
        questions.extend(unit.members.iter().map(|pid| format!("move --dry-run {pid}")));
    }
    questions
}

/// A line for each field and for each item of a list, so that a change shows in a diff.
fn json_lines(output: &str) -> String {
    let mut lines = String::new();
    for (key, value) in serde_json::from_str::<Value>(output).unwrap().as_object().unwrap() {
        match value.as_array().filter(|items| items.iter().any(Value::is_object)) {
            Some(items) => {
                items.iter().for_each(|item| writeln!(lines, "{key}[]: {item}").unwrap())
            }
            None => writeln!(lines, "{key}: {value}").unwrap(),
        }
    }
    lines
}

fn compare(name: &str) {
    let fixture = format!("tests/fixtures/{name}.snapshot");
    let (mut text, mut json) = (String::new(), String::new());
    for question in questions(&fixture) {
        let (status, output, errors) = run(&format!("--from {fixture} {question}"));
        writeln!(text, "$ {question} -> {status}\n{output}{errors}").unwrap();
        let (status, output, _) = run(&format!("--from {fixture} --json {question}"));
        writeln!(json, "$ {question} -> {status}\n{}", json_lines(&output)).unwrap();
    }
    insta::with_settings!({ snapshot_path => "../golden", prepend_module_to_snapshot => false, omit_expression => true }, {
        insta::assert_snapshot!(format!("{name}.text"), text);
        insta::assert_snapshot!(format!("{name}.json"), json);
    });
}

#[test]
fn the_demo_story() {
    compare("v1");
}

#[test]
fn each_tie_and_obstacle() {
    compare("ties");
}

#[test]
fn systemd_219() {
    compare("219");
}

#[test]
fn systemd_239() {
    compare("239");
}
