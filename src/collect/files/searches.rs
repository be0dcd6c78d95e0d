//! Carries out each kind of `FileSearch`.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use super::host_paths::{changed_at, if_present, is_executable, on_host, read_regular};
use super::libraries::LibraryFinder;
use super::parse::lines;
use crate::host::shell::Variables;
use crate::host::{DatedFile, FileSearch, SearchKind};
use crate::text::{Text, contains};

/// The most files that the search for the newest one looks at.
const FILE_LIMIT: usize = 5000;
/// How many bytes of a script are read.
pub const SCRIPT_LIMIT: u64 = 64 << 10;
/// A service manager pins its executor early, so only this many of its descriptors are looked at.
const EXECUTOR_FD_LIMIT: u32 = 64;

/// Returns the file that the search finds, if any.
pub fn search(libraries: &mut LibraryFinder, search: &FileSearch) -> io::Result<Option<DatedFile>> {
    let path = search.path.path();
    let found = match search.kind {
        SearchKind::NewestFile => return newest_file(path),
        SearchKind::PatternMatch => first_match(path)?,
        SearchKind::MissingLibrary => libraries.find_missing(path)?,
        SearchKind::MissingLibraryOfExecutor => match pinned_executor(path)? {
            Some(executor) => libraries.find_missing(&executor)?,
            None => None,
        },
        SearchKind::DaemonOfScript => {
            let script = if_present(read_regular(&on_host(path), SCRIPT_LIMIT))?;
            let is_program =
                |it: &Text| fs::metadata(on_host(it.path())).is_ok_and(|it| is_executable(&it));
            script.and_then(|script| daemon_of_script(&script.bytes)).filter(is_program)
        }
    };
    Ok(found.map(|path| DatedFile { path, changed_at: None }))
}

/// Returns the file or directory that has changed last. A link counts with the file behind it, but
/// a link to a directory is not followed.
fn newest_file(top: &Path) -> io::Result<Option<DatedFile>> {
    let mut newest: Option<DatedFile> = None;
    let mut pending = vec![top.to_owned()];
    for _ in 0..FILE_LIMIT {
        let Some(path) = pending.pop() else { break };
        let on_host = on_host(&path);
        let Some(file) = if_present(fs::metadata(&on_host))? else { continue };
        if file.is_dir() && !on_host.is_symlink() {
            for entry in fs::read_dir(&on_host)? {
                pending.push(path.join(entry?.file_name()));
            }
        }
        if newest.as_ref().is_none_or(|newest| newest.changed_at <= changed_at(&file)) {
            newest = Some(DatedFile { path: path.as_path().into(), changed_at: changed_at(&file) });
        }
    }
    Ok(newest)
}

fn first_match(pattern: &Path) -> io::Result<Option<Text>> {
    let pattern = Text::from(on_host(pattern).as_path());
    let options = glob::MatchOptions { require_literal_leading_dot: true, ..Default::default() };
    let mut paths = glob::glob_with(pattern.as_str(), options).map_err(io::Error::other)?;
    let first = paths.next().transpose().map_err(io::Error::from)?;
    Ok(first.map(|path| path.as_path().into()))
}

/// Returns the link in /proc to the executor that a manager has open, as it has from systemd 255.
fn pinned_executor(proc_dir: &Path) -> io::Result<Option<PathBuf>> {
    for link in (0..EXECUTOR_FD_LIMIT).map(|fd| proc_dir.join(format!("fd/{fd}"))) {
        let target = if_present(fs::read_link(&link))?.unwrap_or_default();
        if contains(target.as_os_str().as_encoded_bytes(), b"/systemd-executor") {
            return Ok(Some(link));
        }
    }
    Ok(None)
}

/// Returns the path that an init script gives to DAEMON, or else the program of the script's last
/// `exec`. Only plain assignments earlier in the script are expanded.
fn daemon_of_script(script: &[u8]) -> Option<Text> {
    let mut variables = Variables::default();
    let mut executed = None;
    for line in lines(script).filter_map(|line| str::from_utf8(line).ok()) {
        variables.note_assignment(line);
        if let ["exec", program, ..] = line.split_whitespace().collect::<Vec<_>>()[..] {
            executed = Some(variables.expand(program));
        }
    }
    let named = ["DAEMON", "daemon", "exec"].into_iter().filter_map(|name| variables.get(name));
    named.chain(&executed).find(|path| path.starts_with('/')).map(|path| path.as_str().into())
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_script_gives_its_daemon() {
        for (script, daemon) in [
            ("NAME=nginx\nDAEMON=/usr/sbin/$NAME\nexec 2>&1\n", Some("/usr/sbin/nginx")),
            ("HOME=\"/opt/app\"\n  exec \"${HOME}/bin/app\" \"$@\"\n", Some("/opt/app/bin/app")),
            ("exec $JAVA -jar a.jar\n", None),
            (&format!("A=x\n{}DAEMON=/bin/a", "A=$A$A\n".repeat(99)), Some("/bin/a")),
            ("# DAEMON=/bin/old\n", None),
        ] {
            assert_eq!(super::daemon_of_script(script.as_bytes()), daemon.map(Into::into));
        }
    }
}
