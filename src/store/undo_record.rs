//! The format of an undo record. Released records must keep opening: add optional keys, and change nothing else.

use serde::{Deserialize, Serialize};

use crate::host::{ProcessId, Rescue, RescueOrigin, UnitId};
use crate::text::Text;
use crate::text::json::Bytes;

const NEWEST_VERSION: u32 = 1;

#[derive(Debug, thiserror::Error)]
pub enum RecordError {
    #[error(
        "it has format version {0}, and this unitscope reads up to {NEWEST_VERSION}; use a newer unitscope"
    )]
    Newer(u32),
    #[error("it is damaged: {}", Text::from(.0.to_string()))]
    Damaged(#[from] serde_json::Error),
    #[error("it is damaged: '{0}' is not a unit name")]
    BadUnit(Text),
}

#[derive(Deserialize)]
struct Header {
    /// The first release wrote version 1 without saying so.
    #[serde(rename = "version")]
    version: Option<u32>,
}

#[derive(Serialize, Deserialize)]
struct UndoRecord {
    #[serde(rename = "version", skip_deserializing)]
    version: u32,
    #[serde(rename = "scope")]
    scope: String,
    #[serde(rename = "scope_started_at")]
    scope_started_at: Option<u64>,
    #[serde(rename = "origins")]
    origins: Vec<StoredOrigin>,
}

#[derive(Serialize, Deserialize)]
struct StoredOrigin {
    #[serde(rename = "root")]
    root: StoredProcess,
    #[serde(rename = "unit")]
    unit: String,
    #[serde(rename = "unit_started_at")]
    unit_started_at: u64,
    #[serde(rename = "cgroups")]
    cgroups: Bytes,
}

#[derive(Serialize, Deserialize)]
struct StoredProcess {
    #[serde(rename = "pid")]
    pid: u32,
    #[serde(rename = "start_time")]
    start_time: u64,
}

pub fn encode(rescue: &Rescue) -> serde_json::Result<Vec<u8>> {
    serde_json::to_vec(&UndoRecord {
        version: NEWEST_VERSION,
        scope: rescue.scope.qualified(),
        scope_started_at: rescue.scope_started_at,
        origins: rescue.origins.iter().map(store_origin).collect(),
    })
}

pub fn parse(bytes: &[u8]) -> Result<Rescue, RecordError> {
    let header: Header = serde_json::from_slice(bytes)?;
    if let Some(version) = header.version.filter(|version| *version > NEWEST_VERSION) {
        return Err(RecordError::Newer(version));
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

fn load_origin(stored: StoredOrigin) -> Result<RescueOrigin, RecordError> {
    Ok(RescueOrigin {
        root: ProcessId { pid: stored.root.pid, start_time: stored.root.start_time },
        unit: load_unit(stored.unit)?,
        unit_started_at: stored.unit_started_at,
        cgroups: stored.cgroups.into(),
    })
}

fn load_unit(name: String) -> Result<UnitId, RecordError> {
    UnitId::from_qualified(&name).ok_or_else(|| RecordError::BadUnit(name.into()))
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
        assert!(matches!(parse(br#"{"version":2,"other":[]}"#), Err(RecordError::Newer(2))));
        assert!(matches!(parse(&UNVERSIONED.as_bytes()[..40]), Err(RecordError::Damaged(_))));
    }
}
