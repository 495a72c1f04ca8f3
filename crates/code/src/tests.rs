use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Component, Path};

use fission_console_model::error::{Code, Result};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::raw_zip::*;
use super::*;

const LIMITS: ArchiveLimits = ArchiveLimits { packed: 100 << 10, unpacked: 100 << 10, entries: 20 };

fn upload(entries: &[RawEntry]) -> Result<Bundle> {
    Bundle::from_upload(&raw_zip(entries).into(), &LIMITS, CodePage::default())
}

fn empty_files(names: &[&str]) -> Vec<RawEntry> {
    names.iter().map(|name| entry(name, "")).collect()
}

fn bytes(bundle: &Bundle) -> Vec<u8> {
    bundle.blob().to_bytes().unwrap().into()
}

#[track_caller]
fn assert_refused<T: std::fmt::Debug>(result: Result<T>, code: Code, words: &str) {
    let error = result.expect_err(words);
    assert!(error.code == code && error.message.contains(words), "wanted {words:?}, got {error:?}");
}

#[test]
fn every_way_of_zipping_the_same_files_gives_the_same_bytes() {
    let files = [("lib/утилиты.py", "x = 1\n".repeat(500)), ("main.py", "y = 2".into())];
    let expected = bytes(&Bundle::from_files(files.clone()).unwrap());
    let styles: [fn(RawEntry) -> RawEntry; 8] = [
        |entry| entry,
        |entry| RawEntry { method: DEFLATE, ..entry },
        |entry| RawEntry { zip64: true, ..entry },
        |entry| RawEntry { flags: STREAMED, method: DEFLATE, ..entry },
        |entry| RawEntry { flags: UTF8_NAME, ..entry },
        |entry| RawEntry { mode: 0, ..entry },
        |entry| RawEntry { mode: 0o600, ..entry },
        |entry| RawEntry { name: [b"./", &entry.name[..]].concat(), ..entry },
    ];
    for style in styles {
        let mut entries: Vec<_> = files.iter().rev().map(|(name, text)| style(entry(name, text))).collect();
        entries.extend(empty_files(&["lib/", "lib/", "__MACOSX/lib/._x.py", "._main.py", "lib/.DS_Store"]));
        assert_eq!(bytes(&upload(&entries).unwrap()), expected);
    }
}

#[test]
fn names_are_read_as_windows_and_macos_meant_them() {
    for (raw, name) in [
        (&b"lib\\util.py"[..], "lib/util.py"),
        (b"\xe4\xa0\xa9\xab_1.txt", "файл_1.txt"),
        ("мои\u{306}.txt".as_bytes(), "мой.txt"),
    ] {
        assert_eq!(upload(&[entry(raw, "")]).unwrap().names(), [name]);
    }
}

