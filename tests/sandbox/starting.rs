//! A server that cannot enforce its isolation says so, and refuses to start unless it is private.

use std::os::unix::fs::symlink;
use std::path::PathBuf;

use futures_util::future::join_all;

use super::*;

/// A `PATH` that has just these programs.
fn path_with(programs: &[&str]) -> PathBuf {
    let folder = scratch("path");
    programs.iter().for_each(|name| symlink(tool(name).unwrap(), folder.join(name)).unwrap());
    folder
}

#[test]
async fn without_bubblewrap_only_a_private_server_starts() {
    needs!(OwnServer, LocalEngine);
    let builder = || Server::builder().env("PATH", path_with(&[]));
    assert!(builder().start().await.log().contains("THERE IS NO SANDBOX"));
    for (flag, value) in [("--sandbox", "required"), ("--public-url", "https://functions.example")] {
        let refusal = builder().flag(flag, value).flag("--demo-logins", "true").refusal().await;
        assert!(refusal.contains("apt install bubblewrap"), "{refusal}");
    }
}

#[test]
async fn without_a_sandbox_one_login_is_served_unless_it_is_turned_off() {
    needs!(OwnServer, LocalEngine);
    let python = run(std::process::Command::new("python3").args(["-c", "import sys; print(sys.executable, end='')"]));
    let builder = Server::builder().env("PATH", path_with(&[])).flag("--python", python);
    let mut server = builder.clone().start().await;

    // Of concurrent first logins, one is accepted.
    let users = [(); 6].map(|()| server.user());
    let replies = join_all(users.iter().map(async |user| user.get("functions").await)).await;
    let (served, refused): (Vec<_>, Vec<_>) = users.iter().zip(replies).partition(|(_, reply)| reply.status == 200);
    let ([(first, _)], second) = (&served[..], refused[0].0) else { panic!("{} were served", served.len()) };
    refused.into_iter().for_each(|(_, reply)| drop(reply.expect_error(403, "--sandbox off")));
    first.create("hello", Python, &says("hello")).await;

    let detail = server.check("sandbox", false).await;
    assert_eq!(server.anonymous().read("/status").await["ok"], false);
    let doctor = |arguments: &[&str]| {
        let mut command = binary();
        command.arg("doctor").args(arguments).env("PATH", path_with(&[])).env("XDG_CONFIG_HOME", scratch("config"));
        let output = command.output().unwrap();
        assert!(!output.status.success());
        String::from_utf8(output.stdout).unwrap()
    };
    for said in [detail, doctor(&["--url", &server.url()]), doctor(&["--local"])] {
        assert!(
            ["bwrap is not in PATH", "apt install bubblewrap", "--sandbox off"].iter().all(|part| said.contains(part)),
            "{said}"
        );
    }

    server.restart().await;
    second.get("functions").await.expect_error(403, "--sandbox off");
    assert_eq!(first.output("hello").await, "hello");

    server.restart_with(|server| server.flag("--sandbox", "off")).await;
    second.create("hello", Python, &says("hello")).await;
    server.check("sandbox", true).await;
    server.kill();
    let refusal = builder.refusal().await;
    assert!(refusal.contains("has 2 tenants") && refusal.contains("--sandbox off"), "{refusal}");
}

#[test]
async fn network_settings_that_would_do_nothing_are_refused() {
    needs!(OwnServer, LocalEngine);
    for (network, flag, value, cause) in [
        ("host", "--function-egress", "10.1.2.3", "--function-egress needs --function-network isolated"),
        ("host", "--function-network-deny", "10.1.2.3", "--function-network-deny needs --function-network isolated"),
        ("isolated", "--function-egress", "db.internal:5432", "such as 10.1.2.3:5432"),
        ("isolated", "--function-egress", "127.0.0.1", "name one address and its port"),
        ("isolated", "--function-egress", "fd00::/8", "only IPv4"),
    ] {
        let refusal = Server::builder().flag("--function-network", network).flag(flag, value).refusal().await;
        assert!(refusal.contains(cause), "{refusal}");
    }
}

#[test]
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

#[test]
async fn settings_that_name_the_wrong_folder_are_refused() {
    needs!(OwnServer, LocalEngine, Tool("bwrap"));
    assert!(
        Server::builder().flag("--cgroup", scratch("plain")).refusal().await.contains("must be a cgroup v2 folder")
    );
    assert!(Server::builder().flag("--sandbox-paths", "/no/such/folder").refusal().await.contains("/no/such/folder"));
}

#[test]
async fn a_missing_language_is_an_error_at_create_that_says_what_to_install() {
    needs!(OwnServer, LocalEngine);
    let server = Server::builder().flag("--ruby", "/no/such/ruby").start().await;
    let create =
        server.user().post("functions").json(json!({"name": "hello", "language": "ruby", "code": "def handler = 1"}));
    assert!(!create.await.expect_error(400, "apt install ruby").text().contains("/no/such"));
}
