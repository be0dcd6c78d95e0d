//! Runs journalctl once, with a limit on entries and on time, and parses its JSON output.
//!
//! journalctl is the only stable reader of the journal's files that a static binary has.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Read};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::LazyLock;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Instant;

use serde::Deserialize;

use crate::collect::secrets::hide_in_complaint;
use crate::host::{JournalEntry, JournalExcerpt, Manager, ReadError, UnitId};
use crate::text::Text;
use crate::text::json::Bytes;

/// The reason for a read that the deadline has cut short.
pub const OUT_OF_TIME: &str = "it could not all be read in time";

/// The fields that go into `JournalEntry::fields`. Whoever writes an entry can choose their values.
const WRITER_FIELDS: &str = "MESSAGE_ID CODE_FUNC SYSLOG_IDENTIFIER PRIORITY UNIT USER_UNIT JOB_ID
    JOB_TYPE JOB_RESULT RESULT INVOCATION_ID USER_INVOCATION_ID COMMAND EXIT_CODE EXIT_STATUS
    CONFIG_FILE CONFIG_LINE UNITSCOPE_ACTION UNITSCOPE_UNIT UNITSCOPE_USER UNITSCOPE_RECORD
    UNITSCOPE_COMMANDS UNITSCOPE_PIDS SESSION_ID USER_ID";
/// The fields that journald itself sets, and that no writer can forge.
const TRUSTED_FIELDS: &str = "_PID _UID _GID _COMM _EXE _CMDLINE _SYSTEMD_UNIT _SYSTEMD_USER_UNIT
    _SYSTEMD_OWNER_UID _SYSTEMD_INVOCATION_ID _SOURCE_REALTIME_TIMESTAMP _TRANSPORT";
/// An entry that journald took in this many microseconds after its sending counts as late.
const LATE: u64 = 200_000;
/// The longest line of JSON that is parsed. A longer entry is passed over. unitscope's own entries
/// are far shorter, even when journalctl prints them as lists of bytes.
const LINE_LIMIT: u64 = 2 << 20;
/// The most bytes that are kept of a message or a command line.
const TEXT_LIMIT: usize = 4096;

/// The ID of this boot, in the form of the field `_BOOT_ID`.
static BOOT_ID: LazyLock<String> = LazyLock::new(|| {
    let id = std::fs::read_to_string("/proc/sys/kernel/random/boot_id");
    id.unwrap_or_default().trim().replace('-', "")
});

/// What to read from the journal.
pub struct JournalQuery {
    /// Options, and then matches, as journalctl takes them.
    pub arguments: Vec<String>,
    /// The most entries to read.
    pub limit: usize,
    pub direction: Direction,
}

impl JournalQuery {
    /// Returns a query for the newest entries. `arguments` is split at each space, which no unit's
    /// name contains.
    pub fn newest(limit: usize, arguments: &str) -> Self {
        let arguments = arguments.split(' ').map(String::from).collect();
        Self { arguments, limit, direction: Direction::NewestFirst }
    }
}

/// The order of reading, which decides which entries are kept when a limit is reached.
#[derive(Clone, Copy, PartialEq)]
pub enum Direction {
    NewestFirst,
    OldestFirst,
}

/// Which fields journalctl is asked to print.
#[derive(Clone, Copy, PartialEq)]
pub enum OutputFields {
    /// Only the fields that are used. Old versions of journalctl lack the option for this.
    Needed,
    All,
}

