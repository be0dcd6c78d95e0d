//! Checks the direction of the imports in `src/`, as CONTRIBUTING.md describes it.
//!
//! The test reads the source as text. It takes each path in a `use` line or in an expression, and
//! follows re-exports to the file that defines the item.

use std::collections::{BTreeMap, BTreeSet};

use regex_lite::Regex;

/// The top-level modules. Each may import only from those before it.
const FOLDERS: &str = "text host query systemd store collect forecast output impact tree service_file why check source actions tui cli";

/// The stages of the forecast. Each may import only from those before it.
const STAGES: &str = "edges scenario exec_effects direct_effects transaction stop start reload boot affected \
    requirements propagation order duration host_action risks fate comes_back effects";

/// A path such as `crate::host::Pid`, or a module's path below the crate, split at each `::`.
type Segments = Vec<String>;

/// One file of the source, without its comments and unit tests.
struct Module {
    /// The path behind each name that a `use` line brings in or re-exports.
    names: BTreeMap<String, Segments>,
    /// The paths that the code depends on. A re-export is not among them.
    paths: Vec<Segments>,
}

fn split(path: &str) -> Segments {
    path.split("::").map(str::trim).filter(|part| !part.is_empty()).map(String::from).collect()
}

/// Returns each path of a `use` tree such as `a::{self, b::{C, D}}`.
fn flatten(tree: &str) -> Vec<Segments> {
    let mut paths = Vec::new();
    let mut prefixes = vec![Segments::new()];
    for piece in format!("{tree},").split_inclusive(['{', '}', ',']) {
        let (text, delimiter) = piece.split_at(piece.len() - 1);
        let mut path = [prefixes.last().unwrap().clone(), split(text)].concat();
        if delimiter == "{" {
            prefixes.push(path);
            continue;
        }
        if !text.trim().is_empty() {
            path.retain(|part| part != "self");
            paths.push(path);
        }
        if delimiter == "}" {
            prefixes.pop();
        }
    }
    paths
}

fn parse(source: &str) -> Module {
    let code = source.split("#[cfg(test)]\nmod tests").next().unwrap();
    let code = Regex::new("//.*").unwrap().replace_all(code, "");
    let use_line = Regex::new(r"(?m)^ *(pub\S* )?use ([\w\s:{},*]*);").unwrap();
    let mut module = Module { names: BTreeMap::new(), paths: Vec::new() };
    for line in use_line.captures_iter(&code) {
        for mut path in flatten(&line[2]) {
            let last = path.pop().unwrap();
            let (item, name) = last.split_once(" as ").unwrap_or((&last, &last));
            path.push(item.to_owned());
            module.names.insert(name.to_owned(), path.clone());
            if line.get(1).is_none() {
                module.paths.push(path);
            }
        }
    }
    let expressions = use_line.replace_all(&code, "");
    let path = Regex::new(r"\b[a-z_]\w*(::\w+)+").unwrap();
    module.paths.extend(path.find_iter(&expressions).map(|path| split(path.as_str())));
    module
}

fn read_modules() -> BTreeMap<Segments, Module> {
    let mut modules = BTreeMap::new();
    for file in glob::glob("src/**/*.rs").unwrap().map(Result::unwrap) {
        let name = file.with_extension("").to_str().unwrap().replace('/', "::");
        let mut path = split(&name).split_off(1);
        path.retain(|part| part != "mod");
        if path != ["main"] && path != ["lib"] {
            modules.insert(path, parse(&std::fs::read_to_string(file).unwrap()));
        }
    }
    modules
}

