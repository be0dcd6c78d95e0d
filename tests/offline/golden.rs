//! These tests ask the binary about recorded hosts, and compare the transcripts with the files in
//! `tests/golden/`.
//!
//! After a deliberate change, run `INSTA_UPDATE=always cargo test --test offline golden` and read
//! the diff. The story beside each fixture says what its host holds, and `tests/fixtures/record`
//! records the host.

use std::collections::BTreeSet;
use std::fmt::Write;
use std::fs;
use std::process::{Command, Output, Stdio};

use serde_json::Value;

const DEMO: &str = "--demo";
const HAZARDS: &str = "--from hazards.snapshot";
const FAULTS: &str = "--from faults.snapshot";
const DAEMONS: &str = "--from daemons.snapshot";
const HISTORY: &str = "--from history.snapshot";
const LOSSES: &str = "--from losses.snapshot";
const CONTAINERS: &str = "--from containers.snapshot";
const INCIDENTS: &str = "--from incidents.snapshot";
const REACH: &str = "--from reach.snapshot";
const FIRST_RELEASE: &str = "--from v1.snapshot";
const TIES: &str = "--from ties.snapshot";
const SYSTEMD_219: &str = "--from 219.snapshot";
const SYSTEMD_239: &str = "--from 239.snapshot";

/// No fixture gives these finding codes, so lab cases cover them.
const CODES_WITHOUT_A_GOLDEN: [&str; 4] = [
    // A snapshot does not store which process asks.
    // The case `the-caller-is-among-the-victims` in `tests/cases/findings.toml` covers this code.
    "caller-inside",
    // No fixture has an SSH server. `tests/cases/stock/logins.toml` covers this code.
    "logout-locks-out",
    // These two rest on details of a process that only a live host gives.
    // `tests/cases/promote-restart.toml` and `tests/cases/promote.toml` cover them.
    "no-rollback",
    "setting-dropped",
];

/// Runs the binary in the fixtures' folder, with a fixed locale and time zone and no other
/// environment.
fn unitscope(arguments: &str) -> Output {
    Command::new(env!("CARGO_BIN_EXE_unitscope"))
        .args(arguments.split_whitespace())
        .current_dir("tests/fixtures")
        .env_clear()
        .env("LC_ALL", "C.UTF-8")
        .env("TZ", "UTC0")
        .stdin(Stdio::null())
        .output()
        .unwrap()
}

/// Returns the lowest PID among the host's processes that have this name.
fn lowest_pid(host: &str, name: &str) -> u64 {
    let output = unitscope(&format!("{host} tree --json"));
    let tree: Value = serde_json::from_slice(&output.stdout).unwrap();
    let units = tree["units"].as_array().unwrap();
    units
        .iter()
        .flat_map(|unit| unit["processes"].as_array().unwrap())
        .filter(|process| process["name"] == name)
        .map(|process| process["pid"].as_u64().unwrap())
        .min()
        .unwrap_or_else(|| panic!("`unitscope {host}` has no process called {name}."))
}

/// Replaces each `<name>` in a question with that process's PID, so that the question outlasts a
/// new recording.
fn with_pids(host: &str, question: &str) -> String {
    let mut words = Vec::new();
    for word in question.split(' ') {
        words.push(match word.strip_prefix('<') {
            Some(name) => lowest_pid(host, name.trim_end_matches('>')).to_string(),
            None => word.to_owned(),
        });
    }
    words.join(" ")
}

