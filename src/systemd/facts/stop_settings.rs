//! The properties that say how systemd stops a unit: its commands, signals and timeouts, and what
//! systemd removes afterwards.

use super::directories::paths_below;
use super::from_properties::{FromProperties, PropertyRequest};
use crate::host::{Clock, Restart, Signal, StopSettings, Unit, UnitId, UnitKind};
use crate::systemd::properties::Properties;

/// The value of the property UID while systemd knows no user for the service.
const UID_INVALID: u32 = u32::MAX;

impl FromProperties for StopSettings {
    fn request(unit: &Unit, request: &mut PropertyRequest) {
        request.add_type_specific([
            "KillSignal",
            "FinalKillSignal",
            "SendSIGHUP",
            "SendSIGKILL",
            "Delegate",
        ]);
        match unit.id.kind() {
            UnitKind::Service => request.add_type_specific(
                "Type RemainAfterExit Restart RestartKillSignal WatchdogSignal TimeoutStopUSec
                 TimeoutAbortUSec TimeoutStopFailureMode ExitType ExecStop ExecStopPost PrivateTmp
                 RuntimeDirectory RuntimeDirectoryPreserve RemoveIPC DynamicUser UID"
                    .split_whitespace(),
            ),
            UnitKind::Scope => request.add_type_specific(["TimeoutStopUSec", "Controller"]),
            // Sockets, mounts and swaps have one timeout for both their start and their stop.
            _ => request.add_type_specific(["TimeoutUSec", "ExecStopPre", "ExecStopPost"]),
        }
    }

    fn parse(unit: &UnitId, values: &Properties, _: Clock) -> Option<Self> {
        let runtime_base = match unit.manager.uid() {
            Some(uid) => format!("/run/user/{uid}"),
            None => "/run".to_owned(),
        };
        let timeout_stop =
            values.number("TimeoutStopUSec").or_else(|| values.number("TimeoutUSec"))?;
        // DynamicUser= implies RemoveIPC=.
        let removes_ipc = values.flag("RemoveIPC") || values.flag("DynamicUser");
        // systemd never removes root's IPC objects.
        let uid = values.number("UID").filter(|uid| ![0, UID_INVALID].contains(uid));
        Some(Self {
            // `keyword(..).ok()?` fails the whole fact over a word that is new to unitscope. A
            // property that is merely absent gives `None`.
            service_type: values.keyword("Type").ok()?,
            remain_after_exit: values.flag("RemainAfterExit"),
            restart: values.keyword("Restart").ok()?.unwrap_or(Restart::No),
            kill_signal: Signal(values.number("KillSignal")?),
            restart_kill_signal: values.number("RestartKillSignal").map(Signal),
            final_kill_signal: values.number("FinalKillSignal").map(Signal),
            watchdog_signal: values.number("WatchdogSignal").map(Signal),
            send_sighup: values.flag("SendSIGHUP"),
            send_sigkill: values.get("SendSIGKILL")?.is_true(),
            timeout_stop,
            timeout_abort: values.number("TimeoutAbortUSec"),
            timeout_mode: values.keyword("TimeoutStopFailureMode").ok()?,
            exits_with_cgroup: values.has_value("ExitType", "cgroup"),
            delegate: values.flag("Delegate"),
            has_controller: values.text("Controller").is_some(),
            // A socket has ExecStopPre= in place of a service's ExecStop=.
            exec_stop: [values.commands("ExecStop"), values.commands("ExecStopPre")].concat(),
            exec_stop_post: values.commands("ExecStopPost"),
            private_tmp: values.flag("PrivateTmp"),
            runtime_directories: paths_below(&runtime_base, &values.texts("RuntimeDirectory")),
            runtime_directory_preserve: values.keyword("RuntimeDirectoryPreserve").ok()?,
            removes_ipc_of: if removes_ipc { uid } else { None },
        })
    }
}
