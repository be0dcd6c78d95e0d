//! The call that makes a transient companion, for `unitscope protect --all`. A companion stops just
//! before its service, and its ExecStop= moves the service's orphans to safety. A transient one
//! needs neither a file nor a daemon-reload.

use zbus::Variant;

use super::connection::Systemd;
use super::error::BusError;
use super::jobs::RequestedJob;
use crate::host::{Signal, UnitId};

/// The companion's TimeoutStopUSec.
const STOP_TIMEOUT_MICROS: u64 = 10_000_000;

impl Systemd {
    /// Starts `companion` beside the running `service`. `script` is what the companion's ExecStop=
    /// gives to `/bin/sh -c`.
    pub fn start_companion(
        &mut self,
        companion: &UnitId,
        service: &UnitId,
        description: &str,
        script: &str,
    ) -> Result<RequestedJob, BusError> {
        let may_fail = true;
        let properties: Vec<(&str, Variant)> = vec![
            ("Description", description.into()),
            ("DefaultDependencies", false.into()),
            ("PartOf", vec![service.name()].into()),
            ("After", vec![service.name()].into()),
            ("Type", "oneshot".into()),
            ("RemainAfterExit", true.into()),
            ("StartLimitIntervalUSec", 0_u64.into()),
            ("SyslogIdentifier", "unitscope".into()),
            ("ExecStop", vec![("/bin/sh", vec!["/bin/sh", "-c", script], may_fail)].into()),
            ("TimeoutStopUSec", STOP_TIMEOUT_MICROS.into()),
            ("NotifyAccess", "all".into()),
            ("KillSignal", Signal::KILL.0.into()),
            ("CollectMode", "inactive-or-failed".into()),
        ];
        self.start_transient_unit(companion, "ignore-dependencies", properties)
    }
}
