//! Reads a unit's files line by line for showing on the screen, with their secrets hidden.

use super::lines::physical_lines;
use crate::collect::blocking::read_one;
use crate::collect::collector::Collector;
use crate::collect::files::host_paths::{on_host, read_regular, with_rights_of};
use crate::collect::secrets::hide_in_unit_file;
use crate::host::{Fact, FileText, Manager, ReadError, UnitId};
use crate::text::Text;

const SIZE_LIMIT: u64 = 256 << 10;

impl Collector {
    /// Reads the text of each unit's files, including the new files that only a daemon-reload would
    /// load. `Unit::files`, which names those files, must have been read.
    pub(super) fn read_file_texts(&mut self, ids: &[UnitId]) {
        for id in ids {
            let unit = self.host.unit_mut(id);
            let mut texts = Vec::new();
            if let Some(files) = unit.files.get() {
                for path in files.files.iter().map(|file| &file.path).chain(&files.unloaded) {
                    texts
                        .push(FileText { path: path.clone(), lines: read_lines(id.manager, path) });
                }
            }
            unit.file_texts = Fact::known(texts);
        }
    }
}

fn read_lines(manager: Manager, path: &Text) -> Result<Vec<Text>, ReadError> {
    let file = read_one("unit file text", path.clone(), move |path| {
        with_rights_of(manager.uid(), || read_regular(&on_host(path.path()), SIZE_LIMIT))
    });
    let file = file.ok_or(ReadError::Blocked)??;
    if file.size > SIZE_LIMIT {
        return Err("it is over 256 KiB".into());
    }
    // In UTF-16 no key could be recognised, and so no secret could be hidden.
    if file.bytes.contains(&0) {
        return Err("it is not UTF-8 text".into());
    }
    Ok(hide_in_unit_file(physical_lines(&file.bytes)))
}