/// Lays a JSON object out with sorted keys, and with a line for each field and for each object in a
/// field's list.
fn json_in_lines(json: &str) -> String {
    let mut object: Value = serde_json::from_str(json).unwrap();
    object.sort_all_objects();
    // An error that comes before a snapshot is open names the machine that runs the binary.
    let machine = fs::read_to_string("/proc/sys/kernel/hostname").unwrap();
    if object.get("error").is_some() && object["host"] == machine.trim_end() {
        object["host"] = "(the machine that runs the test)".into();
    }
    let mut lines = String::from("{\n");
    for (key, value) in object.as_object().unwrap() {
        match value.as_array() {
            Some(items) if items.iter().any(Value::is_object) => {
                writeln!(lines, "  \"{key}\": [").unwrap();
                for item in items {
                    writeln!(lines, "    {item}").unwrap();
                }
                lines.push_str("  ]\n");
            }
            _ => writeln!(lines, "  \"{key}\": {value}").unwrap(),
        }
    }
    lines + "}\n"
}

/// Returns the command line, its standard output, its standard error with a mark on each line, and
/// its exit status.
fn transcript(host: &str, question: &str) -> String {
    let arguments = format!("{host} {}", with_pids(host, question));
    let output = unitscope(&arguments);
    let mut text = format!("$ unitscope {arguments}\n");
    let answer = String::from_utf8(output.stdout).unwrap();
    if question.contains("--json") {
        text += &json_in_lines(&answer);
    } else {
        text += &answer;
    }
    for line in String::from_utf8(output.stderr).unwrap().lines() {
        writeln!(text, "{}", format!("[stderr] {line}").trim_end()).unwrap();
    }
    writeln!(text, "[exit {}]", output.status.code().unwrap()).unwrap();
    text
}

/// Asks each question of its host, and compares the transcripts with `tests/golden/NAME.snap`.
fn assert_golden(name: &str, questions: &[(&str, &str)]) {
    let transcripts: Vec<String> =
        questions.iter().map(|(host, question)| transcript(host, question)).collect();
    insta::with_settings!({ snapshot_path => "../golden", prepend_module_to_snapshot => false, omit_expression => true }, {
        insta::assert_snapshot!(name, transcripts.join("\n"));
    });
}

/// Returns the codes that begin a heading or a table row of `docs/findings.md`.
fn documented_codes() -> BTreeSet<String> {
    let page = fs::read_to_string("docs/findings.md").unwrap();
    page.lines()
        .filter_map(|line| line.strip_prefix("### `").or(line.strip_prefix("| `")))
        .filter_map(|rest| rest.split_once('`'))
        .map(|(code, _)| code.to_owned())
        .collect()
}

/// Returns the codes of the findings that the golden files show as text, where each begins with
/// `SEVERITY CODE`.
fn codes_in_goldens() -> BTreeSet<String> {
    let mut codes = BTreeSet::new();
    for entry in fs::read_dir("tests/golden").unwrap() {
        let path = entry.unwrap().path();
        if path.extension() != Some("snap".as_ref()) {
            continue;
        }
        for line in fs::read_to_string(path).unwrap().lines() {
            let mut words = line.split(' ');
            if let (Some("critical" | "warning" | "info"), Some(code)) =
                (words.next(), words.next())
            {
                codes.insert(code.trim_end_matches(',').to_owned());
            }
        }
    }
    codes
}

/// This test reads the golden files, so a run that also rewrites them may have to be repeated.
#[test]
fn every_finding_code_appears_in_a_golden() {
    let documented = documented_codes();
    // A code is never removed, so a lower count means that the page has a form that this test
    // cannot read.
    assert!(
        documented.len() >= 58,
        "Only these codes were found in docs/findings.md: {documented:?}"
    );
    let shown = codes_in_goldens();
    let missing: Vec<&String> = documented.difference(&shown).collect();
    assert_eq!(
        missing, CODES_WITHOUT_A_GOLDEN,
        "Each finding code needs a question in this file whose text shows the code."
    );
}

