//! What the server finds out about its cluster, and what it adds to a tenant's namespace for that.

use base64::prelude::*;

use super::*;
use crate::support::kubernetes::NAMESPACE;

const DEFINITIONS: &str = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions";

#[test]
async fn status_names_the_values_of_fission_that_must_change() {
    needs!(FissionEngine, OwnServer);
    let cluster = exclusive().await;
    let (api, deployments) = (cluster.kubernetes.api(), format!("/apis/apps/v1/namespaces/{NAMESPACE}/deployments"));
    // As Fission's chart makes them by default.
    for (name, variable, value) in [("executor", "FINALIZER_ENABLED", "true"), ("storagesvc", "PRUNE_ENABLED", "true")]
    {
        let container = json!({"name": name, "image": "fission", "env": [{"name": variable, "value": value}]});
        let template = json!({"metadata": {"labels": {"svc": name}}, "spec": {"containers": [container]}});
        let spec = json!({"selector": {"matchLabels": {"svc": name}}, "template": template});
        api.create(&deployments, json!({"metadata": {"name": name}, "spec": spec})).await;
    }
    let server = cluster.server().start().await;
    let (detail, streaming) = (server.check("fission values", false).await, server.check("streaming", true).await);
    for name in ["executor", "storagesvc"] {
        api.delete(&format!("{deployments}/{name}")).await;
    }
    for value in ["tenancy.mode=dynamic", "finalizerEnabled=false", "storagesvc.archivePruner.enabled=false"] {
        assert!(detail.contains(value), "{detail}");
    }
    assert_eq!(streaming, "Fission's Functions have spec.streaming");
}

#[test]
async fn a_tenant_gets_pull_credentials_and_under_cilium_a_way_to_the_api_server() {
    needs!(FissionEngine, OwnServer);
    let (cluster, folder) = (exclusive().await, scratch("pull"));
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    let spec = json!({"group": "cilium.io", "scope": "Namespaced",
        "names": {"plural": "ciliumnetworkpolicies", "kind": "CiliumNetworkPolicy"},
        "versions": [{"name": "v2", "served": true, "storage": true, "schema": schema}]});
    let (api, name) = (cluster.kubernetes.api(), "ciliumnetworkpolicies.cilium.io");
    api.create(DEFINITIONS, json!({"metadata": {"name": name}, "spec": spec})).await;
    eventually("it is served", async || api.get("/apis/cilium.io/v2/ciliumnetworkpolicies").await).await;
    let files = ["one", "two"].map(|host| {
        std::fs::write(folder.join(host), json!({"auths": {host: {"auth": "eDp5"}}}).to_string()).unwrap();
        folder.join(host).display().to_string()
    });
    let server = cluster.server().flag("--pull-secret-files", files.join(",")).start().await;
    let (user, namespace) = tenant_of(&server, &cluster).await;
    let policy = api
        .get(&format!("/apis/cilium.io/v2/namespaces/{}/ciliumnetworkpolicies/fission-console", namespace.name))
        .await;
    api.delete(&format!("{DEFINITIONS}/{name}")).await;
    eventually("it is gone", async || api.get(&format!("{DEFINITIONS}/{name}")).await.is_none().then_some(())).await;
    assert_eq!(policy.unwrap()["spec"]["egress"][0]["toEntities"], json!(["kube-apiserver"]));

    user.create("hello", Python, &says("hello")).await;
    let environment = namespace.get("environments/python-agent-256").await;
    let secret = namespace.get(&format!("secrets/{}", environment["spec"]["imagepullsecret"].as_str().unwrap())).await;
    let config = BASE64_STANDARD.decode(secret["data"][".dockerconfigjson"].as_str().unwrap()).unwrap();
    assert_has(
        &serde_json::from_slice(&config).unwrap(),
        json!({"auths": {"one": {"auth": "eDp5"}, "two": {"auth": "eDp5"}}}),
    );
}

#[test]
async fn the_triggers_host_is_generated_kept_and_replaces_the_published_one() {
    needs!(FissionEngine, OwnServer);
    let cluster = exclusive().await;
    let mut server = cluster.server().start().await;
    let (user, namespace) = tenant_of(&server, &cluster).await;
    user.create("hello", Python, &says("hello")).await;
    let host = async || namespace.get("httptriggers/hello-route").await["spec"]["host"].as_str().unwrap().to_owned();
    let generated = host().await;
    assert!(generated.len() > 32, "{generated}");

    namespace.patch("httptriggers/hello-route", json!({"spec": {"host": "fission-console.invalid"}})).await;
    server.restart_with(|server| server.sweeping("1h")).await;
    eventually("it is replaced", async || (host().await == generated).then_some(())).await;
}

#[test]
async fn the_charts_check_finds_ports_that_no_policy_closes() {
    needs!(FissionEngine, OwnServer);
    let [open, first, second, closed, other] = [(); 5].map(|()| free_port());
    let pod = |index: &str, ports: [u16; 3]| {
        let (mut command, ports) = (binary(), ports.map(|port| port.to_string()).join(","));
        command.args(["preflight", "network", "--listen=127.0.0.1", "--listener=127.0.0.1", "--settle=1s"]);
        Process::spawn(command.args(["--index", index, "--ports", &ports]))
    };
    for (tried, complaint) in
        [([open, first, other], "on ingress,"), ([open, closed, second], "on egress,"), ([open, closed, other], "")]
    {
        let (mut listener, mut caller) = (pod("0", [open, first, second]), pod("1", tried));
        assert_eq!(caller.wait().await.success(), complaint.is_empty());
        assert!(caller.stderr().contains(complaint), "{}", caller.stderr());
        assert!(listener.wait().await.success());
    }
}
