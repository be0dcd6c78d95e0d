//! A daemon that is not running, though nothing says so plainly.

use std::time::Duration;

use super::failures;
use crate::forecast::start::conditions_hold;
use crate::host::{
    ActiveState, History, Restart, ServiceResult, ServiceType, Signal, Start, State, StopSettings,
    SubState, UnitId, is_packaged,
};
use crate::impact::findings::starts::fix_by_starting;
use crate::output::finding::{Code, Finding};
use crate::output::fixes::{journal_of, systemctl_on};
use crate::query::Inquiry;
use crate::text::words;
use crate::why::notice::Timeout;

struct Daemon<'d, 'h> {
    inquiry: &'d Inquiry<'h>,
    unit: &'d UnitId,
    state: &'h State,
    settings: &'h StopSettings,
    history: &'h History,
}

pub fn of(inquiry: &Inquiry, unit: &UnitId, is_named: bool) -> Option<Finding> {
    let state = inquiry.state(unit).filter(|state| state.is_loaded())?;
    let (settings, history) = (inquiry.stop_settings(unit), inquiry.history(unit));
    let daemon = Daemon { inquiry, unit, state, settings: settings?, history: history? };
    if let Some(finding) = daemon.start_limit_hit().or_else(|| daemon.crash_loop()) {
        return Some(finding);
    }
    if !daemon.settings.is_daemon() {
        return None;
    }
    daemon.without_process().or_else(|| daemon.skipped()).or_else(|| daemon.left_stopped(is_named))
}

fn last_exit(history: &History) -> String {
    if history.main_killed {
        format!("was killed by {}", Signal(history.main_status))
    } else {
        format!("exited with status {}", history.main_status)
    }
}

fn limit(start: &Start) -> String {
    format!(
        "StartLimitBurst={} in StartLimitIntervalSec={}",
        start.limit_burst,
        words::span(start.limit_interval)
    )
}

impl Daemon<'_, '_> {
    fn ago(&self, at: u64) -> String {
        self.inquiry.host.clock.ago(at)
    }

    fn fix_by(&self, verb: &str, finding: Finding) -> Finding {
        fix_by_starting(
            self.inquiry,
            finding,
            self.unit,
            systemctl_on(self.inquiry.host, verb, self.unit),
        )
    }

    fn restarts_itself(&self) -> bool {
        self.settings.restart != Restart::No
    }

    fn was_told_to_stop(&self) -> bool {
        self.inquiry.run(self.unit).is_some_and(|run| self.history.was_told_to_stop(run))
    }

    /// Nothing will start it.
    fn is_abandoned(&self) -> bool {
        self.state.active.is_down()
            && !self.state.has_job
            && self.inquiry.triggers_of(self.unit).is_empty()
    }

    /// On cgroup v1 systemd can miss that the last process has gone.
    fn only_sits_out_a_timeout(&self) -> bool {
        self.state.active == ActiveState::Deactivating
            && !self.state.has_job
            && !self.restarts_itself()
            && self.inquiry.tree(self.unit).members.is_empty()
            && self.inquiry.triggers_of(self.unit).is_empty()
    }

    fn start_limit_hit(&self) -> Option<Finding> {
        let is_named = matches!(
            self.history.result,
            Some(ServiceResult::StartLimitHit | ServiceResult::StartLimit)
        );
        // A limit hit during automatic restarts keeps the crash's own result.
        let ran_out =
            self.restarts_itself() && self.history.restarts.is_some_and(|count| count > 0);
        if self.state.active != ActiveState::Failed || !(is_named || ran_out) {
            return None;
        }
        let start = self.inquiry.start(self.unit)?;
        let reached_burst = start.limit_burst > 0
            && !start.limit_interval.is_zero()
            && self
                .history
                .restarts
                .is_some_and(|count| count.saturating_add(1) >= start.limit_burst);
        if !is_named && (!reached_burst || self.was_told_to_stop()) {
            return None;
        }
        let message = format!(
            "{} reached its start limit {} ago, and systemd has stopped trying.",
            self.unit,
            self.ago(self.history.became_inactive_at)
        );
        let finding = Finding::new(Code::StartLimitHit, self.unit, message)
            .evidence([format!("The limit is {}.", limit(start))])
            .evidence(failures::down_with_it(self.inquiry, self.unit))
            .evidence(failures::evidence(self.inquiry, self.unit));
        let [reset, start] = ["reset-failed", "start"]
            .map(|verb| words::shell_line(&systemctl_on(self.inquiry.host, verb, self.unit)));
        Some(
            finding
                .run(journal_of(self.inquiry.host, self.unit))
                .advice(format!("Once the cause is fixed: `{reset} && {start}`.")),
        )
    }

