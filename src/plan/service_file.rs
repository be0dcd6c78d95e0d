//! The service that a stray daemon should have had. Nothing that the process chose can become a directive.

use crate::host::{Descriptors, Host, Launch, Manager, Pid, UnitId};
use crate::query::{ErrorCode, Inquiry, Refusal};
use crate::text::{Text, escape, hex_except, shell_word, words};

/// systemd sets these itself, and the old values would be wrong.
const SET_BY_SYSTEMD: &str = "INVOCATION_ID JOURNAL_STREAM SYSTEMD_EXEC_PID MANAGERPID MAINPID NOTIFY_SOCKET LISTEN_FDS LISTEN_PID
    LISTEN_FDNAMES WATCHDOG_PID WATCHDOG_USEC MEMORY_PRESSURE_WATCH MEMORY_PRESSURE_WRITE RUNTIME_DIRECTORY STATE_DIRECTORY
    CREDENTIALS_DIRECTORY PWD OLDPWD SHLVL _";

fn is_plain(word: &[u8]) -> bool {
    word.iter()
        .all(|byte| byte.is_ascii_alphanumeric() || b"+,-./:=@_".contains(byte))
}

/// `%` is expanded after unquoting, and in a command so is `$`. Everything doubtful is written as a byte.
fn quote(bytes: &[u8], is_in_command: bool) -> String {
    if !bytes.is_empty() && is_plain(bytes) {
        return escape(bytes).into_owned();
    }
    let quoted = hex_except(bytes, |byte| {
        (b' '..=b'~').contains(byte) && !b"\"\\".contains(byte)
    })
    .replace('%', "%%");
    format!(
        "\"{}\"",
        if is_in_command {
            quoted.replace('$', "$$")
        } else {
            quoted
        }
    )
}

/// Paths in a unit file have no escapes.
fn is_writable_path(path: &[u8]) -> bool {
    path.starts_with(b"/")
        && path.trim_ascii() == path
        && escape(path).as_bytes() == path
        && !path.iter().any(|byte| b"\"'\\".contains(byte))
}

/// Old versions continue a comment that ends in a backslash, so each ends in a full stop.
fn comment(sentence: &str) -> String {
    format!("# {}.", words::cut(&escape(sentence.as_bytes()), 2000))
}

fn unreadable(host: &Host, pid: Pid) -> Refusal {
    let why = host.process(pid).and_then(|process| {
        process
            .launch
            .failure()
            .or(process.executable.failure())
            .or(process.descriptors.failure())
    });
    Refusal::new(
        ErrorCode::Unreadable,
        format!(
            "PID {pid} cannot be read: {}; another user's process needs root",
            why.unwrap_or(&"it was not recorded".into())
        ),
    )
}

/// `environment` holds the values, if they were asked for.
pub fn service_file(
    q: &Inquiry,
    pid: Pid,
    environment: Option<&[(Text, Text)]>,
) -> Result<String, Refusal> {
    super::check(
        q,
        super::Target {
            pid,
            start_time: None,
        },
    )?;
    let facts = (
        q.launch(pid),
        q.executable(pid),
        q.descriptors(pid),
        q.command(pid),
        q.host.process(pid),
    );
    let (Some(launch), Some(executable), Some(open), Some(command), Some(process)) = facts else {
        return Err(unreadable(q.host, pid));
    };
    let command = launch.whole_command.as_ref().unwrap_or(command);
    let name: String = words::short_program(&q.program(pid))
        .chars()
        .filter(|c| is_plain(c.to_string().as_bytes()))
        .collect();
    let mut lines = vec![
        comment(&format!(
            "For {} in {}, written by unitscope",
            q.label(pid),
            process.unit
        )),
        comment(
            "Read it, save it under /etc/systemd/system, end the old process, then: systemctl enable --now NAME",
        ),
        "[Unit]".into(),
        format!(
            "Description={}",
            if name.is_empty() { "Daemon" } else { &name }
        ),
        "After=network.target".into(),
        String::new(),
        "[Service]".into(),
    ];
    let is_rewritten = command.was_rewritten(&executable.path);
    if launch.forked_itself
        && q.host
            .stat(pid)
            .is_some_and(|stat| q.is_service_manager(stat.ppid))
    {
        lines.extend([
            comment("It put itself in the background. Add PIDFile= if it writes one"),
            "Type=forking".into(),
        ]);
    } else {
        lines.push("Type=simple".into());
    }
    if is_rewritten {
        lines.push(comment(&format!(
            "CHECK THIS: it has rewritten its command line, so its arguments are lost. It now reads: {}",
            escape(&command.words().join(&b' '))
        )));
    }
    if executable.is_replaced {
        lines.push(comment(
            "Its executable has been replaced or removed since it started",
        ));
    }
    let args: Vec<&[u8]> = if is_rewritten {
        vec![executable.path.bytes()]
    } else {
        command.args().collect()
    };
    lines.extend(how_to_run(
        q,
        &executable.path,
        &args,
        &open.working_directory,
    ));
    lines.extend(identity(q, launch));
    lines.extend(
        launch
            .limits
            .iter()
            .map(|(key, value)| format!("{key}={value}")),
    );
    lines.push("Restart=on-failure".into());
    lines.extend(variables(launch, environment));
    lines.extend(losses(q, &process.unit, launch, open));
    lines.extend(["", "[Install]", "WantedBy=multi-user.target", ""].map(String::from));
    Ok(lines.join("\n"))
}

