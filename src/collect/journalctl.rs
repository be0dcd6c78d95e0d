//! One bounded run of journalctl, which is the only stable reader of the journal's files that a static binary has.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Read};
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::{LazyLock, mpsc};
use std::time::Instant;

use serde::Deserialize;

use crate::host::{JournalEntry, JournalExcerpt, Manager, ReadError, UnitId};
use crate::text::Text;
use crate::text::json::Bytes;

/// Those that go into `Entry::fields`.
const FIELDS: &str = "MESSAGE_ID CODE_FUNC SYSLOG_IDENTIFIER PRIORITY UNIT USER_UNIT JOB_ID JOB_TYPE JOB_RESULT RESULT
    INVOCATION_ID USER_INVOCATION_ID COMMAND EXIT_CODE EXIT_STATUS CONFIG_FILE CONFIG_LINE UNITSCOPE_ACTION UNITSCOPE_UNIT UNITSCOPE_USER UNITSCOPE_RECORD
    UNITSCOPE_COMMANDS";
const TRUSTED: &str =
    "_PID _UID _GID _COMM _EXE _CMDLINE _SYSTEMD_UNIT _SYSTEMD_USER_UNIT _SYSTEMD_OWNER_UID
    _SYSTEMD_INVOCATION_ID";
/// A longer entry is passed over. unitscope's own are far shorter, even as lists of bytes.
const ENTRY_LIMIT: u64 = 2 << 20;
const TEXT_LIMIT: usize = 4096;

static BOOT_ID: LazyLock<String> = LazyLock::new(|| {
    let id = std::fs::read_to_string("/proc/sys/kernel/random/boot_id");
    id.unwrap_or_default().trim().replace('-', "")
});

