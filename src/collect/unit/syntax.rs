//! Parses a unit file as systemd's own parser does, to find the lines that systemd ignores, and to
//! note the few settings that the bus does not tell.
//!
//! The known directives come from assets/directives.txt, which is recorded from several versions of
//! systemd. A key that is not in that list may simply be newer than the list.

use std::sync::LazyLock;

use rustc_hash::FxHashMap;

use super::lines::{LogicalLine, logical_lines};
use crate::collect::files::parse::parse_boolean;
use crate::collect::secrets::is_showable_key;
use crate::host::{
    IgnoredLine, KillMode, LineFlaw, PathSetting, Restart, ServiceType, UnitFile, UnitKind,
};
use crate::text::Text;

/// The most ignored lines that are reported for one file. More would say nothing new.
const REPORT_LIMIT: usize = 100;
/// A file counts as binary if its first 4 KiB have more control characters than this.
const CONTROL_CHARACTER_LIMIT: usize = 8;
/// A directive whose key contains one of these words may affect the unit's `Setup`: the user, the
/// sandbox and the files that systemd prepares before it executes a command.
const SETUP_KEY_PARTS: &str =
    "User Path Directories Root Image Bind Temporary ProtectHome PrivateTmp
    Standard Credential OpenFile Affinity WorkingDirectory ExecStartPost AppArmor SELinux Smack";
/// The values of a standard stream that cannot make a start fail.
const HARMLESS_STREAMS: [&str; 4] = ["=null", "=journal", "=inherit", "=syslog"];

/// A directive that systemd knows.
struct Directive {
    key: &'static str,
    is_boolean: bool,
    /// The sections in which the directive is valid.
    sections: Vec<&'static str>,
}

impl Directive {
    /// Parses a line of directives.txt, which has the key, the type and the sections.
    fn parse(line: &'static str) -> Option<Self> {
        let mut words = line.split(' ');
        let key = words.next()?;
        let is_boolean = words.next()? == "boolean";
        Some(Self { key, is_boolean, sections: words.collect() })
    }

    /// Returns whether systemd is sure to reject this value. KillMode=, Restart= and a service's
    /// Type= are checked against their known words. Other keys gain values in newer versions, so
    /// only clear mistakes count there, such as quotes or a trailing comment.
    fn rejects(&self, value: &str, kind: UnitKind) -> bool {
        let is_keyword = value.chars().all(|c| c.is_ascii_lowercase() || c == '-');
        match self.key {
            "KillMode" => !value.is_empty() && value.parse::<KillMode>().is_err(),
            "Restart" => !value.is_empty() && value.parse::<Restart>().is_err(),
            // The Type= of a mount is a file system.
            "Type" if kind != UnitKind::Service => false,
            "Type" => !value.is_empty() && value.parse::<ServiceType>().is_err(),
            key if key.ends_with("Sec") || key.ends_with("Signal") => {
                value.contains(['#', '"', '\'', ';'])
            }
            // A boolean may have gained a keyword, as ProtectHome= gained "read-only".
            _ => self.is_boolean && parse_boolean(value).is_none() && !is_keyword,
        }
    }
}

/// The known directives, by their keys in lower case.
static DIRECTIVES: LazyLock<FxHashMap<String, Directive>> = LazyLock::new(|| {
    include_str!("../../../assets/directives.txt")
        .lines()
        .filter(|line| !line.starts_with('#'))
        .filter_map(Directive::parse)
        .map(|directive| (directive.key.to_lowercase(), directive))
        .collect()
});

/// Parses the text of a file for a unit of this kind, and adds what it finds to `file`. A flaw that
/// makes systemd give up on the file ends the parsing. Sections and keys that begin with "X-" are
/// extensions, which systemd ignores on purpose.
pub fn parse_unit_file(text: &[u8], kind: UnitKind, file: &mut UnitFile) {
    if let Some(flaw) = encoding_flaw(text) {
        file.ignored.push(keyless_line(1, flaw));
        return;
    }
    let mut section: Option<String> = None;
    for LogicalLine { number, bytes } in logical_lines(text) {
        let Ok(line) = str::from_utf8(bytes.trim_ascii()) else {
            file.ignored.push(keyless_line(number, LineFlaw::NotUtf8));
            return;
        };
        if line.starts_with('[') {
            section = section_name(line).map(str::to_owned);
            if section.is_none() {
                file.ignored.push(keyless_line(number, LineFlaw::BadHeader));
                return;
            }
        } else if !section.as_deref().is_some_and(|section| section.starts_with("X-")) {
            match check_line(number, line, section.as_deref(), kind) {
                Some(Ok(key)) => note_setting(number, key, line, file),
                Some(Err(ignored)) if file.ignored.len() < REPORT_LIMIT => {
                    file.ignored.push(ignored);
                }
                Some(Err(_)) | None => {}
            }
        }
    }
}

