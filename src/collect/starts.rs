//! What a start depends on outside systemd's memory: conditions, accounts and bus activation.

use super::accounts::Database;
use super::bus_services::activatable;
use super::conditions::{ConditionContext, test};
use super::guard::{fact_of, read_each, read_one};
use crate::host::{Behaviour, Condition, Fact, Start};
use crate::systemd::{BusError, NamedStart, Systemd};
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
    let around = ConditionContext {
        manager: systemd.manager,
        info: systemd.info.clone(),
        behaviour,
        environment,
    };
    let keys = conditions
        .iter()
        .map(|condition| (condition.kind().to_owned(), condition.parameter.clone()))
        .collect();
    let results =
        read_each("condition", keys, move |(): &mut (), (kind, parameter): &(String, Text)| {
            test(kind, parameter, &around)
        });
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
    named: &[Fact<NamedStart>],
) -> Result<Vec<Fact<Start>>, BusError> {
    let activatable = read_one("bus services", systemd.manager, |manager| activatable(*manager));
    let activatable = activatable.and_then(Result::ok).unwrap_or_default();
    let start = |fact: &Fact<NamedStart>| {
        fact.map(|NamedStart(start, names)| Start {
            bus_activated: names.iter().any(|name| activatable.contains(name)),
            ..start.clone()
        })
    };
    let mut starts: Vec<Fact<Start>> = named.iter().map(start).collect();
    let (mut conditions, mut accounts) = (Vec::new(), Vec::new());
    for start in starts.iter_mut().filter_map(Fact::get_mut) {
        conditions.extend(&mut start.conditions);
        accounts.extend(&mut start.accounts);
    }
    let database = |key: &Text| {
        if key.keyword().ends_with("User") { Database::Users } else { Database::Groups }
    };
    let keys =
        accounts.iter().map(|account| (database(&account.key), account.name.clone())).collect();
    let results = read_each("account", keys, |(): &mut (), (database, name): &(Database, Text)| {
        database.id_of(name).map(|id| id.is_some())
    });
    for (account, (_, result)) in accounts.into_iter().zip(results) {
        account.exists = fact_of(result);
    }
    test_conditions(systemd, behaviour, conditions)?;
    Ok(starts)
}