#[test]
fn tree() {
    assert_golden(
        "tree",
        &[
            (DEMO, "tree"),
            (DEMO, "tree <java>"),
            (DEMO, "tree :3031"),
            (HAZARDS, "tree :7000"),
            (DAEMONS, "--user-manager ann tree mux"),
            (REACH, "tree session"),
            (DEMO, "tree sensu-agent --json"),
            (DEMO, "tree backup --json"),
            (DEMO, "tree nightly --json"),
            (DEMO, "tree kubelet --json"),
            (DEMO, "tree filebeat --json"),
            (FAULTS, "tree hollow --json"),
            (DAEMONS, "--user-manager ann tree mux --json"),
        ],
    );
}

#[test]
fn orphans() {
    assert_golden(
        "orphans",
        &[
            (DEMO, "orphans"),
            (FAULTS, "orphans"),
            (DAEMONS, "orphans"),
            (HISTORY, "orphans"),
            (DEMO, "orphans --json"),
        ],
    );
}

#[test]
fn impact_restart() {
    assert_golden(
        "impact-restart",
        &[
            (DEMO, "impact salt-minion"),
            (DEMO, "impact salt-minion --kill-mode process"),
            (DEMO, "impact salt-minion --kill-mode mixed"),
            (DEMO, "impact sensu-agent"),
            (INCIDENTS, "impact slow"),
            (HAZARDS, "impact calm"),
            (HAZARDS, "impact agent --ignore restart-kills-orphans,slow-stop"),
            (HAZARDS, "impact mixed"),
            (HAZARDS, "impact stubborn"),
            (HAZARDS, "impact upgrader"),
            (HAZARDS, "impact migration"),
            (HAZARDS, "impact db"),
            (HAZARDS, "impact refusing"),
            (HAZARDS, "impact doomed"),
            (HAZARDS, "impact conditional"),
            (HAZARDS, "impact restless"),
            (DAEMONS, "impact guarded"),
            (DAEMONS, "--user-manager ann impact mux"),
            (DEMO, "impact salt-minion --json"),
            (HAZARDS, "impact db --json"),
            (DAEMONS, "impact guarded --json"),
        ],
    );
}

#[test]
fn impact_hazards() {
    assert_golden(
        "impact-hazards",
        &[
            (HAZARDS, "impact piped"),
            (HAZARDS, "impact private"),
            (HAZARDS, "impact runtime"),
            (HAZARDS, "impact terminal"),
            (HAZARDS, "impact volume"),
            (HAZARDS, "impact stopper"),
            (HAZARDS, "impact ipc"),
            (HAZARDS, "impact handler"),
            (
                HAZARDS,
                "impact piped private runtime terminal volume stopper handler nested stubborn mixed --json",
            ),
        ],
    );
}

#[test]
fn impact_stop() {
    assert_golden(
        "impact-stop",
        &[
            (HAZARDS, "impact db --action stop"),
            (HAZARDS, "impact lazy --action stop"),
            (HAZARDS, "impact dbus --action stop"),
            (DEMO, "impact kafka --action stop"),
            (FAULTS, "impact deadlock --action stop"),
            (DAEMONS, "impact rescued-solr.scope --action stop"),
            (DEMO, "impact celery --action stop --json"),
            (HAZARDS, "impact lazy --action stop --json"),
        ],
    );
}

#[test]
fn impact_reload() {
    assert_golden(
        "impact-reload",
        &[
            (HAZARDS, "impact reloading --action reload"),
            (HAZARDS, "impact fragile --action reload"),
            (HAZARDS, "impact scripted --action reload"),
            (HAZARDS, "impact calm --action reload"),
            (HAZARDS, "impact fragile --action reload --json"),
            (HAZARDS, "impact calm --action reload --json"),
            (HAZARDS, "impact reloading --action reload --json"),
        ],
    );
}

#[test]
fn impact_crash() {
    assert_golden(
        "impact-crash",
        &[
            (HAZARDS, "impact db --action crash"),
            (HAZARDS, "impact doomed --action crash"),
            (DAEMONS, "impact guarded --action crash"),
            (REACH, "impact isolating --action crash"),
            (HAZARDS, "impact db --action crash --json"),
        ],
    );
}

