use super::*;
use Language::{Nodejs, Php, Python, Ruby};

/// Each file is `name` or `name=text`. A project also has `main.py` and `notes.md`.
fn planned(language: Language, files: &[&str]) -> Result<Option<Plan>> {
    let mut all = BTreeMap::from([("main.py", ""), ("notes.md", "")]);
    all.extend(files.iter().map(|file| file.split_once('=').unwrap_or((file, ""))));
    let version = if language == Python {
        "3.11.7"
    } else if language == Php {
        "8.2.1"
    } else {
        "22"
    };
    plan(language, version, &Bundle::from_files(all).unwrap(), "main.py")
}

#[test]
fn a_build_reads_only_what_its_manifests_name() {
    let package = "pyproject.toml=[project]\nname='a'\n[build-system]\nrequires=[]";
    for (language, files, reads_all) in [
        (Python, &["requirements.txt=# none\r\n\r\n"][..], None),
        (Python, &["pyproject.toml=[tool.ruff]\nline-length=100"], None),
        (Python, &["requirements.txt=six==1.16.0 # see a/b\n--index-url https://m.example/simple"], Some(false)),
        (Python, &["requirements.txt=-r lists/a.txt", "lists/a.txt=-r ../requirements.txt\nsix"], Some(false)),
        (Python, &["requirements.txt=-r lists/a.txt", "lists/a.txt=./libs/tax"], Some(true)),
        (Python, &["requirements.txt=wheels/a-1-py3-none-any.whl"], Some(true)),
        (Python, &["pyproject.toml=[project]\ndependencies=['six']"], Some(false)),
        (Python, &["pyproject.toml=[project]\ndependencies=['a']\n[tool.uv.sources]\na={path='a'}"], Some(true)),
        (Python, &[package], Some(true)),
        (Python, &[package, "requirements.txt=six"], Some(false)),
        (Python, &["setup.py=setup(install_requires=['six'])"], Some(true)),
        (Python, &["main.py=\u{feff}# /// script\r\n# dependencies = ['six']\r\n#\r\n# ///\r\n"], Some(false)),
        (Nodejs, &[r#"package.json={"devDependencies": {"a": "1"}, "scripts": {"prepare": "husky"}}"#], None),
        (Nodejs, &[r#"package.json={"dependencies": {"a": "1"}}"#, "node_modules/a/index.js"], None),
        (Nodejs, &[r#"package.json={"main": "./index.js", "dependencies": {"a": "^1"}}"#], Some(false)),
        (Nodejs, &[r#"package.json={"dependencies": {"a": "file:a"}}"#], Some(true)),
        (Nodejs, &[r#"package.json={"scripts": {"build": "tsc"}}"#], Some(true)),
        (Nodejs, &[r#"package.json={"scripts": {"prepare": "node -e \"require('husky') && 1\" || true"}}"#], None),
        (Nodejs, &[r#"package.json={"scripts": {"prepare": "node a.js && (husky || true)"}}"#], Some(true)),
        (Nodejs, &[r#"package.json={"dependencies": {"@prisma/client": "6"}}"#, "prisma/schema.prisma"], Some(true)),
        (Nodejs, &["package.json={}", "pnpm-workspace.yaml"], Some(true)),
        (Ruby, &["Gemfile=source 'https://gems.example'\n"], None),
        (Ruby, &["Gemfile=gem 'a'"], Some(false)),
        (Ruby, &["Gemfile=gem 'a', path: 'a'"], Some(true)),
        (Php, &[r#"composer.json={"require": {"php": ">=8"}}"#], None),
        (Php, &[r#"composer.json={"autoload": {"classmap": ["src"]}}"#], Some(true)),
    ] {
        let plan = planned(language, files).unwrap();
        assert_eq!(plan.map(|plan| plan.input.contains("notes.md")), reads_all, "{files:?}");
    }
}

#[test]
fn the_key_ignores_a_change_of_code_alone() {
    let key = |files: &[&str]| planned(Python, files).unwrap().unwrap().key;
    let (package, script) =
        ("pyproject.toml=[build-system]", "main.py=# /// script\n# dependencies = ['six']\n# ///\n");
    assert_eq!(key(&["requirements.txt=six", "main.py=1"]), key(&["requirements.txt=six", "main.py=2"]));
    assert_eq!(key(&[package, "a/b.py=1"]), key(&[package, "a/b.py=2", "a/c.py"]));
    assert_ne!(key(&[package, "a/b.py"]), key(&[package, "src/a/b.py"]));
    assert_eq!(key(&[script]), key(&[&format!("{script}x = 1")]));
    assert_ne!(key(&[script]), key(&[&script.replace("six", "idna")]));
    assert_ne!(key(&[package, "a/b.c=1"]), key(&[package, "a/b.c=2"]));
    assert_ne!(key(&["requirements.txt=-r a.txt", "a.txt=six"]), key(&["requirements.txt=-r a.txt", "a.txt=idna"]));
}

#[test]
fn what_cannot_be_built_is_refused_with_its_cause() {
    let needs_ms = |more: &str| format!(r#"package.json={{"dependencies": {{"ms": "2"}}{more}}}"#);
    for (language, files, cause) in [
        (Php, &["composer.json={\n,}"][..], "composer.json is not valid JSON: key must be a string at line 2"),
        (Python, &["pyproject.toml=[project]\nname"], "at line 2"),
        (
            Python,
            &["pyproject.toml=[project]\nrequires-python='>=3.14'"],
            r#"python ">=3.14", and this server has 3.11.7"#,
        ),
        (Python, &["pyproject.toml=[tool.poetry.dependencies]\nsix='^1'"], "run `poetry lock`"),
        (Python, &["Pipfile=[packages]\nsix='*'"], "run `pipenv lock`"),
        (Python, &["uv.lock"], "without its pyproject.toml"),
        (Nodejs, &[&needs_ms(r#", "packageManager": "bun@1.1.0""#)], "use npm, pnpm or yarn"),
        (Nodejs, &[&needs_ms(r#", "packageManager": "pnpm@9.0.0""#), "yarn.lock"], "does not read yarn.lock"),
        (Nodejs, &[&needs_ms(""), "bun.lock"], "Bun's lock file"),
    ] {
        let message = planned(language, files).err().unwrap().message;
        assert!(message.contains(cause), "{message}");
    }
}

#[test]
fn an_interpreter_is_held_to_what_its_own_tools_would_refuse() {
    for (language, version, met, unmet) in [
        (
            Python,
            "3.11.7",
            &[">=3.9,<4", "~=3.10", "==3.11.*", "^3.10", "!=3.10.*", "<=3.11"][..],
            &[">=3.11.8", "<3.11", "~=3.10.2", "==3.10.*"][..],
        ),
        (Python, "3.13", &[">=3.13.2", "<3.13.5"], &["<3.13", "<3.13.0"]),
        (Nodejs, "22", &["", "*", "18.x", ">=22.12", "^20 || ^24", "16 - 24", ">= v18"], &[">=24", "^23 || 24.x.1"]),
        (Php, "8.2.1", &["^7.4|^8.0"], &["^8.3"]),
    ] {
        for requirement in met.iter().chain(unmet) {
            let checked = interpreter::check(language, version, "", requirement);
            assert_eq!(checked.is_ok(), met.contains(requirement), "{version} for {requirement}");
        }
    }
}

#[test]
fn only_registry_settings_name_a_builds_variables() {
    let package = r#"package.json={"scripts": {"build": "echo ${OTHER}"}}"#;
    for (language, files) in [
        (Nodejs, &[package, ".npmrc=//a.test/:_authToken=${A}\n; ${OTHER}", ".yarnrc.yml=npmAuthToken: ${B:-}"][..]),
        (Python, &["requirements.txt=-r more.txt\n# ${OTHER}", "more.txt=-i https://${A}:${B}@a.test\nsix"]),
        (Ruby, &["Gemfile=source \"https://#{ENV['A']}:#{ENV.fetch('B')}@a.test\"\ngem 'a'", ".npmrc=${OTHER}"]),
    ] {
        let named = planned(language, files).unwrap().unwrap().registry_variables;
        assert_eq!(Vec::from_iter(named), ["A", "B"], "{language}");
    }
}
