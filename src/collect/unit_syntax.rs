//! Reads a unit file as systemd's own parser does, to find the lines that it ignores.

use std::sync::LazyLock;

use rustc_hash::FxHashMap;

use super::conditions::boolean;
use crate::host::{
    IgnoredLine, KillMode, LineFlaw, PathSetting, Restart, ServiceType, UnitFile, UnitKind,
};
use crate::text::Text;

/// More than this in one file says nothing new.
const REPORT_LIMIT: usize = 100;

struct Directive {
    key: &'static str,
    is_boolean: bool,
    sections: Vec<&'static str>,
}

/// By key in lower case. A key that is not here may be newer than this list.
static DIRECTIVES: LazyLock<FxHashMap<String, Directive>> = LazyLock::new(|| {
    let entry = |line: &'static str| {
        let mut words = line.split(' ');
        let (key, is_boolean) = (words.next()?, words.next()? == "boolean");
        Some((key.to_lowercase(), Directive { key, is_boolean, sections: words.collect() }))
    };
    include_str!("../../assets/directives.txt")
        .lines()
        .filter(|line| !line.starts_with('#'))
        .filter_map(entry)
        .collect()
});

/// systemd ends a line at LF, CR or NUL, and takes one of each in a row as one ending.
pub(super) fn physical_lines(mut rest: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || {
        if rest.is_empty() {
            return None;
        }
        let (line, after) = rest
            .split_at(rest.iter().position(|byte| b"\n\r\0".contains(byte)).unwrap_or(rest.len()));
        let is_same_ending = |at: &usize| {
            after.get(*at).is_some_and(|byte| {
                b"\n\r\0".contains(byte)
                    && !after[..*at].contains(byte)
                    && !after[..*at].contains(&0)
            })
        };
        rest = &after[(0..3).take_while(is_same_ending).count()..];
        Some(line)
    })
}

/// Without comments, with continuations joined, each with the number of the line where it starts.
fn logical_lines(text: &[u8]) -> Vec<(u32, Vec<u8>)> {
    let mut lines: Vec<(u32, Vec<u8>)> = Vec::new();
    let (mut continues, mut has_seen_mark) = (false, false);
    for (number, mut line) in (1..).zip(physical_lines(text)) {
        // Comments are recognised before the byte order mark is removed, as in systemd.
        if matches!(line.trim_ascii_start().first(), Some(b'#' | b';')) {
            continue;
        }
        if let Some(unmarked) = line.strip_prefix(b"\xef\xbb\xbf").filter(|_| !has_seen_mark) {
            (line, has_seen_mark) = (unmarked, true);
        }
        if !continues {
            lines.push((number, Vec::new()));
        }
        continues = line.iter().rev().take_while(|byte| **byte == b'\\').count() % 2 == 1;
        if let Some((_, joined)) = lines.last_mut() {
            joined.extend_from_slice(&line[..line.len() - usize::from(continues)]);
            joined.extend(continues.then_some(b' '));
        }
    }
    lines
}

/// Fills in which lines of `text` are ignored, and what the bus does not tell of the others.
pub fn read_unit_file(text: &[u8], kind: UnitKind, file: &mut UnitFile) {
    let whole_line = |line, flaw| IgnoredLine {
        line,
        flaw,
        typed: "".into(),
        key: "".into(),
        section: "".into(),
        right_section: "".into(),
    };
    let is_utf16 = matches!(
        text,
        [0xff, 0xfe, ..] | [0xfe, 0xff, ..] | [b'[' | b'#', 0, _, 0, ..] | [0, b'[' | b'#', 0, ..]
    );
    let is_binary =
        || text.iter().take(4096).filter(|byte| matches!(byte, 0..=8 | 14..=26)).count() > 8;
    if is_utf16 || (is_binary() && !text.starts_with(b"[")) {
        return file
            .ignored
            .push(whole_line(1, if is_utf16 { LineFlaw::Utf16 } else { LineFlaw::Binary }));
    }
    let mut section: Option<String> = None;
    for (number, bytes) in logical_lines(text) {
        let Ok(line) = str::from_utf8(bytes.trim_ascii()) else {
            return file.ignored.push(whole_line(number, LineFlaw::NotUtf8));
        };
        if let Some(header) = line.strip_prefix('[') {
            match header
                .strip_suffix(']')
                .filter(|name| !name.contains(|c: char| c.is_control() || "\"'\\".contains(c)))
            {
                Some(name) => section = Some(name.to_owned()),
                None => return file.ignored.push(whole_line(number, LineFlaw::BadHeader)),
            }
        } else if !section.as_deref().is_some_and(|section| section.starts_with("X-")) {
            match judge(number, line, section.as_deref(), kind) {
                Some(Err(ignored)) if file.ignored.len() < REPORT_LIMIT => {
                    file.ignored.push(ignored);
                }
                Some(Ok("KillMode")) => file.kill_mode_line = Some(number),
                Some(Ok("ExecStart")) => file.exec_start_line = Some(number),
                Some(Ok("ExecReload" | "ReloadSignal")) => file.has_reload = Some(true),
                Some(Ok("WantedBy" | "RequiredBy" | "UpheldBy")) => file.is_installable = true,
                Some(Ok("Wants" | "Requires" | "BindsTo" | "Upholds")) => {
                    let names = line.split_once('=').map_or("", |(_, names)| names);
                    file.pulls_in.extend(names.split_whitespace().map(Text::from));
                }
                Some(Ok(key)) => note_setup(key, line, file),
                _ => {}
            }
        }
    }
}

