//! How a process was started, as far as /proc still shows it.

use std::fs::{self, Metadata};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use procfs::FromBufRead;
use procfs::process::{Limit, LimitValue, Limits, StatFlags};
use rustix::thread::CapabilitySet;

use super::details::{
    COMMAND_LIMIT, WHOLE_LIMIT, malformed, read_environment, read_status, variables,
};
use super::paths::{is_executable, read_regular};
use super::proc_files::{field, number, read_link, read_up_to};
use super::{accounts, rights};
use crate::host::program::{NAME_LIMIT, Runs, runs};
use crate::host::{CommandLine, Launch, OutputFile, ResourceLimits, limit_value};
use crate::text::{Text, contains, file_name};

/// How many arguments are tried as paths.
const ARGUMENT_LIMIT: usize = 200;

/// `directory` is the process's in /proc.
pub fn read_launch(directory: &str) -> io::Result<Launch> {
    let status = read_status(directory)?;
    let numbers = |key| {
        field(&status, key)
            .unwrap_or_default()
            .split_whitespace()
            .filter_map(|word| word.parse::<u32>().ok())
    };
    let effective = |key| numbers(key).nth(1).ok_or_else(|| malformed("status"));
    let capabilities = |key| u64::from_str_radix(field(&status, key)?, 16).ok();
    let whole = CommandLine {
        raw: read_up_to(&format!("{directory}/cmdline"), WHOLE_LIMIT)?.as_slice().into(),
        ..CommandLine::default()
    };
    let stat: procfs::process::Stat =
        procfs::FromRead::from_read(&read_up_to(&format!("{directory}/stat"), 4096)?[..])
            .map_err(|_| malformed("stat"))?;
    let environment = read_environment(directory)?;
    let init_status = read_status("/proc/1").unwrap_or_default();
    let differs =
        |key| field(&init_status, key).is_some_and(|init| field(&status, key) != Some(init));
    let root_directory =
        read_link(&format!("{directory}/root")).ok().filter(|root| root.keyword() != "/");
    let (uid, ambient_set) = (effective("Uid")?, capabilities("CapAmb").unwrap_or(0));
    let forked_itself = stat.flags & StatFlags::PF_FORKNOEXEC.bits() != 0;
    let has_file_capabilities =
        rustix::fs::getxattr(format!("{directory}/exe"), "security.capability", &mut [0; 64])
            .is_ok();
    let binds_any_port = uid == 0
        || has_file_capabilities
        || ambient_set & CapabilitySet::NET_BIND_SERVICE.bits() != 0;
    let traces = Traces {
        directory,
        name: read_up_to(&format!("{directory}/comm"), 64)?.trim_ascii_end().into(),
        args: whole.args().take(ARGUMENT_LIMIT).collect(),
        environment: &environment,
        working_directory: read_link(&format!("{directory}/cwd"))?,
    };
    let started_in = traces.started_in();
    let base = started_in.as_ref().unwrap_or(&traces.working_directory).path();
    let script = traces.script(base);
    let is_detached = forked_itself
        && identity(format!("/proc/{}/exe", stat.ppid)) != identity(format!("{directory}/exe"));
    Ok(Launch {
        interpreter_words: script.as_ref().map_or(0, |(_, words)| *words),
        started_by: script.map(|(path, _)| path).or_else(|| traces.binary(base)),
        pid_file: is_detached.then(|| traces.pid_file(base, numbers("Tgid").next()?)).flatten(),
        started_in,
        outputs: [1, 2].into_iter().filter_map(|fd| output(directory, fd, uid)).collect(),
        whole_command: (whole.raw.bytes().len() >= COMMAND_LIMIT).then(|| whole.clone()),
        uid,
        gid: effective("Gid")?,
        is_setid: ["Uid", "Gid"].into_iter().any(|key| numbers(key).next() != numbers(key).nth(1)),
        is_undumpable: !has_file_capabilities
            && fs::metadata(format!("{directory}/environ"))?.uid() != uid,
        groups: numbers("Groups").collect(),
        account_groups: accounts::user(&uid.to_string().into())
            .map(|user| accounts::groups_of(&user.name))
            .unwrap_or_default(),
        lowest_port: if binds_any_port {
            0
        } else {
            read_number("/proc/sys/net/ipv4/ip_unprivileged_port_start").unwrap_or(1024)
        },
        bounding_set: capabilities("CapBnd").filter(|_| differs("CapBnd")),
        ambient_set,
        no_new_privileges: differs("NoNewPrivs"),
        umask: field(&status, "Umask").and_then(|octal| u32::from_str_radix(octal, 8).ok()),
        nice: i32::try_from(stat.nice).unwrap_or(0),
        oom_score_adjust: read_number(&format!("{directory}/oom_score_adj")).unwrap_or(0),
        forked_itself,
        limits: read_limits(directory)?,
        environment_names: variables(&environment).map(|(name, _)| name.into()).collect(),
        root_directory,
        confinement: rights::confinement(directory, &status, &init_status),
        first_ids: rights::first_ids(directory),
        search_paths: rights::search_paths(&environment),
    })
}

