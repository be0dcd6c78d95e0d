//! Finds the commands of a service that are known to test its configuration and to do nothing else,
//! such as `nginx -t`. Running them before a restart shows whether the service would come back.

use super::inquiry::Inquiry;
use crate::host::known_programs::CONFIG_TESTS;
use crate::host::{Exec, UnitId, UnitKind, outlasts_reboot};
use crate::text::{Text, file_name};

/// Parts of the names of variables that systemd sets only for the service itself, such as
/// RUNTIME_DIRECTORY. A command that uses such a variable cannot be run elsewhere.
const SERVICE_ONLY_VARIABLES: [&str; 2] = ["MAINPID", "_DIRECTORY"];

/// A command that tests a service's configuration.
#[derive(Clone, Debug, PartialEq)]
pub struct ConfigTest {
    /// The service whose unit file has the command.
    pub unit: UnitId,
    /// The command to run.
    pub command: Exec,
    /// Whether the command runs as root whatever User= says.
    pub is_elevated: bool,
    /// Whether the command runs outside the unit's sandbox.
    pub is_unconfined: bool,
}

impl ConfigTest {
    /// Returns the files and directories that the test reads: those that its arguments name, and
    /// the program's usual ones.
    pub fn paths(&self) -> Vec<Text> {
        let named = self.command.args.iter().skip(1).filter(|it| it.path().is_absolute());
        let usual = usual_paths(&self.command).unwrap_or_default().iter().copied().map(Text::from);
        // A file under /run is made by the start itself.
        named.filter(|path| outlasts_reboot(path)).cloned().chain(usual).collect()
    }
}

/// Returns the usual places of the configuration, if the command is a known test.
fn usual_paths(exec: &Exec) -> Option<&'static [&'static str]> {
    let name = Text::from(file_name(exec.path.bytes()));
    let args: Vec<&str> = exec.args.iter().skip(1).map(Text::as_str).collect();
    let (.., paths) = CONFIG_TESTS.iter().find(|(program, test_args, _)| {
        is_version_of(name.as_str(), program)
            && (test_args.is_empty() || test_args.iter().any(|arg| args.contains(arg)))
    })?;
    Some(paths)
}

/// Returns the tests among the service's ExecStartPre= lines, or if there are none, among its
/// ExecReload= lines.
pub fn find_config_tests(inquiry: &Inquiry, unit: &UnitId) -> Vec<ConfigTest> {
    if unit.kind() != UnitKind::Service {
        return Vec::new();
    }
    let exec_start_pre =
        inquiry.start_settings(unit).into_iter().flat_map(|start| &start.exec_start_pre);
    let mut commands: Vec<&Exec> = exec_start_pre.filter(|exec| is_config_test(exec)).collect();
    if commands.is_empty() {
        let exec_reload =
            inquiry.reload_settings(unit).into_iter().flat_map(|reload| &reload.commands);
        commands.extend(exec_reload.filter(|exec| is_config_test(exec)));
    }

    let mut tests = Vec::new();
    for exec in commands {
        let setup = inquiry.setup(unit);
        let mut command = exec.clone();
        // With -q, haproxy would keep quiet about the error too.
        if file_name(exec.path.bytes()) == b"haproxy" {
            command.args.retain(|arg| arg.as_str() != "-q");
        }
        tests.push(ConfigTest {
            unit: unit.clone(),
            command,
            is_elevated: setup.is_some_and(|setup| setup.is_elevated(exec)),
            is_unconfined: setup.is_some_and(|setup| setup.is_unconfined(exec)),
        });
    }
    tests
}

/// Returns whether the command is a known test that can be run outside its service, and whose
/// failure systemd would not ignore.
fn is_config_test(exec: &Exec) -> bool {
    let needs_service = exec.args.iter().map(Text::as_str).any(|arg| {
        arg.contains('$') && SERVICE_ONLY_VARIABLES.iter().any(|variable| arg.contains(variable))
    });
    usual_paths(exec).is_some() && !exec.may_fail && !needs_service
}

/// Returns whether `name` is `program` with an optional version, as in `php-fpm8.2`.
fn is_version_of(name: &str, program: &str) -> bool {
    let version = name.strip_prefix(program);
    version.is_some_and(|version| version.chars().all(|c| c.is_ascii_digit() || c == '.'))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_known_program_with_its_testing_word_is_config_test() {
        for (line, expected) in [
            ("/usr/sbin/sshd -t", true),
            ("/usr/sbin/sshd -D", false),
            ("/usr/sbin/php-fpm8.2 --test", true),
            ("/usr/sbin/apache2ctl configtest", true),
            ("/usr/sbin/named-checkconf -z /etc/named.conf", true),
            ("/usr/sbin/nginx -s reload", false),
            ("/usr/local/bin/nginx-prepare -t", false),
            ("/usr/sbin/nginx -t -c ${RUNTIME_DIRECTORY}/nginx.conf", false),
        ] {
            let args: Vec<Text> = line.split(' ').map(Text::from).collect();
            let exec = Exec { path: args[0].clone(), args, may_fail: false };
            assert_eq!(is_config_test(&exec), expected, "{line}");
        }
    }
}
