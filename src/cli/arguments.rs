//! The commands and options of the command line, as clap parses them.
//!
//! A `///` comment on a clap type, field or variant is output: it becomes `--help` and the man
//! page. Notes for programmers are therefore in `//` comments.
//!
//! A finding is a warning or a note with a code and a fix, and a hazard is a finding about a plan.
//! A surprise is a difference between the forecast and the host after an action. An orphan is a
//! process in a service's cgroup that no longer descends from the main process, and a leftover is a
//! process that remains from an earlier run of its unit.

use std::ffi::OsString;
use std::path::PathBuf;
use std::str::FromStr;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{ArgGroup, Args, ColorChoice, Parser, Subcommand, ValueEnum};
use clap_complete::ArgValueCandidates;
use strum::IntoEnumIterator;

use super::completion_candidates::{scope_names, unit_names};
use crate::actions::helper::Helper;
use crate::check::catalog;
use crate::forecast::scenario::Action;
use crate::host::{KillMode, Manager, Pid, UnitId};
use crate::output::finding::Code;
use crate::query::names;

/// Builds the text that ends a command's help, from an example and a line for each exit status.
macro_rules! after_help {
    ($example:literal, $($status:literal),+) => {
        concat!("Example:\n  ", $example, "\n\nExit status:", $("\n  ", $status),+)
    };
}

/// Parses a strum enum by the names of its variants, and lets clap list and complete those names.
fn keyword_parser<T>() -> impl TypedValueParser<Value = T>
where
    T: IntoEnumIterator
        + Into<&'static str>
        + FromStr<Err = strum::ParseError>
        + Clone
        + Send
        + Sync
        + 'static,
{
    PossibleValuesParser::new(T::iter().map(Into::<&str>::into)).try_map(|word| word.parse::<T>())
}

/// Parses the code of a finding, as `--allow` and `--ignore` take it.
fn finding_code_parser() -> impl TypedValueParser<Value = Code> {
    PossibleValuesParser::new(catalog::all_codes().map(Code::name))
        .try_map(|word| catalog::all_codes().find(|code| code.name() == word).ok_or("no such code"))
}

/// Accepts a unit's name or a pattern for one. The unit need not exist, so that one command line
/// serves a whole fleet.
fn parse_unit_pattern(typed: &str) -> Result<String, &'static str> {
    let typed = typed.trim();
    if names::is_pattern(typed) {
        glob::Pattern::new(typed).map_err(|error| error.msg)?;
    }
    // A pattern must be a valid name but for its wildcards, which rules out a list with spaces.
    let name = typed.replace(['*', '?', '[', ']', '!'], "x");
    match UnitId::new(Manager::System, &format!("{name}.service")) {
        Some(_) => Ok(typed.to_owned()),
        None => Err("give a unit's name or a pattern, or several with commas between them"),
    }
}

// The whole command line.
/// See who a systemd restart kills, and move them out of harm's way
///
/// Without a command, unitscope opens its live screen; with no terminal it prints `tree`.
#[derive(Debug, Parser)]
#[command(name = "unitscope", version, max_term_width = 100, after_help = after_help!(
    "unitscope impact salt-minion && systemctl restart salt-minion",
    "0  Done, and nothing to warn of",
    "1  Done, with a warning, a critical finding, a hazard or a surprise",
    "2  Error or refusal",
    "3  Incomplete: systemd did not answer, or something could not be read"
))]
pub struct Arguments {
    #[command(subcommand)]
    pub command: Option<CliCommand>,

    /// Open the screen on this unit
    #[arg(long, value_name = "UNIT", add = ArgValueCandidates::new(unit_names))]
    pub unit: Option<String>,

    /// Leave the mouse to the terminal, on the screen
    #[arg(long)]
    pub no_mouse: bool,

    #[command(flatten)]
    pub global: GlobalOptions,
}

// The options that every command takes, before or after its name.
#[derive(Debug, Args)]
#[command(next_help_heading = "Everywhere")]
pub struct GlobalOptions {
    /// Print one JSON object
    #[arg(long, global = true)]
    pub json: bool,

    /// Read a snapshot instead of this host; - is standard input
    #[arg(long, global = true, value_name = "FILE", conflicts_with = "demo")]
    pub from: Option<PathBuf>,

    /// Read the built-in snapshot of a host in trouble
    #[arg(long, global = true)]
    pub demo: bool,

