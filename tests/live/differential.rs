//! A random world's forecast, against what systemd then really does.

use std::path::Path;

use serde_json::Value;

use crate::case::Faults;
use crate::generator::{World, generate};
use crate::lab::{Kind, Lab, Outcome, items, left_to_chance, word};
use crate::reality::Reality;

/// Waits until every process has taken its name and systemd has nothing more to do.
const READY: &str = r"named() { ! ps -eo unit=,stat=,comm= | grep -E '^u[0-9]\.service +[^Z ]' | grep -qvE ' p[0-9]-'; }
ready() { eventually quiet; eventually named; }
settle() { for _ in 1 2 3; do ready; sleep 0.1; done; }";
/// For systemctl, the start half and a loaded machine. Less than a timeout, so that an unforeseen one shows.
const SLACK_SECONDS: f64 = 1.9;

pub fn run(seed: u64, kind: &Kind, binary: &Path) -> Outcome<()> {
    let world = generate(seed, kind);
    let lab = Lab::up(kind, binary)?;
    lab.bash(&format!(
        "{READY}\n{}\nsettle\n{}\nsettle; rm -f /run/first-*",
        world.setup, world.moves
    ))?;
    let (_, forecast) = lab.ask(&["impact", &world.named, "--action", world.action])?;
    if left_to_chance(&forecast) {
        println!(
            "{kind} seed {seed}: systemd's result is down to chance, and the forecast says so"
        );
        let claims_survival = items(&forecast["processes"])
            .iter()
            .any(|process| process["fate"] == "survives");
        return if claims_survival {
            Err(format!("an open forecast says 'survives': {forecast}"))
        } else {
            Ok(())
        };
    }
    let others: Vec<&str> = world
        .units
        .iter()
        .map(String::as_str)
        .filter(|unit| *unit != world.named)
        .collect();
    let real = match Reality::of(&lab, world.action, &world.named, &others) {
        Err(error) if error.contains("Looping too fast") => {
            println!(
                "{kind} seed {seed}: systemd itself loops for good, so there is no result to compare"
            );
            return Ok(());
        }
        outcome => outcome?,
    };
    let mut faults = Faults::default();
    judge_processes(&world, &forecast, &real, &mut faults);
    judge_units(&forecast, &real, &mut faults);
    faults.verdict().map_err(|faults| {
        let log = lab
            .bash("journalctl -o cat _PID=1 | grep -E 'u[0-9]\\.service' | grep -v operator- | tail -n 25")
            .unwrap_or_default();
        format!(
            "{faults}\n\n{}{}{} {}\n{}\n{}\n{log}",
            world.setup,
            world.moves,
            world.action,
            world.named,
            forecast["verdict"],
            forecast["units"]
        )
    })
}

fn judge_processes(world: &World, forecast: &Value, real: &Reality, faults: &mut Faults) {
    for (pid, process) in &real.before {
        // Each is called after its unit, wherever it has been moved.
        let Some(home) = world
            .units
            .iter()
            .find(|unit| process.name.starts_with(&format!("p{}-", &unit[1..2])))
        else {
            continue;
        };
        let what = format!("{} ({pid})", process.name);
        let Some(said) = items(&forecast["processes"])
            .iter()
            .find(|said| said["pid"] == *pid)
        else {
            faults.expect(
                format_args!("{what} is not listed, and"),
                real.fate(*pid),
                "survives",
            );
            continue;
        };
        faults.check(
            said["role"] != "orphan" || !world.helpers.contains(&process.name),
            format_args!("{what} is an orphan, though the start launched it"),
        );
        if said["fate"] == "at-risk" && process.name.ends_with("-tied") {
            // Without a handler in the world, a tie is either cut or not.
            faults.check(
                real.fate(*pid) == "dies"
                    || !world.handlers.is_empty()
                    || world.have_stop_commands.contains(home),
                format_args!("{what} is unharmed, though {}", said["reason"]),
            );
        } else if said["fate"] == "at-risk" {
            let mut line =
                std::iter::successors(Some(process), |process| real.before.get(&process.ppid));
            let may_be_open = line.any(|process| world.handlers.contains(&process.name))
                || world.have_stop_commands.contains(home)
                // Nothing shows whether it will want its /tmp again.
                || said["cause"] == "private-tmp" && world.have_private_tmp.contains(home);
            faults.check(
                may_be_open,
                format_args!(
                    "{what} is at-risk, though that is decidable: {}",
                    said["reason"]
                ),
            );
        } else {
            faults.expect(
                format_args!("fate of {what}, since {}", said["reason"]),
                word(&said["fate"]),
                real.fate(*pid),
            );
        }
        if let Some(caught) = real.first_signals.get(&pid.to_string()) {
            faults.check(
                items(&said["signals"])
                    .iter()
                    .any(|signal| signal == caught),
                format_args!("{what} caught {caught}, not in {}", said["signals"]),
            );
        }
    }
}

fn judge_units(forecast: &Value, real: &Reality, faults: &mut Faults) {
    for (name, effect) in &real.effects {
        let said = items(&forecast["units"])
            .iter()
            .find(|unit| unit["name"] == **name);
        let forecast = said.map_or("none", |unit| {
            if unit["certain"] == true {
                word(&unit["effect"])
            } else {
                "restart|stop"
            }
        });
        faults.expect(format_args!("real effect on {name}"), effect, forecast);
    }
    // A start that fails on a unit that was down changes nothing either, and systemctl cannot tell the two apart.
    let has_failed_to_start =
        forecast["action"] == "restart" && forecast["comes_back"] != "yes" && !real.is_up;
    faults.check(
        forecast["refused"] == real.was_refused || has_failed_to_start && real.was_refused,
        format_args!("refused: {}", forecast["refused"]),
    );
    if forecast["comes_back"] != "unknown" {
        faults.expect(
            format_args!("comes back, since {}", forecast["comes_back_because"]),
            word(&forecast["comes_back"]),
            if real.is_up { "yes" } else { "no" },
        );
    }
    let [least, most] = ["at_least", "at_most"]
        .map(|key| forecast["stop_seconds"][key].as_f64().unwrap_or(f64::NAN));
    faults.check(
        least <= real.seconds && (real.seconds <= most + SLACK_SECONDS || real.had_failed_start),
        format_args!("it took {} s, not {least} to {most}", real.seconds),
    );
}
