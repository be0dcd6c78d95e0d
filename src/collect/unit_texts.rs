//! A unit's files as they are to be shown.

use super::Collector;
use super::guard::read_one;
use super::paths::{on_host, read_regular, with_rights_of};
use super::unit_syntax::physical_lines;
use crate::host::{Fact, FileText, ReadError, UnitId};
use crate::text::{Text, contains};

const SIZE_LIMIT: u64 = 256 << 10;
const HIDDEN: &[u8] = b"(hidden)";

impl Collector {
    /// The units' `files` have been read.
    pub(super) fn read_file_texts(&mut self, units: &[UnitId]) {
        for id in units {
            let unit = self.host.unit_mut(id);
            let paths =
                unit.files.get().into_iter().flat_map(|found| {
                    found.files.iter().map(|file| &file.path).chain(&found.unloaded)
                });
            let texts = paths
                .map(|path| FileText { path: path.clone(), lines: read(id.manager.uid(), path) });
            unit.file_texts = Fact::known(texts.collect());
        }
    }
}

fn read(owner: Option<u32>, path: &Text) -> Result<Vec<Text>, ReadError> {
    let read = move |path: &Text| {
        with_rights_of(owner, || read_regular(&on_host(path.path()), SIZE_LIMIT))
    };
    match read_one("unit file text", path.clone(), read).ok_or(ReadError::Blocked)?? {
        (_, size) if size > SIZE_LIMIT => Err("it is over 256 KiB".into()),
        // In UTF-16 no key could be recognised, and so no secret.
        (bytes, _) if bytes.contains(&0) => Err("it is not UTF-8 text".into()),
        (bytes, _) => Ok(without_secrets(&bytes)),
    }
}

/// A key that is misspelt or commented out still has its secret.
fn may_be_secret(key: &[u8]) -> bool {
    let key = key.to_ascii_lowercase();
    let has = |part: &str| contains(&key, part.as_bytes());
    has("env") && !has("file") && !has("pass") && !has("unset")
        || has("setcred")
        || has("inputtext")
        || has("inputdata")
}

/// The first variable's name is kept. A later word could be part of its value.
fn hide(value: &[u8]) -> Vec<u8> {
    let name = value.split_inclusive(|byte| *byte == b'=').next().filter(|name| {
        name.ends_with(b"=")
            && name
                .iter()
                .all(|byte| byte.is_ascii_uppercase() || b"0123456789_=\"' ".contains(byte))
    });
    let name = name.into_iter().flatten().filter(|byte| !b"\"' ".contains(byte));
    name.chain(HIDDEN).copied().collect()
}

fn without_secrets(text: &[u8]) -> Vec<Text> {
    let mut continues_a_secret = false;
    let show = |line: &[u8]| {
        let key = line.split_inclusive(|byte| *byte == b'=').next().unwrap_or_default();
        let value = &line[key.len()..];
        let is_a_comment = matches!(line.trim_ascii_start().first(), Some(b'#' | b';'));
        let was_continued = continues_a_secret;
        let is_secret = was_continued || may_be_secret(key) && !value.trim_ascii().is_empty();
        // A comment does not end a continuation.
        continues_a_secret =
            is_secret && (line.trim_ascii_end().ends_with(b"\\") || was_continued && is_a_comment);
        match (is_secret, was_continued) {
            (false, _) => line.into(),
            (true, true) => [b"    ", HIDDEN].concat().as_slice().into(),
            (true, false) if key.to_ascii_lowercase().ends_with(b"ment=") => {
                [key, &hide(value)].concat().as_slice().into()
            }
            (true, false) => [key, HIDDEN].concat().as_slice().into(),
        }
    };
    physical_lines(text).map(show).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_secret_is_hidden_however_it_is_written() {
        let file = "[Service]\r\nEnvironment=\"TOKEN=s3cret\" B=s3cret \\\r\n# note\r\n  C=s3cret\r\nUser=solr\r\n\
            #Environment=OLD=s3cret\r\nenviroment = KEY=s3cret\r\nSetCredential=db:s3cret\r\nStandardInputData=S3CRET==\r\n\
            EnvironmentFile=/etc/default/solr\r\nEnvironment=\r\n";
        let shown: Vec<String> =
            without_secrets(file.as_bytes()).iter().map(Text::to_string).collect();
        assert_eq!(
            shown,
            [
                "[Service]",
                "Environment=TOKEN=(hidden)",
                "    (hidden)",
                "    (hidden)",
                "User=solr",
                "#Environment=OLD=(hidden)",
                "enviroment =(hidden)",
                "SetCredential=(hidden)",
                "StandardInputData=(hidden)",
                "EnvironmentFile=/etc/default/solr",
                "Environment=",
            ]
        );
    }
}
