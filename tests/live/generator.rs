//! Generates a random world from a seed: units, dependencies, processes, and an event to forecast.
//!
//! The world is a Bash script that uses the functions of tests/lab/prelude.sh. Its units are
//! `u0.service`, `u1.service` and so on, and the names of unit N's processes begin with `pN-`. A
//! unit's settings are one string, in which "; " separates the lines.
//!
//! A seed's world depends on the order of all random draws, so a new draw changes every world. An
//! item that is repeated in a list of choices is chosen more often.

use std::collections::BTreeSet;
use std::fmt::{Display, Write};

use fastrand::Rng;

use crate::lab::HostKind;

/// The first version of systemd that has ExitType=.
const EXIT_TYPE_SINCE: u32 = 250;

/// Groups of settings, each with the chance in percent that a service gets one from the group.
const OPTIONAL_SETTINGS: [(u8, &[&str]); 9] = [
    (
        25,
        &[
            "KillSignal=SIGINT",
            "KillSignal=SIGUSR1",
            "KillSignal=SIGHUP",
            "KillSignal=SIGWINCH",
            "KillSignal=SIGKILL",
            "KillSignal=SIGRTMIN+3",
        ],
    ),
    (15, &["RestartKillSignal=SIGUSR1", "RestartKillSignal=SIGINT"]),
    (20, &["SendSIGHUP=yes"]),
    (25, &["SendSIGKILL=no"]),
    (10, &["FinalKillSignal=SIGQUIT"]),
    (12, &["TimeoutStopFailureMode=abort", "TimeoutStopFailureMode=kill"]),
    (12, &["ExecStop=/bin/true", "ExecStopPost=/bin/true"]),
    (30, &["Slice=work.slice"]),
    (8, &["Delegate=yes"]),
];

/// Settings that make a start need `@`, the directory /etc/uN, which some worlds then delete.
const PATH_REQUIREMENTS: [&str; 10] = [
    "EnvironmentFile=@/empty",
    "[Unit]; ConditionPathExists=@",
    "[Unit]; AssertPathExists=@",
    "WorkingDirectory=@",
    "ReadWritePaths=@",
    "BindReadOnlyPaths=@:/mnt",
    "StandardOutput=append:@/output",
    "LoadCredential=key:@/empty",
    "ExecStartPre=@/true",
    "ExecStartPost=@/true",
];

/// The ways in which a unit `@` of a reboot's world is enabled, or not, after its start.
const ENABLE_COMMANDS: [&str; 12] = [
    "systemctl enable @",
    "systemctl enable @",
    "systemctl enable @",
    "systemctl enable --no-reload @",
    "systemctl enable --runtime @",
    "systemctl enable @; rm /etc/systemd/system/multi-user.target.wants/@",
    "systemctl enable @; mv /etc/systemd/system/@ /run/systemd/system/; systemctl daemon-reload",
    "systemctl enable @; systemctl mask --runtime --no-reload @",
    "systemctl add-wants rescue.target @",
    "systemctl add-requires u0.service @",
    "true",
    "true",
];

/// The kind of event that a world is made for.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum EventKind {
    /// A restart or a stop of one unit.
    #[default]
    Job,
    Crash,
    Reload,
    /// A restart or a stop that may name several units.
    Batch,
    Reboot,
}

/// A generated world: the scripts that build it, its event, and the facts that its test needs.
///
/// The sets of handlers, stop commands, private /tmp and wrappers hold what can leave a fate open.
/// Apart from those, only a tied daemon may be forecast as "at-risk".
#[derive(Default)]
pub struct World {
    pub event: EventKind,
    /// Bash that defines and starts the units.
    pub setup: String,
    /// Bash that moves some daemons into scopes, to be run once the world has settled.
    pub moves: String,
    /// The names of the generated services.
    pub units: Vec<String>,
    /// The unit that the event names.
    pub named: String,
    /// The further units that a batch names.
    pub also_named: Vec<String>,
    /// The value of `--action`, which is empty for a reboot.
    pub action: &'static str,
    /// The names of the processes that have a signal handler.
    pub processes_with_handlers: BTreeSet<String>,
    /// The units with ExecStop= or ExecStopPost=.
    pub units_with_stop_commands: BTreeSet<String>,
    pub units_with_private_tmp: BTreeSet<String>,
    /// The units whose main process is a wrapper's child, so that systemd is not told of its end.
    pub units_with_wrappers: BTreeSet<String>,
    /// Each pair of units with a dependency between them.
    pub dependencies: Vec<[String; 2]>,
    /// The names of the daemons that a forking start with a PID file launches. None is an orphan.
    pub launched_by_start: BTreeSet<String>,
}

