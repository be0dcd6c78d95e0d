//! Questions about a manager's units: which there are, what they are called and where they run.

use std::str::FromStr;

use zbus::ObjectPath;

use super::connection::Systemd;
use super::error::BusError;
use super::object_paths::unit_path;
use super::properties::{PropertyNames, UnitInterface, Value};
use crate::host::{Fact, State, UnitId};
use crate::text::Text;

/// A row of the reply to ListUnits.
type UnitRow<'a> = (
    &'a str,        // name
    &'a str,        // description
    &'a str,        // load state
    &'a str,        // active state
    &'a str,        // sub-state
    &'a str,        // followed unit
    ObjectPath<'a>, // unit's path
    u32,            // job's ID, or 0
    &'a str,        // job's type
    ObjectPath<'a>, // job's path
);

impl Systemd {
    /// Returns every loaded unit with its state. A state that unitscope does not know fails only
    /// the fact of its own unit.
    pub fn list_units(&mut self) -> Result<Vec<(UnitId, Fact<State>)>, BusError> {
        // The flag is cleared first, so that a signal during the call marks this list as outdated.
        self.bus.has_signalled = false;
        let body = self.bus.call(self.route.manager_call("ListUnits").build(&()))?.body();
        let rows = body.deserialize::<Vec<UnitRow>>()?.into_iter();
        let units = rows.filter_map(|(name, _, load, active, sub, _, _, job_id, _, _)| {
            let state = Fact::from(parse_state(load, active, sub, job_id));
            Some((UnitId::new(self.manager, name)?, state))
        });
        Ok(units.collect())
    }

    /// Returns the unit that a name or an alias stands for, which systemd loads if need be. systemd
    /// answers for any name, with defaults, so a unit that does not exist is turned into `None`.
    pub fn look_up(&mut self, name: &UnitId) -> Result<Option<(UnitId, State)>, BusError> {
        const PROPERTIES: [&str; 4] = ["Id", "LoadState", "ActiveState", "SubState"];
        let names = PROPERTIES.map(|property| (UnitInterface::Generic, property));
        let values = self.unit_properties(name, names.into())?;
        let [id, load, active, sub] =
            PROPERTIES.map(|property| values.text(property).unwrap_or_default());

        let state = parse_state(load.as_str(), active.as_str(), sub.as_str(), NO_JOB)?;
        let id = UnitId::new(self.manager, id.as_str())
            .ok_or_else(|| BusError::Protocol(format!("'{id}' is not a unit name")))?;
        Ok(if state.exists() { Some((id, state)) } else { None })
    }

    /// Returns each of the units that has a cgroup, with the path of that cgroup.
    pub fn control_groups(&mut self, units: &[&UnitId]) -> Result<Vec<(UnitId, Text)>, BusError> {
        let answers = self.query_units(&same_query_for_each(
            units,
            UnitInterface::TypeSpecific,
            "ControlGroup",
        ))?;
        let paths = units.iter().zip(answers).filter_map(|(unit, values)| {
            Some(((*unit).clone(), values.ok()?.text("ControlGroup")?))
        });
        Ok(paths.collect())
    }

    /// Returns every alias of the units, each paired with the unit that it stands for.
    pub fn aliases(&mut self, units: &[&UnitId]) -> Result<Vec<(UnitId, UnitId)>, BusError> {
        let answers =
            self.query_units(&same_query_for_each(units, UnitInterface::Generic, "Names"))?;
        let mut aliases = Vec::new();
        for (unit, values) in units.iter().zip(answers) {
            let names = values.iter().flat_map(|values| values.units("Names", self.manager));
            aliases.extend(names.filter(|name| name != *unit).map(|name| (name, (*unit).clone())));
        }
        Ok(aliases)
    }

    /// Returns the value that systemd has loaded for a directive, as a unit file would write it.
    /// Returns `None` if the unit has no such property, or if the value has no simple form.
    pub fn value_in_force(&mut self, unit: &UnitId, key: &str) -> Result<Option<String>, BusError> {
        let property = property_for_directive(key);
        for interface in [unit.kind().section(), "Unit"] {
            let reply = self.call_get(&unit_path(unit.name()), interface, &property);
            if let Some(value) = Value::from_reply(reply)? {
                return Ok(value.to_setting(&property));
            }
        }
        Ok(None)
    }
}

/// The job ID that systemd gives for a unit without a job.
const NO_JOB: u32 = 0;

/// Returns the queries that ask each unit for the same one property.
fn same_query_for_each<'a>(
    units: &[&'a UnitId],
    interface: UnitInterface,
    property: &'static str,
) -> Vec<(&'a UnitId, PropertyNames)> {
    units.iter().map(|unit| (*unit, vec![(interface, property)])).collect()
}

/// Returns the D-Bus property for a directive. A time that ends in "Sec" has a property in "USec".
fn property_for_directive(key: &str) -> String {
    match (key, key.strip_suffix("Sec")) {
        ("StartLimitInterval", _) => "StartLimitIntervalUSec".to_owned(),
        ("TimeoutSec", _) => "TimeoutStopUSec".to_owned(),
        (_, Some(stem)) => format!("{stem}USec"),
        (_, None) => key.to_owned(),
    }
}

fn parse_state(load: &str, active: &str, sub: &str, job_id: u32) -> Result<State, BusError> {
    Ok(State {
        load: parse_keyword("LoadState", load)?,
        active: parse_keyword("ActiveState", active)?,
        sub: parse_keyword("SubState", sub)?,
        has_job: job_id != NO_JOB,
    })
}

fn parse_keyword<T: FromStr>(property: &'static str, word: &str) -> Result<T, BusError> {
    word.parse().map_err(|_| BusError::UnknownKeyword { property, word: word.into() })
}