/// Returns the flaw of a file that is UTF-16, with or without a byte order mark, or is not text.
fn encoding_flaw(text: &[u8]) -> Option<LineFlaw> {
    if matches!(
        text,
        [0xff, 0xfe, ..] | [0xfe, 0xff, ..] | [b'[' | b'#', 0, _, 0, ..] | [0, b'[' | b'#', 0, ..]
    ) {
        return Some(LineFlaw::Utf16);
    }
    // Tabs, line endings and the escape character are not counted, since text can have them.
    let controls = text.iter().take(4096).filter(|byte| matches!(byte, 0..=8 | 14..=26));
    if controls.count() > CONTROL_CHARACTER_LIMIT && !text.starts_with(b"[") {
        return Some(LineFlaw::Binary);
    }
    None
}

fn keyless_line(line: u32, flaw: LineFlaw) -> IgnoredLine {
    IgnoredLine {
        line,
        flaw,
        typed_key: "".into(),
        key: "".into(),
        section: "".into(),
        right_section: "".into(),
    }
}

/// Returns the name in a section header, or `None` if systemd rejects the header.
fn section_name(header: &str) -> Option<&str> {
    let name = header.strip_prefix('[')?.strip_suffix(']')?;
    if name.contains(|c: char| c.is_control() || "\"'\\".contains(c)) { None } else { Some(name) }
}

/// Returns the key that a line validly sets, or why systemd ignores the line. Returns `None` if
/// there is nothing to report: the line is empty, an extension, or too unlike a setting to be
/// shown.
fn check_line(
    number: u32,
    line: &str,
    section: Option<&str>,
    kind: UnitKind,
) -> Option<Result<&'static str, IgnoredLine>> {
    let (typed_key, value) = match line.split_once('=') {
        Some((key, value)) => (key.trim_ascii(), Some(value.trim_ascii())),
        None => (line.split([' ', '\t', ':']).next()?, None),
    };
    if typed_key.starts_with("X-") || typed_key.starts_with(['#', ';']) {
        return None;
    }

    let unit_sections = ["Unit", kind.section(), "Install"];
    // Pasting from a web page brings invisible characters, and people type Kill-Mode or Kill Mode.
    let letters: String = typed_key.chars().filter(char::is_ascii_alphanumeric).collect();
    let Some(directive) = DIRECTIVES.get(&letters.to_lowercase()) else {
        let section = section.filter(|section| unit_sections.contains(section))?;
        if value.is_none() || !is_showable_key(typed_key) {
            return None;
        }
        return Some(Err(IgnoredLine {
            typed_key: typed_key.into(),
            section: section.into(),
            right_section: section.into(),
            ..keyless_line(number, LineFlaw::UnknownKey)
        }));
    };

    let is_valid_in =
        |name: &&str| unit_sections.contains(name) && directive.sections.contains(name);
    let flaw = match (section, value) {
        (None, _) => LineFlaw::NoSection,
        (Some(section), _) if !is_valid_in(&section) => LineFlaw::WrongSection,
        (_, None) => LineFlaw::NoEqualsSign,
        _ if typed_key != directive.key => LineFlaw::Spelling,
        (_, Some(value)) if directive.rejects(value, kind) => LineFlaw::BadValue,
        _ => return Some(Ok(directive.key)),
    };
    // This is the section that the line belongs in: the present one if that is valid, or else
    // another of this kind of unit, or else the directive's own.
    let right_section = (section.into_iter().chain(unit_sections).find(is_valid_in))
        .or(directive.sections.first().copied())?;
    Some(Err(IgnoredLine {
        line: number,
        flaw,
        typed_key: typed_key.into(),
        key: directive.key.into(),
        section: section.unwrap_or_default().into(),
        right_section: right_section.into(),
    }))
}

