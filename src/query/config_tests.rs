//! The commands of a unit that are known to test its configuration, and to do nothing else.

use super::inquiry::Inquiry;
use crate::host::{Exec, UnitId, UnitKind};
use crate::text::{Text, file_name};

/// Each program, without a version at its end, and the words of which any one makes it a test. None is needed where
/// the program only tests.
#[rustfmt::skip]
const KNOWN: &[(&str, &[&str])] = &[
    ("apache2", &["-t"]),
    ("apache2ctl", &["-t", "configtest"]),
    ("apachectl", &["-t", "configtest"]),
    ("dhcpd", &["-t"]),
    ("dnsmasq", &["--test"]),
    ("freeradius", &["-C", "-Cx"]),
    ("haproxy", &["-c"]),
    ("httpd", &["-t"]),
    ("knotc", &["conf-check"]),
    ("lighttpd", &["-t", "-tt"]),
    ("named-checkconf", &[]),
    ("nginx", &["-t", "-tq", "-qt"]),
    ("nsd-checkconf", &[]),
    ("openresty", &["-t"]),
    ("php-fpm", &["-t", "--test"]),
    ("promtool", &["check"]),
    ("radiusd", &["-C"]),
    ("rsyslogd", &["-N1"]),
    ("squid", &["parse"]),
    ("sshd", &["-t"]),
    ("tor", &["--verify-config"]),
    ("unbound-checkconf", &[]),
];

/// systemd sets these only for the unit itself.
const OWN_VARIABLES: [&str; 2] = ["MAINPID", "_DIRECTORY"];

#[derive(Clone, Debug, PartialEq)]
pub struct ConfigTest {
    pub unit: UnitId,
    pub command: Exec,
    /// The command runs as root whatever User= says.
    pub is_elevated: bool,
    /// The command runs outside the unit's sandbox.
    pub is_unconfined: bool,
}

fn is_a_test(exec: &Exec) -> bool {
    let name = Text::from(file_name(exec.path.bytes()));
    let args: Vec<&str> = exec.args.iter().skip(1).map(Text::keyword).collect();
    let is_it = |(program, words): &(&str, &[&str])| {
        let version = name.keyword().strip_prefix(program);
        version.is_some_and(|version| version.chars().all(|c| c.is_ascii_digit() || c == '.'))
            && (words.is_empty() || words.iter().any(|word| args.contains(word)))
    };
    let needs_the_unit =
        |arg: &&str| arg.contains('$') && OWN_VARIABLES.iter().any(|name| arg.contains(name));
    !exec.may_fail && KNOWN.iter().any(is_it) && !args.iter().any(needs_the_unit)
}

/// The unit's tests among its ExecStartPre= lines, or else among its ExecReload= lines.
pub fn of(inquiry: &Inquiry, unit: &UnitId) -> Vec<ConfigTest> {
    if unit.kind() != UnitKind::Service {
        return Vec::new();
    }
    let before_the_start = inquiry.start(unit).into_iter().flat_map(|start| &start.exec_start_pre);
    let mut commands: Vec<&Exec> = before_the_start.filter(|exec| is_a_test(exec)).collect();
    if commands.is_empty() {
        let of_the_reload = inquiry.reload(unit).into_iter().flat_map(|reload| &reload.commands);
        commands.extend(of_the_reload.filter(|exec| is_a_test(exec)));
    }
    let mut tests = Vec::new();
    for exec in commands {
        let setup = inquiry.setup(unit);
        let mut command = exec.clone();
        // With -q, haproxy keeps quiet about the error too.
        command
            .args
            .retain(|arg| arg.keyword() != "-q" || file_name(exec.path.bytes()) != b"haproxy");
        tests.push(ConfigTest {
            unit: unit.clone(),
            command,
            is_elevated: setup.is_some_and(|setup| setup.is_elevated(exec)),
            is_unconfined: setup.is_some_and(|setup| setup.is_unconfined(exec)),
        });
    }
    tests
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_known_program_with_its_testing_word_is_a_test() {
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
            assert_eq!(is_a_test(&exec), expected, "{line}");
        }
    }
}
