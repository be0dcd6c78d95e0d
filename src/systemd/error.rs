//! The ways in which a call to a service manager can fail.

use std::io;
use std::time::Duration;

use crate::host::ReadError;
use crate::text::{Text, escape_unprintable};

/// The endings of the D-Bus error names that come from the bus and not from systemd.
const BUS_ERROR_SUFFIXES: [&str; 6] =
    [".NoReply", ".Disconnected", ".ServiceUnknown", ".NameHasNoOwner", ".Timeout", ".TimedOut"];

/// Why a call to a service manager, or an attempt to connect to one, has failed.
#[derive(Clone, Debug, thiserror::Error)]
pub enum BusError {
    #[error("no answer in {} s", .0.as_secs())]
    Timeout(Duration),
    /// The attempt to connect is still under way in the background.
    #[error("no answer yet")]
    Connecting,
    #[error("systemd is not running here")]
    NoSystemd,
    /// The user's manager is not running.
    #[error("it is not running")]
    NotRunning,
    #[error("the connection was closed")]
    Closed,
    /// The socket has failed, or its peer is not the manager that was expected.
    #[error("{0}")]
    Io(String),
    #[error("unreadable reply: {0}")]
    Protocol(String),
    /// A property has a value that this version of unitscope does not know.
    #[error("{property}={word} is new to unitscope")]
    UnknownKeyword { property: &'static str, word: Text },
    /// The reply is a D-Bus error, from systemd or from the bus.
    #[error("{message}")]
    Refused { name: String, message: String },
}

impl BusError {
    /// Returns whether the outcome of the request is certain, as when systemd itself has said no.
    /// After any other error, a request that was sent may still be carried out.
    pub fn is_definitive(&self) -> bool {
        match self {
            Self::Refused { .. } => {
                !BUS_ERROR_SUFFIXES.iter().any(|suffix| self.has_name_suffix(suffix))
            }
            Self::UnknownKeyword { .. } | Self::NoSystemd => true,
            Self::Timeout(_)
            | Self::Connecting
            | Self::NotRunning
            | Self::Closed
            | Self::Io(_)
            | Self::Protocol(_) => false,
        }
    }

    /// Returns whether the manager was there and has hung up, as happens in a daemon-reexec or a
    /// restart of the bus.
    pub fn is_hangup(&self) -> bool {
        matches!(self, Self::Closed | Self::Refused { .. }) && !self.is_definitive()
    }

    /// Returns whether this is a D-Bus error whose name ends in `suffix`, such as ".UnitExists".
    pub fn has_name_suffix(&self, suffix: &str) -> bool {
        matches!(self, Self::Refused { name, .. } if name.ends_with(suffix))
    }
}

impl From<BusError> for ReadError {
    fn from(error: BusError) -> Self {
        Self::Other(error.to_string().into())
    }
}

impl From<io::Error> for BusError {
    fn from(error: io::Error) -> Self {
        match error.kind() {
            io::ErrorKind::BrokenPipe | io::ErrorKind::ConnectionReset => Self::Closed,
            _ => Self::Io(error.to_string()),
        }
    }
}

impl From<rustix::io::Errno> for BusError {
    fn from(error: rustix::io::Errno) -> Self {
        io::Error::from(error).into()
    }
}

impl From<zbus::Error> for BusError {
    fn from(error: zbus::Error) -> Self {
        Self::Protocol(escape_unprintable(error.to_string().as_bytes()).into_owned())
    }
}
