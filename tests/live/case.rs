//! One case from tests/cases: sets a host up, asks unitscope, brings the event about, and compares.
//!
//! Each expectation of a forecast is compared with the real result too, so a wrong case fails.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::time::Duration;

use serde::Deserialize;
use serde_json::Value;

use crate::json::{find_process, find_unit, items, word};
use crate::lab::{HostKind, Lab, TestResult, project_path};
use crate::mismatches::Mismatches;
use crate::observation::{Observation, command_for};

/// How many times, and how often, a case looks for the processes that its setup starts.
const START_POLLS: usize = 60;
const START_POLL_INTERVAL: Duration = Duration::from_millis(100);

/// A program has its name a moment before it has its signal handlers. A case waits this long.
const HANDLER_DELAY: Duration = Duration::from_millis(600);

/// A real stop must take less than this much longer than a case's `waits`.
const STOP_SLACK_SECONDS: f64 = 5.0;

/// The expected word for each process or unit, by name.
type WordsByName = BTreeMap<String, String>;

/// The PIDs of the processes with each name, in ascending order.
type PidsByName = BTreeMap<String, Vec<u64>>;

/// The findings that `check` must not report.
#[derive(Clone, Deserialize)]
#[serde(untagged)]
enum ForbiddenFindings {
    /// The word "any", which forbids every warning and critical finding.
    Any(String),
    Codes(Vec<String>),
}

/// A table in a case's TOML file. Every field is optional, and a process is given by its name.
#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Case {
    /// Why the case exists. A failure prints this text.
    about: String,
    /// Bash that sets the host up.
    setup: String,
    /// Bash that drives the binary, after the moves and before the forecast.
    script: String,
    /// Bash that runs last, after the real event.
    after: String,
    /// Bash that provokes an on-demand start, if the unit is down after the event.
    poke: Option<String>,
    /// The unit that the case is about. The default is agent.service.
    unit: Option<String>,
    /// What happens to the unit. The default is a restart.
    action: Option<String>,
    /// The arguments of `impact`, for an event that `unit` and `action` cannot describe.
    impact: Option<Vec<String>>,
    /// Bash that brings the event about, in place of the usual command for `action`.
    really: Option<String>,
    /// The role that `tree` must give each process.
    roles: WordsByName,
    /// The activity that `tree` must give each unit.
    activity: WordsByName,
    /// The whole list that `orphans` must give, with how each process was detached.
    orphans: Option<WordsByName>,
    /// The codes that `check` must report.
    findings: Vec<String>,
    no_findings: Option<ForbiddenFindings>,
    /// The processes to move into scopes of their own before the event.
    #[serde(rename = "move")]
    moves: Vec<String>,
    /// The codes that the plan of each move must name. An empty list forbids all hazards.
    hazards: Option<Vec<String>>,
    /// The fate of each process. Without fates, no forecast is asked for and no event happens.
    fates: WordsByName,
    /// The first signal that each process gets.
    first_signal: WordsByName,
    /// The effect on each other unit: "restart", "stop" or "none".
    units: WordsByName,
    /// Whether systemd refuses the job.
    refused: Option<bool>,
    /// Whether the unit runs again, in the forecast's words.
    comes_back: Option<String>,
    /// The least time that the stop takes, in seconds.
    waits: Option<f64>,
    /// The codes that the forecast's findings must include.
    warnings: Vec<String>,
    /// The exit status of `impact`.
    exit: Option<i32>,
    /// The first version of systemd that the case applies to.
    since: Option<u32>,
    /// The last version of systemd that the case applies to.
    until: Option<u32>,
    /// The cgroup layouts that the case applies to. The default is all layouts.
    layouts: Option<Vec<String>>,
    /// The files to copy in before the setup, from a path in the host to a path in the repository.
    files: BTreeMap<String, String>,
}

