//! Reading command lines and unit names, and keeping text as text.

use proptest::prelude::*;
use unitscope::host::program::program_name;
use unitscope::host::{CommandLine, Manager, UnitId};
use unitscope::text::{escape, is_unprintable, shell_word};

fn program(name: &str, line: &str) -> String {
    let command = CommandLine { raw: line.replace('|', "\0").into(), ..CommandLine::default() };
    String::from_utf8(program_name(name.as_bytes(), &command.words()).to_vec()).unwrap()
}

#[test]
fn an_interpreter_is_named_by_what_it_runs() {
    assert_eq!(
        program("java", "java|-Xmx2g|-cp|a.jar:b.jar|org.apache.hadoop.DataNode|x|"),
        "org.apache.hadoop.DataNode"
    );
    assert_eq!(program("java", "/usr/bin/java|-server|-jar|/opt/solr/start.jar|"), "start.jar");
    assert_eq!(program("python3", "python3.11|-W|ignore|-um|http.server|"), "http.server");
    assert_eq!(
        program(
            "python3",
            "/opt/salt/bin/python3.10 /usr/bin/salt-minion MultiMinionProcessManager|||"
        ),
        "salt-minion"
    );
    assert_eq!(program("bash", "bash|-euo|pipefail|/srv/job.sh|"), "job.sh");
    assert_eq!(program("sh", "sh|-ec|/srv/job.sh|"), "sh");
    assert_eq!(program("nginx", "nginx: master process /usr/sbin/nginx|"), "nginx");
    assert_eq!(program("systemd-journal", "/lib/systemd/systemd-journald|"), "systemd-journald");
}

#[test]
fn names_are_read_as_systemctl_reads_them() {
    let read = |typed| UnitId::from_argument(Manager::System, typed).map(|unit| unit.to_string());
    let names = ["nginx", "php8.2-fpm", "a.socket", "/srv/my-data/", "job@a b", ""].map(read);
    let wanted = [
        "nginx.service",
        "php8.2-fpm.service",
        "a.socket",
        "srv-my\\x2ddata.mount",
        "job@a\\x20b.service",
        "",
    ];
    assert_eq!(names.map(Option::unwrap_or_default), wanted);
}

proptest! {
    #![proptest_config(crate::seeded(256))]

    #[test]
    fn escaped_bytes_are_printable(bytes in prop::collection::vec(any::<u8>(), 0..40), text in "\\PC*[\u{202e}\u{9b}\n]") {
        prop_assert!(!escape(&[&bytes[..], text.as_bytes()].concat()).contains(is_unprintable));
    }

    #[test]
    fn any_name_that_is_accepted_is_printable_and_stable(typed in ".{0,20}") {
        if let Some(unit) = UnitId::from_argument(Manager::System, &typed) {
            prop_assert!(unit.name().bytes().all(|byte| byte.is_ascii_graphic()));
            prop_assert_eq!(UnitId::from_argument(Manager::System, unit.name()), Some(unit));
        }
    }

    #[test]
    fn the_program_is_always_part_of_the_command_or_the_name(line in "(python3|java|sh|x)(\\|(-[a-zA-Z]{0,3}|--|/?[a-z.]{0,5}))*") {
        let found = program("name", &line);
        prop_assert!(found == "name" || line.contains(&found));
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
