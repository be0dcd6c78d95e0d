//! The D-Bus signals of a service manager, decoded for their two kinds of reader.
//!
//! A [`ChangeSignal`] tells which units must be read again, or how a job has ended. A
//! [`ManagerSignal`] carries the details that `unitscope watch` records.

use std::collections::HashMap;

use zbus::{Message, ObjectPath, Variant};

use super::object_paths::unit_name;
use super::properties::{CLD_EXITED, Value};
use crate::host::Pid;
use crate::text::escape_unprintable;

/// A signal that says that something has changed in the manager.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ChangeSignal {
    UnitChanged {
        name: String,
    },
    /// The manager has reloaded or reappeared on the bus, so anything may have changed.
    Reloaded,
    /// The job with this object path has ended.
    JobRemoved {
        path: String,
        result: String,
    },
}

impl ChangeSignal {
    /// Decodes a signal, or returns `None` if it announces none of these changes.
    pub(super) fn parse(signal: &Message) -> Option<Self> {
        let header = signal.header();
        match header.member()?.as_str() {
            "PropertiesChanged" => {
                Some(Self::UnitChanged { name: unit_name(header.path()?.as_str())? })
            }
            "Reloading" | "NameOwnerChanged" => Some(Self::Reloaded),
            "JobRemoved" => {
                let body = signal.body();
                let (_, path, _, result): (u32, ObjectPath, &str, &str) =
                    body.deserialize().ok()?;
                let result = escape_unprintable(result.as_bytes()).into_owned();
                Some(Self::JobRemoved { path: path.to_string(), result })
            }
            _ => None,
        }
    }
}

/// An event whose details only a signal tells. A restart of the unit, or its garbage collection,
/// may wipe those details before systemd could be asked for them.
#[derive(Clone, Debug, PartialEq)]
pub enum ManagerSignal {
    JobQueued {
        id: u32,
        unit: String,
    },
    /// A service's main process has ended.
    MainExited {
        unit: String,
        pid: Pid,
        was_killed: bool,
        /// The signal's number if the process was killed, and otherwise its exit status.
        status: i32,
        /// The time of the exit, in microseconds since the epoch.
        at: u64,
    },
    /// Any other signal, or the loss of the connection.
    Other,
}

impl ManagerSignal {
    /// Decodes a signal, or returns `None` if it is neither a new job nor a main process's exit.
    pub(super) fn parse(signal: &Message) -> Option<Self> {
        let header = signal.header();
        let body = signal.body();
        match header.member()?.as_str() {
            "JobNew" => {
                let (id, _, unit): (u32, ObjectPath, &str) = body.deserialize().ok()?;
                Some(Self::JobQueued { id, unit: unit.into() })
            }
            "PropertiesChanged" => {
                let (_, changed, _): (&str, HashMap<&str, Variant>, Vec<&str>) =
                    body.deserialize().ok()?;
                let value = |name| changed.get(name).map(Value::from);
                Some(Self::MainExited {
                    unit: unit_name(header.path()?.as_str())?,
                    pid: value("ExecMainPID")?.number()?,
                    was_killed: value("ExecMainCode")?.number::<i32>()? > CLD_EXITED,
                    status: value("ExecMainStatus")?.number()?,
                    at: value("ExecMainExitTimestamp")?.number().filter(|at| *at != 0)?,
                })
            }
            _ => None,
        }
    }
}
