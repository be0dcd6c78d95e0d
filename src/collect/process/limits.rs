//! Reads a process's resource limits from /proc/PID/limits.

use std::io;

use procfs::FromBufRead;
use procfs::process::{Limit, LimitValue, Limits};

use super::stat::malformed;
use crate::collect::files::proc::read_up_to;
use crate::host::{ResourceLimits, limit_value};

const UNLIMITED: u64 = u64::MAX;

/// Returns the process's limits as Limit…= directives. A limit that systemd leaves alone is
/// omitted if the process still has the soft limit that the kernel starts from.
pub fn read_resource_limits(proc_dir: &str) -> io::Result<ResourceLimits> {
    let limits = read_limits_file(proc_dir)?;
    // The third column is the kernel's initial soft limit, or `None` if the limit is always listed.
    let directives: [(&str, Limit, Option<u64>); 11] = [
        ("LimitNOFILE", limits.max_open_files, None),
        ("LimitNPROC", limits.max_processes, None),
        ("LimitMEMLOCK", limits.max_locked_memory, None),
        ("LimitSTACK", limits.max_stack_size, None),
        ("LimitCORE", limits.max_core_file_size, None),
        ("LimitAS", limits.max_address_space, Some(UNLIMITED)),
        ("LimitDATA", limits.max_data_size, Some(UNLIMITED)),
        ("LimitFSIZE", limits.max_file_size, Some(UNLIMITED)),
        ("LimitCPU", limits.max_cpu_time, Some(UNLIMITED)),
        ("LimitNICE", limits.max_nice_priority, Some(0)),
        ("LimitRTPRIO", limits.max_realtime_priority, Some(0)),
    ];
    let mut listed = ResourceLimits::new();
    for (key, limit, initial) in directives {
        let soft = to_number(limit.soft_limit);
        if Some(soft) != initial {
            listed.push((key.into(), limit_value(soft, to_number(limit.hard_limit))));
        }
    }
    Ok(listed)
}

/// Returns the most open files that systemd can grant to a service. PID 1 raises its own hard limit
/// as far as it may, and in a container that can be less than its default for services.
pub fn max_open_files() -> u64 {
    let limits = read_limits_file("/proc/1");
    limits.map_or(UNLIMITED, |limits| to_number(limits.max_open_files.hard_limit))
}

fn read_limits_file(proc_dir: &str) -> io::Result<Limits> {
    let file = read_up_to(&format!("{proc_dir}/limits"), 8192)?;
    Limits::from_buf_read(&file[..]).map_err(|_| malformed("limits"))
}

fn to_number(value: LimitValue) -> u64 {
    match value {
        LimitValue::Unlimited => UNLIMITED,
        LimitValue::Value(number) => number,
    }
}
