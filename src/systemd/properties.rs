//! The values of D-Bus properties, and typed access to them.
//!
//! A property that the running version of systemd lacks is no error: it is simply absent from
//! [`Properties`], and reads as `None`, `false` or an empty list.

use std::str::FromStr;
use std::time::Duration;

use zbus::{Message, Variant};

use super::error::BusError;
use crate::host::{Exec, Manager, Signal, UnitId};
use crate::text::Text;

/// The `si_code` of a process that exited by itself. A higher code means that a signal killed it.
pub const CLD_EXITED: i32 = 1;

/// The D-Bus interface on which a unit's property lives.
#[derive(Clone, Copy)]
pub enum UnitInterface {
    /// org.freedesktop.systemd1.Unit, which every unit has.
    Generic,
    /// The interface of the unit's type, such as org.freedesktop.systemd1.Service.
    TypeSpecific,
}

/// The properties to read from one unit.
pub type PropertyNames = Vec<(UnitInterface, &'static str)>;

/// A property's value, reduced to the few shapes that unitscope tells apart.
#[derive(Clone, Debug, PartialEq)]
pub enum Value {
    Flag(bool),
    Number(i128),
    Text(Text),
    /// An array, or the fields of a structure.
    List(Vec<Value>),
    Other,
}

impl From<&Variant<'_>> for Value {
    fn from(variant: &Variant<'_>) -> Self {
        match variant {
            Variant::Bool(flag) => Self::Flag(*flag),
            Variant::U8(number) => Self::Number((*number).into()),
            Variant::U16(number) => Self::Number((*number).into()),
            Variant::I32(number) => Self::Number((*number).into()),
            Variant::U32(number) => Self::Number((*number).into()),
            Variant::I64(number) => Self::Number((*number).into()),
            Variant::U64(number) => Self::Number((*number).into()),
            Variant::Str(text) => Self::Text(text.as_str().into()),
            Variant::Array(items) => Self::List(items.inner().iter().map(Self::from).collect()),
            Variant::Structure(fields) => {
                Self::List(fields.fields().iter().map(Self::from).collect())
            }
            Variant::Variant(inner) => Self::from(&**inner),
            _ => Self::Other,
        }
    }
}

impl Value {
    /// Decodes the reply to a Get call. Returns `None` if the object has no such property.
    pub fn from_reply(reply: Result<Message, BusError>) -> Result<Option<Self>, BusError> {
        match reply {
            Ok(message) => Ok(Some(Self::from(&message.body().deserialize::<Variant>()?))),
            Err(error)
                if error.has_name_suffix(".UnknownProperty")
                    || error.has_name_suffix(".UnknownInterface") =>
            {
                Ok(None)
            }
            Err(error) => Err(error),
        }
    }

    /// Returns the value if it is a string, even an empty one.
    pub fn text(&self) -> Option<Text> {
        if let Self::Text(text) = self { Some(text.clone()) } else { None }
    }

    /// Returns the value if it is a number that fits in `T`.
    pub fn number<T: TryFrom<i128>>(&self) -> Option<T> {
        if let Self::Number(number) = self { T::try_from(*number).ok() } else { None }
    }

    /// Returns whether the value is the boolean `true`.
    pub fn is_true(&self) -> bool {
        *self == Self::Flag(true)
    }

    /// Returns the items of a list. Any other value has none.
    pub fn items(&self) -> &[Value] {
        if let Self::List(items) = self { items } else { &[] }
    }

    /// Returns a field of a structure, or `Other` if there is no such field.
    pub fn field(&self, index: usize) -> &Value {
        self.items().get(index).unwrap_or(&Self::Other)
    }

