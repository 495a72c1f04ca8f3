use fission_console_model::HandlerStyle::Fission;
use fission_console_model::Language::{Go, Nodejs, Php, Python, Ruby};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

/// Each file is `name` or `name=contents`.
fn bundle(files: &[&str]) -> Bundle {
    Bundle::from_files(files.iter().map(|file| file.split_once('=').unwrap_or((file, "")))).unwrap()
}

fn show(Entry { file, symbol, .. }: &Entry) -> String {
    format!("{file}#{symbol}")
}

#[test]
fn inline_code_is_named_after_the_module() {
    for (language, entrypoint, code, expected) in [
        (Python, "", "", "main.py#main"),
        (Python, "handle", "", "main.py#handle"),
        (Python, "app.web.handle", "", "app/web.py#handle"),
        (Python, "hello.py", "", "hello.py#main"),
        (Nodejs, "", "module.exports = () => 1", "main.js#"),
        (Nodejs, "", "exports.main = () => 1", "main.js#main"),
        (Nodejs, "", "module.exports = {\r\n  helper,\r\n  async main() {} }", "main.js#main"),
        (Nodejs, "handler", "", "main.js#handler"),
        (Nodejs, "index.handler", "", "index.js#handler"),
        (Nodejs, "app.mjs", "", "app.mjs#"),
        (Go, "", "", "main.go#Handler"),
        (Go, "app_test.Serve", "", "main.go#Serve"),
        (Php, "", "\u{feff}<?php function Handler($context) {}", "main.php#handler"),
        (Php, "", "<?php\n// function handler()\nclass A { public function handler() {} }", "main.php#"),
        (Php, "", "<?php\r// from an old Mac\rfunction handler() {}", "main.php#handler"),
        (Php, "run", "", "main.php#run"),
        (Php, "x::run", "", "x.php#run"),
        (Php, r"a.php::App\run", "", r"a.php#App\run"),
        (Php, "index.php", "<?php function handler() {}", "index.php#"),
        (Ruby, "", "", "main.rb#handler"),
        (Ruby, "app.call!", "", "app.rb#call!"),
    ] {
        let (bundle, entry) = single_file(language, Fission, entrypoint, code).unwrap();
        assert_eq!(show(&entry), expected, "{language} {entrypoint}");
        assert_eq!((bundle.names().len(), bundle.read(&entry.file).unwrap()), (1, code.into()));
    }
}