/// Runs a query, and returns its entries with the oldest first. If the deadline passes or
/// journalctl fails, the excerpt has the entries that were read by then, and says why it ends.
pub fn run(
    query: &JournalQuery,
    fields: OutputFields,
    deadline: Instant,
) -> Result<JournalExcerpt, ReadError> {
    let mut child = spawn_journalctl(query, fields)?;
    let stdout = child.stdout.take();
    let limit = query.limit;
    let (sender, entries) = mpsc::channel();
    // Another thread reads the output, because a failing disk holds journalctl where no signal
    // reaches it.
    let reader = std::thread::Builder::new().spawn(move || {
        let parsed =
            stdout.into_iter().flat_map(capped_lines).filter_map(|line| parse_entry(&line));
        // A send fails once the deadline has passed and nobody receives, which ends the thread.
        let _ = parsed.take(limit).try_for_each(|entry| sender.send(entry).ok());
    });

    let mut excerpt = JournalExcerpt::default();
    let is_late = loop {
        match entries.recv_timeout(deadline.saturating_duration_since(Instant::now())) {
            Ok(entry) => excerpt.entries.push(entry),
            Err(why) => break why == RecvTimeoutError::Timeout,
        }
    };
    excerpt.is_truncated = excerpt.entries.len() == limit;

    if is_late || excerpt.is_truncated || reader.is_err() {
        // journalctl may already have exited.
        let _ = child.kill();
        // Waiting for the killed process may block too, so another thread reaps it.
        let _ = std::thread::Builder::new().spawn(move || child.wait());
        reader?;
        if is_late {
            excerpt.failure = Some(OUT_OF_TIME.into());
        }
    } else if !child.wait()?.success() {
        excerpt.failure = Some("journalctl failed".into());
    }
    if query.direction == Direction::NewestFirst {
        excerpt.entries.reverse();
    }
    Ok(excerpt)
}

fn spawn_journalctl(query: &JournalQuery, fields: OutputFields) -> Result<Child, ReadError> {
    let program = ["/usr/bin/journalctl", "/bin/journalctl"]
        .into_iter()
        .find(|path| Path::new(path).exists())
        .ok_or("there is no journalctl")?;
    let mut command = Command::new(program);
    command.args(["--quiet", "--no-pager", "--all", "--output=json"]);
    if query.direction == Direction::NewestFirst {
        command.arg("--reverse");
    }
    if fields == OutputFields::Needed {
        let lists = [WRITER_FIELDS, TRUSTED_FIELDS, "MESSAGE"];
        let names: Vec<&str> = lists.into_iter().flat_map(str::split_whitespace).collect();
        command.arg(format!("--output-fields={}", names.join(",")));
    }
    // SYSTEMD_COLORS could put escape sequences into the JSON.
    command.args(&query.arguments).env_remove("SYSTEMD_COLORS");
    Ok(command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn()?)
}

/// Returns the lines of the output, each cut at [`LINE_LIMIT`]. A cut line is no longer valid JSON.
fn capped_lines(output: impl Read) -> impl Iterator<Item = Vec<u8>> {
    let mut output = BufReader::new(output);
    std::iter::from_fn(move || {
        let mut line = Vec::new();
        output.by_ref().take(LINE_LIMIT).read_until(b'\n', &mut line).ok()?;
        if !line.ends_with(b"\n") {
            output.skip_until(b'\n').ok()?;
        }
        if line.is_empty() { None } else { Some(line) }
    })
}

/// A field in journalctl's JSON. A field that an entry has several times is printed as a list.
#[derive(Deserialize)]
#[serde(untagged)]
enum FieldValues {
    One(Bytes),
    Many(Vec<Bytes>),
}

/// Parses a line of JSON into an entry that has all its data in `fields`, uninterpreted.
fn parse_raw_entry(line: &[u8]) -> Option<JournalEntry> {
    let object: BTreeMap<String, Option<FieldValues>> = serde_json::from_slice(line).ok()?;
    let mut fields: Vec<(Text, Text)> = Vec::new();
    for (key, values) in object {
        let key = Text::from(key);
        match values {
            Some(FieldValues::One(value)) => fields.push((key, value.into())),
            Some(FieldValues::Many(values)) => {
                fields.extend(values.into_iter().map(|value| (key.clone(), value.into())));
            }
            // journalctl has withheld the value.
            None => {}
        }
    }
    Some(JournalEntry { fields, ..JournalEntry::default() })
}

