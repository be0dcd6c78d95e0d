//! The trait of the facts that come from a unit's D-Bus properties, and the reading of such a fact.
//! A fact is a value of the host that is read on demand, and whose read may fail.
//!
//! Every unit has the generic interface org.freedesktop.systemd1.Unit, and one type-specific
//! interface such as org.freedesktop.systemd1.Service. A property is requested from one of the two.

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

    /// Builds the fact from the values of the requested properties. Returns `None` if an essential
    /// property is missing, or has a value that unitscope does not know. `clock` is the present
    /// time, for converting a timestamp from one clock to another.
    fn parse(unit: &UnitId, values: &Properties, clock: Clock) -> Option<Self>;
}

/// The properties that are to be read from one unit.
pub struct PropertyRequest {
    names: PropertyNames,
    systemd_version: u32,
}

impl PropertyRequest {
    /// Adds properties of the generic Unit interface.
    pub(super) fn add_generic(&mut self, names: impl IntoIterator<Item = &'static str>) {
        self.names.extend(names.into_iter().map(|name| (UnitInterface::Generic, name)));
    }

    /// Adds properties of the unit's type-specific interface, such as Service or Socket.
    pub(super) fn add_type_specific(&mut self, names: impl IntoIterator<Item = &'static str>) {
        self.names.extend(names.into_iter().map(|name| (UnitInterface::TypeSpecific, name)));
    }

    /// Returns whether the manager may still have some properties under an earlier name or
    /// interface. systemd moved the last of those properties in version 236, so the test has a
    /// margin. Asking for a property that does not exist is harmless.
    pub(super) fn needs_legacy_names(&self) -> bool {
        self.systemd_version < 240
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
                    T::parse(&unit.id, &properties, clock)
                        .ok_or_else(|| BusError::Protocol(why.into()))
                })));
            }
        }
        Ok(facts)
    }
}
