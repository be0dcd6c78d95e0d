//! Where `unitscope promote` installs the files of the service that it writes for a running daemon.

use crate::host::UnitId;
use crate::text::Text;

/// The directory in which the actions install unit files.
pub const UNIT_DIRECTORY: &str = "/etc/systemd/system";
/// The directory of the services' environment files, which only root can enter.
pub const ENVIRONMENT_DIRECTORY: &str = "/etc/unitscope";

/// The paths of the files of one promoted service.
pub struct ServicePaths {
    pub unit_file: Text,
    pub environment_file: Text,
    /// The link that enables the service.
    pub link: Text,
}

impl ServicePaths {
    /// Returns the paths for a service, whether or not the files exist.
    pub fn new(unit: &UnitId) -> Self {
        Self {
            unit_file: format!("{UNIT_DIRECTORY}/{}", unit.name()).into(),
            environment_file: format!("{ENVIRONMENT_DIRECTORY}/{}.env", unit.stem()).into(),
            link: format!("{UNIT_DIRECTORY}/multi-user.target.wants/{}", unit.name()).into(),
        }
    }
}
