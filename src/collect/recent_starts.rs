//! The starts that count against a start limit. systemd does not publish the counter, but it logs the end of each start job.

use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;

use rustc_hash::FxHashMap;
use serde::Deserialize;

use super::guard::read_one;
use crate::host::{Clock, Fact, Manager, ReadError, UnitId};

const STARTED: &str = "MESSAGE_ID=39f53479d3a045ac8e11786248231fbf";
const FAILED_TO_START: &str = "MESSAGE_ID=be02cf6855d2428ba40df7e9d022f03d";
const ENTRY_LIMIT: usize = 20_000;

#[derive(Deserialize)]
struct Entry {
    #[serde(rename = "UNIT", alias = "USER_UNIT")]
    unit: String,
    #[serde(rename = "__MONOTONIC_TIMESTAMP")]
    at: String,
}

/// For each unit with its limit's interval, from one run of journalctl.
pub fn count(manager: Manager, units: &[(&UnitId, Duration)], clock: Clock) -> Vec<Fact<u32>> {
    let longest = units
        .iter()
        .map(|(_, interval)| *interval)
        .max()
        .unwrap_or_default();
    let since = (clock.real / 1_000_000).saturating_sub(longest.as_secs().saturating_add(1));
    let (sender, field) = match manager {
        Manager::System => ("_PID=1".to_owned(), "UNIT"),
        Manager::User(uid) => (format!("_UID={uid}"), "USER_UNIT"),
    };
    let mut filter = vec![format!("--since=@{since}"), sender];
    filter.extend(
        units
            .iter()
            .map(|(unit, _)| format!("{field}={}", unit.name())),
    );
    let starts = match read_one("journal", filter, |filter| read(filter))
        .unwrap_or(Err(ReadError::Blocked))
    {
        Ok(starts) => starts,
        Err(why) => return vec![Fact::failed(why); units.len()],
    };
    let count_of = |(unit, interval): &(&UnitId, Duration)| {
        let times = starts.get(unit.name()).into_iter().flatten();
        match times.filter(|at| clock.since(**at) <= *interval).count() {
            // This is asked only after a recent start, so none means that the journal is off or closed to us.
            0 => Fact::failed("the journal does not show them"),
            count => Fact::known(u32::try_from(count).unwrap_or(u32::MAX)),
        }
    };
    units.iter().map(count_of).collect()
}

/// Each unit's start times.
fn read(filter: &[String]) -> Result<FxHashMap<String, Vec<u64>>, ReadError> {
    let program = ["/usr/bin/journalctl", "/bin/journalctl"]
        .into_iter()
        .find(|path| Path::new(path).exists())
        .ok_or("no journalctl")?;
    let mut journalctl = Command::new(program);
    journalctl.args([
        "--quiet",
        "--no-pager",
        "--boot",
        "--output=json",
        &format!("--lines={ENTRY_LIMIT}"),
        STARTED,
        FAILED_TO_START,
    ]);
    let output = journalctl.args(filter).stdin(Stdio::null()).output()?;
    let lines: Vec<&[u8]> = output.stdout.split(|byte| *byte == b'\n').collect();
    if lines.len() > ENTRY_LIMIT {
        return Err("the journal shows too many to count".into());
    }
    let mut starts: FxHashMap<String, Vec<u64>> = FxHashMap::default();
    for entry in lines
        .into_iter()
        .filter_map(|line| serde_json::from_slice::<Entry>(line).ok())
    {
        starts
            .entry(entry.unit)
            .or_default()
            .extend(entry.at.parse::<u64>());
    }
    Ok(starts)
}