fn read_number<T: std::str::FromStr>(path: &str) -> Option<T> {
    number(read_up_to(path, 32).ok()?.trim_ascii())
}

fn identity(path: impl AsRef<Path>) -> Option<(u64, u64)> {
    fs::metadata(path).ok().map(|file| (file.dev(), file.ino()))
}

fn joined(base: &Path, typed: &[u8]) -> PathBuf {
    base.join(Text::from(typed).path()).components().collect()
}

/// The process chose all of this, so a path counts only once a file bears it out.
struct Traces<'t> {
    directory: &'t str,
    name: Text,
    args: Vec<&'t [u8]>,
    environment: &'t [u8],
    working_directory: Text,
}

impl Traces<'_> {
    fn variable(&self, wanted: &str) -> Option<&[u8]> {
        variables(self.environment)
            .find(|(name, _)| *name == wanted.as_bytes())
            .map(|(_, value)| value)
    }

    /// Each argument, or of `--key=value` the value.
    fn paths(&self) -> impl Iterator<Item = &[u8]> {
        self.args
            .iter()
            .filter_map(|arg| arg.rsplit(|byte| *byte == b'=').next())
            .filter(|path| !path.is_empty())
    }

    fn started_in(&self) -> Option<Text> {
        let before = Text::from(self.variable("PWD").filter(|path| path.starts_with(b"/"))?);
        let is_only_there = |path: &[u8]| {
            joined(before.path(), path).is_file()
                && !joined(self.working_directory.path(), path).is_file()
        };
        (before != self.working_directory && self.paths().any(is_only_there)).then_some(before)
    }

    /// A script that was run as a program has given the process its name.
    fn script(&self, base: &Path) -> Option<(Text, u32)> {
        let Runs::Script(typed) = runs(&self.args) else {
            return None;
        };
        let position = self.args.iter().position(|arg| *arg == typed)?;
        let (path, name) = (joined(base, typed), file_name(typed));
        if self.name.bytes() != &name[..name.len().min(NAME_LIMIT)]
            || !is_executable(&fs::metadata(&path).ok()?)
        {
            return None;
        }
        let (start, _) = read_regular(&path, 256).ok()?;
        let first_line = start.strip_prefix(b"#!")?.split(|byte| *byte == b'\n').next()?;
        (first_line.trim_ascii() == self.args[..position].join(&b' '))
            .then_some((path.as_path().into(), u32::try_from(position).ok()?))
    }

    fn binary(&self, base: &Path) -> Option<Text> {
        let first = *self.args.first().filter(|first| !first.is_empty())?;
        let link = format!("{}/exe", self.directory);
        let running = read_link(&link).ok()?;
        let running =
            Text::from(running.bytes().strip_suffix(b" (deleted)").unwrap_or(running.bytes()));
        let search = self
            .variable("PATH")
            .unwrap_or(b"/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin");
        let candidates: Vec<PathBuf> = if first.contains(&b'/') {
            vec![joined(base, first)]
        } else {
            search
                .split(|byte| *byte == b':')
                .take(ARGUMENT_LIMIT)
                .map(|entry| joined(&joined(base, entry), first))
                .collect()
        };
        // After an upgrade the path leads to another file, and perhaps to another directory.
        let is_it = |path: &PathBuf| {
            identity(path).is_some_and(|found| Some(found) == identity(&link))
                || fs::canonicalize(path).is_ok_and(|now| {
                    now == running.path()
                        || first.starts_with(b"/")
                            && now.is_file()
                            && now.file_name() == running.path().file_name()
                })
        };
        candidates.into_iter().find(is_it).map(|path| path.as_path().into())
    }

    fn pid_file(&self, base: &Path, pid: u32) -> Option<Text> {
        let directories =
            [Path::new("/run").join(self.name.path()), "/run".into(), base.to_owned()];
        let usual = directories.into_iter().flat_map(|directory| {
            let entries = fs::read_dir(directory).into_iter().flatten().flatten();
            entries.take(ARGUMENT_LIMIT).map(|entry| entry.path())
        });
        // Elsewhere a start script may have written it, and the service would wait for it in vain.
        let is_its_own = |path: &PathBuf| {
            path.extension().is_some_and(|extension| extension == "pid")
                && contains(Text::from(path.as_path()).bytes(), self.name.bytes())
        };
        let holds_it = |path: &PathBuf| {
            read_regular(path, 32).is_ok_and(|(start, _)| {
                start.split(|byte| *byte == b'\n').next().and_then(|line| number(line.trim_ascii()))
                    == Some(pid)
            })
        };
        let found = self
            .paths()
            .map(|typed| joined(base, typed))
            .chain(usual.filter(is_its_own))
            .find(holds_it)?;
        Some(found.as_path().into())
    }
}

