//! An object that someone else made survives being read and written.

use fission_crds::*;
use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Value, json};

fn object(kind: &str, spec: Value, status: Value) -> Value {
    json!({"apiVersion": "fission.io/v1", "kind": kind, "metadata": {"name": "x"}, "spec": spec, "status": status})
}

#[track_caller]
fn round_trip<T: Serialize + DeserializeOwned>(json: Value) -> T {
    let typed: T = serde_json::from_value(json.clone()).unwrap();
    assert_eq!(json!(typed), json);
    typed
}

fn status() -> Value {
    let ready = json!({"type": "Ready", "status": "True", "reason": "Fine", "message": "", "observedGeneration": 2});
    json!({"observedGeneration": 2, "conditions": [ready]})
}

#[test]
fn an_environment_keeps_what_is_not_modelled() {
    let spec = json!({
        "version": 3, "poolsize": 0, "terminationGracePeriod": 5, "keeparchive": true,
        "runtime": {"image": "run", "podspec": {"containers": [], "runtimeClassName": "gvisor"}},
        "builder": {"image": "build", "command": "build", "container": {"name": "builder"}},
        "resources": {"limits": {"memory": "1Gi"}},
    });
    let spec = round_trip::<Environment>(object("Environment", spec, status())).spec;
    assert_eq!((spec.poolsize, spec.termination_grace_period), (Some(0), Some(5)));
    assert_eq!(Vec::from_iter(spec.extra.keys()), ["keeparchive"]);
}

#[test]
fn a_package_keeps_what_is_not_modelled() {
    let spec = json!({
        "environment": {"namespace": "n", "name": "e"}, "buildcmd": "./build.sh",
        "source": {"type": "url", "url": "http://storage/x", "checksum": {"type": "sha256", "sum": "00"}},
        "deployment": {"type": "oci", "oci": {"image": "code"}},
    });
    let status = json!({"buildstatus": "failed", "buildlog": "why", "lastUpdateTimestamp": null});
    let package = round_trip::<Package>(object("Package", spec, status));
    assert_eq!(Vec::from_iter(package.spec.extra.keys()), ["buildcmd"]);
    assert_eq!(package.status.unwrap().buildstatus, "failed");
}

#[test]
fn a_function_keeps_what_is_not_modelled() {
    let execution = json!({"ExecutorType": "newdeploy", "MinScale": 0, "MaxScale": 2, "SpecializationTimeout": 120, "TargetCPUPercent": 80});
    let spec = json!({
        "environment": {"namespace": "n", "name": "e"}, "secrets": [{"namespace": "n", "name": "s"}],
        "package": {"packageref": {"namespace": "n", "name": "p", "resourceversion": "7"}, "functionName": "main"},
        "InvokeStrategy": {"StrategyType": "execution", "ExecutionStrategy": execution},
        "functionTimeout": 9, "concurrency": 3, "requestsPerPod": 1, "idletimeout": 30, "configmaps": null,
    });
    let spec = round_trip::<Function>(object("Function", spec, status())).spec;
    assert_eq!((spec.function_timeout, spec.requests_per_pod), (Some(9), Some(1)));
    assert_eq!(Vec::from_iter(spec.invoke_strategy.execution_strategy.extra.keys()), ["TargetCPUPercent"]);
}

#[test]
fn triggers_and_tenants_keep_what_is_not_modelled() {
    let canary = json!({"type": "function-weights", "name": "", "functionweights": {"a": 90, "b": 10}});
    let route =
        json!({"relativeurl": "", "prefix": "/a", "keepPrefix": true, "methods": ["GET"], "functionref": canary});
    assert_eq!(round_trip::<HTTPTrigger>(object("HTTPTrigger", route, status())).spec.prefix.unwrap(), "/a");
    let schedule = json!({"cron": "@daily", "method": "PUT", "subpath": "/x", "functionref": canary, "new": 1});
    assert_eq!(round_trip::<TimeTrigger>(object("TimeTrigger", schedule, status())).spec.cron, "@daily");
    let tenant = round_trip::<FissionTenant>(object("FissionTenant", json!({"namespace": "n", "new": 1}), status()));
    assert_eq!(tenant.status.unwrap().condition("Ready").unwrap().status, "True");
}

#[test]
fn a_null_from_go_is_an_empty_list() {
    let function: Function =
        serde_json::from_value(object("Function", json!({"secrets": null}), json!({"conditions": null}))).unwrap();
    assert!(function.spec.secrets.is_empty() && function.status.unwrap().conditions.is_empty());
}

#[test]
fn the_definitions_let_the_api_server_keep_unknown_fields() {
    for definition in definitions() {
        let definition = json!(definition);
        let spec = &definition["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"];
        assert_eq!(spec["x-kubernetes-preserve-unknown-fields"], true, "{}", definition["metadata"]["name"]);
    }
}
