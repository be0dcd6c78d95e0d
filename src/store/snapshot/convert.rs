//! How a type of the file format stands for a type of `host`.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::host::{self, Fact, ReadError, Signal, SignalSet, UnitId};
use crate::text::Text;
use crate::text::json::Bytes;

#[derive(Debug, thiserror::Error)]
pub enum LoadError {
    /// The first release stored some of systemd's words without knowing them. Such a word fails only its own fact.
    #[error("'{0}' is not a known value")]
    NewWord(Text),
    #[error("'{0}' is not a unit name")]
    BadUnit(Text),
}

pub trait Stores<T>: Sized {
    fn store(value: &T) -> Self;
    fn load(self) -> Result<T, LoadError>;
}

macro_rules! as_is {
    ($($type:ty),*) => {$(
        impl Stores<$type> for $type {
            fn store(value: &$type) -> Self {
                *value
            }

            fn load(self) -> Result<$type, LoadError> {
                Ok(self)
            }
        }
    )*};
}
as_is!((), bool, u16, u32, i32, u64, f32);

macro_rules! as_number {
    ($($type:ty as $number:ty: $store:expr, $load:expr;)*) => {$(
        impl Stores<$type> for $number {
            fn store(value: &$type) -> Self {
                $store(value)
            }

            fn load(self) -> Result<$type, LoadError> {
                Ok($load(self))
            }
        }
    )*};
}
as_number! {
    Signal as i32: |signal: &Signal| signal.0, Signal;
    SignalSet as u64: |set: &SignalSet| set.0, SignalSet;
    Duration as u64: |time: &Duration| u64::try_from(time.as_micros()).unwrap_or(u64::MAX), Duration::from_micros;
    host::Manager as Option<u32>: |manager: &host::Manager| manager.uid(), host::Manager::from_uid;
}

impl Stores<UnitId> for String {
    fn store(unit: &UnitId) -> Self {
        unit.qualified()
    }

    fn load(self) -> Result<UnitId, LoadError> {
        UnitId::from_qualified(&self).ok_or_else(|| LoadError::BadUnit(self.into()))
    }
}

impl Stores<Text> for Bytes {
    fn store(text: &Text) -> Self {
        text.into()
    }

    fn load(self) -> Result<Text, LoadError> {
        Ok(self.into())
    }
}

/// A fact. One that a file lacks loads as not read.
#[derive(Default, Serialize, Deserialize)]
pub enum Read<S> {
    #[default]
    #[serde(rename = "absent")]
    Absent,
    #[serde(rename = "known")]
    Known(S),
    #[serde(rename = "failed")]
    Failed(String),
}

impl<S> Read<S> {
    pub fn is_absent(&self) -> bool {
        matches!(self, Self::Absent)
    }
}

impl<T, S: Stores<T>> Stores<Fact<T>> for Read<S> {
    fn store(fact: &Fact<T>) -> Self {
        match fact.outcome() {
            None => Self::Absent,
            Some(Ok(value)) => Self::Known(S::store(value)),
            Some(Err(why)) => Self::Failed(Stores::store(why)),
        }
    }

    fn load(self) -> Result<Fact<T>, LoadError> {
        Ok(match self {
            Self::Absent => Fact::NOT_READ,
            Self::Known(value) => match value.load() {
                Err(error @ LoadError::NewWord(_)) => Fact::failed(error.to_string().as_str()),
                loaded => Fact::known(loaded?),
            },
            Self::Failed(why) => Fact::failed(Stores::<ReadError>::load(why)?),
        })
    }
}

impl<T, S: Stores<T>> Stores<Option<T>> for Option<S> {
    fn store(value: &Option<T>) -> Self {
        value.as_ref().map(S::store)
    }

    fn load(self) -> Result<Option<T>, LoadError> {
        self.map(S::load).transpose()
    }
}

impl<T, S: Stores<T>> Stores<Vec<T>> for Vec<S> {
    fn store(values: &Vec<T>) -> Self {
        values.iter().map(S::store).collect()
    }

    fn load(self) -> Result<Vec<T>, LoadError> {
        self.into_iter().map(S::load).collect()
    }
}

impl<A, B, SA: Stores<A>, SB: Stores<B>> Stores<(A, B)> for (SA, SB) {
    fn store((a, b): &(A, B)) -> Self {
        (SA::store(a), SB::store(b))
    }

    fn load(self) -> Result<(A, B), LoadError> {
        Ok((self.0.load()?, self.1.load()?))
    }
}

impl<K: Ord, V, SK: Stores<K>, SV: Stores<V>> Stores<BTreeMap<K, V>> for Vec<(SK, SV)> {
    fn store(map: &BTreeMap<K, V>) -> Self {
        map.iter().map(|(key, value)| (SK::store(key), SV::store(value))).collect()
    }

    fn load(self) -> Result<BTreeMap<K, V>, LoadError> {
        self.into_iter().map(|(key, value)| Ok((key.load()?, value.load()?))).collect()
    }
}

impl<T, S> Stores<Arc<T>> for Vec<S>
where
    Vec<S>: Stores<T>,
{
    fn store(value: &Arc<T>) -> Self {
        <Self as Stores<T>>::store(value)
    }

    fn load(self) -> Result<Arc<T>, LoadError> {
        <Self as Stores<T>>::load(self).map(Arc::new)
    }
}

/// Declares each record of the format, and the `host` type of the same name that it stands for. A key that is
/// `= absent` or `| empty` may be missing from a file, as may an `Option`. A field after `..` is not stored. Every other
/// field must have a key.
macro_rules! records {
    ($($name:ident { $($key:literal $field:ident: $type:ty $(= $absent:ident)? $(| $empty:ident)?,)* $(..$unstored:ident)* })*) => {$(
        #[derive(serde::Serialize, serde::Deserialize)]
        #[allow(clippy::struct_field_names, reason = "they are those of the host's types")]
        pub struct $name {$(
            #[serde(rename = $key)]
            $(
                #[doc = stringify!($absent)]
                #[serde(default = "Default::default", skip_serializing_if = "Read::is_absent")]
            )?
            $(
                #[doc = stringify!($empty)]
                #[serde(default = "Default::default")]
            )?
            $field: $type,
        )*}

        impl Stores<host::$name> for $name {
            fn store(value: &host::$name) -> Self {
                Self { $($field: Stores::store(&value.$field),)* }
            }

            fn load(self) -> Result<host::$name, LoadError> {
                Ok(host::$name { $($field: self.$field.load()?,)* $($unstored: Default::default(),)* })
            }
        }
    )*};
}
pub(super) use records;
