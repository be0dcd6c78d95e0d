//! Finds out what a path is, how it would be executed, and who may use it.

use std::fs::{File, Metadata};
use std::io;
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::{Path, PathBuf};

use rustix::fs::{Mode, OFlags, ResolveFlags, StatVfsMountFlags};
use rustix::io::Errno;

use super::host_paths::{if_present, is_executable, on_host, open_handle, read_regular_handle};
use super::parse::shebang_line;
use super::proc::{own_fd_link, read_link};
use crate::host::program::command_behind_env;
use crate::host::{FileInfo, Permissions};
use crate::text::Text;

/// How many bytes of an executable the kernel reads to find its format.
const HEADER_LIMIT: u64 = 256;
/// The kernel gives up on a path after this many links.
const LINK_LIMIT: usize = 40;

/// A file system with fewer free bytes or inodes than these counts as full.
const SPARE_BYTES: u64 = 256 << 10;
const SPARE_INODES: u64 = 64;

// The tags of the entries in a POSIX ACL, by the kernel's names.
const ACL_USER: u16 = 2;
const ACL_GROUP_OBJ: u16 = 4;
const ACL_GROUP: u16 = 8;

/// Describes a file, or returns `None` if it does not exist.
///
/// `key` is a key of `Host::files`. It is either a path on the host, or a root directory and a path
/// inside that directory, with a NUL byte between the two.
pub fn read_file_info(key: &Text) -> io::Result<Option<FileInfo>> {
    let Some(handle) = if_present(open_key(key))? else {
        return Ok(None);
    };
    let metadata = handle.metadata()?;
    let header = if is_executable(&metadata) {
        Some(read_regular_handle(&handle, HEADER_LIMIT)?.bytes)
    } else {
        None
    };
    let shebang = header.as_deref().and_then(shebang_line);
    let shebang_words: Vec<&[u8]> = (shebang.unwrap_or_default())
        .split(|byte| b" \t".contains(byte))
        .filter(|word| !word.is_empty())
        .collect();

    let resolved = read_link(&own_fd_link(&handle))?;
    // A path inside a root directory cannot be compared with the resolved path on the host.
    // A key with a NUL is a root directory, followed by a path inside that directory.
    let is_inside_root = key.bytes().contains(&0);
    let has_other_real_path = resolved != *key && !is_inside_root;
    let is_device = metadata.file_type().is_char_device();
    Ok(Some(FileInfo {
        is_directory: metadata.is_dir(),
        is_executable: header.is_some(),
        interpreter: shebang_words.first().map(|word| Text::from(*word)),
        // For `#!/usr/bin/env python3`, this is "python3".
        program_behind_env: command_behind_env(&shebang_words).map(|rest| rest[0].into()),
        // The header is read only from an executable, and that of a binary holds a NUL.
        is_script_without_shebang: shebang.is_none()
            && header.as_ref().is_some_and(|header| !header.contains(&0)),
        link_directories: if has_other_real_path {
            link_directories(key.path())
        } else {
            Vec::new()
        },
        real_path: if has_other_real_path { Some(resolved) } else { None },
        device: if is_device { u32::try_from(metadata.rdev()).ok() } else { None },
        permissions: Some(read_permissions(&handle, &metadata)?),
    }))
}

/// Returns an `O_PATH` handle. A path inside a root directory is resolved as after a chroot.
fn open_key(key: &Text) -> io::Result<File> {
    let mut parts = key.bytes().splitn(2, |byte| *byte == 0);
    let outer_path = Text::from(parts.next().unwrap_or_default());
    let outer = open_handle(on_host(outer_path.path()))?;
    let Some(inner) = parts.next() else {
        return Ok(outer);
    };
    let flags = OFlags::PATH | OFlags::CLOEXEC;
    Ok(rustix::fs::openat2(outer, inner, flags, Mode::empty(), ResolveFlags::IN_ROOT)?.into())
}

/// Follows the path one name at a time, as the kernel does, and returns the directory of each link.
/// Whoever can write to such a directory can make the path lead elsewhere.
fn link_directories(path: &Path) -> Vec<Text> {
    let mut directories = Vec::new();
    let mut reached = PathBuf::new();
    let mut rest = path.to_owned();
    while directories.len() < LINK_LIMIT {
        let mut names = rest.components();
        let Some(name) = names.next() else { break };
        let next = reached.join(name);
        rest = if let Ok(target) = std::fs::read_link(on_host(&next)) {
            directories.push(reached.as_path().into());
            // An absolute target begins with `/`, and joining that starts `reached` over.
            target.join(names.as_path())
        } else {
            reached = next;
            names.as_path().to_owned()
        };
    }
    directories
}

fn read_permissions(handle: &File, metadata: &Metadata) -> io::Result<Permissions> {
    let mount = rustix::fs::fstatvfs(handle)?;
    let mount_flags = mount.f_flag;
    let mut permissions = Permissions {
        owner: metadata.uid(),
        group: metadata.gid(),
        // Only the permission bits and the sticky bit decide who may change a file.
        mode: metadata.mode() & 0o1777,
        // A device or a FIFO can be written to even on a read-only mount.
        is_on_read_only_mount: mount_flags.contains(StatVfsMountFlags::RDONLY)
            && (metadata.is_file() || metadata.is_dir()),
        is_on_noexec_mount: mount_flags.contains(StatVfsMountFlags::NOEXEC),
        // A file system without a limit reports a size of 0.
        is_on_full_mount: (mount.f_blocks > 0
            && mount.f_bfree.saturating_mul(mount.f_frsize) < SPARE_BYTES)
            || (mount.f_files > 0 && mount.f_ffree < SPARE_INODES),
        ..Permissions::default()
    };

    // A missing attribute, or a file system without ACLs, counts as an empty ACL.
    let mut acl = [0; 8192];
    let length =
        match rustix::fs::getxattr(own_fd_link(handle), "system.posix_acl_access", &mut acl) {
            Err(Errno::NODATA | Errno::NOTSUP) => 0,
            outcome => outcome?,
        };
    // After a four-byte version, each entry has a tag, its permission bits and an ID.
    let (entries, _) = acl.get(4..length).unwrap_or_default().as_chunks::<8>();
    for [tag_low, tag_high, bits, _, id @ ..] in entries {
        let id = u32::from_le_bytes(*id);
        let bits = u32::from(*bits);
        match u16::from_le_bytes([*tag_low, *tag_high]) {
            ACL_USER => permissions.acl_users.push((id, bits)),
            ACL_GROUP_OBJ => permissions.acl_groups.push((permissions.group, bits)),
            ACL_GROUP => permissions.acl_groups.push((id, bits)),
            _ => {}
        }
    }
    Ok(permissions)
}
