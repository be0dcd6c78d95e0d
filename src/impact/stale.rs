//! Old code after an upgrade: in one unit, and in all that `--stale` covers.

use super::batch::SkippedUnit;
use super::findings::starts::fix_by_starting;
use super::job::Forecast;
use super::wording::job::would_refuse;
use crate::host::{ActiveState, Edge, Host, Manager, Pid, UnitFiles, UnitId, UnitKind};
use crate::output::finding::{Code, Finding, Severity};
use crate::output::fixes::{as_root, systemctl, unitscope, unitscope_on};
use crate::query::Inquiry;
use crate::query::known_programs;
use crate::query::old_code;
use crate::query::old_code::{EssentialService, OldCode};
use crate::query::rescues;
use crate::text::words;

type Found<'h> = Vec<(Pid, OldCode<'h>)>;

/// What a restart would replace, and what is meant to outlive one, as an SSH connection or a container is.
fn old_code_in<'h>(
    inquiry: &Inquiry<'h>,
    unit: &UnitId,
    is_thorough: bool,
) -> (Found<'h>, Found<'h>) {
    let tree = inquiry.tree(unit);
    let outlives = |pid: Pid| {
        let above = inquiry.host.ancestors(pid).take_while(|up| tree.get(*up).is_some());
        std::iter::once(pid)
            .chain(above)
            .any(|pid| known_programs::survives_by_design(inquiry, pid).is_some())
    };
    let members = tree.members.iter();
    let found = members.filter_map(|member| {
        Some((
            member.pid,
            old_code::old_code(inquiry, member.pid, is_thorough || member.depth == 0)?,
        ))
    });
    found.partition(|(pid, _)| !outlives(*pid))
}

pub fn of(inquiry: &Inquiry, unit: &UnitId) -> Vec<Finding> {
    let (replaceable, lasting) = old_code_in(inquiry, unit, false);
    let is_a_library = |(_, old): &(Pid, OldCode)| matches!(old, OldCode::Libraries(_));
    let (libraries, programs): (Found, Found) = replaceable.into_iter().partition(is_a_library);
    let with_fix = |found: &Found| {
        describe(inquiry, unit, found).map(|finding| add_fix(inquiry, unit, finding))
    };
    let expected = describe(inquiry, unit, &lasting).map(|finding| {
        finding.only_info().advice("Nothing to do: it outlives a restart, and is meant to.")
    });
    [with_fix(&programs), expected, with_fix(&libraries)].into_iter().flatten().collect()
}

fn explain(old: &OldCode) -> String {
    match old {
        OldCode::Executable(path) => format!("its executable {path} was replaced or removed"),
        OldCode::Superseded { running, path } => {
            format!("its executable is {running}, and {path} is now another file")
        }
        OldCode::Script(path, after) => {
            format!("its script {path} changed {} after it started", words::span(*after))
        }
        OldCode::Libraries(paths) => {
            format!("{} {} replaced", words::list(paths), words::agree(paths, "was", "were"))
        }
    }
}

/// An old library alone is only a note.
fn describe(inquiry: &Inquiry, unit: &UnitId, found: &Found) -> Option<Finding> {
    let ((_, first), rest) = found.split_first()?;
    let pids: Vec<Pid> = found.iter().map(|(pid, _)| *pid).collect();
    let is_minor = found.iter().all(|(_, old)| matches!(old, OldCode::Libraries(_)));
    let message = format!(
        "{} still {} {}: {}.",
        inquiry.labels(&pids),
        words::agree(&pids, "runs", "run"),
        if is_minor { "with an old library" } else { "old code" },
        explain(first)
    );
    let evidence =
        rest.iter().map(|(pid, old)| format!("{}: {}.", inquiry.label(*pid), explain(old)));
    let finding = Finding::new(Code::StaleExecutable, unit, message).evidence(evidence).pids(pids);
    Some(if is_minor { finding.only_info() } else { finding })
}

fn harm(pillar: EssentialService) -> &'static str {
    match pillar {
        EssentialService::Bus => {
            "its restart cuts every client off the bus; only a reboot replaces it safely"
        }
        EssentialService::Logind => {
            "its restart can end sessions; only a reboot replaces it safely"
        }
        EssentialService::UserManager => {
            "its restart ends all of the user's units; a re-exec replaces the manager itself"
        }
        EssentialService::Getty => {
            "its restart ends the login on its terminal; a logout there or a reboot replaces it"
        }
        EssentialService::DisplayManager => {
            "its restart ends every graphical session; only a reboot replaces it safely"
        }
    }
}

fn is_only_in_strays(inquiry: &Inquiry, finding: &Finding) -> bool {
    finding.pids.iter().all(|pid| inquiry.role(*pid).is_stray())
}

fn add_fix(inquiry: &Inquiry, unit: &UnitId, finding: Finding) -> Finding {
    match (EssentialService::of(unit), unit.runs_manager()) {
        _ if is_only_in_strays(inquiry, &finding) || unit.kind() != UnitKind::Service => {
            finding.advice("End it, or start it again. The unit's restart does not bring it back.")
        }
        (_, Some(manager)) => finding.run(systemctl(inquiry.host, "daemon-reexec", manager)),
        (Some(pillar), None) => finding.advice(format!("Leave it running: {}.", harm(pillar))),
        (None, None) => {
            fix_by_starting(inquiry, finding, unit, unitscope_on(inquiry.host, "restart", unit))
                .advice("A reload does not load new code.")
        }
    }
}

/// Whether its fix is a restart of its unit.
pub fn is_cured_by_a_restart(host: &Host, finding: &Finding) -> bool {
    let restart = finding.unit.as_ref().map(|unit| unitscope_on(host, "restart", unit));
    finding.code == Code::StaleExecutable && restart.is_some() && finding.fix_argv == restart
}

