//! A job in systemd's queue, as `systemctl list-jobs` shows it.

use strum::{Display, EnumString};

use crate::text::Text;

/// A job's JobType property: what the job does to its unit.
#[derive(Clone, Debug, PartialEq, Eq, Display, EnumString)]
#[strum(serialize_all = "kebab-case")]
pub enum JobType {
    Start,
    Stop,
    Restart,
    /// Any other type, such as `reload`, in systemd's own word.
    #[strum(default)]
    Other(Text),
}

impl JobType {
    /// Returns whether the job has yet to stop its unit. A restart counts, because systemd turns it
    /// into a start job once the stop has ended.
    pub fn stops_unit(&self) -> bool {
        matches!(self, Self::Stop | Self::Restart)
    }
}

/// The job that systemd has queued for a unit.
#[derive(Clone, Debug, PartialEq)]
pub struct QueuedJob {
    /// What the job does.
    pub kind: JobType,
    /// Whether the job's State is `running`. Otherwise the job is waiting for other jobs.
    pub is_running: bool,
}
