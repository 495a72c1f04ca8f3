//! Calls, and the pods that they need or break.

use super::*;
use crate::support::fission::{SlowPool, sign};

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
            shared().await.anonymous().get(&user.fn_path("hello")).await.expect(200);
            shared().await.anonymous().get("/").header("Host", &host).await.expect(200);
        }
        user.invoke("hello", json!({"sleep": 2.5})).await;
        (kubernetes.requests_about(&namespace.name).len() == before).then_some(())
    };
    eventually("calls go by without a request", is_quiet).await;
}

#[test]
async fn a_pod_that_timed_out_or_crashed_is_deleted() {
    needs!(FissionEngine, OwnServer);
    let (user, namespace) = tenant().await;
    user.create_with("spin", Python, "def main():\n    while True: pass\n", json!({"timeout": 1})).await;
    user.create("exit", Python, "import os\ndef main():\n    os._exit(3)\n").await;
    assert_eq!(user.call("spin").await.expect(502).json()["code"], "function_timeout");
    assert_eq!(namespace.names("pods").await, [""; 0]);
    let is_deleted = async || {
        user.call("exit").await.expect_error(500, "exited");
        namespace.names("pods").await.is_empty().then_some(())
    };
    eventually("the crashed pod is deleted", is_deleted).await;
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
async fn a_full_pod_quota_is_named_and_a_deleted_function_frees_it() {
    needs!(FissionEngine, OwnServer);
    let cluster = cluster().await;
    let server = cluster.server().env("QUOTA_PODS", "1").start().await;
    let (user, namespace) = tenant_of(&server, cluster).await;
    user.create("hello", Python, &says("hello")).await;
    user.create("other", Python, &says("other")).await;
    assert_eq!(user.output("other").await, "other");

    user.call("hello").await.expect_error(403, "the quota pods is used up: its limit is 1");
    let pods_counted = async || number(&user.read("quota").await["pods"]["used"]);
    assert_eq!(pods_counted().await, 1);
    user.delete("functions/other").await.expect(200);
    assert_eq!(namespace.names("pods").await, [""; 0]);
    eventually("Kubernetes has counted again", async || (pods_counted().await == 0).then_some(())).await;
    assert_eq!(user.output("hello").await, "hello");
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
async fn a_call_by_fissions_timer_reaches_history_through_the_report_port() {
    needs!(FissionEngine, OwnServer);
    let cluster = cluster().await;
    let (user, namespace) = tenant().await;
    user.create("job", Python, "def main():\n    print('at work')\n    return 'none', 404\n").await;
    user.call("job").await.expect(404);

    let (client, target) =
        (reqwest::Client::builder().no_proxy().build().unwrap(), format!("/fission-function/{}/job/", namespace.name));
    let mut tick = client.post(format!("http://{}{target}", cluster.address)).header("X-Fission-Timer-Name", "tick");
    for (name, value) in sign("router-internal", "POST", &target, b"") {
        tick = tick.header(name, value);
    }
    assert_eq!(tick.send().await.unwrap().status(), 200, "the timer would retry a 404");
    let scheduled = async || {
        let logs = user.read("functions/job/logs").await.to_string();
        (logs.contains("\"cron\"") && logs.matches("at work").count() == 2).then_some(())
    };
    eventually("history has the scheduled call", scheduled).await;

    let secret = namespace.api.list(&namespace.path("secrets")).await.remove(0);
    let config =
        base64::Engine::decode(&base64::prelude::BASE64_STANDARD, secret["data"]["config.json"].as_str().unwrap());
    let report = serde_json::from_slice::<Value>(&config.unwrap()).unwrap()["report"].take();
    let (url, key) = (report["url"].as_str().unwrap(), report["key"].as_str().unwrap());
    for (key, body, status) in
        [(key, "{}", 204), ("wrong", "{}", 401), (key, "{", 400), (key, &" ".repeat(512 * 1024 + 1), 413)]
    {
        let reply = client.post(url).header("X-Console-Report-Key", key).body(body.to_owned()).send().await.unwrap();
        assert_eq!(reply.status(), status);
    }
}
