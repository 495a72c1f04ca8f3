//! Dependencies through Fission's builder. Ours runs the real build script, but no builder image.

use super::*;

const MAIN: &str = r#"module.exports = async () => require("greeting");"#;

fn with_dependency(install_script: &str) -> Vec<u8> {
    let manifest = json!({"dependencies": {"greeting": "file:greeting"}, "scripts": {"postinstall": install_script}});
    zip(&[
        ("main.js", MAIN),
        ("package.json", &manifest.to_string()),
        ("greeting/package.json", r#"{"name": "greeting", "version": "1.0.0", "bin": "index.js"}"#),
        ("greeting/index.js", r#"module.exports = "from a dependency";"#),
    ])
}

#[tokio::test]
async fn a_build_uses_a_builder_of_its_own_which_goes_when_idle() {
    needs!(FissionEngine, OwnServer, Node, Tool("npm"));
    let cluster = exclusive().await;
    let builder =
        cluster.server().flag("--runtime-class", "sandboxed").flag("--builder-images", "nodejs=example/builder");
    let mut server = builder.start().await;
    let (user, namespace) = tenant_of(&server, &cluster).await;
    user.upload("hello", Node, &with_dependency("true"), &[]).await.expect(201);
    assert_eq!(user.output("hello").await, "from a dependency");

    let limits = json!({"limits": {"cpu": "2", "memory": "1Gi"}});
    assert_has(
        &namespace.get("environments/nodejs-builder").await["spec"],
        json!({"poolsize": 0, "builder": {"image": "example/builder", "container": {"resources": limits}, "podspec": {"runtimeClassName": "sandboxed"}}}),
    );
    assert_eq!(namespace.names("packages").await, ["hello-pkg"]);
    assert_eq!(cluster.fission.archives_of(&namespace.name), [""; 0]);

    server.restart_with(|server| server.flag("--sweep-interval", "300ms").flag("--builder-idle", "1s")).await;
    namespace.comes_to_hold("environments", &["nodejs-env"]).await;
    namespace.comes_to_hold("configmaps", &[]).await;
}

#[tokio::test]
async fn a_failed_build_shows_its_own_log_and_saw_the_operators_settings() {
    needs!(FissionEngine, OwnServer, Node, Tool("npm"));
    let (cluster, authorities) = (cluster().await, scratch("ca").join("ca.pem"));
    std::fs::write(&authorities, "our own authority\n").unwrap();
    let builder =
        cluster.server().flag("--builder-env", "MIRROR=a,'b'$c OTHER=d").flag("--builder-ca-file", &authorities);
    let server = builder.start().await;
    let (user, namespace) = tenant_of(&server, cluster).await;

    let archive = with_dependency(r#"echo "saw $MIRROR $OTHER $(head -n 1 "$SSL_CERT_FILE")"; exit 1"#);
    let log = user.upload("hello", Node, &archive, &[]).await.expect_error(400, "build failed").text();
    assert!(log.contains("saw a,'b'$c d our own authority"), "{log}");
    assert!(!log.contains("error waiting for cmd") && !log.contains("+ npm"), "{log}");
    assert_eq!(namespace.names("packages").await, [""; 0]);
    user.get("functions/hello").await.expect(404);
}

#[tokio::test]
async fn a_builder_that_the_quota_has_no_room_for_is_named_at_once() {
    needs!(FissionEngine, OwnServer);
    let server = cluster().await.server().env("QUOTA_LIM_MEMORY", "900Mi").start().await;
    let code = "package main\nimport \"net/http\"\nfunc Handler(w http.ResponseWriter, r *http.Request) {}\n";
    let request = json!({"name": "hello", "language": "go", "code": code});
    server
        .user()
        .post("functions")
        .json(request)
        .await
        .expect_error(403, "limits.memory is used up: its limit is 900Mi");
}
