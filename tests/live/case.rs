//! One case from tests/cases: set it up, ask unitscope, really do it, and compare. docs/testing.md has the fields.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;
use std::path::Path;
use std::time::Duration;

use serde::Deserialize;
use serde_json::Value;

use crate::lab::{Kind, Lab, Outcome, items, project, word};
use crate::reality::{Reality, command_for};

type ByName = BTreeMap<String, String>;
type Pids = BTreeMap<String, Vec<u64>>;

#[derive(Clone, Deserialize)]
#[serde(untagged)]
enum Codes {
    Any(String),
    These(Vec<String>),
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Case {
    about: String,
    setup: String,
    script: String,
    after: String,
    poke: Option<String>,
    unit: Option<String>,
    action: Option<String>,
    impact: Option<Vec<String>>,
    really: Option<String>,
    roles: ByName,
    activity: ByName,
    orphans: Option<ByName>,
    findings: Vec<String>,
    no_findings: Option<Codes>,
    r#move: Vec<String>,
    hazards: Option<Vec<String>>,
    fates: ByName,
    first_signal: ByName,
    units: ByName,
    refused: Option<bool>,
    comes_back: Option<String>,
    waits: Option<f64>,
    warnings: Vec<String>,
    exit: Option<i32>,
    since: Option<u32>,
    until: Option<u32>,
    layouts: Option<Vec<String>>,
    files: ByName,
}

#[derive(Default)]
pub struct Faults(Vec<String>);

impl Faults {
    /// `wanted` may name alternatives, as in "survives|at-risk".
    pub fn expect(&mut self, what: impl Display, got: impl Display, wanted: impl Display) {
        let (got, wanted) = (got.to_string(), wanted.to_string());
        self.check(
            wanted.split('|').any(|one| one == got),
            format_args!("{what}: {got}, expected {wanted}"),
        );
    }

    pub fn check(&mut self, holds: bool, otherwise: impl Display) {
        self.0.extend((!holds).then(|| otherwise.to_string()));
    }

    fn include(&mut self, what: &str, found: &BTreeSet<&str>, wanted: &[String]) {
        self.check(
            wanted.iter().all(|code| found.contains(code.as_str())),
            format_args!("{what}: {found:?}, expected {wanted:?}"),
        );
    }

    pub fn verdict(self) -> Outcome<()> {
        if self.0.is_empty() { Ok(()) } else { Err(self.0.join("\n")) }
    }
}

fn codes(findings: &Value) -> BTreeSet<&str> {
    items(findings).iter().map(|finding| word(&finding["code"])).collect()
}

impl Case {
    pub fn applies_to(&self, kind: &Kind) -> bool {
        (self.since.unwrap_or(0)..=self.until.unwrap_or(u32::MAX)).contains(&kind.systemd())
            && self.layouts.as_ref().is_none_or(|layouts| layouts.contains(&kind.layout))
    }

    /// Why it would pass whatever unitscope said, if it would.
    pub fn unjudged(&self) -> Option<&'static str> {
        let expects_a_forecast =
            !(self.first_signal.is_empty() && self.units.is_empty() && self.warnings.is_empty())
                || self.refused.is_some()
                || self.comes_back.is_some()
                || self.waits.is_some()
                || self.exit.is_some();
        let expects_nothing =
            [&self.roles, &self.activity, &self.fates].iter().all(|names| names.is_empty())
                && self.orphans.is_none()
                && self.findings.is_empty()
                && self.no_findings.is_none()
                && self.r#move.is_empty()
                && self.script.is_empty()
                && self.after.is_empty();
        let flaws = [
            (
                expects_a_forecast && self.fates.is_empty(),
                "it has expectations of a forecast, and no `fates`",
            ),
            (self.hazards.is_some() && self.r#move.is_empty(), "it has `hazards`, and no `move`"),
            (
                self.impact.is_some() && (self.really.is_none() || self.fates.is_empty()),
                "it has `impact`, and no `really` or no `fates`",
            ),
            (
                self.poke.is_some() && self.comes_back.is_none(),
                "it has `poke`, and no `comes_back`",
            ),
            (
                matches!(&self.no_findings, Some(Codes::Any(word)) if word != "any"),
                "`no_findings` is neither a list nor \"any\"",
            ),
            (!Kind::all().any(|kind| self.applies_to(&kind)), "it applies to no host"),
            (expects_nothing, "it expects nothing"),
        ];
        flaws.into_iter().find_map(|(is_so, flaw)| is_so.then_some(flaw))
    }