impl Case {
    /// Returns whether the case is meant for this version of systemd and this cgroup layout.
    pub fn applies_to(&self, kind: &HostKind) -> bool {
        let versions = self.since.unwrap_or(0)..=self.until.unwrap_or(u32::MAX);
        versions.contains(&kind.systemd_version())
            && self.layouts.as_ref().is_none_or(|layouts| layouts.contains(&kind.layout))
    }

    /// Says why some expectation of the case would pass whatever unitscope answered, if one would.
    pub fn find_flaw(&self) -> Option<&'static str> {
        let flaw = if self.has_forecast_expectations() && self.fates.is_empty() {
            "it has expectations of a forecast, and no `fates`"
        } else if self.hazards.is_some() && self.moves.is_empty() {
            "it has `hazards`, and no `move`"
        } else if self.impact.is_some() && (self.really.is_none() || self.fates.is_empty()) {
            "it has `impact`, and no `really` or no `fates`"
        } else if self.poke.is_some() && self.comes_back.is_none() {
            "it has `poke`, and no `comes_back`"
        } else if matches!(&self.no_findings, Some(ForbiddenFindings::Any(word)) if word != "any") {
            "`no_findings` is neither a list nor \"any\""
        } else if !HostKind::all().any(|kind| self.applies_to(&kind)) {
            "it applies to no host"
        } else if self.expects_nothing() {
            "it expects nothing"
        } else {
            return None;
        };
        Some(flaw)
    }

    /// Returns whether the case expects anything of a forecast, apart from `fates`.
    fn has_forecast_expectations(&self) -> bool {
        !(self.first_signal.is_empty() && self.units.is_empty() && self.warnings.is_empty())
            || self.refused.is_some()
            || self.comes_back.is_some()
            || self.waits.is_some()
            || self.exit.is_some()
    }

    fn expects_nothing(&self) -> bool {
        [&self.roles, &self.activity, &self.fates].iter().all(|names| names.is_empty())
            && self.orphans.is_none()
            && self.findings.is_empty()
            && self.no_findings.is_none()
            && self.moves.is_empty()
            && self.script.is_empty()
            && self.after.is_empty()
    }

    fn unit(&self) -> &str {
        self.unit.as_deref().unwrap_or("agent.service")
    }

    fn action(&self) -> &str {
        self.action.as_deref().unwrap_or("restart")
    }

    /// Runs the case in a new host.
    pub fn run(&self, kind: &HostKind, binary: &Path) -> TestResult<()> {
        if let Some(flaw) = self.find_flaw() {
            return Err(format!("THE CASE IS WRONG: {flaw}"));
        }
        let lab = Lab::boot(kind, binary)?;
        for (destination, source) in &self.files {
            lab.copy_in(&project_path(source), destination)?;
        }
        lab.bash(&self.setup)?;
        let pids = self.await_processes(&lab)?;

        let mut mismatches = Mismatches::default();
        self.check_tree(&lab, &pids, &mut mismatches)?;
        self.check_orphans(&lab, &mut mismatches)?;
        self.check_findings(&lab, &mut mismatches)?;
        self.make_moves(&lab, &pids, &mut mismatches)?;
        lab.bash(&self.script)?;
        if !self.fates.is_empty() {
            self.check_forecast(&lab, &pids, &mut mismatches)?;
        }
        if !self.after.is_empty() {
            lab.bash(&self.after)?;
        }
        mismatches.into_result().map_err(|messages| format!("{messages}\n{}", self.about))
    }

    /// Waits until every process that the case names has started, and returns their PIDs.
    fn await_processes(&self, lab: &Lab) -> TestResult<PidsByName> {
        let maps = [&self.fates, &self.roles, &self.first_signal].into_iter().chain(&self.orphans);
        let names: BTreeSet<&String> = maps.flat_map(BTreeMap::keys).chain(&self.moves).collect();
        if names.is_empty() {
            return Ok(PidsByName::new());
        }
        for _ in 0..START_POLLS {
            if find_pids(lab, &names)?.values().all(|pids| !pids.is_empty()) {
                std::thread::sleep(HANDLER_DELAY);
                return find_pids(lab, &names);
            }
            std::thread::sleep(START_POLL_INTERVAL);
        }
        Err(format!("never started: {:?}", find_pids(lab, &names)?))
    }

    /// Checks `roles` and `activity` against the answer of `tree`.
    fn check_tree(
        &self,
        lab: &Lab,
        pids: &PidsByName,
        mismatches: &mut Mismatches,
    ) -> TestResult<()> {
        if self.roles.is_empty() && self.activity.is_empty() {
            return Ok(());
        }
        let (_, tree) = lab.unitscope(&["tree"])?;
        let named_unit = find_unit(&tree["units"], self.unit()).unwrap_or(&Value::Null);
        for (name, expected) in &self.roles {
            let process = find_process(named_unit, pids[name][0]);
            let role = process.map_or("absent", |process| word(&process["role"]));
            mismatches.expect(format_args!("role of {name}"), role, expected);
        }
        for (name, expected) in &self.activity {
            let unit = find_unit(&tree["units"], name).unwrap_or(&Value::Null);
            mismatches.expect(
                format_args!("activity of {name}"),
                word(&unit["activity"]),
                expected,
            );
        }
        Ok(())
    }

    /// Checks the list that `orphans` gives, and the unit and fate of each orphan in `fates`.
    fn check_orphans(&self, lab: &Lab, mismatches: &mut Mismatches) -> TestResult<()> {
        let Some(expected) = &self.orphans else {
            return Ok(());
        };
        let (_, answer) = lab.unitscope(&["orphans"])?;
        let orphans = items(&answer["orphans"]);
        let listed: WordsByName = orphans
            .iter()
            .map(|orphan| (word(&orphan["name"]).into(), word(&orphan["how"]).into()))
            .collect();
        mismatches
            .check(listed == *expected, format_args!("orphans: {listed:?}, expected {expected:?}"));

        // `orphans` gives the fates in a restart, of a host on which nothing has been moved yet.
        if self.action() != "restart" || !self.moves.is_empty() {
            return Ok(());
        }
        for orphan in orphans {
            if let Some(fate) = self.fates.get(word(&orphan["name"])) {
                mismatches.expect("unit of an orphan", word(&orphan["unit"]), self.unit());
                mismatches.expect("fate of an orphan", word(&orphan["fate"]), fate);
            }
        }
        Ok(())
    }

    /// Checks `findings` and `no_findings` against the answer of `check`.
    fn check_findings(&self, lab: &Lab, mismatches: &mut Mismatches) -> TestResult<()> {
        if self.findings.is_empty() && self.no_findings.is_none() {
            return Ok(());
        }
        let (_, answer) = lab.unitscope(&["check"])?;
        let findings = items(&answer["findings"]);
        let case_units =
            lab.bash("find /etc/systemd/system -maxdepth 1 -type f -printf '%f\\n'")?;
        let relevant = findings.iter().filter(|finding| is_about_case(finding, &case_units));
        mismatches.expect_codes("findings", &finding_codes(relevant), &self.findings);

        for finding in findings {
            let is_warning_or_worse = finding["severity"] != "info";
            let is_forbidden = match &self.no_findings {
                Some(ForbiddenFindings::Any(word)) => word == "any" && is_warning_or_worse,
                Some(ForbiddenFindings::Codes(codes)) => {
                    (is_warning_or_worse || is_about_case(finding, &case_units))
                        && codes.iter().any(|code| finding["code"] == **code)
                }
                None => false,
            };
            mismatches.check(!is_forbidden, format_args!("false finding: {}", finding["message"]));

            // A shell must read `fix` as `fix_argv`. shlex cannot parse Bash's $'...' quoting.
            let fix = word(&finding["fix"]);
            if finding["fix_argv"].is_array() && !fix.contains("$'") {
                mismatches.check(
                    Value::from(shlex::split(fix)) == finding["fix_argv"],
                    format_args!("fix is not fix_argv: {finding}"),
                );
            }
        }
        Ok(())
    }

    /// Moves each process in `moves`, after checking its plan's hazards, and checks its new scope.
    fn make_moves(
        &self,
        lab: &Lab,
        pids: &PidsByName,
        mismatches: &mut Mismatches,
    ) -> TestResult<()> {
        for name in &self.moves {
            let pid = pids[name][0];
            if let Some(expected) = &self.hazards {
                let (_, plan) = lab.unitscope(&["move", &pid.to_string(), "--dry-run"])?;
                let hazards = items(&plan["hazards"]);
                mismatches.expect_codes("hazards", &finding_codes(hazards), expected);
                mismatches.check(
                    !expected.is_empty() || hazards.is_empty(),
                    format_args!("false hazards: {}", plan["hazards"]),
                );
            }

            let (_, result) = lab.unitscope(&["move", &pid.to_string(), "--yes"])?;
            let scope = word(&result["scopes"][0]);
            mismatches.expect(
                format_args!("unit of {name} after the move"),
                &lab.living_processes()?[&pid].unit,
                scope,
            );
            mismatches.expect(
                format_args!("state of {scope}"),
                &lab.unit_states(&[scope])?[scope].active_state,
                "active",
            );
        }
        Ok(())
    }

    /// Asks for the forecast, brings the event about, and checks the case against both.
    fn check_forecast(
        &self,
        lab: &Lab,
        pids: &PidsByName,
        mismatches: &mut Mismatches,
    ) -> TestResult<()> {
        let mut arguments = vec!["impact"];
        match &self.impact {
            Some(custom) => arguments.extend(custom.iter().map(String::as_str)),
            None => arguments.extend(["--action", self.action(), "--", self.unit()]),
        }
        let (status, forecast) = lab.unitscope(&arguments)?;

        let command =
            self.really.clone().unwrap_or_else(|| command_for(self.action(), self.unit()));
        let watched: Vec<&str> = self.units.keys().map(String::as_str).collect();
        let real = Observation::record(lab, &command, self.unit(), &watched)?;

        self.check_fates_and_signals(pids, &forecast, &real, mismatches);
        self.check_units(lab, &forecast, &real, mismatches)?;
        self.check_processes_are_listed(pids, &forecast, &real, mismatches);
        self.check_stop_time(&forecast, &real, mismatches);
        let codes = finding_codes(items(&forecast["findings"]));
        mismatches.expect_codes("warnings", &codes, &self.warnings);
        mismatches.check(
            self.exit.is_none_or(|exit| exit == status),
            format_args!("exit status {status}: {}", forecast["findings"]),
        );
        Ok(())
    }

    /// Checks `fates` and `first_signal`. A process that the forecast omits counts as surviving.
    fn check_fates_and_signals(
        &self,
        pids: &PidsByName,
        forecast: &Value,
        real: &Observation,
        mismatches: &mut Mismatches,
    ) {
        for (name, expected) in &self.fates {
            for &pid in &pids[name] {
                let entry = find_process(forecast, pid);
                let foreseen = entry.map_or("survives", |entry| word(&entry["fate"]));
                let subject = format!("fate of {name}");
                expect_both(mismatches, &subject, foreseen, real.fate(pid), expected);
            }
        }
        for (name, expected) in &self.first_signal {
            let pid = pids[name][0];
            let entry = find_process(forecast, pid);
            let foreseen = entry.map_or("null", |entry| word(&entry["signals"][0]));
            let actual = match real.first_signals.get(name) {
                Some(caught) => caught.as_str(),
                // The program notes every signal that can be caught.
                None if real.fate(pid) == "dies" => "SIGKILL",
                None => "null",
            };
            expect_both(mismatches, &format!("first signal to {name}"), foreseen, actual, expected);
        }
    }

    /// Checks `units`, `refused` and `comes_back`.
    fn check_units(
        &self,
        lab: &Lab,
        forecast: &Value,
        real: &Observation,
        mismatches: &mut Mismatches,
    ) -> TestResult<()> {
        for (name, expected) in &self.units {
            let entry = find_unit(&forecast["units"], name);
            let foreseen = entry.map_or("none", |entry| word(&entry["effect"]));
            let subject = format!("effect on {name}");
            expect_both(mismatches, &subject, foreseen, real.effects[name], expected);
        }
        if let Some(expected) = self.refused {
            let foreseen = forecast["refused"].to_string();
            let actual = real.was_refused.to_string();
            expect_both(mismatches, "refusal", &foreseen, &actual, &expected.to_string());
        }
        if let Some(expected) = &self.comes_back {
            let actual = if real.is_up {
                "yes"
            } else if let Some(poke) = &self.poke {
                let unit = self.unit();
                lab.bash(&format!("{poke}\neventually systemctl is-active --quiet {unit}"))?;
                "on-demand"
            } else {
                "no"
            };
            expect_both(mismatches, "comes_back", word(&forecast["comes_back"]), actual, expected);
        }
        Ok(())
    }

    /// Checks that the forecast lists each of the case's processes whose unit the event reached.
    fn check_processes_are_listed(
        &self,
        pids: &PidsByName,
        forecast: &Value,
        real: &Observation,
        mismatches: &mut Mismatches,
    ) {
        for pid in pids.values().flatten() {
            let Some(process) = real.processes_before.get(pid) else {
                continue;
            };
            let is_reached = process.unit == self.unit()
                || real.effects.get(&process.unit).is_some_and(|effect| *effect != "none");
            mismatches.check(
                !is_reached || find_process(forecast, *pid).is_some(),
                format_args!("{} is missing from the forecast", process.name),
            );
        }
    }

    /// Checks `waits`.
    fn check_stop_time(&self, forecast: &Value, real: &Observation, mismatches: &mut Mismatches) {
        let Some(expected) = self.waits else {
            return;
        };
        mismatches.check(
            (expected..expected + STOP_SLACK_SECONDS).contains(&real.seconds),
            format_args!("THE CASE IS WRONG: the stop took {} s", real.seconds),
        );
        let at_least = &forecast["stop_seconds"]["at_least"];
        let at_most = &forecast["stop_seconds"]["at_most"];
        mismatches.check(
            *at_least == expected && at_most.as_f64() >= Some(expected),
            format_args!("the stop takes {at_least} to {at_most} s, expected {expected}"),
        );
    }
}

