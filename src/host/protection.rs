//! The companion unit that protects a service: its name, and the command that its stop runs.
//!
//! Installed companions outlast an upgrade, so every later version has to recognise and serve this very command.

use super::{Exec, Manager, UnitId, UnitKind};
use crate::text::{Text, shell_word};

const PREFIX: &str = "unitscope-protect-";
pub const RESCUE_COMMAND: &str = " helper rescue-orphans-of ";

impl UnitId {
    /// `None` unless it is a system service that could have one.
    pub fn companion(&self) -> Option<Self> {
        let can_have_one = self.manager == Manager::System
            && self.kind() == UnitKind::Service
            && !self.is_a_companion();
        // With an @, systemd would take it for an instance.
        let name = can_have_one.then(|| format!("{PREFIX}{}", self.name().replace('@', ":")))?;
        Self::new(Manager::System, &name)
    }

    pub fn is_a_companion(&self) -> bool {
        self.manager == Manager::System && self.name().starts_with(PREFIX)
    }
}

/// The tests with which `find` picks out a path that somebody other than root could replace.
const IS_OPEN: &str = "! -uid 0 -o -perm /022 ! -perm -1000 -o -perm /022 -type f";
/// The same in the companions that release 1dada97 installed. They take a sticky file for a safe one.
const IS_OPEN_IN_1DADA97: &str = "! -uid 0 -o -perm /022 ! -perm -1000";

/// Runs the program only if nobody but root could have replaced it or a directory above it.
pub fn rescue_script(program: &Text, unit: &UnitId) -> String {
    script_with(IS_OPEN, program, unit)
}

pub fn is_a_rescue_script(script: &str, program: &Text, unit: &UnitId) -> bool {
    [IS_OPEN, IS_OPEN_IN_1DADA97].iter().any(|tests| script == script_with(tests, program, unit))
}

fn script_with(tests: &str, program: &Text, unit: &UnitId) -> String {
    let paths: Vec<String> =
        program.path().ancestors().map(|path| shell_word(Text::from(path).bytes())).collect();
    format!(
        "find {} -maxdepth 0 {tests} | grep . || exec {}{RESCUE_COMMAND}-- {}",
        paths.join(" "),
        paths[0],
        shell_word(unit.name().as_bytes())
    )
}

/// The program in what looks like a companion's ExecStop.
pub fn program_in(exec_stop: &[Exec]) -> Option<Text> {
    let [exec] = exec_stop else { return None };
    let path = exec.args.get(2)?.keyword().split(' ').nth(1)?;
    (exec.path.keyword() == "/bin/sh" && path.starts_with('/')).then(|| path.into())
}
