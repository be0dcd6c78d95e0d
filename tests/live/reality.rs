//! Really brings an event about, and notes what happened.

use std::collections::{BTreeMap, BTreeSet};

use crate::lab::{Lab, Outcome, Process};

pub struct Reality {
    pub before: BTreeMap<u64, Process>,
    after: BTreeMap<u64, Process>,
    /// "restart", "stop" or "none", for each watched unit.
    pub effects: BTreeMap<String, &'static str>,
    /// The units, the named one included, whose run of before has ended.
    pub ended_runs: BTreeSet<String>,
    pub was_refused: bool,
    pub is_up: bool,
    pub seconds: f64,
    /// A start that fails runs a stop of its own, which `seconds` then includes.
    pub had_failed_start: bool,
    /// The first signal that each recorder caught, by its name or PID.
    pub first_signals: BTreeMap<String, String>,
}

/// The Bash that does this to the unit.
pub fn command_for(action: &str, unit: &str) -> String {
    let unit = shlex::try_quote(unit).unwrap();
    match action {
        "crash" => format!(
            "main=$(systemctl show --value -p MainPID -- {unit}); ((main)) && kill -KILL $main"
        ),
        verb => format!("systemctl {verb} -- {unit}"),
    }
}

impl Reality {
    pub fn of(lab: &Lab, command: &str, unit: &str, watched: &[&str]) -> Outcome<Self> {
        let units = [&[unit], watched].concat();
        let (before, states) = (lab.living()?, lab.states(&units)?);
        let output = lab.bash(&format!(
            "began=$EPOCHREALTIME; status=0; {{ {command}; }} &>/dev/null || status=$?; echo $status $began $EPOCHREALTIME
             for _ in 1 2 3; do eventually quiet; at_rest; sleep 0.3; done; eventually quiet
             journalctl -o cat _PID=1 --since=@${{began%.*}} | said grep -E '^Failed to start|^[^ ]*: Failed to run'
             cd /run; grep -sH . first-* || true"
        ))?;
        let mut lines = output.lines();
        let numbers: Vec<f64> =
            lines.next().unwrap().split(' ').map(|number| number.parse().unwrap()).collect();
        let notes = lines.filter_map(|line| line.strip_prefix("first-")?.split_once(':'));
        let (after, now) = (lab.living()?, lab.states(&units)?);
        let effect = |name: &&str| {
            let ((was, earlier_run), (is, run)) = (&states[*name], &now[*name]);
            let effect = match (was == "active", is == "active") {
                (true, false) => "stop",
                (true, true) if run != earlier_run => "restart",
                _ => "none",
            };
            ((*name).to_owned(), effect)
        };
        Ok(Self {
            before,
            after,
            effects: watched.iter().map(effect).collect(),
            ended_runs: units
                .iter()
                .filter(|name| states[**name] != now[**name])
                .map(ToString::to_string)
                .collect(),
            was_refused: numbers[0] > 0.0 && states[unit] == now[unit],
            is_up: now[unit].0 == "active",
            had_failed_start: output.contains("Failed to "),
            seconds: numbers[2] - numbers[1],
            first_signals: notes.map(|(who, signal)| (who.to_owned(), signal.to_owned())).collect(),
        })
    }

    /// Whether a process of this name belongs to the unit's present run. What an earlier run left does not count.
    pub fn runs_in(&self, name: &str, unit: &str) -> bool {
        self.after.iter().any(|(pid, process)| {
            let is_left_over = self.ended_runs.contains(unit) && self.before.contains_key(pid);
            process.name == name && process.unit == unit && !is_left_over
        })
    }

    pub fn fate(&self, pid: u64) -> &'static str {
        if self.after.contains_key(&pid) { "survives" } else { "dies" }
    }
}
