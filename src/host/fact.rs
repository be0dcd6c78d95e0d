//! [`Fact`], a value that is read from the host on demand, and [`ReadError`], the reason why a read
//! failed.
//!
//! A fact never falls back to a default value, so an analysis cannot mistake "could not be read"
//! for "nothing there".

use std::io;
use std::sync::Arc;

use crate::text::{Text, io_error_text};

/// Why a fact could not be read. A reason has a variant of its own only if some code acts on it.
#[derive(Clone, Debug, PartialEq, Eq, Hash, thiserror::Error)]
pub enum ReadError {
    /// The read did not finish in time, as on a dead network mount.
    #[error("reading it blocks")]
    Blocked,
    /// `/proc` is mounted with `hidepid`, and the process is another user's.
    #[error("/proc hides it (hidepid)")]
    Hidden,
    /// The user who runs unitscope lacks the permission.
    #[error("permission denied")]
    Denied,
    /// Only systemd can work the value out, as with some kinds of condition.
    #[error("unitscope cannot evaluate it")]
    Unsupported,
    /// An account is not in `/etc/passwd` or `/etc/group`, and an NSS `service` may know it.
    #[error("it is not in /etc/{file}, and {service} may know it")]
    NotLocal { file: Text, service: Text },
    /// Any other failure, in words.
    #[error("{0}")]
    Other(Text),
}

impl ReadError {
    /// Returns whether the read failed because the user who runs unitscope is not allowed to know.
    pub fn is_forbidden(&self) -> bool {
        matches!(self, Self::Hidden | Self::Denied)
    }

    /// Returns whether unitscope has no way to learn the fact. Nothing went wrong in that case, and
    /// another attempt would tell no more.
    pub fn is_beyond_unitscope(&self) -> bool {
        matches!(self, Self::Unsupported | Self::NotLocal { .. })
    }
}

impl From<io::Error> for ReadError {
    fn from(error: io::Error) -> Self {
        // A reader that returns `io::Result` may have wrapped a `ReadError` in its error.
        match error.downcast::<Self>() {
            Ok(wrapped) => wrapped,
            Err(error) if error.kind() == io::ErrorKind::PermissionDenied => Self::Denied,
            Err(error) => Self::Other(io_error_text(&error).into()),
        }
    }
}

impl From<&str> for ReadError {
    fn from(reason: &str) -> Self {
        Self::Other(reason.into())
    }
}

/// A value that is in one of three states: not read, known, or failed with a reason.
///
/// A fact is one pointer wide, because each process has many facts and most are never read.
#[derive(Debug, PartialEq)]
pub struct Fact<T>(Option<Arc<Result<T, ReadError>>>);

impl<T> Fact<T> {
    /// A fact that nobody has tried to read.
    pub const NOT_READ: Self = Self(None);

    /// Creates a fact that was read successfully.
    pub fn known(value: T) -> Self {
        Self(Some(Arc::new(Ok(value))))
    }

    /// Creates a fact whose read failed.
    pub fn failed(reason: impl Into<ReadError>) -> Self {
        Self(Some(Arc::new(Err(reason.into()))))
    }

    /// Returns the result of the read, or `None` if the fact has not been read.
    pub fn outcome(&self) -> Option<Result<&T, &ReadError>> {
        Some(self.0.as_deref()?.as_ref())
    }

    /// Returns the value, or `None` if the fact has not been read or its read failed.
    pub fn get(&self) -> Option<&T> {
        self.outcome()?.ok()
    }

    /// Returns the value for writing. A value that is shared with a clone of the fact is copied
    /// first.
    pub fn get_mut(&mut self) -> Option<&mut T>
    where
        T: Clone,
    {
        Arc::make_mut(self.0.as_mut()?).as_mut().ok()
    }

    /// Converts a known value. A fact that is not read or has failed stays so.
    pub fn map<U>(&self, convert: impl FnOnce(&T) -> U) -> Fact<U> {
        match self.outcome() {
            None => Fact::NOT_READ,
            Some(Ok(value)) => Fact::known(convert(value)),
            Some(Err(error)) => Fact::failed(error.clone()),
        }
    }

    /// Returns the reason why the read failed, if it did.
    pub fn failure(&self) -> Option<&ReadError> {
        self.outcome()?.err()
    }

    /// Returns whether a read has been tried, successfully or not.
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