/// The units that a command is about, and those that it leaves out.
#[derive(Default)]
pub struct SelectedUnits {
    pub units: Vec<UnitId>,
    pub skipped: Vec<SkippedUnit>,
    /// About the old code that stays.
    pub findings: Vec<Finding>,
    /// For each unit that `--stale` has chosen, what is old in it.
    chosen_for: Vec<Finding>,
}

impl SelectedUnits {
    pub fn of_named(units: &[UnitId]) -> Self {
        Self { units: units.to_vec(), ..Self::default() }
    }

    pub fn of_stale(inquiry: &Inquiry, manager: Manager) -> Self {
        let mut survey = Self::default();
        inquiry.manager(manager);
        for unit in inquiry
            .host
            .sorted_units()
            .into_iter()
            .filter(|unit| unit.id.manager == manager && !unit.members.is_empty())
        {
            let unit = &unit.id;
            let is_covered =
                unit.kind() == UnitKind::Service || rescues::is_a_rescue(inquiry, unit);
            let Some(finding) = is_covered
                .then(|| describe(inquiry, unit, &old_code_in(inquiry, unit, true).0))
                .flatten()
            else {
                continue;
            };
            if let Some(because) = why_not(inquiry, unit, &finding) {
                survey.skipped.push(SkippedUnit::new(unit, because));
                // A note without a command would only repeat the reason.
                survey.findings.extend(
                    Some(add_fix(inquiry, unit, finding))
                        .filter(|finding| finding.is_loud() || finding.fix_argv.is_some()),
                );
            } else {
                survey.units.push(unit.clone());
                survey.chosen_for.push(finding);
            }
        }
        if manager == Manager::System {
            survey.findings.extend(beyond_units(inquiry));
        }
        survey
    }

    /// Leaves out a unit that `--stale` has chosen, if its forecast speaks against it. Returns whether it stays.
    pub fn keeps(&mut self, host: &Host, forecast: &Forecast) -> bool {
        let unit = &forecast.named.unit;
        let pillar = forecast
            .effects
            .other_units()
            .find_map(|other| Some((&other.unit, EssentialService::of(&other.unit)?)));
        let reached =
            pillar.map(|(other, pillar)| format!("it takes {other} along, and {}", harm(pillar)));
        would_refuse(&forecast.named, unit)
            .or(reached)
            .is_none_or(|because| !self.leave_out(host, unit, because))
    }

    /// Returns false for a unit that was named, which is never left out.
    pub fn leave_out(&mut self, host: &Host, unit: &UnitId, because: String) -> bool {
        let Some(at) =
            self.chosen_for.iter().position(|finding| finding.unit.as_ref() == Some(unit))
        else {
            return false;
        };
        let advice = format!(
            "It is left out. See `{}`.",
            words::shell_line(&unitscope_on(host, "impact", unit))
        );
        self.findings.push(
            Finding { severity: Severity::Warning, ..self.chosen_for.remove(at) }.advice(advice),
        );
        self.skipped.push(SkippedUnit::new(unit, because));
        true
    }
}

fn why_not(inquiry: &Inquiry, unit: &UnitId, finding: &Finding) -> Option<&'static str> {
    let is_a_connection = || {
        let mut triggers =
            inquiry.dependencies(unit).into_iter().flat_map(|found| found.by(Edge::TriggeredBy));
        triggers.any(|socket| {
            socket.kind() == UnitKind::Socket
                && inquiry.setup(socket).is_some_and(|setup| setup.accepts)
        })
    };
    Some(match EssentialService::of(unit) {
        Some(pillar) => harm(pillar),
        None if unit.kind() == UnitKind::Scope => "a scope cannot be restarted",
        None if is_only_in_strays(inquiry, finding) => {
            "only its orphans or leftovers run old code, and a restart does not bring those back"
        }
        None if inquiry.state(unit)?.active == ActiveState::Activating
            && !inquiry.stop_settings(unit)?.is_daemon() =>
        {
            "it is a one-off job in mid-run"
        }
        None if inquiry.files(unit).is_some_and(UnitFiles::is_transient) => {
            "it is transient, and a restart would run its command once more"
        }
        None if unit.is_instance() && is_a_connection() => {
            "it serves one connection, and ends with that"
        }
        None => return None,
    })
}

/// What only a re-exec or a reboot replaces.
fn beyond_units(inquiry: &Inquiry) -> Vec<Finding> {
    let note = |message: String| Finding::about_host(Code::StaleExecutable, message).only_info();
    let manager = old_code::old_code(inquiry, 1, true).map(|old| {
        note(format!(
            "systemd itself still runs old code, and only a re-exec replaces that: {}.",
            explain(&old)
        ))
        .pids([1])
        .run(as_root(inquiry.host, "systemctl", ["daemon-reexec"]))
    });
    let kernel = inquiry
        .optional(|| inquiry.boot(Manager::System))
        .and_then(|boot| boot.new_kernel.as_ref());
    let kernel = kernel.map(|new| {
        format!("Linux {new} has been installed, and {} runs.", inquiry.host.machine.kernel)
    });
    let is_asked_for = || {
        inquiry
            .optional(|| inquiry.file(&"/run/reboot-required".into()))
            .is_some_and(Option::is_some)
    };
    let reboot = kernel
        .or_else(|| is_asked_for().then(|| "A package has left /run/reboot-required.".into()));
    let reboot = reboot.map(|why| {
        note(format!("{why} Only a reboot helps.")).run(unitscope(
            inquiry.host,
            "impact",
            ["--reboot"],
        ))
    });
    manager.into_iter().chain(reboot).collect()
}
