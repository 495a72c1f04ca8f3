//! Every route against no token, a bad token and another tenant's token. [`super::access`] has the calls.

use super::handlers::*;
use crate::support::*;

/// Routes that name one of the owner's objects. `~` is each root of the `/v1` tree.
const OBJECT_ROUTES: &[&str] = &[
    "GET functions/hello",
    "PATCH functions/hello",
    "DELETE functions/hello",
    "POST functions/hello/invoke",
    "PUT functions/hello/code",
    "PUT functions/hello/archive",
    "PUT functions/hello/timeout",
    "GET functions/hello/invocations",
    "GET functions/hello/invocations/{call}",
    "GET functions/hello/logs",
    "GET functions/hello/source",
    "GET functions/hello/versions",
    "GET functions/hello/versions/1",
    "POST functions/hello/versions/1/activate",
    "POST functions/hello/rollback",
    "PUT functions/hello/candidate",
    "DELETE functions/hello/candidate",
    "POST timetriggers",
    "GET timetriggers/nightly",
    "PUT timetriggers/nightly",
    "DELETE timetriggers/nightly",
    "POST timetriggers/nightly/run",
    "GET /fn/{prefix}/hello",
    "GET ~/functions/{fn}",
    "PUT ~/functions/{fn}",
    "DELETE ~/functions/{fn}",
    "POST ~/functions/{fn}/upload",
    "GET ~/functions/{fn}/source",
    "GET ~/functions/{fn}/versions",
    "POST ~/functions/{fn}/versions",
    "GET ~/functions/{fn}/versions/1",
    "POST ~/functions/{fn}/versions/1/activate",
    "POST ~/functions/{fn}/rollback",
    "POST ~/functions/{fn}/invoke",
    "GET ~/functions/{fn}/invocations",
    "GET ~/functions/{fn}/invocations/{call}",
    "GET ~/functions/{fn}/logs",
    "GET ~/functions/{fn}/logs/changes",
    "GET ~/functions/{fn}/logs/entries?ids={call}",
    "GET ~/functions/{fn}/triggers",
    "POST ~/functions/{fn}/triggers",
    "DELETE ~/functions/{fn}/triggers/nightly",
    "POST ~/triggers",
    "GET ~/triggers/nightly",
    "PATCH ~/triggers/nightly",
    "DELETE ~/triggers/nightly",
    "POST ~/jobs",
    "GET ~/jobs/once",
    "GET ~/jobs/once/logs",
    "POST ~/jobs/once/retry",
    "DELETE ~/jobs/once",
    "GET /funcs/{ns}",
    "GET /funcs/{ns}/source/{fn}",
    "PATCH /funcs/{ns}/triggers/nightly",
];

const LISTS: &[&str] = &["GET functions", "GET timetriggers", "GET ~/functions", "GET ~/triggers", "GET ~/jobs"];
const OTHER_ROUTES: &[&str] = &["POST functions", "GET quota", "POST ai/lint-archive", "POST ~/functions"];

/// A tenant with a function of two versions, a time trigger, a call and a job.
struct Owner {
    user: Client,
    function_id: String,
    call_id: String,
}

impl Owner {
    async fn new() -> Self {
        let user = user_with_hello().await;
        user.put_code("hello", &says("second")).await.expect(200);
        user.post("timetriggers").json(trigger(json!({}))).await.expect(201);
        user.post("/v1/jobs").json(json!({"name": "once", "function": "hello"})).await.expect(201);
        let call_id = user.call("hello").await.expect(200).header("x-request-id").unwrap().to_owned();
        let function_id = user.read("/v1/functions/hello").await["id"].as_str().unwrap().to_owned();
        Self { user, function_id, call_id }
    }

