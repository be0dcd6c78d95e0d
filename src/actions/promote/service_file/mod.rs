//! The service that a stray daemon should have had. `unit-file` prints it, and `promote` installs it.

pub mod command;
pub mod environment;
pub mod settings;

use crate::actions::common::quoting::{comment, is_plain, is_writable_path, quote};
use crate::actions::common::targets;
use crate::host::{Behaviour, Descriptors, Executable, Host, Launch, Pid, Signal, Stat, UnitId};
use crate::query::rights;
use crate::query::{ErrorCode, Inquiry, Refusal};
use crate::text::{Text, escape};
use settings::{path_setting, takes};

pub use command::StartCommand;

/// How the command behaves once it runs.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Startup {
    Stays,
    Forks,
    /// For a command that has not been seen to run, and cannot be tried.
    Either,
}

/// A process, and the command and user that its service is to have.
pub struct ServiceDraft<'h> {
    pub pid: Pid,
    pub unit: &'h UnitId,
    pub stat: &'h Stat,
    pub launch: &'h Launch,
    pub executable: &'h Executable,
    pub open: &'h Descriptors,
    pub command: StartCommand,
    pub uid: u32,
    /// What it has overwritten its arguments with, unless a command has been given instead.
    pub title: Option<Text>,
}

fn unreadable(host: &Host, pid: Pid) -> Refusal {
    let why = host.process(pid).and_then(|process| {
        process.launch.failure().or(process.executable.failure()).or(process.descriptors.failure())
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
    inquiry: &Inquiry,
    pid: Pid,
    environment: Option<&[(Text, Text)]>,
) -> Result<String, Refusal> {
    targets::check(inquiry, targets::Target { pid, start_time: None })?;
    let draft = ServiceDraft::of(inquiry, pid)?;
    Ok(draft.text(inquiry, draft.observed_startup(inquiry), environment))
}

/// Has the paths read that a service file depends on.
pub fn prefetch(inquiry: &Inquiry, pid: Pid) {
    inquiry.optional(|| {
        ServiceDraft::of(inquiry, pid)
            .map(|draft| (draft.how_to_run(inquiry), draft.runtime_directories(inquiry)))
            .ok()
    });
}

impl<'h> ServiceDraft<'h> {
    pub fn of(inquiry: &Inquiry<'h>, pid: Pid) -> Result<Self, Refusal> {
        let facts = (
            inquiry.launch(pid),
            inquiry.executable(pid),
            inquiry.descriptors(pid),
            inquiry.command(pid),
            inquiry.host.process(pid),
            inquiry.host.stat(pid),
        );
        let (Some(launch), Some(executable), Some(open), Some(line), Some(process), Some(stat)) =
            facts
        else {
            return Err(unreadable(inquiry.host, pid));
        };
        let line = launch.whole_command.as_ref().unwrap_or(line);
        Ok(Self {
            pid,
            unit: &process.unit,
            stat,
            launch,
            executable,
            open,
            command: StartCommand::observed(launch, executable, line, open),
            uid: launch.uid,
            title: line
                .was_rewritten(&executable.path)
                .then(|| line.words().join(&b' ').trim_ascii().into()),
        })
    }

    /// A fork whose parent runs something else has lost the parent that it came from.
    pub fn observed_startup(&self, inquiry: &Inquiry) -> Startup {
        let is_adopted = || {
            inquiry.is_service_manager(self.stat.ppid)
                || inquiry
                    .optional(|| inquiry.executable(self.stat.ppid))
                    .is_some_and(|parents| parents.path != self.executable.path)
        };
        if self.launch.forked_itself && is_adopted() { Startup::Forks } else { Startup::Stays }
    }

    /// It holds no name of its own, so it can be saved under any.
    pub fn text(
        &self,
        inquiry: &Inquiry,
        startup: Startup,
        values: Option<&[(Text, Text)]>,
    ) -> String {
        let name: String =
            inquiry.name(self.pid).chars().filter(|c| is_plain(c.to_string().as_bytes())).collect();
        let mut lines = vec![
            comment(&format!(
                "For {} in {}, written by unitscope",
                inquiry.label(self.pid),
                self.unit
            )),
            "[Unit]".into(),
            format!("Description={}", if name.is_empty() { "Daemon" } else { &name }),
            // A daemon that was started by hand found the network up.
            "Wants=network-online.target".into(),
            "After=network-online.target remote-fs.target nss-user-lookup.target".into(),
            String::new(),
            "[Service]".into(),
        ];
        lines.extend(self.supervision(inquiry, startup));
        lines.extend(self.title.iter().map(|title| {
            comment(&format!("CHECK THIS: it has rewritten its command line, so its arguments are lost. It now reads: {}", escape(title.bytes())))
        }));
        lines.extend(
            self.executable
                .is_replaced
                .then(|| comment("Its executable has been replaced or removed since it started")),
        );
        lines.extend(
            [
                self.how_to_run(inquiry),
                self.identity(inquiry),
                self.limits(inquiry),
                self.runtime_directories(inquiry),
                self.variables(values),
            ]
            .concat(),
        );
        lines.extend(self.losses(inquiry));
        lines.extend(["", "[Install]", "WantedBy=multi-user.target", ""].map(String::from));
        lines.join("\n")
    }

    fn supervision(&self, inquiry: &Inquiry, startup: Startup) -> Vec<String> {
        let pid_file = self.launch.pid_file.as_ref().filter(|path| is_writable_path(path.bytes()));
        // After two forks systemd can take the one in the middle for the daemon, and end the real one when that exits.
        let has_forked_twice = self.launch.forked_itself && self.stat.session != self.pid;
        let mut lines: Vec<String> = match (startup, pid_file) {
            (Startup::Stays, _) => vec!["Type=simple".into()],
            (Startup::Forks, Some(path)) => {
                vec!["Type=forking".into(), path_setting("PIDFile=", path)]
            }
            (Startup::Forks, None) => vec![
                comment("It puts itself in the background. Add PIDFile= if it writes one"),
                "Type=forking".into(),
            ],
            (Startup::Either, _) => vec![
                comment("This works whether or not it puts itself in the background"),
                "Type=simple".into(),
                if takes(inquiry, Behaviour::has_exit_type) {
                    "ExitType=cgroup"
                } else {
                    "RemainAfterExit=yes"
                }
                .into(),
            ],
        };
        if startup == Startup::Forks && pid_file.is_none() && has_forked_twice {
            // Without a main process, a crash looks like a clean exit.
            lines.extend(["GuessMainPID=no", "Restart=always"].map(String::from));
        } else {
            lines.push("Restart=on-failure".into());
        }
        lines.push("RestartSec=2".into());
        // Java and shells answer SIGTERM with that status.
        lines.extend(
            self.stat.masks.caught.has(Signal::TERM).then(|| "SuccessExitStatus=143".into()),
        );
        lines
    }

    fn losses(&self, inquiry: &Inquiry) -> Option<String> {
        let limits = self.unit.kind().has_kill_mode().then(|| inquiry.limits(self.unit)).flatten();
        let mut lost = rights::lost_restrictions(inquiry, self.pid, self.launch, self.uid);
        lost.extend(limits.into_iter().flat_map(|limits| &limits.resources).map(Text::to_string));
        (!lost.is_empty()).then(|| {
            comment(&format!(
                "This unit has none of the sandboxing and limits that it has now: {}",
                lost.join(", ")
            ))
        })
    }

    fn variables(&self, values: Option<&[(Text, Text)]>) -> Vec<String> {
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
                .filter(|(name, _)| environment::is_carried(name))
                .map(assign)
                .collect();
        }
        let names =
            self.launch.environment_names.iter().filter(|name| environment::is_carried(name));
        let names: Vec<String> = names.map(Text::to_string).collect();
        let mut lines = Vec::from_iter(
            (!names.is_empty())
                .then(|| comment(&format!("Its environment has {}", names.join(" ")))),
        );
        lines.push(comment(
            "Values can be secrets. `unitscope promote` keeps them in this file, for root alone",
        ));
        lines.push(format!("EnvironmentFile=-{}/%p.env", environment::DIRECTORY));
        lines
    }
}
