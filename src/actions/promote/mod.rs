//! `unitscope promote`, which turns a daemon that runs inside some other unit into a service of its
//! own.
//!
//! `crate::service_file` writes the unit file from what the process has now. `plan` makes the plan
//! from the operator's `options`. `refusals` turns down a process that must not get a service, and
//! `corrections` gathers what another command line would mend. The plan's warnings are in
//! `conflicts`, `differences` and `rights`.
//!
//! `run` leaves the work to a detached process, `helper`, and talks to it through `protocol`. The
//! helper has `install` write the service, and then takes one of two ways:
//!
//! - By default, `adoption` makes the running daemon the service's main process. Nothing stops.
//! - With `--restart`, the code in `restart/` ends the daemon and tries the service's command.
//!
//! Both wait for the service in `startup`.

mod adoption;
mod conflicts;
mod corrections;
mod differences;
pub(super) mod helper;
mod install;
pub mod options;
pub mod plan;
mod protocol;
mod refusals;
pub(super) mod report;
pub(super) mod restart;
mod rights;
pub(super) mod run;
mod startup;
