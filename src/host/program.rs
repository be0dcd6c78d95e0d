//! Works out from a command line which program it runs, and what to call that program.
//!
//! For an interpreter the program is the script, module or jar, since "java" or "python3" tells an
//! operator little. Throughout this file, `words` is a command line from `argv[0]` on.

use super::known_programs::{
    INTERPRETERS, Interpreter, MULTI_CALL_BINARIES, PLAIN_WRAPPERS, READABLE_SHELLS,
};
use crate::text::{contains, file_name};

/// The number of bytes to which the kernel cuts a process's name, its `comm`.
pub const COMM_LIMIT: usize = 15;

/// The most letters that are taken for a cluster of short options, such as `-euxc`.
const MAX_CLUSTERED_OPTIONS: usize = 4;

/// The names of scripts and directories that say nothing about which program this is.
#[rustfmt::skip]
const GENERIC_NAMES: &[&str] = &[
    "app", "application", "apps", "bin", "boot", "bootstrap", "build", "cli", "current", "daemon",
    "dist", "entrypoint", "home", "index", "launch", "launcher", "lib", "libexec", "local", "main",
    "manage", "opt", "out", "release", "releases", "root", "run", "sbin", "script", "scripts",
    "server", "service", "share", "src", "srv", "start", "startup", "target", "tmp", "usr", "var",
    "www", "__main__",
];

/// Where the code comes from that a command line runs.
#[derive(Debug, PartialEq, Eq)]
pub enum ProgramSource<'a> {
    /// The executable is no interpreter, and so is the program.
    Executable,
    /// An interpreter runs the script or jar at this path, which is given as it was typed.
    Script(&'a [u8]),
    /// An interpreter runs the Python module or Java class of this name.
    Module(&'a [u8]),
    /// An interpreter takes its code from the command line or from standard input.
    InlineCode,
}

/// Returns the interpreter that the path names, with its bare name: `python` for
/// `/usr/bin/python3.11`, and `bash` for a login shell's `-bash`.
fn find_interpreter(path: &[u8]) -> Option<(&str, &'static Interpreter)> {
    let name = str::from_utf8(file_name(path)).ok()?;
    let name =
        name.trim_start_matches('-').trim_end_matches(|c: char| c.is_ascii_digit() || c == '.');
    Some((name, INTERPRETERS.iter().find(|interpreter| interpreter.names.contains(name))?))
}

/// Returns whether the executable runs many different programs, so that its name identifies none.
/// Multi-call binaries such as busybox count as interpreters here.
pub fn is_interpreter_binary(path: &[u8]) -> bool {
    find_interpreter(path).is_some() || MULTI_CALL_BINARIES.contains(file_name(path))
}

/// Returns the command that an `env` command line runs. The result is `None` if the program is not
/// `env`, or if an option, a variable or an assignment to PATH could change which command is run.
pub fn command_behind_env<'w, 'a>(words: &'w [&'a [u8]]) -> Option<&'w [&'a [u8]]> {
    let (program, mut args) = words.split_first()?;
    if file_name(program) != b"env" {
        return None;
    }
    while let [b"-u", name, rest @ ..] = args
        && *name != b"PATH"
    {
        args = rest;
    }
    // The command begins at the first argument that is neither `-S` nor a harmless assignment.
    let command = &args[args.iter().position(|arg| !is_harmless_env_argument(arg))?..];
    if command[0].starts_with(b"-") || command[0].iter().any(|byte| b"=$".contains(byte)) {
        return None;
    }
    Some(command)
}

/// Returns the command that a chain of wrappers finally runs, as in `env -u NAME nohup COMMAND`
/// or `bash -c 'exec "$$@" >>log' bash COMMAND`. The result is `None` if the command line begins
/// with no wrapper that can be seen through.
pub fn command_behind_wrappers<'w, 'a>(words: &'w [&'a [u8]]) -> Option<&'w [&'a [u8]]> {
    let (program, args) = words.split_first()?;
    let program = file_name(program);
    let inner = match args {
        [b"--wait", command @ ..] | command if PLAIN_WRAPPERS.contains(program) => command,
        // The word after the script is the shell's `$0`. A unit file doubles each `$`.
        [b"-c", script, _, command @ ..]
            if READABLE_SHELLS.contains(program)
                && contains(script, b"exec ")
                && contains(script, b"\"$$@\"") =>
        {
            command
        }
        _ => command_behind_env(words)?,
    };
    if inner.first().is_none_or(|word| word.starts_with(b"-") || word.contains(&b'$')) {
        return None;
    }
    command_behind_wrappers(inner).or(Some(inner))
}

/// Returns whether the argument is `-S`, or assigns to a variable other than PATH.
fn is_harmless_env_argument(arg: &[u8]) -> bool {
    arg == b"-S" || (arg.contains(&b'=') && !arg.starts_with(b"PATH=") && !arg.starts_with(b"-"))
}

