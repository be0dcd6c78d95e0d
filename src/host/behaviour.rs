//! Everything that differs between versions of systemd, in one place.
//!
//! Other code asks a [`Behaviour`] and never compares version numbers. Where a unit's properties
//! show a difference, they decide, and no method is needed here.

use std::time::Duration;

use super::{CgroupLayout, Machine, ManagerInfo};

/// How one service manager behaves, given its version, its distribution's patches and the host's
/// cgroup layout.
#[derive(Clone, Copy, Debug)]
pub struct Behaviour {
    version: u32,
    /// Whether this is RHEL 8's version 239, which has many later changes.
    is_el8: bool,
    /// Whether this is Debian's or Ubuntu's build.
    is_debian: bool,
    layout: CgroupLayout,
    is_in_container: bool,
}

impl Behaviour {
    /// Works out the behaviour of a manager on this machine.
    pub fn new(machine: &Machine, manager: &ManagerInfo) -> Self {
        let build = manager.build.as_str();
        Self {
            version: manager.version,
            is_el8: manager.version == 239 && build.contains(".el8"),
            is_debian: build.contains("deb") || build.contains("ubuntu"),
            layout: machine.layout,
            is_in_container: manager.is_in_container(),
        }
    }

    /// Returns whether this is RHEL or CentOS 7. Both report a plain "219", and no other 219 is
    /// still in use. The kernel's release is not consulted, since it would say nothing in a
    /// container or under a custom kernel.
    fn is_el7(self) -> bool {
        self.version == 219
    }

    /// Converts a timeout property, and returns `None` for "no timeout". That is 0 up to version
    /// 228, and the largest number since.
    pub fn timeout(self, micros: u64) -> Option<Duration> {
        let is_unlimited = micros == u64::MAX || (micros == 0 && self.version < 229);
        if is_unlimited { None } else { Some(Duration::from_micros(micros)) }
    }

    /// Returns whether a stop gives processes other than the main process time to exit.
    ///
    /// On cgroup v1 systemd cannot always learn that they have exited, and then does not wait. Red
    /// Hat, Debian and Ubuntu patch that out. `is_delegated` is the unit's Delegate=.
    pub fn waits_for_members(self, is_delegated: bool) -> bool {
        let is_patched = self.is_el7() || self.is_el8 || self.is_debian;
        let learns_of_exits =
            self.layout != CgroupLayout::Legacy || !(self.is_in_container || is_delegated);
        is_patched || (self.version >= 226 && learns_of_exits)
    }

    /// Returns whether systemd may fail to notice that a cgroup has become empty. On cgroup v1 the
    /// kernel reports that through a release agent, and a container has none.
    pub fn may_miss_empty_cgroup(self) -> bool {
        self.layout == CgroupLayout::Legacy && self.is_in_container
    }

    /// Returns whether the counters of start limits outlast a daemon-reload. Earlier versions reset
    /// them all.
    pub fn keeps_start_counters_on_reload(self) -> bool {
        self.version >= 255
    }

    /// Returns whether a stop that has no process to wait for goes on to SIGKILL despite
    /// SendSIGKILL=no. Version 219 consults that setting only when a timeout expires.
    pub fn kills_when_nothing_is_awaited(self) -> bool {
        self.version < 220
    }

    /// Returns whether systemd kills a service's sub-cgroup `control` after each control command
    /// and before a start, in every KillMode.
    pub fn clears_control_subgroup(self) -> bool {
        self.version < 236
    }

    /// Returns whether systemd refuses to start a service with SendSIGKILL=no and KillMode=mixed or
    /// control-group while processes of an earlier run remain in its cgroup.
    pub fn leftovers_block_start(self) -> bool {
        self.version >= 242
    }

    /// Returns whether systemd refuses to restart a scope. Earlier versions accept the job, kill
    /// every process and then have nothing to start.
    pub fn refuses_to_restart_scopes(self) -> bool {
        self.version >= 239
    }

    /// Returns whether systemd refuses a job on a frozen unit. Earlier versions thaw the unit
    /// first.
    pub fn refuses_frozen_units(self) -> bool {
        self.version >= 256
    }

    /// Returns whether systemd leaves out the job for a masked requirement, instead of refusing the
    /// start. A requirement without a unit file is refused in any case.
    pub fn skips_masked_requirements(self) -> bool {
        self.is_el7()
    }

    /// Returns whether a restart is passed on to a dependent unit that is still starting.
    pub fn restart_reaches_starting_dependents(self) -> bool {
        !(self.is_el8 || (244..252).contains(&self.version))
    }

    /// Returns whether PropagatesStopTo= also acts on a restart. It then acts only from the unit
    /// that was named, and onwards along dependencies of the same kind.
    pub fn propagates_stop_on_restart(self) -> bool {
        self.version >= 254
    }

    /// Returns whether a job whose requirement cannot be loaded is taken out of the transaction
    /// again, with all the jobs that it brought in.
    pub fn withdraws_failed_jobs(self) -> bool {
        self.version >= 254
    }

    /// Returns whether ConditionMemory= is known to accept a suffix such as `G`. Version 247
    /// accepts only a plain number of bytes.
    pub fn takes_memory_suffixes(self) -> bool {
        self.version >= 252
    }

