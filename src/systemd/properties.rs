//! Property values, and typed access to them. A property that this systemd lacks is `None`.

use std::str::FromStr;
use std::time::Duration;

use zbus::Variant;

use crate::host::{Exec, Signal};
use crate::text::Text;

#[derive(Clone, Debug, PartialEq)]
pub enum Value {
    Flag(bool),
    Number(i128),
    Text(Text),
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
    pub fn text(&self) -> Option<Text> {
        if let Self::Text(text) = self { Some(text.clone()) } else { None }
    }

    pub fn number<T: TryFrom<i128>>(&self) -> Option<T> {
        if let Self::Number(number) = self { T::try_from(*number).ok() } else { None }
    }

    pub fn is_true(&self) -> bool {
        *self == Self::Flag(true)
    }

    pub fn items(&self) -> &[Value] {
        if let Self::List(items) = self { items } else { &[] }
    }

    pub fn field(&self, index: usize) -> &Value {
        self.items().get(index).unwrap_or(&Self::Other)
    }

    /// As it would be written in a unit file, if it is that simple.
    pub fn describe(&self, property: &str) -> Option<String> {
        Some(match self {
            Self::Flag(flag) => if *flag { "yes" } else { "no" }.to_owned(),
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
            Self::List(items) => items
                .iter()
                .map(|item| item.text().map(|text| text.to_string()))
                .collect::<Option<Vec<_>>>()?
                .join(" "),
            Self::Other => return None,
        })
    }
}

#[derive(Debug, Default)]
pub struct Properties(pub Vec<(&'static str, Value)>);

impl Properties {
    pub fn get(&self, name: &str) -> Option<&Value> {
        self.0.iter().find(|(key, _)| *key == name).map(|(_, value)| value)
    }

    pub fn text(&self, name: &str) -> Option<Text> {
        self.get(name)?.text().filter(|text| !text.is_empty())
    }

    /// An error if it is a word that unitscope does not know.
    pub fn keyword<T: FromStr>(&self, name: &str) -> Result<Option<T>, T::Err> {
        self.text(name).map(|text| text.keyword().parse()).transpose()
    }

    pub fn is(&self, name: &str, keyword: &str) -> bool {
        self.text(name).is_some_and(|text| text.keyword() == keyword)
    }

    pub fn number<T: TryFrom<i128>>(&self, name: &str) -> Option<T> {
        self.get(name)?.number()
    }

    pub fn duration(&self, name: &str) -> Option<Duration> {
        self.number(name).map(Duration::from_micros)
    }

    pub fn flag(&self, name: &str) -> bool {
        self.get(name).is_some_and(Value::is_true)
    }

    pub fn rows(&self, name: &str) -> &[Value] {
        self.get(name).map_or(&[], Value::items)
    }

    pub fn texts(&self, name: &str) -> Vec<Text> {
        self.rows(name).iter().filter_map(Value::text).collect()
    }

    pub fn commands(&self, name: &str) -> Vec<Exec> {
        let exec = |row: &Value| {
            let args = row.field(1).items().iter().filter_map(Value::text).collect();
            Some(Exec { path: row.field(0).text()?, args, may_fail: row.field(2).is_true() })
        };
        self.rows(name).iter().filter_map(exec).collect()
    }
}
