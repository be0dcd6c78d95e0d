//! The conversion between the types of `host` and the types that store them in a snapshot, which is
//! the state of a host saved to a JSON file.
//!
//! The types of `host` do not derive serde's traits for this purpose, so that a change to them
//! cannot change the format. Each has a stored form instead. This file gives the stored forms of
//! numbers, texts, facts and containers; `words` gives those of enums, and `v1` those of structs.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::host::{Fact, Manager, ReadError, Signal, SignalSet, UnitId};
use crate::text::Text;
use crate::text::json::Bytes;

/// Why a stored value has no counterpart in `host`.
#[derive(Debug, thiserror::Error)]
pub enum LoadError {
    /// A string that stands for no variant of its enum. The first release stored some of systemd's
    /// values without knowing them, so such a string fails only the `Fact` that holds it, and not
    /// the whole snapshot.
    #[error("'{0}' is not a known value")]
    UnknownWord(Text),
    #[error("'{0}' is not a unit name")]
    BadUnit(Text),
}

/// `Self` is the form in which a snapshot stores a `T`.
pub trait StoredForm<T>: Sized {
    /// Converts a value to its stored form.
    fn store(value: &T) -> Self;

    /// Converts the stored form back to the value.
    fn load(self) -> Result<T, LoadError>;
}

/// Makes each listed type its own stored form.
macro_rules! stored_as_is {
    ($($type:ty),*) => {$(
        impl StoredForm<$type> for $type {
            fn store(value: &$type) -> Self {
                *value
            }

            fn load(self) -> Result<$type, LoadError> {
                Ok(self)
            }
        }
    )*};
}
stored_as_is!((), bool, u16, u32, i32, u64, f32);

/// Stores each listed type as a number. A row is `Type as number: store, load;`, where the last
/// two are the functions that convert to the number and back.
macro_rules! stored_as_number {
    ($($type:ty as $number:ty: $store:expr, $load:expr;)*) => {$(
        impl StoredForm<$type> for $number {
            fn store(value: &$type) -> Self {
                $store(value)
            }

            fn load(self) -> Result<$type, LoadError> {
                Ok($load(self))
            }
        }
    )*};
}
stored_as_number! {
    Signal as i32: |signal: &Signal| signal.0, Signal;
    SignalSet as u64: |set: &SignalSet| set.0, SignalSet;
    Duration as u64: saturating_micros, Duration::from_micros;
    Manager as Option<u32>: |manager: &Manager| manager.uid(), Manager::from_uid;
}

fn saturating_micros(duration: &Duration) -> u64 {
    u64::try_from(duration.as_micros()).unwrap_or(u64::MAX)
}

/// A unit is stored as its name. A user's unit has the UID in front, as in `1000/agent.service`.
impl StoredForm<UnitId> for String {
    fn store(unit: &UnitId) -> Self {
        unit.qualified()
    }

    fn load(self) -> Result<UnitId, LoadError> {
        UnitId::from_qualified(&self).ok_or_else(|| LoadError::BadUnit(self.into()))
    }
}

impl StoredForm<Text> for Bytes {
    fn store(text: &Text) -> Self {
        text.into()
    }

    fn load(self) -> Result<Text, LoadError> {
        Ok(self.into())
    }
}

/// The stored form of a `Fact`, which is a value that unitscope reads on demand:
/// `{"known": VALUE}`, `{"failed": "reason"}` or `"absent"`.
#[derive(Default, Serialize, Deserialize)]
pub enum StoredFact<S> {
    /// The fact was not read, or the file is older than the fact and lacks its key.
    #[default]
    #[serde(rename = "absent")]
    Absent,
    #[serde(rename = "known")]
    Known(S),
    #[serde(rename = "failed")]
    Failed(String),
}

impl<S> StoredFact<S> {
    /// Returns whether the fact was not read, so that its key can be left out of the file.
    pub fn is_absent(&self) -> bool {
        matches!(self, Self::Absent)
    }
}

impl<T, S: StoredForm<T>> StoredForm<Fact<T>> for StoredFact<S> {
    fn store(fact: &Fact<T>) -> Self {
        match fact.outcome() {
            None => Self::Absent,
            Some(Ok(value)) => Self::Known(S::store(value)),
            Some(Err(error)) => Self::Failed(StoredForm::store(error)),
        }
    }

    fn load(self) -> Result<Fact<T>, LoadError> {
        Ok(match self {
            Self::Absent => Fact::NOT_READ,
            Self::Known(value) => match value.load() {
                Err(error @ LoadError::UnknownWord(_)) => Fact::failed(error.to_string().as_str()),
                loaded => Fact::known(loaded?),
            },
            Self::Failed(reason) => Fact::failed(StoredForm::<ReadError>::load(reason)?),
        })
    }
}

impl<T, S: StoredForm<T>> StoredForm<Option<T>> for Option<S> {
    fn store(value: &Option<T>) -> Self {
        value.as_ref().map(S::store)
    }

    fn load(self) -> Result<Option<T>, LoadError> {
        self.map(S::load).transpose()
    }
}

impl<T, S: StoredForm<T>> StoredForm<Vec<T>> for Vec<S> {
    fn store(values: &Vec<T>) -> Self {
        values.iter().map(S::store).collect()
    }

    fn load(self) -> Result<Vec<T>, LoadError> {
        self.into_iter().map(S::load).collect()
    }
}

impl<A, B, SA: StoredForm<A>, SB: StoredForm<B>> StoredForm<(A, B)> for (SA, SB) {
    fn store((first, second): &(A, B)) -> Self {
        (SA::store(first), SB::store(second))
    }

    fn load(self) -> Result<(A, B), LoadError> {
        Ok((self.0.load()?, self.1.load()?))
    }
}

/// A map is stored as a list of pairs, since the keys of a JSON object can only be strings.
impl<K: Ord, V, SK: StoredForm<K>, SV: StoredForm<V>> StoredForm<BTreeMap<K, V>> for Vec<(SK, SV)> {
    fn store(map: &BTreeMap<K, V>) -> Self {
        map.iter().map(|(key, value)| (SK::store(key), SV::store(value))).collect()
    }

    fn load(self) -> Result<BTreeMap<K, V>, LoadError> {
        self.into_iter().map(|(key, value)| Ok((key.load()?, value.load()?))).collect()
    }
}

/// A shared list or map is stored as if it were not shared.
impl<T, S> StoredForm<Arc<T>> for Vec<S>
where
    Vec<S>: StoredForm<T>,
{
    fn store(value: &Arc<T>) -> Self {
        <Self as StoredForm<T>>::store(value)
    }

    fn load(self) -> Result<Arc<T>, LoadError> {
        <Self as StoredForm<T>>::load(self).map(Arc::new)
    }
}
