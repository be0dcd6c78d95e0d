//! Which program a command line runs: for an interpreter, its script, module or jar.

use crate::text::file_name;

struct Interpreter {
    names: &'static [&'static str],
    /// Options that are followed by a value of their own.
    valued: &'static [&'static str],
    /// Letters of the short options that give the code itself.
    inline: &'static [u8],
}

const INTERPRETERS: &[Interpreter] = &[
    Interpreter {
        names: &["python", "pypy", "platform-python"],
        valued: &["-W", "-X", "--check-hash-based-pycs"],
        inline: b"c",
    },
    Interpreter {
        names: &["sh", "bash", "dash", "ash", "ksh", "zsh"],
        valued: &["-o", "-O", "+o", "--rcfile", "--init-file"],
        inline: b"cs",
    },
    Interpreter {
        names: &["java"],
        valued: &[
            "-cp",
            "-classpath",
            "--class-path",
            "-p",
            "--module-path",
            "--add-modules",
            "--add-opens",
            "--add-exports",
            "--add-reads",
        ],
        inline: b"",
    },
    Interpreter {
        names: &["perl", "ruby", "lua", "tclsh"],
        valued: &["-I", "-r", "-C", "-l"],
        inline: b"eE",
    },
    Interpreter {
        names: &["node", "nodejs"],
        valued: &["-r", "--require", "--import"],
        inline: b"ep",
    },
    Interpreter {
        names: &["php"],
        valued: &["-c", "-d"],
        inline: b"r",
    },
    Interpreter {
        names: &["dotnet", "mono"],
        valued: &[],
        inline: b"",
    },
];

#[derive(Debug, PartialEq, Eq)]
pub enum Runs<'a> {
    Itself,
    Script(&'a [u8]),
    /// A Python module or a Java class.
    Module(&'a [u8]),
    /// An interpreter with code on its command line, or none.
    InlineCode,
}

fn interpreter_at(path: &[u8]) -> Option<(&str, &'static Interpreter)> {
    let name = str::from_utf8(file_name(path)).ok()?;
    let name = name
        .trim_start_matches('-')
        .trim_end_matches(|c: char| c.is_ascii_digit() || c == '.');
    Some((
        name,
        INTERPRETERS
            .iter()
            .find(|interpreter| interpreter.names.contains(&name))?,
    ))
}

/// Whether this executable runs many different programs, so that it identifies none.
pub fn is_host_of_programs(path: &[u8]) -> bool {
    interpreter_at(path).is_some()
        || matches!(file_name(path), b"busybox" | b"coreutils" | b"beam.smp")
}

/// The command that `env` runs, if this is `env` and nothing makes it look elsewhere than in the PATH that it gets.
pub fn behind_env<'w, 'a>(words: &'w [&'a [u8]]) -> Option<&'w [&'a [u8]]> {
    let (_, rest) = words
        .split_first()
        .filter(|(first, _)| file_name(first) == b"env")?;
    let is_preamble = |word: &[u8]| {
        word == b"-S"
            || word.contains(&b'=') && !word.starts_with(b"PATH=") && !word.starts_with(b"-")
    };
    let command = &rest[rest.iter().position(|word| !is_preamble(word))?..];
    (!command[0].starts_with(b"-") && !command[0].iter().any(|byte| b"=$".contains(byte)))
        .then_some(command)
}

pub fn runs<'a>(words: &[&'a [u8]]) -> Runs<'a> {
    let Some((first, rest)) = words.split_first() else {
        return Runs::Itself;
    };
    let Some((name, interpreter)) = interpreter_at(first) else {
        return Runs::Itself;
    };
    let has_modules = name == "java" || name.contains("py");
    let mut rest = rest.iter().copied();
    while let Some(word) = rest.next() {
        match word {
            b"-jar" => return rest.next().map_or(Runs::InlineCode, Runs::Script),
            b"-m" | b"--module" if has_modules => {
                return rest.next().map_or(Runs::InlineCode, Runs::Module);
            }
            _ if interpreter
                .valued
                .iter()
                .any(|option| option.as_bytes() == word) =>
            {
                _ = rest.next();
            }
            [b'-', b'-', ..] | [b'+' | b'@', ..] | [] => {}
            [b'-'] => return Runs::InlineCode,
            [b'-', letters @ ..] => match letters.last() {
                Some(last) if letters.len() <= 4 && interpreter.inline.contains(last) => {
                    return Runs::InlineCode;
                }
                Some(b'm') if name.contains("py") => {
                    return rest.next().map_or(Runs::InlineCode, Runs::Module);
                }
                Some(b'o') if name.ends_with("sh") => _ = rest.next(),
                _ => {}
            },
            _ if name == "java" => return Runs::Module(word),
            _ => return Runs::Script(word),
        }
    }
    Runs::InlineCode
}

/// The kernel cuts a name at this many bytes.
pub const NAME_LIMIT: usize = 15;

pub fn program_name<'a>(kernel_name: &'a [u8], words: &[&'a [u8]]) -> &'a [u8] {
    match runs(words) {
        Runs::Script(path) if !file_name(path).is_empty() => file_name(path),
        Runs::Module(name) => name,
        _ => words
            .first()
            .map(|first| file_name(first))
            .filter(|first| kernel_name.len() == NAME_LIMIT && first.starts_with(kernel_name))
            .unwrap_or(kernel_name),
    }
}
