//! A tenant's namespace, from its first request to its removal.

use futures_util::future::join_all;

use super::*;
use crate::support::kubernetes::NAMESPACE;

#[test]
async fn parallel_first_requests_to_two_replicas_make_one_whole_namespace() {
    needs!(FissionEngine, OwnServer);
    let (cluster, login) = (cluster().await, unique("user"));
    let second = cluster.server().start().await;
    let users = [replica().await.login(&login), second.login(&login)];
    let create = async |n: usize| users[n % 2].create(&format!("f{n}"), Python, &says("hello")).await;
    join_all((0..8).map(create)).await;

    let namespace = Namespace::of(&users[0], cluster);
    let object = namespace.api.get(&namespace.own_path()).await.unwrap();
    assert_eq!(object["metadata"]["labels"]["pod-security.kubernetes.io/enforce"], "baseline");
    assert!(!object.to_string().contains(&login), "a demo login is its own token");
    assert_has(
        &namespace.get("resourcequotas/fission-console").await["spec"]["hard"],
        json!({"count/functions.fission.io": "20", "pods": "30", "limits.cpu": "12", "limits.memory": "6Gi"}),
    );
    let limits = namespace.get("limitranges/fission-console").await;
    assert_eq!(limits["spec"]["limits"][0]["default"], json!({"cpu": "200m", "memory": "128Mi"}));
    let fission_tenant = namespace.api.get(&path(&format!("fissiontenants/{}", namespace.name), "")).await.unwrap();
    assert_eq!(fission_tenant["spec"]["namespace"], namespace.name);
    assert_eq!(namespace.names("functions").await.len(), 8);
    assert_eq!(namespace.names("environments").await, ["python-agent-256"]);
}

#[test]
async fn the_network_policy_names_who_may_come_in_and_where_pods_may_go() {
    needs!(FissionEngine, OwnServer);
    let cluster = cluster().await;
    let api_server = json!({"metadata": {"name": "kubernetes"}, "addressType": "IPv4",
        "endpoints": [{"addresses": ["10.9.8.7"]}], "ports": [{"name": "https", "port": 6443}]});
    cluster.kubernetes.api().create(&path("endpointslices", "default"), api_server).await;
    let server = cluster
        .server()
        .flag("--function-egress", "10.1.2.0/24,10.3.0.4:5432")
        .flag("--dns-addresses", "169.254.20.10")
        .start()
        .await;
    let (_, namespace) = tenant_of(&server, cluster).await;

    let policy = namespace.get("networkpolicies/fission-console").await["spec"].take();
    assert_has(&policy, json!({"podSelector": {}, "policyTypes": ["Ingress", "Egress"]}));
    let from = &policy["ingress"][0]["from"][0];
    assert_eq!(from["namespaceSelector"]["matchLabels"]["kubernetes.io/metadata.name"], NAMESPACE);
    assert_eq!(from["podSelector"]["matchExpressions"][0]["values"], json!(["router", "executor", "buildermgr"]));
    let [dns, storage, reports, outside, range, database, api] = &policy["egress"].as_array().unwrap()[..] else {
        panic!("{policy:#}")
    };
    assert_eq!([&dns["ports"][0]["port"], &storage["ports"][0]["port"]], [53, 8000]);
    let system = json!({"namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": "kube-system"}}});
    assert_eq!(dns["to"], json!([system, {"ipBlock": {"cidr": "169.254.20.10/32"}}]));
    assert_eq!(reports["to"][0]["podSelector"]["matchExpressions"][0]["values"], json!(["fission-console"]));
    assert!(outside["to"][0]["ipBlock"]["except"].as_array().unwrap().contains(&json!("169.254.0.0/16")));
    assert_eq!(*range, json!({"to": [{"ipBlock": {"cidr": "10.1.2.0/24"}}]}));
    let ports = json!([{"port": 5432, "protocol": "TCP"}, {"port": 5432, "protocol": "UDP"}]);
    assert_eq!(*database, json!({"to": [{"ipBlock": {"cidr": "10.3.0.4/32"}}], "ports": ports}));
    assert_eq!(
        *api,
        json!({"to": [{"ipBlock": {"cidr": "10.9.8.7/32"}}], "ports": [{"port": 6443, "protocol": "TCP"}]})
    );
}