pub struct JournalQuery {
    /// Options, and then matches as journalctl takes them.
    pub arguments: Vec<String>,
    pub limit: usize,
    /// Otherwise the newest entries are read first, and are those that are kept.
    pub is_forward: bool,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Values {
    One(Bytes),
    Many(Vec<Bytes>),
}

/// What was read by the deadline is kept.
pub fn read(
    query: &JournalQuery,
    selects_fields: bool,
    deadline: Instant,
) -> Result<JournalExcerpt, ReadError> {
    let program = ["/usr/bin/journalctl", "/bin/journalctl"]
        .into_iter()
        .find(|path| Path::new(path).exists())
        .ok_or("there is no journalctl")?;
    let keys: Vec<&str> =
        [FIELDS, TRUSTED, "MESSAGE"].into_iter().flat_map(str::split_whitespace).collect();
    let mut child = Command::new(program)
        .args(["--quiet", "--no-pager", "--all", "--output=json"])
        .args((!query.is_forward).then_some("--reverse"))
        .args(selects_fields.then(|| format!("--output-fields={}", keys.join(","))))
        .args(&query.arguments)
        .env_remove("SYSTEMD_COLORS")
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .spawn()?;
    let (output, (sender, entries), limit) = (child.stdout.take(), mpsc::channel(), query.limit);
    let mut excerpt = JournalExcerpt::default();
    // Off this thread, since a failing disk holds journalctl where no signal reaches it.
    let reader = std::thread::Builder::new().spawn(move || {
        let all = output.into_iter().flat_map(lines).filter_map(|line| parse(&line));
        let _ = all.take(limit).try_for_each(|entry| sender.send(entry).ok());
    });
    let is_late = loop {
        match entries.recv_timeout(deadline.saturating_duration_since(Instant::now())) {
            Ok(entry) => excerpt.entries.push(entry),
            Err(why) => break why == mpsc::RecvTimeoutError::Timeout,
        }
    };
    excerpt.is_full = excerpt.entries.len() == limit;
    if is_late || excerpt.is_full || reader.is_err() {
        let _ = child.kill();
        let _ = std::thread::Builder::new().spawn(move || child.wait());
        reader?;
        excerpt.failure = is_late.then(|| "it could not all be read in time".into());
    } else if !child.wait()?.success() {
        excerpt.failure = Some("journalctl failed".into());
    }
    if !query.is_forward {
        excerpt.entries.reverse();
    }
    Ok(excerpt)
}

fn lines(output: impl Read) -> impl Iterator<Item = Vec<u8>> {
    let mut output = BufReader::new(output);
    std::iter::from_fn(move || {
        let mut line = Vec::new();
        let count = output.by_ref().take(ENTRY_LIMIT).read_until(b'\n', &mut line).ok()?;
        if !line.ends_with(b"\n") {
            output.skip_until(b'\n').ok()?;
        }
        (count > 0).then_some(line)
    })
}

fn parse(line: &[u8]) -> Option<JournalEntry> {
    let found: BTreeMap<String, Option<Values>> = serde_json::from_slice(line).ok()?;
    let mut fields: Vec<(Text, Text)> = Vec::new();
    for (key, values) in found {
        let key = Text::from(key);
        match values {
            Some(Values::One(value)) => fields.push((key, value.into())),
            Some(Values::Many(values)) => {
                fields.extend(values.into_iter().map(|value| (key.clone(), value.into())));
            }
            None => {}
        }
    }
    let all = JournalEntry { fields, ..JournalEntry::default() };
    let number = |key| all.field(key)?.parse::<u32>().ok();
    let text = |key| {
        let bytes = all.values(key).next()?.bytes();
        Some(Text::from(&bytes[..bytes.len().min(TEXT_LIMIT)]))
    };
    let user_unit = || {
        let name = all.field("_SYSTEMD_USER_UNIT").filter(|name| *name != "init.scope")?;
        UnitId::new(Manager::User(number("_SYSTEMD_OWNER_UID")?), name)
    };
    let is_kept =
        |(key, _): &&(Text, Text)| FIELDS.split_whitespace().any(|kept| kept == key.keyword());
    let mut entry = JournalEntry {
        at: all.field("__REALTIME_TIMESTAMP")?.parse().ok()?,
        monotonic: (all.field("__MONOTONIC_TIMESTAMP"))
            .filter(|_| all.field("_BOOT_ID") == Some(&BOOT_ID))
            .and_then(|at| at.parse().ok()),
        pid: number("_PID"),
        uid: number("_UID"),
        gid: number("_GID"),
        name: text("_COMM"),
        executable: text("_EXE"),
        command: text("_CMDLINE"),
        unit: user_unit().or_else(|| UnitId::new(Manager::System, all.field("_SYSTEMD_UNIT")?)),
        invocation: text("_SYSTEMD_INVOCATION_ID"),
        message: text("MESSAGE"),
        fields: all.fields.iter().filter(is_kept).cloned().collect(),
    };
    if entry.manager().is_some() {
        entry.message = without_values(&entry).or(entry.message);
    }
    Some(entry)
}

/// systemd quotes the line that it rejects, and that may set a secret.
fn without_values(entry: &JournalEntry) -> Option<Text> {
    let text = crate::text::unicode(entry.message.as_ref()?.bytes());
    let Some((file, line)) = entry.field("CONFIG_FILE").zip(entry.field("CONFIG_LINE")) else {
        let (before, _) = text.split_once("environment assignment")?;
        return Some(format!("{before}environment assignment.").into());
    };
    let place = format!("{file}:{line}");
    let complaint = text.split_once(&place).map_or(&*text, |(_, rest)| rest);
    let complaint = complaint.trim_start_matches([':', ']', ' ']);
    let gist = complaint.split([':', '\'', '"', '=', ',']).next()?.trim_end_matches([' ', '.']);
    let is_ignored = complaint.contains("gnor") && !gist.contains("gnor");
    Some(format!("{place}: {gist}{}.", if is_ignored { ", ignoring" } else { "" }).into())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn from_pid_1(fields: &str) -> JournalEntry {
        parse(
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
