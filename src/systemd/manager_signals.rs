//! What only a signal tells. By the time that systemd could be asked, a restart or a collection may have wiped it.

use std::collections::HashMap;

use zbus::{Message, ObjectPath, Variant};

use super::object_paths::unit_name;
use super::properties::Value;
use super::readings;
use crate::host::Pid;

#[derive(Clone, Debug, PartialEq)]
pub enum ManagerSignal {
    JobQueued {
        unit: String,
    },
    /// `at` is in microseconds since the epoch.
    MainExited {
        unit: String,
        pid: Pid,
        was_killed: bool,
        status: i32,
        at: u64,
    },
    Other,
}

impl ManagerSignal {
    pub(super) fn of(signal: &Message) -> Self {
        Self::read(signal).unwrap_or(Self::Other)
    }

    fn read(signal: &Message) -> Option<Self> {
        let (header, body) = (signal.header(), signal.body());
        match header.member()?.as_str() {
            "JobNew" => {
                let (_, _, unit): (u32, ObjectPath, &str) = body.deserialize().ok()?;
                Some(Self::JobQueued { unit: unit.into() })
            }
            "PropertiesChanged" => {
                let (_, changed, _): (&str, HashMap<&str, Variant>, Vec<&str>) =
                    body.deserialize().ok()?;
                let value = |name| changed.get(name).map(Value::from);
                Some(Self::MainExited {
                    unit: unit_name(header.path()?.as_str())?,
                    pid: value("ExecMainPID")?.number()?,
                    was_killed: value("ExecMainCode")?.number::<i32>()? > readings::CLD_EXITED,
                    status: value("ExecMainStatus")?.number()?,
                    at: value("ExecMainExitTimestamp")?.number().filter(|at| *at != 0)?,
                })
            }
            _ => None,
        }
    }
}
