//! Dependencies through Fission's builder. Ours runs the real build script, but no builder image.

use super::*;

const MAIN: &str = r#"module.exports = async () => require("greeting");"#;

#[test]
async fn a_build_uses_a_builder_of_its_own_which_goes_when_idle() {
    needs!(FissionEngine, OwnServer, Node, Tool("npm"));
    let cluster = exclusive().await;
    let builder =
        cluster.server().flag("--runtime-class", "sandboxed").flag("--builder-images", "nodejs=example/builder");
    let mut server = builder.start().await;
    let (user, namespace) = tenant_of(&server, &cluster).await;
    user.upload("hello", Node, &with_install_script(MAIN, "true"), &[]).await.expect(201);
    assert_eq!(user.output("hello").await, "from a dependency");

    let limits = json!({"limits": {"cpu": "2", "memory": "1Gi"}});
    assert_has(
        &namespace.get("environments/nodejs-builder").await["spec"],
        json!({"poolsize": 0, "builder": {"image": "example/builder", "container": {"resources": limits}, "podspec": {"runtimeClassName": "sandboxed"}}}),
    );
    assert_eq!(namespace.names("packages").await, ["hello-pkg"]);
    assert_eq!(cluster.fission.archives_of(&namespace.name), [""; 0]);

    server.restart_with(|server| server.flag("--sweep-interval", "300ms").flag("--builder-idle", "1s")).await;
    namespace.wait_for_names("environments", &["nodejs-agent-256"]).await;
    namespace.wait_for_names("configmaps", &[]).await;
}

#[test]
async fn a_failed_build_shows_its_own_log_and_saw_the_operators_settings() {
    needs!(FissionEngine, OwnServer, Node, Tool("npm"));
    let (cluster, authorities) = (cluster().await, scratch("ca").join("ca.pem"));
    std::fs::write(&authorities, "our own authority\n").unwrap();
    let builder =
        cluster.server().flag("--builder-env", "MIRROR=a,'b'$c OTHER=d").flag("--builder-ca-file", &authorities);
    let server = builder.start().await;
    let (user, namespace) = tenant_of(&server, cluster).await;

    let archive = with_install_script(MAIN, r#"echo "saw $MIRROR $OTHER $(head -n 1 "$SSL_CERT_FILE")"; exit 1"#);
    let log = user.upload("hello", Node, &archive, &[]).await.expect_error(400, "build failed").text();
    assert!(log.contains("saw a,'b'$c d our own authority"), "{log}");
    assert!(!log.contains("error waiting for cmd") && !log.contains("+ npm"), "{log}");
    assert_eq!(namespace.names("packages").await, [""; 0]);
    user.get("functions/hello").await.expect(404);
}

#[test]
async fn a_builder_that_exceeds_the_quota_is_reported_at_once() {
    needs!(FissionEngine, OwnServer);
    let server = cluster().await.server().env("QUOTA_LIM_MEMORY", "900Mi").start().await;
    let request = json!({"name": "hello", "language": "go", "code": says_in(Go, "hello")});
    server
        .user()
        .post("functions")
        .json(request)
        .await
        .expect_error(403, "limits.memory is used up: its limit is 900Mi");
}