    /// When to use colour
    #[arg(long, global = true, value_name = "WHEN", default_value_t = ColorChoice::Auto)]
    pub color: ColorChoice,

    /// Refuse to change anything
    #[arg(long, global = true)]
    pub read_only: bool,

    /// UNIT belongs to your own user manager
    #[arg(long, global = true, conflicts_with = "user_manager")]
    pub user: bool,

    /// UNIT belongs to the manager of this user, by name or UID
    #[arg(long, global = true, value_name = "USER")]
    pub user_manager: Option<String>,
}

// How the operator agrees to a plan. Every command that changes the host takes these options.
#[derive(Debug, Args)]
pub struct ConsentOptions {
    /// Show the plan and change nothing
    #[arg(long)]
    pub dry_run: bool,

    /// Do not ask. This never overrides a critical finding
    #[arg(long, short)]
    pub yes: bool,

    /// With --yes, go ahead despite this critical finding
    #[arg(
        long,
        value_name = "CODE",
        value_delimiter = ',',
        value_parser = finding_code_parser(),
        hide_possible_values = true
    )]
    pub allow: Vec<Code>,

    #[command(flatten)]
    pub ignore: IgnoreOptions,
}

// The findings that do not count towards the exit status.
#[derive(Debug, Args)]
pub struct IgnoreOptions {
    /// List this finding, but leave it out of the exit status. This never lifts a refusal
    #[arg(
        long = "ignore",
        value_name = "CODE",
        value_delimiter = ',',
        value_parser = finding_code_parser(),
        hide_possible_values = true
    )]
    pub codes: Vec<Code>,
}

// The units that `--stale` leaves alone.
#[derive(Debug, Args)]
pub struct ExceptOptions {
    /// With --stale, leave these units running as they are: names, or patterns such as 'db*'
    #[arg(
        long,
        value_name = "PATTERN",
        value_delimiter = ',',
        requires = "stale",
        conflicts_with = "units",
        value_parser = parse_unit_pattern,
        add = ArgValueCandidates::new(unit_names)
    )]
    pub except: Vec<String>,
}

// What `impact` is asked about. clap lets exactly one of these fields be given.
#[derive(Debug, Args)]
#[group(required = true, multiple = false)]
pub struct ImpactSubject {
    /// The units, or patterns such as 'web-*'; .service is implied
    #[arg(value_name = "UNIT", add = ArgValueCandidates::new(unit_names))]
    pub units: Vec<String>,

    /// Every service that runs replaced code
    #[arg(long)]
    pub stale: bool,

    // `Some(None)` is a bare `--logout`, which means the login session that unitscope runs in.
    /// The connection drops: your own, one session's, or all of a user's
    #[arg(long, value_name = "USER|SESSION", conflicts_with_all = ["action", "kill_mode", "except"])]
    #[expect(clippy::option_option, reason = "the flag may come without a value")]
    pub logout: Option<Option<String>>,

    /// What does not return, what starts, and what holds the shutdown up
    #[arg(long, conflicts_with_all = ["action", "kill_mode", "except"])]
    pub reboot: bool,
}

// The arguments of `impact`.
#[derive(Debug, Args)]
pub struct ImpactArguments {
    #[command(flatten)]
    pub subject: ImpactSubject,

    #[command(flatten)]
    pub exceptions: ExceptOptions,

    /// What to forecast
    #[arg(long, value_enum, default_value_t = Action::Restart)]
    pub action: Action,

    /// What if the unit had this KillMode
    #[arg(long, value_name = "MODE", value_parser = keyword_parser::<KillMode>())]
    pub kill_mode: Option<KillMode>,

    #[command(flatten)]
    pub ignore: IgnoreOptions,
}

// Whether to start a drain: a process that keeps reading a pipe after its reader has ended.
// `--drain` only cancels an earlier `--no-drain`, so the code reads `no_drain` alone.
#[derive(Debug, Args)]
pub struct DrainOptions {
    /// Keep a reader on each pipe that needs one, and copy it to the journal. This is the default
    #[arg(long, overrides_with = "no_drain")]
    drain: bool,

    /// Leave pipes alone, even if the processes that write to them then break
    #[arg(long)]
    pub no_drain: bool,
}

