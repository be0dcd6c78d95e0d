//! Starts random jobs in a real SSH login, and compares the forecast of the logout with what a
//! dropped connection then really does.

use std::fmt::Write;
use std::path::Path;

use fastrand::Rng;

use crate::json::{find_process, word};
use crate::lab::{HostKind, Lab, TestResult};
use crate::mismatches::Mismatches;
use crate::observation::Observation;

/// The ways to launch a job, in which `@` is the program. The flag is true if no forecast can tell
/// whether the job gets SIGHUP, because nothing shows whether the shell has disowned the job.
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

/// The nested shell that the login enters after the launches. `true` stands for no nested shell.
const NESTED_SHELLS: [&str; 6] = ["true", "true", "true", "bash", "dash", "sudo -s"];

/// The settings for logind.conf.
const LOGIND_SETTINGS: [&str; 5] = [
    "",
    "",
    "KillUserProcesses=yes",
    "KillUserProcesses=yes; KillExcludeUsers=ann",
    "KillOnlyUsers=ann",
];

/// A random login of the user ann.
struct Login {
    /// Bash that configures logind, logs in, and starts the jobs.
    setup: String,
    /// Whether any job has a fate that no forecast can tell.
    has_undecidable_job: bool,
}

fn generate_login(rng: &mut Rng) -> Login {
    let settings = rng.choice(LOGIND_SETTINGS).unwrap();
    let mut script = format!(
        "logind 'UserStopDelaySec=0; {settings}'; ssh_key_for ann; echo 'ann ALL=(ALL) NOPASSWD: ALL' >/etc/sudoers.d/ann\n"
    );
    script += rng.choice(["", "", "loginctl enable-linger ann\n"]).unwrap();
    script += "ssh_shell ann\n";

    let mut has_undecidable_job = false;
    for index in 0..rng.u8(1..4) {
        let (exec_context, is_undecidable) = rng.choice(LAUNCHES).unwrap();
        has_undecidable_job |= is_undecidable;
        let line = exec_context.replace('@', &format!("/opt/job{index} 1d"));
        writeln!(script, "program job{index}; typed '{line}'; await job{index}").unwrap();
    }

    let shell = rng.choice(NESTED_SHELLS).unwrap();
    writeln!(script, "screen_keys '{shell}' Enter; sleep 0.5; typed true").unwrap();
    if rng.bool() {
        script += "program jobfront; screen_keys '/opt/jobfront 1d' Enter; await jobfront\n";
    }
    Login { setup: script + "sleep 0.3", has_undecidable_job }
}

/// Builds the login of `seed` in a new host, and checks the fate of each of the user's processes.
pub fn run(seed: u64, kind: &HostKind, binary: &Path) -> TestResult<()> {
    let login = generate_login(&mut Rng::with_seed(seed));
    let lab = Lab::boot(kind, binary)?;
    lab.bash(&login.setup)?;
    let (_, forecast) = lab.unitscope(&["impact", "--logout", "ann"])?;
    let logout = "hang_up; sleep 1; announce_empty_sessions";
    let real = Observation::record(&lab, logout, "ssh.service", &[])?;

    let mut mismatches = Mismatches::default();
    for (&pid, process) in &real.processes_before {
        if !process.unit.starts_with("session-") && !process.unit.starts_with("user@") {
            continue;
        }
        let (fate, reason) = match find_process(&forecast, pid) {
            Some(entry) => (word(&entry["fate"]), word(&entry["reason"])),
            None => ("survives", "it is not listed"),
        };
        if fate != "at-risk" || !login.has_undecidable_job {
            let subject = format!("fate of {} ({pid}), since {reason}", process.name);
            mismatches.expect(subject, fate, real.fate(pid));
        }
    }
    mismatches.into_result().map_err(|messages| format!("{messages}\n\n{}", login.setup))
}
