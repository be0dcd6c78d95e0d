//! Completes what systemd says about a unit's start with what the host says now: whether the unit's
//! conditions hold, whether its accounts exist, and whether a message bus would activate it.
//!
//! Each unit's result is a `Fact`, which holds either the value or why it could not be read.
//! `Behaviour` says what differs between versions of systemd.

use super::conditions::{ConditionContext, test_condition};
use crate::collect::blocking::{into_fact, read_each, read_one};
use crate::collect::machine::accounts::AccountFile;
use crate::collect::machine::bus_activation::activatable_units;
use crate::collect::secrets;
use crate::host::{Account, Behaviour, Condition, Fact, Start, Trigger};
use crate::systemd::{BusError, DeclaredStart, Systemd};

/// Returns the complete start facts for a batch of units, in the same order.
pub fn complete_starts(
    systemd: &mut Systemd,
    behaviour: Behaviour,
    declared: &[Fact<DeclaredStart>],
) -> Result<Vec<Fact<Start>>, BusError> {
    let activatable =
        read_one("bus services", systemd.manager, |manager| activatable_units(*manager));
    // If the activation files cannot be read, no unit counts as bus-activated.
    let activatable = activatable.and_then(Result::ok).unwrap_or_default();
    let mut starts: Vec<Fact<Start>> = Vec::with_capacity(declared.len());
    for fact in declared {
        starts.push(fact.map(|DeclaredStart { start, names }| Start {
            bus_activated: names.iter().any(|name| activatable.contains(name)),
            ..start.clone()
        }));
    }

    let mut conditions = Vec::new();
    let mut accounts = Vec::new();
    for start in starts.iter_mut().filter_map(Fact::get_mut) {
        conditions.extend(&mut start.conditions);
        accounts.extend(&mut start.accounts);
    }
    look_up_accounts(accounts);
    test_conditions(systemd, behaviour, conditions)?;
    Ok(starts)
}

/// Tests whether the watches of path units, such as PathExists=, hold now.
pub fn test_path_watches(
    systemd: &mut Systemd,
    behaviour: Behaviour,
    mut triggers: Vec<Fact<Trigger>>,
) -> Result<Vec<Fact<Trigger>>, BusError> {
    let known = triggers.iter_mut().filter_map(Fact::get_mut);
    let watches = known.flat_map(|trigger| &mut trigger.standing_watches);
    test_conditions(systemd, behaviour, watches.collect())?;
    Ok(triggers)
}

/// Fills in whether each account exists.
fn look_up_accounts(accounts: Vec<&mut Account>) {
    let keys = accounts.iter().map(|account| {
        // The key is a directive such as User, SocketUser or SupplementaryGroups.
        let is_user = account.key.as_str().ends_with("User");
        (if is_user { AccountFile::Passwd } else { AccountFile::Group }, account.name.clone())
    });
    let results = read_each("account", keys.collect(), |(file, name)| {
        file.find_id(name).map(|id| id.is_some())
    });
    for (account, (_, exists)) in accounts.into_iter().zip(results) {
        account.exists = into_fact(exists);
    }
}

/// Fills in the result of each condition's test, and then hides any secret in its parameter.
fn test_conditions(
    systemd: &mut Systemd,
    behaviour: Behaviour,
    conditions: Vec<&mut Condition>,
) -> Result<(), BusError> {
    let needs_environment = conditions.iter().any(|condition| condition.kind() == "Environment");
    let context = ConditionContext {
        environment: if needs_environment { systemd.environment()? } else { Vec::new() },
        manager: systemd.manager,
        info: systemd.info.clone(),
        behaviour,
    };
    let keys = conditions
        .iter()
        .map(|condition| (condition.kind().to_owned(), condition.parameter.clone()));
    let results = read_each("condition", keys.collect(), move |(kind, parameter)| {
        test_condition(kind, parameter, &context)
    });

    for (condition, (_, result)) in conditions.into_iter().zip(results) {
        condition.test = into_fact(result);
        if condition.kind() == "Environment"
            && let Some(hidden) = secrets::hide_in_condition(&condition.parameter)
        {
            condition.parameter = hidden;
        }
    }
    Ok(())
}