/// Checks an expectation against the forecast, and also against what really happened.
///
/// "at-risk" allows any real result, so such an expectation is held against the forecast alone.
fn expect_both(
    mismatches: &mut Mismatches,
    subject: &str,
    foreseen: &str,
    actual: &str,
    expected: &str,
) {
    mismatches.expect(subject, foreseen, expected);
    if !expected.contains("at-risk") {
        mismatches.expect(format_args!("THE CASE IS WRONG: real {subject}"), actual, expected);
    }
}

/// Returns the PIDs that each name has now. A name with no process has an empty list.
fn find_pids(lab: &Lab, names: &BTreeSet<&String>) -> TestResult<PidsByName> {
    let processes = lab.living_processes()?;
    let mut pids = PidsByName::new();
    for &name in names {
        let matching = processes.iter().filter(|(_, process)| process.name == *name);
        pids.insert(name.clone(), matching.map(|(pid, _)| *pid).collect());
    }
    Ok(pids)
}

fn finding_codes<'a>(findings: impl IntoIterator<Item = &'a Value>) -> BTreeSet<&'a str> {
    findings.into_iter().map(|finding| word(&finding["code"])).collect()
}

/// Returns whether a finding is about the host, or about a unit in `case_units`, which has one name
/// on each line. A finding about one of the distribution's own units proves nothing.
fn is_about_case(finding: &Value, case_units: &str) -> bool {
    finding["unit"].is_null() || case_units.lines().any(|name| finding["unit"] == name)
}
