//! Reads /proc/PID/environ.
//!
//! The values in an environment may be secrets, and a `Host` can be shown or saved. So a `Host`
//! gets the names of variables, but only these values: the invocation ID, the search paths for
//! code, PWD, and paths under /run.

use std::io;

use super::cmdline::ARG_MAX;
use super::stat::{ProcDir, or_default_if_exiting};
use crate::collect::blocking::read_one;
use crate::collect::files::proc::read_up_to;
use crate::host::{Host, Pid, ReadError};
use crate::text::Text;

/// The variables that name files or directories from which a program loads code.
const SEARCH_VARIABLES: &str = "PATH LD_LIBRARY_PATH LD_PRELOAD LD_AUDIT GCONV_PATH BASH_ENV ENV
    PYTHONPATH PYTHONHOME PYTHONUSERBASE PERL5LIB PERLLIB RUBYLIB GEM_HOME GEM_PATH BUNDLE_GEMFILE
    NODE_PATH CLASSPATH JAVA_HOME PHPRC HOME";
/// The most paths that are taken from one such variable.
const SEARCH_PATH_LIMIT: usize = 100;

/// Reads a process's environment as a block of NUL-terminated entries.
pub fn read_environ(proc_dir: &str) -> io::Result<Vec<u8>> {
    read_up_to(&format!("{proc_dir}/environ"), ARG_MAX)
}

/// Returns the name and the value of each variable in an environment block. A daemon that sets a
/// title overwrites its environment, so only an entry that looks like a variable counts.
pub fn variables(environ: &[u8]) -> impl Iterator<Item = (&[u8], &[u8])> {
    environ.split(|byte| *byte == 0).filter_map(|entry| {
        let equals_sign = entry.iter().position(|byte| *byte == b'=')?;
        let name = &entry[..equals_sign];
        if is_variable_name(name) { Some((name, &entry[equals_sign + 1..])) } else { None }
    })
}

/// Returns the value that a program sees for a variable, which is the first of that name.
pub fn variable<'e>(environ: &'e [u8], wanted: &str) -> Option<&'e [u8]> {
    variables(environ).find(|(name, _)| *name == wanted.as_bytes()).map(|(_, value)| value)
}

/// No shell can set a name such as `spring.profiles.active`, but `env` can, and programs read it.
fn is_variable_name(name: &[u8]) -> bool {
    name.first().is_some_and(|first| first.is_ascii_alphabetic() || *first == b'_')
        && name.iter().all(|byte| byte.is_ascii_alphanumeric() || b"_.-:".contains(byte))
}

/// Reads the names and the values of a process's variables. `unitscope promote` and `unitscope
/// unit-file --with-environment` need them to define a service for the process. The result must
/// never go into a `Host`.
pub fn read_environment_values(host: &Host, pid: Pid) -> Result<Vec<(Text, Text)>, ReadError> {
    let environ = read_one("environ", ProcDir::new(host, pid), |dir| read_environ(&dir.path()))
        .ok_or(ReadError::Blocked)??;
    Ok(variables(&environ).map(|(name, value)| (name.into(), value.into())).collect())
}

/// Reads the `INVOCATION_ID` that systemd gave to the process or to one of its ancestors. Returns
/// `None` if the variable is missing or does not hold an ID.
pub fn read_invocation_id(proc_dir: &str) -> io::Result<Option<Text>> {
    let environ = or_default_if_exiting(proc_dir, read_environ(proc_dir))?;
    let variable = variables(&environ).find(|(name, value)| {
        *name == b"INVOCATION_ID" && value.len() == 32 && value.iter().all(u8::is_ascii_hexdigit)
    });
    Ok(variable.map(|(_, value)| value.into()))
}

/// Returns each path from which the environment tells a program to load code, paired with the name
/// of its variable.
pub fn code_search_paths(environ: &[u8]) -> Vec<(Text, Text)> {
    let mut search_paths = Vec::new();
    for (name, value) in variables(environ) {
        if !value.is_empty()
            && SEARCH_VARIABLES.split_whitespace().any(|known| known.as_bytes() == name)
        {
            let separators: &[u8] = if name == b"LD_PRELOAD" { b": " } else { b":" };
            let paths = value.split(|byte| separators.contains(byte)).take(SEARCH_PATH_LIMIT);
            search_paths.extend(paths.map(|path| (name.into(), path.into())));
        }
    }
    search_paths
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn variables_are_found_behind_a_title(title in "[a-z: =]{0,20}", name in "[A-Z_]{1,8}", value in "[^\0]{0,20}") {
            let block = format!("nginx: {title}\0\0\0{name}={value}\0");
            let variables: Vec<_> = super::variables(block.as_bytes()).collect();
            prop_assert_eq!(variables, [(name.as_bytes(), value.as_bytes())]);
        }
    }
}
