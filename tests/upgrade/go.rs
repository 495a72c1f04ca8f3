//! Go programs of build format 1 speak another protocol, and are rebuilt. `make-go-data` made the archive.
//!
//! It has `plain`, and two versions of `greet`, which has no `go.mod` and was built when the newest `greeting` was 1.0.0.

use std::{collections::BTreeMap, process::Command};

use tokio::sync::OnceCell;

use super::*;
use crate::dependencies::index::Index;

/// The release's data folder, with the programs where it stored them.
async fn release_folder() -> PathBuf {
    static PROGRAMS: OnceCell<BTreeMap<&str, Vec<u8>>> = OnceCell::const_new();
    needs!(OwnServer, LocalEngine, Go);
    let folder = unpack("format-1-go");
    let programs = PROGRAMS.get_or_init(async || compile(&folder)).await;
    for line in fs::read_to_string(folder.join("programs")).unwrap().lines() {
        let (name, path) = line.split_once(' ').unwrap();
        fs::write(folder.join(path), &programs[name]).unwrap();
    }
    folder
}

/// Each source with the release's worker, as the zip that the release made of it.
fn compile(folder: &Path) -> BTreeMap<&'static str, Vec<u8>> {
    let (index, cache, modules) = (Index::start(), go_cache(), scratch("modules"));
    let compile = |name| {
        let source = folder.join("sources").join(name);
        for file in fs::read_dir(folder.join("worker")).unwrap().flatten() {
            fs::copy(file.path(), source.join(format!("0-console-{}", file.file_name().display()))).unwrap();
        }
        fs::write(source.join("go.mod"), "module function\ngo 1.21\nrequire example.test/greeting v1.0.0\n").unwrap();
        let mut go = Command::new(tool("go").unwrap());
        go.args(["build", "-trimpath", "-mod=mod", "-modcacherw", "-buildvcs=false", "-ldflags=-s -w", "-o", "worker"]);
        go.env("GOPROXY", format!("{}/go", index.url)).env("GOCACHE", &cache).env("GOMODCACHE", &modules);
        go.envs([("CGO_ENABLED", "0"), ("GOSUMDB", "off"), ("GOTOOLCHAIN", "local"), ("no_proxy", "127.0.0.1")]);
        run(go.current_dir(&source));
        (name, zip(&[("worker", fs::read(source.join("worker")).unwrap())]))
    };
    ["one", "two", "plain"].map(compile).into()
}

fn server_on(folder: &Path, index: &Index) -> Builder {
    let builder = Server::builder().data_dir(folder.join("data")).env("GOPROXY", format!("{}/go", index.url));
    builder.env("GOSUMDB", "off").env("no_proxy", "127.0.0.1")
}

fn outputs(folder: &Path) -> Vec<PathBuf> {
    let mut found = files_under(&folder.join("data/objects/builds"));
    found.sort();
    found
}

async fn until_all_are_rebuilt(user: &Client) {
    let none_left = async || (user.read("rebuilds").await == json!([])).then_some(());
    eventually_within(std::time::Duration::from_secs(300), "no rebuild is left", none_left).await;
}

