//! How many pods a function takes, and what happens to them.

use futures_util::future::join_all;

use super::*;

/// Answers with its pod's name, after the event's seconds.
const WAITS: &str = "import os, time
def main(event):
    print('waiting')
    time.sleep(event.get('seconds', 0))
    return os.environ['HOSTNAME']
";

async fn pod_after(user: &Client, name: &str, seconds: u64) -> String {
    user.post(&user.fn_path(name)).json(json!({"seconds": seconds})).await.expect(200).text()
}

async fn create(user: &Client, name: &str, mut fields: Value) {
    fields["methods"] = json!(["POST"]);
    user.create_with(name, Python, WAITS, fields).await;
}

async fn until_running(user: &Client, name: &str) {
    let logs = format!("/v1/functions/{name}/logs");
    let is_waiting = |call: &Value| call["running"] == true && call["logs"] == "waiting\n";
    eventually("the call runs", async || user.read(&logs).await.as_array()?.iter().any(is_waiting).then_some(())).await;
}

#[test]
async fn a_cold_burst_shares_one_pod_and_more_calls_get_more() {
    needs!(FissionEngine, OwnServer);
    let (user, namespace) = tenant().await;
    create(&user, "f", json!({"concurrency": 20, "memory_mb": 300})).await;
    let pods_of = async |calls: usize, seconds| {
        let pods = join_all((0..calls).map(|_| pod_after(&user, "f", seconds))).await;
        std::collections::HashSet::<_>::from_iter(pods).len()
    };
    assert_eq!((pods_of(20, 1).await, namespace.names("pods").await.len()), (1, 1));
    assert!((2..=3).contains(&pods_of(50, 5).await));
    let spec = json!({"requestsPerPod": 20, "streaming": {}, "environment": {"name": "python-agent-300"}});
    assert_has(&namespace.get("functions/f").await["spec"], spec);
}

#[test]
async fn a_timeout_or_a_crash_costs_no_pod_and_no_other_call() {
    needs!(FissionEngine, OwnServer);
    let (user, namespace) = tenant().await;
    let code = WAITS.replace("    print", "    if event.get('exit'): os._exit(3)\n    print");
    user.create_with("f", Python, &code, json!({"timeout": 3, "methods": ["POST"]})).await;
    let pod = pod_after(&user, "f", 0).await;
    user.post(&user.fn_path("f")).json(json!({"seconds": 60})).await.expect_error(502, "timed out");
    user.post(&user.fn_path("f")).json(json!({"exit": true})).await.expect_error(500, "status 3");
    pod_after(&user, "f", 0).await;
    assert!(namespace.names("pods").await.contains(&pod));
}

#[test]
async fn a_pod_that_the_kernel_kills_fails_its_call_and_is_replaced() {
    needs!(FissionEngine, OwnServer);
    let (cluster, (user, namespace)) = (cluster().await, tenant().await);
    create(&user, "f", json!({})).await;
    let kill = async {
        until_running(&user, "f").await;
        let killed = namespace.names("pods").await;
        cluster.fission.kill_pods(&namespace.name);
        killed
    };
    let call = user.post(&user.fn_path("f")).json(json!({"seconds": 30})).into_future();
    let (reply, killed) = tokio::join!(call, kill);
    reply.expect_error(500, "out of memory");
    let pod = pod_after(&user, "f", 0).await;
    assert!(!killed.is_empty() && !killed.contains(&pod), "{killed:?}");
    let are_gone = async || namespace.names("pods").await.iter().all(|pod| !killed.contains(pod)).then_some(());
    eventually("the killed pod is deleted", are_gone).await;
}

#[test]
async fn a_deploy_lets_a_running_call_finish() {
    needs!(FissionEngine, OwnServer);
    let (user, namespace) = tenant().await;
    create(&user, "f", json!({})).await;
    let deploy = async {
        until_running(&user, "f").await;
        user.put_code("f", &says("new")).await.expect(200);
        assert_eq!(user.output("f").await, "new");
    };
    let (pod, ()) = tokio::join!(pod_after(&user, "f", 12), deploy);
    assert!(!namespace.names("pods").await.contains(&pod));
    namespace.wait_for_names("functions", &["f"]).await;
}

