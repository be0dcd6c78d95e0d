//! The plan to install or to remove some of unitscope's own units, as `unitscope protect` and
//! `unitscope watch --enable` make it. `install::apply` carries such a plan out.

use crate::host::UnitId;
use crate::output::doc::{Doc, Line, labelled};
use crate::query::Inquiry;
use crate::service_file::paths::ServicePaths;
use crate::text::Text;

/// Where the packages install unitscope. A plan for a snapshot has no other path to go by.
pub const PACKAGED_PROGRAM: &str = "/usr/bin/unitscope";

/// What is to be at a path.
#[derive(Clone, Debug, PartialEq)]
pub enum Content {
    UnitFile(String),
    /// A symbolic link to this path.
    Link(Text),
    /// A copy of the running unitscope.
    OwnBinary,
    Nothing,
}

/// The files to change, and the units to stop and then to start once systemd has reloaded them.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct UnitChanges {
    pub files: Vec<(Text, Content)>,
    pub to_stop: Vec<UnitId>,
    pub to_start: Vec<UnitId>,
}

impl UnitChanges {
    /// Returns whether there is nothing to do.
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    /// Adds the installation of an enabled service, and its start in place of any present run.
    pub fn install_service(&mut self, service: &UnitId, text: String) {
        let ServicePaths { unit_file, link, .. } = ServicePaths::new(service);
        self.files.push((unit_file.clone(), Content::UnitFile(text)));
        self.files.push((link, Content::Link(unit_file)));
        self.to_stop.push(service.clone());
        self.to_start.push(service.clone());
    }

    /// Adds the removal of a service's file and link, and its stop if it is running.
    pub fn remove_service(&mut self, inquiry: &Inquiry, service: &UnitId) {
        let ServicePaths { unit_file, link, .. } = ServicePaths::new(service);
        // A link whose target is gone counts as missing, and so is removed along with the file.
        let is_installed =
            [&link, &unit_file].iter().any(|it| inquiry.is_present(it) == Some(true));
        if is_installed {
            self.files.push((link, Content::Nothing));
        }
        if inquiry.is_present(&unit_file) == Some(true) {
            self.files.push((unit_file, Content::Nothing));
        }
        if is_installed || !inquiry.host.members(service).is_empty() {
            self.to_stop.push(service.clone());
        }
    }

    /// Returns the paths that change.
    pub fn paths(&self) -> Vec<&Text> {
        self.files.iter().map(|(path, _)| path).collect()
    }

    /// Returns a line for each file that changes.
    pub fn file_lines(&self) -> Doc {
        let verb =
            |content: &Content| if *content == Content::Nothing { "Remove" } else { "Write" };
        let lines =
            self.files.iter().map(|(path, it)| labelled(format_args!("  {}: ", verb(it)), path));
        lines.map(Line::verbatim).collect()
    }
}

/// Returns the path of the running unitscope, or `None` in a snapshot.
pub fn own_program<'h>(inquiry: &Inquiry<'h>) -> Option<&'h Text> {
    Some(&inquiry.executable(inquiry.host.machine.own_pid?)?.path)
}

/// Returns whether the service is enabled, and runs the present version of this program.
pub fn runs_program(inquiry: &Inquiry, service: &UnitId, program: &Text) -> bool {
    let executables =
        inquiry.host.members(service).iter().filter_map(|pid| inquiry.executable(*pid));
    inquiry.is_present(&ServicePaths::new(service).link) == Some(true)
        && executables.into_iter().any(|it| it.path == *program && !it.is_replaced)
}
