//! Tests the handling of text that comes from a host or a user: naming a program from its command
//! line, reading unit names, escaping unprintable bytes, and quoting words for a shell.

use proptest::prelude::*;
use unitscope::host::program::program_name;
use unitscope::host::{CommandLine, Manager, UnitId};
use unitscope::text::{escape_unprintable, is_unprintable, shell_word};

/// Returns the name of the program of a process with this `comm` and command line. In `line`, a `|`
/// stands for the NUL byte that ends an argument.
fn name_program(comm: &str, line: &str) -> String {
    let command = CommandLine { raw: line.replace('|', "\0").into(), ..CommandLine::default() };
    String::from_utf8(program_name(comm.as_bytes(), &command.words()).to_vec()).unwrap()
}

#[test]
fn an_interpreter_is_named_by_what_it_runs() {
    for (comm, line, program) in [
        (
            "java",
            "java|-Xmx2g|-cp|a.jar:b.jar|org.apache.hadoop.DataNode|x|",
            "org.apache.hadoop.DataNode",
        ),
        ("java", "/usr/bin/java|-server|-jar|/opt/solr/start.jar|", "start.jar"),
        ("python3", "python3.11|-W|ignore|-um|http.server|", "http.server"),
        (
            "python3",
            "/opt/salt/bin/python3.10 /usr/bin/salt-minion MultiMinionProcessManager|||",
            "salt-minion",
        ),
        ("bash", "bash|-euo|pipefail|/srv/job.sh|", "job.sh"),
        ("sh", "sh|-ec|/srv/job.sh|", "sh"),
        ("nginx", "nginx: master process /usr/sbin/nginx|", "nginx"),
        ("systemd-journal", "/lib/systemd/systemd-journald|", "systemd-journald"),
    ] {
        assert_eq!(name_program(comm, line), program);
    }
}

#[test]
fn unit_names_are_read_as_systemctl_reads_them() {
    let parse = |typed| UnitId::from_argument(Manager::System, typed).map(|unit| unit.to_string());
    let names = ["nginx", "php8.2-fpm", "a.socket", "/srv/my-data/", "job@a b", ""].map(parse);
    // An empty string stands for a name that is refused.
    let expected = [
        "nginx.service",
        "php8.2-fpm.service",
        "a.socket",
        "srv-my\\x2ddata.mount",
        "job@a\\x20b.service",
        "",
    ];
    assert_eq!(names.map(Option::unwrap_or_default), expected);
}

proptest! {
    #![proptest_config(crate::fixed_seed_config(256))]

    #[test]
    fn escaped_bytes_are_printable(
        bytes in prop::collection::vec(any::<u8>(), 0..40),
        text in "\\PC*[\u{202e}\u{9b}\n]",
    ) {
        prop_assert!(!escape_unprintable(&[&bytes[..], text.as_bytes()].concat()).contains(is_unprintable));
    }

    #[test]
    fn any_name_that_is_accepted_is_printable_and_stable(typed in ".{0,20}") {
        if let Some(unit) = UnitId::from_argument(Manager::System, &typed) {
            prop_assert!(unit.name().bytes().all(|byte| byte.is_ascii_graphic()));
            prop_assert_eq!(UnitId::from_argument(Manager::System, unit.name()), Some(unit));
        }
    }

    #[test]
    fn the_program_is_always_part_of_the_command_or_the_name(
        line in "(python3|java|sh|x)(\\|(-[a-zA-Z]{0,3}|--|/?[a-z.]{0,5}))*",
    ) {
        let program = name_program("name", &line);
        prop_assert!(program == "name" || line.contains(&program));
    }
}

#[test]
fn bash_reads_each_shell_word_back() {
    let mut rng = fastrand::Rng::with_seed(1);
    let alphabet: Vec<u8> = b"a '\"\\$`!*\n\x1b\xff;".to_vec();
    let words: Vec<Vec<u8>> = (0..200)
        .map(|_| (0..rng.usize(..6)).map(|_| alphabet[rng.usize(..alphabet.len())]).collect())
        .collect();
    let line = words.iter().map(|word| shell_word(word)).collect::<Vec<_>>().join(" ");
    let output = std::process::Command::new("bash")
        .args(["-c", &format!("printf '%s\\0' {line}")])
        .output()
        .unwrap();
    assert_eq!(output.stdout, [words.join(&0), vec![0]].concat());
}
