//! The Helm chart: what it renders, what it refuses, and what its admission policies let through.

use std::process::Command;

use super::*;
use crate::support::kubernetes::{DYNAMIC, NAMESPACE};

const CHART: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/charts/fission-console");
const PEM: &str = "-----BEGIN PUBLIC KEY-----\n";

fn smallest() -> Value {
    json!({"auth": {"demoLogins": true}})
}

/// Every optional part at once.
fn largest() -> Value {
    let (url, peers) = ("https://example.com/", json!([{"podSelector": {}}]));
    let images = json!({"python": "a", "nodejs": "b", "go": "c", "php": "d", "ruby": "e"});
    json!({
        "replicas": 2,
        "auth": {"jwksUrl": url, "jwtPublicKey": PEM, "jwtIssuer": "i", "jwtAudience": "a",
            "deckUrls": {"prod": url, "test": "http://example.com/"}, "allowAnyIssuer": true, "allowAnyAudience": true,
            "allowHttpCheckers": true, "allowLowerStands": true},
        "fission": {"tenancy": "external", "signingSecret": "signing", "allowUnsigned": true,
            "routerUrl": url, "storageUrl": url},
        "functions": {"images": images, "builderImages": images, "runtimeClassName": "gvisor",
            "egress": ["10.0.0.0/24", "10.1.2.3:5432", "[fd00::1]:443"], "builderEnv": {"A": "b", "C": 1}, "builderCa": PEM},
        "database": {"secret": "db", "ca": PEM},
        "image": {"pullSecrets": [{"name": "registry"}]},
        "registry": {"runtimeImage": "r.test/{runtime}", "secret": "push", "ca": PEM, "insecure": ["r.test"], "kanikoImage": "k"},
        "functionDomain": "functions.example.net",
        "trustedProxies": ["10.42.0.0/16"],
        "objectStore": {"url": "s3://bucket", "endpoint": url, "region": "r", "secret": "s3", "ca": PEM},
        "adminToken": {"secret": "operator", "key": "password"},
        "monitoring": {"serviceMonitor": true, "alertRules": true, "dashboard": true, "labels": {"release": "prometheus"}},
        "settings": {"QUOTA_STORED_BYTES": 10_000_000, "CONSOLE_RATE_LIMIT": 0},
        "ingress": {"host": "fn.example.com", "className": "nginx", "tlsSecret": "tls", "functionTlsSecret": "wildcard"},
        "networkPolicy": {"apiFrom": peers, "metricsFrom": peers, "routerFrom": peers},
    })
}

fn helm(verb: &[&str], values: &Value) -> Command {
    let file = scratch("values").join("values.json");
    std::fs::write(&file, values.to_string()).unwrap();
    let mut helm = Command::new(tool("helm").unwrap());
    helm.args(verb).args([CHART, "--namespace", NAMESPACE, "--values"]).arg(file);
    helm
}

/// The chart's objects, as the API server would store them.
async fn dry_run(values: &Value) -> Vec<Value> {
    let file = scratch("chart").join("objects.yaml");
    std::fs::write(&file, run(&mut helm(&["template", "trial"], values))).unwrap();
    let mut kubectl = cluster().await.kubernetes.client("kubectl");
    let stored = run(kubectl.args(["create", "--dry-run=server", "--output=json", "--filename"]).arg(file));
    serde_json::Deserializer::from_str(&stored).into_iter().map(Result::unwrap).collect()
}

/// The Prometheus Operator's kinds, without their schemas.
async fn define_monitoring_kinds() {
    let (kubernetes, group) = (&cluster().await.kubernetes, "monitoring.coreos.com");
    for kind in ["ServiceMonitor", "PrometheusRule"] {
        let (plural, file) = (format!("{}s", kind.to_lowercase()), scratch("kind").join("kind.json"));
        let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
        let definition = json!({
            "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
            "metadata": {"name": format!("{plural}.{group}")},
            "spec": {"group": group, "scope": "Namespaced", "names": {"kind": kind, "plural": plural},
                "versions": [{"name": "v1", "served": true, "storage": true, "schema": schema}]},
        });
        std::fs::write(&file, definition.to_string()).unwrap();
        run(kubernetes.client("kubectl").args(["create", "--filename"]).arg(file));
        let is_served = async || kubernetes.client("kubectl").args(["get", &plural]).output().unwrap().status.success();
        eventually("the kind is served", async || is_served().await.then_some(())).await;
    }
}

