//! Formats and parses points in time. Each is a number of microseconds since the epoch, as in the
//! journal.

use std::time::Duration;

use jiff::tz::{Offset, TimeZone};
use jiff::{Span, Timestamp, ZonedDateTime, civil};

use super::words;

const WEEKDAYS: [&str; 7] =
    ["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"];

/// Converts microseconds since the epoch. A time that is out of range becomes the latest possible.
fn timestamp(micros: u64) -> Timestamp {
    let micros = i64::try_from(micros).ok();
    micros.and_then(|micros| Timestamp::from_microsecond(micros).ok()).unwrap_or(Timestamp::MAX)
}

/// Formats the time with a strftime `format` in the local time zone, as journalctl does.
pub fn format_local(micros: u64, format: &str) -> String {
    let zoned = timestamp(micros).to_zoned_datetime(TimeZone::system());
    zoned.strftime(format).to_string()
}

/// Formats the time in UTC to the microsecond, as in `2026-03-01T10:00:00.000000Z`.
pub fn format_rfc_3339(micros: u64) -> String {
    format!("{:.6}", timestamp(micros))
}

/// Returns a phrase such as "2 h ago, at 2026-03-01 03:00:12 UTC".
pub fn describe_past(at: u64, now: u64) -> String {
    let age = Duration::from_secs(Duration::from_micros(now.saturating_sub(at)).as_secs());
    format!("{} ago, at {}", words::duration(age), format_local(at, "%Y-%m-%d %H:%M:%S %Z"))
}

/// Parses a time in the forms that journalctl takes or systemd prints: `2h`, `2 hours ago`,
/// `yesterday 23:50`, `3:00`, `Sun 2026-03-01 03:00:12 CET`, `Mar 01 03:00:12` and `@1772334000`.
/// A duration counts back from `now`, and a time without a day or a year is the latest that has
/// passed.
pub fn parse(typed: &str, now: u64, zone: &TimeZone) -> Option<u64> {
    let typed = typed.trim();
    let now = timestamp(now);
    let time = if typed == "now" {
        now
    } else if let Some(seconds) = typed.strip_prefix('@') {
        let since_epoch = Duration::try_from_secs_f64(seconds.parse().ok()?).ok()?;
        Timestamp::UNIX_EPOCH.checked_add(since_epoch).ok()?
    } else if let Ok(time) = typed.parse() {
        time
    } else if let Some(time) = parse_calendar_time(typed, now, zone) {
        time
    } else {
        // systemd writes a month as `M`. The sign is dropped, because `2h` and `-2h` both mean the
        // past.
        let span: Span = typed.replace('M', "mo").parse().ok()?;
        now.to_zoned_datetime(zone.clone()).checked_sub(span.abs()).ok()?.timestamp()
    };
    // A time before the epoch becomes the epoch.
    Some(u64::try_from(time.as_microsecond()).unwrap_or(0))
}

/// Parses `[WEEKDAY] [DATE] [TIME] [ZONE]`.
fn parse_calendar_time(typed: &str, now: Timestamp, local: &TimeZone) -> Option<Timestamp> {
    let mut words: Vec<&str> = typed.split_whitespace().collect();
    let first = words.first()?.trim_end_matches(',').to_lowercase();
    if first.len() >= 3 && WEEKDAYS.iter().any(|day| day.starts_with(&first)) {
        words.remove(0);
    }
    if let Some(time) = parse_in_zone(&words, &now.to_zoned_datetime(local.clone())) {
        return Some(time);
    }

    let (zone_name, rest) = words.split_last()?;
    // An abbreviation such as IST stands for several zones, so only the local one is understood.
    let in_local = parse_in_zone(rest, &now.to_zoned_datetime(local.clone()))?;
    if local.to_offset_info(in_local).abbreviation() == *zone_name {
        return Some(in_local);
    }
    let zone = match *zone_name {
        "UTC" | "GMT" | "Z" => TimeZone::UTC,
        name if name.starts_with(['+', '-']) => TimeZone::fixed(parse_offset(name)?),
        name => TimeZone::get(name).ok()?,
    };
    parse_in_zone(rest, &now.to_zoned_datetime(zone))
}

