//! Reading unitscope's JSON answers. A missing key never panics, but fails the later comparison.

use serde_json::Value;

/// Returns the elements of an array. Any other value has none.
pub fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// Returns the text of a string, or "null" for any other value.
pub fn word(value: &Value) -> &str {
    value.as_str().unwrap_or("null")
}

/// Returns the entry for a PID in the `processes` of a forecast or of a unit.
pub fn find_process(parent: &Value, pid: u64) -> Option<&Value> {
    items(&parent["processes"]).iter().find(|process| process["pid"] == pid)
}

/// Returns the entry with this `name` in an array of units.
pub fn find_unit<'a>(units: &'a Value, name: &str) -> Option<&'a Value> {
    items(units).iter().find(|unit| unit["name"] == name)
}

/// Returns whether a forecast says that systemd's own result varies from run to run.
///
/// No other reason may make the forecast of a healthy host incomplete.
pub fn is_left_to_chance(forecast: &Value) -> bool {
    items(&forecast["unread"]).iter().any(|gap| word(&gap["why"]).ends_with("down to chance"))
}
