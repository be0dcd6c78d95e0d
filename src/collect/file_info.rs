//! What a path is, and who may use it.

use std::fs::{File, Metadata};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::{Path, PathBuf};

use rustix::fs::{Mode, OFlags, ResolveFlags, StatVfsMountFlags};
use rustix::io::Errno;

use super::paths::{if_present, is_executable, on_host, read_handle};
use super::proc_files::read_link;
use crate::host::program::behind_env;
use crate::host::{FileInfo, Permissions};
use crate::text::Text;

/// `key` is a path, or comes from `path_inside`.
pub fn read(key: &Text) -> io::Result<Option<FileInfo>> {
    let Some(handle) = if_present(open(key))? else {
        return Ok(None);
    };
    let (metadata, link) = (handle.metadata()?, format!("/proc/self/fd/{}", handle.as_raw_fd()));
    let start = is_executable(&metadata)
        .then(|| read_handle(&handle, 256))
        .transpose()?
        .map(|(start, _)| start);
    let first_line = start
        .as_deref()
        .and_then(|start| start.strip_prefix(b"#!")?.split(|byte| *byte == b'\n').next());
    let words: Vec<&[u8]> = first_line
        .into_iter()
        .flat_map(|line| line.split(|byte| b" \t".contains(byte)))
        .filter(|word| !word.is_empty())
        .collect();
    let real_path = Some(read_link(&link)?).filter(|real| real != key && !key.bytes().contains(&0));
    Ok(Some(FileInfo {
        is_directory: metadata.is_dir(),
        is_executable: start.is_some(),
        interpreter: words.first().map(|word| Text::from(*word)),
        behind_env: behind_env(&words).map(|rest| rest[0].into()),
        is_plain_text: first_line.is_none()
            && start.as_ref().is_some_and(|start| !start.contains(&0)),
        link_directories: real_path.iter().flat_map(|_| link_directories(key.path())).collect(),
        real_path,
        device: u32::try_from(metadata.rdev())
            .ok()
            .filter(|_| metadata.file_type().is_char_device()),
        permissions: Some(permissions(&handle, &metadata, &link)?),
    }))
}

/// Follows the path one name at a time, as the kernel does, and notes the directory of each link.
fn link_directories(path: &Path) -> Vec<Text> {
    /// The kernel gives up after this many links.
    const LINK_LIMIT: usize = 40;
    let (mut directories, mut reached, mut rest) = (Vec::new(), PathBuf::new(), path.to_owned());
    while directories.len() < LINK_LIMIT {
        let mut names = rest.components();
        let Some(name) = names.next() else { break };
        let next = reached.join(name);
        let target = std::fs::read_link(on_host(&next)).ok();
        match target {
            Some(_) => directories.push(reached.as_path().into()),
            None => reached = next,
        }
        rest = target.unwrap_or_default().join(names.as_path());
    }
    directories
}

fn open(key: &Text) -> io::Result<File> {
    let flags = OFlags::PATH | OFlags::CLOEXEC;
    let mut parts = key.bytes().splitn(2, |byte| *byte == 0);
    let outer = rustix::fs::open(
        on_host(Text::from(parts.next().unwrap_or_default()).path()),
        flags,
        Mode::empty(),
    )?;
    Ok(File::from(match parts.next() {
        Some(inner) => {
            rustix::fs::openat2(outer, inner, flags, Mode::empty(), ResolveFlags::IN_ROOT)?
        }
        None => outer,
    }))
}

fn permissions(handle: &File, metadata: &Metadata, link: &str) -> io::Result<Permissions> {
    const NAMED_USER: u16 = 2;
    const OWN_GROUP: u16 = 4;
    const NAMED_GROUP: u16 = 8;
    let mount = rustix::fs::fstatvfs(handle)?.f_flag;
    let mut found = Permissions {
        owner: metadata.uid(),
        group: metadata.gid(),
        mode: metadata.mode() & 0o1777,
        // A device or a FIFO can be written to there all the same.
        is_on_read_only_mount: mount.contains(StatVfsMountFlags::RDONLY)
            && (metadata.is_file() || metadata.is_dir()),
        is_on_noexec_mount: mount.contains(StatVfsMountFlags::NOEXEC),
        ..Permissions::default()
    };
    let mut acl = [0; 8192];
    let length = match rustix::fs::getxattr(link, "system.posix_acl_access", &mut acl) {
        Err(Errno::NODATA | Errno::NOTSUP) => 0,
        other => other?,
    };
    // After a version come a tag, the bits and an ID for each entry.
    for [t0, t1, bits, _, id @ ..] in acl.get(4..length).unwrap_or_default().as_chunks::<8>().0 {
        let (id, bits) = (u32::from_le_bytes(*id), u32::from(*bits));
        match u16::from_le_bytes([*t0, *t1]) {
            NAMED_USER => found.acl_users.push((id, bits)),
            OWN_GROUP => found.acl_groups.push((found.group, bits)),
            NAMED_GROUP => found.acl_groups.push((id, bits)),
            _ => {}
        }
    }
    Ok(found)
}
