//! The directories that systemd creates for a service, such as its StateDirectory=.

use std::path::Path;

use crate::text::Text;

/// The directives that create directories, each with its base directory for a system service.
pub const MANAGED_DIRECTORIES: [(&str, &str); 5] = [
    ("RuntimeDirectory", "/run"),
    ("StateDirectory", "/var/lib"),
    ("CacheDirectory", "/var/cache"),
    ("LogsDirectory", "/var/log"),
    ("ConfigurationDirectory", "/etc"),
];

/// Returns the full paths of the directories that have these names below `base`.
pub fn paths_below(base: &str, names: &[Text]) -> Vec<Text> {
    names.iter().map(|name| Path::new(base).join(name.path()).as_path().into()).collect()
}