#[test]
fn impact_logout() {
    assert_golden(
        "impact-logout",
        &[
            (DEMO, "impact --logout"),
            (DAEMONS, "impact --logout ann"),
            (REACH, "impact --logout ann"),
            (DAEMONS, "impact --logout c1 --json"),
        ],
    );
}

#[test]
fn impact_reboot() {
    assert_golden(
        "impact-reboot",
        &[
            (DAEMONS, "impact --reboot"),
            (DEMO, "impact reboot.target"),
            (DAEMONS, "impact --reboot --json"),
        ],
    );
}

#[test]
fn impact_stale() {
    assert_golden(
        "impact-stale",
        &[
            (DEMO, "impact --stale --except ngi*"),
            (DAEMONS, "impact --stale"),
            (HAZARDS, "impact --stale"),
            (DAEMONS, "impact --stale --json"),
        ],
    );
}

#[test]
fn impact_several_units() {
    assert_golden(
        "impact-several-units",
        &[
            (HAZARDS, "impact web-*"),
            (HAZARDS, "impact calm agent refusing"),
            (HAZARDS, "impact web-1 db --action stop"),
            (HAZARDS, "impact web-* --json"),
        ],
    );
}

#[test]
fn check() {
    assert_golden(
        "check",
        &[
            (DEMO, "check"),
            (FAULTS, "check"),
            (DAEMONS, "check"),
            (HAZARDS, "check fragile"),
            (HAZARDS, "check calm"),
            (REACH, "check sandboxed"),
            (DEMO, "check filebeat --ignore left-stopped,policy-rc-d"),
            (DEMO, "check sensu-agent --json"),
            (FAULTS, "check huge --json"),
        ],
    );
}

#[test]
fn losses() {
    assert_golden(
        "losses",
        &[
            (LOSSES, "check"),
            (LOSSES, "impact sweeper"),
            (LOSSES, "why"),
            (LOSSES, "why :7001"),
            (LOSSES, "why mongod"),
            (LOSSES, "watch --enable --dry-run"),
            (LOSSES, "protect --all --dry-run"),
        ],
    );
}

#[test]
fn containers() {
    assert_golden(
        "containers",
        &[
            (CONTAINERS, "tree storefront"),
            (CONTAINERS, "tree containerd"),
            (CONTAINERS, "impact docker"),
            (CONTAINERS, "impact docker --action crash"),
            (CONTAINERS, "impact containerd"),
            (CONTAINERS, "impact mail --action stop"),
            (CONTAINERS, "impact --reboot"),
            (CONTAINERS, "impact web"),
            (CONTAINERS, "impact cache --action stop"),
            (CONTAINERS, "check"),
        ],
    );
}

#[test]
fn why() {
    assert_golden(
        "why",
        &[
            (HISTORY, "why quits"),
            (HISTORY, "why dog"),
            (HISTORY, "why mute"),
            (HISTORY, "why shy"),
            (HISTORY, "why pre"),
            (HISTORY, "why needy"),
            (HISTORY, "why shot"),
            (HISTORY, "why web"),
            (HISTORY, "why silent"),
            (HISTORY, "why batch"),
            (HISTORY, "why agent"),
            (HISTORY, "why solr"),
            (HISTORY, "why cron"),
            (HISTORY, "why never-ran"),
            (HISTORY, "why quits --since 1s"),
            (FAULTS, "why exhausted"),
            (FAULTS, "why deaf"),
            (DEMO, "why tomcat"),
            (DEMO, "why"),
            (HISTORY, "why solr --json"),
            (HISTORY, "why web --json"),
            (HISTORY, "why mixed --json"),
            (HISTORY, "why quits --json"),
            (HISTORY, "why needy --json"),
            (HISTORY, "why dog --json"),
            (HISTORY, "why shy --json"),
            (HISTORY, "why shot --json"),
            (HISTORY, "why mute --json"),
        ],
    );
}

