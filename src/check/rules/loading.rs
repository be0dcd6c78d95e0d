//! What systemd itself has rejected of a unit's files: single lines, which it logs, or the whole unit.

use super::failures::is_enabled;
use crate::host::{JournalEntry, JournalTopic, LoadState, UnitFiles, UnitId, is_transient};
use crate::output::finding::{Code, Finding};
use crate::output::fixes::{systemctl, verify};
use crate::query::Inquiry;
use crate::text::{Text, words};
use crate::why::notice::ManagerMessage;

pub struct RejectedLine<'h> {
    pub path: &'h Text,
    pub line: u32,
    /// Empty if the line has none.
    pub key: &'h str,
    /// systemd's words, without the value.
    pub complaint: &'h str,
}

impl<'h> RejectedLine<'h> {
    fn of(entry: &'h JournalEntry) -> Option<Self> {
        Some(Self {
            path: entry.values("CONFIG_FILE").next()?,
            line: entry.field("CONFIG_LINE")?.parse().ok()?,
            key: entry.field("CONFIG_KEY")?,
            complaint: entry.text().split_once(": ")?.1,
        })
    }

    /// Other complaints are about lines that still apply.
    pub fn drops_the_line(&self) -> bool {
        self.complaint.contains("gnor") && !self.complaint.contains("escape sequence")
    }
}

/// In the order of the lines.
pub fn rejections<'h>(
    inquiry: &Inquiry<'h>,
    unit: &UnitId,
    files: &UnitFiles,
) -> Vec<RejectedLine<'h>> {
    let entries =
        inquiry.optional(|| inquiry.entries(JournalTopic::Complaints(unit.manager))).iter();
    let is_own = |entry: &&JournalEntry| {
        let is_own_file = |path: &Text| files.files.iter().any(|file| file.path == *path);
        // A template's line can be wrong for one instance only.
        entry.values("CONFIG_FILE").any(|path| {
            entry.is_about(unit) || is_own_file(path) && entry.subjects().next().is_none()
        })
    };
    let mut found: Vec<RejectedLine> = entries
        .filter(is_own)
        .filter_map(RejectedLine::of)
        .filter(|one| !is_transient(one.path))
        .collect();
    found.sort_by_key(|one| (one.path, one.line, !one.drops_the_line()));
    found.dedup_by_key(|one| (one.path, one.line));
    found
}

pub fn does_not_load(inquiry: &Inquiry, unit: &UnitId) -> bool {
    inquiry.state(unit).is_some_and(|state| {
        matches!(state.load, LoadState::BadSetting | LoadState::Error | LoadState::NotFound)
    })
}

pub fn bad_unit_file(inquiry: &Inquiry, unit: &UnitId, is_named: bool) -> Option<Finding> {
    let state = inquiry.state(unit).filter(|_| does_not_load(inquiry, unit))?;
    let is_running = !state.active.is_down();
    let reload = words::shell_line(&systemctl(inquiry.host, "daemon-reload", unit.manager));
    if state.load == LoadState::NotFound {
        let message = format!(
            "{unit} is running, but its unit file is gone, so it cannot be restarted and will not start at boot."
        );
        let advice = format!("Restore the file, or reinstall its package, then `{reload}`.");
        return (is_running && unit.kind().is_expected_to_run())
            .then(|| Finding::new(Code::BadUnitFile, unit, message).advice(advice));
    }
    if !(is_running || is_named || is_enabled(inquiry, unit)) {
        return None;
    }
    let files = inquiry.files(unit)?;
    let notices = inquiry
        .optional(|| inquiry.entries(JournalTopic::Tail(unit.clone())))
        .iter()
        .rev()
        .filter(|entry| entry.is_about(unit));
    let refusal = notices.filter_map(ManagerMessage::of).find_map(|notice| {
        if let ManagerMessage::Refusal(why) = notice { Some(why.to_string()) } else { None }
    });
    let rejected = rejections(inquiry, unit, files);
    let ignored = files
        .files
        .iter()
        .flat_map(|file| file.ignored.iter().map(|line| format!("{}:{}", file.path, line.line)));
    let has_two_commands =
        refusal.as_ref().is_some_and(|why| why.contains("more than one ExecStart"));
    let last_command = files
        .files
        .iter()
        .rev()
        .find_map(|file| Some(format!("{}:{}", file.path, file.exec_start_line?)));
    let is_fatal = |one: &&RejectedLine| !one.drops_the_line() || one.key.starts_with("Exec");
    let place = (last_command.clone().filter(|_| has_two_commands))
        .or_else(|| {
            rejected
                .iter()
                .find(is_fatal)
                .or(rejected.first())
                .map(|one| format!("{}:{}", one.path, one.line))
        })
        .or_else(|| ignored.into_iter().next())
        .or(last_command)
        .or_else(|| Some(files.files.first()?.path.to_string()));
    let consequence =
        if is_running { "It still runs, and cannot be restarted" } else { "It cannot be started" };
    let message = format!(
        "{unit} does not load ({}){}. {consequence}.",
        state.load,
        place.map(|place| format!(": see {place}")).unwrap_or_default()
    );
    let complaints =
        rejected.iter().map(|one| format!("{}:{}: {}", one.path, one.line, one.complaint));
    let cure = if has_two_commands {
        "To replace a command in a drop-in, put an empty ExecStart= line before it"
    } else {
        "Correct the file"
    };
    Some(
        Finding::new(Code::BadUnitFile, unit, message)
            .evidence(refusal.into_iter().chain(complaints))
            .run(verify(inquiry, unit))
            .advice(format!("{cure}, then `{reload}`.")),
    )
}
