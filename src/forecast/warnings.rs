//! The findings that a forecast gives rise to.

use std::collections::BTreeMap;

use super::propagation::{Course, Touch};
use super::stop::Event;
use super::ties::Ties;
use super::{Action, Fate, Forecast, Outcome};
use crate::findings::finding::{self, Code, Finding, argv, systemctl_on, unitscope_on};
use crate::host::{Pid, UnitId};
use crate::query::Inquiry;
use crate::query::roles::Role;
use crate::text::{Text, words};

pub(super) fn of(course: &Course, forecast: &Forecast, ties: &Ties) -> Vec<Finding> {
    let (q, unit, action) = (course.q, &forecast.unit, forecast.action);
    let mut findings = Vec::new();
    if let Some(why) = &forecast.refusal {
        let finding = Finding::new(
            Code::Refused,
            unit,
            format!("systemd would refuse to {action} {unit}: {why}."),
        );
        findings.push(finding.run(systemctl_on("status", unit)));
    }
    let mut by_unit: BTreeMap<&UnitId, Vec<Pid>> = BTreeMap::new();
    for process in victims(q, forecast)
        .into_iter()
        .filter_map(|pid| q.host.process(pid))
    {
        by_unit.entry(&process.unit).or_default().push(process.pid);
    }
    findings.extend(
        by_unit
            .into_iter()
            .map(|(home, roots)| kills_orphans(q, home, &roots, &format!("A {action} of {unit}"))),
    );
    findings.extend(package_managers(q, forecast));
    findings.extend(caller(q, forecast));
    let populated: Vec<_> = forecast
        .units
        .iter()
        .filter(|other| !q.host.members(&other.unit).is_empty())
        .collect();
    if !populated.is_empty() {
        let names: Vec<&str> = populated.iter().map(|other| other.unit.name()).collect();
        let finding = Finding::new(
            Code::OtherUnitsAffected,
            unit,
            format!("A {action} of {unit} also reaches {}.", words::list(&names)),
        );
        let evidence = populated
            .iter()
            .map(|other| format!("{}: {}.", other.effect, other.because));
        findings.push(
            finding
                .evidence(evidence)
                .advice("Make sure that those can go down now."),
        );
    }
    for touch in course
        .touches
        .iter()
        .filter(|touch| touch.unit.manager == unit.manager)
    {
        findings.extend(slow_stop(q, touch));
        findings.extend(
            touch
                .prospect
                .iter()
                .flat_map(|prospect| prospect.findings.clone()),
        );
        if !course.scenario.only_this_unit {
            findings.extend(host_action(q, touch));
        }
    }
    findings.extend(hazards(q, &forecast.processes, unit));
    for (pid, remover) in &ties.lose_ipc {
        let message = format!(
            "{} loses its shared memory and semaphores when {remover} stops (RemoveIPC or DynamicUser).",
            q.label(*pid)
        );
        findings.push(
            Finding::new(Code::RemovedIpc, remover, message)
                .pids([*pid])
                .advice("Restart it under a unit of its own, with a user of its own."),
        );
    }
    finding::sort(&mut findings);
    findings
}

/// The roots of the orphan and leftover trees in `unit` that are worth saving, if `is_hit` says that they end.
pub fn victims_in(q: &Inquiry, unit: &UnitId, is_hit: impl Fn(Pid) -> bool) -> Vec<Pid> {
    let tree = q.tree(unit);
    let roots = q.stray_roots(unit);
    if roots.is_empty() {
        return Vec::new();
    }
    let duplicates = q.duplicates(unit);
    let is_worth_saving = |root: Pid| {
        let family = q.subtree(root, |pid| tree.get(pid).is_some());
        // A wrapper such as mysqld_safe descends from no main process because the main process descends from it.
        let wraps_main = family.iter().any(|pid| {
            tree.get(*pid)
                .is_some_and(|member| member.role == Role::Main)
        });
        let is_shell = q
            .host
            .stat(root)
            .is_some_and(|stat| matches!(stat.name.keyword(), "sh" | "bash" | "dash"));
        let is_duplicate = duplicates
            .iter()
            .any(|(duplicate, _)| *duplicate == root || is_shell && family.contains(duplicate));
        !wraps_main && !is_duplicate && family.into_iter().any(&is_hit)
    };
    roots
        .into_iter()
        .map(|root| root.pid)
        .filter(|root| is_worth_saving(*root))
        .collect()
}

pub fn victims(q: &Inquiry, forecast: &Forecast) -> Vec<Pid> {
    let hit = forecast
        .processes
        .iter()
        .filter(|outcome| outcome.is_targeted && outcome.role.is_stray());
    let mut homes: Vec<&UnitId> = hit
        .filter_map(|outcome| Some(&q.host.process(outcome.pid)?.unit))
        .collect();
    homes.sort_unstable();
    homes.dedup();
    homes
        .into_iter()
        .flat_map(|home| {
            victims_in(q, home, |pid| {
                forecast
                    .outcome(pid)
                    .is_some_and(|outcome| outcome.is_targeted)
            })
        })
        .collect()
}

