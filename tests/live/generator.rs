//! Random units, dependencies and processes, from a seed.

use std::collections::BTreeSet;
use std::fmt::Write;

use fastrand::Rng;

use crate::lab::Kind;

/// Each with its chance in percent.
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

/// What a start needs in /etc/UNIT, which some worlds then delete.
const REQUIREMENTS: [&str; 10] = [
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

#[derive(Clone, Copy, PartialEq)]
pub enum Story {
    Job,
    Crash,
    Reload,
    Several,
    Reboot,
}

/// What each unit of a reboot's world has done to it, after its start.
const ENABLING: [&str; 12] = [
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

pub struct World {
    pub story: Story,
    pub setup: String,
    pub units: Vec<String>,
    pub named: String,
    /// With it, in a world of several.
    pub also_named: Vec<String>,
    pub action: &'static str,
    /// Besides a tie, the only things that can leave a fate open: processes with a handler, and units with a stop command.
    pub handlers: BTreeSet<String>,
    pub have_stop_commands: BTreeSet<String>,
    pub have_private_tmp: BTreeSet<String>,
    /// The units whose main process is the child of a wrapper, so that systemd is not told of its end.
    pub have_wrappers: BTreeSet<String>,
    /// Each pair of units with a dependency between them.
    pub dependencies: Vec<[String; 2]>,
    /// The daemons that a forking start with a PID file launches.
    pub helpers: BTreeSet<String>,
    /// Bash, for when the world has settled.
    pub moves: String,
}

impl World {
    /// The unit, and every unit that a chain of dependencies joins to it, in either direction.
    pub fn joined_to<'a>(&'a self, unit: &'a str) -> BTreeSet<&'a str> {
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

/// The name of a process of a generated service: `u2.service` has `p2-main`.
pub fn process_of(unit: &str, role: &str) -> String {
    format!("p{}-{role}", &unit[1..2])
}

struct Generator {
    rng: Rng,
    systemd: u32,
    world: World,
    daemons: Vec<String>,
}

pub fn generate(seed: u64, story: Story, kind: &Kind) -> World {
    let world = World {
        story,
        also_named: Vec::new(),
        setup: String::new(),
        units: Vec::new(),
        named: String::new(),
        action: "",
        handlers: BTreeSet::new(),
        have_stop_commands: BTreeSet::new(),
        have_private_tmp: BTreeSet::new(),
        have_wrappers: BTreeSet::new(),
        dependencies: Vec::new(),
        helpers: BTreeSet::new(),
        moves: String::new(),
    };
    let mut generator = Generator {
        rng: Rng::with_seed(seed),
        systemd: kind.systemd(),
        world,
        daemons: Vec::new(),
    };
    generator.build();
    generator.world
}

impl Generator {
    fn chance(&mut self, percent: u8) -> bool {
        self.rng.u8(..100) < percent
    }

    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.rng.usize(..choices.len())]
    }

    fn line(&mut self, line: impl std::fmt::Display) {
        writeln!(self.world.setup, "{line}").unwrap();
    }

    fn build(&mut self) {
        let count =
            self.pick(&[1, 1, 2, 3, 3, 4, 5]) + usize::from(self.world.story == Story::Several);
        // An upholder and a conflict start and stop each other without end.
        let extra_edge = self.pick(&["Conflicts", "Upholds", "PropagatesStopTo", "Wants"]);
        for index in 0..count {
            let (mut settings, script) = self.service(index);
            settings += &self.dependencies(index, count, extra_edge);
            settings += &self.for_the_story(index, settings.contains("Type=oneshot"));
            self.line(format_args!(
                "mkdir /etc/u{index}; touch /etc/u{index}/empty; cp /bin/true /etc/u{index}; define u{index} '{settings}' \"{script}\""
            ));
            self.world.units.push(format!("u{index}.service"));
        }
        self.line("systemctl daemon-reload");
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
                self.line(format_args!(
                    "systemctl {verb} --job-mode=ignore-dependencies u{index} || true; ready"
                ));
            }
        }
        for index in (0..count).filter(|_| self.world.story == Story::Reboot).collect::<Vec<_>>() {
            let command = self.pick(&ENABLING).replace('@', &format!("u{index}.service"));
            self.line(format_args!("{{ {command}; }} &>/dev/null || true"));
        }
        for index in 0..count {
            match self.rng.u8(..40) {
                0..8 => self.line(format_args!("rm -r /etc/u{index}")),
                8 => self.line(format_args!("rm /srv/u{index}.sh")),
                9 => self.line(format_args!(
                    "ln -sf /dev/null /etc/systemd/system/u{index}.service; systemctl daemon-reload"
                )),
                _ => {}
            }
        }
        self.plan_moves();
        self.choose_the_event(count);
    }

    /// Only the first unit crashes or is reloaded. Its start limit ends a loop of failed restarts.
    fn for_the_story(&mut self, index: usize, is_a_oneshot: bool) -> String {
        let mut settings = match self.world.story {
            Story::Reboot => {
                return "; RefuseManualStop=no; [Install]; WantedBy=multi-user.target".into();
            }
            Story::Crash if index == 0 => {
                "; StartLimitIntervalSec=60; StartLimitBurst=6; [Service]".to_owned()
            }
            Story::Reload if index == 0 => {
                let signal = self.pick(&["HUP", "HUP", "USR1", "INT", "WINCH"]);
                format!(
                    "; StartLimitIntervalSec=60; StartLimitBurst=6; [Service]; ExecReload=/bin/kill -{signal} $MAINPID"
                )
            }
            _ => return String::new(),
        };
        if !is_a_oneshot {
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

    fn choose_the_event(&mut self, count: usize) {
        self.world.named = "u0.service".into();
        match self.world.story {
            Story::Crash => return self.world.action = "crash",
            Story::Reload => return self.world.action = "reload",
            Story::Reboot => return,
            Story::Several => {
                let others: Vec<usize> = (1..count).filter(|_| self.rng.bool()).collect();
                self.world.also_named =
                    others.into_iter().map(|index| format!("u{index}.service")).collect();
                return self.world.action = self.pick(&["restart", "stop"]);
            }
            Story::Job => {}
        }
        self.world.named = if self.chance(8) {
            "work.slice".into()
        } else {
            format!("u{}.service", self.pick(&[0, 0, count - 1]))
        };
        self.world.action = self.pick(&["restart", "stop"]);
        if self.world.named == "work.slice" {
            self.line("systemctl start work.slice");
        }
    }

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

    /// A daemon that needs something of its unit: the settings, and the script.
    fn tie(&mut self, index: usize) -> (String, String) {
        let name = format!("p{index}-tied");
        let in_directory = |path: &str| format!("(cd {path}; tied directory {name}); ");
        let tie = match self.rng.u8(..10) {
            0..2 => (String::new(), format!("tied output {name}; ")),
            2 => (String::new(), format!("tied terminal {name}; ")),
            3 => {
                self.world.have_private_tmp.insert(format!("u{index}.service"));
                ("; PrivateTmp=yes".into(), in_directory("/tmp"))
            }
            4 => {
                let preserve = self.pick(&["no", "restart", "yes"]);
                (
                    format!("; RuntimeDirectory=u{index}; RuntimeDirectoryPreserve={preserve}"),
                    in_directory(&format!("/run/u{index}")),
                )
            }
            _ => return Default::default(),
        };
        self.daemons.push(name);
        tie
    }

    fn process(&mut self, name: &str) -> String {
        let signals = self.pick(&[
            "TERM",
            "TERM",
            "TERM,HUP",
            "TERM,INT,USR1",
            "TERM,INT,USR1,HUP,QUIT,ABRT",
            "HUP",
            "INT",
        ]);
        let reactions = match self.rng.u8(..20) {
            0..10 => "- - -".to_owned(),
            10..15 => format!("{signals} - -"),
            15..18 => format!("- {signals} -"),
            _ => format!("- - {signals}"),
        };
        if !reactions.ends_with("- -") {
            self.world.handlers.insert(name.to_owned());
        }
        format!("act {name} {reactions}")
    }

    /// The script that starts them.
    fn detached(&mut self, index: usize) -> String {
        let mut script = String::new();
        for number in 0..self.rng.u8(..3) {
            let (child, daemon) = (
                self.process(&format!("p{index}-child{number}")),
                self.process(&format!("p{index}-daemon{number}")),
            );
            let child = if self.chance(25) { format!("{child} & ") } else { String::new() };
            write!(script, "detach '{child}{daemon}'; ").unwrap();
            self.daemons.push(format!("p{index}-daemon{number}"));
        }
        script
    }

    fn service(&mut self, index: usize) -> (String, String) {
        let (script, (tie_settings, tie)) = (self.detached(index), self.tie(index));
        let (worker, main) =
            (self.process(&format!("p{index}-worker")), self.process(&format!("p{index}-main")));
        let family = if self.chance(40) { format!("{worker} & {main}") } else { main };
        let pid_file = format!("Type=forking; PIDFile=/run/u{index}.pid");
        let (mut settings, ending) = match self.rng.u8(..20) {
            0..10 => (self.pick(&["Type=simple", "Type=exec"]).to_owned(), family),
            10..12 if self.systemd >= 250 => ("ExitType=cgroup".to_owned(), family),
            10..14 => (pid_file, format!("({family}) & echo \\$! >/run/u{index}.pid")),
            14..16 => (
                pid_file,
                format!(
                    "rm -f /run/u{index}.pid; (({family}) & echo \\$! >/run/u{index}.pid; {}) & eventually test -s /run/u{index}.pid",
                    self.process(&format!("p{index}-wrapper"))
                ),
            ),
            16..18 => ("Type=forking; GuessMainPID=no".to_owned(), format!("({family}) &")),
            _ => ("Type=oneshot; RemainAfterExit=yes".to_owned(), format!("({family}) &")),
        };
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
            self.world.have_stop_commands.insert(format!("u{index}.service"));
        }
        if ending.contains("-wrapper") {
            self.world.have_wrappers.insert(format!("u{index}.service"));
        }
        if settings.contains("PIDFile") {
            self.world.helpers.extend((0..2).map(|number| format!("p{index}-daemon{number}")));
        }
        let requirement = self.pick(&REQUIREMENTS).replace('@', &format!("/etc/u{index}"));
        (
            format!(
                "{settings}{tie_settings}; LimitCORE=0; {requirement}; [Unit]; StartLimitIntervalSec=0"
            ),
            script + &tie + &ending,
        )
    }

    fn dependencies(&mut self, index: usize, count: usize, extra_edge: &'static str) -> String {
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