#[test]
async fn a_namespace_that_fission_does_not_serve_is_named_to_its_owner_and_counted_in_status() {
    needs!(FissionEngine, OwnServer);
    let cluster = exclusive().await;
    let server = cluster.server().flag("--cluster-patience", "4s").start().await;
    let user = server.user();
    let namespace = Namespace::of(&user, &cluster);
    cluster.fission.ignored.lock().insert(user.namespace());
    // So short a timeout may expire for other causes too.
    eventually("the tenant is made", async || (user.get("functions").await.status == 200).then_some(())).await;

    let cause = format!("Fission does not serve the namespace {}", user.namespace());
    user.post_code("hello", &says("hello")).await.expect_error(502, &cause);
    namespace.wait_for_no_functions().await;
    let detail = server.check("tenancy", false).await;
    assert!(detail.contains("does not serve 1 of") && !detail.contains(&user.prefix()), "{detail}");

    cluster.fission.ignored.lock().remove(&user.namespace());
    namespace.api.delete(&path(&format!("fissiontenants/{}", user.namespace()), "")).await;
    let is_created = async || (user.post_code("hello", &says("hello")).await.status == 201).then_some(());
    eventually("the namespace is served", is_created).await;
    server.check("tenancy", true).await;
}

#[test]
async fn a_fission_that_checks_no_signatures_is_refused_unless_that_is_waived() {
    needs!(FissionEngine, OwnServer);
    let refusal = cluster().await.external_server().env("CONSOLE_ALLOW_UNSIGNED_FISSION", "false").refusal().await;
    assert!(refusal.contains("each other's code") && refusal.contains("--allow-unsigned-fission"), "{refusal}");
}

#[test]
async fn external_tenancy_makes_what_fissions_pods_need_and_calls_unsigned() {
    needs!(FissionEngine, OwnServer);
    let cluster = cluster().await;
    let mut server = cluster.external_server().start().await;
    let (user, namespace) = tenant_of(&server, cluster).await;
    user.create("large", Python, &large("from storage")).await;
    assert_eq!(user.output("large").await, "from storage");

    assert_eq!(namespace.api.get(&path(&format!("fissiontenants/{}", namespace.name), "")).await, None);
    let binding = namespace.get("rolebindings/fission-console-external-sidecars").await;
    for (index, account) in ["fission-fetcher", "fission-builder"].into_iter().enumerate() {
        namespace.get(&format!("serviceaccounts/{account}")).await;
        assert_has(&binding["subjects"][index], json!({"name": account, "namespace": namespace.name}));
    }

    user.create_with("spin", Python, "def main():\n    while True: pass\n", json!({"timeout": 1})).await;
    assert_eq!(user.call("spin").await.expect(502).json()["code"], "function_timeout");

    server.restart_with(|server| server.flag("--cluster-patience", "3s")).await;
    cluster.fission.ignored.lock().insert(user.namespace());
    user.call("large").await.expect_error(502, "does not serve the namespace");
    server.check("tenancy", false).await;
}

#[test]
async fn the_operator_lists_a_tenant_and_deletes_it_in_order() {
    needs!(FissionEngine, OwnServer);
    let (cluster, data) = (cluster().await, replica().await.data_dir());
    let (user, namespace) = tenant().await;
    user.create("large", Python, &large("hello")).await;
    let operator = |arguments: &[&str]| {
        let mut command = binary();
        run(command.arg("tenants").args(arguments).envs(cluster.settings()).env("CONSOLE_DATA_DIR", &data))
    };
    let listed: Vec<Value> = serde_json::from_str(&operator(&["list", "--json"])).unwrap();
    assert_has(
        listed.iter().find(|row| row["namespace"] == namespace.name).unwrap(),
        json!({"functions": 1, "kind": "demo"}),
    );

    operator(&["delete", &namespace.name]);
    let requests = cluster.kubernetes.requests_about(&namespace.name);
    let deleted = |path: String| {
        requests
            .iter()
            .position(|request| request.starts_with(&format!("delete {path}?")) || *request == format!("delete {path}"))
            .unwrap()
    };
    let order = [
        namespace.path("functions/large"),
        path(&format!("fissiontenants/{}", namespace.name), ""),
        namespace.own_path(),
    ];
    assert!(order.map(deleted).is_sorted(), "{requests:#?}");
    assert_eq!(cluster.fission.archives_of(&namespace.name), [""; 0]);
    assert!(!operator(&["list"]).contains(&namespace.name));

    // The running server notices, and the login gets a new tenant.
    let is_recreated = async || (user.post_code("large", &says("again")).await.status == 201).then_some(());
    eventually("the tenant is made again", is_recreated).await;
    assert_eq!(user.output("large").await, "again");
}

#[test]
async fn a_burst_of_first_writes_to_state_shares_its_reads_of_the_cluster() {
    const WRITES: usize = 100;
    needs!(FissionEngine, OwnServer);
    let cluster = cluster().await;
    let mut server = cluster.server().start().await;
    let (user, _) = tenant_of(&server, cluster).await;
    let writes = join_all((0..WRITES).map(async |key: usize| user.put(&format!("/v1/kv/{key}")).await.expect(204)));
    // So that they all arrive before the first is answered.
    tokio::join!(server.pause(tokio::time::sleep(std::time::Duration::from_secs(1))), writes);
    let lookups = cluster.kubernetes.requests_about(&format!("prefix%3D{}", user.prefix()));
    assert!((1..WRITES / 4).contains(&lookups.len()), "{lookups:#?}");
}
