//! `impact`, for each kind of event.

use super::arguments::ImpactArguments;
use super::{ExitStatus, Invocation};
use crate::forecast::scenario::Action;
use crate::host::UnitId;
use crate::impact::batch::{BatchForecast, UnitSelection};
use crate::impact::job::Forecast;
use crate::impact::reboot::RebootForecast;
use crate::impact::report::{self, batch, forecast, reboot};
use crate::query::{ErrorCode, Refusal, names};

fn usage(message: impl Into<String>) -> Refusal {
    Refusal::new(ErrorCode::Usage, message)
}

/// The one name, unless there are several or it is a pattern.
pub(super) fn only_name(typed: &[String]) -> Option<&str> {
    match typed {
        [only] if !names::is_a_pattern(only) => Some(only),
        _ => None,
    }
}

impl Invocation<'_> {
    pub(super) fn impact(&mut self, asked: &ImpactArguments) -> Result<ExitStatus, Refusal> {
        let subject = &asked.subject;
        match (only_name(&subject.units), &subject.logout) {
            _ if subject.reboot => self.of_a_reboot(asked, None),
            (_, Some(who)) => self.of_a_logout(asked, who.as_deref()),
            (Some(typed), None) => self.of_one_unit(asked, typed),
            (None, None) if asked.kill_mode.is_some() => {
                Err(usage("--kill-mode takes one unit, by its name"))
            }
            (None, None) if subject.stale && asked.action != Action::Restart => {
                Err(usage("--stale is for a restart, which alone loads new code"))
            }
            (None, None) => self.of_several(asked),
        }
    }

    /// `--stale` is all that comes without a name.
    pub(super) fn choose(&mut self, typed: &[String]) -> Result<UnitSelection, Refusal> {
        let manager = self.manager()?;
        if typed.is_empty() {
            return Ok(UnitSelection::Stale(manager));
        }
        self.source
            .ask(|inquiry| names::resolve_all(inquiry, manager, typed))
            .value
            .map(UnitSelection::Named)
    }

    fn of_one_unit(&mut self, asked: &ImpactArguments, typed: &str) -> Result<ExitStatus, Refusal> {
        let unit = self.resolve(typed)?;
        if asked.kill_mode.is_some() && !unit.kind().has_kill_mode() {
            return Err(usage(format!(
                "{unit} has no KillMode; each unit that it reaches has its own"
            )));
        }
        if unit.is_a_way_down() && asked.action == Action::Restart {
            return self.of_a_reboot(asked, Some(&unit));
        }
        let answer = self.source.ask(|inquiry| {
            Forecast::under_kill_mode(inquiry, &unit, asked.action, asked.kill_mode)
        });
        let host = self.source.host();
        self.answer(
            &answer.unread,
            || report::json::forecast(host, &answer.value),
            || forecast::whole(host, &answer.value),
        )?;
        Ok(ExitStatus::of(&answer.value.findings, &asked.ignore, &answer.unread))
    }

    fn of_several(&mut self, asked: &ImpactArguments) -> Result<ExitStatus, Refusal> {
        let choice = self.choose(&asked.subject.units)?;
        let answer =
            self.source.ask(|inquiry| BatchForecast::foresee(inquiry, &choice, asked.action));
        let (host, is_complete) = (self.source.host(), answer.unread.is_empty());
        self.answer(
            &answer.unread,
            || batch::json(host, &answer.value, choice.first_named(), is_complete),
            || batch::whole(host, &answer.value, is_complete),
        )?;
        Ok(ExitStatus::of(&answer.value.findings, &asked.ignore, &answer.unread))
    }

    fn of_a_logout(
        &mut self,
        asked: &ImpactArguments,
        who: Option<&str>,
    ) -> Result<ExitStatus, Refusal> {
        let answer = self.source.ask(|inquiry| Forecast::of_logout(inquiry, who));
        let (host, forecast) = (self.source.host(), answer.value?);
        self.answer(
            &answer.unread,
            || report::json::forecast(host, &forecast),
            || forecast::whole(host, &forecast),
        )?;
        Ok(ExitStatus::of(&forecast.findings, &asked.ignore, &answer.unread))
    }

    /// `named` is reboot.target or its like, if that is how it was asked for.
    fn of_a_reboot(
        &mut self,
        asked: &ImpactArguments,
        named: Option<&UnitId>,
    ) -> Result<ExitStatus, Refusal> {
        let answer = self.source.ask(RebootForecast::of);
        let host = self.source.host();
        let as_json = || {
            let mut body = reboot::json(host, &answer.value);
            body["unit"] = named.map(UnitId::name).into();
            body
        };
        self.answer(&answer.unread, as_json, || reboot::whole(host, &answer.value))?;
        // `impact x && systemctl restart x` must never take the host down.
        Ok(if named.is_some() {
            ExitStatus::Warned
        } else {
            ExitStatus::of(&answer.value.findings, &asked.ignore, &answer.unread)
        })
    }
}
