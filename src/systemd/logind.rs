//! Asks logind what it does at a logout. Its configuration files would not tell: they may have
//! changed since logind read them, and the defaults differ between distributions.

use std::time::Duration;

use zbus::Message;

use super::bus::Bus;
use super::connection::CALL_TIMEOUT;
use super::error::BusError;
use super::properties::{Properties, Value};
use super::route::bus_daemon_call;
use crate::host::{LogoutPolicy, SYSTEM_BUS};

const PROPERTIES: [&str; 6] = [
    "KillUserProcesses",
    "KillOnlyUsers",
    "KillExcludeUsers",
    "UserStopDelayUSec",
    "RemoveIPC",
    "StopIdleSessionUSec",
];

/// Reads logind's settings over the system bus. The bus would start logind for this call, so call
/// it only while logind runs.
pub fn read_logout_policy() -> Result<LogoutPolicy, BusError> {
    let mut bus = Bus::open(SYSTEM_BUS, CALL_TIMEOUT)?;
    bus.authenticate()?;
    bus.call(bus_daemon_call("Hello").build(&()))?;

    let mut values = Properties::default();
    for name in PROPERTIES {
        let call = Message::method_call("/org/freedesktop/login1", "Get")
            .destination("org.freedesktop.login1")
            .interface("org.freedesktop.DBus.Properties")
            .build(&("org.freedesktop.login1.Manager", name));
        values.insert(name, Value::from_reply(bus.call(call))?);
    }
    // Every version has this property, so an answer without it cannot be trusted.
    if values.get("KillUserProcesses").is_none() {
        return Err(BusError::Protocol("it has no KillUserProcesses".into()));
    }

    Ok(LogoutPolicy {
        kill_user_processes: values.flag("KillUserProcesses"),
        kill_only_users: values.texts("KillOnlyUsers"),
        kill_exclude_users: values.texts("KillExcludeUsers"),
        // Before version 240 logind has no such property, and no delay.
        user_stop_delay: match values.number("UserStopDelayUSec").unwrap_or(0) {
            u64::MAX => None,
            delay => Some(Duration::from_micros(delay)),
        },
        remove_ipc: values.flag("RemoveIPC"),
        idle_timeout: (values.number("StopIdleSessionUSec"))
            .filter(|micros| (1..u64::MAX).contains(micros))
            .map(Duration::from_micros),
    })
}
