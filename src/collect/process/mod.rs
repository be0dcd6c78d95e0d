//! The readers of processes, through /proc/PID.
//!
//! Each refresh runs `scan`, which decides which processes may have changed. `table` then reads the
//! `stat` of those processes into the host.
//!
//! Every other detail (a "fact") is read only when an analysis asks for it. `facts` sends each kind
//! of fact to its reader: `cmdline`, `environ`, `signal_state`, `executable`, `descriptors`,
//! `pipes` or `launch`. The remaining files serve those readers, except `liveness`, with which an
//! action waits for a process to end.

pub mod cmdline;
mod confinement;
mod descriptors;
pub mod environ;
mod executable;
pub mod facts;
mod fd_directory;
pub mod launch;
mod launch_paths;
pub mod limits;
pub mod liveness;
mod mounts;
pub mod pipes;
pub mod scan;
mod signal_state;
pub mod stat;
pub mod status;
pub mod table;