fn parse_entry(line: &[u8]) -> Option<JournalEntry> {
    let raw = parse_raw_entry(line)?;
    let is_of_this_boot = raw.field("_BOOT_ID") == Some(&BOOT_ID);
    let writer_fields = (raw.fields.iter())
        .filter(|(key, _)| WRITER_FIELDS.split_whitespace().any(|name| name == key.as_str()));
    let mut entry = JournalEntry {
        at: number_field(&raw, "__REALTIME_TIMESTAMP")?,
        // A monotonic time from another boot cannot be compared with the present clock.
        monotonic: if is_of_this_boot { number_field(&raw, "__MONOTONIC_TIMESTAMP") } else { None },
        pid: number_field(&raw, "_PID"),
        uid: number_field(&raw, "_UID"),
        gid: number_field(&raw, "_GID"),
        name: text_field(&raw, "_COMM"),
        executable: text_field(&raw, "_EXE"),
        command: text_field(&raw, "_CMDLINE"),
        unit: writers_user_unit(&raw)
            .or_else(|| UnitId::new(Manager::System, raw.field("_SYSTEMD_UNIT")?)),
        invocation: text_field(&raw, "_SYSTEMD_INVOCATION_ID"),
        message: text_field(&raw, "MESSAGE"),
        fields: writer_fields.cloned().collect(),
    };
    if raw.field("_TRANSPORT") == Some("kernel") {
        entry.fields.push(("_TRANSPORT".into(), "kernel".into()));
    }
    let sent_at = number_field(&raw, "_SOURCE_REALTIME_TIMESTAMP").unwrap_or(entry.at);
    let delay = entry.at.saturating_sub(sent_at);
    if delay > LATE {
        entry.at = sent_at;
        entry.monotonic = entry.monotonic.map(|taken_at| taken_at.saturating_sub(delay));
    }
    // A service manager quotes the lines of unit files that it rejects, and those may hold secrets.
    if entry.manager().is_some() {
        entry.message = hide_in_complaint(&entry).or(entry.message);
    }
    Some(entry)
}

fn number_field<T: std::str::FromStr>(raw: &JournalEntry, key: &str) -> Option<T> {
    raw.field(key)?.parse().ok()
}

fn text_field(raw: &JournalEntry, key: &str) -> Option<Text> {
    let bytes = raw.values(key).next()?.bytes();
    Some(Text::from(&bytes[..bytes.len().min(TEXT_LIMIT)]))
}

/// Returns the user unit that the entry's writer was in. A user's manager, in its init.scope,
/// counts as part of user@UID.service instead.
fn writers_user_unit(raw: &JournalEntry) -> Option<UnitId> {
    let name = raw.field("_SYSTEMD_USER_UNIT").filter(|name| *name != "init.scope")?;
    UnitId::new(Manager::User(number_field(raw, "_SYSTEMD_OWNER_UID")?), name)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn from_pid_1(fields: &str) -> JournalEntry {
        parse_entry(
            format!(r#"{{"__REALTIME_TIMESTAMP":"7","_PID":"1","_UID":"0",{fields}}}"#).as_bytes(),
        )
        .unwrap()
    }

    #[test]
    fn a_field_can_be_bytes_repeated_or_withheld() {
        let entry = from_pid_1(
            r#""MESSAGE":[97,27,255],"UNIT":["a.service","b.service"],"JOB_ID":null,"TOKEN":"x""#,
        );
        assert_eq!(entry.message.as_ref().unwrap().bytes(), b"a\x1b\xff");
        assert_eq!((entry.subjects().count(), entry.fields.len()), (2, 2));
    }

    #[test]
    fn a_rejected_value_is_left_out() {
        for (fields, expected) in [
            (
                r#""CONFIG_FILE":"/a","CONFIG_LINE":"3","MESSAGE":"/a:3: Invalid syntax, ignoring: \"KEY=secret""#,
                "/a:3: Invalid syntax, ignoring.",
            ),
            (
                r#""CONFIG_FILE":"/a","CONFIG_LINE":"3","MESSAGE":"[/a:3] Failed to resolve KEY=secret%z: Invalid slot""#,
                "/a:3: Failed to resolve KEY.",
            ),
            (
                r#""MESSAGE":"a.service: Ignoring invalid environment assignment 'export KEY=secret': /e""#,
                "a.service: Ignoring invalid environment assignment.",
            ),
        ] {
            assert_eq!(from_pid_1(fields).text(), expected);
        }
    }
}
