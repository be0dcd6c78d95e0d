//! The directives that give a service what the process has now.

use std::collections::BTreeSet;

use super::ServiceDraft;
use crate::actions::common::quoting::{comment, is_plain, is_writable_path, quote};
use crate::host::{Behaviour, Manager, OutputFile};
use crate::query::Inquiry;
use crate::query::rights::repeated_restrictions;
use crate::text::{Text, shell_word};

/// What a new version does, unless this host's is known not to.
pub fn takes(inquiry: &Inquiry, feature: fn(Behaviour) -> bool) -> bool {
    inquiry.optional(|| inquiry.behaviour(Manager::System)).is_none_or(feature)
}

pub fn path_setting(key: &str, path: &Text) -> String {
    format!("{key}{}", path.to_string().replace('%', "%%"))
}

impl ServiceDraft<'_> {
    /// ExecStart, with the directory and the output.
    pub fn how_to_run(&self, inquiry: &Inquiry) -> Vec<String> {
        let (command, mut lines) = (&self.command, Vec::new());
        let is_shut_out = self.uid == self.launch.uid
            && command.is_shut_out_of_its_directory(inquiry, self.launch);
        let directory = if is_shut_out { "/".into() } else { command.directory.clone() };
        lines.extend(is_shut_out.then(|| {
            comment(&format!("It runs in {}, which its user cannot enter", command.directory))
        }));
        let (by_systemd, by_shell) = self.outputs(inquiry);
        let is_mangled = |arg: &Text| arg.bytes() == b";" || arg.bytes().starts_with(b"$");
        // An argument that is not UTF-8 would run, but `systemctl status` would then fail on the unit.
        let is_awkward = !is_writable_path(command.program.bytes())
            || !is_writable_path(directory.bytes())
            || command.args.iter().any(|arg| str::from_utf8(arg.bytes()).is_err())
            || command.args.iter().any(is_mangled)
                && !takes(inquiry, Behaviour::quotes_every_argument);
        if is_awkward || !by_shell.is_empty() {
            let named = (command.args[0] != command.program)
                .then(|| format!("-a {}", shell_word(command.args[0].bytes())));
            let words = std::iter::once(&command.program)
                .chain(&command.args[1..])
                .map(|word| shell_word(word.bytes()));
            let redirections = by_shell
                .iter()
                .map(|output| format!("{}>>{}", output.fd, shell_word(output.path.bytes())));
            let words: Vec<String> = named.into_iter().chain(words).chain(redirections).collect();
            let script =
                format!("cd {} && exec {}", shell_word(directory.bytes()), words.join(" "));
            lines.push(comment(if is_awkward {
                "A unit file cannot hold its path, directory or arguments directly"
            } else {
                "The shell opens its log with no more than its user's rights"
            }));
            lines.push(format!("ExecStart=/bin/bash -c {}", quote(script.as_bytes(), true)));
        } else {
            let is_usual = command.program == command.args[0] && is_plain(command.program.bytes());
            let program =
                (!is_usual).then(|| quote(&[b"@", command.program.bytes()].concat(), false));
            let words: Vec<String> = program
                .into_iter()
                .chain(command.args.iter().map(|arg| quote(arg.bytes(), true)))
                .collect();
            lines.push(format!("ExecStart={}", words.join(" ")));
            lines.push(path_setting("WorkingDirectory=", &directory));
        }
        for output in &self.launch.outputs {
            let key =
                if output.fd == 1 { "StandardOutput=append:" } else { "StandardError=append:" };
            if by_systemd.contains(&output) {
                lines.push(path_setting(key, &output.path));
            } else if !by_shell.contains(&output) {
                lines.push(comment(&format!(
                    "Its output went to {}, and will go to the journal",
                    output.path
                )));
            }
        }
        // Standard error would follow standard output into the file.
        lines.extend(
            matches!(by_systemd[..], [OutputFile { fd: 1, .. }])
                .then(|| "StandardError=journal".into()),
        );
        lines.dedup();
        lines
    }

    /// systemd opens a log as root, and would follow a link that another user has put in its place.
    fn outputs(&self, inquiry: &Inquiry) -> (Vec<&OutputFile>, Vec<&OutputFile>) {
        let (by_systemd, mut others): (Vec<&OutputFile>, Vec<&OutputFile>) =
            self.launch.outputs.iter().partition(|output| {
                output.is_in_roots_directory
                    && is_writable_path(output.path.bytes())
                    && takes(inquiry, Behaviour::appends_output)
            });
        others.retain(|output| match self.uid {
            0 => output.is_in_roots_directory,
            uid => uid == self.launch.uid && output.is_own,
        });
        (by_systemd, others)
    }

    pub fn identity(&self, inquiry: &Inquiry) -> Vec<String> {
        let (machine, launch) = (&inquiry.host.machine, self.launch);
        let safe = |name: String, id: u32| {
            let is_safe = !name.starts_with('-')
                && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-.".contains(&byte));
            if is_safe { name } else { id.to_string() }
        };
        let group = |gid: u32| safe(machine.group_name(gid), gid);
        let mut lines = vec![format!("User={}", safe(machine.user_name(self.uid), self.uid))];
        if self.uid == launch.uid {
            let extra: Vec<String> = launch
                .groups
                .iter()
                .filter(|gid| **gid != launch.gid)
                .map(|gid| group(*gid))
                .collect();
            lines.push(format!("Group={}", group(launch.gid)));
            lines.extend(
                (!extra.is_empty()).then(|| format!("SupplementaryGroups={}", extra.join(" "))),
            );
        }
        lines.extend(repeated_restrictions(launch, self.uid));
        // A daemon clears its mask for its own files, and that is no setting to keep.
        let umask =
            launch.umask.filter(|mask| *mask != 0o022 && (*mask != 0 || !launch.forked_itself));
        lines.extend(umask.map(|mask| format!("UMask={mask:04o}")));
        lines.extend((launch.nice != 0).then(|| format!("Nice={}", launch.nice)));
        lines.extend(
            (launch.oom_score_adjust != 0)
                .then(|| format!("OOMScoreAdjust={}", launch.oom_score_adjust)),
        );
        lines
    }

    pub fn limits(&self, inquiry: &Inquiry) -> Vec<String> {
        let defaults = inquiry.optional(|| inquiry.default_limits()).map_or(&[][..], Vec::as_slice);
        let own = self.launch.limits.iter().filter(|limit| !defaults.contains(limit));
        let setting = |(key, value): &(Text, Text)| match value.keyword().split_once(':') {
            Some((soft, _)) if !takes(inquiry, Behaviour::takes_soft_limits) => {
                format!("{key}={soft}")
            }
            _ => format!("{key}={value}"),
        };
        own.map(setting).collect()
    }

    /// /run is empty after a reboot. systemd gives such a directory to the service's user, so it has to be theirs already.
    pub fn runtime_directories(&self, inquiry: &Inquiry) -> Vec<String> {
        const THE_HOSTS: &str = "lock user systemd dbus udev log shm screen mount sudo unitscope";
        let sockets = self.open.listeners.iter().map(|listener| &listener.address);
        let name_of = |path: &Text| {
            let path = path.keyword();
            let (name, _) =
                path.strip_prefix("/var").unwrap_or(path).strip_prefix("/run/")?.split_once('/')?;
            (is_plain(name.as_bytes())
                && !name.starts_with('.')
                && THE_HOSTS.split(' ').all(|shared| shared != name))
            .then(|| name.to_owned())
        };
        let names: BTreeSet<String> =
            sockets.chain(&self.launch.pid_file).filter_map(name_of).collect();
        let mode_of = |name: &String| {
            let found = inquiry
                .optional(|| inquiry.file(&format!("/run/{name}").into()))?
                .as_ref()?
                .permissions
                .as_ref()?;
            (found.owner == self.uid).then_some(found.mode)
        };
        let (names, modes): (Vec<&str>, Vec<u32>) =
            names.iter().filter_map(|name| Some((name.as_str(), mode_of(name)?))).unzip();
        match modes.into_iter().reduce(|one, other| one & other) {
            Some(mode) if takes(inquiry, Behaviour::preserves_runtime_directories) => vec![
                format!("RuntimeDirectory={}", names.join(" ")),
                format!("RuntimeDirectoryMode={mode:04o}"),
                "RuntimeDirectoryPreserve=yes".into(),
            ],
            Some(_) => vec![comment(&format!(
                "After a reboot, something has to make /run/{} again",
                names[0]
            ))],
            None => Vec::new(),
        }
    }
}
