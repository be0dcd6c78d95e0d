//! Really brings an event about in a lab host, and records what happened.

use std::collections::{BTreeMap, BTreeSet};

use crate::lab::{Lab, Process, TestResult, UnitState};

/// What an event really did, for comparison with its forecast.
pub struct Observation {
    /// The processes that lived before the event, by PID.
    pub processes_before: BTreeMap<u64, Process>,
    processes_after: BTreeMap<u64, Process>,
    /// What happened to each watched unit: "restart", "stop" or "none".
    pub effects: BTreeMap<String, &'static str>,
    /// The units whose state or invocation changed, so that any earlier run has ended. The named
    /// unit can be among them.
    pub ended_runs: BTreeSet<String>,
    /// Whether the command failed and left the named unit as it was.
    pub was_refused: bool,
    /// Whether the named unit is active afterwards.
    pub is_up: bool,
    /// How long the command took.
    pub seconds: f64,
    /// Whether any start failed. A failed start runs a stop of its own, which `seconds` includes.
    pub had_failed_start: bool,
    /// The first signal that each test program caught, by the program's name or PID. A program
    /// notes the signal in /run/first-NAME or /run/first-PID.
    pub first_signals: BTreeMap<String, String>,
}

/// Returns the Bash command that crashes a unit, or that has systemctl perform any other action.
pub fn command_for(action: &str, unit: &str) -> String {
    let unit = shlex::try_quote(unit).unwrap();
    match action {
        "crash" => format!(
            "main=$(systemctl show --value -p MainPID -- {unit}); ((main)) && kill -KILL $main"
        ),
        verb => format!("systemctl {verb} -- {unit}"),
    }
}

impl Observation {
    /// Runs `command`, waits for systemd to come to rest, and compares the host before and after.
    ///
    /// `unit` is the unit that the event names, and `watched` are the units that `effects` lists.
    pub fn record(lab: &Lab, command: &str, unit: &str, watched: &[&str]) -> TestResult<Self> {
        let units = [&[unit], watched].concat();
        let processes_before = lab.living_processes()?;
        let states_before = lab.unit_states(&units)?;

        // The script prints the command's status, start time and end time on its first line, then
        // systemd's messages about failed starts, and then a "first-WHO:SIGNAL" for each note.
        let output = lab.bash(&format!(
            "began=$EPOCHREALTIME; status=0; {{ {command}; }} &>/dev/null || status=$?; echo $status $began $EPOCHREALTIME
             for _ in 1 2 3; do eventually quiet; at_rest; sleep 0.3; done; eventually quiet
             journalctl -o cat _PID=1 --since=@${{began%.*}} | said grep -E '^Failed to start|^[^ ]*: Failed to run'
             cd /run; grep -sH . first-* || true"
        ))?;
        let mut lines = output.lines();
        let numbers: Vec<f64> =
            lines.next().unwrap().split(' ').map(|number| number.parse().unwrap()).collect();
        let [status, start_time, end_time, ..] = numbers[..] else {
            panic!("the script printed no status and times: {output}")
        };
        let notes = lines.filter_map(|line| line.strip_prefix("first-")?.split_once(':'));

        let processes_after = lab.living_processes()?;
        let states_after = lab.unit_states(&units)?;
        let effects = watched
            .iter()
            .map(|name| ((*name).to_owned(), effect(&states_before[*name], &states_after[*name])));
        let changed = units.iter().filter(|name| states_before[**name] != states_after[**name]);
        Ok(Self {
            processes_before,
            processes_after,
            effects: effects.collect(),
            ended_runs: changed.map(ToString::to_string).collect(),
            was_refused: status > 0.0 && states_before[unit] == states_after[unit],
            is_up: states_after[unit].is_active(),
            seconds: end_time - start_time,
            had_failed_start: output.contains("Failed to "),
            first_signals: notes.map(|(who, signal)| (who.to_owned(), signal.to_owned())).collect(),
        })
    }

    /// Returns whether a process called `name` belongs to the present run of `unit`. A leftover of
    /// an earlier run does not count.
    pub fn is_in_present_run(&self, name: &str, unit: &str) -> bool {
        self.processes_after.iter().any(|(pid, process)| {
            let is_leftover =
                self.ended_runs.contains(unit) && self.processes_before.contains_key(pid);
            process.name == name && process.unit == unit && !is_leftover
        })
    }

    /// Returns a process's real fate in the forecast's words: "survives" or "dies".
    pub fn fate(&self, pid: u64) -> &'static str {
        if self.processes_after.contains_key(&pid) { "survives" } else { "dies" }
    }
}

/// Names the change from one state of a unit to the next, in the forecast's words.
fn effect(before: &UnitState, after: &UnitState) -> &'static str {
    match (before.is_active(), after.is_active()) {
        (true, false) => "stop",
        (true, true) if before.invocation_id != after.invocation_id => "restart",
        _ => "none",
    }
}