#[test]
fn move_processes() {
    assert_golden(
        "move",
        &[
            (DEMO, "move <java> <mongod> <exporter.py> --dry-run"),
            (DEMO, "move <java> <mongod> --name databases --dry-run"),
            (HAZARDS, "move <talker> --only --no-drain --dry-run"),
            (HAZARDS, "move <tmp-user> <run-user> <stoppee> <ipc-user> --dry-run"),
            (HAZARDS, "move <reader> --dry-run"),
            (HAZARDS, "move <inner> --dry-run"),
            (HAZARDS, "move <lonely> --dry-run"),
            (HAZARDS, "move <confined> --dry-run --yes"),
            (HAZARDS, "move <calm> --dry-run"),
            (HAZARDS, "move <tmp-user> --dry-run --json"),
        ],
    );
}

#[test]
fn undo() {
    assert_golden(
        "undo",
        &[
            (DAEMONS, "undo rescued-solr --dry-run"),
            (DAEMONS, "undo session-c1 --dry-run"),
            (DAEMONS, "undo rescued-solr --dry-run --json"),
        ],
    );
}

#[test]
fn restart_stop_and_reload() {
    assert_golden(
        "restart-stop-and-reload",
        &[
            (HAZARDS, "restart calm --dry-run"),
            (HAZARDS, "restart agent --dry-run --yes"),
            (HAZARDS, "restart agent --dry-run --yes --allow restart-kills-orphans"),
            (DEMO, "restart salt-minion --rescue --dry-run --yes"),
            (HAZARDS, "restart sealed --rescue --dry-run"),
            (HAZARDS, "restart restless --dry-run"),
            (HAZARDS, "restart refusing --dry-run"),
            (HAZARDS, "restart web-* --rescue --dry-run"),
            (DAEMONS, "restart --stale --dry-run"),
            (HAZARDS, "stop db --rescue --dry-run"),
            (HAZARDS, "reload reloading --dry-run"),
            (HAZARDS, "reload fragile --dry-run --yes"),
            (HAZARDS, "restart fed --rescue --dry-run --json"),
            (DAEMONS, "restart --stale --dry-run --json"),
            (HAZARDS, "stop calm --dry-run --json"),
            (HAZARDS, "reload reloading --dry-run --json"),
        ],
    );
}

#[test]
fn reap() {
    assert_golden(
        "reap",
        &[
            (DAEMONS, "reap twice --dry-run"),
            (DAEMONS, "reap twice --all --dry-run"),
            (DAEMONS, "reap twice <extra> --dry-run"),
            (DAEMONS, "reap twice <shop> --dry-run"),
            (DAEMONS, "reap agent --dry-run"),
            (FAULTS, "reap locker --all --dry-run"),
            (DAEMONS, "reap twice --dry-run --json"),
        ],
    );
}

#[test]
fn promote() {
    assert_golden(
        "promote",
        &[
            (DAEMONS, "promote <shop> --dry-run"),
            (DAEMONS, "promote <shop> --restart --name store --dry-run"),
            (DAEMONS, "promote <shop> --as root --dry-run --yes"),
            (DAEMONS, "promote <tool> --dry-run"),
            (DAEMONS, "promote <boxed> --dry-run"),
            (DAEMONS, "promote <shop> --dry-run -- /opt/shop 7001 --verbose"),
            (DAEMONS, "promote <shop> --name cron --dry-run"),
            (DAEMONS, "promote <shop> --name a@b --dry-run"),
            (DAEMONS, "promote <shop> --as nobody-at-all --dry-run"),
            (DAEMONS, "promote <agent> --dry-run"),
            (DAEMONS, "promote <shop> --dry-run --json"),
        ],
    );
}