pub fn kills_orphans(q: &Inquiry, unit: &UnitId, roots: &[Pid], cause: &str) -> Finding {
    let message = format!(
        "{cause} ends {}, which {} not part of it.",
        q.labels(roots),
        words::agree(roots, "is", "are")
    );
    let describe = |pid: &Pid| {
        let parent = q.host.stat(*pid).map_or(0, |stat| stat.ppid);
        format!(
            "{}: {}, {}, PPID {parent}, but still in the cgroup of {}.",
            q.label(*pid),
            q.role(*pid),
            q.how_started(*pid).0,
            unit.name()
        )
    };
    let first = roots.first().copied().unwrap_or_default();
    let name: String = words::short_program(&q.program(first))
        .chars()
        .take_while(|c| *c != '.')
        .filter(|c| c.is_ascii_alphanumeric() || *c == '-')
        .take(32)
        .collect();
    Finding::new(Code::RestartKillsOrphans, unit, message)
        .pids(roots.iter().copied())
        .evidence(roots.iter().map(describe))
        .run(argv("unitscope move", roots))
        .advice(format!("For good, give it a service (`unitscope unit-file {first}`), or replace `nohup COMMAND &` with `systemd-run --unit={} COMMAND`.", if name.is_empty() { "NAME" } else { &name }))
        .advice("KillMode=process would also spare it, at a cost: every restart then leaves old workers behind.")
}

pub fn package_managers(q: &Inquiry, forecast: &Forecast) -> Option<Finding> {
    // sshd leaves its connections alone when it ends, and every upgrade by hand descends from it.
    let is_only_under_sshd = |outcome: &Outcome| {
        let signalled = || {
            q.host.ancestors(outcome.pid).filter(|pid| {
                forecast
                    .outcome(*pid)
                    .is_some_and(|ancestor| ancestor.is_targeted)
            })
        };
        !outcome.is_targeted
            && outcome.risks.iter().all(|risk| risk.code.is_none())
            && signalled().next().is_some()
            && signalled().all(|pid| {
                q.host
                    .stat(pid)
                    .is_some_and(|stat| stat.name.keyword() == "sshd")
            })
    };
    let is_endangered = |outcome: &&Outcome| {
        outcome.fate <= Fate::AtRisk
            && q.is_package_manager(outcome.pid)
            && !is_only_under_sshd(outcome)
    };
    let endangered: Vec<&Outcome> = forecast.processes.iter().filter(is_endangered).collect();
    let pids: Vec<Pid> = endangered.iter().map(|outcome| outcome.pid).collect();
    let evidence = endangered
        .iter()
        .map(|outcome| format!("{}: {}.", q.label(outcome.pid), outcome.reason));
    Some(
        package_manager_inside(
            q,
            &forecast.unit,
            &pids,
            &format!("A {} of {}", forecast.action, forecast.unit),
        )?
        .evidence(evidence),
    )
}

pub fn package_manager_inside(
    q: &Inquiry,
    unit: &UnitId,
    pids: &[Pid],
    cause: &str,
) -> Option<Finding> {
    let command: Vec<Text> = q
        .command(*pids.first()?)
        .into_iter()
        .flat_map(|command| command.args().take(64))
        .map(Text::from)
        .collect();
    let message = format!(
        "{cause} would cut off {} and could leave packages half-configured.",
        q.labels(pids)
    );
    Some(
        Finding::new(Code::PackageManagerInside, unit, message)
            .pids(pids.iter().copied())
            .run([argv("systemd-run --unit=package-upgrade --collect --", [""; 0]), command].concat())
            .advice("Let this run finish first, then use that line next time. With --scope it would still be the agent's child."),
    )
}

pub fn caller(q: &Inquiry, forecast: &Forecast) -> Option<Finding> {
    let caller = q.host.machine.caller?;
    let session = q.host.stat(caller)?.session;
    let shells = q.host.ancestors(caller).take_while(|pid| {
        q.host
            .stat(*pid)
            .is_some_and(|stat| stat.session == session && !q.is_service_manager(*pid))
    });
    let is_cut_off = |outcome: &&Outcome| {
        outcome.is_targeted
            || outcome.pid == caller
                && outcome
                    .risks
                    .iter()
                    .any(|risk| matches!(risk.code, Some(Code::Terminal | Code::BrokenPipe)))
    };
    let hit = std::iter::once(caller)
        .chain(shells)
        .filter_map(|pid| forecast.outcome(pid))
        .find(is_cut_off)?;
    let message = format!(
        "You are inside: a {} of {} takes down this command, its shell or its terminal.",
        forecast.action, forecast.unit
    );
    Some(
        Finding::new(Code::CallerInside, &forecast.unit, message)
            .pids([hit.pid])
            .evidence([format!("{}: {}.", q.label(hit.pid), hit.reason)])
            .run(unitscope_on(forecast.action.into(), &forecast.unit))
            .advice("That steps out of the unit first, and records the result in the journal."),
    )
}

