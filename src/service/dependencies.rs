//! Whether a function's files ask for dependencies, and which of them the installer needs to see.

use serde_json::Value;
use sha2::{Digest, Sha256};

use crate::code::Bundle;
use crate::error::Result;
use crate::model::Language;

pub struct Install {
    pub input: Bundle,
    /// The same for every install that would give the same files.
    pub key: String,
}

/// How much of a manifest is worth reading.
const MANIFEST_LIMIT: u64 = 1 << 20;

pub fn wanted(language: Language, runtime_version: &str, files: &Bundle) -> Result<Option<Install>> {
    // The manifest comes first. Someone who ships the installed folder has done the install.
    let (manifests, installed): (&[&str], _) = match language {
        Language::Python => (&["requirements.txt"], None),
        Language::Nodejs => {
            (&["package.json", "package-lock.json", "npm-shrinkwrap.json", ".npmrc"], Some("node_modules/"))
        }
        Language::Ruby => (&["Gemfile", "Gemfile.lock"], Some("vendor/bundle/")),
        Language::Php => (&["composer.json", "composer.lock"], Some("vendor/autoload.php")),
        Language::Go => return Ok(None),
    };
    let shipped = installed.is_some_and(|folder| files.names().iter().any(|name| name.starts_with(folder)));
    let needs = match files.size_of(manifests[0]) {
        None => Needs::Nothing,
        Some(_) if shipped => Needs::Nothing,
        Some(MANIFEST_LIMIT..) => Needs::AllFiles,
        Some(_) => needs(language, String::from_utf8_lossy(&files.read(manifests[0])?).trim_start_matches('\u{feff}')),
    };
    let input = match needs {
        Needs::Nothing => return Ok(None),
        Needs::Manifests => files.filtered(|name| manifests.contains(&name))?,
        Needs::AllFiles => files.clone(),
    };
    let key = hex::encode(Sha256::digest(format!("{language} {runtime_version} {}", input.blob().sha256()?)));
    Ok(Some(Install { input, key }))
}

#[derive(Debug, PartialEq)]
enum Needs {
    Nothing,
    Manifests,
    /// The manifest names other files of the function.
    AllFiles,
}

fn needs(language: Language, manifest: &str) -> Needs {
    let lines = || manifest.lines().map(str::trim).filter(|line| !line.is_empty() && !line.starts_with('#'));
    let (any, own_files) = match (language, serde_json::from_str::<Value>(manifest)) {
        (Language::Python, _) => (lines().count() > 0, lines().any(names_python_file)),
        (Language::Ruby, _) => {
            let own_files =
                lines().any(|line| ["path", "gemspec", "eval_gemfile", "file:"].iter().any(|word| line.contains(word)));
            (own_files || lines().any(|line| line.contains("gem ") || line.contains("gem(")), own_files)
        }
        // The installer's own message says what is wrong with it.
        (_, Err(_)) => (true, false),
        (Language::Nodejs, Ok(json)) => {
            let ranges = || {
                ["dependencies", "optionalDependencies"]
                    .iter()
                    .filter_map(|key| json[key].as_object())
                    .flat_map(|map| map.values())
            };
            let local = ranges()
                .filter_map(Value::as_str)
                .any(|range| ["file:", "link:", "."].iter().any(|start| range.starts_with(start)));
            let scripts = ["preinstall", "install", "postinstall", "prepare"]
                .iter()
                .any(|name| json["scripts"][name].is_string());
            (ranges().count() > 0 || !json["workspaces"].is_null(), local || scripts || !json["workspaces"].is_null())
        }
        (_, Ok(json)) => {
            let is_package = |name: &String| name.contains('/');
            let own_files = ["autoload", "repositories", "scripts"].iter().any(|key| !json[key].is_null());
            (
                json["require"].as_object().is_some_and(|map| map.keys().any(is_package))
                    || !json["autoload"].is_null(),
                own_files,
            )
        }
    };
    match (any, own_files) {
        (false, _) => Needs::Nothing,
        (true, false) => Needs::Manifests,
        (true, true) => Needs::AllFiles,
    }
}

fn names_python_file(line: &str) -> bool {
    let line = line.split(" #").next().unwrap_or(line);
    let starts = [".", "-e", "-r", "-c", "-f", "--editable", "--requirement", "--constraint", "--find-links"];
    let is_path = line.contains('/') || [".whl", ".tar.gz", ".zip"].iter().any(|end| line.ends_with(end));
    starts.iter().any(|start| line.starts_with(start)) || line.contains("file:") || (is_path && !line.contains("://"))
}

#[cfg(test)]
mod tests {
    use super::*;
    use Language::{Nodejs, Php, Python, Ruby};

    #[test]
    fn manifests_say_what_the_installer_needs() {
        for (language, manifest, expected) in [
            (Python, "# none\r\n\r\n", Needs::Nothing),
            (Python, "six==1.16.0 # see a/b\n--index-url https://mirror.example/simple", Needs::Manifests),
            (Python, "-r base.txt", Needs::AllFiles),
            (Python, "wheels/a-1-py3-none-any.whl", Needs::AllFiles),
            (Nodejs, r#"{"type": "module", "devDependencies": {"a": "1"}}"#, Needs::Nothing),
            (Nodejs, r#"{"main": "./index.js", "dependencies": {"a": "^1"}}"#, Needs::Manifests),
            (Nodejs, r#"{"dependencies": {"a": "file:a"}}"#, Needs::AllFiles),
            (Nodejs, "{", Needs::Manifests),
            (Ruby, "source 'https://gems.example'\n", Needs::Nothing),
            (Ruby, "gem 'a'", Needs::Manifests),
            (Php, r#"{"require": {"php": ">=8"}}"#, Needs::Nothing),
            (Php, r#"{"autoload": {"classmap": ["src"]}}"#, Needs::AllFiles),
        ] {
            assert_eq!(needs(language, manifest), expected, "{manifest}");
        }
    }

    #[test]
    fn the_key_follows_the_manifest_and_the_runtime_alone() {
        let key = |runtime, manifest, code| {
            let files = Bundle::from_files([("requirements.txt", manifest), ("main.py", code)]).unwrap();
            wanted(Python, runtime, &files).unwrap().unwrap().key
        };
        assert_eq!(key("3.11", "six", "a = 1"), key("3.11", "six", "a = 2"));
        assert_ne!(key("3.11", "six", "a = 1"), key("3.11", "idna", "a = 1"));
        assert_ne!(key("3.11", "six", "a = 1"), key("3.12", "six", "a = 1"));
    }
}
