//! A job that systemd has queued.

use strum::{Display, EnumString};

use crate::text::Text;

#[derive(Clone, Debug, PartialEq, Eq, Display, EnumString)]
#[strum(serialize_all = "kebab-case")]
pub enum JobType {
    Start,
    Stop,
    Restart,
    #[strum(default)]
    Other(Text),
}

impl JobType {
    /// A restart turns into a start once its stop has ended.
    pub fn stops(&self) -> bool {
        matches!(self, Self::Stop | Self::Restart)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct QueuedJob {
    pub kind: JobType,
    /// Otherwise it waits for other jobs.
    pub is_running: bool,
}