    fn unit(&self) -> &str {
        self.unit.as_deref().unwrap_or("agent.service")
    }

    fn action(&self) -> &str {
        self.action.as_deref().unwrap_or("restart")
    }

    pub fn run(&self, kind: &Kind, binary: &Path) -> Outcome<()> {
        if let Some(flaw) = self.unjudged() {
            return Err(format!("THE CASE IS WRONG: {flaw}"));
        }
        let lab = Lab::up(kind, binary)?;
        let mut faults = Faults::default();
        self.files
            .iter()
            .try_for_each(|(destination, source)| lab.put(&project(source), destination))?;
        lab.bash(&self.setup)?;
        let pids = self.find_processes(&lab)?;
        self.judge_tree(&lab, &pids, &mut faults)?;
        self.judge_orphans(&lab, &mut faults)?;
        self.judge_findings(&lab, &mut faults)?;
        self.make_moves(&lab, &pids, &mut faults)?;
        lab.bash(&self.script)?;
        if !self.fates.is_empty() {
            self.judge_forecast(&lab, &pids, &mut faults)?;
        }
        if !self.after.is_empty() {
            lab.bash(&self.after)?;
        }
        faults.verdict().map_err(|faults| format!("{faults}\n{}", self.about))
    }

    fn find_processes(&self, lab: &Lab) -> Outcome<Pids> {
        let maps = [&self.fates, &self.roles, &self.first_signal].into_iter().chain(&self.orphans);
        let names: BTreeSet<&String> = maps.flat_map(BTreeMap::keys).chain(&self.r#move).collect();
        if names.is_empty() {
            return Ok(Pids::new());
        }
        let look = || {
            let living = lab.living()?;
            let pids_of = |name: &String| {
                living
                    .iter()
                    .filter(|(_, process)| process.name == *name)
                    .map(|(pid, _)| *pid)
                    .collect()
            };
            Outcome::Ok(names.iter().map(|name| ((*name).clone(), pids_of(name))).collect::<Pids>())
        };
        for _ in 0..60 {
            if look()?.values().all(|pids| !pids.is_empty()) {
                // A program has its name a moment before it has its signal handlers.
                std::thread::sleep(Duration::from_millis(600));
                return look();
            }
            std::thread::sleep(Duration::from_millis(100));
        }
        Err(format!("never started: {:?}", look()?))
    }

    fn judge_tree(&self, lab: &Lab, pids: &Pids, faults: &mut Faults) -> Outcome<()> {
        if self.roles.is_empty() && self.activity.is_empty() {
            return Ok(());
        }
        let (_, tree) = lab.ask(&["tree"])?;
        let unit = |name: &str| {
            items(&tree["units"]).iter().find(|unit| unit["name"] == name).unwrap_or(&Value::Null)
        };
        for (name, role) in &self.roles {
            let process = items(&unit(self.unit())["processes"])
                .iter()
                .find(|process| process["pid"] == pids[name][0]);
            faults.expect(
                format_args!("role of {name}"),
                process.map_or("absent", |process| word(&process["role"])),
                role,
            );
        }
        for (name, activity) in &self.activity {
            faults.expect(
                format_args!("activity of {name}"),
                word(&unit(name)["activity"]),
                activity,
            );
        }
        Ok(())
    }

    fn judge_orphans(&self, lab: &Lab, faults: &mut Faults) -> Outcome<()> {
        let Some(wanted) = &self.orphans else {
            return Ok(());
        };
        let (_, answer) = lab.ask(&["orphans"])?;
        let listed: ByName = items(&answer["orphans"])
            .iter()
            .map(|orphan| (word(&orphan["name"]).into(), word(&orphan["how"]).into()))
            .collect();
        faults.check(listed == *wanted, format_args!("orphans: {listed:?}, expected {wanted:?}"));
        for orphan in items(&answer["orphans"])
            .iter()
            .filter(|_| self.action() == "restart" && self.r#move.is_empty())
        {
            if let Some(fate) = self.fates.get(word(&orphan["name"])) {
                faults.expect("unit of an orphan", word(&orphan["unit"]), self.unit());
                faults.expect("fate of an orphan", word(&orphan["fate"]), fate);
            }
        }
        Ok(())
    }

    fn judge_findings(&self, lab: &Lab, faults: &mut Faults) -> Outcome<()> {
        if self.findings.is_empty() && self.no_findings.is_none() {
            return Ok(());
        }
        let (_, answer) = lab.ask(&["check"])?;
        // Findings about the distribution's own units prove nothing.
        let written = lab.bash("find /etc/systemd/system -maxdepth 1 -type f -printf '%f\\n'")?;
        let is_ours = |finding: &&Value| {
            finding["unit"].is_null() || written.lines().any(|name| finding["unit"] == name)
        };
        let all = items(&answer["findings"]);
        faults.include(
            "findings",
            &all.iter().filter(is_ours).map(|finding| word(&finding["code"])).collect(),
            &self.findings,
        );
        for finding in all {
            let is_loud = finding["severity"] != "info";
            let is_false = match &self.no_findings {
                Some(Codes::Any(any)) => any == "any" && is_loud,
                Some(Codes::These(codes)) => {
                    (is_loud || is_ours(&finding))
                        && codes.iter().any(|code| finding["code"] == **code)
                }
                None => false,
            };
            faults.check(!is_false, format_args!("false finding: {}", finding["message"]));
            if finding["fix_argv"].is_array() && !word(&finding["fix"]).contains("$'") {
                faults.check(
                    Value::from(shlex::split(word(&finding["fix"]))) == finding["fix_argv"],
                    format_args!("fix is not fix_argv: {finding}"),
                );
            }
        }
        Ok(())
    }

    fn make_moves(&self, lab: &Lab, pids: &Pids, faults: &mut Faults) -> Outcome<()> {
        for name in &self.r#move {
            let root = pids[name][0];
            if let Some(wanted) = &self.hazards {
                let (_, plan) = lab.ask(&["move", &root.to_string(), "--dry-run"])?;
                faults.include("hazards", &codes(&plan["hazards"]), wanted);
                faults.check(
                    !wanted.is_empty() || items(&plan["hazards"]).is_empty(),
                    format_args!("false hazards: {}", plan["hazards"]),
                );
            }
            let (_, done) = lab.ask(&["move", &root.to_string(), "--yes"])?;
            let scope = word(&done["scopes"][0]);
            faults.expect(
                format_args!("unit of {name} after the move"),
                &lab.living()?[&root].unit,
                scope,
            );
            faults.expect(
                format_args!("state of {scope}"),
                &lab.states(&[scope])?[scope].0,
                "active",
            );
        }
        Ok(())
    }

    fn judge_time(&self, forecast: &Value, real: &Reality, faults: &mut Faults) {
        if let Some(waits) = self.waits {
            let (least, most) =
                (&forecast["stop_seconds"]["at_least"], &forecast["stop_seconds"]["at_most"]);
            faults.check(
                (waits..waits + 5.0).contains(&real.seconds),
                format_args!("THE CASE IS WRONG: the stop took {} s", real.seconds),
            );
            faults.check(
                *least == waits && most.as_f64() >= Some(waits),
                format_args!("the stop takes {least} to {most} s, expected {waits}"),
            );
        }
    }

    fn judge_listing(&self, pids: &Pids, forecast: &Value, real: &Reality, faults: &mut Faults) {
        for (pid, process) in
            pids.values().flatten().filter_map(|pid| Some((pid, real.before.get(pid)?)))
        {
            let is_reached = process.unit == self.unit()
                || real.effects.get(&process.unit).is_some_and(|effect| *effect != "none");
            faults.check(
                !is_reached || items(&forecast["processes"]).iter().any(|said| said["pid"] == *pid),
                format_args!("{} is missing from the forecast", process.name),
            );
        }
    }

    fn ask_and_do(&self, lab: &Lab) -> Outcome<(i32, Value, Reality)> {
        let usual = ["--action", self.action(), "--", self.unit()].map(String::from).to_vec();
        let arguments = self.impact.as_ref().unwrap_or(&usual).iter().map(String::as_str);
        let (status, forecast) =
            lab.ask(&["impact"].into_iter().chain(arguments).collect::<Vec<_>>())?;
        let real = Reality::of(
            lab,
            &self.really.clone().unwrap_or_else(|| command_for(self.action(), self.unit())),
            self.unit(),
            &self.units.keys().map(String::as_str).collect::<Vec<_>>(),
        )?;
        Ok((status, forecast, real))
    }

    fn judge_forecast(&self, lab: &Lab, pids: &Pids, faults: &mut Faults) -> Outcome<()> {
        let (status, forecast, real) = self.ask_and_do(lab)?;
        let said =
            |pid: u64| items(&forecast["processes"]).iter().find(|process| process["pid"] == pid);
        // Each expectation is held against reality too, so that a wrong case cannot pass.
        let mut both = |what: String, forecast: &str, real: &str, wanted: &str| {
            faults.expect(&what, forecast, wanted);
            if !wanted.contains("at-risk") {
                faults.expect(format_args!("THE CASE IS WRONG: real {what}"), real, wanted);
            }
        };
        for (name, fate) in &self.fates {
            for pid in pids[name].iter().copied() {
                both(
                    format!("fate of {name}"),
                    said(pid).map_or("survives", |process| word(&process["fate"])),
                    real.fate(pid),
                    fate,
                );
            }
        }
        for (name, signal) in &self.first_signal {
            let uncaught = if real.fate(pids[name][0]) == "dies" { "SIGKILL" } else { "null" };
            let forecast =
                said(pids[name][0]).map_or("null", |process| word(&process["signals"][0]));
            both(
                format!("first signal to {name}"),
                forecast,
                real.first_signals.get(name).map_or(uncaught, String::as_str),
                signal,
            );
        }
        for (name, effect) in &self.units {
            let listed = items(&forecast["units"]).iter().find(|unit| unit["name"] == **name);
            both(
                format!("effect on {name}"),
                listed.map_or("none", |unit| word(&unit["effect"])),
                real.effects[name],
                effect,
            );
        }
        if let Some(refused) = self.refused {
            both(
                "refusal".into(),
                &forecast["refused"].to_string(),
                &real.was_refused.to_string(),
                &refused.to_string(),
            );
        }
        if let Some(wanted) = &self.comes_back {
            let poke = self
                .poke
                .as_ref()
                .filter(|_| !real.is_up)
                .map(|poke| {
                    lab.bash(&format!(
                        "{poke}\neventually systemctl is-active --quiet {}",
                        self.unit()
                    ))
                })
                .transpose()?;
            both(
                "comes_back".into(),
                word(&forecast["comes_back"]),
                if real.is_up { "yes" } else { poke.map_or("no", |_| "on-demand") },
                wanted,
            );
        }
        self.judge_listing(pids, &forecast, &real, faults);
        self.judge_time(&forecast, &real, faults);
        faults.include("warnings", &codes(&forecast["findings"]), &self.warnings);
        faults.check(
            self.exit.is_none_or(|exit| exit == status),
            format_args!("exit status {status}: {}", forecast["findings"]),
        );
        Ok(())
    }
}
