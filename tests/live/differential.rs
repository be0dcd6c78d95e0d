//! Compares the forecast for a random world with what systemd then really does.
//!
//! A random world has no written expectations. A certain answer must match the real result, and
//! "at-risk" is accepted only where the world has something that no forecast could decide.

use std::iter;
use std::path::Path;

use serde_json::Value;

use crate::generator::{EventKind, World, generate, process_name};
use crate::json::{find_process, find_unit, is_left_to_chance, items, word};
use crate::lab::{HostKind, Lab, Process, TestResult, UnitState};
use crate::mismatches::Mismatches;
use crate::observation::{Observation, command_for};

/// Defines the Bash functions `ready` and `settle`, which wait until every process has taken its
/// name and systemd has nothing more to do.
const WAIT_FUNCTIONS: &str = r"named() { ! ps -eo unit=,stat=,comm= | grep -E '^u[0-9]\.service +[^Z ]' | grep -qvE ' p[0-9]-'; }
ready() { eventually quiet; eventually named; }
settle() { for _ in 1 2 3; do ready; sleep 0.1; done; }";

/// Prints systemd's last messages about the generated units, for the report of a failure.
const RECENT_LOG: &str =
    r"journalctl -o cat _PID=1 | grep -E 'u[0-9]\.service' | grep -v operator- | tail -n 25";

/// How much longer than forecast a job may take, for systemctl, the start and a loaded machine.
///
/// The slack is less than a generated unit's stop timeout, so that an unforeseen timeout shows.
const SLACK_SECONDS: f64 = 1.9;

/// Builds the world of `seed` in a new host, and checks the forecast of the world's event.
pub fn run(seed: u64, event: EventKind, kind: &HostKind, binary: &Path) -> TestResult<()> {
    let world = generate(seed, event, kind);
    let lab = Lab::boot(kind, binary)?;
    lab.bash(&format!(
        "{WAIT_FUNCTIONS}\n{}\nsettle\n{}\nsettle; rm -f /run/first-*",
        world.setup, world.moves
    ))?;
    if event == EventKind::Reboot {
        return check_reboot(&lab, &world)
            .map_err(|messages| format!("{messages}\n\n{}{}", world.setup, world.moves));
    }

    let mut arguments = vec!["impact", "--action", world.action, &world.named];
    arguments.extend(world.also_named.iter().map(String::as_str));
    let (_, forecast) = lab.unitscope(&arguments)?;
    if is_left_to_chance(&forecast) {
        println!(
            "{kind} seed {seed}: systemd's result is down to chance, and the forecast says so"
        );
        if items(&forecast["processes"]).iter().any(|process| process["fate"] == "survives") {
            return Err(format!("an open forecast says 'survives': {forecast}"));
        }
        return Ok(());
    }

    // The jobs of a batch run in the order that the forecast gives.
    let commands: Vec<String> = items(&forecast["targets"])
        .iter()
        .map(|target| command_for(world.action, word(&target["name"])))
        .collect();
    let command = commands.join("; ");
    let other_units: Vec<&str> =
        world.units.iter().map(String::as_str).filter(|unit| *unit != world.named).collect();
    let real = match Observation::record(&lab, &command, &world.named, &other_units) {
        Err(error) if error.contains("Looping too fast") => {
            println!(
                "{kind} seed {seed}: systemd itself loops for good, so there is no result to compare"
            );
            return Ok(());
        }
        result => result?,
    };

    let mut mismatches = Mismatches::default();
    check_processes(&world, &forecast, &real, &mut mismatches);
    check_other_units(&world, &forecast, &real, &mut mismatches);
    if event == EventKind::Job {
        check_refusal_and_time(&forecast, &real, &mut mismatches);
    }
    check_targets_come_back(&lab, &forecast, &real, &mut mismatches)?;
    mismatches.into_result().map_err(|messages| {
        let log = lab.bash(RECENT_LOG).unwrap_or_default();
        format!(
            "{messages}\n\n{}{}{command}\n{}\n{}\n{log}",
            world.setup, world.moves, forecast["verdict"], forecast["units"]
        )
    })
}