fn note_setup(key: &str, line: &str, file: &mut UnitFile) {
    const PARTS: &str = "User Path Directories Root Image Bind Temporary ProtectHome PrivateTmp Standard Credential OpenFile
        Affinity WorkingDirectory ExecStartPost AppArmor SELinux Smack";
    // Reading the setup takes sixty questions, and these outputs cannot fail a start.
    let is_harmless = key.starts_with("Standard")
        && ["null", "journal", "inherit", "syslog"]
            .iter()
            .any(|output| line.ends_with(&format!("={output}")));
    if !is_harmless && PARTS.split_whitespace().any(|part| key.contains(part)) {
        file.has_setup = Some(true);
    }
    let target = line.split_once('=').and_then(|(_, value)| value.trim_ascii().split_once(':'));
    if let (
        "StandardInput" | "StandardOutput" | "StandardError",
        Some(("file" | "append" | "truncate", path)),
    ) = (key, target)
    {
        file.redirections.push(PathSetting::new(key, path));
    }
}

/// The key that the line sets, or why systemd ignores it. `None` if it is no assignment that systemd looks at.
fn judge(
    line: u32,
    text: &str,
    section: Option<&str>,
    kind: UnitKind,
) -> Option<Result<&'static str, IgnoredLine>> {
    let (typed, value) = match text.split_once('=') {
        Some((key, value)) => (key.trim_ascii(), Some(value.trim_ascii())),
        None => (text.split([' ', '\t', ':']).next()?, None),
    };
    if typed.starts_with("X-") || typed.starts_with(['#', ';']) {
        return None;
    }
    // Pasting from a web page brings invisible characters, and people type Kill-Mode or Kill Mode.
    let letters: String = typed.chars().filter(char::is_ascii_alphanumeric).collect();
    let own = ["Unit", kind.section(), "Install"];
    let Some(directive) = DIRECTIVES.get(&letters.to_lowercase()) else {
        let section = section.filter(|section| own.contains(section) && is_like_a_key(typed))?;
        return value.map(|_| {
            Err(IgnoredLine {
                line,
                flaw: LineFlaw::UnknownKey,
                typed: typed.into(),
                key: "".into(),
                section: section.into(),
                right_section: section.into(),
            })
        });
    };
    let is_home = |section: &&str| own.contains(section) && directive.sections.contains(section);
    let flaw = match (section, value) {
        (None, _) => LineFlaw::NoSection,
        (Some(section), _) if !is_home(&section) => LineFlaw::WrongSection,
        (_, None) => LineFlaw::NoEqualsSign,
        _ if typed != directive.key => LineFlaw::Spelling,
        (_, Some(value)) if is_bad_value(directive, value, kind) => LineFlaw::BadValue,
        _ => return Some(Ok(directive.key)),
    };
    Some(Err(IgnoredLine {
        line,
        flaw,
        typed: typed.into(),
        key: directive.key.into(),
        section: section.unwrap_or_default().into(),
        right_section: section
            .filter(is_home)
            .or_else(|| own.into_iter().find(is_home))
            .or(directive.sections.first().copied())?
            .into(),
    }))
}

/// Anything else may be part of a secret that has lost its line.
fn is_like_a_key(typed: &str) -> bool {
    (1..=64).contains(&typed.len())
        && typed.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-.".contains(&byte))
}

/// Each setting's first line and its key, which is empty if it has none.
pub fn keys_by_line(text: &[u8]) -> Vec<(u32, Text)> {
    let key_of = |line: &[u8]| {
        let key = str::from_utf8(line).ok()?.split_once('=')?.0.trim_ascii();
        is_like_a_key(key).then(|| key.into())
    };
    let lines = logical_lines(text).into_iter();
    lines.map(|(number, line)| (number, key_of(&line).unwrap_or_default())).collect()
}

/// Newer versions add values, so for most keys this rejects only another letter case, quotes or a comment.
fn is_bad_value(directive: &Directive, value: &str, kind: UnitKind) -> bool {
    let is_keyword = value.chars().all(|c| c.is_ascii_lowercase() || c == '-');
    match directive.key {
        "KillMode" => !value.is_empty() && value.parse::<KillMode>().is_err(),
        "Restart" => !value.is_empty() && value.parse::<Restart>().is_err(),
        "Type" => {
            kind == UnitKind::Service && !value.is_empty() && value.parse::<ServiceType>().is_err()
        }
        key if key.ends_with("Sec") || key.ends_with("Signal") => {
            value.contains(['#', '"', '\'', ';'])
        }
        _ => directive.is_boolean && boolean(value).is_none() && !is_keyword,
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn read(text: &[u8]) -> (Vec<(u32, LineFlaw)>, Option<u32>) {
        let mut file = UnitFile::default();
        read_unit_file(text, UnitKind::Service, &mut file);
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