/// Parses `+02`, `+0200` or `+02:00`.
fn parse_offset(text: &str) -> Option<Offset> {
    let epoch_there: Timestamp = format!("1970-01-01T00:00{text}").parse().ok()?;
    Offset::from_seconds(i32::try_from(-epoch_there.as_second()).ok()?).ok()
}

/// Parses `[DATE] [TIME]` in the zone of `now`. A time must have a `:`, so that a bare number such
/// as `12` is none.
fn parse_in_zone(words: &[&str], now: &ZonedDateTime) -> Option<Timestamp> {
    let zone = now.time_zone();
    if let [word] = words
        && word.contains('-')
        && let Ok(date_time) = word.parse()
    {
        return zone.to_timestamp(date_time).ok();
    }
    let (date_words, time) = match words.split_last()? {
        (last, rest) if last.contains(':') => {
            let padding = if last.find(':') == Some(1) { "0" } else { "" };
            (rest, format!("{padding}{last}").parse().ok()?)
        }
        _ => (words, civil::Time::midnight()),
    };

    let today = now.date();
    let has_passed = |date: &civil::Date| date.to_datetime(time) <= now.datetime();
    let date = match date_words {
        [] => [today, today.yesterday().ok()?].into_iter().find(has_passed)?,
        ["today"] => today,
        ["yesterday"] => today.yesterday().ok()?,
        ["tomorrow"] => today.tomorrow().ok()?,
        [date] if date.find('-') == Some(2) => civil::Date::strptime("%y-%m-%d", date).ok()?,
        [date] if date.contains('-') => civil::Date::strptime("%Y-%m-%d", date).ok()?,
        [month, day] => [today.year(), today.year() - 1]
            .into_iter()
            .filter_map(|year| {
                civil::Date::strptime("%Y %b %d", format!("{year} {month} {day}")).ok()
            })
            .find(has_passed)?,
        _ => return None,
    };
    zone.to_timestamp(date.to_datetime(time)).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn times_are_read_as_people_type_them() {
        // 2026-03-01 12:00 UTC, on a host two hours ahead.
        let (now, zone) = (1_772_366_400_000_000, TimeZone::fixed(jiff::tz::offset(2)));
        let hours_ago = |typed| parse(typed, now, &zone).map(|at| (now - at) / 3_600_000_000);
        for typed in [
            "2h",
            "-2h",
            "2 hours ago",
            "120min",
            "12:00",
            "2026-03-01 12:00",
            "2026-03-01T10:00:00Z",
            "2026-03-01 10:00:00 UTC",
            "@1772359200",
            "@1772359199.5",
            "1h 60min ago",
            "today 12:00",
            "26-03-01 12:00:00",
            "Sun 2026-03-01 10:00:00 UTC",
            "Sun 2026-03-01 12:00:00 +02",
            "Sunday 2026-03-01 11:00 +0100",
            "2026-03-01T12:00:00+0200",
            "2026-03-01T12:00",
            "Mar 01 12:00:00",
            "Mar  1 11:59:59.123456",
            "10:00 UTC",
        ] {
            assert_eq!(hours_ago(typed), Some(2), "{typed}");
        }
        assert_eq!(hours_ago("today"), Some(14));
        assert_eq!(hours_ago("2026-03-01"), Some(14));
        assert_eq!(hours_ago("yesterday"), Some(38));
        assert_eq!(hours_ago("yesterday 23:00"), Some(15));
        assert_eq!(hours_ago("3:00"), Some(11));
        assert_eq!(hours_ago("1M"), Some(28 * 24));
        // Neither a time of day nor a day without a year is ever in the future.
        assert_eq!(hours_ago("23:00"), Some(15));
        assert_eq!(hours_ago("Mar 02 14:00"), Some(364 * 24));
        for typed in ["", "12", "12:00 XYZ", "Sun", "last night", "2026-13-01", "@x"] {
            assert_eq!(hours_ago(typed), None, "{typed}");
        }
    }
}