// The options that `restart` and `stop` share.
#[derive(Debug, Args)]
pub struct JobOptions {
    /// First move each orphan and leftover tree that would die into its own scope. A plan that asks
    /// does so anyway
    #[arg(long)]
    pub rescue: bool,

    #[command(flatten)]
    pub draining: DrainOptions,

    #[command(flatten)]
    pub consent: ConsentOptions,
}

// The arguments of `promote`.
#[derive(Debug, Args)]
pub struct PromoteArguments {
    /// The daemon
    pub pid: Pid,

    /// Call the service NAME.service, and not after the program
    #[arg(long)]
    pub name: Option<String>,

    /// Start it as this user, by name or UID: root, for a daemon that gives up root by itself
    #[arg(long = "as", value_name = "USER")]
    pub run_as: Option<String>,

    /// Start it in this directory, and not in the one that the daemon seems to have been started in
    #[arg(long, value_name = "DIRECTORY")]
    pub directory: Option<PathBuf>,

    /// End the daemon and try the service's command now. If that fails, start the daemon again
    #[arg(long, overrides_with = "at_boot")]
    pub restart: bool,

    /// Stop nothing: the running daemon becomes the service's main process. This is the default
    #[arg(long)]
    pub at_boot: bool,

    /// With --restart, how long the service may take to come up. By default a minute, and up to ten
    /// while it is busy
    #[arg(long, value_name = "SECONDS", value_parser = clap::value_parser!(u64).range(1..=86400))]
    pub wait: Option<u64>,

    #[command(flatten)]
    pub consent: ConsentOptions,

    /// What starts it, if it has rewritten its command line. The service keeps the arguments from
    /// other users
    #[arg(last = true, value_name = "COMMAND")]
    pub command: Vec<OsString>,
}

// The arguments of `protect` and `unprotect`.
#[derive(Debug, Args)]
pub struct ProtectArguments {
    /// The service; .service is implied
    #[arg(required_unless_present = "all", add = ArgValueCandidates::new(unit_names))]
    pub unit: Option<String>,

    // The code never reads this flag: `unit` is `None` exactly when the flag is given.
    /// Every system service, also those that are installed later
    #[arg(long, conflicts_with = "unit")]
    all: bool,

    #[command(flatten)]
    pub consent: ConsentOptions,
}

// The arguments of `watch`. The options of consent make sense only with one of the two switches.
#[derive(Debug, Args)]
#[command(
    group = ArgGroup::new("switch").args(["enable", "disable"]),
    group = ArgGroup::new("consent").args(["dry_run", "yes", "allow", "codes"]).multiple(true).requires("switch")
)]
pub struct WatchArguments {
    /// Install and start the recorder's service, and do not record in this process
    #[arg(long)]
    pub enable: bool,

    /// Stop the recorder's service, and take it away
    #[arg(long)]
    pub disable: bool,

    #[command(flatten)]
    pub consent: ConsentOptions,
}

// A monitoring system that `check` can answer.
#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
pub enum MonitoringFormat {
    /// A plugin's output. The exit status is 0 for OK, 1 for WARNING, 2 for CRITICAL, or 3 for
    /// UNKNOWN
    Nagios,
    /// Metrics for a textfile collector. The exit status is 0 whenever they were printed
    Prometheus,
}

// A shell for which `completions` can print a script.
#[derive(Clone, Copy, Debug, ValueEnum)]
pub enum Shell {
    Bash,
    Zsh,
    Fish,
}

