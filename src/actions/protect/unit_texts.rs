//! The unit files that `unitscope protect` installs. `host::protection` has their commands.

use crate::host::UnitId;
use crate::host::protection::{mover_script, rescue_script};
use crate::service_file::quoting::quote_argument;
use crate::text::Text;

/// Returns the description of a service's companion.
pub fn companion_description(unit: &UnitId) -> String {
    format!("Rescue of the orphans of {} before its stop", unit.name())
}

/// Returns the unit file of a service's companion. PartOf= passes each stop and restart of the
/// service on to the companion, and After= makes the companion stop first. `systemd::companions`
/// gives a transient companion the same settings.
pub fn companion(program: &Text, unit: &UnitId) -> String {
    let name = unit.name();
    let description = companion_description(unit);
    let script = quote_argument(rescue_script(program, unit).as_bytes());
    format!(
        "# Written by `unitscope protect`. `unitscope unprotect` removes it.
[Unit]
Description={description}
DefaultDependencies=no
PartOf={name}
After={name}

[Service]
Type=oneshot
RemainAfterExit=yes
StartLimitInterval=0
SyslogIdentifier=unitscope
# A rescue that fails or hangs does not keep the stop from going on.
# A rescue that is at work asks for more time.
ExecStop=-/bin/sh -c {script}
TimeoutStopSec=10
NotifyAccess=all
KillSignal=SIGKILL
"
    )
}

/// Returns the unit file of the mover. With `covers_all` it protects every service.
pub fn mover(program: &Text, covers_all: bool) -> String {
    let script = quote_argument(mover_script(program, covers_all).as_bytes());
    format!(
        "# Written by `unitscope protect`. `unitscope unprotect` removes it with the last protection.
[Unit]
Description=unitscope: move the orphans of protected services to safety
ConditionFileIsExecutable={program}
IgnoreOnIsolate=yes

[Service]
Type=notify
ExecStart=/bin/sh -c {script}
SyslogIdentifier=unitscope
Restart=always
RestartSec=5

[Install]
WantedBy=multi-user.target
"
    )
}
