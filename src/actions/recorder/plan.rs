//! Plans `unitscope watch --enable` and `--disable`.
//!
//! A package brings the recorder's unit file, so only the link that enables it changes. Without a
//! package the unit file is written too. The service runs as root at every boot, so a binary that
//! another user could replace is first copied to a safe place.

use crate::actions::common::pending_edits;
use crate::actions::common::plan::Planned;
use crate::actions::common::policy::blocker_unless_root;
use crate::actions::common::unit_changes::{self, Content, PACKAGED_PROGRAM, UnitChanges};
use crate::host::{LoadState, Permissions, UnitId};
use crate::impact::findings::protection_broken::describe_program_flaw;
use crate::query::{ErrorCode, Inquiry, Refusal, protection};
use crate::service_file::paths::ServicePaths;
use crate::text::Text;

/// The unit file that the packages install.
const PACKAGED_UNIT: &str = include_str!("../../../packaging/unitscope-watch.service");
/// Where the packages install that file.
const PACKAGED_UNIT_PATHS: [&str; 2] = [
    "/usr/lib/systemd/system/unitscope-watch.service",
    "/lib/systemd/system/unitscope-watch.service",
];
/// The places for a copy of the binary. Some hosts let the group `staff` write to /usr/local.
const COPY_PATHS: [&str; 2] = ["/usr/local/libexec/unitscope", "/usr/libexec/unitscope"];

/// The plan to turn the recorder on or off.
#[derive(Clone, Debug, PartialEq)]
pub struct RecorderChange {
    /// The copy of unitscope that the service runs, or `None` if the recorder is turned off.
    pub program: Option<Text>,
    /// What has to change. Nothing does if the host is as planned already.
    pub changes: UnitChanges,
}

/// Plans `unitscope watch --enable`.
pub fn enable(inquiry: &Inquiry) -> Result<Planned<RecorderChange>, Refusal> {
    let service = UnitId::recorder();
    if inquiry
        .ignoring_gaps(|| inquiry.state(&service))
        .is_some_and(|it| it.load == LoadState::Masked)
    {
        let message = format!("{service} is masked; run `systemctl unmask {service}` first");
        return Err(Refusal::new(ErrorCode::Refused, message));
    }
    let mut changes = UnitChanges::default();
    let packaged_unit = first_present(inquiry, PACKAGED_UNIT_PATHS);
    let program = match unit_changes::own_program(inquiry) {
        Some(own) if packaged_unit.is_none() && describe_program_flaw(inquiry, own).is_none() => {
            own.clone()
        }
        Some(_) if packaged_unit.is_none() => {
            let copy = place_for_copy(inquiry)?;
            changes.files.push((copy.clone(), Content::OwnBinary));
            copy
        }
        _ => PACKAGED_PROGRAM.into(),
    };

    let is_running_already = changes.is_empty()
        && unit_changes::runs_program(inquiry, &service, &program)
        && !protection::is_transient(inquiry, &service);
    match packaged_unit {
        _ if is_running_already => {}
        Some(unit_file) => {
            let paths = ServicePaths::new(&service);
            // A unit file from before the package was installed would hide the package's.
            changes.files.extend(leftovers(inquiry, [paths.unit_file.as_str()]));
            changes.files.extend(unused_copies(inquiry));
            changes.files.push((paths.link, Content::Link(unit_file)));
            changes.to_stop.push(service.clone());
            changes.to_start.push(service);
        }
        None => changes
            .install_service(&service, PACKAGED_UNIT.replace(PACKAGED_PROGRAM, program.as_str())),
    }
    Ok(planned(inquiry, Some(program), changes))
}

/// Plans `unitscope watch --disable`, which keeps what has been recorded.
pub fn disable(inquiry: &Inquiry) -> Planned<RecorderChange> {
    let mut changes = UnitChanges::default();
    changes.remove_service(inquiry, &UnitId::recorder());
    changes.files.extend(unused_copies(inquiry));
    planned(inquiry, None, changes)
}

fn planned(
    inquiry: &Inquiry,
    program: Option<Text>,
    changes: UnitChanges,
) -> Planned<RecorderChange> {
    let findings =
        if changes.files.is_empty() { Vec::new() } else { pending_edits::findings(inquiry) };
    let blocker = blocker_unless_root(inquiry.host, "changing unit files");
    Planned::new(RecorderChange { program, changes }, findings, blocker)
}

fn first_present(inquiry: &Inquiry, paths: [&str; 2]) -> Option<Text> {
    paths.into_iter().map(Text::from).find(|path| inquiry.is_present(path) == Some(true))
}

/// Returns the removal of each of these files that exists.
fn leftovers<const N: usize>(inquiry: &Inquiry, paths: [&str; N]) -> Vec<(Text, Content)> {
    let present =
        paths.into_iter().map(Text::from).filter(|it| inquiry.is_present(it) == Some(true));
    present.map(|path| (path, Content::Nothing)).collect()
}

/// Returns the removal of the binary's copies, except one with which the operator has run
/// `protect`.
fn unused_copies(inquiry: &Inquiry) -> Vec<(Text, Content)> {
    let in_use = protection::installed_mover(inquiry).map(|(program, _)| program);
    let mut copies = leftovers(inquiry, COPY_PATHS);
    copies.retain(|(path, _)| Some(path) != in_use.as_ref());
    copies
}

/// Returns a path for the binary's copy, above which only root can write.
fn place_for_copy(inquiry: &Inquiry) -> Result<Text, Refusal> {
    let is_safe = |copy: &Text| {
        let directories = copy.path().ancestors().skip(1);
        // A directory that is missing is made, and is then root's.
        let mut existing = directories.filter_map(|path| inquiry.file_if_known(&path.into()));
        existing.all(|file| {
            file.permissions.as_ref().is_some_and(Permissions::is_writable_only_by_root)
        })
    };
    COPY_PATHS.into_iter().map(Text::from).find(is_safe).ok_or_else(|| {
        let message = "the recorder runs as root, and a user other than root could replace this \
                       binary, and any copy under /usr. Install unitscope in a directory that is \
                       root's alone, and run that copy";
        Refusal::new(ErrorCode::UnsafeProgram, message)
    })
}