// The subcommands, in the order in which `--help` and the man page list them.
#[derive(Debug, Subcommand)]
pub enum CliCommand {
    /// Show units and their process trees
    #[command(after_help = after_help!(
        "unitscope tree salt-minion",
        "0  Listed",
        "2  Error",
        "3  Incomplete"
    ))]
    Tree {
        /// Only this unit and those below it; or the unit that holds this PID, or listens on :PORT
        #[arg(value_name = "UNIT|PID|:PORT", add = ArgValueCandidates::new(unit_names))]
        unit: Option<String>,
    },

    /// List every orphan and leftover, and what its unit's restart does to it
    #[command(after_help = after_help!(
        "unitscope orphans --json",
        "0  Listed",
        "2  Error",
        "3  Incomplete"
    ))]
    Orphans,

    /// Forecast a restart, stop, reload, crash, logout or reboot. Changes nothing
    #[command(after_help = after_help!(
        "unitscope impact salt-minion --kill-mode process",
        "0  Nothing to warn of",
        "1  A warning or critical finding, or systemd would refuse",
        "2  Error",
        "3  Incomplete"
    ))]
    Impact(ImpactArguments),

    /// Name what is wrong with the host or one unit, and the fix
    #[command(after_help = after_help!(
        "unitscope check kubelet",
        "0  Nothing to warn of",
        "1  A warning or critical finding",
        "2  Error",
        "3  Incomplete"
    ))]
    Check {
        /// Only this unit
        #[arg(add = ArgValueCandidates::new(unit_names))]
        unit: Option<String>,

        /// Answer a monitoring system, with its own exit statuses
        #[arg(long)]
        format: Option<MonitoringFormat>,

        #[command(flatten)]
        ignore: IgnoreOptions,
    },

    /// Tell what ended a unit or a program, who asked, and who else died
    #[command(after_help = after_help!(
        "unitscope why solr --since yesterday",
        "0  Listed, whatever it lists",
        "2  Error",
        "3  Incomplete"
    ))]
    Why {
        /// What has ended, or the port that it listened on. Without one, list what has ended lately
        #[arg(value_name = "UNIT|PROGRAM|PID|:PORT", add = ArgValueCandidates::new(unit_names))]
        subject: Option<String>,

        /// Every event since then, instead of the last ten: 2h, yesterday, 03:00 or "2026-03-01
        /// 03:00"
        #[arg(long, value_name = "TIME", allow_hyphen_values = true)]
        since: Option<String>,
    },

    /// Record who asks for each stop, and each daemon that ends with it
    #[command(after_help = after_help!(
        "unitscope watch --enable",
        "0  Enabled or disabled, and verified; or without either, told to end",
        "2  Refused or failed",
        "3  Incomplete"
    ))]
    Watch(WatchArguments),

    /// Move processes, with their descendants, into their own scopes
    #[command(after_help = after_help!(
        "unitscope move 2231 --name solr",
        "0  Moved and verified",
        "1  Moved, with a hazard",
        "2  Refused or failed; the message says which PID is where",
        "3  Hazards could not all be read"
    ))]
    Move {
        /// Each gets a scope of its own
        #[arg(value_name = "PID", required = true)]
        pids: Vec<Pid>,

        /// One scope, NAME.scope, for all of them
        #[arg(long)]
        name: Option<String>,

        /// Leave descendants where they are
        #[arg(long)]
        only: bool,

        #[command(flatten)]
        draining: DrainOptions,

        #[command(flatten)]
        consent: ConsentOptions,
    },

    /// Put the members of a scope that unitscope made back into their old unit
    #[command(after_help = after_help!(
        "unitscope undo solr.scope",
        "0  Put back and verified",
        "2  Refused or failed, as when the old unit has stopped or restarted",
        "3  Incomplete"
    ))]
    Undo {
        /// The scope; .scope is implied
        #[arg(add = ArgValueCandidates::new(scope_names))]
        scope: String,

        #[command(flatten)]
        consent: ConsentOptions,
    },

    /// Forecast, confirm, restart, and compare with the forecast
    #[command(after_help = after_help!(
        "unitscope restart salt-minion --rescue --yes",
        "0  Restarted as forecast",
        "1  Done, with a finding or a surprise, or the unit is not up",
        "2  Refused or failed",
        "3  Done, on an incomplete forecast"
    ))]
    Restart {
        /// The units, or patterns such as 'web-*'; .service is implied. Several are done one at a
        /// time
        #[arg(
            value_name = "UNIT",
            required_unless_present = "stale",
            add = ArgValueCandidates::new(unit_names)
        )]
        units: Vec<String>,

        // The code never reads this flag: `units` is empty exactly when the flag is given.
        /// Every service that runs replaced code, and can safely be restarted
        #[arg(long, conflicts_with = "units")]
        stale: bool,

        #[command(flatten)]
        exceptions: ExceptOptions,

        #[command(flatten)]
        options: JobOptions,
    },

    /// Forecast, confirm, stop, and compare with the forecast
    #[command(after_help = after_help!(
        "unitscope stop salt-minion --rescue --dry-run",
        "0  Stopped as forecast",
        "1  Done, with a finding or a surprise, or the unit is up again",
        "2  Refused or failed",
        "3  Done, on an incomplete forecast"
    ))]
    Stop {
        /// The units, or patterns such as 'web-*'; .service is implied. Several are done one at a
        /// time
        #[arg(value_name = "UNIT", required = true, add = ArgValueCandidates::new(unit_names))]
        units: Vec<String>,

        #[command(flatten)]
        options: JobOptions,
    },

    /// Forecast, confirm, reload, and compare with the forecast
    #[command(after_help = after_help!(
        "unitscope reload nginx --yes",
        "0  Reloaded as forecast",
        "1  Done, with a finding or a surprise, or the reload failed",
        "2  Refused or failed",
        "3  Done, on an incomplete forecast"
    ))]
    Reload {
        /// The unit; .service is implied
        #[arg(add = ArgValueCandidates::new(unit_names))]
        unit: String,

        #[command(flatten)]
        consent: ConsentOptions,
    },

    /// End a unit's leftovers: by default only duplicate instances
    #[command(after_help = after_help!(
        "unitscope reap salt-minion",
        "0  Ended, or nothing to end",
        "1  Done, and other leftovers remain",
        "2  Refused or failed",
        "3  Incomplete"
    ))]
    Reap {
        /// The unit; .service is implied
        #[arg(add = ArgValueCandidates::new(unit_names))]
        unit: String,

        /// End these leftovers and their descendants instead
        #[arg(value_name = "PID")]
        pids: Vec<Pid>,

        /// End every leftover, wanted daemons included
        #[arg(long, conflicts_with = "pids")]
        all: bool,

        #[command(flatten)]
        consent: ConsentOptions,
    },

    /// Turn a running daemon into an enabled service, without stopping it
    #[command(after_help = after_help!(
        "unitscope promote 2231 --name solr",
        "0  Promoted and verified",
        "1  Promoted, with a hazard; or with --restart the service failed, and the daemon runs again",
        "2  Refused or failed",
        "3  Incomplete"
    ))]
    Promote(PromoteArguments),

    /// From now on, move a service's orphans to safety before it stops or crashes
    #[command(after_help = after_help!(
        "unitscope protect salt-minion",
        "0  Protected and verified",
        "1  Protected, with a hazard",
        "2  Refused or failed",
        "3  Incomplete"
    ))]
    Protect(ProtectArguments),

    /// Take a service's protection away. This moves no process
    #[command(after_help = after_help!(
        "unitscope unprotect salt-minion",
        "0  Taken away, or there was none",
        "2  Refused or failed",
        "3  Incomplete"
    ))]
    Unprotect(ProtectArguments),

    /// Print a service file that would run this process properly
    #[command(after_help = after_help!(
        "unitscope unit-file 2231 > /etc/systemd/system/solr.service",
        "0  Printed",
        "2  Error",
        "3  Incomplete"
    ))]
    UnitFile {
        /// The process
        pid: Pid,

        /// Include the values of its environment, which can be secrets
        #[arg(long)]
        with_environment: bool,
    },

    /// Save everything that the commands and the screen need, command lines included
    #[command(after_help = after_help!(
        "ssh web-7 sudo unitscope snapshot - | unitscope --from -",
        "0  Saved",
        "2  Error",
        "3  Saved, and something could not be read"
    ))]
    Snapshot {
        /// Where to save it; - is standard output
        file: PathBuf,

        /// Include the last lines that each unit has logged, which can hold secrets
        #[arg(long)]
        with_logs: bool,
    },

    /// Print the man page
    #[command(after_help = after_help!("unitscope man | man -l -", "0  Printed", "2  Error"))]
    Man,

    /// Print a shell's completion script
    #[command(after_help = after_help!(
        "source <(unitscope completions bash)",
        "0  Printed",
        "2  Error"
    ))]
    Completions {
        /// The shell
        shell: Shell,
    },

    // The entry points of the helpers: copies of unitscope that an action starts in the background,
    // or that an installed unit runs.
    #[command(hide = true, subcommand)]
    Helper(Helper),
}

impl CliCommand {
    /// Returns whether the command scans the host only once, and prints what it finds.
    pub fn is_single_scan(&self) -> bool {
        matches!(
            self,
            Self::Tree { .. }
                | Self::Orphans
                | Self::Impact(_)
                | Self::Check { .. }
                | Self::Why { .. }
        )
    }
}
