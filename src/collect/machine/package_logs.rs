//! Reads from the logs of dpkg, apt and dnf which packages were being changed at one moment. Each
//! log has whole seconds, and those of dpkg and apt are in local time.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::ops::RangeInclusive;
use std::path::Path;

use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::TimeZone;

use crate::collect::files::host_paths::{if_present, on_host};
use crate::host::{PackageChange, PackageLogKey};
use crate::text::{Text, escape_invalid_utf8};

/// How many bytes are read from the end of each log.
const TAIL_BYTES: u64 = 2 << 20;
/// The words with which dpkg begins to work on a package.
const DPKG_ACTIONS: [&str; 6] = ["install", "upgrade", "configure", "trigproc", "remove", "purge"];
/// For how many seconds after dnf's last line the scripts at the end of its transaction may run.
const DNF_SCRIPT_SECONDS: i64 = 5;

/// The seconds since the epoch during which a package's scripts may have run.
#[derive(Debug, PartialEq)]
struct Span {
    package: String,
    seconds: RangeInclusive<i64>,
}

/// Returns the changes that were under way at the key's moment.
pub fn changes_at((at, unit): &PackageLogKey) -> io::Result<Vec<PackageChange>> {
    let second = i64::try_from(at / 1_000_000).unwrap_or(i64::MAX);
    let zone = TimeZone::system();
    let stem = unit.as_str().split(['.', '@']).next().unwrap_or_default();
    let mut changes = Vec::new();

    let mut by_dpkg = dpkg_spans(&read_log("/var/log/dpkg.log")?, &zone);
    by_dpkg.retain(|span| span.seconds.contains(&second));
    if !by_dpkg.is_empty() {
        let apt = apt_run(&read_log("/var/log/apt/history.log")?, &zone, second);
        let (command, user) = apt.unwrap_or_else(|| ("dpkg".into(), None));
        for Span { package, .. } in by_dpkg {
            let name = package.split(':').next().unwrap_or_default();
            changes.push(PackageChange {
                package: name.into(),
                command: command.clone(),
                user: user.clone(),
                owns_unit: name == stem || [&package, name].iter().any(|it| lists_unit(it, unit)),
            });
        }
    }
    for Span { package, seconds } in dnf_spans(&read_log("/var/log/dnf.rpm.log")?) {
        if seconds.contains(&second) {
            let owns_unit = package == stem;
            changes.push(PackageChange {
                package: package.into(),
                command: "dnf".into(),
                user: None,
                owns_unit,
            });
        }
    }
    changes.dedup();
    Ok(changes)
}

/// Returns the end of a log, after that of its last rotated file unless that file is compressed.
fn read_log(path: &str) -> io::Result<String> {
    let mut bytes = Vec::new();
    for path in [format!("{path}.1"), path.into()] {
        if let Some(mut file) = if_present(File::open(on_host(Path::new(&path))))? {
            file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(TAIL_BYTES)))?;
            file.take(TAIL_BYTES).read_to_end(&mut bytes)?;
        }
    }
    Ok(escape_invalid_utf8(&bytes).into_owned())
}

/// Parses the first two words of a text as a local date and time.
fn local_second(text: &str, zone: &TimeZone) -> Option<i64> {
    let mut words = text.split_whitespace();
    let time: DateTime = format!("{} {}", words.next()?, words.next()?).parse().ok()?;
    Some(zone.to_timestamp(time).ok()?.as_second())
}

/// Returns a span from each of dpkg's actions to the last change of that package's status before
/// the next action.
fn dpkg_spans(log: &str, zone: &TimeZone) -> Vec<Span> {
    let mut spans: Vec<Span> = Vec::new();
    // A removal logs a status before its action, and that line is no part of an earlier run's span.
    let mut first_of_run = 0;
    for line in log.lines() {
        let Some(second) = local_second(line, zone) else { continue };
        match line.split(' ').skip(2).collect::<Vec<_>>()[..] {
            ["startup", ..] => first_of_run = spans.len(),
            ["status", _, package, ..] => {
                let last = spans[first_of_run..].last_mut();
                if let Some(span) = last.filter(|span| span.package == package) {
                    span.seconds = *span.seconds.start()..=second;
                }
            }
            [action, package, ..] if DPKG_ACTIONS.contains(&action) => {
                spans.push(Span { package: package.into(), seconds: second..=second });
            }
            _ => {}
        }
    }
    spans
}

