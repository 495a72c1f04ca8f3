//! `POST /ai/lint-archive`.

use crate::raw_zip::{entry, raw_zip};
use crate::support::*;

const PYTHON: &str = "def handler(event, context):\n    return 'ok'\n";

/// A file in each language that defines `handler`, in the order of their results.
const VALID: [(&str, &str); 5] = [
    ("a.go", "package main\n\nfunc handler() {}\n"),
    ("b.js", "exports.handler = () => 'ok';\n"),
    ("c.php", "<?php\nfunction handler() {}\n"),
    ("d.py", PYTHON),
    ("e.rb", "def handler\nend\n"),
];

async fn post(archive: Vec<u8>, fields: &[(&str, &str)]) -> Reply {
    shared().await.user().post("ai/lint-archive").form(form(fields, "archive", archive)).await
}

async fn lint(files: &[(&str, impl AsRef<[u8]>)], fields: &[(&str, &str)]) -> Value {
    post(zip(files), fields).await.expect(200).json()
}

fn results(report: &Value) -> &[Value] {
    report["results"].as_array().unwrap()
}

#[track_caller]
fn assert_says(result: &Value, ok: bool, words: &str) {
    let says = result["output"].as_str().is_some_and(|output| output.contains(words));
    assert!(result["ok"] == ok && says, "wanted ok: {ok} and {words:?} in {result:#}");
}

#[test]
async fn each_source_file_gets_a_result_and_no_other_file_does() {
    let others = [("f.cjs", "return"), ("g.mjs", "export {}"), ("notes.txt", "("), ("__MACOSX/._d.py", "\0(")];
    let report = lint(&[&VALID[..], &others].concat(), &[("entrypoint", ""), ("language", "")]).await;
    let expected =
        ["a.go", "b.js", "c.php", "d.py", "e.rb", "f.cjs", "g.mjs"].map(|file| json!({"file": file, "ok": true}));
    assert_eq!(report, json!({"ok": true, "results": expected}));
}

#[test]
async fn a_syntax_error_names_its_file_and_line() {
    let broken = VALID.map(|(file, code)| (file, format!("{code}{}= )\n", "\n".repeat(6 - code.lines().count()))));
    let report = lint(&[&broken[..], &[("sound.py", PYTHON.into())]].concat(), &[]).await;
    assert_eq!(report["ok"], false);
    for (at, (file, _)) in VALID.iter().enumerate() {
        for part in ["SyntaxError: ", &format!(" ({file}, line 7)")] {
            assert_says(&results(&report)[at], false, part);
        }
        assert_has(&results(&report)[at], json!({"file": file, "line": 7}));
    }
    assert_eq!(results(&report)[5], json!({"file": "sound.py", "ok": true}));
}

#[test]
async fn the_entrypoint_gets_a_result_of_its_own() {
    for (file, code) in VALID {
        let module = &file[..1];
        for (function, ok) in [("handler", true), ("other", false)] {
            let entrypoint = format!("{module}.{function}");
            let report = lint(&[(file, code)], &[("entrypoint", &entrypoint)]).await;
            assert_eq!((&report["ok"], results(&report).len()), (&json!(ok), 2), "{report:#}");
            assert_eq!(results(&report)[1]["file"], entrypoint);
            assert_says(&results(&report)[1], ok, function);
        }
    }
}

#[test]
async fn the_entrypoint_is_read_as_deploy_reads_it() {
    let go = [("a.go", "package main"), ("b.go", "package main\nvar (\n\tHandler = h()\n)")];
    let cases = [
        (&[("app/main.py", PYTHON)][..], "main.handler", true, "main.py"),
        (&[("app/main.py", PYTHON)], "app.main.handler", true, "app/main.py"),
        (&[("index.js", "module.exports = () => 1")], "main", true, "default export"),
        (&[("main.js", ""), ("main.py", PYTHON)], "main.handler", true, "main.py"),
        (&go, "Handler", true, "b.go"),
        (&[("app.py", PYTHON)], "main.handler", false, "app.py"),
        (&[("main.py", "def handler(:")], "main.handler", false, "line 1"),
        (&[("main.py", PYTHON)], "../main.handler", false, ".."),
    ];
    for (files, entrypoint, ok, words) in cases {
        assert_says(results(&lint(files, &[("entrypoint", entrypoint)]).await).last().unwrap(), ok, words);
    }
}

#[test]
async fn a_language_with_no_file_fails() {
    let files = [("main.py", PYTHON)];
    assert_eq!(lint(&files, &[("language", "Python")]).await, lint(&files, &[]).await);
    let report = lint(&files, &[("language", "ruby")]).await;
    assert_eq!(report["ok"], false);
    assert_says(&results(&report)[1], false, "ruby");
    post(zip(&files), &[("language", "cobol")]).await.expect_error(400, "cobol");
}

