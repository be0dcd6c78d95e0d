//! The files that a process runs, and whether they have been replaced since.

use std::fs::Metadata;
use std::io::{self, BufRead, BufReader};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::details::read_command;
use super::paths::changed_at;
use super::proc_files::{open, or_nothing_if_exiting, read_link};
use crate::host::program::{Runs, runs};
use crate::host::{DatedFile, Executable};
use crate::text::{Text, contains};

const DELETED: &[u8] = b" (deleted)";

pub fn read_executable(buffer: &mut Vec<u8>, directory: &str) -> io::Result<Executable> {
    or_nothing_if_exiting(directory, read_files(buffer, directory))
}

fn read_files(buffer: &mut Vec<u8>, directory: &str) -> io::Result<Executable> {
    let link = read_link(&format!("{directory}/exe"))?;
    let path = Text::from(link.bytes().strip_suffix(DELETED).unwrap_or(link.bytes()));
    let command = read_command(buffer, directory)?;
    let words = command.words();
    let script = match runs(&words) {
        Runs::Script(typed) => {
            let typed = Text::from(typed);
            let path: PathBuf = read_link(&format!("{directory}/cwd"))?
                .path()
                .join(typed.path())
                .components()
                .collect();
            let seen_by_it =
                Path::new(directory).join("root").join(path.strip_prefix("/").unwrap_or(&path));
            let file = std::fs::metadata(seen_by_it).ok().filter(Metadata::is_file);
            Some(DatedFile {
                path: path.as_path().into(),
                changed_at: file.as_ref().and_then(changed_at),
            })
        }
        _ => None,
    };
    let is_replaced = path != link && !path.bytes().starts_with(b"/memfd:");
    let started_by = words
        .first()
        .filter(|word| !is_replaced && word.starts_with(b"/") && **word != path.bytes());
    let superseded_at = started_by.and_then(|word| superseded(directory, &path, Text::from(*word)));
    Ok(Executable { path, is_replaced, script, superseded_at })
}

/// An upgrade that renames the old file, or turns a link such as `current`, deletes nothing.
fn superseded(directory: &str, running: &Text, started_by: Text) -> Option<DatedFile> {
    let identity = |path: &Path| std::fs::metadata(path).ok().map(|file| (file.dev(), file.ino()));
    let own = identity(&Path::new(directory).join("exe"))?;
    let now = std::fs::metadata(started_by.path())
        .ok()
        .filter(|now| now.is_file() && (now.dev(), now.ino()) != own)?;
    // A container's paths mean something else here.
    if identity(running.path()) != Some(own) {
        return None;
    }
    let links =
        started_by.path().ancestors().filter_map(|part| std::fs::symlink_metadata(part).ok());
    let changed_at =
        links.filter(Metadata::is_symlink).chain([now]).filter_map(|file| changed_at(&file)).max();
    Some(DatedFile { path: started_by, changed_at })
}

pub fn read_libraries((): &mut (), directory: &str) -> io::Result<Vec<Text>> {
    let mut stale: Vec<Text> = Vec::new();
    for line in BufReader::new(open(&format!("{directory}/maps"))?).split(b'\n') {
        let line = line?;
        let Some(mapping) = line.strip_suffix(DELETED) else {
            continue;
        };
        let path = &mapping[mapping.iter().position(|byte| *byte == b'/').unwrap_or(0)..];
        // Programs unpack libraries to scratch space and delete them on purpose.
        let is_scratch = ["/tmp/", "/var/tmp/", "/dev/", "/run/", "/memfd:"]
            .iter()
            .any(|start| path.starts_with(start.as_bytes()));
        if contains(path, b".so") && !is_scratch && !stale.contains(&path.into()) {
            stale.push(path.into());
        }
    }
    Ok(stale)
}