/// Returns whether the package has installed the unit's file, its template or its init script.
fn lists_unit(package: &str, unit: &Text) -> bool {
    let unit = unit.as_str();
    let (stem, kind) = unit.rsplit_once('.').unwrap_or_default();
    let template = stem.split_once('@').map_or(unit.into(), |(name, _)| format!("{name}@.{kind}"));
    let endings = [format!("/systemd/system/{template}"), format!("/etc/init.d/{stem}")];
    let path = format!("/var/lib/dpkg/info/{package}.list");
    let list = std::fs::read(on_host(Path::new(&path))).unwrap_or_default();
    let mut files = list.split(|byte| *byte == b'\n');
    files.any(|file| endings.iter().any(|ending| file.ends_with(ending.as_bytes())))
}

/// Returns the command line of the run of apt that was under way, and the user who called sudo.
fn apt_run(history: &str, zone: &TimeZone, second: i64) -> Option<(Text, Option<Text>)> {
    history.rsplit("\n\n").find_map(|run| {
        let field = |key: &str| run.lines().find_map(|line| line.strip_prefix(key));
        let began = local_second(field("Start-Date: ")?, zone)?;
        let ended = local_second(field("End-Date: ")?, zone)?;
        let user = field("Requested-By: ").and_then(|user| user.split(' ').next());
        let command = field("Commandline: ").unwrap_or("apt");
        (began..=ended).contains(&second).then(|| (command.into(), user.map(Text::from)))
    })
}

/// Returns a span from each package's line to the end of its transaction, which is when RPM
/// restarts the services that a package has marked.
fn dnf_spans(log: &str) -> Vec<Span> {
    let mut spans = Vec::new();
    for transaction in log.split("--- logging initialized ---") {
        let lines: Vec<(i64, &str)> = transaction.lines().filter_map(dnf_line).collect();
        let end = lines.last().map_or(0, |(second, _)| second + DNF_SCRIPT_SECONDS);
        let to_span = |(second, package): (i64, &str)| Span {
            package: package.into(),
            seconds: second..=end,
        };
        spans.extend(lines.into_iter().map(to_span));
    }
    spans
}

/// Parses `2026-03-01T03:00:12+0000 SUBDEBUG Upgrade: nginx-1:1.20.1-14.el9.x86_64`.
fn dnf_line(line: &str) -> Option<(i64, &str)> {
    let [time, "SUBDEBUG", _, package] = line.split(' ').collect::<Vec<_>>()[..] else {
        return None;
    };
    // The last two parts are the version and the release.
    Some((time.parse::<Timestamp>().ok()?.as_second(), package.rsplitn(3, '-').nth(2)?))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// 2026-03-01 03:00:00 UTC.
    const THREE: i64 = 1_772_334_000;

    fn span(package: &str, from: i64, to: i64) -> Span {
        Span { package: package.into(), seconds: THREE + from..=THREE + to }
    }

    #[test]
    fn dpkg_works_on_a_package_until_its_last_status() {
        let log = "2026-03-01 04:00:00 startup packages configure
2026-03-01 04:00:01 configure nginx:amd64 1.2 <none>
2026-03-01 04:00:01 status half-configured nginx:amd64 1.2
2026-03-01 04:00:04 status installed nginx:amd64 1.2
2026-03-01 04:00:09 status triggers-pending man-db:amd64 2.11";
        let zone = TimeZone::fixed(jiff::tz::offset(1));
        assert_eq!(dpkg_spans(log, &zone), [span("nginx:amd64", 1, 4)]);
    }

    #[test]
    fn dnf_works_on_a_package_until_the_end_of_its_transaction() {
        let log = "2026-03-01T03:00:00+0000 INFO --- logging initialized ---
2026-03-01T03:00:02+0000 SUBDEBUG Upgrade: salt-minion-3006.9-0.x86_64
2026-03-01T03:00:10+0000 SUBDEBUG Upgraded: nginx-1:1.20.1-14.el9.x86_64
2026-03-01T09:00:00+0000 INFO --- logging initialized ---";
        assert_eq!(dnf_spans(log), [span("salt-minion", 2, 15), span("nginx", 10, 15)]);
    }
}