#[test]
async fn a_full_quota_takes_an_idle_pod_and_waits_for_a_busy_one() {
    needs!(FissionEngine, OwnServer);
    let cluster = cluster().await;
    let builder = cluster.server().env("QUOTA_PODS", "1").env("QUOTA_FUNCTIONS", "2");
    let server = builder.flag("--max-queue-wait", "10s").start().await;
    let (user, namespace) = tenant_of(&server, cluster).await;
    for name in ["first", "second"] {
        create(&user, name, json!({})).await;
    }
    for name in ["first", "second"] {
        assert_eq!([pod_after(&user, name, 0).await], &namespace.names("pods").await[..]);
    }
    // The load check needs a pod and a Function, and neither quota has room.
    user.put_code("first", "def main(:").await.expect_error(400, "does not load");
    assert_eq!(
        namespace.get("resourcequotas/fission-console").await["spec"]["hard"]["count/functions.fission.io"],
        "2"
    );

    let refused = async {
        until_running(&user, "second").await;
        user.post(&user.fn_path("first")).await.expect_error(403, "the quota pods is used up: its limit is 1");
    };
    tokio::select! {
        _ = pod_after(&user, "second", 50) => panic!("it was not refused"),
        () = refused => {}
    }
}

#[test]
async fn an_unused_pool_gives_up_its_pod_until_it_is_called() {
    needs!(FissionEngine, OwnServer);
    let cluster = cluster().await;
    let server = cluster.server().env("QUOTA_PODS", "1").start().await;
    let (user, namespace) = tenant_of(&server, cluster).await;
    create(&user, "small", json!({})).await;
    create(&user, "large", json!({"memory_mb": 512})).await;
    // The double keeps no pools, so the test plays Fission's part in this one.
    let labels = json!({"app.kubernetes.io/managed-by": "fission-console", "environmentName": "python-agent-512"});
    let spec =
        json!({"containers": [{"name": "main", "image": "any"}], "volumes": [{"name": "agent", "emptyDir": {}}]});
    eventually("pods can be made", async || namespace.find("serviceaccounts/default").await).await;
    namespace.create("Pod", json!({"metadata": {"name": "spare", "labels": labels}, "spec": spec})).await;
    let ready = json!({"name": "main", "image": "", "imageID": "", "ready": true, "restartCount": 0});
    namespace.patch("pods/spare/status", json!({"status": {"containerStatuses": [ready]}})).await;
    let pool_size = async || namespace.get("environments/python-agent-512").await["spec"]["poolsize"].take();
    let executor = async {
        eventually("the pool is emptied", async || (pool_size().await == 0).then_some(())).await;
        namespace.api.delete(&namespace.path("pods/spare")).await;
    };
    tokio::join!(pod_after(&user, "small", 0), executor);

    pod_after(&user, "large", 0).await;
    assert_eq!(pool_size().await, 1);
}

#[test]
async fn a_pod_from_before_the_move_to_the_agent_gives_way() {
    needs!(FissionEngine, OwnServer);
    let cluster = cluster().await;
    let server = cluster.server().env("QUOTA_PODS", "1").start().await;
    let (user, namespace) = tenant_of(&server, cluster).await;
    create(&user, "f", json!({})).await;
    // The double deletes it at the move. Fission looks for it in the new Environment.
    let labels = json!({"app.kubernetes.io/managed-by": "fission-console", "environmentName": "python-env", "functionName": "f"});
    let spec = json!({"containers": [{"name": "main", "image": "any"}]});
    eventually("pods can be made", async || namespace.find("serviceaccounts/default").await).await;
    namespace.create("Pod", json!({"metadata": {"name": "old", "labels": labels}, "spec": spec})).await;
    assert_eq!([pod_after(&user, "f", 0).await], &namespace.names("pods").await[..]);
}

#[test]
async fn a_fission_that_drops_streaming_still_serves() {
    needs!(FissionEngine, OwnServer);
    let (cluster, (user, namespace)) = (cluster().await, tenant().await);
    create(&user, "f", json!({"concurrency": 5, "timeout": 4})).await;
    namespace.patch("functions/f", json!({"spec": {"streaming": null}})).await;
    let server = cluster.server().start().await;
    let user = server.login(user.token());
    let pods = join_all((0..5).map(|_| pod_after(&user, "f", 1))).await;
    assert!(pods.iter().all(|pod| *pod == pods[0]), "{pods:?}");
    user.post(&user.fn_path("f")).json(json!({"seconds": 60})).await.expect_error(502, "timed out");
    pod_after(&user, "f", 0).await;
}
