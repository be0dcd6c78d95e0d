//! What the operator has asked of `unitscope promote`.

use std::time::Duration;

use crate::output::finding::Code;
use crate::text::Text;

/// The options of `unitscope promote`. A `None` or an empty list means that none was given.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct PromoteOptions {
    /// The service's name.
    pub name: Option<String>,
    /// The name or UID of the service's user.
    pub user: Option<String>,
    /// The absolute path of the directory that the service starts in.
    pub directory: Option<Text>,
    /// Whether the daemon is ended, so that the service's command is tried now.
    pub restart: bool,
    /// The command that replaces the daemon's own.
    pub command: Vec<Text>,
    /// How long the service may take to come up.
    pub wait: Option<Duration>,
    /// With `--yes`, the codes that `--allow` names. Without it, the operator is asked instead.
    pub allowed: Option<Vec<Code>>,
    /// The words of the operator's other flags, which a corrected command line repeats.
    pub other_flags: Vec<Text>,
}
