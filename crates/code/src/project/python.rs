//! Python's manifests: `requirements.txt`, `pyproject.toml`, the locks of uv, Poetry and Pipenv, and a script's own list.

use std::sync::LazyLock;

use fission_console_model::Language;
use fission_console_model::error::{Error, Result};
use regex::Regex;
use serde_json::Value;

use super::{MANIFEST_LIMIT, Needs, Reads, flag, interpreter, names, read, read_json};
use crate::bundle::Bundle;
use crate::{links, text};

pub(super) const MANIFESTS: [&str; 7] =
    ["requirements.txt", "pyproject.toml", "uv.lock", "poetry.lock", "Pipfile", "Pipfile.lock", "uv.toml"];
/// Each with its manifest. The first that the project has is obeyed.
const LOCKS: [(&str, &str); 3] =
    [("uv.lock", "pyproject.toml"), ("poetry.lock", "pyproject.toml"), ("Pipfile.lock", "Pipfile")];
/// A script's list of dependencies without its code, so that a change of code installs nothing; and its lock.
const SCRIPT: &str = "0-console-script.py";
const SCRIPT_LOCK: &str = "0-console-script.py.lock";
/// A project's own package is installed as editable, so only a change to these needs another build.
const BUILT_ENDINGS: [&str; 9] = ["setup.py", "setup.cfg", ".c", ".cc", ".cpp", ".h", ".pyx", ".pxd", ".rs"];

pub(super) fn needs(files: &Bundle, version: &str, entry: &str) -> Result<Option<Needs>> {
    let pyproject = read(files, "pyproject.toml")?.map(|text| parse_toml("pyproject.toml", &text)).transpose()?;
    let (project, poetry) = (&pyproject.as_ref().unwrap_or(&Value::Null)["project"], poetry_of(pyproject.as_ref()));
    let script = inline_metadata(files, entry)?;
    let locked = read_json(files, "Pipfile.lock")?.unwrap_or_default();
    let pipenv = locked["_meta"]["requires"]["python_version"].as_str().map(|version| format!(">={version}"));
    for (place, requirement) in [
        ("pyproject.toml", project["requires-python"].as_str().or(poetry["dependencies"]["python"].as_str())),
        (entry, script.as_ref().and_then(|(_, metadata)| metadata["requires-python"].as_str())),
        ("Pipfile", pipenv.as_deref()),
    ] {
        interpreter::check(Language::Python, version, place, requirement.unwrap_or_default())?;
    }

    let mut requirements = Requirements::default();
    requirements.read(files, "requirements.txt")?;
    let mut lock = LOCKS.into_iter().find(|(lock, _)| files.contains(lock));
    if let Some((lock, manifest)) = lock.filter(|(_, manifest)| !files.contains(manifest)) {
        return Err(Error::build_refused(format!("{lock} cannot be checked without its {manifest}")));
    }
    let (mut added, mut lists) = (Vec::new(), Vec::new());
    lists.extend(requirements.has_any.then_some("requirements.txt"));
    if has_items(&project["dependencies"])
        || project["dynamic"].as_array().is_some_and(|list| list.contains(&"dependencies".into()))
    {
        lists.push("pyproject.toml");
    }
    if lists.is_empty() && lock.is_none() {
        check_needs_no_lock(files, poetry)?;
    }
    // As under `uv run`, a script's own list comes before a project's lock.
    let script = script.filter(|(_, metadata)| has_items(&metadata["dependencies"]));
    if let Some((block, _)) = &script {
        let own_lock = read(files, &format!("{entry}.lock"))?;
        lock = own_lock.is_some().then_some((SCRIPT_LOCK, SCRIPT));
        added.extend([(SCRIPT, block.clone())].into_iter().chain(own_lock.map(|text| (SCRIPT_LOCK, text))));
        lists.push(SCRIPT);
    }
    let is_package = is_package(files, pyproject.as_ref(), requirements.has_any && lock.is_none())?;
    if lists.is_empty() && lock.is_none() && !is_package {
        return Ok(None);
    }

    let sources = [pyproject.as_ref(), script.as_ref().map(|(_, metadata)| metadata), Some(&locked)];
    let names_index = match lock {
        None => requirements.names_index,
        // Pipenv lists the public index too, under this name.
        Some((lock, _)) => lock == "Pipfile.lock" && locked["_meta"]["sources"][0]["name"] != "pypi",
    };
    let mut read = [names(&MANIFESTS), requirements.files].concat();
    let reads = if requirements.names_own_files || sources.into_iter().flatten().any(names_own_files) {
        Reads::All
    } else if is_package {
        read.extend(files.names().iter().filter(|name| BUILT_ENDINGS.iter().any(|end| name.ends_with(end))).cloned());
        Reads::AllButKeyedBy {
            files: read,
            modules: files.names().iter().filter_map(|name| top_module(name)).collect(),
        }
    } else {
        Reads::Only(read)
    };
    let steps = vec![
        ("LOCK", lock.map_or("", |(lock, _)| lock).into()),
        ("LISTS", lists.join(" ")),
        ("OWN_PACKAGE", flag(is_package)),
        ("OWN_INDEX", flag(names_index)),
    ];
    Ok(Some(Needs { reads, steps, added }))
}

