//! The names and the commands of the units that `unitscope protect` installs.
//!
//! A protection *rescues* a service's orphans: it moves the processes that no longer descend from
//! the main process into new scopes, which the service's end spares. The *mover* is one service for
//! the whole host, and rescues each orphan once it has lived some seconds. A *companion* stops just
//! before its service does, and its ExecStop= rescues the younger orphans.
//!
//! Installed units outlast an upgrade, so their commands are a stored format: every later version
//! has to recognise and serve them.

use super::{Exec, Manager, UnitId, UnitKind};
use crate::text::{Text, shell_word};

const COMPANION_PREFIX: &str = "unitscope-protect-";

/// The version that the commands of new units state. Those of release 1dada97 state none.
pub const PROTECTION_VERSION: u32 = 2;
/// The words before the version. They begin a comment, so an older unitscope can still be run.
const VERSION_COMMENT: &str = " # protection version ";

/// The subcommand with which a companion runs unitscope, with a space on either side.
pub const RESCUE_COMMAND: &str = " helper rescue-orphans-of ";

/// The `find` expression that selects a path which a user other than root could replace: root is
/// not the owner, or the group or others may write to it and it is not a sticky directory.
const REPLACEABLE_TEST: &str = "! -uid 0 -o -perm /022 ! -perm -1000 -o -perm /022 -type f";
/// The expression in the companions that release 1dada97 installed. It wrongly takes a writable
/// file with the sticky bit for safe.
const REPLACEABLE_TEST_OF_1DADA97: &str = "! -uid 0 -o -perm /022 ! -perm -1000";

impl UnitId {
    /// Returns the name of the mover, whether or not it is installed.
    pub fn mover() -> Self {
        Self::fixed("unitscope-protect.service")
    }

    /// Returns the name of the service that runs `unitscope watch`, whether or not it is installed.
    pub fn recorder() -> Self {
        Self::fixed("unitscope-watch.service")
    }

    /// Returns the name that this service's companion has, whether or not one is installed. Only a
    /// system service that is not unitscope's own can have one.
    pub fn companion(&self) -> Option<Self> {
        if self.manager != Manager::System
            || self.kind() != UnitKind::Service
            || self.name().starts_with("unitscope-")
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
    let script = guarded_script(REPLACEABLE_TEST, program, &rescue_arguments(unit));
    format!("{script}{VERSION_COMMENT}{PROTECTION_VERSION}")
}

/// Returns the shell script for the mover's ExecStart=, with the same guard. `covers_all` is
/// whether the mover protects every service, and not only those that have a companion of their own.
pub fn mover_script(program: &Text, covers_all: bool) -> String {
    let arguments = if covers_all { " helper move-orphans --all" } else { " helper move-orphans" };
    format!(
        "{}{VERSION_COMMENT}{PROTECTION_VERSION}",
        guarded_script(REPLACEABLE_TEST, program, arguments)
    )
}

/// Returns whether some release of unitscope would have written `script` for this program and unit.
pub fn is_rescue_script(script: &str, program: &Text, unit: &UnitId) -> bool {
    let unversioned = |test| guarded_script(test, program, &rescue_arguments(unit));
    script == rescue_script(program, unit)
        || [REPLACEABLE_TEST, REPLACEABLE_TEST_OF_1DADA97]
            .map(unversioned)
            .iter()
            .any(|it| it == script)
}

/// Returns the version that a script states. A script that states none is version 1.
pub fn script_version(script: &str) -> u32 {
    script.rsplit_once(VERSION_COMMENT).and_then(|(_, version)| version.parse().ok()).unwrap_or(1)
}

fn rescue_arguments(unit: &UnitId) -> String {
    format!("{RESCUE_COMMAND}-- {}", shell_word(unit.name().as_bytes()))
}

/// Builds a script. `find` prints those of the program and its directories that are replaceable.
/// `grep .` succeeds if anything was printed, and only otherwise is the program run.
fn guarded_script(replaceable_test: &str, program: &Text, arguments: &str) -> String {
    // The first path is the program itself.
    let paths: Vec<String> =
        program.path().ancestors().map(|path| shell_word(Text::from(path).bytes())).collect();
    format!(
        "find {} -maxdepth 0 {replaceable_test} | grep . || exec {}{arguments}",
        paths.join(" "),
        paths[0]
    )
}

/// Returns the path of the program and the script in the command of a companion or the mover, or
/// `None` unless the command has the shape `/bin/sh -c "find PROGRAM ..."`.
pub fn program_and_script(commands: &[Exec]) -> Option<(Text, &str)> {
    let [exec] = commands else { return None };
    let script = exec.args.get(2)?.as_str();
    let program = script.split(' ').nth(1)?;
    if exec.path.as_str() == "/bin/sh" && program.starts_with('/') {
        Some((program.into(), script))
    } else {
        None
    }
}
