//! Questions about a service manager as a whole: its jobs, its defaults and its last reload.

use rustc_hash::FxHashMap;
use zbus::ObjectPath;

use super::connection::Systemd;
use super::error::BusError;
use super::object_paths::unit_path;
use super::properties::Value;
use crate::host::{QueuedJob, ResourceLimits, UnitId, limit_value};
use crate::text::Text;

/// A row of ListJobs: the job's ID, unit, type and state, and the paths of the job and the unit.
type JobRow<'a> = (u32, &'a str, &'a str, &'a str, ObjectPath<'a>, ObjectPath<'a>);

impl Systemd {
    /// Returns whether the manager has sent no signal since its units were listed. A cheap call
    /// proves that the manager still answers, and brings in the signals that it sent before.
    pub fn is_unchanged(&mut self) -> Result<bool, BusError> {
        self.manager_property("Version")?;
        Ok(!self.bus.has_signalled)
    }

    /// Returns the queued job of each unit that has one. A job of an unknown type is left out.
    pub fn list_jobs(&mut self) -> Result<FxHashMap<UnitId, QueuedJob>, BusError> {
        let body = self.bus.call(self.route.manager_call("ListJobs").build(&()))?.body();
        let rows = body.deserialize::<Vec<JobRow>>()?.into_iter();
        let jobs = rows.filter_map(|(_, name, kind, state, _, _)| {
            let job = QueuedJob { kind: kind.parse().ok()?, is_running: state == "running" };
            Some((UnitId::new(self.manager, name)?, job))
        });
        Ok(jobs.collect())
    }

    /// Returns the manager's environment block as `NAME=value` lines. The values may be secrets, so
    /// callers keep nothing but PATH.
    pub fn environment(&mut self) -> Result<Vec<Text>, BusError> {
        Ok(self.manager_properties(&["Environment"])?.texts("Environment"))
    }

    /// Returns the resource limits that a service gets by default, without those that this version
    /// does not tell. `max_open_files` is the highest LimitNOFILE that systemd is able to grant.
    pub fn default_limits(&mut self, max_open_files: u64) -> Result<ResourceLimits, BusError> {
        let mut limits = ResourceLimits::new();
        for key in ["LimitNOFILE", "LimitNPROC", "LimitMEMLOCK", "LimitSTACK", "LimitCORE"] {
            let ceiling = if key == "LimitNOFILE" { max_open_files } else { u64::MAX };
            let soft = self.manager_number(&format!("Default{key}Soft"))?;
            let hard = self.manager_number(&format!("Default{key}"))?;
            if let Some((soft, hard)) = soft.zip(hard) {
                limits.push((key.into(), limit_value(soft.min(ceiling), hard.min(ceiling))));
            }
        }
        if let Some(tasks) = self.manager_number("DefaultTasksMax")? {
            limits.push(("TasksMax".into(), limit_value(tasks, tasks)));
        }
        Ok(limits)
    }

    /// Returns when the last daemon-reload began, or else when the boot loaded the units, in
    /// microseconds since the epoch. Returns `None` if this version tells neither.
    pub fn units_loaded_at(&mut self) -> Result<Option<u64>, BusError> {
        let last_reload = self.manager_number("UnitsLoadTimestamp")?;
        Ok(last_reload.max(self.manager_number("UnitsLoadStartTimestamp")?))
    }

    /// Returns whether the manager sets NeedDaemonReload on every unit, whatever its files. From
    /// version 255 it does so after any enable or disable. The root slice is asked, because it
    /// normally has no file that could have changed.
    pub fn flags_all_units_for_reload(&mut self) -> Result<bool, BusError> {
        let reply = self.call_get(&unit_path("-.slice"), "Unit", "NeedDaemonReload");
        Ok(Value::from_reply(reply)?.is_some_and(|value| value.is_true()))
    }

    fn manager_number(&mut self, name: &str) -> Result<Option<u64>, BusError> {
        Ok(self.manager_property(name)?.and_then(|value| value.number()))
    }
}