/// Checks the role, the fate and the signals that the forecast gives each generated process.
fn check_processes(
    world: &World,
    forecast: &Value,
    real: &Observation,
    mismatches: &mut Mismatches,
) {
    for (&pid, process) in &real.processes_before {
        // A process is named after the unit that started it, wherever it has been moved since.
        let Some(unit) =
            world.units.iter().find(|unit| process.name.starts_with(&process_name(unit, "")))
        else {
            continue;
        };
        let label = format!("{} ({pid})", process.name);
        let fate = real.fate(pid);
        let Some(entry) = find_process(forecast, pid) else {
            mismatches.expect(format_args!("{label} is not listed, and"), fate, "survives");
            continue;
        };
        mismatches.check(
            entry["role"] != "orphan" || !world.launched_by_start.contains(&process.name),
            format_args!("{label} is an orphan, though the start launched it"),
        );

        let reason = &entry["reason"];
        if entry["fate"] != "at-risk" {
            let subject = format!("fate of {label}, since {reason}");
            mismatches.expect(subject, word(&entry["fate"]), fate);
        } else if process.name.ends_with("-tied") {
            // A tied daemon exits when it loses its pipe, terminal or directory. Unless a handler,
            // a wrapper or a stop command leaves that loss open, a risk must therefore come true.
            mismatches.check(
                fate == "dies"
                    || !world.processes_with_handlers.is_empty()
                    || is_stop_undecidable(world, unit)
                    || world.units_with_stop_commands.contains(unit),
                format_args!("{label} is unharmed, though {reason}"),
            );
        } else {
            mismatches.check(
                is_fate_undecidable(world, real, process, unit),
                format_args!("{label} is at-risk, though that is decidable: {reason}"),
            );
        }

        if let Some(caught) = real.first_signals.get(&pid.to_string()) {
            mismatches.check(
                items(&entry["signals"]).iter().any(|signal| signal == caught),
                format_args!("{label} caught {caught}, not in {}", entry["signals"]),
            );
        }
    }
}

/// Returns whether no forecast could tell the fate of a process that `unit` started.
fn is_fate_undecidable(world: &World, real: &Observation, process: &Process, unit: &str) -> bool {
    let mut process_and_ancestors =
        iter::successors(Some(process), |child| real.processes_before.get(&child.ppid));
    // Nothing shows whether a process will want its /tmp again.
    let has_lost_tmp =
        world.units_with_private_tmp.contains(unit) && real.ended_runs.contains(unit);
    is_stop_undecidable(world, unit)
        || process_and_ancestors
            .any(|process| world.processes_with_handlers.contains(&process.name))
        || world.units_with_stop_commands.contains(unit)
        || has_lost_tmp
}

/// Returns whether no forecast could tell if the event stops `unit`.
///
/// That is so when dependencies join `unit` to the crashed or reloaded unit, and a signal handler
/// or a wrapper decides whether the crashed or reloaded unit stops.
fn is_stop_undecidable(world: &World, unit: &str) -> bool {
    let named = world.named.as_str();
    let is_up_to_the_program = match world.event {
        EventKind::Crash => world.units_with_wrappers.contains(named),
        EventKind::Reload => {
            world.units_with_wrappers.contains(named)
                || world.processes_with_handlers.contains(&process_name(named, "main"))
        }
        EventKind::Job | EventKind::Batch | EventKind::Reboot => false,
    };
    is_up_to_the_program && world.connected_units(unit).contains(named)
}

