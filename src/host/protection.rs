//! The name and the ExecStop= command of a companion unit.
//!
//! `unitscope protect` installs a *companion* beside a service. The companion stops just before the
//! service does, and its ExecStop= *rescues* the service's orphans: it moves the processes that no
//! longer descend from the main process into a new scope, which the stop spares.
//!
//! Installed companions outlast an upgrade, so the command is a stored format: every later version
//! has to recognise and serve it.

use super::{Exec, Manager, UnitId, UnitKind};
use crate::text::{Text, shell_word};

const COMPANION_PREFIX: &str = "unitscope-protect-";

/// The subcommand with which a companion runs unitscope, with a space on either side.
pub const RESCUE_COMMAND: &str = " helper rescue-orphans-of ";

/// The `find` expression that selects a path which a user other than root could replace: root is
/// not the owner, or the group or others may write to it and it is not a sticky directory.
const REPLACEABLE_TEST: &str = "! -uid 0 -o -perm /022 ! -perm -1000 -o -perm /022 -type f";
/// The expression in the companions that release 1dada97 installed. It wrongly takes a writable
/// file with the sticky bit for safe.
const REPLACEABLE_TEST_OF_1DADA97: &str = "! -uid 0 -o -perm /022 ! -perm -1000";

impl UnitId {
    /// Returns the name that this service's companion has, whether or not one is installed. Only a
    /// system service that is not itself a companion can have one.
    pub fn companion(&self) -> Option<Self> {
        if self.manager != Manager::System
            || self.kind() != UnitKind::Service
            || self.is_companion()
        {
            return None;
        }
        // With an @ in its name, systemd would take the companion for an instance of a template.
        let name = format!("{COMPANION_PREFIX}{}", self.name().replace('@', ":"));
        Self::new(Manager::System, &name)
    }

    /// Returns whether the name is that of a companion unit.
    pub fn is_companion(&self) -> bool {
        self.manager == Manager::System && self.name().starts_with(COMPANION_PREFIX)
    }
}

/// Returns the shell script for the ExecStop= of `unit`'s companion. The script runs `program` only
/// if nobody but root could have replaced that file or a directory above it.
pub fn rescue_script(program: &Text, unit: &UnitId) -> String {
    script_with_test(REPLACEABLE_TEST, program, unit)
}

/// Returns whether some release of unitscope would have written `script` for this program and unit.
pub fn is_rescue_script(script: &str, program: &Text, unit: &UnitId) -> bool {
    [REPLACEABLE_TEST, REPLACEABLE_TEST_OF_1DADA97]
        .iter()
        .any(|test| script == script_with_test(test, program, unit))
}

/// Builds the script. `find` prints those of the program and its directories that are replaceable.
/// `grep .` succeeds if anything was printed, and only otherwise is the program run.
fn script_with_test(replaceable_test: &str, program: &Text, unit: &UnitId) -> String {
    // The first path is the program itself.
    let paths: Vec<String> =
        program.path().ancestors().map(|path| shell_word(Text::from(path).bytes())).collect();
    format!(
        "find {} -maxdepth 0 {replaceable_test} | grep . || exec {}{RESCUE_COMMAND}-- {}",
        paths.join(" "),
        paths[0],
        shell_word(unit.name().as_bytes())
    )
}

/// Returns the path of the program in a companion's ExecStop=, or `None` unless the setting has the
/// shape `/bin/sh -c "find PROGRAM ..."`. [`is_rescue_script`] checks the rest of the script.
pub fn companion_program(exec_stop: &[Exec]) -> Option<Text> {
    let [exec] = exec_stop else { return None };
    let script = exec.args.get(2)?.as_str();
    let program = script.split(' ').nth(1)?;
    if exec.path.as_str() == "/bin/sh" && program.starts_with('/') {
        Some(program.into())
    } else {
        None
    }
}