    /// Each route's method and path, in every way that it can be addressed.
    fn expand(&self, routes: &[&'static str]) -> Vec<(&'static str, String)> {
        let namespace = self.user.sless();
        let mut expanded = Vec::new();
        for route in routes {
            let (method, path) = route.split_once(' ').unwrap();
            for (root, function) in [("/v1", "hello"), ("/v1", &self.function_id), ("/v1/namespaces/{ns}", "hello")] {
                let path = path.replace('~', root).replace("{fn}", function).replace("{ns}", &namespace);
                expanded.push((method, path.replace("{prefix}", &self.user.prefix()).replace("{call}", &self.call_id)));
            }
        }
        expanded.dedup();
        expanded
    }

    async fn snapshot(&self) -> [Value; 3] {
        let user = &self.user;
        [user.read("functions/hello").await, user.read("timetriggers").await, user.output("hello").await.into()]
    }
}

/// A request that the route would carry out for its owner, so that only the token is at fault.
fn valid_request(client: &Client, method: &str, path: &str) -> Request {
    let request = client.request(method, path);
    let archive = || zip(&[("main.py", says("taken over"))]);
    let body = match (method, path.rsplit('/').next().unwrap()) {
        ("GET" | "DELETE", _) => return request,
        (_, "archive" | "lint-archive") => return request.form(form(&[], "archive", archive())),
        (_, "upload" | "versions") => return request.form(form(&[], "code", archive())),
        (_, "code") => json!({"code": says("taken over")}),
        (_, "timetriggers") => trigger(json!({"name": "theirs"})),
        (_, "triggers") => json!({"type": "http", "function": "hello"}),
        (_, "jobs") => json!({"function": "hello"}),
        (_, "candidate") => json!({"version": 1}),
        (_, "nightly") => json!({"enabled": false}),
        (_, "activate" | "rollback" | "run" | "retry") => return request,
        _ if path.starts_with("/v1") => json!({"timeout_sec": 7}),
        _ => json!({"timeout": 7}),
    };
    request.json(body)
}

#[test]
async fn no_route_answers_without_a_good_token() {
    let (server, owner) = (shared().await, Owner::new().await);
    let before = owner.snapshot().await;
    for stranger in [server.anonymous(), server.login("short"), server.login("aaaa.bbbb.cccc")] {
        for (method, path) in owner.expand(&[OBJECT_ROUTES, LISTS, OTHER_ROUTES].concat()) {
            valid_request(&stranger, method, &path).await.expect_error(401, "");
        }
    }
    assert_eq!(owner.snapshot().await, before);
}

/// Catches a route that was added to the server and not to the tables above.
#[test]
async fn every_documented_operation_asks_for_a_token() {
    let nobody = shared().await.anonymous();
    let document = nobody.read("/openapi.json").await;
    let mut checked = 0;
    for (template, operations) in document["paths"].as_object().unwrap() {
        let guarded = ["/console/api/", "/v1/"].iter().any(|root| template.starts_with(root));
        if !guarded || template == "/console/api/auth" {
            continue;
        }
        for method in ["get", "post", "put", "patch", "delete"].iter().filter(|method| !operations[method].is_null()) {
            nobody.request(&method.to_uppercase(), &template.replace(['{', '}'], "")).await.expect_error(401, "token");
            checked += 1;
        }
    }
    assert!(checked >= 30, "the document has only {checked} operations");
}

#[test]
async fn another_tenant_can_neither_see_nor_change_anything() {
    let (owner, neighbour) = (Owner::new().await, shared().await.user());
    let before = owner.snapshot().await;
    let names_the_namespace = |path: &str| path.contains("sless-");
    for (method, path) in owner.expand(OBJECT_ROUTES) {
        let status = if names_the_namespace(&path) { 403 } else { 404 };
        valid_request(&neighbour, method, &path).await.expect_error(status, "");
        if method == "GET" {
            owner.user.get(&path).await.expect(200);
        }
    }
    neighbour.post(&format!("/v1/namespaces/{}/functions", owner.user.sless())).await.expect_error(403, "namespace");
    neighbour.get("/v1/namespaces/sless-0000000000000000/functions").await.expect_error(403, "namespace");
    for (_, path) in owner.expand(LISTS) {
        match names_the_namespace(&path) {
            true => drop(neighbour.get(&path).await.expect_error(403, "namespace")),
            false => assert_eq!(neighbour.read(&path).await, json!([]), "{path}"),
        }
    }
    assert_eq!(owner.snapshot().await, before);
    owner.user.get(&format!("/v1/namespaces/{}/jobs/once", owner.user.namespace())).await.expect(200);
    owner.user.post("functions/hello/rollback").await.expect(200);
    assert_eq!(owner.user.output("hello").await, "hello");
}

#[test]
async fn someone_elses_object_reads_exactly_as_a_missing_one() {
    let (owner, neighbour) = (shared().await.user(), shared().await.user());
    let paths = ["functions/hello", "timetriggers/nightly", "/v1/functions/hello", &owner.fn_path("hello")];
    let answers = async || {
        let replies = futures_util::future::join_all(paths.map(|path| neighbour.get(path).into_future())).await;
        replies.into_iter().map(|reply| reply.expect_error(404, "").text()).collect::<Vec<_>>()
    };
    let while_missing = answers().await;
    owner.create("hello", Python, &says("hello")).await;
    owner.post("timetriggers").json(trigger(json!({}))).await.expect(201);
    assert_eq!(answers().await, while_missing);
}

#[test]
async fn no_request_can_name_a_namespace() {
    let (owner, neighbour) = (user_with_hello().await, shared().await.user());
    let namespace = owner.namespace();
    neighbour.get(&format!("functions?namespace={namespace}")).await.expect_error(400, "namespace");
    let list = neighbour.get("functions").header("X-Namespace", &namespace);
    assert_eq!(list.await.expect(200).json(), json!([]));
    neighbour.get(&format!("functions/..%2F..%2F{namespace}%2Ffunctions%2Fhello")).await.expect_error(404, "");
    let created = neighbour.create_with("planted", Python, &says("x"), json!({"namespace": namespace})).await;
    assert_eq!(created["namespace"], neighbour.namespace());
    assert_eq!(owner.names("functions").await, ["hello"]);
}