/// `requirements.txt`, and the files that it includes.
pub(super) fn requirement_files(files: &Bundle) -> Result<Vec<String>> {
    let mut requirements = Requirements::default();
    requirements.read(files, "requirements.txt")?;
    Ok(requirements.files)
}

/// The package or module that holds a source file. An editable install records where those are.
fn top_module(file: &str) -> Option<String> {
    let depth = if file.starts_with("src/") { 2 } else { 1 };
    file.ends_with(".py").then(|| file.split('/').take(depth).collect::<Vec<_>>().join("/"))
}

fn poetry_of(pyproject: Option<&Value>) -> &Value {
    &pyproject.unwrap_or(&Value::Null)["tool"]["poetry"]
}

/// Only their own tools can resolve these two lists, and they know nothing of the server's mirror.
fn check_needs_no_lock(files: &Bundle, poetry: &Value) -> Result<()> {
    let pipfile = read(files, "Pipfile")?.map(|text| parse_toml("Pipfile", &text)).transpose()?.unwrap_or_default();
    for (list, manifest, lock, tool) in [
        (&poetry["dependencies"], "pyproject.toml", "poetry.lock", "poetry"),
        (&pipfile["packages"], "Pipfile", "Pipfile.lock", "pipenv"),
    ] {
        if list.as_object().is_some_and(|list| list.keys().any(|name| name != "python")) {
            return Err(Error::build_refused(format!(
                "{manifest} needs its {lock}: run `{tool} lock`, and deploy both"
            )));
        }
    }
    Ok(())
}

/// Whether its usual install also installs the project itself. `pip install -r` does not, whatever else it has.
fn is_package(files: &Bundle, pyproject: Option<&Value>, uses_requirements: bool) -> Result<bool> {
    if uses_requirements {
        return Ok(false);
    }
    let Some(pyproject) = pyproject.filter(|found| !found["project"].is_null() || !found["build-system"].is_null())
    else {
        let setup = [read(files, "setup.py")?, read(files, "setup.cfg")?];
        return Ok(setup.iter().flatten().any(|text| text.contains("install_requires")));
    };
    let (tool, poetry) = (&pyproject["tool"], poetry_of(Some(pyproject)));
    if pyproject["build-system"]["build-backend"].as_str().is_some_and(|backend| backend.starts_with("poetry")) {
        // `poetry init` names this backend for every project, also for one that has no package.
        let name = pyproject["project"]["name"].as_str().or(poetry["name"].as_str()).unwrap_or_default();
        let name = name.to_lowercase().replace(['-', '.'], "_");
        let is_its_own = |file: &String| {
            let rest = file.strip_prefix("src/").unwrap_or(file).strip_prefix(&name);
            rest.is_some_and(|rest| rest == ".py" || rest.starts_with('/'))
        };
        let has_package = !poetry["packages"].is_null() || files.names().iter().any(is_its_own);
        return Ok(has_package && poetry["package-mode"] != false);
    }
    Ok(tool["uv"]["package"].as_bool().unwrap_or(!pyproject["build-system"].is_null()))
}

