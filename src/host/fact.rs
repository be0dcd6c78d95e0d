//! Something that has to be read from the host. It never falls back to a default.

use std::fmt::Display;
use std::sync::Arc;

#[derive(Debug, Default, PartialEq)]
pub enum Fact<T> {
    #[default]
    NotRead,
    Known(Arc<T>),
    Failed(Arc<String>),
}

impl<T> Fact<T> {
    pub fn known(value: T) -> Self {
        Self::Known(Arc::new(value))
    }

    pub fn failed(why: impl Display) -> Self {
        Self::Failed(Arc::new(why.to_string()))
    }

    pub fn get(&self) -> Option<&T> {
        match self {
            Self::Known(value) => Some(value),
            _ => None,
        }
    }

    pub fn failure(&self) -> Option<&str> {
        match self {
            Self::Failed(why) => Some(why),
            _ => None,
        }
    }

    pub fn is_read(&self) -> bool {
        !matches!(self, Self::NotRead)
    }

    pub fn forget_failure(&mut self) {
        if self.failure().is_some() {
            *self = Self::NotRead;
        }
    }
}

impl<T> Clone for Fact<T> {
    fn clone(&self) -> Self {
        match self {
            Self::NotRead => Self::NotRead,
            Self::Known(value) => Self::Known(Arc::clone(value)),
            Self::Failed(why) => Self::Failed(Arc::clone(why)),
        }
    }
}

impl<T, E: Display> From<Result<T, E>> for Fact<T> {
    fn from(result: Result<T, E>) -> Self {
        result.map_or_else(Self::failed, Self::known)
    }
}