impl World {
    /// Returns `unit` and every unit that a chain of dependencies joins to it, in either direction.
    pub fn connected_units<'a>(&'a self, unit: &'a str) -> BTreeSet<&'a str> {
        let mut joined = BTreeSet::from([unit]);
        for _ in &self.units {
            for pair in &self.dependencies {
                if pair.iter().any(|end| joined.contains(end.as_str())) {
                    joined.extend(pair.iter().map(String::as_str));
                }
            }
        }
        joined
    }
}

/// Returns the name of a generated process: the "main" process of `u2.service` is `p2-main`.
pub fn process_name(unit: &str, role: &str) -> String {
    format!("p{}-{role}", &unit[1..2])
}

/// A service, or a part of one.
#[derive(Default)]
struct Service {
    /// The lines of the unit file.
    settings: String,
    /// The Bash that ExecStart= runs.
    script: String,
}

/// A world under construction.
struct Generator {
    rng: Rng,
    systemd_version: u32,
    world: World,
    /// The names of the detached daemons so far, which are the candidates for a move.
    daemons: Vec<String>,
}

/// Generates the world of `seed`. The kind of host decides whether ExitType= can be used.
pub fn generate(seed: u64, event: EventKind, kind: &HostKind) -> World {
    let mut generator = Generator {
        rng: Rng::with_seed(seed),
        systemd_version: kind.systemd_version(),
        world: World { event, ..World::default() },
        daemons: Vec::new(),
    };
    generator.build();
    generator.world
}

