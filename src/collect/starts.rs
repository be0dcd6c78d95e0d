//! What a start depends on outside systemd's memory: conditions, accounts, and the starts already spent.

use std::path::Path;
use std::process::{Command, Stdio};

use super::accounts::Database;
use super::conditions::{Surroundings, test};
use super::guard::{fact_of, read_each, read_one};
use crate::host::{Behaviour, Clock, Condition, Fact, Manager, ReadError, Start, UnitId};
use crate::systemd::{BusError, Systemd};
use crate::text::Text;

pub fn test_conditions(
    systemd: &mut Systemd,
    behaviour: Behaviour,
    conditions: Vec<&mut Condition>,
) -> Result<(), BusError> {
    let is_about_environment = |condition: &Condition| condition.kind() == "Environment";
    let environment = if conditions.iter().any(|found| is_about_environment(found)) {
        systemd.environment()?
    } else {
        Vec::new()
    };
    let around = Surroundings {
        manager: systemd.manager,
        info: systemd.info.clone(),
        behaviour,
        environment,
    };
    let keys = conditions
        .iter()
        .map(|condition| (condition.kind().to_owned(), condition.parameter.clone()))
        .collect();
    let results = read_each(
        "condition",
        keys,
        move |(): &mut (), (kind, parameter): &(String, Text)| test(kind, parameter, &around),
    );
    for (condition, (_, result)) in conditions.into_iter().zip(results) {
        condition.test = fact_of(result);
        if is_about_environment(condition)
            && let Some((name, _)) = condition.parameter.keyword().split_once('=')
        {
            // Environment values stay out of every output.
            condition.parameter = format!("{name}=...").into();
        }
    }
    Ok(())
}

pub fn evaluate(
    systemd: &mut Systemd,
    behaviour: Behaviour,
    starts: &mut [Fact<Start>],
) -> Result<(), BusError> {
    let (mut conditions, mut accounts) = (Vec::new(), Vec::new());
    for start in starts.iter_mut().filter_map(Fact::get_mut) {
        conditions.extend(&mut start.conditions);
        accounts.extend(&mut start.accounts);
    }
    let database = |key: &Text| {
        if key.keyword() == "User" {
            Database::Users
        } else {
            Database::Groups
        }
    };
    let keys = accounts
        .iter()
        .map(|account| (database(&account.key), account.name.clone()))
        .collect();
    let results = read_each(
        "account",
        keys,
        |(): &mut (), (database, name): &(Database, Text)| {
            database.id_of(name).map(|id| id.is_some())
        },
    );
    for (account, (_, result)) in accounts.into_iter().zip(results) {
        account.exists = fact_of(result);
    }
    test_conditions(systemd, behaviour, conditions)
}

/// systemd does not publish the start limit's counter, but it logs the end of each start job.
pub fn count_recent(unit: &UnitId, start: &Start, clock: Clock) -> Result<u32, ReadError> {
    const STARTED: &str = "MESSAGE_ID=39f53479d3a045ac8e11786248231fbf";
    const FAILED_TO_START: &str = "MESSAGE_ID=be02cf6855d2428ba40df7e9d022f03d";
    let since =
        (clock.real / 1_000_000).saturating_sub(start.limit_interval.as_secs().saturating_add(1));
    let filter = match unit.manager {
        Manager::System => ["_PID=1".to_owned(), format!("UNIT={}", unit.name())],
        Manager::User(uid) => [format!("_UID={uid}"), format!("USER_UNIT={}", unit.name())],
    };
    let count = read_one("journal", filter, move |filter| {
        let program = ["/usr/bin/journalctl", "/bin/journalctl"]
            .into_iter()
            .find(|path| Path::new(path).exists())
            .ok_or("no journalctl")?;
        let mut journalctl = Command::new(program);
        journalctl.args([
            "--quiet",
            "--no-pager",
            "--boot",
            "--output=cat",
            "--lines=1000",
            &format!("--since=@{since}"),
            STARTED,
            FAILED_TO_START,
        ]);
        let output = journalctl.args(filter).stdin(Stdio::null()).output()?;
        Ok::<_, ReadError>(String::from_utf8_lossy(&output.stdout).lines().count())
    });
    // This is asked only after a recent start, so none means that the journal is off or closed to us.
    u32::try_from(count.ok_or(ReadError::Blocked)??)
        .ok()
        .filter(|count| *count > 0)
        .ok_or_else(|| "the journal does not show them".into())
}
