//! Random jobs in a real SSH login: the logout's forecast, against what a dropped connection then really does.

use std::fmt::Write;
use std::path::Path;

use fastrand::Rng;

use crate::case::Faults;
use crate::lab::{Kind, Lab, Outcome, items, word};
use crate::reality::Reality;

/// Each with whether nothing shows beforehand if it gets a SIGHUP. `@` is the program.
const LAUNCHES: [(&str, bool); 9] = [
    ("nohup @ >/dev/null 2>&1 &", false),
    ("setsid -f @ >/dev/null 2>&1", false),
    ("(@ >/dev/null 2>&1 &)", false),
    ("tmux new -d @ >/dev/null", false),
    ("setsid -f systemd-run --user --scope @ >/dev/null 2>&1", false),
    ("systemd-run --user @", false),
    ("sudo setsid -f @ >/dev/null 2>&1", false),
    ("@ >/dev/null 2>&1 &", true),
    ("@ >/dev/null 2>&1 & disown", true),
];
const SHELLS: [&str; 6] = ["true", "true", "true", "bash", "dash", "sudo -s"];
const POLICIES: [&str; 5] = [
    "",
    "",
    "KillUserProcesses=yes",
    "KillUserProcesses=yes; KillExcludeUsers=ann",
    "KillOnlyUsers=ann",
];

fn generate(rng: &mut Rng) -> (String, bool) {
    let policy = rng.choice(POLICIES).unwrap();
    let mut script = format!(
        "logind 'UserStopDelaySec=0; {policy}'; ssh_key_for ann; echo 'ann ALL=(ALL) NOPASSWD: ALL' >/etc/sudoers.d/ann\n"
    );
    script += rng.choice(["", "", "loginctl enable-linger ann\n"]).unwrap();
    script += "ssh_shell ann\n";
    let mut is_open = false;
    for index in 0..rng.u8(1..4) {
        let (launch, is_hidden) = rng.choice(LAUNCHES).unwrap();
        is_open |= is_hidden;
        let line = launch.replace('@', &format!("/opt/job{index} 1d"));
        writeln!(script, "program job{index}; typed '{line}'; await job{index}").unwrap();
    }
    let shell = rng.choice(SHELLS).unwrap();
    writeln!(script, "screen_keys '{shell}' Enter; sleep 0.5; typed true").unwrap();
    if rng.bool() {
        script += "program jobfront; screen_keys '/opt/jobfront 1d' Enter; await jobfront\n";
    }
    (script + "sleep 0.3", is_open)
}

pub fn run(seed: u64, kind: &Kind, binary: &Path) -> Outcome<()> {
    let (setup, is_open) = generate(&mut Rng::with_seed(seed));
    let lab = Lab::up(kind, binary)?;
    lab.bash(&setup)?;
    let (_, forecast) = lab.ask(&["impact", "--logout", "ann"])?;
    let real = Reality::of(&lab, "hang_up; sleep 1", "ssh.service", &[])?;
    let mut faults = Faults::default();
    let is_anns = |unit: &str| unit.starts_with("session-") || unit.starts_with("user@");
    for (pid, process) in real.before.iter().filter(|(_, process)| is_anns(&process.unit)) {
        let said = items(&forecast["processes"]).iter().find(|said| said["pid"] == *pid);
        let (fate, reason) = said.map_or(("survives", "it is not listed"), |said| {
            (word(&said["fate"]), word(&said["reason"]))
        });
        let what = format!("fate of {} ({pid}), since {reason}", process.name);
        if fate != "at-risk" || !is_open {
            faults.expect(what, fate, real.fate(*pid));
        }
    }
    faults.verdict().map_err(|faults| format!("{faults}\n\n{setup}"))
}
