//! Reads from D-Bus properties which units a timer, path or socket unit starts, and when.
//!
//! Each row of the properties Timers…, Listen and Paths begins with a key, such as "OnCalendar" or
//! "Stream", and that key's value.

use std::time::Duration;

use super::from_properties::{FromProperties, PropertyRequest};
use crate::host::{Clock, Condition, Fact, Trigger, Unit, UnitId, UnitKind};
use crate::systemd::properties::{Properties, Value};

const SECONDS_PER_DAY: u64 = 86_400;

impl FromProperties for Trigger {
    fn request(unit: &Unit, request: &mut PropertyRequest) {
        request.add_generic(["Triggers"]);
        match unit.id.kind() {
            UnitKind::Timer => request.add_type_specific([
                "NextElapseUSecRealtime",
                "NextElapseUSecMonotonic",
                "TimersMonotonic",
                "TimersCalendar",
            ]),
            UnitKind::Socket => request.add_type_specific(["Listen"]),
            UnitKind::Path => request.add_type_specific(["Paths"]),
            _ => {}
        }
    }

    fn parse(unit: &UnitId, values: &Properties, clock: Clock) -> Option<Self> {
        let intervals = values.array("TimersMonotonic").iter().filter_map(repeat_interval);
        let calendar_periods = (values.array("TimersCalendar").iter())
            .filter_map(|row| calendar_period(row.field(1).text()?.as_str()));
        Some(Self {
            starts: values.units("Triggers", unit.manager),
            next_at: next_elapse(values, clock),
            period: intervals.chain(calendar_periods).min(),
            ports: values.array("Listen").iter().filter_map(listening_port).collect(),
            standing_watches: values.array("Paths").iter().filter_map(path_condition).collect(),
        })
    }
}

/// Returns when a timer next elapses, in microseconds on the monotonic clock.
fn next_elapse(values: &Properties, now: Clock) -> Option<u64> {
    // Both 0 and `u64::MAX` mean that the timer has no next time on that clock.
    let [realtime, monotonic] = ["NextElapseUSecRealtime", "NextElapseUSecMonotonic"]
        .map(|name| values.number::<u64>(name).filter(|time| ![0, u64::MAX].contains(time)));
    let converted = realtime.map(|at| now.monotonic.saturating_add(at.saturating_sub(now.real)));
    converted.into_iter().chain(monotonic).min()
}

/// Returns the interval of OnUnitActiveSec= or OnUnitInactiveSec=. The other monotonic timers do
/// not repeat.
fn repeat_interval(row: &Value) -> Option<Duration> {
    if !row.field(0).text()?.bytes().starts_with(b"OnUnit") {
        return None;
    }
    row.field(1).number().map(Duration::from_micros)
}

/// Returns a path unit's watch as a condition, if the watch fires for as long as a state holds, as
/// PathExists= does. A watch for a change gives `None`.
fn path_condition(row: &Value) -> Option<Condition> {
    let key = row.field(0).text()?;
    if matches!(key.as_str(), "PathChanged" | "PathModified") {
        return None;
    }
    let parameter = row.field(1).text()?;
    Some(Condition { key, triggering: true, negated: false, parameter, test: Fact::NOT_READ })
}

/// Returns the port of an address such as `[::]:22`, or `None` for a path or an abstract name.
fn listening_port(row: &Value) -> Option<u16> {
    let address = row.field(1).text()?;
    if address.as_str().starts_with(['/', '@']) {
        return None;
    }
    let (_, port_and_interface) = address.as_str().rsplit_once(':')?;
    port_and_interface.split('%').next()?.parse().ok()
}

/// Returns an upper bound on the gap between two matches of a calendar expression in systemd's
/// normal form, `[WEEKDAYS] YEAR-MONTH-DAY HOUR:MINUTE:SECOND`. A fixed year gives `None`.
fn calendar_period(expression: &str) -> Option<Duration> {
    let words: Vec<&str> = expression.split(' ').collect();
    let time_index = words.iter().position(|word| word.contains(':'))?;
    let date: Vec<&str> = words.get(time_index.checked_sub(1)?)?.split(['-', '~']).collect();
    let has_weekdays = time_index > 1;
    Some(Duration::from_secs(match date[..] {
        ["*", "*", "*"] if has_weekdays => 7 * SECONDS_PER_DAY,
        ["*", "*", "*"] => seconds_between_daily_matches(words[time_index]),
        // Of any two months in a row, one has the given day.
        ["*", "*", _] if !has_weekdays => 62 * SECONDS_PER_DAY,
        ["*", _, _] => 366 * SECONDS_PER_DAY,
        _ => return None,
    }))
}

/// Returns an upper bound on the gap between two matches of a time such as `*:00/30:00`.
fn seconds_between_daily_matches(time: &str) -> u64 {
    let mut period = SECONDS_PER_DAY;
    for (field, field_seconds) in time.split(':').zip([3600, 60, 1]) {
        if let Some(Ok(step)) = field.strip_prefix("00/").map(str::parse::<u64>) {
            return period.min(step.saturating_mul(field_seconds));
        }
        if field != "*" {
            break;
        }
        period = field_seconds;
    }
    period
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::calendar_period;

    #[test]
    fn calendar_periods_are_upper_bounds() {
        let seconds = |expression| calendar_period(expression).map(|period| period.as_secs());
        assert_eq!(seconds("*-*-* *:*:*"), Some(1));
        assert_eq!(seconds("*-*-* *:*:00/2"), Some(2));
        assert_eq!(seconds("*-*-* *:00/30:00"), Some(1800));
        assert_eq!(seconds("*-*-* *:17:00 UTC"), Some(3600));
        assert_eq!(seconds("*-*-* 06,18:00:00"), Some(86_400));
        assert_eq!(seconds("Mon *-*-* *:00:00"), Some(604_800));
        assert_eq!(seconds("2031-01-01 00:00:00"), None);
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn no_calendar_period_exceeds_a_year(expression in "(Mon )?[*0-9~/, -]{0,12} [*0-9:/.]{0,24}") {
            prop_assert!(calendar_period(&expression).is_none_or(|period| period.as_secs() <= 366 * 86_400));
        }
    }
}
