//! What starts a daemon again: the program, its arguments and its directory.

use std::path::Path;

use crate::host::{CommandLine, Credentials, Descriptors, Executable, Launch, Right};
use crate::query::{ErrorCode, Inquiry, Refusal};
use crate::text::{Text, file_name};

const USUAL_PATH: [&str; 6] =
    ["/usr/local/sbin", "/usr/local/bin", "/usr/sbin", "/usr/bin", "/sbin", "/bin"];

#[derive(Clone, Debug, PartialEq)]
pub struct StartCommand {
    pub program: Text,
    /// The first is the name that it is given.
    pub args: Vec<Text>,
    pub directory: Text,
}

impl StartCommand {
    /// As it was started. If its arguments are lost, there are none.
    pub fn observed(
        launch: &Launch,
        executable: &Executable,
        line: &CommandLine,
        open: &Descriptors,
    ) -> Self {
        let is_lost = line.was_rewritten(&executable.path);
        let mut args: Vec<Text> = line
            .args()
            .filter(|_| !is_lost)
            .skip(launch.interpreter_words as usize)
            .map(Text::from)
            .collect();
        let program = launch.started_by.clone().unwrap_or_else(|| executable.path.clone());
        match args.first_mut() {
            Some(first) if file_name(first.bytes()) == file_name(program.bytes()) => {
                *first = program.clone();
            }
            Some(_) => {}
            None => args.push(program.clone()),
        }
        let now = open.working_directory.bytes();
        let directory = launch
            .started_in
            .clone()
            .unwrap_or_else(|| now.strip_suffix(b" (deleted)").unwrap_or(now).into());
        Self { program, args, directory }
    }

    /// With the operator's words instead. A relative path counts from the daemon's directory.
    pub fn replaced_by(&self, inquiry: &Inquiry, given: &[Text]) -> Result<Self, Refusal> {
        let typed = given[0].path();
        let candidates: Vec<Text> = if given[0].bytes().contains(&b'/') {
            vec![
                self.directory
                    .path()
                    .join(typed)
                    .components()
                    .collect::<std::path::PathBuf>()
                    .as_path()
                    .into(),
            ]
        } else {
            let directories =
                self.program.path().parent().into_iter().chain(USUAL_PATH.map(Path::new));
            directories.map(|directory| directory.join(typed).as_path().into()).collect()
        };
        let is_there = |path: &&Text| {
            inquiry
                .file(path)
                .is_none_or(|found| found.as_ref().is_some_and(|file| file.is_executable))
        };
        let program = candidates.iter().find(is_there).cloned().ok_or_else(|| {
            Refusal::new(
                ErrorCode::Usage,
                format!("there is no program '{}' to run; give its whole path", given[0]),
            )
        })?;
        Ok(Self {
            args: std::iter::once(&program).chain(&given[1..]).cloned().collect(),
            program,
            directory: self.directory.clone(),
        })
    }

    /// A process keeps root's directory when it changes its user, and a service could not start there.
    pub fn is_shut_out_of_its_directory(&self, inquiry: &Inquiry, launch: &Launch) -> bool {
        let user = Credentials {
            name: Text::default(),
            uid: launch.uid,
            groups: launch.groups.iter().chain([&launch.gid]).copied().collect(),
            has_every_group: true,
        };
        let permissions = |path: &Path| {
            inquiry.optional(|| inquiry.file(&path.into()))?.as_ref()?.permissions.as_ref()
        };
        launch.uid != 0
            && self
                .directory
                .path()
                .ancestors()
                .filter_map(permissions)
                .any(|found| !found.grant(&user, Right::Execute))
    }
}
