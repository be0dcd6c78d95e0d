//! systemd logs each unit file line that it rejects, by its number. Only the file tells whether that still holds.

use rustc_hash::FxHashMap;

use super::guard::read_each;
use super::paths::{changed_at, on_host, read_regular, with_rights_of};
use super::unit_syntax::keys_by_line;
use crate::host::{JournalEntry, Manager};
use crate::text::Text;

/// Drops the complaints from before the last reload or the file's last change. The others get the field `CONFIG_KEY`,
/// and `CONFIG_LINE` becomes the line on which a continued setting begins.
pub fn keep_current(manager: Manager, loaded_at: Option<u64>, entries: &mut Vec<JournalEntry>) {
    let path_in = |entry: &JournalEntry| entry.values("CONFIG_FILE").next().cloned();
    entries.retain(|entry| {
        entry.manager() == Some(manager)
            && (path_in(entry).is_none() || loaded_at.is_none_or(|at| entry.at >= at))
    });
    let mut paths: Vec<Text> = entries.iter().filter_map(path_in).collect();
    paths.sort_unstable();
    paths.dedup();
    let read = move |(): &mut (), path: &Text| {
        let path = on_host(path.path());
        with_rights_of(manager.uid(), || {
            let (text, _) = read_regular(&path, 1 << 20)?;
            Ok(changed_at(&std::fs::metadata(&path)?).map(|at| (at, keys_by_line(&text))))
        })
        .ok()?
    };
    let files: FxHashMap<Text, _> = read_each("rejected file", paths, read).into_iter().collect();
    entries.retain_mut(|entry| {
        let Some(path) = path_in(entry) else {
            return true;
        };
        let line = entry.field("CONFIG_LINE").and_then(|line| line.parse::<u32>().ok());
        let file = files[&path].as_ref().and_then(Option::as_ref);
        let setting = file
            .filter(|(changed_at, _)| *changed_at <= entry.at)
            .and_then(|(_, keys)| keys.iter().rfind(|(first, _)| Some(*first) <= line));
        let Some((first, key)) = setting else {
            return false;
        };
        entry.fields.retain(|(name, _)| name.keyword() != "CONFIG_LINE");
        entry.fields.extend([
            ("CONFIG_LINE".into(), first.to_string().into()),
            ("CONFIG_KEY".into(), key.clone()),
        ]);
        true
    });
}
