//! Whether a function's files ask for dependencies, and which of them the installer needs to see.

use serde_json::Value;
use sha2::{Digest, Sha256};

use crate::code::{Bundle, entrypoint, text};
use crate::error::Result;
use crate::model::Language;

/// The dependency install that a function needs.
pub struct Install {
    pub input: Bundle,
    /// The same for every install that would give the same files.
    pub key: String,
}

/// A larger manifest is not read, and the installer gets all the files.
const MANIFEST_LIMIT: u64 = 1 << 20;

/// `target` names what the packages are installed for.
pub fn plan_install(language: Language, target: &str, files: &Bundle) -> Result<Option<Install>> {
    // What the installer reads beside the manifest, and what it writes: code that ships that needs no install.
    let (other_inputs, installed): (&[&str], _) = match language {
        Language::Python => (&[], None),
        Language::Nodejs => (&["package-lock.json", "npm-shrinkwrap.json", ".npmrc"], Some("node_modules/")),
        Language::Ruby => (&["Gemfile.lock"], Some("vendor/bundle/")),
        Language::Php => (&["composer.lock"], Some("vendor/autoload.php")),
        Language::Go => return Ok(None),
    };
    let manifest = entrypoint::manifest(language);
    let shipped = installed.is_some_and(|folder| files.names().iter().any(|name| name.starts_with(folder)));
    let needs = match files.size_of(manifest) {
        None => Needs::Nothing,
        Some(_) if shipped => Needs::Nothing,
        Some(MANIFEST_LIMIT..) => Needs::AllFiles,
        Some(_) => needs(language, &text::decode(&files.read(manifest)?)),
    };
    let input = match needs {
        Needs::Nothing => return Ok(None),
        Needs::Manifests => files.filtered(|name| name == manifest || other_inputs.contains(&name))?,
        Needs::AllFiles => files.clone(),
    };
    let key = hex::encode(Sha256::digest(format!("{language} {target} {}", input.blob().sha256()?)));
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
    let lines: Vec<_> =
        manifest.lines().map(str::trim).filter(|line| !line.is_empty() && !line.starts_with('#')).collect();
    match (language, serde_json::from_str(manifest)) {
        (Language::Python, _) => Needs::of(!lines.is_empty(), lines.into_iter().any(names_python_file)),
        (Language::Ruby, _) => bundler_needs(&lines),
        // The installer's own message says what is wrong with it.
        (_, Err(_)) => Needs::Manifests,
        (Language::Nodejs, Ok(package)) => npm_needs(&package),
        (_, Ok(package)) => composer_needs(&package),
    }
}

impl Needs {
    fn of(installs: bool, reads_own_files: bool) -> Self {
        match (installs, reads_own_files) {
            (false, _) => Self::Nothing,
            (true, false) => Self::Manifests,
            (true, true) => Self::AllFiles,
        }
    }
}

fn bundler_needs(lines: &[&str]) -> Needs {
    let mentions = |words: &[&str]| lines.iter().any(|line| words.iter().any(|word| line.contains(word)));
    let own_files = mentions(&["path", "gemspec", "eval_gemfile", "file:"]);
    Needs::of(own_files || mentions(&["gem ", "gem("]), own_files)
}

fn npm_needs(package: &Value) -> Needs {
    let lists = ["dependencies", "optionalDependencies"].into_iter().filter_map(|key| package[key].as_object());
    let ranges: Vec<_> = lists.flat_map(|list| list.values()).collect();
    let is_local = |range: &str| ["file:", "link:", "."].iter().any(|start| range.starts_with(start));
    let has_local = ranges.iter().filter_map(|range| range.as_str()).any(is_local);
    let has_scripts =
        ["preinstall", "install", "postinstall", "prepare"].iter().any(|name| package["scripts"][name].is_string());
    let has_workspaces = !package["workspaces"].is_null();
    Needs::of(!ranges.is_empty() || has_workspaces, has_local || has_scripts || has_workspaces)
}

fn composer_needs(package: &Value) -> Needs {
    let has = |key: &str| !package[key].is_null();
    // A name without a vendor is PHP itself, or an extension.
    let has_packages = package["require"].as_object().is_some_and(|list| list.keys().any(|name| name.contains('/')));
    Needs::of(has_packages || has("autoload"), has("autoload") || has("repositories") || has("scripts"))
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
            plan_install(Python, runtime, &files).unwrap().unwrap().key
        };
        assert_eq!(key("3.11", "six", "a = 1"), key("3.11", "six", "a = 2"));
        assert_ne!(key("3.11", "six", "a = 1"), key("3.11", "idna", "a = 1"));
        assert_ne!(key("3.11", "six", "a = 1"), key("3.12", "six", "a = 1"));
    }
}
