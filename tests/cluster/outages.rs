//! A dependency that is down fails what needs it, and nothing else; and all recovers by itself.

use futures_util::future::join_all;

use super::*;
use crate::support::fission::Gate;

#[tokio::test]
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

    cluster.kubernetes.stop_api_server();
    // Checked afterwards, so that a failure leaves the next test its cluster.
    let (call, list, newcomer) =
        (user.call("hello").await, user.get("functions").await, server.user().get("functions").await);
    let (ready, status) = (server.anonymous().get("/ready").await, server.anonymous().get("/status").await);
    let restarted = cluster.server().start().await;
    cluster.kubernetes.start_api_server().await;
    assert_eq!(call.expect(200).text(), "hello");
    list.expect_error(502, "the cluster cannot be reached");
    newcomer.expect_error(502, "the cluster cannot be reached");
    ready.expect(200);
    assert!(status.text().contains("the cluster cannot be reached"), "{}", status.text());

    check(&server, "kubernetes", true).await;
    eventually("it serves again", async || (user.get("functions").await.status == 200).then_some(())).await;
    user.create("again", Python, &says("again")).await;
    assert_eq!(restarted.login(user.token()).output("again").await, "again");
    namespace.patch("httptriggers/hello-route", json!({"spec": {"methods": ["POST"]}})).await;
    eventually("the watches work again", async || (user.call("hello").await.status == 405).then_some(())).await;
}

#[tokio::test]
async fn without_the_router_and_storage_only_calls_and_large_packages_fail() {
    needs!(FissionEngine, OwnServer);
    let cluster = cluster().await;
    let mut gate = Gate::to(cluster.address);
    let url = format!("http://{}", gate.address);
    let server = cluster.server().flag("--router-url", &url).flag("--storage-url", &url).start().await;
    let user = server.user();
    user.create("hello", Python, &says("hello")).await;
    assert_eq!(user.output("hello").await, "hello");

    gate.cut().await;
    user.call("hello").await.expect_error(502, "Fission's router cannot be reached");
    user.post("functions")
        .json(function("large", &large("large")))
        .await
        .expect_error(502, "storage service cannot be reached");
    user.create("small", Python, &says("small")).await;
    assert_eq!(user.names("functions").await, ["hello", "small"]);
    for name in ["router", "storage"] {
        assert!(!check(&server, name, false).await.contains("127.0.0.1"));
    }

    gate.mend();
    user.create("large", Python, &large("large")).await;
    assert_eq!(user.output("large").await, "large");
    check(&server, "router", true).await;
    check(&server, "storage", true).await;
}

#[tokio::test]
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
    assert!(check(&server, "storage", false).await.contains("--fission-secret-file"));
}

/// `CONSOLE_TEST_KILLS` sets the number of kills.
#[tokio::test]
async fn after_kills_in_the_middle_of_changes_the_sweep_leaves_only_whole_functions() {
    needs!(FissionEngine, OwnServer);
    use rand::{RngExt, SeedableRng, rngs::StdRng};
    let cluster = exclusive().await;
    let mut server = cluster
        .server()
        .env("QUOTA_FUNCTIONS", "1000")
        .env("QUOTA_PACKAGES", "2000")
        .env("QUOTA_HTTPTRIGGERS", "1000")
        .start()
        .await;
    let (user, namespace) = tenant_of(&server, &cluster).await;
    let mut random = StdRng::seed_from_u64(1);
    // Each function, with the code that it may have; `None` is absent.
    let mut allowed: Vec<(String, Vec<Option<String>>)> = Vec::new();
    for round in 0..std::env::var("CONSOLE_TEST_KILLS").map_or(5, |count| count.parse().unwrap()) {
        let (answered, kill_after) = (&tokio::sync::Semaphore::new(0), random.random_range(1..8));
        let life = async |lane: u32| {
            let name = format!("f{round}-{lane}");
            let steps = [
                (user.post("functions").json(function(&name, &says("1"))), Some(says("1"))),
                (user.put(&format!("functions/{name}/code")).json(json!({"code": says("2")})), Some(says("2"))),
                (user.delete(&format!("functions/{name}")), None),
            ];
            let mut states = vec![None];
            for (request, state) in steps {
                states.push(state);
                let Ok(reply) = request.try_send().await else { break };
                assert!(reply.status < 300, "{}", reply.text());
                states.remove(0);
                answered.add_permits(1);
            }
            (name, states)
        };
        let kill = async {
            answered.acquire_many(kill_after).await.unwrap().forget();
            server.kill();
        };
        allowed.extend(tokio::join!(join_all((0..3).map(life)), kill).0);
        server.restart().await;
    }

    server
        .restart_with(|server| {
            server.flag("--sweep-interval", "300ms").flag("--orphan-age", "1s").flag("--retire-delay", "1s")
        })
        .await;
    let mut whole = Vec::new();
    for (name, states) in allowed {
        let reply = user.get(&format!("functions/{name}")).await;
        let found = (reply.status != 404).then(|| reply.expect(200).json());
        let code = found.as_ref().map(|found| found["code"].as_str().unwrap().to_owned());
        assert!(states.contains(&code), "{name} has {code:?}, and not one of {states:?}");
        whole.extend(found.map(|found| found["raw"].clone()));
    }
    for (resource, field, suffix) in [
        ("functions", "/metadata/name", ""),
        ("httptriggers", "/metadata/name", "-route"),
        ("packages", "/spec/package/packageref/name", ""),
        ("secrets", "/spec/secrets/0/name", ""),
    ] {
        let mut names: Vec<_> =
            whole.iter().map(|raw| format!("{}{suffix}", raw.pointer(field).unwrap().as_str().unwrap())).collect();
        names.sort();
        namespace.comes_to_hold(resource, &names.iter().map(String::as_str).collect::<Vec<_>>()).await;
    }
}