#[test]
async fn programs_are_rebuilt_once_with_their_modules_and_roll_back() {
    let (folder, index) = (release_folder().await, Index::start());
    let old = outputs(&folder);
    // Far less than it holds: a rebuild needs no room, and deletes no version to make any.
    let mut server = server_on(&folder, &index).env("QUOTA_STORED_BYTES", "1Mi").start().await;
    let (user, anyone) = (server.login("dev-user-1"), server.anonymous());
    let calls = (0..5).map(|_| anyone.get(&user.fn_path("greet")).into_future());
    for reply in futures_util::future::join_all(calls).await {
        assert_eq!(reply.expect(200).text(), "two hello 1.0.0");
    }
    assert_eq!(user.output("plain").await, "kept");
    let answers = fs::read_to_string(folder.join("answers")).unwrap();
    assert_eq!(differences(&user, &answers).await, Vec::<String>::new());

    user.post("functions/greet/rollback").await.expect(200);
    assert_eq!(user.output("greet").await, "one hello 1.0.0");
    until_all_are_rebuilt(&user).await;
    until_none("old output is left", async || outputs(&folder).into_iter().filter(|file| old.contains(file)).collect())
        .await;
    let new = outputs(&folder);
    assert_eq!(new.len(), 3);

    server.restart_with(|builder| builder.flag("--go", "/nowhere/go")).await;
    user.post("functions/greet/versions/2/activate").await.expect(200);
    assert_eq!(user.output("greet").await, "two hello 1.0.0");
    assert_eq!((user.read("rebuilds").await, outputs(&folder)), (json!([]), new));
}

#[test]
async fn a_rebuild_that_fails_says_why_and_is_tried_again() {
    let (folder, index) = (release_folder().await, Index::start());
    let mut server = server_on(&folder, &index).flag("--go", "/nowhere/go").start().await;
    let (user, old) = (server.login("dev-user-1"), outputs(&folder));
    user.call("plain").await.expect_error(500, "must be rebuilt for this server, and that failed: go is not available");
    server.anonymous().get(&user.fn_path("greet")).await.expect_error(500, "its owner can read why");
    user.post("functions/greet/rollback").await.expect_error(409, "version 1 must be rebuilt");
    assert_eq!(column(&user, "functions/greet/versions", "status").await, ["ready", "ready"]);
    assert_eq!(outputs(&folder), old);

    assert!(!server.check("rebuilds", false).await.contains("greet"));
    assert_eq!(server.user().read("rebuilds").await, json!([]));
    let mut doctor = binary();
    doctor.args(["doctor", "--url", &server.url()]).env("CONSOLE_TOKEN", user.token());
    let report = String::from_utf8(doctor.env("XDG_CONFIG_HOME", scratch("config")).output().unwrap().stdout).unwrap();
    for version in ["greet, version 1", "greet, version 2", "plain, version 1"] {
        assert!(report.contains(&format!("{version}: go is not available")), "{report}");
    }

    // With Go and no module proxy, only the function that has a dependency fails.
    server.restart_with(|builder| builder.flag("--go", "go").env("GOPROXY", "off")).await;
    assert_eq!(user.output("plain").await, "kept");
    let answer = user.invoke("greet", json!({})).await;
    assert!(answer["error"].as_str().unwrap().contains("GOPROXY=off"), "{answer:#}");

    // Nothing asks for the rest.
    server.restart_with(|builder| builder.env("GOPROXY", format!("{}/go", index.url))).await;
    until_all_are_rebuilt(&user).await;
    assert_eq!(user.output("greet").await, "two hello 1.0.0");
}

#[test]
async fn a_function_whose_records_are_gone_is_rebuilt_from_its_package() {
    let (folder, index) = (release_folder().await, Index::start());
    for file in files_under(&folder.join("data")).iter().filter(|file| file.to_string_lossy().contains("records.db")) {
        fs::remove_file(file).unwrap();
    }
    let server = server_on(&folder, &index).start().await;
    assert_eq!(server.login("dev-user-1").output("greet").await, "two hello 1.0.0");
}

#[test]
async fn a_call_that_waits_for_a_rebuild_does_not_hold_up_a_shutdown() {
    let (folder, index) = (release_folder().await, Index::start());
    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let proxy = format!("http://{}", silent.local_addr().unwrap());
    let mut server = server_on(&folder, &index).env("GOPROXY", proxy).start().await;
    let call = server.anonymous().get(&server.login("dev-user-1").fn_path("greet")).into_future();
    let stop = async {
        tokio::time::sleep(std::time::Duration::from_secs(2)).await;
        server.terminate();
    };
    tokio::join!(call, stop).0.expect_error(503, "shutting down");
}