/// Returns the module that defines the item which `path` names inside the module `from`. Returns
/// `None` for a path that ends at a module, or that leads out of the crate.
fn defining_module(
    modules: &BTreeMap<Segments, Module>,
    from: &[String],
    path: &[String],
) -> Option<Segments> {
    let mut current = from.to_vec();
    for (index, part) in path.iter().enumerate() {
        let child = [&current[..], std::slice::from_ref(part)].concat();
        let import = modules.get(&current).and_then(|module| module.names.get(part));
        if part == "crate" {
            current.clear();
        } else if part == "super" {
            current.pop();
        } else if modules.contains_key(&child) {
            current = child;
        } else if let Some(import) = import.filter(|import| import[0] != *part) {
            let target = [&import[..], &path[index + 1..]].concat();
            return defining_module(modules, &current, &target).or((index > 0).then_some(current));
        } else {
            return (index > 0).then_some(current);
        }
    }
    None
}

/// Returns, for each module, the other modules whose items it uses. Each is written as `a::b`.
fn imports() -> BTreeMap<String, BTreeSet<String>> {
    let modules = read_modules();
    let mut imports = BTreeMap::new();
    for (name, module) in &modules {
        let targets = module.paths.iter().filter_map(|path| defining_module(&modules, name, path));
        let others = targets.filter(|target| target != name && !target.is_empty());
        imports.insert(name.join("::"), others.map(|target| target.join("::")).collect());
    }
    imports
}

/// Asserts that each module below `parent` imports only from those before it in `order`.
fn assert_order(parent: &str, order: &str) {
    let position = |module: &str| {
        let name = module.strip_prefix(parent)?.split("::").next()?;
        let position = order.split_whitespace().position(|listed| listed == name);
        Some(position.unwrap_or_else(|| panic!("{parent}{name} has no place in the order")))
    };
    for (module, targets) in imports() {
        let Some(own_position) = position(&module) else { continue };
        for target in targets {
            assert!(position(&target) <= Some(own_position), "{module} may not use {target}");
        }
    }
}

/// Returns every module that `module` uses, directly or through others.
fn reachable<'i>(
    imports: &'i BTreeMap<String, BTreeSet<String>>,
    module: &str,
) -> BTreeSet<&'i str> {
    let mut reached = BTreeSet::new();
    let mut pending: Vec<&String> = imports[module].iter().collect();
    while let Some(next) = pending.pop() {
        if reached.insert(next.as_str()) {
            pending.extend(&imports[next]);
        }
    }
    reached
}

fn folder(module: &str) -> &str {
    module.split("::").next().unwrap()
}

/// Returns whether the module must work from a `Host` alone.
fn is_pure(module: &str) -> bool {
    match folder(module) {
        "query" | "forecast" | "output" | "impact" | "tree" | "service_file" | "check" => true,
        "why" => !module.starts_with("why::watch"),
        "actions" => module.ends_with("::plan") || module.ends_with("::report"),
        _ => false,
    }
}

#[test]
fn folders_import_in_one_direction() {
    assert_order("", FOLDERS);
}

#[test]
fn the_stages_of_the_forecast_import_in_one_direction() {
    assert_order("forecast::", STAGES);
}

#[test]
fn no_files_import_each_other_in_a_circle() {
    let imports = imports();
    let in_a_circle: Vec<&String> = imports
        .keys()
        .filter(|module| reachable(&imports, module).contains(module.as_str()))
        .collect();
    assert!(in_a_circle.is_empty(), "These modules import each other: {in_a_circle:?}");
}

#[test]
fn analyses_plans_and_reports_never_reach_the_host() {
    let imports = imports();
    for module in imports.keys().filter(|module| is_pure(module)) {
        for target in reachable(&imports, module) {
            let does_io = ["systemd", "collect", "source"].contains(&folder(target));
            assert!(!does_io, "{module} must do no I/O, but depends on {target}");
        }
    }
}

#[test]
fn analyses_plans_and_reports_use_no_files_processes_or_sockets() {
    for (name, module) in read_modules().iter().filter(|(name, _)| is_pure(&name.join("::"))) {
        for path in module.paths.iter().map(|path| path.join("::")) {
            let does_io = ["std::fs", "std::process", "std::net", "rustix::fs", "procfs"]
                .iter()
                .any(|library| path.starts_with(library));
            assert!(!does_io, "{} must do no I/O, but uses {path}", name.join("::"));
        }
    }
}