    /// Returns whether systemd reads the drop-ins for a prefix of a name (`web-.service.d`) and for
    /// a whole kind of unit (`service.d`).
    pub fn reads_shared_drop_ins(self) -> bool {
        self.version >= 244 || self.is_el8
    }

    /// Returns whether any argument can be written in an Exec line. Version 219 drops a word that
    /// begins with `$$`, and takes even a quoted `;` for the end of a command.
    pub fn can_quote_any_argument(self) -> bool {
        self.version > 219
    }

    /// Returns whether systemd accepts `StandardOutput=append:`.
    pub fn appends_output(self) -> bool {
        self.version >= 240
    }

    /// Returns whether `systemd-run --property` takes nearly every directive of a service.
    pub fn sets_any_transient_property(self) -> bool {
        self.version >= 237
    }

    /// Returns whether systemd accepts `SOFT:HARD` in a resource limit. AmbientCapabilities= came
    /// with the same version.
    pub fn takes_soft_and_hard_limits(self) -> bool {
        self.version >= 229
    }

    /// Returns whether WorkingDirectory= takes the prefix `-`, for a directory that may be missing.
    pub fn takes_optional_directory(self) -> bool {
        self.version >= 227
    }

    /// Returns whether a command may have the prefix `+`, with which it runs as root.
    pub fn runs_commands_as_root(self) -> bool {
        self.version >= 231
    }

    /// Returns whether the host can be taken to have `env -S`. That option came with coreutils
    /// 8.30, which distributions shipped beside systemd 239.
    pub fn comes_with_env_split_string(self) -> bool {
        self.version >= 239
    }

    /// Returns whether the host can be taken to have `setsid --wait`, which came with util-linux
    /// 2.24. CentOS 7 has 2.23.
    pub fn comes_with_setsid_wait(self) -> bool {
        self.version > 219
    }

    /// Returns whether systemd has OOMPolicy=.
    pub fn has_oom_policy(self) -> bool {
        self.version >= 243
    }

    /// Returns whether systemd has RuntimeDirectoryPreserve=.
    pub fn preserves_runtime_directories(self) -> bool {
        self.version >= 235
    }

    /// Returns whether systemd accepts `ExitType=cgroup`.
    pub fn has_exit_type(self) -> bool {
        self.version >= 250
    }

    /// Returns whether the value of an environment variable may hold control characters. Earlier
    /// versions reject such a variable, and log its value.
    pub fn takes_control_characters_in_variables(self) -> bool {
        self.version >= 247
    }

    /// Returns whether a command may have a `+` or `!` prefix that no property shows. The prefixes
    /// came with version 231, and the properties that show them with 243.
    pub fn hides_command_prefixes(self) -> bool {
        (231..243).contains(&self.version)
    }

    /// Returns whether a slice can have ConcurrencyHardMax= and ConcurrencySoftMax=.
    pub fn limits_concurrency(self) -> bool {
        self.version >= 258
    }

    /// Returns whether a Type=dbus service gets a moment to take its name again after the bus has
    /// restarted.
    pub fn tolerates_bus_restart(self) -> bool {
        self.version >= 258
    }

    /// Returns whether OnFailure= and OnSuccess= are set off even when Restart= starts the unit
    /// again.
    pub fn runs_handlers_between_runs(self) -> bool {
        !(239..254).contains(&self.version)
    }

    /// Returns whether systemd learns of an OOM kill in a unit. Only `memory.events` reports one,
    /// and cgroup v1 has no such file.
    pub fn notices_oom_kills(self) -> bool {
        self.layout == CgroupLayout::Unified
    }

    /// Returns whether a new logind drops each session whose leader has exited. The session's scope
    /// then stops with its user's runtime directory.
    pub fn logind_forgets_closed_sessions(self) -> bool {
        self.version >= 256
    }

    /// Returns how long the last step of a shutdown waits for the processes that no unit's stop has
    /// ended.
    pub fn final_shutdown_timeout(self) -> Duration {
        Duration::from_secs(if self.version < 238 { 10 } else { 90 })
    }

    /// Returns whether an isolate spares a unit whose socket or timer it spares. The stable
    /// releases of version 252 do so too.
    pub fn isolate_spares_triggered_units(self) -> bool {
        self.version >= 252
    }

    /// Returns whether unitscope's list of directives, `assets/directives.txt`, has every key that
    /// this version accepts, so that a key which is not listed is certain to be ignored.
    pub fn has_only_listed_directives(self) -> bool {
        (247..=257).contains(&self.version)
    }

    /// Returns whether journalctl accepts `--output-fields`.
    pub fn selects_journal_fields(self) -> bool {
        self.version >= 236
    }

    /// Returns whether ConditionHost= accepts other IDs besides the machine ID.
    pub fn condition_host_takes_any_id(self) -> bool {
        self.version >= 258
    }

    /// Returns whether unitscope adds processes to an existing scope by calling
    /// AttachProcessesToUnit. That call needs Delegate=, with which on cgroup v1 a stop would not
    /// wait for the scope's processes to exit.
    pub fn attaches_through_systemd(self) -> bool {
        self.version >= 238 && self.layout != CgroupLayout::Legacy
    }
}