#[test]
fn a_bad_entry_is_refused_by_name() {
    let long = "x".repeat(256);
    for (entries, words) in [
        (empty_files(&["../x.py"]), r#""../x.py" leads outside"#),
        (empty_files(&[r"..\x.py"]), "leads outside"),
        (empty_files(&["__MACOSX/../x.py"]), "leads outside"),
        (empty_files(&["/x.py"]), r#""/x.py" has an absolute path"#),
        (empty_files(&[r"C:\x.py"]), "has an absolute path"),
        (empty_files(&["a\0.py"]), "control character"),
        (empty_files(&[&long]), "too long"),
        (empty_files(&["."]), "has no name"),
        (empty_files(&["a.py", "b.py", "c.py", "b.py"]), r#""b.py" appears twice"#),
        (empty_files(&["a/b.py", r"a\b.py"]), r#""a/b.py" appears twice"#),
        (empty_files(&["a", "a.py", "a/b/c.py"]), r#""a" is both a file and a folder"#),
        (vec![RawEntry { mode: SYMLINK, ..entry("a/link", "../../x") }], r#""a/link" is a link that leads outside"#),
        (vec![RawEntry { mode: SYMLINK, ..entry("link", "/etc/passwd") }], "leads outside"),
        (vec![RawEntry { mode: SYMLINK, ..entry("a", ".") }, entry("a/b", "")], "both a file and a folder"),
        (vec![RawEntry { flags: ENCRYPTED, ..entry("a.py", "") }], "is encrypted"),
        (vec![RawEntry { method: PPMD, ..entry("a.py", "") }], "unsupported compression method"),
        (vec![RawEntry { claimed_size: Some(1), method: DEFLATE, ..entry("a.py", "abc") }], r#""a.py" is damaged"#),
        (empty_files(&[]), "empty"),
        (empty_files(&["app/", ".DS_Store"]), "empty"),
    ] {
        assert_refused(upload(&entries), Code::InvalidArchive, words);
    }
}

fn tar_gz(files: &Bundle) -> Blob {
    let mut tarball = crate::Tarball::new(0);
    tarball.add("in/", files).unwrap();
    tarball.add("beside/", files).unwrap();
    tarball.finish().unwrap().0
}

#[test]
fn what_is_not_a_whole_zip_is_told_apart() {
    let zip = raw_zip(&[entry("a.py", "x = 1")]);
    let mut flipped = zip.clone();
    flipped[35] ^= 1;
    let tar_gz = tar_gz(&Bundle::open(zip.clone().into()).unwrap());
    for (blob, words, looks_like_zip) in [
        (tar_gz, "tar.gz", false),
        (b"print(1)".to_vec().into(), "not a zip", false),
        (Vec::new().into(), "empty", false),
        (zip[..zip.len() - 30].to_vec().into(), "cut short", true),
        (flipped.into(), r#""a.py" is damaged"#, true),
    ] {
        assert_refused(Bundle::from_upload(&blob, &LIMITS, CodePage::default()), Code::InvalidArchive, words);
        assert_eq!(is_zip(&blob), looks_like_zip);
    }
}

#[test]
fn sizes_are_measured_and_declared_ones_ignored() {
    let zeros = |name, count| RawEntry { method: DEFLATE, ..entry(name, vec![0; count]) };
    assert!(upload(&[zeros("a", 50 << 10), zeros("b", 50 << 10)]).is_ok());
    assert_refused(upload(&[zeros("a", 50 << 10), zeros("b", (50 << 10) + 1)]), Code::TooLarge, "unpacked");
    let understated = [RawEntry { claimed_size: Some(10), ..zeros("a", 1 << 20) }];
    assert_refused(upload(&understated), Code::TooLarge, "100 KB");
    assert_refused(Bundle::open(raw_zip(&understated).into()).unwrap().read("a"), Code::InvalidArchive, "damaged");
    assert_refused(upload(&[entry("a", vec![0; 100 << 10])]), Code::TooLarge, "the archive is over");
    assert_refused(
        upload(&(0..21).map(|n| entry(n.to_string(), "")).collect::<Vec<_>>()),
        Code::TooLarge,
        "20 entries",
    );
    assert_refused(upload(&[entry("d/".repeat(21) + "a", "")]), Code::TooLarge, "20 entries");
}

#[test]
fn a_stored_zip_is_opened_as_it_is_and_keeps_its_links_in_every_form() {
    let link = RawEntry { mode: SYMLINK, ..entry("bin/tool", "../a.js") };
    let zip =
        raw_zip(&[entry("bin/", ""), link, RawEntry { flags: STREAMED, method: DEFLATE, ..entry("./a.js", "1") }]);
    let bundle = Bundle::open(zip.clone().into()).unwrap();
    assert_eq!(bytes(&bundle), zip);
    let folder = tempfile::tempdir().unwrap();
    bundle.unpack(folder.path()).unwrap();
    let listed = bundle.with_links_listed().unwrap();
    assert_eq!(listed.read("0-console-links").unwrap(), b"bin/tool\t../a.js\n");
    let from_builder = Bundle::from_files([("0-console-links", "/p\n./bin/tool\t/p/a.js\nout\t/etc\n"), ("a.js", "1")]);
    let from_builder = from_builder.unwrap().with_listed_links().unwrap();
    assert_eq!(from_builder.dropped_links, ["out"]);
    for copy in [
        Bundle::from_tar_gz(&tar_gz(&bundle), "in/").unwrap(),
        Bundle::from_dir(folder.path(), "/p", &LIMITS).unwrap().files,
        from_builder.files,
    ] {
        assert!(copy.is_link("bin/tool") && copy.has_same_files(&bundle).unwrap());
        assert_eq!(copy.read("bin/tool").unwrap(), b"1");
    }
    assert_refused(bundle.without_prefix("bin/"), Code::InvalidArchive, "leads outside");
    assert_refused(Bundle::open(raw_zip(&[entry("../a", "")]).into()), Code::InvalidArchive, "leads outside");
}

#[test]
fn the_upper_bundle_wins_every_conflict() {
    let upper = Bundle::from_files([("a", "upper"), ("b/c", "upper"), ("d", "upper")]).unwrap();
    let under = Bundle::from_files(["a", "b", "d/e", "f"].map(|name| (name, "under"))).unwrap();
    let expected = Bundle::from_files([("a", "upper"), ("b/c", "upper"), ("d", "upper"), ("f", "under")]).unwrap();
    assert_eq!(bytes(&upper.merged(&under).unwrap()), bytes(&expected));
}

#[test]
fn a_root_folder_is_stripped_only_on_request() {
    let bundle = upload(&empty_files(&["app/src/a.py", "app/src/b.py", "__MACOSX/app/._src"])).unwrap();
    assert_eq!(bundle.root_prefixes().collect::<Vec<_>>(), ["app/", "app/src/"]);
    assert_eq!(bundle.without_prefix("app/").unwrap().names(), ["src/a.py", "src/b.py"]);
    for names in [&["app/a.py", "apps/b.py"][..], &["app/a.py", "z.py"], &["a.py"]] {
        assert_eq!(upload(&empty_files(names)).unwrap().root_prefixes().next(), None);
    }
}

#[test]
fn a_folder_is_unpacked_readable_and_packed_without_following_links() {
    let bundle =
        upload(&[RawEntry { mode: 0o104_700, ..entry("bin/run", "#!") }, RawEntry { mode: 0, ..entry("a", "1") }]);
    let (bundle, folder) = (bundle.unwrap(), tempfile::tempdir().unwrap());
    let root = folder.path().join("code");
    bundle.unpack(&root).unwrap();
    let mode = |name| fs::metadata(root.join(name)).unwrap().permissions().mode() & 0o7777;
    assert_eq!(["", "bin", "bin/run", "a"].map(mode), [0o755, 0o755, 0o755, 0o644]);

    fs::write(folder.path().join("outside"), "").unwrap();
    symlink("../outside", root.join("file-link")).unwrap();
    symlink("..", root.join("folder-link")).unwrap();
    let _socket = std::os::unix::net::UnixListener::bind(root.join("socket")).unwrap();
    assert_eq!(bytes(&Bundle::from_dir(&root, "/p", &LIMITS).unwrap().files), bytes(&bundle));
    assert_refused(Bundle::from_dir(&root.join("folder-link"), "/p", &LIMITS), Code::InvalidArchive, "not a folder");
    assert_refused(Bundle::from_dir(&root, "/p", &ArchiveLimits { unpacked: 2, ..LIMITS }), Code::TooLarge, "unpacked");
    assert_refused(Bundle::from_dir(&root, "/p", &ArchiveLimits { entries: 1, ..LIMITS }), Code::TooLarge, "entries");
}

#[test]
fn a_large_bundle_lives_on_disk() {
    let mut noise = vec![0; 1_200_000];
    rand::Rng::fill_bytes(&mut <rand::rngs::StdRng as rand::SeedableRng>::seed_from_u64(1), &mut noise);
    let bundle = Bundle::from_files([("app/noise", &noise)]).unwrap().without_prefix("app/").unwrap();
    assert!(matches!(bundle.blob(), Blob::Disk { .. }));
    assert!(bundle.read("noise").unwrap() == noise && bundle.size_of("noise") == Some(1_200_000));
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn an_accepted_name_stays_inside_and_normalizes_to_itself(name in r"(a|я|C:|\.|\.\.|/|\\|\x00| |_){0,8}") {
        if let Ok(Some(normalized)) = names::normalize(&name) {
            prop_assert!(Path::new(&normalized).components().all(|part| matches!(part, Component::Normal(_))));
            prop_assert!(!normalized.contains(['\\', '\0']));
            prop_assert_eq!(names::normalize(&normalized).unwrap(), Some(normalized));
        }
    }

    #[test]
    fn a_damaged_zip_is_refused_or_gives_the_true_contents(
        damage in prop::collection::vec(any::<(prop::sample::Index, u8)>(), 1..4),
    ) {
        let text = "x = 1\n".repeat(20);
        let mut zip = raw_zip(&[RawEntry { method: DEFLATE, ..entry("a", &text) }, RawEntry { zip64: true, ..entry("b", &text) }]);
        for (at, byte) in damage {
            *at.get_mut(&mut zip) = byte;
        }
        match Bundle::from_upload(&zip.into(), &LIMITS, CodePage::default()) {
            Ok(bundle) => prop_assert!(bundle.names().iter().all(|name| bundle.read(name).unwrap() == text.as_bytes())),
            Err(error) => prop_assert!(matches!(error.code, Code::InvalidArchive | Code::TooLarge), "{error}"),
        }
    }

    #[test]
    fn tar_gz_gives_the_same_bundle_back(
        files in prop::collection::btree_map("([a-bя]{1,60}/){0,3}[a-c]\\.py", (0..3000_usize, any::<bool>()), 1..4),
    ) {
        let entries = files.iter().map(|(name, (size, executable))| {
            RawEntry { mode: if *executable { 0o755 } else { 0o644 }, ..entry(name, vec![7; *size]) }
        });
        let bundle = upload(&entries.collect::<Vec<_>>()).unwrap();
        prop_assert_eq!(bytes(&Bundle::from_tar_gz(&tar_gz(&bundle), "in/").unwrap()), bytes(&bundle));
    }
}