fn output(directory: &str, fd: u32, uid: u32) -> Option<OutputFile> {
    let link = format!("{directory}/fd/{fd}");
    let (path, file) =
        (read_link(&link).ok()?, fs::metadata(&link).ok().filter(Metadata::is_file)?);
    // The link's own mode tells how the file was opened.
    let is_written = fs::symlink_metadata(&link).ok()?.mode() & 0o200 != 0;
    let is_roots = |above: &Path| {
        fs::symlink_metadata(above).is_ok_and(|found| found.uid() == 0 && found.mode() & 0o022 == 0)
    };
    (is_written && identity(path.path()) == Some((file.dev(), file.ino()))).then(|| OutputFile {
        fd,
        is_in_roots_directory: path.path().ancestors().skip(1).all(is_roots),
        is_own: file.uid() == uid,
        path,
    })
}

fn limits_of(directory: &str) -> io::Result<Limits> {
    Limits::from_buf_read(&read_up_to(&format!("{directory}/limits"), 8192)?[..])
        .map_err(|_| malformed("limits"))
}

fn amount(value: LimitValue) -> u64 {
    match value {
        LimitValue::Unlimited => u64::MAX,
        LimitValue::Value(number) => number,
    }
}

/// PID 1 raises its own limit as far as it may. In a container that can be less than its default for services.
pub fn most_files() -> u64 {
    limits_of("/proc/1").map_or(u64::MAX, |limits| amount(limits.max_open_files.hard_limit))
}

fn read_limits(directory: &str) -> io::Result<ResourceLimits> {
    let limits = limits_of(directory)?;
    // Each with the soft limit that the kernel starts from, if systemd leaves that alone.
    let all: [(&str, Limit, Option<u64>); 11] = [
        ("LimitNOFILE", limits.max_open_files, None),
        ("LimitNPROC", limits.max_processes, None),
        ("LimitMEMLOCK", limits.max_locked_memory, None),
        ("LimitSTACK", limits.max_stack_size, None),
        ("LimitCORE", limits.max_core_file_size, None),
        ("LimitAS", limits.max_address_space, Some(u64::MAX)),
        ("LimitDATA", limits.max_data_size, Some(u64::MAX)),
        ("LimitFSIZE", limits.max_file_size, Some(u64::MAX)),
        ("LimitCPU", limits.max_cpu_time, Some(u64::MAX)),
        ("LimitNICE", limits.max_nice_priority, Some(0)),
        ("LimitRTPRIO", limits.max_realtime_priority, Some(0)),
    ];
    let unusual =
        all.into_iter().filter(|(_, limit, usual)| Some(amount(limit.soft_limit)) != *usual);
    Ok(unusual
        .map(|(key, limit, _)| {
            (key.into(), limit_value(amount(limit.soft_limit), amount(limit.hard_limit)))
        })
        .collect())
}