#[test]
fn unit_file() {
    assert_golden(
        "unit-file",
        &[
            (DAEMONS, "unit-file <shop>"),
            (DAEMONS, "unit-file <shop> --with-environment"),
            (DAEMONS, "unit-file <boxed>"),
            (DEMO, "unit-file <java>"),
            (DAEMONS, "unit-file <shop> --json"),
        ],
    );
}

#[test]
fn protect_and_unprotect() {
    assert_golden(
        "protect-and-unprotect",
        &[
            (DAEMONS, "protect agent --dry-run"),
            (DAEMONS, "protect guarded --dry-run"),
            (DAEMONS, "protect exposed --dry-run"),
            (DAEMONS, "protect lazy.socket --dry-run"),
            (HAZARDS, "protect limited --dry-run"),
            (DAEMONS, "unprotect guarded --dry-run"),
            (DAEMONS, "unprotect agent --dry-run"),
            (DAEMONS, "protect agent --dry-run --json"),
            (DAEMONS, "unprotect guarded --dry-run --json"),
        ],
    );
}

#[test]
fn monitoring() {
    assert_golden(
        "monitoring",
        &[
            (DEMO, "check --format nagios"),
            (DEMO, "check filebeat --format nagios"),
            (DEMO, "check cron --format nagios --ignore policy-rc-d"),
            (DEMO, "check cro|n --format nagios"),
            (DEMO, "check --format nagios --ignore no-such-code"),
            (FIRST_RELEASE, "check cron --format nagios --ignore policy-rc-d"),
            (DEMO, "check --format prometheus"),
            (FIRST_RELEASE, "check cron --format prometheus"),
        ],
    );
}

#[test]
fn help() {
    assert_golden("help", &[(DEMO, "--help")]);
}

#[test]
fn errors() {
    assert_golden(
        "errors",
        &[
            (DEMO, "impact salt-minoin"),
            (DEMO, "impact nothing-*"),
            (DEMO, "impact"),
            (DEMO, "impact --logout nobody-at-all"),
            (FAULTS, "impact --logout"),
            (DEMO, "restart --stale --except [ --dry-run"),
            (DEMO, "restart nginx --except nginx --dry-run"),
            (DEMO, "tree 99999"),
            (DEMO, "tree :1"),
            (DEMO, "--user-manager nobody-at-all tree cron"),
            (DEMO, "--user-manager nobody-at-all check"),
            (DEMO, "why salt-minion --since never"),
            (DEMO, "move 1 --dry-run"),
            (DEMO, "move 99999 --dry-run"),
            (DEMO, "restart cron --yes"),
            (DEMO, "watch"),
            ("--from missing.snapshot", "tree"),
            ("--from hazards-story", "tree"),
            (DEMO, "impact salt-minoin --json"),
            (DEMO, "impact --json"),
            (DEMO, "restart cron --yes --json"),
        ],
    );
}

#[test]
fn old_systemd_versions() {
    assert_golden(
        "old-systemd-versions",
        &[
            (SYSTEMD_239, "tree"),
            (SYSTEMD_219, "tree agent"),
            (SYSTEMD_219, "orphans"),
            (SYSTEMD_219, "impact agent"),
            (SYSTEMD_219, "move <solr> --dry-run"),
            (SYSTEMD_239, "orphans"),
            (SYSTEMD_239, "check"),
            (SYSTEMD_239, "impact keeper"),
            (SYSTEMD_239, "restart agent --rescue --dry-run --yes"),
            (SYSTEMD_239, "undo rescued --dry-run"),
            (SYSTEMD_239, "impact keeper --json"),
        ],
    );
}

#[test]
fn first_release_snapshots() {
    assert_golden(
        "first-release-snapshots",
        &[
            (FIRST_RELEASE, "impact salt-minion"),
            (FIRST_RELEASE, "impact --reboot"),
            (FIRST_RELEASE, "why salt-minion"),
            (TIES, "impact relayed --json"),
            (FIRST_RELEASE, "unit-file <java>"),
        ],
    );
}
