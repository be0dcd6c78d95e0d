//! Reads which executable, script and libraries a process runs, and whether those files have been
//! replaced since it started.

use std::fs::{self, Metadata};
use std::io::{self, BufRead, BufReader};
use std::path::{Path, PathBuf};

use super::cmdline::read_command_line;
use super::stat::or_default_if_exiting;
use crate::collect::files::host_paths::{changed_at, file_key, file_key_at};
use crate::collect::files::proc::{DELETED_SUFFIX, open, read_link, without_deleted_suffix};
use crate::host::program::{ProgramSource, program_source};
use crate::host::{DatedFile, Executable};
use crate::text::{Text, contains};

/// Programs unpack libraries to these places and delete them on purpose, which is no sign of an
/// upgrade. The last three are the kernel's names for memory that has no file.
const SCRATCH_PREFIXES: [&str; 7] =
    ["/tmp/", "/var/tmp/", "/dev/", "/run/", "/memfd:", "/SYSV", "/anon_hugepage"];

/// Reads a process's executable and script. `buffer` is scratch space for its command line.
pub fn read_executable(buffer: &mut Vec<u8>, proc_dir: &str) -> io::Result<Executable> {
    or_default_if_exiting(proc_dir, try_read_executable(buffer, proc_dir))
}

fn try_read_executable(buffer: &mut Vec<u8>, proc_dir: &str) -> io::Result<Executable> {
    let target = read_link(&format!("{proc_dir}/exe"))?;
    let path = Text::from(without_deleted_suffix(target.bytes()));
    // The kernel shows every memfd as deleted.
    let is_replaced = path != target && !path.bytes().starts_with(b"/memfd:");

    let command = read_command_line(buffer, proc_dir)?;
    let words = command.words();
    let script = match program_source(&words) {
        ProgramSource::Script(argument) => Some(read_script(proc_dir, &argument.into())?),
        _ => None,
    };
    // A process that was started through another path, such as a link, may have a newer version at
    // that path.
    let superseded_path = match words.first() {
        Some(argv0) if !is_replaced && argv0.starts_with(b"/") && *argv0 != path.bytes() => {
            find_successor(proc_dir, &path, Text::from(*argv0))
        }
        _ => None,
    };
    Ok(Executable { path, is_replaced, script, superseded_path })
}

/// Returns the absolute path of a script argument, and when that file last changed. The file is
/// looked up in the process's own view of the file system.
fn read_script(proc_dir: &str, argument: &Text) -> io::Result<DatedFile> {
    let working_directory = read_link(&format!("{proc_dir}/cwd"))?;
    let path: PathBuf = working_directory.path().join(argument.path()).components().collect();
    let in_own_root =
        Path::new(proc_dir).join("root").join(path.strip_prefix("/").unwrap_or(&path));
    let file = fs::metadata(in_own_root).ok().filter(Metadata::is_file);
    Ok(DatedFile { path: path.as_path().into(), changed_at: file.as_ref().and_then(changed_at) })
}

/// Returns `argv0` and the time of the change, if that path now leads to another file than the
/// running executable. An upgrade that renames the old file, or repoints a link like `current`,
/// deletes nothing, so the kernel does not mark the executable.
fn find_successor(proc_dir: &str, running_path: &Text, argv0: Text) -> Option<DatedFile> {
    let running = file_key_at(Path::new(proc_dir).join("exe"))?;
    let successor = fs::metadata(argv0.path()).ok()?;
    if !successor.is_file() || file_key(&successor) == running {
        return None;
    }
    // The paths of a process in a container lead to unrelated files on the host.
    if file_key_at(running_path.path()) != Some(running) {
        return None;
    }
    // The time of the change is that of the newest link on the way, or of the file itself.
    let ancestors = argv0.path().ancestors().filter_map(|path| fs::symlink_metadata(path).ok());
    let links_and_file = ancestors.filter(Metadata::is_symlink).chain([successor]);
    let changed_at = links_and_file.filter_map(|file| changed_at(&file)).max();
    Some(DatedFile { path: argv0, changed_at })
}

/// Returns the files of code that a process has loaded and that have since been deleted: whatever
/// it has mapped as executable, and the archives that a Java process has open.
pub fn read_deleted_libraries(proc_dir: &str) -> io::Result<Vec<Text>> {
    let mut deleted: Vec<Text> = Vec::new();
    let mut is_java = false;
    for line in BufReader::new(open(&format!("{proc_dir}/maps"))?).split(b'\n') {
        let line = line?;
        // The permissions are the second field, as in `r-xp`.
        let permissions = line.split(|byte| *byte == b' ').nth(1).unwrap_or_default();
        let Some(path_start) = line.iter().position(|byte| *byte == b'/') else { continue };
        if permissions.contains(&b'x') {
            is_java |= contains(&line[path_start..], b"/libjvm.so");
            deleted.extend(line[path_start..].strip_suffix(DELETED_SUFFIX).map(Text::from));
        }
    }
    if is_java {
        let links = fs::read_dir(format!("{proc_dir}/fd"))?.flatten();
        for target in links.filter_map(|link| fs::read_link(link.path()).ok()) {
            let target = Text::from(target.as_path());
            let path = target.bytes().strip_suffix(DELETED_SUFFIX);
            deleted.extend(
                path.filter(|it| it.ends_with(b".jar") || it.ends_with(b".war")).map(Text::from),
            );
        }
    }

    let mut libraries: Vec<Text> = Vec::new();
    for path in deleted {
        let is_scratch = SCRATCH_PREFIXES.iter().any(|it| path.bytes().starts_with(it.as_bytes()));
        if !is_scratch && !libraries.contains(&path) {
            libraries.push(path);
        }
    }
    Ok(libraries)
}
