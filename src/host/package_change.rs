//! What the logs of dpkg and dnf say was going on at one moment.

use crate::text::Text;

/// A moment, in microseconds since the epoch, and the name of the unit whose job began then.
pub type PackageLogKey = (u64, Text);

/// The installation, upgrade or removal of one package.
#[derive(Clone, Debug, PartialEq)]
pub struct PackageChange {
    /// The package's name, without a version or an architecture.
    pub package: Text,
    /// The command line that apt has logged, or else the name of the package manager.
    pub command: Text,
    /// The user who called apt through sudo.
    pub user: Option<Text>,
    /// Whether the package has installed the unit's file, or bears the unit's name.
    pub owns_unit: bool,
}