/// Checks the effect on each unit that the event does not name.
fn check_other_units(
    world: &World,
    forecast: &Value,
    real: &Observation,
    mismatches: &mut Mismatches,
) {
    for (name, effect) in real.effects.iter().filter(|(name, _)| !world.also_named.contains(name)) {
        if find_unit(&forecast["units_at_risk"], name).is_some() {
            mismatches.check(
                is_stop_undecidable(world, name),
                format_args!("{name} is at risk, though that is decidable: {effect}"),
            );
            continue;
        }
        let foreseen = match find_unit(&forecast["units"], name) {
            Some(entry) if entry["certain"] == true => word(&entry["effect"]),
            Some(_) => "restart|stop",
            None => "none",
        };
        mismatches.expect(format_args!("real effect on {name}"), effect, foreseen);
    }
}

/// Checks whether systemd refused a single job, and how long the job took.
fn check_refusal_and_time(forecast: &Value, real: &Observation, mismatches: &mut Mismatches) {
    // A failed start of a unit that was down changes nothing either, so it looks like a refusal.
    let has_failed_to_start =
        forecast["action"] == "restart" && forecast["comes_back"] != "yes" && !real.is_up;
    mismatches.check(
        forecast["refused"] == real.was_refused || (has_failed_to_start && real.was_refused),
        format_args!("refused: {}", forecast["refused"]),
    );

    // A missing bound becomes NaN, with which every comparison is false.
    let at_least = forecast["stop_seconds"]["at_least"].as_f64().unwrap_or(f64::NAN);
    let at_most = forecast["stop_seconds"]["at_most"].as_f64().unwrap_or(f64::NAN);
    mismatches.check(
        at_least <= real.seconds
            && (real.seconds <= at_most + SLACK_SECONDS || real.had_failed_start),
        format_args!("it took {} s, not {at_least} to {at_most}", real.seconds),
    );
}

/// Checks whether each named unit runs afterwards with its daemon, unless that was left unknown.
fn check_targets_come_back(
    lab: &Lab,
    forecast: &Value,
    real: &Observation,
    mismatches: &mut Mismatches,
) -> TestResult<()> {
    for target in items(&forecast["targets"]) {
        if target["comes_back"] == "unknown" {
            continue;
        }
        let name = word(&target["name"]);
        let has_daemon =
            name == "work.slice" || real.is_in_present_run(&process_name(name, "main"), name);
        let is_up = lab.unit_states(&[name])?[name].is_active() && has_daemon;
        mismatches.expect(
            format_args!("{name} comes back, since {}", forecast["comes_back_because"]),
            word(&target["comes_back"]),
            if is_up { "yes" } else { "no" },
        );
    }
    Ok(())
}

/// Checks which main processes return after a boot, and that every new start was foreseen.
fn check_reboot(lab: &Lab, world: &World) -> TestResult<()> {
    let (_, forecast) = lab.unitscope(&["impact", "--reboot"])?;
    let units: Vec<&str> = world.units.iter().map(String::as_str).collect();
    let before = lab.unit_states(&units)?;
    let names = units.join(" ");
    lab.bash(&format!("{WAIT_FUNCTIONS}\nboot_anew {names}; sleep 0.5; settle; at_rest"))?;
    let after = lab.unit_states(&units)?;
    let is_up = |unit: &str| after.get(unit).is_some_and(UnitState::is_active);

    let mut mismatches = Mismatches::default();
    for entry in items(&forecast["processes"]) {
        let is_main = word(&entry["name"]).ends_with("-main") && entry["role"] != "leftover";
        if is_main && entry["returns"] != "unknown" {
            mismatches.expect(
                format_args!("return of {}, since {}", entry["name"], entry["returns_because"]),
                word(&entry["returns"]),
                if is_up(word(&entry["unit"])) { "yes" } else { "no" },
            );
        }
    }
    for unit in units.into_iter().filter(|unit| !before[*unit].is_active() && is_up(unit)) {
        let is_foreseen = items(&forecast["units"])
            .iter()
            .any(|entry| entry["name"] == unit && entry["effect"] == "start");
        mismatches.check(is_foreseen, format_args!("{unit} was down and has started, unforeseen"));
    }
    mismatches.into_result()
}