fn slow_stop(q: &Inquiry, touch: &Touch) -> Option<Finding> {
    let stop = touch.stop.as_ref()?;
    let holding = stop.timeline.iter().find_map(|(_, event)| {
        if let Event::Timeout(pids) | Event::Hang(pids) = event {
            Some(pids)
        } else {
            None
        }
    })?;
    let ignored = stop
        .treatments
        .iter()
        .filter(|found| holding.contains(&found.pid))
        .find_map(|found| {
            found
                .signals
                .first()
                .filter(|_| found.ending != super::stop::Ending::Killed(found.signals[0]))
        });
    let cause = match ignored {
        Some(signal) => format!(
            "{} {} {signal}",
            q.labels(holding),
            words::agree(holding, "ignores", "ignore")
        ),
        None if holding.is_empty() => {
            "a socket unit does not notice that its processes have gone".into()
        }
        None => format!(
            "it waits for {}, which it does not signal",
            q.labels(holding)
        ),
    };
    let length = if stop.hangs {
        "never ends".to_owned()
    } else {
        format!("takes {}", words::span(stop.at_least))
    };
    let finding = Finding::new(
        Code::SlowStop,
        touch.unit,
        format!("The stop of {} {length}: {cause}.", touch.unit),
    );
    Some(
        finding
            .pids(holding.iter().copied())
            .advice("Move or end what holds it up first."),
    )
}

fn host_action(q: &Inquiry, touch: &Touch) -> Option<Finding> {
    let (unit, dependencies) = (touch.unit, q.dependencies(touch.unit)?);
    let was_running = touch.stops() && q.state(unit).is_some_and(|state| !state.has_stopped());
    let may_fail =
        touch.is_started() || was_running && touch.stop.as_ref().is_none_or(|stop| stop.may_fail);
    let is_near_limit = touch
        .prospect
        .iter()
        .flat_map(|prospect| &prospect.findings)
        .any(|finding| finding.code == Code::StartLimitNear);
    let (key, action, when) = [
        (
            "SuccessAction",
            dependencies
                .success_action
                .as_ref()
                .filter(|_| was_running || touch.is_started()),
            "when it becomes inactive, even in the middle of a restart",
        ),
        (
            "FailureAction",
            dependencies.failure_action.as_ref().filter(|_| may_fail),
            "if its stop times out or its start fails",
        ),
        (
            "StartLimitAction",
            is_near_limit
                .then(|| q.start(unit)?.limit_action.as_ref())
                .flatten(),
            "if its start limit is spent",
        ),
    ]
    .into_iter()
    .find_map(|(key, action, when)| Some((key, action?, when)))?;
    let what = if unit.manager.uid().is_some() {
        "the user's manager"
    } else {
        "the host"
    };
    let finding = Finding::new(
        Code::HostAction,
        unit,
        format!("{unit} has {key}={action}, which takes {what} down {when}."),
    );
    Some(finding.advice(format!(
        "Set {key}=none in a drop-in and reload first, unless that is what you want."
    )))
}

/// One finding for each kind of tie, over the processes that have it.
pub fn hazards<'o>(
    q: &Inquiry,
    outcomes: impl IntoIterator<Item = &'o Outcome>,
    unit: &UnitId,
) -> Vec<Finding> {
    let mut by_code: BTreeMap<Code, Vec<(Pid, &super::ties::Risk)>> = BTreeMap::new();
    for outcome in outcomes {
        for (code, risk) in outcome
            .risks
            .iter()
            .filter_map(|risk| Some((risk.code?, risk)))
        {
            by_code.entry(code).or_default().push((outcome.pid, risk));
        }
    }
    let describe = |(code, risks): (Code, Vec<(Pid, &super::ties::Risk)>)| {
        let sentence =
            |(pid, risk): &(Pid, &super::ties::Risk)| format!("{}: {}.", q.label(*pid), risk.cause);
        let mut pids: Vec<Pid> = risks.iter().map(|(pid, _)| *pid).collect();
        pids.dedup();
        let finding = Finding::new(code, unit, sentence(&risks[0]))
            .evidence(risks[1..].iter().map(sentence))
            .pids(pids);
        finding.advice(match code {
            Code::BrokenPipe if risks.iter().all(|(_, risk)| risk.pipe.is_some()) => "Move it with --drain (d in a plan on the screen), which keeps a reader on the pipe and sends the output to the journal.",
            Code::RuntimeDirectory => "Set RuntimeDirectoryPreserve=yes in a drop-in and reload, or restart the process under a unit of its own.",
            Code::StopCommand => "Read that command. If it picks processes by name or by PID file, a move does not protect them.",
            _ => "A move does not help. Restart the process under a unit of its own (`unitscope unit-file PID`).",
        })
    };
    by_code.into_iter().map(describe).collect()
}

impl Forecast {
    pub fn has(&self, code: Code) -> bool {
        self.findings.iter().any(|finding| finding.code == code)
    }

    /// "Restart" or "Stop".
    pub fn title(&self) -> &'static str {
        if self.action == Action::Restart {
            "Restart"
        } else {
            "Stop"
        }
    }
}
