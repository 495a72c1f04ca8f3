//! Zips as people make them, through create, call and lint.

use std::process::Command;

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

#[test]
async fn a_lone_folder_may_be_named_in_the_entrypoint_or_left_out() {
    assert_works(Python, "main.handler", &[entry("app/main.py", MAIN), entry("app/lib/util.py", UTIL)]).await;
    let as_package = MAIN.replace("lib.util", "app.lib.util");
    assert_works(Python, "app.main.handler", &[entry("app/main.py", as_package), entry("app/lib/util.py", UTIL)]).await;
    assert_works(Python, "app.main.handler", &[entry("app/main.py", MAIN), entry("app/lib/util.py", UTIL)]).await;
}

#[test]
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

#[test]
async fn a_bare_word_finds_the_default_export_of_the_only_script() {
    needs!(Node);
    assert_works(Node, "main", &[entry("hello.js", hello(Node).1)]).await;
}

#[test]
async fn backslashes_from_powershell_separate_folders() {
    assert_works(Python, "main.handler", &[entry("main.py", MAIN), entry(r"lib\", ""), entry(r"lib\util.py", UTIL)])
        .await;
}

#[test]
async fn entries_work_however_they_are_packed() {
    let modules = ["stored", "deflated", "zip64", "streamed", "mode0", "mode600", "с_флагом", "без_флага"];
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
    ];
    assert_works(Python, "main.handler", &entries).await;
}

#[test]
async fn an_unreadable_archive_is_refused_with_the_reason() {
    let main = entry("main.py", hello(Python).1);
    let mut tar = tar::Builder::new(flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast()));
    tar.append_data(&mut tar::Header::new_gnu(), "main.py", std::io::empty()).unwrap();
    assert_refused(&[
        (raw_zip(&[RawEntry { flags: ENCRYPTED, ..main.clone() }]), 400, "encrypted"),
        (raw_zip(&[RawEntry { method: PPMD, ..main.clone() }]), 400, "compression method"),
        (tar.into_inner().unwrap().finish().unwrap(), 400, "tar.gz"),
        (raw_zip(&[]), 400, "empty"),
        (raw_zip(&[main])[..60].into(), 400, "cut short"),
    ])
    .await;
}

#[test]
async fn a_bad_entry_is_refused_by_name() {
    let beside_main = |bad| raw_zip(&[entry("main.py", hello(Python).1), bad]);
    assert_refused(&[
        (beside_main(entry("../x.py", "")), 400, "../x.py"),
        (beside_main(entry(r"..\x.py", "")), 400, r"..\x.py"),
        (beside_main(entry("/x.py", "")), 400, "/x.py"),
        (beside_main(RawEntry { mode: SYMLINK, ..entry("link.py", "../main.py") }), 400, "link.py"),
        (beside_main(entry("main.py", "")), 400, "main.py"),
        (beside_main(entry("main.py/x.py", "")), 400, "main.py"),
    ])
    .await;
}

#[test]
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

#[test]
async fn a_missing_entrypoint_is_refused_with_the_files_that_are_there() {
    let (user, archive) = (shared().await.user(), zip(&[("app.py", MAIN), ("lib/util.py", UTIL)]));
    user.upload("hello", Python, &archive, &[("entrypoint", "main.handler")]).await.expect_error(400, "app.py");
    user.get("functions/hello").await.expect(404);
}

const LISTS_FILES: &str = "import glob\ndef main(): return sorted(glob.glob('**/*.[ct]??', recursive=True))";

/// The data files that a function finds, when deployed with these entries.
async fn files_seen(server: &Server, entries: &[RawEntry]) -> Value {
    let (user, archive) = (server.user(), raw_zip(&[entries, &[entry("main.py", LISTS_FILES)]].concat()));
    user.upload("files", Python, &archive, &[]).await.expect(201);
    user.call("files").await.expect(200).json()
}

fn in_cp866(name: &str) -> RawEntry {
    entry(encoding_rs::IBM866.encode(name).0, "")
}

#[test]
async fn names_that_are_not_utf8_are_read_in_one_code_page() {
    let server = shared().await;
    let names = ["данные/прайсQ1.csv", "данные/цены.csv", "тип.txt"];
    assert_eq!(files_seen(server, &names.map(in_cp866)).await, json!(names));
    let flagged = RawEntry { flags: UTF8_NAME, ..entry("é.txt", "") };
    assert_eq!(files_seen(server, &[in_cp866("цены.txt"), flagged]).await, json!(["é.txt", "цены.txt"]));
}

#[test]
async fn unflagged_utf8_names_are_read_as_that_from_any_system() {
    let names = ["café.txt", "данные/цены.csv"];
    for from_windows in [true, false] {
        let entries = names.map(|name| RawEntry { from_windows, ..entry(name, "") });
        assert_eq!(files_seen(shared().await, &entries).await, json!(names));
    }
}

#[test]
async fn the_code_page_is_a_setting() {
    needs!(OwnServer);
    let setting = |label| Server::builder().env("CONSOLE_ZIP_CODE_PAGE", label);
    assert_eq!(files_seen(&setting("cp437").start().await, &[entry(b"caf\x82.txt", "")]).await, json!(["café.txt"]));
    let server = setting("shift_jis").start().await;
    // Its second byte is a backslash.
    assert_eq!(files_seen(&server, &[entry(b"\x95\x5c.txt", "")]).await, json!(["表.txt"]));
    let unreadable = raw_zip(&[entry(b"a\xff.py", "")]);
    server.user().upload("new", Python, &unreadable, &[]).await.expect_error(400, "not valid Shift_JIS");
    assert!(setting("utf-16").refusal().await.contains("unknown code page"));
}

#[test]
async fn a_file_named_like_ours_is_refused_by_name() {
    let user = shared().await.user();
    user.create("old", Python, &says("old")).await;
    user.post("/v1/functions")
        .json(json!({"name": "v1", "runtime": "python", "entrypoint": "main.main"}))
        .await
        .expect(201);
    for name in ["0-console.py", "0-console/adapter.py", "0-console-entry.go"] {
        let archive = zip(&[("app/main.py", hello(Python).1), (&format!("app/{name}"), "")]);
        user.upload("new", Python, &archive, &[]).await.expect_error(400, name);
        user.put("functions/old/archive").form(form(&[], "archive", &archive[..])).await.expect_error(400, name);
        user.post("/v1/functions/v1/upload").form(form(&[], "code", &archive[..])).await.expect_error(400, name);
        let report = lint(&user, &archive, &[("entrypoint", "main.main")]).await.expect(200);
        assert!(report.json()["ok"] == false && report.text().contains("reserved"), "{report:?}");
    }
    let inline = json!({"name": "new", "language": "python", "code": says("new"), "entrypoint": "0-console.main"});
    user.post("functions").json(inline).await.expect_error(400, "0-console.py");
    assert_eq!(user.output("old").await, "old");
    assert_eq!(files_seen(shared().await, &[entry("docs/0-console.txt", "")]).await, json!(["docs/0-console.txt"]));
}

#[test]
async fn an_upper_case_extension_works_in_every_language() {
    for language in languages() {
        let (entrypoint, code) = hello(language);
        assert_works(language, entrypoint, &[entry(format!("main.{}", language.extension().to_uppercase()), code)])
            .await;
    }
    assert_works(Python, "MAIN.handler", &[entry("MAIN.PY", MAIN), entry("lib/util.Py", UTIL)]).await;
}

#[test]
async fn the_default_entrypoint_finds_its_file_in_any_letter_case() {
    needs!(Node, Php);
    let user = shared().await.user();
    for (name, language, files) in [
        ("python", Python, [("MAIN.PY", hello(Python).1), ("UTIL.PY", "")]),
        ("nested", Python, [("APP/MAIN.PY", hello(Python).1), ("APP/UTIL.PY", "")]),
        ("exact", Python, [("main.py", hello(Python).1), ("MAIN.py", "")]),
        ("php", Php, [("INDEX.PHP", "<?php echo 'hello';"), ("DB.PHP", "<?php")]),
        ("node", Node, [("INDEX.JS", hello(Node).1), ("DB.JS", "")]),
    ] {
        user.upload(name, language, &zip(&files), &[]).await.expect(201);
        assert_eq!(user.output(name).await, "hello", "{name}");
    }
    let ambiguous = zip(&[("MAIN.py", hello(Python).1), ("Main.py", hello(Python).1)]);
    user.upload("ambiguous", Python, &ambiguous, &[]).await.expect_error(400, "Main.py");
}

const DEFLATE64: u16 = 9;
const BZIP2: u16 = 12;
const LZMA: u16 = 14;

/// A file of `count` times `a`, packed by Python's `zipfile`, or by hand for Deflate64.
fn packed_run(method: u16, count: usize) -> RawEntry {
    let packed = if method == DEFLATE64 {
        deflate64_run(count)
    } else {
        let script = format!(
            "import zipfile; c = zipfile._get_compressor({method}); print((c.compress(b'a' * {count}) + c.flush()).hex())"
        );
        hex::decode(run(Command::new("python3").args(["-c", &script])).trim()).unwrap()
    };
    RawEntry { method, packed: Some(packed), ..entry("data.txt", "a".repeat(count)) }
}

/// One block of fixed codes: a literal, then matches with the 16-bit lengths that plain Deflate lacks.
fn deflate64_run(count: usize) -> Vec<u8> {
    let mut bits = format!("110{:08b}", 0x30 + b'a');
    for start in (1..count).step_by(60_000) {
        let length = (count - start).min(60_000) as u16;
        bits += &format!("11000101{:016b}00000", (length - 3).reverse_bits());
    }
    bits += "0000000";
    let byte = |bits: &[u8]| bits.iter().rev().fold(0, |byte, bit| (byte << 1) | (bit - b'0'));
    bits.as_bytes().chunks(8).map(byte).collect()
}

#[test]
async fn deflate64_bzip2_and_lzma_are_read() {
    let main = entry("main.py", "def main(): return 'hello' if open('data.txt').read() == 'a' * 90000 else 'no'");
    for method in [DEFLATE64, BZIP2, LZMA] {
        assert_works(Python, "main.main", &[main.clone(), packed_run(method, 90_000)]).await;
    }
}

#[test]
async fn every_method_is_held_to_the_limits_and_the_checksum() {
    let mut cases = Vec::new();
    for method in [DEFLATE64, BZIP2, LZMA] {
        let (small, large) = (packed_run(method, 1000), packed_run(method, 1 << 20));
        cases.push((raw_zip(&[RawEntry { data: vec![b'b'; 1000], ..small }]), 400, "damaged"));
        cases.push((raw_zip(std::slice::from_ref(&large)), 413, "100 KB"));
        // LZMA's data ends where its declared size says.
        let (status, cause) = if method == LZMA { (400, "damaged") } else { (413, "100 KB") };
        cases.push((raw_zip(&[RawEntry { claimed_size: Some(100), ..large }]), status, cause));
    }
    assert_refused(&cases).await;
}

#[test]
async fn lzma_may_not_ask_for_much_memory() {
    let with_header = |at: usize, bytes: &[u8]| {
        let mut file = packed_run(LZMA, 1000);
        file.packed.as_mut().unwrap()[at..][..bytes.len()].copy_from_slice(bytes);
        file
    };
    let wide = with_header(5, &(1_u32 << 30).to_le_bytes());
    assert_works(Python, "main.main", &[entry("main.py", hello(Python).1), wide.clone()]).await;
    assert_refused(&[
        (raw_zip(&[RawEntry { claimed_size: Some(200 << 20), ..wide }]), 400, "dictionary over 64 MB"),
        (raw_zip(&[with_header(4, &[44])]), 400, "lc + lp"),
    ])
    .await;
}
