//! The readers of processes, through /proc/PID.
//!
//! Each refresh runs `scan`, which decides which processes may have changed. `table` then reads the
//! `stat` of those processes into the host.
//!
//! Every other fact is read only when an analysis asks for it. `facts` sends each kind of fact to
//! its reader: `cmdline`, `environ`, `signal_state`, `executable`, `descriptors`, `pipes` or
//! `launch`. The remaining files serve those readers, except `liveness`, which serves the actions.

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