impl Generator {
    /// Returns true in `percent` out of a hundred calls.
    fn chance(&mut self, percent: u8) -> bool {
        self.rng.u8(..100) < percent
    }

    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.rng.usize(..choices.len())]
    }

    fn add_to_setup(&mut self, line: impl Display) {
        writeln!(self.world.setup, "{line}").unwrap();
    }

    fn build(&mut self) {
        let count =
            self.pick(&[1, 1, 2, 3, 3, 4, 5]) + usize::from(self.world.event == EventKind::Batch);
        self.define_units(count);
        self.start_units(count);
        if self.world.event == EventKind::Reboot {
            self.enable_units(count);
        }
        self.break_some_units(count);
        self.plan_moves();
        self.choose_event(count);
    }

    fn define_units(&mut self, count: usize) {
        // A world has only one of these, since Upholds= and Conflicts= together can start and stop
        // a unit without end.
        let extra_edge = self.pick(&["Conflicts", "Upholds", "PropagatesStopTo", "Wants"]);
        for index in 0..count {
            let Service { mut settings, script } = self.service(index);
            settings += &self.dependency_settings(index, count, extra_edge);
            settings += &self.event_settings(index, settings.contains("Type=oneshot"));
            self.add_to_setup(format_args!(
                "mkdir /etc/u{index}; touch /etc/u{index}/empty; cp /bin/true /etc/u{index}; define u{index} '{settings}' \"{script}\""
            ));
            self.world.units.push(format!("u{index}.service"));
        }
        self.add_to_setup("systemctl daemon-reload");
    }

    /// Starts most units. A few are then restarted or stopped, which can leave leftovers behind.
    fn start_units(&mut self, count: usize) {
        for index in 0..count {
            let verbs: &[&str] = self.pick(&[
                &["start"][..],
                &["start"],
                &["start"],
                &["start"],
                &["start"],
                &["start"],
                &["start", "restart"],
                &["start", "stop"],
                &[],
            ]);
            for verb in verbs {
                self.add_to_setup(format_args!(
                    "systemctl {verb} --job-mode=ignore-dependencies u{index} || true; ready"
                ));
            }
        }
    }

    fn enable_units(&mut self, count: usize) {
        for index in 0..count {
            let command = self.pick(&ENABLE_COMMANDS).replace('@', &format!("u{index}.service"));
            self.add_to_setup(format_args!("{{ {command}; }} &>/dev/null || true"));
        }
    }

    /// Keeps some units from starting again, by deleting their files or by masking them.
    fn break_some_units(&mut self, count: usize) {
        for index in 0..count {
            match self.rng.u8(..40) {
                0..8 => self.add_to_setup(format_args!("rm -r /etc/u{index}")),
                8 => self.add_to_setup(format_args!("rm /srv/u{index}.sh")),
                9 => self.add_to_setup(format_args!(
                    "ln -sf /dev/null /etc/systemd/system/u{index}.service; systemctl daemon-reload"
                )),
                _ => {}
            }
        }
    }

    /// Returns the settings that a unit needs for the world's kind of event.
    ///
    /// Only the first unit crashes or is reloaded. That unit gets a start limit, which ends any
    /// loop of failed restarts.
    fn event_settings(&mut self, index: usize, is_oneshot: bool) -> String {
        let mut settings = match self.world.event {
            EventKind::Reboot => {
                return "; RefuseManualStop=no; [Install]; WantedBy=multi-user.target".into();
            }
            EventKind::Crash if index == 0 => {
                "; StartLimitIntervalSec=60; StartLimitBurst=6; [Service]".to_owned()
            }
            EventKind::Reload if index == 0 => {
                let signal = self.pick(&["HUP", "HUP", "USR1", "INT", "WINCH"]);
                format!(
                    "; StartLimitIntervalSec=60; StartLimitBurst=6; [Service]; ExecReload=/bin/kill -{signal} $MAINPID"
                )
            }
            _ => return String::new(),
        };
        if !is_oneshot {
            write!(
                settings,
                "; Restart={}",
                self.pick(&["no", "always", "always", "on-failure", "on-success", "on-abnormal"])
            )
            .unwrap();
        }
        let extras = [
            "RestartMode=direct",
            "SuccessExitStatus=SIGKILL",
            "RestartPreventExitStatus=SIGKILL SIGHUP",
            "RestartForceExitStatus=SIGKILL SIGHUP",
            "RemainAfterExit=yes",
        ];
        if self.chance(35) {
            write!(settings, "; {}", self.pick(&extras)).unwrap();
        }
        settings
    }

    /// Chooses the named units and the action.
    fn choose_event(&mut self, count: usize) {
        self.world.named = "u0.service".into();
        match self.world.event {
            EventKind::Crash => self.world.action = "crash",
            EventKind::Reload => self.world.action = "reload",
            EventKind::Reboot => {}
            EventKind::Batch => {
                for index in 1..count {
                    if self.rng.bool() {
                        self.world.also_named.push(format!("u{index}.service"));
                    }
                }
                self.world.action = self.pick(&["restart", "stop"]);
            }
            EventKind::Job => {
                if self.chance(8) {
                    self.world.named = "work.slice".into();
                    self.add_to_setup("systemctl start work.slice");
                } else {
                    self.world.named = format!("u{}.service", self.pick(&[0, 0, count - 1]));
                }
                self.world.action = self.pick(&["restart", "stop"]);
            }
        }
    }

    /// Has unitscope move about a quarter of the daemons, with or without a drain.
    fn plan_moves(&mut self) {
        for name in std::mem::take(&mut self.daemons) {
            if self.chance(25) {
                let drain = self.pick(&["--no-drain", ""]);
                writeln!(
                    self.world.moves,
                    "if pgrep -x {name}; then said unitscope move --yes {drain} $(pid {name}); fi"
                )
                .unwrap();
            }
        }
    }

    /// Gives half of the services a tied daemon: a detached process that exits when it loses a
    /// pipe, a terminal or a directory that belongs to the service.
    fn tied_daemon(&mut self, index: usize) -> Service {
        let name = format!("p{index}-tied");
        let (settings, script) = match self.rng.u8(..10) {
            0..2 => (String::new(), format!("tied output {name}; ")),
            2 => (String::new(), format!("tied terminal {name}; ")),
            3 => {
                self.world.units_with_private_tmp.insert(format!("u{index}.service"));
                ("; PrivateTmp=yes".into(), format!("(cd /tmp; tied directory {name}); "))
            }
            4 => {
                let preserve = self.pick(&["no", "restart", "yes"]);
                (
                    format!("; RuntimeDirectory=u{index}; RuntimeDirectoryPreserve={preserve}"),
                    format!("(cd /run/u{index}; tied directory {name}); "),
                )
            }
            _ => return Service::default(),
        };
        self.daemons.push(name);
        Service { settings, script }
    }

    /// Returns the command that becomes a process called `name`, with random reactions to signals.
    fn process_command(&mut self, name: &str) -> String {
        let signals = self.pick(&[
            "TERM",
            "TERM",
            "TERM,HUP",
            "TERM,INT,USR1",
            "TERM,INT,USR1,HUP,QUIT,ABRT",
            "HUP",
            "INT",
        ]);
        // `act` takes three lists of signals: to ignore, to exit on, and to catch and survive.
        let (reactions, has_handler) = match self.rng.u8(..20) {
            0..10 => ("- - -".to_owned(), false),
            10..15 => (format!("{signals} - -"), false),
            15..18 => (format!("- {signals} -"), true),
            _ => (format!("- - {signals}"), true),
        };
        if has_handler {
            self.world.processes_with_handlers.insert(name.to_owned());
        }
        format!("act {name} {reactions}")
    }

    /// Returns the script that starts up to two detached daemons, each perhaps with a child.
    fn detached_daemons(&mut self, index: usize) -> String {
        let mut script = String::new();
        for number in 0..self.rng.u8(..3) {
            let child = self.process_command(&format!("p{index}-child{number}"));
            let daemon = self.process_command(&format!("p{index}-daemon{number}"));
            let child = if self.chance(25) { format!("{child} & ") } else { String::new() };
            write!(script, "detach '{child}{daemon}'; ").unwrap();
            self.daemons.push(format!("p{index}-daemon{number}"));
        }
        script
    }

    /// Chooses a service's type, with the script that starts its main process and perhaps a worker.
    fn main_processes(&mut self, index: usize) -> Service {
        let worker = self.process_command(&format!("p{index}-worker"));
        let main = self.process_command(&format!("p{index}-main"));
        let processes = if self.chance(40) { format!("{worker} & {main}") } else { main };
        let pid_file = format!("Type=forking; PIDFile=/run/u{index}.pid");
        let (settings, script) = match self.rng.u8(..20) {
            0..10 => (self.pick(&["Type=simple", "Type=exec"]).to_owned(), processes),
            10..12 if self.systemd_version >= EXIT_TYPE_SINCE => {
                ("ExitType=cgroup".to_owned(), processes)
            }
            10..14 => (pid_file, format!("({processes}) & echo \\$! >/run/u{index}.pid")),
            14..16 => (
                pid_file,
                format!(
                    "rm -f /run/u{index}.pid; (({processes}) & echo \\$! >/run/u{index}.pid; {}) & eventually test -s /run/u{index}.pid",
                    self.process_command(&format!("p{index}-wrapper"))
                ),
            ),
            16..18 => ("Type=forking; GuessMainPID=no".to_owned(), format!("({processes}) &")),
            _ => ("Type=oneshot; RemainAfterExit=yes".to_owned(), format!("({processes}) &")),
        };
        Service { settings, script }
    }

    /// Generates a whole service. Its settings end in the `[Unit]` section, ready for dependencies.
    fn service(&mut self, index: usize) -> Service {
        let daemons = self.detached_daemons(index);
        let tied = self.tied_daemon(index);
        let Service { mut settings, script: main_script } = self.main_processes(index);
        write!(
            settings,
            "; TimeoutStopSec=2; KillMode={}",
            self.pick(&["control-group", "control-group", "mixed", "process", "process", "none"])
        )
        .unwrap();
        for (percent, choices) in OPTIONAL_SETTINGS {
            if self.chance(percent) {
                write!(settings, "; {}", self.pick(choices)).unwrap();
            }
        }

        if settings.contains("ExecStop") {
            self.world.units_with_stop_commands.insert(format!("u{index}.service"));
        }
        if main_script.contains("-wrapper") {
            self.world.units_with_wrappers.insert(format!("u{index}.service"));
        }
        if settings.contains("PIDFile") {
            self.world
                .launched_by_start
                .extend((0..2).map(|number| format!("p{index}-daemon{number}")));
        }

        let requirement = self.pick(&PATH_REQUIREMENTS).replace('@', &format!("/etc/u{index}"));
        Service {
            settings: format!(
                "{settings}{}; LimitCORE=0; {requirement}; [Unit]; StartLimitIntervalSec=0",
                tied.settings
            ),
            script: daemons + &tied.script + &main_script,
        }
    }

    /// Returns random `[Unit]` settings: mainly dependencies, most of them on earlier units.
    ///
    /// `extra_edge` is the kind of dependency that this world has besides the common kinds.
    fn dependency_settings(
        &mut self,
        index: usize,
        count: usize,
        extra_edge: &'static str,
    ) -> String {
        let mut settings = String::new();
        for other in (0..count).filter(|other| *other != index) {
            if self.chance(if other < index { 55 } else { 12 }) {
                let edge = self.pick(&[
                    "Requires",
                    "Requires",
                    "Requisite",
                    "BindsTo",
                    "PartOf",
                    "PartOf",
                    "Wants",
                    extra_edge,
                    extra_edge,
                ]);
                write!(settings, "; {edge}=u{other}.service").unwrap();
                let pair = [index, other].map(|end| format!("u{end}.service"));
                self.world.dependencies.push(pair);
                if other < index && self.chance(70) {
                    write!(settings, "; After=u{other}.service").unwrap();
                }
            }
        }
        for (percent, setting) in [(8, "StopWhenUnneeded=yes"), (3, "RefuseManualStop=yes")] {
            if self.chance(percent) {
                write!(settings, "; {setting}").unwrap();
            }
        }
        settings
    }
}
