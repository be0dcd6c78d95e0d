//! Reading units' properties. What makes up each fact is in `readings`, `limits` and `triggers`.

use super::bus::BusError;
use super::manager::{PropertyInterface, PropertyRequest, Systemd};
use super::properties::Properties;
use crate::host::{Clock, Fact, Manager, State, Unit, UnitId};
use crate::text::Text;

/// A fact that is read from a unit's properties.
pub trait FromProperties: Sized {
    #[doc(hidden)]
    fn ask(unit: &Unit, query: &mut PropertyPlan);
    #[doc(hidden)]
    fn parse(unit: &UnitId, found: &PropertyValues) -> Option<Self>;
}

pub struct PropertyPlan {
    pub(super) query: PropertyRequest,
    /// Of the manager.
    version: u32,
}

impl PropertyPlan {
    pub(super) fn unit(&mut self, names: &'static str) -> &mut Self {
        self.query.extend(names.split_whitespace().map(|name| (PropertyInterface::Unit, name)));
        self
    }

    pub(super) fn kind(&mut self, names: &'static str) -> &mut Self {
        self.query.extend(names.split_whitespace().map(|name| (PropertyInterface::Kind, name)));
        self
    }

    /// For the places that properties had before systemd moved them, the last in 236.
    pub(super) fn is_old(&self) -> bool {
        self.version < 240
    }
}

pub struct PropertyValues {
    properties: Properties,
    pub(super) clock: Clock,
}

impl std::ops::Deref for PropertyValues {
    type Target = Properties;

    fn deref(&self) -> &Properties {
        &self.properties
    }
}

impl Systemd {
    fn asking(&self) -> PropertyPlan {
        PropertyPlan { query: PropertyRequest::new(), version: self.info.version }
    }

    pub fn read<T: FromProperties>(
        &mut self,
        units: &[&Unit],
        clock: Clock,
    ) -> Result<Vec<Fact<T>>, BusError> {
        let mut facts = Vec::with_capacity(units.len());
        // In portions, so that a thousand units' raw values are never held at once.
        for portion in units.chunks(64) {
            let ask = |unit: &Unit| {
                let mut asking = self.asking();
                T::ask(unit, &mut asking);
                asking.query
            };
            let queries: Vec<(&UnitId, PropertyRequest)> =
                portion.iter().map(|unit| (&unit.id, ask(unit))).collect();
            for (answer, unit) in self.query(&queries)?.into_iter().zip(portion) {
                facts.push(Fact::from(answer.and_then(|properties| {
                    T::parse(&unit.id, &PropertyValues { properties, clock }).ok_or_else(|| {
                        BusError::Protocol(
                            "a property is missing or has a value that is new to unitscope".into(),
                        )
                    })
                })));
            }
        }
        Ok(facts)
    }

    /// The unit that a name stands for, loading it if need be. systemd answers for any name, with defaults.
    pub fn look_up(&mut self, name: &UnitId) -> Result<Option<(UnitId, State)>, BusError> {
        let mut asking = self.asking();
        asking.unit("Id LoadState ActiveState SubState");
        let Some(found) = self.query(&[(name, asking.query)])?.pop().transpose()? else {
            return Ok(None);
        };
        let [id, load, active, sub] = ["Id", "LoadState", "ActiveState", "SubState"]
            .map(|name| found.text(name).unwrap_or_default());
        let state = parse_state(load.keyword(), active.keyword(), sub.keyword(), false)?;
        let id = UnitId::new(self.manager, id.keyword())
            .ok_or_else(|| BusError::Protocol(format!("'{id}' is not a unit name")))?;
        Ok(state.exists().then_some((id, state)))
    }

    /// The path of the cgroup of each of these units that has one.
    pub fn control_groups(&mut self, units: &[&UnitId]) -> Result<Vec<(UnitId, Text)>, BusError> {
        let queries: Vec<(&UnitId, PropertyRequest)> = units
            .iter()
            .map(|unit| (*unit, vec![(PropertyInterface::Kind, "ControlGroup")]))
            .collect();
        let answers = self.query(&queries)?.into_iter().zip(units);
        Ok(answers
            .filter_map(|(found, unit)| Some(((*unit).clone(), found.ok()?.text("ControlGroup")?)))
            .collect())
    }

    /// Every name of each unit, for a snapshot, which cannot look one up later.
    pub fn aliases(&mut self, units: &[&UnitId]) -> Result<Vec<(UnitId, UnitId)>, BusError> {
        let queries: Vec<(&UnitId, PropertyRequest)> =
            units.iter().map(|unit| (*unit, vec![(PropertyInterface::Unit, "Names")])).collect();
        let mut aliases = Vec::new();
        for (found, unit) in self.query(&queries)?.into_iter().zip(units) {
            let names = found.iter().flat_map(|found| unit_names(self.manager, found, "Names"));
            aliases.extend(names.filter(|name| name != *unit).map(|name| (name, (*unit).clone())));
        }
        Ok(aliases)
    }
}

pub(super) fn parse_state(
    load: &str,
    active: &str,
    sub: &str,
    has_job: bool,
) -> Result<State, BusError> {
    Ok(State {
        load: parse_keyword("LoadState", load)?,
        active: parse_keyword("ActiveState", active)?,
        sub: parse_keyword("SubState", sub)?,
        has_job,
    })
}

fn parse_keyword<T: std::str::FromStr>(property: &'static str, word: &str) -> Result<T, BusError> {
    word.parse().map_err(|_| BusError::NewWord { property, word: word.into() })
}

pub(super) fn unit_names(manager: Manager, found: &Properties, property: &str) -> Vec<UnitId> {
    found
        .rows(property)
        .iter()
        .filter_map(|name| UnitId::new(manager, name.text()?.keyword()))
        .collect()
}
