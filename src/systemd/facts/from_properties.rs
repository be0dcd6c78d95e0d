//! The trait of the facts that come from a unit's properties, and the reading of such a fact.

use crate::host::{Clock, Fact, Unit, UnitId};
use crate::systemd::connection::Systemd;
use crate::systemd::error::BusError;
use crate::systemd::properties::{Properties, PropertyNames, UnitInterface};

/// How many units are read at a time, so that a thousand units' raw values are never held at once.
const CHUNK_SIZE: usize = 64;

/// A fact that is read from a unit's properties.
pub trait FromProperties: Sized {
    /// Adds the properties that this fact needs from `unit` to the request.
    fn request(unit: &Unit, request: &mut PropertyRequest);

    /// Builds the fact from the answers. Returns `None` if an essential property is missing, or has
    /// a value that unitscope does not know.
    fn parse(unit: &UnitId, values: &PropertyValues) -> Option<Self>;
}

/// The properties that are to be read from one unit.
pub struct PropertyRequest {
    names: PropertyNames,
    systemd_version: u32,
}

impl PropertyRequest {
    /// Adds properties of the Unit interface, separated by whitespace.
    pub(super) fn on_unit(&mut self, names: &'static str) {
        self.names.extend(names.split_whitespace().map(|name| (UnitInterface::Unit, name)));
    }

    /// Adds properties of the interface of the unit's kind, such as Service, separated by
    /// whitespace.
    pub(super) fn on_kind(&mut self, names: &'static str) {
        self.names.extend(names.split_whitespace().map(|name| (UnitInterface::Kind, name)));
    }

    /// Returns whether the manager may still have some properties under an earlier name or
    /// interface. systemd moved the last of those properties in version 236.
    pub(super) fn needs_legacy_names(&self) -> bool {
        self.systemd_version < 240
    }
}

/// The answers to a [`PropertyRequest`].
pub struct PropertyValues {
    properties: Properties,
    /// The host's clocks, for converting a time from one clock to another.
    pub(super) clock: Clock,
}

impl std::ops::Deref for PropertyValues {
    type Target = Properties;

    fn deref(&self) -> &Properties {
        &self.properties
    }
}

impl Systemd {
    /// Reads one fact for each of the units, and returns the facts in the same order.
    pub fn read_facts<T: FromProperties>(
        &mut self,
        units: &[&Unit],
        clock: Clock,
    ) -> Result<Vec<Fact<T>>, BusError> {
        let mut facts = Vec::with_capacity(units.len());
        for chunk in units.chunks(CHUNK_SIZE) {
            let mut queries = Vec::with_capacity(chunk.len());
            for unit in chunk {
                let mut request =
                    PropertyRequest { names: Vec::new(), systemd_version: self.info.version };
                T::request(unit, &mut request);
                queries.push((&unit.id, request.names));
            }

            for (unit, answer) in chunk.iter().zip(self.query_units(&queries)?) {
                facts.push(Fact::from(answer.and_then(|properties| {
                    let why = "a property is missing or has a value that is new to unitscope";
                    T::parse(&unit.id, &PropertyValues { properties, clock })
                        .ok_or_else(|| BusError::Protocol(why.into()))
                })));
            }
        }
        Ok(facts)
    }
}
