//! Zips as people make them, through create, call and lint.

use crate::raw_zip::*;
use crate::support::*;

const MAIN: &str = "import lib.util\ndef handler(event, context):\n    return lib.util.WORD\n";
const UTIL: &str = "WORD = 'hello'\n";

async fn lint(user: &Client, archive: &[u8], fields: &[(&str, &str)]) -> Reply {
    user.post("ai/lint-archive").form(form(fields, "archive", archive)).await
}

/// It lints clean, deploys, and answers `hello`.
async fn assert_works(language: Language, entrypoint: &str, entries: &[RawEntry]) {
    let (user, archive) = (shared().await.user(), raw_zip(entries));
    let report = lint(&user, &archive, &[("entrypoint", entrypoint), ("language", language.name())]).await.expect(200);
    assert_eq!(report.json()["ok"], true, "{report:?}");
    user.upload("hello", language, &archive, &[("entrypoint", entrypoint)]).await.expect(201);
    assert_eq!(user.output("hello").await, "hello", "{language} {entrypoint}");
    user.delete("functions/hello").await.expect(200);
}

/// Create, update and lint all refuse it alike, and nothing changes.
async fn assert_refused(cases: &[(Vec<u8>, u16, &str)]) {
    let user = shared().await.user();
    user.create("old", Python, &says("old")).await;
    for (archive, status, cause) in cases {
        user.upload("new", Python, archive, &[]).await.expect_error(*status, cause);
        user.put("functions/old/archive").form(form(&[], "archive", &archive[..])).await.expect_error(*status, cause);
        lint(&user, archive, &[]).await.expect_error(*status, cause);
    }
    user.get("functions/new").await.expect(404);
    assert_eq!(user.output("old").await, "old");
}

/// A default entrypoint's function, which returns `hello`.
fn hello(language: Language) -> (&'static str, &'static str) {
    match language {
        Python => ("main.main", "#!/usr/bin/env python3\n# привет\ndef main():\n    return 'hello'"),
        Node => ("main", "#!/usr/bin/env node\n// привет\nmodule.exports = async () => 'hello'"),
        Php => ("handler", "<?php\n// привет\nfunction handler() { return 'hello'; }"),
        Ruby => ("handler", "#!/usr/bin/env ruby\n# привет\ndef handler\n  'hello'\nend"),
        Go => (
            "Handler",
            "package main\n// привет\nimport \"net/http\"\n\
             func Handler(w http.ResponseWriter, _ *http.Request) { w.Write([]byte(\"hello\")) }",
        ),
    }
}

#[tokio::test]
async fn a_lone_folder_may_be_named_in_the_entrypoint_or_left_out() {
    assert_works(Python, "main.handler", &[entry("app/main.py", MAIN), entry("app/lib/util.py", UTIL)]).await;
    let as_package = MAIN.replace("lib.util", "app.lib.util");
    assert_works(Python, "app.main.handler", &[entry("app/main.py", as_package), entry("app/lib/util.py", UTIL)]).await;
    assert_works(Python, "app.main.handler", &[entry("app/main.py", MAIN), entry("app/lib/util.py", UTIL)]).await;
}

#[tokio::test]
async fn a_folder_zipped_on_macos_with_source_saved_on_windows_works_in_every_language() {
    for language in languages() {
        let ((entrypoint, code), extension) = (hello(language), language.extension());
        let fork = b"\0\x05\x16\x07\xff(";
        let entries = [
            entry("мой проект/", ""),
            entry(format!("мой проект/main.{extension}"), format!("\u{feff}{}", code.replace('\n', "\r\n"))),
            entry(format!("мой проект/._main.{extension}"), fork),
            entry(format!("__MACOSX/мой проект/._main.{extension}"), fork),
            entry(".DS_Store", fork),
        ];
        assert_works(language, entrypoint, &entries).await;
    }
}

#[tokio::test]
async fn a_bare_word_finds_the_default_export_of_the_only_script() {
    needs!(Node);
    assert_works(Node, "main", &[entry("hello.js", hello(Node).1)]).await;
}

