//! logind's settings. Its files may have changed since it read them, and the defaults differ between distributions.

use std::time::Duration;

use zbus::Message;

use super::bus::{Bus, BusError};
use super::manager::{ANSWER_DEADLINE, broker, value_of};
use super::properties::Properties;
use crate::host::{LogoutPolicy, SYSTEM_BUS};

/// This would start logind, so ask only while it runs.
pub fn logout_policy() -> Result<LogoutPolicy, BusError> {
    let mut bus = Bus::open(SYSTEM_BUS, ANSWER_DEADLINE)?;
    bus.authenticate()?;
    bus.call(broker("Hello").build(&()))?;
    let mut found = Properties::default();
    for name in
        ["KillUserProcesses", "KillOnlyUsers", "KillExcludeUsers", "UserStopDelayUSec", "RemoveIPC"]
    {
        let call = Message::method_call("/org/freedesktop/login1", "Get")
            .destination("org.freedesktop.login1")
            .interface("org.freedesktop.DBus.Properties")
            .build(&("org.freedesktop.login1.Manager", name));
        found.0.extend(value_of(bus.call(call))?.map(|value| (name, value)));
    }
    let kills = found
        .get("KillUserProcesses")
        .ok_or_else(|| BusError::Protocol("it has no KillUserProcesses".into()))?;
    // Before 240 there is no delay.
    let delay = found.number("UserStopDelayUSec").unwrap_or(0);
    Ok(LogoutPolicy {
        kill_user_processes: kills.is_true(),
        kill_only_users: found.texts("KillOnlyUsers"),
        kill_exclude_users: found.texts("KillExcludeUsers"),
        user_stop_delay: (delay != u64::MAX).then(|| Duration::from_micros(delay)),
        remove_ipc: found.flag("RemoveIPC"),
    })
}