fn has_items(list: &Value) -> bool {
    list.as_array().is_some_and(|items| !items.is_empty())
}

/// A dependency on a path, a workspace, or a list that is read from a file.
fn names_own_files(manifest: &Value) -> bool {
    fn has_path(value: &Value) -> bool {
        match value {
            Value::String(text) => text.contains("file:") || text.contains("{root:"),
            Value::Array(items) => items.iter().any(has_path),
            Value::Object(fields) => fields.iter().any(|(key, value)| {
                matches!(key.as_str(), "path" | "file" | "workspace" | "find-links") || has_path(value)
            }),
            _ => false,
        }
    }
    let (project, tool) = (&manifest["project"], &manifest["tool"]);
    let lists = [&project["dependencies"], &tool["uv"], &tool["poetry"]["dependencies"], &tool["poetry"]["group"]];
    let others = [&tool["setuptools"]["dynamic"]["dependencies"], &manifest["dependencies"], &manifest["default"]];
    lists.into_iter().chain(others).any(has_path)
}

fn parse_toml(name: &str, text: &str) -> Result<Value> {
    toml::from_str(text).map_err(|error| {
        let line =
            1 + text.bytes().take(error.span().map_or(0, |span| span.start)).filter(|byte| *byte == b'\n').count();
        Error::build_refused(format!("{name} is not valid TOML: {} at line {line}", error.message().trim()))
    })
}

/// The `# /// script` block of PEP 723, as it is written and parsed.
fn inline_metadata(files: &Bundle, entry: &str) -> Result<Option<(String, Value)>> {
    static BLOCK: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"(?Rm)^# /// script\r?\n((?:#(?: .*)?\r?\n)+)# ///$").expect("it is fixed"));
    let Ok(start) = files.read_start(entry, MANIFEST_LIMIT) else { return Ok(None) };
    let source = text::decode(&start);
    // Most scripts have none, and then the pattern need not be compiled.
    let Some(found) = source.contains("# /// script").then(|| BLOCK.captures(&source)).flatten() else {
        return Ok(None);
    };
    let lines: Vec<_> = found[1].lines().map(|line| line.get(2..).unwrap_or_default()).collect();
    let metadata = parse_toml(&format!("the script block of {entry}"), &lines.join("\n"))?;
    Ok(Some((found[0].replace('\r', "") + "\n", metadata)))
}

/// `requirements.txt`, with the files that it includes.
#[derive(Default)]
struct Requirements {
    files: Vec<String>,
    has_any: bool,
    names_own_files: bool,
    names_index: bool,
}

impl Requirements {
    const MAX_FILES: usize = 64;

    fn read(&mut self, files: &Bundle, name: &str) -> Result<()> {
        if self.files.iter().any(|seen| seen == name) {
            return Ok(());
        }
        let Some(text) = read(files, name)? else { return Ok(()) };
        self.files.push(name.into());
        let lines = text.lines().map(|line| line.split(" #").next().unwrap_or(line).trim());
        for line in lines.filter(|line| !line.is_empty() && !line.starts_with('#')) {
            self.has_any = true;
            let value_of = |options: &[&str]| {
                options
                    .iter()
                    .find_map(|option| line.strip_prefix(option))
                    .map(|rest| rest.trim_start_matches([' ', '=']))
            };
            if let Some(included) = value_of(&["--requirement", "--constraint", "-r", "-c"]) {
                match links::resolve(name, included).filter(|_| self.files.len() < Self::MAX_FILES) {
                    Some(included) if files.contains(&included) => self.read(files, &included)?,
                    _ => self.names_own_files = true,
                }
            } else if value_of(&["--index-url", "-i"]).is_some() && !line.contains("file:") {
                self.names_index = true;
            } else {
                self.names_own_files |= names_file(line);
            }
        }
        Ok(())
    }
}

fn names_file(line: &str) -> bool {
    let starts = [".", "-e", "-f", "--editable", "--find-links"];
    let is_path = line.contains('/') || [".whl", ".tar.gz", ".zip"].iter().any(|end| line.ends_with(end));
    starts.iter().any(|start| line.starts_with(start)) || line.contains("file:") || (is_path && !line.contains("://"))
}