/// Notes what a valid line tells that the bus does not, or tells only at a high cost.
fn note_setting(number: u32, key: &str, line: &str, file: &mut UnitFile) {
    let value = line.split_once('=').map_or("", |(_, value)| value.trim_ascii());
    match key {
        "KillMode" => file.kill_mode_line = Some(number),
        "ExecStart" => file.exec_start_line = Some(number),
        "ExecReload" | "ReloadSignal" => file.has_reload = Some(true),
        "WantedBy" | "RequiredBy" | "UpheldBy" => file.is_installable = true,
        "Wants" | "Requires" | "BindsTo" | "Upholds" => {
            file.pulls_in.extend(value.split_whitespace().map(Text::from));
        }
        _ if may_affect_setup(key, line) => file.has_setup = Some(true),
        _ => {}
    }
    if matches!(key, "StandardInput" | "StandardOutput" | "StandardError")
        && let Some(("file" | "append" | "truncate", path)) = value.split_once(':')
    {
        file.redirections.push(PathSetting::new(key, path));
    }
}

/// Returns whether a line makes the unit's `Setup` worth reading, which takes sixty D-Bus calls.
fn may_affect_setup(key: &str, line: &str) -> bool {
    let is_harmless_stream =
        key.starts_with("Standard") && HARMLESS_STREAMS.iter().any(|value| line.ends_with(value));
    !is_harmless_stream && SETUP_KEY_PARTS.split_whitespace().any(|part| key.contains(part))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::collect::unit::lines::physical_lines;

    fn read(text: &[u8]) -> (Vec<(u32, LineFlaw)>, Option<u32>) {
        let mut file = UnitFile::default();
        parse_unit_file(text, UnitKind::Service, &mut file);
        (
            file.ignored.iter().map(|ignored| (ignored.line, ignored.flaw)).collect(),
            file.kill_mode_line,
        )
    }

    #[test]
    fn each_way_to_lose_a_line_is_named() {
        let cases: [(&[u8], u32, LineFlaw); 14] = [
            (b"[Service]\nBrandNewKey=1", 2, LineFlaw::UnknownKey),
            (b"[Service]\nRestart=unless-stopped", 2, LineFlaw::BadValue),
            (b"[Unit]\nKillMode=process", 2, LineFlaw::WrongSection),
            (b"[service]\nKillMode=process", 2, LineFlaw::WrongSection),
            (b"[Service]\nStartLimitIntervalSec=5", 2, LineFlaw::WrongSection),
            (b"KillMode=process", 1, LineFlaw::NoSection),
            (b"[Service]\n\nKillmode=process", 3, LineFlaw::Spelling),
            ("[Service]\n\u{a0}KillMode=process".as_bytes(), 2, LineFlaw::Spelling),
            (b"[Service]\nKillMode process", 2, LineFlaw::NoEqualsSign),
            (b"[Service]\nKillMode=process # keep Solr", 2, LineFlaw::BadValue),
            (b"[Service]\nSendSIGKILL=\"no\"", 2, LineFlaw::BadValue),
            (b"[Service] # ours\nKillMode=process", 1, LineFlaw::BadHeader),
            (b"[Unit]\nDescription=caf\xe9\n[Service]\nKillMode=process", 2, LineFlaw::NotUtf8),
            (b"\xff\xfe[\0S\0", 1, LineFlaw::Utf16),
        ];
        for (text, line, flaw) in cases {
            assert_eq!(read(text), (vec![(line, flaw)], None), "{}", String::from_utf8_lossy(text));
        }
    }

    #[test]
    fn what_systemd_takes_is_no_finding() {
        let text = b"# caf\xe9\n[Service]\nStartLimitInterval=4\nX-User=1\nEnvironment=A=1 \\\n# note\n Requires=b\n[X-Team]\nAfter=x";
        assert_eq!(read(text), (vec![], None));
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn endings_marks_and_spaces_change_nothing(
            ending in prop::sample::select(vec!["\n", "\r\n", "\r"]),
            mark in prop::sample::select(vec!["", "\u{feff}"]),
            space in "[ \t]{0,3}",
        ) {
            let lines = ["[Service]", "; After=x", "KillMode_=_process", "", "After_=_x"].map(|line| format!("{space}{}{space}", line.replace('_', &space)));
            let text = format!("{mark}{}", lines.join(ending));
            prop_assert_eq!(read(text.as_bytes()), (vec![(5, LineFlaw::WrongSection)], Some(3)));
        }

        #[test]
        fn reported_lines_exist(pieces in prop::collection::vec(prop::sample::select(vec![&b"[Unit]"[..], b"\n", b"\r", b"\0", b"\\", b"User", b"=", b"#", b"\xff", b"["]), 0..40)) {
            let text = pieces.concat();
            let count = physical_lines(&text).count();
            prop_assert!(read(&text).0.iter().all(|(line, _)| (1..=count).contains(&(*line as usize))));
        }
    }
}