fn first<'a>(objects: &'a [Value], kind: &str) -> Option<&'a Value> {
    objects.iter().find(|object| object["kind"] == kind)
}

#[test]
async fn the_chart_is_valid_and_sets_only_what_the_server_reads() {
    needs!(FissionEngine, OwnServer);
    let help = run(binary().args(["serve", "--help"]));
    let known: Vec<_> = help.split(|c: char| !c.is_ascii_alphanumeric() && c != '_').collect();
    define_monitoring_kinds().await;
    for (values, has_volume) in [(smallest(), true), (largest(), false)] {
        run(&mut helm(&["lint", "--strict"], &values));
        let objects = dry_run(&values).await;
        assert_eq!(first(&objects, "PersistentVolumeClaim").is_some(), has_volume);

        let settings = first(&objects, "Secret").unwrap()["data"].as_object().unwrap();
        let container = &first(&objects, "Deployment").unwrap()["spec"]["template"]["spec"]["containers"][0];
        let secrets = container["env"].as_array().unwrap().iter().map(|variable| variable["name"].as_str().unwrap());
        for variable in settings.keys().map(String::as_str).chain(secrets) {
            assert!(known.contains(&variable), "the server does not read {variable}");
        }
        if !has_volume {
            // "10000000" and "0", which Helm would print as 1e+07 and leave out.
            assert_has(&json!(settings), json!({"QUOTA_STORED_BYTES": "MTAwMDAwMDA=", "CONSOLE_RATE_LIMIT": "MA=="}));
            let token = json!({"name": "CONSOLE_ADMIN_TOKEN", "valueFrom": {"secretKeyRef": {"name": "operator", "key": "password"}}});
            assert!(container["env"].as_array().unwrap().contains(&token), "{container:#}");
            assert!(settings.contains_key("CONSOLE_S3_CA_FILE"));
            assert!(objects.iter().any(|object| object["data"]["s3-ca.pem"] == PEM));
            check_monitoring(&objects);
        } else {
            assert!(first(&objects, "ServiceMonitor").or(first(&objects, "PrometheusRule")).is_none());
        }
    }
}

fn check_monitoring(objects: &[Value]) {
    let [monitor, rules] = ["ServiceMonitor", "PrometheusRule"].map(|kind| first(objects, kind).unwrap());
    for object in [monitor, rules] {
        assert_eq!(object["metadata"]["labels"]["release"], "prometheus");
    }
    let port = &monitor["spec"]["endpoints"][0]["port"];
    let has_port = |object: &&Value| {
        object["spec"]["ports"].as_array().is_some_and(|all| all.iter().any(|it| it["name"] == *port))
    };
    let service = objects.iter().find(has_port).expect("a Service has the monitor's port");
    assert_has(&service["metadata"]["labels"], monitor["spec"]["selector"]["matchLabels"].clone());
}

#[test]
fn values_that_cannot_work_are_refused_with_the_reason() {
    needs!(FissionEngine, OwnServer, Tool("helm"));
    for (setting, reason) in [
        ("auth.demoLogins=false", "nobody could log in"),
        ("auth.jwksUrl=https://example.com/", "set auth.jwtIssuer"),
        ("auth.jwksUrl=https://example.com/,auth.allowAnyIssuer=true", "set auth.jwtAudience"),
        ("auth.jwksUrl=http://example.com/,auth.jwtIssuer=i,auth.jwtAudience=a", "auth.allowHttpCheckers"),
        ("auth.deckUrls.dev=http://example.com/", "auth.allowHttpCheckers"),
        ("fission.tenancy=external", "fission.allowUnsigned"),
        ("replicas=2", "set both database.secret and objectStore.url"),
        ("replicas=2,database.secret=db", "set both database.secret and objectStore.url"),
        ("objectStore.url=s3://bucket", "also needs objectStore.endpoint and objectStore.secret"),
        ("registry.url=registry.test", "also needs registry.runtimeImage and objectStore.url"),
        ("registry.defaultPackaging=image", "also needs registry.url"),
        ("ingress.host=fn.example.com", "set ingress.tlsSecret"),
        (
            "ingress.host=fn.example.com,ingress.tlsSecret=tls,functionDomain=example.net",
            "a certificate for *.example.net",
        ),
        ("publicUrl=http://fn.example.com", "allowPlainHttp"),
        ("httpRoute.host=fn.example.com", "also needs httpRoute.parentRefs"),
        ("httpRoute.host=fn.example.com,httpRoute.parentRefs[0].name=public", "name an HTTPS listener"),
        ("fission.tenacy=external", "tenacy"),
        ("functions.images.cobol=x", "cobol"),
    ] {
        let output = helm(&["template", "trial", "--set", setting], &smallest()).output().unwrap();
        let said = String::from_utf8_lossy(&output.stderr);
        assert!(!output.status.success() && said.contains(reason), "{setting}: {said}");
    }
}

