//! Holds the folders, and the forecast's stages, to one direction of imports.

use std::path::Path;

/// In each chain, a module may use only those before it.
const PURE: &str = "text host query forecast history wording findings plan report";
const IO: &str = "text host systemd state snapshot collect";
/// These may use both chains.
const OUTER: &str = "source act watch tui cli";
const STAGES: &str = "scenario blows transaction stop start reload boot affected requirements propagation order duration host_action ties fate comes_back effects";

/// The first step below `parent` of each path that the module names, by `crate::` or by `super::`.
fn uses(path: &Path, parent: &str, depth: usize) -> Vec<String> {
    if path.is_dir() {
        let files = std::fs::read_dir(path).unwrap().map(|entry| entry.unwrap().path());
        return files
            .flat_map(|file| uses(&file, parent, depth + usize::from(!file.ends_with("mod.rs"))))
            .collect();
    }
    let source = std::fs::read_to_string(path).unwrap();
    let code = source.split("#[cfg(test)]\nmod ").next().unwrap();
    let mut found = Vec::new();
    for prefix in [format!("{parent}::"), "super::".repeat(depth)] {
        for (at, _) in code.match_indices(&prefix) {
            let rest = &code[at + prefix.len()..];
            let names = rest.strip_prefix('{').map_or(
                rest.split_inclusive(|c: char| !c.is_alphanumeric() && c != '_').next(),
                |group| group.split(';').next(),
            );
            let names = names.unwrap_or_default().split(|c: char| !c.is_alphanumeric() && c != '_');
            found.extend(names.filter(|name| !name.is_empty()).map(String::from));
        }
    }
    found
}

fn check(directory: &str, parent: &str, chains: &[&str]) {
    let modules: Vec<&str> = chains.iter().flat_map(|chain| chain.split(' ')).collect();
    for entry in std::fs::read_dir(directory).unwrap() {
        let path = entry.unwrap().path();
        let module = path.file_stem().unwrap().to_str().unwrap();
        if ["lib", "main", "mod"].contains(&module) {
            continue;
        }
        assert!(modules.contains(&module), "{module} has no place in the order");
        let chains = chains.iter().filter(|chain| chain.split(' ').any(|name| name == module));
        let allowed: Vec<&str> =
            chains.flat_map(|chain| chain.split(' ').take_while(|name| *name != module)).collect();
        for used in uses(&path, parent, 1).iter().filter(|used| *used != module) {
            assert!(allowed.contains(&used.as_str()), "{module} may not use {used}");
        }
    }
}

#[test]
fn folders_import_in_one_direction() {
    check("src", "crate", &[&format!("{PURE} {OUTER}"), &format!("{IO} {OUTER}")]);
}

#[test]
fn the_forecasts_stages_import_in_one_direction() {
    check("src/forecast", "crate::forecast", &[STAGES]);
}
