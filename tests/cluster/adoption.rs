//! Namespaces and functions that someone else made.

use base64::prelude::*;

use super::*;

const ECHO: &str = r#"
from flask import request
def main():
    return f"{request.method} {request.full_path} {request.headers.get('X-Mine')} {request.get_data(as_text=True)}", 418
"#;

/// What Fission's CLI would have made: two functions that share a Package of one bare file.
pub async fn made_by_others(server: &Server, cluster: &Cluster) -> (Client, Namespace) {
    let user = server.user();
    let namespace = Namespace::of(&user, cluster);
    let object = json!({"metadata": {"name": namespace.name, "labels": {"team": "blue"}}});
    namespace.api.create(&path("namespaces", ""), object).await;
    let environment = json!({"namespace": namespace.name, "name": "py"});
    let spec = json!({"version": 3, "runtime": {"image": "ghcr.io/fission/python-env"}});
    namespace.create("Environment", json!({"metadata": {"name": "py"}, "spec": spec})).await;
    let spec =
        json!({"environment": environment, "deployment": {"type": "literal", "literal": BASE64_STANDARD.encode(ECHO)}});
    namespace.create("Package", json!({"metadata": {"name": "code"}, "spec": spec})).await;
    for name in ["theirs", "twin"] {
        let spec = json!({"environment": environment, "idletimeout": 77,
            "package": {"packageref": {"namespace": namespace.name, "name": "code"}},
            "InvokeStrategy": {"StrategyType": "execution", "ExecutionStrategy": {"ExecutorType": "poolmgr"}}});
        namespace.create("Function", json!({"metadata": {"name": name}, "spec": spec})).await;
    }
    let spec = json!({"relativeurl": format!("/{}/theirs", user.prefix()), "methods": ["PUT"], "functionref": {"type": "name", "name": "theirs"}});
    namespace.create("HTTPTrigger", json!({"metadata": {"name": "their-route"}, "spec": spec})).await;
    let is_loadable = async || namespace.get("packages/code").await.get("status").cloned();
    eventually("the Package has its status", is_loadable).await;
    (user, namespace)
}

#[test]
async fn functions_that_others_made_are_listed_read_called_updated_and_deleted() {
    needs!(FissionEngine, OwnServer);
    let (user, namespace) = made_by_others(replica().await, cluster().await).await;
    assert_eq!(user.names("functions").await, ["theirs", "twin"]);
    let labels = namespace.api.get(&namespace.own_path()).await.unwrap()["metadata"]["labels"].take();
    assert_has(&labels, json!({"team": "blue", "fission-console/prefix": user.prefix()}));
    assert_has(&user.read("functions/theirs").await, json!({"code": ECHO, "environment": "py", "methods": ["PUT"]}));

    let request = user.put(&format!("{}?x=1&x=%26", user.fn_path("theirs"))).header("X-Mine", "kept").body("text");
    assert_eq!(request.await.expect(418).text(), "PUT /?x=1&x=%26 kept text");

    user.patch("functions/theirs").json(json!({"language": "python", "timeout": 5})).await.expect(200);
    user.patch("functions/theirs").json(json!({"language": "go"})).await.expect_error(400, "language");

    user.put_code("theirs", &says("ours now")).await.expect(200);
    assert_eq!(user.output("theirs").await, "ours now");
    assert_eq!(namespace.get("functions/theirs").await["spec"]["idletimeout"], 77);
    assert_eq!(user.read("functions/twin").await["code"], ECHO);

    for name in ["theirs", "twin"] {
        user.delete(&format!("functions/{name}")).await.expect(200);
    }
    for resource in ["functions", "packages", "httptriggers"] {
        namespace.wait_for_names(resource, &[]).await;
    }
    assert_eq!(namespace.names("environments").await, ["py"]);
}

#[test]
async fn our_first_code_for_such_a_function_may_use_state_in_its_load_check() {
    needs!(FissionEngine, OwnServer);
    let (user, _) = made_by_others(replica().await, cluster().await).await;
    let code = "from fission_console import kv\nkv.add('loads')\ndef main(): return 'loaded'";
    user.patch("functions/theirs").json(json!({"language": "python", "code": code})).await.expect(200);
    assert_eq!(user.read("/v1/kv/loads").await, 1);
}

#[test]
async fn a_namespace_of_another_owner_is_left_alone() {
    needs!(FissionEngine, OwnServer);
    let user = replica().await.user();
    let namespace = Namespace::of(&user, cluster().await);
    let hash = format!("{:0<64}", namespace.name.strip_prefix("fission-").unwrap());
    let owner = json!({"fission-console/owner-kind": "jwt", "fission-console/owner-hash": hash});
    let before = namespace
        .api
        .create(&path("namespaces", ""), json!({"metadata": {"name": namespace.name, "annotations": owner}}))
        .await;
    user.get("functions").await.expect(401);
    assert_eq!(namespace.api.get(&namespace.own_path()).await, Some(before));
    assert_eq!(namespace.names("rolebindings").await, [""; 0]);
}

#[test]
async fn a_change_by_kubectl_reaches_calls() {
    needs!(FissionEngine, OwnServer);
    let (user, namespace) = tenant().await;
    user.create("hello", Python, &says("hello")).await;
    user.call("hello").await.expect(200);
    namespace.patch("httptriggers/hello-route", json!({"spec": {"methods": ["POST"]}})).await;
    eventually("GET is refused", async || (user.call("hello").await.status == 405).then_some(())).await;
    namespace.api.delete(&namespace.path("functions/hello")).await;
    eventually("the route is gone", async || (user.call("hello").await.status == 404).then_some(())).await;
    for resource in ["packages", "secrets", "httptriggers"] {
        namespace.wait_for_names(resource, &[]).await;
    }
}

#[test]
async fn a_create_that_names_another_environment_runs_there() {
    needs!(FissionEngine, OwnServer);
    let (user, namespace) = made_by_others(replica().await, cluster().await).await;
    let fields = |more: Value| json!({"name": "mine", "environment": "py", "code": ECHO, "env_vars": more});
    user.post("functions").json(fields(json!({"A": "1"}))).await.expect_error(400, "cannot have env_vars");
    assert_eq!(user.post("functions").json(fields(json!({}))).await.expect(201).json()["environment"], "py");
    assert_eq!(user.call("mine").await.expect(418).text(), "GET /? None ");

    user.put_code("mine", "def main(): return 'second'").await.expect(200);
    assert_eq!(user.output("mine").await, "second");
    user.post("functions/mine/rollback").await.expect(200);
    user.call("mine").await.expect(418);
    assert_eq!((namespace.names("environments").await, namespace.names("secrets").await.len()), (vec!["py".into()], 0));
}

#[test]
async fn a_stock_pod_that_timed_out_is_deleted() {
    needs!(FissionEngine, OwnServer);
    let (user, namespace) = made_by_others(replica().await, cluster().await).await;
    let code = "import time\ndef main(): time.sleep(300)";
    user.post("functions")
        .json(json!({"name": "slow", "environment": "py", "code": code, "timeout": 5}))
        .await
        .expect(201);
    assert_eq!(user.call("slow").await.expect(502).json()["code"], "function_timeout");
    assert_eq!(namespace.names("pods").await, [""; 0]);
}