    fn crash_loop(&self) -> Option<Finding> {
        const RECENT: Duration = Duration::from_secs(300);
        let restarts =
            self.history.restarts.filter(|count| *count >= 3 && !self.state.active.is_down())?;
        let (start, run) = (self.inquiry.start(self.unit), self.inquiry.run(self.unit));
        let (start, run) = (start?, run?);
        // getty and its kind are restarted after each clean exit, by design.
        let is_by_design = self.settings.service_type == Some(ServiceType::Idle)
            && self.history.result == Some(ServiceResult::Success);
        if is_by_design
            || !self.state.awaits_auto_restart()
                && self.inquiry.host.clock.since(run.started_at) > RECENT
        {
            return None;
        }
        let needed = start.restart_delay.saturating_mul(start.limit_burst);
        let arithmetic = if start.limit_burst == 0 || start.limit_interval.is_zero() {
            "Its start limit is turned off.".to_owned()
        } else {
            let sum = format!(
                "{} x RestartSec={} = {}",
                start.limit_burst,
                words::span(start.restart_delay),
                words::span(needed)
            );
            let outcome = if needed >= start.limit_interval {
                "so it is never reached"
            } else {
                "plus the time that each run lasts, so slow runs never reach it"
            };
            format!("The limit is {}, but that many restarts take {sum}, {outcome}.", limit(start))
        };
        let message = format!(
            "{} is in a crash loop: {restarts} automatic restarts, and it never shows as failed.",
            self.unit
        );
        let is_silent = self.settings.service_type == Some(ServiceType::Notify)
            && failures::last_end(self.inquiry, self.unit)
                .is_some_and(|end| end.timeout == Some(Timeout::Start));
        let hint = is_silent.then(|| {
            "With Type=notify, a start ends only when the daemon sends READY=1.".to_owned()
        });
        let longer = needed.saturating_mul(4).as_secs().max(60);
        let finding = Finding::new(Code::CrashLoop, self.unit, message)
            .evidence(failures::evidence(self.inquiry, self.unit))
            .evidence(hint)
            .evidence(failures::taken_along_by_each_crash(self.inquiry, self.unit))
            .evidence([arithmetic])
            .run(journal_of(self.inquiry.host, self.unit));
        Some(finding.advice(format!(
            "To make it fail visibly, set StartLimitIntervalSec={longer} under [Unit]."
        )))
    }

    fn without_process(&self) -> Option<Finding> {
        if self.state.active != ActiveState::Active
            || !self.inquiry.tree(self.unit).members.is_empty()
            || self.state.has_job
        {
            return None;
        }
        // An init script that only sets something up is `exited` from the start, and never had a daemon.
        let had_one = match self.settings.service_type {
            _ if self.state.sub == SubState::Running => {
                self.inquiry.host.clock.since(self.history.changed_at) > Duration::from_millis(200)
            }
            Some(ServiceType::Notify | ServiceType::NotifyReload | ServiceType::Dbus) => true,
            Some(ServiceType::Forking) => {
                self.history.changed_at > self.history.became_active_at
                    || self.history.main_exited_at != 0
                    || self.inquiry.start(self.unit)?.pid_file.is_some()
            }
            _ => {
                self.history.main_killed
                    || self.history.main_status != 0
                    || self.history.main_exited_at.saturating_sub(self.history.became_active_at)
                        > 60_000_000
            }
        };
        had_one.then(|| {
            let message = format!("{} is active, but its daemon is gone.", self.unit);
            let finding = Finding::new(Code::ActiveWithoutProcess, self.unit, message)
                .evidence([format!("Its cgroup is empty, and its state is {}.", self.state.sub)]);
            self.fix_by("restart", finding).advice(
                "A plain start does nothing while it counts as active. Without RemainAfterExit, systemd would notice.",
            )
        })
    }

    fn skipped(&self) -> Option<Finding> {
        if !self.history.skipped_by_condition
            || self.state.active != ActiveState::Inactive
            || !self.is_abandoned()
        {
            return None;
        }
        let start =
            self.inquiry.start(self.unit).filter(|start| start.exec_condition.is_empty())?;
        let lines: Vec<_> =
            start.conditions.iter().filter(|condition| !condition.is_assert()).collect();
        let holds = !lines.is_empty()
            && conditions_hold(lines.iter().map(|condition| {
                (*condition, self.inquiry.test_of(self.unit, condition, &condition.test))
            }))
            .0?;
        holds.then(|| {
            let message = format!(
                "The start of {} was skipped by a condition that now holds, and nothing will retry it.",
                self.unit
            );
            let finding = Finding::new(Code::SkippedStart, self.unit, message)
                .evidence([format!("{}: true now. Restart= does not apply to a skipped start.", words::list(&lines))]);
            self.fix_by("start", finding)
                .advice("To wait for a file, use a path unit instead of a condition.")
        })
    }

