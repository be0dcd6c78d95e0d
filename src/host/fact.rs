//! Something that has to be read from the host. It never falls back to a default.

use std::io;
use std::sync::Arc;

use crate::text::{Text, explain};

/// Why a fact could not be read. The kinds are those that something acts on.
#[derive(Clone, Debug, PartialEq, Eq, Hash, thiserror::Error)]
pub enum ReadError {
    #[error("reading it blocks")]
    Blocked,
    #[error("/proc hides it (hidepid)")]
    Hidden,
    #[error("permission denied")]
    Denied,
    /// A kind of condition that only systemd can test.
    #[error("unitscope cannot evaluate it")]
    Unsupported,
    /// An account that a directory service may know.
    #[error("it is not in /etc/{file}, and {service} may know it")]
    NotLocal { file: Text, service: Text },
    #[error("{0}")]
    Other(Text),
}

impl ReadError {
    /// The caller is not allowed to know.
    pub fn is_forbidden(&self) -> bool {
        matches!(self, Self::Hidden | Self::Denied)
    }

    /// Nothing went wrong, and no other attempt would tell more.
    pub fn is_beyond_unitscope(&self) -> bool {
        matches!(self, Self::Unsupported | Self::NotLocal { .. })
    }
}

impl From<io::Error> for ReadError {
    fn from(error: io::Error) -> Self {
        match error.downcast::<Self>() {
            Ok(inner) => inner,
            Err(error) if error.kind() == io::ErrorKind::PermissionDenied => Self::Denied,
            Err(error) => Self::Other(explain(&error).into()),
        }
    }
}

impl From<&str> for ReadError {
    fn from(why: &str) -> Self {
        Self::Other(why.into())
    }
}

/// Not read, known, or failed with a reason. One word wide, since each process has many and most are never read.
#[derive(Debug, PartialEq)]
pub struct Fact<T>(Option<Arc<Result<T, ReadError>>>);

impl<T> Fact<T> {
    pub const NOT_READ: Self = Self(None);

    pub fn known(value: T) -> Self {
        Self(Some(Arc::new(Ok(value))))
    }

    pub fn failed(why: impl Into<ReadError>) -> Self {
        Self(Some(Arc::new(Err(why.into()))))
    }

    /// `None` if it has not been read.
    pub fn outcome(&self) -> Option<Result<&T, &ReadError>> {
        Some(self.0.as_deref()?.as_ref())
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

    pub fn map<U>(&self, change: impl FnOnce(&T) -> U) -> Fact<U> {
        self.outcome()
            .map_or(Fact::NOT_READ, |outcome| outcome.map(change).map_err(Clone::clone).into())
    }

    pub fn failure(&self) -> Option<&ReadError> {
        self.outcome()?.err()
    }

    pub fn is_read(&self) -> bool {
        self.0.is_some()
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

impl<T, E: Into<ReadError>> From<Result<T, E>> for Fact<T> {
    fn from(result: Result<T, E>) -> Self {
        result.map_or_else(Self::failed, Self::known)
    }
}