#[tokio::test]
async fn backslashes_from_powershell_separate_folders() {
    assert_works(Python, "main.handler", &[entry("main.py", MAIN), entry(r"lib\", ""), entry(r"lib\util.py", UTIL)])
        .await;
}

#[tokio::test]
async fn entries_work_however_they_are_packed() {
    let modules = ["stored", "deflated", "zip64", "streamed", "mode0", "mode600", "с_флагом", "без_флага", "файл"];
    let main = format!("import {}\n{MAIN}", modules.join(", "));
    let entries = [
        entry("main.py", main),
        entry("lib/", ""),
        entry("lib/util.py", UTIL),
        entry("stored.py", UTIL),
        RawEntry { method: DEFLATE, ..entry("deflated.py", UTIL) },
        RawEntry { zip64: true, ..entry("zip64.py", UTIL) },
        RawEntry { flags: STREAMED, method: DEFLATE, ..entry("streamed.py", UTIL) },
        RawEntry { mode: 0, ..entry("mode0.py", UTIL) },
        RawEntry { mode: 0o600, ..entry("mode600.py", UTIL) },
        RawEntry { flags: UTF8_NAME, ..entry("с_флагом.py", UTIL) },
        entry("без_флага.py", UTIL),
        entry(b"\xe4\xa0\xa9\xab.py", UTIL),
    ];
    assert_works(Python, "main.handler", &entries).await;
}

#[tokio::test]
async fn an_unreadable_archive_is_refused_with_the_reason() {
    let main = entry("main.py", hello(Python).1);
    let mut tar = tar::Builder::new(flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast()));
    tar.append_data(&mut tar::Header::new_gnu(), "main.py", std::io::empty()).unwrap();
    assert_refused(&[
        (raw_zip(&[RawEntry { flags: ENCRYPTED, ..main.clone() }]), 400, "encrypted"),
        (raw_zip(&[RawEntry { method: BZIP2, ..main.clone() }]), 400, "compression method"),
        (tar.into_inner().unwrap().finish().unwrap(), 400, "tar.gz"),
        (raw_zip(&[]), 400, "empty"),
        (raw_zip(&[main])[..60].into(), 400, "cut short"),
    ])
    .await;
}

#[tokio::test]
async fn a_bad_entry_is_refused_by_name() {
    let beside_main = |bad| raw_zip(&[entry("main.py", hello(Python).1), bad]);
    assert_refused(&[
        (beside_main(entry("../x.py", "")), 400, "../x.py"),
        (beside_main(entry(r"..\x.py", "")), 400, r"..\x.py"),
        (beside_main(entry("/x.py", "")), 400, "/x.py"),
        (beside_main(RawEntry { mode: SYMLINK, ..entry("link.py", "main.py") }), 400, "link.py"),
        (beside_main(entry("main.py", "")), 400, "main.py"),
        (beside_main(entry("main.py/x.py", "")), 400, "main.py"),
    ])
    .await;
}

#[tokio::test]
async fn size_is_counted_while_inflating() {
    let padded = |size: usize| {
        let code = format!("{}\n", hello(Python).1);
        RawEntry { method: DEFLATE, ..entry("main.py", "#".repeat(size - code.len()) + &code) }
    };
    assert_works(Python, "main.main", &[padded(102_400)]).await;
    assert_refused(&[
        (raw_zip(&[padded(102_401)]), 413, "100 KB"),
        (raw_zip(&[RawEntry { claimed_size: Some(100), ..padded(1 << 20) }]), 413, "100 KB"),
    ])
    .await;
}

#[tokio::test]
async fn a_missing_entrypoint_is_refused_with_the_files_that_are_there() {
    let (user, archive) = (shared().await.user(), zip(&[("app.py", MAIN), ("lib/util.py", UTIL)]));
    user.upload("hello", Python, &archive, &[("entrypoint", "main.handler")]).await.expect_error(400, "app.py");
    user.get("functions/hello").await.expect(404);
}