#[test]
async fn a_second_release_in_a_cluster_is_refused() {
    needs!(FissionEngine, OwnServer);
    let mut helm = cluster().await.kubernetes.client("helm");
    helm.args(["install", "second", CHART, "--namespace", NAMESPACE, "--dry-run=server", "--set=auth.demoLogins=true"]);
    let said = String::from_utf8(helm.output().unwrap().stderr).unwrap();
    assert!(said.contains(&format!("already has the release {DYNAMIC}")), "{said}");
}

#[test]
async fn an_upgrade_does_not_leave_the_records_behind_on_their_volume() {
    needs!(FissionEngine, OwnServer, Tool("helm"));
    let (kubernetes, namespace) = (&cluster().await.kubernetes, unique("chart"));
    kubernetes.api().create("/api/v1/namespaces", json!({"metadata": {"name": namespace}})).await;
    let mut running = first(&dry_run(&smallest()).await, "Deployment").unwrap().clone();
    running["metadata"] = json!({"name": running["metadata"]["name"]});
    kubernetes.api().create(&format!("/apis/apps/v1/namespaces/{namespace}/deployments"), running).await;
    let render = |is_moved: bool| {
        let mut helm = kubernetes.client("helm");
        helm.args(["template", "trial", CHART, "--namespace", &namespace, "--dry-run=server"]);
        helm.arg("--set=auth.demoLogins=true,database.secret=database,objectStore.url=s3://records");
        let output = helm.arg(format!("--set=persistence.recordsMoved={is_moved}")).output().unwrap();
        String::from_utf8(output.stderr).unwrap()
    };
    assert!(render(false).contains("persistence.recordsMoved=true"), "{}", render(false));
    assert!(!render(true).contains("recordsMoved"), "{}", render(true));
}

#[test]
async fn the_servers_account_is_confined_to_tenants_namespaces() {
    needs!(FissionEngine, OwnServer);
    let (kubernetes, (_, tenant)) = (&cluster().await.kubernetes, tenant().await);
    let account = kubernetes.credentials(DYNAMIC).await;
    let is_allowed = |command: &str| {
        let output = kubernetes.client("kubectl").env("KUBECONFIG", &account).args(command.split(' ')).output();
        let output = output.unwrap();
        let said = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.success() || said.contains("forbidden"), "{command}: {said}");
        output.status.success()
    };
    let bind = format!("create rolebinding trial --clusterrole={DYNAMIC}-tenant --user=someone --dry-run=server");
    for (namespace, expected) in [(tenant.name.as_str(), true), (NAMESPACE, false), ("kube-system", false)] {
        assert_eq!(is_allowed(&format!("get secrets --namespace={namespace}")), expected);
        assert_eq!(is_allowed(&format!("{bind} --namespace={namespace}")), expected);
        assert_eq!(is_allowed(&format!("delete namespace {namespace} --dry-run=server")), expected);
    }
}

#[test]
async fn nobody_may_write_the_status_of_a_tenants_function() {
    needs!(FissionEngine, OwnServer);
    let (user, namespace) = tenant().await;
    user.create("hello", Python, &says("hello")).await;
    let status = json!({"status": {"observedGeneration": 1}});
    let (_, refusal) =
        namespace.api.send("PATCH", &namespace.path("functions/hello/status"), Some(status)).await.unwrap_err();
    assert!(refusal.contains("would stop Fission from reusing"), "{refusal}");
}