#[test]
async fn what_cannot_be_linted_is_refused() {
    let no_archive = reqwest::multipart::Form::new().text("language", "python");
    shared().await.user().post("ai/lint-archive").form(no_archive).await.expect_error(400, "archive");
    post(PYTHON.into(), &[]).await.expect_error(400, "not a zip");
    post(zip(&[("README.md", "hello")]), &[]).await.expect_error(400, "no supported file");
    let large = "#".repeat(102_401);
    post(zip(&[("main.py", &large)]), &[]).await.expect_error(413, "100 KB");
    post(raw_zip(&[entry("main.py", &large[50..])]), &[]).await.expect_error(413, "100 KB");
}

#[test]
async fn nothing_is_created_and_nothing_runs() {
    let user = shared().await.user();
    let folder = scratch("lint");
    let marker = folder.join("ran");
    let files =
        [("a.py", format!("open({marker:?}, 'w')")), ("b.rb", format!("BEGIN {{ File.write({marker:?}, '') }}"))];
    let report = user.post("ai/lint-archive").form(form(&[], "archive", zip(&files))).await.expect(200).json();
    assert_eq!(report["ok"], true, "{report:#}");
    assert!(!marker.exists());
    assert_eq!(user.get("functions").await.expect(200).json(), json!([]));
}

#[test]
async fn deep_nesting_gets_a_result_in_every_language() {
    let starts =
        [("go", "package main\nvar x = "), ("js", "x = "), ("php", "<?php $x = "), ("py", "x = "), ("rb", "x = ")];
    for deep in ["(".repeat(5000) + "1" + &")".repeat(5000), "!".repeat(5000) + "1"] {
        let files = starts.map(|(extension, start)| (format!("deep.{extension}"), format!("{start}{deep};\n")));
        let report = lint(&files.each_ref().map(|(file, code)| (file.as_str(), code)), &[]).await;
        let linted: Vec<_> = results(&report).iter().map(|result| result["file"].as_str().unwrap()).collect();
        assert_eq!(linted, files.map(|(file, _)| file));
    }
}

#[test]
async fn a_file_that_crashes_the_parser_fails_alone() {
    let deep = "[{a:(".repeat(20_000);
    let report = lint(&[("a.py", PYTHON), ("b.js", &deep), ("c.py", PYTHON), ("d.py", "(")], &[]).await;
    assert_eq!(
        results(&report).iter().map(|result| result["ok"] == true).collect::<Vec<_>>(),
        [true, false, true, false]
    );
    assert_says(&results(&report)[1], false, "b.js");
    assert_says(&results(&report)[3], false, "SyntaxError");
}

#[test]
async fn go_may_be_written_on_one_line() {
    for (code, ok) in [
        ("import (\"fmt\"; \"os\")\nvar я = fmt.Sprint(os.Args)", true),
        ("import (f \"fmt\"; \"os\" /* я */ ); import (); import (\"io\";)", true),
        ("func f() { defer g(func() { defer h() }, T{1}) }", true),
        ("func f() { if a { b() } else if c { d() } else { e() } }", true),
        ("import (\"fmt\"; \"os\"\nfunc f() {}", false),
        ("import (\"fmt\"; \"os\")\nfunc f() { defer }", false),
    ] {
        let report = lint(&[("main.go", format!("#!/usr/bin/env gorun\npackage main\n{code}\n"))], &[]).await;
        assert_eq!(report["ok"], ok, "{code}\n{report:#}");
    }
    let report = lint(&[("main.go", "package main\nimport (\"fmt\"; \"os\")\n\nvar s = \"open\n\n")], &[]).await;
    assert_eq!(results(&report)[0]["line"], 4, "{report:#}");
}

#[test]
async fn python_is_held_to_the_syntax_of_the_servers_version() {
    let status = shared().await.anonymous().read("/status").await;
    let minor: u32 = status["python_version"].as_str().unwrap().split('.').nth(1).unwrap().parse().unwrap();
    for (since, code) in [
        (10, "match x:\n    case 1: pass"),
        (11, "try: pass\nexcept* OSError: pass"),
        (12, "type X = int"),
        (12, "f'{a['k']}'"),
        (13, "def f[T = int](): pass"),
        (14, "t'{x}'"),
    ] {
        let report = lint(&[("main.py", code)], &[]).await;
        assert_eq!(report["ok"], since <= minor, "{code}\n{report:#}");
        if since > minor {
            assert_says(&results(&report)[0], false, &format!("Python 3.{minor}"));
        }
    }
}

#[test]
async fn a_misspelt_entrypoint_is_told_what_is_there() {
    let node = [("main.js", "module.exports = () => 1;\nmodule.exports.dryRun = () => 2;")];
    for (files, entrypoint, ok, words) in [
        (node, "main.dryrun", false, "it exports dryRun"),
        (node, "dryrun", false, "it exports dryRun"),
        (node, "main", true, "default export"),
        ([("main.py", PYTHON)], "main.hadnler", false, "it defines handler"),
    ] {
        assert_says(results(&lint(&files, &[("entrypoint", entrypoint)]).await).last().unwrap(), ok, words);
    }
}
