//! Finds a shared library that a program needs and that glibc's loader would not find.
//!
//! The program is only read, and never run. The search errs towards finding a library: it accepts
//! any file of that name in a place where the loader may look.

use std::collections::BTreeSet;
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use elf::ElfStream;
use elf::abi::{DT_NEEDED, DT_RPATH, DT_RUNPATH, SHT_DYNAMIC};
use elf::endian::AnyEndian;
use rustc_hash::FxHashMap;

use super::host_paths::{if_present, on_host, open_handle, read_regular};
use super::proc::own_fd_link;
use crate::text::Text;

const CACHE_LIMIT: u64 = 16 << 20;
/// The directories that the loader searches besides those in its cache.
const DEFAULT_DIRECTORIES: [&str; 4] = ["/lib64", "/usr/lib64", "/lib", "/usr/lib"];
/// The most libraries that are followed for one program.
const LIBRARY_LIMIT: usize = 500;

/// What a program or a library asks of the loader.
#[derive(Clone, Default)]
struct Needs {
    names: Vec<String>,
    /// The directories in RPATH and RUNPATH.
    directories: Vec<PathBuf>,
}

/// Remembers what the searches of one batch share.
#[derive(Default)]
pub struct LibraryFinder {
    /// The directories of all libraries in /etc/ld.so.cache, once that file has been read.
    cached_directories: Option<Vec<PathBuf>>,
    needs_by_path: FxHashMap<PathBuf, Needs>,
}

impl LibraryFinder {
    /// Returns the name of a library that the program or one of its libraries lacks. A file that is
    /// no dynamic ELF file lacks none, and neither does any file on a host without glibc's cache.
    pub fn find_missing(&mut self, program: &Path) -> io::Result<Option<Text>> {
        let mut directories = match &self.cached_directories {
            Some(directories) => directories.clone(),
            None => self.cached_directories.insert(read_cached_directories()?).clone(),
        };
        if directories.is_empty() {
            return Ok(None);
        }
        directories.extend(DEFAULT_DIRECTORIES.map(PathBuf::from));

        let mut seen = BTreeSet::new();
        let mut pending = vec![program.to_owned()];
        while let Some(file) = pending.pop().filter(|_| seen.len() < LIBRARY_LIMIT) {
            let needs = self.needs_by_path.entry(file).or_insert_with_key(|file| read_needs(file));
            // The loader expands further variables, such as `$LIB`, whose values it alone knows.
            if needs.directories.iter().any(|it| it.as_os_str().as_encoded_bytes().contains(&b'$'))
            {
                return Ok(None);
            }
            directories.splice(..0, needs.directories.iter().cloned());
            for name in needs.names.iter().filter(|name| seen.insert((*name).clone())) {
                let mut paths = directories.iter().map(|directory| directory.join(name));
                // A path that cannot be examined may be the library.
                match paths.find(|path| !matches!(on_host(path).try_exists(), Ok(false))) {
                    Some(path) => pending.push(path),
                    None => return Ok(Some(name.as_str().into())),
                }
            }
        }
        Ok(None)
    }
}

/// Returns the directories of the paths in the loader's cache, which keeps each path as a string
/// that ends with a NUL.
fn read_cached_directories() -> io::Result<Vec<PathBuf>> {
    let cache = if_present(read_regular(&on_host(Path::new("/etc/ld.so.cache")), CACHE_LIMIT))?;
    let bytes = cache.map(|cache| cache.bytes).unwrap_or_default();
    let paths = bytes.split(|byte| *byte == 0).filter_map(|string| str::from_utf8(string).ok());
    let libraries = paths.filter(|path| path.starts_with('/') && path.contains(".so"));
    let directories: BTreeSet<&Path> = libraries.filter_map(|it| Path::new(it).parent()).collect();
    Ok(directories.into_iter().map(Path::to_owned).collect())
}

/// Returns what the file needs, or nothing if it cannot be read as a dynamic ELF file.
fn read_needs(path: &Path) -> Needs {
    try_read_needs(path).unwrap_or_default()
}

fn try_read_needs(path: &Path) -> Option<Needs> {
    let handle = open_handle(on_host(path)).ok()?;
    handle.metadata().ok().filter(std::fs::Metadata::is_file)?;
    let real_path = std::fs::read_link(own_fd_link(&handle)).ok()?;
    let mut file =
        ElfStream::<AnyEndian, _>::open_stream(File::open(own_fd_link(&handle)).ok()?).ok()?;

    let sections = file.section_headers();
    let dynamic = sections.iter().find(|section| section.sh_type == SHT_DYNAMIC)?;
    let string_section = *sections.get(usize::try_from(dynamic.sh_link).ok()?)?;
    let entries: Vec<_> = file.dynamic().ok()??.iter().collect();
    let strings = file.section_data_as_strtab(&string_section).ok()?;

    let origin = real_path.parent()?.to_str()?;
    let mut needs = Needs::default();
    for entry in entries {
        let string = || strings.get(usize::try_from(entry.d_val()).ok()?).ok();
        match entry.d_tag {
            DT_NEEDED => needs.names.push(string()?.into()),
            DT_RPATH | DT_RUNPATH => {
                let list = string()?.replace("${ORIGIN}", origin).replace("$ORIGIN", origin);
                needs.directories.extend(list.split(':').map(PathBuf::from));
            }
            _ => {}
        }
    }
    // Another C library has a loader of its own, and a relative directory depends on where the
    // program is started.
    let is_foreign = needs
        .names
        .iter()
        .any(|name| name == "libc.so" || name.contains("musl") || name.contains('$'));
    (!is_foreign && needs.directories.iter().all(|it| it.is_absolute())).then_some(needs)
}
