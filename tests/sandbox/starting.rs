//! A server that cannot keep a promise says so, and refuses to start unless it is private.

use std::os::unix::fs::symlink;
use std::path::PathBuf;

use super::*;

/// A `PATH` that has just these programs.
fn path_with(programs: &[&str]) -> PathBuf {
    let folder = scratch("path");
    programs.iter().for_each(|name| symlink(tool(name).unwrap(), folder.join(name)).unwrap());
    folder
}

#[tokio::test]
async fn without_bubblewrap_only_a_private_server_starts() {
    needs!(OwnServer, LocalEngine);
    let builder = || Server::builder().env("PATH", path_with(&[]));
    assert!(builder().start().await.log().contains("THERE IS NO SANDBOX"));
    for (flag, value) in [("--sandbox", "required"), ("--public-url", "https://functions.example")] {
        let refusal = builder().flag(flag, value).flag("--demo-logins", "true").refusal().await;
        assert!(refusal.contains("apt install bubblewrap"), "{refusal}");
    }
}

#[tokio::test]
async fn a_network_that_cannot_be_isolated_is_refused_with_the_other_choices() {
    needs!(OwnServer, LocalEngine, Tool("bwrap"));
    let public = Server::builder().flag("--public-url", "https://functions.example").flag("--demo-logins", "true");
    let refusal = public.clone().env("PATH", path_with(&["bwrap"])).refusal().await;
    assert!(
        ["slirp4netns", "--function-network none", "--function-network host"].iter().all(|word| refusal.contains(word)),
        "{refusal}"
    );
    assert!(public.flag("--sandbox", "off").refusal().await.contains("--function-network host"));
}

#[tokio::test]
async fn settings_that_name_the_wrong_folder_are_refused() {
    needs!(OwnServer, LocalEngine, Tool("bwrap"));
    assert!(
        Server::builder().flag("--cgroup", scratch("plain")).refusal().await.contains("must be a cgroup v2 folder")
    );
    assert!(Server::builder().flag("--sandbox-paths", "/no/such/folder").refusal().await.contains("/no/such/folder"));
}

#[tokio::test]
async fn a_missing_language_is_an_error_at_create_that_says_what_to_install() {
    needs!(OwnServer, LocalEngine);
    let server = Server::builder().flag("--ruby", "/no/such/ruby").start().await;
    let create =
        server.user().post("functions").json(json!({"name": "hello", "language": "ruby", "code": "def handler = 1"}));
    assert!(!create.await.expect_error(400, "apt install ruby").text().contains("/no/such"));
}
