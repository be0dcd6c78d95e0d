//! Promoting a daemon. The handover is left to a detached helper, so that nothing that ends this command can leave the
//! daemon down.

use std::io::{self, BufRead, BufReader, Write};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;

use super::handover::{HandoverMessage, HandoverRequest};
use super::plan::{Promotion, files_of};
use super::service_file::environment;
use crate::actions::Actor;
use crate::actions::common::connection::POLL;
use crate::actions::common::helper;
use crate::actions::common::install::{self, IfPresent};
use crate::actions::rescue::plan::MovePlan;
use crate::actions::rescue::run::IfGone;
use crate::collect::environment_of;
use crate::collect::liveness::is_alive;
use crate::forecast::start::{self, StartVerdict};
use crate::host::{Behaviour, Manager, ProcessId, UnitId};
use crate::impact::wording;
use crate::query::{ErrorCode, Refusal};
use crate::store::rescues;
use crate::text::{Text, explain, words};

impl Actor<'_> {
    pub fn promote(&mut self, promotion: &Promotion) -> Result<(), Refusal> {
        match &promotion.shelter {
            Some(shelter) => self.promote_at_boot(promotion, shelter),
            None => self.have_handed_over(promotion),
        }
    }

    fn promote_at_boot(
        &mut self,
        promotion: &Promotion,
        shelter: &MovePlan,
    ) -> Result<(), Refusal> {
        let (unit, root) = (&promotion.unit, promotion.family[0]);
        let label = self.collector.host.label(root.pid);
        let earlier = self
            .collector
            .ask(|inquiry| crate::query::rescues::rescue_of(inquiry, root.pid).cloned())
            .value;
        self.install_service(unit, &promotion.text, root)?;
        self.report.changed = true;
        self.record("promote", Some(unit), &[root.pid], &format!("wrote and enabled {unit}, which starts {label} at the next boot; it has not been tried"));
        self.relocate(shelter, IfGone::Fail)?;
        // The scope that it has left is gone, and its ties are still to the unit that it was rescued from.
        let scope = &shelter.scopes[0].unit;
        let record =
            rescues::read_all().ok().and_then(|records| records.get(scope)?.get().cloned());
        if let Some((mut record, earlier)) = record.zip(earlier) {
            record.origins = earlier.origins;
            let _ = rescues::write(&record);
        }
        Ok(())
    }

    /// Writes, enables and loads the service, and examines its start. After an error nothing is left of it.
    /// Returns the daemon's environment.
    pub fn install_service(
        &mut self,
        unit: &UnitId,
        text: &str,
        daemon: ProcessId,
    ) -> Result<Vec<(Text, Text)>, Refusal> {
        let host = &self.collector.host;
        let variables = environment_of(host, daemon.pid).map_err(|why| {
            Refusal::new(
                ErrorCode::Unreadable,
                format!("the environment of PID {}: {why}", daemon.pid),
            )
        })?;
        if !is_alive(daemon) {
            return Err(Refusal::new(
                ErrorCode::NoSuchProcess,
                format!("PID {} has ended since the plan", daemon.pid),
            ));
        }
        let is_lenient = host.manager(Manager::System).is_some_and(|info| {
            Behaviour::of(&host.machine, info).takes_control_characters_in_variables()
        });
        let (assignments, left_out) = environment::file(&variables, is_lenient);
        if !left_out.is_empty() {
            (self.progress)(&format!(
                "Leaving out {}: systemd takes no such value",
                words::list(&left_out)
            ));
        }
        (self.progress)(&format!("Writing and enabling {unit}"));
        let [file, variables_file, link] = files_of(unit);
        let mut note = |path: &Text| self.report.files.push(path.clone());
        let written = install::write(&file, text, 0o644, IfPresent::Fail)
            .map(|()| note(&file))
            .and_then(|()| install::write(&variables_file, &assignments, 0o600, IfPresent::Fail))
            .map(|()| note(&variables_file))
            .and_then(|()| install::link(&link, &file))
            .map(|()| note(&link));
        match written.and_then(|()| self.load_unit_files()).and_then(|()| self.examine_start(unit))
        {
            Ok(()) => Ok(variables),
            Err(error) => {
                self.remove_files()?;
                Err(Refusal { message: format!("{error}. Nothing was changed"), ..error })
            }
        }
    }

    fn examine_start(&mut self, unit: &UnitId) -> Result<(), Refusal> {
        let problem = self.collector.ask(|inquiry| match inquiry.state(unit) {
            Some(state) if state.is_loaded() && inquiry.enabled(unit) == Some(&true) => {
                match start::examine_at_boot(inquiry, unit).prognosis() {
                    StartVerdict::Fails(_, obstacle) => {
                        Some(wording::start::obstacle(inquiry.host, obstacle))
                    }
                    StartVerdict::Runs | StartVerdict::Open(_) | StartVerdict::Unread(_) => None,
                }
            }
            Some(state) => Some(format!("systemd has it as {}, and not as enabled", state.load)),
            None => Some("systemd has not loaded it".into()),
        });
        problem.value.map_or(Ok(()), |why| {
            Err(Refusal::new(ErrorCode::CannotStart, format!("{unit} could not start: {why}")))
        })
    }

    /// Those that this action has written.
    pub fn remove_files(&mut self) -> Result<(), Refusal> {
        let had_any = !self.report.files.is_empty();
        while let Some(path) = self.report.files.last() {
            install::remove(path).inspect_err(|_| self.report.changed = true)?;
            self.report.files.pop();
        }
        // Without its file systemd cannot start it again, whenever it learns of that.
        if had_any {
            let _ = self.load_unit_files();
        }
        Ok(())
    }

    fn have_handed_over(&mut self, promotion: &Promotion) -> Result<(), Refusal> {
        let failed = |error: io::Error| {
            Refusal::new(ErrorCode::Helper, format!("{}. Nothing was changed", explain(&error)))
        };
        let (mut line, theirs) = UnixStream::pair().map_err(failed)?;
        helper::spawn(&["hand-over".into()], OwnedFd::from(theirs).into()).map_err(failed)?;
        self.check_interrupt(|| "nothing was changed".into())?;
        let order = serde_json::to_string(&HandoverRequest::of(promotion, &self.who))
            .map_err(|error| failed(error.into()))?;
        line.set_read_timeout(Some(POLL))
            .and_then(|()| writeln!(line, "{order}"))
            .map_err(failed)?;
        self.collector.disconnect();
        self.report.changed = true;
        let (mut reader, mut said) = (BufReader::new(line), Vec::new());
        loop {
            match reader.read_until(b'\n', &mut said) {
                Err(error)
                    if matches!(
                        error.kind(),
                        io::ErrorKind::WouldBlock | io::ErrorKind::TimedOut
                    ) =>
                {
                    self.check_interrupt(|| {
                        "the handover goes on by itself; `journalctl -t unitscope` has its result"
                            .into()
                    })?;
                }
                _ => match serde_json::from_slice(&std::mem::take(&mut said)) {
                    Ok(HandoverMessage::Progress(step)) => (self.progress)(&step),
                    Ok(HandoverMessage::Outcome(outcome)) => {
                        return outcome.fill_in(&mut self.report);
                    }
                    Err(_) => {
                        let unit = &promotion.unit;
                        return Err(Refusal::new(
                            ErrorCode::Helper,
                            format!(
                                "the helper ended in the middle of the handover; see `systemctl status {unit}`, and start it if the daemon is down"
                            ),
                        ));
                    }
                },
            }
        }
    }
}