    /// Returns the value of `property` as a unit file would write it, or `None` if the value is
    /// more complex than a list of strings.
    pub fn to_setting(&self, property: &str) -> Option<String> {
        Some(match self {
            Self::Flag(true) => "yes".to_owned(),
            Self::Flag(false) => "no".to_owned(),
            Self::Number(number) if *number == i128::from(u64::MAX) => "infinity".to_owned(),
            Self::Number(number) if property.ends_with("USec") => {
                format!("{}s", *number as f64 / 1e6)
            }
            Self::Number(_) if property.ends_with("Signal") => Signal(self.number()?).to_string(),
            Self::Number(number) if property.ends_with("Mode") || property == "UMask" => {
                format!("{number:04o}")
            }
            Self::Number(number) => number.to_string(),
            Self::Text(text) => text.to_string(),
            Self::List(items) => {
                let words = items.iter().map(|item| Some(item.text()?.to_string()));
                words.collect::<Option<Vec<_>>>()?.join(" ")
            }
            Self::Other => return None,
        })
    }
}

/// The properties that have been read from one object, by name.
#[derive(Debug, Default)]
pub struct Properties(Vec<(&'static str, Value)>);

impl Properties {
    /// Records a property, unless the object turned out not to have it.
    pub fn insert(&mut self, name: &'static str, value: Option<Value>) {
        if let Some(value) = value {
            self.0.push((name, value));
        }
    }

    /// Returns a property's value, whatever its type.
    pub fn get(&self, name: &str) -> Option<&Value> {
        self.0.iter().find(|(key, _)| *key == name).map(|(_, value)| value)
    }

    /// Returns a string property, or `None` if it is empty.
    pub fn text(&self, name: &str) -> Option<Text> {
        self.get(name)?.text().filter(|text| !text.is_empty())
    }

    /// Parses a string property, and fails if it holds a word that unitscope does not know.
    pub fn keyword<T: FromStr>(&self, name: &str) -> Result<Option<T>, T::Err> {
        self.text(name).map(|text| text.as_str().parse()).transpose()
    }

    /// Returns whether a string property has exactly this value.
    pub fn has_value(&self, name: &str, keyword: &str) -> bool {
        self.text(name).is_some_and(|text| text.as_str() == keyword)
    }

    /// Returns a numeric property if it fits in `T`.
    pub fn number<T: TryFrom<i128>>(&self, name: &str) -> Option<T> {
        self.get(name)?.number()
    }

    /// Returns a property that counts microseconds.
    pub fn duration(&self, name: &str) -> Option<Duration> {
        self.number(name).map(Duration::from_micros)
    }

    /// Returns a timestamp in microseconds. The value 0, for "never", also stands for a missing
    /// property.
    pub fn timestamp(&self, name: &str) -> u64 {
        self.number(name).unwrap_or(0)
    }

    /// Returns whether a boolean property is present and true.
    pub fn flag(&self, name: &str) -> bool {
        self.get(name).is_some_and(Value::is_true)
    }

    /// Returns the items of an array property. An item that is a structure is called a row.
    pub fn array(&self, name: &str) -> &[Value] {
        self.get(name).map(Value::items).unwrap_or_default()
    }

    /// Returns the items of an array of strings.
    pub fn texts(&self, name: &str) -> Vec<Text> {
        self.array(name).iter().filter_map(Value::text).collect()
    }

    /// Returns the units of `manager` that a property such as After names.
    pub fn units(&self, name: &str, manager: Manager) -> Vec<UnitId> {
        let names = self.array(name).iter();
        names.filter_map(|unit| UnitId::new(manager, unit.text()?.as_str())).collect()
    }

    /// Returns a property such as FailureAction, or `None` if the action is "none".
    pub fn action(&self, name: &str) -> Option<Text> {
        self.text(name).filter(|action| action.as_str() != "none")
    }

    /// Returns the commands of a property such as ExecStart.
    pub fn commands(&self, name: &str) -> Vec<Exec> {
        self.array(name).iter().filter_map(parse_command).collect()
    }
}

/// Parses a row that begins with a path, the arguments, and whether a failure is ignored.
fn parse_command(row: &Value) -> Option<Exec> {
    let args = row.field(1).items().iter().filter_map(Value::text).collect();
    Some(Exec { path: row.field(0).text()?, args, may_fail: row.field(2).is_true() })
}