/// What the process has now and the new unit would not give it, as comments.
fn losses(q: &Inquiry, unit: &UnitId, launch: &Launch, open: &Descriptors) -> Vec<String> {
    let mut lines = Vec::new();
    let limits = unit
        .kind()
        .has_kill_mode()
        .then(|| q.limits(unit))
        .flatten();
    let inherited = limits.into_iter().flat_map(|limits| {
        limits
            .sandbox
            .iter()
            .chain(&limits.filters)
            .chain(&limits.resources)
    });
    let lost: Vec<String> = inherited
        .chain(&launch.confinement)
        .map(Text::to_string)
        .collect();
    if !lost.is_empty() {
        lines.push(comment(&format!(
            "This unit has none of the sandboxing and limits that it has now: {}",
            lost.join(", ")
        )));
    }
    lines.extend(
        open.stdout
            .iter()
            .filter(|path| path.path().is_absolute() && !path.bytes().starts_with(b"/dev/"))
            .map(|path| {
                comment(&format!(
                    "Its output went to {path}, and will go to the journal"
                ))
            }),
    );
    lines
}

fn how_to_run(q: &Inquiry, executable: &Text, args: &[&[u8]], directory: &Text) -> Vec<String> {
    let quoted = |args: &[&[u8]]| {
        args.iter()
            .map(|arg| quote(arg, true))
            .collect::<Vec<_>>()
            .join(" ")
    };
    let Some((first, rest)) = args.split_first() else {
        return Vec::new();
    };
    // A link such as a virtual environment's python matters, and the executable's own path has lost it.
    let is_link_to_it = first.starts_with(b"/")
        && crate::host::program::is_host_of_programs(first)
        && q.optional(|| q.file(&Text::from(*first)))
            .is_some_and(Option::is_some);
    let path = if is_link_to_it {
        first
    } else {
        executable.bytes()
    };
    let is_mangled = |arg: &&[u8]| *arg == b";" || arg.starts_with(b"$");
    let mangles = || {
        q.behaviour(Manager::System)
            .is_some_and(|found| !found.quotes_every_argument())
    };
    // An argument that is not UTF-8 would run, but `systemctl status` would then fail on the unit.
    if !is_writable_path(path)
        || !is_writable_path(directory.bytes())
        || args.iter().any(|arg| str::from_utf8(arg).is_err())
        || args.iter().any(is_mangled) && q.optional(mangles)
    {
        let command: Vec<String> = [*first, path]
            .iter()
            .chain(rest)
            .map(|word| shell_word(word))
            .collect();
        let script = format!(
            "cd {} && exec -a {}",
            shell_word(directory.bytes()),
            command.join(" ")
        );
        return vec![
            comment("A unit file cannot hold its path, directory or arguments directly"),
            format!("ExecStart=/bin/bash -c {}", quote(script.as_bytes(), true)),
        ];
    }
    let start = if path == *first && is_plain(path) {
        quoted(args)
    } else {
        format!("{} {}", quote(&[b"@", path].concat(), false), quoted(args))
    };
    vec![
        format!("ExecStart={start}"),
        format!(
            "WorkingDirectory={}",
            directory.to_string().replace('%', "%%")
        ),
    ]
}

fn identity(q: &Inquiry, launch: &Launch) -> Vec<String> {
    let machine = &q.host.machine;
    let safe = |name: String, id: u32| {
        if !name.starts_with('-')
            && name
                .bytes()
                .all(|byte| byte.is_ascii_alphanumeric() || b"_-.".contains(&byte))
        {
            name
        } else {
            id.to_string()
        }
    };
    let group = |gid: u32| safe(machine.group_name(gid), gid);
    let extra: Vec<String> = launch
        .groups
        .iter()
        .filter(|gid| **gid != launch.gid)
        .map(|gid| group(*gid))
        .collect();
    let mut lines = vec![
        format!("User={}", safe(machine.user_name(launch.uid), launch.uid)),
        format!("Group={}", group(launch.gid)),
    ];
    lines.extend((!extra.is_empty()).then(|| format!("SupplementaryGroups={}", extra.join(" "))));
    lines.extend(
        launch
            .umask
            .filter(|mask| *mask != 0o022)
            .map(|mask| format!("UMask={mask:04o}")),
    );
    lines.extend((launch.nice != 0).then(|| format!("Nice={}", launch.nice)));
    lines
}

fn variables(launch: &Launch, values: Option<&[(Text, Text)]>) -> Vec<String> {
    let is_own = |name: &Text| {
        SET_BY_SYSTEMD
            .split_whitespace()
            .all(|set| set != name.keyword())
    };
    if let Some(values) = values {
        let assign = |(name, value): &(Text, Text)| match str::from_utf8(value.bytes()) {
            Ok(_) => format!(
                "Environment={}",
                quote(&[name.bytes(), b"=", value.bytes()].concat(), false)
            ),
            Err(_) => comment(&format!("{name} is left out: its value is not UTF-8")),
        };
        return values
            .iter()
            .filter(|(name, _)| is_own(name))
            .map(assign)
            .collect();
    }
    let names: Vec<String> = launch
        .environment_names
        .iter()
        .filter(|name| is_own(name))
        .map(Text::to_string)
        .collect();
    let listed = comment(&format!("Its environment has {}", names.join(" ")));
    if names.is_empty() {
        Vec::new()
    } else {
        vec![
            listed,
            comment("Values can be secrets, so only --with-environment includes them"),
        ]
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_quoted_argument_is_one_word_on_one_line(argument in prop::collection::vec(1..=255u8, 0..30)) {
            let quoted = super::quote(&argument, true);
            let inside = quoted.strip_prefix('"').and_then(|rest| rest.strip_suffix('"'));
            prop_assert!(quoted.bytes().all(|byte| (b' '..=b'~').contains(&byte)));
            prop_assert!(inside.map_or(!quoted.contains([' ', ';', '"', '$', '%']), |inside| !inside.contains('"') && !inside.ends_with('\\')));
        }
    }
}