    /// Packages ship one-off jobs as Type=simple, and daemons that leave at once where they have nothing to do.
    fn was_meant_to_exit(&self) -> bool {
        let lasted = Duration::from_micros(
            self.history.left_active_at.saturating_sub(self.history.became_active_at),
        );
        let is_from_a_package = || {
            let first = self.inquiry.files(self.unit).and_then(|found| found.files.first());
            first.is_some_and(|file| {
                is_packaged(&file.path) || file.path.bytes().starts_with(b"/run/")
            })
        };
        lasted < Duration::from_secs(60) && is_from_a_package()
    }

    fn left_stopped(&self, is_named: bool) -> Option<Finding> {
        let history = self.history;
        if history.skipped_by_condition || !self.is_abandoned() && !self.only_sits_out_a_timeout() {
            return None;
        }
        let ended_at = history.became_inactive_at.max(history.left_active_at);
        // What it left behind may have held up the end, and that is another finding.
        let has_succeeded = history.result == Some(ServiceResult::Success)
            || history.result == Some(ServiceResult::Timeout)
                && !history.main_killed
                && history.main_status == 0
                && (self.inquiry.run(self.unit)?.started_at..=history.left_active_at)
                    .contains(&history.main_exited_at);
        let is_signalled = has_succeeded || history.result == Some(ServiceResult::Signal);
        let has_run = history.became_active_at != 0
            && history.became_active_at >= self.inquiry.run(self.unit)?.started_at;
        let mut is_expected = false;
        let how = if ended_at == 0 {
            let message = format!("{} is enabled, but has not been started.", self.unit);
            let note = || {
                self.fix_by(
                    "start",
                    Finding::new(Code::LeftStopped, self.unit, message).only_info(),
                )
            };
            return (is_named && failures::is_enabled(self.inquiry, self.unit)).then(note);
        } else if !has_run && !has_succeeded {
            return None;
        } else if self.was_stopped_on_request() {
            "was stopped".to_owned()
        } else if history.main_killed && is_signalled {
            last_exit(history)
        } else if history.main_status > 128 && Signal(history.main_status - 128).is_clean_exit() {
            format!("exited on {}", Signal(history.main_status - 128))
        } else if has_succeeded {
            is_expected = matches!(self.settings.restart, Restart::No | Restart::OnFailure)
                && self.was_meant_to_exit();
            if history.main_exited_at == 0 {
                "lost its last process"
            } else {
                "exited by itself with status 0,"
            }
            .into()
        } else {
            return None;
        };
        if is_expected && !is_named {
            return None;
        }
        let is_wanted_on_demand = self.inquiry.start(self.unit)?.bus_activated
            || self.inquiry.dependencies(self.unit)?.stop_when_unneeded;
        if is_wanted_on_demand || !*self.inquiry.enabled(self.unit)? {
            return None;
        }
        let (unit, ago) = (self.unit, self.ago(ended_at));
        let message = format!("{unit} is enabled, but {how} {ago} ago, and nothing will start it.");
        let finding = self.explain_why_it_is_down(Finding::new(Code::LeftStopped, unit, message));
        Some(if is_expected { finding.only_info() } else { finding })
    }

    fn explain_why_it_is_down(&self, finding: Finding) -> Finding {
        const ON_TYPES: &str = "A daemon that puts itself in the background needs Type=forking and PIDFile=. A one-off job needs Type=oneshot.";
        let (inquiry, unit) = (self.inquiry, self.unit);
        let policy = self
            .restarts_itself()
            .then(|| format!("Restart={} does not apply here.", self.settings.restart));
        let has_failed = self.state.active == ActiveState::Failed;
        let last_words = match (has_failed, self.was_told_to_stop()) {
            (true, _) => failures::evidence(inquiry, unit),
            (false, false) => failures::last_lines(inquiry, unit),
            (false, true) => Vec::new(),
        };
        let finding = finding
            .evidence(policy)
            .evidence(failures::down_with_it(inquiry, unit))
            .evidence(last_words);
        let finding =
            self.fix_by("start", finding).advice("If it is meant to stay down, disable it.");
        let has_left = !has_failed && !self.history.main_killed && !self.was_told_to_stop();
        if has_left { finding.advice(ON_TYPES) } else { finding }
    }

    /// RuntimeMaxSec, and a daemon that announces its own end, look like a request on the bus.
    fn was_stopped_on_request(&self) -> bool {
        let has_failed = self.state.active == ActiveState::Failed;
        self.was_told_to_stop()
            && (!has_failed
                || failures::last_end(self.inquiry, self.unit).is_none_or(|end| end.job.is_some()))
    }
}
