//! Picks the calls of a container engine's client, such as `docker stop web`, out of shell code.

use std::path::{Path, PathBuf};

use super::known_programs::{CONTAINER_CLIENTS, HARMLESS_COMMANDS};
use super::shell::{option_value, split_commands};
use crate::text::{Text, file_name};

const STOP_VERBS: [&str; 4] = ["stop", "kill", "rm", "down"];
const START_VERBS: [&str; 3] = ["run", "start", "up"];
/// After one of these, a verb such as `rm` is not about a container.
const OTHER_OBJECTS: [&str; 4] = ["image", "network", "secret", "volume"];

/// One call of a program such as `docker` or `podman`.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ContainerCommand {
    /// The program's name.
    pub client: Text,
    pub starts: bool,
    pub stops: bool,
    /// The words that may be the name or the ID of a container.
    pub operands: Vec<Text>,
    /// The name of the Compose project, if the command gives one.
    pub project: Option<Text>,
    /// The Compose file, if Compose is the client. A relative path begins in the working directory
    /// of the unit that runs the command.
    pub compose_file: Option<Text>,
    /// Whether a variable or another command has a say in which containers are meant.
    pub is_indirect: bool,
}

impl ContainerCommand {
    /// Returns the calls in a line of shell, or in a script that has been expanded.
    pub fn find_all(code: &str) -> Vec<Self> {
        let mut directory = PathBuf::new();
        let mut commands = Vec::new();
        for words in split_commands(code) {
            match words[..] {
                ["cd" | "pushd", path, ..] => directory.push(path),
                [program, ..] if !HARMLESS_COMMANDS.contains(file_name(program.as_bytes())) => {
                    commands.extend(Self::parse(&words, &directory));
                }
                _ => {}
            }
        }
        commands
    }

    /// Parses one command, if it may be about this host's containers. The client may stand behind
    /// other words, such as `if` or `xargs`.
    fn parse(words: &[&str], directory: &Path) -> Option<Self> {
        let is_client = |word: &&str| CONTAINER_CLIENTS.contains(file_name(word.as_bytes()));
        let (wrappers, words) = words.split_at(words.iter().position(is_client)?);
        if wrappers.iter().any(|word| file_name(word.as_bytes()) == b"ssh")
            || words.get(1).is_some_and(|word| OTHER_OBJECTS.contains(word))
        {
            return None;
        }
        let is_variable = |word: &str| word.contains(['$', '`']);
        let mut command = Self {
            client: file_name(words[0].as_bytes()).into(),
            starts: words.iter().any(|word| START_VERBS.contains(word)),
            stops: words.iter().any(|word| STOP_VERBS.contains(word)),
            is_indirect: wrappers.iter().any(|word| word.ends_with("xargs"))
                || words.iter().any(|word| is_variable(word)),
            ..Self::default()
        };
        if words.iter().take(2).any(|word| word.ends_with("compose")) {
            // After the verb, `-f` and `-p` mean other things.
            let is_verb = |word: &&str| {
                STOP_VERBS.contains(word) || START_VERBS.contains(word) || *word == "exec"
            };
            let options = words.split(is_verb).next()?;
            command.project = option_value(options, &["-p", "--project-name"]).map(Text::from);
            let file = option_value(options, &["-f", "--file"]).unwrap_or("compose.yaml");
            let file = Text::from(directory.join(file).as_path());
            command.is_indirect |= command.project.is_none() && is_variable(file.as_str());
            command.compose_file = Some(file);
        } else if words.contains(&"run") {
            // The operands of `run` are an image and its command.
            command.operands.extend(option_value(words, &["--name"]).map(Text::from));
        } else {
            command.operands.extend(words[1..].iter().copied().map(Text::from));
        }
        Some(command)
    }
}
