//! Something that has to be read from the host. It never falls back to a default.

use std::fmt::Display;
use std::sync::Arc;

/// Not read, known, or failed with a reason. One word wide, since each process has many and most are never read.
#[derive(Debug, PartialEq)]
pub struct Fact<T>(Option<Arc<Result<T, Box<str>>>>);

impl<T> Fact<T> {
    pub const NOT_READ: Self = Self(None);

    pub fn known(value: T) -> Self {
        Self(Some(Arc::new(Ok(value))))
    }

    pub fn failed(why: impl Display) -> Self {
        Self(Some(Arc::new(Err(why.to_string().into()))))
    }

    /// `None` if it has not been read.
    pub fn outcome(&self) -> Option<Result<&T, &str>> {
        Some(self.0.as_deref()?.as_ref().map_err(|why| &**why))
    }

    pub fn get(&self) -> Option<&T> {
        self.outcome()?.ok()
    }

    pub fn get_mut(&mut self) -> Option<&mut T>
    where
        T: Clone,
    {
        Arc::make_mut(self.0.as_mut()?).as_mut().ok()
    }

    pub fn failure(&self) -> Option<&str> {
        self.outcome()?.err()
    }

    pub fn is_read(&self) -> bool {
        self.0.is_some()
    }

    pub fn forget_failure(&mut self) {
        if self.failure().is_some() {
            *self = Self::NOT_READ;
        }
    }
}

impl<T> Default for Fact<T> {
    fn default() -> Self {
        Self::NOT_READ
    }
}

impl<T> Clone for Fact<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<T, E: Display> From<Result<T, E>> for Fact<T> {
    fn from(result: Result<T, E>) -> Self {
        result.map_or_else(Self::failed, Self::known)
    }
}
