//! A random world's forecast, against what systemd then really does.

use std::path::Path;

use serde_json::Value;

use crate::case::Faults;
use crate::generator::{Story, World, generate, process_of};
use crate::lab::{Kind, Lab, Outcome, items, left_to_chance, word};
use crate::reality::{Reality, command_for};

/// Waits until every process has taken its name and systemd has nothing more to do.
const READY: &str = r"named() { ! ps -eo unit=,stat=,comm= | grep -E '^u[0-9]\.service +[^Z ]' | grep -qvE ' p[0-9]-'; }
ready() { eventually quiet; eventually named; }
settle() { for _ in 1 2 3; do ready; sleep 0.1; done; }";
/// For systemctl, the start half and a loaded machine. Less than a timeout, so that an unforeseen one shows.
const SLACK_SECONDS: f64 = 1.9;

pub fn run(seed: u64, story: Story, kind: &Kind, binary: &Path) -> Outcome<()> {
    let world = generate(seed, story, kind);
    let lab = Lab::up(kind, binary)?;
    lab.bash(&format!(
        "{READY}\n{}\nsettle\n{}\nsettle; rm -f /run/first-*",
        world.setup, world.moves
    ))?;
    if story == Story::Reboot {
        return judge_a_reboot(&lab, &world)
            .map_err(|faults| format!("{faults}\n\n{}{}", world.setup, world.moves));
    }
    let mut arguments = vec!["impact", "--action", world.action, &world.named];
    arguments.extend(world.also_named.iter().map(String::as_str));
    let (_, forecast) = lab.ask(&arguments)?;
    if left_to_chance(&forecast) {
        println!(
            "{kind} seed {seed}: systemd's result is down to chance, and the forecast says so"
        );
        let claims_survival =
            items(&forecast["processes"]).iter().any(|process| process["fate"] == "survives");
        return if claims_survival {
            Err(format!("an open forecast says 'survives': {forecast}"))
        } else {
            Ok(())
        };
    }
    let others: Vec<&str> =
        world.units.iter().map(String::as_str).filter(|unit| *unit != world.named).collect();
    let commands: Vec<String> = items(&forecast["targets"])
        .iter()
        .map(|target| command_for(world.action, word(&target["name"])))
        .collect();
    let real = match Reality::of(&lab, &commands.join("; "), &world.named, &others) {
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
    judge_units(&world, &forecast, &real, &mut faults);
    if story == Story::Job {
        judge_the_job(&forecast, &real, &mut faults);
    }
    judge_targets(&lab, &forecast, &real, &mut faults)?;
    faults.verdict().map_err(|faults| {
        let log = lab
            .bash("journalctl -o cat _PID=1 | grep -E 'u[0-9]\\.service' | grep -v operator- | tail -n 25")
            .unwrap_or_default();
        format!(
            "{faults}\n\n{}{}{}\n{}\n{}\n{log}", world.setup, world.moves, commands.join("; "),
            forecast["verdict"],
            forecast["units"]
        )
    })
}

/// Whether nothing can show beforehand if the event stops this unit. That is so when the unit is joined to the one
/// that is signalled, and a signal handler or a wrapper decides whether that one stops.
fn is_stop_open(world: &World, unit: &str) -> bool {
    let named = world.named.as_str();
    let is_up_to_the_program = match world.story {
        Story::Crash => world.have_wrappers.contains(named),
        Story::Reload => {
            world.have_wrappers.contains(named)
                || world.handlers.contains(&process_of(named, "main"))
        }
        Story::Job | Story::Several | Story::Reboot => false,
    };
    is_up_to_the_program && world.joined_to(unit).contains(named)
}

fn judge_processes(world: &World, forecast: &Value, real: &Reality, faults: &mut Faults) {
    for (pid, process) in &real.before {
        // Each is called after its unit, wherever it has been moved.
        let Some(home) =
            world.units.iter().find(|unit| process.name.starts_with(&process_of(unit, "")))
        else {
            continue;
        };
        let what = format!("{} ({pid})", process.name);
        let Some(said) = items(&forecast["processes"]).iter().find(|said| said["pid"] == *pid)
        else {
            faults.expect(format_args!("{what} is not listed, and"), real.fate(*pid), "survives");
            continue;
        };
        faults.check(
            said["role"] != "orphan" || !world.helpers.contains(&process.name),
            format_args!("{what} is an orphan, though the start launched it"),
        );
        if said["fate"] == "at-risk" && process.name.ends_with("-tied") {
            // Without a handler or a wrapper in the world, a tie is either cut or not.
            faults.check(
                real.fate(*pid) == "dies"
                    || !world.handlers.is_empty()
                    || is_stop_open(world, home)
                    || world.have_stop_commands.contains(home),
                format_args!("{what} is unharmed, though {}", said["reason"]),
            );
        } else if said["fate"] == "at-risk" {
            let mut line =
                std::iter::successors(Some(process), |process| real.before.get(&process.ppid));
            // Nothing shows whether a process will want its /tmp again.
            let has_lost_tmp =
                world.have_private_tmp.contains(home) && real.ended_runs.contains(home);
            let may_be_open = is_stop_open(world, home)
                || line.any(|process| world.handlers.contains(&process.name))
                || world.have_stop_commands.contains(home)
                || has_lost_tmp;
            faults.check(
                may_be_open,
                format_args!("{what} is at-risk, though that is decidable: {}", said["reason"]),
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
                items(&said["signals"]).iter().any(|signal| signal == caught),
                format_args!("{what} caught {caught}, not in {}", said["signals"]),
            );
        }
    }
}

fn judge_a_reboot(lab: &Lab, world: &World) -> Outcome<()> {
    let (_, forecast) = lab.ask(&["impact", "--reboot"])?;
    let units: Vec<&str> = world.units.iter().map(String::as_str).collect();
    let before = lab.states(&units)?;
    lab.bash(&format!("{READY}\nboot_anew {}; sleep 0.5; settle; at_rest", units.join(" ")))?;
    let (after, mut faults) = (lab.states(&units)?, Faults::default());
    let is_up = |unit: &str| after.get(unit).is_some_and(|(state, _)| state == "active");
    for said in
        items(&forecast["processes"]).iter().filter(|said| word(&said["name"]).ends_with("-main"))
    {
        let (unit, what) = (
            word(&said["unit"]),
            format!("return of {}, since {}", said["name"], said["returns_because"]),
        );
        if said["role"] != "leftover" && said["returns"] != "unknown" {
            faults.expect(what, word(&said["returns"]), if is_up(unit) { "yes" } else { "no" });
        }
    }
    for unit in units.into_iter().filter(|unit| before[*unit].0 != "active" && is_up(unit)) {
        let is_said = items(&forecast["units"])
            .iter()
            .any(|said| said["name"] == unit && said["effect"] == "start");
        faults.check(is_said, format_args!("{unit} was down and has started, unforeseen"));
    }
    faults.verdict()
}

fn judge_targets(lab: &Lab, forecast: &Value, real: &Reality, faults: &mut Faults) -> Outcome<()> {
    for target in
        items(&forecast["targets"]).iter().filter(|target| target["comes_back"] != "unknown")
    {
        let name = word(&target["name"]);
        let has_daemon = name == "work.slice" || real.runs_in(&process_of(name, "main"), name);
        let is_up = lab.states(&[name])?[name].0 == "active" && has_daemon;
        faults.expect(
            format_args!("{name} comes back, since {}", forecast["comes_back_because"]),
            word(&target["comes_back"]),
            if is_up { "yes" } else { "no" },
        );
    }
    Ok(())
}

fn judge_units(world: &World, forecast: &Value, real: &Reality, faults: &mut Faults) {
    for (name, effect) in real.effects.iter().filter(|(name, _)| !world.also_named.contains(name)) {
        let is_at_risk =
            items(&forecast["units_at_risk"]).iter().any(|unit| unit["name"] == **name);
        let said = items(&forecast["units"]).iter().find(|unit| unit["name"] == **name);
        let forecast = said.map_or("none", |unit| {
            if unit["certain"] == true { word(&unit["effect"]) } else { "restart|stop" }
        });
        if is_at_risk {
            faults.check(
                is_stop_open(world, name),
                format_args!("{name} is at risk, though that is decidable: {effect}"),
            );
        } else {
            faults.expect(format_args!("real effect on {name}"), effect, forecast);
        }
    }
}

fn judge_the_job(forecast: &Value, real: &Reality, faults: &mut Faults) {
    // A start that fails on a unit that was down changes nothing either, and systemctl cannot tell the two apart.
    let has_failed_to_start =
        forecast["action"] == "restart" && forecast["comes_back"] != "yes" && !real.is_up;
    faults.check(
        forecast["refused"] == real.was_refused || has_failed_to_start && real.was_refused,
        format_args!("refused: {}", forecast["refused"]),
    );
    let [least, most] = ["at_least", "at_most"]
        .map(|key| forecast["stop_seconds"][key].as_f64().unwrap_or(f64::NAN));
    faults.check(
        least <= real.seconds && (real.seconds <= most + SLACK_SECONDS || real.had_failed_start),
        format_args!("it took {} s, not {least} to {most}", real.seconds),
    );
}
