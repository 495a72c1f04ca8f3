//! The imports between modules, as `docs/architecture.md` describes them.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use regex::Regex;

/// A module of `src/` may import only those after it.
const LAYERS: &str = "cli server backup settings http wire service engine records images translate sql origin auth \
    descriptors metrics outbound status trace zones";
/// The names under which `src/lib.rs` imports the workspace's crates.
const CRATES: [&str; 7] = ["agent", "code", "error", "lint", "model", "sandbox", "supervisor"];

/// A path from its crate's root.
type Names = Vec<String>;

/// Each module of a crate, with the paths that it names in that crate.
struct Imports(BTreeMap<Names, Vec<Names>>);

fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

impl Imports {
    fn read(source: &Path) -> Self {
        let mut texts = BTreeMap::new();
        for file in ignore::Walk::new(source).flatten().map(ignore::DirEntry::into_path) {
            if file.extension().is_some_and(|extension| extension == "rs") {
                let path = file.strip_prefix(source).unwrap().with_extension("");
                let names = path.iter().map(|name| name.display().to_string());
                let module: Names = names.filter(|name| name != "mod" && name != "lib").collect();
                texts.insert(module, fs::read_to_string(file).unwrap());
            }
        }
        let comment_or_path = Regex::new(r"//.*|\buse ([^;]*);|\b((?:crate|super)(?:::\w+)+)").unwrap();
        let imports = texts.iter().map(|(module, text)| {
            let text = text.split("#[cfg(test)]\nmod tests {").next().unwrap();
            let trees = comment_or_path.captures_iter(text).filter_map(|found| found.get(1).or(found.get(2)));
            let paths = trees.flat_map(|tree| expand(tree.as_str()));
            let is_child = |name: &String| texts.contains_key(&[module.clone(), vec![name.clone()]].concat());
            let own = paths.filter(|path| ["crate", "super", "self"].contains(&&*path[0]) || is_child(&path[0]));
            (module.clone(), own.map(|path| absolute(module, path)).collect())
        });
        Self(imports.collect())
    }

    /// The module that defines what `path` names, after any re-exports.
    fn definer<'a>(&'a self, path: &'a [String]) -> &'a [String] {
        let length = (0..=path.len()).rfind(|length| self.0.contains_key(&path[..*length])).unwrap();
        let (module, item) = (&path[..length], path.get(length));
        let reexport = self.0[module].iter().find(|other| other.last() == item && !path.starts_with(other));
        reexport.map_or(module, |other| self.definer(other))
    }

    /// The modules that import themselves through others of the same parent. Each counts with its submodules.
    fn in_circles(&self) -> Vec<String> {
        let mut edges = BTreeSet::new();
        for (from, paths) in &self.0 {
            for to in paths.iter().map(|path| self.definer(path)) {
                let fork = from.iter().zip(to).position(|(left, right)| left != right);
                edges.extend(fork.map(|fork| (&from[..=fork], &to[..=fork])));
            }
        }
        loop {
            let (importers, imported): (BTreeSet<_>, BTreeSet<_>) = edges.iter().copied().unzip();
            let before = edges.len();
            edges.retain(|(from, to)| imported.contains(from) && importers.contains(to));
            if edges.len() == before {
                return importers.iter().map(|module| module.join("::")).collect();
            }
        }
    }
}

/// `a::{b, c::d}` gives `a::b` and `a::c::d`.
fn expand(tree: &str) -> Vec<Names> {
    let (head, group) = tree.split_once('{').unwrap_or((tree, ""));
    let names = head.split(" as ").next().unwrap().split("::").map(str::trim);
    let head: Names = names.filter(|name| !name.is_empty()).map(String::from).collect();
    let Some(group) = group.trim_end().strip_suffix('}') else {
        return Vec::from_iter((!head.is_empty()).then_some(head));
    };
    let mut depth = 0;
    let items = group.split(|character| {
        depth += i32::from(character == '{') - i32::from(character == '}');
        character == ',' && depth == 0
    });
    items.flat_map(expand).map(|tail| [head.clone(), tail].concat()).collect()
}

fn absolute(module: &[String], path: Names) -> Names {
    let mut names = module.to_vec();
    for name in path {
        match &*name {
            "crate" => names.clear(),
            "super" => drop(names.pop()),
            "self" => {}
            _ => names.push(name),
        }
    }
    names
}

#[test]
fn modules_import_only_those_below_them() {
    let layers: Vec<_> = LAYERS.split_whitespace().collect();
    let lib = fs::read_to_string(root().join("src/lib.rs")).unwrap();
    let declared: BTreeSet<_> = lib.lines().filter_map(|line| line.strip_prefix("mod ")?.strip_suffix(';')).collect();
    assert_eq!(declared, layers.iter().copied().collect(), "every module needs a place in LAYERS");

    for (module, paths) in Imports::read(&root().join("src")).0 {
        let Some(position) = layers.iter().position(|layer| module.first().is_some_and(|top| top == layer)) else {
            continue;
        };
        for target in paths.iter().map(|path| path[0].as_str()) {
            let is_allowed = layers[position..].contains(&target) || CRATES.contains(&target);
            assert!(is_allowed, "{} imports {target}, which is above it", module.join("::"));
        }
    }
}

#[test]
fn no_files_of_a_module_import_each_other_in_a_circle() {
    let crates = fs::read_dir(root().join("crates")).unwrap().map(|entry| entry.unwrap().path());
    let folders: Vec<PathBuf> = crates.chain([root().into(), root().join("fission-crds")]).collect();
    for folder in folders {
        let modules = Imports::read(&folder.join("src")).in_circles();
        assert!(modules.is_empty(), "{} has a circle among {modules:?}", folder.display());
    }
}

#[test]
fn a_circle_is_found_through_a_reexport_and_a_submodule() {
    let folder = tempfile::tempdir().unwrap();
    for (file, text) in [
        ("lib.rs", "pub use a::Item;"),
        ("a.rs", "use crate::{c, b::{self, Other}};"),
        ("b/mod.rs", ""),
        ("b/inner.rs", "fn f(_: super::super::Item) {}"),
        ("c.rs", "// See crate::a."),
    ] {
        let file = folder.path().join("src").join(file);
        fs::create_dir_all(file.parent().unwrap()).unwrap();
        fs::write(file, text).unwrap();
    }
    assert_eq!(Imports::read(&folder.path().join("src")).in_circles(), ["a", "b"]);
}

#[test]
fn http_takes_only_data_types_from_below_the_service() {
    let Imports(mut modules) = Imports::read(&root().join("src"));
    modules.retain(|module, _| module.first().is_some_and(|top| top == "http"));
    let mut below: Vec<_> =
        modules.iter().flat_map(|(module, paths)| paths.iter().map(move |it| (module, it))).collect();
    below.retain(|(_, path)| ["engine", "records", "translate", "sql"].contains(&path[0].as_str()));
    assert!(!below.is_empty(), "the imports of http were not found");
    for (module, path) in below {
        let is_data_type = |name: &String| {
            name.starts_with(char::is_uppercase) && !["Engine", "Records", "Database"].contains(&name.as_str())
        };
        let is_allowed = path.len() > 1 && path[1..].iter().all(is_data_type);
        assert!(is_allowed, "{} imports {}; go through the service", module.join("::"), path.join("::"));
    }
}