/// Returns where the code comes from that the command line runs.
pub fn program_source<'a>(words: &[&'a [u8]]) -> ProgramSource<'a> {
    let Some((executable, args)) = words.split_first() else {
        return ProgramSource::Executable;
    };
    let Some((name, interpreter)) = find_interpreter(executable) else {
        return ProgramSource::Executable;
    };
    let is_java = name == "java";
    // This covers `python`, `pypy` and `platform-python`.
    let is_python = name.contains("py");

    let mut args = args.iter().copied();
    while let Some(arg) = args.next() {
        match arg {
            b"-jar" => return args.next().map_or(ProgramSource::InlineCode, ProgramSource::Script),
            b"-m" | b"--module" if is_java || is_python => {
                return args.next().map_or(ProgramSource::InlineCode, ProgramSource::Module);
            }
            _ if interpreter.options_with_value.iter().any(|option| option.as_bytes() == arg) => {
                args.next();
            }
            // A long option, a shell's `+x`, Java's `@argfile` or an empty argument.
            [b'-', b'-', ..] | [b'+' | b'@', ..] | [] => {}
            [b'-'] => return ProgramSource::InlineCode,
            // In a cluster of short options, only the last letter can take the next argument.
            [b'-', letters @ ..] => match letters.last() {
                Some(last)
                    if letters.len() <= MAX_CLUSTERED_OPTIONS
                        && interpreter.inline_code_letters.contains(last) =>
                {
                    return ProgramSource::InlineCode;
                }
                Some(b'm') if is_python => {
                    return args.next().map_or(ProgramSource::InlineCode, ProgramSource::Module);
                }
                // As in `bash -eo pipefail`.
                Some(b'o') if name.ends_with("sh") => _ = args.next(),
                _ => {}
            },
            // The first operand is Java's main class, or another interpreter's script.
            _ if is_java => return ProgramSource::Module(arg),
            _ => return ProgramSource::Script(arg),
        }
    }
    // An interpreter that is given no script reads its standard input.
    ProgramSource::InlineCode
}

/// Returns the name of the script, module or jar that a process runs, and otherwise its `comm`. A
/// `comm` that the kernel has cut is completed from `argv[0]`.
pub fn program_name<'a>(comm: &'a [u8], words: &[&'a [u8]]) -> &'a [u8] {
    match program_source(words) {
        ProgramSource::Script(path) if !file_name(path).is_empty() => file_name(path),
        ProgramSource::Module(name) => name,
        _ => words
            .first()
            .map(|argv0| file_name(argv0))
            .filter(|full_name| comm.len() == COMM_LIMIT && full_name.starts_with(comm))
            .unwrap_or(comm),
    }
}

fn is_generic(name: &str) -> bool {
    GENERIC_NAMES.iter().any(|generic| generic.eq_ignore_ascii_case(name))
}

/// Returns the path of a script or jar, or the full name of a Java class, if its last part is
/// generic. The second value is the character that separates the parts.
fn generic_program<'a>(words: &[&'a [u8]]) -> Option<(&'a str, char)> {
    match program_source(words) {
        ProgramSource::Script(path) => {
            let stem = str::from_utf8(file_name(path)).ok()?.split('.').next()?;
            if is_generic(stem) { Some((str::from_utf8(path).ok()?, '/')) } else { None }
        }
        ProgramSource::Module(name) => {
            let name = str::from_utf8(name).ok()?;
            let (_, class) = name.rsplit_once('.')?;
            let is_generic_class = is_generic(class) && class.starts_with(char::is_uppercase);
            if is_generic_class { Some((name, '.')) } else { None }
        }
        ProgramSource::Executable | ProgramSource::InlineCode => None,
    }
}

/// Returns whether the command line runs a generic script by a relative path, so that
/// [`name_from_path`] needs the working directory to name it.
pub fn is_named_by_working_directory(words: &[&[u8]]) -> bool {
    generic_program(words)
        .is_some_and(|(path, separator)| separator == '/' && !path.starts_with('/'))
}

/// Names a generic script or class after the nearest directory or package that is not generic:
/// "solr" for `start.jar` in `/opt/solr-9.4.0/server`, and "jetty" for
/// `org.eclipse.jetty.start.Main`.
///
/// Returns `None` if the program's own name is good enough, or if no better name is found.
pub fn name_from_path(words: &[&[u8]], working_directory: Option<&[u8]>) -> Option<String> {
    let (path, separator) = generic_program(words)?;
    // A relative path continues into the working directory, unless `..` leads out of that
    // directory.
    let base = match working_directory {
        Some(directory) if is_named_by_working_directory(words) && !path.contains("..") => {
            str::from_utf8(directory).unwrap_or_default()
        }
        _ => "",
    };
    let parents = path.rsplit(separator).skip(1).chain(base.rsplit('/'));
    parents
        .map(strip_version)
        .find(|parent| parent.starts_with(char::is_alphabetic) && !is_generic(parent))
        .map(str::to_owned)
}

/// Cuts the name at the first `-` or `_` that a digit follows.
fn strip_version(name: &str) -> &str {
    let version = name
        .match_indices(['-', '_'])
        .find(|(index, _)| name[index + 1..].starts_with(|c: char| c.is_ascii_digit()));
    version.map_or(name, |(index, _)| &name[..index])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_generic_program_takes_its_name_from_its_place() {
        for (command, directory, expected) in [
            ("java -Xmx2g -jar start.jar --module=http", "/opt/solr-9.4.0/server", Some("solr")),
            ("java -jar /usr/share/jetty9/start.jar", "/var/lib/other", Some("jetty9")),
            ("node dist/index.js", "/srv/shop/releases/20260301120000", Some("shop")),
            ("python3 ./manage.py runserver", "/srv/wiki", Some("wiki")),
            ("java -cp x org.apache.catalina.startup.Bootstrap start", "/", Some("catalina")),
            ("python3 -m http.server", "/srv/wiki", None),
            ("sh ../run.sh", "/srv/wiki", None),
            ("sh /usr/local/bin/run.sh", "/srv/wiki", None),
            ("node server.js", "/", None),
            ("java -jar jenkins.war", "/srv/ci", None),
        ] {
            let words: Vec<&[u8]> = command.split(' ').map(str::as_bytes).collect();
            assert_eq!(
                name_from_path(&words, Some(directory.as_bytes())).as_deref(),
                expected,
                "{command}"
            );
        }
    }
}
