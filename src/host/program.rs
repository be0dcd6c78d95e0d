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
    Interpreter { names: &["php"], valued: &["-c", "-d"], inline: b"r" },
    Interpreter { names: &["dotnet", "mono"], valued: &[], inline: b"" },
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
    let name =
        name.trim_start_matches('-').trim_end_matches(|c: char| c.is_ascii_digit() || c == '.');
    Some((name, INTERPRETERS.iter().find(|interpreter| interpreter.names.contains(&name))?))
}

/// Whether this executable runs many different programs, so that it identifies none.
pub fn is_host_of_programs(path: &[u8]) -> bool {
    interpreter_at(path).is_some()
        || matches!(file_name(path), b"busybox" | b"coreutils" | b"beam.smp")
}

/// The command that `env` runs, if this is `env` and nothing makes it look elsewhere than in the PATH that it gets.
pub fn behind_env<'w, 'a>(words: &'w [&'a [u8]]) -> Option<&'w [&'a [u8]]> {
    let (_, rest) = words.split_first().filter(|(first, _)| file_name(first) == b"env")?;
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
            _ if interpreter.valued.iter().any(|option| option.as_bytes() == word) => {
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

/// Names that say nothing about a program, as a script's or as its directory's.
const GENERIC: &str = "app application apps bin boot bootstrap build cli current daemon dist entrypoint home index launch launcher lib libexec \
    local main manage opt out release releases root run sbin script scripts server service share src srv start startup target tmp usr var www __main__";

fn is_generic(word: &str) -> bool {
    GENERIC.split_whitespace().any(|generic| generic.eq_ignore_ascii_case(word))
}

/// The path of a script or jar, or the name of a Java class, whose last part is as good as no name.
fn generic_program<'a>(words: &[&'a [u8]]) -> Option<(&'a str, char)> {
    match runs(words) {
        Runs::Script(path) => {
            let stem = str::from_utf8(file_name(path)).ok()?.split('.').next()?;
            Some((str::from_utf8(path).ok().filter(|_| is_generic(stem))?, '/'))
        }
        Runs::Module(name) => {
            let name = str::from_utf8(name).ok()?;
            let last = name.rsplit_once('.')?.1;
            (is_generic(last) && last.starts_with(char::is_uppercase)).then_some((name, '.'))
        }
        Runs::Itself | Runs::InlineCode => None,
    }
}

/// Whether `name_by_place` has a use for the working directory.
pub fn is_named_by_its_directory(words: &[&[u8]]) -> bool {
    generic_program(words)
        .is_some_and(|(path, separator)| separator == '/' && !path.starts_with('/'))
}

/// "solr" for `start.jar` in /opt/solr-9.4.0/server, and "jetty" for `org.eclipse.jetty.start.Main`.
pub fn name_by_place(words: &[&[u8]], working_directory: Option<&[u8]>) -> Option<String> {
    let (path, separator) = generic_program(words)?;
    let base =
        working_directory.filter(|_| is_named_by_its_directory(words) && !path.contains(".."));
    let base = base.and_then(|base| str::from_utf8(base).ok()).unwrap_or_default();
    let places = path.rsplit(separator).skip(1).chain(base.rsplit('/'));
    let without_version = |place: &'_ str| -> String {
        let version = place
            .match_indices(['-', '_'])
            .find(|(at, _)| place[at + 1..].starts_with(|c: char| c.is_ascii_digit()));
        place[..version.map_or(place.len(), |(at, _)| at)].to_owned()
    };
    places
        .map(without_version)
        .find(|place| place.starts_with(char::is_alphabetic) && !is_generic(place))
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
                name_by_place(&words, Some(directory.as_bytes())).as_deref(),
                expected,
                "{command}"
            );
        }
    }
}
