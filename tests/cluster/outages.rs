//! A dependency that is down fails what needs it, and nothing else; and all recovers by itself.

use super::*;
use crate::support::fission::TcpProxy;

#[test]
async fn without_the_api_server_warm_calls_go_on() {
    needs!(FissionEngine, OwnServer);
    let cluster = exclusive().await;
    let server = cluster.server().start().await;
    let (user, namespace) = tenant_of(&server, &cluster).await;
    user.create("hello", Python, &says("hello")).await;
    let is_settled = async || {
        let before = cluster.kubernetes.requests_about(&namespace.name).len();
        user.call("hello").await.expect(200);
        tokio::time::sleep(std::time::Duration::from_secs(1)).await;
        (cluster.kubernetes.requests_about(&namespace.name).len() == before).then_some(())
    };
    eventually("the server has caught up with the create", is_settled).await;

    cluster.kubernetes.stop();
    assert_eq!(user.call("hello").await.expect(200).text(), "hello");
    for caller in [&user, &server.user()] {
        caller.get("functions").await.expect_error(502, "the cluster cannot be reached");
    }
    server.anonymous().get("/ready").await.expect(200);
    assert!(server.check("kubernetes", false).await.contains("the cluster cannot be reached"));
    let restarted = cluster.server().start().await;

    cluster.kubernetes.resume().await;
    server.check("kubernetes", true).await;
    eventually("it serves again", async || (user.get("functions").await.status == 200).then_some(())).await;
    user.create("again", Python, &says("again")).await;
    assert_eq!(restarted.login(user.token()).output("again").await, "again");
    namespace.patch("httptriggers/hello-route", json!({"spec": {"methods": ["POST"]}})).await;
    eventually("the watches work again", async || (user.call("hello").await.status == 405).then_some(())).await;
}

#[test]
async fn without_the_router_and_storage_only_calls_and_large_packages_fail() {
    needs!(FissionEngine, OwnServer);
    let cluster = cluster().await;
    let mut proxy = TcpProxy::to(cluster.address);
    let url = format!("http://{}", proxy.address);
    let server = cluster.server().flag("--router-url", &url).flag("--storage-url", &url).start().await;
    let user = server.user();
    user.create("hello", Python, &says("hello")).await;
    assert_eq!(user.output("hello").await, "hello");

    proxy.stop().await;
    user.call("hello").await.expect_error(502, "Fission's router cannot be reached");
    user.post_code("large", &large("large")).await.expect_error(502, "storage service cannot be reached");
    user.create("small", Python, &says("small")).await;
    assert_eq!(user.names("functions").await, ["hello", "small"]);
    for name in ["router", "storage"] {
        assert!(!server.check(name, false).await.contains("127.0.0.1"));
    }

    proxy.start();
    user.create("large", Python, &large("large")).await;
    assert_eq!(user.output("large").await, "large");
    server.check("router", true).await;
    server.check("storage", true).await;
}

#[test]
async fn a_wrong_secret_is_named() {
    needs!(FissionEngine, OwnServer);
    let (cluster, file) = (cluster().await, scratch("secret").join("secret"));
    let builder = cluster.server().flag("--fission-secret-file", &file);
    assert!(builder.clone().refusal().await.contains("--fission-secret-file: cannot read"));
    std::fs::write(&file, "wrong").unwrap();
    let server = builder.start().await;
    let user = server.user();
    user.create("hello", Python, &says("hello")).await;
    user.call("hello").await.expect_error(502, "refuses our signature");
    assert!(server.check("storage", false).await.contains("--fission-secret-file"));
}