#[test]
fn the_entrypoint_is_found_in_an_archive() {
    let cases: &[(Language, &str, &[&str], &str)] = &[
        (Python, "main.handler", &["app/main.py", "app/util.py"], "main.py#handler"),
        (Python, "main.handler", &["a/b/main.py"], "main.py#handler"),
        (Python, "app.main.handler", &["app/main.py"], "app/main.py#handler"),
        (Python, "./app/main.py:handler", &["app/main.py"], "app/main.py#handler"),
        (Python, "app.handler", &["app/__init__.py"], "app/__init__.py#handler"),
        (Python, "app.handler", &["app/__init__.py", "app/app.py"], "app.py#handler"),
        (Python, "run", &["a.py=def run(): 1", "main.py"], "main.py#run"),
        (Python, "run", &["a.py", "b.py=async def run(): 1"], "b.py#run"),
        (Python, "hello", &["hello.py", "main.py"], "hello.py#main"),
        (Nodejs, "hello", &["hello.js", "index.js"], "hello.js#"),
        (Nodejs, "main", &["fn/hello.js", "fn/node_modules/a/index.js"], "hello.js#main"),
        (Nodejs, "main", &["a.js", "index.mjs"], "index.mjs#main"),
        (Nodejs, "main", &["index.js", "src/a.js", r#"package.json={"main": "./src/a"}"#], "src/a.js#main"),
        (Nodejs, "dir/file.f", &["dir/file.cjs", "a.js"], "dir/file.cjs#f"),
        (Nodejs, "dir/file", &["dir/file.js"], "dir/file.js#"),
        (Nodejs, "user.controller.f", &["user.controller.js"], "user.controller.js#f"),
        (Nodejs, "user.controller", &["user.controller.js"], "user.controller.js#"),
        (Nodejs, "app/index.f", &["app/index.js", "app/package.json"], "index.js#f"),
        (Go, "Handler", &["app/a.go", "app/b.go=func Handler("], "b.go#Handler"),
        (Go, "handler.Handle", &["a_test.go", "main.go"], "main.go#Handle"),
        (Php, "handler", &["index.php", "lib/a.php=<?php function handler() {}"], "lib/a.php#handler"),
        (Php, "handler", &["a.php", "index.php"], "index.php#"),
        (Php, "src/a.php::f", &["src/a.php", "b.php"], "src/a.php#f"),
        (Ruby, "handler", &["a.rb", "b.rb=def handler(c)", "vendor/c.rb=def handler"], "b.rb#handler"),
        (Ruby, "a.run", &["a.rb", "b.rb"], "a.rb#run"),
    ];
    for &(language, entrypoint, files, expected) in cases {
        let (root, entry) = locate(language, Fission, entrypoint, bundle(files)).unwrap();
        assert_eq!(show(&entry), expected, "{entrypoint} in {files:?}");
        assert_eq!(locate(language, Fission, entrypoint, root).unwrap().1, entry);
    }
}

#[test]
fn a_python_package_keeps_its_folder_and_its_requirements_come_to_the_top() {
    let (root, _) =
        locate(Python, Fission, "app.main.f", bundle(&["app/main.py", "app/requirements.txt=six"])).unwrap();
    assert_eq!(root.names(), ["app/main.py", "app/requirements.txt", "requirements.txt"]);
    assert_eq!(root.read("requirements.txt").unwrap(), b"six");
}

#[test]
fn a_refusal_says_what_is_wrong_and_what_is_there() {
    let files = bundle(&["a.py", "lib/b.py", "a.rb", "b.rb", "lib/c.go"]);
    for (language, entrypoint, words) in [
        (Python, "main.f", r#""main.py", which is not in the archive; its python files are "a.py", "lib/b.py""#),
        (Ruby, "handler", r#"does not say which file to run: write it as module.function; its ruby files are "a.rb""#),
        (Go, "Handler", "needs a .go file at the top"),
        (Php, "handler", "the archive has no php file"),
        (Python, "../a.f", r#"may not contain "..""#),
        (Python, "/a.f", "absolute"),
        (Python, "a.f()", "may not contain '('"),
        (Python, "a.", "lacks its module or its function"),
        (Python, ".f", "lacks its module or its function"),
        (Python, "a.my-f", "does not end in a python function's name"),
        (Python, &"a".repeat(256), "longer than 255"),
    ] {
        let error = locate(language, Fission, entrypoint, files.clone()).expect_err(entrypoint);
        assert!(error.code.status() == 400 && error.message.contains(words), "{error}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 1000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default()
    })]

    #[test]
    fn any_text_gives_inline_code_a_file_or_is_refused(
        language in prop::sample::select(&Language::ALL[..]),
        entrypoint in r"(a|b|я|1|js|py|[-_./:$?\\ ]){0,6}",
    ) {
        match single_file(language, Fission, &entrypoint, "") {
            Ok((bundle, entry)) => {
                prop_assert_eq!(Language::of_file(&entry.file), Some(language));
                prop_assert_eq!(bundle.names(), [entry.file]);
                let is_identifier = !entry.symbol.starts_with('1') && entry.symbol.chars().all(|c| c.is_alphanumeric() || c == '_');
                prop_assert!(language != Go || (is_identifier && !entry.symbol.is_empty()));
            }
            Err(error) => prop_assert_eq!(error.code.status(), 400),
        }
    }

    #[test]
    fn locating_twice_changes_nothing(
        language in prop::sample::select(&Language::ALL[..]),
        entrypoint in "((app|main)[./]){0,2}(f|main)",
        top in "(app/){0,2}",
        stems in prop::collection::btree_set("(app/|main/)?(main|app|index|__init__|MANIFEST)", 1..4),
    ) {
        let file = |stem: &String| match stem.strip_suffix("MANIFEST") {
            Some(folder) => format!("{top}{folder}{}", crate::project::manifests(language)[0]),
            None => format!("{top}{stem}.{}", language.extensions()[0]),
        };
        let files = Bundle::from_files(stems.iter().map(|stem| (file(stem), ""))).unwrap();
        if let Ok((root, entry)) = locate(language, Fission, &entrypoint, files) {
            prop_assert!(root.contains(&entry.file));
            let (again, same) = locate(language, Fission, &entrypoint, root.clone()).unwrap();
            prop_assert_eq!((again.names(), same), (root.names(), entry));
        }
    }
}

#[test]
fn a_stored_version_keeps_names_that_new_code_may_not_have() {
    let files = bundle(&["0-console.py", "DATA.PY", "main.py"]);
    assert!(locate(Python, Fission, "main.main", files.clone()).is_err());
    assert_eq!(locate_stored(Python, Fission, "main.main", files.clone()).unwrap().0.names(), files.names());
}

#[test]
fn an_upper_case_extension_stays_where_the_name_is_taken_or_used() {
    let files = bundle(&["A.PHP", "A.php", "DB.PHP", "MAIN.PHP=/* MAIN.PHP */ require 'DB.PHP';", "static/APP.JS"]);
    let (root, entry) = locate(Php, Fission, "MAIN.PHP", files).unwrap();
    assert_eq!(root.names(), ["A.PHP", "A.php", "DB.PHP", "MAIN.php", "static/APP.JS"]);
    assert_eq!(show(&entry), "MAIN.php#");
}
