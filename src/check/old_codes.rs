//! Temporary: the names that `Code` had as an enum, until their last users have been rewritten.

use crate::output::finding::Code;

#[rustfmt::skip]
#[allow(non_upper_case_globals)]
impl Code {
    pub const CallerInside: Code = crate::impact::findings::caller_inside::CALLER_INSIDE;
    pub const CannotStart: Code = crate::impact::findings::cannot_start::CANNOT_START;
    pub const DuplicateInstance: Code = crate::check::rules::duplicate_instance::DUPLICATE_INSTANCE;
    pub const FiltersDropped: Code = crate::impact::findings::action_codes::FILTERS_DROPPED;
    pub const HostAction: Code = crate::impact::findings::host_action::HOST_ACTION;
    pub const IgnoredDirective: Code = crate::check::rules::ignored_directive::IGNORED_DIRECTIVE;
    pub const LimitsDropped: Code = crate::impact::findings::action_codes::LIMITS_DROPPED;
    pub const LostAtReboot: Code = crate::impact::findings::lost_at_reboot::LOST_AT_REBOOT;
    pub const MemoryStays: Code = crate::impact::findings::action_codes::MEMORY_STAYS;
    pub const MoreRights: Code = crate::impact::findings::action_codes::MORE_RIGHTS;
    pub const NamespaceEnds: Code = crate::impact::findings::action_codes::NAMESPACE_ENDS;
    pub const PackageManagerInside: Code = crate::impact::findings::package_manager_inside::PACKAGE_MANAGER_INSIDE;
    pub const ParentInUnit: Code = crate::impact::findings::hazards::PARENT_IN_UNIT;
    pub const PortHeld: Code = crate::impact::findings::port_held::PORT_HELD;
    pub const PrivateTmp: Code = crate::impact::findings::hazards::PRIVATE_TMP;
    pub const RemovedIpc: Code = crate::impact::findings::hazards::REMOVED_IPC;
    pub const RestartKillsOrphans: Code = crate::impact::findings::restart_kills_orphans::RESTART_KILLS_ORPHANS;
    pub const SlowStop: Code = crate::impact::findings::slow_stop::SLOW_STOP;
    pub const StaleExecutable: Code = crate::impact::findings::stale_executable::STALE_EXECUTABLE;
    pub const StopCommand: Code = crate::impact::findings::hazards::STOP_COMMAND;
    pub const UnitStops: Code = crate::impact::findings::hazards::UNIT_STOPS;
}

/// Only the test `the_manual_lists_every_finding` uses this.
impl strum::IntoEnumIterator for Code {
    type Iterator = std::vec::IntoIter<Self>;

    fn iter() -> Self::Iterator {
        super::catalog::all_codes().collect::<Vec<_>>().into_iter()
    }
}
