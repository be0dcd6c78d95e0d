//! The format of an undo record: the JSON file that says where a rescue took its processes from.
//!
//! A *rescue* moves processes into a new transient scope, so that the stop of their old unit spares
//! them. An *origin* is the unit and the cgroups that one moved process tree came from.
//!
//! Released records must keep opening, so add optional keys and change nothing else. The structs
//! here mirror `host::Rescue`, so that a change to that type cannot change the format.

use serde::{Deserialize, Serialize};

use crate::host::{ProcessId, Rescue, RescueOrigin, UnitId};
use crate::text::Text;
use crate::text::json::Bytes;

/// The version that is written, and the newest that can be read.
const NEWEST_VERSION: u32 = 1;

/// Why an undo record cannot be read. Each message is a clause about the record.
#[derive(Debug, thiserror::Error)]
pub enum UndoRecordError {
    #[error(
        "it has format version {0}, and this unitscope reads up to {NEWEST_VERSION}; use a newer unitscope"
    )]
    NewerVersion(u32),
    #[error("it is damaged: {}", Text::from(.0.to_string()))]
    Damaged(#[from] serde_json::Error),
    #[error("it is damaged: '{0}' is not a unit name")]
    BadUnit(Text),
}

/// The part of a record that is read first, since a newer version may have changed the rest.
#[derive(Deserialize)]
struct VersionHeader {
    /// A record without a version is version 1, because the first release did not write the key.
    #[serde(rename = "version")]
    version: Option<u32>,
}

/// One rescue: its scope, and where each tree of processes in that scope came from.
#[derive(Serialize, Deserialize)]
struct UndoRecord {
    /// Only written from here. [`VersionHeader`] reads it.
    #[serde(rename = "version", skip_deserializing)]
    version: u32,
    #[serde(rename = "scope")]
    scope: String,
    /// When the scope started, on the monotonic clock. It is `None` while the record only reserves
    /// the name of a scope that has yet to start.
    #[serde(rename = "scope_started_at")]
    scope_started_at: Option<u64>,
    #[serde(rename = "origins")]
    origins: Vec<StoredOrigin>,
}

/// Where one tree of processes lived before the rescue.
#[derive(Serialize, Deserialize)]
struct StoredOrigin {
    /// The topmost process of the tree.
    #[serde(rename = "root")]
    root: StoredProcess,
    /// The unit's name. A user's unit has the UID in front, as in `1000/agent.service`.
    #[serde(rename = "unit")]
    unit: String,
    /// When the unit's run started, on the monotonic clock, which tells that run from later runs.
    #[serde(rename = "unit_started_at")]
    unit_started_at: u64,
    /// The contents of `/proc/PID/cgroup` for `root` before the rescue.
    #[serde(rename = "cgroups")]
    cgroups: Bytes,
}

/// A process, with the start time that tells it from a later process with the same PID.
#[derive(Serialize, Deserialize)]
struct StoredProcess {
    #[serde(rename = "pid")]
    pid: u32,
    #[serde(rename = "start_time")]
    start_time: u64,
}

/// Returns the contents of the file for this rescue.
pub fn encode(rescue: &Rescue) -> serde_json::Result<Vec<u8>> {
    serde_json::to_vec(&UndoRecord {
        version: NEWEST_VERSION,
        scope: rescue.scope.qualified(),
        scope_started_at: rescue.scope_started_at,
        origins: rescue.origins.iter().map(store_origin).collect(),
    })
}

/// Reads the contents of a file of this version or an older one.
pub fn parse(bytes: &[u8]) -> Result<Rescue, UndoRecordError> {
    let header: VersionHeader = serde_json::from_slice(bytes)?;
    if let Some(version) = header.version.filter(|version| *version > NEWEST_VERSION) {
        return Err(UndoRecordError::NewerVersion(version));
    }
    let record: UndoRecord = serde_json::from_slice(bytes)?;
    Ok(Rescue {
        scope: load_unit(record.scope)?,
        scope_started_at: record.scope_started_at,
        origins: record.origins.into_iter().map(load_origin).collect::<Result<_, _>>()?,
    })
}

fn store_origin(origin: &RescueOrigin) -> StoredOrigin {
    StoredOrigin {
        root: StoredProcess { pid: origin.root.pid, start_time: origin.root.start_time },
        unit: origin.unit.qualified(),
        unit_started_at: origin.unit_started_at,
        cgroups: (&origin.cgroups).into(),
    }
}

fn load_origin(stored: StoredOrigin) -> Result<RescueOrigin, UndoRecordError> {
    Ok(RescueOrigin {
        root: ProcessId { pid: stored.root.pid, start_time: stored.root.start_time },
        unit: load_unit(stored.unit)?,
        unit_started_at: stored.unit_started_at,
        cgroups: stored.cgroups.into(),
    })
}

fn load_unit(name: String) -> Result<UnitId, UndoRecordError> {
    UnitId::from_qualified(&name).ok_or_else(|| UndoRecordError::BadUnit(name.into()))
}

#[cfg(test)]
mod tests {
    use super::*;

    const UNVERSIONED: &str = r#"{"scope":"rescued-solr-81.scope","scope_started_at":3661804181,"origins":[{"root":{"pid":81,"start_time":366066},"unit":"1000/agent.service","unit_started_at":3660437851,"cgroups":"0::/agent.service\n"}]}"#;

    #[test]
    fn a_record_of_the_first_release_opens_whole() {
        let rescue = parse(UNVERSIONED.as_bytes()).unwrap();
        let origin = &rescue.origins[0];
        assert_eq!(rescue.scope_started_at, Some(3_661_804_181));
        assert_eq!(origin.root, ProcessId { pid: 81, start_time: 366_066 });
        assert_eq!(origin.unit.to_string(), "agent.service (user 1000)");
        let written = String::from_utf8(encode(&rescue).unwrap()).unwrap();
        assert_eq!(written, format!("{{\"version\":1,{}", &UNVERSIONED[1..]));
        assert_eq!(parse(written.as_bytes()).unwrap(), rescue);
    }

    #[test]
    fn a_newer_or_damaged_record_is_told_apart() {
        assert!(matches!(
            parse(br#"{"version":2,"other":[]}"#),
            Err(UndoRecordError::NewerVersion(2))
        ));
        assert!(matches!(parse(&UNVERSIONED.as_bytes()[..40]), Err(UndoRecordError::Damaged(_))));
    }
}
