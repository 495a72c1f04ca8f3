//! `package.json`, for npm, pnpm and Yarn.

use std::sync::LazyLock;

use fission_console_model::Language;
use fission_console_model::error::{Error, Result, quoted};
use regex::{Captures, Regex};
use serde_json::Value;

use super::{Needs, Reads, flag, has_files_in, interpreter, names, read_json};
use crate::bundle::Bundle;

/// In the order in which they count, if the project names no manager.
const LOCKS: [(&str, &str); 4] =
    [("npm", "npm-shrinkwrap.json"), ("npm", "package-lock.json"), ("pnpm", "pnpm-lock.yaml"), ("yarn", "yarn.lock")];
const SETTINGS: [&str; 4] = ["package.json", ".npmrc", ".yarnrc", ".yarnrc.yml"];
/// With one of these the installer reads other files: workspaces, patches, plugins or native source.
const READS_MORE: [&str; 4] = ["pnpm-workspace.yaml", ".pnpmfile.cjs", ".yarn/", "binding.gyp"];
const LIFECYCLE: [&str; 4] = ["preinstall", "install", "postinstall", "prepare"];

pub(super) fn needs(files: &Bundle, version: &str) -> Result<Option<Needs>> {
    if is_installed(files, "") {
        return Ok(None);
    }
    let Some(package) = read_json(files, "package.json")? else { return Ok(None) };
    let engine = package["engines"]["node"].as_str().unwrap_or_default();
    interpreter::check(Language::Nodejs, version, "package.json", engine)?;

    let script = |name: &str| package["scripts"][name].as_str();
    let has_workspaces = !package["workspaces"].is_null() || files.contains("pnpm-workspace.yaml");
    let lists = ["dependencies", "optionalDependencies", "peerDependencies"];
    let has_packages = lists.iter().any(|list| package[list].as_object().is_some_and(|list| !list.is_empty()));
    let prepare = script("prepare").and_then(without_git_hooks);
    let skips_prepare = prepare.as_ref().is_some_and(|rest| !rest.replace("true", "").contains(char::is_alphabetic));
    let has_scripts = LIFECYCLE.iter().any(|name| script(name).is_some() && !(*name == "prepare" && skips_prepare));
    // Prisma's own install script reads the project's schema, with a program that is a development dependency.
    let has_schema = files.names().iter().any(|name| name.ends_with(".prisma"));
    let runs_scripts = has_scripts || has_workspaces || script("build").is_some() || (has_packages && has_schema);
    if !has_packages && !runs_scripts {
        return Ok(None);
    }

    let (manager, manager_version) = manager(files, &package)?;
    let lock = LOCKS.iter().find(|(owner, lock)| *owner == manager && files.contains(lock));
    if let (None, Some((_, other))) = (lock, LOCKS.iter().find(|(_, lock)| files.contains(lock))) {
        return Err(Error::build_refused(format!("packageManager names {manager}, which does not read {other}")));
    }
    if lock.is_none() && ["bun.lock", "bun.lockb"].iter().any(|name| files.contains(name)) {
        return Err(Error::build_refused("Bun's lock file cannot be obeyed here: add one of npm, pnpm or Yarn"));
    }
    let lock = lock.map_or("", |(_, lock)| lock);
    let reads_more =
        runs_scripts || names_own_files(&package) || READS_MORE.iter().any(|name| has_files_in(files, name));
    let reads = if reads_more { Reads::All } else { Reads::Only(names(&[&SETTINGS[..], &[lock]].concat())) };
    let build = match script("build") {
        Some(_) => "root",
        None if has_workspaces => "workspaces",
        None => "",
    };
    let steps = vec![
        ("MANAGER", manager.into()),
        ("MANAGER_VERSION", manager_version.into()),
        ("LOCK", lock.into()),
        ("BUILD", build.into()),
        ("WITH_DEV", flag(runs_scripts)),
        ("PREPARE", prepare.unwrap_or_default()),
    ];
    Ok(Some(Needs { reads, steps, added: Vec::new() }))
}

/// Whether a build will run the `build` script of the folder `prefix`, which may make the entrypoint's file.
pub(crate) fn has_build_script(files: &Bundle, prefix: &str) -> bool {
    let package = read_json(files, &format!("{prefix}package.json")).ok().flatten();
    package.is_some_and(|package| package["scripts"]["build"].is_string()) && !is_installed(files, prefix)
}

fn is_installed(files: &Bundle, prefix: &str) -> bool {
    has_files_in(files, &format!("{prefix}node_modules/"))
}

/// The script with `true` for each command that sets up Git's hooks, which needs a checkout. `None` if it has none.
fn without_git_hooks(script: &str) -> Option<String> {
    static COMMAND: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r#"(?:"[^"]*"|'[^']*'|>&|[^&|;()\n"'])+"#).expect("it is fixed"));
    let sets_up = |command: &str| {
        ["husky", "lefthook", "git-hooks", "pre-commit", "hooksPath"].iter().any(|word| command.contains(word))
    };
    let rest = COMMAND
        .replace_all(script, |found: &Captures| if sets_up(&found[0]) { " true " } else { &found[0] }.to_owned());
    // A script's variable is one line.
    sets_up(script).then(|| rest.trim().replace('\n', ";"))
}

/// Its name, and the version if the project names one.
fn manager<'a>(files: &Bundle, package: &'a Value) -> Result<(&'a str, &'a str)> {
    let Some(named) = package["packageManager"].as_str() else {
        let locked = LOCKS.iter().find(|(_, lock)| files.contains(lock)).map(|(manager, _)| *manager);
        return Ok((locked.unwrap_or(if files.contains("pnpm-workspace.yaml") { "pnpm" } else { "npm" }), ""));
    };
    let (name, version) = named.split('+').next().and_then(|named| named.split_once('@')).unwrap_or((named, ""));
    let is_version = version.starts_with(|c: char| c.is_ascii_digit())
        && version.chars().all(|c| c.is_ascii_alphanumeric() || ".-".contains(c));
    if !matches!(name, "npm" | "pnpm" | "yarn") || !is_version {
        let choices = "use npm, pnpm or yarn with a version, such as pnpm@10.4.1";
        return Err(Error::build_refused(format!("packageManager is {}: {choices}", quoted(named))));
    }
    Ok((name, version))
}

/// A dependency, an override or a patch that is one of the project's files.
fn names_own_files(package: &Value) -> bool {
    fn has_path(value: &Value) -> bool {
        match value {
            Value::String(range) => ["file:", "link:", "portal:", "patch:", "."].iter().any(|at| range.starts_with(at)),
            Value::Object(fields) => fields.values().any(has_path),
            _ => false,
        }
    }
    let lists = ["dependencies", "optionalDependencies", "devDependencies", "overrides", "resolutions", "pnpm"];
    lists.iter().any(|list| has_path(&package[list])) || !package["pnpm"]["patchedDependencies"].is_null()
}
