//! Calls on their way through Fission, and the report port.

use super::*;
use crate::support::fission::SlowPool;

#[test]
async fn a_warm_call_makes_no_kubernetes_request() {
    needs!(FissionEngine, OwnServer);
    let kubernetes = &cluster().await.kubernetes;
    let (user, namespace) = tenant().await;
    let code = "import time\ndef main(event):\n    time.sleep(event.get('sleep', 0))\n    return 'hello'\n";
    user.create_with("hello", Python, code, json!({"public": true})).await;
    let host = format!("hello-{}.localhost", user.prefix());
    assert!(!kubernetes.requests_about(&namespace.name).is_empty());
    // The create's own watch events cause a few more requests, for a moment.
    let is_quiet = async || {
        let before = kubernetes.requests_about(&namespace.name).len();
        for _ in 0..5 {
            user.call("hello").await.expect(200);
            replica().await.anonymous().get(&user.fn_path("hello")).await.expect(200);
            replica().await.anonymous().get("/").header("Host", &host).await.expect(200);
        }
        user.invoke("hello", json!({"sleep": 2.5})).await;
        (kubernetes.requests_about(&namespace.name).len() == before).then_some(())
    };
    eventually("calls go by without a request", is_quiet).await;
}

#[test]
async fn a_call_that_fission_gave_up_on_pauses_until_a_pod_can_start() {
    needs!(FissionEngine, OwnServer);
    let (pools, (user, namespace)) = (&cluster().await.fission.slow_pools, tenant().await);
    user.create_with("hello", Python, &says("hello"), json!({"timeout": 3})).await;
    pools.lock().insert(user.namespace(), SlowPool::default());
    assert_eq!(user.output("hello").await, "hello");
    let lost = pools.lock()[&namespace.name].pods_lost;
    assert!((1..SlowPool::MAX_PODS_LOST).contains(&lost), "its tries cost {lost} pods");
}

#[test]
async fn an_old_fissions_wait_for_a_pod_is_not_the_functions_timeout() {
    needs!(FissionEngine, OwnServer);
    let cluster = cluster().await;
    let mut server = cluster.external_server().start().await;
    let (user, namespace) = tenant_of(&server, cluster).await;
    let code = "import time\ndef main(event):\n    time.sleep(event.get('sleep', 0))\n    return 'hello'\n";
    user.create_with("hello", Python, code, json!({"timeout": 5})).await;
    namespace.patch("functions/hello", json!({"spec": {"streaming": null}})).await;
    server.restart().await;
    cluster.fission.slow_pools.lock().insert(user.namespace(), SlowPool::default());
    assert_eq!(user.output("hello").await, "hello");
    assert!(cluster.fission.slow_pools.lock()[&namespace.name].pods_lost > 0);
    user.post("/v1/functions/hello/invoke").json(json!({"sleep": 30})).await.expect_error(502, "timed out");
}

#[test]
async fn a_pod_that_never_comes_is_not_the_functions_timeout() {
    needs!(FissionEngine, OwnServer);
    let (user, namespace) = tenant().await;
    user.create("hello", Python, &says("hello")).await;
    namespace.patch("environments/python-agent-256", json!({"spec": {"poolsize": 0}})).await;
    namespace.patch("functions/hello", json!({"spec": {"streaming": {"idleTimeoutSeconds": 2}}})).await;
    user.call("hello").await.expect_error(502, "could not start a pod");
}

#[test]
async fn a_pool_that_the_quota_refused_is_retried_when_quota_is_freed() {
    needs!(FissionEngine, OwnServer);
    let cluster = exclusive().await;
    let server = cluster.server().env("QUOTA_PODS", "1").start().await;
    super::sweep::leads(&server).await;
    let (_, namespace) = tenant_of(&server, &cluster).await;
    let (spec, labels) = (json!({"containers": [{"name": "main", "image": "any"}]}), json!({"app": "pool"}));
    eventually("pods can be made", async || namespace.find("serviceaccounts/default").await).await;
    namespace.create("Pod", json!({"metadata": {"name": "hog"}, "spec": spec})).await;
    // One pod more than will fit, so that it is still refused whenever we look.
    let pool = json!({"replicas": 2, "selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": spec}});
    namespace.create("ReplicaSet", json!({"metadata": {"name": "pool"}, "spec": pool})).await;
    eventually("it is refused", async || namespace.get("replicasets/pool").await["status"].get("conditions").cloned())
        .await;

    namespace.patch("replicasets/pool", json!({"metadata": {"annotations": null}})).await;
    namespace.api.delete(&namespace.path("pods/hog")).await;
    let is_written = async || namespace.get("replicasets/pool").await["metadata"].get("annotations").cloned();
    eventually("we write to the ReplicaSet", is_written).await;
}

#[test]
async fn one_source_gets_few_connections_to_the_report_port() {
    needs!(FissionEngine, OwnServer);
    let address = format!("127.0.0.1:{}", free_port());
    let server = cluster().await.server().flag("--report-listen", &address).start().await;
    server.check("reports", true).await;
    let client = reqwest::Client::builder().no_proxy().build().unwrap();
    let is_answered = async || client.post(format!("http://{address}/report/a/b")).send().await.is_ok();
    let is_refused = async || {
        let _idle: Vec<_> = (0..8).map(|_| std::net::TcpStream::connect(&address).unwrap()).collect();
        (!is_answered().await).then_some(())
    };
    eventually("a ninth connection is closed", is_refused).await;
    eventually("a connection is accepted again", async || is_answered().await.then_some(())).await;
}

#[test]
async fn a_report_needs_its_functions_key_and_has_limits() {
    needs!(FissionEngine, OwnServer);
    let ((user, namespace), client) = (tenant().await, reqwest::Client::builder().no_proxy().build().unwrap());
    user.create("job", Python, &says("hello")).await;
    let secret = namespace.api.list(&namespace.path("secrets")).await.remove(0);
    let config =
        base64::Engine::decode(&base64::prelude::BASE64_STANDARD, secret["data"]["config.json"].as_str().unwrap());
    let report = serde_json::from_slice::<Value>(&config.unwrap()).unwrap()["report"].take();
    let (url, key) = (report["url"].as_str().unwrap(), report["key"].as_str().unwrap());
    let (too_long, too_many) = (" ".repeat(640 * 1024 + 1), json!(vec![json!({"logs": ""}); 65]).to_string());
    for (path, key, body, status) in [
        ("", key, "{}", 204),
        ("", "wrong", "{}", 401),
        ("", key, "{", 400),
        ("", key, &too_long, 413),
        ("/tick", key, r#"{"trigger": "../secrets"}"#, 200),
        ("/tick", "wrong", r#"{"trigger": "tick"}"#, 401),
        ("/output", key, r#"[{"logs": "late"}]"#, 204),
        ("/output", key, &too_many, 400),
    ] {
        let request = client.post(format!("{url}{path}")).header("X-Console-Report-Key", key);
        let reply = request.body(body.to_owned()).send().await.unwrap();
        assert_eq!(reply.status(), status);
    }
}
