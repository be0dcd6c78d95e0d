//! Everything that differs between systemd versions, in one place. Where a property shows a difference, it decides.

use std::time::Duration;

use super::{CgroupLayout, Machine, ManagerInfo};

#[derive(Clone, Copy, Debug)]
pub struct Behaviour {
    version: u32,
    /// RHEL 8's 239, which has many later changes.
    is_el8: bool,
    is_debian: bool,
    layout: CgroupLayout,
    is_in_container: bool,
}

impl Behaviour {
    pub fn of(machine: &Machine, manager: &ManagerInfo) -> Self {
        Self {
            version: manager.version,
            is_el8: manager.version == 239 && manager.build.keyword().contains(".el8"),
            is_debian: ["deb", "ubuntu"].iter().any(|mark| manager.build.keyword().contains(mark)),
            layout: machine.layout,
            is_in_container: manager.is_in_container(),
        }
    }

    /// RHEL and CentOS 7 report a plain "219", and no other 219 is still in use. The kernel's name would say nothing in
    /// a container or under a custom kernel.
    fn is_el7(self) -> bool {
        self.version == 219
    }

    /// "No timeout" is 0 up to 228, and the largest number since.
    pub fn timeout(self, micros: u64) -> Option<Duration> {
        (micros != u64::MAX && (micros != 0 || self.version >= 229))
            .then(|| Duration::from_micros(micros))
    }

    /// Whether members other than the main process get time to exit. On v1 systemd cannot always learn that they have,
    /// and then does not wait. Red Hat, Debian and Ubuntu patch that out.
    pub fn waits_for_members(self, is_delegated: bool) -> bool {
        self.is_el7()
            || self.is_el8
            || self.is_debian
            || self.version >= 226
                && (self.layout != CgroupLayout::Legacy || !(self.is_in_container || is_delegated))
    }

    /// On v1 the kernel reports an emptied cgroup through a release agent, and a container has none.
    pub fn may_miss_an_empty_cgroup(self) -> bool {
        self.layout == CgroupLayout::Legacy && self.is_in_container
    }

    /// Before 255, a daemon-reload resets the counter of every start limit.
    pub fn keeps_start_counters_in_a_reload(self) -> bool {
        self.version >= 255
    }

    /// 219 consults SendSIGKILL only when a timer fires.
    pub fn kills_when_nothing_is_awaited(self) -> bool {
        self.version < 220
    }

    /// Up to 235 the sub-cgroup `control` is killed after each control command and before a start, in every KillMode.
    pub fn clears_control_subgroup(self) -> bool {
        self.version < 236
    }

    pub fn leftovers_block_start(self) -> bool {
        self.version >= 242
    }

    /// Earlier versions accept the job, kill everybody and have nothing to start.
    pub fn refuses_to_restart_scopes(self) -> bool {
        self.version >= 239
    }

    /// Earlier versions thaw the unit first.
    pub fn refuses_frozen_units(self) -> bool {
        self.version >= 256
    }

    /// The job is left out instead. A requirement without a unit file still refuses.
    pub fn passes_over_masked_requirements(self) -> bool {
        self.is_el7()
    }

    pub fn restart_reaches_starting_dependents(self) -> bool {
        !(self.is_el8 || (244..252).contains(&self.version))
    }

    /// From 254 PropagatesStopTo also acts on a restart, but only from the named unit and along such edges.
    pub fn propagates_stop_gracefully(self) -> bool {
        self.version >= 254
    }

    /// From 254 a job whose requirement cannot be loaded is taken out again, with all that it brought in.
    pub fn withdraws_failed_jobs(self) -> bool {
        self.version >= 254
    }

    /// 247 takes only a plain number of bytes in ConditionMemory.
    pub fn surely_reads_memory_suffixes(self) -> bool {
        self.version >= 252
    }

    /// Drop-ins for a name's prefix and for a whole kind of unit.
    pub fn reads_shared_drop_ins(self) -> bool {
        self.version >= 244 || self.is_el8
    }

    /// 219 drops a word that begins with `$$`, and takes even a quoted `;` for the end of a command.
    pub fn quotes_every_argument(self) -> bool {
        self.version > 219
    }

    /// `StandardOutput=append:`
    pub fn appends_output(self) -> bool {
        self.version >= 240
    }

    /// `SOFT:HARD` in a limit, and AmbientCapabilities.
    pub fn takes_soft_limits(self) -> bool {
        self.version >= 229
    }

    pub fn preserves_runtime_directories(self) -> bool {
        self.version >= 235
    }

    /// `ExitType=cgroup`
    pub fn has_exit_type(self) -> bool {
        self.version >= 250
    }

    /// Earlier versions reject such a variable, and log its value.
    pub fn takes_control_characters_in_variables(self) -> bool {
        self.version >= 247
    }

    /// `+` and `!` before a command came with 231, and the properties that show them with 243.
    pub fn hides_command_prefixes(self) -> bool {
        (231..243).contains(&self.version)
    }

    pub fn limits_concurrency(self) -> bool {
        self.version >= 258
    }

    /// A Type=dbus service gets a moment to take its name again after the bus has restarted.
    pub fn forgives_a_lost_bus(self) -> bool {
        self.version >= 258
    }

    /// Whether OnFailure= and OnSuccess= are set off although Restart= starts the unit again.
    pub fn runs_handlers_between_runs(self) -> bool {
        !(239..254).contains(&self.version)
    }

    /// Only memory.events tells it, and cgroup v1 has none.
    pub fn notices_oom_kills(self) -> bool {
        self.layout == CgroupLayout::Unified
    }

    /// How long the last step of a shutdown waits for processes that no unit's stop has ended.
    pub fn final_wait(self) -> Duration {
        Duration::from_secs(if self.version < 238 { 10 } else { 90 })
    }

    /// An isolate spares a unit whose socket or timer it spares. Stable releases of 252 have that too.
    pub fn isolate_spares_the_triggered(self) -> bool {
        self.version >= 252
    }

    /// Whether assets/directives.txt has every key that this version takes.
    pub fn has_only_listed_directives(self) -> bool {
        (247..=257).contains(&self.version)
    }

    /// `journalctl --output-fields`
    pub fn selects_journal_fields(self) -> bool {
        self.version >= 236
    }

    /// Besides the machine ID.
    pub fn condition_host_takes_any_id(self) -> bool {
        self.version >= 258
    }

    /// AttachProcessesToUnit needs Delegate, which on v1 would cost the scope its grace period.
    pub fn attaches_through_systemd(self) -> bool {
        self.version >= 238 && self.layout != CgroupLayout::Legacy
    }
}
